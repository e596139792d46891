"""GraphDefs give TensorFlow's values, V1 control flow included."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from graphs import flags, normal, v1, v1_session, write
from harness import assert_close, bridge, execute
from tensorflow.python.framework import function
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.ops import control_flow_ops


def nested_conditionals(x, n):
    return tf.cond(n > 0, lambda: tf.cond(n > 2, lambda: x * x, lambda: x + 1), lambda: tf.zeros([3]))


def one_predicate_many_times(x, n):
    positive = n > 0
    first = tf.cond(positive, lambda: tf.cond(positive, lambda: x * 2, lambda: x * 3), lambda: -x)
    return tf.cond(positive, lambda: first, lambda: tf.sin(first))


def nested_loops(x, n):
    def body(i, total):
        inner = v1.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, tf.tanh(y) + x), (0, total))[1]
        return i + 1, tf.cond(i % 2 > 0, lambda: inner, lambda: inner - x)

    return v1.while_loop(lambda i, _: i < n, body, (0, x))[1]


def loop_in_a_branch(x, n):
    return tf.cond(n > 0, lambda: v1.while_loop(lambda y: tf.norm(y) < 50, lambda y: 2 * y, [x]), lambda: x)


def conditional_in_a_condition(x, n):
    def goes_on(i, y):
        return tf.cond(i < n, lambda: True, lambda: tf.reduce_sum(tf.abs(y)) < 10)

    return v1.while_loop(goes_on, lambda i, y: (i + 1, 1.5 * y), (0, x))[1]


def cases(x, n):
    return tf.case([(n < 0, lambda: x), (n < 2, lambda: x + 1)], lambda: x + 2)


def gradient_of_a_conditional(x, n):
    y = tf.cond(n > 0, lambda: tf.exp(tf.sin(x)), lambda: x * x)
    return tf.gradients(tf.reduce_sum(y * y), x)[0]


def gradient_of_a_loop(x, n):
    # Only in this context does TensorFlow bound the stacks that the gradient pops.
    context = control_flow_ops.XLAControlFlowContext()
    context.Enter()
    y = v1.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.sin(y) * x), (0, x), maximum_iterations=3)[1]
    (gradient,) = tf.gradients(y, x)
    context.Exit()
    return gradient * tf.cast(n, tf.float32)


def scan(x, n):
    return tf.scan(lambda total, one: 0.5 * total + one, x, tf.cast(n, tf.float32))


def merge_index(x, n):
    low, high = control_flow_ops.switch(x, n > 0)
    value, index = control_flow_ops.merge([high + 1, low - 1])
    return value + tf.cast(index, tf.float32)


def function_as_an_op(x, n):
    scaled = function.Defun(tf.float32, tf.int32, func_name="main")(lambda x, n: x * tf.cast(n, tf.float32))
    return scaled(x, n)


def agrees(path, run):
    """Compares the lowered graph with `run`, down each of its paths."""
    x = normal(3)
    program = bridge("lower", path, *flags({"x": x, "n": np.int32(0)}, ["y"]))
    for n in np.int32([-1, 1, 4]):
        assert_close(execute(program, x, n), [run(x, n)])


@pytest.mark.parametrize(
    "build",
    [
        nested_conditionals,
        one_predicate_many_times,
        nested_loops,
        loop_in_a_branch,
        conditional_in_a_condition,
        cases,
        gradient_of_a_conditional,
        gradient_of_a_loop,
        scan,
        merge_index,
        function_as_an_op,
    ],
)
def test_tf1_graph(tmp_path, build):
    with v1_session() as session:
        y = tf.identity(build(v1.placeholder(tf.float32, [3], "x"), v1.placeholder(tf.int32, [], "n")), "y")
        graph = session.graph.as_graph_def()
        # The order of a file's nodes means nothing.
        graph.node.reverse()
        agrees(write(tmp_path / "graph.pb", graph), lambda x, n: session.run(y, {"x:0": x, "n:0": n}))


@pytest.mark.parametrize("lowered", [False, True])
def test_frozen_tf2_function(tmp_path, lowered):
    weight = tf.Variable(normal(3, seed=1))

    @tf.function
    def serve(x, n):
        rows = tf.TensorArray(tf.float32, 4, element_shape=[3])
        for i in tf.range(4):
            x = x * weight if i < n else tf.switch_case(i, [lambda x=x: x + 1, lambda x=x: -x, lambda x=x: x / 2])
            rows = rows.write(i, x)
        return tf.identity(nested_loops(tf.reduce_sum(rows.stack(), 0), n), "y")

    concrete = serve.get_concrete_function(tf.TensorSpec([3]), tf.TensorSpec([], tf.int32))
    graph = convert_variables_to_constants_v2(concrete, lower_control_flow=lowered).graph.as_graph_def()
    assert any(node.op == "Enter" for node in graph.node) == lowered
    agrees(write(tmp_path / "graph.pb", graph), lambda x, n: concrete(tf.constant(x), tf.constant(n)))


def test_placeholders_and_ends_are_the_defaults(tmp_path):
    with v1_session() as session:
        b, a = v1.placeholder(tf.float32, [3], "b"), v1.placeholder(tf.float32, [], "a")
        unsaved = v1.Variable(np.float32([1, 2, 3]), name="v")
        ends = tf.math.top_k(tf.cond(a > 0, lambda: b * unsaved, lambda: b), 2, name="best")
        v1.train.Saver()
        session.run(v1.global_variables_initializer())
        program = bridge("lower", write(tmp_path / "graph", session.graph.as_graph_def()))
        assert_close(
            execute(program, normal(3), np.float32(1), session.run(unsaved)), session.run(ends, {b: normal(3), a: 1})
        )


def test_a_feed_cuts_off_what_is_before_it(tmp_path):
    text = """node { name: "raw" op: "Mystery" }
        node { name: "y" op: "Neg" input: "raw:2" attr { key: "T" value { type: DT_FLOAT } } }"""
    (tmp_path / "graph").write_text(text)
    assert_close(execute(bridge("lower", tmp_path / "graph", "--input=raw:2=f32[3]"), normal(3)), [-normal(3)])


def test_a_placeholder_of_an_old_graph_has_any_shape(tmp_path):
    with v1_session() as session:
        tf.negative(v1.placeholder(tf.float32, [], "x"))
        graph = session.graph.as_graph_def()
    graph.ClearField("versions")
    assert_close(execute(bridge("lower", write(tmp_path / "g.pb", graph), "--input=x=[3]"), normal(3)), [-normal(3)])


def test_constants_in_each_encoding(tmp_path):
    listed = {
        "HALF": "half_val: 15360 half_val: 49152",
        "BFLOAT16": "half_val: 16256",
        "INT8": "int_val: -3 int_val: 4",
        "UINT16": "int_val: 65535",
        "UINT64": "uint64_val: 18446744073709551615 uint64_val: 1",
        "BOOL": "bool_val: false bool_val: true",
        "DOUBLE": "",
        "COMPLEX64": "scomplex_val: [1, 2, 3, 4]",
        "INT16": r'tensor_content: "\001\000\377\377\000\001"',
    }
    graph = v1.GraphDef()
    for dtype, values in listed.items():
        node = graph.node.add(name=dtype, op="Const")
        text_format.Parse(
            f"tensor {{ dtype: DT_{dtype} tensor_shape {{ dim {{ size: 3 }} }} {values} }}", node.attr["value"]
        )
        node.attr["dtype"].type = node.attr["value"].tensor.dtype
    results = execute(bridge("lower", write(tmp_path / "g.pb", graph), *flags({}, listed)))
    for node, result in zip(graph.node, results, strict=True):
        np.testing.assert_array_equal(result, tf.make_ndarray(node.attr["value"].tensor), strict=True)


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\n# node { a comment\n\n" + text,
        lambda text: text.replace(b"\n", b" ").replace(b"node {", b"node: {"),
    ],
)
def test_text_as_editors_save_it(dress):
    with v1_session() as session:
        tf.negative(v1.placeholder(tf.float32, [2], "x"))
        graph = session.graph.as_graph_def()
    from_binary = bridge("cluster", "-", input=graph.SerializeToString())
    assert bridge("cluster", "-", input=dress(text_format.MessageToString(graph).encode())) == from_binary
