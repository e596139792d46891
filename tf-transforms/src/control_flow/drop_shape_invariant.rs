//! Drops `shape_invariant` from loops, so that shape inference gives their variables the shapes of their operands.
//! That is right wherever XLA runs the loop, as it cannot change a variable's shape between iterations.

use tf_dialect::prelude::*;

pub const PASS: Pass =
    Pass::per_function("tf-drop-while-shape-invariant", "Drops shape_invariant from loops", |func| {
        drop_within(func.op());
        Ok(())
    });

pub const IN_CLUSTERS: Pass = Pass::per_function(
    "tf-drop-while-shape-invariant-in-device-cluster",
    "Drops shape_invariant from the loops in device clusters",
    in_clusters,
);

fn in_clusters(func: Func) -> Result<()> {
    func.walk(|op| {
        if is_loop(op) && op.ancestors().any(|outer| outer.kind() == Kind::Cluster) {
            op.remove_attr("shape_invariant");
        }
    });
    Ok(())
}

fn drop_within(outer: Op) {
    outer.find_all(is_loop).into_iter().for_each(|op| _ = op.remove_attr("shape_invariant"));
}

fn is_loop(op: Op) -> bool {
    matches!(op.kind(), Kind::While | Kind::WhileRegion)
}
