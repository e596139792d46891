"""Graphs with no marks for compilation, each large in one way."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

raw = tf.raw_ops


def placeholders(count: int) -> None:
    tf.add_n([v1.placeholder(tf.float32, [4]) for _ in range(count)])


def outputs(count: int) -> None:
    x = v1.placeholder(tf.float32, [4])
    for _ in range(count):
        x = raw.Tanh(x=x)
        raw.Neg(x=x)


def unpack(count: int) -> None:
    tf.unstack(v1.placeholder(tf.float32, [count, 4]))


def encoder(layers: int) -> None:
    """BERT's layers, narrow, for any batch and length. Like Keras, it asks each tensor for its sizes."""
    width, heads, random = 32, 4, np.random.default_rng(0)

    def weight(*shape: int) -> tf.Tensor:
        return tf.constant(random.random(shape, np.float32))

    def dense(x: tf.Tensor, inputs: int, size: int) -> tf.Tensor:
        return tf.nn.bias_add(tf.tensordot(x, weight(inputs, size), 1), weight(size))

    def normalize(x: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, weight(width), weight(width), 1e-6)

    def by_head(x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(tf.reshape(x, [tf.shape(x)[0], -1, heads, width // heads]), [0, 2, 1, 3])

    ids = v1.placeholder(tf.int32, [None, None], "ids")
    mask = tf.cast(tf.equal(ids, 0), tf.float32)[:, None, None, :] * -1e4
    x = normalize(tf.gather(weight(100, width), ids) + tf.gather(weight(512, width), tf.range(tf.shape(ids)[1])))
    for _ in range(layers):
        q, k, v = (by_head(dense(x, width, width)) for _ in range(3))
        mixed = tf.transpose(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) + mask) @ v, [0, 2, 1, 3])
        x = normalize(x + dense(tf.reshape(mixed, [tf.shape(x)[0], -1, width]), width, width))
        x = normalize(x + dense(tf.nn.gelu(dense(x, width, 4 * width)), 4 * width, width))


def masks(count: int) -> None:
    """Each size depends on data, and on the size before."""
    x = v1.placeholder(tf.float32, [64])
    for _ in range(count):
        x = tf.sin(tf.boolean_mask(x, x > tf.reduce_mean(x) - 1))


def host_steps(count: int) -> None:
    """Strings keep every other step on the host."""
    x = v1.placeholder(tf.float32, [4, 4])
    for _ in range(count):
        x = tf.strings.to_number(tf.as_string(tf.tanh(x @ x)))


GRAPHS: dict[str, Callable[[int], None]] = {
    build.__name__: build for build in [placeholders, outputs, unpack, encoder, masks, host_steps]
}


def write_graph(name: str, size: int, path: Path) -> None:
    """The ending of `path` chooses a GraphDef, binary or text, or else a SavedModel."""
    with tf.Graph().as_default() as graph:
        GRAPHS[name](size)
        if path.suffix in (".pb", ".pbtxt"):
            tf.io.write_graph(graph, str(path.parent), path.name, as_text=path.suffix == ".pbtxt")
            return
        ops = graph.get_operations()
        inputs = {op.name: op.outputs[0] for op in ops if op.type == "Placeholder"}
        with v1.Session() as session:
            v1.saved_model.simple_save(session, str(path), inputs, {"y": ops[-1].outputs[0]})
