"""TensorFlow loads the GraphDefs that phase 1 writes, and runs them to the original's values."""

import numpy as np
import tensorflow as tf
from graphs import flags, normal, read_safetensors, reference_variable, save, v1, v1_session, write
from harness import assert_close, bridge, execute

X = normal(2, 3)


def exported(model, folder, *options):
    bridge("cluster", model, "--emit=graphdef", "-o", folder / "host.pb", *options)
    return v1.GraphDef.FromString((folder / "host.pb").read_bytes())


def ops_of(graph):
    return {node.op for body in [graph.node, *(f.node_def for f in graph.library.function)] for node in body}


def load(graph):
    tf.import_graph_def(graph, name="")


def test_compiled_functions_with_variables(tmp_path):
    weight, total = tf.Variable(normal(3, 3), name="weight"), tf.Variable(normal(3), name="total")

    @tf.function(jit_compile=True)
    def step(x):
        total.assign_add(tf.reduce_sum(x, 0))
        return tf.tanh(x @ weight) + total

    def serve(x):
        rows = tf.TensorArray(tf.float32, 3)
        for i in tf.range(3):
            x = step(x) if i != 1 else tf.split(tf.concat([x, -x], 0), 2)[1]
            rows = rows.write(i, x)
        return {"y": step(x), "rows": rows.stack() + tf.ones([3, 2, 3]), "text": tf.strings.as_string(7) + "!"}

    graph = exported(save(tmp_path / "m", [weight, total], serve, tf.TensorSpec([2, 3], name="x")), tmp_path)
    assert "XlaLaunch" in ops_of(graph)
    expected = serve(tf.constant(X)) | {"total": total.numpy()}
    with v1_session() as session:
        load(graph)
        handle = session.graph.get_tensor_by_name("total:0")
        saved = read_safetensors(tmp_path / "host.variables.safetensors")
        session.run(tf.raw_ops.AssignVariableOp(resource=handle, value=saved["total"]))
        y, rows, text = session.run(["y:0", "rows:0", "text:0"], {"x:0": X})
        final = session.run(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32))
    assert_close([y, rows, final], [expected[name] for name in ("y", "rows", "total")])
    assert text == b"7!"


def test_a_graph_keeps_its_names_and_its_variables(tmp_path):
    with v1_session() as session:
        x, count = v1.placeholder(tf.float32, [2, 3], "in/x"), reference_variable(np.float32(1), "count")
        squared = tf.function(lambda x: x * x, jit_compile=True)
        y = v1.while_loop(lambda y: tf.reduce_sum(y) < 100, lambda y: y + y, [tf.abs(squared(x), "magnitude")])
        tf.math.top_k(y, 2, name="best")
        tf.group(count.assign_add(2), name="tick")
        expected = session.run(["best:1", "best:0"], {x: X})
        model = write(tmp_path / "graph.pb", session.graph.as_graph_def())
    graph = exported(model, tmp_path, *flags({}, ["best:1", "best:0", "tick"]))
    assert "magnitude" in [node.name for node in graph.node]
    with v1_session() as session:
        load(graph)
        handle = session.graph.get_tensor_by_name("count:0")
        session.run(tf.raw_ops.AssignVariableOp(resource=handle, value=5.0))
        assert_close(session.run(["best:1", "best:0", "tick"], {"in/x:0": X})[:2], expected)
        assert session.run(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)) == 7


def test_a_tpu_program_with_a_topology(tmp_path):
    coordinates = np.array([[i // 2, 0, 0, i % 2] for i in range(4)])
    topology = tf.tpu.experimental.Topology(mesh_shape=[2, 1, 1, 2], device_coordinates=coordinates.reshape(2, 2, 4))
    assignment = tf.tpu.experimental.DeviceAssignment(topology, coordinates[[3, 0]].reshape(2, 1, 4))
    with v1_session() as session, tf.device("/job:worker"):
        weight = v1.Variable(normal(3, 3), name="weight")

        def step(x):
            y = v1.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y @ weight), (0, x))[1]
            return v1.tpu.cross_replica_sum(v1.tpu.outside_compilation(tf.sin, y) + 1)

        inputs = [[v1.placeholder(tf.float32, [2, 3])] for _ in range(2)]
        results = v1.tpu.replicate(step, inputs, device_assignment=assignment)
        tf.add(results[0][0], results[1][0], "y")
        model = write(tmp_path / "graph.pb", session.graph.as_graph_def())
    graph = exported(model, tmp_path, "--output=y")
    assert {"_TPUCompileMlir", "_XlaRecvAtHostV2"} <= ops_of(graph) or {"_TPUCompileMlir", "_XlaRecvAtHost"} <= ops_of(
        graph
    )
    cores = sorted(node.device for node in graph.node if node.op.startswith("TPUExecute"))
    assert cores == ["/job:worker/replica:0/task:0/device:TPU:0", "/job:worker/replica:0/task:1/device:TPU:1"]
    with tf.Graph().as_default():
        load(graph)


def on_cpu(graph, program):
    """Stands in for a TPU: each TPUExecute runs the program on XLA, and nothing is compiled."""
    for node in graph.node:
        node.device = ""
        if node.op == "TPUExecute":
            arity = len(node.attr["Targs"].list.type)
            types = list(map(tf.as_dtype, node.attr["Tresults"].list.type))
            stand_in = tf.numpy_function(lambda *xs: execute(program, *xs), [tf.constant(0.0)] * arity, types)[0].op
            node.op = "PyFunc"
            del node.input[arity]
        elif node.op in ("_TPUCompileMlir", "TPUCompileSucceededAssert"):
            stand_in = tf.constant("").op
            node.op = "Const"
            node.input[:] = ["^" + name.lstrip("^").split(":")[0] for name in node.input]
        else:
            continue
        node.ClearField("attr")
        node.MergeFrom(v1.NodeDef(attr=stand_in.node_def.attr))
    return graph


def test_a_session_graph_keeps_its_host_part(tmp_path):
    def device(x, bias):
        return tf.tanh(x) + bias

    def build(replicate):
        x, bias = v1.placeholder(tf.float32, [2, 3], "x"), reference_variable(normal(3), "bias")
        grown = v1.while_loop(lambda y: tf.norm(y) < 5, lambda y: 2 * y, [x])
        (first,), (second,) = replicate([[grown, bias + 0], [-x, bias * 2]])
        tf.identity(tf.cond(first[0, 0] > 0, lambda: first + second, lambda: first - second), "y")

    def run(session):
        session.run(tf.raw_ops.Assign(ref=session.graph.get_tensor_by_name("bias:0"), value=normal(3)))
        return [session.run("y:0", {"x:0": x}) for x in (X, -X)]

    with v1_session() as session:
        build(lambda inputs: [[device(*replica)] for replica in inputs])
        expected = run(session)
    with v1_session() as session:
        build(lambda inputs: v1.tpu.replicate(device, inputs))
        model = write(tmp_path / "graph.pb", session.graph.as_graph_def())
    bridge("compile", model, "--output=y", "-o", tmp_path / "out")
    graph = v1.GraphDef.FromString((tmp_path / "out/host.pb").read_bytes())
    assert {"Switch", "Merge", "Enter", "NextIteration", "VariableV2", "TPUExecute"} <= ops_of(graph)
    (program,) = (tmp_path / "out").glob("*.stablehlo.mlir")
    with v1_session() as session:
        load(graph)
    with v1_session() as session:
        load(on_cpu(graph, program.read_text().replace("mhlo.num_replicas = 2", "mhlo.num_replicas = 1")))
        assert_close(run(session), expected)
