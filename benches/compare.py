"""Times the bridge beside TensorFlow's, text in and text out.

    tools/python benches/compare.py [WORKLOAD...]

TensorFlow is timed warm, inside this process, and the bridge as a whole process.
"""

import ctypes
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import tensorflow as tf
from timing import Command, best, parser, peak_megabytes, process_seconds
from training_steps import STEPS
from workloads import workload

CLUSTER = "tf-replicated-clustering-bridge-v2"
PHASE_1 = f"{CLUSTER},tfrt-lower-cluster-to-runtime-ops-tpu,tf-dialect-to-executor-v2"
PHASE_2 = "tf-to-hlo-pipeline"


def name_the_pipelines() -> None:
    """TensorFlow's wheel has these pipelines, but does not register them."""
    library = ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))
    library["_ZN10tensorflow13tfrt_compiler47RegisterTPULowerClusterToRuntimeOpsPassPipelineEv"]()
    library["_ZN10tensorflow47RegisterConvertMlirToXlaHloPipelineWithDefaultsEv"]()


def run(module: str, pipeline: str) -> str:
    return tf.mlir.experimental.run_pass_pipeline(module, pipeline, False)


def device_modules(host: str) -> list[str]:
    def unescape(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    found = re.findall(r'mlir_module = "([^"]*)"', host)
    return [re.sub(rb"\\([0-9A-F]{2}|\\)", unescape, module.encode()).decode() for module in found]


def stages(source: Path, scratch: Path) -> Iterator[tuple[str, Callable[[], object], Command]]:
    """Each stage, as TensorFlow's work and as the bridge's arguments."""
    text = source.read_text()
    modules = device_modules(run(text, PHASE_1))
    largest, device = max(modules, key=len), scratch / "device.mlir"
    device.write_text(largest)
    yield "cluster", lambda: run(text, CLUSTER), ["cluster", source, "--until", "clustering"]
    yield "lower", lambda: run(largest, PHASE_2), ["lower", device]
    yield "compile", lambda: [run(text, PHASE_1), *(run(module, PHASE_2) for module in modules)], ["compile", source]


def main() -> None:
    options = parser(__doc__).parse_args()
    name_the_pipelines()
    ratios = []
    print(f"{'workload':24}{'stage':9}{'TensorFlow':>11}{'bridge':>11}{'ratio':>8}{'1 thread':>10}{'peak':>9}")
    for name in options.names or STEPS:
        with tempfile.TemporaryDirectory() as scratch:
            for stage, their_work, arguments in stages(workload(name), Path(scratch)):
                command = [options.bridge, *arguments, "-o", Path(scratch, stage)]
                theirs, ours, alone = best(their_work, 3), process_seconds(command), process_seconds(command, threads=1)
                ratios.append(theirs / ours)
                times = f"{theirs * 1e3:8.0f} ms{ours * 1e3:8.1f} ms{theirs / ours:7.1f}x{theirs / alone:9.1f}x"
                print(f"{name:24}{stage:9}{times}{peak_megabytes(command):6.0f} MB", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
