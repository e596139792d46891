//! What the op table declares.

use ir::{Attr, AttrView, Few, Op, Result, Type, Value, bail, ensure};
use itertools::Itertools;

use crate::attrs::TfAttr;
use crate::table::{ArgDef, AttrKind};
use crate::{DType, Kind, TfOp, TfType, names};

pub fn check(op: Op, kind: Kind) -> Result<()> {
    if kind == Kind::Unknown {
        return Ok(());
    }
    let def = kind.def();
    let branches = matches!(kind, Kind::Branch | Kind::CondBranch);
    ensure!(branches || op.successors().len() == 0, op, "cannot branch to a block");
    if op.is_tf() {
        let fits =
            |declared: &[ArgDef], count: usize| declared.len() == count && !declared.iter().any(ArgDef::is_variadic);
        if !fits(def.inputs, op.num_operands()) && op.operand_segments().is_none() {
            bail!(op, "has {} operands, which do not fit its inputs: {}", op.num_operands(), listed(def.inputs);
                "give it one operand for each");
        }
        if !fits(def.outputs, op.num_results()) && op.result_segments().is_none() {
            bail!(op, "has {} results, which do not fit its outputs: {}", op.num_results(), listed(def.outputs);
                "give it one result for each");
        }
        if def.inputs.iter().any(ArgDef::is_variadic) {
            check_lists(op, kind)?;
        }
        require_tensors(op)?;
        require_handles(op, def.inputs)?;
    }
    for attr in def.attrs.iter().filter(|attr| attr.inherent) {
        match op.attr(attr.name) {
            None => ensure!(
                !attr.required || [names::OPERAND_SEGMENT_SIZES, names::RESULT_SEGMENT_SIZES].contains(&attr.name),
                op,
                "needs the attribute '{}'", attr.name;
                "add it, as in {} = {}", attr.name, attr.kind.example()
            ),
            Some(value) => ensure!(
                is_of_kind(value, attr.kind),
                op,
                "has the wrong kind of value for '{}'", attr.name;
                "write it like {} = {}", attr.name, attr.kind.example()
            ),
        }
    }
    match kind {
        Kind::Const | Kind::ArithConstant => ensure!(op.num_results() == 1, op, "must have one result"),
        Kind::Identity | Kind::TPUReplicatedInput | Kind::TPUPartitionedInputV2 if op.result(0).is_resource() => {
            if let Some(other) = op.operands().find(|&operand| !may_be_handle(operand)) {
                bail!(op, "cannot make a handle of a {}", other.ty(); "give its result the type of its operands");
            }
        }
        Kind::TensorCast => {
            ensure!(op.num_operands() == 1 && op.num_results() == 1, op, "must have one operand and one result")
        }
        _ if branches => {
            let conditions = usize::from(kind == Kind::CondBranch);
            ensure!(
                op.successors().len() == 1 + conditions && op.num_operands() >= conditions,
                op,
                "lacks an operand or a block"
            );
            let wanted: Vec<_> = op.successors().flat_map(|block| block.arg_types()).collect();
            super::same_types(op, "passes", op.operand_types().skip(conditions), wanted.into_iter(), |a, b| a == b)?;
        }
        _ => {}
    }
    Ok(())
}

pub fn require_tensors(op: Op) -> Result<()> {
    if let Some(ty) = op.operand_types().chain(op.result_types()).find(|ty| !ty.is_tensor()) {
        bail!(op, "works on tensors, not on a {ty}"; "write a scalar's type like tensor<f32>");
    }
    Ok(())
}

/// The result of a custom op has no type.
fn may_be_handle(value: Value) -> bool {
    value.is_resource() || value.ty().element() == Type::none(value.cx())
}

/// Passes follow what an op declares to be a resource, so it must be one.
fn require_handles(op: Op, inputs: &[ArgDef]) -> Result<()> {
    for input in inputs.iter().filter(|input| input.dtype == DType::Resource as u8) {
        for handle in op.inputs(input.name) {
            ensure!(may_be_handle(handle), op, "needs a resource as '{}', but gets a {}", input.name, handle.ty();
                "pass the handle, and not the value that is read through it");
            if let Some(held) = handle.subtype().filter(|held| held.dtype() == DType::Invalid) {
                bail!(op, "gets a resource that holds a {held}, a type that TensorFlow lacks"; "correct its type");
            }
        }
    }
    Ok(())
}

/// Lists whose length one attribute gives, such as the operands and the results of `ShapeN`, must be equally long.
fn check_lists(op: Op, kind: Kind) -> Result<()> {
    let def = kind.def();
    let segments = op.operand_segments().into_iter().chain(op.result_segments()).flatten();
    let args = def.inputs.iter().chain(def.outputs).zip(segments);
    let lists = args.filter(|(arg, _)| !arg.number_attr.is_empty() || !arg.type_list_attr.is_empty());
    for [(a, first), (b, second)] in lists.collect::<Few<_>>().into_iter().array_combinations() {
        ensure!(
            (a.number_attr, a.type_list_attr) != (b.number_attr, b.type_list_attr) || first.len() == second.len(),
            op,
            "has {} values as '{}', but {} as '{}'", first.len(), a.name, second.len(), b.name;
            "make the two lists equally long"
        );
    }
    Ok(())
}

fn listed(declared: &[ArgDef]) -> String {
    let names: Vec<String> =
        declared.iter().map(|arg| format!("{}{}", arg.name, if arg.is_variadic() { "..." } else { "" })).collect();
    format!("({})", names.join(", "))
}

fn is_of_kind(value: Attr, kind: AttrKind) -> bool {
    let list_of = |item| value.as_array().is_some_and(|items| items.iter().all(|&each| is_of_kind(each, item)));
    match (kind, value.view()) {
        (AttrKind::Other, _)
        | (AttrKind::Int, AttrView::Int(..))
        | (AttrKind::Float, AttrView::Float(..))
        | (AttrKind::Bool, AttrView::Bool(_))
        | (AttrKind::String, AttrView::String(_))
        | (AttrKind::Type, AttrView::Type(_))
        | (AttrKind::Tensor, AttrView::Dense(_) | AttrView::Opaque { ty: Some(_), .. })
        | (AttrKind::Func, AttrView::Symbol { .. } | AttrView::Opaque { .. }) => true,
        (AttrKind::String, _) => crate::Text::of_attr(value).is_some(),
        (AttrKind::Shape, _) => value.as_shape().is_some(),
        (AttrKind::IntList, _) => list_of(AttrKind::Int),
        (AttrKind::FloatList, _) => list_of(AttrKind::Float),
        (AttrKind::BoolList, _) => list_of(AttrKind::Bool),
        (AttrKind::StringList, _) => list_of(AttrKind::String),
        (AttrKind::TypeList, _) => list_of(AttrKind::Type),
        (AttrKind::ShapeList, _) => list_of(AttrKind::Shape),
        (AttrKind::TensorList, _) => list_of(AttrKind::Tensor),
        (AttrKind::FuncList, _) => list_of(AttrKind::Func),
        _ => false,
    }
}
