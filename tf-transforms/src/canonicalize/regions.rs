//! Rewrites of graphs, islands, clusters and launches that hold little or nothing.

use tf_dialect::prelude::*;

use super::control_flow::drop_results;
use super::{Applied, Rewriter};
use crate::executor::to_functional::dissolve;

fn is_empty(op: Op) -> bool {
    op.body().first().is_some_and(|first| first.next().is_none())
}

/// A device cannot hold strings or return handles, so those that a cluster only hands back go around it.
pub(super) fn drop_forwarded_non_numbers<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    drop_results(r, op, |value, _| {
        matches!(value.dtype(), DType::String | DType::Resource) && value.block() != Some(op.body())
    })
}

pub(super) fn drop_empty_launch<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    if is_empty(op) { r.replace(op, Vec::from_iter(op.body().terminator().operands())) } else { None }
}

/// A graph of one island, or of none, orders nothing.
pub(super) fn dissolve_simple_graph<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let first = op.body().first()?;
    let is_simple = first.next().is_none_or(|second| first.is(Kind::Island) && second.next().is_none());
    if !is_simple {
        return None;
    }
    // The island's constants join those of the function.
    r.outcome.made_constants = true;
    r.touch_all(op.users());
    op.walk(|inner| {
        r.touched.insert(inner);
    });
    r.touched.extend(op.parent().filter(|parent| parent.is(Kind::Island)));
    dissolve(op);
    Some(())
}

/// Drops an island without ops, or a control trigger without inputs, where its users can do without it.
pub(super) fn drop_empty_node<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    if op.num_regions() != 0 && !is_empty(op) {
        return None;
    }
    let control = op.results().next_back()?;
    match (op.num_operands(), op.num_results()) {
        (0, 1) => {
            for user in control.users().into_iter().collect::<IndexSet<Op>>() {
                r.set_operands(user, user.operands().filter(|&operand| operand != control).collect());
            }
            r.erase(op);
            Some(())
        }
        (0, 2) if control.is_unused() => {
            let forwarded = op.body().terminator().operand(0);
            if forwarded.ty() == op.result(0).ty() { r.replace(op, [forwarded]) } else { None }
        }
        (1, 1) if op.is(Kind::Island) => r.replace(op, [op.operand(0)]),
        _ => None,
    }
}
