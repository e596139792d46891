//! The nodes that users feed, fetch and run. They are named first, so that they get the names that the program states.

use tf_dialect::prelude::*;
use tf_dialect::{entry, names as attr_names};

use super::names::Names;
use crate::import::TensorName;

/// Where to find the parts of a program in its GraphDef.
#[derive(Default)]
pub struct NodeNames {
    /// The tensor of each input that could not have its own name.
    pub renamed_inputs: IndexMap<String, String>,
    /// The same for outputs and targets.
    pub renamed_outputs: IndexMap<String, String>,
    /// The node to run once before any other.
    pub initializer: Option<String>,
    /// For each of the initializer's parameters, the tensor that takes the path of its asset.
    pub assets: Vec<String>,
}

/// The nodes for one function's parameters, results and targets.
pub struct Interface {
    /// What the function calls its parameters.
    pub input_names: Vec<String>,
    output_names: Vec<String>,
    pub inputs: Vec<String>,
    /// Each node, with the position of the result that each of its outputs gives.
    pub outputs: Vec<(String, Vec<Option<usize>>)>,
    pub targets: Vec<String>,
}

impl Interface {
    pub fn of(func: Func, names: &mut Names) -> Interface {
        let (input_names, output_names) = (entry::input_names(func), entry::output_names(func));
        let outputs = group_by_node(&output_names);
        let mut targets = stated_targets(func);
        if targets.is_empty() && outputs.is_empty() {
            targets.push("run");
        }
        let inputs = input_names.iter().map(|name| name.strip_suffix(":0").unwrap_or(name));
        // Where a signature has one name for both, the output keeps it: fetching the input instead would give a wrong
        // value with no error. A graph's tensor that is both is one and the same, and must stay the placeholder.
        let fed: Set<&str> = input_names.iter().filter_map(|name| name.strip_suffix(":0")).collect();
        let (others, passed_on): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|(node, _)| !fed.contains(node));
        let wanted = others.iter().map(|&(node, _)| node).chain(targets.iter().copied()).chain(inputs);
        let mut given = names.unique_all(wanted.chain(passed_on.iter().map(|&(node, _)| node)).collect()).into_iter();
        let mut outputs: Vec<_> = others.into_iter().zip(&mut given).map(|((_, ports), name)| (name, ports)).collect();
        let targets = given.by_ref().take(targets.len()).collect();
        let inputs = given.by_ref().take(input_names.len()).collect();
        outputs.extend(given.zip(passed_on).map(|(name, (_, ports))| (name, ports)));
        Interface { input_names, output_names, inputs, outputs, targets }
    }

    /// Lists what did not get its own name, and warns of the names that lead to something else.
    pub fn renamed(&self, func: Func) -> NodeNames {
        let is_same = |name: &str, node: &str, index| {
            (name == node && index == 0) || TensorName::parse(name) == TensorName { index, ..TensorName::parse(node) }
        };
        let mut found = NodeNames::default();
        for (name, node) in self.input_names.iter().zip(&self.inputs).filter(|(name, node)| !is_same(name, node, 0)) {
            found.renamed_inputs.insert(name.clone(), format!("{node}:0"));
        }
        for (node, ports) in &self.outputs {
            for (index, &port) in ports.iter().enumerate() {
                let Some(position) = port else { continue };
                let name = &self.output_names[position];
                if !is_same(name, node, index) {
                    found.renamed_outputs.insert(name.clone(), format!("{node}:{index}"));
                }
            }
        }
        for (name, node) in stated_targets(func).into_iter().zip(&self.targets).filter(|(name, node)| name != node) {
            found.renamed_outputs.insert(name.to_owned(), node.clone());
        }

        let output_nodes: Set<&str> = self.outputs.iter().map(|(node, _)| node.as_str()).collect();
        for (role, renamed) in [("input", &found.renamed_inputs), ("output", &found.renamed_outputs)] {
            for (name, tensor) in renamed.iter().filter(|(name, _)| output_nodes.contains(name.as_str())) {
                Loc::unknown().warn(format_args!(
                    "in the GraphDef the {role} '{name}' is '{tensor}', since an output has its name"
                ));
            }
        }
        found
    }
}

fn stated_targets(func: Func<'_>) -> Vec<&str> {
    let stated =
        func.attr(attr_names::ENTRY_FUNCTION).and_then(|entry| entry.get(tf_dialect::names::ENTRY_TARGETS)?.as_str());
    stated.unwrap_or_default().split_terminator(',').collect()
}

/// The results `best:0` and `best:1` are the outputs of one node.
fn group_by_node(output_names: &[String]) -> Vec<(&str, Vec<Option<usize>>)> {
    const MOST_OUTPUTS: usize = 1 << 12;
    let mut nodes: Vec<(&str, Vec<Option<usize>>)> = Vec::new();
    let mut first_of_name: Map<&str, usize> = Map::default();
    for (position, name) in output_names.iter().enumerate() {
        let tensor = TensorName::parse(name);
        let is_port = tensor.group.is_empty() && tensor.index < MOST_OUTPUTS;
        let (node, index) = if is_port { (tensor.node, tensor.index) } else { (&**name, 0) };
        let mut at = *first_of_name.entry(node).or_insert(nodes.len());
        // A signature may have both `best` and `best:0`.
        let is_free = nodes.get(at).is_some_and(|(_, ports)| !matches!(ports.get(index), Some(Some(_))));
        if !is_free {
            at = nodes.len();
            nodes.push((node, Vec::new()));
        }
        let (_, ports) = &mut nodes[at];
        ports.resize(ports.len().max(index + 1), None);
        ports[index] = Some(position);
    }
    nodes
}
