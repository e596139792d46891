"""Compares a lowered function with TensorFlow's CPU kernels, with each kind of size."""

import numpy as np
import tensorflow as tf
from forms import assert_forms_agree
from graphs import inferred_shapes, v1
from harness import execute, lowered
from jaxlib import _jax
from open_sizes import run, traced


class Case:
    """A function and its inputs. `axes` has a word for each input: a letter for a size that may vary, or a dot."""

    def __init__(self, function, axes, *inputs, rtol=1e-4, atol=1e-5):
        self.function, self.inputs, self.tolerance = function, inputs, {"rtol": rtol, "atol": atol}
        self.axes = [word.strip("-") for word in axes.split()]

    def static_source(self):
        return traced(self.function, *(tf.TensorSpec(x.shape, x.dtype) for x in self.inputs))

    def open_specs(self):
        shape = lambda x, word: [size if letter == "." else None for size, letter in zip(x.shape, word, strict=True)]
        return [tf.TensorSpec(shape(x, word), x.dtype) for x, word in zip(self.inputs, self.axes, strict=True)]

    def expected(self):
        return [x.numpy() for x in tf.nest.flatten(self.function(*map(tf.constant, self.inputs)))]

    def compare(self, results):
        for actual, expected in zip(results, self.expected(), strict=True):
            if np.issubdtype(expected.dtype, np.inexact):
                np.testing.assert_allclose(actual, expected, **self.tolerance, strict=True)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


def static(case):
    case.compare(run(lowered(case.static_source()), *case.inputs))


def in_other_forms(case):
    source = case.static_source()
    assert_forms_agree(lambda *flags: lowered(source, *flags), "1.0.0")
    # HLO does not mark the results that are shapes, so only the corner that counts is compared.
    results = execute(_jax.mlir.hlo_to_stablehlo(lowered(source, "--emit", "hlo")), *case.inputs)
    case.compare([x[tuple(map(slice, like.shape))] for x, like in zip(results, case.expected())])


def symbolic(case):
    case.compare(run(lowered(traced(case.function, *case.open_specs())), *case.inputs))


def inferred(case):
    """What phase 1 says of the results' shapes must hold."""
    with tf.Graph().as_default() as graph:
        parameters = [v1.placeholder(spec.dtype, spec.shape) for spec in case.open_specs()]
        results = [tf.identity(x) for x in tf.nest.flatten(case.function(*parameters))]
    for shape, real in zip(inferred_shapes(graph, results), case.expected(), strict=True):
        assert shape.is_compatible_with(real.shape)


def data_dependent(case):
    """Each input is cut from a larger one, whose other elements would spoil the result."""
    pairs = list(zip(case.inputs, case.axes, strict=True))
    sizes = {letter: np.int32(size) for x, word in pairs for size, letter in zip(x.shape, word) if letter != "."}

    def enlarged(x, word):
        margins = [(0, 0 if letter == "." else 2) for letter in word]
        return np.pad(x, margins, constant_values=np.nan if x.dtype.kind in "fc" else 99) if word else x

    def function(*parameters):
        size_of = dict(zip(sizes, parameters[len(pairs) :]))
        cut = lambda x, word: x[tuple(slice(size_of.get(letter)) for letter in word)] if word else x
        return case.function(*map(cut, parameters, case.axes))

    inputs = [*(enlarged(x, word) for x, word in pairs), *sizes.values()]
    case.compare(run(lowered(traced(function, *(tf.TensorSpec(x.shape, x.dtype) for x in inputs))), *inputs))


ALL_SIZES = [static, symbolic, data_dependent, inferred]


def uniform(low, high, *shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).uniform(low, high, shape).astype(dtype)
