"""Reads MLIR's generic form, as far as host programs and their embedded modules need."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

DTYPES = {
    "i1": tf.bool,
    "f16": tf.half,
    "bf16": tf.bfloat16,
    "f32": tf.float32,
    "f64": tf.float64,
    "complex<f32>": tf.complex64,
    "complex<f64>": tf.complex128,
    "!tf_type.string": tf.string,
    "!tf_type.resource": tf.resource,
    "!tf_type.variant": tf.variant,
}
DTYPES |= {f"{u}i{bits}": tf.as_dtype(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)}
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|->|[-+\w$.?*%#!@^]+|\S')


@cache
def tensor_type(text: str) -> tf.TensorSpec:
    dimensions, element = re.fullmatch(r"tensor<((?:[\d?*]+x)*)(!tf_type\.\w+|.*).*>", text).groups()
    shape = None if dimensions == "*x" else [None if d == "?" else int(d) for d in dimensions.split("x")[:-1]]
    return tf.TensorSpec(shape, DTYPES[element])


def unescape(literal: str) -> bytes:
    return re.sub(
        rb"\\([0-9A-F]{2}|.)", lambda m: bytes.fromhex(m[1].decode()) if m[1][1:] else m[1], literal[1:-1].encode()
    )


def dense(tokens: list[str], spec: tf.TensorSpec) -> np.ndarray:
    dtype = np.dtype(spec.dtype.as_numpy_dtype)
    words = [token for token in tokens if token not in "[],()"]
    if spec.dtype == tf.string:
        values = [unescape(word) for word in words]
    elif words and words[0].startswith('"'):
        values = np.frombuffer(bytes.fromhex(words[0][3:-1]), dtype)
    elif spec.dtype.is_floating:
        values = [np.array(int(w, 16), f"u{dtype.itemsize}").view(dtype) if "x" in w else float(w) for w in words]
    else:
        values = [word == "true" if spec.dtype == tf.bool else int(word) for word in words]
    return np.resize(np.array(values, dtype), spec.shape)


@dataclass(eq=False)
class Op:
    name: str
    operands: list[str]
    operand_types: list[str]
    results: list[str]
    types: list[str]
    attributes: dict[str, Any]
    regions: list["Region"]

    def walk(self) -> Iterable["Op"]:
        yield self
        for region in self.regions:
            for op in region.ops:
                yield from op.walk()


class Region(NamedTuple):
    arguments: list[tuple[str, str]]
    ops: list[Op]


class Parser:
    """String attributes become bytes; types, symbols and dialect attributes stay as str."""

    def __init__(self, text: str) -> None:
        self.tokens = TOKEN.findall(text)[::-1]

    def take(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def until(self, close: str, item: Callable) -> list:
        items = []
        while not self.take(close):
            items.append(item())
            self.take(",")
        return items

    def bracketed(self) -> list[str]:
        """The tokens up to the `>` that closes a `<` just taken."""
        tokens = []
        while not self.take(">"):
            tokens += ["<", *self.bracketed(), ">"] if self.take("<") else [self.tokens.pop()]
        return tokens

    def types(self) -> list[str]:
        return self.until(")", self.type) if self.take("(") else [self.type()]

    def type(self) -> str:
        name = self.tokens.pop()
        return f"{name}<{''.join(self.bracketed())}>" if self.take("<") else name

    def attribute(self) -> Any:
        token = self.tokens[-1]
        if self.take("["):
            return self.until("]", self.attribute)
        if self.take("{"):
            return dict(self.until("}", self.entry))
        if token == "(":
            return self.types(), self.take("->") and self.types()
        if self.take("dense") and self.take("<"):
            return dense(self.bracketed(), self.take(":") and tensor_type(self.type()))
        if self.take("@"):
            return "@" + unescape(self.tokens.pop()).decode()
        text = self.type()
        element = self.take(":") and self.type()
        if text.startswith('"'):
            return unescape(text)
        if text.startswith("array<i"):
            return [int(n) for n in re.findall(r"(?<=[:,])-?\d+", text)]
        if re.match(r"-?\d", text):
            element = element or ("f64" if "." in text else "i64")
            return dense([text], tf.TensorSpec([], DTYPES.get(element, tf.int64))).item()
        return {"true": True, "false": False}.get(text, text)

    def entry(self) -> tuple[str, Any]:
        return self.tokens.pop().strip('"'), self.attribute() if self.take("=") else True

    def value(self) -> str:
        name = self.tokens.pop()
        return name if "#" in name else f"{name}#0"

    def region(self) -> Region:
        self.take("{")
        arguments = []
        if self.take("^bb0") and self.take("("):
            arguments = self.until(")", lambda: (self.value(), self.take(":") and self.type()))
        self.take(":")
        return Region(arguments, self.until("}", self.op))

    def op(self) -> Op:
        def group() -> list[str]:
            name = self.tokens.pop()
            return [f"{name}#{i}" for i in range(int(self.tokens.pop()) if self.take(":") else 1)]

        results = sum(self.until("=", group), []) if self.tokens[-1].startswith("%") else []
        name = self.tokens.pop().strip('"')
        operands = self.take("(") and self.until(")", self.value)
        attributes = self.until(">", self.attribute)[0] if self.take("<") else {}
        regions = self.until(")", self.region) if self.take("(") else []
        attributes |= self.attribute() if self.tokens[-1] == "{" else {}
        operand_types, types = self.take(":") and self.attribute()
        return Op(name, operands, operand_types, results, types, attributes, regions)
