//! Turns TF1's reference variables into resource variables.
//!
//! ```text
//! v = VariableV2                      v = VarHandleOp
//! a = AssignAdd(v, x)         =>      AssignAddVariableOp(v, x)
//! y = Mul(a, x)                       y = Mul(ReadVariableOp(v), x)
//! ```
//! A reference is read only by the op that computes with it, when that op runs. So the nodes that pass a reference
//! on pass the handle instead, and each other user gets a read of its own.

use ir::Name;
use tf_dialect::prelude::*;
use tf_dialect::types;

use super::graph::{Graph, Node, NodeId, Port};

pub fn to_resources<'s>(cx: Context<'s>, graph: &mut Graph<'s>) -> Result<()> {
    if !graph.nodes.iter().any(Node::is_reference_variable) {
        return Ok(());
    }
    let order = graph.sorted()?;
    // The variable that each node's outputs refer to.
    let mut variable_of: Vec<Option<NodeId>> = vec![None; order.len()];
    let mut written = Set::default();
    for &id in &order {
        let node = &graph.nodes[id];
        written.extend(reference_inputs(node).filter_map(|input| variable_of[node.inputs[input].node]));
        variable_of[id] = match node.inputs.first() {
            Some(&input) if passes_reference_on(graph, node, input) => variable_of[input.node],
            _ => node.is_reference_variable().then_some(id),
        };
    }
    let original: Vec<Type> = graph
        .nodes
        .iter()
        .map(|node| node.outputs.first().map_or_else(|| Type::none(cx), |ty| ty.without_ref()))
        .collect();
    let handle_of = |id: NodeId| {
        variable_of[id]
            .filter(|variable| written.contains(variable))
            .map(|variable| types::resource(original[variable]))
    };
    let read = |graph: &mut Graph<'s>, port: Port, user: Node<'s>| {
        let value = Node::new(Kind::ReadVariableOp, user.loc, &[port], &[original[port.node].dtype().unranked(cx)]);
        Port::first_of(graph.add(Node { attrs: user.placement(), controls: user.controls, ..value }))
    };
    for id in order {
        let mut node = graph.nodes[id].clone();
        if node.is_reference_variable() {
            let attrs = node.attrs.iter().copied().filter(|&(key, _)| key != "shape");
            let mut handle = Node {
                attrs: attrs.collect(),
                ..Node::new(Kind::VarHandleOp, node.loc, &[], &[types::resource(original[id])])
            };
            if node.attr("shared_name").and_then(Attr::as_str).is_none_or(str::is_empty) {
                handle.attrs.retain(|&(key, _)| key != "shared_name");
                handle
                    .attrs
                    .push((Name::new(cx, "shared_name"), Attr::of(cx, node.loc.node_name().unwrap_or_default())));
            }
            // One read serves all the users of a variable that never changes.
            graph.nodes[id] = match written.contains(&id) {
                true => handle,
                false => {
                    Node::new(Kind::ReadVariableOp, node.loc, &[Port::first_of(graph.add(handle))], &[original[id]])
                }
            };
            continue;
        }
        let references: Few<usize> = reference_inputs(&node).collect();
        for (position, port) in node.inputs.clone().into_iter().enumerate() {
            let takes_handle = references.contains(&position) || (position == 0 && handle_of(id).is_some());
            if handle_of(port.node).is_some() && !takes_handle {
                node.inputs[position] = read(graph, port, node.clone());
            }
        }
        if references.iter().any(|&input| variable_of[node.inputs[input].node].is_some()) {
            node = on_resources(graph, node)?;
        }
        if node.kind != node.plain_kind() || variable_of[id].is_some() {
            node.kind = node.plain_kind();
            for ty in &mut node.outputs {
                *ty = handle_of(id).unwrap_or(ty.without_ref());
            }
        }
        graph.nodes[id] = node;
    }
    for (position, port) in graph.results.clone().into_iter().enumerate() {
        if handle_of(port.node).is_some() {
            graph.results[position] = read(graph, port, Node::new(Kind::NoOp, graph.nodes[port.node].loc, &[], &[]));
        }
    }
    Ok(())
}

/// The positions of the inputs that an op acts on as variables. Such an op has no lists among its inputs.
fn reference_inputs(node: &Node) -> impl Iterator<Item = usize> + use<> {
    let declared = if node.kind == node.plain_kind() { node.kind.def().inputs } else { &[] };
    let count = node.inputs.len();
    declared
        .iter()
        .enumerate()
        .filter(move |(position, arg)| arg.is_ref && *position < count)
        .map(|(position, _)| position)
}

/// Whether a node's outputs share the buffer of its first input, so that they see later updates.
fn passes_reference_on(graph: &Graph, node: &Node, input: Port) -> bool {
    match node.plain_kind() {
        Kind::Identity => graph.ty(input).is_ref(),
        Kind::Enter => node.attr("is_constant").and_then(Attr::as_bool) == Some(true),
        Kind::Switch => true,
        Kind::Merge | Kind::Exit | Kind::NextIteration => false,
        _ => node.outputs.first().is_some_and(|ty| ty.is_ref()),
    }
}

/// The op that does the same to a resource. One that gave its reference back is followed by a copy of the handle.
fn on_resources<'s>(graph: &mut Graph<'s>, mut node: Node<'s>) -> Result<Node<'s>> {
    let Some(kind) = node.kind.on_resources() else {
        bail!(node, "works only on reference variables"; "save the model with resource variables");
    };
    node.attrs.retain(|(name, _)| {
        *name == names::DEVICE
            || name.as_str().starts_with('_')
            || kind.def().attr(name.as_str()).is_some_and(|attr| !attr.derived)
    });
    node.kind = kind;
    if !kind.def().outputs.is_empty() {
        return Ok(node);
    }
    let mut copy =
        Node { attrs: node.placement(), ..Node::new(Kind::Identity, node.loc, &node.inputs[..1], &node.outputs) };
    copy.controls.push(graph.add(Node { outputs: Few::new(), ..node }));
    Ok(copy)
}
