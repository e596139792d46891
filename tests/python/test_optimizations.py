"""The optional rewrites of `bridge compile` apply to what TensorFlow traces, and leave its values as they are."""

import json
import re

import hosts
import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, bridge, refusal, start
from test_tpu_programs import built, check_values, compiled
from tpu.programs import loop, rounded, training_step
from tpu.tracing import Program, Variable, on_host, raw

FLAGS = ["--space-to-depth", "--dynamic-layout", "--loop-chains"]
HOST = "/job:worker/replica:0/task:0/device:CPU:0"


def checked_host(p, folder, *flags):
    """The text of the host program, once it has given the right values both ways."""
    system = compiled(p, folder, *flags)
    text = (folder / "out/host.mlir").read_text()
    tf.mlir.experimental.run_pass_pipeline(text, "")
    check_values(p, system, on_xla=False)
    check_values(p, system, on_xla=True)
    return text


def stem_step(p):
    """Trains the first layer of a ResNet."""

    def loss(kernel, x):
        padded = tf.pad(x, [[0, 0], [3, 3], [3, 3], [0, 0]])
        return tf.reduce_mean(tf.nn.conv2d(padded, kernel, 2, "VALID") ** 2)

    return training_step(p, [Variable(p, p.random(7, 7, 3, 4))], loss)


def batches(data):
    """A function that gives the next row of `data`, from an iterator on the host."""
    with tf.device("CPU:0" if tf.executing_eagerly() else HOST):
        element = {"output_types": [tf.float32], "output_shapes": [data.shape[1:]]}
        iterator = raw.AnonymousIteratorV3(**element)
        dataset = raw.TensorSliceDataset(components=[data], output_shapes=element["output_shapes"])
        raw.MakeIterator(dataset=dataset, iterator=iterator)
    return lambda: raw.IteratorGetNext(iterator=iterator, **element)[0]


@pytest.mark.parametrize("pipeline", ["replicated", "v1"])
@pytest.mark.parametrize("replicas", [1, 2])
def test_space_to_depth(replicas, pipeline, tmp_path):
    p = Program("stem", replicas)
    p.run_replicated(stem_step(p), p.batch(2, 12, 16, 3))
    host = checked_host(p, tmp_path, "--space-to-depth", "--pipeline", pipeline)
    assert host.count('"tf.SpaceToDepth"') == replicas
    (cluster,) = json.loads(bridge("explain", tmp_path / "program.mlir", "--json", "--space-to-depth"))["clusters"]
    assert "2,6,8,12" in json.dumps(cluster["arguments"]).replace(" ", "")


def test_space_to_depth_beside_host_ops(tmp_path):
    def step(x):
        y = tf.nn.conv2d(x, kernel.read(), 2, "VALID")
        return on_host(rounded, tf.floor(y)) + y

    p = Program("beside")
    kernel = Variable(p, p.random(2, 2, 3, 4))
    p.run_replicated(step, p.batch(1, 4, 4, 3))
    assert "tf.SpaceToDepth" in checked_host(p, tmp_path, "--space-to-depth")


@pytest.mark.parametrize("replicas", [1, 2])
def test_dynamic_layout(replicas, tmp_path):
    def run(data):
        next_batch = batches(data)
        return p.replicate(step, [next_batch() for _ in range(replicas)])

    p = Program("layout", replicas)
    step = training_step(p, [Variable(p, p.random(3, 2))], lambda w, x: tf.reduce_mean((x @ w) ** 2))
    p.run(run, p.random(replicas, 4, 3))
    host = checked_host(p, tmp_path, "--dynamic-layout")
    assert host.count('"tf.TPUCopyWithLayout"') == replicas
    assert "tf.TPUExecuteAndUpdateVariables" in host


def loop_values(host):
    """How many values the loops of a host program carry."""
    return sum(operands.count("%") for operands in re.findall(r'"tf.While"\((.*?)\)', host))


def test_loop_chains_around_tpu_steps(tmp_path):
    def train(x):
        def body(i, last):
            steps.add(1)
            return p.replicate(step, tf.unstack(x[i]))[0]

        return loop(3, body, 0.0), steps.read()

    p = Program("chains", replicas=2)
    steps = Variable(p, np.int32(0), "host")
    step = training_step(p, [Variable(p, p.random(3, 2))], lambda w, x: tf.reduce_mean((x @ w) ** 2))
    p.run(train, p.random(3, 2, 4, 3))
    assert loop_values(checked_host(p, tmp_path, "--loop-chains")) > loop_values(checked_host(p, tmp_path))


@pytest.mark.parametrize("name", ["host_training_loop", "host_in_control_flow", "functions_and_loops_on_the_host"])
def test_all_at_once(name, tmp_path):
    checked_host(built(name), tmp_path, *FLAGS)


@pytest.mark.parametrize("condition_reads", [False, True])
def test_loop_chains_in_tensorflow(condition_reads, tmp_path):
    model = tf.Module()
    model.total, model.count = tf.Variable([1.0, 2.0]), tf.Variable(0)
    step = tf.function(lambda x: model.total.assign(model.total * 0.5 + x), jit_compile=True)

    def body(i, x):
        model.count.assign_add(1)
        step(x)
        return i + 1, x + 1

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")], autograph=False)
    def serve(x):
        end = model.count + 20
        tf.while_loop(lambda i, _: model.count < end if condition_reads else i < 20, body, (0, x))
        return {"total": model.total.read_value(), "count": model.count.read_value()}

    tf.saved_model.save(model, tmp_path / "model", serve)
    plain = loop_values(bridge("cluster", tmp_path / "model"))
    host = hosts.compiled(tmp_path / "model", "--loop-chains")
    # A token for each variable, and one that keeps the launches in order.
    assert loop_values((host.folder / "host.mlir").read_text()) == plain + 3
    hosts.assert_runs_alike(host, tmp_path / "model", *[{"x": np.float32([3, 4])}] * 3)


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flag_that_changes_nothing_says_so(flag):
    example = ROOT / "examples/training_step.mlir"
    done = start("cluster", example, flag)
    assert done.stdout.decode() == bridge("cluster", example)
    assert "changed nothing" in done.stderr.decode()


@pytest.mark.parametrize("flag", FLAGS[:2])
def test_flags_for_tpus_are_refused_elsewhere(flag):
    assert f"{flag} is for TPU clusters" in refusal("cluster", ROOT / "examples/classifier", flag)


@pytest.mark.parametrize(("flag", "stage"), [("--dynamic-layout", "clustering"), ("--loop-chains", "runtime")])
def test_a_flag_needs_its_stage(flag, stage):
    done = start("cluster", ROOT / "examples/training_step.mlir", flag, "--until", stage)
    assert done.returncode == 2 and flag in done.stderr.decode()
