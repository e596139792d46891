//! Erases the nodes of a graph that lead neither to its fetch nor to an op that must run.

use ir::{Name, Options};
use tf_dialect::prelude::*;

use crate::effects::must_execute;

/// Nodes that must execute stay, and so do the kinds that the option `ops-to-preserve` lists.
pub const PASS: Pass = Pass::per_function_with_options(
    "tf-executor-graph-pruning",
    "Erases graph nodes that no fetch depends on",
    &["ops-to-preserve"],
    run,
);

fn run(func: Func, options: Options) -> Result<()> {
    if !tf_dialect::entry::may_prune(func.symbol(), func.has_attr(names::ENTRY_FUNCTION)) {
        return Ok(());
    }
    let preserved: Vec<Name> = options.list("ops-to-preserve").map(|name| Name::new(func.cx(), name)).collect();
    let is_preserved = |op: Op| must_execute(op) || preserved.contains(&op.name());
    for graph in func.ops_of(Kind::Graph).into_iter().rev() {
        prune(graph, |node| node.kind() == Kind::Fetch || node.find(is_preserved).is_some());
    }
    Ok(())
}

fn prune<'s>(graph: Op<'s>, is_root: impl Fn(Op<'s>) -> bool) {
    let nodes = graph.body().ops();
    if !graph.body().ops().any(|node| node.kind() == Kind::NextIterationSink) {
        nodes.rev().filter(|&node| node.is_unused() && !is_root(node)).for_each(Op::erase);
        return;
    }
    // A loop's nodes use each other even when nothing else does.
    let mut pending: Vec<Op> = graph.body().ops().filter(|&node| is_root(node)).collect();
    let mut live: Set<Op> = pending.iter().copied().collect();
    while let Some(node) = pending.pop() {
        let mut reach = |op: Op<'s>| {
            if live.insert(op) {
                pending.push(op);
            }
        };
        node.walk(|op| {
            op.operands().filter_map(Value::def).filter(|def| def.parent() == Some(graph)).for_each(&mut reach)
        });
        if node.kind() == Kind::NextIterationSource {
            node.result(1).users().into_iter().for_each(reach);
        }
    }
    nodes.rev().filter(|node| !live.contains(node)).for_each(Op::erase);
}
