"""A TPU program whose inputs the host pads serves every true size, and its padding reaches no value."""

import json

import numpy as np
import pytest
import tensorflow as tf
from harness import assert_close, bridge, refusal
from open_sizes import refined
from tpu.metadata import Metadata
from tpu.tracing import Program, split
from tpu.xla import load_on_xla

WEIGHTS = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32) / 2
# For each run: the rows that the host pads to, and the true rows of each replica.
RUNS = [(2, (1, 2)), (5, (5, 3)), (8, (2, 7))]


class Padded:
    """`step` on two replicas, each of which gets a number of rows of its own."""

    def __init__(self, folder, step, *, rows=None, **system):
        self.p, self.folder = Program("padded", replicas=2, **system), folder
        self.step = lambda x, y: step(self.p, x, y)
        maximum = [tf.TensorShape([rows, None])] * 2
        batches = [tf.TensorSpec([None, 4])] * 2
        self.p.trace(lambda x, y: self.p.replicate(self.step, x, y, maximum_shapes=maximum), batches, batches)
        self.source = folder / "program.mlir"
        self.source.write_text(self.p.mlir)

    def compile(self, *flags):
        bridge("compile", self.source, "-o", self.folder / "out", *flags)
        (self.cluster,) = json.loads((self.folder / "out/manifest.json").read_text())["clusters"]
        self.program = (self.folder / "out" / self.cluster["program"]).read_text()
        self.metadata = Metadata((self.folder / "out" / self.cluster["metadata"]).read_bytes())
        return self

    def run(self, room, x, y):
        """Each replica's results. The steps use `x` first, so its rows and their count come first."""
        pad = lambda rows: np.pad(rows, [(0, room - len(rows)), (0, 0)], constant_values=np.nan)
        inputs = [[pad(a), np.int32(len(a)), pad(b), np.int32(len(b))] for a, b in zip(x, y)]
        program = refined(self.program, *inputs[0]) if "?x" in self.program else self.program
        return [results for (results,) in load_on_xla(program, self.metadata)([[own] for own in inputs])]

    def check(self, room, x_rows, y_rows):
        x, y = ([self.p.random(count, 4) for count in rows] for rows in (x_rows, y_rows))
        # A cluster orders its results as it likes, and no two of a step's have one type.
        by_type = lambda results: sorted(map(np.asarray, results), key=lambda x: (x.shape, x.dtype.name))
        for actual, expected in zip(self.run(room, x, y), self.p.replicate(self.step, x, y), strict=True):
            assert_close(by_type(actual), by_type(expected))


def training(p, x, y):
    """A batch norm, a loss and a gradient that is summed over the replicas."""
    weights = tf.constant(WEIGHTS)
    with tf.GradientTape() as tape:
        tape.watch(weights)
        hidden = tf.tanh(x @ weights)
        mean, variance = tf.nn.moments(hidden, [0])
        logits = (hidden - mean) * tf.math.rsqrt(variance + 0.1) + hidden
        loss = tf.reduce_mean(tf.math.squared_difference(logits, y)) + tf.reduce_sum(tf.reduce_max(logits * y, 0))
    return loss, p.sum(tape.gradient(loss, weights)), tf.shape(logits)[0]


@pytest.mark.parametrize("rows", [None, 8])
def test_a_training_step_at_several_true_sizes(rows, tmp_path):
    padded = Padded(tmp_path, training, rows=rows).compile()
    assert padded.cluster["parameters"] == ["tensor<?x4xf32>", "tensor<i32>"] * 2
    for room, true_rows in RUNS:
        padded.check(rows or room, true_rows, true_rows)


def test_a_gradient_where_the_data_decides_what_is_broadcast(tmp_path):
    padded = Padded(tmp_path, training).compile()
    padded.check(4, (1, 3), (4, 1))


def test_an_empty_batch(tmp_path):
    step = lambda p, x, y: p.sum(tf.reduce_sum(tf.exp(x), 0) + tf.reduce_sum(y, 0))
    Padded(tmp_path, step).compile().check(3, (3, 0), (3, 0))


def test_a_result_with_a_row_for_each_example_comes_with_its_shape(tmp_path):
    padded = Padded(tmp_path, lambda p, x, y: tf.nn.softmax(x, 0) + y).compile()
    assert "bridge.shape_of = 0" in padded.program
    for room, true_rows in RUNS:
        x = [padded.p.random(count, 4) for count in true_rows]
        for own, (result, shape) in zip(x, padded.run(room, x, x), strict=True):
            assert shape.tolist() == [len(own), 4]
            assert_close([result], [np.pad(tf.nn.softmax(own, 0) + own, [(0, room - len(own)), (0, 0)])])


def test_the_program_is_static_if_the_inputs_are(tmp_path):
    flags = [f"--input={index}=[{rows},4]" for index, rows in enumerate([5, 3, 5, 3])]
    padded = Padded(tmp_path, training).compile(*flags)
    assert padded.cluster["parameters"] == ["tensor<5x4xf32>", "tensor<i32>"] * 2
    padded.check(5, (5, 3), (5, 3))
    bridge("compile", padded.source, "-o", tmp_path / "hlo", "--emit", "hlo", *flags)


def test_explain_finds_nothing_in_the_way(tmp_path):
    report = json.loads(bridge("explain", Padded(tmp_path, training).source, "--json"))
    assert report["blockers"] == [] and len(report["clusters"]) == 1


def test_an_op_that_needs_a_number_says_what_to_change(tmp_path):
    p = Program("open", replicas=1, cores=2)
    p.trace(lambda x, rows: p.replicate(lambda x: split(x, 0, 2) * 2, [x[:rows]]), p.random(4, 4), np.int32(2))
    message = refusal("compile", "-", "-o", tmp_path / "out", input=p.mlir.encode())
    assert "needs a number" in message and "axis 0 of the result of tf.StridedSlice" in message
    assert "drop_remainder" in message and "--input" not in message
