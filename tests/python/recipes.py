"""Recipes for small random graphs. Each takes a `Draw`, which makes its choices and its inputs."""

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops as ops
from tensorflow.python.framework import op_def_registry

FLOAT = [tf.float32, tf.float64, tf.float16, tf.bfloat16]
WIDE = FLOAT[:2]
COMPLEX = [tf.complex64, tf.complex128]
INDEX = [tf.int32, tf.int64]
INT = INDEX + [tf.int8, tf.int16, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
REAL = FLOAT + INT
NUMBER = REAL + COMPLEX
ANY = NUMBER + [tf.bool]
RECIPES = {}
DEFINITIONS = {}


def recipe(*names):
    """Registers a function of a `Draw`; with names, one recipe for each op, which it also takes."""

    def register(function):
        for name in names:
            DEFINITIONS[getattr(ops, name)] = op_def_registry.get(name)
            RECIPES[name] = lambda d, name=name: function(d, getattr(ops, name))
        if not names:
            RECIPES[function.__name__] = function

    return register


@recipe(
    *"""Abs Acos Acosh Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1 BesselI1e Ceil Cos Cosh Elu Erf Erfc Erfinv Exp
    Expm1 Floor Invert IsFinite IsInf IsNan Lgamma Log Log1p Ndtri Neg OnesLike PopulationCount Reciprocal Rint Round
    Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Tan Tanh ZerosLike""".split()
)
def unary(d, op):
    dtype = d.dtype_of(op, FLOAT if op is ops.Reciprocal else NUMBER)
    infinities = "Bessel" not in DEFINITIONS[op].name
    return d.apply(op, d.tensor(d.shape(), dtype, special=infinities))


@recipe(
    *"""AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterEqual Less LessEqual Mul MulNoNan NextAfter
    NotEqual RealDiv SquaredDifference Sub Xdivy Xlog1py Xlogy""".split()
)
def binary(d, op):
    dtype = d.dtype_of(op, FLOAT + COMPLEX if op is ops.RealDiv else NUMBER)
    return d.apply(op, *(d.tensor(shape, dtype, special=op is not ops.Xdivy) for shape in d.broadcastable(2)))


@recipe(*"Div DivNoNan FloorDiv FloorMod Maximum Minimum TruncateDiv TruncateMod".split())
def without_special_values(d, op):
    dtype = d.dtype_of(op, INT + WIDE)
    x, y = (d.tensor(shape, dtype) for shape in d.broadcastable(2))
    return d.apply(op, x, tf.where(y == 0, tf.ones_like(y), y))


def special_pairs(d, dtype):
    """Two vectors that hold every pair of some numbers, zeros, infinities and NaN."""
    values = [0.0, -0.0, 0.5, -1.5, 6.0, np.inf, -np.inf, np.nan]
    return [d.feed(each.ravel(), dtype) for each in np.meshgrid(values, values)]


@recipe(
    *"""EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad SigmoidGrad SoftplusGrad
    SoftsignGrad SqrtGrad TanhGrad""".split()
)
def gradient(d, op):
    dtype, shape = d.dtype_of(op, WIDE + COMPLEX), d.shape()
    ordinary = d.apply(op, d.tensor(shape, dtype), d.tensor(shape, dtype))
    return ordinary, d.apply(op, *special_pairs(d, d.pick(WIDE)))


@recipe()
def guarded_gradients(d):
    functions = tf.sqrt, tf.math.rsqrt, tf.math.reciprocal
    real, z = d.feed([4, 0, -2], d.pick(WIDE)), d.feed([4 + 1j, 0, 1 - 2j], d.pick(COMPLEX))
    return [
        d.with_gradients(lambda x, f=f: tf.where(tf.math.real(x) > 0, f(x), 0), x) for f in functions for x in (real, z)
    ]


@recipe()
def gradients_at_special_values(d):
    x, y = special_pairs(d, d.pick(WIDE))
    unary = [tf.abs, tf.exp, tf.math.log, tf.square, tf.nn.relu, tf.nn.elu, tf.nn.selu, tf.sigmoid, tf.nn.softplus]
    binary = [tf.maximum, tf.minimum, tf.math.divide_no_nan, tf.math.multiply_no_nan, tf.math.xlogy, tf.atan2]
    return [d.with_gradients(f, x) for f in unary] + [d.with_gradients(f, x, y) for f in binary]


@recipe()
def fake_quantization_at_special_values(d):
    gradients, x = special_pairs(d, tf.float32)
    return ops.FakeQuantWithMinMaxArgsGradient(gradients=gradients, inputs=x, min=-1.0, max=1.0)


@recipe()
def orders_with_nan(d):
    dtype = d.pick(WIDE)
    x = d.feed([[3, np.nan, 6, np.inf, -np.inf, 2], [np.nan, 1, 7, 1, 5, np.nan]], dtype)
    rows = d.feed([[1, 2, 5, 7], [1, 2, 5, np.nan]], dtype)
    return [
        [tf.searchsorted(rows, x, side) for side in ("left", "right")],
        ops.Bucketize(input=x, boundaries=[1.0, 4.0]),
        [op(x, 1) for op in (tf.argmax, tf.argmin, tf.reduce_max, tf.reduce_min)],
        [tf.maximum(x, 2), tf.minimum(2 * tf.ones_like(x), x), tf.nn.relu(x), tf.clip_by_value(x, 0, 4)],
        tf.math.in_top_k([0, 2], tf.cast(x, tf.float32), 3),
    ]


@recipe("InplaceAdd", "InplaceSub", "InplaceUpdate")
def in_place(d, op):
    x = d.tensor([4, 2], d.pick(WIDE))
    return op(x=x + 1, i=d.feed([-1, 5, -6], tf.int32), v=d.tensor([3, 2], x.dtype))


@recipe("Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad", "Zeta", "Pow")
def of_positives(d, op):
    dtype, scale = d.pick(WIDE), d.pick([0.1, 1, 8])
    a, x = (abs(d.tensor(shape, dtype)) * scale + 0.01 for shape in d.broadcastable(2))
    return d.apply(op, a + 1.05 if op is ops.Zeta else a, x)


@recipe()
def gamma_derivatives(d):
    x = d.tensor(d.shape(), d.pick(WIDE)) * d.pick([1, 20])
    return tf.math.digamma(x), tf.math.polygamma(tf.cast(d.integer(0, 3), x.dtype), abs(x) + 0.1)


@recipe()
def betainc(d):
    dtype, shape = d.pick(WIDE), d.shape()
    a, b, x = (abs(d.tensor(shape, dtype)) + 0.05 for _ in range(3))
    return tf.math.betainc(a * d.pick([1, 10]), b, tf.minimum(x / 3, 1))


@recipe()
def casts(d):
    source, target = d.pick(ANY), d.pick(ANY)
    x = d.tensor(d.shape(), source, negative=not target.is_unsigned)
    return ops.Cast(x=x, DstT=target, Truncate=source in WIDE and target == tf.float32 and d.flag())


@recipe()
def bitcast(d):
    source, target = d.pick(INT + WIDE + COMPLEX), d.pick(INT)
    parts = [target.size // source.size] if target.size > source.size else []
    return tf.bitcast(d.tensor(d.shape() + parts, source), target)


@recipe()
def select(d):
    dtype, (condition, x, y) = d.pick(ANY), d.broadcastable(3)
    return tf.where(d.tensor(condition, tf.bool), d.tensor(x, dtype, special=True), d.tensor(y, dtype))


@recipe("Sum", "Prod", "Mean", "Max", "Min", "EuclideanNorm", "All", "Any")
def reduction(d, op):
    dtype = tf.bool if op in (ops.All, ops.Any) else d.pick(WIDE + INDEX + (op is ops.Sum) * (INT + COMPLEX))
    x = d.tensor(d.shape(least=int(op is ops.Mean)), dtype)
    return op(input=x, axis=d.constant(d.axes(x)), keep_dims=d.flag())


@recipe("ArgMax", "ArgMin")
def extreme(d, op):
    x = d.tensor(d.shape(1, least=1), d.pick(REAL))
    return op(input=x, dimension=d.axis(x), output_type=d.pick(INDEX))


@recipe("Cumsum", "Cumprod", "CumulativeLogsumexp")
def scan(d, op):
    x = d.tensor(d.shape(1), d.dtype_of(op, WIDE + INDEX + COMPLEX))
    return op(x=x, axis=d.axis(x), exclusive=op is not ops.CumulativeLogsumexp and d.flag(), reverse=d.flag())


@recipe("Softmax", "LogSoftmax")
def softmax(d, op):
    return op(logits=d.tensor(d.shape(1), d.pick(FLOAT)))


@recipe()
def losses(d):
    logits = d.tensor(d.shape(2, 2, least=1), d.pick(WIDE))
    labels = d.indices([logits.shape[0]], logits.shape[1])
    dense = ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=d.tensor([logits.shape[1]], logits.dtype))
    return dense, ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels)


def python_index(d, x):
    bound = lambda: d.pick([None, d.integer(-6, 6)])
    step = lambda: d.pick([None, 1, -1, 2, -3])
    entry = lambda size: (
        d.integer(-size, size - 1) if size and d.integer(0, 3) == 0 else slice(bound(), bound(), step())
    )
    index = [entry(size) for size in x.shape]
    start = d.integer(0, len(index))
    index[start : d.integer(start, len(index))] = [Ellipsis]
    index.insert(d.integer(0, len(index)), None)
    return tuple(index)


@recipe()
def strided_slice(d):
    x = d.tensor(d.shape(1), d.pick(WIDE))
    index = python_index(d, x)
    return d.with_gradients(lambda x: x[index], x), x._with_index_update(x, index, tf.ones_like(x[index]))


@recipe()
def index_at_run_time(d):
    x = d.tensor(d.shape(3, least=1), d.pick(WIDE))
    i = tf.cast(d.indices([], 2 * x.shape[1]), tf.int32) - x.shape[1]
    return d.with_gradients(lambda x: x[1::2, i, ::-1], x), tf.slice(
        x, [0, abs(i + 1) // 2] + [0] * (x.shape.rank - 2), [1] * x.shape.rank
    )


@recipe()
def rearrangements(d):
    x = d.tensor(d.shape(1), d.pick(ANY))
    axis, rank = d.axis(x), x.shape.rank
    return (
        tf.transpose(x, d.rng.permutation(rank)),
        tf.reverse(x, d.axes(x)),
        tf.tile(x, [d.integer(0, 2) for _ in range(rank)]),
        tf.concat([x, x], axis),
        tf.stack([x, x], d.integer(-rank - 1, rank)),
        tf.unstack(x, axis=axis),
        tf.squeeze(tf.expand_dims(x, axis)),
        tf.broadcast_to(x, [2, *x.shape]),
        tf.reshape(x, [-1, *x.shape[1:]]),
        tf.split(x, [x.shape[axis] // 2, -1], axis),
    )


@recipe()
def roll(d):
    x = d.tensor(d.shape(1, least=1), d.pick(WIDE + INDEX))
    return tf.roll(x, d.tensor([2], tf.int32), [d.axis(x), d.axis(x)]), tf.roll(x, d.integer(-9, 9), d.axis(x))


@recipe()
def pad(d):
    x, mode = d.tensor(d.shape(1, least=1), d.pick(WIDE)), d.pick(["CONSTANT", "REFLECT", "SYMMETRIC"])
    paddings = [[d.integer(0, size - 1), d.integer(0, size - 1)] for size in x.shape]
    return d.with_gradients(lambda x: tf.pad(x, paddings, mode), x)


@recipe()
def reverse_sequence(d):
    x = d.tensor(d.shape(2, least=1), d.pick(WIDE + INDEX))
    batch, time = map(int, d.rng.permutation(x.shape.rank)[:2])
    return tf.reverse_sequence(x, d.indices([x.shape[batch]], x.shape[time] + 1), time, batch)


@recipe()
def space_and_batch(d):
    x = d.tensor(d.shape(3, least=1), d.pick(WIDE))
    block = [d.integer(1, 3) for _ in range(d.integer(1, 2))]
    paddings = [[low, -(size + low) % step] for size, step, low in zip(x.shape[1:], block, [0, 1])]
    return d.with_gradients(lambda x: tf.space_to_batch(x, block, paddings), x)


@recipe()
def gather(d):
    x = d.tensor(d.shape(1, least=1), d.pick(ANY))
    axis = d.integer(0, x.shape.rank - 1)
    batch = d.integer(0, axis)
    indices = d.indices([*x.shape[:batch], *d.shape(0, 2)], x.shape[axis])
    return ops.GatherV2(params=x, indices=indices, axis=d.pick([axis, axis - x.shape.rank]), batch_dims=batch)


@recipe("TensorScatterAdd", "TensorScatterSub", "TensorScatterMax", "TensorScatterMin")
def gather_and_scatter_nd(d, op):
    x, outer = d.tensor(d.shape(1, least=1), d.pick(WIDE + INDEX)), d.shape(1, 2)
    depth = d.integer(1, x.shape.rank)
    indices = d.indices([*outer, depth], min(x.shape[:depth]))
    picked = tf.gather_nd(x, indices)
    return picked, op(tensor=x, indices=indices, updates=picked * 2), tf.scatter_nd(indices, picked, x.shape)


@recipe(*(f"UnsortedSegment{name}" for name in ("Sum", "Prod", "Max", "Min")))
def segments(d, op):
    x, count = d.tensor(d.shape(1), d.pick(WIDE + INT)), d.integer(1, 4)
    return op(data=x, segment_ids=d.indices(x.shape[: d.integer(1, x.shape.rank)], count + 1) - 1, num_segments=count)


@recipe()
def one_hot_and_counts(d):
    indices = d.indices(d.shape(1, 2), 6)
    weights = d.pick([tf.zeros([0]), d.tensor(indices.shape, tf.float32)])
    counts = ops.DenseBincount(input=indices, size=tf.constant(4, indices.dtype), weights=weights)
    return tf.one_hot(indices - 1, d.integer(0, 4), axis=d.integer(-1, indices.shape.rank)), counts


@recipe()
def sorting(d):
    x = d.tensor(d.shape(2, 2), d.pick(WIDE + INDEX))
    values, side = d.tensor([x.shape[0], 3], x.dtype), d.pick(["left", "right"])
    return tf.math.top_k(x, d.integer(0, x.shape[1])).values, tf.searchsorted(tf.sort(x), values, side)


@recipe()
def matmul(d):
    dtype, (left, right), (m, k, n) = d.pick(WIDE + COMPLEX + INDEX), d.broadcastable(2), d.shape(3, 3)
    adj_x, adj_y = d.flag(), d.flag()
    x, y = d.tensor(left + ([k, m] if adj_x else [m, k]), dtype), d.tensor(right + ([n, k] if adj_y else [k, n]), dtype)
    return ops.BatchMatMulV2(x=x, y=y, adj_x=adj_x, adj_y=adj_y)


@recipe()
def einsum(d):
    sizes, dtype = dict(zip("abcd", d.shape(4, 4, least=1))), d.pick(WIDE + COMPLEX)
    terms = ["".join(d.pick("abcd") for _ in range(d.integer(0, 3))) for _ in range(d.integer(1, 2))]
    output = "".join(label for label in "".join(terms) if d.flag())[:3]
    inputs = [d.tensor(batch + [sizes[c] for c in term], dtype) for term, batch in zip(terms, d.broadcastable(2))]
    return ops.Einsum(inputs=inputs, equation=",".join("..." + term for term in terms) + f"->{output}...")


def window(d, spatial):
    return [1, *(d.integer(1, 3) for _ in range(spatial)), 1]


@recipe()
def convolution(d):
    spatial, depthwise = d.pick([(2, False), (2, True), (3, False)])
    x = d.tensor([d.integer(1, 2), *(d.integer(5, 8) for _ in range(spatial)), d.integer(1, 3)], tf.float32)
    kernel = d.tensor([*window(d, spatial)[1:-1], x.shape[-1], d.integer(1, 3)], tf.float32)
    strides = [1, *[d.integer(1, 3)] * spatial, 1]
    explicit = [[0, 0], [d.integer(0, 2), 1], [0, d.integer(0, 3)], [0, 0]]
    padding = d.pick(["SAME", "VALID", explicit][: 5 - spatial])
    op = tf.nn.depthwise_conv2d if depthwise else tf.nn.conv2d if spatial == 2 else tf.nn.conv3d
    return d.with_gradients(lambda x, kernel: op(x, kernel, strides, padding), x, kernel)


@recipe()
def pooling(d):
    spatial, op = d.integer(2, 3), d.pick([tf.nn.max_pool, tf.nn.avg_pool])
    x = d.tensor([d.integer(1, 2), *(d.integer(3, 6) for _ in range(spatial)), 2], tf.float32)
    arguments = window(d, spatial), window(d, spatial), d.pick(["SAME", "VALID"]), ["NHWC", "NDHWC"][spatial - 2]
    return d.with_gradients(lambda x: op(x, *arguments), x)


@recipe()
def patches(d):
    x = d.tensor([2, 7, 8, d.integer(1, 2)], d.pick(WIDE + INDEX))
    return tf.image.extract_patches(x, window(d, 2), window(d, 2), window(d, 2), d.pick(["SAME", "VALID"]))


@recipe()
def normalization(d):
    x = d.tensor([2, 3, *d.shape(2, 2, least=1)], tf.float32)
    scale, offset, mean, variance = (d.tensor([x.shape[3]], tf.float32) for _ in range(4))
    options = {"is_training": d.flag(), "exponential_avg_factor": d.pick([1.0, 0.3])}
    norm = lambda x, scale: tf.compat.v1.nn.fused_batch_norm(x, scale, offset, mean, abs(variance), **options)
    radius = d.integer(0, 3)
    local = lambda x: tf.nn.lrn(x, radius, 1.5, 0.3, 0.7)
    return norm(x, scale), d.with_gradients(lambda *xs: norm(*xs)[0], x, scale), d.with_gradients(local, x)


def matrices(d, square=True):
    batch, n = d.shape(0, 2), d.integer(0, 6)
    return d.tensor([*batch, n if square else d.integer(1, 6), n], d.pick(WIDE + COMPLEX))


@recipe()
def solvers(d):
    a = matrices(d)
    rhs, adjoint = d.tensor([*a.shape[:-1], 2], a.dtype), d.flag()
    definite = tf.matmul(a, a, adjoint_b=True) + tf.eye(a.shape[-1], dtype=a.dtype)
    shuffled = tf.reverse(definite, [-2])
    return (
        tf.linalg.cholesky(definite),
        tf.linalg.slogdet(shuffled),
        tf.linalg.det(shuffled),
        tf.linalg.inv(shuffled, adjoint),
        tf.linalg.solve(shuffled, rhs, adjoint),
        tf.linalg.triangular_solve(definite, rhs, d.flag(), adjoint),
    )


@recipe()
def decompositions(d):
    a, full = matrices(d, square=False), d.flag()
    if d.flag():
        a = tf.concat([a, a], d.pick([-1, -2]))
    gram = lambda x: tf.matmul(x, x, adjoint_a=True)
    (q, r), (s, u, v), (e, w) = tf.linalg.qr(a, full), tf.linalg.svd(a, full), tf.linalg.eigh(gram(a) / 8)
    rebuilt = lambda u, s, v: tf.matmul(u * tf.cast(s, a.dtype)[..., None, :], v, adjoint_b=True)
    rank = s.shape[-1]
    return q @ r, gram(q), s, rebuilt(u[..., :rank], s, v[..., :rank]), gram(u), gram(v), e, rebuilt(w, e, w), gram(w)


@recipe()
def tridiagonal(d):
    dtype, batch, n, pivoting = d.pick([tf.float64, tf.complex128]), d.shape(0, 1, least=1), d.integer(1, 6), d.flag()
    bands, rhs = d.tensor([*batch, 3, n], dtype), d.tensor([*batch, n, 2], dtype)
    return ops.TridiagonalSolve(diagonals=bands, rhs=rhs, partial_pivoting=pivoting), tf.linalg.tridiagonal_matmul(
        bands, rhs
    )


@recipe()
def diagonals(d):
    x = d.tensor(d.shape(2, least=1), d.pick(ANY))
    (m, n), align = x.shape[-2:], d.pick(["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])
    k = sorted(d.integer(1 - m, n - 1) for _ in range(2))
    part = tf.linalg.diag_part(x, k=k, align=align)
    return (
        part,
        tf.linalg.set_diag(tf.zeros_like(x), part, k=k, align=align),
        tf.linalg.diag(part, k=k, num_rows=m, num_cols=n, align=align),
        tf.linalg.band_part(x, d.integer(-1, m), d.integer(-1, n)),
    )


@recipe()
def fourier(d):
    x = d.tensor(d.shape(2, least=1), d.pick(WIDE))
    lengths = [d.integer(1, 6), d.integer(2, 6)]
    spectrum = tf.signal.rfft2d(x, lengths)
    return spectrum, tf.signal.irfft2d(spectrum, lengths), tf.signal.ifft(tf.signal.fft2d(spectrum))


@recipe("ResizeBilinear", "ResizeNearestNeighbor")
def resize(d, op):
    x, size = d.tensor([1, d.integer(1, 7), d.integer(1, 7), 2], tf.float32), [d.integer(1, 9), d.integer(1, 9)]
    options = d.pick([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    return d.with_gradients(lambda x: op(images=x, size=size, **options), x)


@recipe()
def colour(d):
    image = tf.sigmoid(d.tensor([2, 3, 3], tf.float32))
    amount = d.tensor([], tf.float32) / 4
    adjusted = ops.AdjustHue(images=image, delta=amount), tf.image.adjust_saturation(image, abs(amount) * 3)
    return adjusted, tf.image.rgb_to_hsv(image), tf.image.hsv_to_rgb(image), tf.image.adjust_contrast(image, amount)


@recipe()
def suppression(d):
    count = d.integer(1, 12)
    boxes, scores = d.tensor([count, 4], tf.float32), d.tensor([count], tf.float32)
    limits = {"max_output_size": d.integer(0, 6), "iou_threshold": d.pick([0.05, 0.3]), "score_threshold": -1.0}
    return ops.NonMaxSuppressionV4(boxes=boxes, scores=scores, pad_to_max_output_size=True, **limits)


@recipe()
def quantization(d):
    x = d.tensor(d.shape(2, least=1), tf.float32)
    low, high = (sign * abs(d.tensor([x.shape[-1]], tf.float32)) for sign in (-1, 1))
    options = {"num_bits": d.integer(2, 8), "narrow_range": d.flag()}
    fake = lambda *xs: tf.quantization.fake_quant_with_min_max_vars_per_channel(*xs, **options)
    options_v2 = options | {"signed_input": d.flag(), "range_given": d.flag(), "axis": x.shape.rank - 1}
    stored = tf.bitcast(d.tensor([5], tf.int8), d.pick([tf.qint8, tf.quint8]))
    return (
        d.with_gradients(fake, x, low, high),
        ops.QuantizeAndDequantizeV2(input=x, input_min=low, input_max=high, **options_v2),
        tf.quantization.dequantize(stored, low[0], high[0], d.pick(["MIN_COMBINED", "MIN_FIRST", "SCALED"])),
    )


@recipe("StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal")
def seeded(d, op):
    return op(shape=d.constant(d.shape()), seed=d.tensor([2], tf.int64), dtype=d.pick(FLOAT))


@recipe()
def seeded_multinomial(d):
    logits = d.tensor([1, d.integer(1, 5)], d.pick(WIDE))
    return ops.StatelessMultinomial(logits=logits, num_samples=d.integer(1, 9), seed=d.tensor([2], tf.int64))


@recipe()
def ranges(d):
    dtype, step = d.pick(WIDE + INDEX), d.pick([1, 2, -1, -3])
    start, count = d.integer(-5, 5), d.integer(0, 7)
    return tf.range(start, start + count * np.sign(step), step, dtype), ops.LinSpace(
        start=0.5, stop=-2.0, num=count + 1
    )


@recipe()
def recurrence(d):
    steps = d.tensor([d.integer(1, 4), 3], d.pick(WIDE))
    weights = d.tensor([3], steps.dtype)

    def run(steps, weights):
        step = lambda state, x: tf.cond(x[0] > 0, lambda: tf.tanh(state * weights + x), lambda: state - x)
        return tf.scan(step, steps, tf.zeros_like(weights)), tf.map_fn(lambda x: tf.sin(x * weights), steps)

    return run(steps, weights), d.with_gradients(
        lambda *xs: tf.map_fn(lambda x: tf.sin(x * xs[1]), xs[0]), steps, weights
    )


@recipe()
def branches_and_loops(d):
    x, index = d.tensor(d.shape(), d.pick(WIDE + INDEX)), tf.cast(d.indices([], 5), tf.int32) - 1
    chosen = tf.switch_case(index, [lambda: x + 1, lambda: -x, lambda: tf.zeros_like(x)])
    return tf.while_loop(lambda i, *_: i < index, lambda i, y, z: (i + 1, y + z, z), (0, x, chosen))


@recipe()
def chain(d):
    x = d.tensor(d.shape(1), d.pick(WIDE + INDEX), special=True)
    for _ in range(d.integer(2, 6)):
        steps = [
            lambda x: x + d.tensor(x.shape[d.integer(0, x.shape.rank) :], x.dtype),
            lambda x: x[python_index(d, x)] if x.shape.rank < 5 else x,
            lambda x: tf.reduce_sum(x, d.axes(x), keepdims=True),
            lambda x: tf.ensure_shape(tf.reshape(x, tf.concat([[-1], tf.shape(x)[1:]], 0)), x.shape),
            lambda x: tf.concat([x, tf.zeros_like(x) + tf.cast(tf.size(x), x.dtype)], d.axis(x)),
            lambda x: tf.where(x > 0, x, x * 2),
            lambda x: tf.transpose(x),
        ]
        x = d.pick(steps)(x)
    return x
