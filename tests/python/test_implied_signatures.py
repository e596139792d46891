"""The inputs, outputs and effects of graphs that state no signature, and the shapes that such graphs note."""

import numpy as np
import pytest
import tensorflow as tf
from graphs import normal, reference_variable, v1, v1_session, write
from harness import assert_close, bridge, execute, refusal
from tensorflow.core.framework.graph_debug_info_pb2 import GraphDebugInfo


def listed(path, role):
    lines = [line.split() for line in bridge("import", "--list", path).splitlines()]
    return [words[1].split("=")[0] for words in lines if words[0] == role]


def traced(path, function, *specs, add_shapes=True):
    return write(path, tf.function(function).get_concrete_function(*specs).graph.as_graph_def(add_shapes=add_shapes))


def test_a_traced_function_gives_what_it_returns_and_keeps_its_effects(tmp_path):
    total, count = tf.Variable(np.zeros(3, "float32")), tf.Variable(0.0)

    def step(x):
        tf.exp(x)
        total.assign_add(x)
        count.assign_add(1.0)
        return -x

    path = traced(tmp_path / "graph.pb", step, tf.TensorSpec([3], name="x"), add_shapes=False)
    x = normal(3)
    assert_close(execute(bridge("lower", path), x, x, np.float32(2)), [-x, 2 * x, np.float32(3)])


def test_a_traced_function_that_returns_nothing(tmp_path):
    weight, slot = tf.Variable(normal(2, 3)), tf.Variable(normal(2, 3))

    def step(gradient):
        handles = {"var": weight.handle, "accum": slot.handle}
        tf.raw_ops.ResourceApplyMomentum(**handles, lr=0.5, grad=gradient, momentum=1.0)

    path = traced(tmp_path / "graph.pb", step, tf.TensorSpec([2, 3]), add_shapes=False)
    x = normal(2, 3)
    assert_close(execute(bridge("lower", path), x, x, x), [0 * x, 2 * x])


def test_the_state_of_a_generator_has_its_shape(tmp_path):
    generator = tf.random.Generator.from_seed(1)
    path = traced(tmp_path / "graph.pb", lambda: generator.uniform([2]), add_shapes=False)
    state = generator.state.numpy()
    expected = tf.function(lambda: generator.uniform([2]), jit_compile=True)()
    assert_close(execute(bridge("lower", path), state), [expected, generator.state])


def test_the_ends_of_a_session(tmp_path):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [2], "x")
        weight, steps = v1.get_variable("weight", [2], use_resource=True), reference_variable(0, "steps")

        def body(i, y):
            tf.exp(y, "unused_in_loop")
            return i + 1, y * weight

        y = tf.while_loop(lambda i, _: i < 3, body, [0, x])[1]
        tf.identity(tf.cond(y[0] > 0, lambda: [tf.sin(y, "unused_in_branch"), y][1], lambda: -y), "y")
        tf.group(steps.assign_add(1), name="count")
        weight.assign(v1.placeholder(tf.float32, [2], "loaded"))
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0)
        tf.group(v1.global_variables_initializer(), v1.tables_initializer(), table.initializer, name="start")
        v1.train.Saver()
        path = write(tmp_path / "graph.pb", session.graph_def)
    assert listed(path, "output") == ["y:0", "count"]
    x = np.float32([-1, 2])
    assert_close(execute(bridge("lower", path), x, np.int32(4), x), [x**4, np.int32(5)])


def test_a_loop_on_the_host_with_effects_is_kept(tmp_path):
    with v1_session() as session:
        total = v1.Variable(0, name="total", use_resource=True)

        def body(i):
            with tf.control_dependencies([total.assign_add(i)]):
                return i + 1

        tf.while_loop(lambda i: i < 4, body, [0])
        tf.negative(v1.placeholder(tf.int32, [], "x"), "y")
        path = write(tmp_path / "graph.pb", session.graph_def)
    assert_close(execute(bridge("lower", path), np.int32(1), np.int32(10)), np.int32([-1, 16]))


def test_a_host_op_has_the_shape_that_is_noted(tmp_path):
    def step(x):
        (y,) = tf.numpy_function(np.sort, [x], [tf.float32])
        y.set_shape([3])
        return tf.function(tf.negative, jit_compile=True)(y)

    bridge("compile", traced(tmp_path / "graph.pb", step, tf.TensorSpec([3])), "-o", tmp_path / "out")
    assert '"tensor<3xf32>"' in (tmp_path / "out/manifest.json").read_text()


@pytest.mark.parametrize("text", [False, True])
def test_a_graph_with_debug_info_shows_the_python_line(text, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.strings.length(tf.strings.as_string(v1.placeholder(tf.float32, [2]), name="text"))
    definition, frame = graph.as_graph_def(), GraphDebugInfo.FileLineCol
    definition.debug_info.files.extend(["site-packages/tensorflow/python/ops/string_ops.py", "model.py"])
    frames = [frame(file_index=0, line=1), frame(file_index=1, line=12), frame(file_index=1, line=40)]
    definition.debug_info.traces["text@"].file_line_cols.extend(frames)
    (tmp_path / "graph").write_bytes(str(definition).encode() if text else definition.SerializeToString())
    assert f"model.py:12: {'note' if text else 'error'}: " in refusal("lower", tmp_path / "graph")
