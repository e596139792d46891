"""Audio, quantization and mathematics that TensorFlow's own compiler lacks, against its kernels."""

import numpy as np
import pytest
import tensorflow as tf
from cpu_kernels import ALL_SIZES, Case, in_other_forms, static, symbolic, uniform
from graphs import normal
from tensorflow import raw_ops as ops
from tensorflow.core.util.quantization.uniform_quant_ops_attr_pb2 import (
    UniformQuantizedConvolutionDimensionNumbersAttr as ConvolutionAxes,
)


def cepstrum(signal, rate=16000, **options):
    power = ops.AudioSpectrogram(input=signal, window_size=200, stride=90, magnitude_squared=True)
    return ops.Mfcc(spectrogram=power, sample_rate=rate, **options)


def decoded(logits, lengths):
    options = [{"merge_repeated": True}, {"merge_repeated": False, "blank_index": 1}]
    return [ops.CTCGreedyDecoder(inputs=logits, sequence_length=lengths, **some) for some in options]


def ctc_loss(logits, indices, labels, lengths):
    """The second sequence is too short for its repeats, and the third for its labels."""
    operands = {"inputs": logits, "labels_indices": indices, "labels_values": labels, "sequence_length": lengths}
    options = [{}, {"ctc_merge_repeated": False}, {"preprocess_collapse_repeated": True}]
    return [ops.CTCLoss(**operands, **some, ignore_longer_outputs_than_inputs=True) for some in options]


LABELS = tf.ragged.constant([[0, 1, 1, 2, 0], [2, 2, 2], [0, 1, 0], [2, 1], [1]]).to_sparse()


def least_squares(a, rhs):
    deficient = tf.concat([a[..., :2], 2 * a[..., :1]], -1)
    methods = [(a, True), (a, False), (deficient, False)]
    return [ops.MatrixSolveLs(matrix=matrix, rhs=rhs, l2_regularizer=0.3, fast=fast) for matrix, fast in methods]


def banded(bands, rhs):
    flags = [{"lower": lower, "adjoint": adjoint} for lower in (False, True) for adjoint in (False, True)]
    return [ops.BandedTriangularSolve(matrix=bands, rhs=rhs, **some) for some in flags]


def histograms(x):
    return tf.histogram_fixed_width(x, [-1.0, 2.0], 30), tf.histogram_fixed_width(
        tf.cast(x * 30, tf.int32), [-49, 49], 2
    )


def levels(*shape):
    return uniform(-128, 127, *shape, dtype=np.int8)


def quantized(x):
    return tf.bitcast(x, {tf.int8: tf.qint8, tf.int32: tf.qint32}[x.dtype])


def plain(x):
    return tf.bitcast(x, {tf.qint8: tf.int8, tf.qint32: tf.int32}[x.dtype])


def encoding(prefix, scale, axis=-1, count=3, bits=8):
    """The operands and attributes that say what the integers of one tensor stand for."""
    scales, zeros = (scale, 3) if axis < 0 else (scale * uniform(0.5, 2, count), np.arange(count, dtype=np.int32) - 1)
    return {
        f"{prefix}scales": scales,
        f"{prefix}zero_points": zeros,
        f"{prefix}quantization_axis": axis,
        f"{prefix}quantization_min_val": -(2 ** (bits - 1)),
        f"{prefix}quantization_max_val": 2 ** (bits - 1) - 1,
    }


def conversions(x, axis):
    stored = ops.UniformQuantize(input=x, Tout=tf.qint8, **encoding("", 0.013, axis))
    wide = ops.UniformQuantize(input=x, Tout=tf.qint32, **encoding("", 0.002, bits=32))
    narrow = ops.UniformRequantize(
        input=wide, Tout=tf.qint8, **encoding("input_", 0.002, bits=32), **encoding("output_", 0.004, axis)
    )
    total = ops.UniformQuantizedAdd(
        lhs=wide,
        rhs=wide,
        **encoding("lhs_", 0.3, axis, bits=32) | encoding("rhs_", 0.07, axis, bits=32),
        **encoding("output_", 0.2, axis, bits=32),
    )
    low, high = (quantized(tf.constant(end, shape=[] if axis < 0 else [3])) for end in (-90, 200))
    clipped = ops.UniformQuantizedClipByValue(operand=wide, min=low, max=high, **encoding("", 0.002, axis, bits=32))
    restored = ops.UniformDequantize(input=stored, Tout=tf.float32, **encoding("", 0.013, axis))
    return [*map(plain, [stored, wide, narrow, total, clipped]), restored]


def products(exact, hybrid, shape, kernel, axes, features=3, **options):
    """`axes` are those of the scales of the kernel and of the output."""

    def function(x, y, floats):
        right = {"rhs": quantized(y), **encoding("rhs_", 0.02, axes[0], features), **options}
        ends = encoding("lhs_", 0.1) | encoding("output_", 0.03, axes[1], features, bits=32)
        return plain(exact(lhs=quantized(x), Tout=tf.qint32, **right, **ends)), hybrid(
            lhs=floats, Tout=tf.float32, **right
        )

    words = "b" + "." * (len(shape) - 1)
    return Case(function, f"{words} {'.' * len(kernel)} {words}", levels(*shape), levels(*kernel), normal(*shape))


DOTS = ops.UniformQuantizedDot, ops.UniformQuantizedDotHybrid
CONVOLUTIONS = ops.UniformQuantizedConvolution, ops.UniformQuantizedConvolutionHybrid
CHANNELS_LAST = ConvolutionAxes(
    input_feature_dimension=3,
    input_spatial_dimensions=[1, 2],
    kernel_input_feature_dimension=2,
    kernel_output_feature_dimension=3,
    kernel_spatial_dimensions=[0, 1],
    output_feature_dimension=3,
    output_spatial_dimensions=[1, 2],
).SerializeToString()


def rounding_gradient(x):
    return ops.QuantizeAndDequantizeV4Grad(
        gradients=x * x, input=x, input_min=[-1.0, 0, -2], input_max=[1.0, 1, 0], axis=1
    )


def nth_elements(x, n):
    typed = [x, tf.cast(x, tf.float16), tf.cast(x * 99, tf.int64), tf.cast(abs(x) * 70, tf.uint8)]
    return [ops.NthElement(input=x, n=1, reverse=True), *(ops.NthElement(input=x, n=n) for x in typed)]


CASES = {
    "spectrogram": Case(lambda x: ops.AudioSpectrogram(input=x, window_size=20, stride=7), "sc", normal(64, 2)),
    "spectrogram_of_too_little": Case(
        lambda x: ops.AudioSpectrogram(input=x, window_size=8, stride=2), "sc", normal(7, 1)
    ),
    "cepstrum": Case(cepstrum, "sc", normal(600, 2), atol=1e-4),
    "cepstrum_at_any_rate": Case(
        lambda x, rate: cepstrum(
            x, rate, lower_frequency_limit=300, filterbank_channel_count=9, dct_coefficient_count=5
        ),
        "sc -",
        *(normal(400, 1), np.int32(22050)),
        atol=1e-4,
    ),
    "greedy_decoding": Case(decoded, "tbc b", np.round(normal(9, 3, 4)), np.int32([9, 0, 6])),
    "ctc_loss": Case(
        ctc_loss,
        "tbc n. n b",
        normal(8, 5, 4),
        LABELS.indices.numpy(),
        LABELS.values.numpy(),
        np.int32([8, 4, 2, 3, 1]),
    ),
    "histogram": Case(histograms, "bn", np.round(normal(9, 30), 1)),
    "least_squares_tall": Case(least_squares, "b.. b.n", np.float64(normal(2, 5, 3)), np.float64(normal(2, 5, 2))),
    "least_squares_wide": Case(least_squares, "b.. b.n", np.float64(normal(2, 4, 6)), np.float64(normal(2, 4, 2))),
    "nth_element": Case(nth_elements, "bn -", np.round(normal(9, 7), 1), np.int32(3)),
    "isotonic": Case(lambda x: tf.nn.isotonic_regression(x), "bn", normal(3, 20)),
    "lu": Case(lambda x: tf.linalg.lu(x, tf.int64), "bnn", normal(2, 5, 5)),
    "lu_in_panels": Case(lambda x: tf.linalg.lu(x), "bnn", np.float64(normal(2, 70, 70))),
    "lu_complex": Case(lambda x: tf.linalg.lu(x), "nn", normal(6, 6) + 1j * normal(6, 6, seed=1)),
    "conversions": Case(lambda x: conversions(x, -1), "bn", normal(40, 3)),
    "conversions_per_channel": Case(lambda x: conversions(x, 1), "b.", normal(40, 3)),
    "dot": products(*DOTS, [4, 9], [9, 3], [-1, -1]),
    "dot_per_channel": products(*DOTS, [4, 9], [9, 3], [1, 1]),
    "convolution": products(
        *CONVOLUTIONS, [2, 2, 6, 7], [3, 2, 2, 3], [0, 1], padding="SAME", window_strides=[2, 1], lhs_dilation=[1, 2]
    ),
    "convolution_in_groups": products(
        *(*CONVOLUTIONS, [2, 6, 7, 4], [2, 3, 2, 6], [3, -1], 6),
        padding="EXPLICIT",
        explicit_padding=[1, 0, 2, 1],
        rhs_dilation=[2, 1],
        feature_group_count=2,
        dimension_numbers=CHANNELS_LAST,
    ),
    "rounding": Case(rounding_gradient, "b.", normal(5, 3)),
}


@pytest.mark.parametrize("check", ALL_SIZES)
@pytest.mark.parametrize("name", CASES)
def test_values_are_those_of_the_cpu_kernel(name, check):
    check(CASES[name])


@pytest.mark.parametrize("name", ["cepstrum", "lu_in_panels", "convolution"])
def test_every_form(name):
    in_other_forms(CASES[name])


@pytest.mark.parametrize("check", [static, symbolic])
def test_banded_triangular_matrices(check):
    check(Case(banded, "bkn nm", uniform(1, 2, 2, 3, 5), normal(5, 2)))


def test_a_convolution_in_groups_of_the_batch():
    static(products(*CONVOLUTIONS, [4, 2, 5, 5], [6, 2, 2, 2], [0, 1], 6, padding="VALID", batch_group_count=2))


def test_fourier_transforms_of_symbolic_lengths():
    def function(x):
        spectrum = tf.signal.rfft2d(x)
        cubes = [transform(tf.complex(x, x * x)) for transform in (tf.signal.fft3d, tf.signal.ifft)]
        return spectrum, tf.signal.irfft2d(spectrum), cubes

    symbolic(Case(function, "abc", normal(3, 5, 38), atol=1e-3))


SPECIAL = """BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1
    Dawsn Expint FresnelCos FresnelSin Spence"""


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-5), (np.float64, 1e-11)])
def test_special_functions(dtype, tolerance):
    x = np.concatenate([np.geomspace(1e-6, 60, 400), [1, -0.5, -7, np.nan]]).astype(dtype)
    static(
        Case(lambda x: [getattr(ops, name)(x=x) for name in SPECIAL.split()], ".", x, rtol=tolerance, atol=tolerance)
    )
