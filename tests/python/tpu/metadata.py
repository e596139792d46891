"""Reads a TPUCompileMetadataProto, for which TensorFlow has no Python class, and cuts values as it says."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.xla.xla_data_pb2 import DeviceAssignmentProto, OpSharding
from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto


def fields(message: bytes) -> dict[int, list]:
    """The occurrences of each field of a serialized protocol buffer."""
    stream, found = iter(message), defaultdict(list)

    def varint() -> int:
        byte = next(stream, 0)
        return byte if byte < 128 else byte - 128 + 128 * varint()

    while key := varint():
        size = varint() if key & 7 == 2 else {0: None, 1: 8, 5: 4}[key & 7]
        found[key >> 3].append(varint() if size is None else bytes(next(stream) for _ in range(size)))
    return found


class Sharding(NamedTuple):
    """`counts` tiles along each dimension (none: whole), and for each core the tile that it holds."""

    counts: tuple[int, ...]
    tiles: tuple[tuple[int, ...] | None, ...]

    @staticmethod
    def parse(serialized: bytes, cores: int) -> "Sharding":
        proto = OpSharding.FromString(serialized)
        if proto.type == OpSharding.REPLICATED:
            return Sharding((), ((),) * cores)
        if proto.type == OpSharding.MAXIMAL:
            return Sharding((), tuple(() if core in proto.tile_assignment_devices else None for core in range(cores)))
        assert proto.type == OpSharding.OTHER, f"unsupported sharding {proto}"
        order = proto.tile_assignment_devices or (
            np.arange(cores).reshape(proto.iota_reshape_dims).transpose(proto.iota_transpose_perm)
        )
        mesh = np.reshape(order, proto.tile_assignment_dimensions)
        rank = mesh.ndim - (len(proto.last_tile_dims) or proto.replicate_on_last_tile_dim)
        tiles = tuple(tuple(np.argwhere(mesh == core)[0, :rank].tolist()) for core in range(cores))
        return Sharding(mesh.shape[:rank], tiles)

    def tile_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(math.ceil(n / count) for n, count in zip(shape, self.counts or [1] * len(shape), strict=True))

    def window(self, shape: Sequence[int], core: int) -> tuple[slice, ...]:
        return tuple(slice(i * n, (i + 1) * n) for i, n in zip(self.tiles[core], self.tile_shape(shape)))

    def cut(self, whole: np.ndarray, core: int) -> np.ndarray:
        """The core's tile; padding is filled with a value that will be noticed."""
        part = whole[self.window(whole.shape, core)]
        padding = [(0, full - n) for full, n in zip(self.tile_shape(whole.shape), part.shape)]
        return np.pad(part, padding, constant_values=99) if self.counts else whole

    def join(self, shape: Sequence[int], tiles: dict[int, np.ndarray]) -> np.ndarray:
        whole, parts = np.empty(shape, next(iter(tiles.values())).dtype), []
        for core, tile in tiles.items():
            assert tile.shape == self.tile_shape(shape), f"core {core} got shape {tile.shape} for a tile of {shape}"
            view = whole[(*self.window(shape, core), ...)]
            view[...] = part = tile[tuple(map(slice, view.shape))]
            parts.append((view, part))
        assert all(np.array_equal(*pair, equal_nan=True) for pair in parts), "cores got different copies of one tile"
        return whole


class Parameter(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    sharding: Sharding
    same_across_replicas: bool
    unrestricted_layout: bool


class Metadata:
    """A TPUCompileMetadataProto, by the field numbers of compile_metadata.proto."""

    def __init__(self, serialized: bytes) -> None:
        top, joined = fields(serialized), b"".join
        self.replicas, self.cores, self.use_spmd = sum(top[3]), sum(top[4]), any(top[15])
        assignment = DeviceAssignmentProto.FromString(joined(top[8]))
        self.device_assignment = [list(core.replica_device_ids) for core in assignment.computation_devices]
        self.arguments = [
            Parameter(
                tf.as_dtype(sum(arg[1])).name,
                tuple(dimension.size for dimension in TensorShapeProto.FromString(joined(arg[2])).dim),
                Sharding.parse(joined(arg[4]), self.cores),
                any(arg[5]),
                any(arg[9]),
            )
            for arg in map(fields, top[1])
        ]
        self.results = [Sharding.parse(joined(result[1]), self.cores) for result in map(fields, top[2])]
