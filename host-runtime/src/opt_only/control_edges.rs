//! Replaces a graph's control edges with exactly those that its ops' effects need, taking the graph's order for the
//! program's. Ops from different branches of one replicate or parallel_execute get no edges between them.

use tf_dialect::prelude::*;
use tf_dialect::views::{Graph, Island, data_operands};
use tf_transforms::side_effects::{Branches, ModuleEffects, ParallelIds, parse_parallel_ids};

use crate::export::islands::graph_of;
use crate::export::verify;

pub const PASS: Pass = Pass::module(
    "tf-executor-update-control-dependencies",
    "Recomputes a graph's control edges from its side effects",
    run,
);

fn run(module: Module) -> Result<()> {
    verify::run(module)?;
    let effects = ModuleEffects::new(module);
    module
        .change_each_func(|func| {
            let graph = graph_of(func)?;
            let mut branches = Map::default();
            for node in graph.body().ops_without_terminator() {
                let Some(op) = node.view().and_then(Island::wrapped) else {
                    bail!(node, "has control edges that side effects do not explain"; "use -tf-dialect-to-executor-v1")
                };
                if let Some(ids) = op.attr(names::PARALLEL_IDS).filter(|ids| ids.as_str() != Some("")) {
                    branches.insert(node.sent(), parse(op, ids)?);
                }
            }
            update(&effects, func, graph, &branches);
            Ok(())
        })
        .map(drop)
}

fn parse<'s>(op: Op<'s>, ids: Attr<'s>) -> Result<ParallelIds<'s>> {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let is_valid =
        |&(group, branch): &(&str, &str)| group.strip_prefix(['r', 'p']).is_some_and(is_number) && is_number(branch);
    let parsed = ids.as_str().and_then(parse_parallel_ids).filter(|ids| ids.iter().all(is_valid));
    parsed.ok_or_else(|| {
        op.error(format_args!("has a malformed '{}'", names::PARALLEL_IDS)).help("write it as \"r0:1,p2:0\"")
    })
}

/// `branches` says where the islands of a graph of single ops came from.
fn update<'s>(effects: &ModuleEffects<'s>, func: Func<'s>, graph: Graph<'s>, branches: &Branches<'s>) {
    let order = effects.analyze_with_parallel_ids(func, branches);
    for node in graph.body().ops() {
        let earlier = order.predecessors(node);
        if node.num_operands() + earlier.len() > 0 {
            let controls = earlier.iter().filter_map(|op| op.results().next_back());
            node.set_operands(data_operands(node).chain(controls));
        }
    }
}
