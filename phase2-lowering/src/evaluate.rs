//! Shapes and constant values of single ops, for shape inference and folding, from the same rules that lower them.

use crate::Options;
use crate::rules::{self, Rule};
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

/// What [`evaluate`] finds.
pub struct Evaluation {
    /// The static type of each result, and perhaps its value. `None` if the op has no rule on plain tensors, if it is
    /// invalid, or if a shape depends on a value not given.
    pub results: Option<Vec<(Type, Option<Tensor>)>>,
    /// The elements computed.
    pub work: usize,
}

/// Applies the rule of `op` to the static type and perhaps the value of each operand. A value that would take more
/// work than both `budget` and [`hlo::FREE_WORK`] is left out.
pub fn evaluate(op: Op, operands: &[(Type, Option<Tensor>)], want: Want, budget: usize) -> Evaluation {
    // These also take lists, but are given tensors here.
    let takes_either = matches!(op.kind(), Kind::AddN | Kind::AccumulateNV2 | Kind::ZerosLike);
    let has_rule = takes_either || rules::rule(op.kind()).is_some_and(Rule::takes_only_tensors);
    if !has_rule || operands.len() != op.num_operands() {
        return Evaluation { results: None, work: 0 };
    }
    let b = Builder::new().with_budget(budget);
    let results = apply(&b, op, operands, want);
    Evaluation { results, work: b.work_done() }
}

fn apply(b: &Builder, op: Op, operands: &[(Type, Option<Tensor>)], want: Want) -> Option<Vec<(Type, Option<Tensor>)>> {
    let options = Options::default();
    let walk = Walk::new(b, None, &options);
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
