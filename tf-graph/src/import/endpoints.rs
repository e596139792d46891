//! Which tensors of the graph become the parameters and results of the entry function.

use tf_dialect::prelude::*;

use super::Library;
use super::graph::{Graph, Node};
use super::link::{Body, TensorName};
use crate::model::{holds_place, noted_type, placeholder_type};
use crate::values::tensors;
use crate::{Endpoint, ImportOptions, Model, Signature, choices};

/// The names of the entry function's parameters, results and targets.
#[derive(Default)]
pub struct Selection {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub targets: Vec<String>,
    /// How many of the first inputs are parameters even if nothing needs them.
    pub promised: usize,
}

impl Selection {
    pub fn drop_unneeded_inputs(&mut self, entry: Func) {
        let kept: Vec<bool> = entry.args().map(|arg| arg.index() < self.promised || !arg.is_unused()).collect();
        entry.retain_args(|index| kept[index]);
        let mut kept = kept.into_iter();
        self.inputs.retain(|_| kept.next() == Some(true));
    }
}

pub fn select<'a, 's>(
    cx: Context<'s>,
    model: &'a Model,
    library: &Library<'a, 's>,
    options: &ImportOptions,
) -> Result<(Graph<'s>, Selection)> {
    let signature = model.signature(cx, options.signature.as_deref())?;
    let mut body = Body::new(cx, &model.graph.node, &model.positions.nodes)?;
    body.python_lines = model.python_lines.of_function("");
    let inputs = Finder::new(model, library, &signature, &signature.inputs, "input");
    let outputs = Finder::new(model, library, &signature, &signature.outputs, "output");
    let mut selection = Selection::default();

    for feed in &options.inputs {
        let (name, tensor, declared) = inputs.find(&body, &feed.name)?;
        let Some(declared) = declared else {
            bail!(ir::Place::node(tensor.node), "has no output to feed"; "name a tensor")
        };
        let first = body.fed.insert(tensor, feed.refine(declared.without_ref())?).is_none();
        ensure!(first, Loc::unknown(), "--input names '{name}' twice"; "remove one of them");
        selection.inputs.push(name);
    }
    let (with_default, required): (Vec<&Endpoint>, Vec<&Endpoint>) =
        signature.inputs.iter().partition(|input| input.default.is_some());
    for input in required {
        let (name, tensor, _) = inputs.find(&body, &input.name)?;
        if !body.fed.contains_key(&tensor) {
            body.fed.insert(tensor, input.ty);
            selection.inputs.push(name);
        }
    }
    let whole_signature = signature.is_stated && options.inputs.is_empty() && options.outputs.is_empty();
    selection.promised = if whole_signature { selection.inputs.len() } else { options.inputs.len() };

    let targets: Vec<String> = signature.targets.iter().map(|node| format!("^{node}")).collect();
    let all = signature.outputs.iter().map(|output| &output.name).chain(&targets);
    let wanted: Vec<&String> =
        if options.outputs.is_empty() { all.collect() } else { options.outputs.iter().collect() };
    ensure!(!wanted.is_empty(), Loc::unknown(), "the model has no signature with outputs, and its graph no clear end";
        "name the tensors to compute with --output, or save the model with a signature");
    let mut roots = Vec::new();
    for wanted in wanted {
        let (name, tensor, ty) = outputs.find(&body, wanted)?;
        roots.push(TensorName { is_control: ty.is_none(), ..tensor });
        if ty.is_some() { selection.outputs.push(name) } else { selection.targets.push(name) }
    }

    // Defaults and placeholders outside the signature are fed last, so that pruning stops at them.
    let mut defaults = Vec::new();
    for input in with_default {
        let tensor = inputs.find(&body, &input.name)?.1;
        if !body.fed.contains_key(&tensor) {
            defaults.push((tensor, input));
        }
    }
    let (needed, defaulted) = (body.needed(&roots)?, Set::from_iter(defaults.iter().map(|&(tensor, _)| tensor)));
    for (index, def) in body.defs.iter().enumerate().filter(|(index, def)| needed[*index] && holds_place(def)) {
        let tensor = TensorName::parse(&def.name);
        if !defaulted.contains(&tensor) {
            let ty = placeholder_type(cx, def, model.producer());
            body.fed.insert(
                tensor,
                ty.ok_or_else(|| body.loc(index).error("a placeholder needs a valid dtype and shape"))?,
            );
            selection.inputs.push(format!("{}:0", def.name));
        }
    }
    body.fed.extend(defaults.iter().map(|(tensor, input)| (*tensor, input.ty)));
    let mut graph = body.link(library, &roots)?;
    graph.num_parameters = selection.inputs.len();
    for (node, (_, input)) in graph.nodes[graph.num_parameters..].iter_mut().zip(&defaults) {
        let value = input.default.as_ref().map(|tensor| tensors::read(cx, tensor)).expect("it has a default");
        let value = value.map_err(|fault| node.loc.error(format_args!("its default {fault}")))?;
        *node = Node { kind: Kind::Const, attrs: vec![(ir::Name::new(cx, "value"), value)], ..node.clone() };
    }
    Ok((graph, selection))
}

/// Finds a signature's inputs, or its outputs.
struct Finder<'a, 'b, 's> {
    model: &'a Model,
    library: &'b Library<'a, 's>,
    signature: &'b Signature<'s>,
    endpoints: &'b [Endpoint<'s>],
    role: &'static str,
    /// The first endpoint of each name, and of each tensor.
    by_name: Map<&'b str, &'b Endpoint<'s>>,
    by_tensor: Map<TensorName<'b>, &'b Endpoint<'s>>,
}

impl<'a, 'b, 's> Finder<'a, 'b, 's> {
    fn new(
        model: &'a Model,
        library: &'b Library<'a, 's>,
        signature: &'b Signature<'s>,
        endpoints: &'b [Endpoint<'s>],
        role: &'static str,
    ) -> Self {
        let by_name = endpoints.iter().rev().map(|endpoint| (&*endpoint.name, endpoint)).collect();
        let by_tensor =
            endpoints.iter().rev().map(|endpoint| (TensorName::parse(&endpoint.tensor), endpoint)).collect();
        Finder { model, library, signature, endpoints, role, by_name, by_tensor }
    }

    /// Finds one of a signature's endpoints, or else any tensor or node. Gives its name for users, its name in the
    /// graph, and its type unless it is only a node.
    fn find(&self, body: &Body<'a, 's>, wanted: &str) -> Result<(String, TensorName<'a>, Option<Type<'s>>)> {
        let (endpoint, role) = (self.by_name.get(wanted), self.role);
        let name = TensorName::parse(endpoint.map_or(wanted, |endpoint| &endpoint.tensor));
        let found = if name.group.is_empty() { body.find(name.node) } else { None };
        let Some(def) = found.map(|index| &body.defs[index]) else {
            let named = || choices(wanted, self.endpoints.iter().map(|endpoint| &*endpoint.name));
            return Err(match (&self.signature.key, endpoint) {
                (Some(key), None) => Error::new(format_args!("the signature '{key}' has no {role} '{wanted}'"))
                    .help(format_args!("its {role}s are: {}", named())),
                (Some(key), Some(_)) => {
                    Error::new(format_args!("the signature '{key}' names '{}', which is not in the graph", name.node))
                        .help("export the model again")
                }
                (None, _) => Error::new(format_args!("the graph has no tensor '{wanted}'")).help(format_args!(
                    "its {role}s are {}; any node will do: {}",
                    named(),
                    choices(wanted, body.defs.iter().map(|def| &*def.name))
                )),
            });
        };
        let tensor = TensorName { node: &def.name, group: "", index: name.index, is_control: false };
        if let Some(endpoint) = endpoint.or_else(|| self.by_tensor.get(&tensor))
            && !name.is_control
        {
            let ty = if endpoint.ty.is_tensor() { Some(endpoint.ty) } else { None };
            return Ok((endpoint.name.clone(), tensor, ty));
        }
        let types = self.library.output_types(def)?;
        if name.is_control || (types.is_empty() && name.index == 0) {
            return Ok((def.name.clone(), tensor, None));
        }
        let is_custom = self.library.get(&def.op).is_none() && Kind::from_graph_name(&def.op) == Kind::Unknown;
        let ty = match types.get(name.index) {
            _ if is_custom => Type::unranked(Type::none(self.library.cx)),
            _ if (holds_place(def) || def.op == "PlaceholderWithDefault") && name.index == 0 => {
                placeholder_type(self.library.cx, def, self.model.producer()).unwrap_or(types[0])
            }
            Some(&ty) => noted_type(def, name.index, ty),
            None => {
                bail!(ir::Place::node(&def.name), "there is no output {}", name.index;
                    "its outputs are numbered from 0 to {}", types.len().saturating_sub(1))
            }
        };
        Ok((format!("{}:{}", def.name, name.index), tensor, Some(ty)))
    }
}
