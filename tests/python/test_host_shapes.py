"""Phase 1 knows as much of the results of host ops as TensorFlow does, from a graph that notes no shapes."""

import pytest
import tensorflow as tf
from graphs import inferred_shapes, v1
from tensorflow.core.protobuf.tpu.tpu_embedding_configuration_pb2 import TPUEmbeddingConfiguration
from tensorflow.python.tpu.ops import gen_xla_ops as sparse_core

raw, io, image, lookup = tf.raw_ops, tf.io, tf.image, tf.lookup
floats = lambda *shape: v1.placeholder(tf.float32, shape)
ints = lambda *shape: v1.placeholder(tf.int32, shape)
longs = lambda *shape: v1.placeholder(tf.int64, shape)
texts = lambda *shape: v1.placeholder(tf.string, shape)
images = lambda: floats(2, 9, 12, 3)
sparse = lambda *shape: tf.SparseTensor(longs(None, len(shape)), floats(None), tf.constant(shape, tf.int64))
FEATURES = {"a": io.FixedLenFeature([2, 3], tf.float32), "b": io.FixedLenFeature([], tf.int64)}
STEPS = {"c": io.FixedLenSequenceFeature([4], tf.float32)}
CHIP = dict(num_replica=3, table_vocab_size=64, feature_width=8, table_name="t")
BUFFERS = CHIP | dict(max_minibatches_per_sc=5, max_ids_per_chip_per_sample=7)


def activations(count, **config):
    tables = [{"dimension": 8, "num_features": 2}, {"dimension": 4, "num_features": 3}]
    config = TPUEmbeddingConfiguration(table_descriptor=tables, **config).SerializeToString()
    return raw.RecvTPUEmbeddingActivations(num_outputs=count, config=config)


def in_an_unknown_table():
    found = raw.LookupTableFindV2(table_handle=v1.placeholder(tf.resource, []), keys=texts(5), default_value=0)
    found.set_shape([5])
    return found


def padded_boxes(**options):
    return image.combined_non_max_suppression(floats(2, 9, 1, 4), floats(2, 9, 3), 2, 8, **options)


CASES = {
    "static table": lambda: lookup.StaticHashTable(lookup.KeyValueTensorInitializer(["a"], [1]), 0).lookup(texts(2, 3)),
    "table of vectors": lambda: lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0] * 4).lookup(texts(2)),
    "captured table": in_an_unknown_table,
    "rotation": lambda: raw.ImageProjectiveTransformV3(
        images=images(), transforms=floats(1, 8), output_shape=[4, 5], fill_value=0.0, interpolation="NEAREST"
    ),
    "jpeg": lambda: io.decode_jpeg(texts(), channels=3),
    "cropped jpeg": lambda: io.decode_and_crop_jpeg(texts(), [0, 0, 4, 6], channels=1),
    "any image": lambda: raw.DecodeImage(contents=texts(), channels=3, expand_animations=False),
    "glimpse": lambda: image.extract_glimpse(images(), [3, 4], floats(2, 2)),
    "crop": lambda: image.crop_and_resize(images(), floats(5, 4), ints(5), [3, 4]),
    "boxes": lambda: image.draw_bounding_boxes(images(), floats(2, 1, 4), floats(1, 3)),
    "distorted box": lambda: image.sample_distorted_bounding_box(ints(3), floats(1, 1, 4)),
    "suppression": lambda: [*padded_boxes(), *padded_boxes(pad_per_class=True)],
    "dilation": lambda: tf.nn.dilation2d(images(), floats(2, 3, 3), [1, 2, 1, 1], "VALID", "NHWC", [1, 1, 2, 1]),
    "argmax pool": lambda: tf.nn.max_pool_with_argmax(images(), 2, 2, "SAME"),
    "fractional pool": lambda: tf.nn.fractional_avg_pool(images(), [1, 1.44, 1.7, 1], seed=1)[0],
    "sound": lambda: tf.audio.decode_wav(texts(), 2, 100),
    "spectrogram": lambda: raw.AudioSpectrogram(input=floats(99, 2), window_size=20, stride=7),
    "cepstrum": lambda: raw.Mfcc(spectrogram=floats(2, 5, 17), sample_rate=8000),
    "examples": lambda: io.parse_example(texts(5), FEATURES | {"v": io.VarLenFeature(tf.int64)}),
    "one example": lambda: io.parse_single_example(texts(), FEATURES),
    "sequences": lambda: io.parse_sequence_example(texts(5), FEATURES, STEPS),
    "bytes": lambda: io.decode_raw(texts(3), tf.float32, fixed_length=16),
    "csv": lambda: io.decode_csv(texts(3), [0.0, 0]),
    "match": lambda: tf.strings.regex_full_match(texts(3, 2), "a"),
    "split": lambda: v1.string_split(texts(3)),
    "joined segments": lambda: tf.strings.unsorted_segment_join(texts(4, 2), ints(4), 3),
    "queue": lambda: tf.queue.FIFOQueue(9, [tf.float32, tf.int32], [[2], []]).dequeue_many(3),
    "ragged": lambda: raw.RaggedTensorToTensor(
        shape=[2, 5], values=floats(None), default_value=0.0, row_partition_tensors=[longs(3)],
        row_partition_types=["ROW_SPLITS"],
    ),
    "sparse": lambda: [tf.sparse.reorder(sparse(4, 5)), tf.sparse.fill_empty_rows(sparse(4, 5), 0.0)],
    "edit distance": lambda: tf.edit_distance(sparse(2, 3, 9), sparse(2, 4, 7)),
    "eigenvectors": lambda: tf.linalg.eig(floats(2, 3, 3)),
    "sobol": lambda: tf.math.sobol_sample(3, 5),
    "lstm": lambda: raw.BlockLSTM(
        seq_len_max=longs(), x=floats(5, 2, 3), cs_prev=floats(2, 4), h_prev=floats(2, 4), w=floats(7, 16),
        wci=floats(4), wcf=floats(4), wco=floats(4), b=floats(16),
    ),
    "tables' activations": lambda: activations(2, batch_size_per_tensor_core=5),
    "features' activations": lambda: activations(1, feature_descriptor=[{"table_id": 1, "input_shape": [6, 2]}]),
    "wrapped rows": lambda: sparse_core.convert_to_sparse_core_csr_wrapped_coo_tensor(
        [ints(None)] * 2, [ints(None)] * 2, [floats(None)] * 2, [ints(None)] * 2, longs(),
        sample_count_per_sc=4, allow_id_dropping=False, **BUFFERS,
    ),
    "minibatches": lambda: sparse_core.get_minibatches_in_csr_with_physical_replica(
        texts(3), ints(None), ints(None), floats(None), longs(None), ints(None),
        sample_count=4, num_sc_per_chip=2, mini_batch_in_csr="", **BUFFERS,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_shapes(case):
    with tf.Graph().as_default() as graph:
        results = [tf.identity(x) for x in tf.nest.flatten(CASES[case](), expand_composites=True)]
    for ours, result in zip(inferred_shapes(graph, results), results, strict=True):
        assert result.shape.rank is not None and ours.is_subtype_of(result.shape), f"{result} is {ours}"
