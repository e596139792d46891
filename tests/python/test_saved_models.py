"""SavedModels and their checkpoints give TensorFlow's values."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from graphs import flags, normal, read_safetensors, reference_variable, save, save_v1, v1, v1_session, write
from harness import assert_close, bridge, execute, refusal
from tensorflow.core.protobuf import saved_model_pb2

X = normal(2, 3)
SPEC = tf.TensorSpec([2, 3], name="x")


def names(model, *options):
    """The names of the parameters and of the results."""
    found = re.search(r'inputs = "(.*?)", outputs = "(.*?)"', bridge("import", model, *options))
    return found[1].split(","), found[2].split(",")


def test_variables_are_constants_through_calls_branches_and_loops(tmp_path):
    table, scale = tf.Variable(normal(5, 3)), tf.Variable(normal(3))
    inner = tf.function(lambda x: x * scale)

    def serve(x):
        for i in tf.range(4):
            x = inner(x) if i % 2 == 0 else x + tf.gather(table, i) + table.gather_nd([[i, 1]])
        return {"y": x}

    model = save(tmp_path / "m", [table, scale], serve, SPEC)
    assert_close(execute(bridge("lower", model), X), [serve(tf.constant(X))["y"]])


def test_a_written_variable_is_a_parameter_and_a_result(tmp_path):
    total, weight = tf.Variable(normal(3), name="total"), tf.Variable(normal(3, seed=1), name="weight")
    scaled = tf.function(lambda variable, x: variable * x)

    def serve(x):
        total.assign_add(tf.reduce_sum(scaled(weight, x), 0))
        return {"y": scaled(total, x)}

    model = save(tmp_path / "m", [total, weight], serve, SPEC)
    bridge("lower", model, "-o", tmp_path / "out.mlir")
    saved = read_safetensors(tmp_path / "out.variables.safetensors")
    assert list(saved) == ["total"]
    assert_close(execute((tmp_path / "out.mlir").read_text(), X, saved["total"]), [serve(X)["y"], total])


def test_all_variables_are_parameters_on_request(tmp_path):
    variables = [tf.Variable(normal(3, seed=i), name=f"w{i}") for i in (10, 2)]
    model = save(tmp_path / "m", variables, lambda x: {"y": x * variables[0] + variables[1]}, SPEC)
    assert names(model, "--variables-as-parameters") == (["x", "w2", "w10"], ["y"])
    program = bridge("lower", model, "--variables-as-parameters", "--saved-values", tmp_path / "w")
    saved = read_safetensors(tmp_path / "w")
    assert_close(execute(program, X, saved["w2"], saved["w10"]), [X * variables[0] + variables[1]])


def test_order_of_parameters_and_results(tmp_path):
    specs = [tf.TensorSpec([], name=name) for name in ("b", "a", "unused")]
    model = save(tmp_path / "m", [], lambda b, a, unused: [a - b + i for i in range(11)], *specs)
    assert names(model) == (["a", "b", "unused"], [f"output_{i}" for i in range(11)])
    chosen = ["--input=b", "--output=output_10", "--output=output_2"]
    assert names(model, *chosen) == (["b", "a"], ["output_10", "output_2"])
    assert_close(execute(bridge("lower", model, *chosen), *np.float32([1, 5])), np.float32([14, 6]))


def test_only_the_wanted_outputs_need_to_compile(tmp_path):
    def serve(x, label):
        return {"y": 2 * x, "text": tf.strings.join([label, tf.strings.as_string(x)])}

    model = save(tmp_path / "m", [], serve, SPEC, tf.TensorSpec([], tf.string, "label"))
    assert_close(execute(bridge("lower", model, "--output=y"), X), [2 * X])


def test_an_input_with_a_default_is_a_parameter_only_if_named(tmp_path):
    root, three = tf.Module(), tf.constant(3.0)
    specs = [SPEC, tf.TensorSpec([], name="gain")]
    root.serve = tf.function(lambda x, gain=three: {"y": x * gain}, input_signature=specs)
    tf.saved_model.save(root, str(tmp_path), root.serve)
    assert_close(execute(bridge("lower", tmp_path), X), [3 * X])
    assert_close(execute(bridge("lower", tmp_path, "--input=gain"), np.float32(2), X), [2 * X])


def test_a_tensor_cut_into_shards(tmp_path):
    weight = tf.Variable(normal(3, 70, 5))
    policy = tf.train.experimental.MaxShardSizePolicy(300)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    model = save(tmp_path / "m", weight, lambda: {"y": weight + 0}, options=options)
    assert len(list(model.glob("variables/*.data-*"))) > 10
    assert_close(execute(bridge("lower", model)), [weight])


@pytest.mark.parametrize("axis", [0, 1])
def test_partitioned_variables(tmp_path, axis):
    with v1_session() as session:
        weight = v1.get_variable("w", [100, 3], partitioner=v1.fixed_size_partitioner(3, axis), use_resource=axis == 0)
        x = v1.placeholder(tf.float32, [2, 3])
        y = tf.matmul(x, weight, transpose_b=True)
        session.run(v1.global_variables_initializer())
        model = save_v1(session, tmp_path / "m", {"x": x}, {"y": y})
        assert_close(execute(bridge("lower", model), X), [session.run(y, {x: X})])


@pytest.mark.parametrize("resource", [False, True])
def test_a_training_step_of_tf1(tmp_path, resource):
    with v1_session() as session:
        weight = v1.Variable(normal(3, 4), name="w", use_resource=resource)
        steps = v1.Variable(5, name="steps", use_resource=resource)
        x = v1.placeholder(tf.float32, [2, 3], "x")
        loss = tf.reduce_sum(tf.tanh(x @ weight), name="loss")
        with v1.variable_scope("", use_resource=resource):
            train = v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss, steps, name="train")
        session.run(v1.global_variables_initializer())
        session.run(train, {x: X})
        # A meta graph finds the checkpoint that is beside it.
        meta = v1.train.Saver().save(session, str(tmp_path / "model.ckpt")) + ".meta"
        options = ["--output=loss", "--output=^train"]
        bridge("lower", meta, *options, "-o", tmp_path / "out.mlir")
        saved = read_safetensors(tmp_path / "out.variables.safetensors")
        order = names(meta, *options)[0][1:]
        results = execute((tmp_path / "out.mlir").read_text(), X, *(saved[name] for name in order))
        expected = session.run([loss, train], {x: X})[0]
        variables = {variable.op.name: variable for variable in v1.global_variables()}
        assert_close(results, [expected, *session.run([variables[name] for name in order])])


def test_a_reference_is_read_when_its_user_runs(tmp_path):
    with v1_session() as session:
        count = reference_variable(np.float32([1, 2, 3]), "count")
        with tf.control_dependencies([v1.scatter_add(count, [1], [10.0])]):
            y = count * 2
        session.run(v1.global_variables_initializer())
        model = save_v1(session, tmp_path / "m", {"unused": v1.placeholder(tf.float32, [])}, {"y": y})
        results = execute(bridge("lower", model, "--output=y"), session.run(count))
        assert_close(results, [session.run(y), session.run(count)])


def test_text_and_tags(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path))
    for tags, add in [(["train"], builder.add_meta_graph_and_variables), (["serve", "gpu"], builder.add_meta_graph)]:
        with v1_session() as session:
            x = v1.placeholder(tf.float32, [2, 3])
            y = x * reference_variable(2.0) + len(tags)
            session.run(v1.global_variables_initializer())
            signatures = {"predict": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
            add(*[session] * (len(tags) == 1), tags, signatures)
    builder.save(as_text=True)
    assert "pass --tags train or --tags gpu,serve" in refusal("lower", tmp_path)
    assert_close(execute(bridge("lower", tmp_path, "--tags=serve,gpu"), X), [2 * X + 2])
    saved = text_format.Parse((tmp_path / "saved_model.pbtxt").read_text(), saved_model_pb2.SavedModel())
    assert_close(execute(bridge("lower", write(tmp_path / "renamed", saved), "--tags=train"), X), [2 * X + 1])


def test_open_sizes_stay_symbolic_unless_a_flag_gives_them(tmp_path):
    model = save(tmp_path / "m", [], lambda x: {"y": -x}, tf.TensorSpec([None, 3], name="x"))
    assert bridge("import", "--list", model) == "signature serving_default\n  input  x=f32[?,3]\n  output y=f32[?,3]\n"
    assert "tensor<?x3xf32>" in bridge("lower", model)
    assert_close(execute(bridge("lower", model, *flags({"x": X})), X), [-X])


def test_a_model_with_no_marks_compiles_to_one_cluster(tmp_path):
    with v1_session() as session:
        x, n, weight = v1.placeholder(tf.float32, [2, 3]), v1.placeholder(tf.int32, []), reference_variable(normal(3))
        y = tf.scan(lambda total, row: tf.cond(n > 0, lambda: total * weight + row, lambda: row), x)
        session.run(v1.global_variables_initializer())
        bridge("compile", save_v1(session, tmp_path / "m", {"x": x, "n": n}, {"y": y}), "-o", tmp_path / "out")
        (program,) = (tmp_path / "out").glob("*.stablehlo.mlir")
        assert_close(execute(program.read_text(), np.int32(1), X), [session.run(y, {x: X, n: 1})])


def test_preprocessing(tmp_path):
    def serve(image, ids):
        methods = ["bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]
        return [
            *(tf.image.resize(image, [4, 11], method, antialias=True) for method in methods),
            *(tf.image.resize(image, [4, 11], method) for method in methods[1:]),
            v1.image.resize_bicubic(image, [13, 3]),
            v1.image.resize_bicubic(image, [13, 3], align_corners=True),
            tf.math.bincount(ids, minlength=6, maxlength=6, axis=-1),
        ]

    image, ids = normal(2, 9, 7, 3), np.int32([[1, 1, 4], [0, 7, 2]])
    specs = tf.TensorSpec(image.shape, name="a"), tf.TensorSpec(ids.shape, tf.int32, "b")
    assert_close(execute(bridge("lower", save(tmp_path, [], serve, *specs)), image, ids), serve(image, ids))


@pytest.mark.parametrize(("training", "parameters"), [(False, 1), (True, 2)])
def test_a_dropout_seed_is_a_parameter_only_if_it_is_drawn_from(tmp_path, training, parameters):
    series = keras.Input((3, 1), name="x")
    network = keras.Model(series, keras.layers.LSTM(4, dropout=0.5, recurrent_dropout=0.5)(series))
    state = [variable.value for variable in network.variables]
    save(tmp_path, state, lambda x: network(x, training=training), tf.TensorSpec([2, 3, 1], name="x"))
    assert len(names(tmp_path)[0]) == parameters
    if not training:
        assert_close(execute(bridge("lower", tmp_path), X[..., None]), [network(X[..., None])])
