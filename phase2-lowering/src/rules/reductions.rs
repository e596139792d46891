//! Reductions and scans.

use super::prelude::*;

family! { "reductions":
    All | Min => One(|op| reduction(op, |x, axes| x.reduce_extreme(Binary::Min, axes))),
    Any | Max => One(|op| reduction(op, |x, axes| x.reduce_extreme(Binary::Max, axes))),
    EuclideanNorm => One(|op| reduction(op, euclidean_norm)),
    Mean => One(|op| reduction(op, mean)),
    Prod => One(|op| reduction(op, |x, axes| x.precisely(|x| x.reduce(Binary::Mul, axes)))),
    Sum => One(|op| reduction_of(op, super::shapes::summed_where_broadcast(op)?, sum)),
    ArgMax => One(|op| position_of_extreme(op, Binary::Max)),
    ArgMin => One(|op| position_of_extreme(op, Binary::Min)),
    Cumprod => One(|op| scan(op, 1.0, |x, y| x * y)),
    Cumsum => One(|op| scan(op, 0.0, |x, y| x + y)),
    CumulativeLogsumexp => One(|op| scan(op, f64::NEG_INFINITY, log_add_exp)),
}

type Reduce<'a> = fn(Value<'a>, &[usize]) -> Value<'a>;

fn reduction<'a>(op: Node<'a>, reduce: Reduce<'a>) -> Result<Value<'a>> {
    reduction_of(op, op.input(0)?, reduce)
}

fn reduction_of<'a>(op: Node<'a>, x: Value<'a>, reduce: Reduce<'a>) -> Result<Value<'a>> {
    let axes = semantics::axis_set(&op.ints(1)?, x.rank())?;
    let reduced = reduce(x, &axes);
    Ok(if op.flag("keep_dims") { reduced.expand(&axes) } else { reduced })
}

pub fn sum<'a>(x: Value<'a>, axes: &[usize]) -> Value<'a> {
    if axes.is_empty() { x } else { x.precisely(|x| x.sum(axes)) }
}

pub fn mean<'a>(x: Value<'a>, axes: &[usize]) -> Value<'a> {
    let (element, count) = (x.element(), x.dims_at(axes).iter().product::<Dim>());
    let wide = match element {
        S8 | S16 => x.convert(S32),
        U8 | U16 => x.convert(U32),
        _ => x.widened(),
    };
    (wide.sum(axes) / if element.is_integer() { count.max(1) } else { count }).convert(element)
}

fn euclidean_norm<'a>(x: Value<'a>, axes: &[usize]) -> Value<'a> {
    let squares = (x.widened() * x.widened().conj()).real().sum(axes);
    if x.element().is_integer() { squares.convert(F64) } else { squares }.sqrt().convert(x.element())
}

fn position_of_extreme(op: Node, extreme: Binary) -> Result<Value> {
    let x = op.input(0)?;
    let axis = op.axis(1, x.rank())?;
    require!(op.b.at_most(1, x.dim(axis)), "looks along an empty axis of a {}", x.shape());
    Ok(first_extreme(x, axis, extreme).convert(op.result_element(0)?))
}

fn log_add_exp<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let (high, low) = (x.max(y), x.min(y));
    (high + (low - high).exp().log1p()).unless(crate::math::is_infinite(high), high)
}

type Combine<'a> = fn(Value<'a>, Value<'a>) -> Value<'a>;

fn scan<'a>(op: Node<'a>, identity: f64, combine: Combine<'a>) -> Result<Value<'a>> {
    let x = op.input(0)?;
    let (axis, reverse) = (op.axis(1, x.rank())?, op.flag("reverse"));
    let totals = x.precisely(|x| x.scan(axis, reverse, identity, combine));
    let shift = if reverse { -1 } else { 1 };
    Ok(if op.flag("exclusive") && x.size() != 0 {
        totals.pad_axis(x.scalar_like(identity), axis, shift, -shift)
    } else {
        totals
    })
}
