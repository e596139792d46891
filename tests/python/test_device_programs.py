"""What only shows in a program for several devices, or for a TPU: placement, collectives and the TPU's own ops."""

import re

import numpy as np
import pytest
import tensorflow as tf
from harness import assert_close, bridge, compiled, execute, lowered, refusal, traced_module
from jaxlib import _jax, xla_client
from tensorflow import raw_ops as ops
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.xla.xla_data_pb2 import FrontendAttributes
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.compiler.xla.experimental import xla_sharding
from tensorflow.python.tpu import tpu
from tpu.metadata import Metadata
from tpu.tracing import Program, Variable
from tpu.xla import load_on_xla

ROWS, COLUMNS = "{devices=[2,1]0,1}", "{devices=[1,2]0,1}"


def traced(step, replicas=1, cores=1):
    """A TPU graph whose replicas each apply `step` to a matrix, and those matrices."""
    p = Program("step", replicas, cores)
    p.trace(lambda x: p.replicate(step, x), x := p.batch(4, 4))
    return p.mlir.encode(), x


def on_xla(source, inputs, folder):
    """Compiles a graph of one cluster, and gives the results of each replica's first core."""
    bridge("compile", "-", "-o", folder, input=source)
    metadata = Metadata(next(folder.glob("*.metadata.pb")).read_bytes())
    (parameter,) = metadata.arguments
    run = load_on_xla(next(folder.glob("*.stablehlo.mlir")).read_text(), metadata)
    tiles = [[[parameter.sharding.cut(x, core)] for core in range(metadata.cores)] for x in inputs]
    return [cores[0] for cores in run(tiles)]


def hlo_text(proto):
    return xla_client.XlaComputation(proto).get_hlo_module().to_string()


def shardings(source, opcode):
    """The sharding of each instruction of a kind, in HLO."""
    return re.findall(rf" {opcode}\(.*?sharding=(\{{[^}}]*\}})", hlo_text(compiled(source, "--emit", "hlo")))


def split(x, axis):
    """Puts a sharding on the op that makes `x`."""
    return xla_sharding.split(x, axis, 2, use_sharding_op=False)


def test_any_op_may_have_a_sharding(tmp_path):
    def step(x):
        product = split(tf.tanh(x) @ x, 1)
        # Each of these is folded, or merged with its neighbor, when it has no sharding.
        kept = split(product * 1.0, 0) + split(-product, 0) + split(tf.fill([4, 4], 2.0), 1)
        values, _ = tf.math.top_k(split(tf.function(tf.sin)(kept + x), 0), 2)
        return tf.reduce_sum(values)

    source, (x,) = traced(step, cores=2)
    assert shardings(source, "dot") == [COLUMNS]
    assert re.search(rf'dot_general.*mhlo.sharding = "{re.escape(COLUMNS)}"', compiled(source).decode())
    assert shardings(source, "multiply") == shardings(source, "negate") == [ROWS]
    assert shardings(source, "custom-call") == [COLUMNS, ROWS]
    assert_close(on_xla(source, [x], tmp_path)[0], [np.sort(np.sin(2 + x))[:, 2:].sum()])


def test_any_op_may_be_placed_on_a_core(tmp_path):
    def step(x):
        x = x @ x
        with tf.device(tpu.core(0)):
            y = -tf.tanh(x + 1)
        with tf.device(tpu.core(1)):
            y = tf.nn.softmax(y + x)
            y = tf.while_loop(lambda i, _: i < 1, lambda i, y: (i + 1, tf.math.top_k(y, 4)[0]), (0, y))[1]
        return tf.reduce_sum(y * x)

    source, (x,) = traced(step, cores=2)
    assert shardings(source, "negate") == ["{maximal device=0}"]
    assert shardings(source, "exponential") == shardings(source, "divide") == ["{maximal device=1}"]
    y = x @ x
    assert_close(on_xla(source, [x], tmp_path)[0], [(-np.sort(-tf.nn.softmax(y - np.tanh(y + 1))) * y).sum()])


def test_a_core_that_the_program_lacks(tmp_path):
    def step(x):
        y = tf.sin(x)
        with tf.device(tpu.core(2)):
            y = tf.tanh(y)
        return tf.cos(y)

    assert "core 2, but" in refusal("compile", "-", "-o", tmp_path, input=traced(step, cores=2)[0])


def test_ops_with_side_effects_have_a_sharding(tmp_path):
    def step(x):
        ops.OutfeedEnqueue(input=split(tf.tanh(x), 0))
        with tf.device(tpu.core(1)):
            ops.OutfeedEnqueueTuple(inputs=[x, x])
        return x + ops.InfeedDequeue(dtype=tf.float32, shape=[4, 4])

    source, _ = traced(step, cores=2)
    assert shardings(source, "outfeed") == ["{maximal device=0}", "{maximal device=1}"]
    assert shardings(source, "infeed") == ["{{maximal device=0}"]
    # XLA's partitioner accepts it. Running it would wait for the host.
    bridge("compile", "-", "-o", tmp_path, input=source)
    metadata = Metadata(next(tmp_path.glob("*.metadata.pb")).read_bytes())
    load_on_xla(compiled(source).decode(), metadata)


def test_frontend_attributes_reach_every_form():
    def function(x):
        y = tf.nn.softmax(x)
        stated = FrontendAttributes(map={"group": "7", "odd-name": 'a"b'})
        y.op._set_attr("_XlaFrontendAttributes", AttrValue(s=stated.SerializeToString()))
        return tf.math.log(y)

    source = traced_module(function, np.float32([1, 2]))
    for form in lowered, compiled:
        programs = [form(source), form(source, "--emit", "bytecode")]
        texts = [_jax.mlir.mlir_module_to_xla_computation(x, False, True).as_hlo_text() for x in programs]
        for text in [*texts, hlo_text(form(source, "--emit", "hlo"))]:
            annotated = re.findall(r" (\w+)\(.*frontend_attributes=.*group=\"7\",odd-name=", text)
            assert {"exponential", "divide"} <= set(annotated) and "log" not in annotated


def summed(x, size, key):
    keys = {"group_size": size, "group_key": key, "instance_key": 1, "ordering_token": []}
    return ops.CollectiveReduceV2(input=x, merge_op="Add", final_op="Id", **keys)


def assigned(groups):
    return ops.CollectiveAssignGroupV2(group_assignment=groups, device_index=0, base_key=1)


def test_assigned_groups_stay_within_a_core(tmp_path):
    source, x = traced(lambda x: summed(x, *assigned([[0, 1]])), replicas=2, cores=2)
    assert b"channel_handle" not in compiled(source)
    assert_close([results[0] for results in on_xla(source, x, tmp_path)], [x[0] + x[1]] * 2)


def test_a_plain_key_spans_the_cores():
    assert b"channel_handle" in compiled(traced(lambda x: summed(x, 2, 1), replicas=2, cores=2)[0])


@pytest.mark.parametrize("seed", range(3))
def test_collectives_in_random_groups(seed, tmp_path):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(4).reshape([(2, 2), (1, 4), (2, 2)][seed]).tolist()

    def step(x):
        size, key = map(tf.identity, assigned(groups))
        keys = {"group_size": size, "group_key": key, "instance_key": 2, "ordering_token": []}
        results = [
            tf.function(summed)(x, size, key),
            tf.while_loop(lambda i, _: i < 1, lambda i, y: (i + 1, summed(y, size, key)), (0, x))[1],
            ops.CollectiveReduceV2(input=x, merge_op="Max", final_op="Div", **keys),
            summed(x, 4, 9),
            gen_xla_ops.xla_all_reduce(x, groups, "Min", "CrossReplica"),
            gen_xla_ops.xla_reduce_scatter(x, groups, 0, "Mean"),
        ]
        return tf.concat(results, 0)

    source, x = traced(step, replicas=4)
    for replica, results in enumerate(on_xla(source, x, tmp_path)):
        (group,) = (group for group in groups if replica in group)
        own, total = np.stack([x[member] for member in group]), sum(x[member] for member in group)
        share = np.split(own.mean(0), len(group))[group.index(replica)]
        assert_close(results, [np.concatenate([total, total, own.max(0) / len(group), sum(x), own.min(0), share])])


def test_groups_that_leave_out_a_replica(tmp_path):
    source, _ = traced(lambda x: summed(x, 2, 1), replicas=4)
    assert "but the program has 4" in refusal("compile", "-", "-o", tmp_path, input=source)


def test_a_generator_that_leaves_the_choice_open_uses_philox():
    p = Program("draw")
    state = Variable(p, np.int64([1, 2, 3]))
    p.trace(lambda: p.replicate(lambda: ops.StatefulUniform(resource=state.handle, algorithm=np.int64(3), shape=[4])))
    assert re.findall(rb"rng_algorithm (\w+)>", compiled(p.mlir.encode())) == [b"PHILOX"]


def test_jaxlib_reads_hlo_whose_only_result_is_a_variable():
    p = Program("update")
    total = Variable(p, p.random(3))
    p.trace(lambda x: p.replicate(lambda y: total.add(y), x), p.batch(3))
    assert b"tf.aliasing_output" in compiled(p.mlir.encode())
    program = _jax.mlir.hlo_to_stablehlo(compiled(p.mlir.encode(), "--emit", "hlo"))
    assert_close(execute(program, *np.float32([[1, 2, 3], [4, 5, 6]])), [np.float32([5, 7, 9])])


def in_a_tpu_cluster(name, attribute, x, *results):
    """The results of one op that has no Python function."""
    operand, types = f"tensor<{len(x)}x{len(x[0])}xf32>", ", ".join(f"tensor<{result}>" for result in results)
    uses = lambda value: ", ".join(f"{value}#{index}" for index in range(len(results)))
    source = f"""module attributes {{tf.versions = {{producer = 888 : i32}}}} {{
    func.func @main(%x: {operand}) -> ({types}) {{
      %outer:{len(results)} = "tf_device.cluster"() ({{
        %inner:{len(results)} = "tf.{name}"(%x) {{{attribute}}} : ({operand}) -> ({types})
        tf_device.return {uses("%inner")} : {types}
      }}) {{num_cores_per_replica = 1, topology = "", device_assignment = []}} : () -> ({types})
      return {uses("%outer")} : {types}
    }} }}"""
    return execute(compiled(source.encode(), "--devices", "1xTPU"), np.float32(x))


def test_the_top_k_ops_of_the_tpu():
    inf = np.inf
    x = [[1, 5, 5, -2, 1], [0, -inf, 3, 3, -inf]]
    assert_close(in_a_tpu_cluster("KthOrderStatistic", "k = 3", x, "2xf32"), [np.float32([1, 0])])
    distinct = np.float32([[5, 1, -2, -inf], [3, 0, -inf, -inf]]), np.int32([[2, 4, 3, -1], [3, 0, 4, 4]])
    assert_close(in_a_tpu_cluster("TopKUnique", "k = 4", x, "2x4xf32", "2x4xi32"), distinct)

    x = np.float32([[1, 5, 5, 0, -2]])
    (unique,) = in_a_tpu_cluster("MakeUnique", "", x, "1x5xf32")
    assert (unique.view(np.int32) & 7).tolist() == [[0, 1, 2, 3, 4]] and unique[0, 3] > 0
    assert_close([unique], [x])
    greatest = np.float32([[5, 5, 1]]), np.int32([[2, 1, 0]])
    assert_close(in_a_tpu_cluster("TopKWithUnique", "k = 3", x, "1x3xf32", "1x3xi32"), greatest)
