//! Makes a cluster's compilation come before the ops that use its status.
//!
//! In the graph a `tf.TPUCompilationResult` depends only on the cluster's metadata, so its users may be listed anywhere.

use tf_dialect::prelude::*;

/// Moves what uses `status` ahead of the cluster `call` to just after it.
pub fn move_users_after(call: Op, status: Op) -> Result<()> {
    if status.is_unused() {
        return Ok(());
    }
    let has_own_shapes = call.enclosing(Kind::Replicate).is_some()
        && call.operands().any(|operand| operand.ty().static_shape().is_none());
    ensure!(!has_own_shapes, status, "asks for one status, but each replica compiles for its own shapes";
        "give the cluster's inputs static shapes, or do not use the status");
    let anchor = call.parent().filter(|parent| parent.is(Kind::Replicate)).unwrap_or(call);
    let Some(users) =
        status.users().into_iter().map(|user| user.ancestor_in(anchor.block())).collect::<Option<Set<Op>>>()
    else {
        bail!(status, "is used where its cluster may not have been compiled";
            "use it in the same branch or loop as the cluster");
    };
    let (mut dependents, mut last) = (users, anchor);
    for op in anchor.block().ops().take_while(|&op| op != anchor) {
        if dependents.contains(&op) {
            dependents.extend(op.users().into_iter().filter_map(|user| user.ancestor_in(anchor.block())));
            op.move_after(std::mem::replace(&mut last, op));
        }
    }
    ensure!(!dependents.contains(&anchor), status, "feeds the cluster whose compilation it reports on";
        "compute the cluster's inputs without the status");
    Ok(())
}
