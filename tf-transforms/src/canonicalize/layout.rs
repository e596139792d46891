//! Rewrites of ops that only move, join or split data.

use tf_dialect::prelude::*;

use super::{Applied, Rewriter, placed_like};
use crate::fold::{filled, vector};
use crate::shapes::broadcast_dims;

pub(super) fn merge_bitcasts<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let inner = op.operand(0).def_of(Kind::Bitcast)?;
    // Three different widths add or drop two dimensions, where one bitcast can only add or drop one.
    let [from, between, to] = [inner.operand(0), op.operand(0), op.result(0)].map(|value| value.dtype().bytes());
    if from == between || between == to || from == to {
        r.replace_as(op, Kind::Bitcast, inner.operands())
    } else {
        None
    }
}

/// Skips a reshape of a reshape, and drops one to the shape that its input has.
pub(super) fn simplify_reshape<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let (input, shape) = (op.operand(0), op.operand(1));
    if shape.def_of(Kind::Shape).is_some_and(|of| of.operand(0) == input) {
        return r.replace(op, [input]);
    }
    r.replace_as(op, Kind::Reshape, [input.def_of(Kind::Reshape)?.operand(0), shape])
}

pub(super) fn pack_to_reshape<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let input = op.get_operand(0).filter(|input| op.num_operands() == 1 && input.ty().static_shape().is_some())?;
    let shape = r.constant(op, &vector(DType::I32.ty(op.cx()), op.result(0).ty().static_shape()?)?);
    r.replace_as(op, Kind::Reshape, [input, shape])
}

/// `f(unpack(x)[i])` for every `i` => `unpack(f(x))[i]`.
pub(super) fn hoist_unary_above_unpack<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let users: Vec<Op> = op.results().map(|result| Some(result.only_use()?.op)).collect::<Option<_>>()?;
    let kind = users.first()?.kind();
    if !kind.has(Traits::CWISE_UNARY) || !users.iter().all(|user| user.is(kind)) {
        return None;
    }
    let applied = r.value(op, kind, op.operands(), op.operand(0).ty());
    op.set_operand(0, applied);
    users.into_iter().try_for_each(|user| r.replace(user, user.operands().collect::<Few<_>>()))
}

/// `concat(f(a), f(b))` => `f(concat(a, b))`.
pub(super) fn sink_unary_below_concat<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let kind = op.operand(0).def().map(TfOp::kind).filter(|kind| kind.has(Traits::CWISE_UNARY))?;
    let (axis, pieces) = (op.operands().next_back()?, op.operands().take(op.num_operands() - 1));
    let inputs: Vec<Value> = pieces.map(|piece| Some(piece.def_of(kind)?.operand(0))).collect::<Option<_>>()?;
    let joined = r.value(op, Kind::ConcatV2, inputs.into_iter().chain([axis]), op.result(0).ty());
    r.replace_as(op, kind, [joined])
}

/// `concat(a * s, b * t)` => `concat(a, b) * [s, t]`, for columns `a` and `b` and scalars `s` and `t`.
/// A minority of the pieces may be other columns, which count as multiplied by one.
pub(super) fn sink_binary_below_concat<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let first = op.operand(0).def().filter(|def| def.kind().has(Traits::CWISE_BINARY))?;
    let (kind, ty) = (first.kind(), op.result(0).ty());
    let (axis, pieces) = (op.operands().next_back()?, Vec::from_iter(op.operands().take(op.num_operands() - 1)));
    let last = usize::try_from(axis.constant()?.only_int()?).ok()?;
    let is_column = |value: Value| value.ty().shape().is_some_and(|shape| shape.len() == last + 1 && shape[last] == 1);
    let is_scalar = |value: Value| value.ty().rank() == Some(0);
    let side = usize::from(is_scalar(first.operand(1)));
    let split = |&piece: &Value<'s>| match piece.def_of(kind) {
        Some(def) => (def.operand(1 - side), Some(def.operand(side))),
        None => (piece, None),
    };
    let parts: Vec<(Value, Option<Value>)> = pieces.iter().map(split).collect();
    let others = parts.iter().filter(|(_, scalar)| scalar.is_none()).count();

    let fits = parts.iter().all(|&(column, scalar)| is_column(column) && scalar.is_none_or(is_scalar));
    if !fits || ty.rank().is_none() || 2 * others >= parts.len() || others != 0 && side != 1 {
        return None;
    }
    let neutral = filled(ty.with_shape(&[]), i64::from(matches!(kind, Kind::Mul | Kind::RealDiv)))?;

    let scalars: Vec<Value> =
        parts.iter().map(|(_, scalar)| scalar.unwrap_or_else(|| r.constant(op, &neutral))).collect();
    let operands = [0, 1].map(|index| {
        if index != side {
            return r.value(op, Kind::ConcatV2, parts.iter().map(|&(column, _)| column).chain([axis]), ty);
        }
        let row = placed_like(op, Kind::Pack).operands(scalars.iter().copied()).attr("axis", 0i64);
        r.build(row.result(ty.with_shape(&[parts.len() as i64]))).result(0)
    });
    r.replace_as(op, kind, operands)
}

/// Gives a Tile's input to those of its users that would broadcast it to the same effect.
pub(super) fn broadcast_instead_of_tile<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    op.operand(1).constant_attr()?;
    let (input, tiled) = (op.operand(0), op.result(0));
    let (from, to) = (input.ty().static_shape()?, tiled.ty().static_shape()?);
    if from.len() != to.len() || !from.iter().zip(to).all(|(&from, &to)| from == to || from == 1) {
        return None;
    }
    let mut applied = None;
    for operand in tiled.uses().into_iter().rev().filter(|operand| operand.op.kind().has(Traits::BROADCASTS)) {
        let mut others = operand.op.operand_types().enumerate().filter(|&(index, _)| index != operand.index);
        let without = others.try_fold(Few::from_slice(from), |dims, (_, ty)| broadcast_dims(&dims, ty.static_shape()?));
        if without.is_some_and(|dims| broadcast_dims(&dims, to) == Some(dims)) {
            operand.set(input);
            r.touch_all([operand.op, op]);
            applied = Some(());
        }
    }
    applied
}

/// Takes the static shapes out of a ShapeN, and turns one of a single shape into a Shape.
pub(super) fn split_shape_n<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let known = |(input, result): (Type<'s>, Type<'s>)| vector(result, input.static_shape()?);
    let shapes: Vec<Option<Tensor>> = op.operand_types().zip(op.result_types()).map(known).collect();
    if let [None] = shapes[..] {
        return r.replace_as(op, Kind::Shape, op.operands());
    }
    let open: Vec<bool> = shapes.iter().map(Option::is_none).collect();
    if !open.contains(&false) {
        return None;
    }
    for (result, shape) in op.results().zip(&shapes) {
        if let Some(shape) = shape {
            let constant = r.constant(op, shape);
            r.replace_result(op, result, constant);
        }
    }
    let rest = placed_like(op, Kind::ShapeN).operands(super::kept(op.operands(), &open));
    let rest = r.build(rest.results(super::kept(op.result_types(), &open)));
    for (old, new) in super::kept(op.results(), &open).into_iter().zip(rest.results()) {
        old.replace_all_uses(new);
    }
    r.erase(op);
    Some(())
}

/// Reads a variable through its own handle, where a cast of the handle serves only reads.
pub(super) fn read_through_cast<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let serves_reads = op.operand(0).is_resource() && op.users().iter().all(|user| user.is(Kind::ReadVariableOp));
    if serves_reads { r.replace(op, [op.operand(0)]) } else { None }
}

/// The items of a list that is made from a tensor, and only read, are rows of that tensor.
pub(super) fn gather_instead_of_list<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let (rows, reads) = (op.operand(0), op.users());
    if !op.result(0).uses().iter().all(|read| read.op.is(Kind::TensorListGetItem) && read.index == 0) {
        return None;
    }
    reads.into_iter().try_for_each(|read| {
        let axis = r.constant(read, &Tensor::from_ints(op.cx(), DType::I32, &[], &[0]));
        let gather = placed_like(read, Kind::GatherV2).operands([rows, read.operand(1), axis]).attr("batch_dims", 0i64);
        r.replace_with_new(read, gather.results(read.result_types()))
    })
}
