"""A program starts from the state that loading its model gives: the checkpoint, then the init op, with its assets."""

import shutil
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from graphs import normal, read_safetensors, save, save_v1, v1, v1_session, write
from harness import BRIDGE, ROOT, assert_close, bridge, execute, refusal, start
from hosts import Host, assert_runs_alike, assert_same, compiled, loaded, port_names
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.training.saving.saveable_object_util import ResourceVariableSaveable
from test_graph_export import on_cpu
from test_manual import blocks

X = normal(3)
SPEC = tf.TensorSpec([3], name="x")
WORDS = {"words": np.array([b"b", b"zebra", b"a"], object)}
WORDS_SPEC = tf.TensorSpec([3], tf.string, "words")
doubled = tf.function(lambda x: 2 * x, jit_compile=True)


def save_with_init_op(session, path, inputs, outputs, init_op, form="main_op", **options):
    builder = v1.saved_model.Builder(str(path))
    signatures = {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)}
    builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=init_op, **options)
    builder.save()
    # Other versions of TensorFlow write the same op under these keys.
    saved = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    meta = saved.meta_graphs[0]
    if form != "main_op":
        del meta.collection_def["saved_model_main_op"]
    if form == "legacy_init_op":
        meta.collection_def[form].node_list.value.append(init_op.name)
    if form == "__saved_model_init_op":
        meta.signature_def[form].outputs[form].name = init_op.name
    write(path / "saved_model.pb", saved)
    return path


@pytest.mark.parametrize("form", ["main_op", "legacy_init_op", "__saved_model_init_op"])
@pytest.mark.parametrize("resource", [False, True])
def test_the_init_op_runs_after_the_restore(tmp_path, form, resource):
    with v1_session() as session:
        weight, average, calls = (
            v1.Variable(normal(3, seed=i), name=n, use_resource=resource) for i, n in enumerate("wac")
        )
        local = v1.Variable(tf.fill([3], 7.0), name="l", collections=["local_variables"], use_resource=resource)
        x = v1.placeholder(tf.float32, [3])
        y = x * weight + v1.assign_add(calls, x) + v1.assign_add(local, x)
        grown = v1.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), (0, average + 0))[1]
        init_op = tf.group(v1.assign(weight, doubled(grown)), v1.assign_add(calls, [1.0, 2, 3]), local.initializer)
        session.run(v1.global_variables_initializer())
        model = save_with_init_op(session, tmp_path / "m", {"x": x}, {"y": y}, init_op, form)
    bridge("lower", model, "-o", tmp_path / "p.mlir")
    saved = read_safetensors(tmp_path / "p.variables.safetensors")
    with loaded(model) as original:
        assert_close(
            execute((tmp_path / "p.mlir").read_text(), X, saved["c"], saved["l"])[:1], [original({"x": X})["y"]]
        )
    assert_runs_alike(compiled(model), model, {"x": X}, {"x": -2 * X})


def test_what_the_init_op_reads_from_an_asset_is_left_to_the_host(tmp_path):
    (tmp_path / "gain").write_text("2.5")
    with v1_session() as session:
        path, gain, x = (
            tf.constant(str(tmp_path / "gain")),
            v1.Variable(1.0, name="gain"),
            v1.placeholder(tf.float32, [3]),
        )
        init_op = tf.group(gain.assign(gain + tf.strings.to_number(tf.io.read_file(path))))
        session.run(v1.global_variables_initializer())
        model = save_with_init_op(session, tmp_path / "m", {"x": x}, {"y": x * gain}, init_op, assets_collection=[path])
    (tmp_path / "gain").unlink()
    assert "loading the model sets the variable 'gain'" in refusal("lower", model)
    assert port_names(bridge("lower", model, "--variables-as-parameters")) == [["x", "gain"], ["y"]]
    assert_runs_alike(compiled(model), model, {"x": X})


def test_a_random_initial_value_is_drawn_once(tmp_path):
    with v1_session() as session:
        noise, x = v1.Variable(tf.zeros([3]), name="noise"), v1.placeholder(tf.float32, [3])
        session.run(v1.global_variables_initializer())
        init_op = tf.group(noise.assign(tf.random.uniform([3], 1, 2)))
        host = compiled(save_with_init_op(session, tmp_path / "m", {"x": x}, {"y": x + noise}, init_op))
    first, second = (host.run(["y"], {"x": X}) for _ in range(2))
    assert_same(first, second)
    assert all(first["y"] - X > 0.99)


def vocabulary(folder):
    (folder / "my words.txt").write_text("a\nb\nc\n")
    return str(folder / "my words.txt")


def from_file(folder):
    whole, number = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
    return tf.lookup.TextFileInitializer(vocabulary(folder), tf.string, whole, tf.int64, number)


def from_pairs():
    return tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([5, 6]))


def from_dataset():
    pairs = tf.data.Dataset.from_tensor_slices((["A", "B"], np.int64([5, 6])))
    return tf.data.experimental.DatasetInitializer(pairs.map(lambda key, value: (tf.strings.lower(key), value)))


def filled(table, values=(1, 2)):
    table.insert(tf.constant(["a", "b"]), np.int64(values))
    return table


TABLES = {
    "static": lambda _: tf.lookup.StaticHashTable(from_pairs(), -1),
    "file": lambda folder: tf.lookup.StaticHashTable(from_file(folder), -1),
    "buckets": lambda folder: tf.lookup.StaticVocabularyTable(from_file(folder), 2),
    "mutable": lambda _: filled(tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)),
    "rows": lambda _: filled(tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, [0, 0]), [[1, 2], [3, 4]]),
    "dense": lambda _: filled(tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, 0, "", "$", 8)),
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_of_tf2(tmp_path, kind):
    table, unused = TABLES[kind](tmp_path), TABLES["mutable"](tmp_path)
    model = save(tmp_path / "m", [table, unused], lambda words: {"y": doubled(table.lookup(words))}, WORDS_SPEC)
    assert_runs_alike(compiled(model), model, WORDS)


def test_an_anonymous_table(tmp_path):
    table = tf.lookup.StaticHashTable(from_pairs(), -1, experimental_is_anonymous=True)
    model = save(tmp_path / "m", table, lambda words: {"y": doubled(table.lookup(words))}, WORDS_SPEC)
    assert_same(compiled(model).run(["y"], WORDS), {"y": np.int64([12, -2, 10])})


def test_a_table_that_the_signature_updates(tmp_path):
    table, calls = TABLES["mutable"](tmp_path), tf.Variable(np.int64(3))

    def serve(words):
        table.insert(words, doubled(table.lookup(words)) + calls.assign_add(1))
        return {"y": table.lookup(words), "size": table.size()}

    model = save(tmp_path / "m", [table, calls], serve, WORDS_SPEC)
    assert_runs_alike(compiled(model), model, WORDS, WORDS)


def test_tables_of_tf1(tmp_path):
    with v1_session() as session:
        words, offset = v1.placeholder(tf.string, [3], "words"), v1.Variable(np.int64([5, 9]), use_resource=False)
        from_variable = tf.lookup.KeyValueTensorInitializer(["a", "b"], offset)
        tables = [
            v1.lookup.StaticHashTable(source, -1) for source in (from_file(tmp_path), from_variable, from_dataset())
        ]
        counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        y = doubled(tf.stack([table.lookup(words) for table in [*tables, counts]]) + offset[0])
        session.run([v1.assign(offset, [7, 8]), counts.insert(tf.constant(["zebra"]), np.int64([4]))])
        assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        init_op = v1.tables_initializer()
        model = save_with_init_op(
            session, tmp_path / "m", {"words": words}, {"y": y}, init_op, assets_collection=assets
        )
    (tmp_path / "my words.txt").unlink()
    assert_runs_alike(compiled(model), model, WORDS)


def test_the_table_of_a_plain_graph(tmp_path):
    with v1_session() as session:
        ids = v1.lookup.StaticHashTable(from_pairs(), -1).lookup(v1.placeholder(tf.string, [3], "words"))
        tf.identity(doubled(ids), "y")
        graph = write(tmp_path / "graph.pb", session.graph.as_graph_def())
    host = compiled(graph, "--output=y")
    assert_same(host.run(["y"], WORDS), {"y": np.int64([12, -2, 10])})
    assert b"its node 'initialize'" in start("cluster", graph, "--output=y", "--emit=graphdef").stderr


@pytest.mark.parametrize("resource", [False, True])
def test_a_table_on_the_host_of_a_tpu(tmp_path, resource):
    without_tpu = v1.ConfigProto(graph_options=v1.GraphOptions(place_pruned_graph=True))
    with tf.Graph().as_default(), v1.Session(config=without_tpu) as session:
        words, offset = v1.placeholder(tf.string, [3]), v1.Variable(np.int64(1), name="offset", use_resource=resource)
        ids = v1.lookup.StaticHashTable(from_pairs(), -1).lookup(words) + offset
        (y,) = v1.tpu.rewrite(lambda x: 2 * x, [tf.cast(ids, tf.float32)])
        session.run(offset.initializer)
        init_op = tf.group(v1.tables_initializer(), v1.assign_add(offset, 9))
        model = save_with_init_op(session, tmp_path / "m", {"words": words}, {"y": y}, init_op)
    bridge("compile", model, "-o", tmp_path / "out")
    graph = v1.GraphDef.FromString((tmp_path / "out/host.pb").read_bytes())
    (program,) = (tmp_path / "out").glob("*.stablehlo.mlir")
    with v1_session():
        write(tmp_path / "out/host.pb", on_cpu(graph, program.read_text()))
    assert_same(Host(tmp_path / "out").run(["y"], WORDS), {"y": np.float32([32, 18, 30])})


def test_tables_with_the_handles_of_tensorflow_1_0(tmp_path):
    with v1_session() as session:
        words, table = v1.placeholder(tf.string, [3]), tf.raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
        ids = tf.raw_ops.LookupTableFind(table_handle=table, keys=words, default_value=np.int64(-1))
        init_op = tf.raw_ops.InitializeTable(table_handle=table, keys=["a", "b"], values=np.int64([5, 6]))
        outputs = {"y": doubled(ids)}
        model = save_with_init_op(session, tmp_path / "m", {"words": words}, outputs, init_op, "legacy_init_op")
    assert_runs_alike(compiled(model), model, WORDS)


class Filled(tf.saved_model.experimental.TrackableResource):
    """A variable that no checkpoint holds."""

    def _create_resource(self):
        return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[3], shared_name="filled")

    def _initialize(self):
        return tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=tf.cumsum(X))


def test_an_initializer_of_tf2_that_sets_a_variable(tmp_path):
    resource = Filled()
    handle = resource.resource_handle
    read = lambda: tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    model = save(tmp_path / "m", resource, lambda x: {"y": x * read()}, SPEC)
    assert_close(execute(bridge("lower", model), X), [X * np.cumsum(X)])
    assert_runs_alike(compiled(model), model, {"x": X})


def test_a_model_that_wraps_a_loaded_one(tmp_path):
    tables, weight = [TABLES[kind](tmp_path) for kind in ("file", "mutable")], tf.Variable(np.int64(3))
    look_up = lambda words: {"y": tables[0].lookup(words) + weight * tables[1].lookup(words)}
    inner = tf.saved_model.load(save(tmp_path / "inner", [tables, weight], look_up, WORDS_SPEC))
    serve = lambda words: {"y": doubled(inner.signatures["serving_default"](words=words)["y"])}
    model = save(tmp_path / "m", inner, serve, WORDS_SPEC)
    assert_runs_alike(compiled(model), model, WORDS)


def test_a_keras_model_with_a_vocabulary(tmp_path):
    words = keras.Input((), 3, "string", name="words")
    ids = keras.layers.StringLookup(vocabulary=vocabulary(tmp_path))(words)
    more = keras.layers.StringLookup(vocabulary=["zebra"])(words)
    network = keras.Model(words, keras.layers.Dense(2)(keras.layers.Embedding(5, 4)(ids + more)))
    archive = keras.export.ExportArchive()
    archive.track(network)
    archive.add_endpoint("serve", lambda words: {"y": doubled(network(words))}, [WORDS_SPEC])
    archive.write_out(str(tmp_path / "m"), verbose=False)
    assert_runs_alike(compiled(tmp_path / "m"), tmp_path / "m", WORDS)


def test_a_custom_saver(tmp_path):
    class Doubling(ResourceVariableSaveable):
        def restore(self, tensors, shapes):
            return super().restore([2 * tensors[0]], shapes)

    with v1_session() as session:
        weight, x = v1.Variable(normal(3), name="w"), v1.placeholder(tf.float32, [3])
        session.run(weight.initializer)
        saver = v1.train.Saver([Doubling(weight, "", "w")])
        custom = save_with_init_op(session, tmp_path / "c", {"x": x}, {"y": x * weight}, tf.no_op(), saver=saver)
    assert_close(execute(bridge("lower", custom), X), [2 * X * normal(3)])


def test_variables_of_strings_and_assets_in_a_signature(tmp_path):
    labels, asset = tf.Variable(["", "cat", "dog" * 50]), tf.saved_model.Asset(vocabulary(tmp_path))
    serve = lambda x: {"label": tf.gather(labels, tf.argsort(doubled(x))), "text": tf.io.read_file(asset)}
    model = save(tmp_path / "m", [labels, asset], serve, SPEC)
    assert_runs_alike(compiled(model), model, {"x": X})
    (tmp_path / "imported.mlir").write_text(bridge("import", model))
    assert_runs_alike(compiled(tmp_path / "imported.mlir"), model, {"x": X})


def test_the_folder_holds_its_assets(tmp_path):
    table = TABLES["file"](tmp_path)
    model = save(tmp_path / "m", table, lambda words: {"y": doubled(table.lookup(words))}, WORDS_SPEC)
    (tmp_path / "imported.mlir").write_text(bridge("import", model))
    expected = {"y": np.int64([2, -2, 0])}
    assert_same(compiled(tmp_path / "imported.mlir").run(["y"], WORDS), expected)

    moved = shutil.move(compiled(model).folder, tmp_path / "moved")
    shutil.rmtree(model / "assets")
    manual = {}
    exec(blocks(ROOT / "docs/models.md", "python")[-1][1], manual)
    assert_same(manual["start"](moved).run({"y": "y:0"}, {"words:0": WORDS["words"]}), expected)
    assert "assets/my words.txt" in refusal("compile", model, "-o", tmp_path / "out")

    saved = saved_model_pb2.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    saved.meta_graphs[0].asset_file_def[0].filename = "../../my words.txt"
    assert "outside its folder" in refusal("compile", write(model / "saved_model.pb", saved), "-o", tmp_path / "out")


def test_a_variable_of_open_shape_is_not_its_saved_shape(tmp_path):
    held = tf.Variable([1.0, 2.0], shape=[None], name="held")

    def and_back(x):
        held.assign(x)
        size = tf.size(held)
        held.assign(x[:2])
        return {"y": size}

    def grow(x):
        size = tf.size(held)
        held.assign(tf.concat([held, x], 0))
        return {"y": size}

    def keep(x):
        return {"y": tf.reduce_sum(held.assign(held * x[0]))}

    for serve in (and_back, keep):
        model = save(tmp_path / "m", held, serve, SPEC)
        (tmp_path / "imported.mlir").write_text(bridge("import", model))
        assert_runs_alike(compiled(model), model, {"x": X}, {"x": X})
        host = compiled(tmp_path / "imported.mlir")
        host.assign({"held": np.float32([1, 2])})
        assert_runs_alike(host, model, {"x": X}, {"x": X})
    for serve in (grow, lambda x: {"y": doubled(grow(x)["y"])}):
        model = save(tmp_path / "m", held, serve, SPEC)
        assert_runs_alike(compiled(model), model, {"x": X}, {"x": X}, {"x": X})


def test_variables_without_a_checkpoint(tmp_path):
    with v1_session() as session:
        x, weight, total = (
            v1.placeholder(tf.float32, [3], "x"),
            v1.Variable(X, name="w"),
            v1.Variable(X, name="t", use_resource=False),
        )
        y = tf.identity(v1.assign_add(total, x * weight), "y")
        graph = write(tmp_path / "graph.pb", session.graph.as_graph_def())
        session.run(v1.global_variables_initializer())
        model = save_v1(session, tmp_path / "m", {"x": x}, {"y": y})
    shutil.rmtree(model / "variables")
    assert b"no checkpoint, so these variables have no saved value: t, w" in start("lower", model).stderr
    for source in (graph, model):
        host = compiled(source, "--output=y")
        assert port_names(host.program()) == port_names(bridge("lower", source, "--output=y"))
        host.assign({"w": np.float32([1, 2, 3]), "t": np.float32([0, 0, 1])})
        for runs in (1, 2):
            assert_same(host.run(["y"], {"x": X}), {"y": runs * X * np.float32([1, 2, 3]) + np.float32([0, 0, 1])})


@pytest.mark.parametrize("sharded", [False, True])
def test_a_checkpoint_of_the_old_format(tmp_path, sharded):
    with v1_session() as session:
        tf.multiply(v1.placeholder(tf.float32, [3]), v1.Variable(X, use_resource=False), "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=1, sharded=sharded).save(session, str(tmp_path / "model"))
    assert "old V1 format" in refusal("lower", tmp_path / "model.meta", "--output=y")


def test_a_variable_that_outgrows_its_saved_shape_on_the_host(tmp_path):
    log = tf.Variable(tf.zeros([0, 3]), shape=[None, 3], name="log")

    def serve(x):
        log.assign(tf.concat([log, [doubled(x)]], 0))
        return {"rows": tf.shape(log)[0], "mean": tf.reduce_mean(log, 0)}

    model = save(tmp_path / "m", log, serve, SPEC)
    assert_runs_alike(compiled(model), model, {"x": X}, {"x": 3 * X}, {"x": -X})


def test_a_host_program_checks_the_saved_shape_that_it_relies_on(tmp_path):
    held = tf.Variable([1.0, 2.0], shape=[None], name="held")
    model = save(tmp_path / "m", held, lambda x: {"y": x * tf.cast(tf.size(held), tf.float32)}, SPEC)
    host = compiled(model, "--variables-as-parameters")
    assert_runs_alike(host, model, {"x": X})
    host.assign({"held": X})
    with pytest.raises(tf.errors.InvalidArgumentError, match="held/saved_shape"):
        host.run(["y"], {"x": X})


@pytest.mark.parametrize("kept", [0, 1], ids=["cut", "rewritten"])
def test_a_checkpoint_that_changes_under_the_command(tmp_path, kept):
    weight = tf.Variable(normal(1 << 20))
    model = save(tmp_path / "m", weight, lambda: {"y": weight + 0})
    (shard,) = model.glob("variables/*.data-*")
    with subprocess.Popen([BRIDGE, "lower", model], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as command:
        # It now waits for the pipe, with most of the weights unwritten.
        command.stdout.read(1)
        shard.write_bytes(bytes(kept * shard.stat().st_size))
        said = command.communicate()[1]
    assert command.returncode == 1
    assert f"{shard} changed while it was in use" in said.decode()
