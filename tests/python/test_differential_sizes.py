"""Compares with eager TensorFlow where sizes are symbolic or depend on data.

`DIFFERENTIAL_SEEDS=0:20` runs with those seeds in place of the first, and takes every recipe.
"""

import os

import numpy as np
import pytest
import tensorflow as tf
from harness import compiled, lowered, start
from open_sizes import run, traced
from recipes import RECIPES
from test_differential import REJECTIONS, SEEDS, Draw, assert_agrees

WEIGHTS = np.random.default_rng(0).normal(size=(3, 2, 4, 4)).astype(np.float32) / 3
SPEC = tf.TensorSpec([None, None, 4])
SIZES = [(1, 1), (5, 3), (2, 6)]


def size(x, axis):
    return tf.shape(x)[axis]


def scanned(x):
    step = lambda state, row: tf.tanh(state @ WEIGHTS[0, 0] + row)
    return tf.scan(step, x, tf.zeros([size(x, 1), 4]))


# Each takes and gives a tensor of shape [?, ?, 4].
STEPS = {
    "softmax": lambda x: tf.nn.softmax(x, 0) + tf.nn.log_softmax(x, 1),
    "centre": lambda x: x - tf.reduce_mean(x, [0, 1], keepdims=True) * tf.reduce_max(x, 1, keepdims=True),
    "attend": lambda x: tf.nn.softmax(tf.einsum("bik,bjk->bij", x, x)) @ x,
    "transpose": lambda x: tf.transpose(x, [1, 0, 2]),
    "reverse": lambda x: tf.reverse(x, [0, 1]),
    "flatten": lambda x: tf.reshape(x, [1, -1, 4]),
    "regroup": lambda x: tf.reshape(x, [size(x, 1), size(x, 0), 4]),
    "concatenate": lambda x: tf.concat([tf.concat([x, -x], 0), tf.ones([2 * size(x, 0), 1, 4])], 1),
    "pad": lambda x: tf.pad(x, [[1, 0], [size(x, 0), 2], [0, 0]]),
    "slice": lambda x: tf.concat([x[::-2, -2:], x[1::2, -2:], x[: size(x, 1), -2:]], 0),
    "tile": lambda x: tf.tile(x, [2, 2, 1]),
    "accumulate": lambda x: tf.cumsum(x, 0) + tf.cumsum(x, 1, exclusive=True, reverse=True),
    "positions": lambda x: x + tf.cast(tf.range(size(x, 1)), x.dtype)[:, None],
    "gather": lambda x: tf.gather(x, tf.range(size(x, 0)) // 2),
    "roll": lambda x: tf.roll(x, 2, 1),
    "convolve": lambda x: tf.nn.conv2d(x[None], WEIGHTS, [2, 1], "SAME")[0],
    "average": lambda x: tf.nn.avg_pool2d(x[None], 3, 2, "SAME")[0],
    "pool": lambda x: tf.nn.max_pool2d(x[None], 3, 2, "SAME")[0],
    "scan": scanned,
    "branch": lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x * 2, lambda: tf.sin(x)),
}
FORWARD_STEPS = STEPS | {
    "sort": lambda x: tf.sort(x, 0),
    "best": lambda x: x * tf.one_hot(tf.argmax(tf.pad(x, [[0, 1], [0, 0], [0, 0]]), 0), size(x, 0), axis=0),
    "choose": lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x[:1], lambda: tf.concat([x, x], 0)),
}
# Each makes a size depend on `keep`, which has the shape [?, ?]. What they leave out holds NaN.
SELECTIONS = {
    "mask": lambda x, keep: tf.boolean_mask(tf.where(keep[:, :1, None], x, np.nan), keep[:, 0]),
    "prefix": lambda x, keep: x[:, : tf.reduce_sum(tf.cast(keep[0], tf.int32))],
    "range": lambda x, keep: x[tf.cast(keep[0, 0], tf.int32) :, : 1 + tf.argmax(keep[0], output_type=tf.int32)],
    "partition": lambda x, keep: tf.dynamic_partition(x, tf.cast(keep, tf.int32), 2)[1][None],
}


def chain(steps, first, rng):
    """A step, and then two others at random."""
    names = [first, *rng.choice(list(steps), 2)]

    def function(x):
        for name in names:
            x = steps[name](x)
        return x

    return names, function


def assert_agrees_on(program, function, feeds, case):
    for inputs in feeds:
        expected = [x.numpy() for x in tf.nest.flatten(function(*map(tf.constant, inputs)))]
        assert_agrees(run(program, *inputs), expected, f"{case}, shape {inputs[0].shape}")


@pytest.mark.parametrize("first", STEPS)
@pytest.mark.parametrize("seed", SEEDS)
def test_one_program_and_its_gradient_serve_every_size(first, seed):
    rng = np.random.default_rng([seed, list(STEPS).index(first)])
    names, forward = chain(STEPS, first, rng)

    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward(x)
            loss = tf.reduce_sum(tf.sin(y))
        return y, tf.convert_to_tensor(tape.gradient(loss, x))

    program = rng.choice([lowered, compiled])(traced(function, SPEC))
    feeds = [[rng.normal(size=(*sizes, 4)).astype(np.float32)] for sizes in SIZES]
    assert_agrees_on(program, function, feeds, names)


@pytest.mark.parametrize("first", FORWARD_STEPS)
@pytest.mark.parametrize("seed", SEEDS)
def test_padding_reaches_no_value(first, seed):
    rng = np.random.default_rng([seed, list(FORWARD_STEPS).index(first), 1])
    (names, forward), selection = chain(FORWARD_STEPS, first, rng), rng.choice(list(SELECTIONS))
    function = lambda x, keep: forward(SELECTIONS[selection](x, keep))
    source = traced(function, SPEC, tf.TensorSpec([None, None], tf.bool))
    sizes = rng.choice(["5,3", "b,s"])
    program = lowered(source, "--input", f"0=[{sizes},4]", "--input", f"1=[{sizes}]")
    x = rng.normal(size=(5, 3, 4)).astype(np.float32)
    some = np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 0], [1, 0, 0]], bool)
    # TensorFlow's own kernels reject empty tensors here, or disagree with each other.
    takes_nothing = not {"convolve", "average", "pool", "scan", "roll", "flatten"} & set(names)
    masks = [some, some | True, *([some & False] if takes_nothing else [])]
    assert_agrees_on(program, function, [[x, keep] for keep in masks], [selection, sizes, *names])


MOVING = "strided_slice index_at_run_time pad reverse_sequence gather UnsortedSegmentMax sorting einsum bitcast"
OPENED = list(RECIPES) if "DIFFERENTIAL_SEEDS" in os.environ else MOVING.split()


def with_garbage(x, rng):
    """The array in the corner of a larger one."""
    garbage = np.nan if x.dtype.kind in "fc" else 1 if x.dtype.kind == "b" else 101
    return np.pad(x, [(0, rng.integers(0, 3)) for _ in x.shape], constant_values=garbage) if x.ndim else x


@pytest.mark.parametrize("opening", ["symbolic", "padded"])
@pytest.mark.parametrize("name", OPENED)
def test_a_recipe_with_open_sizes(name, opening):
    """The graph is built for the sizes drawn, but the bridge is not told them. It may ask for a number or a bound."""
    agreed = 0
    for seed in (100 * seed + attempt for seed in SEEDS for attempt in range(20)):
        if agreed == len(SEEDS):
            return
        eager = Draw(name, seed)
        try:
            expected = [np.asarray(x.numpy()) for x in tf.nest.flatten(RECIPES[name](eager))]
        except REJECTIONS:
            continue
        shapes = [x.shape for x in eager.inputs]
        if opening == "symbolic":
            inputs = eager.inputs
            specs = [tf.TensorSpec([None if size else 0 for size in x.shape], x.dtype) for x in inputs]
        else:
            inputs = [with_garbage(x, eager.rng) for x in eager.inputs] + [np.array(0, np.int32)]
            specs = [tf.TensorSpec(x.shape, x.dtype) for x in inputs]

        def function(*parameters, seed=seed, shapes=shapes):
            opened = [tf.identity(x) for x in parameters[: len(shapes)]]
            if opening == "padded":
                opened = [x[tuple(slice(size + parameters[-1]) for size in shape)] for x, shape in zip(opened, shapes)]
            for x, shape in zip(opened, shapes):
                x.set_shape(shape)
            return RECIPES[name](Draw(name, seed, opened))

        done = start("lower", "-", input=traced(function, *specs))
        if name not in MOVING.split() and (b"needs a number for" in done.stderr or b"--max-size" in done.stderr):
            pytest.skip(done.stderr.decode().splitlines()[0])
        assert done.returncode == 0, done.stderr.decode()
        assert_agrees(run(done.stdout, *inputs), expected, f"seed {seed}, inputs {inputs}")
        agreed += 1
    assert agreed, "TensorFlow rejects every graph"
