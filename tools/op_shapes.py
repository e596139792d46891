"""Finds out, by trying them, what TensorFlow's shape functions say, as far as a short formula can.

A formula is kept only where it fits every probe: each rank and axis of each input, the values of integer inputs, and
several values of each attribute. tf-dialect/src/table/shapes.rs describes the text that comes out.
"""

import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2

RANKS = range(6)
# Primes, so that a size in a result shows where it came from.
MARKS = (13, 17, 19, 23)
INT_LISTS = [[1], [2], [1] * 4, [1, 2, 2, 1], [1, 1, 1, 2], [1, 2, 1, 1], [1] * 5, [1, 2, 2, 2, 1], [], [2, 2]]
# A shape function that refuses this for a string attribute reads the string, in ways that no probe can cover.
NONSENSE = b"\xff?"
# Ops whose shape functions are wrong, or whose formulas would fit the probes and not all else.
MISLEADING = (
    r"I?R?FFTND|ApproximateEqual|AudioMicrofrontend|SoftmaxCrossEntropyWithLogits|SymbolicGradient|"
    r"MatMul|MatrixSolve(Ls)?|TensorListConcatLists|TPUPartitioned.*|XlaSpmd.*|_.*"
)

Shape = tuple[int | None, ...] | None


@dataclass(frozen=True)
class Formula:
    """The leading axes, and then for each further axis the expressions that give its size."""

    leading: str
    sizes: tuple[tuple[str, ...], ...]

    def __str__(self) -> str:
        sizes = ",".join("/".join(sources) or "?" for sources in self.sizes)
        return self.leading + (f"[{sizes}]" if sizes or not self.leading else "")


@dataclass(frozen=True)
class Given:
    """What a probe knows of one input: its shape, and perhaps its value."""

    shape: Shape
    value: int | tuple[int, ...] | None = None


class Prober:
    """Builds one op, with fixed attributes, on inputs of which more or less is known."""

    def __init__(self, op: Any, attrs: dict[str, Any]) -> None:
        self.op, self.attrs, self.graph = op, attrs, tf.Graph()
        self.protos = {attr.name: attr_proto(attr.type, attrs[attr.name]) for attr in op.attr}
        self.tensor = cache(self.new_tensor)
        self.results = cache(self.infer)

    def dtypes(self, arg: Any) -> list[int]:
        return arg_types(arg, self.attrs)

    def new_tensor(self, dtype: int, is_ref: bool, given: Given) -> Any:
        with self.graph.as_default():
            if given.value is not None:
                return tf.constant(given.value, dtype)
            make = tf.raw_ops.VariableV2 if is_ref else tf.raw_ops.Placeholder
            return make(dtype=dtype, shape=tf.TensorShape(given.shape))

    def infer(self, *known: tuple[int, Given]) -> list[Shape] | None:
        """One shape for each declared output; None if the op refuses the inputs. Only a list's first input is given."""
        inputs = [
            self.tensor(dtype, arg.is_ref, dict(known).get(index, Given(None)) if position == 0 else Given(None))
            for index, arg in enumerate(self.op.input_arg)
            for position, dtype in enumerate(self.dtypes(arg))
        ]
        try:
            node = self.graph.create_op(self.op.name, inputs, attrs=self.protos, input_types=[x.dtype for x in inputs])
        except (ValueError, TypeError, tf.errors.OpError):
            return None
        outputs, shapes = iter(node.outputs), []
        for arg in self.op.output_arg:
            found = {shape_of(next(outputs)) for _ in self.dtypes(arg)}
            shapes.append(found.pop() if len(found) == 1 else None)
        return shapes

    def marked_shapes(self, index: int, *context: tuple[int, Given]) -> dict[tuple[int, int | None], list[Shape]]:
        """The results for each rank of an input that the op takes, with no size known or with one axis marked."""
        found = {}
        for rank in RANKS:
            for axis in [None, *range(rank)]:
                shape = tuple(MARKS[0] if each == axis else None for each in range(rank))
                results = self.results(*context, (index, Given(shape)))
                if results is not None:
                    found[rank, axis] = results
                elif axis is None:
                    break
        return found

    def marked_values(self, index: int, *context: tuple[int, Given]) -> dict[tuple[int, ...], list[Shape]]:
        """The results for each value of an integer input that the op takes."""
        arg = self.op.input_arg[index]
        if arg.is_ref or self.dtypes(arg) not in ([tf.int32], [tf.int64]):
            return {}
        values = [(MARKS[:1], Given((), MARKS[0]))] + [(MARKS[:n], Given((n,), MARKS[:n])) for n in range(1, 5)]
        results = {entries: self.results(*context, (index, given)) for entries, given in values}
        results[MARKS[:1]] = results[MARKS[:1]] or self.results(*context, (index, values[0][1]))
        return {entries: shapes for entries, shapes in results.items() if shapes is not None}

    def formula(self, output: int) -> Formula | None:
        unprobed = self.results()
        base = unprobed[output] if unprobed else None
        if base is not None:
            return Formula("", self.sizes(output, base))
        for index in range(len(self.op.input_arg)):
            by_value = self.marked_values(index)
            if len(by_value) > 1 and all(shapes[output] == entries for entries, shapes in by_value.items()):
                return Formula(f"#{index}", ())
            if formula := self.formula_after(output, index):
                return formula
        return None

    def formula_after(self, output: int, index: int) -> Formula | None:
        """A formula whose leading axes are those of an input, but perhaps for its last few."""
        seen = {probe: shapes[output] for probe, shapes in self.marked_shapes(index).items()}
        by_rank = {rank: shape for (rank, axis), shape in seen.items() if axis is None and shape is not None}
        if not seen or None in seen.values():
            return None
        least = min(by_rank)
        context = (index, Given((None,) * least))
        if len({len(shape) for shape in by_rank.values()}) == 1:
            is_constant = len(set(by_rank.values())) == 1
            return Formula("", self.sizes(output, by_rank[least], context)) if is_constant else None
        for dropped in range(least + 1):
            tails = {shape[rank - dropped :] for rank, shape in by_rank.items() if len(shape) >= rank - dropped}
            kept = [(rank, axis) for rank in by_rank for axis in range(rank - dropped)]
            if len(tails) == 1 and all((seen.get(probe) or ())[probe[1] :][:1] == MARKS[:1] for probe in kept):
                leading = f"={index}" + (f"-{dropped}" if dropped else "")
                return Formula(leading, self.sizes(output, tails.pop(), context))
        return None

    def sizes(self, output: int, tail: tuple[int | None, ...], *context: tuple[int, Given]) -> tuple:
        """The sources of the last sizes of a result, which are `tail` when nothing but `context` is known."""
        return tuple(
            (str(size),) if size is not None else tuple(self.sources(output, axis - len(tail), *context))
            for axis, size in enumerate(tail)
        )

    def sources(self, output: int, from_end: int, *context: tuple[int, Given]) -> list[str]:
        def size(shapes: list[Shape] | None) -> int | None:
            shape = shapes[output] if shapes else None
            return shape[from_end] if shape and len(shape) >= -from_end else None

        found = []
        for index in range(len(self.op.input_arg)):
            seen = self.marked_shapes(index, *context)
            ranks = {rank for rank, _ in seen}
            least = min(ranks, default=0)
            for axis in [*range(least), *(range(-least, 0) if len(ranks) > 1 else [])]:
                if all(size(seen.get((rank, axis % rank))) == MARKS[0] for rank in ranks):
                    found.append(f"{index}.{axis}")
            by_value = self.marked_values(index, *context)
            for entry in range(min(map(len, by_value), default=0)):
                if all(size(shapes) == MARKS[entry] for shapes in by_value.values()):
                    found.append(f"{index}#{entry}")
        return found


def arg_types(arg: Any, attrs: dict[str, Any]) -> list[int]:
    """The type of each tensor that a declared input or output stands for."""
    if arg.type_list_attr:
        return attrs[arg.type_list_attr]
    return [arg.type or attrs[arg.type_attr]] * attrs.get(arg.number_attr, 1)


def shape_of(tensor: Any) -> Shape:
    return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())


def attr_proto(kind: str, value: Any) -> Any:
    item = kind.removeprefix("list(").removesuffix(")")
    field = {"int": "i", "float": "f", "bool": "b", "string": "s"}.get(item, item)
    if item == kind:
        return attr_value_pb2.AttrValue(**{field: value})
    return attr_value_pb2.AttrValue(list=attr_value_pb2.AttrValue.ListValue(**{field: value}))


def candidates(op: Any, attr: Any) -> list[Any]:
    """Values to try for an attribute, the likeliest to be valid first."""
    default, allowed = attr.default_value, attr.allowed_values.list
    is_count = any(arg.number_attr == attr.name for arg in [*op.input_arg, *op.output_arg])
    shapes = [tf.TensorShape(shape).as_proto() for shape in (None, MARKS[:1])]
    likely = [dtype.as_datatype_enum for dtype in (tf.int32, tf.float32, tf.int64, tf.uint8, tf.string, tf.complex64)]
    dtypes = [dtype for dtype in likely if dtype in allowed.type or not allowed.type] or list(allowed.type)
    match attr.type:
        case "int" if is_count:
            return [max(attr.minimum, 1) + more for more in range(3)]
        case "int":
            return [default.i if attr.HasField("default_value") else max(attr.minimum, 1), 0, 1, 2, 3, MARKS[1]]
        case "float":
            return [default.f if attr.HasField("default_value") else 1.0, 0.5, 2.0]
        case "bool":
            return [default.b, not default.b]
        case "string":
            return list(allowed.s) or [default.s, NONSENSE]
        case "type":
            return dtypes[:4]
        case "shape":
            return shapes
        case "func":
            return [attr_value_pb2.NameAttrList(name="f")]
        case "list(int)":
            return [list(default.list.i)] * attr.HasField("default_value") + INT_LISTS
        case "list(float)":
            return [[1.0] * 4, [1.0, 2.0, 2.0, 1.0]]
        case "list(type)":
            return [dtypes[:1], dtypes[:1] * 2]
        case "list(shape)":
            return [[shape] for shape in shapes]
        case "list(string)" | "list(bool)" | "list(func)":
            return [[]]
    return []


def probers(op: Any) -> list[Prober]:
    """The op with one valid set of attributes, and with each valid change of one of them."""
    options = {attr.name: candidates(op, attr) for attr in op.attr}
    if not all(options.values()):
        return []
    first = {name: values[0] for name, values in options.items()}
    lists = [attr.name for attr in op.attr if attr.type == "list(int)" and not attr.HasField("default_value")]
    starts = (Prober(op, first | dict.fromkeys(lists, value)) for value in (INT_LISTS if lists else [[]]))
    start = next((prober for prober in starts if prober.results() is not None), None)
    if start is None:
        return []
    found = [start]
    for name, values in options.items():
        changed = [Prober(op, start.attrs | {name: value}) for value in values if value != start.attrs[name]]
        valid = [prober for prober in changed if prober.results() is not None]
        if not valid and (NONSENSE in values or name in lists):
            return []
        found += valid
    return found


def common_formula(found: list[tuple[dict[str, Any], Formula | None]]) -> str:
    """What holds for all attributes."""
    formulas = [formula for _, formula in found if formula]
    if len(formulas) < len(found) or len({(formula.leading, len(formula.sizes)) for formula in formulas}) > 1:
        return ""
    sizes = []
    for sources in zip(*(formula.sizes for formula in formulas)):
        shared = [source for source in sources[0] if all(source in others for others in sources)]
        for name, value in found[0][0].items():
            # An attribute that is not positive asks for no size.
            stated = [(attrs[name], own) for (attrs, _), own in zip(found, sources) if type(value) is int]
            matches = [own == (str(size),) for size, own in stated if size > 0]
            if not shared and matches and all(matches) and len({size for size, _ in stated if size > 0}) > 1:
                shared.append(f"@{name}")
        sizes.append(tuple(shared))
    return str(Formula(formulas[0].leading, tuple(sizes)))


def shape_formulas(op: Any) -> str:
    """One formula for each declared output, or nothing. Some shape functions abort on a probe, so a child tries."""
    if not op.output_arg or re.fullmatch(MISLEADING, op.name):
        return ""
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            os.write(writer, find_formulas(op).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.wait()
    with open(reader) as reply:
        return reply.read()


def find_formulas(op: Any) -> str:
    variants = probers(op)
    if not variants:
        return ""
    formulas = []
    for output in range(len(op.output_arg)):
        found = []
        for prober in variants:
            found.append((prober.attrs, prober.formula(output)))
            if found[-1][1] is None:
                break
        formulas.append(common_formula(found))
    return ";".join(formulas).rstrip(";")
