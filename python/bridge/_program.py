"""A lowered program, as `bridge lower` describes it."""

import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import ml_dtypes
import numpy as np

from . import _command
from ._command import Options
from ._source import Source

DTYPES = {
    "i1": np.bool_,
    "i4": ml_dtypes.int4,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "ui4": ml_dtypes.uint4,
    "ui8": np.uint8,
    "ui16": np.uint16,
    "ui32": np.uint32,
    "ui64": np.uint64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}

# A number, a symbol's name, an operation followed by its operands, or None if there is no formula.
Size = int | str | list[Any] | None


@dataclass(frozen=True)
class Port:
    """A parameter or a result of a program."""

    name: str
    dtype: np.dtype
    shape: tuple[Size, ...]
    role: Literal["value", "variable", "shape", "within_bounds"] = "value"
    shape_of: int | None = None

    def __repr__(self) -> str:
        sizes = (str(size) if isinstance(size, int | str) else "?" for size in self.shape)
        return f"{self.dtype}[{', '.join(sizes)}]"


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """StableHLO, as text or bytecode, whose `@main` has these parameters and results."""

    code: str | bytes
    parameters: tuple[Port, ...]
    results: tuple[Port, ...]

    @property
    def has_symbols(self) -> bool:
        return any(isinstance(size, str) for port in self.parameters for size in port.shape)


@dataclass(frozen=True)
class Lowered:
    """All that one run of `bridge lower` gives."""

    program: Program
    saved_values: dict[str, np.ndarray]
    warnings: str


def by_name(ports: Iterable[Port], role: str) -> dict[str, Port]:
    return {port.name: port for port in ports if port.role == role}


def with_shapes(ports: Iterable[Port], shapes: Iterable[Iterable[int]]) -> tuple[Port, ...]:
    return tuple(replace(port, shape=tuple(shape)) for port, shape in zip(ports, shapes, strict=True))


def with_node_names(ports: Sequence[Port], source: Source) -> tuple[Port, ...]:
    """Calls the tensor `x:0` of a graph `x`, which can be a keyword, unless the user has stated it in full."""
    stated = {*(source.options.get("input_types") or []), *(source.options.get("outputs") or [])}
    taken = {port.name for port in ports}

    def renamed(port: Port) -> Port:
        node = port.name.removesuffix(":0")
        is_free = source.is_graph and port.role == "value" and port.name not in stated and node not in taken
        return replace(port, name=node) if is_free else port

    return tuple(map(renamed, ports))


def lower(source: Source, options: Options, as_parameters: bool, with_values: bool = False) -> Lowered:
    """`as_parameters` is for the variables that are only read, which are otherwise constants."""
    flags = _command.flags(options) + (["--variables-as-parameters"] if as_parameters else [])
    with tempfile.TemporaryDirectory() as folder:
        code, interface, values = (Path(folder, name) for name in ("program.mlir", "interface.json", "values"))
        files = [f"-o={code}", f"--interface={interface}", f"--saved-values={values if with_values else os.devnull}"]
        # The program may become part of one that JAX compiles, with flags that are not ours to set.
        warnings = _command.run("lower", "--keep-nan", *flags, *files, "--", source.path)
        described = json.loads(interface.read_bytes())
        parameters, results = (
            with_node_names(list(map(read_port, described[key])), source) for key in ("parameters", "results")
        )
        saved_values = read_values(values, by_name(parameters, "variable")) if with_values else {}
        return Lowered(Program(code.read_text("utf-8"), parameters, results), saved_values, warnings)


def declared_inputs(source: Source) -> dict[str, Port]:
    """As the model states them, whether or not it can be lowered. Each open size is a symbol of its own."""
    with tempfile.TemporaryDirectory() as folder:
        interface = Path(folder, "interface.json")
        files = [f"-o={os.devnull}", f"--saved-values={os.devnull}", f"--interface={interface}"]
        flags = _command.flags(source.options, leaving_out=_command.LOWERING_OPTIONS)
        _command.run("import", "--variables-as-parameters", *flags, *files, "--", source.path)
        entries = [entry for entry in json.loads(interface.read_bytes())["parameters"] if entry["role"] == "value"]
    if any(entry["shape"] is None or entry["element"] not in DTYPES for entry in entries):
        raise _command.BridgeError("an input has no rank, or a type that XLA lacks")
    return by_name(with_node_names(list(map(read_port, entries)), source), "value")


def read_port(entry: dict[str, Any]) -> Port:
    dtype = np.dtype(DTYPES[entry["element"]])
    return Port(entry["name"], dtype, tuple(entry["shape"]), entry["role"], entry.get("shape_of"))


def read_values(path: Path, variables: dict[str, Port]) -> dict[str, np.ndarray]:
    """Reads a safetensors file by the program's types, some of which the format and its library do not have."""
    values = {}
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
        for name, port in variables.items():
            if name in index:
                start, end = index[name]["data_offsets"]
                file.seek(data_start + start)
                data = np.fromfile(file, np.uint8, end - start)
                values[name] = data.view(port.dtype).reshape(index[name]["shape"][: len(port.shape)])
    return values
