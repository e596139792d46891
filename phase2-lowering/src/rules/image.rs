//! Colour and resizing.

use super::elementwise::floor_mod;
use super::gather_scatter::scatter_rows;
use super::prelude::*;
use crate::math::rounding::{product, quotient};
use crate::math::{repeat, times_matrix};

family! { "images":
    RGBToHSV => One(|op| per_pixel(op, rgb_to_hsv)),
    HSVToRGB => One(|op| per_pixel(op, hsv_to_rgb)),
    AdjustHue => One(adjust_hue),
    AdjustSaturation => One(adjust_saturation),
    AdjustContrastv2 => One(adjust_contrast),
    ResizeArea => One(|op| resize_by(op, area_taps)),
    ResizeBicubic => One(|op| resize_by(op, cubic_taps)),
    ResizeBicubicGrad => One(resize_bicubic_gradient),
    ScaleAndTranslate => One(scale_and_translate),
    ScaleAndTranslateGrad => One(scale_and_translate_gradient),
    ResizeBilinear => One(resize_bilinear),
    ResizeBilinearGrad => One(resize_bilinear_gradient),
    ResizeNearestNeighbor => One(resize_nearest),
    ResizeNearestNeighborGrad => One(resize_nearest_gradient),
}

type Channels<'a> = [Value<'a>; 3];

fn per_pixel<'a>(op: Node<'a>, convert: impl FnOnce(Channels<'a>) -> Channels<'a>) -> Result<Value<'a>> {
    let image = op.input(0)?;
    require!(
        image.dims().last().is_some_and(|&channels| op.b.equal(channels, 3)),
        "needs three channels, but gets a {}",
        image.shape()
    );
    let last = image.rank() - 1;
    Ok(op.b.stack(&convert([0, 1, 2].map(|channel| image.at(last, channel))), last).convert(image.element()))
}

fn rgb_to_hsv([r, g, b]: Channels) -> Channels {
    let value = r.max(g).max(b);
    let range = value - r.min(g).min(b);
    let scale = 1.0 / (range * 6.0);
    let beyond_red = g.eq(value).select(scale * (b - r) + 2.0 / 6.0, scale * (r - g) + 4.0 / 6.0);
    let hue = range.gt(0).select(r.eq(value).select(scale * (g - b), beyond_red), 0);
    [hue.unless(hue.lt(0), hue + 1.0), value.gt(0).select(range / value, 0), value]
}

fn hsv_to_rgb([hue, saturation, value]: Channels) -> Channels {
    let distance = |centre: f64| (hue * 6.0 - centre).abs();
    [distance(3.0) - 1.0, 2.0 - distance(2.0), 2.0 - distance(4.0)]
        .map(|share| (1.0 - saturation + saturation * share.clamp(0, 1)) * value)
}

fn adjust_hue(op: Node) -> Result<Value> {
    let delta = op.scalar(1)?;
    per_pixel(op, |rgb| {
        let [hue, saturation, value] = rgb_to_hsv(rgb.widened());
        hsv_to_rgb([floor_mod(hue + delta.convert(hue.element()), hue.scalar_like(1)), saturation, value])
    })
}

fn adjust_saturation(op: Node) -> Result<Value> {
    let scale = op.scalar(1)?;
    per_pixel(op, |rgb| {
        let [hue, saturation, value] = rgb_to_hsv(rgb.widened());
        hsv_to_rgb([hue, (saturation * scale.convert(hue.element())).clamp(0, 1), value])
    })
}

fn adjust_contrast(op: Node) -> Result<Value> {
    let (image, factor) = (op.ranked(0, 3..)?, op.scalar(1)?);
    let plane = [image.rank() - 3, image.rank() - 2];
    Ok(image.precisely(|image| {
        let average = super::reductions::mean(image, &plane).expand(&plane);
        (image - average) * factor.convert(image.element()) + average
    }))
}

/// The height and the width of a batch of images.
pub const PLANE: [usize; 2] = [1, 2];

fn aligns_corners(op: Node) -> bool {
    op.flag("align_corners") || op.flag("resize_align_corners")
}

/// The lengths that resizing maps to each other. With aligned corners they are the distances between the outer pixels.
fn extents(op: Node, old: Dim, new: Dim) -> Result<[Dim; 2]> {
    require!(op.b.at_most(1, old) && op.b.at_most(1, new), "cannot resize from {old} to {new} pixels");
    let outer = if aligns_corners(op) { (new - 1).min(1) } else { Dim::ZERO };
    Ok([old - outer, new - outer])
}

/// The width of a new pixel, in old ones.
fn pixel_width(op: Node, old: Dim, new: Dim) -> Result<Value> {
    let [from, to] = extents(op, old, new)?;
    Ok(match from.number().zip(to.number()) {
        Some((from, to)) => op.b.scalar(F32, f64::from(from as f32 / to as f32)),
        None => quotient(op.b.size(F32, from), to),
    })
}

/// For each of `new` pixels, its coordinate in the `old` ones; with half-pixel centres, counted from their edge.
fn coordinates(op: Node, old: Dim, new: Dim) -> Result<Value> {
    let (corners, centres) = (aligns_corners(op), op.flag("half_pixel_centers"));
    require!(!(corners && centres), "cannot have both `align_corners` and `half_pixel_centers`");
    Ok((op.b.iota(F32, &[new], 0) + if centres { 0.5 } else { 0.0 }) * pixel_width(op, old, new)?)
}

fn nearest_pixels(op: Node, old: Dim, new: Dim) -> Result<Value> {
    let at = coordinates(op, old, new)?;
    Ok(if aligns_corners(op) { at.round_away() } else { at.floor() }.convert(S32).min(old - 1))
}

/// The two pixels around each new one, and the weight of the second.
fn surrounding_pixels(op: Node, old: Dim, new: Dim) -> Result<[Value; 3]> {
    let at = coordinates(op, old, new)? - if op.flag("half_pixel_centers") { 0.5 } else { 0.0 };
    let [before, after] = [at.floor(), at.ceil()].map(|pixel| pixel.convert(S32).clamp(0, old - 1));
    Ok([before, after, at - at.floor()])
}

/// An operand that is a height and a width.
pub fn size_in(op: Node, index: usize) -> Result<[Dim; 2]> {
    op.dims(index)?.try_into().or_else(|size| refuse!("needs a height and a width, but gets {size:?}"))
}

fn resize_nearest(op: Node) -> Result<Value> {
    let mut axes = PLANE.into_iter().zip(size_in(op, 1)?);
    axes.try_fold(op.ranked(0, 4..=4)?, |x, (axis, new)| Ok(x.take(nearest_pixels(op, x.dim(axis), new)?, axis, 0)))
}

pub fn resize_bilinear(op: Node) -> Result<Value> {
    PLANE.into_iter().zip(size_in(op, 1)?).rev().try_fold(op.ranked(0, 4..=4)?.convert(F32), |x, (axis, new)| {
        let [before, after, weight] = surrounding_pixels(op, x.dim(axis), new)?;
        let (before, after) = (x.take(before, axis, 0), x.take(after, axis, 0));
        Ok(before + (after - before) * weight.broadcast_in(before.dims(), &[axis]))
    })
}

/// The cubic convolution kernel of Keys, at a distance of up to 2.
fn keys_cubic(distance: Value, a: f64) -> Value {
    let near = ((a + 2.0) * distance - (a + 3.0)) * distance.square() + 1.0;
    distance.le(1).select(near, a * (((distance - 5.0) * distance + 8.0) * distance - 4.0))
}

/// For each new pixel, a row of old pixels and a row of their weights.
type Taps<'a> = [Value<'a>; 2];

fn resize_by<'a>(op: Node<'a>, taps: fn(Node<'a>, Dim, Dim) -> Result<Taps<'a>>) -> Result<Value<'a>> {
    PLANE.into_iter().zip(size_in(op, 1)?).try_fold(op.ranked(0, 4..=4)?.convert(F32), |x, (axis, new)| {
        let [pixels, weights] = taps(op, x.dim(axis), new)?;
        let dims = x.dims_with(axis, new);
        let [total] = repeat(pixels.dim(1), [op.b.zeros(F32, &dims)], |tap, [total]| {
            let [pixel, weight] = [pixels, weights].map(|rows| rows.dynamic_slice_axis(1, tap, 1).squeeze(&[1]));
            [total + x.take(pixel, axis, 0) * weight.broadcast_in(&dims, &[axis])]
        });
        Ok(total)
    })
}

fn cubic_taps(op: Node, old: Dim, new: Dim) -> Result<Taps> {
    // TensorFlow looks its weights up in a table with this many steps between pixels.
    const STEPS: f64 = 1024.0;
    let centres = op.flag("half_pixel_centers");
    let at = (coordinates(op, old, new)? - if centres { 0.5 } else { 0.0 }).expand(&[1]);
    let offsets = op.b.vector(F32, &[-1, 0, 1, 2]);
    let (pixels, fraction) = (at.floor() + offsets, ((at - at.floor()) * STEPS).round_even() / STEPS);
    let mut weights = keys_cubic((offsets - fraction).abs(), if centres { -0.5 } else { -0.75 });
    if centres {
        weights = (pixels.ge(0) & pixels.lt(old)).select(weights, 0);
        weights = weights / weights.sum(&[1]).expand(&[1]);
    }
    Ok([pixels.convert(S32).clamp(0, old - 1), weights])
}

/// Each old pixel counts by how much of the new one it covers.
fn area_taps(op: Node, old: Dim, new: Dim) -> Result<Taps> {
    let ([from, to], width) = (extents(op, old, new)?, pixel_width(op, old, new)?);
    let position = op.b.iota(F32, &dims![new, 1], 0);
    let (start, end) = (product(position, width), product(position + 1.0, width));
    let pixels = start.floor() + op.b.iota(F32, &[from.div_ceil(to.max(1)) + 1], 0);
    let covered = (end.min(pixels + 1.0) - start.max(pixels)).max(0);
    // A spare tap repeats a pixel that counts, so that it brings in no NaN from outside.
    Ok([pixels.min(end.ceil() - 1.0).convert(S32).clamp(0, old - 1), covered / width])
}

/// The weight of a pixel at a distance from the point that is sampled.
fn sampling_kernel<'a>(name: &str, x: Value<'a>) -> Result<Value<'a>> {
    use std::f64::consts::PI;
    let lanczos = |radius: f64| {
        let weight = radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * x).square();
        x.le(1e-3).select(x.full_like(1), x.le(radius).select(weight, 0))
    };
    Ok(match name.to_lowercase().as_str() {
        "lanczos1" => lanczos(1.0),
        "lanczos3" => lanczos(3.0),
        "lanczos5" => lanczos(5.0),
        "gaussian" => x.lt(1.5).select((-2.0 * x.square()).exp(), 0),
        "box" => (x.lt(0.5).convert(F32) + x.le(0.5).convert(F32)) / 2.0,
        "triangle" => (1.0 - x).max(0),
        "keyscubic" => x.lt(2).select(keys_cubic(x, -0.5), 0),
        "mitchellcubic" => {
            let far = ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0;
            x.lt(1).select((7.0 / 6.0 * x - 2.0) * x.square() + 8.0 / 9.0, x.lt(2).select(far, 0))
        }
        _ => refuse!("has the unknown kernel_type '{name}'"),
    })
}

/// The weight of each old pixel in each new one, along an axis.
fn sampling_matrix(op: Node, axis: usize, old: Dim, new: Dim) -> Result<Value> {
    let (scales, shifts) = (op.ranked(2, 1..=1)?, op.ranked(3, 1..=1)?);
    let step = 1.0 / scales.at(0, axis as i64 - 1);
    let at = (op.b.iota(F32, &[old, new], 1) + 0.5) * step - step * shifts.at(0, axis as i64 - 1);
    let width = if op.flag("antialias") { step.max(1) } else { step.scalar_like(1) };
    let distance = ((op.b.iota(F32, &[old, new], 0) + 0.5 - at) * (1.0 / width)).abs();
    let weights = sampling_kernel(op.str_attr("kernel_type")?, distance)?;
    let total = weights.sum(&[0]);
    Ok((at.ge(0) & at.le(old) & total.ne(0)).select(weights / total, 0))
}

fn times_along<'a>(x: Value<'a>, axis: usize, matrix: Value<'a>) -> Value<'a> {
    times_matrix(x, axis, matrix).move_axis(3, axis)
}

/// What `tf.image.resize` uses to antialias: along each axis, a product with a matrix of weights.
fn scale_and_translate(op: Node) -> Result<Value> {
    PLANE.into_iter().zip(size_in(op, 1)?).try_fold(op.ranked(0, 4..=4)?.convert(F32), |x, (axis, new)| {
        Ok(times_along(x, axis, sampling_matrix(op, axis, x.dim(axis), new)?))
    })
}

fn scale_and_translate_gradient(op: Node) -> Result<Value> {
    let (mut dy, original) = (op.ranked(0, 4..=4)?, op.ranked(1, 4..=4)?);
    for axis in PLANE {
        dy = times_along(dy, axis, sampling_matrix(op, axis, original.dim(axis), dy.dim(axis))?.matrix_transpose());
    }
    Ok(dy)
}

/// Adds each slice of `x` along an axis to the slice of the result that `targets` names.
fn accumulate<'a>(x: Value<'a>, axis: usize, targets: Value<'a>, size: Dim) -> Result<Value<'a>> {
    let rows = x.move_axis(axis, 0);
    Ok(scatter_rows(x.builder().zeros(x.element(), &rows.dims_with(0, size)), targets, rows, Some(Binary::Add))?
        .move_axis(0, axis))
}

fn resize_nearest_gradient(op: Node) -> Result<Value> {
    let mut axes = PLANE.into_iter().zip(size_in(op, 1)?);
    axes.try_fold(op.ranked(0, 4..=4)?, |dy, (axis, old)| {
        accumulate(dy, axis, nearest_pixels(op, old, dy.dim(axis))?, old)
    })
}

fn resize_bilinear_gradient(op: Node) -> Result<Value> {
    let (mut dy, original) = (op.ranked(0, 4..=4)?, op.ranked(1, 4..=4)?);
    for axis in PLANE {
        let old = original.dim(axis);
        let [before, after, weight] = surrounding_pixels(op, old, dy.dim(axis))?;
        let weight = weight.convert(dy.element()).broadcast_in(dy.dims(), &[axis]);
        dy = accumulate(dy * (1.0 - weight), axis, before, old)? + accumulate(dy * weight, axis, after, old)?;
    }
    Ok(dy.convert(original.element()))
}

fn resize_bicubic_gradient(op: Node) -> Result<Value> {
    let (mut dy, original) = (op.ranked(0, 4..=4)?, op.ranked(1, 4..=4)?);
    for axis in PLANE {
        let (old, rows) = (original.dim(axis), dy.move_axis(axis, 0));
        let [pixels, weights] = cubic_taps(op, old, rows.dim(0))?;
        let shares = rows.expand(&[1]) * weights.expand(&[2, 3, 4]);
        dy = scatter_rows(op.b.zeros(F32, &rows.dims_with(0, old)), pixels, shares, Some(Binary::Add))?
            .move_axis(0, axis);
    }
    Ok(dy.convert(original.element()))
}
