//! Ops that read images at computed places: crops, projective transforms and glimpses.

use super::image::{PLANE, size_in};
use super::prelude::*;
use crate::math::indexed::{added_at, read_at};
use crate::math::rounding::{product, quotient};
use hlo::Distribution;

family! { "images":
    CropAndResize => One(crop_and_resize),
    CropAndResizeGradImage => One(crop_gradient_for_image),
    CropAndResizeGradBoxes => One(crop_gradient_for_boxes),
    ImageProjectiveTransformV2 | ImageProjectiveTransformV3 => One(projective_transform),
    ExtractGlimpse | ExtractGlimpseV2 => One(extract_glimpse),
}

/// What is given for each pixel, for each of its channels.
fn per_channel(x: Value) -> Value {
    x.expand(&[3])
}

fn is_inside(coordinate: Value, size: Dim) -> Value {
    coordinate.ge(0) & coordinate.le(size - 1)
}

/// Where the pixels of crops come from. All parts broadcast to `[boxes, height, width]`.
struct Crops<'a> {
    image: Value<'a>,
    y: Value<'a>,
    x: Value<'a>,
    is_inside: Value<'a>,
}

impl<'a> Crops<'a> {
    /// The boxes are the operand `first`, and their images the next. `step` gives the distance between samples from
    /// the share of the image that a box covers, the image's extent, and the number of steps.
    fn of(
        op: Node<'a>,
        first: usize,
        [old, new]: [[Dim; 2]; 2],
        step: fn(Value<'a>, Value<'a>, Value<'a>) -> Value<'a>,
    ) -> Result<Self> {
        let (mut boxes, mut image) = (op.input(first)?, op.input(first + 1)?);
        if boxes.size() == 0 && image.size() == 0 {
            (boxes, image) = (op.b.zeros(F32, &[0, 4]), op.b.zeros(S32, &[0]));
        }
        let count = boxes.dim(0);
        let (boxes, image) = (boxes.conformed(&dims![count, 4]), image.conformed(&[count]));
        let fits = boxes.dims() == dims![count, 4] && image.dims() == [count];
        require!(fits, "needs four coordinates and one image for each box");
        let has_pixels = old.iter().chain(&new).all(|&size| op.b.at_most(1, size));
        require!(has_pixels, "cannot take crops of size {new:?} from images of size {old:?}");
        let [y, x] = [0, 1].map(|i| {
            let [start, end] = [i, i + 2].map(|corner| boxes.at(1, corner as i64).expand(&[1]));
            let [extent, steps] = [old[i], new[i]].map(|size| op.b.size(F32, size - 1));
            let offsets = product(op.b.iota(F32, &[new[i]], 0), step(end - start, extent, steps.max(1)));
            steps.gt(0).select(product(start, extent) + offsets, product(start + end, extent) * 0.5)
        });
        let (y, x) = (y.expand(&[2]), x.expand(&[1]));
        Ok(Self { image: image.expand(&[1, 2]), y, x, is_inside: is_inside(y, old[0]) & is_inside(x, old[1]) })
    }

    /// The same for one of the boxes.
    fn only(&self, position: Value<'a>) -> Self {
        let [image, y, x, is_inside] =
            [self.image, self.y, self.x, self.is_inside].map(|part| part.dynamic_slice_axis(0, position, 1));
        Self { image, y, x, is_inside }
    }

    fn nearest(&self) -> [Value<'a>; 3] {
        [self.image, self.y.round_away(), self.x.round_away()]
    }

    /// The pixels around each sample: top left, top right, bottom left and bottom right.
    fn corners(&self) -> [[Value<'a>; 3]; 4] {
        let [top, bottom, left, right] = [self.y.floor(), self.y.ceil(), self.x.floor(), self.x.ceil()];
        [(top, left), (top, right), (bottom, left), (bottom, right)].map(|(y, x)| [self.image, y, x])
    }

    /// How far down and how far right of the first corner each sample is.
    fn fractions(&self) -> [Value<'a>; 2] {
        [self.y, self.x].map(|at| per_channel(at - at.floor()))
    }

    /// The gradient of the crops, which is operand 0.
    fn gradient(&self, op: Node<'a>, channels: Dim) -> Result<Value<'a>> {
        let dims = [self.is_inside.dims(), &[channels]].concat();
        let gradient = op.input(0)?.conformed(&dims);
        require!(gradient.dims() == dims, "needs a gradient of shape {dims:?}, but gets a {}", gradient.shape());
        Ok(gradient)
    }
}

fn sample_step<'a>(share: Value<'a>, extent: Value<'a>, steps: Value<'a>) -> Value<'a> {
    quotient(product(share, extent), steps)
}

fn is_bilinear(op: Node) -> Result<bool> {
    match op.str_attr("method")? {
        "bilinear" => Ok(true),
        "nearest" => Ok(false),
        other => refuse!("has the unknown method '{other}'"),
    }
}

fn between<'a>(from: Value<'a>, to: Value<'a>, fraction: Value<'a>) -> Value<'a> {
    from + (to - from) * fraction
}

fn crop_and_resize(op: Node) -> Result<Value> {
    let (images, [_, height, width, _]) = op.with_dims(0)?;
    let crops = Crops::of(op, 1, [[height, width], size_in(op, 3)?], sample_step)?;
    let read = |place| read_at(images, place).convert(F32);
    let samples = if is_bilinear(op)? {
        let ([top_left, top_right, bottom_left, bottom_right], [down, right]) =
            (crops.corners().map(read), crops.fractions());
        between(between(top_left, top_right, right), between(bottom_left, bottom_right, right), down)
    } else {
        read(crops.nearest())
    };
    Ok(per_channel(crops.is_inside).select(samples, op.float_attr("extrapolation_value")?))
}

/// Takes one box at a time, so that the shares of its pixels stay in the cache.
fn crop_gradient_for_image<'a>(op: Node<'a>) -> Result<Value<'a>> {
    let ((_, [_, rows, columns, _]), dims) = (op.with_dims(0)?, op.dims(3)?);
    let &[_, height, width, channels] = &dims[..] else { refuse!("needs four sizes of images, but gets {dims:?}") };
    let crops = Crops::of(op, 1, [[height, width], [rows, columns]], sample_step)?;
    let (gradient, element) = (crops.gradient(op, channels)?, op.result_element(0)?);
    let is_bilinear = is_bilinear(op)?;
    let [total] = op.b.for_loop(gradient.dim(0), [op.b.zeros(element, &dims).widened()], |position, [total]| {
        let (crop, gradient) = (crops.only(position), gradient.dynamic_slice_axis(0, position, 1));
        let add = |total: Value<'a>, ([image, y, x], share): ([Value<'a>; 3], Value<'a>)| {
            added_at(total, [crop.is_inside.select(image, -1), y, x], share.convert(total.element()))
        };
        if !is_bilinear {
            return [add(total, (crop.nearest(), gradient))];
        }
        let [down, right] = crop.fractions();
        let (top, bottom) = (gradient * (1.0 - down), gradient * down);
        let shares = [top * (1.0 - right), top * right, bottom * (1.0 - right), bottom * right];
        [crop.corners().into_iter().zip(shares).fold(total, add)]
    });
    Ok(total.convert(element))
}

fn crop_gradient_for_boxes(op: Node) -> Result<Value> {
    require!(is_bilinear(op)?, "only has the method 'bilinear'");
    let ((_, [_, rows, columns, _]), (images, [_, height, width, channels])) = (op.with_dims(0)?, op.with_dims(1)?);
    let (old, new) = ([height, width], [rows, columns]);
    // This kernel rounds in another order than the other two.
    let crops = Crops::of(op, 2, [old, new], |share, extent, steps| product(share, quotient(extent, steps)))?;
    let (gradient, [down, right]) = (crops.gradient(op, channels)?, crops.fractions());
    let [top_left, top_right, bottom_left, bottom_right] = crops.corners().map(|at| read_at(images, at).convert(F32));
    let slopes = [
        between(bottom_left - top_left, bottom_right - top_right, right),
        between(top_right - top_left, bottom_right - bottom_left, down),
    ];
    let [[y1, y2], [x1, x2]] = [0, 1].map(|i| {
        let pull = crops.is_inside.select((slopes[i] * gradient).sum(&[3]), 0) * (old[i] - 1);
        let steps = op.b.size(F32, new[i] - 1);
        let towards_end = steps.gt(0).select(op.b.iota(F32, pull.dims(), PLANE[i]) / steps, 0.5);
        [1.0 - towards_end, towards_end].map(|share| (pull * share).sum(&PLANE))
    });
    Ok(op.b.stack(&[y1, x1, y2, x2], 1))
}

/// The coordinate that stands in for one which may be outside an axis of `size` pixels.
fn filled_from<'a>(mode: &str, at: Value<'a>, size: Dim) -> Result<Value<'a>> {
    let moved = match mode {
        "CONSTANT" => return Ok(at),
        "NEAREST" => at,
        "REFLECT" => {
            let at = at % (size * 2);
            let from_below = at.lt(-size).select(at + size * 2, -at - 1.0);
            at.lt(0).select(from_below, at.unless(at.ge(size), size * 2 - at - 1.0))
        }
        "WRAP" => {
            // TensorFlow counts the turns in lengths of one pixel less than it moves by.
            let turns = quotient(at.abs(), (size - 1).max(1)).floor();
            at.lt(0).select(at + (turns + 1.0) * size, at.unless(at.gt(size - 1), at - turns * size))
        }
        other => refuse!("has the unknown fill_mode '{other}'"),
    };
    Ok(moved.clamp(0, size - 1))
}

fn projective_transform<'a>(op: Node<'a>) -> Result<Value<'a>> {
    let ((images, [batch, height, width, channels]), (transforms, [count, numbers])) =
        (op.with_dims(0)?, op.with_dims(1)?);
    let fits = op.b.equal(numbers, 8) && op.b.broadcasts(count, batch);
    require!(fits, "needs eight numbers for all images or for each, but gets a {}", transforms.shape());
    let [rows, columns] = size_in(op, 2)?;
    let fill = if op.arity() > 3 { op.scalar(3)? } else { op.b.scalar(F32, 0) }.convert(images.element());
    if height == 0 || width == 0 {
        return Ok(fill.broadcast_to(&[batch, rows, columns, channels]));
    }
    let grid = [batch, rows, columns];
    let entry = |i: i64| transforms.at(1, i).broadcast_in(&grid, &[0]);
    let [row, column] = PLANE.map(|axis| op.b.iota(F32, &grid, axis));
    let linear = |first: i64| product(entry(first), column) + product(entry(first + 1), row);
    let (depth, mode) = (linear(6) + 1.0, op.str_attr("fill_mode")?);
    let y = filled_from(mode, (linear(3) + entry(5)) / depth, height)?;
    let x = filled_from(mode, (linear(0) + entry(2)) / depth, width)?;

    let read = |y: Value<'a>, x: Value<'a>| {
        per_channel(is_inside(y, height) & is_inside(x, width)).select(read_at(images, [y.indices(0), y, x]), fill)
    };
    // Integers are cut off, so for them the last bit counts.
    let weighted = |pixel: Value<'a>, weight: Value<'a>| {
        let (pixel, weight) = (pixel.convert(F32), per_channel(weight));
        if images.element().is_integer() { product(pixel, weight) } else { pixel * weight }
    };
    let samples = match op.str_attr("interpolation")? {
        "NEAREST" => read(y.round_away(), x.round_away()),
        "BILINEAR" => {
            let [top, left] = [y.floor(), x.floor()];
            let [bottom, right] = [top + 1.0, left + 1.0];
            let along = |y| weighted(read(y, left), right - x) + weighted(read(y, right), x - left);
            (weighted(along(top), bottom - y) + weighted(along(bottom), y - top)).convert(images.element())
        }
        other => refuse!("has the unknown interpolation '{other}'"),
    };
    Ok(samples.unless(per_channel(depth.eq(0)), fill))
}

/// A window of each image, with noise where it leaves the image.
fn extract_glimpse(op: Node) -> Result<Value> {
    let ((images, [batch, height, width, channels]), size) = (op.with_dims(0)?, size_in(op, 1)?);
    let offsets = op.input(2)?.conformed(&dims![batch, 2]);
    require!(offsets.dims() == dims![batch, 2], "needs two offsets for each image, but gets a {}", offsets.shape());
    let (is_normalized, is_centered) = (op.flag("normalized"), op.flag("centered"));
    // The second version takes an offset for the window's corner, unless it has both flags.
    let names_middle = op.kind() == Kind::ExtractGlimpse || is_normalized && is_centered;
    let grid = [batch, size[0], size[1]];
    let [y, x] = [0, 1].map(|i| {
        let (mut at, extent) = (offsets.at(1, i as i64), op.b.size(F32, images.dim(PLANE[i])));
        if is_normalized {
            at = product(at, extent);
        }
        if is_centered {
            at = if names_middle { at / 2.0 } else { at } + extent / 2.0;
        }
        if names_middle {
            at = at - op.b.size(F32, size[i]) / 2.0;
        }
        at.convert(S32).broadcast_in(&grid, &[0]) + op.b.iota(S32, &grid, PLANE[i])
    });
    let noise = glimpse_noise(op, images, &[batch, size[0], size[1], channels])?;
    Ok(per_channel(is_inside(y, height) & is_inside(x, width)).select(read_at(images, [y.indices(0), y, x]), noise))
}

/// Uniform noise spans the values of its image. Gaussian noise follows those of its channel, and stays within them.
fn glimpse_noise<'a>(op: Node<'a>, images: Value<'a>, dims: &[Dim]) -> Result<Value<'a>> {
    let draw = |distribution| op.b.rng(distribution, images.scalar_like(0), images.scalar_like(1), dims);
    let range = |axes: &[usize]| [images.reduce_min(axes).expand(axes), images.reduce_max(axes).expand(axes)];
    match (op.str_attr("noise")?, op.flag("uniform_noise")) {
        ("zero", false) => Ok(images.scalar_like(0)),
        ("uniform", _) | ("", true) => {
            let [least, greatest] = range(&[1, 2, 3]);
            Ok(between(least, greatest, draw(Distribution::Uniform)))
        }
        ("gaussian" | "", false) => {
            let average = |x| super::reductions::mean(x, &PLANE).expand(&PLANE);
            let (mean, [least, greatest]) = (average(images), range(&PLANE));
            Ok((mean + average((images - mean).square()).sqrt() * draw(Distribution::Normal)).clamp(least, greatest))
        }
        (other, is_uniform) => refuse!("cannot have the noise '{other}' while 'uniform_noise' is {is_uniform}"),
    }
}
