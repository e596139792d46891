//! Tensor arrays and stacks, which are resources: a list in a cell.

use super::prelude::*;
use super::sequences::{maximum_size, split_evenly};
use crate::walk::{Growth, List};
use ir::Type;
use tf_dialect::attrs::TfAttr;

family! { "lists, arrays and stacks":
    TensorArrayV3 => Items(new_array),
    TensorArrayGradV3 => Items(gradient_array),
    TensorArrayWriteV3 => Items(|op| change(op, |array| array.set(op, op.scalar(1)?, op.input(2)?, is_dynamic(array)))),
    TensorArrayScatterV3 => Items(|op| change(op, |array| array.scatter(op, op.input(1)?, op.input(2)?, is_dynamic(array)))),
    TensorArraySplitV3 => Items(split),
    TensorArrayReadV3 => One(|op| contents(op)?.hinted(op.result_type(0)?).get(op, op.scalar(1)?)),
    TensorArrayGatherV3 => One(|op| contents(op)?.hinted(element_type(op, "dtype")?).gather(op, op.input(1)?)),
    TensorArrayConcatV3 => Many(|op| contents(op)?.concatenated(op)),
    TensorArraySizeV3 => One(|op| contents(op)?.size(op)),
    TensorArrayCloseV3 | StackCloseV2 => Structure(|_| Ok(vec![])),

    StackV2 => Items(new_stack),
    StackPushV2 => Items(push),
    StackPopV2 => Items(pop),
}

fn contents(op: Node) -> Result<List> {
    match op.walk.read(op.handle(0)?) {
        Item::List(list) => Ok(list),
        other => refuse!(
            "needs a tensor array or a stack made in this program, but gets a resource with {}",
            other.describe()
        ),
    }
}

/// The scalar that orders the ops on an array. The walk keeps their order anyway.
fn flow(op: Node) -> Item {
    Item::Tensor(op.b.scalar(F32, 0))
}

fn change<'a>(op: Node<'a>, changed: impl FnOnce(List<'a>) -> Result<List<'a>>) -> Result<Vec<Item<'a>>> {
    op.walk.write(op.handle(0)?, Item::List(changed(contents(op)?)?));
    Ok(vec![flow(op)])
}

fn is_dynamic(array: List) -> bool {
    array.growth == Growth::Free
}

/// From the attribute `element_shape`, if the op has it, and from a type attribute or else the first result.
fn element_type<'a>(op: Node<'a>, dtype: &'static str) -> Result<Type<'a>> {
    let element = match op.op.attr(dtype).and_then(TfAttr::as_dtype) {
        Some(dtype) => dtype.ty(op.cx()),
        None => op.result_type(0)?.element(),
    };
    Ok(Type::tensor(op.op.attr("element_shape").and_then(TfAttr::as_shape).flatten(), element))
}

fn new_array(op: Node) -> Result<Vec<Item>> {
    let growth = if op.flag("dynamic_size") { Growth::Free } else { Growth::Bounded };
    let array = List { growth, ..List::zeros(op.count(0)?, element_type(op, "dtype")?) };
    Ok(vec![Item::Handle(op.walk.new_cell(Item::List(array))), flow(op)])
}

/// Each array has one array of gradients for each source, which adds up what is written to it.
fn gradient_array(op: Node) -> Result<Vec<Item>> {
    let array = contents(op)?;
    let zeros =
        List { accumulates: true, growth: Growth::Bounded, ..List::zeros(array.static_length()?, array.known_type()) };
    Ok(vec![
        Item::Handle(op.walk.named_cell(Some(op.handle(0)?), op.str_attr("source")?.into(), Item::List(zeros))),
        flow(op),
    ])
}

fn split(op: Node) -> Result<Vec<Item>> {
    let rows = split_evenly(op, op.input(1)?, 2)?;
    change(op, |array| array.scatter(op, op.b.iota(S32, &[rows.dim(0)], 0), rows, is_dynamic(array)))
}

fn new_stack(op: Node) -> Result<Vec<Item>> {
    Ok(vec![Item::Handle(
        op.walk.new_cell(Item::List(List::empty(maximum_size(op, 0)?, element_type(op, "elem_type")?))),
    )])
}

fn push(op: Node) -> Result<Vec<Item>> {
    change(op, |stack| stack.push(op, op.input(1)?))?;
    Ok(vec![op.item(1)?])
}

fn pop(op: Node) -> Result<Vec<Item>> {
    let (rest, top) = contents(op)?.hinted(op.result_type(0)?).pop(op)?;
    change(op, |_| Ok(rest))?;
    Ok(vec![Item::Tensor(top)])
}
