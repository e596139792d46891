"""What a host program leaves TensorFlow's runtime to compile, that runtime can compile."""

import json

import numpy as np
import pytest
import tensorflow as tf
from graphs import normal, v1, v1_session, write
from harness import assert_close, bridge, execute, refusal, start
from tpu.system import System, Variable
from tpu.tracing import Program, named

X = normal(2, 3)


def saved(folder, function, *examples):
    specs = [tf.TensorSpec(x.shape, x.dtype, f"x{index}") for index, x in enumerate(examples)]
    traced = tf.function(lambda *xs: tf.identity(function(*xs), "y"), autograph=False).get_concrete_function(*specs)
    return write(folder / "model.pb", traced.graph.as_graph_def())


def run_host(path, *inputs):
    """The result of a host program in TensorFlow, and its launches."""
    graph = v1.GraphDef.FromString(path.read_bytes())
    with v1_session() as session:
        tf.import_graph_def(graph, name="")
        result = session.run("y:0", {f"x{index}:0": x for index, x in enumerate(inputs)})
    return result, [node for node in graph.node if node.op == "XlaLaunch"]


def in_a_loop(x, n):
    body = lambda i, total: (i + 1, total + tf.reduce_sum(tf.tile(x, [n, 1])))
    return tf.while_loop(lambda i, _: i < 2, body, [0, 0.0])[1]


# For each function of an array and the number 1: whether XLA must know that number.
CONSTANTS = {
    "size": (lambda x, n: tf.reshape(x, [n + 2, -1]), True),
    "axis": (lambda x, n: tf.reduce_sum(x, n), True),
    "in a call": (tf.function(lambda x, n: tf.one_hot(0, n) + x[0, 0]), True),
    "in a branch": (lambda x, n: tf.cond(x[0, 0] > 9, lambda: 0.0, lambda: tf.reduce_sum(tf.ones([n]))), True),
    "in a loop": (in_a_loop, True),
    "index": (lambda x, n: x[n], False),
    "shape only": (lambda x, n: tf.reshape(x, tf.shape(x + tf.cast(n, tf.float32))) * tf.cast(n, tf.float32), False),
}  # fmt: skip


@pytest.mark.parametrize("case", CONSTANTS)
def test_a_launch_lists_its_constants(case, tmp_path):
    (function, is_constant), n = CONSTANTS[case], np.int32(1)
    model = saved(tmp_path, tf.function(function, jit_compile=True, autograph=False), X, n)
    bridge("cluster", model, "--output=y", "--emit=graphdef", "-o", tmp_path / "host.pb")
    result, (launch,) = run_host(tmp_path / "host.pb", X, n)
    assert list(launch.attr["Tconstants"].list.type) == [tf.int32] * is_constant
    assert_close([result], [function(tf.constant(X), tf.constant(n))])


def compiled(folder, model):
    done = start("compile", model, "--output=y", "-o", folder / "out")
    assert done.returncode == 0, done.stderr.decode()
    (cluster,) = json.loads((folder / "out/manifest.json").read_text())["clusters"]
    return (folder / "out" / cluster["program"]).read_text(), done.stderr.decode()


WITHOUT_KERNEL = {
    "op": (lambda x: tf.image.resize(x[..., None], [3, 4], "bicubic"), "tf.ResizeBicubic"),
    "type": (lambda x: tf.cast(tf.cumsum(tf.cast(x * 5, tf.int16)), tf.float32), "for int16"),
}


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("case", WITHOUT_KERNEL)
def test_a_cluster_without_kernels_runs_uncompiled(case, jit_compile, tmp_path):
    (function, cause), x = WITHOUT_KERNEL[case], np.abs(X)
    program, warning = compiled(tmp_path, saved(tmp_path, tf.function(function, jit_compile=jit_compile), x))
    assert cause in warning and "without XLA" in warning
    result, launches = run_host(tmp_path / "out/host.pb", x)
    assert not launches
    assert_close([result, *execute(program, x)], [function(x)] * 2)


def test_a_cluster_that_runs_in_neither_way_is_refused(tmp_path):
    model = saved(tmp_path, lambda x: tf.raw_ops.CrossReplicaSum(input=x, group_assignment=[[0]]), X)
    assert "no host program can run its cluster" in refusal("compile", model, "--output=y", "-o", tmp_path / "out")


def gradient_of_branches(x, index, table):
    """One branch keeps lists and a handle for its gradient, and the other fakes them."""

    def with_lists():
        rows = tf.TensorArray(tf.float32, 2, element_shape=[3]).unstack(x * x)
        body = lambda i, y: (i + 1, y * tf.gather(table, (index + i) % 2))
        return tf.while_loop(lambda i, _: i < 3, body, (0, x), maximum_iterations=3)[1] * rows.read(index)

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.cond(index > 0, with_lists, lambda: x * 2)
    return tape.gradient(y, x)


@pytest.mark.parametrize("index", [0, 1])
def test_the_gradient_of_a_conditional(index, tmp_path):
    function, index = lambda x, index: gradient_of_branches(x, index, tf.constant(X)), np.int32(index)
    model = saved(tmp_path, tf.function(function, jit_compile=True, autograph=False), X, index)
    program, _ = compiled(tmp_path, model)
    result, launches = run_host(tmp_path / "out/host.pb", X, index)
    assert launches
    assert_close([result, *execute(program, X, index)], [function(tf.constant(X), tf.constant(index))] * 2)


@pytest.mark.parametrize("index", [0, 1])
def test_the_gradient_of_a_conditional_on_a_tpu(index, tmp_path):
    p, model, index = Program("branches"), tf.Module(), np.int32(index)
    model.table = tf.Variable(X)
    step = lambda x, index: gradient_of_branches(x, index, model.table)
    serve = tf.function(named("serve", lambda x, i: {"y": p.replicate(step, [x], [i])[0][0]}), autograph=False)
    specs = tf.TensorSpec(X.shape, name="a"), tf.TensorSpec([], tf.int32, name="b")
    tf.saved_model.save(model, tmp_path / "model", serve.get_concrete_function(*specs))
    bridge("compile", tmp_path / "model", "-o", tmp_path / "out")
    table = Variable("/job:localhost/replica:0/task:0/device:CPU:0", X)
    (result,) = System(tmp_path / "out").run([tf.constant(X), tf.constant(index), table], on_xla=True)
    assert_close([result.numpy()], [step(tf.constant(X), tf.constant(index))])
