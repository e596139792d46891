//! The shapes that an op's lowering rule gives.

use phase2_lowering::{Want, has_shape_rule};
use tf_dialect::prelude::*;

use super::{Site, ranks};
use crate::fold::{Fact, remembered};
use crate::shapes::dims::unknown_dims;

pub(super) fn rule<'s>(site: &Site<'_, 's>) -> Option<Few<Type<'s>>> {
    let op = site.op;
    if !has_shape_rule(op.kind()) {
        return None;
    }
    let mut operands: Few<Fact> = op.operand_types().map(Fact::Type).collect();
    if op.operand_types().any(|ty| ty.rank().is_none())
        && let Some((indices, rank)) = ranks::of_operands(site)
    {
        for operand in operands.get_mut(indices)?.iter_mut().filter(|operand| operand.ty().rank().is_none()) {
            *operand = Fact::Type(operand.ty().with_shape(&unknown_dims(rank)));
        }
    }
    // The elements of the data, whose type is `T`, decide no shape. Leaving them out lets more ops share an answer.
    for (input, indices) in op.kind().def().inputs.iter().zip(op.operand_segments()?) {
        for index in indices {
            let value = op.operand(index);
            if input.is_constant || (input.type_attr != "T" && value.dtype().is_integer()) {
                operands[index] = site.known.fact(value);
            }
        }
    }
    Some(remembered(op, &operands, Want::Shapes)?.into_iter().map(Fact::ty).collect())
}
