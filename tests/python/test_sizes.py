"""Symbols, bounds and their messages, and the ops whose sizes depend on data."""

import re

import jax
import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, assert_close, bridge, compiled, execute, lowered, refusal
from jax.experimental import jax2tf
from jaxlib import _jax
from open_sizes import refined, run, traced
from tensorflow.compiler.tf2xla.python import xla
from test_jax_exports import control_flow, indexing, layers, ordering

VECTOR, MATRIX, COUNT = tf.TensorSpec([None]), tf.TensorSpec([None, None]), tf.TensorSpec([], tf.int32)


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int32)


def parameters(program):
    return re.findall(r"%\d+: tensor<(\S+?)>", re.search(r"@main.*", program.decode())[0])


def eager(function, *inputs):
    return tf.nest.flatten(function(*map(tf.constant, inputs)))


def test_sizes_that_the_graph_forces():
    program = lowered(traced(lambda x, y, z: (x @ y @ floats(3, 2), z), MATRIX, MATRIX, VECTOR))
    assert parameters(program) == ["?x?xf32", "?x3xf32", "?xf32"]
    assert b"axis 0 of parameter 1 has size {0}, but `x.shape[1]` is {1}" in program


@pytest.mark.parametrize("command", [lowered, compiled])
def test_a_name_is_one_size_and_other_sizes_broadcast(command):
    source, inputs = traced(lambda x, y: x + y, VECTOR, VECTOR), [floats(1), floats(3)]
    assert_close(run(command(source), *inputs), [sum(inputs)])
    named = command(source, "--input", "x=[n]", "--input", "y=f32[n]")
    assert b"but `n` is {1}" in named
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        refined(named, *inputs)


def test_what_cannot_be_proved_is_asserted():
    program = lowered(traced(lambda x: tf.split(x, 2), VECTOR), "--input", "x=[n]")
    assert_close(run(program, floats(6)), np.split(floats(6), 2))
    with pytest.raises(Exception, match=r"needs `mod\(n, 2\)` to equal `0`"):
        refined(program, floats(5))
    with pytest.raises(Exception, match="must be at least 1"):
        refined(program, floats(0))


def test_a_squeeze_with_no_axes_keeps_a_symbol():
    program = lowered(traced(lambda x: tf.squeeze(x[:, None]), VECTOR))
    assert_close(run(program, floats(3)), [floats(3)])
    with pytest.raises(Exception, match="Squeeze"):
        refined(program, floats(1))


def test_sizes_that_are_computed_in_floats():
    def function(x):
        shape = tf.cast(tf.shape(x), tf.float32)
        scaled = [shape * 1.5, tf.math.ceil(shape / 3), tf.stack([shape[1] / 7, shape[0] + 0.75]), tf.shape(x) / 2]
        return [tf.ones(tf.cast(sizes, tf.int32)) for sizes in scaled]

    program = lowered(traced(function, MATRIX))
    for x in (floats(3, 21), floats(7, 20)):
        assert_close(run(program, x), eager(function, x))
    with pytest.raises(Exception, match="16777216"):
        refined(program, np.broadcast_to(np.float32(0), [1, 2**24 + 1]))
    assert "needs a number" in refusal(
        "lower",
        "-",
        input=traced(lambda x: tf.ones([tf.cast(tf.cast(tf.size(x), tf.float32) * 0.1, tf.int32)]), VECTOR),
    )


def test_what_needs_a_number_names_the_flag():
    source = traced(lambda x: tf.linalg.svd(x[:, 1:, None], compute_uv=False), MATRIX)
    message = refusal("lower", "-", "--input", "x=[b,s]", input=source)
    assert "needs a number for the size `s - 1`, where `s` is axis 1 of the input 'x'" in message
    assert "--input 'x=[?,N]'" in message


def test_hlo_has_no_symbols(tmp_path):
    for command in ("lower", "compile"):
        message = refusal(command, ROOT / "examples/classifier", "--emit", "hlo", "-o", tmp_path / command)
        assert "HLO has no symbolic sizes, but 'features' is a tensor<?x4xf32>" in message
    assert not list(tmp_path.iterdir())


def test_explain_takes_symbols():
    assert "compiles to 1 cluster" in bridge("explain", ROOT / "examples/classifier", "--input", "features=[b,4]")


def test_hlo_has_sizes_that_depend_on_data():
    program = lowered(traced(lambda x: tf.sort(x[x > 0]), tf.TensorSpec([4])), "--emit", "hlo")
    results = execute(_jax.mlir.hlo_to_stablehlo(program), np.float32([3, -1, 2, np.nan]))
    assert_close(results, [np.float32([2, 3, 0, 0]), ints([2])])


def stitched(x, n):
    parts = tf.cast(x > 0, tf.int32)
    places = tf.dynamic_partition(tf.range(tf.size(x)), parts, 2)
    low, high = tf.dynamic_partition(x, parts, 2)
    return tf.dynamic_stitch(places, [-low, high * 2])


def segments(x, n):
    values, groups = tf.unique(tf.round(x))
    return tf.math.unsorted_segment_sum(x, groups, tf.size(values)), tf.math.unsorted_segment_max(
        x, groups, tf.reduce_max(groups) + 1
    )


def suppressed(x, n):
    corners = tf.stack([x, x, x + 2, x + 3], 1)
    return tf.gather(corners, tf.image.non_max_suppression(corners, tf.sin(x), n, 0.3))


def shrinking(x, n):
    return tf.while_loop(lambda x: tf.reduce_sum(x) > 2, lambda x: [x[1:]], [x], [tf.TensorShape([None])])


def growing(x, n):
    step = lambda i, all: [i + 1, tf.concat([all, [tf.reduce_sum(all) + x[i]]], 0)]
    return tf.while_loop(lambda i, _: i < tf.size(x), step, [0, x[:1]], [tf.TensorShape([]), tf.TensorShape([None])])


def collecting(x, n):
    step = lambda i, sums: [i + 1, sums.write(i, tf.reduce_sum(tf.range(tf.cast(i, x.dtype)) * x[:i]))]
    start = [0, tf.TensorArray(x.dtype, 0, dynamic_size=True, element_shape=[])]
    return tf.while_loop(lambda i, _: (i < tf.size(x)) & (i < n), step, start)[1].stack()


BOUNDED_BY_SHAPES = {
    "where": lambda x, n: tf.where(x[:, None] > x[:n]),
    "unique": lambda x, n: tf.unique_with_counts(tf.where(x > 4, np.nan, tf.round(x))),
    "unique_rows": lambda x, n: tf.raw_ops.UniqueV2(x=tf.round(tf.stack([x, x / 2])), axis=[1]),
    "difference": lambda x, n: tf.raw_ops.ListDiff(x=x, y=x[1:n]),
    "top_k": lambda x, n: tf.math.top_k(x, tf.minimum(n, tf.size(x))),
    "tile": lambda x, n: (tf.tile(x, [tf.minimum(n, 2)]), tf.fill([tf.clip_by_value(n, 1, 2), 2], x[0])),
    "slice": lambda x, n: tf.slice(x, [0], [tf.minimum(n - 1, tf.size(x))]),
    "update": lambda x, n: x._with_index_update(x, slice(1, n), x[1:n] * 2),
    "repeated_slices": lambda x, n: x[:n][1:][::-1][:-1][::2][:5][-4:],
    **{function.__name__: function for function in [stitched, segments, suppressed, shrinking, growing, collecting]},
}


@pytest.mark.parametrize("name", BOUNDED_BY_SHAPES)
def test_a_size_that_shapes_bound(name):
    function, x = BOUNDED_BY_SHAPES[name], np.float32([2.1, -0.2, 5, 0.3, 1.9, 6, -3])
    source = traced(function, VECTOR, COUNT)
    static, symbolic = lowered(source, "--input", "x=[7]"), lowered(source)
    assert b"?x" not in static
    for program, inputs in [
        (static, [x, ints(4)]),
        (static, [-abs(x), ints(0)]),
        (symbolic, [x[:5], ints(9)]),
        (symbolic, [x[:1], ints(1)]),
    ]:
        assert_close(run(program, *inputs), eager(function, *inputs))


def test_a_dynamic_dimension():
    def function(x, n):
        sized = xla.set_dynamic_dimension_size(x, 0, n)
        return sized + 1, tf.reduce_mean(sized), xla.remove_dynamic_dimension_size(sized, 0)

    x = np.float32([1, 3, np.nan])
    assert_close(run(lowered(traced(function, tf.TensorSpec([3]), COUNT)), x, ints(2)), [x[:2] + 1, np.float32(2), x])


def doubling(n):
    step = lambda all: [tf.concat([all, all + 1], 0)]
    return tf.while_loop(lambda all: tf.size(all) < n, step, [tf.ones([1])], [tf.TensorShape([None])])


def pushing(n):
    step = lambda left, seen: [left - 1, tf.raw_ops.TensorListPushBack(input_handle=seen, tensor=left)]
    empty = tf.raw_ops.EmptyTensorList(element_shape=ints([]), max_num_elements=-1, element_dtype=tf.int32)
    seen = tf.while_loop(lambda left, _: left != 0, step, [n, empty])[1]
    return tf.raw_ops.TensorListStack(input_handle=seen, element_shape=ints([]), element_dtype=tf.int32)


def writing(n):
    start = [0, tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])]
    return tf.while_loop(lambda i, _: i < n, lambda i, seen: [i + 1, seen.write(i, i * i)], start)[1].stack()


def in_a_branch(n):
    return tf.cond(n > 1, lambda: tf.reduce_sum(tf.ones([n, 2])), lambda: tf.zeros([]))


@pytest.mark.parametrize("function", [lambda n: tf.range(n), doubling, pushing, writing, in_a_branch])
def test_a_size_with_no_bound_takes_the_flag(function):
    source = traced(function, COUNT)
    assert "--max-size" in refusal("lower", "-", input=source)
    program = lowered(source, "--max-size", "8")
    assert b'bridge.name = "within_bounds"' in program
    for n in (0, 3, 8):
        assert_close(run(program, ints(n)), [*eager(function, ints(n)), np.True_])
    assert not run(program, ints(10))[-1]


def test_a_jax_export_keeps_its_symbols():
    function = lambda x: [part(x) for part in (layers, indexing, ordering, control_flow)]
    converted = jax2tf.convert(function, polymorphic_shapes=["b + 1, 16"], with_gradient=False)
    program = lowered(traced(lambda x: converted(x), tf.TensorSpec([None, 16])))
    for x in (floats(2, 16), floats(5, 16)):
        assert_close(run(program, x), tf.nest.flatten(function(jax.numpy.asarray(x))))
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        refined(program, floats(1, 16))
