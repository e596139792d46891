//! The order that ops must keep because of their effects.
//!
//! Two ops of one block are ordered if they may touch the same resource and one of them writes it. An op with unknown
//! effects touches every resource but the send and receive channels. Only direct predecessors are recorded: an order
//! that follows from two others is mostly left out. Each op is visited once, so the cost is linear.
//!
//! ```text
//! let effects = ModuleEffects::new(module);       // summarises each called function, once
//! let order = effects.analyze(func);              // reads only `func`, so it may run in parallel
//! for &earlier in order.predecessors(op) { ... }
//! ```

mod accesses;
mod history;

use tf_dialect::prelude::*;

pub use accesses::Resource;
use accesses::{Accesses, Summary};
use history::History;

use crate::aliases::{Aliases, Passthroughs};
use crate::calls::CallGraph;
use crate::effects::may_have_effects;

/// The branch that an op is in, for each group of parallel branches around it: `_parallel_execution_ids`, decoded.
/// Ops in different branches of one group are not ordered.
pub type ParallelIds<'s> = Few<(&'s str, &'s str)>;

/// The ops of a function that are in any parallel branch.
pub type Branches<'s> = Map<Sent<'s, Op<'s>>, ParallelIds<'s>>;

/// Decodes `"p0:1,r1:0"`; `None` if it is malformed.
pub fn parse_parallel_ids<'s>(text: &'s str) -> Option<ParallelIds<'s>> {
    let pair = |entry: &'s str| entry.split_once(':').filter(|(_, branch)| !branch.contains(':'));
    text.split(',').map(pair).collect()
}

/// What the analysis of one function needs to know about the others.
pub struct ModuleEffects<'s> {
    passthroughs: Passthroughs<'s>,
    /// By the function's `@name`.
    summaries: Map<Attr<'s>, Summary<'s>>,
}

impl<'s> ModuleEffects<'s> {
    /// Summarises each function that is called, callees first.
    pub fn new(module: Module) -> ModuleEffects {
        let graph = CallGraph::of(module);
        let mut effects = ModuleEffects { passthroughs: Passthroughs::new(&graph), summaries: Map::default() };
        for func in graph.callees_first().into_iter().filter(|&func| !graph.users(func).is_empty()) {
            let summary = effects.summarize(func);
            effects.summaries.insert(func.reference(), summary);
        }
        effects
    }

    /// Which results of each function are handles that it was given.
    pub fn passthroughs(&self) -> &Passthroughs<'s> {
        &self.passthroughs
    }

    /// Orders the ops of `func` as they stand.
    pub fn analyze(&self, func: Func<'s>) -> SideEffects<'s> {
        self.analyze_with_parallel_ids(func, &Map::default())
    }

    /// [`ModuleEffects::analyze`], where the given ops came from parallel branches.
    pub fn analyze_with_parallel_ids(&self, func: Func<'s>, parallel_ids: &Branches<'s>) -> SideEffects<'s> {
        let aliases = Aliases::new(&self.passthroughs, func);
        let mut order = SideEffects { nodes: IndexMap::default(), aliases, body: func.body() };
        for block in func.blocks() {
            order.visit(self, parallel_ids, block, None);
        }
        order
    }
}

/// The order among the ops of one function. Only ops of the same block are ordered.
pub struct SideEffects<'s> {
    /// The ops with effects; those of one block are in program order.
    nodes: IndexMap<Op<'s>, Node<'s>>,
    aliases: Aliases<'s>,
    body: Block<'s>,
}

struct Node<'s> {
    predecessors: Few<Op<'s>>,
    successors: Few<Op<'s>>,
    resources: Few<(Resource<'s>, bool)>,
}

impl<'s> SideEffects<'s> {
    /// The ops that must run directly before `op`, in program order.
    pub fn predecessors(&self, op: Op<'s>) -> &[Op<'s>] {
        self.nodes.get(&op).map_or(&[], |node| &node.predecessors)
    }

    /// The ops that must run directly after `op`, in program order.
    pub fn successors(&self, op: Op<'s>) -> &[Op<'s>] {
        self.nodes.get(&op).map_or(&[], |node| &node.successors)
    }

    /// The ops with effects, in the function's own block, that no other must follow; in program order.
    pub fn sinks(&self) -> Vec<Op<'s>> {
        let is_sink = |op: &Op, node: &Node| node.successors.is_empty() && op.parent_block() == Some(self.body);
        self.nodes.iter().filter(|(op, node)| is_sink(op, node)).map(|(&op, _)| op).collect()
    }

    /// The resources that `op` may touch, each with whether it is only read.
    pub fn resources(&self, op: Op<'s>) -> &[(Resource<'s>, bool)] {
        self.nodes.get(&op).map_or(&[], |node| &node.resources)
    }

    /// Whether the op takes part in the order at all.
    pub fn has_effects(&self, op: Op) -> bool {
        self.nodes.contains_key(&op)
    }

    /// Which resources the function's handles may refer to.
    pub fn aliases(&self) -> &Aliases<'s> {
        &self.aliases
    }

    /// Orders the ops of `block`, and adds what they do to `total`.
    fn visit(
        &mut self,
        module: &ModuleEffects<'s>,
        parallel_ids: &Branches<'s>,
        block: Block<'s>,
        mut total: Option<&mut Accesses<'s>>,
    ) {
        let mut history = History::default();
        for op in block.ops() {
            let mut accesses = Accesses::default();
            let transparent = accesses::has_only_effects_of_regions(op.kind());
            for inner in op.blocks() {
                self.visit(module, parallel_ids, inner, if transparent { Some(&mut accesses) } else { None });
            }
            if !parallel_ids.is_empty() {
                history.enter_branches(parallel_ids.get(&op.sent()).map_or(&[], |ids| ids));
            }
            if !may_have_effects(op) {
                continue;
            }
            if !transparent {
                module.add_accesses(op, &self.aliases, &mut accesses);
            }
            if accesses.is_empty() {
                continue;
            }
            accesses.normalize();
            let is_fetch = op.kind() == Kind::Fetch;
            if let Some(total) = total.as_mut()
                && !is_fetch
            {
                total.extend(&accesses);
            }
            let resources = accesses.ordered();
            let earlier = history.record(self.nodes.len() as u32, &resources, is_fetch);
            let link = |&index: &u32| {
                let (&predecessor, node) = self.nodes.get_index_mut(index as usize).expect("an earlier node");
                node.successors.push(op);
                predecessor
            };
            let predecessors = earlier.iter().map(link).collect();
            self.nodes.insert(op, Node { predecessors, successors: Few::new(), resources });
        }
    }
}
