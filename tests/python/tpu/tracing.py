"""Traces programs with TensorFlow's front end for a fictitious TPU system.

A program is written once and runs twice. Traced, it gives the bridge's input. Run eagerly, with a thread for each
replica, it gives the expected values, which so owe nothing to any bridge.
"""

import threading
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python import pywrap_mlir
from tensorflow.python.compiler.xla.experimental import xla_sharding
from tensorflow.python.eager import context
from tensorflow.python.ops.resource_variable_ops import UninitializedVariable
from tensorflow.python.tpu import tpu_replication

tpu = tf.compat.v1.tpu
raw = tf.raw_ops
CLIENT = "/job:localhost/replica:0/task:0/device:CPU:0"


def named(name: str, function: Callable) -> Callable:
    """A nested tf.function. The front end derives the names of clusters from its name."""

    def wrapper(*arguments: Any) -> Any:
        return function(*arguments)

    wrapper.__name__ = name
    traced = tf.function(wrapper, autograph=False)
    return lambda *arguments: (function if tf.executing_eagerly() else traced)(*arguments)


def annotation(apply: Callable) -> Callable:
    """A function that marks a tensor for the compiler, and means nothing to an eager run."""
    return lambda x, *arguments: x if tf.executing_eagerly() else apply(x, *arguments, use_sharding_op=True)


split = annotation(xla_sharding.split)
replicated = annotation(xla_sharding.replicate)
on_core = annotation(xla_sharding.single_device)
mesh_split = annotation(lambda x, mesh, axes, **options: xla_sharding.mesh_split(x, np.array(mesh), axes, **options))


def on_host(function: Callable, *arguments: Any) -> Any:
    return function(*arguments) if tf.executing_eagerly() else tpu.outside_compilation(function, *arguments)


def from_tiles(tiles: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
    """A cluster's input, whose tiles are on their cores already."""
    if tf.executing_eagerly():
        return tf.concat(tiles, axis)
    counts = [len(tiles) if own == axis else 1 for own in range(len(tiles[0].shape))]
    return xla_sharding.split(raw.TPUPartitionedInputV2(inputs=tiles, partition_dims=counts), axis, len(tiles))


def to_tiles(x: tf.Tensor, counts: Sequence[int]) -> list[tf.Tensor]:
    """The tiles of a cluster's result, each left on its core."""
    if tf.executing_eagerly():
        return cut(x.numpy(), counts)
    cores = np.arange(np.prod(counts)).reshape(counts)
    tiles = raw.TPUPartitionedOutputV2(inputs=x, num_splits=cores.size, partition_dims=counts)
    sharding = xla_sharding.Sharding.tile(cores).proto.SerializeToString()
    tiles[0].op._set_attr("_XlaSharding", tf.compat.v1.AttrValue(s=sharding))
    return tiles


def cut(whole: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    tiles = [whole]
    for axis, count in enumerate(counts):
        tiles = [piece for tile in tiles for piece in np.split(tile, count, axis)]
    return tiles


@dataclass(eq=False)
class Argument:
    """An argument of @main. A variable has a `final` value; a packed one has a row of values for each of `devices`."""

    device: str
    value: np.ndarray | None = None
    final: np.ndarray | None = None
    devices: Sequence[str] = ()
    holds: tf.TensorSpec | None = None


class Program:
    """One tf.function. After `trace` it has `mlir` and `arguments`; after `run`, also `results` and final values."""

    def __init__(
        self,
        name: str,
        replicas: int = 1,
        cores: int = 1,
        hosts: int = 1,
        order: Sequence[int] | None = None,
        soft_placement: bool = False,
        spmd: bool = True,
    ) -> None:
        """`order` lists the physical cores, replica by replica; the default is ascending."""
        self.name, self.replicas, self.cores, self.hosts = name, replicas, cores, hosts
        self.soft_placement, self.spmd = soft_placement, spmd and cores > 1
        self.size = max(8, replicas * cores)
        self.is_assigned = order is not None or cores > 1 or replicas not in (1, self.size)
        coordinates = np.array([[i // 2 % 2, i // 4, 0, i % 2] for i in range(self.size)])
        topology = tf.tpu.experimental.Topology(
            mesh_shape=[2, self.size // 4, 1, 2], device_coordinates=coordinates.reshape(hosts, -1, 4)
        )
        chosen = coordinates[list(order or range(replicas * cores))]
        self.assignment = tf.tpu.experimental.DeviceAssignment(topology, chosen.reshape(replicas, cores, 4))
        self.devices = [[self._device(replica, core) for core in range(cores)] for replica in range(replicas)]
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.captures: dict[Any, Argument] = {}
        self.variables: list[Variable] = []
        self.thread = threading.local()
        self._barrier, self._brought = threading.Barrier(replicas), [None] * replicas

    def _device(self, replica: int, core: int) -> str:
        spec = tf.DeviceSpec.from_string(self.assignment.tpu_device(replica, core, "worker"))
        return spec.replace(replica=0).to_string()

    def random(self, *shape: int) -> np.ndarray:
        """Multiples of 1/64, whose sums and products are exact in any order."""
        return np.asarray(self.rng.integers(-64, 65, shape) / 64, np.float32)

    def batch(self, *shape: int) -> list[np.ndarray]:
        """A random value for each replica."""
        return [self.random(*shape) for _ in range(self.replicas)]

    def replicate(self, step: Callable, *per_replica: Any, **options: Any) -> list:
        """Runs `step` on each replica. Every argument is indexed by replica, and so is the list of results."""
        inputs = [[argument[replica] for argument in per_replica] for replica in range(self.replicas)]
        if not tf.executing_eagerly():
            return tpu.replicate(
                step,
                inputs,
                device_assignment=self.assignment if self.is_assigned else None,
                xla_options=tf.tpu.XLAOptions(use_spmd_for_xla_partitioning=self.spmd),
                **options,
            )

        def run(replica: int) -> Any:
            self.thread.replica = replica
            results = step(*tf.nest.map_structure(tf.convert_to_tensor, inputs[replica]))
            results = [] if results is None else results if isinstance(results, (tuple, list)) else [results]
            return tf.nest.map_structure(tf.convert_to_tensor, list(results))

        with ThreadPoolExecutor(self.replicas) as pool:
            return list(pool.map(run, range(self.replicas)))

    def _gathered(self, x: tf.Tensor, groups: Any) -> tuple[list, int]:
        """The `x` of each member of this replica's group, and this replica's position in it."""
        replica = self.thread.replica
        group = next(group for group in groups or [list(range(self.replicas))] if replica in group)
        self._brought[replica] = x
        self._barrier.wait(30)
        values = [self._brought[member] for member in group]
        self._barrier.wait(30)
        return values, group.index(replica)

    def replica_id(self) -> tf.Tensor:
        return tf.constant(self.thread.replica) if tf.executing_eagerly() else xla.replica_id()

    def sum(self, x: tf.Tensor, groups: Any = None) -> tf.Tensor:
        return tf.add_n(self._gathered(x, groups)[0]) if tf.executing_eagerly() else tpu.cross_replica_sum(x, groups)

    def all_to_all(self, x: tf.Tensor, concat_axis: int, split_axis: int) -> tf.Tensor:
        if tf.executing_eagerly():
            values, own = self._gathered(x, None)
            return tf.concat([tf.split(value, self.replicas, split_axis)[own] for value in values], concat_axis)
        return raw.AllToAll(
            input=x,
            group_assignment=[list(range(self.replicas))],
            concat_dimension=concat_axis,
            split_dimension=split_axis,
            split_count=self.replicas,
        )

    def rotate(self, x: tf.Tensor) -> tf.Tensor:
        """The `x` of the replica before this one."""
        if tf.executing_eagerly():
            values, own = self._gathered(x, None)
            return values[own - 1]
        pairs = [[replica, (replica + 1) % self.replicas] for replica in range(self.replicas)]
        return raw.CollectivePermute(input=x, source_target_pairs=pairs)

    def trace(self, function: Callable, *inputs: Any) -> None:
        """Imports `function(*inputs)` as the runtime does when it hands a function to the bridge."""

        def main(*arguments: Any) -> Any:
            return [x for x in tf.nest.flatten(function(*arguments)) if tf.is_tensor(x)]

        main.__name__ = self.name
        specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)
        was_soft = tf.config.get_soft_device_placement()
        tf.config.set_soft_device_placement(self.soft_placement)
        try:
            concrete = tf.function(main, autograph=False).get_concrete_function(*specs)
        finally:
            tf.config.set_soft_device_placement(was_soft)
        self.arguments = [Argument(CLIENT, x) for x in tf.nest.flatten(inputs)]
        self.arguments += [self.captures[handle.ref()] for handle in concrete.captured_inputs]
        self.mlir = self._imported(concrete.function_def)

    def run(self, function: Callable, *inputs: Any) -> None:
        """Traces `function(*inputs)`, and then runs it eagerly."""
        self.trace(function, *inputs)
        results = function(*tf.nest.map_structure(tf.constant, inputs))
        self.results = [np.asarray(x) for x in tf.nest.flatten(results) if x is not None]
        for variable in self.variables:
            for argument, value in zip(variable.arguments, variable.pieces()):
                argument.final = value

    def run_replicated(self, step: Callable, *per_replica: Any) -> None:
        self.run(lambda *inputs: self.replicate(step, *inputs), *per_replica)

    def _imported(self, function: Any) -> str:
        definition = type(function)()
        definition.CopyFrom(function)
        definition.signature.name = "main"
        for index, argument in enumerate(self.arguments):
            attributes = definition.arg_attr[index].attr
            attributes["_placed_on"].s = argument.device.encode()
            if argument.holds:
                attributes["_handle_dtypes"].list.type.append(argument.holds.dtype.as_datatype_enum)
                attributes["_handle_shapes"].list.shape.append(argument.holds.shape.as_proto())
            if argument.devices:
                attributes["_composite_device"].s = argument.device.encode()
        runtime = context.context()
        runtime.add_function_def(definition)
        text = pywrap_mlir.ImportFunction(runtime._handle, b'signature { name: "main" }', b"", False)
        runtime.remove_function("main")
        local = ["CPU:0", "TPU_SYSTEM:0", *(f"TPU:{i}" for i in range(self.size // self.hosts))]
        names = [f"/job:worker/replica:0/task:{task}/device:{name}" for task in range(self.hosts) for name in local]
        devices = ", ".join(f'"{name}"' for name in [CLIENT, *names])
        text = text.replace("tf._placed_on", "tf.device")
        return text.replace("module attributes {", f"module attributes {{tf.devices = {{{devices}}}, ", 1)


class Variable:
    """A variable laid out as TPUStrategy lays it out.

    `layout` is "mirrored" (a resource for each replica), "packed" (one handle for all of them), "local" (a resource
    for each replica, and their values may differ), "single" (one resource on the first core) or "host" (one on the
    CPU). With several cores for each replica, every core holds a copy of the first three kinds, or one of `tiles`.
    `value` is the initial value, or only the shape of floats for a program that is traced and never run.
    """

    def __init__(self, program: Program, value: Any, layout: str = "mirrored", tiles: Sequence[int] = ()) -> None:
        self.program, self.layout, self.tiles = program, layout, list(tiles)
        self.is_shared, has_value = layout in ("single", "host"), isinstance(value, (np.ndarray, np.generic))
        self.shape, self.dtype = (value.shape, tf.as_dtype(value.dtype)) if has_value else (tuple(value), tf.float32)
        devices, host = sum(program.devices, []), "/job:worker/replica:0/task:0/device:"
        homes = {"single": devices[:1], "host": [host + "CPU:0"], "packed": [host + "COMPOSITE:0"]}.get(layout, devices)
        holds = tf.TensorSpec([n // count for n, count in zip(self.shape, self.tiles)] or self.shape, self.dtype)
        self.arguments = [Argument(home, devices=devices if layout == "packed" else (), holds=holds) for home in homes]
        self.resources = [UninitializedVariable(shape=holds.shape, dtype=self.dtype).handle for _ in homes]
        program.captures |= {handle.ref(): argument for handle, argument in zip(self.resources, self.arguments)}
        self._handles: dict[Any, tf.Tensor] = {}
        if has_value:
            self._eager = [tf.Variable(value) for _ in range(1 if self.is_shared else program.replicas)]
            program.variables.append(self)
            for argument, piece in zip(self.arguments, self.pieces()):
                argument.value = piece

    def pieces(self) -> list[np.ndarray]:
        """What the eager run has in each argument now."""
        tiles = [cut(np.asarray(variable), self.tiles) for variable in self._eager]
        pieces = [tile for own in tiles for tile in own * (self.program.cores // len(own))]
        return [np.stack(pieces)] if self.layout == "packed" else pieces

    @property
    def handle(self) -> tf.Tensor:
        """For use inside a replicated computation or, if there is only one resource, anywhere."""
        if tf.executing_eagerly():
            return self._eager[0 if self.is_shared else self.program.thread.replica].handle
        if self.is_shared:
            return self.resources[0]
        cluster, graph = tpu_replication._enclosing_tpu_context_and_graph()
        if cluster not in self._handles:
            cores, handles = self.program.cores, self.resources
            with graph.as_default():
                inner = graph._get_control_flow_context()
                graph._set_control_flow_context(cluster.outer_context)
                if cores > 1:
                    handles = [self._partitioned(handles[i : i + cores]) for i in range(0, len(handles), cores)]
                self._handles[cluster] = raw.TPUReplicatedInput(
                    inputs=handles, is_mirrored_variable=self.layout != "local", is_packed=self.layout == "packed"
                )
                graph._set_control_flow_context(inner)
        return self._handles[cluster]

    def _partitioned(self, handles: Sequence[tf.Tensor]) -> tf.Tensor:
        whole = raw.TPUPartitionedInputV2(inputs=handles, partition_dims=self.tiles, is_packed=self.layout == "packed")
        if self.tiles:
            return xla_sharding.tile(whole, np.arange(self.program.cores).reshape(self.tiles))
        return xla_sharding.replicate(whole)

    def read(self) -> tf.Tensor:
        value = raw.ReadVariableOp(resource=self.handle, dtype=self.dtype)
        value.set_shape(self.shape)
        return value

    def assign(self, value: Any) -> None:
        raw.AssignVariableOp(resource=self.handle, value=value)

    def add(self, value: Any) -> None:
        raw.AssignAddVariableOp(resource=self.handle, value=value)
