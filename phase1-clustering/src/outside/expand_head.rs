//! Marks the casts and identities at the start of a cluster that only feed the host, so that its ops can leave too.

use tf_dialect::prelude::*;

use super::{clusters_with_marks, is_marked, needs_only};

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-host-computation-expansion",
    "Marks leading casts and identities that only feed host ops",
    run,
);

fn run(func: Func) -> Result<()> {
    for cluster in clusters_with_marks(func) {
        let mut head = IndexSet::default();
        for op in cluster.body().ops_without_terminator() {
            if (matches!(op.kind(), Kind::Cast | Kind::Identity) || is_marked(op)) && needs_only(op, cluster, &head) {
                head.insert(op);
            }
        }
        for op in head.into_iter().rev() {
            if !is_marked(op) && !op.is_unused() && op.users().into_iter().all(is_marked) {
                op.set_attr(names::OUTSIDE_COMPILATION, "");
            }
        }
    }
    Ok(())
}
