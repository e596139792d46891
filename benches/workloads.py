"""Writes TPU programs to target/workloads, where the other benchmarks find them.

    tools/python benches/workloads.py [NAME...]

A name is that of a training step (all of which are the default), or of a shape with a size, as in variables_5000.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shapes import SHAPES
from training_steps import STEPS

FOLDER = Path(__file__).resolve().parent.parent / "target/workloads"


def workload(name: str) -> Path:
    """The file of a workload, which is traced if it is missing."""
    path, (shape, _, size) = FOLDER / f"{name}.mlir", name.rpartition("_")
    if name not in STEPS and not (shape in SHAPES and size.isdigit()):
        sys.exit(f"there is no workload {name}; try {', '.join([*STEPS, *(f'{shape}_N' for shape in SHAPES)])}")
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        # Tracing recurses for each nested function.
        sys.setrecursionlimit(100_000)
        threading.stack_size(512 << 20)
        trace = STEPS.get(name) or (lambda: SHAPES[shape][0](int(size)))
        with ThreadPoolExecutor(1) as deep_stack:
            path.write_text(deep_stack.submit(trace).result())
    return path


if __name__ == "__main__":
    for name in sys.argv[1:] or STEPS:
        print(workload(name), flush=True)
