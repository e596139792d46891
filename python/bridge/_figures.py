"""What XLA itself says of a compiled cluster.

`python -m bridge._figures PROGRAM` prints it as JSON. That is a process of its own because it needs a CPU device for
each core, which JAX allows only at its start, and because XLA aborts on some programs.
"""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options
from jax.interpreters import mlir
from jaxlib import xla_client

COLLECTIVES = {
    "kAllGather": "all-gather",
    "kAllReduce": "all-reduce",
    "kAllToAll": "all-to-all",
    "kCollectivePermute": "collective-permute",
    "kReduceScatter": "reduce-scatter",
}


def figures(program: Path) -> dict[str, Any]:
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse(program.read_bytes())
        stated = module.operation.attributes
        counts = ("mhlo.num_replicas", "mhlo.num_partitions")
        replicas, cores = (stated[name].value if name in stated else 1 for name in counts)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", replicas * cores)
        options = get_compile_options(replicas, cores, np.arange(replicas * cores).reshape(replicas, cores))
        options.executable_build_options.use_spmd_partitioning = cores > 1
        options.executable_build_options.use_shardy_partitioner = False
        # The machine code never runs.
        options.env_option_overrides = [("xla_backend_optimization_level", 0)]
        compiled = get_backend().compile_and_load(module, xla_client.DeviceList(tuple(jax.devices())), options)
    return {
        "temporary_bytes": compiled.get_compiled_memory_stats().temp_size_in_bytes,
        "collectives": collectives_between_cores(compiled.hlo_modules()[0]) if cores > 1 else {},
    }


def collectives_between_cores(module: Any) -> dict[str, dict[str, int]]:
    """For each kind, how many there are and the bytes of their results on one core."""
    found: dict[str, dict[str, int]] = {}
    for computation in module.computations():
        for instruction in computation.instructions():
            if not (kind := COLLECTIVES.get(instruction.opcode.name)):
                continue
            # jaxlib shows an instruction's type and channel only in its text. One between replicas has no channel.
            type, _, attributes = instruction.to_string().partition(" = ")[2].partition(f" {kind}(")
            if "channel_id=" in attributes:
                total = found.setdefault(kind, {"count": 0, "bytes": 0})
                total["count"] += 1
                total["bytes"] += size_of(xla_client.Shape(type))
    return found


def size_of(shape: xla_client.Shape) -> int:
    if shape.is_tuple():
        return sum(map(size_of, shape.tuple_shapes()))
    return int(np.prod(shape.dimensions())) * shape.numpy_dtype().itemsize


if __name__ == "__main__":
    try:
        print(json.dumps(figures(Path(sys.argv[1]))))
    except jax.errors.JaxRuntimeError as error:
        sys.exit(str(error).splitlines()[0])
