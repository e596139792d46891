//! Prunes a list of `NodeDef`s to what some outputs need, and resolves the names of their inputs.

use proto::tensorflow::NodeDef;
use tf_dialect::limits;
use tf_dialect::prelude::*;

use super::Library;
use super::graph::{Graph, Node, NodeId, Port};
use super::node::{Converted, convert};
use crate::choices;
use crate::model::{holds_place, noted_type, with_noted_rank};
use crate::values::stated_text;

/// `node`, `node:1`, `^node`, or in a function `node:output:1`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorName<'a> {
    pub node: &'a str,
    /// The output, or list of outputs, that the index counts within; empty for all.
    pub group: &'a str,
    pub index: usize,
    pub is_control: bool,
}

impl<'a> TensorName<'a> {
    pub fn parse(text: &'a str) -> TensorName<'a> {
        let (text, is_control) = text.strip_prefix('^').map_or((text, false), |node| (node, true));
        let (node, rest) = text.split_once(':').unwrap_or((text, "0"));
        let (group, index) = match rest.split_once(':') {
            Some((group, index)) => (group, index.parse().unwrap_or(usize::MAX)),
            None => rest.parse().map_or((rest, 0), |index| ("", index)),
        };
        TensorName { node, group, index, is_control }
    }
}

/// The nodes of the graph or of one function.
pub struct Body<'a, 's> {
    pub cx: Context<'s>,
    pub defs: &'a [NodeDef],
    /// Empty, or the place of each node in a text.
    positions: &'a [ir::Position],
    /// The line of Python that made each node, by its name.
    pub python_lines: Option<&'a Map<String, ir::Position>>,
    by_name: Map<&'a str, usize>,
    /// The tensors that are parameters, in order.
    pub fed: IndexMap<TensorName<'a>, Type<'s>>,
}

impl<'a, 's> Body<'a, 's> {
    pub fn new(cx: Context<'s>, defs: &'a [NodeDef], positions: &'a [ir::Position]) -> Result<Body<'a, 's>> {
        let mut body =
            Body { cx, defs, positions, python_lines: None, by_name: Map::default(), fed: IndexMap::default() };
        body.by_name.reserve(defs.len());
        for (index, def) in defs.iter().enumerate() {
            let unique = body.by_name.insert(&def.name, index).is_none();
            ensure!(unique, body.loc(index), "an earlier node has the same name"; "rename one of them");
        }
        Ok(body)
    }

    pub fn loc(&self, index: usize) -> Loc<'s> {
        let (cx, name) = (self.cx, &self.defs[index].name);
        let in_text = self.positions.get(index).map_or_else(Loc::unknown, |position| Loc::at(cx, position));
        match self.python_lines.and_then(|lines| lines.get(name)) {
            Some(line) => Loc::named(cx, name, Loc::at(cx, line)).read_at(cx, in_text),
            None => Loc::named(cx, name, in_text),
        }
    }

    pub fn find(&self, node: &str) -> Option<usize> {
        self.by_name.get(node).copied()
    }

    /// Which nodes the roots need, short of the fed tensors. A TPU cluster also needs the nodes that describe it.
    pub fn needed(&self, roots: &[TensorName<'a>]) -> Result<Vec<bool>> {
        let mut needed = vec![false; self.defs.len()];
        let mut describing: Map<&str, Few<usize>> = Map::default();
        for (index, def) in self.defs.iter().enumerate() {
            if let Some(cluster) = self.described_cluster(def) {
                describing.entry(cluster).or_default().push(index);
            }
        }
        let mut pending = Vec::new();
        for &root in roots {
            pending.extend(self.source(root, None)?);
        }
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut needed[index], true) {
                for input in &self.defs[index].input {
                    pending.extend(self.source(TensorName::parse(input), Some(index))?);
                }
                if !describing.is_empty() {
                    pending.extend(describing.remove(cluster_of(&self.defs[index])).unwrap_or_default());
                }
            }
        }
        Ok(needed)
    }

    /// The node that must run to give `name`; `None` if it is fed.
    fn source(&self, name: TensorName<'a>, user: Option<usize>) -> Result<Option<usize>> {
        let found = self.find(name.node);
        let only_holds_place = found
            .map(|index| &self.defs[index])
            .is_none_or(|def| holds_place(def) || def.op == "PlaceholderWithDefault");
        if self.fed.contains_key(&TensorName { is_control: name.is_control && !only_holds_place, ..name }) {
            return Ok(None);
        }
        let at = user.map_or_else(Loc::unknown, |user| self.loc(user));
        ensure!(found.is_some(), at, "there is no node '{}' to take an input from", name.node;
            "the nodes are: {}", choices(name.node, self.defs.iter().map(|def| &*def.name)));
        Ok(found)
    }

    /// The graph that the roots need. A root that is a control is a target, and any other a result.
    pub fn link(&self, library: &Library<'a, 's>, roots: &[TensorName<'a>]) -> Result<Graph<'s>> {
        let cx = self.cx;
        let needed = self.needed(roots)?;
        let nodes = self.fed.iter().map(|(name, &ty)| self.parameter(name, ty)).collect();
        let has_cluster = self.defs.iter().any(|def| def.op == "TPUReplicateMetadata");
        let mut graph = Graph { nodes, num_parameters: self.fed.len(), ..Graph::default() };
        let (mut linker, mut outputs) = (Linker { body: self, nodes: vec![None; self.defs.len()] }, 0);
        for index in (0..self.defs.len()).filter(|&index| needed[index]) {
            let Converted { mut node, num_inputs, output_groups } =
                convert(cx, &self.defs[index], self.loc(index), library, &mut graph.callees)?;
            let def = &self.defs[index];
            // What runs on a device has its shapes inferred afresh, so that no stale note can change its program.
            let runs_on_host = !phase2_lowering::has_rule(node.kind) || (has_cluster && cluster_of(def).is_empty());
            if runs_on_host || (node.kind == Kind::ReadVariableOp && library.captures_variables) {
                for (port, ty) in node.outputs.iter_mut().enumerate() {
                    *ty = noted_type(def, port, *ty);
                }
            } else if library.takes_noted_ranks {
                for (port, ty) in node.outputs.iter_mut().enumerate() {
                    *ty = with_noted_rank(def, port, *ty);
                }
            }
            let given = self.defs[index].input.iter().filter(|input| !input.starts_with('^')).count();
            ensure!(
                num_inputs.is_none_or(|wanted| wanted == given),
                node,
                "has {given} inputs, but takes {}",
                num_inputs.unwrap_or_default()
            );
            outputs += node.outputs.len().saturating_sub(1);
            ensure!(
                outputs <= limits::IMPLIED_RESULTS,
                node,
                "brings the graph to over {} tensors, which is the limit",
                limits::IMPLIED_RESULTS
            );
            linker.nodes[index] = Some((graph.add(node), output_groups));
            if self.described_cluster(def).is_some() {
                graph.descriptions.push(graph.nodes.len() - 1);
            }
        }
        for (index, def) in self.defs.iter().enumerate() {
            let Some((id, _)) = linker.nodes[index] else { continue };
            let (inputs, controls) =
                linker.resolve(def.input.iter().map(|input| TensorName::parse(input)), graph.nodes[id].loc)?;
            (graph.nodes[id].inputs, graph.nodes[id].controls) = (inputs, controls);
        }
        let (results, targets) = linker.resolve(roots.iter().copied(), Loc::unknown())?;
        graph.results = results.into_vec();
        graph.targets = targets.into_vec();
        split_quantized_constants(&mut graph);
        mark_custom_ops_without_effects(cx, &mut graph);
        Ok(graph)
    }

    /// The cluster whose settings, status or result a node is. A cluster keeps all its results, as in TensorFlow.
    fn described_cluster(&self, def: &'a NodeDef) -> Option<&'a str> {
        let marked = match &*def.op {
            "TPUReplicateMetadata" | "TPUCompilationResult" => def,
            "TPUReplicatedOutput" => &self.defs[self.find(TensorName::parse(def.input.first()?).node)?],
            _ => return None,
        };
        let cluster = cluster_of(marked);
        if cluster.is_empty() { None } else { Some(cluster) }
    }

    /// The node for a fed tensor, on the device of the placeholder that it stands for.
    fn parameter(&self, name: &TensorName, ty: Type<'s>) -> Node<'s> {
        let cx = ty.cx();
        let mut node = Node::new(Kind::_Arg, Loc::node(cx, name.node), &[], &[ty]);
        if let Some(def) = self.find(name.node).map(|index| &self.defs[index]).filter(|def| holds_place(def)) {
            let composite = stated_text(def, names::COMPOSITE_DEVICE);
            let device = if composite.is_empty() { &def.device } else { composite };
            if !device.is_empty() {
                node.attrs.push((ir::Name::new(cx, names::ARG_DEVICE), Attr::of(cx, device)));
            }
        }
        node
    }
}

fn cluster_of(def: &NodeDef) -> &str {
    let names = [names::TPU_REPLICATE, names::REPLICATION_INFO, names::COMPILATION_STATUS];
    names.into_iter().map(|name| stated_text(def, name)).find(|cluster| !cluster.is_empty()).unwrap_or_default()
}

type OutputGroups<'a> = Few<(&'a str, usize)>;

struct Linker<'a, 'b, 's> {
    body: &'b Body<'a, 's>,
    /// For each needed `NodeDef`, its node.
    nodes: Vec<Option<(NodeId, OutputGroups<'a>)>>,
}

impl<'a> Linker<'a, '_, '_> {
    fn resolve(&self, names: impl Iterator<Item = TensorName<'a>>, at: Loc) -> Result<(Few<Port>, Few<NodeId>)> {
        let (mut ports, mut controls) = (Few::new(), Few::new());
        for name in names {
            let node = self.body.find(name.node).and_then(|index| self.nodes[index].as_ref().map(|node| (index, node)));
            if name.is_control {
                controls.extend(node.map(|(_, &(id, _))| id));
            } else if let Some(parameter) = self.body.fed.get_index_of(&name) {
                ports.push(Port::first_of(parameter));
            } else {
                let (def, (node, groups)) = node.expect("what is not fed is needed");
                let is_custom = groups.is_empty() && Kind::from_graph_name(&self.body.defs[def].op) == Kind::Unknown;
                let index = if is_custom { Some(0) } else { output_index(groups, name) };
                let Some(index) = index else {
                    let count = count_outputs(groups);
                    let within =
                        if name.group.is_empty() { String::new() } else { format!(" within '{}'", name.group) };
                    bail!(
                        at,
                        "the node '{}' has {count} outputs, and none is numbered {}{within}",
                        name.node,
                        name.index
                    )
                };
                ports.push(Port { node: *node, index });
            }
        }
        Ok((ports, controls))
    }
}

fn output_index(groups: &[(&str, usize)], name: TensorName) -> Option<usize> {
    if name.group.is_empty() {
        return if name.index < count_outputs(groups) { Some(name.index) } else { None };
    }
    let position = groups.iter().position(|&(group, _)| group == name.group)?;
    let (_, size) = groups[position];
    if name.index < size { Some(count_outputs(&groups[..position]) + name.index) } else { None }
}

fn count_outputs(groups: &[(&str, usize)]) -> usize {
    groups.iter().map(|&(_, size)| size).sum()
}

/// MLIR has no constants of quantized types, so each becomes a Bitcast of its integers.
fn split_quantized_constants(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        if node.kind == Kind::Const && node.outputs[0].dtype().is_quantized() {
            let (ty, loc, attrs) = (node.outputs[0], node.loc, node.placement());
            let integers =
                graph.add(Node { outputs: [ty.with_dtype(ty.dtype().storage())][..].into(), ..node.clone() });
            graph.nodes[id] = Node { attrs, ..Node::new(Kind::Bitcast, loc, &[Port::first_of(integers)], &[ty]) };
        }
    }
}

/// A custom op that nothing waits for is there only for its results.
fn mark_custom_ops_without_effects<'s>(cx: Context<'s>, graph: &mut Graph<'s>) {
    if graph.nodes.iter().any(|node| node.kind == Kind::Unknown) {
        let awaited: Set<NodeId> =
            graph.nodes.iter().flat_map(|node| &node.controls).chain(&graph.targets).copied().collect();
        let is_open = |node: &Node| node.kind == Kind::Unknown && node.attr("is_stateless").is_none();
        for (id, node) in graph.nodes.iter_mut().enumerate().filter(|(_, node)| is_open(node)) {
            node.attrs.push((ir::Name::new(cx, "is_stateless"), Attr::of(cx, !awaited.contains(&id))));
        }
    }
}
