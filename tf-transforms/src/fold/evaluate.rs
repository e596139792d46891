//! Folding through an op's lowering rule: whatever can be lowered can be evaluated.

use phase2_lowering::Want;
use tf_dialect::prelude::*;

use super::facts::{Fact, evaluated, remembered};
use super::{Budget, Constants, Folded, filled};

/// Results up to this size always fold, and larger ones if they are at most twice the size of the operands.
const SMALL_RESULT_BYTES: i64 = 8 << 10;
const MOST_OPERAND_BYTES: i64 = 128 << 20;

/// Whether the op's results are a function of its operands' values that is the same on every device.
pub(crate) fn may_evaluate(op: Op) -> bool {
    let kind = op.kind();
    let unfit = Traits::NO_CONSTANT_FOLD | Traits::NAMES_FUNCTIONS | Traits::CONSTANT | Traits::LEFT_TO_RUN_TIME;
    kind.has(Traits::PURE) && !kind.traits().intersects(unfit) && kind.is_of(Dialect::Tf)
}

pub(super) fn constant_results<'s>(
    op: Op<'s>,
    constants: Constants<'_, 's>,
    budget: &Budget<'s>,
) -> Option<Few<Folded<'s>>> {
    let is_empty = |ty: Type| ty.num_elements() == Some(0);
    if op.result_types().all(is_empty) && op.kind().has(Traits::REGISTERED) && may_evaluate(op) {
        return op.result_types().map(|ty| filled(ty, 0).map(Folded::from)).collect();
    }
    if op.operands().any(|value| constants(value).is_none()) {
        return None;
    }
    let operands: Few<Fact> = op.operands().map(|value| Fact::of_constant(constants(value)?)).collect::<Option<_>>()?;
    let operand_bytes = total_bytes(operands.iter().map(|operand| operand.ty()))?;
    if !may_evaluate(op) || operand_bytes > MOST_OPERAND_BYTES {
        return None;
    }
    let stated = total_bytes(op.result_types());
    let result_bytes =
        stated.or_else(|| total_bytes(remembered(op, &operands, Want::Shapes)?.into_iter().map(Fact::ty)))?;
    // A range is no use to a shape rule or to XLA until it is spelled out.
    let allowance = if op.is(Kind::Range) { MOST_OPERAND_BYTES >> 7 } else { SMALL_RESULT_BYTES };
    if result_bytes > allowance.max(2 * operand_bytes) {
        return None;
    }
    let mut results = remembered(op, &operands, Want::Values)?;
    // A mask that is made from a splat of ones would only make the program larger.
    let is_worth_work = || result_bytes <= allowance.max(2 * stored_bytes(&operands));
    if results.iter().any(|result| result.constant().is_none()) && is_worth_work() && budget.left() > 0 {
        let (paid_for, work) = evaluated(op, &operands, Want::Values, budget.left());
        budget.spend(work);
        results = paid_for?;
    }
    results.iter().map(|result| result.constant().map(Folded::Constant)).collect()
}

/// A splat counts as one element.
fn stored_bytes(operands: &[Fact]) -> i64 {
    operands.iter().filter_map(|operand| operand.constant()?.as_dense()).map(|dense| dense.data.len() as i64).sum()
}

fn total_bytes<'s>(mut types: impl Iterator<Item = Type<'s>>) -> Option<i64> {
    types.try_fold(0i64, |total, ty| total.checked_add(ty.num_elements()?.checked_mul(ty.element_bytes()? as i64)?))
}
