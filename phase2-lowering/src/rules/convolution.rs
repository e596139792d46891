//! Convolutions and their gradients.
//!
//! A filter is `[spatial..., input features / groups, output features]`. A depthwise filter,
//! `[spatial..., input features, multiplier]`, is the same data with one group for each input feature.

use super::image::resize_bilinear;
use super::layout::mirror_pad;
use super::prelude::*;
use hlo::{ConvAxes, Convolution, Precision, Window};
use semantics::window::{DataFormat, Padding};

family! { "convolution":
    Conv2D | Conv3D | DepthwiseConv2dNative => One(|op| forward(op, op.input(0)?, op.input(1)?)),
    FusedPadConv2D => One(|op| forward(op, mirror_pad(op, op.input(0)?, 1)?, op.input(2)?)),
    FusedResizeAndPadConv2D => One(|op| forward(op, mirror_pad(op, resize_bilinear(op)?.convert(op.result_element(0)?), 2)?, op.input(3)?)),
    Conv => One(with_any_batch),
    _FusedConv2D => One(|op| fused_tail(op, forward(op, op.input(0)?, op.input(1)?)?, data_format(op)?.feature_axis(4))),
    Conv2DBackpropInput | Conv3DBackpropInputV2 | DepthwiseConv2dNativeBackpropInput => One(|op| input_gradient(op, op.dims(0)?)),
    Conv2DBackpropInputV2 | Conv3DBackpropInput => One(|op| input_gradient(op, op.input(0)?.dims().to_vec())),
    Conv2DBackpropFilter | Conv3DBackpropFilterV2 | DepthwiseConv2dNativeBackpropFilter => One(|op| filter_gradient(op, &op.dims(1)?)),
    Conv2DBackpropFilterV2 | Conv3DBackpropFilter => One(|op| filter_gradient(op, op.input(1)?.dims())),
}

pub fn data_format(op: Node) -> Result<DataFormat> {
    Ok(if op.has_attr("data_format") {
        DataFormat::parse(op.str_attr("data_format")?)?
    } else {
        DataFormat::ChannelsLast
    })
}

pub fn padding(op: Node, rank: usize) -> Result<Padding> {
    Ok(Padding::parse(op.str_attr("padding")?, op.ints_attr("explicit_paddings")?, rank)?)
}

/// How a window of `size` slides along `axis` of the input, whose size is `dim`, and how many places it takes.
pub fn slide(
    padding: &Padding,
    axis: usize,
    [dim, size]: [Dim; 2],
    stride: i64,
    dilation: i64,
) -> Result<(Window, Dim)> {
    let numbers = dim.number().zip(size.number());
    let (known_dim, known_size) = numbers.unwrap_or((ir::DYNAMIC, 1));
    let known = padding.slide(axis, known_dim, known_size, stride, dilation)?;
    let window = Window { size, stride, low: known.low.into(), high: known.high.into(), base_dilation: 1, dilation };
    Ok(match padding {
        _ if numbers.is_some() => (window, known.count.into()),
        Padding::Same => {
            let count = dim.div_ceil(stride);
            let (reach, extent) = spans(&window, count);
            let total = (extent + reach - 1 - dim).max(0);
            (Window { low: total / 2, high: total - total / 2, ..window }, count)
        }
        _ => (window, window.positions(dim)?),
    })
}

/// The forward convolution, which its gradients are also derived from.
struct Geometry {
    /// Of the input and of the output.
    axes: ConvAxes,
    filter: Vec<Dim>,
    window: Vec<Window>,
    groups: i64,
    output: Vec<Dim>,
    precision: [Precision; 2],
}

impl Geometry {
    fn of(op: Node, input: &[Dim], filter: &[Dim]) -> Result<Self> {
        let (rank, format, mut filter) = (input.len(), data_format(op)?, filter.to_vec());
        require!(
            rank > 2 && filter.len() == rank,
            "cannot apply a filter of shape {filter:?} to an input of shape {input:?}"
        );
        let axes =
            ConvAxes { batch: 0, feature: format.feature_axis(rank), spatial: format.spatial_axes(rank).collect() };
        let mut features = input[axes.feature];
        let is_depthwise = matches!(
            op.kind(),
            Kind::DepthwiseConv2dNative
                | Kind::DepthwiseConv2dNativeBackpropInput
                | Kind::DepthwiseConv2dNativeBackpropFilter
        );
        if is_depthwise {
            require!(
                op.b.equal(filter[rank - 2], features),
                "has a filter for {} features, but an input with {features}",
                filter[rank - 2]
            );
            if filter[rank - 2].is_static() {
                features = filter[rank - 2];
            }
            (filter[rank - 2], filter[rank - 1]) = (features.min(1), features * filter[rank - 1]);
        }
        let groups = match (features / filter[rank - 2]).number() {
            Some(groups) if filter[rank - 2] != 0 => groups.max(1),
            None if filter[rank - 2] == 1 && is_depthwise => features.as_static()?,
            // The number of groups is part of the instruction, so open sizes are taken to make one.
            _ => 1,
        };
        let fits = op.b.equal(filter[rank - 2] * groups, features) && op.b.equal(filter[rank - 1] % groups, 0);
        require!(fits, "cannot apply a filter of shape {filter:?} to an input with {features} features");

        let steps = |name: &'static str| {
            let stated = op.ints_attr(name)?;
            let steps = if stated.is_empty() { vec![1; rank] } else { stated };
            let fits = steps.len() == rank && steps[0] == 1 && steps[axes.feature] == 1;
            require!(fits, "needs {rank} {name}, with 1 for the batch and the features, but has {steps:?}");
            Ok(steps)
        };
        let (strides, dilations, padding) = (steps("strides")?, steps("dilations")?, padding(op, rank)?);
        if let Padding::Explicit(sizes) = &padding {
            require!(
                sizes[..2] == [0, 0] && sizes[2 * axes.feature..][..2] == [0, 0],
                "cannot pad the batch or the features"
            );
        }
        let (mut window, mut output) = (vec![], input.to_vec());
        output[axes.feature] = filter[rank - 1];
        for (&axis, &size) in axes.spatial.iter().zip(&filter) {
            let (stride, dilation) = (strides[axis], dilations[axis]);
            let (along, count) = slide(&padding, axis, [input[axis], size], stride, dilation)?;
            window.push(along);
            output[axis] = count;
        }
        Ok(Self { axes, filter, window, groups, output, precision: op.precision() })
    }

    /// The filter's axes, given which of its last two is contracted.
    fn filter_axes(&self, contracts_outputs: bool) -> ConvAxes {
        let (spatial, swap) = (self.window.len(), usize::from(contracts_outputs));
        ConvAxes { batch: spatial + 1 - swap, feature: spatial + swap, spatial: (0..spatial).collect() }
    }

    fn convolution(&self, kernel: ConvAxes, window: Vec<Window>) -> Convolution {
        let (input, output, precision) = (self.axes.clone(), self.axes.clone(), self.precision);
        Convolution { input, kernel, output, window, feature_groups: self.groups, batch_groups: 1, precision }
    }

    fn output_gradient<'a>(&self, op: Node<'a>) -> Result<Value<'a>> {
        let gradient = op.input(2)?.conformed(&self.output);
        require!(
            gradient.dims() == self.output,
            "needs a gradient of shape {:?}, but gets a {}",
            self.output,
            gradient.shape()
        );
        Ok(gradient)
    }
}

fn forward<'a>(op: Node<'a>, x: Value<'a>, filter: Value<'a>) -> Result<Value<'a>> {
    let geometry = Geometry::of(op, x.dims(), filter.dims())?;
    if geometry.output.contains(&Dim::ZERO) {
        return Ok(op.b.zeros(x.element(), &geometry.output));
    }
    let convolution = geometry.convolution(geometry.filter_axes(false), geometry.window.clone());
    Ok(x.convolve(filter.reshape(&geometry.filter), convolution, x.element()).conformed(&geometry.output))
}

fn with_any_batch(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let Some((batch, image)) = x.dims().split_at_checked(op.int_attr("batch_dims")? as usize) else {
        refuse!("has too many batch dimensions")
    };
    let y = forward(op, x.reshape(&[&[batch.iter().product()], image].concat()), op.input(1)?)?;
    Ok(y.reshape(&[batch, y.dims().get(1..).unwrap_or_default()].concat()))
}

/// How far the spread-out window reaches, and how far the spread-out output does.
fn spans(window: &Window, outputs: Dim) -> (Dim, Dim) {
    ((window.size - 1) * window.dilation + 1, (outputs - 1) * window.stride + 1)
}

/// Convolves the spread-out gradient with the mirrored filter.
fn input_gradient(op: Node, mut dims: Vec<Dim>) -> Result<Value> {
    let filter = op.input(1)?;
    if let (&[height, width], 4) = (&dims[..], filter.rank()) {
        let batch = op.ranked(2, 4..=4)?.dim(0);
        dims = vec![batch, height, width];
        dims.insert(data_format(op)?.feature_axis(4), filter.dim(2));
    }
    op.assumes_more_of(dims.get(1..).unwrap_or_default())?;
    let geometry = Geometry::of(op, &dims, filter.dims())?;
    let (gradient, spatial, groups) = (geometry.output_gradient(op)?, geometry.window.len(), geometry.groups);
    if gradient.size() == 0 || filter.size() == 0 {
        return Ok(op.b.zeros(gradient.element(), &dims));
    }
    let (sizes, inputs, outputs) =
        (&geometry.filter[..spatial], geometry.filter[spatial], geometry.filter[spatial + 1] / groups);
    let regrouped = match groups {
        1 => filter,
        _ => filter.reshape(&[sizes, &dims![inputs, groups, outputs]].concat()).move_axis(spatial, spatial + 1),
    };
    let mirrored =
        regrouped.reshape(&[sizes, &[groups * inputs, outputs]].concat()).reverse(&(0..spatial).collect_vec());
    let backward = |(forward, &axis): (&Window, &usize)| {
        let (reach, extent) = spans(forward, geometry.output[axis]);
        let (low, high) = (reach - 1 - forward.low, dims[axis] + forward.low - extent);
        Window { stride: 1, low, high, base_dilation: forward.stride, ..*forward }
    };
    let window = geometry.window.iter().zip(&geometry.axes.spatial).map(backward).collect();
    Ok(gradient
        .convolve(mirrored, geometry.convolution(geometry.filter_axes(true), window), gradient.element())
        .conformed(&dims))
}

/// Slides the spread-out gradient over the input, contracting the batch.
fn filter_gradient<'a>(op: Node<'a>, dims: &[Dim]) -> Result<Value<'a>> {
    let x = op.input(0)?;
    op.assumes_more_of(dims)?;
    let geometry = Geometry::of(op, x.dims(), dims)?;
    let gradient = geometry.output_gradient(op)?;
    if gradient.size() == 0 || x.size() == 0 {
        return Ok(op.b.zeros(x.element(), dims));
    }
    let backward = |(forward, &axis): (&Window, &usize)| {
        let (reach, extent) = spans(forward, geometry.output[axis]);
        let high = extent + reach - 1 - x.dim(axis) - forward.low;
        Window { stride: forward.dilation, dilation: forward.stride, high, ..*forward }
    };
    let swapped = ConvAxes { batch: geometry.axes.feature, feature: 0, spatial: geometry.axes.spatial.clone() };
    let convolution = Convolution {
        input: swapped.clone(),
        output: geometry.filter_axes(true),
        feature_groups: 1,
        batch_groups: geometry.groups,
        ..geometry.convolution(swapped, geometry.window.iter().zip(&geometry.axes.spatial).map(backward).collect())
    };
    Ok(x.convolve(gradient, convolution, x.element()).reshape(dims))
}

/// Applies the `fused_ops` of a fused convolution or product, whose arguments are the operands from the third on.
pub fn fused_tail<'a>(op: Node<'a>, mut x: Value<'a>, feature_axis: usize) -> Result<Value<'a>> {
    require!(op.op.str_attr("filter_format").is_none_or(|format| format == "HWIO"), "needs a filter in HWIO format";
        "give the graph as it was before Grappler fused its ops");
    let (mut arguments, dims) = (2.., x.dims());
    let mut next = |is_per_feature: bool| {
        let argument = op.input(arguments.next().unwrap_or_default())?;
        Ok::<_, crate::fault::Fault>(if is_per_feature {
            argument.broadcast_in(dims, &[feature_axis])
        } else {
            argument
        })
    };
    for name in op.strs_attr("fused_ops")? {
        x = match name {
            "BiasAdd" => x + next(true)?,
            "Add" => x + next(false)?,
            "LeakyRelu" => super::activations::leaky(x, x, op.float_attr("leakyrelu_alpha")?),
            "FusedBatchNorm" => {
                let [scale, offset, mean, variance] = [next(true)?, next(true)?, next(true)?, next(true)?];
                (x - mean) * (scale * (variance + op.float_attr("epsilon")?).rsqrt()) + offset
            }
            _ => super::elementwise::unary_named(x, name)?,
        };
    }
    require!(arguments.start == op.arity(), "has arguments that its fused ops do not use");
    Ok(x)
}
