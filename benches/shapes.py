"""Graphs that are large in one way each, to show costs that grow faster than the graph."""

from collections.abc import Callable

import tensorflow as tf
from tpu.tracing import Program, Variable, named, on_host, split
from training_steps import DIGITS, Adam, Model, Momentum, bert, cross_entropy, dense, many_functions, mlp, traced

ROW = tf.TensorSpec([4, 8])


def replicated(step: Callable, p: Program | None = None) -> str:
    program = p or Program("step", 2)
    program.trace(lambda xs: program.replicate(step, xs), [ROW] * program.replicas)
    return program.mlir


def unrolled_rnn(steps: int) -> str:
    def loss(m: Model, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        inward, recurrent, state = m.weight(16, 64), m.weight(64, 64), tf.zeros([32, 64])
        for step in range(steps):
            state = tf.tanh(x[:, step] @ inward + state @ recurrent)
        return cross_entropy(state, labels)

    return traced(Program("rnn", 2), "mirrored", loss, Momentum, [tf.TensorSpec([32, steps, 16]), DIGITS[1]])


def nested_calls(depth: int) -> str:
    p = Program("calls", 2)
    total = Variable(p, ROW.shape)

    def level(remaining: int, x: tf.Tensor) -> tf.Tensor:
        total.add(x)
        return tf.tanh(named(f"level_{remaining}", lambda y: level(remaining - 1, y))(x * 2)) if remaining else x

    return replicated(lambda x: level(depth, x), p)


def nested_control_flow(depth: int) -> str:
    p = Program("control_flow", 2)
    total = Variable(p, ROW.shape)

    def level(remaining: int, x: tf.Tensor) -> tf.Tensor:
        total.add(x)
        if remaining == 0:
            return x
        if remaining % 2:
            return tf.cond(tf.reduce_sum(x) > 0, lambda: level(remaining - 1, x * 2), lambda: -x)
        return tf.while_loop(lambda y: tf.reduce_sum(y) < 9, lambda y: [level(remaining - 1, y + 1)], [x])[0]

    return replicated(lambda x: level(depth, x), p)


def variables(count: int) -> str:
    p = Program("variables", 2)
    totals = [Variable(p, ROW.shape) for _ in range(count)]

    def step(x: tf.Tensor) -> None:
        for total in totals:
            total.add(x)

    return replicated(step, p)


def replicas(count: int) -> str:
    return traced(Program("replicas", count, hosts=count // 8), "mirrored", mlp, Adam, DIGITS)


def cores(count: int) -> str:
    def loss(m: Model, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        for _ in range(8):
            x = tf.nn.relu(split(dense(m, x, 640, split=1), 1, count))
        return cross_entropy(x, labels)

    return traced(Program("cores", 2, cores=count), "mirrored", loss, Adam, DIGITS)


def host_ops(count: int) -> str:
    def step(x: tf.Tensor) -> tf.Tensor:
        for _ in range(count):
            x = tf.tanh(on_host(tf.sin, x * 2))
        return x

    return replicated(step)


def distinct_types(count: int) -> str:
    def step(x: tf.Tensor) -> tf.Tensor:
        for index in range(count):
            x = tf.pad(x + float(index), [[0, 0], [0, 1]])
        return x

    return replicated(step)


# Each with a small size and one about ten times as large.
SHAPES: dict[str, tuple[Callable[[int], str], int, int]] = {
    "transformer": (bert, 12, 120),
    "clusters": (many_functions, 16, 160),
    "unrolled_rnn": (unrolled_rnn, 200, 2000),
    "nested_calls": (nested_calls, 20, 200),
    "nested_control_flow": (nested_control_flow, 10, 100),
    "variables": (variables, 500, 5000),
    "replicas": (replicas, 24, 256),
    "cores": (cores, 8, 64),
    "host_ops": (host_ops, 50, 500),
    "distinct_types": (distinct_types, 500, 5000),
}
