//! Colour, resizing and box suppression.

use super::elementwise::floor_mod;
use super::gather_scatter::scatter_rows;
use super::prelude::*;

family! { "images":
    RGBToHSV => One(|op| per_pixel(op, rgb_to_hsv)),
    HSVToRGB => One(|op| per_pixel(op, hsv_to_rgb)),
    AdjustHue => One(adjust_hue),
    AdjustSaturation => One(adjust_saturation),
    AdjustContrastv2 => One(adjust_contrast),
    ResizeBilinear => One(resize_bilinear),
    ResizeBilinearGrad => One(resize_bilinear_gradient),
    ResizeNearestNeighbor => One(resize_nearest),
    ResizeNearestNeighborGrad => One(resize_nearest_gradient),
    NonMaxSuppressionV4 => Many(non_max_suppression),
}

type Channels<'a> = [Value<'a>; 3];

fn per_pixel<'a>(op: Node<'a>, convert: impl FnOnce(Channels<'a>) -> Channels<'a>) -> Result<Value<'a>> {
    let image = op.input(0)?;
    require!(image.dims().last() == Some(&3), "needs three channels, but gets a {}", image.shape());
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
const PLANE: [usize; 2] = [1, 2];

/// For each of `new` pixels, its coordinate in the `old` ones; with half-pixel centres, counted from their edge.
fn coordinates(op: Node, old: i64, new: i64) -> Result<Value> {
    let (corners, centres) = (op.flag("align_corners"), op.flag("half_pixel_centers"));
    require!(!(corners && centres), "cannot have both `align_corners` and `half_pixel_centers`");
    require!(old > 0 && new > 0, "cannot resize from {old} to {new} pixels");
    let scale = if corners && new > 1 { (old - 1) as f32 / (new - 1) as f32 } else { old as f32 / new as f32 };
    Ok((op.b.iota(F32, &[new], 0) + if centres { 0.5 } else { 0.0 }) * f64::from(scale))
}

fn nearest_pixels(op: Node, old: i64, new: i64) -> Result<Value> {
    let at = coordinates(op, old, new)?;
    Ok(if op.flag("align_corners") { at.round_away() } else { at.floor() }.convert(S32).min(old - 1))
}

/// The two pixels around each new one, and the weight of the second.
fn surrounding_pixels(op: Node, old: i64, new: i64) -> Result<[Value; 3]> {
    let at = coordinates(op, old, new)? - if op.flag("half_pixel_centers") { 0.5 } else { 0.0 };
    let [before, after] = [at.floor(), at.ceil()].map(|pixel| pixel.convert(S32).clamp(0, old - 1));
    Ok([before, after, at - at.floor()])
}

fn new_size(op: Node) -> Result<[i64; 2]> {
    op.dims(1)?.try_into().or_else(|size| refuse!("needs a height and a width, but gets {size:?}"))
}

fn resize_nearest(op: Node) -> Result<Value> {
    let mut axes = PLANE.into_iter().zip(new_size(op)?);
    axes.try_fold(op.ranked(0, 4..=4)?, |x, (axis, new)| Ok(x.take(nearest_pixels(op, x.dim(axis), new)?, axis, 0)))
}

fn resize_bilinear(op: Node) -> Result<Value> {
    PLANE.into_iter().zip(new_size(op)?).rev().try_fold(op.ranked(0, 4..=4)?.convert(F32), |x, (axis, new)| {
        let [before, after, weight] = surrounding_pixels(op, x.dim(axis), new)?;
        let (before, after) = (x.take(before, axis, 0), x.take(after, axis, 0));
        Ok(before + (after - before) * weight.broadcast_in(before.dims(), &[axis]))
    })
}

/// Adds each slice of `x` along an axis to the slice of the result that `targets` names.
fn accumulate<'a>(x: Value<'a>, axis: usize, targets: Value<'a>, size: i64) -> Result<Value<'a>> {
    let rows = x.move_axis(axis, 0);
    Ok(scatter_rows(x.builder().zeros(x.element(), &rows.dims_with(0, size)), targets, rows, Some(Binary::Add))?
        .move_axis(0, axis))
}

fn resize_nearest_gradient(op: Node) -> Result<Value> {
    let mut axes = PLANE.into_iter().zip(new_size(op)?);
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

/// Repeatedly picks the best box that is left, and discards those that overlap it too much.
fn non_max_suppression<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    require!(
        op.flag("pad_to_max_output_size"),
        "has a result whose shape depends on data; set `pad_to_max_output_size`"
    );
    let ((boxes, [count, corners]), scores, wanted) = (op.with_dims(0)?, op.input(1)?.widened(), op.count(2)?);
    require!(corners == 4 && scores.dims() == [count], "needs four coordinates and one score for each box");
    let [max_overlap, min_score] = [op.scalar(3)?, op.scalar(4)?].map(|threshold| threshold.convert(scores.element()));
    let [one, other] = [0..2, 2..4].map(|corner| boxes.widened().slice_axis(1, corner));
    let (low, high) = (one.min(other), one.max(other));
    let area = |low: Value<'a>, high: Value<'a>| (high - low).max(0).reduce(Binary::Mul, &[1]);

    let start = [op.b.zeros(S32, &[wanted]), op.b.scalar(S32, 0), scores.gt(min_score)];
    let [picked, found, _] = op.b.for_loop(wanted.min(count), start, |slot, [picked, found, is_left]| {
        let (any_left, best) =
            (is_left.reduce_max(&[0]), first_extreme(is_left.select(scores, f64::NEG_INFINITY), 0, Binary::Max));
        let [best_low, best_high] = [low, high].map(|corner| corner.dynamic_slice_axis(0, best, 1));
        let shared = area(low.max(best_low), high.min(best_high));
        let overlap = (shared / (area(low, high) + area(best_low, best_high) - shared)).unless(shared.eq(0), 0);
        let picked = picked.dynamic_update_axis(0, slot, any_left.select(best, 0).flatten());
        [picked, found + any_left.convert(S32), is_left & !overlap.gt(max_overlap) & scores.indices(0).ne(best)]
    });
    Ok(vec![picked, found])
}
