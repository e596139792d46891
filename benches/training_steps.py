"""TPU training steps of real models, as TensorFlow's front end traces them."""

from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf
from tpu.tracing import Program, Variable, named, raw, split


class Model:
    """Creates the variables of `loss(model, *batch)` in a dry run, then replays them in order."""

    def __init__(self, program: Program, layout: str, loss: Callable, batch: Sequence[tf.TensorSpec]) -> None:
        self.program, self.layout, self.loss = program, layout, loss
        self.variables: list[Variable] = []
        self.weights: list[Variable] = []
        self.tape: tf.GradientTape | None = None
        self.replay: Iterator[Variable] = iter(())
        self.values: list[tf.Tensor] = []
        tf.function(lambda *xs: loss(self, *xs), autograph=False).get_concrete_function(*batch)

    def _next(self, shape: Sequence[int], tiles: Sequence[int] = ()) -> Variable:
        if self.tape:
            return next(self.replay)
        with tf.init_scope():
            self.variables.append(Variable(self.program, shape, self.layout, tiles))
        return self.variables[-1]

    def weight(self, *shape: int, split: int | None = None) -> tf.Tensor:
        """A trained variable, split over the cores along dimension `split` if there are several."""
        cores = self.program.cores
        tiled = split is not None and cores > 1
        variable = self._next(shape, [cores if d == split else 1 for d in range(len(shape))] if tiled else ())
        if not self.tape:
            self.weights.append(variable)
            return tf.zeros(shape)
        self.values.append(variable.read())
        self.tape.watch(self.values[-1])
        return self.values[-1]

    def moving_average(self, value: tf.Tensor) -> None:
        variable = self._next(value.shape)
        if self.tape:
            raw.AssignSubVariableOp(resource=variable.handle, value=(variable.read() - value) * 0.01)

    def split(self, x: tf.Tensor, dimension: int) -> tf.Tensor:
        return split(x, dimension, self.program.cores) if self.program.cores > 1 else x

    def step(self, optimizer: "Adam | Momentum", *batch: tf.Tensor) -> tf.Tensor:
        self.replay, self.values = iter(self.variables), []
        with tf.GradientTape() as self.tape:
            loss = self.loss(self, *batch)
        gradients = self.tape.gradient(loss, self.values)
        optimizer.apply([self.program.sum(tf.convert_to_tensor(g)) for g in gradients])
        return loss


def dense(m: Model, x: tf.Tensor, width: int, split: int | None = None) -> tf.Tensor:
    kernel = m.weight(x.shape[-1], width, split=split)
    product = tf.matmul(x, kernel) if x.shape.rank == 2 else tf.einsum("bsd,df->bsf", x, kernel)
    return tf.nn.bias_add(product, m.weight(width))


def cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def mlp(m: Model, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    for width in (256, 128):
        x = tf.nn.relu(dense(m, x, width))
    return cross_entropy(dense(m, x, 10), labels)


def resnet50(m: Model, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    def convolve(x: tf.Tensor, size: int, width: int, stride: int = 1) -> tf.Tensor:
        x = tf.nn.conv2d(x, m.weight(size, size, x.shape[-1], width), stride, "SAME")
        x, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, m.weight(width), m.weight(width))
        m.moving_average(mean)
        m.moving_average(variance)
        return x

    x = tf.nn.max_pool2d(tf.nn.relu(convolve(x, 7, 64, 2)), 3, 2, "SAME")
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            shortcut = convolve(x, 1, 4 * width, stride) if block == 0 else x
            x = tf.nn.relu(convolve(tf.nn.relu(convolve(x, 1, width)), 3, width, stride))
            x = tf.nn.relu(convolve(x, 1, 4 * width) + shortcut)
    return cross_entropy(dense(m, tf.reduce_mean(x, [1, 2]), 1000), labels)


def transformer(layers: int, width: int, heads: int, vocabulary: int, causal: bool) -> Callable:
    def normalize(m: Model, x: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, m.weight(width), m.weight(width), 1e-6)

    def attend(m: Model, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        shape = [*x.shape[:2], heads, width // heads]
        q, k, v = (m.split(tf.reshape(dense(m, x, width, split=1), shape), 2) for _ in range(3))
        scores = tf.einsum("bqhd,bkhd->bhqk", q * shape[-1] ** -0.5, k) + (mask - 1) * 1e9
        mixed = tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores), v)
        return dense(m, tf.reshape(mixed, x.shape), width, split=0)

    def loss(m: Model, tokens: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        length = tokens.shape[1]
        if causal:
            mask = tf.linalg.band_part(tf.ones([length, length]), -1, 0)
        else:
            mask = tf.cast(tokens > 0, tf.float32)[:, None, None, :]
        dropout = (lambda x: x) if causal else (lambda x: tf.nn.dropout(x, 0.1))
        table = m.weight(vocabulary, width, split=0)
        x = tf.gather(table, tokens) + m.weight(length, width)
        for _ in range(layers):
            x = normalize(m, x + dropout(attend(m, x, mask)))
            hidden = m.split(tf.nn.gelu(dense(m, x, 4 * width, split=1), approximate=causal), 2)
            x = normalize(m, x + dropout(dense(m, hidden, width, split=0)))
        return cross_entropy(tf.einsum("bsd,vd->bsv", x, table), labels)

    return loss


def slots(weights: Sequence[Variable]) -> list[Variable]:
    return [Variable(w.program, w.shape, w.layout, w.tiles) for w in weights]


class Momentum:
    def __init__(self, weights: Sequence[Variable]) -> None:
        self.weights, self.velocities = weights, slots(weights)

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        for w, v, g in zip(self.weights, self.velocities, gradients, strict=True):
            raw.ResourceApplyKerasMomentum(var=w.handle, accum=v.handle, lr=0.1, grad=g, momentum=0.9)


class Adam:
    def __init__(self, weights: Sequence[Variable]) -> None:
        self.weights, self.m, self.v = weights, slots(weights), slots(weights)
        self.steps = Variable(weights[0].program, (), weights[0].layout)

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        step = self.steps.read() + 1
        powers = {"beta1_power": tf.pow(0.9, step), "beta2_power": tf.pow(0.999, step)}
        rates = {"lr": 0.1, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-7}
        for w, m, v, g in zip(self.weights, self.m, self.v, gradients, strict=True):
            raw.ResourceApplyAdam(var=w.handle, m=m.handle, v=v.handle, grad=g, **powers, **rates)
        self.steps.assign(step)


def trainer(p: Program, layout: str, loss: Callable, optimizer: type, batch: Sequence[tf.TensorSpec]) -> Callable:
    """A function of per-replica batches that trains one step and returns the summed loss."""
    model = Model(p, layout, loss, batch)
    state = optimizer(model.weights)
    return lambda *inputs: tf.add_n(tf.nest.flatten(p.replicate(lambda *xs: model.step(state, *xs), *inputs)))


def traced(p: Program, layout: str, loss: Callable, optimizer: type, batch: Sequence[tf.TensorSpec]) -> str:
    p.trace(trainer(p, layout, loss, optimizer, batch), *([spec] * p.replicas for spec in batch))
    return p.mlir


LABELS = tf.TensorSpec([32], tf.int32)
DIGITS = [tf.TensorSpec([32, 784]), LABELS]
IMAGES = [tf.TensorSpec([32, 224, 224, 3]), LABELS]
TEXT = [tf.TensorSpec([8, 128], tf.int32)] * 2


def bert(layers: int) -> str:
    return traced(Program("bert", 8), "packed", transformer(layers, 768, 12, 30522, causal=False), Adam, TEXT)


def gpt() -> str:
    return traced(Program("gpt", 2, cores=4), "mirrored", transformer(24, 1024, 16, 50304, causal=True), Adam, TEXT)


def many_functions(count: int) -> str:
    p = Program("many_functions", 2)
    parts = [named(f"train_{i}", trainer(p, "mirrored", mlp, Adam, DIGITS)) for i in range(count)]
    p.trace(lambda *inputs: [part(*inputs) for part in parts], *([spec] * 2 for spec in DIGITS))
    return p.mlir


STEPS: dict[str, Callable[[], str]] = {
    "mlp_small": lambda: traced(Program("mlp", 2), "mirrored", mlp, Momentum, DIGITS),
    "resnet50_train": lambda: traced(Program("resnet50", 8), "mirrored", resnet50, Momentum, IMAGES),
    "bert_base_train": lambda: bert(12),
    "gpt_spmd_train": gpt,
    "many_functions": lambda: many_functions(64),
}
