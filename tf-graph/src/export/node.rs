//! One op as a node, with the attributes that the IR leaves to its types.

use std::ops::Range;

use proto::Message;
use proto::tensorflow::NodeDef;
use proto::tensorflow::attr_value::Value as Proto;
use tf_dialect::Text;
use tf_dialect::prelude::*;
use tf_dialect::table::{ArgDef, AttrKind};
use tf_dialect::views::data_operands;
use tf_transforms::calls::callee_attr;

use super::serialize::{Attrs, Node};
use crate::values::{self, Fault, write_list, write_shape};

/// The op of TensorFlow's registry that stands for `op`.
fn registered_kind(op: Op) -> Kind {
    let stateless = op.flag("is_stateless");
    let carried = op.results().next().or(op.get_operand(1));
    let by_reference = |plain, reference| if carried.is_some_and(TfType::is_ref) { reference } else { plain };
    match op.kind() {
        Kind::If if stateless => Kind::StatelessIf,
        Kind::While if stateless => Kind::StatelessWhile,
        Kind::Case if stateless => Kind::StatelessCase,
        Kind::Call | Kind::LegacyCall => Kind::StatefulPartitionedCall,
        Kind::ArithConstant => Kind::Const,
        Kind::TensorCast => Kind::Identity,
        Kind::Island => Kind::NoOp,
        Kind::ExecSwitch => by_reference(Kind::Switch, Kind::RefSwitch),
        Kind::ExecMerge => by_reference(Kind::Merge, Kind::RefMerge),
        Kind::ExecEnter => by_reference(Kind::Enter, Kind::RefEnter),
        Kind::ExecExit => by_reference(Kind::Exit, Kind::RefExit),
        Kind::NextIterationSource | Kind::NextIterationSink => {
            by_reference(Kind::NextIteration, Kind::RefNextIteration)
        }
        Kind::ExecSwitchN => Kind::_SwitchN,
        Kind::ExecLoopCond => Kind::LoopCond,
        Kind::ExecControlTrigger => Kind::ControlTrigger,
        kind => kind,
    }
}

/// The `op` field of the node.
fn op_type(op: Op<'_>) -> &str {
    let name = match registered_kind(op) {
        Kind::Unknown => op.name().as_str(),
        kind => kind.name(),
    };
    Dialect::Tf.local_name(name).unwrap_or(name)
}

/// The name that the op's node had, if that is known.
pub fn wanted_name(op: Op<'_>) -> &str {
    // A variable's node is named after it, and that is how colocated nodes refer to it.
    let variable =
        || op.str_attr("shared_name").filter(|name| op.is(Kind::VarHandleOp) && !["", names::ANONYMOUS].contains(name));
    op.loc().node_name().or_else(variable).unwrap_or(op_type(op))
}

/// Each declared input or output with its tensors' types.
type Groups<'s> = Few<(&'static ArgDef, Few<Type<'s>>)>;

fn groups<'s>(declared: &'static [ArgDef], types: &[Type<'s>], segments: Option<Few<Range<usize>>>) -> Groups<'s> {
    // An op that stands for another has at most one list.
    let mut rest = types;
    let spare = (types.len() + 1).saturating_sub(declared.len());
    let length = |position: usize| match &segments {
        Some(segments) => segments[position].len(),
        None if declared[position].is_variadic() => spare,
        None => 1,
    };
    (0..declared.len())
        .map(|position| (&declared[position], rest.split_off(..length(position)).unwrap_or_default().into()))
        .collect()
}

fn inputs(op: Op, kind: Kind) -> Groups {
    let types: Few<Type> = data_operands(op).skip(usize::from(op.is(Kind::NextIterationSink))).map(Value::ty).collect();
    let segments = if kind == op.kind() { op.operand_segments() } else { None };
    groups(kind.def().inputs, &types, segments)
}

fn outputs(op: Op, kind: Kind) -> Groups {
    let types: Few<Type> = op.result_types().filter(|ty| ty.is_tensor()).collect();
    let segments = if kind == op.kind() { op.result_segments() } else { None };
    groups(kind.def().outputs, &types, segments)
}

/// How a function's nodes refer to each result: `output:0`.
pub fn output_names(op: Op) -> Vec<String> {
    if let Some(stated) = op.attr(names::CUSTOM_OUTPUTS).and_then(Attr::as_array) {
        return stated.iter().filter_map(|name| name.as_str()).map(String::from).collect();
    }
    let groups = outputs(op, registered_kind(op));
    let declared = groups.iter().flat_map(|(arg, types)| (0..types.len()).map(|index| format!("{}:{index}", arg.name)));
    let undeclared = (0..op.num_results()).map(|index| format!("output:{index}"));
    declared.chain(undeclared).take(op.num_results()).collect()
}

/// The node without its name and inputs.
pub fn convert<'s>(op: Op<'s>) -> Result<Node<'s>> {
    let kind = registered_kind(op);
    let exportable = op.num_regions() == 0 || kind == Kind::NoOp;
    ensure!(exportable && (op.is_tf() || kind != op.kind()), op, "has no counterpart in a GraphDef");
    let device = op.device().unwrap_or_default();
    if kind == Kind::Unknown
        && let Some(bytes) = op.attr(names::CUSTOM_NODE).and_then(Attr::as_bytes)
    {
        let own = NodeDef::decode(bytes).map_err(|_| op.error("holds a malformed node"))?;
        return Ok(Node { device, ..Node::like(own) });
    }
    let mut attrs = Attrs::default();
    let mut set = |name: &'s str, value: Result<Proto, Fault>| -> Result<()> {
        let value = value.map_err(|fault| op.error(format_args!("has an attribute '{name}' that {fault}")))?;
        if !name.is_empty() {
            attrs.set(name, value);
        }
        Ok(())
    };
    let def = kind.def();
    for attr in def.attrs.iter().filter(|attr| !attr.derived) {
        kind.default_attr(op.cx(), attr.name).map(|default| set(attr.name, values::write(default))).transpose()?;
    }
    let mut texts = Vec::new();
    for (name, value) in op.attrs() {
        let name = if callee_attr(op) == Some(name.as_str()) { "f" } else { name.as_str() };
        let declared = def.attr(name).is_some_and(|attr| attr.kind != AttrKind::Other);
        let of_ir_only = name == names::DEVICE || (name == "is_stateless" && kind.has(Traits::NAMES_FUNCTIONS));
        if !of_ir_only && (declared || name.starts_with('_') || kind == Kind::Unknown) {
            match Text::of_attr(value) {
                Some(text) => texts.push((name, text)),
                None => set(name, values::write(value))?,
            }
        }
    }

    let dtype = |ty: Type| Ok(Proto::Type(ty.dtype() as i32));
    let shape = |ty: Type| Ok(Proto::Shape(write_shape(ty.shape())));
    for (arg, types) in inputs(op, kind).into_iter().chain(outputs(op, kind)) {
        types.first().map(|&ty| set(arg.type_attr, dtype(ty))).transpose()?;
        set(arg.number_attr, Ok(Proto::I(types.len() as i64)))?;
        if !arg.type_list_attr.is_empty() {
            set(arg.type_list_attr, write_list(types.iter().copied().map(dtype)))?;
        }
    }
    let first = op.result_types().next();
    let held = first.and_then(TfType::subtype);
    for attr in def.attrs.iter().filter(|attr| attr.derived && !op.has_attr(attr.name)) {
        let value = match (attr.name, attr.kind) {
            (_, AttrKind::ShapeList) => Some(write_list(op.result_types().map(shape))),
            (_, AttrKind::Shape) => held.or(first).map(shape),
            ("element_dtype", _) => held.map(dtype),
            ("dtype", _) if kind == Kind::VarHandleOp => held.map(dtype),
            _ => None,
        };
        value.map(|value| set(attr.name, value)).transpose()?;
    }
    if matches!(kind, Kind::Placeholder | Kind::StatelessWhile) && !op.has_attr("shape") {
        match first {
            Some(ty) if kind == Kind::Placeholder => set("shape", shape(ty))?,
            _ => set("output_shapes", write_list(op.result_types().map(shape)))?,
        }
    }
    texts.iter().for_each(|(name, text)| attrs.set_text(name, text));
    Ok(Node { device, ..Node::new(String::new(), op_type(op), Vec::new(), attrs) })
}
