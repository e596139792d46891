"""Runs a cluster's StableHLO on XLA, with a CPU device for each core of each replica."""

from collections.abc import Callable

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options
from jax.interpreters import mlir
from jaxlib import xla_client

from .metadata import Metadata, Sharding

PerCore = list[list[np.ndarray]]


def check_interface(module: mlir.ir.Module, metadata: Metadata) -> None:
    attributes = module.operation.attributes
    for name, expected in (("mhlo.num_replicas", metadata.replicas), ("mhlo.num_partitions", metadata.cores)):
        assert name in attributes and attributes[name].value == expected, f"the module needs {name} = {expected}"
    if metadata.cores == 1:
        return
    main = mlir.ir.SymbolTable(module.operation)["main"].attributes
    for kind, shardings in (("arg_attrs", [x.sharding for x in metadata.arguments]), ("res_attrs", metadata.results)):
        for i, expected in enumerate(shardings):
            assert kind in main and "mhlo.sharding" in main[kind][i], f"{kind}[{i}] has no mhlo.sharding"
            value = main[kind][i]["mhlo.sharding"].value_bytes
            if value.startswith(b"{"):
                value = xla_client.HloSharding.from_string(value.decode()).to_proto().SerializeToString()
            assert Sharding.parse(value, metadata.cores) == expected, f"{kind}[{i}] is not sharded as in the metadata"


def with_tiles_as_interface(module: mlir.ir.Module, metadata: Metadata) -> str:
    """Wraps @main in one that takes and gives tiles: jaxlib aborts on a tiled parameter of a replicated program."""
    program = mlir.ir.SymbolTable(module.operation)["main"]
    program.attributes["sym_name"] = mlir.ir.StringAttr.get("tiled_program")
    manual, lines, parameters, results = '{mhlo.sharding = "{manual}"}', [], [], []

    def tile(whole: mlir.ir.RankedTensorType, sharding: Sharding) -> mlir.ir.Type:
        return mlir.ir.RankedTensorType.get(sharding.tile_shape(whole.shape), whole.element_type)

    def declared(kind: str, i: int) -> str:
        return f"{{mhlo.sharding = {program.attributes[kind][i]['mhlo.sharding']}}}"

    def convert(result: str, target: str, operand: str, old: tuple, new: tuple) -> None:
        """`old` and `new` are each a sharding attribute and a type."""
        lines.append(f"{result}_ = stablehlo.custom_call @Sharding({operand}) {old[0]} : ({old[1]}) -> {old[1]}")
        lines.append(f"{result} = stablehlo.custom_call @{target}({result}_) {new[0]} : ({old[1]}) -> {new[1]}")

    def listed(pattern: str, types: list) -> str:
        return ", ".join(pattern.format(i=i, type=type, manual=manual) for i, type in enumerate(types))

    for i, (whole, argument) in enumerate(zip(program.type.inputs, metadata.arguments, strict=True)):
        parameters.append(tile(whole, argument.sharding))
        convert(f"%a{i}", "SPMDShardToFullShape", f"%p{i}", (manual, parameters[i]), (declared("arg_attrs", i), whole))
    lines.append(f"%r:{len(metadata.results)} = call @tiled_program({listed('%a{i}', parameters)}) : {program.type}")
    for i, (whole, sharding) in enumerate(zip(program.type.results, metadata.results, strict=True)):
        results.append(tile(whole, sharding))
        convert(f"%t{i}", "SPMDFullToShardShape", f"%r#{i}", (declared("res_attrs", i), whole), (manual, results[i]))
    return "\n".join(
        [
            *map(str, module.body),
            f"func.func @main({listed('%p{i}: {type} {manual}', parameters)})",
            f"-> ({listed('{type} {manual}', results)}) {{",
            *lines,
            f"return {listed('%t{i}', results)} : {listed('{type}', results)} }}",
        ]
    )


def load_on_xla(stablehlo: str, metadata: Metadata) -> Callable[[list[PerCore]], list[PerCore]]:
    """Compiles a program that takes and gives each core's own tiles, as on a TPU."""
    replicas, cores = metadata.replicas, metadata.cores
    with mlir.make_ir_context() as context, mlir.ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = mlir.ir.Module.parse(stablehlo)
        check_interface(module, metadata)
        if replicas > 1 and cores > 1:
            module = mlir.ir.Module.parse(with_tiles_as_interface(module, metadata))
    devices = jax.devices()[: replicas * cores]
    options = get_compile_options(replicas, cores, np.arange(len(devices)).reshape(replicas, cores))
    options.executable_build_options.use_spmd_partitioning = cores > 1
    options.executable_build_options.use_shardy_partitioner = False
    executable = get_backend().compile_and_load(module, xla_client.DeviceList(tuple(devices)), options)
    everywhere = jax.NamedSharding(jax.sharding.Mesh(devices, "all"), jax.P())

    def run(inputs: list[PerCore]) -> list[PerCore]:
        placed = [jax.device_put(list(tiles), devices) for tiles in zip(*sum(inputs, []), strict=True)]
        arguments = [jax.make_array_from_single_device_arrays(tiles[0].shape, everywhere, tiles) for tiles in placed]
        results = executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
        return [[[np.asarray(x[r * cores + c]) for x in results] for c in range(cores)] for r in range(replicas)]

    return run
