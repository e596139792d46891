"""Times calls and whole processes. Each figure is the best of several runs, since noise only adds."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Command = Sequence[str | Path]


def parser(description: str | None) -> argparse.ArgumentParser:
    """The flags that the benchmarks share."""
    flags = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("names", nargs="*", metavar="NAME")
    flags.add_argument("--bridge", default=Path(__file__).resolve().parent.parent / "target/release/bridge")
    return flags


def best(action: Callable[[], object], runs: int) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return min(seconds() for _ in range(runs))


def process_seconds(command: Command, runs: int = 9, threads: int | None = None) -> float:
    environment = os.environ | ({"RAYON_NUM_THREADS": str(threads)} if threads else {})
    return best(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment), runs)


def peak_megabytes(command: Command) -> float:
    # A child of this process would count this process's memory, which it starts as a copy of.
    report = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=True)
    return int(report.stderr.split()[-1]) / 1024


def size(path: Path) -> int:
    """The bytes of a file, or of all files in a folder."""
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def print_heading(labels: Sequence[str], figures: Sequence[str]) -> None:
    """Starts a Markdown table, whose columns of figures are aligned right."""
    print_row([*labels, *figures])
    print("|" + "---|" * len(labels) + "--:|" * len(figures))


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
