//! Ops that know where in each window the maximum is: pooling with positions, and grey-scale dilation.

use super::convolution::{padding, slide};
use super::gather_scatter::{scatter_nd, scatter_rows};
use super::image::PLANE;
use super::prelude::*;
use crate::math::repeat;
use hlo::{Padding, Window};

family! { "pooling":
    MaxPoolWithArgmax => Many(pool_with_positions),
    MaxPoolGradWithArgmax => One(pool_gradient),
    MaxPoolGradGradWithArgmax => One(pool_second_gradient),
    Dilation2D => One(|op| Ok(dilate(op)?.values)),
    Dilation2DBackpropInput => One(dilation_gradient_for_input),
    Dilation2DBackpropFilter => One(dilation_gradient_for_filter),
}

/// The maximum of each window over a batch of images.
struct Maxima<'a> {
    window: [Window; 2],
    values: Value<'a>,
    /// Which element of its window each is, in row-major order; -1 if none beat the least finite number.
    taps: Value<'a>,
}

impl<'a> Maxima<'a> {
    /// Visits the elements of all windows together, in order. `score` gets the pixels, their tap and the maxima so
    /// far, and gives their values and whether those are better.
    fn find(
        op: Node<'a>,
        sizes: [Dim; 2],
        [strides, rates]: [[i64; 2]; 2],
        score: impl Fn(Value<'a>, Value<'a>, &Self) -> [Value<'a>; 2],
    ) -> Result<Self> {
        let (b, x) = (op.b, op.ranked(0, 4..=4)?);
        let padding = padding(op, 4)?;
        let (mut window, mut dims) = ([Window::UNIT; 2], x.dims().to_vec());
        for (i, axis) in PLANE.into_iter().enumerate() {
            (window[i], dims[axis]) = slide(&padding, axis, [x.dim(axis), sizes[i]], strides[i], rates[i])?;
        }
        let start = [b.full(x.element(), &dims, x.element().finite_range().0), b.full(S32, &dims, -1)];
        if dims.contains(&Dim::ZERO) {
            return Ok(Self { window, values: start[0], taps: start[1] });
        }
        let [vertical, horizontal] = window.map(|window| Padding::edges(window.low, window.high));
        let padded = x.pad(x.scalar_like(0), &[Padding::default(), vertical, horizontal, Padding::default()]);
        let visit = |tap: Value<'a>, [values, taps]: [Value<'a>; 2]| {
            let so_far = Self { window, values, taps };
            let (mut pixels, mut is_pixel) = (padded, b.scalar(Pred, true));
            for (i, offset) in so_far.offsets(tap).into_iter().enumerate() {
                let (axis, stride) = (PLANE[i], strides[i]);
                let extent = ((dims[axis] - 1) * stride + 1).max(0);
                let every_stride = Span { stride, ..Span::new(0, extent) };
                pixels = pixels.dynamic_slice_axis(axis, offset, extent).slice_axis(axis, every_stride);
                let coordinate = so_far.origins(i) + offset;
                is_pixel = is_pixel & coordinate.ge(0) & coordinate.lt(x.dim(axis));
            }
            let [scores, is_better] = score(pixels.conformed(&dims), tap, &so_far);
            let wins = is_pixel & is_better;
            [wins.select(scores, values), wins.select(tap, taps)]
        };
        let [values, taps] = repeat(sizes[0] * sizes[1], start, visit);
        Ok(Self { window, values, taps })
    }

    /// How far down and how far right in its window a tap is.
    fn offsets(&self, tap: Value<'a>) -> [Value<'a>; 2] {
        let [vertical, horizontal] = self.window;
        [tap / horizontal.size * vertical.dilation, tap % horizontal.size * horizontal.dilation]
    }

    /// The row or the column at which each window starts.
    fn origins(&self, i: usize) -> Value<'a> {
        self.taps.indices(PLANE[i]) * self.window[i].stride - self.window[i].low
    }

    /// The row and the column of each maximum. Where there is none, those of the window's start in the image.
    fn coordinates(&self) -> [Value<'a>; 2] {
        let offsets = self.offsets(self.taps.max(0));
        [0, 1].map(|i| (self.origins(i) + offsets[i]).max(0))
    }
}

/// The two inner numbers of an attribute that has one for each axis.
fn spatial(op: Node, name: &'static str) -> Result<[i64; 2]> {
    const LARGEST: i64 = i32::MAX as i64;
    match op.ints_attr(name)?[..] {
        [1, vertical @ 1..=LARGEST, horizontal @ 1..=LARGEST, 1] => Ok([vertical, horizontal]),
        ref other => refuse!("needs four positive '{name}', with 1 for the batch and the channels, but has {other:?}"),
    }
}

fn pool_with_positions(op: Node) -> Result<Vec<Value>> {
    let ((_, [_, height, width, channels]), index) = (op.with_dims(0)?, op.result_element(1)?);
    let [sizes, strides] = match op.ints_attr("ksize")?[..] {
        // TensorFlow's kernel takes a window over the channels, and then pools nothing.
        ref window @ [1, 1, 1, 2..=i64::MAX] if op.ints_attr("strides")? == window => [[1; 2]; 2],
        _ => [spatial(op, "ksize")?, spatial(op, "strides")?],
    };
    // The first pixel stands even if it is NaN or minus infinity.
    let maxima = Maxima::find(op, sizes.map(Dim::from), [strides, [1; 2]], |x, _, so_far| {
        [x, x.gt(so_far.values) | so_far.taps.lt(0)]
    })?;
    let [mut row, column] = maxima.coordinates().map(|coordinate| coordinate.convert(index));
    if op.flag("include_batch_in_index") {
        row = row + op.b.iota(index, row.dims(), 0) * height;
    }
    Ok(vec![maxima.values, (row * width + column) * channels + op.b.iota(index, row.dims(), 3)])
}

/// The positions of the maxima among all elements of the input.
fn flat_positions(op: Node) -> Result<Value> {
    let ((_, [_, height, width, channels]), positions) = (op.with_dims(0)?, op.ranked(2, 4..=4)?.convert(S64));
    if op.flag("include_batch_in_index") {
        return Ok(positions);
    }
    Ok(positions + op.b.iota(S64, positions.dims(), 0) * (height * width * channels))
}

fn pool_gradient(op: Node) -> Result<Value> {
    let [x, gradient] = op.inputs()?;
    let zeros = op.b.zeros(gradient.element(), &[x.size()]);
    Ok(scatter_rows(zeros, flat_positions(op)?, gradient, Some(Binary::Add))?.reshape(x.dims()))
}

fn pool_second_gradient(op: Node) -> Result<Value> {
    Ok(op.input(1)?.flatten().take(flat_positions(op)?, 0, 0))
}

/// The maximum of the sums of pixels and filter.
fn dilate(op: Node) -> Result<Maxima> {
    let ((_, [.., channels]), (filter, [height, width, depth])) = (op.with_dims::<4>(0)?, op.with_dims(1)?);
    require!(op.b.equal(depth, channels), "has a filter for {depth} channels, but an input with {channels}");
    let filter = filter.reshape(&[height * width, channels]);
    Maxima::find(op, [height, width], [spatial(op, "strides")?, spatial(op, "rates")?], |x, tap, so_far| {
        let sums = x + filter.dynamic_slice_axis(0, tap, 1);
        [sums, sums.gt(so_far.values)]
    })
}

fn dilation_gradient_for_input(op: Node) -> Result<Value> {
    let (maxima, [x, _, gradient]) = (dilate(op)?, op.inputs()?);
    let [row, column] = maxima.coordinates();
    let targets = op.b.stack(&[row.indices(0), row, column, row.indices(3)], 4);
    scatter_nd(x.full_like(0), targets, gradient, Some(Binary::Add))
}

fn dilation_gradient_for_filter(op: Node) -> Result<Value> {
    let (maxima, [_, filter, gradient]) = (dilate(op)?, op.inputs()?);
    let (taps, width) = (maxima.taps.max(0), filter.dim(1));
    let targets = op.b.stack(&[taps / width, taps % width, taps.indices(3)], 4);
    scatter_nd(filter.full_like(0), targets, gradient, Some(Binary::Add))
}
