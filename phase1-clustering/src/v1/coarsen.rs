//! Gathers the islands of each TPU cluster, with the ops that lead into and out of it, into one island.
//! ```text
//! island wraps TPUReplicatedInput             island {
//! island wraps Neg {cluster}          =>        TPUReplicatedInput
//! island wraps TPUReplicatedOutput              Neg {cluster}
//!                                               TPUReplicatedOutput }
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::Island;
use tf_transforms::calls::{for_each_reference, with_callees};
use tf_transforms::executor::merge_islands::merge;

use super::is_for_tpu;
use crate::order::{move_all_after, ops_between};

pub const PASS: Pass = Pass::module("tf-executor-tpu-v1-island-coarsening", "Makes each TPU cluster one island", run);

/// A cluster's name; `None` for the ops that are compiled for TPU without replication.
pub(super) type Cluster<'s> = Option<&'s str>;

fn run(module: Module) -> Result<()> {
    let mut clusters_in: Map<&str, IndexSet<Cluster>> = Map::default();
    for func in module.funcs() {
        func.walk(|op| clusters_in.entry(func.symbol()).or_default().extend(cluster_of(op)));
    }
    // What a TPUPartitionedCall runs goes through the bridge when it is first called, so it needs to stay as it is.
    let symbols = SymbolTable::new(module);
    let calls = module.ops_of(Kind::TPUPartitionedCall).into_iter();
    let called_later =
        calls.filter(|call| !call.has_attr(names::MODULE_AS_WRITTEN)).filter_map(|call| symbols.callee(call, "f"));
    let skipped = with_callees(&symbols, called_later);
    for func in module.funcs() {
        if skipped.contains(&func) {
            func.set_attr(names::SKIP_OUTLINING, true);
        } else {
            func.ops_of(Kind::Graph).into_iter().try_for_each(|graph| coarsen(graph, &clusters_in))?;
        }
    }
    Ok(())
}

pub(super) fn cluster_of(op: Op<'_>) -> Option<Cluster<'_>> {
    let member = || is_for_tpu(op).then(|| op.str_attr(names::REPLICATION_INFO));
    op.str_attr(names::COMPILATION_STATUS).map(Some).or_else(member)
}

pub(super) fn wrapped(node: Op) -> Option<Op> {
    node.view::<Island>()?.wrapped()
}

/// The nodes whose values the op of an island uses.
pub(super) fn producers(island: Op) -> Few<Op> {
    wrapped(island).iter().flat_map(|op| op.operands()).filter_map(Value::def).collect()
}

/// The nodes that use the values of an island.
pub(super) fn consumers(island: Op) -> Few<Op> {
    let outputs = island.results().filter(|result| !result.is_control());
    outputs.flat_map(Value::users).filter_map(|user| user.ancestor_in(island.block())).collect()
}

fn coarsen(graph: Op, clusters_in: &Map<&str, IndexSet<Cluster>>) -> Result<()> {
    let mut clusters: IndexMap<Cluster, IndexSet<Op>> = IndexMap::default();
    for (island, op) in graph.body().ops().filter_map(|island| Some((island, wrapped(island)?))) {
        // A call or a loop with no mark of its own joins the cluster that its functions' ops are in.
        let mut of_callee = None;
        if cluster_of(op).is_none() && !clusters.is_empty() && !op.is(Kind::TPUPartitionedCall) {
            for_each_reference(op, |symbol| {
                let inside = symbol.as_symbol().and_then(|name| clusters_in.get(name));
                of_callee =
                    of_callee.or(inside.into_iter().flatten().copied().find(|cluster| clusters.contains_key(cluster)));
            });
        }
        if let Some(cluster) = cluster_of(op).or(of_callee) {
            clusters.entry(cluster).or_default().insert(island);
        }
    }
    for (&cluster, members) in &clusters {
        super::marks::check_edges(graph, cluster, members)?;
    }
    for mut members in clusters.into_values() {
        add_boundary(&mut members);
        let mut members = Vec::from_iter(members);
        members.sort_by(|a, b| if a == b { std::cmp::Ordering::Equal } else { b.is_before(*a).cmp(&a.is_before(*b)) });
        if members.len() > 1 {
            gather(graph, &members)?;
            let is_plain_copy = |op: &Op| op.is(Kind::Identity) && cluster_of(*op).is_none();
            let copies: Vec<Op> = members.iter().filter_map(|&island| wrapped(island)).filter(is_plain_copy).collect();
            merge(&members);
            copies.into_iter().for_each(remove_copy);
        }
    }
    Ok(())
}

/// Cluster formation expects the ops at a cluster's edge to follow each other directly.
fn remove_copy(copy: Op) {
    let (input, output) = (copy.operand(0), copy.result(0));
    output.replace_uses_if(input, |operand| input.ty() == output.ty() || !operand.op.is(Kind::IslandYield));
    if copy.is_unused() {
        copy.erase();
    }
}

/// Adds the ops that replicate or partition the cluster's inputs and outputs, and the copies that lead to the
/// cluster from one of those or from an argument.
fn add_boundary(members: &mut IndexSet<Op>) {
    use Kind::*;
    let mut add = |neighbours: &dyn Fn(Op) -> Few<Op>, kinds: &[Kind]| {
        // Each island that is reached, with the one that it is reached from.
        let mut reached: IndexMap<Op, Op> = members.iter().map(|&member| (member, member)).collect();
        let mut done = 0;
        while let Some((&from, _)) = reached.get_index(done) {
            for next in neighbours(from) {
                let op = wrapped(next).filter(|&op| cluster_of(op).is_none());
                let copies_argument = |op: Op| op.is(Identity) && op.operand(0).def().is_none();
                let is_edge =
                    op.is_some_and(|op| kinds.contains(&op.kind()) || copies_argument(op)) || members.contains(&next);
                if is_edge || op.is_some_and(|op| op.is(Identity)) {
                    reached.entry(next).or_insert(from);
                }
                if is_edge {
                    members.insert(next);
                    let mut copy = from;
                    while members.insert(copy) {
                        copy = reached[&copy];
                    }
                }
            }
            done += 1;
        }
    };
    add(&producers, &[TPUReplicatedInput, TPUPartitionedInput, TPUPartitionedInputV2]);
    add(&consumers, &[TPUReplicatedOutput, TPUPartitionedOutput, TPUPartitionedOutputV2]);
}

/// Makes the members, which are in order, follow each other as early as their inputs allow. What depends on them
/// moves after them.
fn gather(graph: Op, members: &[Op]) -> Result<()> {
    let is_member = Set::from_iter(members);
    let (mut dependents, mut inputs) = (IndexSet::default(), Set::default());
    let between: Vec<Op> = ops_between(members[0], members[members.len() - 1]).collect();
    for &node in &between {
        let mut sources = Few::new();
        node.walk(|op| sources.extend(op.operands().filter_map(Value::def)));
        match (is_member.contains(&node), sources.iter().find(|&source| dependents.contains(source))) {
            (true, Some(outsider)) => {
                let error = graph.loc().error("a TPU cluster and a node outside it depend on each other");
                let error = error.note(outsider.loc(), "this is outside the cluster");
                let help = "move the node into the TPU computation, with outside compilation if it needs the host";
                return Err(error.note(node.loc(), "this is in the cluster, and needs it").help(help));
            }
            (true, None) => inputs.extend(sources.into_iter().filter(|source| !is_member.contains(source))),
            (false, None) if !sources.iter().any(|source| is_member.contains(source)) => {}
            (false, _) => {
                dependents.insert(node);
            }
        }
    }
    let last_input = between.iter().rposition(|node| inputs.contains(node)).unwrap_or(0);
    let displaced = between[..last_input].iter().filter(|&node| dependents.contains(node));
    move_all_after(between[last_input], members.iter().chain(displaced).copied());
    Ok(())
}
