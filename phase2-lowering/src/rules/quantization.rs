//! Simulated quantization, and dequantization.

use super::activations::masked;
use super::prelude::*;

family! { "quantization":
    FakeQuantWithMinMaxArgs | FakeQuantWithMinMaxVars | FakeQuantWithMinMaxVarsPerChannel => One(fake_quant),
    FakeQuantWithMinMaxArgsGradient | FakeQuantWithMinMaxVarsGradient | FakeQuantWithMinMaxVarsPerChannelGradient
        => Many(fake_quant_gradient),
    QuantizeAndDequantize | QuantizeAndDequantizeV2 | QuantizeAndDequantizeV4
        => One(|op| round_trip(op, op.b.scalar(S32, bit_count(op, 1..=62)?))),
    QuantizeAndDequantizeV4Grad => Many(round_trip_gradient),
    QuantizeAndDequantizeV3 => One(|op| round_trip(op, op.scalar(3)?)),
    Dequantize => One(dequantize),
    XlaDequantize => One(xla_dequantize),
}

fn bit_count(op: Node, allowed: std::ops::RangeInclusive<i64>) -> Result<i64> {
    let bits = op.int_attr("num_bits")?;
    require!(allowed.contains(&bits), "needs {} to {} bits, but has {bits}", allowed.start(), allowed.end());
    Ok(bits)
}

/// A range that has been shifted so that zero is one of its levels.
struct Levels<'a> {
    low: Value<'a>,
    high: Value<'a>,
    step: Value<'a>,
}

impl<'a> Levels<'a> {
    /// The range is in the two operands from `first` on, or else in attributes.
    fn of(op: Node<'a>, first: usize) -> Result<Self> {
        let [min, max] = match op.arity() > first {
            true => op.inputs_from(first)?,
            false => [op.float_attr("min")?, op.float_attr("max")?].map(|bound| op.b.scalar(F32, bound)),
        };
        let (least, greatest) = (i64::from(op.flag("narrow_range")), (1 << bit_count(op, 2..=16)?) - 1);
        let step = (max - min) / (greatest - least);
        let zero = (least - min / step).clamp(least, greatest).round_away().unless(step.eq(0), 0);
        Ok(Self { low: (least - zero) * step, high: (greatest - zero) * step, step })
    }
}

fn fake_quant(op: Node) -> Result<Value> {
    let (x, Levels { low, high, step }) = (op.input(0)?, Levels::of(op, 1)?);
    Ok((((x.clamp(low, high) - low) * (1.0 / step) + 0.5).floor() * step + low).unless(step.eq(0), 0))
}

/// The gradient goes to the input within the range, and to the nearer bound outside it.
fn fake_quant_gradient<'a>(op: Node<'a>) -> Result<Vec<Value<'a>>> {
    let ([dy, x], Levels { low, high, step }) = (op.inputs()?, Levels::of(op, 2)?);
    let shared_axes = (0..x.rank().saturating_sub(low.rank())).collect_vec();
    let to_bound = |is_beyond: Value<'a>| masked(dy, is_beyond & step.ne(0)).sum(&shared_axes);
    let gradients = [masked(dy, x.ge(low) & x.le(high) | step.eq(0)), to_bound(x.lt(low)), to_bound(x.gt(high))];
    Ok(gradients.into_iter().take(op.op.num_results()).collect())
}

/// The axis that has a range of its own for each slice, if there is one.
fn channel_axis(op: Node, rank: usize) -> Result<Option<usize>> {
    (op.int_attr_or("axis", -1)? != -1).then(|| op.axis_attr("axis", rank)).transpose()
}

fn per_channel<'a>(bound: Value<'a>, dims: &[Dim], axis: Option<usize>) -> Value<'a> {
    match axis {
        Some(axis) => bound
            .broadcast_in(&(0..dims.len()).map(|i| if i == axis { dims[i] } else { Dim::ONE }).collect_vec(), &[axis]),
        None => bound.only_element(),
    }
}

/// Scales the range, without shifting it, until one of its ends meets the end of the integers.
fn round_trip<'a>(op: Node<'a>, bits: Value<'a>) -> Result<Value<'a>> {
    let x = op.input(0)?;
    let (axis, is_given) = (channel_axis(op, x.rank())?, op.flag("range_given"));
    let within_channel = other_axes(x.rank(), axis.as_slice());
    let range = match op.kind() {
        _ if !is_given => [x.reduce_min(&within_channel), x.reduce_max(&within_channel)],
        Kind::QuantizeAndDequantize => {
            [op.float_attr("input_min")?, op.float_attr("input_max")?].map(|end| x.scalar_like(end))
        }
        _ => op.inputs_from(1)?,
    };
    let [min, max] = range.map(|bound| per_channel(bound, x.dims(), axis));

    let count = 1 << bits.convert(S64);
    let integers = match op.flag("signed_input") {
        true => [i64::from(op.flag("narrow_range")) - count / 2, count / 2 - 1],
        false => [count.full_like(0), count - 1],
    };
    let [least, greatest] = integers.map(|bound| bound.convert(x.element()));
    let unlimited = x.element().finite_range().1;
    let [by_min, by_max] =
        [(least, min), (greatest, max)].map(|(end, bound)| (end * bound).gt(0).select(end / bound, unlimited));
    let min_binds = by_min.lt(by_max);
    let (scale, step) = (min_binds.select(by_min, by_max), min_binds.select(min / least, max / greatest));
    let x =
        if is_given { x.clamp(min_binds.select(min, least * step), min_binds.select(greatest * step, max)) } else { x };
    Ok(step
        * match op.op.str_attr("round_mode").unwrap_or("HALF_TO_EVEN") {
            "HALF_TO_EVEN" => (x * scale).round_even(),
            "HALF_UP" => (x * scale + 0.5).floor(),
            other => refuse!("has the unknown rounding '{other}'"),
        })
}

/// The gradient passes within the range, and the bounds get none.
fn round_trip_gradient(op: Node) -> Result<Vec<Value>> {
    let [dy, x, min, max] = op.inputs()?;
    let axis = channel_axis(op, x.rank())?;
    let [low, high] = [min, max].map(|bound| per_channel(bound, x.dims(), axis));
    Ok(vec![masked(dy, x.ge(low) & x.le(high)), min.full_like(0), max.full_like(0)])
}

fn dequantize(op: Node) -> Result<Value> {
    let stored = op.input(0)?;
    let axis = channel_axis(op, stored.rank())?;
    let [min, max] = op.inputs_from(1)?.map(|bound| per_channel(bound, stored.dims(), axis));
    let (least, greatest) = stored.element().finite_range();
    let (x, least, greatest) = (stored.convert(F32), least.float(), greatest.float());
    let step = (max - min) / (greatest - least);
    let y = match op.str_attr("mode")? {
        "MIN_COMBINED" => (x - least) * step + min,
        "MIN_FIRST" => {
            (x - least) * step + (min / step).round_away().unless(step.eq(0), 0) * step + min.unless(step.ne(0), 0)
        }
        "SCALED" if least == 0.0 => x * (max / greatest),
        "SCALED" => x * (min / (least + f64::from(u8::from(op.flag("narrow_range"))))).max(max / greatest),
        other => refuse!("has the unknown mode '{other}'"),
    };
    Ok(y.convert(op.result_element(0)?))
}

/// Each word packs four bytes, the first in its high bits.
fn xla_dequantize(op: Node) -> Result<Value> {
    let (words, min, max) = (op.ranked(0, 1..)?, op.float_attr("min_range")?, op.float_attr("max_range")?);
    require!(op.str_attr("mode")? == "MIN_COMBINED", "only has the mode MIN_COMBINED");
    let last = words.rank() - 1;
    let bytes = words.expand(&[last + 1]) >> op.b.vector(words.element(), &[24, 16, 8, 0]) & 255;
    let values =
        (bytes.convert(BF16) * ((max - min) / 255.0) + min).reshape(&words.dims_with(last, 4 * words.dim(last)));
    Ok(if op.flag("transpose_output") { values.transpose(&(0..=last).rev().collect_vec()) } else { values })
}
