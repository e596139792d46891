//! From a module in executor form, with one op in each island, to a GraphDef.
//!
//! The entry function becomes the graph. Its parameters become placeholders, or variables if they are resources, and
//! its results nodes with the names that it states. Each of those waits for all of the graph's effects. A model's
//! initializer joins the graph in the same way, and shares state with it by name.

mod colocation;
mod initializer;
mod interface;
mod names;
mod node;
mod packed;
mod serialize;

use std::rc::Rc;

use itertools::{Itertools, izip};
use proto::Serialized;
use proto::tensorflow::attr_value::Value as Proto;
use proto::tensorflow::op_def::ArgDef;
use proto::tensorflow::{FunctionDef, OpDef, VersionDef};
use tf_dialect::names::{ASSET_PATH, DECLARED_SHAPE, INITIALIZER};
use tf_dialect::prelude::*;
use tf_dialect::views::{Graph, Island, control_operands, data_operands};
use tf_transforms::{calls, effects};
use tpu_metadata::DeviceName;

use self::interface::Interface;
pub use self::interface::NodeNames;
pub(crate) use self::names::Names;
use self::packed::Packed;
use self::serialize::{Attrs, Node};
use crate::values::{self, Fault, wrap, write_list, write_shape};
use crate::versions::LAST_WITHOUT_SCALAR_PLACEHOLDERS;

/// A host program as a GraphDef.
pub struct Exported {
    /// The entry function's nodes, with the other functions as its library. It shares large constants with the IR.
    pub graph: Serialized,
    /// What to feed, fetch and run, where the program's own names do not serve.
    pub names: NodeNames,
}

/// A function and all that it runs.
pub struct ExportedFunctions {
    pub(crate) signature: OpDef,
    /// A `FunctionDefLibrary`.
    pub(crate) library: Serialized,
}

/// Exports the entry function, the module's initializer if it has one, and the functions that they run.
pub fn export(module: Module, entry: Func) -> Result<Exported> {
    let symbols = SymbolTable::new(module);
    let mut names = Names::default();
    let interface = Interface::of(entry, &mut names);
    let packed = Packed::find(&symbols, entry, &interface.input_names)?;
    let initializer = module.funcs().into_iter().find(|&func| func != entry && func.has_attr(INITIALIZER));
    let roots = [entry].into_iter().chain(initializer);
    let funcs: Vec<Func> = roots.flat_map(|root| calls::functions_reached_from(&symbols, root.op())).unique().collect();
    let functions = ir::parallel::read_ops(&funcs, |func| function(&packed, func))?;

    let versions = versions(module);
    let initializer = initializer.map(|func| (func, Interface::of(func, &mut names)));
    let mut node_names = interface.renamed(entry);
    let mut node = graph(&packed, entry, interface, &mut names)?;
    if let Some((func, interface)) = initializer {
        node_names.initializer = interface.targets.first().cloned();
        node_names.assets = interface.inputs.iter().map(|node| format!("{node}:0")).collect();
        let mut own = graph(&packed, func, interface, &mut names)?;
        initializer::join_shared_state(&mut own, &node);
        initializer::hide_shapes_of_keys(&mut own, &mut names);
        node.extend(own);
    }
    if versions.producer <= LAST_WITHOUT_SCALAR_PLACEHOLDERS {
        let scalar = Proto::Shape(write_shape(Some(&[])));
        for placeholder in
            node.iter_mut().filter(|node| node.op == "Placeholder" && node.attrs.get("shape") == Some(&scalar))
        {
            placeholder.op = "PlaceholderV2".into();
        }
    }
    const NODES: u32 = 1;
    const LIBRARY: u32 = 2;
    const VERSIONS: u32 = 4;
    let mut graph = Serialized::default();
    node.iter().for_each(|node| node.serialize(NODES, &mut graph));
    graph.message(LIBRARY, library(functions));
    graph.message(VERSIONS, Serialized::of(&versions));
    Ok(Exported { graph, names: node_names })
}

/// Exports `entry` and all that it runs as functions. They are renamed to start with `prefix`.
pub fn export_functions(module: Module, entry: Func, prefix: &str) -> Result<ExportedFunctions> {
    let funcs = Vec::from_iter(calls::with_callees(&SymbolTable::new(module), [entry]));
    let mut renamed = Map::default();
    for (index, &func) in funcs.iter().enumerate() {
        let (old, name) = (func.reference(), format!("{prefix}_{index}"));
        func.set_attr("sym_name", name);
        renamed.insert(old, func.reference());
    }
    for op in funcs.iter().flat_map(|func| func.find_all(calls::may_name_functions)) {
        calls::replace_references(op, |reference| renamed.get(&reference).copied().unwrap_or(reference));
    }
    let packed = Packed::default();
    let functions = ir::parallel::read_ops(&funcs, |func| function(&packed, func))?;
    Ok(ExportedFunctions { signature: functions[0].0.clone(), library: library(functions) })
}

fn library(functions: Vec<(OpDef, Serialized)>) -> Serialized {
    const FUNCTIONS: u32 = 1;
    let mut library = Serialized::default();
    functions.into_iter().for_each(|(_, function)| library.message(FUNCTIONS, function));
    library
}

/// Those of the input. TensorFlow refuses an op in a graph whose producer is from after the op was deprecated.
fn versions(module: Module) -> VersionDef {
    let stated = |name| module.attr(tf_dialect::names::VERSIONS)?.get(name);
    let number = |name| stated(name).and_then(Attr::as_int).unwrap_or_default() as i32;
    let bad_consumers = stated(tf_dialect::names::BAD_CONSUMERS).and_then(Attr::as_ints).unwrap_or_default();
    VersionDef {
        producer: number(tf_dialect::names::PRODUCER),
        min_consumer: number(tf_dialect::names::MIN_CONSUMER),
        bad_consumers: bad_consumers.into_iter().map(|version| version as i32).collect(),
    }
}

/// A function's nodes, and the names of the tensors and controls that it fetches.
struct Body<'s> {
    nodes: Vec<Node<'s>>,
    results: Vec<Rc<str>>,
    controls: Vec<Rc<str>>,
}

fn body<'s>(
    packed: &Packed<'s>,
    func: Func<'s>,
    names: &mut Names,
    parameters: Vec<String>,
    in_function: bool,
) -> Result<Body<'s>> {
    let Some(graph) = Graph::of_body(func.body()) else {
        bail!(func.loc(), "@{} is not one tf_executor.graph, so it cannot be a GraphDef", func.symbol();
            "leave out --until")
    };
    let mut tensors: Map<Value, Rc<str>> = func.args().zip(parameters.into_iter().map(Rc::from)).collect();
    let mut sources: Map<Value, String> = Map::default();
    let ops: Vec<Op> = graph.body().ops_without_terminator().collect();
    let num_copies = if in_function { 0 } else { packed.num_copies() };
    names.reserve(ops.len() + num_copies);
    let mut nodes = Nodes {
        packed,
        in_function,
        list: Vec::with_capacity(ops.len() + num_copies),
        copies: Vec::new(),
        typed: TypedNodes::default(),
    };
    for outer in ops {
        let op = match outer.view::<Island>() {
            Some(island) if island.body().first() == Some(island.yielded()) && island.num_results() == 1 => outer,
            Some(island) => island.wrapped().ok_or_else(|| outer.error("must hold exactly one op to become a node"))?,
            None => outer,
        };
        // The two halves of a NextIteration are one node, made at the second.
        let name = match op.kind() {
            Kind::NextIterationSink => sources[&op.operand(0)].clone(),
            _ => names.unique(node::wanted_name(op)),
        };
        let outputs = if in_function {
            node::output_names(op)
        } else {
            (0..op.num_results()).map(|index| index.to_string()).collect()
        };
        for (result, output) in outer.results().zip(outputs) {
            tensors
                .insert(result, if output == "0" { name.as_str().into() } else { format!("{name}:{output}").into() });
        }
        tensors.extend(outer.results().next_back().map(|control| (control, control_of(&name))));
        if op.is(Kind::NextIterationSource) {
            sources.insert(op.result(1), name);
            continue;
        }
        let operands = data_operands(op).skip(usize::from(op.is(Kind::NextIterationSink)));
        let controls: IndexSet<Value> = control_operands(outer).collect();
        let input = operands.chain(controls).map(|value| tensors[&value].clone()).collect();
        if let Some(done) = nodes.push(names, op, Node { name, input, ..node::convert(op)? }) {
            tensors.extend(outer.results().next_back().map(|control| (control, control_of(&done))));
        }
    }
    let mut nodes = nodes.list;
    colocation::rename_groups(&mut nodes);
    let fetched =
        |value: Value<'s>| if value.def() == Some(graph.op()) { graph.fetch().operand(value.index()) } else { value };
    let results = func.terminator().operands().map(|value| tensors[&fetched(value)].clone()).collect();
    let controls: IndexSet<Rc<str>> = control_operands(graph.fetch()).map(|value| tensors[&value].clone()).collect();
    Ok(Body { nodes, results, controls: controls.into_iter().collect() })
}

/// The nodes of one graph or function, so far.
struct Nodes<'a, 's> {
    packed: &'a Packed<'s>,
    in_function: bool,
    list: Vec<Node<'s>>,
    /// For each packed variable, once it is used.
    copies: Vec<Option<Copies<'s>>>,
    typed: TypedNodes<'s>,
}

/// The nodes that give the handles of one packed variable.
struct Copies<'s> {
    /// Without its name and device.
    node: Node<'s>,
    /// The tensor that holds the handle on each device.
    tensors: Map<&'s str, Rc<str>>,
}

impl<'s> Nodes<'_, 's> {
    /// Adds the node of an op. If it has to run on several devices, returns the name of a node that waits for all.
    fn push(&mut self, names: &mut Names, op: Op<'s>, mut node: Node<'s>) -> Option<String> {
        let copies_packed = op.is(Kind::Identity) && self.packed.variable_of(op.operand(0)).is_some();
        if copies_packed || DeviceName::is_of_kind(node.device, "COMPOSITE") {
            node.device = "";
        }
        let accessed = self.packed.accessed_by(op);
        let devices = match (accessed.first(), packed::tpu_of(op)) {
            (None, _) => {
                self.list.push(node);
                return None;
            }
            (_, Some(own)) => Few::from_elem(own, 1),
            // The copies are alike, and must stay so.
            (Some(&(_, variable)), None) if effects::may_write(op) => self.packed.devices(variable),
            (Some(&(_, variable)), None) => Few::from_elem(self.packed.devices(variable)[0], 1),
        };
        let mut copies = Vec::new();
        for device in devices {
            let name = if copies.is_empty() { node.name.clone() } else { names.unique(&node.name) };
            copies.push(control_of(&name));
            let mut copy = Node { name, device, ..node.clone() };
            for &(position, variable) in &accessed {
                copy.input[position] = self.handle(names, variable, device);
            }
            self.list.push(copy);
        }
        if copies.len() == 1 {
            return None;
        }
        let done = names.unique(&node.name);
        self.list.push(Node::new(done.clone(), "NoOp", copies, Attrs::default()));
        Some(done)
    }

    fn handle(&mut self, names: &mut Names, index: usize, device: &'s str) -> Rc<str> {
        let variable = self.packed.variable(index);
        self.copies.resize_with(self.copies.len().max(index + 1), || None);
        let copies = self.copies[index].get_or_insert_with(|| Copies {
            node: self.typed.variable(&variable.name, variable.held),
            tensors: Map::default(),
        });
        let make = || {
            let name = names.unique(variable.name.strip_suffix(":0").unwrap_or(&variable.name));
            let tensor = if self.in_function { format!("{name}:resource:0").into() } else { name.as_str().into() };
            self.list.push(Node { name, device, ..copies.node.clone() });
            tensor
        };
        Rc::clone(copies.tensors.entry(device).or_insert_with(make))
    }
}

fn control_of(node: &str) -> Rc<str> {
    ["^", node].concat().into()
}

/// Makes nodes, without names and devices, whose attributes follow from a type.
#[derive(Default)]
struct TypedNodes<'s>(Map<Type<'s>, Rc<Attrs<'s>>>);

impl<'s> TypedNodes<'s> {
    fn placeholder(&mut self, ty: Type<'s>) -> Node<'s> {
        let attrs = self.0.entry(ty).or_insert_with(|| {
            Attrs::of([("dtype", Proto::Type(ty.dtype() as i32)), ("shape", Proto::Shape(write_shape(ty.shape())))])
                .into()
        });
        let attrs = Rc::clone(attrs);
        Node { name: String::new(), op: "Placeholder".into(), input: Vec::new(), device: "", attrs, variable: None }
    }

    fn variable(&mut self, shared_name: &str, held: Type<'s>) -> Node<'s> {
        Node { op: "VarHandleOp".into(), variable: Some(shared_name.into()), ..self.placeholder(held) }
    }
}

/// Nodes that fail if a variable of open shape has been given another than the program was compiled for.
fn shape_check<'s>(variable: &str, held: Type, names: &mut Names) -> Result<[Node<'s>; 4], Fault> {
    let (dtype, shape) = (Proto::Type(held.dtype() as i32), Proto::Shape(write_shape(held.shape())));
    let always = values::write(Tensor::from_ints(held.cx(), DType::Bool, &[], &[1]).to_attr())?;
    let [read, check, condition, keep] =
        ["value", "saved_shape", "true", "check"].map(|part| names.unique(&format!("{variable}/{part}")));
    let condition_attrs = Attrs::of([("dtype", Proto::Type(DType::Bool as i32)), ("value", always)]);
    Ok([
        Node::new(read.clone(), "ReadVariableOp", vec![variable.into()], Attrs::of([("dtype", dtype.clone())])),
        Node::new(check.clone(), "EnsureShape", vec![read.into()], Attrs::of([("T", dtype.clone()), ("shape", shape)])),
        Node::new(condition.clone(), "Const", vec![], condition_attrs),
        // TensorFlow's optimizer drops an op whose value nothing with an effect uses.
        Node::new(keep, "Assert", vec![condition.into(), check.into()], Attrs::of([("T", write_list([Ok(dtype)])?)])),
    ])
}

fn graph<'s>(packed: &Packed<'s>, entry: Func<'s>, interface: Interface, names: &mut Names) -> Result<Vec<Node<'s>>> {
    let Interface { input_names, inputs: parameters, outputs, targets, .. } = interface;
    let (mut nodes, mut checks) = (Vec::with_capacity(parameters.len()), Vec::new());
    let mut typed = TypedNodes::default();
    for (name, arg, attrs, node_name) in izip!(&input_names, entry.args(), entry.arg_attrs(), parameters.clone()) {
        let ty = arg.ty();
        let device = match packed.variable_of(arg) {
            Some(variable) => packed.devices(variable)[0],
            None => attrs.get(tf_dialect::names::ARG_DEVICE).and_then(Attr::as_str).unwrap_or_default(),
        };
        if let Some(path) = attrs.get(ASSET_PATH).and_then(Attr::as_bytes) {
            nodes.extend(initializer::asset_nodes(node_name, path, names));
            continue;
        }
        let held = if ty.is_resource() { ty.subtype() } else { None };
        let Some(held) = held else {
            nodes.push(Node { name: node_name, device, ..typed.placeholder(ty) });
            continue;
        };
        let declared = attrs.get(DECLARED_SHAPE).and_then(Attr::as_shape);
        let declared = declared.map_or(held, |shape| Type::tensor(shape, held.element()));
        if declared != held {
            nodes.extend(shape_check(&node_name, held, names).map_err(Error::new)?);
            checks.extend(nodes.last().map(|check| control_of(&check.name)));
        }
        nodes.push(Node { name: node_name, device, ..typed.variable(name, declared) });
    }

    let Body { nodes: inner, results, mut controls } = body(packed, entry, names, parameters, false)?;
    nodes.reserve(inner.len() + outputs.len() + targets.len() + 1);
    nodes.extend(inner);
    controls.extend(checks);
    if controls.len() > 1 {
        let effects = Node::new(names.unique("effects"), "NoOp", controls, Attrs::default());
        controls = vec![control_of(&effects.name)];
        nodes.push(effects);
    }
    // In a session graph an effect may lie in a branch, and what waited for it would be dead with that branch.
    let is_session = nodes.iter().any(|node| matches!(&*node.op, "Switch" | "RefSwitch" | "_SwitchN"));
    let awaited = if is_session { &[] } else { &controls[..] };
    for (name, ports) in outputs {
        let filler = ports[ports.len() - 1];
        let positions: Vec<usize> = ports.into_iter().filter_map(|port| port.or(filler)).collect();
        let input =
            positions.iter().map(|&position| results[position].clone()).chain(awaited.iter().cloned()).collect();
        let mut dtypes =
            positions.iter().map(|&position| Ok(Proto::Type(entry.output_types()[position].dtype() as i32)));
        let (op, dtypes) = if positions.len() == 1 {
            ("Identity", dtypes.next().expect("there is one"))
        } else {
            ("IdentityN", write_list(dtypes))
        };
        nodes.push(Node::new(name, op, input, Attrs::of([("T", dtypes.map_err(Error::new)?)])));
    }
    nodes.extend(targets.into_iter().map(|name| Node::new(name, "NoOp", controls.clone(), Attrs::default())));
    Ok(nodes)
}

/// The signature, and the whole `FunctionDef`.
fn function<'s>(packed: &Packed<'s>, func: Func<'s>) -> Result<(OpDef, Serialized)> {
    let mut names = Names::default();
    let mut declare = |stem: &str, types: &[Type]| -> Vec<ArgDef> {
        let arg = |(index, ty): (usize, &Type)| ArgDef {
            name: names.unique(&format!("{stem}{index}")),
            r#type: ty.dtype() as i32,
            ..ArgDef::default()
        };
        types.iter().enumerate().map(arg).collect()
    };
    let (input_arg, output_arg) = (declare("arg", func.input_types()), declare("result", func.output_types()));
    let Body { nodes, results, controls } =
        body(packed, func, &mut names, input_arg.iter().map(|arg| arg.name.clone()).collect(), true)?;
    let control_output: Vec<String> = controls.iter().map(|control| control[1..].to_owned()).collect();
    let is_stateful = func.find(|op| op.is_tf() && effects::may_have_effects(op)).is_some();
    let is_for_runtime =
        |name: &&str| name.starts_with('_') || ["shared_rendezvous", "experimental_ints_on_device"].contains(name);
    let own_attr = |(name, value): (ir::Name, Attr)| {
        let name = name.as_str().strip_prefix("tf.").filter(is_for_runtime)?;
        let value = values::write(value).ok()?;
        Some((name.to_owned(), wrap(value)))
    };
    let unique_id =
        |index| Some((index as u32, func.arg_attr(index, tf_dialect::names::RESOURCE_ID)?.as_int()? as u32));
    let later_fields = FunctionDef {
        attr: func.attrs().filter_map(own_attr).collect(),
        resource_arg_unique_id: (0..input_arg.len()).filter_map(unique_id).collect(),
        ret: output_arg.iter().zip(results).map(|(arg, tensor)| (arg.name.clone(), tensor.to_string())).collect(),
        control_ret: control_output.iter().map(|name| (name.clone(), name.clone())).collect(),
        ..FunctionDef::default()
    };
    let name = func.symbol().to_owned();
    let signature = OpDef { name, input_arg, output_arg, control_output, is_stateful, ..OpDef::default() };

    const SIGNATURE: u32 = 1;
    const NODES: u32 = 3;
    let mut def = Serialized::default();
    def.message(SIGNATURE, Serialized::of(&signature));
    nodes.iter().for_each(|node| node.serialize(NODES, &mut def));
    def.fields_of(&later_fields);
    Ok((signature, def))
}
