"""Chooses how a model is lowered, and gives its program for each call's sizes."""

from dataclasses import replace
from typing import Any

from . import _command
from ._command import BridgeError, Options
from ._program import Lowered, Program, by_name, declared_inputs, lower
from ._source import Source

# Of each parameter. A size is a number, or one of JAX's symbols.
Shapes = tuple[tuple[Any, ...], ...]
# Stands for every open size when there is no symbolic program, to learn whether numbers help.
TRIAL_SIZE = 64


class Lowering:
    """One symbolic program if there is one. The command is run again only for sizes that it does not serve."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._needs_numbers: str | None = None
        try:
            lowered = self._lower_first(source.options)
        except BridgeError as error:
            lowered = self._lower_for_trial(error)
        if lowered.warnings:
            _command.warn(lowered.warnings)
        self._program = lowered.program
        self.parameters, self.results = lowered.program.parameters, lowered.program.results
        self.saved_values = lowered.saved_values

    def symbolic(self) -> Program:
        if self._needs_numbers:
            raise BridgeError(f"no one program serves every size of this model:\n{self._needs_numbers}")
        return self._program

    def for_shapes(self, shapes: Shapes) -> Program:
        import jax

        from . import _xla

        is_exported = any(jax.export.is_symbolic_dim(size) for shape in shapes for size in shape)
        if is_exported or not self._program.has_symbols:
            return self.symbolic()
        if not self._needs_numbers:
            try:
                return _xla.refined(self._program, shapes)
            except jax.errors.JaxRuntimeError:
                # Symbols assume more than TensorFlow does, such as that no size is 0. With numbers, the command either
                # gives a program or names the node that cannot take them.
                pass
        self._source.require_unchanged()
        inputs = {port.name: shape for port, shape in zip(self.parameters, shapes) if port.role == "value"}
        return lower(self._source, self._options_for(inputs), self._as_parameters).program

    def written_variables(self) -> frozenset[str]:
        """Keras advances seeds that it never draws from. The command leaves those alone if they may be constants."""
        written = frozenset(by_name(self.results, "variable"))
        if not written or not self._as_parameters:
            return written
        try:
            program = lower(self._source, self._first_options, as_parameters=False).program
        except BridgeError:
            return written
        return written.intersection(by_name(program.results, "variable"))

    def _lower_first(self, options: Options) -> Lowered:
        """Variables are parameters, unless one must be a constant because it gives an axis or a size."""
        self._first_options, self._as_parameters = options, True
        try:
            return lower(self._source, options, as_parameters=True, with_values=True)
        except BridgeError:
            self._as_parameters = False
        return lower(self._source, options, as_parameters=False, with_values=True)

    def _lower_for_trial(self, error: BridgeError) -> Lowered:
        """Some ops need a number for a size. Raises `error` again if that is not what stood in the way."""
        try:
            inputs = declared_inputs(self._source)
            if not any(isinstance(size, str) for port in inputs.values() for size in port.shape):
                raise error
            shapes = {
                name: tuple(TRIAL_SIZE if isinstance(size, str) else size for size in port.shape)
                for name, port in inputs.items()
            }
            trial = self._lower_first(self._options_for(shapes))
        except BridgeError:
            raise error from None
        self._needs_numbers = str(error)
        parameters = tuple(inputs.get(port.name, port) for port in trial.program.parameters)
        results = tuple(replace(port, shape=(None,) * len(port.shape)) for port in trial.program.results)
        return replace(trial, program=Program("", parameters, results))

    def _options_for(self, inputs: dict[str, tuple[Any, ...]]) -> Options:
        stated = self._source.options.get("input_types") or {}
        types = {}
        for name, shape in inputs.items():
            element, _, _ = stated.get(name, "").partition("[")
            types[name] = f"{element}[{','.join(map(str, shape))}]"
        return self._source.options | {"input_types": types}
