//! A model's entry points: the signatures that it states, or else its placeholders and its ends.

use proto::tensorflow::{SignatureDef, TensorInfo, TensorProto, tensor_info};
use tf_dialect::prelude::*;

use super::Model;
use super::ends::implied_signature;
use crate::choices;
use crate::values::{read_dtype, read_shape};

const DEFAULT_SIGNATURE: &str = "serving_default";

/// One way to run a model: what it is fed, and what is fetched.
#[derive(Default)]
pub struct Signature<'s> {
    /// `None` for the placeholders and ends of a graph with no signatures.
    pub key: Option<String>,
    /// Whether the file lists these inputs, so that they count even if no output needs them.
    pub is_stated: bool,
    /// The tensors to feed.
    pub inputs: Vec<Endpoint<'s>>,
    /// The tensors to fetch.
    pub outputs: Vec<Endpoint<'s>>,
    /// Nodes that are run for their effects.
    pub targets: Vec<String>,
}

/// An input or an output.
#[derive(Clone)]
pub struct Endpoint<'s> {
    /// What users call it.
    pub name: String,
    /// Its name in the graph.
    pub tensor: String,
    /// As the model states it, so its shape may be open.
    pub ty: Type<'s>,
    /// The value of an input that need not be given.
    pub default: Option<TensorProto>,
}

impl<'s> Endpoint<'s> {
    pub(super) fn new(name: &str, tensor: &str, ty: Type<'s>) -> Endpoint<'s> {
        Endpoint { name: name.to_owned(), tensor: tensor.to_owned(), ty, default: None }
    }
}

impl Model {
    /// Every signature, in order of key.
    pub fn signatures<'s>(&self, cx: Context<'s>) -> Result<Vec<Signature<'s>>> {
        if self.keys().next().is_none() {
            return Ok(vec![implied_signature(cx, self)]);
        }
        self.keys().map(|key| stated_signature(cx, key, &self.meta.signature_def[key])).collect()
    }

    /// The signature with a key, or else `serving_default` or the only one.
    pub fn signature<'s>(&self, cx: Context<'s>, key: Option<&str>) -> Result<Signature<'s>> {
        let keys: Vec<&str> = self.keys().collect();
        let wanted = match (key, &keys[..]) {
            (None, []) => return Ok(implied_signature(cx, self)),
            (Some(key), _) | (None, &[key]) => key,
            _ => DEFAULT_SIGNATURE,
        };
        if keys.contains(&wanted) {
            return stated_signature(cx, wanted, &self.meta.signature_def[wanted]);
        }
        Err(Error::new(format_args!("the model has no signature '{wanted}'")).help(match keys.is_empty() {
            true => "it has none at all: leave out --signature, and name tensors with --input and --output".to_owned(),
            false => format!("choose one with --signature: {}", choices(wanted, keys)),
        }))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.meta.signature_def.keys().map(String::as_str).filter(|key| !key.starts_with("__saved_model_"))
    }
}

fn stated_signature<'s>(cx: Context<'s>, key: &str, def: &SignatureDef) -> Result<Signature<'s>> {
    let [mut inputs, outputs] = [&def.inputs, &def.outputs].map(|infos| {
        let mut endpoints = Vec::new();
        infos.iter().try_for_each(|(name, info)| flatten(cx, name.clone(), info, &mut endpoints))?;
        endpoints.sort_by_cached_key(|endpoint| natural_order(&endpoint.name));
        Ok(endpoints)
    });
    for input in inputs.iter_mut().flatten() {
        input.default = def.defaults.get(&input.name).cloned();
    }
    let invalid = |fault: String| Error::new(format_args!("a tensor of the signature '{key}' {fault}"));
    let (inputs, outputs) = (inputs.map_err(invalid)?, outputs.map_err(invalid)?);
    Ok(Signature { key: Some(key.to_owned()), is_stated: true, inputs, outputs, targets: Vec::new() })
}

/// Adds an endpoint for a tensor, or one for each part of a sparse or ragged one.
fn flatten<'s>(
    cx: Context<'s>,
    name: String,
    info: &TensorInfo,
    endpoints: &mut Vec<Endpoint<'s>>,
) -> Result<(), String> {
    let mut add = |name: String, tensor: &String, ty| endpoints.push(Endpoint::new(&name, tensor, ty));
    let shape = info.tensor_shape.as_ref().map(read_shape).transpose()?.flatten();
    match &info.encoding {
        // A signature may name an op, which has no type.
        Some(tensor_info::Encoding::Name(node)) if info.dtype == 0 => add(name, node, Type::none(cx)),
        Some(tensor_info::Encoding::Name(tensor)) => {
            add(name, tensor, Type::tensor(shape.as_deref(), read_dtype(info.dtype)?.ty(cx)))
        }
        Some(tensor_info::Encoding::CooSparse(sparse)) => {
            let rank = shape.map_or(DYNAMIC, |shape| shape.len() as i64);
            add(format!("{name}/indices"), &sparse.indices_tensor_name, DType::I64.tensor(cx, &[DYNAMIC, rank]));
            add(format!("{name}/values"), &sparse.values_tensor_name, read_dtype(info.dtype)?.tensor(cx, &[DYNAMIC]));
            add(format!("{name}/dense_shape"), &sparse.dense_shape_tensor_name, DType::I64.tensor(cx, &[rank]));
        }
        Some(tensor_info::Encoding::CompositeTensor(composite)) => {
            for (index, part) in composite.components.iter().enumerate() {
                flatten(cx, format!("{name}/{index}"), part, endpoints)?;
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
