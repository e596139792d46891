"""A TPU program that cannot be compiled gets an error at the user's op, with a way out, and no output."""

import re

import numpy as np
import pytest
import tensorflow as tf
from harness import refusal
from tensorflow.python.compiler.xla.experimental import xla_sharding
from tpu.programs import loop, rounded
from tpu.tracing import Program, Variable, on_core, on_host, split


def traced(step, **system):
    """`step(variable, x)` on two replicas."""
    p = Program("bad", replicas=2, **system)
    variable = Variable(p, p.random(4, 4), "single")
    p.trace(lambda x: p.replicate(lambda x: step(variable, x), x), p.batch(4, 4))
    return p.mlir


def edited(pattern, replacement):
    text, count = re.subn(pattern, replacement, traced(lambda v, x: tf.exp(x)))
    assert count
    return text


def with_rank_3_sharding(v, x):
    sharding = xla_sharding.Sharding.tile(np.arange(2).reshape(1, 1, 2))
    return sharding.apply_to_tensor(x, use_sharding_op=True) * 2


def list_in_a_loop(v, x):
    def body(i, total, rows):
        return total + on_host(rows.read, i), rows.write(i, total)

    return loop(2, body, x, tf.TensorArray(tf.float32, 2, element_shape=x.shape))[0]


# For each case: its module, and what the first line of the error says.
CASES = {
    "no metadata": (lambda: edited('"tf.TPUReplicateMetadata"', '"tf.NoOp"'), "which has no TPUReplicateMetadata"),
    "other replica count": (lambda: edited("num_replicas = 2", "num_replicas = 3"), "has 2 operands for 3 replicas"),
    "too few devices": (lambda: edited(r', "[^"]*device:TPU:[1-7]"', ""), "cannot be placed on TPUs"),
    "no devices": (lambda: edited(r', "[^"]*device:TPU[^"]*"', ""), "has no TPU_SYSTEM device"),
    "rank": (lambda: traced(with_rank_3_sharding, cores=2), "tf.XlaSharding has a sharding that does not fit"),
    "too many tiles": (lambda: traced(lambda v, x: split(x, 0, 4) * 2, cores=2), "tf.XlaSharding has a sharding"),
    "too few tiles": (lambda: traced(lambda v, x: split(x, 0, 2) * 2, cores=4), "tf.XlaSharding has a sharding"),
    "no such core": (lambda: traced(lambda v, x: on_core(x, 2) * 2, cores=2), "is assigned to core 2"),
    "conflict": (
        lambda: traced(lambda v, x: v.assign(split(split(v.read(), 0, 2) + x, 1, 2)), cores=2),
        "tf.XlaSharding shards the variable '",
    ),
    "strings": (lambda: traced(lambda v, x: rounded(x * 2) * 2), "tf.AsString cannot be compiled"),
    "no lowering": (lambda: traced(lambda v, x: tf.linalg.lu(x)[0]), "tf.Lu cannot be compiled"),
    "no kernel": (
        lambda: traced(lambda v, x: tf.image.resize(x[..., None], [5, 5], "bicubic")),
        "tf.ResizeBicubic cannot be compiled",
    ),
    "no kernel for the type": (
        lambda: traced(lambda v, x: tf.math.real(tf.cast(x, tf.complex128) ** 2)),
        "kernel for it takes no complex128",
    ),
    "variant": (lambda: traced(list_in_a_loop), "tf.TensorListGetItem runs on the host"),
    "unknown shape": (
        lambda: traced(lambda v, x: tf.reduce_sum(on_host(lambda y: tf.unique(y[0])[0], x * 2))),
        "whose shape is not static",
    ),
}
GENERATED = re.compile(r"tf_device|tf\._|Region")


@pytest.mark.parametrize("case", CASES)
def test_refusal(case, tmp_path):
    module, cause = CASES[case]
    (tmp_path / "bad.mlir").write_text(module())
    message = refusal("compile", "bad.mlir", "-o", "out", cwd=tmp_path)
    first = re.search(r"^bad\.mlir:\d+:\d+: error: (.*)", message, re.MULTILINE)[1]
    assert cause in first and not GENERATED.search(first)
    assert "\nhelp: " in message
    assert [path.name for path in tmp_path.iterdir()] == ["bad.mlir"]
