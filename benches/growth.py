"""Shows how the time of a command grows, beside its input and output, when a graph is made ten times as large.

    tools/python benches/growth.py [SHAPE...]

The first run also traces the graphs, which takes minutes.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from plain_graphs import write_graph
from shapes import SHAPES
from timing import parser, print_heading, print_row, process_seconds, size
from workloads import FOLDER, workload

FORMS = {"GraphDef": ".pb", "text proto": ".pbtxt", "MLIR": ".mlir", "SavedModel": ""}
WIDE = [(form, command) for form in ("GraphDef", "MLIR") for command in ("import", "lower", "compile")]
EMITS = [("GraphDef", f"lower --emit {emit}") for emit in ("bytecode", "portable", "hlo")]
# Each graph of `plain_graphs` with its smaller size, and the forms and commands to time.
PLAIN = {
    "placeholders": (2000, WIDE),
    "outputs": (5000, WIDE),
    "unpack": (5000, WIDE + EMITS),
    "encoder": (
        12,
        [
            ("GraphDef", "lower"),
            ("GraphDef", "lower --emit portable"),
            ("text proto", "lower"),
            ("SavedModel", "compile --emit savedmodel"),
        ],
    ),
    "masks": (50, [("GraphDef", "lower")]),
    "host_steps": (100, [("GraphDef", "compile"), ("SavedModel", "compile --emit savedmodel")]),
}


def plain_graph(bridge: str, name: str, count: int, form: str) -> Path:
    path = FOLDER / f"{name}_{count}{FORMS[form]}"
    if not path.exists():
        if form == "MLIR":
            subprocess.run([bridge, "import", plain_graph(bridge, name, count, "GraphDef"), "-o", path], check=True)
        else:
            write_graph(name, count, path)
    return path


def cases(bridge: str, name: str) -> Iterator[tuple[str, str, dict[int, Path]]]:
    """Each form and command of a shape, with its input at both sizes."""
    if name in SHAPES:
        _, *sizes = SHAPES[name]
        yield "MLIR", "compile", {count: workload(f"{name}_{count}") for count in sizes}
        return
    small, uses = PLAIN[name]
    for form, command in uses:
        yield form, command, {count: plain_graph(bridge, name, count, form) for count in (small, 10 * small)}


def measure(bridge: str, command: str, source: Path) -> tuple[float, int]:
    """The seconds of a run, and the bytes that it reads and writes."""
    with tempfile.TemporaryDirectory() as out:
        seconds = process_seconds([bridge, *command.split(), source, "-o", f"{out}/out"], 5)
        return seconds, size(source) + size(Path(out))


def main() -> None:
    options = parser(__doc__).parse_args()
    print_heading(["Shape", "Sizes", "Input", "Command"], ["Small", "Large", "Growth of time", "Growth of bytes"])
    for name in options.names or [*SHAPES, *PLAIN]:
        for form, command, sources in cases(options.bridge, name):
            (short, few), (long, many) = (measure(options.bridge, command, source) for source in sources.values())
            times = [f"{short * 1e3:.0f} ms", f"{long * 1e3:.0f} ms", f"{long / short:.1f}x", f"{many / few:.1f}x"]
            print_row([f"`{name}`", ", ".join(map(str, sources)), form, f"`{command}`", *times])


if __name__ == "__main__":
    main()
