//! Each StableHLO op on the builder. A dynamic op is its static twin, with sizes from its operands.

use hlo::Element::{self, *};
use hlo::{
    Binary, ConvAxes, Convolution, Dim, Direction, Distribution, Dot, Fft, Indexing, Order, Padding, Precision,
    RngAlgorithm, Shape, Span, Unary, Value, Window,
};
use ir::Located;
use itertools::{Itertools, izip};

use super::replay::Step;
use super::{AVOID_IN_JAX, corrupt, custom_calls, linear_algebra};
use crate::fault::{Result, refuse, require};
use crate::math::with_sign_of;
use crate::rules::{generated_bits, in_common_type};
use hlo::vhlo::{Attribute, stem};

pub fn build<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let (b, op, operands) = (step.b, step.op, &step.operands[..]);
    if op.dialect != "vhlo" {
        return of_another_dialect(step);
    }
    for choice in ["result_accuracy", "lhs_precision_type"] {
        let is_unset = step.optional(choice).is_none_or(Attribute::is_unset);
        require!(is_unset, "holds a stablehlo.{} that asks for a particular accuracy or algorithm", stem(op);
            "state a precision instead");
    }
    let elements = |values: &[Value]| values.iter().map(|value| value.element()).collect_vec();
    Ok(match stem(op) {
        "call" => step.replay.call(step.attr("callee", Attribute::text)?, operands)?,
        "composite" => step.replay.call(step.attr("decomposition", Attribute::text)?, operands)?,
        "custom_call" => custom_calls::build(step)?,
        "optimization_barrier" => b.optimization_barrier(operands),
        "while" => b.while_regions(operands, step.region(0, operands)?, step.region(1, operands)?),
        "if" | "case" => {
            let selector = step.operand(0)?;
            let index = if selector.element() == Pred { (!selector).convert(S32) } else { selector };
            // The branches for other platforms may hold what cannot be lowered.
            if let Some(known) = step.replay.node.try_constant(index).filter(|known| known.size() == 1) {
                let last = op.regions.len().saturating_sub(1);
                return step.run(usize::try_from(known.get(0).int()).map_or(last, |chosen| chosen.min(last)), &[]);
            }
            b.case(index, &(0..op.regions.len()).map(|index| step.region(index, &[])).collect::<Result<Vec<_>>>()?)
        }
        "reduce" => {
            let (values, initial) = operands.split_at(operands.len() / 2);
            let reducer = step.computation(&elements(initial).repeat(2), |scalars| step.run(0, scalars))?;
            b.reduce(values, initial, &step.axes("dimensions")?, reducer)
        }
        "sort" => {
            let pairs = elements(operands).into_iter().flat_map(|element| [element; 2]).collect_vec();
            let axis = tf_dialect::semantics::axis(step.attr("dimension", Attribute::int)?, step.operand(0)?.rank())?;
            b.sort(operands, axis, step.computation(&pairs, |scalars| step.run(0, scalars))?)
        }
        "rng_bit_generator" => random_bits(step, &step.static_result(1)?)?,
        "constant" => vec![b.constant(&step.attr("value", Attribute::literal)?)],
        "iota" => vec![b.iota(step.result_type(0)?.element, &step.result_type(0)?.dims, step.axis("iota_dimension")?)],
        _ => vec![with_one_result(step)?],
    })
}

/// Shardy's ops, and the casts between its types and VHLO's.
fn of_another_dialect<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    match (step.op.dialect, step.op.name) {
        ("builtin", "unrealized_conversion_cast") => Ok(step.operands.clone()),
        ("sdy", "sharding_constraint" | "reshard" | "propagation_barrier") => Ok(without_sharding(step)),
        ("sdy", "sharding_group") => Ok(vec![]),
        (dialect, name) => refuse!("holds a {dialect}.{name}, which is not supported"; AVOID_IN_JAX),
    }
}

/// A sharding changes no value, and an export's mesh says nothing of the devices here.
pub fn without_sharding<'a>(step: &Step<'_, '_, 'a>) -> Vec<Value<'a>> {
    let node = step.replay.node;
    if node.walk.options.cores().is_some_and(|cores| cores > 1) {
        node.op.warn("holds sharding constraints, which are dropped; shard its operands and results instead");
    }
    step.operands.clone()
}

fn with_one_result<'a>(step: &Step<'_, '_, 'a>) -> Result<Value<'a>> {
    let (b, name, operands) = (step.b, stem(step.op), &step.operands[..]);
    let unsupported = || refuse!("holds a {}.{}, which is not supported", step.op.dialect, step.op.name; AVOID_IN_JAX);
    let (Some(&x), Ok(result)) = (operands.first(), step.result_type(0)) else { return unsupported() };
    let y = || step.operand(1);
    if let Some(op) = Unary::from_stablehlo(name) {
        return Ok(x.unary(op));
    } else if let Some(op) = Binary::from_stablehlo(name) {
        return Ok(x.binary(op, y()?));
    }
    Ok(match name {
        "cbrt" => with_sign_of(x.abs().pow(1.0 / 3.0), x),
        "cholesky" => linear_algebra::cholesky(x, step.attr("lower", Attribute::flag)?),
        "triangular_solve" => linear_algebra::triangular_solve(step)?,
        "rng" => b.rng(step.attr("rng_distribution", Distribution::from_vhlo)?, x, y()?, &step.sizes(2)?),
        "convert" => x.convert(result.element),
        "bitcast_convert" => x.bitcast(result.element),
        "reduce_precision" => {
            x.reduce_precision(step.axis("exponent_bits")? as i32, step.axis("mantissa_bits")? as i32)
        }
        "clamp" => y()?.max(x).min(step.operand(2)?),
        "select" => x.select(y()?, step.operand(2)?),
        "compare" => {
            let order = step.attr("compare_type", |kind| kind.choice(&[false, false, true, false, false]))?;
            let direction = step.attr("comparison_direction", Direction::from_vhlo)?;
            x.compare_in(if order { Order::Total } else { Order::Partial }, direction, y()?)
        }
        "get_dimension_size" => b.size(S32, x.dim(step.axis("dimension")?)),
        "dynamic_iota" => b.iota(result.element, &step.sizes(0)?, step.axis("iota_dimension")?),
        "reshape" => x.reshape(&result.dims),
        "dynamic_reshape" => x.reshape(&step.sizes(1)?),
        "broadcast_in_dim" => x.broadcast_in(&result.dims, &step.axes("broadcast_dimensions")?),
        "dynamic_broadcast_in_dim" => x.broadcast_in(&step.sizes(1)?, &step.axes("broadcast_dimensions")?),
        "transpose" => x.transpose(&step.axes("permutation")?),
        "reverse" => x.reverse(&step.axes("dimensions")?),
        "concatenate" => b.concatenate(operands, step.axis("dimension")?),
        "slice" => slice(x, step.dims("start_indices")?, step.dims("limit_indices")?, step.ints("strides")?),
        "real_dynamic_slice" => dynamic_range(step)?,
        "dynamic_slice" => x.dynamic_slice(&operands[1..], &step.dims("slice_sizes")?),
        "dynamic_update_slice" => x.dynamic_update_slice(y()?, &operands[2..]),
        "pad" => pad(
            x,
            y()?,
            step.dims("edge_padding_low")?,
            step.dims("edge_padding_high")?,
            step.ints("interior_padding")?,
        ),
        "dynamic_pad" => pad(x, y()?, step.sizes(2)?, step.sizes(3)?, step.numbers(4)?),
        "gather" | "dynamic_gather" => {
            let sizes = if name == "gather" { step.dims("slice_sizes")? } else { step.sizes(2)? };
            x.gather(y()?, indexing(step, Indexing::GATHER_NAMES)?, &sizes)
        }
        "scatter" if operands.len() == 3 => {
            x.scatter(y()?, operands[2], indexing(step, Indexing::SCATTER_NAMES)?, combiner(step, 0, x.element())?)
        }
        "dot_general" => {
            let pair = |role| {
                Ok::<_, crate::fault::Fault>([
                    step.axes(&format!("lhs_{role}_dimensions"))?,
                    step.axes(&format!("rhs_{role}_dimensions"))?,
                ])
            };
            let [x, y] = in_common_type(x, y()?, result.element);
            x.dot(
                y,
                Dot { batch: pair("batching")?, contracting: pair("contracting")?, precision: precision(step)? },
                result.element,
            )
        }
        "convolution" => convolve(step, step.dims("padding")?, result.element)?,
        "dynamic_conv" => convolve(step, step.sizes(2)?, result.element)?,
        "fft" => x.fft(step.attr("fft_type", Fft::from_vhlo)?, &step.ints("fft_length")?),
        "reduce_window" if operands.len() == 2 => {
            let steps = [step.ints("window_strides")?, step.ints("base_dilations")?, step.ints("window_dilations")?];
            x.reduce_window(
                y()?,
                &window(step.dims("window_dimensions")?, steps, step.dims("padding")?),
                combiner(step, 0, x.element())?,
            )
        }
        "select_and_scatter" => {
            let ones = vec![1; x.rank()];
            let steps = [step.ints("window_strides")?, ones.clone(), ones];
            let window = window(step.dims("window_dimensions")?, steps, step.dims("padding")?);
            x.select_and_scatter(
                y()?,
                step.operand(2)?,
                &window,
                [combiner(step, 0, x.element())?, combiner(step, 1, x.element())?],
            )
        }
        _ => return unsupported(),
    })
}

fn combiner<'a>(step: &Step<'_, '_, 'a>, region: usize, element: Element) -> Result<hlo::Region<'a>> {
    step.computation(&[element; 2], |scalars| step.run(region, scalars))
}

pub fn random_bits<'a>(step: &Step<'_, '_, 'a>, bits: &Shape) -> Result<Vec<Value<'a>>> {
    let algorithm = step.attr("rng_algorithm", RngAlgorithm::from_vhlo)?;
    Ok(generated_bits(step.replay.node, algorithm, step.operand(0)?, bits).into())
}

fn slice(x: Value, starts: Vec<Dim>, limits: Vec<Dim>, strides: Vec<i64>) -> Value {
    x.slice(&izip!(starts, limits, strides).map(|(start, limit, stride)| Span { start, limit, stride }).collect_vec())
}

/// A slice whose bounds are operands. Its start may be known only at run time, if its size is known now.
fn dynamic_range<'a>(step: &Step<'_, '_, 'a>) -> Result<Value<'a>> {
    let (x, starts, strides) = (step.operand(0)?, step.operand(1)?, step.numbers(3)?);
    if let (Ok(starts), Ok(limits)) = (step.sizes(1), step.sizes(2)) {
        return Ok(slice(x, starts, limits, strides));
    }
    let sizes = if strides.iter().all(|&stride| stride == 1) { step.added_to_operand(2, 1) } else { None };
    let sizes = sizes.and_then(Value::known_sizes).filter(|sizes| !sizes.iter().any(|size| size.depends_on_data()));
    let Some(sizes) = sizes else {
        refuse!("holds a stablehlo.real_dynamic_slice whose size depends on run-time data"; AVOID_IN_JAX)
    };
    Ok(x.dynamic_slice(&(0..x.rank() as i64).map(|axis| starts.at(0, axis)).collect_vec(), &sizes))
}

fn pad<'a>(x: Value<'a>, fill: Value<'a>, low: Vec<Dim>, high: Vec<Dim>, interior: Vec<i64>) -> Value<'a> {
    x.pad(fill, &izip!(low, high, interior).map(|(low, high, interior)| Padding { low, high, interior }).collect_vec())
}

/// From the sizes, strides, base dilations, window dilations and pairs of padding.
pub fn window(sizes: Vec<Dim>, steps: [Vec<i64>; 3], padding: Vec<Dim>) -> Vec<Window> {
    Window::from_lists(sizes, steps, padding.into_iter().tuples())
}

fn indexing(step: &Step, [window, collapsed, operand_batch, indices_batch, indexed]: [&str; 5]) -> Result<Indexing> {
    Ok(Indexing {
        window_axes: step.axes(window)?,
        collapsed_axes: step.axes(collapsed)?,
        indexed_axes: step.axes(indexed)?,
        operand_batch_axes: step.axes(operand_batch)?,
        indices_batch_axes: step.axes(indices_batch)?,
        index_axis: step.axis("index_vector_dim")?,
        sorted: step.attr("indices_are_sorted", Attribute::flag)?,
    })
}

fn precision(step: &Step) -> Result<[Precision; 2]> {
    let stated = step.attr("precision_config", Attribute::items)?;
    let [lhs, rhs] =
        [0, 1].map(|side| stated.get(side).map_or(Some(Precision::Default), |&level| Precision::from_vhlo(level)));
    Ok(step.replay.node.precision_at_least(lhs.zip(rhs).ok_or_else(corrupt)?.into()))
}

fn convolve<'a>(step: &Step<'_, '_, 'a>, padding: Vec<Dim>, element: Element) -> Result<Value<'a>> {
    let axes = |of: &str, batch: &str, feature: &str| -> Result<ConvAxes> {
        let [batch, feature] = [batch, feature].map(|role| step.axis(&format!("{of}_{role}_dimension")));
        Ok(ConvAxes { batch: batch?, feature: feature?, spatial: step.axes(&format!("{of}_spatial_dimensions"))? })
    };
    let (kernel, strides) = (axes("kernel", "output_feature", "input_feature")?, step.ints("window_strides")?);
    let reversed =
        izip!(&kernel.spatial, step.ints("window_reversal")?).filter(|&(_, flag)| flag != 0).map(|(&axis, _)| axis);
    let weights = step.operand(1)?.reverse(&reversed.collect_vec());
    let convolution = Convolution {
        input: axes("input", "batch", "feature")?,
        kernel,
        output: axes("output", "batch", "feature")?,
        window: window(
            vec![Dim::ONE; strides.len()],
            [strides, step.ints("lhs_dilation")?, step.ints("rhs_dilation")?],
            padding,
        ),
        feature_groups: step.attr("feature_group_count", Attribute::int)?,
        batch_groups: step.attr("batch_group_count", Attribute::int)?,
        precision: precision(step)?,
    };
    let [x, weights] = in_common_type(step.operand(0)?, weights, element);
    Ok(x.convolve(weights, convolution, element))
}
