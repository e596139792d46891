//! Sorting and searching.

use super::prelude::*;
use crate::math::indexed::added_at;
use crate::math::ranking::nth_least;
use hlo::{Direction, Operand, Order};
use ir::Attr;

family! { "sorting and searching":
    TopK => Many(|op| top_k(op, op.int_attr("k")?.into(), -1, Direction::Gt)),
    TopKV2 => Many(|op| top_k(op, op.size(1)?, -1, Direction::Gt)),
    ApproxTopK => Many(approx_top_k),
    NthElement => One(nth_element),
    InTopK => One(|op| in_top_k(op, op.b.scalar(S64, op.int_attr("k")?))),
    InTopKV2 => One(|op| in_top_k(op, op.scalar(2)?)),
    XlaSort | XlaKeyValueSort => Many(|op| Ok(sort_by_first(&op.all_inputs()?, op.ranked(0, 1..)?.rank() - 1, Direction::Lt))),
    XlaVariadicSort => Many(variadic_sort),
    LowerBound => One(|op| search_sorted(op, |element, value| element.lt(value))),
    UpperBound => One(|op| search_sorted(op, |element, value| !value.lt(element))),
    Bucketize => One(bucketize),
    HistogramFixedWidth => One(histogram),
}

/// `values` must not be empty.
pub fn sort_by_first<'a>(values: &[Value<'a>], axis: usize, direction: Direction) -> Vec<Value<'a>> {
    let (b, elements) = (values[0].builder(), values.iter().flat_map(|value| [value.element(); 2]).collect_vec());
    b.sort(values, axis, b.computation(&elements, |p| vec![p[0].compare_in(Order::Total, direction, p[1])]))
}

fn top_k(op: Node, k: Dim, axis: i64, direction: Direction) -> Result<Vec<Value>> {
    let x = op.input(0)?;
    let axis = semantics::axis(axis, x.rank())?;
    require!(op.b.at_most(0, k) && op.b.at_most(k, x.dim(axis)), "cannot take {k} of {} elements", x.dim(axis));
    let sorted = sort_by_first(&[x, x.indices(axis)], axis, direction);
    Ok(vec![
        sorted[0].slice_axis(axis, Span::new(0, k)),
        sorted[1].slice_axis(axis, Span::new(0, k)).convert(op.result_element(1)?),
    ])
}

fn nth_element(op: Node) -> Result<Value> {
    let (x, n) = (op.ranked(0, 1..)?, op.scalar(1)?);
    Ok(nth_least(x, if op.flag("reverse") { x.dim(x.rank() - 1) - 1 - n } else { n }))
}

/// Values outside the range count for the first bin or the last.
fn histogram(op: Node) -> Result<Value> {
    let (x, (range, [ends]), bins) = (op.input(0)?.flatten(), op.with_dims(1)?, op.count(2)?);
    require!(op.b.equal(ends, 2) && op.b.at_most(1, bins), "needs a range of two numbers and at least one bin");
    let [low, high] = [0, 1].map(|end| range.at(0, end));
    let count = op.b.size(F64, bins);
    let step = high.convert(F64) / count - low.convert(F64) / count;
    // A division by a constant would become a product, which moves values on the edges of bins.
    let step = op.b.optimization_barrier(&[step.broadcast_to(x.dims())])[0];
    let bin = ((x.max(low).convert(F64) - low.convert(F64)) / step).min(bins - 1);
    let element = op.result_element(0)?;
    Ok(added_at(op.b.zeros(element, &[bins]), [bin], op.b.full(element, x.dims(), 1)))
}

/// The exact answer meets any recall target.
fn approx_top_k(op: Node) -> Result<Vec<Value>> {
    let (k, axis) = (op.int_attr("k")?, op.int_attr("reduction_dimension")?);
    let count = if op.flag("aggregate_to_topk") { k } else { candidate_count(op, k)? };
    top_k(op, count.into(), axis, if op.flag("is_max_k") { Direction::Gt } else { Direction::Lt })
}

/// How many candidates XLA keeps: the best of each window, for windows as wide as the recall target allows, in whole
/// tiles of a TPU.
fn candidate_count(op: Node, k: i64) -> Result<i64> {
    let (x, recall) = (op.input(0)?, op.float_attr("recall_target")?);
    let size = x.dim(op.axis_attr("reduction_dimension", x.rank())?).as_static()? as u64;
    let whole = u64::try_from(op.int_attr("reduction_input_size_override")?).unwrap_or(size);
    require!(recall > 0.0 && recall <= 1.0, "has the recall target {recall}, which is not above 0 and at most 1");
    require!(whole >= size, "takes {size} elements as a part of only {whole}");
    let tile: u64 = if x.rank() == 1 { 1024 } else { 128 };
    let count = match k {
        _ if size <= tile => size,
        1 => tile,
        _ if recall == 1.0 => size,
        _ => {
            // With this many windows, the best `k` are likely enough to lie in different ones.
            let windows = (((1.0 - k as f64) / recall.ln()) as u64).clamp(tile, size);
            match 1u64 << (whole / windows).ilog2() {
                1 => size,
                width => size.div_ceil(tile).div_ceil(width.min((size / tile).next_power_of_two())) * tile,
            }
        }
    };
    Ok(count as i64)
}

/// Ties count in the target's favour. A row that is not finite, or whose target is out of range, is false.
fn in_top_k<'a>(op: Node<'a>, k: Value<'a>) -> Result<Value<'a>> {
    let (predictions, targets) = (op.ranked(0, 2..=2)?, op.ranked(1, 1..=1)?);
    let better = predictions.gt(predictions.take(targets, 1, 1).expand(&[1])).convert(k.element()).sum(&[1]);
    Ok(better.lt(k) & predictions.is_finite().reduce_min(&[1]) & targets.ge(0) & targets.lt(predictions.dim(1)))
}

fn variadic_sort(op: Node) -> Result<Vec<Value>> {
    let count = op.arity().saturating_sub(1);
    let (values, axis) = (op.input_list(0..count)?, op.axis(count, op.input(0)?.rank())?);
    let less = op.computation("comparator", &values.iter().flat_map(|value| [value.element(); 2]).collect_vec())?;
    Ok(op.b.sort(&values, axis, less))
}

fn search_sorted<'a>(op: Node<'a>, is_before: fn(Value<'a>, Value<'a>) -> Value<'a>) -> Result<Value<'a>> {
    Ok(bisect(op.ranked(0, 2..=2)?, op.ranked(1, 2..=2)?, op.result_element(0)?, is_before))
}

/// For each value, how many elements along the last axis of `sorted` come before it. Other axes are a batch.
/// The bisection probes where TensorFlow's does, which decides the result if a row holds NaN.
pub fn bisect<'a>(
    sorted: Value<'a>,
    values: Value<'a>,
    index: Element,
    is_before: fn(Value<'a>, Value<'a>) -> Value<'a>,
) -> Value<'a> {
    let (b, axis) = (sorted.builder(), sorted.rank() - 1);
    let size = sorted.dim(axis);
    let longest = size.bound().and_then(Dim::number).unwrap_or(i32::MAX.into());
    let steps = i64::from(i64::BITS - longest.leading_zeros());
    let start = b.zeros(index, values.dims());
    let [count, _] = b.for_loop(steps, [start, size.beside(start)], |_, [low, high]| {
        let middle = low + ((high - low) >> 1);
        let goes_up = low.lt(high) & is_before(sorted.take(middle, axis, axis), values);
        [goes_up.select(middle + 1, low), goes_up.select(high, middle)]
    });
    count
}

fn bucketize(op: Node) -> Result<Value> {
    let boundaries: Vec<f64> =
        op.attr("boundaries", |attr| attr.as_array()?.iter().copied().map(Attr::as_float).collect())?;
    require!(boundaries.is_sorted(), "needs sorted boundaries");
    let x = op.input(0)?;
    let x = x.convert(if x.element().bits() == 64 { F64 } else { F32 });
    Ok((!x.expand(&[x.rank()]).lt(op.b.vector(x.element(), &boundaries))).convert(S32).sum(&[x.rank()]))
}
