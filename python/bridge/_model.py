"""A model as a function of named arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from . import _command
from ._command import BridgeError, Options
from ._lowering import Lowering, Shapes
from ._program import Port, Program, by_name
from ._source import Source
from ._values import Array, Variables, fitted, is_tracer

if TYPE_CHECKING:
    import jax

Arrays = dict[str, Array]


def load(model: Any, *, input_signature: Sequence[Any] | None = None, **options: Unpack[Options]) -> "Model":
    """Lowers a model to StableHLO, and returns it as a function that runs on JAX.

    `model` is the path of a SavedModel, a GraphDef, MLIR or a `.keras` file, or it is a Keras model, a `tf.Module` or a
    function. `input_signature` has the `tf.TensorSpec`s of the arguments, for an object that does not state them.
    """
    return Model(Source(model, input_signature, options))


class Model:
    """What `load` returns. Call it with the inputs by name, and it returns the outputs by name."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    variables: Variables
    written: frozenset[str]
    """The variables that a call changes."""

    def __init__(self, source: Source) -> None:
        self._lowering = lowering = Lowering(source)
        self._functions: dict[Shapes, tuple[Program, Callable[[Sequence[Array]], list[Array]]]] = {}
        self.inputs = by_name(lowering.parameters, "value")
        self.outputs = by_name(lowering.results, "value")
        self.variables = Variables(by_name(lowering.parameters, "variable"), lowering.saved_values)
        self.written = lowering.written_variables()

    @property
    def stablehlo(self) -> str:
        """The program as text. Its parameters are the inputs and the variables, each with its `bridge.name`."""
        return str(self._lowering.symbolic().code)

    def __repr__(self) -> str:
        return f"<bridge.Model {self.inputs} -> {self.outputs}, with {len(self.variables)} variables>"

    def __call__(self, /, *positional: Any, **named: Any) -> Arrays:
        outputs, written = self._run(self.variables._on_device(), self._fitted_inputs(positional, named))
        if any(map(is_tracer, written.values())):
            raise BridgeError(f"this model writes {sorted(written)}, which JAX cannot trace; use `apply` instead")
        for name, value in written.items():
            self.variables[name] = value
        return outputs

    def apply(self, variables: Mapping[str, Any], /, *positional: Any, **named: Any) -> tuple[Arrays, Arrays]:
        """A call that changes nothing: it takes the variables, and returns the outputs and the variables after it."""
        ports = self.variables.ports
        if unknown := variables.keys() - ports.keys():
            raise TypeError(f"there are no variables {sorted(unknown)}; the variables are {list(ports)}")
        before = {name: fitted(ports[name], value) for name, value in variables.items()}
        outputs, written = self._run(before, self._fitted_inputs(positional, named))
        return outputs, before | written

    def export(self, platforms: Sequence[str] | None = None) -> "jax.export.Exported":
        """The model with its variables' present values, for any size that is open. It takes the inputs by name."""
        import jax

        from . import _xla

        if self.written:
            raise BridgeError(f"this model writes {sorted(self.written)}; give `jax.export` its `apply` instead")

        def model(**inputs: Array) -> Arrays:
            program, results = self._results(self.variables._on_device() | inputs)
            return {port.name: result for port, result in zip(program.results, results) if port.role != "variable"}

        with jax.enable_x64(True):
            return jax.export.export(jax.jit(model), platforms=platforms)(**_xla.symbolic_specs(self.inputs))

    def _fitted_inputs(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Arrays:
        if len(positional) == 1 and isinstance(positional[0], Mapping) and not named:
            positional, named = [], positional[0]
        # A signature's inputs are sorted by name, which need not be the order that the user's function had.
        if positional and (len(positional) > 1 or named or len(self.inputs) != 1):
            raise TypeError(f"pass the inputs by name; they are {self.inputs}")
        given = dict(zip(self.inputs, positional)) | dict(named)
        if unknown := given.keys() - self.inputs.keys():
            raise TypeError(f"there are no inputs {sorted(unknown)}; the inputs are {self.inputs}")
        if missing := self.inputs.keys() - given.keys():
            raise TypeError(f"the inputs {sorted(missing)} are missing; the inputs are {self.inputs}")
        return {name: fitted(port, given[name]) for name, port in self.inputs.items()}

    def _run(self, variables: Arrays, inputs: Arrays) -> tuple[Arrays, Arrays]:
        """The outputs, and the variables that were written."""
        program, results = self._results(variables | inputs)
        is_traced = any(map(is_tracer, results))
        if is_traced:
            guard_padding(program, results)
        else:
            results = trimmed(program, results)
        outputs, written = {}, {}
        for port, result in zip(program.results, results):
            if port.role == "variable":
                if port.name in self.written:
                    written[port.name] = result
            elif is_traced:
                outputs[port.name] = result
            elif port.role == "value":
                outputs[port.name] = np.asarray(result)
        return outputs, written

    def _results(self, values: Arrays) -> tuple[Program, list[Array]]:
        from . import _xla

        if missing := [port.name for port in self._lowering.parameters if port.name not in values]:
            raise BridgeError(f"the variables {missing} have no value; assign them in `variables`")
        shapes = tuple(values[port.name].shape for port in self._lowering.parameters)
        if shapes not in self._functions:
            program = self._lowering.for_shapes(shapes)
            self._functions[shapes] = program, _xla.function_of(program)
        program, function = self._functions[shapes]
        return program, function([values[port.name] for port in program.parameters])


def trimmed(program: Program, results: list[Array]) -> list[Array]:
    """Cuts each padded result to its true shape."""
    results = list(results)
    for port, result in zip(program.results, results):
        if port.role == "within_bounds":
            require_within_bounds(result)
        elif port.shape_of is not None:
            results[port.shape_of] = np.asarray(results[port.shape_of])[tuple(map(slice, np.asarray(result)))]
    return results


def guard_padding(program: Program, results: list[Array]) -> None:
    """A traced result cannot be cut, since its shape must not depend on data."""
    import jax

    for port, result in zip(program.results, results):
        if port.role == "within_bounds":
            jax.debug.callback(require_within_bounds, result)
        elif port.shape_of is not None:
            padded = program.results[port.shape_of]
            if padded.role == "variable":
                raise BridgeError(f"the shape of the variable '{padded.name}' depends on data, which JAX cannot trace")
            _command.warn(f"under JAX's tracing '{padded.name}' is padded with zeros; '{port.name}' is its true shape")


def require_within_bounds(within_bounds: Array) -> None:
    if not within_bounds:
        raise BridgeError("a size that depends on data is larger than `max_size`; load the model with a larger one")
