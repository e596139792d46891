"""What fails in TensorFlow on every input is an error, but not where it may never run."""

import numpy as np
import pytest
import tensorflow as tf
from harness import assert_close, compiled, execute, lowered, piped, refusal, traced_module
from tensorflow import raw_ops as ops

X = np.float32([1, 2, 3])


def after(check, x):
    with tf.control_dependencies([check]):
        return x + 1


def integers(x):
    return tf.cast(x, tf.int32)


FAILURES = {
    "assertion": lambda x: after(tf.Assert(False, ["never"]), x),
    "shape_assertion": lambda x: after(tf.Assert(tf.shape(x)[0] > 3, [x]), x),
    "numerics": lambda x: x + tf.debugging.check_numerics(np.float32(np.inf), "bias"),
    "gather": lambda x: tf.gather(x, tf.range(1, 4)),
    "folded_gather": lambda x: x + tf.gather(X, -1),
    "gather_nd": lambda x: tf.gather_nd(x, [[0], [3]]),
    "scatter_nd": lambda x: tf.scatter_nd([[0], [1], [3]], x, [3]),
    "tensor_scatter": lambda x: tf.tensor_scatter_nd_add(x, [[-1]], [1.0]),
    "segments": lambda x: tf.math.unsorted_segment_sum(x, [0, 1, 2], 2),
    "label": lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits([3], x[None]),
    "lengths": lambda x: tf.reverse_sequence(x[None], [4], 1, 0),
    "division": lambda x: integers(x) // [1, 0, 1],
    "power": lambda x: integers(x) ** -1,
    "random": lambda x: integers(x) + tf.random.stateless_uniform([3], [1, 2], 4, 4, tf.int32),
    "list": lambda x: ops.TensorListGetItem(
        input_handle=ops.TensorListFromTensor(tensor=x, element_shape=-1),
        index=3,
        element_shape=-1,
        element_dtype=x.dtype,
    ),
}
# A host program keeps these ops, so `compile` splits the graph around them.
CHECKS = "assertion", "shape_assertion", "numerics"


def repeated(count, step, x):
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, y + step(x)), (0, x))[1]


@pytest.mark.parametrize("name", FAILURES)
def test_an_error_where_it_runs_and_none_where_it_may_not(name, tmp_path):
    failing = lambda x: tf.reduce_sum(tf.cast(FAILURES[name](x), tf.float32))
    with pytest.raises(tf.errors.InvalidArgumentError):
        failing(tf.constant(X))
    source = traced_module(failing, X)
    for command in ["lower"], ["compile", "-o", tmp_path]:
        assert "fails on every input" in refusal(*command, "-", input=source)

    def guarded(x):
        return tf.cond(x[0] > 5, lambda: failing(x), lambda: x[1]), repeated(integers(x[0]) - 1, failing, x)

    source = traced_module(guarded, X)
    assert_close(execute(lowered(source), X), [X[1], X])
    if name in CHECKS:
        assert b"makes bad input fail" in piped(source, "explain")
    else:
        assert_close(execute(compiled(source), X), [X[1], X])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: repeated(2, FAILURES["gather"], x),
        lambda x: tf.cond(x[0] > 0, lambda: FAILURES["gather"](x), lambda: FAILURES["assertion"](x)),
    ],
    ids=["loop_that_runs", "both_branches"],
)
def test_control_flow_with_no_way_past(function):
    assert "fails on every input" in refusal("lower", "-", input=traced_module(function, X))


def test_what_only_looks_like_a_failure():
    def function(x):
        return [
            ops.GatherNd(params=x, indices=[[3]], bad_indices_policy="IGNORE"),
            tf.math.unsorted_segment_sum(x, [0, -1, 1], 2),
            x / 0.0,
            repeated(0, FAILURES["gather"], x),
        ]

    assert_close(execute(lowered(traced_module(function, X)), X), function(tf.constant(X)))


def scattered(size, is_dynamic):
    return lambda at, x: tf.TensorArray(x.dtype, size, dynamic_size=is_dynamic).scatter(at, x).stack()


@pytest.mark.parametrize("size", [0, 3])
def test_a_scatter_that_may_extend_a_list_is_refused(size):
    source = traced_module(scattered(size, True), np.int32([2, 0, 4]), X)
    assert "dynamic_size=False" in refusal("lower", "-", input=source)


def test_a_scatter_into_a_list_of_fixed_size():
    at = np.int32([2, 0, 1])
    assert_close(execute(lowered(traced_module(scattered(3, False), at, X)), at, X), [X[[1, 2, 0]]])


def test_an_error_with_no_advice_of_its_own_still_has_a_way_out():
    source = b"""func.func @main(%x: tensor<2x3xf32>) -> tensor<*xf32> {
      %y = "tf.MatMul"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
      return %y : tensor<*xf32>
    }"""
    assert "help: check the shapes" in refusal("lower", "-", input=source)
