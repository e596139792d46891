//! The pieces of a TF1 model: for each signature, the nodes that can move from the graph into a function.
//!
//! Placeholders, state, large constants and the ops on references stay, and so does all that they need. Everything
//! else that the signature needs becomes one call, and its outputs become new nodes.

use ir::{IndexMap, IndexSet, Located, Map, Result, Set};
use proto::Message;
use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::{NodeDef, TensorInfo, VariableDef, collection_def, tensor_info};
use tf_dialect::prelude::{DType, Kind, Loc, Type, names};

use super::{Changes, Input, Piece, Replacement, Site, call_node, new_node, noted_shape};
use crate::export::Names;
use crate::import::{Body, TensorName};
use crate::model::holds_place;
use crate::values::{stated, write_list};
use crate::{Model, Signature};

/// A larger constant stays in the graph, where all signatures share it.
const LARGEST_MOVED_CONSTANT: usize = 4096;
/// Python needs these only to differentiate a branch or a loop, and fails if they name a node that is gone.
const CONTROL_FLOW_COLLECTIONS: [&str; 2] = ["cond_context", "while_context"];

pub fn pieces<'a>(mut graph: Body<'a, '_>, signatures: &'a [Signature]) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    for signature in signatures {
        let unknown = Type::none(graph.cx);
        graph.fed = signature.inputs.iter().map(|input| (TensorName::parse(&input.tensor), unknown)).collect();
        pieces.extend(piece(&graph, signature)?);
    }
    Ok(pieces)
}

fn piece<'a>(graph: &Body<'a, '_>, signature: &'a Signature) -> Result<Option<Piece>> {
    let key = signature.key.clone().unwrap_or_default();
    let root = |output: &'a crate::Endpoint| TensorName {
        is_control: !output.ty.is_tensor(),
        ..TensorName::parse(&output.tensor)
    };
    let roots: IndexSet<TensorName> = signature.outputs.iter().map(root).collect();
    let needed = graph.needed(&Vec::from_iter(roots.iter().copied()))?;
    let defs = |chosen: Vec<bool>| graph.defs.iter().zip(chosen).filter_map(|(def, is)| is.then_some(def));
    let anchors = defs(needed.clone()).filter(|def| must_stay(def));
    let stays = graph.needed(&anchors.map(|def| control(&def.name)).collect::<Vec<_>>())?;
    if let Some(def) = defs(stays.clone()).find(|def| enters_control_flow(def)) {
        Loc::node(graph.cx, &def.name).warn(format_args!(
            "the signature '{key}' stays as it is, since it uses a reference in a branch or a loop; \
            export the model with tf.compat.v1.enable_resource_variables()"
        ));
        return Ok(None);
    }
    let moves = |name: &TensorName| {
        !graph.fed.contains_key(name) && graph.find(name.node).is_some_and(|index| needed[index] && !stays[index])
    };

    let (mut nodes, mut inputs, mut awaited) = (Vec::new(), IndexMap::default(), IndexSet::default());
    for def in defs(needed.clone()).filter(|def| moves(&control(&def.name))) {
        let mut node = NodeDef { input: Vec::new(), ..def.clone() };
        for text in &def.input {
            let name = TensorName::parse(text);
            if name.is_control && !moves(&name) {
                awaited.extend(graph.find(name.node).filter(|&index| needed[index]).map(|_| text.clone()));
                continue;
            }
            if !moves(&name) {
                inputs.entry(name).or_insert_with(|| Input { name: text.clone(), source: text.clone() });
            }
            node.input.push(text.clone());
        }
        nodes.push(node);
    }
    let (targets, tensors): (Vec<_>, Vec<_>) = roots.into_iter().filter(moves).partition(|root| root.is_control);
    let shape = |root: &TensorName| Some(noted_shape(&graph.defs[graph.find(root.node)?], root.index));
    Ok((!nodes.is_empty()).then(|| Piece {
        signatures: vec![key],
        nodes,
        inputs: inputs.into_values().collect(),
        shapes: tensors.iter().filter_map(shape).collect(),
        outputs: tensors.iter().chain(&targets).map(spelled).collect(),
        site: Site::Graph(Vec::from_iter(awaited)),
    }))
}

fn control(node: &str) -> TensorName<'_> {
    TensorName { is_control: true, ..TensorName::parse(node) }
}

fn spelled(name: &TensorName) -> String {
    if name.is_control { format!("^{}", name.node) } else { format!("{}:{}", name.node, name.index) }
}

fn must_stay(node: &NodeDef) -> bool {
    let kind = Kind::from_graph_name(&node.op);
    let def = kind.def();
    let uses_reference = def.inputs.iter().chain(def.outputs).any(|arg| arg.is_ref);
    let is_resource = def.attr("shared_name").is_some() && def.inputs.is_empty();
    // The loader feeds the path of an asset in the place of a string.
    let is_shared_constant = matches!(stated(node, "value"), Some(Proto::Tensor(value))
        if value.dtype == DType::String as i32 || value.encoded_len() > LARGEST_MOVED_CONSTANT);
    holds_place(node) || uses_reference || is_resource || is_shared_constant && node.input.is_empty()
}

fn enters_control_flow(node: &NodeDef) -> bool {
    matches!(&*node.op, "Switch" | "RefSwitch" | "_SwitchN" | "Enter" | "RefEnter")
}

/// Adds each piece's call, leads its signature there, and drops the nodes that nothing needs any more.
pub fn replace<'a>(model: &'a Model, replacements: &'a [Replacement], changes: &mut Changes<'a>) {
    let in_graph = || replacements.iter().filter(|(piece, _)| matches!(piece.site, Site::Graph(_)));
    if in_graph().next().is_none() {
        return;
    }
    changes.dropped_nodes = unused_nodes(model, in_graph().map(|(piece, _)| piece));
    changes.dropped_collections = &CONTROL_FLOW_COLLECTIONS;
    let kept = model.graph.node.iter().filter(|node| !changes.dropped_nodes.contains(&*node.name));
    let mut taken = Names::default();
    taken.unique_all(kept.map(|node| &*node.name).collect());
    for replacement in in_graph() {
        let (piece, functions) = replacement;
        let Site::Graph(awaited) = &piece.site else { continue };
        let call = taken.unique(&format!("{}/compiled", piece.signatures[0]));
        let inputs = piece.inputs.iter().map(|input| input.source.clone()).chain(awaited.iter().cloned());
        changes.new_nodes.push(call_node(call.clone(), inputs.collect(), replacement));

        let types = functions.signature.output_arg.iter().map(|arg| arg.r#type);
        let mut tensors = types.zip(&piece.shapes).enumerate();
        let mut moved = Map::default();
        for output in piece.outputs.iter().map(|output| TensorName::parse(output)) {
            // Clients may fetch by a tensor's own name, so the first signature that gives it keeps that.
            let wanted =
                if output.index == 0 { output.node.to_owned() } else { format!("{}/{}", output.node, output.index) };
            let name = taken.unique(&wanted);
            let (node, text) = match tensors.next() {
                Some((index, (dtype, shape))) => {
                    let noted = write_list([Ok(Proto::Shape(shape.clone()))]).expect("a shape is no list");
                    let attrs = vec![("T", Proto::Type(dtype)), (names::OUTPUT_SHAPES, noted)];
                    (new_node(name.clone(), "Identity", vec![format!("{call}:{index}")], attrs), format!("{name}:0"))
                }
                None => (new_node(name.clone(), "NoOp", vec![format!("^{call}")], Vec::new()), name),
            };
            changes.new_nodes.push(node);
            moved.insert((output.node, output.index), text);
        }
        let key = &piece.signatures[0];
        let mut signature = model.meta.signature_def[key].clone();
        for tensor in signature.outputs.values_mut().flat_map(tensors_of) {
            let old = TensorName::parse(tensor);
            if let Some(new) = moved.get(&(old.node, old.index)).cloned() {
                *tensor = new;
            }
        }
        changes.signatures.insert(key, signature);
    }
}

fn tensors_of(info: &mut TensorInfo) -> Vec<&mut String> {
    match &mut info.encoding {
        Some(tensor_info::Encoding::Name(name)) => vec![name],
        Some(tensor_info::Encoding::CooSparse(parts)) => {
            vec![&mut parts.values_tensor_name, &mut parts.indices_tensor_name, &mut parts.dense_shape_tensor_name]
        }
        Some(tensor_info::Encoding::CompositeTensor(parts)) => {
            parts.components.iter_mut().flat_map(tensors_of).collect()
        }
        None => Vec::new(),
    }
}

/// The pieces' nodes and what follows from them, but for those that the rest of the model names or needs.
fn unused_nodes<'a>(model: &'a Model, pieces: impl Iterator<Item = &'a Piece> + Clone) -> Set<&'a str> {
    let (mut sources, mut users) = (Map::<&str, Vec<&str>>::default(), Map::<&str, Vec<&str>>::default());
    for node in &model.graph.node {
        let own = node.input.iter().map(|input| TensorName::parse(input).node).chain(colocated_with(node)).collect();
        sources.entry(&node.name).insert_entry(own).get().iter().for_each(|&source| {
            users.entry(source).or_default().push(&node.name);
        });
    }
    let moved = pieces.clone().flat_map(|piece| &piece.nodes).map(|node| &*node.name);
    let candidates = closure(&users, moved.collect());

    let mut named = named_outside_signatures(model);
    let replaced: Map<&str, &Piece> = pieces.map(|piece| (&*piece.signatures[0], piece)).collect();
    for (key, mut signature) in model.meta.signature_def.clone() {
        let piece = replaced.get(&*key);
        let moved: Set<&str> =
            piece.iter().flat_map(|piece| &piece.outputs).map(|output| TensorName::parse(output).node).collect();
        let outputs = signature.outputs.values_mut().flat_map(tensors_of);
        let outputs = outputs.filter(|tensor| !moved.contains(TensorName::parse(tensor).node));
        named.extend(signature.inputs.values_mut().flat_map(tensors_of).chain(outputs).map(|tensor| tensor.clone()));
    }
    for piece in replaced.values() {
        named.extend(piece.inputs.iter().map(|input| input.source.clone()));
        if let Site::Graph(awaited) = &piece.site {
            named.extend(awaited.iter().cloned());
        }
    }
    let named = named.iter().filter_map(|name| Some(*sources.get_key_value(TensorName::parse(name).node)?.0));
    let unrelated = sources.keys().copied().filter(|name| !candidates.contains(name));
    let needed = closure(&sources, named.chain(unrelated).collect());
    candidates.difference(&needed).copied().collect()
}

fn colocated_with(node: &NodeDef) -> impl Iterator<Item = &str> {
    let groups = if let Some(Proto::List(list)) = stated(node, names::COLOCATION) { &list.s[..] } else { &[] };
    groups.iter().filter_map(|group| std::str::from_utf8(group).ok()?.strip_prefix("loc:@"))
}

fn closure<'a>(edges: &Map<&'a str, Vec<&'a str>>, mut pending: Vec<&'a str>) -> Set<&'a str> {
    let mut found = Set::default();
    while let Some(name) = pending.pop() {
        if found.insert(name) {
            pending.extend(edges.get(name).into_iter().flatten());
        }
    }
    found
}

/// The nodes and tensors that the saver and the collections refer to.
fn named_outside_signatures(model: &Model) -> Vec<String> {
    let saver = model.meta.saver_def.clone().unwrap_or_default();
    let mut named = vec![saver.filename_tensor_name, saver.save_tensor_name, saver.restore_op_name];
    for (key, collection) in &model.meta.collection_def {
        match &collection.kind {
            Some(collection_def::Kind::NodeList(list)) => named.extend(list.value.iter().cloned()),
            Some(collection_def::Kind::BytesList(list)) if !CONTROL_FLOW_COLLECTIONS.contains(&key.as_str()) => {
                for def in list.value.iter().filter_map(|bytes| VariableDef::decode(&bytes[..]).ok()) {
                    named.extend([def.variable_name, def.initial_value_name, def.initializer_name, def.snapshot_name]);
                }
            }
            _ => {}
        }
    }
    named
}
