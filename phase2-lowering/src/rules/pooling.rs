//! Pooling and its gradients.

use super::convolution::{padding, slide};
use super::prelude::*;
use hlo::{Padding, Window};

family! { "pooling":
    AvgPool | AvgPool3D => One(average),
    AvgPoolGrad | AvgPool3DGrad => One(average_gradient),
    MaxPool | MaxPool3D | MaxPoolV2 => One(maximum),
    MaxPoolGrad | MaxPool3DGrad | MaxPoolGradV2 => One(maximum_gradient),
    MaxPoolGradGrad | MaxPool3DGradGrad | MaxPoolGradGradV2 => One(maximum_second_gradient),
    ExtractImagePatches => One(|op| extract_patches(op, 4, &op.ints_attr("rates")?)),
    ExtractVolumePatches => One(|op| extract_patches(op, 5, &[1; 5])),
}

/// A window over every axis, and the number of its places along each.
struct Sliding {
    window: Vec<Window>,
    counts: Vec<Dim>,
}

impl Sliding {
    /// The sizes and strides are attributes, or in the V2 ops the last two operands.
    fn of_pool(op: Node, dims: &[Dim]) -> Result<Self> {
        let (mut sizes, mut strides) = match op.kind().def().attr("ksize").is_none() {
            true => (op.ints(op.arity().saturating_sub(2))?, op.ints(op.arity().saturating_sub(1))?),
            false => (op.ints_attr("ksize")?, op.ints_attr("strides")?),
        };
        if op.op.str_attr("data_format") == Some("NCHW_VECT_C") {
            // The channels are split between the second axis and a fifth, which the window does not mention.
            require!(sizes.get(1) == Some(&1) && strides.get(1) == Some(&1), "cannot pool channels in NCHW_VECT_C");
            sizes.push(1);
            strides.push(1);
        } else {
            super::convolution::data_format(op)?;
        }
        Self::new(op, dims, &sizes, &strides, &vec![1; dims.len()])
    }

    fn new(op: Node, dims: &[Dim], sizes: &[i64], strides: &[i64], dilations: &[i64]) -> Result<Self> {
        let fits = [sizes, strides, dilations].iter().all(|list| list.len() == dims.len())
            && sizes.iter().all(|&size| size > 0);
        require!(fits, "needs a positive window size and a stride for each of {} axes", dims.len());
        let (padding, mut sliding) = (padding(op, dims.len())?, Self { window: vec![], counts: vec![] });
        for (axis, &dim) in dims.iter().enumerate() {
            let (size, stride, dilation) = (sizes[axis], strides[axis], dilations[axis]);
            let (window, count) = slide(&padding, axis, dims![dim, size], stride, dilation)?;
            sliding.window.push(window);
            sliding.counts.push(count);
        }
        Ok(sliding)
    }

    /// How many elements, not counting padding, each window covers. It broadcasts to the pooled shape.
    fn coverage<'a>(&self, like: Value<'a>, dims: &[Dim]) -> Value<'a> {
        let along = |(axis, window): (usize, &Window)| {
            if window.low == 0 && window.high == 0 {
                return like.builder().size(like.element(), window.size);
            }
            let shape = (0..dims.len()).map(|i| if i == axis { self.counts[axis] } else { Dim::ONE }).collect_vec();
            let start = like.builder().iota(S32, &shape, axis) * window.stride - window.low;
            ((start + window.size).min(dims[axis]) - start.max(0)).convert(like.element())
        };
        let sliding = self.window.iter().enumerate().filter(|(_, window)| window.size != 1);
        sliding.map(along).reduce(|x, y| x * y).unwrap_or_else(|| like.scalar_like(1))
    }

    /// The contents of each window: `[places..., elements of the window]`.
    fn patches<'a>(&self, x: Value<'a>, fill: Value<'a>) -> Value<'a> {
        let mut x =
            x.pad(fill, &self.window.iter().map(|window| Padding::edges(window.low, window.high)).collect_vec());
        for (axis, window) in self.window.iter().enumerate().filter(|(_, window)| **window != Window::UNIT) {
            let [place, within] = [0, 1].map(|along| x.builder().iota(S32, &[self.counts[axis], window.size], along));
            x = x.take(place * window.stride + within * window.dilation, axis, 0).move_axis(axis + 1, x.rank());
        }
        x.reshape(&[&self.counts[..], &[self.window.iter().map(|window| &window.size).product()]].concat())
    }
}

fn average(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let sliding = Sliding::of_pool(op, x.dims())?;
    Ok(x.precisely(|x| x.pool(Binary::Add, &sliding.window).conformed(&sliding.counts) / sliding.coverage(x, x.dims())))
}

/// Each element gets an equal share from every window that covers it.
fn average_gradient(op: Node) -> Result<Value> {
    let (dims, gradient) = (op.dims(0)?, op.input(1)?);
    let sliding = Sliding::of_pool(op, &dims)?;
    let gradient = gradient.conformed(&sliding.counts);
    require!(
        gradient.dims() == sliding.counts,
        "needs a gradient of shape {:?}, but gets a {}",
        sliding.counts,
        gradient.shape()
    );
    if gradient.size() == 0 {
        return Ok(op.b.zeros(gradient.element(), &dims));
    }
    let spread = |(axis, window): (usize, &Window)| Padding {
        low: window.size - 1 - window.low,
        high: dims[axis] + window.low - ((sliding.counts[axis] - 1) * window.stride + 1),
        interior: window.stride - 1,
    };
    Ok(gradient.precisely(|gradient| {
        let shares = gradient / sliding.coverage(gradient, &dims);
        let spread = shares.pad(shares.scalar_like(0), &sliding.window.iter().enumerate().map(spread).collect_vec());
        spread
            .pool(
                Binary::Add,
                &sliding.window.iter().map(|window| Window { size: window.size, ..Window::UNIT }).collect_vec(),
            )
            .conformed(&dims)
    }))
}

fn maximum(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let sliding = Sliding::of_pool(op, x.dims())?;
    Ok(x.pool(Binary::Max, &sliding.window).conformed(&sliding.counts))
}

fn maximum_gradient(op: Node) -> Result<Value> {
    let [x, _, gradient] = op.inputs()?;
    let first_maximum = op.b.computation(&[x.element(); 2], |p| vec![p[0].ge(p[1])]);
    let regions = [first_maximum, op.b.combiner(Binary::Add, x.element())];
    let zero = x.scalar_like(0);
    let window = Sliding::of_pool(op, x.dims())?.window;
    if window.iter().all(|axis| axis.low.is_static() && axis.high.is_static()) {
        return Ok(x.select_and_scatter(gradient, zero, &window, regions));
    }
    // The instruction's own padding is in numbers.
    let margins = window.iter().map(|axis| Padding::edges(axis.low, axis.high)).collect_vec();
    let unpadded = window.iter().map(|&axis| Window { low: Dim::ZERO, high: Dim::ZERO, ..axis }).collect_vec();
    let inside = window.iter().zip(x.dims()).map(|(axis, &dim)| Span::new(axis.low, axis.low + dim)).collect_vec();
    let padded = x.pad(x.scalar_like(x.element().lowest()), &margins);
    Ok(padded.select_and_scatter(gradient, zero, &unpadded, regions).slice(&inside))
}

/// Pools the gradient at the places where the input has its maxima.
fn maximum_second_gradient(op: Node) -> Result<Value> {
    let [x, _, gradient] = op.inputs()?;
    let gradient = gradient.conformed(x.dims());
    require!(x.dims() == gradient.dims(), "needs a gradient of its input's shape, but gets a {}", gradient.shape());
    let (sliding, rank) = (Sliding::of_pool(op, x.dims())?, x.rank());
    let lowest = x.scalar_like(x.element().lowest());
    let candidates = sliding.patches(x, lowest);
    let picked = sliding.patches(gradient, gradient.scalar_like(0)).take(
        first_extreme(candidates, rank, Binary::Max),
        rank,
        rank,
    );
    // TensorFlow's pools start from the least finite number, so minus infinity is never their maximum.
    Ok(if x.element().is_float() { picked.unless(candidates.reduce_max(&[rank]).eq(lowest), 0) } else { picked })
}

fn extract_patches<'a>(op: Node<'a>, rank: usize, rates: &[i64]) -> Result<Value<'a>> {
    let x = op.ranked(0, rank..=rank)?;
    let sliding = Sliding::new(op, x.dims(), &op.ints_attr("ksizes")?, &op.ints_attr("strides")?, rates)?;
    require!(
        [0, rank - 1].iter().all(|&axis| sliding.window[axis] == Window::UNIT),
        "can only slide along spatial axes"
    );
    let patches = sliding.patches(x, x.scalar_like(0)).matrix_transpose();
    Ok(patches.reshape(&[&sliding.counts[..rank - 1], &[patches.dim(rank - 1) * patches.dim(rank)]].concat()))
}
