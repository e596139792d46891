//! The pieces of a TF2 model, whose graph only calls functions. Python's loader does not run the graph at all, but
//! finds the functions by name, so each keeps its name and its arguments and gets a new body.

use ir::{IndexMap, Loc, Located, Map, Set};
use itertools::Itertools;
use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::{AttrValue, FunctionDef, NodeDef, OpDef, SavedObject, TensorShapeProto, saved_object};

use super::{Changes, Input, Piece, Replacement, Site, call_node, noted_shape};
use crate::export::Names;
use crate::import::{Body, TensorName};
use crate::values::stated;
use crate::{Model, Signature};

type Functions<'a> = Map<&'a str, &'a FunctionDef>;

pub fn all(model: &Model) -> impl Iterator<Item = (&str, &FunctionDef)> {
    let defs = model.graph.library.iter().flat_map(|library| &library.function);
    defs.filter_map(|def| Some((&*def.signature.as_ref()?.name, def)))
}

/// A call that a signature makes, with the tensor of the graph that each argument is.
struct Call<'a> {
    node: &'a NodeDef,
    callee: &'a str,
    sources: Vec<&'a str>,
}

pub fn pieces(model: &Model, graph: &Body, signatures: &[Signature]) -> Vec<Piece> {
    let (functions, captured): (Functions, Set<&str>) = (all(model).collect(), captured_from(model).collect());
    let callers: Map<&str, &NodeDef> = graph.defs.iter().filter_map(|node| Some((callee(node)?, node))).collect();
    let mut pieces = IndexMap::<&str, Piece>::default();
    for signature in signatures {
        let maker = |tensor: &str| Some(&graph.defs[graph.find(TensorName::parse(tensor).node)?]);
        let makers = signature.outputs.iter().filter_map(|output| maker(&output.tensor));
        // Only the objects tell what a signature with no outputs runs.
        let saved = signature.key.as_deref().and_then(|key| callers.get(saved_function(model, key)?));
        let call = |node| Some(Call { node, callee: callee(node)?, sources: data_inputs(node).collect() });
        let Some(mut call) = makers.chain(saved.copied()).find_map(call) else {
            let key = signature.key.as_deref().unwrap_or_default();
            Loc::unknown().warn(format_args!("the signature '{key}' calls no function, so it stays as it is"));
            continue;
        };
        // Signatures that wrap one function share its piece, and Python code that calls it gains too.
        for _ in 0..functions.len() {
            match wrapped_call(&functions, &call) {
                Some(inner) if !captured.contains(inner.callee) => call = inner,
                _ => break,
            }
        }
        let piece = pieces.entry(call.callee).or_insert_with(|| piece(&functions, &call));
        piece.signatures.extend(signature.key.clone());
    }
    pieces.into_values().collect()
}

/// The function that Python's loader gives for a signature.
fn saved_function<'a>(model: &'a Model, key: &str) -> Option<&'a str> {
    let objects = &model.meta.object_graph_def.as_ref()?.nodes;
    let child = |parent: &SavedObject, name: &str| {
        let found = parent.children.iter().find(|child| child.local_name == name)?;
        objects.get(usize::try_from(found.node_id).ok()?)
    };
    match &child(child(objects.first()?, "signatures")?, key)?.kind {
        Some(saved_object::Kind::BareConcreteFunction(function)) => Some(&function.concrete_function_name),
        _ => None,
    }
}

fn piece(functions: &Functions, call: &Call) -> Piece {
    let count = functions.get(call.callee).and_then(|def| def.signature.as_ref()).map_or(0, |own| own.output_arg.len());
    let input = |(index, &source): (usize, &&str)| Input { name: format!("arg{index}"), source: source.to_owned() };
    let inputs: Vec<Input> = call.sources.iter().enumerate().map(input).collect();
    let node = NodeDef {
        name: "call".to_owned(),
        input: inputs.iter().map(|input| input.name.clone()).collect(),
        ..call.node.clone()
    };
    Piece {
        signatures: Vec::new(),
        nodes: vec![node],
        inputs,
        outputs: (0..count).map(|index| format!("call:{index}")).chain(["^call".to_owned()]).collect(),
        shapes: (0..count).map(|index| noted_shape(call.node, index)).collect(),
        site: Site::Function(call.callee.to_owned()),
    }
}

fn callee(node: &NodeDef) -> Option<&str> {
    match stated(node, "f") {
        Some(Proto::Func(func)) if matches!(&*node.op, "PartitionedCall" | "StatefulPartitionedCall") => {
            Some(&func.name)
        }
        _ => None,
    }
}

fn data_inputs(node: &NodeDef) -> impl Iterator<Item = &str> {
    node.input.iter().map(String::as_str).filter(|input| !input.starts_with('^'))
}

/// The call that is all that `outer`'s callee does, if it passes on arguments of just the shapes that it was traced for.
fn wrapped_call<'a>(functions: &Functions<'a>, outer: &Call<'a>) -> Option<Call<'a>> {
    let wrapper = functions.get(outer.callee)?;
    let mut work = wrapper.node_def.iter().filter(|node| !matches!(&*node.op, "Identity" | "NoOp"));
    let (Some(node), None) = (work.next(), work.next()) else { return None };
    let callee = callee(node)?;
    let (own_shapes, wanted_shapes) = (traced_shapes(wrapper)?, traced_shapes(functions.get(callee)?)?);
    let positions: Map<&str, usize> =
        wrapper.signature.as_ref()?.input_arg.iter().map(|arg| &*arg.name).zip(0..).collect();
    let source = |(index, input): (usize, &str)| {
        let position = *positions.get(input)?;
        (own_shapes.get(position)? == wanted_shapes.get(index)?).then_some(*outer.sources.get(position)?)
    };
    Some(Call { node, callee, sources: data_inputs(node).enumerate().map(source).collect::<Option<_>>()? })
}

fn traced_shapes(def: &FunctionDef) -> Option<&[TensorShapeProto]> {
    match &def.attr.get("_input_shapes")?.value {
        Some(Proto::List(list)) => Some(&list.shape),
        _ => None,
    }
}

/// The functions in whose bodies the loader looks for tensors, on behalf of saved gradients.
fn captured_from(model: &Model) -> impl Iterator<Item = &str> {
    model.meta.object_graph_def.iter().flat_map(|objects| &objects.nodes).filter_map(|object| match &object.kind {
        Some(saved_object::Kind::CapturedTensor(tensor)) => Some(&*tensor.concrete_function),
        _ => None,
    })
}

/// Makes the body of each replaced function one call.
pub fn replace<'a>(model: &'a Model, replacements: &'a [Replacement], changes: &mut Changes<'a>) {
    let functions: Functions = all(model).collect();
    for replacement in replacements {
        let Site::Function(name) = &replacement.0.site else { continue };
        let old = functions[&**name];
        let signature = old.signature.clone().unwrap_or_default();
        let mut taken = Names::default();
        let inputs: Vec<String> = signature.input_arg.iter().map(|arg| arg.name.clone()).collect();
        signature.input_arg.iter().chain(&signature.output_arg).for_each(|arg| drop(taken.unique(&arg.name)));
        let call = taken.unique("compiled");
        let node_def = vec![call_node(call.clone(), inputs, replacement)];
        let results = signature.output_arg.iter().enumerate();
        let ret = results.map(|(index, arg)| (arg.name.clone(), format!("{call}:output:{index}"))).collect();
        let new = FunctionDef {
            signature: Some(OpDef { control_output: vec![call.clone()], is_stateful: true, ..signature }),
            attr: old.attr.clone(),
            arg_attr: old.arg_attr.clone(),
            resource_arg_unique_id: old.resource_arg_unique_id.clone(),
            node_def,
            ret,
            control_ret: [(call.clone(), call)].into(),
        };
        changes.functions.insert(name, Some(new));
    }
}

/// Drops the functions that nothing can run any more.
pub fn drop_unused<'a>(model: &'a Model, changes: &mut Changes<'a>) {
    let functions: Functions = all(model).collect();
    let nodes = model.graph.node.iter().filter(|node| !changes.dropped_nodes.contains(&*node.name));
    let library = model.graph.library.iter();
    let gradients = library.clone().flat_map(|library| &library.gradient);
    let registered = library.flat_map(|library| &library.registered_gradients).map(|def| &*def.gradient_func);
    let objects = model.meta.object_graph_def.iter().flat_map(|objects| objects.concrete_functions.keys());
    let mut pending: Vec<&str> = (nodes.flat_map(named_by))
        .chain(gradients.flat_map(|def| [&*def.function_name, &*def.gradient_func]))
        .chain(registered)
        .chain(objects.map(String::as_str))
        .chain(captured_from(model))
        .collect();

    let mut alternatives = all(model).filter_map(|(name, def)| Some((interface(def)?, name))).into_group_map();
    let mut needed = Set::default();
    while let Some(name) = pending.pop() {
        let Some(def) = functions.get(name).filter(|_| needed.insert(name)) else { continue };
        pending.extend(def.attr.values().flat_map(named_in));
        pending.extend(interface(def).and_then(|interface| alternatives.remove(interface)).unwrap_or_default());
        if !changes.functions.contains_key(name) {
            pending.extend(def.node_def.iter().flat_map(named_by));
        }
    }
    changes.functions.extend(functions.keys().filter(|name| !needed.contains(*name)).map(|&name| (name, None)));
}

/// TensorFlow may call any function with the same interface in this one's place, such as a cuDNN LSTM.
fn interface(def: &FunctionDef) -> Option<&[u8]> {
    match &def.attr.get("api_implements")?.value {
        Some(Proto::S(name)) => Some(name),
        _ => None,
    }
}

/// The names in a node that may be those of functions.
fn named_by(node: &NodeDef) -> impl Iterator<Item = &str> {
    node.attr.values().flat_map(named_in).chain([&*node.op])
}

fn named_in(value: &AttrValue) -> Vec<&str> {
    let funcs = match &value.value {
        Some(Proto::Func(func)) => std::slice::from_ref(func),
        Some(Proto::List(list)) => &list.func[..],
        Some(Proto::S(text)) => return std::str::from_utf8(text).into_iter().collect(),
        _ => &[],
    };
    funcs.iter().flat_map(|func| func.attr.values().flat_map(named_in).chain([&*func.name])).collect()
}
