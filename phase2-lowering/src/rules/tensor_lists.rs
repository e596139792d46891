//! Tensor lists, which are values: each change makes a new one.

use super::prelude::*;
use super::sequences::{FIXED_SIZE, maximum_size, split_evenly};
use crate::walk::{Length, List};
use ir::{DYNAMIC, Type};
use tf_dialect::attrs::TfAttr;
use tf_dialect::{DType, TfType};

family! { "lists, arrays and stacks":
    EmptyTensorList => Items(|op| made(with_element_dims(op, 0, List::empty(maximum_size(op, 1)?, declared_type(op, 0)?))?)),
    TensorListReserve => Items(|op| made(with_element_dims(op, 0, List::zeros(op.count(1)?, declared_type(op, 0)?))?)),
    TensorListFromTensor => Items(|op| made(List::of_rows(op.input(0)?, stored_type(op, 1)?)?)),
    TensorListSplit => Items(|op| made(List::of_rows(split_evenly(op, op.input(0)?, 2)?, stored_type(op, 1)?)?)),
    TensorListScatter | TensorListScatterV2 => Items(scatter_into_new),
    TensorListScatterIntoExistingList => Items(scatter_into_existing),
    TensorListResize => Items(resize),
    TensorListSetItem => Items(|op| made(op.list(0)?.set(op, op.scalar(1)?, op.input(2)?, op.flag("resize_if_index_out_of_bounds"))?)),
    TensorListPushBack => Items(|op| op.for_each_alternative(1, &[1], |op| push(op, op.list(0)?, 1))),
    TensorListPopBack => Items(|op| op.for_each_alternative(0, &[0, -1], |op| pop(op, hinted(op, 1, 1, 0)?))),
    TensorListGetItem => One(|op| hinted(op, 2, 0, 0)?.get(op, op.scalar(1)?)),
    TensorListGather => One(|op| hinted(op, 2, 0, 1)?.gather(op, op.input(1)?)),
    TensorListStack => One(stack),
    TensorListConcat | TensorListConcatV2 => Many(|op| op.list(0)?.concatenated(op)),
    TensorListLength => One(|op| op.list(0)?.size(op)),
    TensorListElementShape => One(element_shape),
}

fn made(list: List) -> Result<Vec<Item>> {
    Ok(vec![Item::List(list)])
}

/// What an `element_shape` operand says, as far as it is constant: -1 is an unknown size, or as a scalar an unknown rank.
fn shaped_by(op: Node, index: usize, dtype: DType) -> Result<Type> {
    if op.input(index)?.rank() == 0 {
        return Ok(dtype.unranked(op.cx()));
    }
    Ok(dtype.tensor(op.cx(), &op.partial_ints(index)?.into_iter().map(|dim| dim.unwrap_or(DYNAMIC)).collect_vec()))
}

/// The list, with the sizes in an `element_shape` operand if they are all known and some are symbolic.
fn with_element_dims<'a>(op: Node<'a>, index: usize, list: List<'a>) -> Result<List<'a>> {
    let stated = op.input(index)?;
    if !op.b.has_open_sizes() || stated.rank() != 1 {
        return Ok(list);
    }
    let are_whole = |sizes: &Vec<Dim>| sizes.iter().all(|size| size.known_ge(0) && !size.depends_on_data());
    let dims = stated.known_sizes().filter(are_whole).map(|sizes| op.b.zeros(Pred, &sizes).dims());
    Ok(List { element_dims: list.element_dims.or(dims), ..list })
}

/// The element type of a new list.
fn declared_type(op: Node, shape: usize) -> Result<Type> {
    let subtype = op.result_type(0)?.subtype();
    let dtype = subtype.map_or_else(|| op.attr("element_dtype", TfAttr::as_dtype), |subtype| Ok(subtype.dtype()))?;
    let stated = shaped_by(op, shape, dtype)?;
    Ok(subtype.and_then(|subtype| tf_dialect::types::refine(stated, subtype)).unwrap_or(stated))
}

/// The element type of a list made from the first operand.
fn stored_type(op: Node, shape: usize) -> Result<Type> {
    op.input(0)?;
    shaped_by(op, shape, op.op.operand(0).dtype())
}

/// The first operand, with what the reading op knows of its elements: from an operand, and from the type of a result
/// that has `leading` more axes.
fn hinted(op: Node, shape: usize, result: usize, leading: usize) -> Result<List> {
    let (list, declared) = (op.list(0)?, op.result_type(result)?);
    if list.buffer.is_some() {
        return Ok(list);
    }
    let from_result = Type::tensor(declared.shape().and_then(|dims| dims.get(leading..)), declared.element());
    with_element_dims(op, shape, list.hinted(shaped_by(op, shape, declared.dtype())?).hinted(from_result))
}

fn resize(op: Node) -> Result<Vec<Item>> {
    let (list, length) = (op.list(0)?, op.scalar(1)?);
    let is_static = op.try_constant(length).is_some() && list.static_length().is_ok();
    made(if is_static { list.resized(op, op.count(1)?)? } else { list.resized_to(op, length)? })
}

fn scatter_into_new(op: Node) -> Result<Vec<Item>> {
    let length = if op.arity() > 3 { op.size(3)? } else { Dim::from(-1) };
    let is_open = !length.known_ge(0);
    made(List::zeros(op.bounded(length.max(0), 3)?, stored_type(op, 2)?).scatter(
        op,
        op.input(1)?,
        op.input(0)?,
        is_open,
    )?)
}

fn scatter_into_existing(op: Node) -> Result<Vec<Item>> {
    let [rows, positions] = op.inputs_from(1)?;
    let list = op.list(0)?;
    if op.try_constant(positions).is_some() {
        return made(list.scatter(op, positions, rows, true)?);
    }
    require!(
        !positions.size().known_ge(list.slots + 1),
        "extends a list of {} elements, to positions known only at run time", list.slots;
        FIXED_SIZE
    );
    made(List { may_be_longer: true, ..list.scatter(op, positions, rows, false)? })
}

/// Adds an operand, a tensor or a list, at the end.
pub fn push<'a>(op: Node<'a>, list: List<'a>, index: usize) -> Result<Vec<Item<'a>>> {
    made(match op.item(index)? {
        Item::List(inner) => list.push_list(op, inner)?,
        _ => list.push(op, op.input(index)?)?,
    })
}

/// Gives the rest of the list, and its last element.
pub fn pop<'a>(op: Node<'a>, list: List<'a>) -> Result<Vec<Item<'a>>> {
    Ok(match list.inner_lengths {
        Some(lengths) => list.pop_list(op, lengths).map(|(rest, last)| vec![Item::List(rest), Item::List(last)])?,
        None => list.pop(op).map(|(rest, last)| vec![Item::List(rest), Item::Tensor(last)])?,
    })
}

fn stack(op: Node) -> Result<Value> {
    let (list, expected) = (hinted(op, 1, 0, 1)?, op.int_attr("num_elements")?);
    match list.length {
        _ if expected < 0 => list.stacked(op),
        Length::Static(length) if !op.b.equal(length, expected) => {
            refuse!("expects {expected} elements, but the list has {length}")
        }
        // TensorFlow fails if the list has any other length.
        _ => List { length: Length::Static(expected.into()), may_be_longer: false, ..list }.stacked(op),
    }
}

fn element_shape(op: Node) -> Result<Value> {
    let element = op.result_element(0)?;
    let list = op.list(0)?;
    if let Some(dims) = list.buffer.map(|buffer| &buffer.dims()[1..]).or(list.element_dims) {
        return Ok(op.b.sizes(element, dims));
    }
    Ok(list.known_type().shape().map_or_else(|| op.b.scalar(element, DYNAMIC), |dims| op.b.vector(element, dims)))
}
