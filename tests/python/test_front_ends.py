"""TPU programs from the real TPUStrategy, Keras and TF1 sessions compile in every form that TensorFlow writes."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from harness import assert_close, bridge, refusal
from tpu.metadata import Metadata
from tpu.system import Packed, System, Variable, parse

SCRIPT = Path(__file__).parent / "front_ends/programs.py"
FUNCTIONS = ["custom_step", "spmd_step", "host_loop", "keras_fit"]
SESSIONS = ["session_training", "session_infeed_loop"]
FORMS = [(name, form) for name in FUNCTIONS for form in ["dumps", "dump.pbtxt", "dump.mlirbc", "graph.pb"]]
FORMS += [(name, form) for name in SESSIONS for form in ["dumps", "dump.mlirbc", "graph.pb"]]


def in_tensorflow(*arguments):
    done = subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def last_dump(folder, stage):
    """The file of one stage of the program that went through TensorFlow's bridge."""
    bridged = next((folder / "dumps").glob("*runtime_lowering_after*")).name.split(".")[0]
    return max((folder / "dumps").glob(f"{bridged}.*{stage}"))


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    root = tmp_path_factory.mktemp("front_ends")
    in_tensorflow("trace", root)
    for name in FUNCTIONS + SESSIONS:
        stage = "replicated_before.mlir" if name in FUNCTIONS else "import_bridge_v1_before.mlir"
        text = last_dump(root / name, stage).read_text()
        tf.mlir.experimental.write_bytecode(str(root / name / "dump.mlirbc"), text)
    for name in FUNCTIONS:
        shutil.copy(last_dump(root / name, "before_bridge.pbtxt"), root / name / "dump.pbtxt")
    return root


def compiled(source, out, *flags):
    bridge("compile", source, "-o", out, *flags)
    return json.loads((out / "manifest.json").read_text())


def host_graph(out):
    return tf.compat.v1.GraphDef.FromString((out / "host.pb").read_bytes())


def all_nodes(graph):
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def summary(metadata):
    """What does not depend on the order of the arguments, or on which scalars are folded."""
    arguments = sorted(repr(argument[:3]) for argument in metadata.arguments if argument.shape)
    return metadata.replicas, metadata.cores, metadata.use_spmd, arguments, len(metadata.results)


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_metadata_is_tensorflows(traced, name, form, tmp_path):
    (cluster,) = compiled(traced / name / form, tmp_path)["clusters"]
    theirs = parse(last_dump(traced / name, "runtime_lowering_after.mlir").read_bytes())
    (expected,) = [op.attributes["metadata"] for op in theirs.walk() if op.name == "tf._TPUCompileMlir"]
    assert summary(Metadata((tmp_path / cluster["metadata"]).read_bytes())) == summary(Metadata(expected))


@pytest.mark.parametrize(
    "form", ["dumps", "../older_bridge/dumps", "dump.pbtxt", "dump.mlirbc", "step.pb", "no_shapes.pb"]
)
def test_values_of_a_step(traced, form, tmp_path):
    (cluster,) = compiled(traced / "custom_step" / form, tmp_path)["clusters"]
    x, w = (np.random.default_rng(0).random(shape, "float32") for shape in [(2, 4), (4, 3)])
    copies = Packed({device: Variable(device, w) for (device,) in cluster["devices"]})
    (loss,) = System(tmp_path).run([tf.constant(x), copies], on_xla=True)
    assert_close([loss.numpy()], [np.float32(4 * np.mean((x @ w) ** 2))])
    updated = w - np.float32(0.1 * 4) * (x.T @ (x @ w)) / np.float32(3)
    assert_close([variable.storage.numpy() for variable in copies.values()], [updated] * 4)


@pytest.mark.parametrize("name", ["custom_step", "spmd_step"])
def test_the_package_explains_a_step(traced, name):
    (cluster,) = json.loads((traced / name / "report.json").read_text())["clusters"]
    (variable,) = [value for value in cluster["arguments"] if value["is_variable"]]
    assert (variable["name"].removesuffix(":0"), variable["type"]) == ("w", "f32[4,3]")


def test_the_package_finds_the_collectives_of_partitioning(traced):
    report = json.loads((traced / "spmd_step/report.json").read_text())
    assert report["clusters"][0]["arguments"][0]["sharding_op"]["python_line"].startswith(str(SCRIPT))
    # The split axis is summed over in `x @ w`, and is the first of the gradient. The sum over replicas is not listed.
    expected = {"all-reduce": {"count": 1, "bytes": 2 * 3 * 4}, "all-gather": {"count": 1, "bytes": 4 * 3 * 4}}
    assert report["xla"][0]["collectives"] == expected


def test_tensorflow_places_the_host_programs(traced, tmp_path):
    sources = [*FORMS, ("partitioned_call", "graph.pb")]
    for name, form in sources:
        compiled(traced / name / form, tmp_path / f"{name}-{form}")
    assert in_tensorflow("place", traced, *(tmp_path / f"{name}-{form}/host.pb" for name, form in sources)) == ""


def test_each_core_uses_its_own_copy_of_a_packed_variable(traced, tmp_path):
    compiled(traced / "host_loop/graph.pb", tmp_path)
    graph, used = host_graph(tmp_path), set()
    for nodes in [graph.node, *(function.node_def for function in graph.library.function)]:
        handles = {node.name: node for node in nodes if node.op == "VarHandleOp"}
        for node in (node for node in nodes if node.op in ["TPUExecuteAndUpdateVariables", "AssignVariableOp"]):
            (handle,) = [handles[name] for name in (name.split(":")[0] for name in node.input) if name in handles]
            assert handle.device == node.device
            used.add((node.op, node.device[-5:], handle.attr["shared_name"].s))
    assert len(used) == 2 * 4 and len({name for *_, name in used}) == 1


@pytest.mark.parametrize(("form", "pipeline"), [("dumps", "v1"), ("graph.pb", "replicated")])
def test_a_session_keeps_its_infeeds(traced, form, pipeline, tmp_path):
    assert compiled(traced / "session_infeed_loop" / form, tmp_path)["pipeline"] == pipeline
    ops = [node.op for node in host_graph(tmp_path).node]
    assert (ops.count("InfeedEnqueueTuple"), ops.count("OutfeedDequeueTuple")) == (4, 4)


def test_a_step_of_a_session_leaves_out_what_runs_once(traced):
    listed = bridge("import", "--list", traced / "session_training/graph.pb").splitlines()[1:]
    assert [line.split()[1] for line in listed] == ["x:0=f32[8,4]", "y:0=f32"]


def test_a_partitioned_call_keeps_its_function(traced, tmp_path):
    source = traced / "partitioned_call/graph.pb"
    (cluster,) = compiled(source, tmp_path)["clusters"]
    assert cluster["results"] == ["tensor<8x3xf32>"]

    def described(graph):
        (function,) = graph.library.function
        assert [node.attr["f"].func.name for node in graph.node if "f" in node.attr] == [function.signature.name]
        return {(node.name, node.op, node.device, node.attr["_tpu_replicate"].s) for node in function.node_def}

    original = described(tf.compat.v1.GraphDef.FromString(source.read_bytes()))
    assert {node for node in described(host_graph(tmp_path)) if node[3]} == {node for node in original if node[3]}


@pytest.mark.parametrize("form", ["no_shapes.pb", "converted.mlir"])
def test_one_error_names_the_variables_without_a_shape(traced, form):
    message = refusal("compile", traced / "keras_fit" / form, "-o", traced / "unused")
    assert message.count("error:") == 1
    assert all(name in message for name in ["embeddings", "query", "dense", "bias"])


def test_a_flag_gives_a_variable_its_shape(tmp_path):
    w = tf.Variable(np.eye(4, 3, dtype="float32"))
    concrete = tf.function(lambda x: x @ w).get_concrete_function(tf.TensorSpec([2, 4], name="x"))
    (tmp_path / "graph.pb").write_bytes(concrete.graph.as_graph_def().SerializeToString())
    (name,) = re.findall(r"--input '(.*)=f32\[", refusal("lower", tmp_path / "graph.pb"))
    assert "tensor<2x3xf32>" in bridge("lower", tmp_path / "graph.pb", "--input", f"{name}=f32[4,3]")


@pytest.mark.parametrize("form", ["saved_model", "converted.mlir"])
def test_errors_and_reports_show_the_python_line(traced, form, tmp_path):
    (number,) = [i for i, line in enumerate(SCRIPT.read_text().splitlines(), 1) if "The line at fault" in line]
    source = traced / "string_on_tpu" / form
    message = refusal("compile", source, "-o", tmp_path / "out")
    assert f"programs.py:{number}: " in message and "site-packages" not in message
    refusal("explain", source, "--json", "-o", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert {blocker["python_line"] for blocker in report["blockers"]} == {f"{SCRIPT}:{number}"}


def test_a_folder_with_several_programs_lists_them(traced, tmp_path):
    for name in ["custom_step", "keras_fit"]:
        shutil.copytree(traced / name / "dumps", tmp_path, dirs_exist_ok=True)
    listed = re.findall(r"^  (\S+)$", refusal("explain", tmp_path), re.MULTILINE)
    assert len(listed) == 2 and all(path.endswith("replicated_before.mlir") for path in listed)


def test_a_dump_from_after_the_bridge_is_refused(traced, tmp_path):
    for stage in ["runtime_lowering_after.mlir", "before_placer.pbtxt"]:
        assert "already" in refusal("compile", last_dump(traced / "custom_step", stage), "-o", tmp_path / "out")


def test_a_dump_of_a_part_of_a_session_is_not_compiled_to_nothing(traced, tmp_path):
    part = last_dump(traced / "session_training", "clustering_bridge_v1_before.mlir")
    assert "--signature" in refusal("compile", part, "-o", tmp_path)
    (cluster,) = compiled(part, tmp_path, "--signature", "_tpu_v1_compat_outlined_func0")["clusters"]
    assert cluster["op_counts"]["MatMul"] == 2


def test_a_whole_graph_with_no_outputs_is_refused(traced, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.square(tf.compat.v1.placeholder(tf.float32, [2]))
    (tmp_path / "whole.mlir").write_text(tf.mlir.experimental.convert_graph_def(graph.as_graph_def(), ""))
    assert "outputs" in refusal("lower", tmp_path / "whole.mlir")
    assert "outputs" in refusal("cluster", traced / "session_training/dumps", "--pipeline", "replicated")
