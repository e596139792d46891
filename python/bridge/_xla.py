"""Runs a program as a JAX primitive, alone or as part of whatever JAX is tracing."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import refine_polymorphic_shapes
from jax.interpreters import batching, mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from ._command import BridgeError
from ._program import Port, Program, Size, with_shapes
from ._values import Array

OPERATIONS: dict[str, Callable[..., Any]] = {
    "sum": lambda *terms: sum(terms),
    "product": lambda *factors: math.prod(factors),
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "min": jax.core.min_dim,
    "max": jax.core.max_dim,
    # A symbol is at least 1.
    "broadcast": lambda *sizes: functools.reduce(jax.core.max_dim, sizes),
}


def function_of(program: Program) -> Callable[[Sequence[Array]], list[Array]]:
    """It compiles on its first call, and keeps 64-bit types whatever JAX's configuration says."""
    compiled = jax.jit(lambda arguments: CALL.bind(*arguments, program=program))

    def call(arguments: Sequence[Array]) -> list[Array]:
        with jax.enable_x64(True):
            return compiled(arguments)

    return call


def to_device(values: dict[str, Array]) -> dict[str, Array]:
    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        return jax.device_put(values)


def refined(program: Program, shapes: Sequence[Sequence[int]]) -> Program:
    """The static program for parameters of these shapes. Raises `JaxRuntimeError` if it does not admit them."""
    parameters = with_shapes(program.parameters, shapes)
    code = refined_code(program.code, *parameters)
    module = ir.Module.parse(code, mlir.make_ir_context())
    results = with_shapes(program.results, (type.shape for type in main_of(module).type.results))
    return Program(code, parameters, results)


def refined_code(code: str | bytes, *arguments: Port | Array) -> bytes:
    """Calls `@main` with the static types of these arguments, and has jaxlib carry them through it."""
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(code)
        symbolic = main_of(module)
        symbolic.attributes["sym_name"] = ir.StringAttr.get("symbolic")
        symbolic.attributes["sym_visibility"] = ir.StringAttr.get("private")
        types = [ir.RankedTensorType.get(x.shape, mlir.dtype_to_ir_type(x.dtype)) for x in arguments]
        with ir.InsertionPoint(module.body):
            caller = func.FuncOp("main", (types, symbolic.type.results))
        with ir.InsertionPoint(caller.add_entry_block()):
            func.ReturnOp(func.CallOp(symbolic, retyped(caller.arguments, symbolic.type.inputs)).results)
        return refine_polymorphic_shapes(mlir.module_to_bytecode(module), True, True)


def symbolic_specs(ports: Mapping[str, Port]) -> dict[str, jax.ShapeDtypeStruct]:
    """JAX's symbols are identifiers, so a size that the user has not named gets a number."""
    symbols = dict.fromkeys(size for port in ports.values() for size in port.shape if isinstance(size, str))
    names = [symbol if symbol.isidentifier() else f"open_size_{index}" for index, symbol in enumerate(symbols)]
    sizes = dict(zip(symbols, jax.export.symbolic_shape(", ".join(names))))
    return {name: jax.ShapeDtypeStruct(evaluated_shape(port, sizes), port.dtype) for name, port in ports.items()}


def evaluated_shape(port: Port, symbols: Mapping[Any, Any]) -> tuple[Any, ...]:
    def evaluated(size: Size) -> Any:
        if size is None:
            raise BridgeError(f"a size of '{port.name}' has no formula that JAX could hold; fix it with `input_types`")
        if isinstance(size, list):
            return OPERATIONS[size[0]](*map(evaluated, size[1:]))
        return symbols[size] if isinstance(size, str) else size

    return tuple(map(evaluated, port.shape))


def main_of(module: ir.Module) -> func.FuncOp:
    return ir.SymbolTable(module.operation)["main"]


def retyped(values: Iterable[ir.Value], types: Iterable[ir.Type]) -> list[ir.Value]:
    """The same values, with more or fewer of their sizes stated."""
    return [x if x.type == type else stablehlo.convert(type, x) for x, type in zip(values, types, strict=True)]


def result_types(*arguments: jax.core.ShapedArray, program: Program) -> list[jax.core.ShapedArray]:
    symbols = {name: size for port, x in zip(program.parameters, arguments) for name, size in zip(port.shape, x.shape)}
    return [jax.core.ShapedArray(evaluated_shape(port, symbols), port.dtype) for port in program.results]


def emit_call(context: mlir.LoweringRuleContext, *arguments: ir.Value, program: Program) -> list[ir.Value]:
    outer = context.module_context
    if program.has_symbols:
        outer.shape_poly_state.uses_dim_vars = True
    module = ir.Module.parse(program.code, outer.context)
    type = main_of(module).type
    name = mlir.merge_mlir_modules(outer.module, "bridge", module, dst_symtab=outer.symbol_table)
    call = func.CallOp(type.results, ir.FlatSymbolRefAttr.get(name), retyped(arguments, type.inputs))
    return retyped(call.results, [mlir.aval_to_ir_type(outer, result) for result in context.avals_out])


def map_call(arguments: Sequence[Array], axes: Sequence[int | None], program: Program) -> tuple[list[Array], list[int]]:
    """One call for each element, since a program may mix the rows of its batch."""

    def one(mapped: dict[int, Array]) -> list[Array]:
        return CALL.bind(*(mapped.get(index, whole) for index, whole in enumerate(arguments)), program=program)

    with jax.enable_x64(True):
        mapped = {i: jax.numpy.moveaxis(arguments[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}
        return jax.lax.map(one, mapped), [0] * len(program.results)


CALL = Primitive("bridge_call")
CALL.multiple_results = True
CALL.def_abstract_eval(result_types)


@CALL.def_impl
def call_at_once(*arguments: Array, program: Program) -> list[Array]:
    """Only reached under `jax.disable_jit`."""
    with jax.disable_jit(False):
        return function_of(program)(arguments)


mlir.register_lowering(CALL, emit_call)
batching.primitive_batchers[CALL] = map_call
