"""`bridge.explain` off the TPU. `test_front_ends.py` has it under a `TPUStrategy`."""

import html

import bridge
import keras
import pytest
import tensorflow as tf
from harness import ROOT


def test_a_step_has_the_names_of_its_variables_and_xlas_figures():
    layer = keras.layers.Dense(64, name="head")
    layer.build([None, 32])

    def step(x, rate):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.tanh(layer(x)) ** 2)
        layer.kernel.assign_sub(rate * tape.gradient(loss, layer.kernel))
        return loss

    report = bridge.explain(step, tf.ones([16, 32]), rate=0.1)
    (cluster,), (figures,) = report.data["clusters"], report.xla
    variables = {
        value["name"].removesuffix(":0"): value["type"] for value in cluster["arguments"] if value["is_variable"]
    }
    assert variables == {"head/kernel": "f32[32,64]", "head/bias": "f32[64]"}
    # The activations are needed twice.
    assert figures["temporary_bytes"] >= 16 * 64 * 4 and figures["collectives"] == {}
    assert str(report).startswith("step: compiles")
    assert "Temporary memory" in report.text and "Temporary memory" in report.html
    assert html.escape(report.html) in report._repr_html_()


def test_a_blocker_has_its_line():
    @tf.function(jit_compile=True)
    def as_text(x):
        return tf.strings.length(tf.strings.as_string(x))

    with pytest.warns(bridge.BridgeWarning, match="does not compile"):
        report = bridge.explain(lambda x: as_text(x), tf.ones([2]))
    assert report.text.startswith("step: ")
    line = as_text.python_function.__code__.co_firstlineno + 2
    assert report.data["blockers"][0]["python_line"] == f"{__file__}:{line}"


def test_what_xla_cannot_compile_is_said():
    assert "needs a number" in bridge.explain(ROOT / "examples/classifier").text
    assert "`send` is not supported" in bridge.explain(ROOT / "examples/sharded_with_host_ops.mlir").text
    assert bridge.explain(ROOT / "examples/classifier", xla=False).xla == []
    with pytest.raises(bridge.BridgeError, match="nowhere"):
        bridge.explain("nowhere")
