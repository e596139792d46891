"""Shows how the time of `bridge compile` grows, beside its input and output, when a graph is made ten times as large.

tools/python benches/growth.py [SHAPE...]
"""

import tempfile
from pathlib import Path

from shapes import SHAPES
from timing import parser, process_seconds, size
from workloads import workload


def measure(bridge: str, source: Path) -> tuple[float, int]:
    """The seconds of a run, and the bytes that it reads and writes."""
    with tempfile.TemporaryDirectory() as out:
        return process_seconds([bridge, "compile", source, "-o", out]), size(source) + size(Path(out))


def main() -> None:
    options = parser(__doc__).parse_args()
    print(f"{'shape':22}{'sizes':>12}{'small':>11}{'large':>11}{'time':>8}{'bytes':>8}")
    for name in options.names or SHAPES:
        _, *sizes = SHAPES[name]
        (short, few), (long, many) = (measure(options.bridge, workload(f"{name}_{n}")) for n in sizes)
        times = f"{short * 1e3:8.1f} ms{long * 1e3:8.1f} ms{long / short:7.1f}x{many / few:7.1f}x"
        print(f"{name:22}{' -> '.join(map(str, sizes)):>12}{times}", flush=True)


if __name__ == "__main__":
    main()
