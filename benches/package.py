"""Times the Python package from a SavedModel to results, beside TensorFlow's `jit_compile`.

    tools/python benches/package.py [MODEL...]

Each side has a new process. `load` includes the imports, `first call` includes XLA's compilation, and `next calls` is
the best of ten.
"""

import os
import subprocess
import sys

from models import MODELS, model_path
from timing import parser

LOADS = {
    "TensorFlow": """
import tensorflow as tf
saved = tf.saved_model.load(sys.argv[1])
inputs = saved.signatures["serving_default"].structured_input_signature[1]
inputs = {name: np.ones(spec.shape, spec.dtype.name) for name, spec in inputs.items()}
model = tf.function(saved.signatures["serving_default"], jit_compile=True)
""",
    "bridge": """
import bridge, jax
model = bridge.load(sys.argv[1])
inputs = {name: np.ones(port.shape, port.dtype) for name, port in model.inputs.items()}
""",
}
PROGRAM = """
import sys, time, timeit
start = time.perf_counter()
import numpy as np
{load}
loaded = time.perf_counter() - start
first, *later = timeit.repeat(lambda: list(map(np.asarray, model(**inputs).values())), number=1, repeat=11)
print(loaded, first, min(later))
"""


def main() -> None:
    options = parser(__doc__).parse_args()
    environment = os.environ | {"BRIDGE_COMMAND": str(options.bridge)}
    print(f"{'':28}{'load':>9}{'first call':>12}{'next calls':>13}")
    for name in options.names or MODELS:
        for side, load in LOADS.items():
            command = [sys.executable, "-c", PROGRAM.format(load=load), str(model_path(name))]
            loaded, first, later = map(float, subprocess.check_output(command, env=environment).split())
            print(f"{name:16}{side:12}{loaded:7.2f} s{first:10.2f} s{later * 1e3:10.1f} ms", flush=True)


if __name__ == "__main__":
    main()
