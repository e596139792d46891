//! A model's entry points: the signatures that it states, or else its placeholders and its ends.

use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::{NodeDef, SignatureDef, TensorInfo, TensorProto, tensor_info};
use tf_dialect::prelude::*;

use super::Model;
use crate::choices;
use crate::import::{Library, TensorName};
use crate::values::{read_dtype, read_shape, stated};

const DEFAULT_SIGNATURE: &str = "serving_default";
/// Up to this version, a placeholder without dimensions has an unknown shape.
const LAST_PRODUCER_WITHOUT_SCALAR_SHAPES: i32 = 21;

pub struct Signature {
    /// `None` for the placeholders and ends of a graph with no signatures.
    pub key: Option<String>,
    pub inputs: Vec<Endpoint>,
    pub outputs: Vec<Endpoint>,
    /// Nodes that are run for their effects.
    pub targets: Vec<String>,
}

/// An input or an output.
#[derive(Clone)]
pub struct Endpoint {
    /// What users call it.
    pub name: String,
    /// Its name in the graph.
    pub tensor: String,
    pub ty: Type,
    /// The value of an input that need not be given.
    pub default: Option<TensorProto>,
}

impl Model {
    /// Every signature, in order of key.
    pub fn signatures(&self) -> Result<Vec<Signature>> {
        if self.keys().next().is_none() {
            return Ok(vec![self.whole_graph()]);
        }
        self.keys().map(|key| stated_signature(key, &self.meta.signature_def[key])).collect()
    }

    /// The signature with a key, or else `serving_default` or the only one.
    pub fn signature(&self, key: Option<&str>) -> Result<Signature> {
        let keys: Vec<&str> = self.keys().collect();
        let wanted = match (key, &keys[..]) {
            (None, []) => return Ok(self.whole_graph()),
            (Some(key), _) | (None, &[key]) => key,
            _ => DEFAULT_SIGNATURE,
        };
        if keys.contains(&wanted) {
            return stated_signature(wanted, &self.meta.signature_def[wanted]);
        }
        Err(Error::new(format_args!("the model has no signature '{wanted}'")).help(match keys.is_empty() {
            true => "it has none at all: leave out --signature, and name tensors with --input and --output".to_owned(),
            false => format!("choose one with --signature: {}", choices(wanted, keys)),
        }))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.meta.signature_def.keys().map(String::as_str).filter(|key| !key.starts_with("__saved_model_"))
    }

    fn whole_graph(&self) -> Signature {
        let (nodes, library) = (&self.graph.node, Library::new(self));
        let by_name: Map<&str, &NodeDef> = nodes.iter().map(|node| (&*node.name, node)).collect();
        let source = |input: &str| by_name.get(TensorName::parse(input).node).copied();
        let used: Set<&str> =
            nodes.iter().flat_map(|node| &node.input).map(|input| TensorName::parse(input).node).collect();
        let endpoint = |node: &NodeDef, index: usize, ty| {
            let tensor = format!("{}:{index}", node.name);
            Endpoint { name: tensor.clone(), tensor, ty, default: None }
        };
        let is_saver = |node: &NodeDef| {
            let scope = node.name.split('/').next().unwrap_or_default();
            node.name.contains('/') && ["save", "init", "report_uninitialized_variables"].contains(&stem(scope))
        };
        let mut signature = Signature { key: None, inputs: Vec::new(), outputs: Vec::new(), targets: Vec::new() };
        let mut loop_results = Vec::new();
        for node in nodes.iter().filter(|node| !is_saver(node)) {
            if is_placeholder(node) {
                signature.inputs.extend(placeholder_type(node, self.producer()).map(|ty| endpoint(node, 0, ty)));
            } else if !used.contains(&*node.name) && !is_bookkeeping(node, source) {
                let types = library.output_types(node).unwrap_or_else(|_| vec![DType::F32.unranked()]);
                let list = if node.op == "Exit" { &mut loop_results } else { &mut signature.outputs };
                let data = types.iter().enumerate().take(if node.op == "Merge" { 1 } else { types.len() });
                list.extend(data.filter(|(_, ty)| is_data(**ty)).map(|(index, &ty)| endpoint(node, index, ty)));
                signature.targets.extend(types.is_empty().then(|| node.name.clone()));
            }
        }
        // A loop has an exit for each of its variables, wanted or not.
        if signature.outputs.is_empty() {
            signature.outputs = loop_results;
        }
        if !signature.outputs.is_empty() {
            signature.targets.clear();
        }
        signature
    }
}

fn is_placeholder(node: &NodeDef) -> bool {
    matches!(&*node.op, "Placeholder" | "PlaceholderV2")
}

fn is_data(ty: Type) -> bool {
    !matches!(ty.dtype(), DType::String | DType::Resource | DType::Variant)
}

/// A name less the `_1` that made it unique.
fn stem(name: &str) -> &str {
    name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(stem, _)| stem)
}

/// Whether a node that nothing uses is one that TensorFlow adds by itself.
fn is_bookkeeping<'a>(node: &NodeDef, source: impl Fn(&str) -> Option<&'a NodeDef>) -> bool {
    let copies =
        |ops: &[&str]| node.input.first().and_then(|input| source(input)).is_some_and(|from| ops.contains(&&*from.op));
    match &*node.op {
        "Identity" => {
            copies(&["Switch", "RefSwitch", "Variable", "VariableV2"])
                || node.name.ends_with("/read")
                || node.name.ends_with("/pred_id")
        }
        "NoOp" => node.input.is_empty() || stem(&node.name) == "init",
        "Assign" | "AssignVariableOp" => stem(&node.name).ends_with("/Assign"),
        "ReadVariableOp" => node.name.ends_with("/Read/ReadVariableOp"),
        op => matches!(
            op,
            "Const"
                | "Switch"
                | "Variable"
                | "VariableV2"
                | "VarIsInitializedOp"
                | "IsVariableInitialized"
                | "PlaceholderWithDefault"
        ),
    }
}

/// The type that a placeholder declares.
pub fn placeholder_type(node: &NodeDef, producer: i32) -> Option<Type> {
    let Proto::Type(dtype) = stated(node, "dtype")? else { return None };
    let shape = if let Some(Proto::Shape(shape)) = stated(node, "shape") { read_shape(shape).ok()? } else { None };
    let old = producer <= LAST_PRODUCER_WITHOUT_SCALAR_SHAPES && node.op == "Placeholder";
    Some(Type::tensor(shape.as_deref().filter(|shape| !(old && shape.is_empty())), read_dtype(*dtype).ok()?.ty()))
}

fn stated_signature(key: &str, def: &SignatureDef) -> Result<Signature> {
    let [mut inputs, outputs] = [&def.inputs, &def.outputs].map(|infos| {
        let mut endpoints = Vec::new();
        infos.iter().try_for_each(|(name, info)| flatten(name.clone(), info, &mut endpoints))?;
        endpoints.sort_by_cached_key(|endpoint| natural_order(&endpoint.name));
        Ok(endpoints)
    });
    inputs.iter_mut().flatten().for_each(|input| input.default = def.defaults.get(&input.name).cloned());
    let invalid = |fault: String| Error::new(format_args!("a tensor of the signature '{key}' {fault}"));
    let (inputs, outputs) = (inputs.map_err(invalid)?, outputs.map_err(invalid)?);
    Ok(Signature { key: Some(key.to_owned()), inputs, outputs, targets: Vec::new() })
}

/// Adds an endpoint for a tensor, or one for each part of a sparse or ragged one.
fn flatten(name: String, info: &TensorInfo, endpoints: &mut Vec<Endpoint>) -> Result<(), String> {
    let mut add =
        |name, tensor: &String, ty| endpoints.push(Endpoint { name, tensor: tensor.clone(), ty, default: None });
    let shape = info.tensor_shape.as_ref().map(read_shape).transpose()?.flatten();
    match &info.encoding {
        // A signature may name an op, which has no type.
        Some(tensor_info::Encoding::Name(node)) if info.dtype == 0 => add(name, node, Type::none()),
        Some(tensor_info::Encoding::Name(tensor)) => {
            add(name, tensor, Type::tensor(shape.as_deref(), read_dtype(info.dtype)?.ty()))
        }
        Some(tensor_info::Encoding::CooSparse(sparse)) => {
            let rank = shape.map_or(DYNAMIC, |shape| shape.len() as i64);
            add(format!("{name}/indices"), &sparse.indices_tensor_name, DType::I64.tensor(&[DYNAMIC, rank]));
            add(format!("{name}/values"), &sparse.values_tensor_name, read_dtype(info.dtype)?.tensor(&[DYNAMIC]));
            add(format!("{name}/dense_shape"), &sparse.dense_shape_tensor_name, DType::I64.tensor(&[rank]));
        }
        Some(tensor_info::Encoding::CompositeTensor(composite)) => {
            for (index, part) in composite.components.iter().enumerate() {
                flatten(format!("{name}/{index}"), part, endpoints)?;
            }
        }
        None => return Err("has no name".to_owned()),
    }
    Ok(())
}

/// A key that sorts names alphabetically, but `output_2` before `output_10`.
pub fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
}
