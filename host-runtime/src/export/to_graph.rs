//! Turns each function into a graph of single ops, in one walk.
//! ```text
//! replicate([%a, %b] as %v) {                     %c0 = island wraps tf.Write(%a) {device = "TPU:0"}
//!   launch on CORE_0 { tf.Write(%v) }       =>    %c1 = island wraps tf.Write(%b) {device = "TPU:1"}
//! }                                               island(%c0) wraps tf.Read(%a)
//! tf.Read(%a)
//! ```
//! The result is that of [`super::stages`] followed by `opt_only::control_edges`, as `test_export_stages.py` checks, but
//! each op is put in an island only once.

use tf_dialect::prelude::*;
use tf_dialect::views::{Graph, Replicate};
use tf_transforms::launches::dissolve_launch;
use tf_transforms::side_effects::{Branches, ModuleEffects, ParallelIds, parse_parallel_ids};

use super::device_regions::{copy_replica, nested_ids};
use super::islands::{add_controls, enclose_in_graph, graph_of, only_island, wrap};

pub const PASS: Pass =
    Pass::module("tf-export-to-graph", "Turns each function into a graph of single ops with control edges", run);

fn run<'s>(module: Module<'s>) -> Result<()> {
    let branches = module.change_each_func(|func| {
        ensure!(func.blocks().count() == 1, func, "@{} has branches, which a graph cannot hold", func.symbol();
            "use tf.If and tf.While instead");
        if let Some(graph) = Graph::of_body(func.body()) {
            only_island(graph)?;
            tf_transforms::executor::to_functional::run(func)?;
        }
        let graph = enclose_in_graph(func);
        let mut flattener = Flattener::default();
        graph.body().ops_without_terminator().try_for_each(|op| flattener.flatten(op, &None))?;
        // A replicate or a launch may return values whose types are more precise than its results.
        let fetch = graph.fetch();
        for result in graph.results() {
            fetch.set_operand(result.index(), Builder::before(fetch).cast(fetch.operand(result.index()), result.ty()));
        }
        Ok((func.sent(), flattener.branches))
    })?;
    let (effects, branches) = (ModuleEffects::new(module), Map::from_iter(branches));
    module
        .change_each_func(|func| {
            let (graph, order) = (graph_of(func)?, effects.analyze_with_parallel_ids(func, &branches[&func.sent()]));
            let controls = |op: Op<'s>| {
                order.predecessors(op).iter().filter_map(|earlier| earlier.parent()?.results().next_back())
            };
            for op in graph.body().ops_without_terminator() {
                wrap(Builder::before(op), controls(op), op);
            }
            add_controls(graph.fetch(), controls(graph.fetch()));
            Ok(())
        })
        .map(drop)
}

#[derive(Default)]
struct Flattener<'s> {
    /// The branches around each op that is in any.
    branches: Branches<'s>,
    replicates: usize,
    /// Two that follow each other need different numbers, or their branches would count as parallel.
    parallel_executes: usize,
}

/// The branches around an op, as text and decoded.
type Within<'s> = Option<(Attr<'s>, ParallelIds<'s>)>;

impl<'s> Flattener<'s> {
    /// Replaces an op that is directly in the graph with the plain ops in it.
    fn flatten(&mut self, op: Op<'s>, within: &Within<'s>) -> Result<()> {
        let cx = op.cx();
        let builder = Builder::before(op);
        match op.kind() {
            Kind::Launch => {
                let mut ops = op.body().ops_without_terminator();
                dissolve_launch(op.view().expect("a launch"))?;
                return ops.try_for_each(|op| self.flatten(op, within));
            }
            Kind::Replicate => {
                let (replicate, group) = (op.view::<Replicate>().expect("a replicate"), self.replicates);
                self.replicates += 1;
                let first_inner_group = self.parallel_executes;
                for replica in 0..replicate.n() {
                    self.parallel_executes = first_inner_group;
                    let (copy, returned) = copy_replica(replicate, replica)?;
                    for (index, value) in returned.into_iter().enumerate() {
                        replicate.replica_result(index, replica).replace_all_uses(value);
                    }
                    let within = enter(cx, within, 'r', group, replica);
                    copy.ops().try_for_each(|op| self.flatten(builder.insert(op), &within))?;
                }
            }
            Kind::ParallelExecute => {
                let returned = op.blocks().flat_map(|block| block.terminator().operands());
                for (result, value) in op.results().zip(returned) {
                    result.replace_all_uses(value);
                }
                let group = self.parallel_executes;
                self.parallel_executes += 1;
                for (branch, block) in op.blocks().enumerate() {
                    let within = enter(cx, within, 'p', group, branch);
                    block.ops_without_terminator().try_for_each(|op| self.flatten(builder.insert(op), &within))?;
                }
            }
            _ => {
                if let Some((text, ids)) = within {
                    op.set_attr(names::PARALLEL_IDS, *text);
                    self.branches.insert(op.sent(), ids.clone());
                }
                return Ok(());
            }
        }
        op.erase();
        Ok(())
    }
}

fn enter<'s>(cx: Context<'s>, outer: &Within<'s>, prefix: char, group: usize, branch: usize) -> Within<'s> {
    let text = Attr::of(cx, nested_ids(outer.as_ref().and_then(|(ids, _)| ids.as_str()), prefix, group, branch));
    Some((text, parse_parallel_ids(text.as_str()?)?))
}
