//! Partitioned values, which exist only as parts on the cores. A host op can neither take one from the host program
//! nor give one to it: the value must go through the cluster.

use tf_dialect::prelude::*;

use crate::resources::partition::is_cut;

/// Whether a value from outside a cluster has no whole on the host.
pub fn comes_from_cores(value: Value) -> bool {
    let variable =
        value.def_of(Kind::ReadVariableOp).and_then(|read| read.operand(0).def_of(Kind::TPUPartitionedInputV2));
    value.def_of(Kind::TPUPartitionedInputV2).is_some()
        || variable.is_some_and(|variable| is_cut(variable) || is_unplaced(variable))
}

/// Outside a replicate, nothing says which copy of a packed variable the host means.
fn is_unplaced(variable: Op) -> bool {
    variable.enclosing(Kind::Replicate).is_none() && variable.operands().all(|part| part == variable.operand(0))
}

/// The values that `cluster` returns which the host program wants in parts.
pub fn returned_to_cores(cluster: Op) -> Set<Value> {
    let wants_parts = |user: &Op| match user.kind() {
        Kind::AssignVariableOp => user.operand(0).def_of(Kind::TPUPartitionedInputV2).is_some(),
        kind => kind == Kind::TPUPartitionedOutputV2,
    };
    let returned = cluster.results().zip(cluster.body().terminator().operands());
    returned.filter(|(outer, _)| outer.users().iter().any(wants_parts)).map(|(_, inner)| inner).collect()
}
