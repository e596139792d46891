"""Times XLA on the bridge's lowering of two training steps, beside TensorFlow's own lowering of them.

    tools/python benches/xla_runtime.py [--bridge target/release/bridge] [--runs 10] [resnet50] [bert]

Both programs are compiled and run by the same XLA, jaxlib's, in turns. Each time is the least CPU time, which other
work on the machine disturbs less than it does the clock.
"""

import argparse
import subprocess
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.extend
import keras
import numpy as np
import tensorflow as tf
from jax.interpreters import mlir
from jaxlib import _jax, xla_client
from jaxlib.mlir import ir

Workload = tuple[keras.Model, np.ndarray, np.ndarray]
RNG = np.random.default_rng(0)
COMPILATIONS = 2


def resnet50() -> Workload:
    model = keras.applications.ResNet50(weights=None, input_shape=(224, 224, 3), classifier_activation=None)
    return model, RNG.normal(size=(2, 224, 224, 3)).astype(np.float32), RNG.integers(0, 1000, 2, np.int32)


def bert(layers: int = 12, width: int = 768, heads: int = 12, vocabulary: int = 30522) -> Workload:
    tokens = keras.Input((128,), dtype="int32")
    x = keras.layers.Embedding(vocabulary, width)(tokens)
    for _ in range(layers):
        x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(heads, width // heads)(x, x))
        hidden = keras.layers.Dense(4 * width, activation="gelu")(x)
        x = keras.layers.LayerNormalization()(x + keras.layers.Dense(width)(hidden))
    batch = RNG.integers(0, vocabulary, (2, 128), np.int32)
    return keras.Model(tokens, keras.layers.Dense(vocabulary)(x)), batch, batch


def training_step(model: keras.Model) -> Callable[..., list[tf.Tensor]]:
    """One step of gradient descent, from the batch and the variables' values to the loss and their next values."""

    def step(inputs: tf.Tensor, labels: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
        weights, statistics = values[: len(model.trainable_variables)], values[len(model.trainable_variables) :]
        with tf.GradientTape() as tape:
            tape.watch(weights)
            logits, statistics = model.stateless_call(weights, statistics, inputs, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, weights))
        return [loss, *(weight - 0.01 * gradient for weight, gradient in zip(weights, gradients)), *statistics]

    return step


def load(program: bytes) -> Any:
    backend = jax.extend.backend.get_backend("cpu")
    module = ir.Module.parse(program, mlir.make_ir_context())
    return backend.compile_and_load(module, xla_client.DeviceList(tuple(backend.devices()[:1])))


def least_seconds(action: Callable[[Any], object], programs: list[Any], runs: int) -> list[float]:
    def seconds(program: Any) -> float:
        start = time.process_time()
        action(program)
        return time.process_time() - start

    return list(np.min([[seconds(program) for program in programs] for _ in range(runs)], axis=0))


def measure(bridge: str, workload: Workload, runs: int) -> dict[str, list[float]]:
    """The seconds that XLA takes to compile and to run a step, as TensorFlow lowers it and as the bridge does."""
    model, inputs, labels = workload
    arguments = [inputs, labels, *(v.numpy() for v in model.trainable_variables + model.non_trainable_variables)]
    specs = [tf.TensorSpec(argument.shape, argument.dtype) for argument in arguments]
    compiled = tf.function(training_step(model), autograph=False, jit_compile=True)
    theirs = _jax.mlir.hlo_to_stablehlo(compiled.experimental_get_compiler_ir(*specs)(stage="hlo_serialized"))
    traced = compiled.get_concrete_function(*specs)
    source = tf.mlir.experimental.convert_function(traced, "").replace(f"@{traced.name.decode()}(", "@main(", 1)
    ours = subprocess.run([bridge, "lower", "-"], input=source.encode(), stdout=subprocess.PIPE, check=True).stdout

    programs, on_device = [load(theirs), load(ours)], jax.device_put(arguments)
    np.testing.assert_allclose(*(program.execute(on_device)[0] for program in programs), rtol=1e-3)
    return {
        "compile": least_seconds(load, [theirs, ours], COMPILATIONS),
        "run": least_seconds(lambda program: jax.block_until_ready(program.execute(on_device)), programs, runs),
    }


def main() -> None:
    workloads: dict[str, Callable[[], Workload]] = {"resnet50": resnet50, "bert": bert}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=list(workloads))
    parser.add_argument("--bridge", default="target/release/bridge")
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    print(f"{'step':10}{'XLA':9}{'TensorFlow':>13}{'bridge':>13}{'ratio':>8}")
    for name in options.names:
        for work, (theirs, ours) in measure(options.bridge, workloads[name](), options.runs).items():
            print(f"{name:10}{work:9}{theirs * 1e3:10.0f} ms{ours * 1e3:10.0f} ms{ours / theirs:8.2f}", flush=True)


if __name__ == "__main__":
    main()
