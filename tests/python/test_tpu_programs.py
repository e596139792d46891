"""Whole TPU programs go through `bridge compile`, and then give the values of eager TensorFlow."""

import re
from functools import cache

import jax
import numpy as np
import pytest
import tensorflow as tf
from harness import assert_close, bridge
from tpu import programs
from tpu.mlir_text import tensor_type
from tpu.system import Packed, System, Variable
from tpu.tracing import Program, on_host

built = cache(programs.built)


def compiled(p, folder, *flags):
    (folder / "program.mlir").write_text(p.mlir)
    bridge("compile", folder / "program.mlir", "-o", folder / "out", *flags)
    return System(folder / "out")


def check_values(p, system, on_xla):
    arguments, variables = [], []
    for argument in p.arguments:
        if argument.devices:
            arguments.append(Packed({d: Variable(d, row) for d, row in zip(argument.devices, argument.value)}))
            variables += zip(arguments[-1].values(), argument.final)
        elif argument.holds:
            arguments.append(Variable(argument.device, argument.value))
            variables.append((arguments[-1], argument.final))
        else:
            arguments.append(tf.constant(argument.value))
    assert_close([np.asarray(result) for result in system.run(arguments, on_xla)], p.results)
    assert_close([variable.storage.numpy() for variable, _ in variables], [final for _, final in variables])
    assert all(variable.formatted_for is None for variable, _ in variables)


@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_values(name, tmp_path):
    p = built(name)
    system = compiled(p, tmp_path)
    # TensorFlow's own parser and verifier must accept the host program.
    tf.mlir.experimental.run_pass_pipeline((tmp_path / "out/host.mlir").read_text(), "")
    for cluster in system.clusters.values():
        assert cluster.devices == p.devices
        assert (cluster.metadata.replicas, cluster.metadata.cores) == (p.replicas, p.cores)
        assert cluster.metadata.use_spmd == p.spmd
        assert bool(cluster.metadata.device_assignment) == p.is_assigned
    check_values(p, system, on_xla=False)
    # XLA runs several cores only as one partitioned program.
    if p.replicas * p.cores <= jax.device_count() and (p.spmd or p.cores == 1):
        check_values(p, system, on_xla=True)


@pytest.mark.parametrize("name", ["a", "b", "step", "train", "evaluate", "z9"])
def test_clusters_that_share_a_variable_keep_their_order_under_any_name(name, tmp_path):
    programs.clusters_in_sequence(p := Program(name, replicas=2))
    check_values(p, compiled(p, tmp_path), on_xla=False)


def test_the_status_of_a_compilation_can_be_used(tmp_path):
    from tensorflow.python.tpu.tpu import split_compile_and_replicate

    def run(x):
        status, results = split_compile_and_replicate(tf.negative, [[own] for own in x], device_assignment=p.assignment)
        return tf.strings.length(status), results

    p = Program("status", replicas=2)
    p.trace(run, x := p.batch(2))
    p.results = [np.int32(0), -x[0], -x[1]]
    check_values(p, compiled(p, tmp_path), on_xla=True)


def test_a_saved_model(tmp_path):
    p, model = Program("saved", replicas=2), tf.Module()
    model.weight = tf.Variable(p.random(3, 3))
    step = lambda x: p.sum(tf.tanh(on_host(programs.rounded, x) @ model.weight))

    def serve(x):
        return {"y": tf.stack([y for (y,) in p.replicate(step, tf.unstack(x))])}

    x = tf.constant(p.random(2, 4, 3))
    signature = tf.function(serve, autograph=False).get_concrete_function(tf.TensorSpec(x.shape, name="x"))
    tf.saved_model.save(model, tmp_path / "model", signature)
    bridge("compile", tmp_path / "model", "-o", tmp_path / "out")
    assert_close([System(tmp_path / "out").run([x], on_xla=True)[0].numpy()], [serve(x)["y"]])


TRANSFER = re.compile(
    r'(?P<results>%.*) = "stablehlo\.(?P<op>send|recv)"\((?P<operands>.*?)\).*'
    r"handle = (?P<handle>\d+), type = (?P<type>\d)>, is_host_transfer = true.*"
    r'handler_name = "tf_rendezvous", _xla_host_transfer_rendezvous = "(?P<name>\w+)".*?(?P<tensor>tensor<.*?>)'
)


@pytest.mark.parametrize(
    "name", [name for name in programs.PROGRAMS if name.startswith("host_") and "loop" not in name]
)
def test_transfers_are_as_the_runtime_expects(name, tmp_path):
    """The runtime pairs value I of the host op with key K with the rendezvous K_dtoh_I or K_htod_I."""
    system = compiled(built(name), tmp_path)
    (cluster,) = system.clusters.values()
    expected = {}
    for op in system.host.walk():
        key = op.attributes.get("key", b"").decode()
        if "RecvAtHost" in op.name:
            expected |= {f"{key}_dtoh_{i}": ("send", "2", tensor_type(type)) for i, type in enumerate(op.types)}
        elif "SendFromHost" in op.name:
            sent = op.operand_types[: -2 if op.name.endswith("V2") else -1]
            expected |= {f"{key}_htod_{i}": ("recv", "3", tensor_type(type)) for i, type in enumerate(sent)}
    transfers = list(TRANSFER.finditer(cluster.stablehlo))
    assert expected and {t["name"]: (t["op"], t["type"], tensor_type(t["tensor"])) for t in transfers} == expected
    assert len({transfer["handle"] for transfer in transfers}) == len(transfers)

    # One chain of tokens orders them all: each hands its token on, but for the last of all and of a loop's condition.
    assert cluster.stablehlo.count("stablehlo.create_token") == 1
    tokens = [transfer["results"].split(", ")[-1] for transfer in transfers[:-1] if "condition" not in transfer["name"]]
    assert all(len(re.findall(rf"{token}\b", cluster.stablehlo)) > 1 for token in tokens)
