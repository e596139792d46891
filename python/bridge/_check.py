"""Compares a lowered model with TensorFlow, and finds where they part."""

import itertools
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ._command import BridgeError, BridgeWarning, Options
from ._model import Arrays, Model
from ._program import Port
from ._source import Source
from ._values import kind

if TYPE_CHECKING:
    from ._reference import Reference

# By the bytes of a float. Any wider one may have been computed from float32.
TOLERANCES = {1: 0.25, 2: 2e-2}
TOLERANCE = 1e-4
# A tensor may be all rounding noise, as is the gradient of a bias before a batch normalization.
LEAST_MAGNITUDE = 1e-3
# For each random run, the open size of a first axis, and of any other.
RANDOM_SIZES = [(2, 32), (3, 64)]
# The search for the first node fetches no more tensors than this at a time, to limit its memory.
MOST_TENSORS = 512


@dataclass(frozen=True)
class Difference:
    """How one tensor differs from TensorFlow's, in one run."""

    name: str
    run: int
    error: float
    """The largest absolute difference. It is infinite if the types differ, or if only one side has a NaN."""
    agrees: bool
    detail: str

    def __str__(self) -> str:
        return f"run {self.run}: {self.name} {'agrees' if self.agrees else 'DIFFERS'}: {self.detail}"


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `check` returns. It is true if every output agrees in every run."""

    outputs: list[Difference]
    first_node: Difference | None = None
    """If an output differs, the first tensor that does among those that it is computed from."""

    def __bool__(self) -> bool:
        return all(output.agrees for output in self.outputs)

    def __repr__(self) -> str:
        lines = list(map(str, self.outputs))
        if self.first_node:
            lines.append(f"the first node that differs is '{self.first_node.name}': {self.first_node.detail}")
        elif not self:
            lines.append("no node differs when it is fetched too; the cause may lie in how XLA fuses them")
        return "\n".join(lines)


def check(
    model: Any,
    inputs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    tolerance: float | None = None,
    input_signature: Sequence[Any] | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Runs a model in TensorFlow and as `load` gives it, and compares the outputs.

    `inputs` has the inputs of one run by name, or is a list of such runs. By default there are two, with random values.
    """
    from ._reference import Reference

    source = Source(model, input_signature, options)
    ours, theirs = Model(source), Reference.read(source.path, source.options)
    if inputs is None:
        generator = np.random.default_rng(0)
        inputs = [random_inputs(generator, ours.inputs, *sizes) for sizes in RANDOM_SIZES]
    given = [inputs] if isinstance(inputs, Mapping) else inputs
    runs = [ours._fitted_inputs([], run) for run in given]
    if not runs or not ours.outputs:
        raise BridgeError("there is nothing to compare: that takes a run, and a model with an output")
    outputs = compare(ours, theirs, runs, tolerance)
    wrong = next((output for output in outputs if not output.agrees), None)
    if wrong is None:
        return Comparison(outputs)
    # Earlier runs matter only for what they write.
    replayed = runs[0 if ours.written else wrong.run : wrong.run + 1]
    first = first_difference(ours, theirs, source.options, wrong, replayed, tolerance)
    return Comparison(outputs, first)


def random_inputs(generator: np.random.Generator, ports: Mapping[str, Port], first: int, other: int) -> Arrays:
    """Integers are 0 or 1, which suits indices and masks alike."""
    symbols: dict[str, int] = {}
    inputs = {}
    for name, port in ports.items():
        shape = [
            symbols.setdefault(size, other if axis else first) if isinstance(size, str) else size
            for axis, size in enumerate(port.shape)
        ]
        values: Any = generator.normal(size=shape)
        if kind(port.dtype) == "complex":
            values = values + 1j * generator.normal(size=shape)
        elif kind(port.dtype) != "float":
            values = values > 0
        inputs[name] = np.asarray(values).astype(port.dtype)
    return inputs


def compare(ours: Model, theirs: "Reference", runs: list[Arrays], tolerance: float | None) -> list[Difference]:
    differences = []
    for run, (inputs, expected) in enumerate(zip(runs, theirs.run(runs, list(ours.outputs)))):
        actual = ours(inputs)
        differences += [difference(name, run, actual[name], expected[name], tolerance) for name in ours.outputs]
    return differences


def difference(name: str, run: int, actual: np.ndarray, expected: np.ndarray, tolerance: float | None) -> Difference:
    type, wanted = (Port(name, x.dtype, x.shape) for x in (actual, expected))
    if type != wanted:
        return Difference(name, run, np.inf, False, f"it is {type}, and in TensorFlow {wanted}")
    wide = np.complex128 if kind(expected.dtype) == "complex" else np.float64
    ours, theirs = actual.astype(wide).ravel(), expected.astype(wide).ravel()
    same = (actual == expected).ravel() | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(invalid="ignore"):
        errors = np.where(same, 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf))
    if kind(expected.dtype) in ("float", "complex"):
        tolerance = TOLERANCES.get(expected.itemsize, TOLERANCE) if tolerance is None else tolerance
        # An element near 0 is usually what is left of larger ones, and has their error.
        magnitudes = np.where(np.isfinite(theirs), np.abs(theirs), 0)
        same |= errors <= tolerance * (magnitudes + magnitudes.sum() / max(magnitudes.size, 1) + LEAST_MAGNITUDE)
    error = float(errors.max(initial=0))
    detail = f"{type}, largest error {error:.2g}"
    if not same.all():
        worst = np.argmax(np.where(same, -1, errors))
        index = [int(position) for position in np.unravel_index(worst, expected.shape)]
        detail += f"; at {index} it is {actual.flat[worst]}, and in TensorFlow {expected.flat[worst]}"
    return Difference(name, run, error, bool(same.all()), detail)


def first_difference(
    ours: Model, theirs: "Reference", options: Options, wrong: Difference, runs: list[Arrays], tolerance: float | None
) -> Difference | None:
    """Has TensorFlow inline the graph's calls, and compares the tensors before an output, which both can then fetch."""

    def first_among(tensors: list[str]) -> Difference | None:
        # The model's own outputs bring its writes with them.
        outputs = list(dict.fromkeys([*tensors, *(ours.outputs if ours.written else [])]))
        try:
            with warnings.catch_warnings(action="ignore", category=BridgeWarning):
                probe = Model(Source(flat.path, None, flat_options | {"outputs": outputs}))
            last_run = compare(probe, flat, runs, tolerance)[-len(outputs) :]
        except BridgeError:
            # Some tensor cannot be fetched, such as one inside a V1 loop.
            half = len(tensors) // 2
            return (first_among(tensors[:half]) or first_among(tensors[half:])) if half else None
        return next((tensor for tensor in last_run[: len(tensors)] if not tensor.agrees), None)

    # Naming the inputs keeps those that some outputs do not need.
    flat_options = options | {"input_types": dict.fromkeys(ours.inputs, "") | dict(options.get("input_types", {}))}
    with tempfile.TemporaryDirectory() as folder:
        flat = theirs.inlined(Path(folder), list(ours.inputs), list(ours.outputs))
        ops = flat.tensors_before(wrong.name, list(ours.inputs))
        tensors = list(ops)
        batches = (tensors[start : start + MOST_TENSORS] for start in range(0, len(tensors), MOST_TENSORS))
        first = next(filter(None, map(first_among, batches)), None)
    if first is None:
        return None
    return replace(first, name=node_name(first.name), run=wrong.run, detail=f"{ops[first.name]} of {first.detail}")


def node_name(tensor: str) -> str:
    """The node's name in its own function, without the calls that inlining puts before it."""
    *scopes, name = tensor.removesuffix(":0").split("/")
    is_call = lambda scope: scope.startswith(("StatefulPartitionedCall", "PartitionedCall"))
    return "/".join([*itertools.dropwhile(is_call, scopes), name])
