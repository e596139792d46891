"""Bytecode and portable artifacts hold the module of the text, in the ops of the version that was asked for."""

import json
import shlex

import numpy as np
import pytest
import tensorflow as tf
from forms import assert_forms_agree
from harness import ROOT, assert_close, bridge, execute, lowered, piped, start, traced_module
from open_sizes import run, traced
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

RNG = np.random.default_rng(0)
# Each version in which one of our ops changes its form, and the one before it.
VERSIONS = [f"1.{minor}.0" for minor in (0, 1, 3, 4, 5, 6, 8, 9, 10, 11, 12, 17)]


def lowering_snapshots():
    for path in sorted((ROOT / "tests/passes/lower").glob("*.mlir")):
        words = shlex.split(path.read_text().partition("\n")[0].removeprefix("// RUN:"))
        if words[0] == "lower" and '"func.return"' in path.with_suffix(".out").read_text():
            yield pytest.param(path, words[1:], id=path.stem)


@pytest.mark.parametrize(("path", "flags"), list(lowering_snapshots()))
def test_every_form_holds_the_same_module(path, flags):
    for version in "1.0.0", "1.17.0":
        assert_forms_agree(lambda *more: lowered(path.read_bytes(), *flags, *more), version)


def assorted(x, rows):
    image = x[None, :, :, None]
    pooled = tf.nn.max_pool2d(tf.nn.conv2d(image, tf.ones([2, 2, 1, 1]), 1, "SAME"), 2, 1, "VALID")
    smooth = [f(x) for f in (tf.tan, tf.tanh, tf.exp, tf.sin, tf.cos, tf.sigmoid, tf.math.expm1, tf.math.log1p)]
    masks = [tf.where(RNG.uniform(size=(size, 1, 1)) < 0.5, x, 0.0) for size in (1, 3, 8, 9, 3000)]
    picked = tf.gather(x, rows, batch_dims=1), tf.gather(x, tf.cast(rows, tf.int16), axis=1, batch_dims=1)
    added = tf.tensor_scatter_nd_add(x, [[0], [2]], x[:2])
    spectrum = tf.signal.fft(tf.complex(x, x) * np.complex64([1j, 2, 3, 4j]))
    return pooled, smooth, masks, picked, added, spectrum, tf.sort(x @ tf.transpose(x)), tf.sqrt(x)


@pytest.fixture(scope="module")
def example():
    inputs = RNG.uniform(size=(3, 4)).astype(np.float32), np.int32([[0, 3], [1, 1], [2, 0]])
    function = tf.function(assorted, autograph=False).get_concrete_function(*inputs)
    return traced_module(function, *inputs), inputs, tf.nest.flatten(function(*map(tf.constant, inputs)))


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_gets_its_own_ops(example, version):
    assert_forms_agree(lambda *flags: lowered(example[0], *flags), version)


def test_what_the_oldest_version_lacks_is_spelled_out(example):
    source, inputs, expected = example
    assert b"batching_dims" in lowered(source) and b'stablehlo.tan"' in lowered(source)
    assert_close(execute(lowered(source, "--target-version", "1.0.0"), *inputs), expected)


def test_the_oldest_version_gathers_by_batch_with_open_sizes():
    function = lambda x, rows: tf.gather(x, rows, batch_dims=1)[x[:, 0] > 0.5]
    source = traced(function, tf.TensorSpec([None, None]), tf.TensorSpec([None, 2], tf.int32))
    inputs = np.float32([[1, 2, 3], [0, 4, 5], [6, 7, 8]]), np.int32([[2, 0], [1, 1], [1, 2]])
    assert_close(run(lowered(source, "--target-version", "1.0.0"), *inputs), [np.float32([[3, 1], [7, 8]])])
    assert_forms_agree(lambda *flags: lowered(source, *flags), "1.0.0")


def test_tensorflow_runs_the_default_version(example):
    source, inputs, expected = example
    signature = {"Sout": [y.shape for y in expected], "Tout": [y.dtype for y in expected]}
    module = lowered(source, "--emit", "portable")
    assert_close(
        gen_xla_ops.xla_call_module(inputs, version=9, module=module, platforms=["CPU"], **signature), expected
    )


def test_the_clusters_of_a_tpu_program_are_portable(tmp_path):
    def form(*flags):
        piped((ROOT / "examples/training_step.mlir").read_bytes(), "compile", "-o", tmp_path, *flags)
        (cluster,) = json.loads((tmp_path / "manifest.json").read_text())["clusters"]
        return (tmp_path / cluster["program"]).read_bytes()

    for version in "1.0.0", "1.17.0":
        assert_forms_agree(form, version)


@pytest.mark.parametrize("version", ["0.19.0", "1.18.0", "2.0.0", "1.4", "newest"])
def test_an_unknown_version_is_refused(version):
    done = start("lower", ROOT / "examples/classifier", "--emit", "portable", "--target-version", version)
    assert done.returncode == 2 and b"from 1.0.0 to 1.17.0" in done.stderr
    assert "1.0.0 to 1.17.0" in " ".join(bridge("lower", "--help").split())
