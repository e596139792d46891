//! Writes a graph as a list of ops, with V1 control flow as `tf.IfRegion`, `tf.CaseRegion` and `tf.WhileRegion`.
//!
//! Each region is written from the nodes that its results need. A node that two regions need is computed in both,
//! as when a loop's body uses a value of its condition, or a conditional's gradient one of its branches.

use ir::Name;
use tf_dialect::prelude::*;
use tf_transforms::effects;

use super::contexts::{ContextId, Contexts, ROOT, Role, Shape};
use super::graph::{Graph, NodeId, Port};

/// How many times over the nodes may be visited, which nested conditionals could otherwise make exponential.
const MOST_VISITS_PER_NODE: usize = 64;
const FREE_VISITS: usize = 1 << 20;

/// Fills `body`, and returns the graph's results.
pub fn write<'s>(graph: &mut Graph<'s>, body: Block<'s>) -> Result<Vec<Value<'s>>> {
    let contexts = Contexts::new(graph)?;
    for port in &graph.results {
        let node = &graph.nodes[port.node];
        ensure!(contexts.of_port(*port) == Some(ROOT), node, "is inside a branch or a loop, so it does not always have one value";
            "choose an --output after the conditional or the loop");
    }
    for &target in &graph.targets {
        ensure!(contexts.of_node[target].is_none_or(|context| context == ROOT), graph.nodes[target], "is inside a branch or a loop";
            "choose an --output after the conditional or the loop");
    }
    let count = graph.nodes.len();
    let mut writer = Writer {
        graph,
        contexts: &contexts,
        values: vec![Few::new(); count],
        written: vec![false; count],
        stages: vec![Stage::default(); count],
        parts: 0,
        visits_left: FREE_VISITS + MOST_VISITS_PER_NODE * count,
    };
    for arg in body.args() {
        writer.values[arg.index()].push(arg);
    }
    let targets: Vec<NodeId> = graph
        .targets
        .iter()
        .chain(&graph.descriptions)
        .copied()
        .filter(|&target| contexts.of_node[target] == Some(ROOT))
        .collect();
    writer.part(Builder::at_end(body), ROOT, &graph.results, &targets)
}

#[derive(Clone, Copy, Default)]
struct Stage {
    part: usize,
    /// How many conditionals precede the node in that part.
    number: usize,
}

struct Writer<'a, 's> {
    graph: &'a Graph<'s>,
    contexts: &'a Contexts,
    /// The outputs of each node, where it was last written.
    values: Vec<Few<Value<'s>>>,
    written: Vec<bool>,
    /// For each node, its place in the last part that needed it.
    stages: Vec<Stage>,
    parts: usize,
    visits_left: usize,
}

impl<'s> Writer<'_, 's> {
    /// Writes the nodes of a context that some tensors and targets need, and returns those tensors.
    fn part(
        &mut self,
        b: Builder<'s>,
        context: ContextId,
        results: &[Port],
        targets: &[NodeId],
    ) -> Result<Vec<Value<'s>>> {
        let steps = self.schedule(context, results, targets)?;
        let mut loops_done = Set::default();
        for stage in steps.chunk_by(|(a, _), (b, _)| a == b) {
            let mut conditionals: IndexMap<(Port, usize), Vec<NodeId>> = IndexMap::default();
            for &(_, id) in stage {
                let key = match self.contexts.roles[id] {
                    Role::Join { selector } => (selector, self.live_inputs(id).count()),
                    Role::Wait { selector, count } if !self.written[self.graph.nodes[id].controls[0]] => {
                        (selector, count)
                    }
                    _ => continue,
                };
                conditionals.entry(key).or_default().push(id);
            }
            for ((selector, count), ends) in conditionals {
                self.conditional(b, context, selector, count, &ends)?;
            }
            for &(_, id) in stage {
                match self.contexts.roles[id] {
                    Role::Plain => self.plain(b, id)?,
                    Role::Forward(position) => self.forward(b, id, position)?,
                    Role::Exit { from } if loops_done.insert(from) => self.while_loop(b, from)?,
                    Role::Exit { .. } | Role::Join { .. } | Role::Wait { .. } | Role::LoopVariable => {}
                }
                self.written[id] = true;
            }
        }
        results.iter().map(|&port| self.value(port)).collect()
    }

    /// The needed nodes that are directly in a context, in order, each with its stage: the most conditionals on a
    /// path to it. The Merges of one stage cannot depend on each other, so those with one selector can share an op.
    fn schedule(&mut self, context: ContextId, results: &[Port], targets: &[NodeId]) -> Result<Vec<(usize, NodeId)>> {
        let contexts = self.contexts;
        self.parts += 1;
        let (mut needed, depth) = (Vec::new(), contexts.tree[context].depth);
        let mut pending: Vec<NodeId> = results.iter().map(|port| port.node).chain(self.not_yet_run(targets)).collect();
        while let Some(id) = pending.pop() {
            if self.stages[id].part != self.parts
                && contexts.of_node[id].is_some_and(|own| contexts.tree[own].depth >= depth)
            {
                self.stages[id] = Stage { part: self.parts, number: 0 };
                needed.push(id);
                pending.extend(self.sources(id));
            }
        }
        if let Some(&id) = needed.first() {
            ensure!(needed.len() <= self.visits_left, self.graph.nodes[id], "is in branches that share too many nodes to be told apart";
                "export the model with tf.compat.v1.enable_control_flow_v2()");
            self.visits_left -= needed.len();
        }
        needed.sort_unstable_by_key(|&id| contexts.rank[id]);
        let steps = self.assign_stages(context, &needed, &Map::default());
        if !steps.iter().any(|&(_, id)| matches!(contexts.roles[id], Role::Wait { .. })) {
            return Ok(steps);
        }
        // What is only waited for joins the last conditional on its selector, so that no pop is written twice.
        let mut last_stages = Map::default();
        for (stage, id) in steps {
            if let Role::Join { selector } = contexts.roles[id] {
                last_stages.insert(selector, stage);
            }
        }
        Ok(self.assign_stages(context, &needed, &last_stages))
    }

    /// `waits_from` has the earliest stage for the waits on each selector.
    fn assign_stages(
        &mut self,
        context: ContextId,
        needed: &[NodeId],
        waits_from: &Map<Port, usize>,
    ) -> Vec<(usize, NodeId)> {
        let contexts = self.contexts;
        let mut steps = Vec::with_capacity(needed.len());
        for &id in needed {
            let is_direct = contexts.of_node[id] == Some(context);
            let earlier =
                self.sources(id).into_iter().map(|source| self.stages[source]).filter(|stage| stage.part == self.parts);
            let ready = earlier.map(|stage| stage.number).max().unwrap_or_default();
            let stage = match contexts.roles[id] {
                Role::Join { .. } if is_direct => ready + 1,
                Role::Wait { selector, .. } if is_direct => {
                    waits_from.get(&selector).copied().unwrap_or(0).max(ready + 1)
                }
                _ => ready,
            };
            self.stages[id].number = stage;
            if is_direct {
                steps.push((stage, id));
            }
        }
        steps.sort_by_key(|&(stage, _)| stage);
        steps
    }

    /// The nodes that must be written before one, with a whole loop seen from outside.
    fn sources(&self, id: NodeId) -> Few<NodeId> {
        let node = &self.graph.nodes[id];
        let mut sources: Few<NodeId> = self.not_yet_run(&node.controls).collect();
        match self.contexts.roles[id] {
            Role::Plain => sources.extend(node.inputs.iter().map(|port| port.node)),
            Role::Forward(position) => sources.push(node.inputs[position].node),
            Role::Join { selector } => {
                sources.extend(self.live_inputs(id).map(|(_, port, _)| port.node).chain([selector.node]))
            }
            Role::Wait { selector, .. } => sources.push(selector.node),
            Role::LoopVariable => sources.clear(),
            Role::Exit { from } => {
                let Shape::Loop { frame } = self.contexts.tree[from].shape else {
                    unreachable!("an Exit leaves a loop")
                };
                sources = [frame][..].into();
            }
        }
        // What a Switch's selector waits for must precede both branches.
        if matches!(node.plain_kind(), Kind::Switch | Kind::_SwitchN)
            && self.graph.nodes[node.inputs[1].node].kind != Kind::LoopCond
        {
            sources.extend(self.not_yet_run(&[node.inputs[1].node]));
        }
        sources
    }

    fn not_yet_run(&self, nodes: &[NodeId]) -> impl Iterator<Item = NodeId> {
        nodes.iter().copied().filter(|&id| !self.written[id])
    }

    /// The position, the tensor and the context of each input that can have a value.
    fn live_inputs(&self, id: NodeId) -> impl Iterator<Item = (usize, Port, ContextId)> {
        let inputs = self.graph.nodes[id].inputs.iter().enumerate();
        inputs.filter_map(|(position, &port)| Some((position, port, self.contexts.of_port(port)?)))
    }

    fn value(&self, port: Port) -> Result<Value<'s>> {
        let unavailable = || self.graph.nodes[port.node].error("is used where its branch or loop gives it no value");
        self.values[port.node].get(port.index).copied().ok_or_else(unavailable)
    }

    fn plain(&mut self, b: Builder<'s>, id: NodeId) -> Result<()> {
        let node = &self.graph.nodes[id];
        if id >= self.graph.num_parameters && !matches!(node.kind, Kind::NoOp | Kind::ControlTrigger) {
            let op = node.build(b, node.inputs.iter().map(|&port| self.value(port)).collect::<Result<Few<_>>>()?);
            ensure!(!self.written[id] || !effects::may_write(op), op, "has effects, and two conditionals or two parts of a loop use its result";
                "export the model with tf.compat.v1.enable_control_flow_v2()");
            self.values[id] = op.results().collect();
        }
        Ok(())
    }

    fn forward(&mut self, b: Builder<'s>, id: NodeId, position: usize) -> Result<()> {
        let node = &self.graph.nodes[id];
        self.values[id] = Few::from_elem(self.value(node.inputs[position])?, node.outputs.len());
        if node.plain_kind() == Kind::Merge {
            self.values[id][1] = b.at(node.loc).scalar(DType::I32, position as i64);
        }
        Ok(())
    }

    /// Writes one op for some Merges and waits, its `ends`.
    fn conditional(
        &mut self,
        b: Builder<'s>,
        parent: ContextId,
        selector: Port,
        count: usize,
        ends: &[NodeId],
    ) -> Result<()> {
        let cx = b.cx();
        let (graph, contexts) = (self.graph, self.contexts);
        let merges: Vec<NodeId> =
            ends.iter().copied().filter(|&id| matches!(contexts.roles[id], Role::Join { .. })).collect();
        // A wait has no placement of its own, so the Switch's selector lends one.
        let first = &graph.nodes[merges.first().copied().unwrap_or(selector.node)];
        let b = b.at(first.loc);
        let is_if = graph.ty(selector).dtype() == DType::Bool;
        let with_index: Vec<bool> = merges.iter().map(|&id| contexts.uses_merge_index.contains(&id)).collect();
        let mut branches = Vec::new();
        for branch in 0..count {
            let is_branch = |&(_, _, context): &(usize, Port, ContextId)| matches!(contexts.tree[context].shape, Shape::Branch { index, .. } if index == branch);
            let inputs: Vec<_> = merges.iter().filter_map(|&id| self.live_inputs(id).find(is_branch)).collect();
            let (block, context) = (Block::new(cx, []), contexts.branch(parent, selector, branch, count));
            let in_branch = |&id: &NodeId| contexts.of_node[id].is_some_and(|own| contexts.is_within(own, context));
            let targets: Vec<NodeId> =
                ends.iter().flat_map(|&id| graph.nodes[id].controls.iter().copied()).filter(in_branch).collect();
            let inner = Builder::at_end(block).at(first.loc);
            let ports: Vec<Port> = inputs.iter().map(|&(_, port, _)| port).collect();
            let mut results = self.part(inner, context, &ports, &targets)?;
            let indexed = inputs.iter().zip(&with_index).filter(|(_, wanted)| **wanted);
            results.extend(indexed.map(|(&(position, ..), _)| inner.scalar(DType::I32, position as i64)));
            inner.effect(Kind::Yield, results);
            branches.push(block);
        }
        if is_if {
            branches.reverse();
        }
        let types = branches[0].terminator().operand_types().map(|ty| ty.dtype().unranked(cx));
        let op =
            b.op(if is_if { Kind::IfRegion } else { Kind::CaseRegion }).operand(self.value(selector)?).results(types);
        let op = finish(op, &branches, first.placement());
        let mut indices = op.results().skip(merges.len());
        for ((&id, result), with_index) in merges.iter().zip(op.results()).zip(with_index) {
            self.values[id] = [result][..].into();
            if with_index {
                self.values[id].extend(indices.next());
            }
        }
        Ok(())
    }

    fn while_loop(&mut self, b: Builder<'s>, context: ContextId) -> Result<()> {
        let cx = b.cx();
        let (graph, found) = (self.graph, &self.contexts.loops[&context]);
        let Some(condition) = found.condition else {
            bail!(graph.nodes[found.exits[0]], "leaves a loop that has no LoopCond")
        };
        let b = b.at(graph.nodes[condition].loc);
        let (mut starts, mut nexts) = (Vec::new(), Vec::new());
        for variable in found.variables.iter().map(|&id| &graph.nodes[id]) {
            let next = usize::from(graph.nodes[variable.inputs[1].node].plain_kind() == Kind::NextIteration);
            let start = &graph.nodes[variable.inputs[1 - next].node];
            let valid =
                start.plain_kind() == Kind::Enter && self.contexts.of_port(variable.inputs[next]) == Some(context);
            ensure!(valid, variable, "must merge an Enter with a NextIteration of the same loop");
            ensure!(
                !self.contexts.uses_merge_index.contains(&found.variables[starts.len()]),
                variable,
                "starts an iteration, and its second output is used"
            );
            starts.push(self.value(start.inputs[0])?);
            nexts.push(variable.inputs[next]);
        }
        let types = || starts.iter().map(|start| start.dtype().unranked(cx));
        let mut blocks = Vec::new();
        for results in [&[Port::first_of(condition)][..], &nexts] {
            let block = Block::new(cx, types());
            let inner = Builder::at_end(block).at(b.loc());
            self.bind(&found.variables, block.args());
            let results = self.part(inner, context, results, &[])?;
            inner.effect(Kind::Yield, results);
            blocks.push(block);
        }
        // Nothing says that a V1 loop keeps the shapes of its variables.
        let op = b
            .op(Kind::WhileRegion)
            .operands(starts.iter().copied())
            .results(types())
            .attr("shape_invariant", Attr::unit(cx));
        let op = finish(op, &blocks, graph.nodes[condition].placement());
        self.bind(&found.variables, op.results());
        let exits = || found.exits.iter().map(|&id| &graph.nodes[id]);
        let targets: Vec<NodeId> = exits().flat_map(|exit| exit.controls.iter().copied()).collect();
        let results = self.part(b, context, &exits().map(|exit| exit.inputs[0]).collect::<Vec<_>>(), &targets)?;
        self.bind(&found.exits, results);
        Ok(())
    }

    fn bind(&mut self, nodes: &[NodeId], values: impl IntoIterator<Item = Value<'s>>) {
        for (&id, value) in nodes.iter().zip(values) {
            self.values[id] = [value][..].into();
        }
    }
}

/// Makes an op with regions. It takes over the marks that put its ops in a cluster, or outside one.
fn finish<'s>(op: ir::NewOp<'s>, blocks: &[Block<'s>], placement: Vec<(Name<'s>, Attr<'s>)>) -> Op<'s> {
    let mut stateless = true;
    for inner in blocks.iter().flat_map(|block| block.ops()) {
        stateless &= !effects::may_have_effects(inner);
        for &(name, _) in
            placement.iter().filter(|&&(name, value)| name != names::DEVICE && inner.attr(name) == Some(value))
        {
            inner.remove_attr(name);
        }
    }
    blocks.iter().fold(op, |op, &block| op.region([block])).attr("is_stateless", stateless).attrs(placement).build()
}
