"""Runs the folder that `bridge compile` writes as a TPU system would, with CPU kernels, XLA and threads.

Beyond values, it checks what a real system would refuse: a value that contradicts its static type, a program on the
wrong core, a variable on another device or in another program's format, copies of a tile that differ, and host
transfers that do not pair up.
"""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from harness import piped

from . import xla
from .kernels import kernel
from .metadata import Metadata
from .mlir_text import Op, Parser, Region, tensor_type
from .threads import Threads

BLOCKING = re.compile(r"TPUExecute|RecvAtHost|While|If|Case|Call")


def parse(module: bytes) -> Op:
    return Parser(piped(module, "opt", "--mlir-print-op-generic").decode()).op()


class Cluster:
    """One tf._TPUCompileMlir, with the files that the manifest lists for it."""

    def __init__(self, compilation: Op, folder: Path, entry: dict) -> None:
        self.metadata = Metadata(compilation.attributes["metadata"])
        self.embedded: bytes = compilation.attributes["mlir_module"]
        self.stablehlo = (folder / entry["program"]).read_text()
        self.devices: list[list[str]] = entry["devices"]


class Key(NamedTuple):
    """One core's part of a compiled program."""

    cluster: Cluster
    core: int


class Layout(NamedTuple):
    """The layout that the compiler chose for one operand of a program."""

    key: Key
    operand: int


class LaidOut(NamedTuple):
    """A value that was copied to a device in such a layout."""

    value: tf.Tensor
    layout: Layout
    device: str


class Variable:
    def __init__(self, device: str, value: np.ndarray) -> None:
        self.device, self.storage = device, tf.Variable(value)
        self.formatted_for: Cluster | None = None


class Packed(dict[str, Variable]):
    """One handle for a variable on each of several devices."""


class Place(NamedTuple):
    """Where an op runs. `replica` is set only inside a compiled program."""

    device: str = ""
    replica: int | None = None

    def resolve(self, variable: Variable | Packed) -> Variable:
        if isinstance(variable, Packed):
            assert self.device in variable, f"a packed variable is used on device '{self.device}'"
            return variable[self.device]
        return variable


class System:
    """The hosts and cores that run one output folder."""

    def __init__(self, folder: Path) -> None:
        self.host = parse((folder / "host.mlir").read_bytes())
        entries = json.loads((folder / "manifest.json").read_text())["clusters"]
        by_metadata = {(folder / entry["metadata"]).read_bytes(): entry for entry in entries}
        compilations = [op for op in self.host.walk() if op.name == "tf._TPUCompileMlir"]
        self.clusters = {op: Cluster(op, folder, by_metadata[op.attributes["metadata"]]) for op in compilations}

    def run(self, arguments: list, on_xla: bool) -> list:
        """The clusters run as StableHLO on XLA, or as their embedded modules on TensorFlow's kernels.

        XLA's CPU backend has no host transfers, so a cluster with those always runs the second way.
        """
        self.threads, self.executables, self.modules = Threads(), {}, {}
        for cluster in self.clusters.values():
            if on_xla and "is_host_transfer" not in cluster.stablehlo:
                self.executables[cluster] = xla.load_on_xla(cluster.stablehlo, cluster.metadata)
            else:
                self.modules[cluster] = parse(cluster.embedded)
        results = Interpreter(self, self.host).call("@main", arguments, Place())
        assert not self.threads.unread(), "values were sent but never received"
        return results

    def execute(self, key: Key, inputs: list, place: Place) -> list:
        cluster, cores = key.cluster, key.cluster.metadata.cores
        replica = [devices[key.core] for devices in cluster.devices].index(place.device)
        name, inputs = ("TPUExecute", cluster), [np.asarray(x) for x in inputs]
        if cluster in self.executables:

            def on_xla(flat: xla.PerCore) -> xla.PerCore:
                return sum(self.executables[cluster]([flat[i : i + cores] for i in range(0, len(flat), cores)]), [])

            everyone = range(cluster.metadata.replicas * cores)
            outputs = self.threads.together(name, everyone, replica * cores + key.core, inputs, on_xla)
        else:
            interpret = partial(self.interpret, cluster, replica)
            outputs = self.threads.together((*name, replica), range(cores), key.core, inputs, interpret)
        return [tf.constant(x) for x in outputs]

    def interpret(self, cluster: Cluster, replica: int, inputs: xla.PerCore) -> xla.PerCore:
        """Joins the cores' tiles, runs the embedded module once, and cuts its results into tiles."""
        metadata = cluster.metadata
        tiles: list[dict] = [{} for _ in metadata.arguments]
        for core, own in enumerate(inputs):
            wanted = [i for i, argument in enumerate(metadata.arguments) if argument.sharding.tiles[core] is not None]
            for i, tile in zip(wanted, own, strict=True):
                assert tile.dtype.name == metadata.arguments[i].dtype
                tiles[i][core] = tile
        arguments = [tf.constant(arg.sharding.join(arg.shape, own)) for arg, own in zip(metadata.arguments, tiles)]
        place = Place(cluster.devices[replica][0], replica)
        results = Interpreter(self, self.modules[cluster]).call("@main", arguments, place)
        pairs = list(zip(map(np.asarray, results), metadata.results, strict=True))
        return [
            [sharding.cut(x, core) for x, sharding in pairs if sharding.tiles[core] is not None]
            for core in range(metadata.cores)
        ]


class Interpreter:
    """Runs the functions of one module: the host's, or a cluster's."""

    def __init__(self, system: System, module: Op) -> None:
        self.system, self.threads = system, system.threads
        self.functions = {"@" + op.attributes["sym_name"].decode(): op for op in module.regions[0].ops}

    def call(self, symbol: str, arguments: list, place: Place) -> list:
        return self.region(self.functions[symbol].regions[0], arguments, {}, place)

    def region(self, region: Region, arguments: Sequence, outer: dict, place: Place) -> list:
        values = dict(outer)
        bind(values, region.arguments, arguments)
        for op in region.ops[:-1]:
            self.step(op, values, place)
        return [values[name] for name in region.ops[-1].operands]

    def step(self, op: Op, values: dict, place: Place) -> None:
        if place.replica is None and op.attributes.get("device"):
            place = Place(op.attributes["device"].decode())
        operands = [values[name] for name in op.operands]
        results = None
        for family in (self.structure, self.runtime, self.communication):
            results = family(op, operands, values, place) if results is None else results
        if results is None:
            results = kernel(op, [handle_of(x, place) if isinstance(x, (Variable, Packed)) else x for x in operands])
        bind(values, list(zip(op.results, op.types)), results)

    def graph(self, region: Region, outer: dict, place: Place) -> list:
        """Runs only the islands that the fetch needs, the last ready one first, to expose missing edges."""
        *islands, fetch = region.ops
        values, needed, waiting = dict(outer), set(fetch.operands), {}
        for island in reversed(islands):
            assert len(list(island.walk())) <= 3, "an island holds more than one op"
            if needed.intersection(island.results):
                inner = {name for op in island.walk() if op is not island for name in op.results}
                waiting[island] = {name for op in island.walk() for name in op.operands} - inner
                needed |= waiting[island]
        done, running = ("islands", object()), 0
        while waiting or running:
            ready = next((island for island, uses in waiting.items() if all(use in values for use in uses)), None)
            if ready is None:
                self.threads.receive(done)
                running -= 1
                continue
            del waiting[ready]
            if any(BLOCKING.search(op.name) for op in ready.walk()):
                self.threads.start(done, partial(self.step, ready, values, place))
                running += 1
            else:
                self.step(ready, values, place)
        return [values[name] for name in fetch.operands if values[name] is not None]

    def structure(self, op: Op, operands: list, values: dict, place: Place) -> list | None:
        """Graphs, calls, control flow and the ops that only pass values on."""
        attributes = op.attributes
        body = lambda index, arguments=(): self.region(op.regions[index], arguments, values, place)
        call = lambda symbol, arguments: self.call(symbol, arguments, place)
        branch = lambda count: int(operands[0]) if 0 <= int(operands[0]) < count else -1
        match op.name.removeprefix("tf."):
            case "tf_executor.graph":
                return self.graph(op.regions[0], values, place)
            case "tf_executor.island":
                return [*body(0), None]
            case "Const":
                return [tf.constant(attributes["value"], tensor_type(op.types[0]).dtype)]
            case "Identity" | "IdentityN" | "XlaSharding":
                return operands
            case "Cast" if not isinstance(operands[0], tf.Tensor):
                return operands
            case "PartitionedCall" | "StatefulPartitionedCall":
                return call(attributes["f"], operands)
            case "If":
                return call(attributes["then_branch" if operands[0] else "else_branch"], operands[1:])
            case "IfRegion":
                return body(0 if operands[0] else 1)
            case "Case":
                return call(attributes["branches"][branch(len(attributes["branches"]))], operands[1:])
            case "CaseRegion":
                return body(branch(len(op.regions)))
            case "While":
                while call(attributes["cond"], operands)[0]:
                    operands = call(attributes["body"], operands)
                return operands
            case "WhileRegion":
                while (condition := body(0, operands))[0]:
                    operands = body(1, condition[1:] or operands)
                return condition[1:] or operands
        return None

    def runtime(self, op: Op, operands: list, values: dict, place: Place) -> list | None:
        """The ops that compile and run clusters."""
        match op.name.removeprefix("tf."):
            case "_TPUCompileMlir":
                return [tf.constant(""), *(Key(self.system.clusters[op], core) for core in range(len(op.results) - 1))]
            case "TPUCompileSucceededAssert":
                return []
            case "TPUDummyInput":
                return [tf.zeros(tensor_type(op.types[0]).shape, tensor_type(op.types[0]).dtype)]
            case "TPUGetLayoutOp":
                return [Layout(operands[0], op.attributes["index"])]
            case "TPUCopyWithLayout":
                return [LaidOut(*operands, place.device)]
            case "TPUExecute" | "TPUExecuteAndUpdateVariables":
                *inputs, key = operands
                inputs = without_layouts(inputs, key, place)
                reads, updates = (op.attributes.get(f"device_var_{kind}_indices", []) for kind in ("reads", "updates"))
                variables = [place.resolve(inputs[i]) for i in reads]
                for i, variable in zip(reads, variables):
                    assert variable.device == place.device
                    assert variable.formatted_for in (None, key.cluster), "a variable is in another program's format"
                    inputs[i] = variable.storage.numpy()
                outputs = self.system.execute(key, inputs, place)
                for i, variable in zip(updates, variables, strict=True):
                    if i >= 0:
                        variable.storage.assign(outputs[i])
                return [output for i, output in enumerate(outputs) if i not in updates]
            case "VarHandleOp" if "!tf_type.string" in op.types[0]:
                return [Variable(place.device, np.array([b"", b""]))]
            case "TPUReshardVariables":
                *variables, key, _ = operands
                for variable in variables:
                    place.resolve(variable).formatted_for = key.cluster if isinstance(key, Key) else None
                return []
        return None

    def communication(self, op: Op, operands: list, values: dict, place: Place) -> list | None:
        """Transfers between a host and a core, and collectives between replicas."""
        attributes = op.attributes

        def transfer(out: tuple, sent: list, back: tuple) -> list:
            for i, value in enumerate(sent):
                self.threads.send((*out, i), value)
            return [self.threads.receive((*back, i)) for i in range(len(op.results))]

        def exchange(groups: Any, combine: Callable[[list], Sequence]) -> list:
            group = next(group for group in np.asarray(groups).tolist() if place.replica in group)
            return [self.threads.together((op,), group, place.replica, operands[0], combine)]

        match op.name.removeprefix("tf."):
            case "_XlaRecvAtHost" | "_XlaRecvAtHostV2" | "_XlaSendFromHost" | "_XlaSendFromHostV2":
                *sent, key, ordinal = operands if op.name.endswith("V2") else [*operands, attributes["device_ordinal"]]
                assert isinstance(key, Key) and "device:CPU" in place.device
                channel = re.sub(r"CPU:\d+", f"TPU:{int(ordinal)}", place.device), attributes["key"]
                return transfer((*channel, "to core"), sent, (*channel, "to host"))
            case "_XlaHostComputeMlir" | "XlaSendToHost":
                out, back = (attributes.get(name, attributes.get("key")) for name in ("send_key", "recv_key"))
                return transfer((place.device, out, "to host"), operands, (place.device, back, "to core"))
            case "XlaReplicaId":
                return [tf.constant(place.replica)]
            case "CrossReplicaSum" | "XlaAllReduce":
                assert attributes.get("reduce_op", b"Add") == b"Add"
                return exchange(operands[1], lambda xs: [tf.add_n(xs)] * len(xs))
            case "CollectivePermute":
                source = {target: source for source, target in np.asarray(operands[1]).tolist()}
                return exchange([sorted(source)], lambda xs: [xs[source[target]] for target in range(len(xs))])
            case "AllToAll":
                pieces = lambda xs: zip(*(tf.split(x, len(xs), attributes["split_dimension"]) for x in xs))
                join = lambda xs: [tf.concat(own, attributes["concat_dimension"]) for own in pieces(xs)]
                return exchange(operands[1], join)
        return None


def without_layouts(inputs: list, key: Key, place: Place) -> list:
    """An argument whose layout is left to the compiler must come in that layout, and no other may."""
    own = [argument for argument in key.cluster.metadata.arguments if argument.sharding.tiles[key.core] is not None]
    for i, (x, argument) in enumerate(zip(inputs, own, strict=True)):
        assert isinstance(x, LaidOut) == argument.unrestricted_layout
        assert not isinstance(x, LaidOut) or (x.layout, x.device) == (Layout(key, i), place.device)
    return [x.value if isinstance(x, LaidOut) else x for x in inputs]


def handle_of(variable: Variable | Packed, place: Place) -> tf.Tensor:
    assert place.resolve(variable).formatted_for is None, "the host uses a variable in a program's private format"
    return place.resolve(variable).storage.handle


def bind(values: dict, declared: Sequence[tuple[str, str]], actual: Sequence) -> None:
    for (name, text), value in zip(declared, actual, strict=True):
        if isinstance(value, tf.Tensor):
            assert tensor_type(text).is_compatible_with(value), f"{name} is declared {text}"
        values[name] = value
