//! Folding, and finding static shapes, through an op's lowering rule: whatever can be lowered can be evaluated.

use phase2_lowering::{Evaluation, Want, evaluate};
use smallvec::SmallVec;
use tf_dialect::prelude::*;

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
    let operands: Few<Operand> = op.operands().map(|value| known(constants(value)?)).collect::<Option<_>>()?;
    let operand_bytes = total_bytes(operands.iter().map(|&(ty, _)| ty))?;
    if !may_evaluate(op) || operand_bytes > MOST_OPERAND_BYTES {
        return None;
    }
    let stated = total_bytes(op.result_types());
    let result_bytes =
        stated.or_else(|| total_bytes(remembered(op, operands.clone(), Want::Shapes)?.iter().map(|&(ty, _)| ty)))?;
    // A range is no use to a shape rule or to XLA until it is spelled out.
    let allowance = if op.is(Kind::Range) { MOST_OPERAND_BYTES >> 7 } else { SMALL_RESULT_BYTES };
    if result_bytes > allowance.max(2 * operand_bytes) {
        return None;
    }
    let mut results = remembered(op, operands.clone(), Want::Values)?;
    // A mask that is made from a splat of ones would only make the program larger.
    let is_worth_work = || result_bytes <= allowance.max(2 * stored_bytes(&operands));
    if results.iter().any(|(_, value)| value.is_none()) && is_worth_work() && budget.left() > 0 {
        let (paid_for, work) = evaluated(op, &operands, Want::Values, budget.left());
        budget.spend(work);
        results = paid_for?;
    }
    let constant = |(&(ty, value), stated): (&Operand<'s>, Type<'s>)| {
        if tf_dialect::types::compatible(ty, stated) { value } else { None }
    };
    results.iter().zip(op.result_types()).map(|pair| constant(pair).map(Folded::Constant)).collect()
}

/// The shapes of the results of an op whose operands have static shapes.
pub(crate) fn result_shapes<'s>(op: Op<'s>, constants: Constants<'_, 's>) -> Option<Few<Option<Few<i64>>>> {
    let applies = op.kind() != Kind::Unknown && !op.kind().has(Traits::NAMES_FUNCTIONS);
    if !applies || !op.operand_types().all(|ty| ty.static_shape().is_some()) {
        return None;
    }
    // Only integers decide shapes; leaving other values out lets more ops share an answer.
    let operand = |value: Value<'s>| {
        let constant = if value.dtype().is_integer() { constants(value) } else { None };
        constant.and_then(known).unwrap_or((value.ty(), None))
    };
    let results = remembered(op, op.operands().map(operand).collect(), Want::Shapes)?;
    Some(results.iter().map(|(ty, _)| ty.shape().map(Few::from_slice)).collect())
}

/// A static type, with the value if that is known.
type Operand<'s> = (Type<'s>, Option<Attr<'s>>);

fn known(constant: Attr) -> Option<Operand> {
    Some((constant.as_tensor()?.ty(), Some(constant)))
}

/// A splat counts as one element.
fn stored_bytes(operands: &[Operand]) -> i64 {
    operands.iter().filter_map(|&(_, value)| value?.as_tensor()).map(|tensor| tensor.data().len() as i64).sum()
}

fn total_bytes<'s>(mut types: impl Iterator<Item = Type<'s>>) -> Option<i64> {
    types.try_fold(0i64, |total, ty| total.checked_add(ty.num_elements()?.checked_mul(ty.element_bytes()? as i64)?))
}

/// Evaluates an op as far as that is cheap, unless an equal one has been. Models repeat their layers, so most have.
fn remembered<'s>(op: Op<'s>, operands: Few<Operand<'s>>, want: Want) -> Option<Few<Operand<'s>>> {
    let cx = op.cx();
    let mut question: SmallVec<[usize; 16]> = SmallVec::new();
    question.extend([op.name().id(), op.dictionary().id(), usize::from(matches!(want, Want::Values)), operands.len()]);
    question.extend(operands.iter().flat_map(|(ty, value)| [ty.id(), value.map_or(0, Attr::id)]));
    question.extend(op.result_types().map(Type::id));
    // Each result is kept as its value, or else as its type.
    let answer = cx.remembered(&question, || {
        let results = evaluated(op, &operands, want, 0).0?;
        Some(Attr::array(cx, results.into_iter().map(|(ty, value)| value.unwrap_or_else(|| Attr::of(cx, ty)))))
    })?;
    answer.as_array()?.iter().map(|&result| result.as_type().map(|ty| (ty, None)).or_else(|| known(result))).collect()
}

/// The results, and the work that they took.
fn evaluated<'s>(op: Op<'s>, operands: &[Operand<'s>], want: Want, budget: usize) -> (Option<Few<Operand<'s>>>, usize) {
    let inputs: Few<_> = operands.iter().map(|&(ty, value)| (ty, value.and_then(Attr::as_tensor))).collect();
    let Evaluation { results, work } = evaluate(op, &inputs, want, budget);
    let as_operand = |(ty, value): (Type<'s>, Option<Tensor<'s>>)| (ty, value.map(|value| value.to_attr()));
    (results.map(|results| results.into_iter().map(as_operand).collect()), work)
}
