//! Moves the host ops that nothing on the device precedes to before their cluster, and those that nothing on the
//! device follows to after it. They then need no transfers.

use tf_dialect::prelude::*;
use tf_transforms::edit::{retain_yielded, with_results, wrap};
use tf_transforms::side_effects::ModuleEffects;

use super::on_cores::{comes_from_cores, returned_to_cores};
use super::{clusters_with_marks, is_marked, needs_only, unmark};

pub const PASS: Pass = Pass::module(
    "tf-extract-head-tail-outside-compilation",
    "Moves leading and trailing host ops out of their cluster",
    run,
);

fn run(module: Module) -> Result<()> {
    let mut effects = None;
    for func in module.funcs() {
        let clusters = clusters_with_marks(func);
        if !clusters.is_empty() {
            let effects = effects.get_or_insert_with(|| ModuleEffects::new(module)).analyze(func);
            for cluster in clusters {
                let head = movable(
                    cluster.body().ops_without_terminator(),
                    |op| effects.predecessors(op),
                    |op, head| needs_only(op, cluster, head),
                );
                let head = Vec::from_iter(head);
                launch_on_host(Builder::before(cluster), cluster, &head)?;
                let for_cores = returned_to_cores(cluster);
                let feeds_only = |op: Op, tail: &IndexSet<Op>| {
                    !op.results().any(|result| for_cores.contains(&result))
                        && op
                            .users()
                            .into_iter()
                            .filter_map(|user| user.ancestor_in(op.block()))
                            .all(|user| user.is(Kind::DeviceReturn) || tail.contains(&user))
                };
                let tail =
                    movable(cluster.body().ops_without_terminator().rev(), |op| effects.successors(op), feeds_only);
                if !tail.is_empty() {
                    forward_host_results(extract_tail(cluster, tail)?);
                } else if !head.is_empty() {
                    forward_host_results(cluster);
                }
            }
        }
    }
    Ok(())
}

/// The marked ops that can leave at the end that `ops` starts from. `neighbors` are the ops that side effects put
/// between an op and that end, and `free` says whether values allow it to leave with those found so far.
fn movable<'a, 's: 'a>(
    ops: impl Iterator<Item = Op<'s>>,
    neighbors: impl Fn(Op<'s>) -> &'a [Op<'s>],
    free: impl Fn(Op<'s>, &IndexSet<Op<'s>>) -> bool,
) -> IndexSet<Op<'s>> {
    let (mut leaving, mut blocking) = (IndexSet::default(), Set::default());
    for op in ops {
        let blocked = neighbors(op).iter().any(|neighbor| blocking.contains(neighbor));
        if is_marked(op) && !op.has_attr(names::PER_CORE) && (!blocked || is_embedding(op)) && free(op, &leaving) {
            leaving.insert(op);
        }
        if blocked || !(leaving.contains(&op) || is_embedding(op)) {
            blocking.insert(op);
        }
    }
    leaving
}

/// The embedding engine orders these itself.
fn is_embedding(op: Op) -> bool {
    matches!(op.kind(), Kind::RecvTPUEmbeddingActivations | Kind::SendTPUEmbeddingGradients)
        || op.kind().enqueues_embeddings()
}

fn launch_on_host(b: Builder, cluster: Op, ops: &[Op]) -> Result<()> {
    if !ops.is_empty() {
        let device = crate::hosts::host_device(cluster, 0)?;
        wrap(b, Kind::Launch, ops).set_attr(names::DEVICE, device);
        ops.iter().copied().for_each(unmark);
    }
    Ok(())
}

/// `tail` is in reverse order. Returns the cluster, which is a new op.
fn extract_tail<'s>(cluster: Op<'s>, tail: IndexSet<Op<'s>>) -> Result<Op<'s>> {
    let terminator = cluster.body().terminator();
    let is_on_device = |value: Value| value.is_defined_in(cluster) || comes_from_cores(value);
    let mut returned: IndexSet<Value> = terminator.operands().collect();
    for op in &tail {
        returned.extend(op.captured_values().into_iter().chain(op.operands()).filter(|&value| is_on_device(value)));
    }
    returned.retain(|value| value.def().is_none_or(|def| !tail.contains(&def)));
    for (outer, inner) in cluster.results().zip(terminator.operands()) {
        outer.replace_all_uses(inner);
    }
    terminator.set_operands(returned.iter().copied());
    let cluster = with_results(cluster, |_| false, returned.iter().map(|value| value.ty()));
    launch_on_host(Builder::after(cluster), cluster, &Vec::from_iter(tail.into_iter().rev()))?;
    let follows = |user: Op| user.ancestor_in(cluster.block()).is_some_and(|user| cluster.is_before(user));
    for (inner, outer) in returned.into_iter().zip(cluster.results()) {
        if inner.is_defined_in(cluster) {
            inner.replace_uses_if(outer, |each| !cluster.contains(each.op));
        } else if comes_from_cores(inner) {
            inner.replace_uses_if(outer, |each| follows(each.op));
        }
    }
    Ok(cluster)
}

/// A value that the cluster only passes through need not visit the device.
fn forward_host_results(cluster: Op) {
    let returned: Vec<Value> = cluster.body().terminator().operands().collect();
    let for_cores = returned_to_cores(cluster);
    let stays = |&inner: &Value| inner.is_defined_in(cluster) || comes_from_cores(inner) || for_cores.contains(&inner);
    let kept: Vec<bool> = returned.iter().map(stays).collect();
    if kept.len() == cluster.num_results() {
        for outer in cluster.results().filter(|outer| !kept[outer.index()]) {
            outer.replace_all_uses(returned[outer.index()]);
        }
        retain_yielded(cluster, |index| kept[index]);
    }
}
