"""Runs the `bridge` command. Its errors become exceptions, and its warnings Python's."""

import functools
import os
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict


class BridgeError(Exception):
    """A model cannot be compiled or run as asked."""


class BridgeWarning(UserWarning):
    """Something that did not stop a compilation, but may not be what was meant."""


class Options(TypedDict, total=False):
    """The command's flags of the same names. `input_types` is `--input`, as in `{"x": "f32[batch,4]"}`."""

    signature: str
    tags: Sequence[str]
    input_types: Mapping[str, str]
    outputs: Sequence[str]
    devices: str
    max_size: int
    precision: Literal["default", "high", "highest"]
    platform: Literal["cpu", "cuda", "rocm", "tpu"]


LOWERING_OPTIONS = ("max_size", "precision", "platform")


def flags(options: Options, leaving_out: Sequence[str] = ()) -> list[str]:
    found = []
    for key, value in options.items():
        if key not in Options.__annotations__:
            raise TypeError(f"there is no option '{key}'; the options are {', '.join(Options.__annotations__)}")
        if key == "input_types":
            types = options["input_types"] or {}
            found += [f"--input={name}={type}" if type else f"--input={name}" for name, type in types.items()]
        elif value is not None and key not in leaving_out:
            flag = "output" if key == "outputs" else key.replace("_", "-")
            found += [f"--{flag}={each}" for each in (value if isinstance(value, list | tuple) else [value])]
    return found


def start(*arguments: str | Path, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs the command to its end, whatever its exit code."""
    command = [os.path.abspath(os.environ.get("BRIDGE_COMMAND") or installed_command()), *arguments]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )


def run(*arguments: str | Path) -> str:
    """Runs a command that must succeed, and returns the text of its warnings."""
    done = start(*arguments)
    if done.returncode != 0:
        raise failure(done)
    return done.stderr.strip()


def failure(done: subprocess.CompletedProcess[str]) -> BridgeError:
    return BridgeError(done.stderr.strip() or f"the bridge command ended with status {done.returncode}")


def warn(message: str) -> None:
    """Warns at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BridgeWarning, stacklevel=level)


@functools.cache
def installed_command() -> Path:
    """The command of this package's own wheel. The first on the PATH may be another program of that name."""
    import importlib.metadata

    site = Path(__file__).parents[1]
    for distribution in importlib.metadata.distributions(name="bridge", path=[str(site)]):
        for file in distribution.files or []:
            if file.name == "bridge":
                # `pip install --target` moves the command after it has recorded its place.
                recorded, moved = Path(file.locate()), site / "bin/bridge"
                return moved if moved.is_file() else recorded
    raise BridgeError("this package is not installed; install it with pip, or set BRIDGE_COMMAND to the command's path")
