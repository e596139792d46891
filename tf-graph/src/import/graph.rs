//! A pruned graph with its edges resolved: the form in which it is rewritten before it becomes IR.

use ir::Name;
use tf_dialect::prelude::*;

/// An index into [`Graph::nodes`].
pub type NodeId = usize;

/// An output of a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Port {
    pub node: NodeId,
    pub index: usize,
}

#[derive(Clone)]
pub struct Node<'s> {
    /// `Unknown` for a custom op.
    pub kind: Kind,
    pub loc: Loc<'s>,
    pub inputs: Few<Port>,
    pub controls: Few<NodeId>,
    pub attrs: Vec<(Name<'s>, Attr<'s>)>,
    pub outputs: Few<Type<'s>>,
}

#[derive(Default)]
pub struct Graph<'s> {
    /// The parameters, and then the rest in the order of the file, which is the order in which they were made.
    pub nodes: Vec<Node<'s>>,
    pub num_parameters: usize,
    pub results: Vec<Port>,
    /// Nodes that must run though no result needs them.
    pub targets: Vec<NodeId>,
    /// The nodes that describe TPU clusters. They are kept, but nothing waits for them.
    pub descriptions: Vec<NodeId>,
    /// The library's functions that the nodes name.
    pub callees: Vec<usize>,
}

impl Port {
    pub fn first_of(node: NodeId) -> Port {
        Port { node, index: 0 }
    }
}

impl<'s> Node<'s> {
    pub fn new(kind: Kind, loc: Loc<'s>, inputs: &[Port], outputs: &[Type<'s>]) -> Node<'s> {
        Node { kind, loc, inputs: inputs.into(), controls: Few::new(), attrs: Vec::new(), outputs: outputs.into() }
    }

    pub fn attr(&self, name: &'static str) -> Option<Attr<'s>> {
        debug_assert!(names::is_declared(name), "no attribute is called '{name}'");
        self.attrs.iter().find(|&&(key, _)| key == name).map(|&(_, value)| value)
    }

    /// The attributes that say where the node runs.
    pub fn placement(&self) -> Vec<(Name<'s>, Attr<'s>)> {
        const PLACEMENT: [&str; 5] = [
            names::DEVICE,
            names::TPU_REPLICATE,
            names::REPLICATION_INFO,
            names::COMPILE_DEVICE_TYPE,
            names::OUTSIDE_COMPILATION,
        ];
        self.attrs.iter().copied().filter(|(name, _)| PLACEMENT.contains(&name.as_str())).collect()
    }

    /// The kind, with the control flow ops for references counted as the plain ones.
    pub fn plain_kind(&self) -> Kind {
        match self.kind {
            Kind::RefSwitch => Kind::Switch,
            Kind::RefMerge => Kind::Merge,
            Kind::RefEnter => Kind::Enter,
            Kind::RefExit => Kind::Exit,
            Kind::RefNextIteration => Kind::NextIteration,
            Kind::RefIdentity => Kind::Identity,
            kind => kind,
        }
    }

    pub fn is_reference_variable(&self) -> bool {
        matches!(self.kind, Kind::Variable | Kind::VariableV2)
    }

    fn is_v1_control_flow(&self) -> bool {
        matches!(self.plain_kind(), Kind::Switch | Kind::_SwitchN | Kind::Merge | Kind::Enter | Kind::Exit)
    }

    /// Makes the node's op.
    pub fn build(&self, b: Builder<'s>, operands: impl IntoIterator<Item = Value<'s>>) -> Op<'s> {
        let b = b.at(self.loc);
        let op = match self.kind {
            Kind::Unknown => match self.attr(names::CUSTOM_OP_NAME).and_then(Attr::as_str) {
                Some(name) if self.attr(names::CUSTOM_NODE).is_some() => b.op(&*format!("tf.{name}")),
                _ => b.op(super::node::CUSTOM_OP),
            },
            kind => b.op(kind),
        };
        op.operands(operands).results(self.outputs.iter().copied()).attrs(self.attrs.iter().copied()).build()
    }
}

impl Located for Node<'_> {
    fn place(&self) -> ir::Place {
        self.loc.place()
    }

    fn op_name(&self) -> Option<String> {
        (self.kind != Kind::Unknown).then(|| self.kind.name().to_owned())
    }
}

impl<'s> Graph<'s> {
    pub fn add(&mut self, node: Node<'s>) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn ty(&self, port: Port) -> Type<'s> {
        self.nodes[port.node].outputs[port.index]
    }

    /// Whether this is a TPU graph whose host part, and no other, has things that only a session can run.
    pub fn needs_session_bridge(&self) -> bool {
        let on_device = |node: &Node| node.attr(names::TPU_REPLICATE).or(node.attr(names::REPLICATION_INFO)).is_some();
        let mut v1 =
            self.nodes.iter().filter(|node| node.is_v1_control_flow() || node.is_reference_variable()).peekable();
        self.nodes.iter().any(on_device) && v1.peek().is_some() && !v1.any(on_device)
    }

    /// All nodes, each after those that it waits for and otherwise in their own order. The edge that closes a loop
    /// does not count.
    pub fn sorted(&self) -> Result<Vec<NodeId>> {
        let waits_for = |id: NodeId| {
            let node = &self.nodes[id];
            let closes_loop = move |from: &NodeId| {
                node.plain_kind() == Kind::Merge && self.nodes[*from].plain_kind() == Kind::NextIteration
            };
            node.controls
                .iter()
                .copied()
                .chain(node.inputs.iter().map(|port| port.node).filter(move |from| !closes_loop(from)))
        };
        let (mut order, mut stack) = (Vec::with_capacity(self.nodes.len()), Vec::new());
        let mut finished: Vec<Option<bool>> = vec![None; self.nodes.len()];
        for root in 0..self.nodes.len() {
            if finished[root].is_none() {
                finished[root] = Some(false);
                stack.push((root, waits_for(root)));
            }
            while let Some((id, sources)) = stack.last_mut() {
                match sources.next().map(|source| (source, finished[source])) {
                    None => {
                        finished[*id] = Some(true);
                        order.push(*id);
                        stack.pop();
                    }
                    Some((source, None)) => {
                        finished[source] = Some(false);
                        stack.push((source, waits_for(source)));
                    }
                    Some((source, Some(false))) => {
                        let error = self.nodes[source].error("depends on itself, so the graph has a cycle");
                        let through = self.nodes[*id].loc;
                        let error =
                            error.note(through, format_args!("through '{}'", through.node_name().unwrap_or_default()));
                        return Err(error.help("only a loop's NextIteration may lead back, to its Merge"));
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(order)
    }
}
