//! Turns each function into a graph of single ops, in one walk.
//! ```text
//! replicate([%a, %b] as %v) {                     %c0 = island wraps tf.Write(%a) {device = "TPU:0"}
//!   launch on CORE_0 { tf.Write(%v) }       =>    %c1 = island wraps tf.Write(%b) {device = "TPU:1"}
//! }                                               island(%c0) wraps tf.Read(%a)
//! tf.Read(%a)
//! ```
//! The result is that of the passes in [`super::stages`] followed by [`super::control_edges`], but each op is put in
//! an island only once.

use ir::par_map;
use tf_dialect::prelude::*;
use tf_dialect::views::{Graph, Launch, Replicate};
use tf_transforms::side_effects::{ModuleEffects, ParallelIds};

use super::control_edges;
use super::device_regions::{copy_replica, dissolve_launch};
use super::islands::{enclose_in_graph, only_island, wrap};

pub const PASS: Pass =
    Pass::module("tf-export-to-graph", "Turns each function into a graph of single ops with control edges", run);

fn run(module: Module) -> Result<()> {
    let graphs = par_map(&module.funcs(), |&func| {
        ensure!(func.blocks().count() == 1, func, "@{} has branches, which a graph cannot hold", func.symbol();
            "use tf.If and tf.While instead");
        if let Some(graph) = Graph::of_body(func.body()) {
            only_island(graph)?;
            tf_transforms::executor::to_functional::run(func)?;
        }
        let graph = enclose_in_graph(func);
        let mut flattener = Flattener::default();
        graph.body().ops_without_terminator().try_for_each(|op| flattener.flatten(op))?;
        Ok((func, graph, flattener.branches))
    })?;
    let effects = ModuleEffects::new(module);
    par_map(&graphs, |(func, graph, branches)| {
        control_edges::update(&effects, *func, *graph, branches);
        Ok(())
    })
    .map(drop)
}

#[derive(Default)]
struct Flattener {
    /// The branches around the current op.
    current: ParallelIds,
    /// Those around each island that has any.
    branches: Map<Op, ParallelIds>,
    groups: usize,
}

impl Flattener {
    /// Replaces an op that is directly in the graph with islands.
    fn flatten(&mut self, op: Op) -> Result<()> {
        let builder = Builder::before(op);
        match op.kind() {
            Kind::Launch => {
                let ops = op.body().ops_without_terminator();
                op.all::<Launch>().into_iter().rev().try_for_each(dissolve_launch)?;
                self.flatten_all(ops)
            }
            Kind::Replicate => {
                let (replicate, group) = (op.view::<Replicate>().expect("a replicate"), self.new_group());
                for replica in 0..replicate.n() {
                    let (copy, returned) = copy_replica(replicate, replica)?;
                    for (index, value) in returned.into_iter().enumerate() {
                        replicate.replica_result(index, replica).replace_all_uses(value);
                    }
                    self.flatten_branch(builder, (group, replica), copy.ops())?;
                }
                op.erase();
                Ok(())
            }
            Kind::ParallelExecute => {
                let returned = op.blocks().flat_map(|block| block.terminator().operands());
                op.results().zip(returned).for_each(|(result, value)| result.replace_all_uses(value));
                let group = self.new_group();
                for (branch, block) in op.blocks().enumerate() {
                    self.flatten_branch(builder, (group, branch), block.ops_without_terminator())?;
                }
                op.erase();
                Ok(())
            }
            _ => {
                let island = wrap(builder, [], op);
                if !self.current.is_empty() {
                    self.branches.insert(island.op(), self.current.clone());
                }
                Ok(())
            }
        }
    }

    fn flatten_all(&mut self, mut ops: impl Iterator<Item = Op>) -> Result<()> {
        ops.try_for_each(|op| self.flatten(op))
    }

    /// Moves `ops` into the graph, and flattens them there.
    fn flatten_branch(&mut self, builder: Builder, (group, branch): (usize, usize), ops: ir::Ops) -> Result<()> {
        let label = |number: usize| ir::Name::new(&number.to_string()).as_str();
        self.current.push((label(group), label(branch)));
        self.flatten_all(ops.map(|op| builder.insert(op)))?;
        self.current.pop();
        Ok(())
    }

    fn new_group(&mut self) -> usize {
        self.groups += 1;
        self.groups
    }
}
