//! Ops on shapes, and ops that make tensors from shapes.

use super::prelude::*;
use crate::walk::{List, Pushed};
use tf_dialect::{TfOp, TfValue};

family! { "shapes":
    Rank => Unary(|x| x.builder().scalar(S32, x.rank() as i64)),
    Shape | ShapeN => Many(|op| (0..op.arity()).map(|index| shape(op, index)).collect()),
    Size => One(size),
    BroadcastArgs => One(|op| Ok(op.b.sizes(op.result_element(0)?, &broadcast_operands(op)?))),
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
        dims.iter().filter_map(|dim| dim.number()).all(|dim| i128::from(dim) <= element.highest().int()),
        "cannot hold the shape {dims:?} in {element}"
    );
    Ok(op.b.sizes(element, dims))
}

fn size(op: Node) -> Result<Value> {
    let (size, element) = (op.input(0)?.size(), op.result_element(0)?);
    require!(
        size.number().is_none_or(|size| i128::from(size) <= element.highest().int()),
        "cannot hold the size {size} in {element}"
    );
    Ok(op.b.size(element, size))
}

/// The size of an axis in a shape that is padded with leading ones to `rank`.
fn aligned(dims: &[Dim], rank: usize, axis: usize) -> Dim {
    (axis + dims.len()).checked_sub(rank).map_or(Dim::ONE, |own| dims[own])
}

/// The shape that two shapes broadcast to.
pub fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    let rank = a.len().max(b.len());
    let common: Option<_> = (0..rank).map(|axis| aligned(a, rank, axis).broadcast(aligned(b, rank, axis))).collect();
    common.ok_or_else(|| format!("has shapes {a:?} and {b:?}, which do not broadcast together").into())
}

fn broadcast_operands(op: Node) -> Result<Vec<Dim>> {
    let shapes = [op.dims(0)?, op.dims(1)?];
    let common = broadcast(&shapes[0], &shapes[1])?;
    let fits =
        |dims: &Vec<Dim>| dims.iter().rev().zip(common.iter().rev()).all(|(&own, &all)| op.b.broadcasts(own, all));
    require!(
        shapes.iter().all(fits),
        "has shapes {:?} and {:?}, which do not broadcast together",
        shapes[0],
        shapes[1]
    );
    Ok(common)
}

/// The axes to sum over cannot change with the sizes, so the program assumes that an open size is not stretched.
fn broadcast_gradient_args(op: Node) -> Result<Vec<Value>> {
    let (element, shapes) = (op.result_element(0)?, [op.dims(0)?, op.dims(1)?]);
    let rank = broadcast(&shapes[0], &shapes[1])?.len();
    op.assumes_more_of(&shapes.concat())?;
    let mut repeated = [vec![], vec![]];
    let compared = if shapes[0] == shapes[1] { 0 } else { rank };
    for axis in 0..compared {
        let sizes = shapes.each_ref().map(|dims| aligned(dims, rank, axis));
        for side in sizes.iter().positions(|&size| size == 1) {
            repeated[side].push(axis as i64);
        }
        if sizes[0] != sizes[1] && !sizes.contains(&Dim::ONE) {
            if is_decided_by_data(sizes) && is_only_summed_over(op) {
                continue;
            }
            // Nothing could assert it of a size that depends on data.
            if let Some(size) = sizes.into_iter().find(|size| size.depends_on_data() && !size.known_ne(1)) {
                size.as_static()?;
            }
            require!(op.b.equal(sizes[0], sizes[1]), "has the sizes {sizes:?}, which do not broadcast together");
        }
    }
    Ok(repeated.map(|axes| op.b.vector(element, &axes)).into())
}

/// Whether only the data can tell which of two sizes is broadcast to the other, if either is.
fn is_decided_by_data(sizes: [Dim; 2]) -> bool {
    sizes[0] != sizes[1] && !sizes.contains(&Dim::ONE) && sizes.iter().any(|size| size.depends_on_data())
}

/// Whether the axes of a `BroadcastGradientArgs` go only to sums whose rank does not depend on them, as in every gradient
/// that TensorFlow writes. [`summed_where_broadcast`] then sees to the axes that the data decides.
fn is_only_summed_over(args: Node) -> bool {
    let is_reshaped =
        |sum: ir::Op| sum.result(0).uses().iter().all(|usage| usage.op.is(Kind::Reshape) && usage.index == 0);
    let is_sum = |user: ir::Op| user.is(Kind::Sum) && (user.flag("keep_dims") || is_reshaped(user));
    args.op.results().flat_map(|axes| axes.uses()).all(|usage| usage.index == 1 && is_sum(usage.op))
}

/// The operand of a `Sum`. If that undoes a broadcast, it is also summed along each axis that the data makes repeat.
pub fn summed_where_broadcast(sum: Node) -> Result<Value> {
    let mut x = sum.input(0)?;
    if !sum.b.has_open_sizes() || !sum.walk.is_whole_program() {
        return Ok(x);
    }
    let axes = sum.op.operand(1);
    let Some(args) = axes.def_of(Kind::BroadcastGradientArgs).map(|op| Node { op, ..sum }) else { return Ok(x) };
    let shapes = [args.dims(0)?, args.dims(1)?];
    let rank = shapes[0].len().max(shapes[1].len());
    for axis in 0..rank.min(x.rank()) {
        let sizes = shapes.each_ref().map(|dims| aligned(dims, rank, axis));
        if is_decided_by_data(sizes) && is_only_summed_over(args) {
            let own = sizes[axes.index()];
            let dims = x.dims_with(axis, own);
            let total = super::reductions::sum(x, &[axis]).expand(&[axis]).broadcast_in(&dims, &x.axes());
            x = sum.b.size(S64, own).eq(1).select(total, x.with_sizes(&dims));
        }
    }
    Ok(x)
}

fn concat_offset(op: Node) -> Result<Vec<Value>> {
    op.ranked(1, 1..=1)?;
    let first = op.dims(1)?;
    let rank = first.len();
    let axis = op.axis(0, rank)?;
    let mut offset = vec![Dim::ZERO; rank];
    let mut offsets = vec![];
    for index in 1..op.arity() {
        let dims = op.dims(index)?;
        let differs = |other: usize| other != axis && dims[other].known_ne(first[other]);
        let fits = dims.len() == rank && !(0..rank).any(differs);
        require!(fits, "has the shapes {first:?} and {dims:?}, which cannot be joined along axis {axis}");
        offsets.push(op.b.sizes(op.result_element(0)?, &offset));
        offset[axis] += dims[axis];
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
    x.dim(0).as_static()?;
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
            known.ints().into_iter().sorted().eq(0..known.size() as i64),
            "has {:?}, which is not a permutation",
            known.ints()
        );
    }
    let positions = op.b.iota(order.element(), order.dims(), 0);
    super::gather_scatter::scatter_rows(positions, order, positions, None)
}

fn unravel_index(op: Node) -> Result<Value> {
    let (flat, dims) = (op.ranked(0, ..=1)?, op.ranked(1, 1..=1)?);
    let strides = dims.scan(0, true, 1.0, |x, y| x * y) / dims;
    let per_axis =
        |vector: Value<'_>| vector.dims().iter().copied().chain(flat.dims().iter().map(|_| Dim::ONE)).collect_vec();
    Ok(flat / strides.reshape(&per_axis(strides)) % dims.reshape(&per_axis(dims)))
}

fn reshape(op: Node) -> Result<Value> {
    let (x, mut dims) = (op.input(0)?, op.sizes(1)?);
    if let Ok(only) = dims.iter().positions(|dim| !dim.known_ge(1)).exactly_one()
        && dims[only].depends_on_data()
        && !dims[only].known_ge(0)
    {
        // The other sizes leave it one valid value, whether it states that or is -1.
        dims[only] = Dim::from(-1);
    }
    for dim in dims.iter_mut().filter(|dim| dim.depends_on_data()) {
        if !dim.known_ge(0) {
            // It might be -1, so this fails, with the chain back to the data.
            op.constant(1)?;
        }
        *dim = op.bounded(*dim, 1)?;
    }
    if let Some(open) = dims.iter().position(|&dim| dim == -1) {
        // An empty tensor divides its sizes other than zero among the sizes other than zero.
        let ignores_zeros = dims.contains(&Dim::ZERO);
        let product = |dims: &[Dim]| -> Dim {
            dims.iter().filter(|&&dim| !dim.known_le(-1) && (dim != 0 || !ignores_zeros)).product()
        };
        let (total, known) = (product(x.dims()), product(&dims));
        if total == 0 {
            // That none of them is zero.
            op.assumes_more_of(&dims)?;
        }
        require!(ignores_zeros || op.b.equal(total % known, 0), "cannot reshape a {} to {dims:?}", x.shape());
        let may_divide_by_zero = op.walk.options.chosen.allows_empty && !known.known_ge(1) && total % known != 0;
        dims[open] = if may_divide_by_zero && !total.depends_on_data() {
            let without_zeros = |dims: &[Dim]| dims.iter().fold(Dim::ONE, |product, dim| product * dim.max(1));
            // The last factor is 0 just if the tensor is empty and no stated size is.
            without_zeros(x.dims()) / without_zeros(&dims) * total.max(-known + 1).min(1)
        } else {
            total / known
        };
        // Or a later reshape to this tensor's shape could not tell the size from -1.
        if dims[open].depends_on_data() {
            dims[open] = dims[open].max(0);
        }
    }
    Ok(x.reshape(&dims))
}

fn squeeze(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let axes = match semantics::axis_set(&op.ints_attr("squeeze_dims")?, x.rank())? {
        listed if listed.is_empty() => {
            // The result's rank would change with a size of 1, so a symbol is asserted to be more. Not so a size that
            // may even be 0: it stands for whatever TensorFlow takes.
            for &open in x.dims().iter().filter(|dim| !dim.is_static() && !dim.known_ne(1)) {
                op.assumes_more_of(&[open])?;
                if open.depends_on_data() || !open.known_ge(1) || !op.b.at_most(2, open) {
                    open.as_static()?;
                }
            }
            x.dims().iter().positions(|&dim| dim == 1).collect()
        }
        listed => listed,
    };
    require!(
        x.dims_at(&axes).iter().all(|&dim| op.b.equal(dim, 1)),
        "cannot remove the axes {axes:?} of a {}",
        x.shape()
    );
    Ok(x.squeeze(&axes))
}

fn lin_space(op: Node) -> Result<Value> {
    let (start, stop, count) = (op.scalar(0)?, op.scalar(1)?, op.bounded(op.size(2)?, 2)?);
    require!(op.b.at_most(1, count), "needs a positive number of values, but gets {count}");
    Ok([start, stop].precisely(|[start, stop]| match count.number() {
        Some(1) => start.reshape(&[1]),
        None => {
            let steps = op.b.iota(S32, &[count], 0);
            let values = start + steps.convert(start.element()) * ((stop - start) / (count - 1).max(1));
            values.unless(steps.eq((count - 1).max(1)), stop)
        }
        _ => {
            let leading = start + op.b.iota(start.element(), &[count - 1], 0) * ((stop - start) / (count - 1));
            op.b.concatenate(&[leading, stop.reshape(&[1])], 0)
        }
    }))
}

fn range(op: Node) -> Result<Value> {
    let [start, limit, delta] = [op.scalar(0)?, op.scalar(1)?, op.scalar(2)?];
    let count = match [op.constant_unless_data(0)?, op.constant_unless_data(1)?, op.constant_unless_data(2)?] {
        [Some(first), Some(last), Some(step)] => {
            let [first, last, step] = [first, last, step].map(|literal| literal.get(0));
            let advances = step.float() != 0.0 && (last.float() - first.float()) * step.float() >= 0.0;
            require!(advances, "cannot get from {} to {} in steps of {}", first.float(), last.float(), step.float());
            Dim::from(match op.try_constant(((limit - start) / delta).widened()) {
                Some(steps) if start.element().is_float() => steps.get(0).float().ceil() as i64,
                _ => (last.int() - first.int()).unsigned_abs().div_ceil(step.int().unsigned_abs().max(1)) as i64,
            })
        }
        [first, last, _] => {
            let blamed = if last.is_none() {
                1
            } else if first.is_none() {
                0
            } else {
                2
            };
            op.bounded(open_count(op, [start, limit, delta])?, blamed)?
        }
    };
    Ok([start, delta].precisely(|[start, delta]| start + op.b.iota(start.element(), &[count], 0) * delta))
}

/// The length of a range whose start, limit and step are not all constant.
fn open_count<'a>(op: Node<'a>, operands: [Value<'a>; 3]) -> Result<Dim> {
    let whole_number = |value: Value<'a>| match op.try_constant(value).map(|literal| literal.get(0)) {
        Some(number) if number.float().fract() == 0.0 => Some(Dim::from(number.int() as i64)),
        _ => Some(value.unconverted().as_sizes()?[0]),
    };
    if let [Some(first), Some(last), Some(step)] = operands.map(whole_number) {
        require!(step != 0, "cannot get from {first} to {last} in steps of 0");
        if step.known_ge(1) {
            return Ok((last - first).div_ceil(step).max(0));
        } else if step.known_le(-1) {
            return Ok((first - last).div_ceil(-step).max(0));
        }
    }
    let [start, limit, delta] =
        if operands[0].element().is_float() { operands.widened() } else { operands.map(|x| x.convert(F64)) };
    let count = ((limit - start) / delta).ceil().convert(S64).as_sizes();
    count.map(|count| count[0]).ok_or_else(|| "has operands that are not numbers".to_owned().into())
}

fn zeros_like(op: Node) -> Result<Vec<Item>> {
    Ok(vec![match op.item(0)? {
        Item::List(list) => {
            Item::List(List { buffer: list.buffer.map(|buffer| buffer.full_like(0)), pushed: Pushed::Anything, ..list })
        }
        _ => Item::Tensor(op.input(0)?.full_like(0)),
    }])
}
