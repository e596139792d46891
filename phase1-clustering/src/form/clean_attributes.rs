//! Removes from the ops in a cluster what only said that they belong there.

use tf_dialect::prelude::*;
use tf_transforms::edit::edit_attrs;

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-cleanup-cluster-attributes",
    "Removes placement attributes from the ops inside clusters",
    run,
);

fn run(func: Func) -> Result<()> {
    for cluster in func.ops_of(Kind::Cluster) {
        // Colocation groups go too, since XLA does not know them.
        strip_placement(cluster.find_all(|op| !op.is(Kind::Cluster)), |attrs| attrs.without(names::COLOCATION));
    }
    Ok(())
}

/// Removes marks and devices, and what `strip_more` does. A logical core stays, since sharding needs it, and so does
/// the device of a launch.
pub fn strip_placement<'s>(mut ops: Vec<Op<'s>>, strip_more: fn(Attr<'s>) -> Attr<'s>) {
    edit_attrs(ops.extract_if(.., |op| op.is(Kind::Launch)), |attrs| strip_more(without_marks(attrs)));
    edit_attrs(ops, |attrs| {
        let device = attrs.get(names::DEVICE).and_then(Attr::as_str);
        let is_placed = device.is_some_and(|device| !device.contains("TPU_REPLICATED_CORE"));
        strip_more(without_marks(if is_placed { attrs.without(names::DEVICE) } else { attrs }))
    });
}

/// An op's attributes, less those that say which cluster it belongs to.
pub fn without_marks(attrs: Attr) -> Attr {
    attrs.without(names::REPLICATION_INFO).without(names::COMPILE_DEVICE_TYPE)
}
