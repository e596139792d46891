"""One program with an open batch gives TensorFlow's values on IREE, at each batch size."""

import iree.compiler
import iree.runtime
import keras
import numpy as np
import tensorflow as tf
from harness import assert_close, bridge
from jax.interpreters import mlir
from jaxlib.mlir import ir
from keras import layers
from open_sizes import refined


def convolutional():
    return keras.Sequential(
        [
            keras.Input((8, 8, 3)),
            layers.Conv2D(4, 3, padding="same", activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPool2D(),
            layers.Conv2D(4, 2, strides=2),
            layers.GlobalAveragePooling2D(),
            layers.Dense(3, "softmax"),
        ]
    )


def transformer():
    tokens = keras.Input((6,), dtype="int32")
    x = layers.Embedding(20, 8)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(3)(layers.GlobalAveragePooling1D()(x)))


def lowered(build, folder):
    """The model, its program, and inputs of two batch sizes."""
    keras.utils.set_random_seed(0)
    model = build()
    spec = tf.TensorSpec(model.inputs[0].shape, model.inputs[0].dtype)
    model.export(folder, input_signature=[spec], verbose=False)
    program = bridge("lower", folder)
    assert "@main(%0: tensor<?x" in program
    rng = np.random.default_rng(0)
    batches = [rng.uniform(0, 20, (size, *spec.shape[1:])).astype(spec.dtype.as_numpy_dtype) for size in (1, 5)]
    return model, program, batches


def on_iree(program):
    flags = ["--iree-llvmcpu-target-cpu=generic"]
    binary = iree.compiler.compile_str(program, target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=flags)
    module = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")
    return lambda x: module.main(x).to_host().copy()


def test_a_convolutional_network_is_compiled_once(tmp_path):
    model, program, batches = lowered(convolutional, tmp_path)
    run = on_iree(program)
    for x in batches:
        assert_close([run(x)], [model(x)])


def test_a_transformer_is_refined_for_each_size(tmp_path):
    """IREE takes no `dynamic_reshape`, which splitting the heads needs."""
    model, program, batches = lowered(transformer, tmp_path)
    for x in batches:
        static = str(ir.Module.parse(refined(program, x), mlir.make_ir_context()))
        assert_close([on_iree(static)(x)], [model(x)])
