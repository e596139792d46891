//! Where in the host program a cluster's arguments come from, and where its results go.

use tf_dialect::prelude::*;
use tf_dialect::source::original;
use tf_dialect::views::{ParallelExecute, Replicate};
use tpu_metadata::DeviceName;

/// Whether a variable is placed on a CPU. One that is not placed lives where it is used.
pub fn lives_on_host(handle: Value) -> bool {
    let handle = original(handle);
    let device = match (handle.def(), handle.arg_of().and_then(Block::parent_op)) {
        (Some(def), _) => def.device(),
        (_, Some(outer)) if outer.is(Kind::WhileRegion) => return lives_on_host(outer.operand(handle.index())),
        (_, outer) => {
            outer.and_then(Func::cast).and_then(|func| func.arg_attr(handle.index(), names::ARG_DEVICE)?.as_str())
        }
    };
    device.is_some_and(|device| DeviceName::is_of_kind(device, "CPU"))
}

/// Whether a value is the result of a cluster, which stays on the device for the next.
pub fn comes_from_cluster(mut value: Value) -> bool {
    loop {
        value = original(value);
        let Some(def) = value.def() else { return false };
        let inner = match (def.view::<Replicate>(), def.view::<ParallelExecute>()) {
            (Some(replicate), _) => def.body().terminator().get_operand(value.index() / replicate.n()),
            (_, Some(parallel)) => parallel.returned().nth(value.index()),
            _ if def.is(Kind::TPUPartitionedOutputV2) => def.get_operand(0),
            _ => None,
        };
        match inner {
            Some(inner) => value = inner,
            None => return def.is(Kind::ClusterFunc),
        }
    }
}

/// The ops that do more with a value than to pass it on.
pub fn final_users(value: Value) -> Vec<Op> {
    let (mut users, mut pending, mut seen) = (Vec::new(), vec![value], Set::default());
    while let Some(value) = pending.pop() {
        for used in value.uses() {
            match passed_on(used.op, used.index) {
                Some(copies) => pending.extend(copies.into_iter().filter(|&copy| seen.insert(copy))),
                None => users.push(used.op),
            }
        }
    }
    users
}

/// What an operand becomes, if the op only passes it on.
fn passed_on(op: Op, operand: usize) -> Option<Vec<Value>> {
    if matches!(op.kind(), Kind::Identity | Kind::TPUPartitionedInputV2 | Kind::TPUPartitionedOutputV2) {
        return Some(op.results().collect());
    }
    if let Some(replicate) = op.view::<Replicate>() {
        let (n, replicated) = (replicate.n(), replicate.num_replicated_args());
        let arg = if operand < replicated * n { operand / n } else { operand - replicated * (n - 1) };
        return Some(vec![op.body().arg(arg)]);
    }
    let outer = op.parent().filter(|_| op.next().is_none())?;
    match (outer.view::<Replicate>(), outer.kind()) {
        (Some(replicate), _) => {
            Some((0..replicate.n()).map(|replica| replicate.replica_result(operand, replica)).collect())
        }
        (_, Kind::ParallelExecute | Kind::Launch | Kind::Island) => {
            let earlier = outer.blocks().take_while(|&block| block != op.block());
            let first: usize = earlier.map(|block| block.terminator().num_operands()).sum();
            Some(vec![outer.result(first + operand)])
        }
        _ => None,
    }
}
