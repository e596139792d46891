"""Times XLA on the bridge's lowering of ops that TensorFlow's own compiler lacks, beside TensorFlow's CPU kernels.

    tools/python benches/kernels.py [--bridge target/release/bridge] [NAME ...]

The two run in turns, and must agree. The time is the least CPU time of one call, summed over threads.
"""

import subprocess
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
}


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def measure(bridge: str, workload: Workload) -> list[float]:
    """The seconds that TensorFlow's kernels take, and XLA on the bridge's program."""
    function, inputs = workload
    tensors = [tf.constant(x) for x in inputs]
    theirs = tf.function(function, autograph=False).get_concrete_function(*tensors)
    source = tf.mlir.experimental.convert_function(theirs, "").replace(f"@{theirs.name.decode()}(", "@main(", 1)
    ours = load(
        subprocess.run([bridge, "lower", "-"], input=source.encode(), stdout=subprocess.PIPE, check=True).stdout
    )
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
        theirs, ours = measure(options.bridge, WORKLOADS[name]())
        print(f"{name:24}{theirs * 1e3:10.1f} ms{ours * 1e3:10.1f} ms{ours / theirs:8.2f}", flush=True)


if __name__ == "__main__":
    main()
