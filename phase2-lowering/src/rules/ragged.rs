//! Ragged tensors: dense values, and for each ragged axis a partition of the next axis into rows.

use super::gather_scatter::scatter_nd;
use super::prelude::*;
use super::runs::{greatest, occurrences, place_in_run, running_total, starts_run};
use super::sorting::bisect;
use super::sparse::fill_empty_rows;

family! { "sparse and ragged tensors":
    RaggedFillEmptyRows => Many(fill),
    RaggedGather => Many(gather),
    RaggedRange => Many(range),
    RaggedTensorToSparse => Many(to_sparse),
    RaggedTensorToTensor => One(to_dense),
}

#[derive(Clone, Copy)]
enum Partition<'a> {
    /// Where each row starts, and then where the last one ends.
    Splits(Value<'a>),
    /// The row of each element.
    RowIds(Value<'a>),
}

impl<'a> Partition<'a> {
    fn longest_row(self) -> Value<'a> {
        greatest(match self {
            Self::Splits(splits) => row_lengths(splits),
            Self::RowIds(ids) => place_in_run(starts_run(&[ids])) + 1,
        })
    }
}

/// An operand that holds row splits.
pub fn row_splits(op: Node<'_>, index: usize) -> Result<Value<'_>> {
    let splits = op.ranked(index, 1..=1)?;
    require!(op.b.at_most(1, splits.dim(0)), "needs at least one row split");
    Ok(splits)
}

fn row_ends(splits: Value) -> Value {
    splits.slice_axis(0, Span::new(1, splits.dim(0)))
}

fn row_lengths(splits: Value) -> Value {
    let ends = row_ends(splits);
    ends - splits.crop(ends.dims())
}

fn splits_for(lengths: Value) -> Value {
    running_total(lengths).pad_axis(lengths.scalar_like(0), 0, 1, 0)
}

/// The row of each of `count` elements: the number of rows that end at or before it.
pub fn row_ids(splits: Value, count: Dim) -> Result<Value> {
    Ok(running_total(occurrences(row_ends(splits), count)?))
}

/// The row of each of `count` elements, and its place in that row.
fn rows_and_places(splits: Value<'_>, count: Dim) -> Result<(Value<'_>, Value<'_>)> {
    let rows = row_ids(splits, count)?;
    Ok((rows, rows.indices(0).convert(splits.element()) - splits.take(rows, 0, 0)))
}

/// For each axis from the outermost to the last ragged one, the position of each of `count` values.
fn coordinates<'a>(b: &'a hlo::Builder, partitions: &[Partition<'a>], count: Dim) -> Result<Vec<Value<'a>>> {
    // Going outwards, this is the element of the partition that each value lies in.
    let mut elements = b.iota(S64, &[count], 0);
    let mut coordinates = vec![];
    for (depth, &partition) in partitions.iter().rev().enumerate() {
        let (rows, places) = match partition {
            Partition::Splits(splits) if depth == 0 => rows_and_places(splits, count)?,
            Partition::Splits(splits) => {
                let splits = splits.convert(S64);
                let rows = bisect(splits, elements, S32, |split, element| split.le(element)) - 1;
                (rows, elements - splits.take(rows, 0, 0))
            }
            Partition::RowIds(ids) => (ids.take(elements, 0, 0), place_in_run(starts_run(&[ids])).take(elements, 0, 0)),
        };
        coordinates.insert(0, places.convert(S64));
        elements = rows.convert(S64);
    }
    coordinates.insert(0, elements);
    Ok(coordinates)
}

fn to_sparse(op: Node) -> Result<Vec<Value>> {
    let (b, last) = (op.b, op.arity().saturating_sub(1));
    let (outermost, values) = (row_splits(op, 0)?, op.ranked(last, 1..)?);
    let partitions: Vec<_> = (0..last).map(|index| row_splits(op, index).map(Partition::Splits)).try_collect()?;
    let ragged = coordinates(b, &partitions, values.dim(0))?.into_iter();
    let dense = (1..values.rank()).map(|axis| b.iota(S64, values.dims(), axis));
    let columns = ragged.map(|coordinate| coordinate.broadcast_in(values.dims(), &[0])).chain(dense);
    let mut sizes = vec![b.size(S64, outermost.dim(0) - 1)];
    for (level, partition) in partitions.iter().enumerate() {
        let most = elements_at(&partitions, level, values);
        sizes.push(b.size(S64, op.computed_size(partition.longest_row(), most)?));
    }
    sizes.extend(values.dims()[1..].iter().map(|&size| b.size(S64, size)));
    Ok(vec![b.stack(&columns.map(Value::flatten).collect_vec(), 1), values.flatten(), b.stack(&sizes, 0)])
}

/// How many elements a partition divides, if a shape tells.
fn elements_at(partitions: &[Partition], level: usize, values: Value) -> Option<Dim> {
    match (partitions[level], partitions.get(level + 1)) {
        (Partition::RowIds(ids), _) => Some(ids.dim(0)),
        (_, None) => Some(values.dim(0)),
        (_, Some(Partition::Splits(inner))) => Some(inner.dim(0) - 1),
        (_, Some(Partition::RowIds(_))) => None,
    }
}

/// Rows are padded or cut to the sizes in the first operand, where those are not negative.
fn to_dense(op: Node) -> Result<Value> {
    const FIRST_PARTITION: usize = 3;
    let (values, padding) = (op.ranked(1, 1..)?, op.input(2)?);
    let (mut partitions, mut states_rows) = (vec![], false);
    for (index, kind) in (FIRST_PARTITION..).zip(op.strs_attr("row_partition_types")?) {
        match kind {
            "FIRST_DIM_SIZE" if index == FIRST_PARTITION => states_rows = true,
            "ROW_SPLITS" => partitions.push(Partition::Splits(row_splits(op, index)?)),
            "VALUE_ROWIDS" if index > FIRST_PARTITION => partitions.push(Partition::RowIds(op.ranked(index, 1..=1)?)),
            _ => refuse!("cannot have {kind} at position {} of 'row_partition_types'", index - FIRST_PARTITION),
        }
    }
    require!(!partitions.is_empty(), "has no partition in 'row_partition_types'");
    let rank = partitions.len() + values.rank();
    let stated = if op.input(0)?.rank() == 0 { vec![Dim::from(-1); rank] } else { op.sizes(0)? };
    require!(stated.len() == rank, "has a shape of {} sizes for a tensor of rank {rank}", stated.len());

    let fitting_size = |axis: usize| match axis.checked_sub(1) {
        None if states_rows => op.count(FIRST_PARTITION),
        None => Ok(op.input(FIRST_PARTITION)?.dim(0) - 1),
        Some(level) => {
            let longest = op.computed_size(partitions[level].longest_row(), elements_at(&partitions, level, values))?;
            op.bounded(op.walk.tightened(longest), FIRST_PARTITION + usize::from(states_rows) + level)
        }
    };
    let (outer, inner) = stated.split_at(partitions.len() + 1);
    let mut dims = vec![];
    for (axis, &size) in outer.iter().enumerate() {
        let is_left_open = (-size).clamp(0, 1);
        let open_size = if is_left_open == 0 { Dim::ZERO } else { is_left_open * fitting_size(axis)? };
        dims.push(op.bounded(size.max(0), 0)? + open_size);
    }
    for (&size, &own) in inner.iter().zip(&values.dims()[1..]) {
        require!(!size.known_ge(0) || op.b.equal(size, own), "cannot give the size {size} to a dense axis of {own}");
        dims.push(own);
    }
    let indices = op.b.stack(&coordinates(op.b, &partitions, values.dim(0))?, 1);
    scatter_nd(padding.broadcast_to(&dims), indices, values, None)
}

fn fill(op: Node) -> Result<Vec<Value>> {
    let mut results = fill_empty_rows(op, op.ranked(0, 1..=1)?.expand(&[1]), op.ranked(1, 1..=1)?, op.count(2)?)?;
    results[0] = results[0].squeeze(&[1]);
    Ok(results)
}

fn gather(op: Node) -> Result<Vec<Value>> {
    let levels = op.arity().saturating_sub(2);
    let (values, indices, index) = (op.ranked(levels, 1..)?, op.input(levels + 1)?, row_splits(op, 0)?.element());
    // Each axis of the indices but the first becomes a ragged one, with rows of one length.
    let uniform_splits = |axis: usize| {
        let rows: Dim = indices.dims()[..axis].iter().product();
        op.b.iota(index, &[rows + 1], 0) * indices.dim(axis)
    };
    let mut results = (1..indices.rank()).map(uniform_splits).collect_vec();
    let mut chosen = indices.flatten().convert(index);
    for level in 0..levels {
        let splits = row_splits(op, level)?;
        let starts = splits.take(chosen, 0, 0);
        let lengths = splits.take(chosen + 1, 0, 0) - starts;
        // Every index may choose the row that holds all elements.
        let elements = if level + 1 < levels { op.input(level + 1)?.dim(0) - 1 } else { values.dim(0) };
        let count = op.computed_size(lengths.sum(&[0]), Some(indices.size() * elements))?;
        let new_splits = splits_for(lengths);
        let (rows, places) = rows_and_places(new_splits, op.bounded(op.walk.tightened(count), level)?)?;
        chosen = starts.take(rows, 0, 0) + places;
        if level > 0 || indices.rank() > 0 {
            results.push(new_splits);
        }
    }
    results.push(values.take(chosen, 0, 0));
    Ok(results)
}

fn range(op: Node) -> Result<Vec<Value>> {
    let operands = [op.ranked(0, ..=1)?, op.ranked(1, ..=1)?, op.ranked(2, ..=1)?];
    let row_count = operands.iter().find(|operand| operand.rank() == 1).map_or(Dim::ONE, |vector| vector.dim(0));
    let [starts, limits, deltas] = operands.map(|operand| operand.broadcast_to(&[row_count]));
    let (distances, steps) = (deltas.lt(0).select(starts - limits, limits - starts), deltas.abs());
    let lengths = match starts.element().is_integer() {
        true => distances.gt(0).select((distances - 1) / steps + 1, 0),
        false => (distances / steps).ceil().max(0),
    };
    let lengths = lengths.convert(op.result_element(0)?).max(0);
    let count = op.bounded(op.computed_size(lengths.sum(&[0]), None)?, 1)?;
    let splits = splits_for(lengths);
    let (rows, places) = rows_and_places(splits, count)?;
    Ok(vec![splits, starts.take(rows, 0, 0) + places.convert(starts.element()) * deltas.take(rows, 0, 0)])
}
