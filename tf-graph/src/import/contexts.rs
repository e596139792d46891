//! Finds the branches and loops of V1 control flow.
//!
//! A Switch sends its input down one branch and marks the others dead, a node with a dead input is dead, and a Merge
//! passes on its one live input. Enter and Exit lead into and out of a loop. So each node runs in a *context*, the
//! innermost of its inputs', and the contexts form a tree.

use std::ops::RangeFrom;

use tf_dialect::limits;
use tf_dialect::prelude::*;

use super::graph::{Graph, Node, NodeId, Port};

/// An index into [`Contexts::tree`].
pub type ContextId = usize;
pub const ROOT: ContextId = 0;

const USE_V2: &str =
    "export the model with tf.compat.v1.enable_control_flow_v2(), or freeze it with lower_control_flow=False";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Root,
    /// Runs if the selector is `index`, of `count` possible values. False is 0.
    Branch {
        selector: Port,
        index: usize,
        count: usize,
    },
    /// The node is one that waits for everything that enters the loop.
    Loop {
        frame: NodeId,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub parent: ContextId,
    pub depth: usize,
    pub shape: Shape,
}

/// What a node does for control flow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Each output is the input at this position: Switch, Enter, or a Merge with one live input.
    Forward(usize),
    /// The Merge that ends a conditional.
    Join {
        selector: Port,
    },
    /// Added for a ControlTrigger: waits, just outside a branch, for a node that runs only if the branch is taken.
    Wait {
        selector: Port,
        count: usize,
    },
    /// The Merge that starts an iteration.
    LoopVariable,
    Exit {
        from: ContextId,
    },
}

#[derive(Default)]
pub struct Loop {
    pub condition: Option<NodeId>,
    pub variables: Vec<NodeId>,
    pub exits: Vec<NodeId>,
}

pub struct Contexts {
    pub tree: IndexSet<Context>,
    /// The context of each node's outputs, but for a Switch's; `None` for a node that never runs.
    pub of_node: Vec<Option<ContextId>>,
    pub roles: Vec<Role>,
    pub loops: Map<ContextId, Loop>,
    /// Each node's place in an order in which the nodes can run.
    pub rank: Vec<usize>,
    /// The Merges whose second output, the position of the live input, is used.
    pub uses_merge_index: Set<NodeId>,
    of_switch_output: Map<Port, Option<ContextId>>,
    /// For each node that copies a tensor, the first of the copies.
    origins: Map<NodeId, Port>,
}

impl Contexts {
    pub fn new(graph: &mut Graph) -> Result<Contexts> {
        add_frames(graph);
        let count = graph.nodes.len();
        let used = graph.nodes.iter().flat_map(|node| &node.inputs).chain(&graph.results);
        let indices = used.filter(|port| port.index == 1 && graph.nodes[port.node].plain_kind() == Kind::Merge);
        let mut contexts = Contexts {
            uses_merge_index: indices.map(|port| port.node).collect(),
            tree: IndexSet::from_iter([Context { parent: ROOT, depth: 0, shape: Shape::Root }]),
            of_node: vec![None; count],
            roles: vec![Role::Plain; count],
            loops: Map::default(),
            rank: vec![0; count],
            of_switch_output: Map::default(),
            origins: Map::default(),
        };
        let mut ranks = 0..;
        for id in graph.sorted()? {
            if graph.nodes[id].kind == Kind::ControlTrigger {
                contexts.wait_outside_branches(graph, id, &mut ranks);
            }
            contexts.rank[id] = ranks.next().unwrap_or_default();
            contexts.of_node[id] = match graph.nodes[id].plain_kind() {
                Kind::Merge => contexts.place_merge(graph, id)?,
                _ => contexts.place(graph, id)?,
            };
        }
        Ok(contexts)
    }

    pub fn of_port(&self, port: Port) -> Option<ContextId> {
        let of_node = self.of_node[port.node]?;
        self.of_switch_output.get(&port).copied().unwrap_or(Some(of_node))
    }

    /// One of the branches that a Switch in `parent` has made.
    pub fn branch(&self, parent: ContextId, selector: Port, index: usize, count: usize) -> ContextId {
        let (depth, shape) = (self.tree[parent].depth + 1, Shape::Branch { selector, index, count });
        self.tree.get_index_of(&Context { parent, depth, shape }).expect("a Switch makes all its branches")
    }

    /// Whether `inner` is `outer` or lies within it.
    pub fn is_within(&self, inner: ContextId, outer: ContextId) -> bool {
        inner == outer || self.around(inner).any(|context| context == outer)
    }

    /// A context and those around it, innermost first.
    fn around(&self, inner: ContextId) -> impl Iterator<Item = ContextId> {
        std::iter::successors(Some(inner), |&context| (context != ROOT).then(|| self.tree[context].parent))
    }

    fn child(&mut self, at: &Node, parent: ContextId, shape: Shape) -> Result<ContextId> {
        let depth = self.tree[parent].depth + 1;
        ensure!(
            depth <= limits::NESTING,
            at,
            "is in more than {} nested branches and loops, which is the limit",
            limits::NESTING
        );
        Ok(self.tree.insert_full(Context { parent, depth, shape }).0)
    }

    fn origin(&self, port: Port) -> Port {
        self.origins.get(&port.node).copied().unwrap_or(port)
    }

    /// A ControlTrigger runs even if its inputs are dead. The gradient of a loop has one that waits for the pushes
    /// and pops in its branches.
    fn wait_outside_branches(&mut self, graph: &mut Graph, trigger: NodeId, ranks: &mut RangeFrom<usize>) {
        for mut awaited in std::mem::take(&mut graph.nodes[trigger].controls) {
            let Some(mut context) = self.of_node[awaited] else { continue };
            while let Shape::Branch { selector, count, .. } = self.tree[context].shape {
                let mut wait = Node::new(Kind::NoOp, graph.nodes[awaited].loc, &[], &[]);
                wait.controls.push(awaited);
                awaited = graph.add(wait);
                context = self.tree[context].parent;
                self.of_node.push(Some(context));
                self.roles.push(Role::Wait { selector, count });
                self.rank.push(ranks.next().unwrap_or_default());
            }
            graph.nodes[trigger].controls.push(awaited);
        }
    }

    fn place(&mut self, graph: &Graph, id: NodeId) -> Result<Option<ContextId>> {
        let (node, mut context) = (&graph.nodes[id], ROOT);
        let controls = node.controls.iter().map(|&control| self.of_node[control]);
        for source in node.inputs.iter().map(|&port| self.of_port(port)).chain(controls) {
            let Some(source) = source else { return Ok(None) };
            if !self.is_within(context, source) {
                ensure!(self.is_within(source, context), node, "takes inputs from different branches or loops";
                    "{USE_V2}");
                context = source;
            }
        }
        let kind = node.plain_kind();
        if matches!(kind, Kind::Identity | Kind::Switch | Kind::_SwitchN | Kind::Enter) {
            self.origins.insert(id, self.origin(node.inputs[0]));
        }
        if matches!(kind, Kind::Switch | Kind::_SwitchN | Kind::Enter | Kind::LoopCond | Kind::NextIteration) {
            self.roles[id] = Role::Forward(0);
        }
        match kind {
            Kind::Switch | Kind::_SwitchN => self.place_outputs(graph, id, context)?,
            Kind::Enter => context = self.child(node, context, Shape::Loop { frame: node.inputs[1].node })?,
            Kind::LoopCond => {
                let first = self.loop_at(node, context)?.condition.replace(id).is_none();
                ensure!(first, node, "is the second condition of one loop"; "give each loop its own frame_name");
            }
            Kind::Exit => {
                self.loop_at(node, context)?.exits.push(id);
                self.roles[id] = Role::Exit { from: context };
                context = self.tree[context].parent;
            }
            _ => {}
        }
        Ok(Some(context))
    }

    fn loop_at(&mut self, node: &Node, context: ContextId) -> Result<&mut Loop> {
        ensure!(matches!(self.tree[context].shape, Shape::Loop { .. }), node, "is not directly in a loop"; "{USE_V2}");
        Ok(self.loops.entry(context).or_default())
    }

    fn place_outputs(&mut self, graph: &Graph, id: NodeId, context: ContextId) -> Result<()> {
        let node = &graph.nodes[id];
        let (selector, count) = (self.origin(node.inputs[1]), node.outputs.len());
        let source = &graph.nodes[selector.node];
        if source.kind == Kind::LoopCond {
            return Ok(());
        }
        // An index out of range selects the last branch.
        let value = if source.kind == Kind::Const { source.attr("value") } else { None };
        let constant = value.and_then(|value| value.as_tensor()?.only_int());
        let constant = constant.map(|index| (index as usize).min(count.saturating_sub(1)));
        let known = constant.or_else(|| {
            self.around(context).find_map(|outer| match self.tree[outer].shape {
                Shape::Branch { selector: other, index, count: others } if (other, others) == (selector, count) => {
                    Some(index)
                }
                _ => None,
            })
        });
        for index in 0..count {
            let branch = match known {
                Some(taken) => (taken == index).then_some(context),
                None => Some(self.child(node, context, Shape::Branch { selector, index, count })?),
            };
            self.of_switch_output.insert(Port { node: id, index }, branch);
        }
        Ok(())
    }

    fn place_merge(&mut self, graph: &Graph, id: NodeId) -> Result<Option<ContextId>> {
        let node = &graph.nodes[id];
        let is = |port: &Port, kind| graph.nodes[port.node].plain_kind() == kind;
        if node.inputs.iter().any(|port| is(port, Kind::NextIteration)) {
            let start = node.inputs.iter().find(|port| !is(port, Kind::NextIteration));
            let (Some(&start), 2) = (start, node.inputs.len()) else {
                bail!(node, "must merge one Enter with one NextIteration"; "{USE_V2}")
            };
            let Some(context) = self.of_port(start) else { return Ok(None) };
            self.loop_at(node, context)?.variables.push(id);
            self.roles[id] = Role::LoopVariable;
            return Ok(Some(context));
        }
        let live: Few<(usize, ContextId)> = node
            .inputs
            .iter()
            .enumerate()
            .filter_map(|(position, &port)| Some((position, self.of_port(port)?)))
            .collect();
        let first = match live[..] {
            [] => return Ok(None),
            [(position, context)] => {
                self.roles[id] = Role::Forward(position);
                return Ok(Some(context));
            }
            [(_, context), ..] => self.tree[context],
        };
        if let Shape::Branch { selector, count, .. } = first.shape {
            let has_input = |index| {
                let branch =
                    self.tree.get_index_of(&Context { shape: Shape::Branch { selector, index, count }, ..first });
                live.iter().any(|&(_, context)| Some(context) == branch)
            };
            if live.len() == count && (0..count).all(has_input) {
                self.roles[id] = Role::Join { selector };
                return Ok(Some(first.parent));
            }
        }
        bail!(node, "does not take one input from each branch of a conditional"; "{USE_V2}")
    }
}

/// Gives each loop a node that waits for all that enters it, and makes that the second input of each Enter.
fn add_frames(graph: &mut Graph) {
    let mut frames = Map::default();
    for id in 0..graph.nodes.len() {
        if graph.nodes[id].plain_kind() == Kind::Enter {
            let (name, loc) = (graph.nodes[id].attr("frame_name"), graph.nodes[id].loc);
            let frame = *frames.entry(name).or_insert_with(|| graph.add(Node::new(Kind::NoOp, loc, &[], &[])));
            let enter = &mut graph.nodes[id];
            let (input, controls) = (enter.inputs[0], std::mem::take(&mut enter.controls));
            enter.inputs.push(Port::first_of(frame));
            graph.nodes[frame].inputs.push(input);
            graph.nodes[frame].controls.extend(controls);
        }
    }
}
