//! Folding: finding an op's results among the values that exist already, or as constants. Nothing here changes the IR.

mod budget;
mod evaluate;
mod facts;
mod identities;
mod shape_values;

use tf_dialect::prelude::*;

pub use budget::Budget;
pub(crate) use evaluate::may_evaluate;
pub(crate) use facts::{Entries, Fact, remembered};
pub(crate) use shape_values::vector;

/// What one result of an op is.
#[derive(Clone, Copy, Debug)]
pub enum Folded<'s> {
    Value(Value<'s>),
    /// A dense attribute. Its type may be more specific than the result's.
    Constant(Attr<'s>),
}

/// Tells which values are known to be constants.
pub type Constants<'a, 's> = &'a dyn Fn(Value<'s>) -> Option<Attr<'s>>;

/// Whether [`fold`] can succeed for an op of this kind.
#[inline]
pub fn may_fold(kind: Kind) -> bool {
    matches!(kind, Kind::Empty | Kind::VariableShape) || (kind.has(Traits::PURE) && !kind.has(Traits::NO_CONSTANT_FOLD))
}

/// All results of `op`, if they follow from its types and its constant operands, with little work.
pub fn fold<'s>(op: Op<'s>, constants: Constants<'_, 's>) -> Option<Few<Folded<'s>>> {
    fold_within(op, constants, &Budget::default())
}

/// [`fold`], with as much work as the budget has left.
pub fn fold_within<'s>(op: Op<'s>, constants: Constants<'_, 's>, budget: &Budget<'s>) -> Option<Few<Folded<'s>>> {
    let kind = op.kind();
    if !may_fold(kind) || op.num_operands() == 0 || op.num_results() == 0 {
        return None;
    }
    let folded = match identities::fold(op, kind, constants).or_else(|| shape_values::fold(op, kind, constants)) {
        Some(single) => Few::from_slice(&[single]),
        None => evaluate::constant_results(op, constants, budget)?,
    };
    // An op that declares another result than it gives stays, to be refused where it is lowered.
    let fits = |(folded, ty): (&Folded<'s>, Type<'s>)| match folded {
        Folded::Constant(value) => value.as_dense().is_none_or(|dense| tf_dialect::types::compatible(dense.ty, ty)),
        Folded::Value(_) => true,
    };
    folded.iter().zip(op.result_types()).all(fits).then_some(folded)
}

/// [`Constants`], for those that are numeric.
type Tensors<'a, 's> = &'a dyn Fn(Value<'s>) -> Option<Tensor>;

impl<'s> From<Tensor<'s>> for Folded<'s> {
    fn from(tensor: Tensor<'s>) -> Folded<'s> {
        Folded::Constant(tensor.to_attr())
    }
}

/// Whether every element is the given real number.
pub(crate) fn is_all(tensor: &Tensor, number: f64) -> bool {
    tensor.is_splat() && tensor.float(0) == Some(number)
}

/// The real number that a constant holds throughout, if it does.
fn splat_number(constant: Attr) -> Option<f64> {
    constant.as_tensor().filter(Tensor::is_splat)?.float(0)
}

/// A tensor of a static type that holds one number throughout.
pub(crate) fn filled(ty: Type, number: i64) -> Option<Tensor> {
    let shape = ty.static_shape()?;
    if ty.num_elements().is_none() || ty.is_ref() || !Tensor::can_encode(ty.dtype()) {
        return None;
    }
    Some(Tensor::from_ints(ty.cx(), ty.dtype(), shape, &[number]))
}
