//! Ops that pass on, make or look into resources and tensor lists, whose types say what they hold.

use tf_dialect::prelude::*;

use super::Site;
use crate::shapes::dims::{Dims, Shape, axis_index, is_handle, meet, merged, product, quotient, unknown_dims};

pub(super) fn rule<'s>(site: &Site<'_, 's>) -> Option<Few<Type<'s>>> {
    use Kind::*;
    let op = site.op;
    let operand = |index: usize| Some(op.get_operand(index)?.ty());
    let result = |index: usize| op.result_types().nth(index);
    let only = |ty: Type<'s>| Some(Few::from_elem(ty, 1));
    let shaped = |index: usize, shape: Option<Dims>| Some(Type::tensor(shape.as_deref(), result(index)?.element()));
    let contents = || operand(0)?.subtype()?.shape();
    // The shape of a list's elements, from its type and from an operand that states it.
    let element = |stated: usize| merged(contents(), site.as_shape(stated).as_deref());
    let rows = |count: i64, row: Option<Dims>| shaped(0, row.map(|row| [count].into_iter().chain(row).collect()));
    let list_of = |shape: Option<Dims>, dtype: Option<Type<'s>>| {
        let list = result(0)?.with_shape(&[]);
        let dtype = list.subtype().or(dtype).map(Type::element);
        only(dtype.map_or(list, |dtype| list.with_subtypes(&[Type::tensor(shape.as_deref(), dtype)])))
    };
    let row_shape = || site.dims(0).and_then(|dims| dims.get(1..));
    match op.kind() {
        IdentityN | StopGradient | XlaSharding => Some(op.operand_types().collect()),
        Cast if is_handle(operand(0)?) && crate::shapes::helps_a_user(op) => only(operand(0)?),
        AddN | TPUReplicatedInput => only(op.operand_types().reduce(meet)?),
        TPUReplicatedOutput => Some(Few::from_elem(operand(0)?, op.num_results())),
        TPUPartitionedInput | TPUPartitionedInputV2 => {
            let piece = op.operand_types().reduce(meet)?;
            let whole = |piece: Type<'s>| partitioned(site, piece.shape(), true).map(|dims| piece.with_shape(&dims));
            if !piece.is_resource() {
                return only(whole(piece)?);
            }
            let held = piece.subtype().and_then(whole);
            only(if held == piece.subtype() { piece } else { piece.with_subtypes(held.as_slice()) })
        }
        TPUPartitionedOutput | TPUPartitionedOutputV2 => {
            Some(Few::from_elem(shaped(0, partitioned(site, site.dims(0), false))?, op.num_results()))
        }
        // TensorFlow's MLIR dumps keep the shapes of a partial batch only on the op that fetches it.
        OptionalGetValue => {
            let fetch = site.known.origin_outside_branches(op.get_operand(0)?).def_of(IteratorGetNextAsOptional)?;
            let shapes = fetch.attr("output_shapes")?.as_array().filter(|shapes| shapes.len() == op.num_results())?;
            let typed = |(shape, ty): (&Attr<'s>, Type<'s>)| Some(Type::tensor(shape.as_shape()?, ty.element()));
            shapes.iter().zip(op.result_types()).map(typed).collect()
        }
        ReadVariableOp => only(operand(0)?.subtype()?),
        VariableShape | TensorListElementShape => only(result(0)?.with_shape(&[contents()?.len() as i64])),

        EmptyTensorList | TensorListReserve => list_of(site.as_shape(0), None),
        TensorListFromTensor => list_of(merged(site.as_shape(1).as_deref(), row_shape()), operand(0)),
        TensorListScatter | TensorListScatterV2 => list_of(site.as_shape(2), operand(0)),
        TensorListPushBack | TensorListSetItem | TensorListResize | TensorListScatterIntoExistingList => {
            only(operand(0)?.with_shape(&[]))
        }
        TensorListSplit => list_of(site.as_shape(1), operand(0)),
        TensorListPopBack => Some(Few::from_slice(&[operand(0)?.with_shape(&[]), shaped(1, element(1))?])),
        TensorListGetItem => only(shaped(0, element(2))?),
        TensorListStack => only(rows(site.int_attr("num_elements")?, element(1))?),
        TensorListGather => only(rows(site.size(1, 0), element(2))?),
        TensorListConcat | TensorListConcatV2 => {
            let stated = if op.is(TensorListConcat) { merged(contents(), stated_element(op)) } else { element(1) };
            let rest = stated.and_then(|dims| dims.get(1..).map(Dims::from_slice));
            Some(Few::from_slice(&[rows(DYNAMIC, rest)?, result(1)?.with_shape(&[DYNAMIC])]))
        }
        TensorArrayV3 => Some(Few::from_slice(&[result(0)?.with_shape(&[2]), result(1)?.with_shape(&[])])),
        TensorArrayWriteV3 | TensorArrayScatterV3 | TensorArraySplitV3 => only(result(0)?.with_shape(&[])),
        TensorArrayReadV3 => only(shaped(0, array_element(op))?),
        TensorArrayGatherV3 => only(rows(site.size(1, 0), merged(array_element(op).as_deref(), stated_element(op)))?),
        _ => None,
    }
}

/// The shape of the whole from that of a piece if `joining`, and otherwise the other way round.
fn partitioned(site: &Site, dims: Option<&[i64]>, joining: bool) -> Shape {
    let scale = |size: i64, pieces: i64| if joining { product(size, pieces) } else { quotient(size, pieces) };
    if let Some(counts) = site.op.attr("partition_dims") {
        let counts = counts.as_ints()?;
        let of_same_rank = if counts.is_empty() { None } else { Some(unknown_dims(counts.len())) };
        let dims = merged(dims, of_same_rank.as_deref())?;
        return Some(
            dims.iter().enumerate().map(|(axis, &size)| scale(size, *counts.get(axis).unwrap_or(&1))).collect(),
        );
    }
    let pieces = if joining { site.op.num_operands() } else { site.op.num_results() };
    let (mut dims, axis) = (Dims::from_slice(dims?), site.int_attr("partition_dim")?);
    if axis != -1 {
        let axis = axis_index(axis, dims.len())?;
        dims[axis] = scale(dims[axis], pieces as i64);
    }
    Some(dims)
}

fn stated_element(op: Op<'_>) -> Option<&[i64]> {
    op.attr("element_shape")?.as_shape()?
}

/// The shape that a tensor array was declared to hold.
fn array_element(user: Op) -> Option<Dims> {
    stated_element(user.get_operand(0)?.def_of(Kind::TensorArrayV3)?).map(Dims::from_slice)
}
