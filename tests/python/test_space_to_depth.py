"""After space-to-depth, a convolution and its filter gradient compute what they did before."""

import numpy as np
import pytest
import tensorflow as tf
from harness import assert_close, bridge, execute

PROGRAM = """
func.func @main(%x: {x}, %w: {w}, %dy: {y}) -> ({y}, {w}) {{
  %r:2 = "tf_device.cluster_func"(%x, %w, %dy) <{{func = @device}}> : ({x}, {w}, {y}) -> ({y}, {w})
  return %r#0, %r#1 : {y}, {w}
}}
func.func private @device(%x: {x}, %w: {w}, %dy: {y}) -> ({y}, {w}) {{
  %amounts = "tf.Const"() {{value = dense<{amounts}> : tensor<4x2xi32>}} : () -> tensor<4x2xi32>
  %sizes = "tf.Const"() {{value = dense<{sizes}> : tensor<4xi32>}} : () -> tensor<4xi32>
  %p = "tf.Pad"(%x, %amounts) : ({x}, tensor<4x2xi32>) -> {p}
  %y = "tf.Conv2D"(%p, %w) {{padding = "VALID", strides = {strides}}} : ({p}, {w}) -> {y}
  %dw = "tf.Conv2DBackpropFilter"(%p, %sizes, %dy) {{padding = "VALID", strides = {strides}}}
    : ({p}, tensor<4xi32>, {y}) -> {w}
  return %y, %dw : {y}, {w}
}}
"""


@pytest.mark.parametrize(
    ("stride", "window", "rows", "columns"),
    [
        (2, (7, 7), [3, 3], [3, 3]),
        (2, (3, 4), [0, 1], [1, 2]),
        (3, (5, 3), [2, 2], [0, 0]),
        (4, (4, 6), [1, 3], [3, 2]),
    ],
)
def test_values_are_unchanged(stride, window, rows, columns):
    rng = np.random.default_rng(0)
    amounts, strides = [[0, 0], rows, columns, [0, 0]], [1, stride, stride, 1]
    x, w = rng.standard_normal((2, 12, 24, 3), np.float32), rng.standard_normal((*window, 3, 5), np.float32)
    p = np.pad(x, amounts)
    y = tf.nn.conv2d(p, w, strides, "VALID")
    dy = rng.standard_normal(tuple(y.shape), np.float32) / 8
    dw = tf.raw_ops.Conv2DBackpropFilter(
        input=p, filter_sizes=w.shape, out_backprop=dy, strides=strides, padding="VALID"
    )
    types = {name: f"tensor<{'x'.join(map(str, a.shape))}xf32>" for name, a in {"x": x, "w": w, "p": p, "y": y}.items()}
    program = PROGRAM.format(amounts=amounts, sizes=list(w.shape), strides=strides, **types)

    folded = bridge("opt", "-tf-tpu-space-to-depth-pass", "-", input=program.encode())
    assert "tf.SpaceToDepth" in folded
    assert str(strides) not in folded
    whole = folded.replace("tf_device.cluster_func", "func.call").replace("<{func =", "<{callee =")
    assert_close(execute(bridge("lower", "-", input=whole.encode()), x, w, dy), [y, dw])
