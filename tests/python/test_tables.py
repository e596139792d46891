"""Tables of numbers become constants of a device program, unless something writes them after loading."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from graphs import v1, v1_session
from harness import assert_close, bridge, lowered, refusal
from open_sizes import run
from tensorflow.lookup import KeyValueTensorInitializer, StaticHashTable, TextFileIndex, TextFileInitializer
from tensorflow.lookup.experimental import DenseHashTable, MutableHashTable

KEYS = np.int64([12, -7, 2**63 - 1, 0, 3, -(2**63)])
IDS = np.int64([[3, 12, 5], [-7, 0, 1], [2**63 - 1, -(2**63), -1], [-2, 3, 2]])
SPEC = tf.TensorSpec([None, 3], tf.int64, "ids")


def saved(folder, state, serve, **other_signatures):
    module = tf.Module()
    module.state = state
    functions = {"serving_default": serve} | other_signatures
    signatures = {key: tf.function(f, autograph=False).get_concrete_function(SPEC) for key, f in functions.items()}
    tf.saved_model.save(module, str(folder / "m"), signatures)
    return folder / "m"


def assert_serves_alike(model, ids=IDS):
    original = tf.saved_model.load(str(model))
    expected = tf.nest.flatten(original.signatures["serving_default"](tf.constant(ids)))
    for flags in [], ["--input", f"ids=[{len(ids)},3]"]:
        assert_close(run(bridge("lower", model, *flags), ids), expected)


def filled(table, values):
    table.insert(KEYS, values)
    table.remove(KEYS[:1])
    return table


def from_file(folder, text, *columns, **options):
    (folder / "pairs.txt").write_bytes(text)
    return StaticHashTable(TextFileInitializer(str(folder / "pairs.txt"), *columns, **options), 9)


PAIRS = b"12,7,0.5\r\n -7 ,+8,1e3\r\n3,-9,-2"
TABLES = {
    "constants": lambda _: StaticHashTable(KeyValueTensorInitializer(KEYS, np.arange(6.0)), -1),
    "one_value": lambda _: StaticHashTable(KeyValueTensorInitializer(KEYS, np.ones(6, np.int64)), 0),
    "anonymous": lambda _: StaticHashTable(
        KeyValueTensorInitializer(KEYS, KEYS[::-1]), 0, experimental_is_anonymous=True
    ),
    "lines": lambda folder: from_file(
        folder,
        b"3\n12\n5\n",
        tf.int64,
        TextFileIndex.WHOLE_LINE,
        tf.int64,
        TextFileIndex.LINE_NUMBER,
        value_index_offset=4,
    ),
    "columns": lambda folder: from_file(folder, PAIRS, tf.int64, 0, tf.float32, 2, delimiter=","),
    "first_lines": lambda folder: from_file(folder, PAIRS, tf.int64, 0, tf.int32, 1, 2, ",", value_index_offset=4),
    "mutable": lambda _: filled(MutableHashTable(tf.int64, tf.float32, 0.5), np.arange(6, dtype=np.float32)),
    "empty": lambda _: MutableHashTable(tf.int64, tf.int64, [1, 2]),
    "rows": lambda _: filled(MutableHashTable(tf.int64, tf.int64, [1, 2]), np.arange(12).reshape(6, 2)),
    "dense": lambda _: filled(DenseHashTable(tf.int64, tf.float32, [1.0, 2.0], 98, 99, 16), tf.random.normal([6, 2])),
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_of_tf2(tmp_path, kind):
    table = TABLES[kind](tmp_path)
    assert_serves_alike(
        saved(tmp_path, table, lambda ids: (table.lookup(ids[:, 0] if kind == "dense" else ids), table.size()))
    )


def test_many_keys_in_a_loop_and_a_branch(tmp_path):
    keys = np.unique(np.random.default_rng(0).integers(-(2**31), 2**31, 5000, np.int32))
    tables = [StaticHashTable(KeyValueTensorInitializer(keys, np.roll(keys, by)), 0) for by in (1, 7)]

    def serve(ids):
        step = lambda i, x: (i + 1, tf.cond(i % 2 == 0, lambda: tables[0].lookup(x), lambda: tables[1].lookup(x)))
        return tf.while_loop(lambda i, _: i < 3, step, (0, tf.cast(ids, tf.int32)))[1]

    assert_serves_alike(saved(tmp_path, tables, serve), np.int64([keys, keys + 1, keys[::-1]]).T)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_oov_indices": 3, "mask_token": 0},
        {"invert": True},
        {"output_mode": "multi_hot"},
        {"output_mode": "count"},
    ],
    ids=str,
)
@pytest.mark.parametrize("source", ["list", "file", "adapted"])
def test_integer_lookup(tmp_path, source, options):
    (tmp_path / "ids.txt").write_text("12\n3\n-7\n")
    vocabulary = {"list": [12, 3, -7], "file": str(tmp_path / "ids.txt"), "adapted": None}[source]
    layer = keras.layers.IntegerLookup(vocabulary=vocabulary, **options)
    if source == "adapted":
        layer.adapt(np.int64([12, 3, 3, -7]))
    assert_serves_alike(saved(tmp_path, [layer, layer.lookup_table], lambda ids: layer(ids)))


@pytest.mark.parametrize("mode", ["one_hot", "multi_hot", "count"])
def test_category_encoding_of_a_lookup(tmp_path, mode):
    ids = keras.Input((3,), dtype="int64", name="ids")
    codes = keras.layers.CategoryEncoding(4, mode)(keras.layers.IntegerLookup(vocabulary=[12, 3, -7])(ids))
    keras.Model(ids, codes).export(str(tmp_path / "m"), verbose=False)
    assert_serves_alike(tmp_path / "m")


def test_the_table_of_a_plain_graph():
    with v1_session() as session:
        table = v1.lookup.StaticHashTable(KeyValueTensorInitializer(tf.range(6, dtype=tf.int64) * 3, KEYS), -1)
        ids = v1.placeholder(tf.int64, IDS.shape, "ids")
        with tf.control_dependencies([table.initializer]):
            found = tf.identity(table.lookup(ids), "found")
        program = lowered(session.graph_def.SerializeToString(), "--output", "found")
        assert_close(run(program, IDS), [session.run(found, {ids: IDS})])


def test_a_table_that_is_written_is_refused_by_name(tmp_path):
    table = filled(MutableHashTable(tf.int64, tf.int64, 0, name="counts"), KEYS)

    def learn(ids):
        table.insert(ids, ids)
        return table.size()

    model = saved(tmp_path, table, lambda ids: table.lookup(ids), learn=learn)
    assert "which the signature 'learn' writes" in refusal("lower", model)
    assert "tf.LookupTableInsertV2" in (message := refusal("lower", model, "--signature", "learn"))
    assert "writes the table '" in message


def test_a_choice_between_tables_is_refused(tmp_path):
    tables = [StaticHashTable(KeyValueTensorInitializer(KEYS, KEYS // by), 0) for by in (2, 3)]

    def serve(ids):
        handle = tf.cond(ids[0, 0] > 0, lambda: tables[0].resource_handle, lambda: tables[1].resource_handle)
        return tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=ids, default_value=np.int64(0))

    assert "chooses at run time" in refusal("lower", saved(tmp_path, tables, serve))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"3\nx\n", "in line 2 of the asset 'pairs.txt'"),
        (b"3\n\n4", "in line 2"),
        (b"3\n3\n", "the key 3 two different values"),
    ],
)
def test_a_file_that_tensorflow_rejects(tmp_path, text, cause):
    table = TABLES["lines"](tmp_path)
    model = saved(tmp_path, table, lambda ids: table.lookup(ids))
    (model / "assets/pairs.txt").write_bytes(text)
    assert cause in refusal("lower", model)
    with pytest.raises(tf.errors.OpError):
        tf.saved_model.load(str(model))
