//! The result types of single ops, from their operands and attributes.
//!
//! An op's shapes come from its lowering rule (`lowered`). The op table's traits and formulas are asked first, since they
//! cost less, and hold for operands of unknown rank too. The other rules here are for what lowering cannot know.

mod copied;
mod embeddings;
mod handles;
mod host;
mod lowered;
mod ranks;
mod stated;

use phase2_lowering::has_shape_rule;
use tf_dialect::prelude::*;

use super::dims::{Dims, Shape, axis_index, broadcast_dims, merged, unknown_dims};
use super::known::Known;
use crate::fold::Entries;

/// Types to be combined with those that the results have; there may be fewer than results.
pub(super) fn result_types<'s>(op: Op<'s>, known: &Known<'_, 's>) -> Option<Few<Type<'s>>> {
    if let Some(ty) = unstretched_operand(op) {
        return Some(Few::from_elem(ty, 1));
    }
    let site = Site { op, known };
    if let Some(types) = handles::rule(&site) {
        return Some(types);
    }
    let unlowered = || host::rule(&site).or_else(|| embeddings::rule(&site));
    let own = copied::rule(&site).or_else(|| if has_shape_rule(op.kind()) { None } else { unlowered() });
    if let Some(shapes) = own {
        return Some(typed(op, shapes));
    }
    let stated = stated::rule(&site).unwrap_or_default();
    let is_static = |shape: &Shape| shape.as_ref().is_some_and(|dims| !dims.contains(&DYNAMIC));
    if !stated.is_empty() && stated.iter().all(is_static) {
        return Some(typed(op, stated));
    }
    let Some(mut types) = lowered::rule(&site).or_else(|| Some(typed(op, ranks::of_results(&site)?))) else {
        return Some(typed(op, stated));
    };
    for (ty, shape) in types.iter_mut().zip(stated).filter(|(ty, _)| ty.static_shape().is_none()) {
        *ty = Type::tensor(merged(ty.shape(), shape.as_deref()).as_deref(), ty.element());
    }
    Some(types)
}

/// Most ops of a training step combine a tensor with its like or with a scalar, and then have that tensor's shape.
fn unstretched_operand(op: Op<'_>) -> Option<Type<'_>> {
    if !op.kind().has(Traits::BROADCASTS) || op.num_operands() != 2 {
        return None;
    }
    let (first, second) = (op.operand(0).ty(), op.operand(1).ty());
    if first == second || second.rank() == Some(0) {
        Some(first)
    } else if first.rank() == Some(0) {
        Some(second)
    } else {
        None
    }
}

fn typed<'s>(op: Op<'s>, shapes: Few<Shape>) -> Few<Type<'s>> {
    let typed = |(shape, result): (Shape, Type<'s>)| {
        // Finding a type at hand is much cheaper than interning it.
        let is_it = |ty: &Type| ty.element() == result.element() && ty.shape() == shape.as_deref();
        op.operand_types().take(2).find(is_it).unwrap_or_else(|| Type::tensor(shape.as_deref(), result.element()))
    };
    shapes.into_iter().zip(op.result_types()).map(typed).collect()
}

/// The shapes of an op's results, or `None` if the rule cannot tell.
type Shapes = Option<Few<Shape>>;

fn one(dims: impl IntoIterator<Item = i64>) -> Shapes {
    all([Some(dims.into_iter().collect())])
}

fn all(shapes: impl IntoIterator<Item = Shape>) -> Shapes {
    Some(shapes.into_iter().collect())
}

/// An op, as its rule sees it. A missing operand reads as one of which nothing is known.
struct Site<'a, 's> {
    op: Op<'s>,
    known: &'a Known<'a, 's>,
}

impl<'s> Site<'_, 's> {
    fn dims(&self, operand: usize) -> Option<&'s [i64]> {
        self.op.get_operand(operand)?.ty().shape()
    }

    fn shape(&self, operand: usize) -> Shape {
        self.dims(operand).map(Dims::from_slice)
    }

    /// The sizes of an operand that must have the given rank.
    fn of_rank(&self, operand: usize, rank: usize) -> Option<Dims> {
        Some(self.shape(operand).unwrap_or_else(|| unknown_dims(rank))).filter(|dims| dims.len() == rank)
    }

    /// One size of an operand.
    fn size(&self, operand: usize, axis: i64) -> i64 {
        self.dims(operand).and_then(|dims| Some(dims[axis_index(axis, dims.len())?])).unwrap_or(DYNAMIC)
    }

    /// The elements of a small integer operand, as far as they are known.
    fn entries(&self, operand: usize) -> Option<Entries> {
        self.known.fact(self.op.get_operand(operand)?).entries()
    }

    fn ints(&self, operand: usize) -> Option<Dims> {
        self.entries(operand)?.into_iter().collect()
    }

    fn int(&self, operand: usize) -> Option<i64> {
        if let [only] = self.entries(operand)?[..] { only } else { None }
    }

    /// An operand that holds a size.
    fn as_size(&self, operand: usize) -> i64 {
        self.int(operand).unwrap_or(DYNAMIC).max(DYNAMIC)
    }

    /// An operand that holds a shape. A scalar stands for one of unknown rank.
    fn as_shape(&self, operand: usize) -> Shape {
        if self.dims(operand) == Some(&[]) {
            return None;
        }
        let entries = self.entries(operand)?;
        Some(entries.into_iter().map(|entry| entry.unwrap_or(DYNAMIC).max(DYNAMIC)).collect())
    }

    fn int_attr(&self, name: &'static str) -> Option<i64> {
        self.op.attr_or_default(name)?.as_int()
    }

    /// An attribute that states a size only if it is positive.
    fn positive_attr(&self, name: &'static str) -> Option<i64> {
        self.int_attr(name).filter(|&size| size > 0)
    }

    fn str_attr(&self, name: &'static str) -> Option<&'s str> {
        self.op.attr_or_default(name)?.as_str()
    }

    /// An attribute that is a shape, or a list of them.
    fn shapes_attr(&self, name: &'static str) -> Shapes {
        let attr = self.op.attr(name)?;
        let shape = |attr: &Attr| Some(attr.as_shape()?.map(Dims::from_slice));
        attr.as_array().unwrap_or(std::slice::from_ref(&attr)).iter().map(shape).collect()
    }

    /// The same shape for every result.
    fn each(&self, shape: Shape) -> Shapes {
        all(std::iter::repeat_n(shape, self.op.num_results()))
    }

    /// What is known of operands that must all have one shape.
    fn merged(&self, operands: std::ops::Range<usize>) -> Shape {
        operands.fold(None, |all, operand| merged(all.as_deref(), self.dims(operand)))
    }

    fn broadcast(&self) -> Shapes {
        let mut shapes = (0..self.op.num_operands()).map(|operand| self.dims(operand));
        let first = shapes.next()?.map(Dims::from_slice);
        all([first.and_then(|first| shapes.try_fold(first, |all, dims| broadcast_dims(&all, dims?)))])
    }
}
