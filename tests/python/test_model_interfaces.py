"""A model's inputs, outputs and variables keep their names and their meaning, in `lower` and in `compile`."""

import struct

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from graphs import normal, read_safetensors, save, v1, v1_session, write
from harness import assert_close, bridge, execute, refusal, start
from hosts import assert_runs_alike, assert_same, compiled, port_names

X = normal(3)
SPEC = tf.TensorSpec([3], name="x")


def exported(graph, folder, *options):
    """A session with what `cluster` makes of a graph."""
    bridge("cluster", write(folder / "graph.pb", graph), "--emit=graphdef", "-o", folder / "host.pb", *options)
    host = v1.GraphDef.FromString((folder / "host.pb").read_bytes())
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(host, name="")
    return v1.Session(graph=imported), host


def test_an_output_with_the_name_of_an_input(tmp_path):
    total = tf.Variable(X, name="total")

    def serve(state, state_1):
        return {"state": state + state_1, "total": total.assign_add(state) * 2, "a b": -state, "a_b": state * 3}

    model = save(tmp_path / "m", total, serve, tf.TensorSpec([3], name="state"), tf.TensorSpec([3], name="state_1"))
    host = compiled(model)
    assert host.entry["renamed_inputs"] == {"state": "state_2:0", "total": "total_1:0"}
    assert host.entry["renamed_outputs"] == {"a b": "a_b_1:0"}
    assert_runs_alike(host, model, {"state": X, "state_1": 2 * X})
    assert b"the input 'state' is 'state_2:0'" in start("cluster", model, "--emit=graphdef").stderr


def test_a_variable_with_the_name_of_an_input(tmp_path):
    variable = tf.Variable(X, name="x")
    model = save(tmp_path / "m", variable, lambda x: {"y": variable.assign_sub(x) + 0}, SPEC)
    bridge("lower", model, "-o", tmp_path / "p.mlir")
    assert port_names((tmp_path / "p.mlir").read_text())[0] == ["x", "x_variable"]
    assert list(read_safetensors(tmp_path / "p.variables.safetensors")) == ["x_variable"]


@pytest.mark.parametrize("jit_compile", [False, True])
def test_compile_gives_the_names_that_lower_gives(tmp_path, jit_compile):
    total, weight = tf.Variable(X, name="total"), tf.Variable(X, name="weight")

    @tf.function(jit_compile=jit_compile)
    def step(b, a):
        total.assign_add(a * weight)
        return {"sum": b + total, "difference": a - b}

    model = save(tmp_path / "m", [total, weight], step, tf.TensorSpec([3], name="b"), tf.TensorSpec([3], name="a"))
    names = port_names(compiled(model, "--variables-as-parameters").program())
    expected = port_names(bridge("lower", model, "--variables-as-parameters"))
    assert expected == [["a", "b", "total", "weight"], ["difference", "sum", "total"]]
    assert list(map(sorted, names)) == expected if jit_compile else names == expected


@pytest.mark.parametrize("options", [[], ["--variables-as-parameters"]])
@pytest.mark.parametrize("kind", ["constant", "input", "mixed"])
def test_a_seed_that_is_set_is_a_result(tmp_path, kind, options):
    seed = keras.random.SeedGenerator(1).state.value

    def serve(x):
        seed.assign({"constant": tf.ones_like(x), "input": x, "mixed": seed + x}[kind])
        return {"y": x + 1}

    x = np.array([4, 5], seed.dtype.as_numpy_dtype)
    program = bridge("lower", save(tmp_path / "m", seed, serve, tf.TensorSpec([2], seed.dtype, "x")), *options)
    assert_close(execute(program, x, seed.numpy()), [serve(x)["y"], seed])


def test_a_constant_that_another_signature_writes(tmp_path):
    root = tf.Module()
    root.w, root.b = tf.Variable(X, name="w"), tf.Variable(X, name="b")
    serve = tf.function(lambda x: {"y": x * root.w + root.b})

    @tf.function
    def train(x):
        for _ in tf.range(2):
            if x[0] > 0:
                root.w.assign_sub(serve(x)["y"])
        return {"done": True}

    signatures = {"serving_default": serve.get_concrete_function(SPEC), "train": train.get_concrete_function(SPEC)}
    tf.saved_model.save(root, str(tmp_path), signatures)
    done = start("lower", tmp_path)
    assert b"the signature 'train' writes 'w', which" in done.stderr
    assert_close(execute(done.stdout.decode(), X), [X * X + X])
    assert b"train" not in start("lower", tmp_path, "--variables-as-parameters").stderr


def test_tensors_inside_functions(tmp_path):
    weight = tf.Variable(normal(3))
    scaled = tf.function(lambda x: tf.multiply(x, weight, name="scaled") + 1, jit_compile=True)
    twice = tf.function(lambda x: tf.negative(x, name="flipped") * 2)

    def serve(png, x):
        tf.debugging.assert_positive(tf.strings.length(png))
        image = tf.identity(tf.io.decode_png(png, 3), "decoded")
        y = scaled(tf.reduce_mean(tf.cast(image, tf.float32), [0, 1]))
        values, _ = tf.math.top_k(twice(twice(y + x)), 2, name="best")
        return {"y": tf.cond(x[0] > 0, lambda: tf.exp(values, "branch"), lambda: values), "z": -x}

    model = save(tmp_path / "m", weight, serve, tf.TensorSpec([], tf.string, "png"), SPEC)
    image, flag = np.uint8(np.arange(12).reshape(2, 2, 3)), "--input=decoded=ui8[2,2,3]"
    expected = serve(tf.io.encode_png(image), tf.constant(X))
    assert_close(execute(bridge("lower", model, flag), image, X), list(expected.values()))
    assert_same(
        compiled(model, "--input=png", flag).run(expected, {"decoded": image, "x": X, "png": b""}),
        {k: v.numpy() for k, v in expected.items()},
    )

    program = bridge("lower", model, "--input=x", flag, "--output=best:1", "--output=z", "--output=scaled")
    assert port_names(program) == [["x", "decoded:0"], ["best:1", "z", "scaled:0"]]
    product = np.float32(image.mean((0, 1))) * normal(3)
    assert_close(execute(program, X, image), [np.int32(np.argsort(-product - X)[:2]), -X, product])

    first, second = refusal("lower", model, flag, "--output=flipped").split("name one of: ")[1].strip().split(", ")
    results = execute(bridge("lower", model, flag, "--output", first, "--output", second), image, X)
    assert_close(results, [-(product + 1 + X), 2 * (product + 1 + X)])
    assert "inside a branch" in refusal("lower", model, flag, "--output=cond/branch")


def test_strings_in_tensor_content(tmp_path):
    with v1_session() as session:
        tf.identity(tf.strings.join([tf.constant(["?"] * 3, name="words"), v1.placeholder(tf.string, [], "x")]), "y")
        graph = session.graph.as_graph_def()
    tensor = graph.node[0].attr["value"].tensor
    del tensor.string_val[:]
    tensor.tensor_content = b"\x03\x00\x82\x01cat" + b"g" * 130
    session, _ = exported(graph, tmp_path, "--output=y")
    assert list(session.run("y:0", {"x:0": "!"})) == [b"cat!", b"!", b"g" * 130 + b"!"]
    tensor.tensor_content = tensor.tensor_content[:-1]
    assert "holds 136 bytes" in refusal("import", write(tmp_path / "short.pb", graph), "--output=y")


OLD_GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape {} } } }
node { name: "k" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "sum" op: "Add" input: ["x", "k"] attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "BatchMatrixDiag" input: "sum" attr { key: "T" value { type: DT_FLOAT } } }
versions { producer: 5 bad_consumers: 3 }
"""


def test_an_old_graph_keeps_its_version(tmp_path):
    graph = text_format.Parse(OLD_GRAPH, v1.GraphDef())
    session, host = exported(graph, tmp_path, "--input=k=f32[]", "--output=y")
    assert host.versions == graph.versions
    assert_close([session.run("y:0", {"x:0": X, "k:0": 1})], [np.diag(X + 1)])
    assert "k:0=f32[]" in bridge("import", "--list", tmp_path / "host.pb")


@pytest.mark.parametrize("demand", ["min_consumer: {next}", "bad_consumers: [1, {ours}]"])
def test_a_graph_that_rules_out_our_version(demand):
    ours = tf.version.GRAPH_DEF_VERSION
    graph = OLD_GRAPH.replace("bad_consumers: 3", demand.format(ours=ours, next=ours + 1))
    assert demand.split(":")[0] in refusal("import", "-", input=graph.encode())
    bridge("import", "-", input=OLD_GRAPH.replace("bad_consumers: 3", f"min_consumer: {ours}").encode())


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def test_a_checkpoint_that_rules_out_our_version(tmp_path):
    weight = tf.Variable(X)
    index = save(tmp_path, weight, lambda x: {"y": x * weight}, SPEC) / "variables/variables.index"
    data = index.read_bytes()
    end = next(end for end in range(len(data)) if masked_crc32c(data[:end]) == data[end : end + 4] and end)
    # The header's `version { producer: 1 }` becomes `version { min_consumer: 2 }`.
    block = data[:end].replace(b"\x1a\x02\x08\x01", b"\x1a\x02\x10\x02", 1)
    index.write_bytes(block + masked_crc32c(block) + data[end + 4 :])
    assert "variables.index needs a reader of version 2" in refusal("lower", tmp_path)


@pytest.mark.parametrize("name", ["größe", "n" * 5000], ids=["not ASCII", "long"])
def test_a_binary_graph_with_an_odd_first_name(tmp_path, name):
    graph = text_format.Parse(OLD_GRAPH.replace('"x"', f'"{name}"'), v1.GraphDef())
    options = [f"--input={name}=f32[3]", "--input=k=f32[]", "--output=sum"]
    assert_close(execute(bridge("lower", write(tmp_path / "graph", graph), *options), X, np.float32(1)), [X + 1])
