//! Outside compilation: the ops of a cluster that run on the host.
//!
//! Those at the start and the end of a cluster simply move out of it. The rest run beside the cluster, which sends
//! them their operands and waits for their results.

pub mod expand_head;
pub mod extract;
pub mod head_and_tail;
pub mod mark;
pub mod merge_ifs;
mod on_cores;
mod open_shapes;

use tf_dialect::prelude::*;

fn is_marked(op: Op) -> bool {
    op.has_attr(names::OUTSIDE_COMPILATION) && !op.kind().has(Traits::TERMINATOR)
}

/// Whether `op` is marked, or is inside an op that is.
fn is_for_host(op: Op) -> bool {
    is_marked(op) || op.ancestors().any(is_marked)
}

/// Each cluster that has a marked op.
fn clusters_with_marks(func: Func) -> Vec<Op> {
    if marked_in(func.op()).is_empty() {
        return Vec::new();
    }
    func.ops_of(Kind::Cluster).into_iter().filter(|cluster| cluster.find(is_marked).is_some()).collect()
}

/// The marked ops, of `root` and those in it.
fn marked_in(root: Op) -> Vec<Op> {
    root.find_with_attr(names::OUTSIDE_COMPILATION).into_iter().filter(|&op| is_marked(op)).collect()
}

/// Whether all that `op` uses is made by the host program, by `op` itself, or by one of `head`.
fn needs_only(op: Op, cluster: Op, head: &IndexSet<Op>) -> bool {
    let on_device = |value: Value| {
        value.def().is_some_and(|def| def.parent() == Some(cluster) && !head.contains(&def))
            || (!value.is_resource() && on_cores::comes_from_cores(value))
    };
    op.find(|inner| inner.operands().any(on_device)).is_none()
}

/// Clears an op that has moved to the host of what placed it.
fn unmark(op: Op) {
    op.walk(|inner| {
        for name in [names::OUTSIDE_COMPILATION, names::PER_CORE] {
            inner.remove_attr(name);
        }
    });
    op.remove_attr(names::DEVICE);
}
