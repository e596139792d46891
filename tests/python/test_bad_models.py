"""Each fault of a model gets an error that names its cause."""

import os
import random
import shutil

import pytest
import tensorflow as tf
from graphs import v1, v1_session, write
from harness import ROOT, bridge, refusal, start

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'
SHARD = "variables/variables.data-00000-of-00001"
INDEX = "variables/variables.index"


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(ROOT / "examples/classifier", tmp_path / "model")


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def constant(tensor):
    dtype = 'attr { key: "dtype" value { type: DT_FLOAT } }'
    return f'node {{ name: "y" op: "Const" {dtype} attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}'


def with_attribute(op, key, value):
    return f'{X} node {{ name: "y" op: "{op}" input: "x" {FLOAT} attr {{ key: "{key}" value {{ {value} }} }} }}'


def call(name, callee, argument):
    types = "".join(f'attr {{ key: "{key}" value {{ list {{ type: DT_FLOAT }} }} }}' for key in ("Tin", "Tout"))
    function = f'attr {{ key: "f" value {{ func {{ name: "{callee}" }} }} }}'
    return f'{{ name: "{name}" op: "PartitionedCall" input: "{argument}" {types} {function} }}'


def calling(name, *callees):
    """A function that calls each of the callees in turn."""
    signature = f'name: "{name}" input_arg {{ name: "a" type: DT_FLOAT }} output_arg {{ name: "r" type: DT_FLOAT }}'
    tensors = ["a", *(f"c{i}:output:0" for i in range(len(callees)))]
    nodes = "".join(f"node_def {call(f'c{i}', callee, tensors[i])}" for i, callee in enumerate(callees))
    return f'function {{ signature {{ {signature} }} {nodes} ret {{ key: "r" value: "{tensors[-1]}" }} }}\n'


def with_library(*functions):
    return f"{X} node {call('y', 'f0', 'x')} library {{ {''.join(functions)} }}"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("saved_model.pb", lambda data: data[:-100], "is not a valid SavedModel"),
        ("saved_model.pb", lambda data: b"", "saved_model.pb is empty"),
        (INDEX, lambda data: data[:-1], "variables.index is cut short"),
        (INDEX, lambda data: flip(data, 20), "variables.index fails its checksum"),
        (SHARD, lambda data: data[:10], "which is cut short"),
        (SHARD, lambda data: flip(data, 5), "data-00000-of-00001 is corrupt"),
    ],
)
def test_damaged_file(model, name, change, message):
    (model / name).write_bytes(change((model / name).read_bytes()))
    assert message in refusal("import", model)


@pytest.mark.parametrize("name", [INDEX, SHARD])
def test_missing_or_endless_file(model, name):
    (model / name).unlink()
    assert f"cannot read {model / name}" in refusal("import", model)
    os.mkfifo(model / name)
    assert "not a regular file" in refusal("import", model)


def test_damage_never_crashes(model):
    generator = random.Random(0)
    data = (model / "saved_model.pb").read_bytes()
    for _ in range(100):
        (model / "saved_model.pb").write_bytes(flip(data, generator.randrange(len(data))))
        assert start("lower", model, "--input=features=[1,4]").returncode in (0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--signature=predict"], "choose one with --signature: count, serving_default"),
        (["--input=feature"], "its inputs are: features"),
        (["--output=scores"], "its outputs are: label, probabilities"),
        (["--input=features=f32[1,5]"], "which takes features=f32[?,4]"),
        (["--input=features=i32[1,4]"], "which takes features=f32[?,4]"),
        (["--input=features", "--input=features"], "twice"),
    ],
)
def test_flags_that_do_not_fit(model, options, message):
    assert message in refusal("import", model, *options)


def test_a_folder_around_the_model(model):
    assert f"there is a SavedModel in {model}" in refusal("import", model.parent)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\x89HDF\r\n\x1a\n", "a Keras .h5 file"),
        (b"PK\x03\x04" + bytes(26) + b"metadata.json", "a .keras file"),
        (b"\x1c\0\0\0TFL3", "a TensorFlow Lite file"),
        (b"\x08\x09\x12\x07pytorch", "an ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (X.encode("utf-16"), "UTF-16"),
        (bytes(range(200, 256)) + bytes(9), "no SavedModel, GraphDef or TF-dialect MLIR"),
    ],
)
def test_other_formats(contents, message):
    assert message in refusal("import", "-", input=contents)


BAD_GRAPHS = {
    "<stdin>:2:1: error: node 'y': Mystery is a custom op": X + 'node { name: "y" op: "Mystery" input: "x" }',
    "<stdin>:2:8: error: ": X + 'node { nome: "y" }',
    "has a cycle": f'node {{ name: "y" op: "Neg" input: "y" {FLOAT} }}',
    "no node 'z'": f'{X} node {{ name: "y" op: "Neg" input: "z" {FLOAT} }}',
    "has 1 outputs, and none is numbered 3": f'{X} node {{ name: "y" op: "Neg" input: "x:3" {FLOAT} }}',
    "has 1 inputs, but takes 2": f'{X} node {{ name: "y" op: "Mul" input: "x" {FLOAT} }}',
    "lacks a valid attribute 'T'": f'{X} node {{ name: "y" op: "Neg" input: "x" }}',
    "has the attribute 'fast'": with_attribute("Neg", "fast", "b: true"),
    "the same name": X + X,
    "has num = 99999999999": with_attribute("Unpack", "num", "i: 99999999999"),
    "holds 4 bytes": constant('dtype: DT_FLOAT tensor_shape { dim { size: 1000000000000 } } tensor_content: "abcd"'),
    "repeats a value": constant("dtype: DT_FLOAT tensor_shape { dim { size: 1000000000000 } } float_val: [1, 2]"),
    "overflows 64 bits": constant("dtype: DT_FLOAT tensor_shape { " + "dim { size: 4000000000 } " * 3 + "}"),
    "nest too deeply": "node { " + 'attr { key: "a" value { func { ' * 100_000,
    "not in the graph's library": with_library(),
    "calls itself": with_library(calling("f0", "f1"), calling("f1", "f0")),
    "nested calls": with_library(*(calling(f"f{i}", f"f{i + 1}") for i in range(300)), calling("f300")),
    "paths of calls": with_library(*(calling(f"f{i}", *[f"f{i + 1}"] * 2) for i in range(40)), calling("f40")),
}


@pytest.mark.parametrize("message", BAD_GRAPHS)
def test_bad_graph(message):
    assert message in refusal("import", "-", "--output=y", input=BAD_GRAPHS[message].encode())


def test_an_output_inside_a_branch(tmp_path):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [])
        tf.cond(x > 0, lambda: tf.negative(x, "inside"), lambda: x)
        path = write(tmp_path / "graph.pb", session.graph.as_graph_def())
    assert "is inside a branch or a loop" in refusal("import", path, "--output=cond/inside")
    assert "tf_executor.Switch" in bridge("import", path, "--output=cond/inside", "--session-graph")
