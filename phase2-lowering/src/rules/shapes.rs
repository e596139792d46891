//! Ops on shapes, and ops that make tensors from shapes.

use super::prelude::*;
use crate::walk::{List, Pushed};

family! { "shapes":
    Rank => Unary(|x| x.builder().scalar(S32, x.rank() as i64)),
    Shape | ShapeN => Many(|op| (0..op.arity()).map(|index| shape(op, index)).collect()),
    Size => One(size),
    BroadcastArgs => One(|op| Ok(op.b.vector(op.result_element(0)?, &semantics::broadcast(&op.dims(0)?, &op.dims(1)?)?))),
    BroadcastGradientArgs => Many(broadcast_gradient_args),
    ConcatOffset => Many(concat_offset),
    DataFormatDimMap => One(data_format_dim_map),
    DataFormatVecPermute => One(data_format_vec_permute),
    InvertPermutation => One(invert_permutation),
    UnravelIndex => One(unravel_index),

    ExpandDims => One(|op| Ok(op.input(0)?.expand(&[op.axis(1, op.input(0)?.rank() + 1)?]))),
    Reshape => One(reshape),
    Squeeze => One(squeeze),
    BroadcastTo => One(|op| Ok(op.input(0)?.broadcast_to(&op.dims(1)?))),

    Empty => One(|op| Ok(op.b.zeros(op.result_element(0)?, &op.dims(0)?))),
    Fill => One(|op| Ok(op.scalar(1)?.broadcast_to(&op.dims(0)?))),
    LinSpace => One(lin_space),
    OnesLike => Unary(|x| x.full_like(1)),
    Range => One(range),
    ZerosLike => Items(|op| op.for_each_alternative(0, &[0], zeros_like)),
}

fn shape(op: Node, index: usize) -> Result<Value> {
    let element = op.result_element(index)?;
    let dims = if let Item::List(_) = op.item(index)? { &[] } else { op.input(index)?.dims() };
    require!(
        dims.iter().all(|&dim| i128::from(dim) <= element.highest().int()),
        "cannot hold the shape {dims:?} in {element}"
    );
    Ok(op.b.vector(element, dims))
}

fn size(op: Node) -> Result<Value> {
    let (size, element) = (op.input(0)?.size(), op.result_element(0)?);
    require!(i128::from(size) <= element.highest().int(), "cannot hold the size {size} in {element}");
    Ok(op.b.scalar(element, size))
}

fn broadcast_gradient_args(op: Node) -> Result<Vec<Value>> {
    let element = op.result_element(0)?;
    Ok(semantics::broadcast_gradient_axes(&op.dims(0)?, &op.dims(1)?)?.map(|axes| op.b.vector(element, &axes)).into())
}

fn concat_offset(op: Node) -> Result<Vec<Value>> {
    let rank = op.ranked(1, 1..=1)?.size() as usize;
    let axis = op.axis(0, rank)?;
    let mut offset = vec![0i64; rank];
    let mut offsets = vec![];
    for index in 1..op.arity() {
        let dims = op.dims(index)?;
        require!(dims.len() == rank, "has shapes of different ranks");
        offsets.push(op.b.vector(op.result_element(0)?, &offset));
        offset[axis] = offset[axis].saturating_add(dims[axis]);
    }
    Ok(offsets)
}

/// For each letter of the format `from`, its position in the format `to`.
fn positions(from: &str, to: &str) -> Result<Vec<i64>> {
    let is_permutation = from.chars().all_unique() && from.chars().sorted().eq(to.chars().sorted()) && !from.is_empty();
    require!(is_permutation, "has the formats '{from}' and '{to}', which are not permutations of each other");
    Ok(from
        .chars()
        .filter_map(|letter| to.chars().position(|other| other == letter))
        .map(|position| position as i64)
        .collect())
}

fn data_format_dim_map(op: Node) -> Result<Value> {
    let (x, map) = (op.input(0)?, positions(op.str_attr("src_format")?, op.str_attr("dst_format")?)?);
    let axis = super::elementwise::floor_mod(x, x.scalar_like(map.len() as i64));
    Ok(op.b.vector(x.element(), &map).take(axis, 0, 0))
}

fn data_format_vec_permute(op: Node) -> Result<Value> {
    let x = op.ranked(0, 1..=2)?;
    // A vector that is two short lists only the spatial axes.
    let listed = |format: &str| -> String {
        format.chars().filter(|letter| x.dim(0) + 2 != format.len() as i64 || !"NC".contains(*letter)).collect()
    };
    let sources = positions(&listed(op.str_attr("dst_format")?), &listed(op.str_attr("src_format")?))?;
    require!(x.dim(0) == sources.len() as i64, "cannot permute a {} by a format of {} axes", x.shape(), sources.len());
    Ok(x.take(op.b.vector(S32, &sources), 0, 0))
}

fn invert_permutation(op: Node) -> Result<Value> {
    let order = op.ranked(0, 1..=1)?;
    if let Some(known) = op.try_constant(order) {
        require!(
            known.ints().into_iter().sorted().eq(0..order.size()),
            "has {:?}, which is not a permutation",
            known.ints()
        );
    }
    let positions = op.b.iota(order.element(), order.dims(), 0);
    super::gather_scatter::scatter_rows(positions, order, positions, None)
}

fn unravel_index(op: Node) -> Result<Value> {
    let (flat, dims) = (op.ranked(0, ..=1)?, op.ranked(1, 1..=1)?);
    let strides = super::reductions::running(dims, 0, true, 1.0, |x, y| x * y) / dims;
    let per_axis = |vector: Value<'_>| vector.dims().iter().copied().chain(flat.dims().iter().map(|_| 1)).collect_vec();
    Ok(flat / strides.reshape(&per_axis(strides)) % dims.reshape(&per_axis(dims)))
}

fn reshape(op: Node) -> Result<Value> {
    let (x, mut dims) = (op.input(0)?, op.ints(1)?);
    if let Some(open) = dims.iter().position(|&dim| dim == -1) {
        // An empty tensor divides its sizes other than zero among the sizes other than zero.
        let ignores_zeros = dims.contains(&0);
        let product = |dims: &[i64]| {
            dims.iter()
                .filter(|&&dim| dim > 0 || dim == 0 && !ignores_zeros)
                .fold(1i64, |all, &dim| all.saturating_mul(dim))
        };
        let (total, known) = (product(x.dims()), product(&dims));
        require!(total % known == 0 || ignores_zeros, "cannot reshape a {} to {dims:?}", x.shape());
        dims[open] = total / known;
    }
    Ok(x.reshape(&dims))
}

fn squeeze(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let axes = match semantics::axis_set(&op.ints_attr("squeeze_dims")?, x.rank())? {
        listed if listed.is_empty() => x.dims().iter().positions(|&dim| dim == 1).collect(),
        listed => listed,
    };
    require!(x.dims_at(&axes).iter().all(|&dim| dim == 1), "cannot remove the axes {axes:?} of a {}", x.shape());
    Ok(x.squeeze(&axes))
}

fn lin_space(op: Node) -> Result<Value> {
    let (start, stop, count) = (op.scalar(0)?, op.scalar(1)?, op.int(2)?);
    require!(count > 0, "needs a positive number of values, but gets {count}");
    Ok([start, stop].precisely(|[start, stop]| match count {
        1 => start.reshape(&[1]),
        _ => {
            let leading = start + op.b.iota(start.element(), &[count - 1], 0) * ((stop - start) / (count - 1));
            op.b.concatenate(&[leading, stop.reshape(&[1])], 0)
        }
    }))
}

fn range(op: Node) -> Result<Value> {
    let [start, limit, delta] = [op.scalar(0)?, op.scalar(1)?, op.scalar(2)?];
    let [first, last, step] = [op.constant(0)?.get(0), op.constant(1)?.get(0), op.constant(2)?.get(0)];
    let advances = step.float() != 0.0 && (last.float() - first.float()) * step.float() >= 0.0;
    require!(advances, "cannot get from {} to {} in steps of {}", first.float(), last.float(), step.float());
    let count = match op.try_constant(((limit - start) / delta).widened()) {
        Some(steps) if start.element().is_float() => steps.get(0).float().ceil() as i64,
        _ => (last.int() - first.int()).unsigned_abs().div_ceil(step.int().unsigned_abs().max(1)) as i64,
    };
    Ok([start, delta].precisely(|[start, delta]| start + op.b.iota(start.element(), &[count], 0) * delta))
}

fn zeros_like(op: Node) -> Result<Vec<Item>> {
    Ok(vec![match op.item(0)? {
        Item::List(list) => {
            Item::List(List { buffer: list.buffer.map(|buffer| buffer.full_like(0)), pushed: Pushed::Anything, ..list })
        }
        _ => Item::Tensor(op.input(0)?.full_like(0)),
    }])
}
