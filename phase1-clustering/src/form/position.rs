//! Which of the ops between a cluster's first and last must come after it.
//!
//! The side-effect analysis orders any two ops with effects as the graph happened to list them, so it may want an op on
//! both sides of a cluster, as when two clusters each draw random numbers. Values and variables then decide, since
//! only the order that they give is the program's own.

use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;
use tf_transforms::effects;

use crate::order::{Dependencies, ops_between};

pub fn ops_to_move_after<'s>(members: &[Op<'s>], dependencies: &Dependencies<'_, 's>) -> Result<Vec<Op<'s>>> {
    let after = dependencies.dependents_between(members);
    if after.is_empty() {
        return Ok(Vec::new());
    }
    let span: Vec<Op> = ops_between(members[0], members[members.len() - 1]).collect();
    let (is_member, mut before) = (Set::from_iter(members.iter().copied()), Set::default());
    for op in span.iter().rev() {
        if is_member.contains(op) || before.contains(op) {
            before.extend(dependencies.of(*op).into_iter().filter(|earlier| after.contains(earlier)));
        }
    }
    if before.is_empty() {
        return Ok(Vec::from_iter(after));
    }

    let block = members[0].block();
    let accesses: Vec<Accesses> = span.iter().map(|&op| variable_accesses(op)).collect();
    let in_order = span.iter().copied().zip(&accesses);
    let makers = |op: Op<'s>| op.find_all(|_| true).into_iter().flat_map(Op::operands).filter_map(Value::def).collect();
    let users = |op: Op<'s>| op.users().into_iter().filter_map(|user| user.ancestor_in(block)).collect();
    let must_follow = bound_to(&is_member, in_order.clone(), makers);
    let must_precede = bound_to(&is_member, in_order.rev(), users);
    let others = span.into_iter().filter(|op| !is_member.contains(op));
    if let Some(op) = others.clone().find(|op| must_follow.contains(op) && must_precede.contains(op)) {
        bail!(op, "is outside a cluster, but must run both after a part of it and before another";
            "add it to the cluster, with outside compilation if it must run on the host");
    }
    let moves = |op: &Op| {
        must_follow.contains(op) || (after.contains(op) && !before.contains(op) && !must_precede.contains(op))
    };
    Ok(others.filter(moves).collect())
}

/// Variables, each with whether it may be written.
type Accesses<'s> = Few<(Value<'s>, bool)>;

/// The other ops that a value or a variable ties to a member that comes earlier in `order`.
/// `neighbors` are the earlier ops that an op shares a value with.
fn bound_to<'a, 's: 'a>(
    members: &Set<Op<'s>>,
    order: impl Iterator<Item = (Op<'s>, &'a Accesses<'s>)>,
    neighbors: impl Fn(Op<'s>) -> Few<Op<'s>>,
) -> Set<Op<'s>> {
    let (mut bound, mut written) = (Set::default(), Map::<Value, bool>::default());
    for (op, accesses) in order {
        if !members.contains(&op) {
            let conflicts =
                |(variable, writes): &(Value, bool)| written.get(variable).is_some_and(|&was| was || *writes);
            let is_tied = |other: &Op| members.contains(other) || bound.contains(other);
            if !accesses.iter().any(conflicts) && !neighbors(op).iter().any(is_tied) {
                continue;
            }
            bound.insert(op);
        }
        for &(variable, writes) in accesses {
            *written.entry(variable).or_default() |= writes;
        }
    }
    bound
}

/// What `op` and the ops in it use.
fn variable_accesses(op: Op) -> Accesses {
    let mut found = Few::new();
    op.walk(|inner| {
        if effects::may_have_effects(inner) && inner.is_tf() {
            let read_only = inner.attr(names::READ_ONLY_INPUTS).and_then(Attr::as_ints).unwrap_or_default();
            for (index, handle) in (0..).zip(inner.operands()).filter(|(_, operand)| operand.is_resource()) {
                let writes = !effects::only_reads(inner) && !read_only.contains(&index);
                found.extend(variables_behind(handle).into_iter().map(|variable| (variable, writes)));
            }
        }
    });
    found
}

/// The handles that `handle` stands for, in any replica and on any core.
fn variables_behind(handle: Value) -> Few<Value> {
    let (mut found, mut pending) = (Few::new(), Few::from_slice(&[handle]));
    while let Some(handle) = pending.pop() {
        let passes_on =
            |def: &Op| matches!(def.kind(), Kind::Identity | Kind::TPUReplicatedInput | Kind::TPUPartitionedInputV2);
        if let Some(def) = handle.def().filter(passes_on) {
            pending.extend(def.operands());
        } else if let Some(replicate) = handle.arg_of().and_then(Block::parent_op).and_then(TfOp::view::<Replicate>) {
            pending.extend(replicate.operands_of(handle.index()));
        } else {
            found.push(handle);
        }
    }
    found
}
