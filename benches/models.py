"""Times each command on models with weights, beside TensorFlow's way from a SavedModel to HLO. Both start cold.

    tools/python benches/models.py [MODEL...]

The first run also makes the models. A second table compares symbolic lowering with static.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf
from growth import plain_graph
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from timing import Command, best, parser, peak_megabytes, print_heading, print_row, process_seconds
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
    "opt",
    "lower",
    "lower --emit bytecode",
    "lower --emit portable",
    "lower --emit hlo",
    "lower --variables-as-parameters",
    "cluster",
    "cluster --emit graphdef",
    "compile",
    "compile --emit hlo",
    "compile --emit savedmodel",
    "explain",
]


def dense_layers(count: int) -> keras.Model:
    """Each has 16 MiB of weights."""
    return keras.Sequential([keras.Input((2048,)), *(keras.layers.Dense(2048, "relu") for _ in range(count))])


MODELS: dict[str, Callable[[], keras.Model]] = {
    "resnet50": lambda: keras.applications.ResNet50(weights=None),
    "weights_400mb": lambda: dense_layers(25),
}


def model_path(name: str) -> Path:
    """A SavedModel, or with `.pb` after its name a frozen GraphDef."""
    path = FOLDER / name
    if not path.exists():
        model = MODELS[path.stem]()
        image = tf.TensorSpec([1, *model.input_shape[1:]])
        if path.suffix == ".pb":
            frozen = convert_variables_to_constants_v2(tf.function(model).get_concrete_function(image))
            tf.io.write_graph(frozen.graph, str(FOLDER), name, as_text=False)
        else:
            model.export(path, verbose=False, input_signature=[image])
    return path


def figures(command: Command, runs: int) -> str:
    peaks: list[float] = []
    seconds = best(lambda: peaks.append(peak_megabytes(command)), runs)
    return f"{seconds:.2f} s, {max(peaks):.0f} MB"


def measure(bridge: str, command: str, model: Path) -> str:
    """Empty if the command is not for such a model."""
    if model.is_file() and command.endswith(("savedmodel", "parameters")):
        return ""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "imported.mlir") if command == "opt" else model
        if source != model:
            subprocess.run([bridge, "import", model, "-o", source], check=True)
        return figures([bridge, *command.split(), source, "-o", Path(scratch, "out")], 5)


def compare_symbolic(bridge: str) -> None:
    print_heading(["Layers of BERT"], ["Static", "Symbolic", "Ratio"])
    for layers in (12, 120):
        lower: Command = [bridge, "lower", plain_graph(bridge, "encoder", layers, "GraphDef"), "--input"]
        static, symbolic = (process_seconds([*lower, f"ids=[{sizes}]"]) for sizes in ("8,128", "batch,length"))
        print_row([str(layers), f"{static * 1e3:.0f} ms", f"{symbolic * 1e3:.0f} ms", f"{symbolic / static:.2f}x"])


def main() -> None:
    options = parser(__doc__).parse_args()
    models = [model_path(name) for name in options.names or [*MODELS, "weights_400mb.pb"]]
    print_heading(["Command"], [f"`{model.name}`" for model in models])
    theirs = [figures([sys.executable, "-c", WITH_TENSORFLOW, model], 1) if model.is_dir() else "" for model in models]
    print_row(["TensorFlow", *theirs])
    for command in COMMANDS:
        print_row([f"`{command}`", *(measure(options.bridge, command, model) for model in models)])
    print()
    compare_symbolic(options.bridge)


if __name__ == "__main__":
    main()
