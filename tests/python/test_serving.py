"""`compile --emit savedmodel` writes a model that TensorFlow loads and runs in the place of the original."""

import json
import re
import shlex
import shutil

import hosts
import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from graphs import normal, v1
from harness import ROOT, assert_close, bridge, refusal, start
from open_sizes import run
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

HEAVY = {"MatMul", "BatchMatMulV2", "Einsum", "Conv2D", "DepthwiseConv2dNative"}
ROWS = tf.TensorSpec([None, 3], name="x")
WORDS = tf.TensorSpec([None], tf.string, name="x")
BATCHES = [{"x": normal(size, 3, seed=size)} for size in (2, 5, 0)]


def save(path, state, function, *specs, **others):
    """Saves a model whose default signature returns the function's results, with `others` beside it."""
    root = tf.Module()
    root.state = state
    outputs = lambda *xs: {f"y{i}": y for i, y in enumerate(tf.nest.flatten(function(*xs)))}
    default = tf.function(outputs, autograph=False).get_concrete_function(*specs)
    tf.saved_model.save(root, str(path / "model"), {"serving_default": default, **others})
    return path / "model"


def nodes(model):
    graph = SavedModel.FromString((model / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def served(model, *flags, left=()):
    out = model.parent / "served"
    bridge("compile", model, "--emit", "savedmodel", "-o", out, *flags)
    ops = {node.op for node in nodes(out)}
    assert "XlaCallModule" in ops and ops & HEAVY == set(left)
    return out


def in_python(model, key="serving_default"):
    loaded = tf.saved_model.load(str(model))
    call = lambda feeds: loaded.signatures[key](**{name: tf.constant(x) for name, x in feeds.items()})
    # A result may share its memory with a reference variable.
    return lambda feeds: {name: np.array(y) for name, y in call(feeds).items()}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, y in expected.items():
        x, y = np.asarray(actual[name]), np.asarray(y)
        if y.dtype.kind == "f":
            assert_close([x], [y])
        else:
            np.testing.assert_array_equal(x, y, strict=y.dtype != object)


def assert_serves(model, feeds, **options):
    """Both loaders give what the original does, call after call."""
    out, original = served(model, **options), in_python(model)
    expected = [original(feed) for feed in feeds]
    compiled = in_python(out)
    with hosts.loaded(out) as in_session:
        actual = [in_session(feed) for feed in feeds]
    for feed, from_session, y in zip(feeds, actual, expected):
        assert_same(compiled(feed), y)
        assert_same(from_session, y)
    return out


def report(model, *flags):
    return json.loads(bridge("explain", model, "--json", *flags))


def reasons(model, *flags):
    return {left["op"]: left["reason"] for left in report(model, *flags)["host_ops"]}


def test_a_keras_export_keeps_its_endpoint_and_its_weights_once(tmp_path):
    layers = keras.layers.Conv2D(64, 3, padding="same"), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(900)
    network = keras.Sequential([keras.Input((None, None, 3), name="x"), *layers])
    network.export(tmp_path / "model", verbose=False)
    out = assert_serves(tmp_path / "model", [{"x": normal(*shape, 3)} for shape in [(2, 5, 4), (1, 3, 3), (0, 4, 4)]])
    assert sum(node.op == "XlaCallModule" for node in nodes(out)) == 1
    assert (out / "saved_model.pb").stat().st_size < 40_000
    x = normal(1, 4, 4, 3)
    loaded = tf.saved_model.load(str(out))
    assert_close([loaded.serve(x)], [network(x)])


def test_signatures_share_the_variables_that_one_writes(tmp_path):
    w, calls = tf.Variable(normal(3, 3)), tf.Variable(0)

    def train(x):
        w.assign(w - 0.1 * tf.transpose(x) @ (x @ w))
        return {"calls": calls.assign_add(1)}

    train = tf.function(train).get_concrete_function(ROWS)
    model = save(tmp_path, [w, calls], lambda x: x @ w, ROWS, train=train)
    out, x = served(model), tf.constant(normal(4, 3))
    models = [tf.saved_model.load(str(path)) for path in (out, model)]
    for key in "train", "serving_default", "train", "serving_default":
        assert_same(*(loaded.signatures[key](x=x) for loaded in models))
    assert models[0].signatures["train"].structured_outputs == models[1].signatures["train"].structured_outputs

    tf.saved_model.save(models[0], str(tmp_path / "again"), models[0].signatures)
    assert_same(in_python(tmp_path / "again")({"x": x}), models[1].signatures["serving_default"](x=x))
    served(model, "--signature", "train", left=["MatMul"])


def test_a_signature_with_no_inputs_or_outputs_is_compiled(tmp_path):
    w = tf.Variable(normal(3, 3))

    @tf.function
    def square():
        w.assign(w @ w)
        return {}

    model = save(tmp_path, w, lambda x: x @ w, ROWS, square=square.get_concrete_function())
    loaded = tf.saved_model.load(str(served(model)))
    loaded.signatures["square"]()
    assert_close([loaded.state], [w @ w])


def text_model(path):
    (path / "words.txt").write_text("red\ngreen\nblue\n")
    ids = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(path / "words.txt"), tf.string, -2, tf.int64, -1), 3
    )
    table, w = tf.Variable(normal(4, 5)), tf.Variable(normal(5, 3))

    def serve(x):
        scores = tf.tanh(tf.gather(table, ids.lookup(x))) @ w
        return scores, tf.strings.as_string(tf.argmax(scores, 1))

    return save(path, [ids, table, w], serve, WORDS)


def test_tables_and_assets_come_along(tmp_path):
    model = text_model(tmp_path)
    feed = {"x": np.array([b"blue", b"grey", b"red"], object)}
    out, expected = assert_serves(model, [feed]), in_python(model)(feed)
    shutil.rmtree(model)
    (tmp_path / "words.txt").unlink()
    assert_same(in_python(out)(feed), expected)


def test_examples_are_parsed_on_the_host(tmp_path):
    table, w = tf.Variable(normal(9, 2)), tf.Variable(normal(4, 2))

    def serve(x):
        parsed = tf.io.parse_example(
            x, {"ids": tf.io.VarLenFeature(tf.int64), "at": tf.io.FixedLenFeature([2], tf.float32)}
        )
        return tf.concat([tf.nn.safe_embedding_lookup_sparse(table, parsed["ids"]), parsed["at"]], 1) @ w

    def example(*ids):
        message = tf.train.Example()
        message.features.feature["ids"].int64_list.value.extend(ids)
        message.features.feature["at"].float_list.value.extend([len(ids), 0.5])
        return message.SerializeToString()

    feeds = [[example(1, 8), example(), example(3)], [example()]]
    assert_serves(save(tmp_path, [table, w], serve, WORDS), [{"x": np.array(x, object)} for x in feeds])


def test_text_becomes_dense_before_its_cluster(tmp_path):
    table, w = tf.Variable(normal(9, 2)), tf.Variable(normal(2, 2))
    serve = lambda x: tf.gather(table, tf.strings.to_hash_bucket_fast(tf.strings.split(x), 9).to_tensor()) @ w
    model = save(tmp_path, [table, w], serve, WORDS)
    assert_serves(model, [{"x": np.array(x, object)} for x in ([b"a b c", b"d"], [b"", b""])])
    (cluster,) = report(model, "--emit", "savedmodel")["clusters"]
    assert [value["type"] for value in cluster["arguments"] if not value["is_variable"]] == ["i64[?,?]"]


def test_branches_and_loops_with_strings_hold_clusters(tmp_path):
    w = tf.Variable(normal(3, 3))

    def step(i, x, log):
        x = tf.cond(i % 2 == 0, lambda: tf.tanh(x @ w), lambda: x @ w + tf.cast(tf.strings.length(log), tf.float32))
        return i + 1, x, log + tf.strings.as_string(tf.reduce_sum(tf.cast(x > 0, tf.int32)))

    def serve(x):
        return tf.while_loop(lambda i, *_: i < 3, step, (0, x, tf.constant("")))

    assert_serves(save(tmp_path, w, serve, ROWS), BATCHES)


def test_sizes_that_depend_on_data_cross_the_boundary(tmp_path):
    w = tf.Variable(normal(3, 3))

    def serve(x):
        kept = tf.boolean_mask(x @ w, x[:, 0] > 0)
        rounded = tf.strings.to_number(tf.strings.as_string(kept, precision=2))
        many = tf.tile(rounded, [tf.cast(tf.reduce_sum(tf.abs(x[:1])), tf.int32), 1])
        return kept, tf.reshape(many @ w, [-1, tf.shape(kept)[1], 1])

    assert_serves(save(tmp_path, w, serve, ROWS), [*BATCHES, {"x": -np.ones([2, 3], np.float32)}])


def test_bad_input_fails_and_writes_nothing(tmp_path):
    w = tf.Variable(normal(3, 3))

    def serve(x):
        tf.debugging.assert_less(x @ w, 50.0, "too large")
        y = tf.debugging.check_numerics(tf.sqrt(x + 9), "no root") @ w
        w.assign(w * 0.5)
        return y

    loaded = tf.saved_model.load(str(assert_serves(save(tmp_path, w, serve, ROWS), BATCHES)))
    before = loaded.state.numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        loaded.signatures["serving_default"](x=tf.constant(np.float32(1e4 * np.eye(3))))
    with pytest.raises(tf.errors.InvalidArgumentError, match="no root"):
        loaded.signatures["serving_default"](x=tf.constant([[-10.0, 0, 0]]))
    assert_close([loaded.state], [before])


def test_random_numbers_are_those_of_tensorflow(tmp_path):
    w, generator = tf.Variable(normal(3, 3)), tf.random.Generator.from_seed(1)

    def seeded(x):
        return (x + generator.normal(tf.shape(x))) @ w, tf.random.stateless_normal(tf.shape(x), [1, 2]) @ w

    assert_serves(save(tmp_path / "seeded", [w, generator], seeded, ROWS), BATCHES)
    call = in_python(served(save(tmp_path, w, lambda x: tf.random.uniform(tf.shape(x)) @ w, ROWS)))
    assert not np.allclose(call(BATCHES[0])["y0"], call(BATCHES[0])["y0"])


def test_an_empty_batch_is_reshaped_as_in_tensorflow(tmp_path):
    w = tf.Variable(normal(2, 2))
    serve = lambda x, y: tf.reshape(x + y, [tf.shape(x)[0], -1, 2]) @ w
    model = save(tmp_path, w, serve, *(tf.TensorSpec([None, None], name=name) for name in "xy"))
    assert_serves(model, [{"x": normal(*shape), "y": normal(1, shape[1])} for shape in [(3, 4), (0, 6), (2, 0)]])


def test_a_branch_need_not_suit_the_sizes_that_it_is_not_taken_for(tmp_path):
    w = tf.Variable(normal(6, 3))
    serve = lambda x: tf.cond(tf.shape(x)[0] % 2 == 0, lambda: tf.reshape(x, [-1, 6]) @ w, lambda: x @ w[:3])
    assert_serves(save(tmp_path, w, serve, ROWS), BATCHES)


def test_nan_is_not_lost(tmp_path):
    def serve(x):
        return tf.nn.relu(x), tf.reduce_max(x, 1), tf.minimum(1.0, x), tf.clip_by_value(x, 0, 1), tf.nn.softmax(x)

    assert_serves(save(tmp_path, [], serve, ROWS), [{"x": np.float32([[1, np.nan, -1], [np.nan, 2, 3], [4, 5, 6]])}])


def test_an_unknown_rank_stays_on_the_host_until_it_is_known(tmp_path):
    w = tf.Variable(normal(3, 3))
    model = save(tmp_path, w, lambda x: tf.reshape(tf.exp(x), [-1, 3]) @ w, tf.TensorSpec(None, name="x"))
    assert_serves(model, [{"x": normal(3)}, {"x": normal(2, 2, 3)}])
    assert "unknown rank" in reasons(model, "--emit", "savedmodel")["tf.Exp"]
    product = lambda x: tf.raw_ops.MatMul(a=x, b=w)
    assert_serves(save(tmp_path / "product", w, product, tf.TensorSpec(None, name="x")), BATCHES)


def test_a_compiled_function_stays_in_one_piece(tmp_path):
    w = tf.Variable(normal(3, 3))
    inner = tf.function(lambda x: x @ w + tf.random.stateless_uniform(tf.shape(x), [1, 2]), jit_compile=True)
    assert_serves(save(tmp_path, w, lambda x: tf.strings.as_string(inner(x), precision=2), ROWS), BATCHES[:2])


def test_a_custom_op_stays_as_it_was_saved(tmp_path):
    """An op of TensorFlow's goes by another name while the model is compiled, as if a library had registered it."""
    w = tf.Variable(normal(3, 4))

    def serve(x):
        values, positions = tf.math.top_k(x @ w, 2, sorted=True)
        return (values * tf.cast(positions, tf.float32)) @ w[:2]

    model = save(tmp_path, w, serve, ROWS)
    expected = in_python(model)(BATCHES[0])

    def rename(folder, old, new):
        (folder / "saved_model.pb").write_bytes((folder / "saved_model.pb").read_bytes().replace(old, new))

    rename(model, b"TopKV2", b"Ours42")
    assert reasons(model)["tf.Ours42"] == "it is a custom op"
    out = served(model)
    assert sum(node.op == "XlaCallModule" for node in nodes(out)) == 2
    rename(out, b"Ours42", b"TopKV2")
    assert_same(in_python(out)(BATCHES[0]), expected)


@pytest.mark.parametrize("resources", [False, True], ids=["references", "resources"])
@pytest.mark.parametrize("v2_control_flow", [False, True], ids=["switches", "functions"])
def test_a_tf1_model(tmp_path, resources, v2_control_flow):
    (tmp_path / "words.txt").write_text("red\ngreen\n")
    (v1.enable_control_flow_v2 if v2_control_flow else v1.disable_control_flow_v2)()
    with tf.Graph().as_default(), v1.Session() as session:
        words, x = v1.placeholder(tf.string, [None], "words"), v1.placeholder(tf.float32, [None, 3], "x")
        w = v1.get_variable("w", initializer=normal(3, 3), use_resource=resources)
        calls = v1.get_variable("calls", initializer=0.0, use_resource=resources)
        table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1), 2
        )
        hidden = (x + tf.one_hot(table.lookup(words), 3)) @ tf.constant(normal(3, 600)) @ tf.constant(normal(600, 3))
        _, y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y @ w)), (0, hidden / 100))
        y = tf.identity(tf.cond(tf.reduce_sum(x) > 0, lambda: y @ w, lambda: -y), "scores")
        best, positions = tf.math.top_k(y, 2)
        outputs = {"y": y, "best": best, "positions": positions, "calls": tf.identity(calls.assign_add(1))}
        describe = v1.saved_model.predict_signature_def
        signatures = {
            "serving_default": describe({"x": x, "words": words}, outputs),
            "tail": describe({"h": hidden, "x": x}, {"y": y}),
        }
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, assets, main_op=v1.tables_initializer())
        builder.save()
    v1.enable_control_flow_v2()

    model = tmp_path / "model"
    feeds = [
        {"x": sign * np.abs(normal(size, 3)), "words": np.array([b"green"] * size, object)}
        for size, sign in [(2, 1), (3, -1)]
    ]
    # The products before `hidden` stay in the graph, for the signature that feeds their result. Nothing runs them.
    out = assert_serves(model, feeds, left=["MatMul"])
    assert sum(node.op == "MatMul" for node in nodes(out)) == 2
    tail = {"h": normal(2, 3), "x": np.abs(normal(2, 3))}
    assert_same(in_python(out, "tail")(tail), in_python(model, "tail")(tail))
    assert sum(node.ByteSize() > 7000 for node in nodes(out) if node.op == "Const") == 2
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], str(out))
        scores = session.run("scores:0", {f"{name}:0": x for name, x in feeds[0].items()})
    assert_close([scores], [in_python(model)(feeds[0])["y"]])


def test_a_tf1_model_keeps_its_training_op(tmp_path):
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder(tf.float32, [None, 3]), v1.get_variable("w", initializer=normal(3, 3))
        y = tf.cond(v1.placeholder_with_default(False, []), lambda: tf.nn.dropout(x, 0.5), lambda: x) @ w
        v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y), name="train")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    v1.enable_control_flow_v2()
    assert "train" in {node.name for node in nodes(assert_serves(tmp_path / "model", BATCHES, left=["MatMul"]))}


@pytest.fixture
def classifier(tmp_path):
    return shutil.copytree(ROOT / "examples/classifier", tmp_path / "model")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_unknown_fields_and_other_files_survive(classifier):
    unknown = b"\xfa\x3f\x06future"
    saved = SavedModel.FromString((classifier / "saved_model.pb").read_bytes())
    meta = saved.meta_graphs[0]
    for message in saved, meta, meta.graph_def, meta.graph_def.node[0], meta.object_graph_def:
        message.MergeFromString(unknown)
    (classifier / "saved_model.pb").write_bytes(saved.SerializeToString())
    (classifier / "assets.extra/inner").mkdir(parents=True)
    (classifier / "assets.extra/inner/warmup").write_text("requests")
    out = served(classifier)
    assert (out / "saved_model.pb").read_bytes().count(unknown) == 5
    assert (out / "assets.extra/inner/warmup").read_text() == "requests"


def test_a_model_in_text_gives_the_same(classifier):
    features = {"features": normal(2, 4)}
    expected = in_python(classifier)(features)
    saved = SavedModel.FromString((classifier / "saved_model.pb").read_bytes())
    (classifier / "saved_model.pbtxt").write_text(text_format.MessageToString(saved))
    (classifier / "saved_model.pb").unlink()
    assert_same(in_python(served(classifier))(features), expected)


def test_only_earlier_output_is_replaced(classifier, tmp_path):
    compile_to = lambda source, out: ("compile", source, "--emit", "savedmodel", "-o", out)
    original, other = contents(classifier), shutil.copytree(classifier, tmp_path / "other")
    for taken in classifier, other:
        assert "in the way" in refusal(*compile_to(classifier, taken))
        assert contents(taken) == original

    (classifier / "assets").mkdir(exist_ok=True)
    (classifier / "assets/old").write_text("old")
    out = served(classifier)
    first = contents(out)
    assert "part of the input" in refusal(*compile_to(out, out)) and contents(out) == first
    (classifier / "assets/old").unlink()
    (out / "notes").write_text("mine")
    assert sorted(path.name for path in served(classifier).iterdir()) == [
        "manifest.json",
        "notes",
        "saved_model.pb",
        "variables",
    ]

    shutil.rmtree(out / "variables")
    (out / "variables").symlink_to(other / "variables")
    assert "in the way" in refusal(*compile_to(classifier, out)) and contents(other) == original
    (out / "variables").unlink()
    bridge("compile", classifier, "-o", out)
    assert not (out / "saved_model.pb").exists()


def test_what_cannot_be_served_is_refused(classifier, tmp_path):
    flags = "--emit", "savedmodel", "-o", tmp_path / "out"
    assert "is no SavedModel" in refusal("compile", ROOT / "examples/training_step.mlir", *flags)
    done = start("compile", classifier, *flags, "--output", "label")
    assert done.returncode == 2 and b"--output does not go with" in done.stderr
    data = classifier / "variables/variables.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:100])
    assert "cut short" in refusal("compile", classifier, *flags)
    shutil.rmtree(classifier / "variables")
    assert "variables is missing" in refusal("compile", classifier, *flags)
    assert not (tmp_path / "out").exists()


def test_a_host_program_is_split_too(tmp_path):
    model, feed = text_model(tmp_path), {"x": np.array([b"blue", b"grey"], object)}
    host = hosts.compiled(model)
    assert_same(host.run(["y0", "y1"], feed), in_python(model)(feed))
    assert "stablehlo.dot_general" in host.program()
    assert reasons(model).keys() == {"tf.HashTableV2", "tf.LookupTableFindV2", "tf.AsString"}
    assert "string" in reasons(model)["tf.AsString"]
    assert "tf.AsString" in bridge("explain", model) and "tf.AsString" in bridge("explain", model, "--html")


def test_a_host_program_keeps_assertions_and_what_xla_launch_cannot_run(tmp_path):
    w = tf.Variable(normal(3, 3))

    def serve(x):
        tf.debugging.assert_less(x, 9.0, "too large")
        return tf.image.resize((x @ w)[None, :, :, None], [4, 3], "bicubic")[0, :, :, 0] @ w

    model = save(tmp_path, w, serve, tf.TensorSpec([2, 3], name="x"))
    host = hosts.compiled(model)
    assert len(host.manifest["clusters"]) == 2 and "XlaLaunch" in reasons(model)["tf.ResizeBicubic"]
    assert_same(host.run(["y0"], BATCHES[0]), in_python(model)(BATCHES[0]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        host.run(["y0"], {"x": np.full([2, 3], 10, np.float32)})


def test_lower_gives_the_flags_for_the_numeric_part(tmp_path):
    model = text_model(tmp_path)
    flags = shlex.split(re.search("numeric part alone, pass (.*)", refusal("lower", model))[1])
    scores = np.asarray(in_python(model)({"x": np.array([b"blue", b"grey"], object)})["y0"])
    assert_close(run(bridge("lower", model, *flags), np.int64([2, 3])), [scores.argmax(1), scores])


def test_the_cut_leaves_weights_inside(tmp_path):
    w = tf.Variable(normal(3, 3))

    def serve(x):
        scaled = w * 2
        return tf.strings.to_number(tf.strings.as_string(x @ scaled)) @ scaled @ w

    flags = shlex.split(re.search("alone, pass (.*)", refusal("lower", save(tmp_path, w, serve, ROWS)))[1])
    assert flags == ["--input", "StringToNumber:0=f32[?,3]", "--output", "y0"]


def test_a_graph_with_nothing_for_a_cluster_names_its_input(tmp_path):
    model = save(tmp_path, [], tf.linalg.eigvalsh, tf.TensorSpec([None, None], name="x"))
    assert "--input 'x=[N,?]'" in refusal("compile", model, "-o", tmp_path / "out")
    done = start("compile", model, "--emit", "savedmodel", "-o", tmp_path / "out")
    assert done.returncode == 0 and b"stays as it is" in done.stderr
    assert_same(*(in_python(path)({"x": normal(3, 3)}) for path in (tmp_path / "out", model)))
