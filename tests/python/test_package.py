"""`bridge.load` and `bridge.check`, on each kind of model."""

import gc
import shutil

import bridge
import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, traced_module
from hosts import assert_same
from open_sizes import traced

CLASSIFIER = ROOT / "examples/classifier"
pytestmark = pytest.mark.filterwarnings("error::bridge.BridgeWarning")


@pytest.fixture(autouse=True)
def as_jax_comes():
    with jax.enable_x64(False):
        yield


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def spec(*shape, dtype=tf.float32, name="x"):
    return tf.TensorSpec(shape, dtype, name)


def loaded(function, *specs, **options):
    return bridge.load(tf.function(function, autograph=False), input_signature=specs, **options)


@pytest.fixture(scope="module")
def classifier():
    return bridge.load(CLASSIFIER)


@pytest.fixture(scope="module")
def original():
    model = tf.saved_model.load(CLASSIFIER)
    return lambda x: {name: y.numpy() for name, y in model.signatures["serving_default"](features=x).items()}


@pytest.mark.parametrize("batch", [0, 1, 2, 7])
def test_any_size(classifier, original, batch):
    x = normal(batch, 4)
    assert_same(classifier(features=x), original(x))
    assert_same(jax.jit(classifier)(features=x), original(x))


def test_names_types_and_variables(original):
    model = bridge.load(CLASSIFIER, input_types={"features": "[rows,4]"})
    assert repr(model.inputs) == "{'features': float32[rows, 4]}"
    assert repr(model.outputs) == "{'label': int32[rows], 'probabilities': float32[rows, 3]}"
    assert 'bridge.name = "hidden"' in model.stablehlo
    np.testing.assert_array_equal(model.variables["head"], tf.saved_model.load(CLASSIFIER).head)
    x = normal(2, 4)
    for outputs in model(x), model({"features": x}), model(features=x.tolist()), model(features=tf.constant(x)):
        assert_same(outputs, original(x))
    model.variables["head"] = np.zeros([8, 3])
    np.testing.assert_allclose(model(x)["probabilities"], 1 / 3)
    with pytest.raises(ValueError, match="read-only"):
        model.variables["head"][0] = 1


def test_a_shape_compiles_once_and_weights_stay_on_the_device(caplog):
    model, x = bridge.load(CLASSIFIER), jax.device_put(normal(2, 4))
    with jax.log_compiles():
        model(x)
        with jax.transfer_guard_host_to_device("disallow_explicit"):
            model(x)
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1


def test_vmap_keeps_its_elements_apart():
    model = loaded(lambda x, y: x - tf.reduce_mean(x, 0) + y, spec(None, 2), spec(2, name="y"))
    x, y = normal(3, 5, 2), normal(2)
    mapped = jax.vmap(lambda x: model(x=x, y=y)["output_0"], 1)
    for function in mapped, jax.jit(mapped):
        np.testing.assert_allclose(function(x), (x - x.mean(0) + y).swapaxes(0, 1), atol=1e-6)
    with jax.disable_jit():
        np.testing.assert_allclose(model(x=x[0], y=y)["output_0"], x[0] - x[0].mean(0) + y, atol=1e-6)


def test_export_is_stored_and_takes_any_size(classifier, original):
    exported = jax.export.deserialize(classifier.export().serialize())
    for batch in 1, 5:
        assert_same(exported.call(features=normal(batch, 4)), original(normal(batch, 4)))


def test_export_states_computed_sizes():
    def function(x, y):
        halves = tf.nn.avg_pool1d(x[None, :, None], 3, 2, "SAME")
        return halves, tf.concat([x, y, y], 0), x[:3], x[1:], tf.reshape(x[:, None] * y, [-1])

    exported = loaded(function, spec(None), spec(None, name="y")).export(["cpu", "tpu"])
    for x, y in (normal(2), normal(3)), (normal(7), normal(1)):
        assert_same(exported.call(x=x, y=y), {f"output_{i}": np.asarray(z) for i, z in enumerate(function(x, y))})


def test_nan_is_kept():
    def function(x):
        return tf.maximum(x, 0), tf.minimum(0.0, x), tf.nn.relu(x), tf.nn.relu6(x), tf.reduce_max(x, 1)

    model, x = loaded(function, spec(None, 40)), normal(3, 40)
    x[0, 0] = x[1, 17] = np.nan
    for outputs in model(x), jax.jit(model)(x), model.export().call(x=x):
        assert_same(outputs, {f"output_{i}": y.numpy() for i, y in enumerate(function(x))})


def test_64_bits_need_no_configuration():
    offset, tiny = tf.Variable(2**40, dtype=tf.int64), tf.Variable(1e-12, dtype=tf.float64)
    model = loaded(lambda n, x: (n + offset, x + tiny), spec(None, dtype=tf.int64, name="n"), spec(dtype=tf.float64))
    outputs = model(n=[2**41], x=1.0)
    assert (outputs["output_0"].tolist(), outputs["output_1"].item()) == ([3 * 2**40], 1 + 1e-12)
    assert not jax.config.jax_enable_x64
    with pytest.raises(TypeError, match="enable_x64"):
        jax.jit(lambda x: model(n=[1], x=x))(np.float64(1))
    with jax.enable_x64():
        assert jax.jit(model)(n=np.int64([2**41]), x=np.float64(1))["output_1"].item() == 1 + 1e-12
    add = lambda n: model(n=n, x=1.0)["output_0"]
    for function, n in [(jax.jit(add), [1]), (jax.vmap(add), [[1]]), (jax.jit(jax.vmap(add)), [[1]])]:
        with pytest.warns(bridge.BridgeWarning, match="more than 32 bits"):
            assert np.asarray(function(np.int32(n))).item() == 2**40 + 1


@pytest.mark.parametrize("dtype", [tf.bool, tf.uint8, tf.bfloat16, tf.half, tf.complex64, tf.complex128])
def test_variables_of_each_type(dtype):
    variable = tf.Variable(tf.cast([[1.0, 0.0, 3.0]], dtype), name="v")
    model = loaded(lambda x: tf.concat([x, variable], 0), spec(None, 3, dtype=dtype))
    np.testing.assert_array_equal(model(variable.numpy())["output_0"], tf.tile(variable, [2, 1]), strict=True)


def test_padded_results_are_trimmed():
    model, x = loaded(lambda x: {"positive": x[x > 0]}, spec(None)), np.float32([1, -2, 3])
    assert_same(model(x), {"positive": np.float32([1, 3])})
    with pytest.warns(bridge.BridgeWarning, match="'positive.shape' is its true shape"):
        assert_same(jax.jit(model)(x), {"positive": np.float32([1, 3, 0]), "positive.shape": np.int32([2])})
    assert model.export().call(x=x)["positive"].shape == (3,)


def test_a_size_past_its_bound_is_an_error():
    with pytest.raises(bridge.BridgeError, match="--max-size"):
        loaded(lambda x: tf.range(x), spec(dtype=tf.int32))
    model = loaded(lambda x: tf.reduce_sum(tf.range(x)), spec(dtype=tf.int32), max_size=4)
    assert_same(model(4), {"output_0": np.int32(6)})
    with pytest.raises(bridge.BridgeError, match="larger than `max_size`"):
        model(5)
    with pytest.raises(Exception, match="larger than `max_size`"):
        jax.block_until_ready(jax.jit(model)(5))
        jax.effects_barrier()


def test_written_variables_are_carried():
    model = bridge.load(CLASSIFIER, signature="count")
    assert [model(normal(rows, 4))["seen"] for rows in (2, 3, 0, 2)] == [2, 5, 5, 7]
    assert (model.written, model.variables["rows"]) == ({"rows"}, 7)
    for call in lambda: jax.jit(model)(normal(2, 4)), jax.jit(lambda: model(normal(2, 4))), model.export:
        with pytest.raises(bridge.BridgeError, match="`apply`"):
            call()
    outputs, variables = jax.jit(model.apply)(dict(model.variables), features=normal(2, 4))
    assert (outputs["seen"], variables["rows"], model.variables["rows"]) == (9, 9, 7)


def test_a_variable_that_gives_an_axis_is_a_constant():
    axis = tf.Variable(1)
    assert_same(loaded(lambda x: tf.reduce_sum(x, axis), spec(2, 3))(np.ones([2, 3])), {"output_0": np.float32([3, 3])})


def test_sizes_that_symbols_do_not_admit(tmp_path):
    model = loaded(lambda x: tf.reshape(x, [-1, 2]), spec(None))
    gc.collect()
    with pytest.raises(bridge.BridgeError, match="Reshape"):
        model(normal(3))
    assert [model(normal(size))["output_0"].shape for size in (4, 0)] == [(2, 2), (0, 2)]

    model = bridge.load(shutil.copytree(CLASSIFIER, tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    assert model(normal(2, 4))["label"].shape == (2,)
    with pytest.raises(bridge.BridgeError, match="has changed since it was loaded"):
        model(normal(0, 4))


def test_an_op_that_needs_a_number():
    model = loaded(lambda x: tf.linalg.eigvalsh(x), spec(None, None))
    for size in 2, 3:
        values = np.arange(size, dtype=np.float32)
        assert_same(jax.jit(model)(np.diag(values)), {"output_0": values})
    for symbolic in lambda: model.stablehlo, model.export:
        with pytest.raises(bridge.BridgeError, match="(?s)no one program.*needs a number"):
            symbolic()


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({}, TypeError, r"\['features'\] are missing"),
        ({"feature": normal(2, 4)}, TypeError, r"no inputs \['feature'\]; the inputs are {'features'"),
        ({"features": np.ones([2, 4], np.int32)}, TypeError, "'features' must be float32.*, but is of int32"),
        ({"features": [["a"] * 4]}, TypeError, "'features' must be float32"),
        ({"features": normal(4)}, ValueError, r"'features' must be .*, but has the shape \(4,\)"),
        ({"features": normal(2, 5)}, ValueError, r"has the shape \(2, 5\)"),
    ],
)
def test_wrong_inputs(classifier, inputs, error, message):
    with pytest.raises(error, match=message):
        classifier(**inputs)


def test_integers_must_fit():
    with pytest.raises(ValueError, match="do not fit"):
        loaded(lambda x: x + 1, spec(dtype=tf.int32))(np.int64(2**31))


def test_errors_and_warnings_are_the_commands():
    with pytest.raises(bridge.BridgeError, match="(?s)error: .*nothing.*help: "):
        bridge.load(CLASSIFIER, signature="nothing")
    with pytest.raises(bridge.BridgeError, match=r"test_package.py:\d+: error: .*AsString"):
        loaded(lambda x: tf.strings.length(tf.strings.as_string(x)), spec(2))
    with pytest.raises(TypeError, match="no option 'sigature'"):
        bridge.load(CLASSIFIER, sigature="count")
    with pytest.raises(TypeError, match="not int"):
        bridge.load(3)
    with pytest.warns(bridge.BridgeWarning, match="seed") as caught:
        loaded(lambda x: x + tf.random.uniform([2], seed=1), spec(2))
    assert caught[0].filename == __file__


def test_graph_defs_and_mlir(tmp_path):
    with tf.Graph().as_default() as graph:
        tf.square(tf.compat.v1.placeholder(tf.float32, [None], "x"), "y")
    tf.io.write_graph(graph, str(tmp_path), "graph.pbtxt")
    assert_same(bridge.load(tmp_path / "graph.pbtxt")(x=[2, 3]), {"y": np.float32([4, 9])})
    assert bridge.load(tmp_path / "graph.pbtxt", outputs=["y:0"])(x=[])["y:0"].shape == (0,)
    assert bridge.check(tmp_path / "graph.pbtxt")

    (tmp_path / "open.mlir").write_bytes(traced(lambda x: x + 1, spec(None)))
    model = bridge.load(tmp_path / "open.mlir")
    assert [y.tolist() for x in ([1], []) for y in model(x=x).values()] == [[2], []]

    # TensorFlow calls each of these variables `resource`.
    weight, bias = tf.Variable([1.0, 2.0]), tf.Variable([10.0, 20.0])
    (tmp_path / "scale.mlir").write_bytes(traced_module(lambda x: x * weight + bias, normal(2)))
    model = bridge.load(tmp_path / "scale.mlir")
    with pytest.raises(bridge.BridgeError, match="have no value"):
        model([3, 4])
    for name, value in zip(model.variables.ports, [weight, bias], strict=True):
        model.variables[name] = value
    np.testing.assert_array_equal(*model([3, 4]).values(), [13, 28])
    with pytest.raises(bridge.BridgeError, match="TensorFlow cannot run"):
        bridge.check(tmp_path / "scale.mlir")


def test_keras_models_and_files(tmp_path):
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    states = keras.layers.GRU(3, recurrent_dropout=0.5)(keras.layers.Embedding(9, 4)(tokens))
    network, x = keras.Model(tokens, {"state": states}), np.int32([[1, 8, 3], [4, 0, 2]])
    network.save(tmp_path / "model.keras")
    for model in bridge.load(network), bridge.load(tmp_path / "model.keras"):
        assert_same(jax.jit(model)(tokens=x), {"state": network(x)["state"].numpy()})


def test_modules_and_functions():
    class Scaler(tf.Module):
        def __init__(self):
            self.factor = tf.Variable(2.0, name="factor")
            self.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([7], [3.0]), 0.0)

        @tf.function(input_signature=[spec(None)])
        def scale(self, x):
            return x * self.factor

        def look_up(self, x):
            return self.table[tf.cast(x, tf.int32) + 6] * self.factor

    module = Scaler()
    for source in module, module.scale, module.scale.get_concrete_function():
        model = bridge.load(source)
        assert (model(x=[1])["output_0"], model.variables["factor"]) == (2, 2)
    assert bridge.load(module, signature="look_up", input_signature=[spec(None)])(x=[1])["output_0"] == 6
    assert bridge.load(tf.saved_model.load(CLASSIFIER), signature="count")(normal(2, 4))["seen"] == 2

    subtract = tf.function(lambda pair: pair["b"] - pair["a"])
    with pytest.raises(TypeError, match="input_signature"):
        bridge.load(subtract)
    model = bridge.load(subtract, input_signature=[{"b": tf.TensorSpec([]), "a": tf.TensorSpec([])}])
    assert model(a=1, b=3)["output_0"] == bridge.load(subtract)(a=1, b=3)["output_0"] == 2


def test_check_agrees():
    comparison = bridge.check(CLASSIFIER)
    assert comparison and [output.name for output in comparison.outputs] == ["label", "probabilities"] * 2
    assert max(output.error for output in comparison.outputs) < 1e-6
    assert bridge.check(CLASSIFIER, [{"features": normal(2, 4)}] * 3, signature="count")
    with pytest.raises(bridge.BridgeError, match="nothing to compare"):
        bridge.check(CLASSIFIER, [])


def test_check_names_the_first_node_that_differs():
    """XLA's max pooling keeps a NaN, and TensorFlow's kernel skips it."""
    scale = tf.Variable(2.0)

    @tf.function
    def block(x):
        return tf.nn.max_pool2d(x * scale, 2, 2, "VALID", name="pool") + 1

    model = tf.function(lambda x: {"y": tf.tanh(block(tf.exp(x))), "z": -x}, input_signature=[spec(None, 2, 2, 1)])
    x = normal(1, 2, 2, 1)
    comparison = bridge.check(model, [{"x": x}, {"x": np.where(x > 0.5, np.nan, x)}])
    assert not comparison and [output.agrees for output in comparison.outputs] == [True, True, False, True]
    assert (comparison.first_node.name, comparison.first_node.run) == ("pool", 1)
    assert "at [0, 0, 0, 0] it is nan" in str(comparison)


def test_check_searches_a_checkpoint_with_a_loop(tmp_path):
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [2], "x") * v1.Variable(0.5, use_resource=False)
            _, x = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * 2), (0, x))
            tf.add(x, tf.random.uniform([2], name="noise"), "y")
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, str(tmp_path / "model"))
    finally:
        v1.enable_control_flow_v2()
    assert bridge.check(tmp_path / "model.meta", outputs=["y"]).first_node.name == "noise/RandomUniform"
