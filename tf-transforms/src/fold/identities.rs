//! Ops that change nothing, or whose result is a constant whatever some of their operands are.

use tf_dialect::prelude::*;

use super::{Constants, Folded, Tensors, filled, is_all, splat_number};

pub(super) fn fold<'s>(op: Op<'s>, kind: Kind, constants: Constants<'_, 's>) -> Option<Folded<'s>> {
    use Kind::*;
    let tensor: Tensors = &|value| constants(value)?.as_tensor();
    let input = op.operand(0);
    let ty = || op.result(0).ty();
    let input_if = |holds: bool| holds.then_some(Folded::Value(input));
    let keeps_type = || input.ty() == ty();
    match kind {
        AddV2 => without_neutral(op, 1, 0.0, constants).or_else(|| without_neutral(op, 0, 0.0, constants)),
        Mul => without_neutral(op, 1, 1.0, constants).or_else(|| without_neutral(op, 0, 1.0, constants)),
        Sub => without_neutral(op, 1, 0.0, constants),
        Div | RealDiv => without_neutral(op, 1, 1.0, constants),
        Pow if splat_number(constants(op.operand(1))?) == Some(0.0) => filled(ty(), 1).map(Folded::from),
        Pow => without_neutral(op, 1, 1.0, constants),
        AddN => only_nonzero_term(op, constants),
        LogicalAnd => {
            let falses = op.operands().filter_map(tensor).find(|known| known.ty() == ty() && is_all(known, 0.0));
            falses.map(Folded::from)
        }
        LeakyRelu => input_if(op.attr("alpha")?.as_float()? == 1.0 && keeps_type()),
        Cast | TensorCast | Bitcast => input_if(keeps_type()),
        Reshape => input_if(keeps_type() && ty().static_shape().is_some()),
        // With no dimension lost, there was none to sum over.
        Sum => input_if(keeps_type() && ty().rank().is_some() && !op.flag("keep_dims")),
        Tile => input_if(splat_number(constants(op.operand(1))?) == Some(1.0)),
        EnsureShape => {
            let ensured = op.attr("shape")?.as_shape()?;
            let known = |ensured: &[i64]| {
                let agrees = |(&size, &wanted): (&i64, &i64)| wanted == DYNAMIC || size == wanted;
                input
                    .ty()
                    .shape()
                    .is_some_and(|shape| shape.len() == ensured.len() && shape.iter().zip(ensured).all(agrees))
            };
            input_if(ensured.is_some_and(known))
        }
        Transpose => transposed_back(op, tensor).map(Folded::Value),
        BroadcastTo if keeps_type() && ty().static_shape().is_some() => input_if(true),
        BroadcastTo => repeated(&tensor(input)?, &tensor(op.operand(1))?.ints()?),
        Fill => {
            let value = tensor(op.operand(1)).filter(|value| value.len() == 1)?;
            let stated = ty().static_shape().map(<[i64]>::to_vec);
            repeated(&value, &stated.or_else(|| tensor(input)?.ints())?)
        }
        Empty => {
            if tensor(input).is_some() {
                filled(ty(), 0).map(Folded::from)
            } else {
                None
            }
        }
        _ if kind.has(Traits::IDEMPOTENT) => input_if(input.def_of(kind).is_some() && keeps_type()),
        _ if kind.has(Traits::INVOLUTION) => Some(Folded::Value(input.def_of(kind)?.operand(0))),
        _ => None,
    }
}

/// The other operand, if the one at `index` is the op's neutral element and broadcasts the other to nothing larger.
fn without_neutral<'s>(op: Op<'s>, index: usize, neutral: f64, constants: Constants<'_, 's>) -> Option<Folded<'s>> {
    let constant = constants(op.operand(index))?.as_tensor().filter(|constant| is_all(constant, neutral))?;
    let (other, ty) = (op.operand(1 - index), op.result(0).ty());
    let keeps_shape = constant.shape().is_empty() || ty.static_shape().is_some();
    (keeps_shape && other.ty() == ty).then_some(Folded::Value(other))
}

fn only_nonzero_term<'s>(op: Op<'s>, constants: Constants<'_, 's>) -> Option<Folded<'s>> {
    if op.num_operands() == 1 {
        return Some(Folded::Value(op.operand(0)));
    }
    let ty = op.result(0).ty();
    let mut nonzero = op.operands().filter(|&term| constants(term).and_then(splat_number) != Some(0.0));
    let term = match (nonzero.next(), nonzero.next()) {
        (Some(only), None) => only,
        (None, _) => op.operands().find(|term| term.ty() == ty)?,
        _ => return None,
    };
    (term.ty() == ty && ty.static_shape().is_some()).then_some(Folded::Value(term))
}

/// The value that a transposition, or a pair of them, leaves as it is.
fn transposed_back<'s>(op: Op<'s>, tensor: Tensors<'_, 's>) -> Option<Value<'s>> {
    let order = tensor(op.operand(1))?.ints()?;
    let is_sorted = |axes: &mut dyn Iterator<Item = Option<i64>>| axes.eq((0..order.len() as i64).map(Some));
    if is_sorted(&mut order.iter().copied().map(Some)) {
        return Some(op.operand(0));
    }
    // A pair that spans a cluster's boundary is there to move the data in a better layout.
    let inner = op.operand(0).def_of(Kind::Transpose).filter(|inner| inner.parent_block() == op.parent_block())?;
    let inner_order = tensor(inner.operand(1))?.ints()?;
    let mut composed = order.iter().map(|&axis| inner_order.get(usize::try_from(axis).ok()?).copied());
    is_sorted(&mut composed).then(|| inner.operand(0))
}

fn repeated<'s>(value: &Tensor<'s>, shape: &[i64]) -> Option<Folded<'s>> {
    let valid = value.is_splat() && shape.len() <= tf_dialect::limits::RANK && shape.iter().all(|&size| size >= 0);
    if !valid {
        return None;
    }
    Tensor::new(value.cx(), value.dtype(), shape, value.data().clone()).map(Folded::from)
}
