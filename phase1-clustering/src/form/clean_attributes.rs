//! Removes from the ops in a cluster what only said that they belong there.

use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-cleanup-cluster-attributes",
    "Removes placement attributes from the ops inside clusters",
    run,
);

fn run(func: Func) -> Result<()> {
    for op in func.ops_of(Kind::Cluster).into_iter().flat_map(|cluster| cluster.body().ops()) {
        op.walk(|op| {
            if !op.is(Kind::Cluster) {
                strip_placement(op);
                // Colocation groups, which XLA does not know.
                op.remove_attr(names::COLOCATION);
            }
        });
    }
    Ok(())
}

/// A logical core stays, since sharding needs it.
pub fn strip_placement(op: Op) {
    op.remove_attr(names::REPLICATION_INFO);
    op.remove_attr(names::COMPILE_DEVICE_TYPE);
    if op.str_attr(names::DEVICE).is_some_and(|device| !device.contains("TPU_REPLICATED_CORE")) && !op.is(Kind::Launch)
    {
        op.remove_attr(names::DEVICE);
    }
}
