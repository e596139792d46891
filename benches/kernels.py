"""Times XLA on the bridge's lowering of ops that TensorFlow's own compiler lacks, beside TensorFlow's CPU kernels.

    tools/python benches/kernels.py [--bridge target/release/bridge] [NAME ...]

The two run in turns, and must agree. The time is the least CPU time of one call, summed over threads.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import tensorflow as tf
import timing
from xla_runtime import load

Workload = tuple[Callable[..., Any], list[np.ndarray]]
RNG = np.random.default_rng(0)
RUNS = 7
# The tables that the current workload reads.
TABLES: list[tf.lookup.StaticHashTable] = []


def uniform(*shape: int) -> np.ndarray:
    return RNG.random(shape, np.float32)


def boxes(*shape: int) -> np.ndarray:
    corner = 0.8 * uniform(*shape, 2)
    return np.concatenate([corner, corner + 0.02 + 0.18 * uniform(*shape, 2)], -1)


def suppression(most: int, sigma: float = 0.0) -> Workload:
    def function(boxes: tf.Tensor, scores: tf.Tensor) -> Any:
        return tf.image.non_max_suppression_with_scores(boxes, scores, most, 0.5, 0.05, sigma)

    return function, [boxes(20_000), uniform(20_000)]


def combined_suppression() -> Workload:
    def function(boxes: tf.Tensor, scores: tf.Tensor) -> Any:
        return tf.image.combined_non_max_suppression(boxes, scores, 100, 100, 0.5, 0.05).nmsed_scores

    return function, [boxes(1, 20_000, 1), uniform(1, 20_000, 80) ** 8]


def crops() -> Workload:
    def function(features: tf.Tensor, boxes: tf.Tensor, images: tf.Tensor) -> Any:
        return tf.image.crop_and_resize(features, boxes, images, [14, 14])

    return function, [uniform(2, 50, 84, 256), boxes(600), RNG.integers(0, 2, 600, np.int32)]


def crop_gradient() -> Workload:
    def function(gradient: tf.Tensor, boxes: tf.Tensor, images: tf.Tensor) -> Any:
        return tf.raw_ops.CropAndResizeGradImage(
            grads=gradient, boxes=boxes, box_ind=images, image_size=[2, 50, 84, 256], T=tf.float32
        )

    return function, [uniform(600, 14, 14, 256), *crops()[1][1:]]


def rotation() -> Workload:
    def function(images: tf.Tensor, transforms: tf.Tensor) -> Any:
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=images, transforms=transforms, output_shape=[224, 224], fill_value=0.0, interpolation="BILINEAR"
        )

    return function, [uniform(16, 224, 224, 3), np.array([[0.8, -0.6, 90, 0.6, 0.8, -45, 0, 0]], np.float32)]


def cepstrum(signal: tf.Tensor) -> Any:
    power = tf.raw_ops.AudioSpectrogram(input=signal, window_size=480, stride=160, magnitude_squared=True)
    return tf.raw_ops.Mfcc(spectrogram=power, sample_rate=16000)


def dilation(images: tf.Tensor, kernel: tf.Tensor) -> Any:
    return tf.nn.dilation2d(images, kernel, [1] * 4, "SAME", "NHWC", [1] * 4)


def table_lookup() -> Workload:
    keys = RNG.integers(0, 2**62, 1_000_000)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, np.arange(len(keys))), -1)
    TABLES.append(table)
    return lambda ids: table.lookup(ids), [RNG.choice(keys, (4096, 26)) + RNG.integers(0, 2, (4096, 26))]


BATCH, BAG = 4096, 40


def bags() -> list[np.ndarray]:
    """The indices, ids and weights of a batch with about 20 ids in each row, and a table of embeddings."""
    indices = np.argwhere(uniform(BATCH, BAG) < 0.5)
    return [indices, RNG.zipf(1.1, len(indices)) % 100_000, uniform(len(indices)), uniform(100_000, 64)]


def embedding_lookup(lookup: Callable[..., Any], is_weighted: bool) -> Workload:
    def function(indices: tf.Tensor, ids: tf.Tensor, weights: tf.Tensor, table: tf.Tensor) -> Any:
        sparse_ids, sparse_weights = (tf.SparseTensor(indices, values, [BATCH, BAG]) for values in (ids, weights))
        return lookup(table, sparse_ids, sparse_weights if is_weighted else None, combiner="mean")

    return function, bags()


def sparse_product() -> Workload:
    def function(indices: tf.Tensor, weights: tf.Tensor, table: tf.Tensor) -> Any:
        return tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, weights, [BATCH, 100_000]), table)

    indices, ids, weights, table = bags()
    return function, [np.stack([indices[:, 0], ids], 1), weights, table]


def ragged_to_tensor() -> Workload:
    def function(splits: tf.Tensor, values: tf.Tensor) -> Any:
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False).to_tensor(shape=[None, BAG, None])

    rows = bags()[0][:, 0]
    return function, [np.searchsorted(rows, np.arange(BATCH + 1)), uniform(len(rows), 16)]


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "suppression_100": lambda: suppression(100),
    "suppression_2000": lambda: suppression(2000),
    "suppression_all": lambda: suppression(20_000),
    "soft_suppression": lambda: suppression(100, 0.5),
    "combined_suppression": combined_suppression,
    "crops": crops,
    "crop_gradient": crop_gradient,
    "rotation": rotation,
    "resize_area": lambda: (lambda x: tf.image.resize(x, [224, 224], "area"), [uniform(1, 1080, 1920, 3)]),
    "pool_with_argmax": lambda: (lambda x: tf.nn.max_pool_with_argmax(x, 2, 2, "SAME"), [uniform(4, 224, 224, 64)]),
    "dilation": lambda: (dilation, [uniform(4, 256, 256, 8), uniform(5, 5, 8)]),
    "cepstrum": lambda: (cepstrum, [uniform(160_000, 1)]),
    "nth_element": lambda: (lambda x: tf.raw_ops.NthElement(input=x, n=5000), [uniform(100, 10_000)]),
    "lu": lambda: (lambda x: tf.linalg.lu(x), [RNG.normal(size=(512, 512))]),
    "table_lookup": table_lookup,
    "embedding_lookup": lambda: embedding_lookup(tf.nn.embedding_lookup_sparse, is_weighted=False),
    "weighted_lookup": lambda: embedding_lookup(tf.nn.embedding_lookup_sparse, is_weighted=True),
    "safe_lookup": lambda: embedding_lookup(tf.nn.safe_embedding_lookup_sparse, is_weighted=False),
    "sparse_product": sparse_product,
    "ragged_to_tensor": ragged_to_tensor,
}


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def lowered(bridge: str, function: Any) -> bytes:
    """The program for a traced function, by way of a SavedModel, which takes its tables along."""
    root = tf.Module()
    root.tables = TABLES
    inputs = [f"--input={spec.name}" for spec in function.structured_input_signature[0]]
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(root, folder, function)
        command = [bridge, "lower", folder, *inputs, "--max-size", str(BATCH)]
        return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def measure(bridge: str, workload: Workload) -> list[float]:
    """The seconds that TensorFlow's kernels take, and XLA on the bridge's program."""
    function, inputs = workload
    tensors = [tf.constant(x) for x in inputs]
    theirs = tf.function(function, autograph=False).get_concrete_function(*tensors)
    ours = load(lowered(bridge, theirs))
    on_device = jax.device_put(inputs)
    for expected, padded in zip(tf.nest.flatten(theirs(*tensors)), ours.execute(on_device)):
        np.testing.assert_allclose(np.asarray(padded)[tuple(map(slice, expected.shape))], expected, 1e-3, 1e-3)
    calls = [lambda: theirs(*tensors), lambda: jax.block_until_ready(ours.execute(on_device))]
    return list(np.min([[cpu_seconds(call) for call in calls] for _ in range(RUNS)], axis=0))


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    # Otherwise the threads of TensorFlow's gradient of crops lose each other's sums.
    tf.config.experimental.enable_op_determinism()
    options = timing.parser(__doc__).parse_args()
    print(f"{'workload':24}{'TensorFlow':>13}{'XLA':>13}{'ratio':>8}")
    for name in options.names or WORKLOADS:
        TABLES.clear()
        theirs, ours = measure(options.bridge, WORKLOADS[name]())
        print(f"{name:24}{theirs * 1e3:10.1f} ms{ours * 1e3:10.1f} ms{ours / theirs:8.2f}", flush=True)


if __name__ == "__main__":
    main()
