//! Under soft placement, keeps each value whose shape depends on data on the host, with its users, as far as the
//! first values of static shape: a cluster can neither make nor receive any other.
//! ```text
//! %kept = Where(%mask) : ?x1;  %n = Sum(%kept) : scalar;  Neg(%n)   =>   Where and Sum are marked
//! ```

use tf_dialect::prelude::*;
use tf_transforms::effects::is_pure;

use super::mark::UNKNOWN_SHAPE;
use super::{is_for_host, is_marked};
use crate::form::SOFT_PLACEMENT;

/// Whether the sizes of an op's results depend on the values of its operands.
pub fn counts_data(op: Op) -> bool {
    matches!(op.kind(), Kind::Where | Kind::Unique | Kind::UniqueV2 | Kind::DynamicPartition)
}

pub fn mark(func: Func) {
    for cluster in func.ops_of(Kind::Cluster).into_iter().filter(|op| op.flag(SOFT_PLACEMENT)) {
        let sources = cluster.find_all(|op| (counts_data(op) || is_marked(op)) && op.results().any(is_open));
        // Where an argument's shape is open, the runtime's compilation finds it, and may so find the others.
        if !sources.is_empty() && !cluster.captured_values().into_iter().any(is_open) {
            let unmarked = with_users(sources).unwrap_or_default().into_iter().filter(|&op| !is_for_host(op));
            for op in unmarked {
                op.set_attr(names::OUTSIDE_COMPILATION, UNKNOWN_SHAPE);
            }
        }
    }
}

/// Whether only host ops make and use the open values of a cluster, so that XLA need not infer their shapes.
pub fn stay_on_host(cluster: Op) -> bool {
    let on_device = |op: Op| op != cluster && op != cluster.body().terminator() && !is_for_host(op);
    !cluster.captured_values().into_iter().any(is_open)
        && cluster.find(|op| op.operands().chain(op.results()).any(is_open) && on_device(op)).is_none()
}

fn is_open(value: Value) -> bool {
    value.ty().is_tensor() && !value.is_resource() && !value.is_variant() && value.ty().static_shape().is_none()
}

/// `sources` and all ops that open values lead to from them; `None` if one of those cannot move to the host.
fn with_users(sources: Vec<Op>) -> Option<IndexSet<Op>> {
    let can_move = |op: Op| {
        let is_collective = op.kind().traits().intersects(Traits::XLA_PRIMITIVE | Traits::ONLY_FOR_TPU);
        op.is_tf() && op.num_regions() == 0 && !op.is(Kind::Yield) && is_pure(op) && !is_collective
    };
    let (mut found, mut next) = (IndexSet::from_iter(sources), 0);
    while let Some(&op) = found.get_index(next) {
        next += 1;
        for user in op.results().filter(|&result| is_open(result)).flat_map(Value::users) {
            if is_for_host(user) || can_move(user) {
                found.insert(user);
            } else if !(user.is(Kind::DeviceReturn) && is_for_host(op)) {
                return None;
            }
        }
    }
    Some(found)
}
