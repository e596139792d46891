//! Rewrites of conditionals and loops.

use tf_dialect::prelude::*;

use super::{Applied, Rewriter, kept, placed_like};
use crate::edit::skip_identities;

/// The value of a condition or a branch index that is a constant scalar.
fn known_choice(op: Op) -> Option<i64> {
    op.operand(0).constant().filter(|choice| choice.shape().is_empty())?.only_int()
}

pub(super) fn drop_true_assertion<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    (op.operand(0).constant()?.only_int()? != 0).then(|| r.erase(op))
}

pub(super) fn call_known_branch<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let choice = known_choice(op)?;
    let branch = match op.kind() {
        Kind::If => op.attr(if choice != 0 { "then_branch" } else { "else_branch" })?,
        _ => {
            let branches = op.attr("branches")?.as_array()?;
            *usize::try_from(choice).ok().and_then(|index| branches.get(index)).or(branches.last())?
        }
    };
    let kind = if op.flag("is_stateless") { Kind::PartitionedCall } else { Kind::StatefulPartitionedCall };
    let call = placed_like(op, kind).operands(op.operands().skip(1)).results(op.result_types()).attr("f", branch);
    r.replace_with_new(op, call.attr("config", "").attr("config_proto", "").attr("executor_type", ""))
}

pub(super) fn inline_known_branch<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let branch = op.region(usize::from(known_choice(op)? == 0)).entry();
    let yielded = branch.inline_at(Builder::before(op), []);
    let results: Vec<Value> =
        yielded.into_iter().zip(op.result_types()).map(|(value, ty)| r.cast(op, value, ty)).collect();
    r.replace(op, results)
}

/// Drops the results for which every branch yields the same outer value.
pub(super) fn drop_forwarded<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let yields: Few<Op> = op.blocks().map(Block::terminator).collect();
    let first = *yields.first()?;
    drop_results(r, op, |value, index| {
        value.block() != first.parent_block() && yields.iter().all(|other| other.operand(index) == value)
    })
}

/// Replaces the results that `is_forwarded` accepts with the outer values that the first region gives for them.
pub(super) fn drop_results<'s>(
    r: &mut Rewriter<'s>,
    op: Op<'s>,
    is_forwarded: impl Fn(Value<'s>, usize) -> bool,
) -> Applied {
    let given = op.body().terminator();
    let keep: Vec<bool> = given.operands().enumerate().map(|(index, value)| !is_forwarded(value, index)).collect();
    if !keep.contains(&false) {
        return None;
    }
    for (result, value) in op.results().zip(given.operands()).filter(|(result, _)| !keep[result.index()]) {
        r.replace_result(op, result, value);
    }
    for last in op.blocks().map(Block::terminator) {
        r.set_operands(last, kept(last.operands(), &keep));
    }
    r.retain_results(op, op.operands(), &keep)
}

/// Casts a loop's operands to the types of its variables, lets its regions capture the variables that never change,
/// and drops the variables that nothing uses.
pub(super) fn simplify_loop<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let (cond, body) = (op.region(0).entry(), op.region(1).entry());
    let (decision, yielded) = (cond.terminator(), body.terminator());
    let forwards = decision.num_operands() > 1;
    if forwards {
        if !decision.operands().skip(1).eq(cond.args()) {
            return None;
        }
        decision.set_operands([decision.operand(0)]);
    }
    let mut keep = Vec::new();
    for index in 0..op.num_operands() {
        let copies = [cond.arg(index), body.arg(index), op.result(index)];
        if copies[0].ty() == copies[1].ty() && copies[0].ty() != op.operand(index).ty() {
            op.set_operand(index, r.cast(op, op.operand(index), copies[0].ty()));
        }
        let initial = op.operand(index);
        let is_constant = [copies[1], initial].contains(&skip_identities(yielded.operand(index)));
        if is_constant {
            for copy in copies.into_iter().filter(|copy| copy.ty() == initial.ty()) {
                r.touch_all(copy.users());
                copy.replace_all_uses(initial);
            }
        }
        keep.push((forwards && !is_constant) || !copies.iter().all(|copy| copy.is_unused()));
    }
    let [cond, _] = [cond, body].map(|block| block.retain_args(|index| keep[index]));
    if forwards {
        decision.set_operands([decision.operand(0)].into_iter().chain(cond.args()));
    }
    if !keep.contains(&false) {
        return None;
    }
    r.set_operands(yielded, kept(yielded.operands(), &keep));
    r.retain_results(op, kept(op.operands(), &keep), &keep)
}
