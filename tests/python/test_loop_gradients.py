"""Lists that loops grow, and the gradients of loops, as front ends write them with sizes left open."""

import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from graphs import flags, normal, save, v1, v1_session, write
from harness import assert_close, bridge, execute, refusal

X = normal(4, 3)
OPEN = tf.TensorSpec([None, None], name="x")


def programs(model, folder, *options):
    """The programs of `lower` and of `compile`."""
    bridge("compile", model, *options, "-o", folder / "out")
    (cluster,) = json.loads((folder / "out/manifest.json").read_text())["clusters"]
    return bridge("lower", model, *options), (folder / "out" / cluster["program"]).read_text()


def check(folder, function, inputs, spec=OPEN, variables=()):
    state = {variable.path: variable.value for variable in variables}
    model = save(folder / "model", state, lambda x: {"y": function(x)}, spec)
    serve = tf.saved_model.load(str(model))
    for program in programs(model, folder, *flags({"x": inputs[0]})):
        values = [state[name].numpy() for name in re.findall(r'bridge.name = "(.*?)"', program) if name in state]
        for x in inputs:
            assert_close(execute(program, x, *values), [serve.serve(x)["y"]])


def gradient(function):
    def differentiated(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.sin(function(x)))
        return tf.convert_to_tensor(tape.gradient(total, x))

    return differentiated


def repeat(count, step, start, **options):
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(i, y)), (0, start), **options)[1]


def counted(x):
    return repeat(tf.shape(x)[0], lambda i, y: tf.sin(y) * x + x[i], x)


def counted_down(x):
    return tf.while_loop(lambda i, _: i >= 0, lambda i, y: (i - 2, tf.sin(y) * x), (tf.shape(x)[0], x))[1]


def ended_by_data(x):
    goes_on = lambda y: tf.reduce_sum(y * y) < 30
    return tf.while_loop(goes_on, lambda y: [y + tf.sin(y) * tf.abs(x)], [x], maximum_iterations=5)[0]


def ended_by_a_count_or_data(x):
    goes_on = lambda i, y: tf.logical_and(i < 5, tf.reduce_sum(y * y) < 30)
    return tf.while_loop(goes_on, lambda i, y: (i + 1, y + tf.sin(y) * tf.abs(x)), (0, x))[1]


def no_iterations(x):
    return repeat(0, lambda _, y: y * y, x)


def no_iterations_allowed(x):
    return repeat(3, lambda _, y: y * x, x, maximum_iterations=0)


def nested(x):
    return repeat(2, lambda _, y: repeat(tf.shape(x)[1], lambda _, z: tf.sin(z) * x, y) + y, x)


def triangular(x):
    return repeat(4, lambda i, y: repeat(i, lambda _, z: tf.sin(z) * tf.cos(x), y) + y / 2, x)


def branch_in_a_loop(x):
    return repeat(4, lambda i, y: tf.cond(tf.reduce_sum(y[i]) > 0, lambda: tf.sin(y) * x, lambda: y + x[0]), x)


def nested_branches_in_a_loop(x):
    inner = lambda i, y: tf.cond(i > 1, lambda: y * tf.cos(x), lambda: tf.tanh(y))
    return repeat(4, lambda i, y: tf.cond(tf.reduce_sum(y[i]) > 0, lambda: inner(i, y) * y, lambda: y + x), x)


def loop_in_a_branch_in_a_loop(x):
    inner = lambda y: repeat(2, lambda _, z: tf.sin(z) * x, y)
    return repeat(3, lambda i, y: tf.cond(tf.reduce_sum(y[i]) > 0, lambda: inner(y), lambda: y + x), x)


def scan_backwards(x):
    return tf.scan(lambda total, row: tf.tanh(total) * row + 1, x, reverse=True)


def folds(x):
    step = lambda total, row: tf.tanh(total) * row + 1
    return tf.foldl(step, x) + tf.foldr(step, x)


def growing_array(x):
    def step(i, y, array):
        return i + 1, tf.sin(y) + x[i], array.write(i, y * x[i])

    array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return tf.while_loop(lambda i, *_: i < tf.shape(x)[0], step, (0, x[0], array))[2].stack()


def nested_maps(x):
    return tf.map_fn(lambda row: tf.map_fn(lambda one: one * tf.reduce_sum(row), row), x)


def appended_array(x):
    append = lambda i, array: array.write(array.size(), x[i] * x[0])
    twice = lambda i, array: append(0, append(i, array))
    return repeat(3, twice, tf.TensorArray(tf.float32, 0, dynamic_size=True)).stack()


def array_with_gaps(x):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[3])
    return repeat(3, lambda i, array: array.write(2 * i + 1, x[i] * x[0]), array).stack()


def python_loop_with_a_break(x):
    y = x
    for i in tf.range(tf.shape(x)[0]):
        y = y + tf.sin(y) * x[i]
        if tf.reduce_sum(y * y) > 20:
            break
    return y


LOOPS = [
    counted,
    counted_down,
    ended_by_data,
    ended_by_a_count_or_data,
    no_iterations,
    no_iterations_allowed,
    nested,
    triangular,
    branch_in_a_loop,
    nested_branches_in_a_loop,
    loop_in_a_branch_in_a_loop,
    scan_backwards,
    folds,
    growing_array,
]
INPUTS = [X, -X, 3 * X, X / 9]


@pytest.mark.parametrize("loop", [*LOOPS, nested_maps, appended_array, array_with_gaps, python_loop_with_a_break])
def test_the_gradient_of_a_loop(tmp_path, loop):
    check(tmp_path, gradient(tf.autograph.to_graph(loop) if loop is python_loop_with_a_break else loop), INPUTS)


@pytest.mark.parametrize("loop", [ended_by_a_count_or_data, nested, branch_in_a_loop])
def test_the_second_derivative_of_a_loop(tmp_path, loop):
    check(tmp_path, gradient(gradient(loop)), [X, X / 9])


def test_a_gradient_inside_a_loop_whose_counter_is_its_limit(tmp_path):
    inner = lambda i: gradient(lambda y: repeat(i, lambda _, z: tf.sin(z), y))
    check(tmp_path, lambda x: repeat(3, lambda i, y: y + inner(i)(y), x), [X])


def conditional(x):
    """The branches have intermediate values of different shapes."""
    return tf.cond(
        tf.reduce_sum(x) > 0, lambda: tf.sin(x) * x[0], lambda: tf.cos(x[:, :1]) * tf.transpose(x)[:1, :1] + x
    )


def test_the_gradient_of_a_conditional_that_is_traced_for_xla(tmp_path):
    check(tmp_path, tf.function(gradient(conditional), jit_compile=True), INPUTS)


def test_the_gradient_of_a_conditional(tmp_path):
    check(tmp_path, gradient(conditional), INPUTS)


def test_an_optional_from_either_branch(tmp_path):
    def read(x):
        some = tf.experimental.Optional.from_value
        optional = tf.cond(x[0, 0] > 0, lambda: some(x + 1), lambda: some(x * x))
        return tf.cond(x[0, 0] <= 0, optional.get_value, lambda: -optional.get_value())

    check(tmp_path, read, INPUTS)


def check_v1(folder, session, y, inputs):
    graph = write(folder / "graph.pb", session.graph.as_graph_def())
    for program in programs(graph, folder, *flags({"x": inputs[0]}, [y.op.name])):
        for x in inputs:
            assert_close(execute(program, x), [session.run(y, {"x:0": x})])


@pytest.mark.parametrize("loop", LOOPS)
def test_the_gradient_of_a_v1_loop(tmp_path, loop):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [None, None], "x")
        check_v1(tmp_path, session, tf.identity(tf.gradients(tf.sin(loop(x)), x)[0]), INPUTS)


class Cell:
    """The least that `dynamic_rnn` takes for a cell."""

    state_size = output_size = 2

    def get_initial_state(self, inputs, batch_size, dtype):
        return tf.zeros([batch_size, 2], dtype)

    def __call__(self, x, state):
        state = tf.tanh(tf.concat([x, state], 1) @ normal(5, 2) + normal(2))
        return state, state


def test_the_gradient_of_dynamic_rnn_with_lengths_from_data(tmp_path):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [None, None, 3], "x")
        lengths = tf.reduce_sum(tf.cast(x[:, :, 0] > 0, tf.int32), 1)
        outputs, state = v1.nn.dynamic_rnn(Cell(), x, lengths, dtype=tf.float32)
        (y,) = tf.gradients([tf.sin(outputs), state], x)
        check_v1(tmp_path, session, tf.identity(y), [normal(2, 5, 3), -normal(2, 5, 3)])


RECURRENT = {
    "lstm": lambda layers: [layers.LSTM(4)],
    "stacked": lambda layers: [layers.GRU(4, return_sequences=True), layers.SimpleRNN(2, go_backwards=True)],
    "masked": lambda layers: [layers.Masking(), layers.LSTM(2, return_sequences=True)],
}


@pytest.mark.parametrize(("name", "steps"), [("lstm", 5), ("stacked", None), ("masked", None)])
def test_the_gradients_of_a_recurrent_keras_model_with_an_open_batch(tmp_path, name, steps):
    model = keras.Sequential([keras.Input((steps, 3)), *RECURRENT[name](keras.layers)])

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True) - 1))
        return tf.concat([tf.reshape(each, [-1]) for each in tape.gradient(loss, model.trainable_variables)], 0)

    x = normal(2, 5, 3)
    x[0, 3:] = 0
    check(tmp_path, step, [x], tf.TensorSpec([None, steps, 3], name="x"), model.variables)


def test_a_list_with_no_bound_is_refused(tmp_path):
    endless = lambda x: tf.while_loop(lambda y: tf.reduce_sum(y) < 30, lambda y: [y * y + 1], [x])[0]
    model = save(tmp_path / "model", [], gradient(endless), OPEN)
    message = refusal("lower", model, *flags({"x": X}))
    assert "grows a list" in message and "maximum_iterations" in message


def test_a_counter_that_wraps_around_is_no_bound(tmp_path):
    def wrapping(x):
        return tf.while_loop(lambda i, _: i < 120, lambda i, y: (i + 50, y * x), (np.int8(0), x))[1]

    model = save(tmp_path / "model", [], gradient(wrapping), OPEN)
    assert "grows a list" in refusal("lower", model, *flags({"x": X}))
