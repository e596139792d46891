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
    let is_placed = |device: &str| !device.contains("TPU_REPLICATED_CORE") && !op.is(Kind::Launch);
    let stated = op.dictionary();
    let unmarked = without_marks(stated);
    let stripped =
        if op.str_attr(names::DEVICE).is_some_and(is_placed) { unmarked.without(names::DEVICE) } else { unmarked };
    if stripped != stated {
        op.set_dictionary(stripped);
    }
}

/// An op's attributes, less those that say which cluster it belongs to.
pub fn without_marks(attrs: Attr) -> Attr {
    attrs.without(names::REPLICATION_INFO).without(names::COMPILE_DEVICE_TYPE)
}
