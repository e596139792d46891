"""Fits the values that a user gives to the parameters of a program."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _command
from ._program import Port

# A NumPy array, a JAX array, or a tracer of one.
Array = Any
KINDS = ["bool", "int", "float", "complex"]


class Variables(Mapping[str, np.ndarray]):
    """The current value of each variable. Assign to a name to replace it. `ports` also has those with no value yet."""

    def __init__(self, ports: dict[str, Port], values: dict[str, Array]) -> None:
        self.ports = ports
        self._values = values
        self._on_host = set(values)

    def __getitem__(self, name: str) -> np.ndarray:
        view = np.asarray(self._values[name]).view()
        # A write to it would not reach the device.
        view.flags.writeable = False
        return view

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self.ports:
            raise KeyError(f"there is no variable '{name}'; the variables are {list(self.ports)}")
        array = fitted(self.ports[name], value)
        if is_jax_array(array):
            self._values[name] = array
        else:
            self._values[name] = array.copy()
            self._on_host.add(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Variables({self.ports})"

    def _on_device(self) -> dict[str, Array]:
        """Each value is moved there once."""
        if self._on_host:
            from . import _xla

            self._values |= _xla.to_device({name: self._values[name] for name in self._on_host})
            self._on_host = set()
        return self._values


def fitted(port: Port, value: Any) -> Array:
    """The value in the port's type. A float may be rounded, but no kind of number becomes another."""
    array = value if is_jax_array(value) else np.asarray(value)
    sizes = zip(port.shape, array.shape)
    if array.ndim != len(port.shape) or any(isinstance(wanted, int) and wanted != size for wanted, size in sizes):
        raise ValueError(f"'{port.name}' must be {port}, but has the shape {array.shape}")
    if array.dtype == port.dtype:
        return array
    given, wanted = kind(array.dtype), kind(port.dtype)
    is_literal = isinstance(value, list | tuple | int | float)
    is_widened_literal = is_literal and given in KINDS and (KINDS.index(given) < KINDS.index(wanted) or not array.size)
    if given != wanted and not is_widened_literal:
        raise TypeError(f"'{port.name}' must be {port}, but is of {array.dtype}")
    if is_tracer(array):
        return converted_tracer(port, array)
    converted = np.asarray(array).astype(port.dtype)
    if wanted == "int" and not np.array_equal(converted, array):
        raise ValueError(f"'{port.name}' must be {port}, but has values that do not fit that type")
    return converted


def converted_tracer(port: Port, tracer: Array) -> Array:
    import jax

    if kind(port.dtype) == "int" and not np.can_cast(tracer.dtype, port.dtype) and not tracer.weak_type:
        raise TypeError(f"'{port.name}' must be {port}, but is of {tracer.dtype}, whose values may not fit")
    if tracer.dtype == jax.dtypes.canonicalize_dtype(port.dtype):
        message = f"'{port.name}' is {port}, but JAX traces it as {tracer.dtype}; call under `with jax.enable_x64():`"
        if kind(port.dtype) != "int":
            raise TypeError(message)
        _command.warn(f"{message} if its values need more than 32 bits")
    with jax.enable_x64(True):
        return tracer.astype(port.dtype)


def kind(dtype: np.dtype) -> str:
    """By name, since NumPy takes the types of `ml_dtypes` for raw bytes."""
    return next((kind for kind in KINDS if kind in dtype.name), "other")


def is_jax_array(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def is_tracer(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)
