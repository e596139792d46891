"""Shape inference, canonicalization and CSE leave the values of random programs alone."""

import random

import numpy as np
import pytest
from harness import bridge, execute

UNARY = ["Neg", "Abs", "Sqrt", "Square", "Log", "Relu", "Softmax", "Floor"]
BINARY = ["Add", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "DivNoNan", "MulNoNan", "Xdivy", "Pow"]
COMPARISONS = ["Less", "GreaterEqual", "Equal"]
MATRIX = "tensor<3x3xf32>"
INPUTS = [
    np.array([[0.5, -2, 0], [np.nan, 7, np.inf], [1, 3, -0.25]], np.float32),
    np.array([[4, 0, 0], [1.5, np.nan, 2], [-np.inf, 3, 9]], np.float32),
]


class Program:
    """Expressions of two matrices, whose types are left for shape inference to find."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []

    def op(self, name, *operands, attrs="", result="tensor<*xf32>"):
        value = f"%{len(self.lines)}"
        names, types = (", ".join(operand[part] for operand in operands) for part in (0, 1))
        self.lines.append(f'{value} = "tf.{name}"({names}) {{{attrs}}} : ({types}) -> {result}')
        return value, result

    def constant(self, value, ty):
        return self.op("Const", attrs=f"value = dense<{value}> : {ty}", result=ty)

    def matrix(self, depth):
        pick = self.random.choice
        if depth == 0:
            return pick(["%x", "%y"]), MATRIX
        x = self.matrix(depth - 1)
        number = self.constant(pick([0.0, 1.0, 4.0, 6.0]), pick(["tensor<f32>", MATRIX]))
        match self.random.randrange(8):
            case 0 | 1:
                return self.op(pick(UNARY), x)
            case 2 | 3:
                return self.op(pick(BINARY), *self.random.sample([x, self.matrix(depth - 1)], 2))
            case 4 | 5:
                return self.op(pick(BINARY), *self.random.sample([x, number], 2))
            case 6:
                holds = self.op(pick(COMPARISONS), x, self.matrix(0), result="tensor<*xi1>")
                return self.op("SelectV2", self.op("LogicalNot", holds, result="tensor<*xi1>"), x, number)
        return self.op("Transpose", x, self.constant(pick([[0, 1], [1, 0]]), "tensor<2xi32>"))

    def text(self, count):
        names, types = (", ".join(part) for part in zip(*(self.matrix(2) for _ in range(count))))
        main = f"func.func @main(%x: {MATRIX}, %y: {MATRIX}) -> ({types})"
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"module attributes {{tf.versions = {{producer = 1 : i32}}}} {{\n{main} {{\n{body}\n}}\n}}"


@pytest.mark.parametrize("seed", range(4))
def test_simplifying_keeps_values(seed):
    original = Program(seed).text(100)
    simplified = bridge("opt", "-tf-standard-pipeline", "-", input=original.encode())
    assert "*" not in simplified
    before, after = (execute(bridge("lower", "-", input=text.encode()), *INPUTS) for text in (original, simplified))
    for index, (expected, actual) in enumerate(zip(before, after, strict=True)):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, err_msg=f"result {index}")
