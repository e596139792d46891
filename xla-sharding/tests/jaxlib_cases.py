"""Writes jaxlib_cases.txt: seeded random shardings, and what jaxlib's HloSharding makes of each.

A line is: the text as given | XLA's text | XLA's proto in hex | a shape | its tile shape | each device's offset.
"""

import math
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jax._src.op_shardings import op_sharding_to_numpy_indices
from jaxlib.xla_client import HloSharding, Shape

CASES = Path(__file__).with_suffix(".txt")
FIXED = [
    "{replicated}",
    "{manual}",
    "{unknown}",
    "{maximal device=3}",
    '{maximal device=1 metadata={op_type="a}" op_name="b"}}',
    "{{replicated}, {maximal device=1}, {devices=[2,1]1,0}}",
    "{devices=[2, 1]0, 1 }",
]


def listed(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))


def random_tiling(rng: random.Random, rank: int) -> str:
    suffix, subgroups = rng.choice(
        [("", 0), ("", 0), (" last_tile_dim_replicate", 1), (" last_tile_dims={manual}", 1)]
        + [(" last_tile_dims={replicated}", 1), (" last_tile_dims={manual, replicated}", 2)]
    )
    grid = [rng.choice([1, 1, 2, 2, 3]) for _ in range(rank)] + [2] * subgroups
    grid[rng.randrange(rank)] *= 2
    if rng.random() < 0.4:
        order = listed(rng.sample(range(math.prod(grid)), math.prod(grid)))
    else:
        order = f"<=[{listed(rng.sample(grid, len(grid)))}]"
        order += f"T({listed(rng.sample(range(len(grid)), len(grid)))})" * (len(grid) > 1)
    return f"{{devices=[{listed(grid)}]{order}{suffix}}}"


def offsets(sharding: HloSharding, shape: list[int]) -> str:
    """JAX's indices ignore padding and manual groups, so only other cases have offsets."""
    dims = sharding.tile_assignment_dimensions()
    if sharding.subgroup_types() or any(size % parts for size, parts in zip(shape, dims, strict=False)):
        return ""
    indices = op_sharding_to_numpy_indices(sharding, shape, sharding.num_devices())
    return " ".join(listed([axis.start or 0 for axis in index]) for index in indices)


def lines() -> Iterator[str]:
    rng = random.Random(0)
    for text in FIXED:
        proto = HloSharding.from_string(text).to_proto()
        plain = str(HloSharding.from_proto(proto)).split(" metadata")[0].removesuffix("}") + "}"
        yield f"{text}|{plain}|{proto.SerializeToString().hex()}|||"
    for _ in range(200):
        shape = [rng.choice([12, 12, 12, 24, 5, 1]) for _ in range(rng.randint(1, 3))]
        text = random_tiling(rng, len(shape))
        sharding = HloSharding.from_string(text)
        tile = sharding.tile(Shape.array_shape(np.dtype("float32"), shape)).dimensions()
        proto = sharding.to_proto().SerializeToString().hex()
        yield f"{text}|{sharding}|{proto}|{listed(shape)}|{listed(list(tile))}|{offsets(sharding, shape)}"


if __name__ == "__main__":
    CASES.write_text("".join(f"{line}\n" for line in lines()))
