"""Runs programs that have symbolic sizes, or results whose shapes depend on data."""

import inspect
import re

import numpy as np
import tensorflow as tf
from bridge._xla import refined_code as refined
from harness import execute
from jax.interpreters import mlir
from jaxlib.mlir import ir


def traced(function, *specs):
    """TF-dialect MLIR for a function of tensors whose sizes may be open."""
    flattened = lambda *parameters: [x for x in tf.nest.flatten(function(*parameters)) if tf.is_tensor(x)]
    if len(names := inspect.signature(function).parameters) == len(specs):
        specs = [tf.TensorSpec(spec.shape, spec.dtype, name) for spec, name in zip(specs, names)]
    concrete = tf.function(flattened, autograph=False).get_concrete_function(*specs)
    text = tf.mlir.experimental.convert_function(concrete, "")
    return re.sub(r"func.func @\S+?\(", "func.func @main(", text, count=1).encode()


def run(program, *inputs):
    """The results, each cut to its true shape. Padding must be zeros."""
    program = program if isinstance(program, bytes) else program.encode()
    results = execute(refined(program, *inputs) if b"?x" in program else program, *inputs)
    with mlir.make_ir_context():
        module = ir.Module.parse(program)
        marks = ir.SymbolTable(module.operation)["main"].attributes["res_attrs"]
        shape_of = {i: mark["bridge.shape_of"].value for i, mark in enumerate(marks) if "bridge.shape_of" in mark}
    for index, padded in shape_of.items():
        corner = tuple(slice(size) for size in results[index])
        whole, results[padded] = results[padded].copy(), results[padded][corner]
        whole[corner] = 0
        assert not np.any(whole), f"result {padded} is not padded with zeros"
    return [result for index, result in enumerate(results) if index not in shape_of]
