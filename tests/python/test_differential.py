"""Compares the bridge's result on XLA with TensorFlow's eager result, on seeded random graphs.

`DIFFERENTIAL_SEEDS=0:50` runs each recipe with those seeds in place of the first.
"""

import os
import zlib

import numpy as np
import pytest
import tensorflow as tf
from forms import assert_forms_agree
from harness import compiled, execute, lowered, piped, traced_module
from recipes import DEFINITIONS, INDEX, RECIPES

SEEDS = range(*map(int, os.environ.get("DIFFERENTIAL_SEEDS", "0:1").split(":")))
TOLERANCES = {
    "float16": 1e-2,
    "bfloat16": 5e-2,
    "float32": 3e-4,
    "complex64": 3e-4,
    "float64": 1e-8,
    "complex128": 1e-8,
}
# TensorFlow has no kernel for the type drawn, or rejects the graph.
REJECTIONS = tf.errors.NotFoundError, tf.errors.InvalidArgumentError, tf.errors.UnimplementedError


class Draw:
    """Makes a recipe's choices. Given `parameters`, it hands those out in place of the inputs that it would make."""

    def __init__(self, name, seed, parameters=None):
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
        self.parameters = parameters and iter(parameters)
        self.inputs = []

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return self.integer(0, 1) == 1

    def pick(self, choices):
        return choices[self.integer(0, len(choices) - 1)]

    def dtype_of(self, op, choices):
        allowed = next(attr for attr in DEFINITIONS[op].attr if attr.type == "type").allowed_values
        return self.pick([dtype for dtype in choices if dtype in (allowed.list.type or choices)])

    def shape(self, min_rank=0, max_rank=4, least=0):
        size = lambda: max(least, self.pick([0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5]))
        return [size() for _ in range(self.integer(min_rank, max_rank))]

    def broadcastable(self, count):
        shape = self.shape(0, 3)
        return [[self.pick([1, n, n]) for n in shape[self.integer(0, len(shape)) // 2 :]] for _ in range(count)]

    def axis(self, x):
        return self.integer(-x.shape.rank, x.shape.rank - 1)

    def axes(self, x):
        return [axis - self.flag() * x.shape.rank for axis in range(x.shape.rank) if self.flag()]

    def constant(self, integers):
        return tf.constant(integers, self.pick(INDEX))

    def feed(self, values, dtype):
        self.inputs.append(np.asarray(values).astype(dtype.as_numpy_dtype))
        return next(self.parameters) if self.parameters else tf.constant(self.inputs[-1])

    def indices(self, shape, limit):
        return self.feed(self.rng.integers(0, limit, tuple(shape)), self.pick(INDEX))

    def tensor(self, shape, dtype, special=False, negative=True):
        values = self.rng.normal(0, 1.5, tuple(shape))
        if dtype.is_complex:
            return self.feed(values + 1j * self.rng.normal(0, 1.5, tuple(shape)), dtype)
        values = values if negative and not dtype.is_unsigned else abs(values)
        if special and dtype.is_floating:
            specials = self.rng.choice([0.0, -0.0, 1.0, -1.0, 0.5, 40.0, np.inf, -np.inf, np.nan], tuple(shape))
            values = np.where(self.rng.random(tuple(shape)) < 0.3, specials, values)
        return self.feed(values > 0.5 if dtype.is_bool else values * 6 if dtype.is_integer else values, dtype)

    def apply(self, op, *operands):
        return op(**{arg.name: x for arg, x in zip(DEFINITIONS[op].input_arg, operands)})

    def with_gradients(self, function, *inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = function(*inputs)
        weights = tf.range(tf.size(result)) * 5 % 7 - 3
        gradients = tape.gradient(result, inputs, tf.cast(tf.reshape(weights, tf.shape(result)), result.dtype))
        return result, [tf.convert_to_tensor(gradient) for gradient in gradients]


def compare(name, seed):
    """Whether TensorFlow accepts the graph."""
    eager = Draw(name, seed)
    try:
        expected = [np.asarray(x.numpy()) for x in tf.nest.flatten(RECIPES[name](eager))]
    except REJECTIONS:
        return False
    folds = eager.integer(0, 3) == 0
    inputs = [] if folds else eager.inputs
    source = traced_module(lambda *parameters: RECIPES[name](Draw(name, seed, parameters)), *inputs)
    # Folding runs the same rules through the bridge's own interpreter, and `compile` rewrites the graph first.
    programs = {
        "lower": lowered(piped(source, "opt", "-tf-standard-pipeline") if folds else source),
        "compile": compiled(source),
    }
    for command, program in programs.items():
        assert_agrees(execute(program, *inputs), expected, f"{command}, seed {seed}, inputs {eager.inputs}")
    assert_forms_agree(lambda *flags: lowered(source, *flags), "1.0.0" if folds else "1.17.0")
    return True


def assert_agrees(actual, expected, case):
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    for index, (got, wanted) in enumerate(zip(actual, expected)):
        context = f"result {index} of {case}"
        if tolerance := TOLERANCES.get(wanted.dtype.name):
            wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(got.astype(wide), wanted.astype(wide), tolerance, tolerance, err_msg=context)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=context)


@pytest.mark.parametrize("name", RECIPES)
def test_agrees_with_eager_tensorflow(name):
    for seed in SEEDS:
        assert any(compare(name, 100 * seed + attempt) for attempt in range(20)), "TensorFlow rejects every graph"
