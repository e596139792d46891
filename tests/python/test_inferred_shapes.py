"""What phase 1 infers of shapes that are partly unknown holds for the real ones, whether a size is 0, 1 or more.

`DIFFERENTIAL_SEEDS=0:20` runs with those seeds in place of the first.
"""

import contextlib
import itertools

import numpy as np
import pytest
import tensorflow as tf
import test_sparse
from graphs import inferred_shapes, v1
from recipes import RECIPES
from test_differential import REJECTIONS, SEEDS, Draw


def hidden(x, rng):
    """A placeholder that leaves some sizes of `x` open, or its rank, though Python still sees them."""
    shape = None if rng.random() < 0.1 else [size if rng.random() < 0.5 else None for size in x.shape]
    opened = tf.identity(v1.placeholder(x.dtype, shape))
    opened.set_shape(x.shape)
    return opened


def assert_possible(graph, results, real, seed):
    assert results, "TensorFlow rejects every graph"
    for result, ours, shape in zip(results, inferred_shapes(graph, results), real, strict=True):
        assert ours.is_compatible_with(shape), f"seed {seed}: {result.op.inputs[0]} is {shape}, and not {ours}"


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_with_hidden_sizes(name):
    for seed in SEEDS:
        graph, results, real = tf.Graph(), [], []
        for attempt in range(100 * seed, 100 * seed + 20):
            eager = Draw(name, attempt)
            try:
                real += [x.shape for x in tf.nest.flatten(RECIPES[name](eager))]
            except REJECTIONS:
                continue
            with graph.as_default():
                parameters = [hidden(x, eager.rng) for x in eager.inputs]
                results += map(tf.identity, tf.nest.flatten(RECIPES[name](Draw(name, attempt, parameters))))
            if len(results) >= 3:
                break
        assert_possible(graph, results, real, seed)


@pytest.mark.parametrize("name", test_sparse.CASES)
def test_sparse_and_ragged_tensors_with_hidden_sizes(name):
    function = test_sparse.CASES[name]
    for seed in SEEDS:
        graph, results, real, rng = tf.Graph(), [], [], np.random.default_rng(seed)
        for count in 0, 1, 9:
            inputs = test_sparse.inputs_for(function, seed, count)
            try:
                real += [x.shape for x in test_sparse.parts(function(*map(tf.constant, inputs)))]
            except REJECTIONS:
                continue
            with graph.as_default():
                results += map(tf.identity, test_sparse.parts(function(*(hidden(x, rng) for x in inputs))))
        assert_possible(graph, results, real, seed)


def size(x, axis=0):
    return tf.shape(x)[axis]


# Each takes two tensors of the shape [?, 3], and comes with all that can be said of its result.
SIZED = {
    "broadcast": (lambda x, y: x + y, [None, 3]),
    "broadcast shapes": (lambda x, y: tf.zeros(tf.broadcast_dynamic_shape(tf.shape(x), [2, 1])), [2, 3]),
    "stretched axes": (lambda x, y: tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(y))[0], [None]),
    "squeeze": (lambda x, y: tf.squeeze(x), None),
    "first row": (lambda x, y: x[:1], [None, 3]),
    "last columns": (lambda x, y: x[:, 1:], [None, 2]),
    "at most one": (lambda x, y: tf.zeros([tf.minimum(size(x), 1)]), [None]),
    "any at all": (lambda x, y: tf.zeros([tf.cast(size(x) > 0, tf.int32)]), [None]),
    "differences": (lambda x, y: (lambda n, m: tf.zeros([n - n, tf.abs(n - m)]))(size(x), size(y)), [0, None]),
    "ranges": (lambda x, y: (lambda n, m: tf.range(n, n)[:, None] + tf.range(n, n + m))(size(x), size(y)), [0, None]),
    "arithmetic": (lambda x, y: tf.zeros(tf.concat([tf.shape(x) * 2 + 1, tf.shape(y)[1:]], 0)), [None, 7, 3]),
    "flatten": (lambda x, y: tf.reshape(x, [-1]), [None]),
    "regroup": (lambda x, y: tf.reshape(x, [size(x), -1]), [None, None]),
    "maybe the rest": (lambda x, y: tf.reshape(tf.ones([6]), [2 - 3 * tf.minimum(size(x), 1), 3]), [2, 3]),
    "join": (lambda x, y: tf.concat([x, y], 1), [None, 6]),
    "product": (lambda x, y: tf.matmul(x, y, transpose_a=True), [3, 3]),
    "nothing tiled": (lambda x, y: tf.tile(x, [0, size(y)]), [0, None]),
}


@pytest.mark.parametrize("case", SIZED)
def test_sizes_computed_from_unknown_ones(case):
    function, expected = SIZED[case]
    with tf.Graph().as_default() as graph:
        result = tf.identity(function(*(v1.placeholder(tf.float32, [None, 3]) for _ in range(2))))
    assert inferred_shapes(graph, [result]) == [tf.TensorShape(expected)]
    real = []
    for rows in itertools.product([0, 1, 2], repeat=2):
        with contextlib.suppress(*REJECTIONS):
            real.append(function(*(tf.zeros([count, 3]) for count in rows)).shape)
    assert real and all(shape.is_compatible_with(expected) for shape in real)
