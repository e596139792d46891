"""The ops of detection and of images that TensorFlow's own compiler lacks, against its CPU kernels."""

import numpy as np
import pytest
import tensorflow as tf
from cpu_kernels import ALL_SIZES, Case, in_other_forms, static, symbolic, uniform
from graphs import normal
from harness import assert_close, lowered, refusal
from open_sizes import run, traced
from tensorflow import raw_ops as ops

IMAGES = normal(2, 7, 9, 3)
# Tied pixels show which one an op prefers.
COARSE = np.round(IMAGES)


def boxes(*shape, size=0.3):
    """Some have their corners swapped, and some leave the unit square."""
    corner = uniform(0, 1, *shape, 2)
    return np.concatenate([corner, corner + size * normal(*shape, 2)], -1)


def with_gradients(function, count=1):
    """Also gives the gradients for the first `count` inputs."""

    def both(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs[:count])
            results = tf.nest.flatten(function(*inputs))
            loss = tf.sin(results[0])
        return results, tape.gradient(loss, inputs[:count])

    return both


def crops(size, count=2, images=IMAGES, **options):
    regions = np.concatenate([boxes(6), np.float32([[0, 0, 1, 1], [1, 1, 0, 0], [0.5, 0.25, 0.5, 1]])])
    crop = lambda x, regions, which: tf.image.crop_and_resize(x, regions, which, size, **options)
    function = with_gradients(crop, count) if count else crop
    return Case(function, "bhwc n. n", images, regions, np.arange(9, dtype=np.int32) % 2, atol=1e-4)


def transform(fill_mode, interpolation, images=IMAGES, count=2):
    matrices = np.float32([[0.9, 0.45, -9.2, -0.4, 1.3, 2.1, 0.01, 0.02], [2, 0, -7, 0, 3, -8.5, 0, 0]])[:count]
    options = {"output_shape": [8, 11], "fill_value": 3.0, "fill_mode": fill_mode, "interpolation": interpolation}
    function = lambda x, matrices: ops.ImageProjectiveTransformV3(images=x, transforms=matrices, **options)
    return Case(function, "bhwc b." if count == 2 else "bhwc ..", images, matrices, atol=1e-4)


def pool(size, stride, padding, **options):
    function = lambda x: tf.nn.max_pool_with_argmax(x, size, stride, padding, **options)
    return Case(with_gradients(function), "bhwc", COARSE)


def dilation(size, strides, rates, padding):
    function = lambda x, kernel: tf.nn.dilation2d(x, kernel, [1, *strides, 1], padding, "NHWC", [1, *rates, 1])
    return Case(with_gradients(function, 2), "bhwc ..c", COARSE, np.round(normal(*size, 3)), atol=1e-4)


def resize(size, method, **options):
    return Case(with_gradients(lambda x: tf.image.resize(x, size, method, **options)), "bhwc", IMAGES, atol=1e-4)


def fused_convolutions(x):
    options = {"paddings": [[0, 0], [1, 2], [2, 0], [0, 0]], "filter": normal(2, 3, 3, 2), "strides": [1, 2, 1, 1]}
    resized = {"size": [5, 12], "mode": "SYMMETRIC", "padding": "VALID"}
    return [
        ops.FusedPadConv2D(input=x, mode="REFLECT", padding="SAME", **options),
        *(
            ops.FusedResizeAndPadConv2D(input=x, resize_align_corners=flag, **resized, **options)
            for flag in (False, True)
        ),
    ]


def glimpses(x, offsets):
    flags = [
        {"centered": centered, "normalized": normalized} for centered in (False, True) for normalized in (False, True)
    ]
    options = {"input": x, "size": [3, 4], "offsets": offsets, "uniform_noise": False, "noise": "zero"}
    return [op(**options, **some) for op in (ops.ExtractGlimpse, ops.ExtractGlimpseV2) for some in flags]


def suppression(function, count=300, size=0.3):
    return Case(
        lambda boxes, scores: function(boxes=boxes, scores=scores), "n. n", boxes(count, size=size), normal(count)
    )


def limits(most, overlap=0.3, score=-1.0, **others):
    return {"max_output_size": most, "iou_threshold": overlap, "score_threshold": score, **others}


def combined(variants, per_class, total, **options):
    function = lambda boxes, scores: tf.image.combined_non_max_suppression(boxes, scores, per_class, total, **options)
    axes = "bn.. bnc" if variants == 1 else "bnc. bnc"
    return Case(function, axes, boxes(2, 40, variants), normal(2, 40, 3))


CASES = {
    "crop": crops([3, 5], extrapolation_value=-2.0),
    "crop_one_row": crops([1, 4]),
    "crop_nearest": crops([4, 3], count=1, method="nearest"),
    "crop_bytes": crops([7, 9], count=0, images=uniform(0, 255, 2, 7, 9, 3, dtype=np.uint8)),
    "transform_constant": transform("CONSTANT", "BILINEAR"),
    "transform_reflect": transform("REFLECT", "BILINEAR", uniform(0, 255, 2, 7, 9, 3, dtype=np.uint8)),
    "transform_wrap": transform("WRAP", "NEAREST"),
    "transform_nearest": transform("NEAREST", "NEAREST", count=1),
    "glimpses": Case(glimpses, "bhwc b.", IMAGES, np.float32([[0.4, -0.7], [1.2, 0.6]])),
    "pool": pool([2, 3], [2, 1], "VALID"),
    "pool_with_batch": pool(3, 2, "SAME", include_batch_in_index=True),
    "pool_large_window": pool(6, 2, "SAME"),
    "pool_over_channels": Case(
        lambda x: tf.nn.max_pool_with_argmax(x, [1, 1, 1, 3], [1, 1, 1, 3], "VALID"), "bhw.", IMAGES
    ),
    "dilation": dilation([2, 3], [2, 1], [1, 2], "VALID"),
    "dilation_same": dilation([3, 2], [1, 2], [2, 1], "SAME"),
    "area": Case(lambda x: [tf.image.resize(x, size, "area") for size in ([3, 4], [10, 9])], "bhwc", IMAGES),
    "area_aligned": Case(lambda x: ops.ResizeArea(images=x, size=[4, 1], align_corners=True), "bhwc", IMAGES),
    "fused_convolutions": Case(fused_convolutions, "bhw.", IMAGES[:1]),
    "bicubic": resize([4, 12], "bicubic"),
    "lanczos": resize([4, 12], "lanczos3", antialias=True),
    "suppression_v1": suppression(lambda **x: ops.NonMaxSuppression(**x, max_output_size=9, iou_threshold=0.1)),
    "suppression_of_many_blocks": suppression(lambda **x: ops.NonMaxSuppressionV3(**x, **limits(400)), 700, 0.2),
    "suppression_padded": suppression(
        lambda **x: ops.NonMaxSuppressionV4(**x, **limits(30), pad_to_max_output_size=True), 20
    ),
    "suppression_with_scores": suppression(lambda **x: ops.NonMaxSuppressionV5(**x, **limits(50), soft_nms_sigma=0.0)),
    "soft_suppression": suppression(
        lambda **x: ops.NonMaxSuppressionV5(**x, **limits(200, score=0.2), soft_nms_sigma=0.3)
    ),
    "soft_suppression_of_negative_scores": suppression(
        lambda **x: ops.NonMaxSuppressionV5(**x, **limits(40, score=-9.0), soft_nms_sigma=0.5), 40
    ),
    "suppression_with_ties_and_open_limits": Case(
        lambda boxes, scores, most, overlap, sigma: [
            ops.NonMaxSuppressionV2(boxes=boxes, scores=scores, max_output_size=most, iou_threshold=overlap),
            ops.NonMaxSuppressionV5(boxes=boxes, scores=scores, **limits(most, overlap), soft_nms_sigma=sigma),
        ],
        "n. n - - -",
        *(np.round(boxes(200) * 4), np.round(normal(200)), np.int32(150), np.float32(0.5), np.float32(0)),
    ),
    "suppression_by_overlaps": Case(
        lambda overlaps, scores: tf.image.non_max_suppression_overlaps(overlaps, scores, 99, 0.9, -1.0),
        "nn n",
        *(uniform(0, 1, 150, 150), normal(150)),
    ),
    "combined": combined(1, 4, 10, iou_threshold=0.2),
    "combined_with_boxes_per_class": combined(3, 30, 70, score_threshold=0.3, clip_boxes=False),
    "combined_padded_per_class": combined(1, 2, 50, pad_per_class=True),
}


@pytest.mark.parametrize("check", ALL_SIZES)
@pytest.mark.parametrize("name", CASES)
def test_values_are_those_of_the_cpu_kernel(name, check):
    check(CASES[name])


@pytest.mark.parametrize("name", ["crop", "pool_large_window", "suppression_of_many_blocks", "combined"])
def test_every_form(name):
    in_other_forms(CASES[name])


@pytest.mark.parametrize(
    "case",
    [
        suppression(lambda **x: ops.NonMaxSuppressionV5(**x, **limits(3), soft_nms_sigma=0.5), 0),
        suppression(lambda **x: ops.NonMaxSuppressionV3(**x, **limits(3)), 0),
        suppression(lambda **x: ops.NonMaxSuppressionV3(**x, **limits(0)), 5),
        Case(lambda x: tf.image.crop_and_resize(x, tf.zeros([0, 4]), tf.zeros([0], tf.int32), [2, 2]), "....", IMAGES),
    ],
)
def test_no_boxes(case):
    static(case)


def test_the_second_gradient_of_a_pool_is_read_at_the_maxima():
    """TensorFlow has no CPU kernel for it."""
    window = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
    maxima, positions = ops.MaxPoolWithArgmax(input=IMAGES, **window)
    function = lambda x: ops.MaxPoolGradGradWithArgmax(input=x, grad=x * 3, argmax=positions.numpy(), **window)
    assert_close(run(lowered(traced(function, tf.TensorSpec(IMAGES.shape))), IMAGES), [maxima * 3])


def test_suppression_in_tiles_takes_any_number_of_boxes():
    function = lambda boxes, scores: tf.image.non_max_suppression_padded(boxes, scores, 9, 0.3, 0.0, True, tile_size=16)
    symbolic(suppression(function, 40))


def test_channels_in_vectors_are_pooled_like_any_others():
    x = uniform(-128, 127, 2, 3, 5, 6, 4, dtype=np.int8)
    window = {"ksize": [1, 1, 2, 3], "strides": [1, 1, 2, 2], "padding": "SAME", "data_format": "NCHW_VECT_C"}
    function = lambda x: [
        tf.bitcast(op(input=tf.bitcast(x, tf.qint8), **window), tf.int8) for op in (ops.MaxPool, ops.MaxPoolV2)
    ]
    plain = tf.nn.max_pool2d(np.float32(x).reshape(6, 5, 6, 4), [2, 3], 2, "SAME").numpy()
    for pooled in run(lowered(traced(function, tf.TensorSpec([None, 3, None, 6, 4], tf.int8))), x):
        np.testing.assert_array_equal(pooled, np.int8(plain).reshape(2, 3, 3, 3, 4), strict=True)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: tf.image.crop_and_resize(x, boxes(1), [2], [3, 3]), "image 2"),
        (lambda x: tf.image.non_max_suppression(boxes(3), x[0, 0, 0], 2, 1.5), "'iou_threshold' is 1.5"),
        (
            lambda x: tf.image.non_max_suppression_with_scores(boxes(3), x[0, 0, 0], 2, soft_nms_sigma=-1.0),
            "soft_nms_sigma",
        ),
        (lambda x: transform("MIRROR", "NEAREST").function(x, tf.ones([1, 8])), "fill_mode 'MIRROR'"),
    ],
)
def test_what_the_kernel_rejects_is_refused(function, cause):
    assert cause in refusal("lower", "-", input=traced(function, tf.TensorSpec(IMAGES.shape)))
