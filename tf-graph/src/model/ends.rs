//! The inputs and outputs of a graph that states no signature.
//!
//! TensorFlow writes three kinds of such graphs:
//!
//! | Kind | Inputs | Outputs | Also runs |
//! |---|---|---|---|
//! | a function, as the runtime dumps it | `_Arg` nodes | `_Retval` nodes | every op with effects |
//! | a traced `tf.function` | placeholders | the `Identity` nodes that end it | every op with effects |
//! | a session's graph | placeholders | the tensors that nothing uses | the ends with effects |
//!
//! A session's graph also holds what runs once, such as initializers and savers, and that is left out.

use proto::tensorflow::NodeDef;
use proto::tensorflow::attr_value::Value as Proto;
use tf_dialect::prelude::*;
use tf_dialect::table::{Access, State};

use super::{Endpoint, Model, Signature, holds_place, is_placeholder, placeholder_type};
use crate::import::{Library, TensorName};
use crate::values::{read_dtype, stated};

/// The signature that a model's graph implies.
pub fn implied_signature<'s>(cx: Context<'s>, model: &Model) -> Signature<'s> {
    let graph = Graph::new(cx, model);
    let has_interface = graph.nodes.iter().any(|node| is_argument(node) || is_result(node));
    if has_interface {
        graph.dumped_function()
    } else if graph.is_traced_function() {
        graph.traced_function()
    } else {
        graph.session()
    }
}

struct Graph<'a, 's> {
    model: &'a Model,
    library: Library<'a, 's>,
    nodes: &'a [NodeDef],
    /// For each node, those that it takes inputs from or waits for.
    sources: Vec<Few<usize>>,
    users: Vec<Few<usize>>,
}

impl<'a, 's> Graph<'a, 's> {
    fn new(cx: Context<'s>, model: &'a Model) -> Graph<'a, 's> {
        let nodes = &model.graph.node[..];
        let by_name: Map<&str, usize> = nodes.iter().enumerate().map(|(index, node)| (&*node.name, index)).collect();
        let source = |input: &String| by_name.get(TensorName::parse(input).node).copied();
        let sources: Vec<Few<usize>> =
            nodes.iter().map(|node| node.input.iter().filter_map(source).collect()).collect();
        let mut users = vec![Few::new(); nodes.len()];
        for (user, sources) in sources.iter().enumerate() {
            for &source in sources {
                users[source].push(user);
            }
        }
        Graph { model, library: Library::new(cx, model), nodes, sources, users }
    }

    fn dumped_function(&self) -> Signature<'s> {
        let in_order = |wanted: fn(&NodeDef) -> bool| {
            let mut found: Vec<usize> = (0..self.nodes.len()).filter(|&index| wanted(&self.nodes[index])).collect();
            found.sort_by_key(|&index| match stated(&self.nodes[index], "index") {
                Some(&Proto::I(position)) => position,
                _ => 0,
            });
            found
        };
        let mut signature = Signature { is_stated: true, ..Signature::default() };
        for node in in_order(is_argument).into_iter().map(|index| &self.nodes[index]) {
            if let Some(ty) = placeholder_type(self.library.cx, node, self.model.producer()) {
                signature.inputs.push(Endpoint::new(&node.name, &node.name, ty));
            }
        }
        let results = in_order(is_result);
        for node in results.iter().map(|&index| &self.nodes[index]) {
            let dtype = match stated(node, "T") {
                Some(&Proto::Type(number)) => read_dtype(number).unwrap_or(DType::Invalid),
                _ => DType::Invalid,
            };
            let tensor = node.input.first().unwrap_or(&node.name);
            signature.outputs.push(Endpoint::new(&node.name, tensor, dtype.unranked(self.library.cx)));
        }
        let returned = results.iter().filter_map(|&index| self.sources[index].first().copied());
        signature.targets = self.effects_beside(returned);
        signature
    }

    /// Tracing names each argument, and ends with the copies that it returns or with an op that has effects.
    fn is_traced_function(&self) -> bool {
        let is_traced_input = |node: &NodeDef| {
            let is_handle = stated(node, "dtype") == Some(&Proto::Type(DType::Resource as i32));
            is_placeholder(node) && (is_handle || node.attr.contains_key("_user_specified_name"))
        };
        if !self.nodes.iter().any(is_traced_input) {
            return false;
        }
        let last = self.nodes.iter().rfind(|node| !matches!(&*node.op, "NoOp" | "ReadVariableOp"));
        last.is_some_and(is_returned_copy) || self.nodes.iter().any(|node| self.has_effects(node))
    }

    fn traced_function(&self) -> Signature<'s> {
        let mut signature = Signature { inputs: self.placeholders(), ..Signature::default() };
        let returned = self.returned_copies();
        for &index in &returned {
            signature.outputs.extend(self.tensors(index));
        }
        signature.targets = self.effects_beside(returned.into_iter());
        signature
    }

    fn returned_copies(&self) -> Vec<usize> {
        self.ends().filter(|&index| is_returned_copy(&self.nodes[index])).collect()
    }

    /// The names of the nodes that must run so that all effects happen, if the `computed` nodes run anyway.
    fn effects_beside(&self, computed: impl Iterator<Item = usize>) -> Vec<String> {
        let mut runs = vec![false; self.nodes.len()];
        mark_reached(&self.sources, computed, &mut runs);
        let mut targets = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if !runs[index] && self.has_effects(node) {
                targets.push(node.name.clone());
                mark_reached(&self.sources, [index].into_iter(), &mut runs);
            }
        }
        targets.reverse();
        targets
    }

    fn session(&self) -> Signature<'s> {
        let mut signature = Signature { inputs: self.placeholders(), ..Signature::default() };
        let depths = self.depths();
        let runs_once = self.runs_once();
        let mut follows_effect = vec![false; self.nodes.len()];
        let effects = (0..self.nodes.len()).filter(|&index| !runs_once[index] && self.has_effects(&self.nodes[index]));
        mark_reached(&self.users, effects, &mut follows_effect);

        let (mut loop_results, mut idle_groups) = (Vec::new(), Vec::new());
        for index in self.ends().filter(|&index| depths[index] == 0 && !runs_once[index] && !self.is_spare(index)) {
            let node = &self.nodes[index];
            let mut tensors = self.tensors(index);
            // Only a TPUReplicatedOutput takes a value out of a cluster.
            tensors.retain(|tensor| is_data(tensor.ty) && !is_in_cluster(node));
            let only_waits = matches!(&*node.op, "NoOp" | "Exit" | "Identity" | "Merge");
            if !tensors.is_empty() && node.op != "Exit" {
                signature.outputs.extend(tensors);
            } else if self.has_effects(node) || (only_waits && follows_effect[index] && !is_in_cluster(node)) {
                signature.targets.push(node.name.clone());
                loop_results.extend(tensors);
            } else if node.op == "NoOp" {
                idle_groups.push(node.name.clone());
            } else {
                loop_results.extend(tensors);
            }
        }
        // A loop has an exit for each of its variables, wanted or not.
        if signature.outputs.is_empty() {
            signature.targets.retain(|target| loop_results.iter().all(|exit| exit.tensor != format!("{target}:0")));
            signature.outputs = loop_results;
        }
        if signature.outputs.is_empty() && signature.targets.is_empty() {
            signature.targets = idle_groups;
        }
        signature
    }

    /// The nodes that nothing uses or waits for.
    fn ends(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&index| self.users[index].is_empty() && !holds_place(&self.nodes[index]))
    }

    fn placeholders(&self) -> Vec<Endpoint<'s>> {
        let inputs = self.nodes.iter().filter(|node| is_placeholder(node) && !is_in_setup_scope(node));
        let endpoint = |node: &NodeDef| {
            let tensor = format!("{}:0", node.name);
            Some(Endpoint::new(&tensor, &tensor, placeholder_type(self.library.cx, node, self.model.producer())?))
        };
        inputs.filter_map(endpoint).collect()
    }

    /// A node's outputs, less the one that tells which input a Merge took.
    fn tensors(&self, index: usize) -> Vec<Endpoint<'s>> {
        let node = &self.nodes[index];
        // What is wrong with the node is said when it is imported.
        let mut types = self.library.output_types(node).unwrap_or_else(|_| vec![DType::F32.unranked(self.library.cx)]);
        if node.op == "Merge" {
            types.truncate(1);
        }
        let endpoint = |(port, ty)| {
            let tensor = format!("{}:{port}", node.name);
            Endpoint::new(&tensor, &tensor, ty)
        };
        types.into_iter().enumerate().map(endpoint).collect()
    }

    /// Whether running a node may change what another op, or the world outside, sees.
    fn has_effects(&self, node: &NodeDef) -> bool {
        if let Some(function) = self.library.get(&node.op) {
            return function.signature.as_ref().is_some_and(|signature| signature.is_stateful);
        }
        let kind = Kind::from_graph_name(&node.op);
        let def = kind.def();
        let changes = |access: Access| access.intersects(Access::WRITE | Access::FREE);
        match kind {
            Kind::Unknown => true,
            Kind::TPUReplicateMetadata | Kind::TPUCompilationResult | Kind::Variable | Kind::VariableV2 => false,
            Kind::RefIdentity | Kind::RefSwitch | Kind::RefEnter | Kind::RefExit | Kind::RefMerge => false,
            Kind::RefNextIteration | Kind::IsVariableInitialized => false,
            _ if holds_place(node) || is_result(node) => false,
            _ if def.inputs.iter().any(|input| input.is_ref) => true,
            _ if kind.has(Traits::KNOWN_EFFECTS) && !kind.has(Traits::NAMES_FUNCTIONS) => {
                let changes_state =
                    |&(state, access): &(State, Access)| state != State::RandomGenerator && changes(access);
                def.inputs.iter().any(|input| changes(input.access)) || def.state.iter().any(changes_state)
            }
            _ => kind.has(Traits::STATEFUL),
        }
    }

    /// For each node, how many V1 branches and loops it is in.
    fn depths(&self) -> Vec<usize> {
        let op = |index: usize| self.nodes[index].op.as_str();
        let has_source =
            |index: usize, wanted: &[&str]| self.sources[index].iter().any(|&source| wanted.contains(&op(source)));
        let mut depths = vec![0usize; self.nodes.len()];
        for index in self.in_order() {
            let inner = self.sources[index].iter().map(|&source| depths[source]).max().unwrap_or(0);
            depths[index] = match op(index) {
                "Enter" | "RefEnter" => inner + 1,
                "Switch" | "RefSwitch" | "_SwitchN" if !has_source(index, &["LoopCond"]) => inner + 1,
                "Exit" | "RefExit" => inner.saturating_sub(1),
                "Merge" | "RefMerge" if !has_source(index, &["NextIteration", "RefNextIteration"]) => {
                    inner.saturating_sub(1)
                }
                _ => inner,
            };
        }
        depths
    }

    /// For each node, whether it sets the session up, or saves it, and so is no part of a step.
    fn runs_once(&self) -> Vec<bool> {
        let mut runs_once = vec![false; self.nodes.len()];
        for index in self.in_order() {
            let (node, sources) = (&self.nodes[index], &self.sources[index]);
            runs_once[index] = match &*node.op {
                _ if is_in_setup_scope(node) => true,
                "NoOp" => stem(&node.name) == "init" || sources.iter().all(|&source| runs_once[source]),
                "Assign" | "AssignVariableOp" => {
                    // Keras loads weights through a placeholder for each.
                    let is_loaded = sources.get(1).is_some_and(|&value| is_placeholder(&self.nodes[value]));
                    stem(&node.name).ends_with("/Assign") || is_loaded
                }
                // Reading back is how such an assignment gives its result.
                "ReadVariableOp" => sources.len() > 1 && sources[1..].iter().all(|&source| runs_once[source]),
                op => SETUP_OPS.contains(&op),
            };
        }
        runs_once
    }

    /// Whether a node that nothing uses is one that TensorFlow adds by itself, in case someone needs it.
    fn is_spare(&self, index: usize) -> bool {
        let node = &self.nodes[index];
        let source = self.sources[index].first().map_or("", |&source| &self.nodes[source].op);
        match &*node.op {
            "Identity" => {
                matches!(source, "Switch" | "RefSwitch" | "Variable" | "VariableV2")
                    || node.name.ends_with("/read")
                    || node.name.ends_with("/pred_id")
            }
            "ReadVariableOp" => node.name.ends_with("/Read/ReadVariableOp"),
            "Const" | "Switch" | "Variable" | "VariableV2" | "VarIsInitializedOp" | "IsVariableInitialized" => true,
            "PlaceholderWithDefault" | "QueueSize" | "QueueSizeV2" => true,
            _ => false,
        }
    }

    /// The nodes, each after its sources but for the edges that close loops. Those of a cycle are left out.
    fn in_order(&self) -> Vec<usize> {
        let closes_loop = |index: usize| matches!(&*self.nodes[index].op, "NextIteration" | "RefNextIteration");
        let count_waits = |sources: &Few<usize>| sources.iter().filter(|&&source| !closes_loop(source)).count();
        let mut waits: Vec<usize> = self.sources.iter().map(count_waits).collect();
        let mut order: Vec<usize> = (0..self.nodes.len()).filter(|&index| waits[index] == 0).collect();
        let mut done = 0;
        while let Some(&index) = order.get(done) {
            done += 1;
            if closes_loop(index) {
                continue;
            }
            for &user in &self.users[index] {
                waits[user] -= 1;
                if waits[user] == 0 {
                    order.push(user);
                }
            }
        }
        order
    }
}

/// The ops that start or stop a system, a table, an input pipeline or a summary writer.
const SETUP_OPS: [&str; 24] = [
    "CloseSummaryWriter",
    "ConfigureDistributedTPU",
    "ConfigureTPUEmbedding",
    "CreateSummaryDbWriter",
    "CreateSummaryFileWriter",
    "DestroyResourceOp",
    "InitializeTable",
    "InitializeTableFromDataset",
    "InitializeTableFromTextFile",
    "InitializeTableFromTextFileV2",
    "InitializeTableV2",
    "LookupTableImport",
    "LookupTableImportV2",
    "MakeIterator",
    "MergeV2Checkpoints",
    "MultiDeviceIteratorInit",
    "QueueClose",
    "QueueCloseV2",
    "Save",
    "SaveSlices",
    "SaveV2",
    "ShutdownDistributedTPU",
    "ShutdownTPUSystem",
    "IteratorToStringHandle",
];

/// Marks the nodes that `edges` lead to from `starts`, and stops at those that are marked already.
fn mark_reached(edges: &[Few<usize>], starts: impl Iterator<Item = usize>, marked: &mut [bool]) {
    let mut pending: Vec<usize> = starts.collect();
    while let Some(index) = pending.pop() {
        if !marked[index] {
            marked[index] = true;
            pending.extend(&edges[index]);
        }
    }
}

pub fn is_argument(node: &NodeDef) -> bool {
    matches!(&*node.op, "_Arg" | "_DeviceArg")
}

fn is_result(node: &NodeDef) -> bool {
    matches!(&*node.op, "_Retval" | "_DeviceRetval")
}

fn is_in_cluster(node: &NodeDef) -> bool {
    node.attr.contains_key(names::TPU_REPLICATE) || node.attr.contains_key(names::REPLICATION_INFO)
}

fn is_returned_copy(node: &NodeDef) -> bool {
    node.op == "Identity" && stem(&node.name) == "Identity" && !is_in_cluster(node)
}

fn is_in_setup_scope(node: &NodeDef) -> bool {
    let scopes = ["save", "init", "report_uninitialized_variables", "report_uninitialized_resources"];
    node.name.split_once('/').is_some_and(|(scope, _)| scopes.contains(&stem(scope)))
}

fn is_data(ty: Type) -> bool {
    !matches!(ty.dtype(), DType::String | DType::Resource | DType::Variant)
}

/// A name less the `_1` that made it unique.
fn stem(name: &str) -> &str {
    name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(stem, _)| stem)
}
