//! Shapes and constant values of single ops, for shape inference and folding, from the same rules that lower them.

use crate::rules;
use crate::types::{element_of, literal_of};
use crate::walk::{Item, Walk};
use hlo::{Builder, Shape};
use ir::{Op, Type};
use tf_dialect::{Kind, Tensor, TfOp, TfType};

/// No tensor of more elements is computed, unless it is a splat.
const MAX_FOLDED_ELEMENTS: usize = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Shapes,
    /// Also the value of each result that is constant and small.
    Values,
}

/// The static type of each result of `op`, given the static type and perhaps the value of each operand.
///
/// `None` if the op has no rule on plain tensors, if it is invalid, or if a shape depends on a value not given.
pub fn evaluate(op: Op, operands: &[(Type, Option<Tensor>)], want: Want) -> Option<Vec<(Type, Option<Tensor>)>> {
    // These also take lists, but are given tensors here.
    let takes_either = matches!(op.kind(), Kind::AddN | Kind::AccumulateNV2 | Kind::ZerosLike);
    if !(rules::rule(op.kind())?.takes_only_tensors() || takes_either) || operands.len() != op.num_operands() {
        return None;
    }
    let b = Builder::new();
    let walk = Walk::new(&b, None, false);
    for (operand, (ty, tensor)) in op.operands().zip(operands) {
        let value = match tensor {
            Some(tensor) => b.constant(&literal_of(tensor).ok()?),
            None => b.parameter(&Shape::new(element_of(ty.dtype()).ok()?, ty.static_shape()?)),
        };
        walk.bind(operand, Item::Tensor(value));
    }
    walk.visit(op);
    let describe = |result: ir::Value| {
        let Item::Tensor(value) = walk.item(result) else { return None };
        let literal = (want == Want::Values).then(|| value.evaluate(MAX_FOLDED_ELEMENTS).ok()).flatten();
        let tensor = literal.and_then(|literal| Tensor::new(result.dtype(), value.dims(), literal.data().clone()));
        Some((result.dtype().tensor(value.dims()), tensor))
    };
    op.results().map(describe).collect()
}
