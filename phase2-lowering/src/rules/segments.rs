//! Reductions of the rows that have the same label, and counts of labels.

use super::gather_scatter::{labelled, rows_and_indices, scatter_nd, scatter_rows};
use super::prelude::*;
use super::runs::{ascending_order, occurrences, running_total, selected, starts_run};
use super::{ragged, sparse};
use tf_dialect::{TfOp, TfValue};

family! { "segments and counts":
    UnsortedSegmentMax | SegmentMaxV2 => One(|op| unsorted(op, Binary::Max)),
    UnsortedSegmentMin | SegmentMinV2 => One(|op| unsorted(op, Binary::Min)),
    UnsortedSegmentProd | SegmentProdV2 => One(|op| unsorted(op, Binary::Mul)),
    UnsortedSegmentSum | SegmentSumV2 => One(|op| unsorted(op, Binary::Add)),
    SegmentMax => One(|op| sorted(op, Binary::Max, Divisor::One)),
    SegmentMean => One(|op| sorted(op, Binary::Add, Divisor::Count)),
    SegmentMin => One(|op| sorted(op, Binary::Min, Divisor::One)),
    SegmentProd => One(|op| sorted(op, Binary::Mul, Divisor::One)),
    SegmentSum => One(|op| sorted(op, Binary::Add, Divisor::One)),

    // `sparse_gradient` only chooses the op for the gradient.
    SparseSegmentMean | SparseSegmentMeanWithNumSegments => One(|op| of_chosen_rows(op, Divisor::Count)),
    SparseSegmentSqrtN | SparseSegmentSqrtNWithNumSegments => One(|op| of_chosen_rows(op, Divisor::RootOfCount)),
    SparseSegmentSum | SparseSegmentSumWithNumSegments => One(|op| of_chosen_rows(op, Divisor::One)),
    SparseSegmentMeanGrad => One(|op| dense_gradient(op, Divisor::Count)),
    SparseSegmentSqrtNGrad => One(|op| dense_gradient(op, Divisor::RootOfCount)),
    SparseSegmentSumGrad => One(|op| dense_gradient(op, Divisor::One)),
    SparseSegmentMeanGradV2 => Many(|op| sparse_gradient(op, Divisor::Count)),
    SparseSegmentSqrtNGradV2 => Many(|op| sparse_gradient(op, Divisor::RootOfCount)),
    SparseSegmentSumGradV2 => Many(|op| sparse_gradient(op, Divisor::One)),

    Bincount => One(|op| bincount(op, op.input(0)?.flatten(), None, 1)),
    DenseBincount => One(dense_bincount),
    RaggedBincount => One(ragged_bincount),
    SparseBincount => One(sparse_bincount),
}

/// What the total of a segment is divided by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Divisor {
    One,
    Count,
    RootOfCount,
}

/// Divides each row of `totals` for the number of `ids` that name it.
fn divided<'a>(totals: Value<'a>, ids: Value<'a>, divisor: Divisor) -> Result<Value<'a>> {
    if divisor == Divisor::One {
        return Ok(totals);
    }
    let counts = occurrences(ids, totals.dim(0))?.max(1).convert(totals.element());
    let divisors = if divisor == Divisor::RootOfCount { counts.sqrt() } else { counts };
    Ok(totals / divisors.broadcast_in(totals.dims(), &[0]))
}

/// Merges the rows of `data` into `count` segments, which start as `initial`.
fn merged<'a>(data: Value<'a>, ids: Value<'a>, count: Dim, merge: Binary, initial: hlo::Scalar) -> Result<Value<'a>> {
    let (data, row) = labelled(data, ids)?;
    scatter_rows(data.builder().full(data.element(), &[&[count], row].concat(), initial), ids, data, Some(merge))
}

fn summed<'a>(data: Value<'a>, ids: Value<'a>, count: Dim) -> Result<Value<'a>> {
    merged(data.widened(), ids, count, Binary::Add, 0.into())
}

/// An empty segment has the op's identity, or for `max` and `min` the most extreme finite value.
fn unsorted(op: Node, merge: Binary) -> Result<Value> {
    let [data, ids] = op.inputs()?;
    let wide = if merge == Binary::Add { data.widened() } else { data };
    let empty = match merge {
        Binary::Max => data.element().finite_range().0,
        Binary::Min => data.element().finite_range().1,
        _ => merge.identity(data.element()),
    };
    Ok(merged(wide, ids, op.count(2)?, merge, empty)?.convert(data.element()))
}

/// The maximum and the minimum of an empty segment are 0.
fn sorted(op: Node, merge: Binary, divisor: Divisor) -> Result<Value> {
    let (data, ids, count) = (op.ranked(0, 1..)?, op.ranked(1, 1..=1)?, number_of_segments(op, 1)?);
    let wide = data.widened();
    let mut totals = merged(wide, ids, count, merge, merge.identity(wide.element()))?;
    if matches!(merge, Binary::Max | Binary::Min) {
        totals = totals.unless(occurrences(ids, count)?.eq(0).broadcast_in(totals.dims(), &[0]), 0);
    }
    Ok(divided(totals, ids, divisor)?.convert(data.element()))
}

/// One more than the greatest id in an operand.
fn number_of_segments(op: Node, index: usize) -> Result<Dim> {
    if let Some(rows) = filled_rows(op, op.op.operand(index)) {
        return Ok(rows);
    }
    let ids = op.input(index)?;
    let last = op.computed_size(ids.reduce_max(&ids.axes()).max(-1), None)?;
    op.bounded(last + 1, index)
}

/// The number of rows, if `ids` are the row numbers of a tensor whose empty rows were filled. That is how
/// `safe_embedding_lookup_sparse` gets its segments, so it needs no `--max-size` for them.
fn filled_rows<'a>(op: Node<'a>, mut ids: ir::Value<'a>) -> Option<Dim> {
    while let Some(copy) = ids.def().filter(|def| matches!(def.kind(), Kind::Cast | Kind::Identity)) {
        ids = copy.operand(0);
    }
    let (filled, filler) = match ids.def_of(Kind::StridedSlice) {
        Some(slice) if is_first_column(Node { op: slice, ..op }) => (slice.operand(0), Kind::SparseFillEmptyRows),
        _ => (ids, Kind::RaggedFillEmptyRows),
    };
    let filler = filled.def_of(filler).filter(|_| filled.index() == 0)?;
    Some(op.walk.item(filler.result(2)).tensor()?.dim(0))
}

/// Whether a strided slice is `x[:, 0]`.
fn is_first_column(slice: Node) -> bool {
    let masks = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
    let has = |index, numbers: [i64; 2]| slice.ints(index).is_ok_and(|own| own == numbers);
    masks.map(|mask| slice.int_attr(mask).ok()) == [1, 1, 0, 0, 2].map(Some) && has(1, [0, 0]) && has(3, [1, 1])
}

fn of_chosen_rows(op: Node, divisor: Divisor) -> Result<Value> {
    let ([data, indices], ids) = (rows_and_indices(op)?, op.ranked(2, 1..=1)?);
    require!(data.rank() > 0 && indices.rank() == 1, "cannot take rows of a {} at a {}", data.shape(), indices.shape());
    let count = if op.arity() > 3 { op.count(3)? } else { number_of_segments(op, 2)? };
    let totals = summed(data.take(indices, 0, 0), ids, count)?;
    Ok(divided(totals, ids, divisor)?.convert(data.element()))
}

/// The gradient for each row that was chosen.
fn chosen_gradients(op: Node, divisor: Divisor) -> Result<Value> {
    let (gradient, ids) = (op.ranked(0, 1..)?, op.ranked(2, 1..=1)?);
    Ok(divided(gradient.widened(), ids, divisor)?.take(ids, 0, 0))
}

fn dense_gradient(op: Node, divisor: Divisor) -> Result<Value> {
    Ok(summed(chosen_gradients(op, divisor)?, op.ranked(1, 1..=1)?, op.count(3)?)?.convert(op.result_element(0)?))
}

/// The gradient for each distinct index, and those indices in ascending order.
fn sparse_gradient(op: Node, divisor: Divisor) -> Result<Vec<Value>> {
    let indices = op.ranked(1, 1..=1)?;
    let order = ascending_order(indices);
    let ascending = indices.take(order, 0, 0);
    let is_new = starts_run(&[ascending]);
    let distinct = ascending.take(selected(op, is_new)?, 0, 0);
    let gradients = chosen_gradients(op, divisor)?.take(order, 0, 0);
    let totals = summed(gradients, running_total(is_new.convert(S32)) - 1, distinct.dim(0))?;
    Ok(vec![totals.convert(op.result_element(0)?), distinct])
}

/// With equal `minlength` and `maxlength`, `tf.math.bincount` clamps a size that depends on the data to that length.
fn number_of_bins(op: Node, index: usize) -> Result<Dim> {
    let constant_operand = |bound: ir::Op| {
        let Item::Tensor(value) = op.walk.item(bound.operand(0)) else { return None };
        op.try_constant(value).filter(|literal| literal.size() == 1).map(|literal| literal.ints()[0])
    };
    let clamped = || {
        let upper = op.op.get_operand(index)?.def_of(Kind::Minimum)?;
        let (most, least) = (constant_operand(upper)?, constant_operand(upper.operand(1).def_of(Kind::Maximum)?)?);
        (0..=least).contains(&most).then_some(Dim::from(most))
    };
    clamped().map_or_else(|| op.count(index), Ok)
}

/// Counts all values together, or else in rows, given the row of each value and the number of rows. The operand
/// `size` has the number of bins, and the next one the weights.
fn bincount<'a>(op: Node<'a>, values: Value<'a>, rows: Option<(Value<'a>, Dim)>, size: usize) -> Result<Value<'a>> {
    let (bins, weights) = (number_of_bins(op, size)?, op.input(size + 1)?);
    let is_binary = op.flag("binary_output");
    let weights =
        if weights.size() == 0 || is_binary { weights.scalar_like(1) } else { weights.reshape(values.dims()) };
    let merge = if is_binary { None } else { Some(Binary::Add) };
    let Some((rows, row_count)) = rows else {
        return scatter_rows(op.b.zeros(weights.element(), &[bins]), values, weights, merge);
    };
    let indices = op.b.stack(&[rows.convert(values.element()), values], values.rank());
    scatter_nd(op.b.zeros(weights.element(), &[row_count, bins]), indices, weights, merge)
}

fn dense_bincount(op: Node) -> Result<Value> {
    let values = op.ranked(0, ..=2)?;
    let rows = if values.rank() == 2 { Some((values.indices(0), values.dim(0))) } else { None };
    bincount(op, values, rows, 1)
}

fn ragged_bincount(op: Node) -> Result<Value> {
    let (splits, values) = (ragged::row_splits(op, 0)?, op.ranked(1, 1..=1)?);
    bincount(op, values, Some((ragged::row_ids(splits, values.dim(0))?, splits.dim(0) - 1)), 2)
}

fn sparse_bincount(op: Node) -> Result<Value> {
    let x = sparse::Sparse::at(op, 0)?;
    let rows = match x.rank {
        1 => None,
        2 => Some((x.coordinate(0), x.dim(op, 0)?)),
        rank => refuse!("cannot count in a sparse tensor of rank {rank}"),
    };
    bincount(op, x.values, rows, 3)
}
