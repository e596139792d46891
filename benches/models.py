"""Times each command on SavedModels, beside TensorFlow's way from a SavedModel to HLO. Both start cold.

tools/python benches/models.py [MODEL...]
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf
from timing import Command, parser, peak_megabytes, process_seconds
from workloads import FOLDER

WITH_TENSORFLOW = """
import sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
signature = model.signatures["serving_default"]
inputs = {name: tf.zeros(spec.shape, spec.dtype) for name, spec in signature.structured_input_signature[1].items()}
tf.function(lambda: signature(**inputs), jit_compile=True).experimental_get_compiler_ir()(stage="hlo_serialized")
"""
COMMANDS = [
    "import",
    "lower",
    "lower --emit bytecode",
    "lower --emit portable",
    "lower --emit hlo",
    "lower --variables-as-parameters",
    "compile",
]


def dense_layers(count: int) -> keras.Model:
    """Each has 16 MiB of weights."""
    return keras.Sequential([keras.Input((2048,)), *(keras.layers.Dense(2048, "relu") for _ in range(count))])


MODELS: dict[str, Callable[[], keras.Model]] = {
    "resnet50": lambda: keras.applications.ResNet50(weights=None),
    "weights_100mb": lambda: dense_layers(6),
    "weights_1gb": lambda: dense_layers(60),
}


def saved_model(name: str) -> Path:
    if not (FOLDER / name).exists():
        model = MODELS[name]()
        model.export(FOLDER / name, verbose=False, input_signature=[tf.TensorSpec([1, *model.input_shape[1:]])])
    return FOLDER / name


def main() -> None:
    options = parser(__doc__).parse_args()

    def report(name: str, label: str, command: Command, runs: int) -> None:
        print(
            f"{name:16}{label:34}{process_seconds(command, runs):7.2f} s{peak_megabytes(command):7.0f} MB", flush=True
        )

    for name in options.names or MODELS:
        report(name, "TensorFlow", [sys.executable, "-c", WITH_TENSORFLOW, saved_model(name)], 1)
        for command in COMMANDS:
            with tempfile.TemporaryDirectory() as out:
                report(name, command, [options.bridge, *command.split(), saved_model(name), "-o", f"{out}/out"], 3)


if __name__ == "__main__":
    main()
