//! Drops `shape_invariant` from the loops of clusters, so that shape inference gives their variables the shapes of
//! their operands. That is right because XLA cannot change a variable's shape between iterations.

use tf_dialect::prelude::*;

/// Lets shape inference refine what such loops carry. Loops on the host keep the attribute.
pub const IN_CLUSTERS: Pass = Pass::per_function(
    "tf-drop-while-shape-invariant-in-device-cluster",
    "Drops shape_invariant from the loops in device clusters",
    in_clusters,
);

fn in_clusters(func: Func) -> Result<()> {
    for op in func.ops_of_any([Kind::While, Kind::WhileRegion]) {
        if op.enclosing(Kind::Cluster).is_some() {
            op.remove_attr("shape_invariant");
        }
    }
    Ok(())
}

pub(crate) fn is_loop(op: Op) -> bool {
    matches!(op.kind(), Kind::While | Kind::WhileRegion)
}
