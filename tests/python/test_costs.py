"""What `bridge explain` says that a step costs: FLOPs against XLA's cost analysis, and bytes against their sums."""

import json

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, bridge, compiled, traced_module
from jax.extend.backend import get_backend, get_compile_options
from jaxlib import xla_client
from tensorflow.python.compiler.xla.experimental import xla_sharding
from tpu import programs
from tpu.programs import loop, training_step
from tpu.tracing import Program, Variable, on_core, on_host, raw, split


def clusters(source, *flags):
    return json.loads(bridge("explain", "-", "--json", *flags, input=source))["clusters"]


def cost_of(source, *flags):
    (cluster,) = clusters(source, *flags)
    return cluster["cost"]


def xla_flops(source, cores=1):
    """What XLA counts in the program that it has compiled for one core."""
    options = get_compile_options(1, cores, np.arange(cores).reshape(1, cores))
    options.executable_build_options.use_spmd_partitioning = cores > 1
    options.executable_build_options.use_shardy_partitioner = False
    devices = xla_client.DeviceList(tuple(jax.devices()[:cores]))
    return get_backend().compile_and_load(compiled(source).decode(), devices, options).cost_analysis()["flops"]


def graph_of(function, *specs):
    graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
    return graph.as_graph_def(add_shapes=True).SerializeToString()


def gradients_of(model, spec):
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x, training=True) ** 2)
        return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, model.trainable_variables)]

    return graph_of(step, spec)


def convolutional_net():
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((17, 17, 16)),
            layers.Conv2D(64, 5, strides=2, padding="same", activation="relu"),
            layers.BatchNormalization(),
            layers.Conv2D(64, 3, dilation_rate=2, padding="same"),
            layers.MaxPool2D(),
            layers.Conv2DTranspose(64, 3, strides=2),
            layers.GlobalAveragePooling2D(),
            layers.Dense(10),
        ]
    )
    return gradients_of(model, tf.TensorSpec([4, 17, 17, 16]))


def transformer():
    x = tokens = keras.Input((32,), dtype="int32")
    x = keras.layers.Embedding(50, 256)(x)
    for block in range(2):
        x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(4, 64)(x, x))
        wide = keras.layers.Dense(1024, activation="relu", name=f"wide_{block}")(x)
        x = x + keras.layers.Dense(256, name=f"narrow_{block}")(wide)
    return gradients_of(keras.Model(tokens, x, name="model"), tf.TensorSpec([2, 32], tf.int32))


@pytest.mark.parametrize("make", [convolutional_net, transformer])
def test_flops_are_those_of_xla(make):
    source = make()
    cost = cost_of(source)
    assert cost["flops"] == pytest.approx(xla_flops(source), rel=0.05)
    assert sum(layer["flops"] for layer in cost["layers"]) == cost["flops"]


def test_a_convolution_takes_its_gradient():
    model = keras.Sequential(
        [keras.Input((4, 4, 8)), keras.layers.Conv2D(8, 1, use_bias=False, name="Conv_1")], name="net"
    )
    layer = cost_of(gradients_of(model, tf.TensorSpec([1, 4, 4, 8])))["layers"][0]
    assert (layer["name"], layer["flops"]) == ("net/Conv_1", 2 * 2 * 16 * 8 * 8)


def traced(p, step, *per_replica):
    p.trace(lambda *inputs: p.replicate(step, *inputs), *per_replica)
    return p.mlir.encode()


def test_a_sharded_step_has_the_flops_of_all_its_cores_and_the_memory_of_one():
    p = Program("sharded", cores=4)
    first, second = Variable(p, (256, 512), tiles=[1, 4]), Variable(p, (512, 256), tiles=[4, 1])
    step = training_step(p, [first, second], lambda a, b, x: tf.reduce_sum(split(tf.nn.relu(x @ a), 1, 4) @ b * x))
    source = traced(p, step, p.batch(128, 256))
    cost = cost_of(source)
    assert cost["flops"] == pytest.approx(4 * xla_flops(source, cores=4), rel=0.05)
    memory = cost["memory_per_core"]
    assert (memory["variables"], memory["inputs"], memory["results"]) == (2 * 256 * 512, 128 * 256 * 4, 4)
    assert (cost["from_host"]["total"], cost["to_host"]["total"]) == (128 * 256 * 4, 4)
    inner = {(value["label"], value["type"], value["sharding"], value["bytes_per_core"]) for value in cost["shardings"]}
    assert ("the result of tf.Relu", "f32[128,512]", "{devices=[1,4]0,1,2,3}", 128 * 512) in inner


def test_a_manual_part_counts_on_every_core():
    def step(x):
        sharding = xla_sharding.get_tensor_sharding(x := split(x, 0, 2))
        shard = xla_sharding.auto_to_manual_spmd_partition(x, sharding)
        return xla_sharding.manual_to_auto_spmd_partition(shard * shard, sharding, x.shape)

    p = Program("manual", cores=2)
    assert cost_of(traced(p, step, p.batch(8, 4)))["flops"] == 8 * 4


def test_memory_is_that_of_the_fullest_core():
    p = Program("placed", cores=2, spmd=False)
    source = traced(p, lambda x, y: [on_core(x, 0) * 2, on_core(y, 1) * 2], p.batch(4), p.batch(100))
    assert cost_of(source)["memory_per_core"]["inputs"] == 400


def test_a_layer_takes_its_gradient_and_alike_layers_share_a_row():
    source = transformer()
    layers = {layer["name"]: layer["flops"] for layer in cost_of(source)["layers"]}
    (wide,) = [flops for name, flops in layers.items() if "wide_0" in name]
    assert wide == pytest.approx(3 * 2 * 64 * 256 * 1024, rel=0.01)
    assert "and 1 alike" in next(line for line in bridge("explain", "-", input=source).splitlines() if "wide" in line)


SQUARE = np.ones([8, 8], np.float32)
PRODUCT = 2 * 8**3


def test_a_loop_counts_as_often_as_it_may_run():
    nested = lambda x: loop(5, lambda _, x: loop(3, lambda _, x: [x @ x], x), x)
    cost = cost_of(traced_module(nested, SQUARE))
    assert cost["product_flops"] == 15 * PRODUCT
    assert [each["iterations"] for each in cost["loops"]] == [5, 3]

    unbounded = traced_module(lambda x, n: loop(n, lambda _, x: [x @ x], x), SQUARE, np.int32(2))
    cost = cost_of(unbounded)
    assert (cost["product_flops"], cost["loops"][0]["iterations"]) == (PRODUCT, None)
    assert "a loop of unknown length counts once" in bridge("explain", "-", input=unbounded)


def test_the_costlier_branch_counts():
    branching = lambda x: tf.cond(x[0, 0] > 0, lambda: x @ x, lambda: x @ x @ x)
    assert cost_of(traced_module(branching, SQUARE))["product_flops"] == 2 * PRODUCT


def test_open_sizes_are_listed_and_count_as_1():
    source = graph_of(lambda x: x @ tf.ones([8, 3]), tf.TensorSpec([None, 8]))
    cost = cost_of(source, "--input", "x=[rows,8]")
    assert (cost["flops"], cost["flops_formula"], cost["from_host"]["total"]) == (48, "48*rows", 32)
    assert [(size["name"], size["axes"]) for size in cost["open_sizes"]] == [("rows", [[0, 0]])]

    (size,) = cost_of(source)["open_sizes"]
    cost = cost_of(source, *size["flag"].replace("N", "10").replace("'", "").split())
    assert (cost["flops"], cost["flops_formula"], cost["open_sizes"]) == (480, None, [])


def test_a_served_model_has_costs():
    report = json.loads(bridge("explain", ROOT / "examples/classifier", "--json", "--emit", "savedmodel"))
    assert sum(cluster["cost"]["product_flops"] for cluster in report["clusters"]) == 2 * (4 * 8 + 8 * 3)


def test_collectives_and_transfers_count_for_each_iteration():
    def body(_, x):
        fed = raw.InfeedDequeue(dtype=tf.float32, shape=[2])
        raw.OutfeedEnqueue(input=x[0])
        return [p.sum(x, [[0, 1], [2, 3]]) + p.rotate(fed)[0] + on_host(tf.reduce_sum, x)]

    p = Program("exchanging", replicas=4)
    cost = cost_of(traced(p, lambda x: loop(3, body, x), p.batch(5, 4)))
    assert cost["collectives"] == [
        {"kind": "all-reduce", "group_size": 2, "count": 3, "bytes": 3 * 80},
        {"kind": "collective-permute", "group_size": 2, "count": 3, "bytes": 3 * 8},
    ]
    assert cost["from_host"] == {"values": 80, "variables": 0, "queue": 3 * 8, "host_ops": 3 * 4, "total": 116}
    # The host is also told whether the loop goes on.
    assert cost["to_host"] == {"values": 80, "variables": 0, "queue": 3 * 16, "host_ops": 3 * (80 + 1), "total": 371}


def test_only_a_variable_on_the_host_crosses():
    p = Program("homes", replicas=2)
    near, far = Variable(p, (100,)), Variable(p, (3,), "host")

    def step(x):
        near.add(x[0] * tf.ones([100]))
        far.add(x)

    cost = cost_of(traced(p, step, p.batch(3)))
    assert [cost[way]["variables"] for way in ["from_host", "to_host"]] == [12, 12]
    assert (cost["to_host"]["total"], cost["memory_per_core"]["variables"]) == (12, 412)


def test_a_value_between_two_clusters_stays_on_the_device():
    def run(x):
        doubled = p.replicate(lambda x: x * 2, x)
        return p.replicate(tf.reduce_sum, [each[0] for each in doubled])

    p = Program("chained", replicas=2)
    p.trace(run, p.batch(10))
    crossing = [[each["cost"][way]["total"] for way in ["from_host", "to_host"]] for each in clusters(p.mlir.encode())]
    assert crossing == [[40, 0], [0, 4]]


def test_host_loops():
    p = Program("looping", replicas=2)
    total = Variable(p, (2,))
    p.trace(lambda x: loop(4, lambda _: loop(7, lambda _: p.replicate(lambda x: total.add(x), x)[:0])), p.batch(2))
    (cluster,) = clusters(p.mlir.encode())
    assert [each["iterations"] for each in cluster["host_loops"]] == [7, 4]
    assert "28 steps" in bridge("explain", "-", input=p.mlir.encode())

    found = clusters(programs.built("host_training_loop").mlir.encode())
    assert [[each["iterations"] for each in cluster["host_loops"]] for cluster in found] == [[None], []]


def test_a_host_loop_around_a_compiled_function():
    square = tf.function(lambda x: x @ x, jit_compile=True)
    (cluster,) = clusters(graph_of(lambda x: loop(6, lambda _, x: [square(x)], x), tf.TensorSpec([8, 8])))
    assert [each["iterations"] for each in cluster["host_loops"]] == [6]


def test_with_no_names_a_weight_takes_its_products_and_their_gradients():
    p = Program("unnamed", replicas=2)
    weights = [Variable(p, (4, 16)), Variable(p, (16, 16))]
    step = training_step(p, weights, lambda a, b, x: tf.reduce_sum(tf.tanh(tf.tanh(x @ a) @ tf.transpose(b))))
    layers = cost_of(traced(p, step, p.batch(16, 4)))["layers"]
    by_type = {layer["name"].split()[-1]: layer["flops"] for layer in layers if layer["grouped_by"] == "weight"}
    # The first layer needs no gradient for its input.
    assert by_type == {"f32[4,16]": 2 * 2 * 16 * 4 * 16, "f32[16,16]": 3 * 2 * 16**3}


def test_unnamed_optimizer_state_is_called_after_its_weight():
    def step(x):
        gradient = tf.transpose(x) @ (x @ weight.read())
        raw.ResourceApplyKerasMomentum(var=weight.handle, accum=velocity.handle, lr=0.1, grad=gradient, momentum=0.9)

    p = Program("momentum", replicas=2)
    weight, velocity = Variable(p, (4, 3)), Variable(p, (4, 3))
    (cluster,) = clusters(traced(p, step, p.batch(2, 4)))
    first, second = sorted(value["label"] for value in cluster["arguments"] if value["is_variable"])
    assert "inputs" not in first and second == f"optimizer state of {first}"
