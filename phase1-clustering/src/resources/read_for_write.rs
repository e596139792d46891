//! Passes a cluster the old value of each variable that it only writes, so that the new one can reuse its buffer.

use tf_dialect::prelude::*;
use tf_transforms::edit::{append_operands, only_assignment};

pub const PASS: Pass =
    Pass::module("tf-tpu-resource-read-for-write", "Makes clusters read the variables that they only write", run);

fn run<'s>(module: Module<'s>) -> Result<()> {
    for (cluster, func) in crate::outline::outlined_clusters(module) {
        let read = |value: Value<'s>| Some(value.def_of(Kind::ReadVariableOp)?.operand(0));
        // A value that is broadcast comes in through the replicate.
        let broadcast = cluster.enclosing(Kind::Replicate).into_iter().flat_map(Op::operands);
        let already_read: Set<Value> = cluster.operands().chain(broadcast).filter_map(read).collect();
        let mut writes = IndexMap::<Value, Few<Value>>::default();
        for result in cluster.results() {
            for user in result.users().iter().filter(|user| user.is(Kind::AssignVariableOp)) {
                writes.entry(user.operand(0)).or_default().push(result);
            }
        }
        let mut reads = Vec::new();
        for (handle, results) in writes {
            let available = || {
                handle.def().is_none_or(|def| def.parent_block() != cluster.parent_block() || def.is_before(cluster))
            };
            if results.len() == 1
                && only_assignment(results[0]).is_some()
                && !already_read.contains(&handle)
                && available()
            {
                reads.push((handle, results[0].ty()));
            }
        }
        if !reads.is_empty() {
            append_operands(
                cluster,
                reads.iter().map(|&(handle, ty)| Builder::before(cluster).simple(Kind::ReadVariableOp, [handle], ty)),
            );
            for &(_, ty) in &reads {
                func.body().add_arg(ty);
            }
            func.sync_type();
        }
    }
    Ok(())
}
