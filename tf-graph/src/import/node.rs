//! One `NodeDef`, checked against the op table and given its types and attributes.

use ir::Name;
use proto::tensorflow::NodeDef;
use proto::tensorflow::attr_value::Value as Proto;
use tf_dialect::prelude::*;
use tf_dialect::table::{ArgDef, AttrKind};
use tf_dialect::{limits, types};

use super::Library;
use super::graph::Node;
use crate::model::noted_type;
use crate::values::{self, Fault, read_dtype, stated};

/// Stands for an op that is not TensorFlow's own, until it is known whether the outputs need it.
pub const CUSTOM_OP: &str = "tf.CustomOp";

/// What the front end notes for itself. Shapes go into types, and the rest may go stale.
const IGNORED: [&str; 7] = [
    names::OUTPUT_SHAPES,
    names::COLOCATION,
    names::READ_ONLY_INPUTS,
    "_collective_manager_ids",
    names::NUM_ORIGINAL_OUTPUTS,
    "_has_manual_control_dependencies",
    "_acd_function_control_output",
];

/// A node without its edges.
pub struct Converted<'a, 's> {
    pub node: Node<'s>,
    /// `None` if any number will do.
    pub num_inputs: Option<usize>,
    /// The name of each output or list of outputs, with its length.
    pub output_groups: Few<(&'a str, usize)>,
}

/// Converts a node, and adds the functions that it names to `callees`.
pub fn convert<'a, 's>(
    cx: Context<'s>,
    def: &NodeDef,
    loc: Loc<'s>,
    library: &Library<'a, 's>,
    callees: &mut Vec<usize>,
) -> Result<Converted<'a, 's>> {
    let kind = Kind::from_graph_name(&def.op);
    let mut converted = Converted { node: Node::new(kind, loc, &[], &[]), num_inputs: None, output_groups: Few::new() };
    let outcome = match library.get(&def.op) {
        Some(_) => read_call(cx, def, library, callees, &mut converted),
        None if kind == Kind::Unknown => match library.custom_ops.get(&*def.op) {
            Some(declared) => super::custom::read(cx, def, declared, &mut converted),
            None => {
                converted.node.outputs.push(DType::F32.unranked(cx));
                converted.node.attrs = vec![(Name::new(cx, names::CUSTOM_OP_NAME), Attr::of(cx, &def.op))];
                Ok(())
            }
        },
        None => read_op(cx, def, library, callees, &mut converted),
    };
    outcome.map_err(|fault| converted.node.error(fault))?;
    if !def.device.is_empty() {
        converted.node.attrs.push((Name::new(cx, names::DEVICE), Attr::of(cx, &def.device)));
    }
    Ok(converted)
}

pub fn refuse_custom_ops(module: Module) -> Result<()> {
    let Some(op) = module.find(|op| op.name() == CUSTOM_OP) else { return Ok(()) };
    bail!(op.loc(), "{} is a custom op, or one from a newer TensorFlow", op.str_attr(names::CUSTOM_OP_NAME).unwrap_or_default();
        "rewrite it in TensorFlow's own ops, feed its result with --input, or choose an --output that does not need it")
}

/// A node whose op is a function of the library.
fn read_call<'a, 's>(
    cx: Context<'s>,
    def: &NodeDef,
    library: &Library<'a, 's>,
    callees: &mut Vec<usize>,
    to: &mut Converted<'a, 's>,
) -> Result<(), Fault> {
    let signature = library.get(&def.op).and_then(|function| function.signature.as_ref()).expect("found by its name");
    to.node.kind = if signature.is_stateful { Kind::StatefulPartitionedCall } else { Kind::PartitionedCall };
    to.num_inputs = Some(signature.input_arg.len());
    for output in &signature.output_arg {
        to.node.outputs.push(read_dtype(output.r#type)?.unranked(cx));
        to.output_groups.push((&output.name, 1));
    }
    read_attrs(cx, def, library, callees, &mut to.node, |name| name.starts_with('_'))?;
    to.node.attrs.push((Name::new(cx, "f"), library.reference(&def.op, callees)?));
    add_defaults(cx, &mut to.node)
}

fn read_op<'a, 's>(
    cx: Context<'s>,
    def: &NodeDef,
    library: &Library<'a, 's>,
    callees: &mut Vec<usize>,
    to: &mut Converted<'a, 's>,
) -> Result<(), Fault> {
    let (kind, node) = (to.node.kind, &mut to.node);
    let declared = kind.def();
    let input_sizes: Few<usize> =
        declared.inputs.iter().map(|arg| length(cx, def, kind, arg)).collect::<Result<_, _>>()?;
    to.num_inputs = Some(input_sizes.iter().sum());
    for arg in declared.outputs {
        let count = length(cx, def, kind, arg)?;
        to.output_groups.push((arg.name, count));
        for index in 0..count {
            let dtype = dtype(cx, def, kind, arg, index)?;
            node.outputs.push(if arg.is_ref { Type::unranked(dtype.reference_type(cx)) } else { dtype.unranked(cx) });
        }
    }
    let (functional, stateless) = match kind {
        Kind::StatelessIf => (Kind::If, true),
        Kind::StatelessWhile => (Kind::While, true),
        Kind::StatelessCase => (Kind::Case, true),
        kind => (kind, false),
    };
    node.kind = functional;
    let in_types = |name: &str| {
        let describes = |arg: &ArgDef| [arg.type_attr, arg.number_attr, arg.type_list_attr].contains(&name);
        functional.def().attr(name).is_some_and(|attr| attr.derived)
            && declared.inputs.iter().chain(declared.outputs).any(describes)
    };
    if let Some(name) = def.attr.keys().find(|name| !name.starts_with('_') && declared.attr(name).is_none()) {
        return Err(format!(
            "has the attribute '{name}', which this op lacks in the TensorFlow that the bridge follows"
        ));
    }
    read_attrs(cx, def, library, callees, node, |name| !in_types(name))?;
    let mut set = |name: &str, value: Attr<'s>| node.attrs.push((Name::new(cx, name), value));
    if matches!(functional, Kind::If | Kind::While | Kind::Case) {
        set("is_stateless", Attr::of(cx, stateless));
    }
    if kind.has(Traits::OPERAND_SEGMENTS) {
        set(
            names::OPERAND_SEGMENT_SIZES,
            Attr::i32_array(cx, &input_sizes.iter().map(|&size| size as i32).collect::<Few<_>>()),
        );
    }
    if kind.has(Traits::RESULT_SEGMENTS) {
        let sizes: Few<i32> = to.output_groups.iter().map(|&(_, size)| size as i32).collect();
        set(names::RESULT_SEGMENT_SIZES, Attr::i32_array(cx, &sizes));
    }
    add_defaults(cx, node)?;
    refine_types(cx, def, node);
    Ok(())
}

fn read_attrs<'s>(
    cx: Context<'s>,
    def: &NodeDef,
    library: &Library<'_, 's>,
    callees: &mut Vec<usize>,
    node: &mut Node<'s>,
    wanted: impl Fn(&str) -> bool,
) -> Result<(), Fault> {
    for (name, value) in def.attr.iter().filter(|(name, _)| wanted(name) && !IGNORED.contains(&name.as_str())) {
        let declared = node.kind.def().attr(name);
        let value = match &value.value {
            Some(Proto::Func(func)) if func.name.is_empty() => continue,
            // What a callee is instantiated with makes no difference to a function that is not generic.
            Some(Proto::Func(func)) if declared.is_some() => library.reference(&func.name, callees),
            Some(value) => values::read(cx, value, &mut |name| library.reference(name, callees)),
            // Old writers left an empty list unset.
            None if declared.is_some() => Ok(Attr::array(cx, [0i64; 0])),
            None => continue,
        };
        node.attrs
            .push((Name::new(cx, name), value.map_err(|fault| format!("has an attribute '{name}' that {fault}"))?));
    }
    Ok(())
}

/// Restores the attributes that were stripped, or that the op gained after the graph was written.
fn add_defaults<'s>(cx: Context<'s>, node: &mut Node<'s>) -> Result<(), Fault> {
    for attr in node.kind.def().attrs.iter().filter(|attr| !attr.derived && attr.kind != AttrKind::Other) {
        if node.attr(attr.name).is_none() {
            match node.kind.default_attr(cx, attr.name) {
                Some(default) => node.attrs.push((Name::new(cx, attr.name), default)),
                None if attr.required => return Err(missing(attr.name)),
                None => {}
            }
        }
    }
    Ok(())
}

/// Moves into the result types what the attributes say about them.
fn refine_types<'s>(cx: Context<'s>, def: &NodeDef, node: &mut Node<'s>) {
    let shape = |name| node.attr(name).and_then(Attr::as_shape).flatten();
    let element =
        |name| if let Some(&Proto::Type(number)) = stated(def, name) { DType::from_number(number) } else { None };
    match node.kind {
        Kind::Const => {
            if let Some(ir::AttrView::Dense(ty)) = node.attr("value").map(Attr::view) {
                node.outputs[0] = ty.with_element(node.outputs[0].element());
            }
        }
        Kind::VarHandleOp => {
            if let Some(dtype) = element("dtype") {
                node.outputs[0] = types::resource(Type::tensor(shape("shape"), dtype.ty(cx)));
            }
        }
        Kind::Variable | Kind::VariableV2 => {
            // The older op cannot tell a scalar from an unknown shape.
            let shape = shape("shape").filter(|shape| node.kind == Kind::VariableV2 || !shape.is_empty());
            node.outputs[0] = Type::tensor(shape, node.outputs[0].element());
        }
        Kind::TensorListReserve | Kind::EmptyTensorList => {
            let held = element("element_dtype").map(|dtype| dtype.unranked(cx));
            node.outputs[0] = DType::Variant.scalar(cx).with_subtypes(held.as_slice());
        }
        // Where it is not fed, it is its default.
        Kind::PlaceholderWithDefault => {
            node.kind = Kind::Identity;
            node.attrs.retain(|&(key, _)| key != "shape");
        }
        // Shape inference does not see through these.
        Kind::Switch | Kind::Merge | Kind::Enter | Kind::Exit => {
            for (index, ty) in node.outputs.iter_mut().enumerate() {
                *ty = noted_type(def, index, *ty);
            }
        }
        // The callee may be copied and renamed before anything asks which function this was.
        Kind::TPUPartitionedCall => {
            node.attrs.extend(
                node.attr("f")
                    .and_then(Attr::as_symbol)
                    .map(|name| (Name::new(cx, names::CALLEE_AS_WRITTEN), Attr::of(cx, name))),
            );
        }
        Kind::If | Kind::Case => node.attrs.retain(|&(key, _)| key != "output_shapes"),
        kind => {
            let name = if kind == Kind::InfeedDequeueTuple { "shapes" } else { "output_shapes" };
            let describes_results = kind.def().attr(name).is_some_and(|attr| attr.derived);
            let stated = if describes_results { node.attr(name) } else { None };
            let shapes = stated.and_then(Attr::as_array).unwrap_or_default();
            for (ty, shape) in node.outputs.iter_mut().zip(shapes) {
                *ty = Type::tensor(shape.as_shape().flatten(), ty.element());
            }
            if kind == Kind::While {
                node.attrs.retain(|&(key, _)| key != name);
                if !shapes.is_empty() {
                    node.attrs.push((Name::new(cx, "shape_invariant"), Attr::unit(cx)));
                }
            }
        }
    }
}

/// How many tensors an input or output stands for.
fn length(cx: Context, def: &NodeDef, kind: Kind, arg: &ArgDef) -> Result<usize, Fault> {
    if !arg.is_variadic() {
        return Ok(1);
    }
    let name = if arg.number_attr.is_empty() { arg.type_list_attr } else { arg.number_attr };
    let default = || {
        kind.default_attr(cx, name)
            .map(|attr| attr.as_int().unwrap_or(attr.as_array().map_or(0, |list| list.len() as i64)))
    };
    let count = match stated(def, name) {
        Some(Proto::I(count)) => *count,
        Some(Proto::List(list)) => list.r#type.len() as i64,
        _ if def.attr.contains_key(name) => default().unwrap_or(0),
        _ => default().ok_or_else(|| missing(name))?,
    };
    let limit = limits::IMPLIED_RESULTS;
    usize::try_from(count)
        .ok()
        .filter(|&count| count <= limit)
        .ok_or_else(|| format!("has {name} = {count}, which is not from 0 to {limit}"))
}

fn dtype(cx: Context, def: &NodeDef, kind: Kind, arg: &ArgDef, index: usize) -> Result<DType, Fault> {
    if arg.dtype != 0 {
        return read_dtype(arg.dtype.into());
    }
    let name = if arg.type_attr.is_empty() { arg.type_list_attr } else { arg.type_attr };
    match stated(def, name) {
        Some(Proto::Type(number)) => read_dtype(*number),
        Some(Proto::List(list)) if index < list.r#type.len() => read_dtype(list.r#type[index]),
        _ => {
            let default = kind
                .default_attr(cx, name)
                .map(|attr| attr.as_array().and_then(|list| list.get(index).copied()).unwrap_or(attr));
            default.and_then(Attr::as_dtype).ok_or_else(|| missing(name))
        }
    }
}

fn missing(name: &str) -> Fault {
    format!("lacks a valid attribute '{name}'")
}
