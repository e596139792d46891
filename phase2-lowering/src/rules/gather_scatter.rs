//! Reading and writing at indices known at run time.
//!
//! An XLA program cannot fail, so as in TensorFlow's compiler a read out of range is clamped and a write out of range
//! is dropped.

use super::prelude::*;
use hlo::Indexing;
use tf_dialect::TfValue;

family! { "gather and scatter":
    Gather => One(|op| gather(op.input(0)?, op.input(1)?, 0, 0)),
    GatherV2 => One(gather_along_axis),
    GatherNd => One(|op| gather_nd(op, op.input(0)?)),
    ResourceGather => One(resource_gather),
    ResourceGatherNd => One(|op| gather_nd(op, op.variable(0)?)),
    OneHot => One(one_hot),

    ScatterNd => One(|op| scatter_nd(op.b.zeros(op.input(1)?.element(), &op.dims(2)?), op.input(0)?, op.input(1)?, Some(Binary::Add))),
    TensorScatterAdd | ScatterNdNonAliasingAdd => One(|op| tensor_scatter(op, Some(Binary::Add))),
    TensorScatterMax => One(|op| tensor_scatter(op, Some(Binary::Max))),
    TensorScatterMin => One(|op| tensor_scatter(op, Some(Binary::Min))),
    TensorScatterSub => One(|op| tensor_scatter(op, Some(Binary::Sub))),
    TensorScatterUpdate => One(|op| tensor_scatter(op, None)),
    InplaceAdd => One(|op| in_place(op, Some(Binary::Add))),
    InplaceSub => One(|op| in_place(op, Some(Binary::Sub))),
    InplaceUpdate => One(|op| in_place(op, None)),
    ResourceScatterAdd => Effect(|op| into_variable(op, scatter_rows, Some(Binary::Add))),
    ResourceScatterDiv => Effect(|op| into_variable(op, scatter_rows, Some(Binary::Div))),
    ResourceScatterMax => Effect(|op| into_variable(op, scatter_rows, Some(Binary::Max))),
    ResourceScatterMin => Effect(|op| into_variable(op, scatter_rows, Some(Binary::Min))),
    ResourceScatterMul => Effect(|op| into_variable(op, scatter_rows, Some(Binary::Mul))),
    ResourceScatterSub => Effect(|op| into_variable(op, scatter_rows, Some(Binary::Sub))),
    ResourceScatterUpdate => Effect(|op| into_variable(op, scatter_rows, None)),
    ResourceScatterNdAdd => Effect(|op| into_variable(op, scatter_nd, Some(Binary::Add))),
    ResourceScatterNdMax => Effect(|op| into_variable(op, scatter_nd, Some(Binary::Max))),
    ResourceScatterNdMin => Effect(|op| into_variable(op, scatter_nd, Some(Binary::Min))),
    ResourceScatterNdSub => Effect(|op| into_variable(op, scatter_nd, Some(Binary::Sub))),
    ResourceScatterNdUpdate => Effect(|op| into_variable(op, scatter_nd, None)),
}

/// A negative number of batch dimensions counts from the rank of the indices.
pub fn batch_axes(indices: Value, batch_dims: i64) -> i64 {
    if batch_dims < 0 { batch_dims + indices.rank() as i64 } else { batch_dims }
}

fn gather<'a>(params: Value<'a>, indices: Value<'a>, axis: i64, batch_dims: i64) -> Result<Value<'a>> {
    let batch = batch_axes(indices, batch_dims);
    let axis = semantics::axis(axis, params.rank())?;
    let fits = (0..=axis.min(indices.rank()) as i64).contains(&batch);
    require!(fits, "cannot have {batch_dims} batch dimensions with axis {axis} and indices of rank {}", indices.rank());
    Ok(params.take(indices, axis, batch as usize))
}

fn gather_along_axis(op: Node) -> Result<Value> {
    let [params, indices] = if takes_rows(op) { rows_and_indices(op)? } else { op.inputs()? };
    gather(params, indices, op.int(2)?, op.int_attr("batch_dims")?)
}

/// Whether a `GatherV2` is along the first axis, with no batch.
fn takes_rows(op: Node) -> bool {
    matches!((op.int(2), op.int_attr("batch_dims")), (Ok(0), Ok(0)))
}

/// The first two operands of an op that takes rows at indices, or a cheaper pair that gives the same rows.
///
/// An embedding lookup gathers the rows of the distinct ids, and then takes one of those for each id. Taking them
/// straight from the table saves the sort in `Unique`.
pub fn rows_and_indices(op: Node<'_>) -> Result<[Value<'_>; 2]> {
    let operands = op.inputs()?;
    let direct = || {
        let mut rows = op.op.operand(0);
        while let Some(copy) = rows.def_of(Kind::Identity) {
            rows = copy.operand(0);
        }
        let (gather, unique) = (rows.def_of(Kind::GatherV2)?, op.op.operand(1).def_of(Kind::Unique)?);
        let is_lookup =
            takes_rows(Node { op: gather, ..op }) && unique.results().eq([gather.operand(1), op.op.operand(1)]);
        let [table, ids] = [gather, unique].map(|source| op.walk.item(source.operand(0)).tensor());
        if is_lookup { Some([table?, ids?]) } else { None }
    };
    Ok(direct().unwrap_or(operands))
}

fn resource_gather(op: Node) -> Result<Value> {
    let (indices, batch_dims) = (op.input(1)?, op.int_attr("batch_dims")?);
    gather(op.variable(0)?, indices, batch_axes(indices, batch_dims), batch_dims)
}

/// Indexing in which the last axis of `indices` lists positions along the first axes of `x`.
fn leading_axes(x: Value, indices: Value) -> Result<Indexing> {
    let depth = indices.dims().last().map(|depth| depth.as_static()).transpose()?;
    let Some(depth) = depth.map(|depth| depth as usize).filter(|&depth| depth <= x.rank()) else {
        refuse!("cannot index a {} by a {}", x.shape(), indices.shape())
    };
    Ok(crate::math::indexed::leading(x, indices, depth))
}

fn gather_nd<'a>(op: Node<'a>, params: Value<'a>) -> Result<Value<'a>> {
    let indices = op.input(1)?;
    let indexing = leading_axes(params, indices)?;
    let depth = indexing.indexed_axes.len();
    let sizes =
        params.dims().iter().enumerate().map(|(axis, &dim)| if axis < depth { Dim::ONE } else { dim }).collect_vec();
    let gathered = params.gather(indices, indexing, &sizes);
    if op.op.str_attr("bad_indices_policy") != Some("IGNORE") {
        return Ok(gathered);
    }
    let is_bad = (indices.lt(0) | indices.ge(op.b.sizes(indices.element(), &params.dims()[..depth])))
        .reduce_max(&[indices.rank() - 1]);
    Ok(gathered.unless(is_bad.broadcast_in(gathered.dims(), &is_bad.axes()), 0))
}

fn one_hot(op: Node) -> Result<Value> {
    let (indices, depth, on, off) = (op.input(0)?, op.count(1)?, op.scalar(2)?, op.scalar(3)?);
    let axis = op.axis_attr("axis", indices.rank() + 1)?;
    let indices = if indices.element().bits() < 32 { indices.convert(S32) } else { indices };
    let mut dims = indices.dims().to_vec();
    dims.insert(axis, depth);
    Ok(indices.spread(&dims, &[axis]).eq(op.b.iota(indices.element(), &dims, axis)).select(on, off))
}

/// Merges slices into `x` with a binary op, or without one replaces them. Scalar updates stand for whole slices.
pub fn scatter_nd<'a>(
    x: Value<'a>,
    indices: Value<'a>,
    updates: Value<'a>,
    merge: Option<Binary>,
) -> Result<Value<'a>> {
    let b = x.builder();
    // A vector of indices into a vector lists positions, not one position's components.
    let is_list = indices.rank() == 1
        && x.rank() >= 1
        && updates.rank() == x.rank()
        && updates.size() != 0
        && !updates.dim(0).known_ne(indices.dim(0));
    let indices = if is_list { indices.expand(&[1]) } else { indices };
    let indexing = leading_axes(x, indices)?;
    let dims = [&indices.dims()[..indexing.index_axis], &x.dims()[indexing.indexed_axes.len()..]].concat();
    let updates = updates.conformed(&dims);
    require!(
        updates.rank() == 0 || updates.dims() == dims,
        "needs updates of shape {dims:?}, but gets a {}",
        updates.shape()
    );
    let updates = updates.broadcast_to(&dims);
    if indexing.indexed_axes.is_empty() {
        let every_row = b.zeros(S32, &indices.dims()[..indexing.index_axis]);
        return Ok(scatter_rows(x.expand(&[0]), every_row, updates, merge)?.squeeze(&[0]));
    }
    let combine =
        merge.map_or_else(|| b.computation(&[x.element(); 2], |p| vec![p[1]]), |merge| b.combiner(merge, x.element()));
    Ok(x.scatter(indices, updates, indexing, combine))
}

/// [`scatter_nd`] with each index a position along the first axis.
pub fn scatter_rows<'a>(
    x: Value<'a>,
    indices: Value<'a>,
    updates: Value<'a>,
    merge: Option<Binary>,
) -> Result<Value<'a>> {
    scatter_nd(x, indices.expand(&[indices.rank()]), updates, merge)
}

fn tensor_scatter(op: Node, merge: Option<Binary>) -> Result<Value> {
    let [x, indices, updates] = op.inputs()?;
    scatter_nd(x, indices, updates, merge)
}

/// Rows wrap around, so that -1 is the last.
fn in_place(op: Node, merge: Option<Binary>) -> Result<Value> {
    let (x, [rows, updates]) = (op.ranked(0, 1..)?, op.inputs_from(1)?);
    scatter_rows(x, super::elementwise::floor_mod(rows, op.b.size(rows.element(), x.dim(0).max(1))), updates, merge)
}

type Scatter<'a> = fn(Value<'a>, Value<'a>, Value<'a>, Option<Binary>) -> Result<Value<'a>>;

fn into_variable<'a>(op: Node<'a>, scatter: Scatter<'a>, merge: Option<Binary>) -> Result<()> {
    op.assign(0, scatter(op.variable(0)?, op.input(1)?, op.input(2)?, merge)?)
}

/// `data`, whose shape must begin with that of `labels`, and the rest of its shape.
pub fn labelled<'a>(data: Value<'a>, labels: Value<'a>) -> Result<(Value<'a>, &'a [Dim])> {
    let row = data.dims().get(labels.rank()..).unwrap_or_default();
    let data = data.conformed(&[labels.dims(), row].concat());
    require!(data.dims().starts_with(labels.dims()), "cannot label a {} by a {}", data.shape(), labels.shape());
    Ok((data, row))
}
