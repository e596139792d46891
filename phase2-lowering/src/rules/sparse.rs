//! Sparse tensors: a matrix with the coordinates of each element, a vector of the elements, and a vector of sizes.

use super::gather_scatter::{scatter_nd, scatter_rows};
use super::prelude::*;
use super::runs::{
    ascending_order, ends_run, occurrences, previous, running_total, selected, sort_by_keys, starts_run,
};

family! { "sparse and ragged tensors":
    SparseToDense => One(to_dense),
    SparseReshape => Many(reshape),
    SparseReorder => Many(|op| Ok(Sparse::at(op, 0)?.in_order().into())),
    SparseSlice => Many(slice),
    SparseSplit => Many(split),
    SparseConcat => Many(concatenate),
    SparseFillEmptyRows => Many(|op| {
        let x = Sparse::at(op, 0)?;
        fill_empty_rows(op, x.indices, x.values, x.dim(op, 0)?)
    }),
    SparseFillEmptyRowsGrad | RaggedFillEmptyRowsGrad => Many(fill_empty_rows_gradient),
    SparseTensorDenseMatMul => One(matmul),
    SparseAdd => Many(add),
    SparseSoftmax => One(softmax),
    SparseTensorDenseAdd => One(add_to_dense),
    SparseDenseCwiseAdd => One(|op| with_dense(op, Binary::Add)),
    SparseDenseCwiseDiv => One(|op| with_dense(op, Binary::Div)),
    SparseDenseCwiseMul => One(|op| with_dense(op, Binary::Mul)),
    SparseReduceMax => One(|op| reduce(op, Binary::Max)),
    SparseReduceSum => One(|op| reduce(op, Binary::Add)),
}

#[derive(Clone, Copy)]
pub struct Sparse<'a> {
    pub indices: Value<'a>,
    pub values: Value<'a>,
    pub shape: Value<'a>,
    pub rank: usize,
    /// The operand that `shape` is.
    shape_operand: usize,
}

impl<'a> Sparse<'a> {
    /// From three operands in a row.
    pub fn at(op: Node<'a>, first: usize) -> Result<Self> {
        Self::of(op, [first, first + 1, first + 2])
    }

    fn of(op: Node<'a>, [indices, values, shape_operand]: [usize; 3]) -> Result<Self> {
        let (indices, shape) = located(op, indices, shape_operand)?;
        let values = op.ranked(values, 1..=1)?.conformed(&[indices.dim(0)]);
        require!(values.dim(0) == indices.dim(0), "has {} indices for {} values", indices.dim(0), values.dim(0));
        let rank = shape.dim(0).as_static()? as usize;
        require!(rank > 0, "cannot take a sparse tensor of rank 0");
        Ok(Self { indices, values, shape, rank, shape_operand })
    }

    /// The position of each element along an axis.
    pub fn coordinate(self, axis: usize) -> Value<'a> {
        self.indices.at(1, axis as i64)
    }

    pub fn coordinates(self) -> Vec<Value<'a>> {
        (0..self.rank).map(|axis| self.coordinate(axis)).collect()
    }

    /// The size of an axis, for a dense tensor to have. The other axes need no bound.
    pub fn dim(self, op: Node<'a>, axis: usize) -> Result<Dim> {
        let size = op.bounded(op.sizes(self.shape_operand)?[axis], self.shape_operand)?;
        require!(op.b.at_most(0, size), "has a sparse tensor with the negative size {size}");
        Ok(size)
    }

    /// The indices and the values, in row-major order.
    fn in_order(self) -> [Value<'a>; 2] {
        let sorted = sort_by_keys(&[self.coordinates(), vec![self.values]].concat(), self.rank);
        [self.values.builder().stack(&sorted[..self.rank], 1), sorted[self.rank]]
    }
}

/// The operands with the indices and the shape of a sparse tensor, whose rank must be a number.
fn located(op: Node<'_>, indices: usize, shape: usize) -> Result<(Value<'_>, Value<'_>)> {
    let ((indices, [count, width]), (shape, [length])) = (op.with_dims(indices)?, op.with_dims(shape)?);
    require!(op.b.equal(width, length), "has indices of {width} components for a shape of {length}");
    let rank = rank_from(if width.is_static() { width } else { length })?;
    Ok((indices.conformed(&dims![count, rank]), shape.conformed(&dims![rank])))
}

fn rank_from(length: Dim) -> Result<i64> {
    let rank = length.as_static()?;
    require!(rank as usize <= tf_dialect::limits::RANK, "cannot take a sparse tensor of rank {rank}");
    Ok(rank)
}

fn to_dense(op: Node) -> Result<Value> {
    let (indices, dims, values) = (op.ranked(0, ..=2)?, op.dims(1)?, op.ranked(2, ..=1)?);
    let indices = if indices.rank() == 2 { indices } else { indices.reshape(&dims![indices.size(), 1]) };
    let indices = indices.conformed(&dims![indices.dim(0), dims.len() as i64]);
    require!(
        indices.dim(1).as_static()? == dims.len() as i64,
        "has indices of {} components for the shape {dims:?}",
        indices.dim(1)
    );
    scatter_nd(op.scalar(3)?.broadcast_to(&dims), indices, values, None)
}

/// No tensor has these sizes, so they need no bound. Each is computed alone, and stays known if it is.
fn reshape(op: Node) -> Result<Vec<Value>> {
    let (b, (indices, old), new) = (op.b, located(op, 0, 1)?, op.ranked(2, 1..=1)?);
    let (count, new_rank) = (indices.dim(0), rank_from(new.dim(0))?);
    let total = old.reduce(Binary::Mul, &[0]);
    let missing = total / new.abs().reduce(Binary::Mul, &[0]).max(1);
    let sizes = (0..new_rank).map(|axis| new.at(0, axis)).map(|size| size.unless(size.lt(0), missing)).collect_vec();
    let shape = if sizes.is_empty() { new } else { b.stack(&sizes, 0) };
    if let (Some(total), Some(shape)) = (op.try_constant(total), op.try_constant(shape)) {
        let (total, sizes) = (total.ints()[0], shape.ints());
        if sizes.iter().copied().fold(1, i64::wrapping_mul) != total {
            op.always_fails(format_args!("{total} elements do not make the shape {sizes:?}"))?;
        }
    }
    let mut position = b.zeros(S64, &[count]);
    for axis in 0..old.dim(0).as_static()? {
        position = position * old.at(0, axis) + indices.at(1, axis);
    }
    let mut coordinates = vec![];
    for size in sizes.into_iter().rev() {
        coordinates.insert(0, position % size.max(1));
        position = position / size.max(1);
    }
    Ok(vec![if new_rank == 0 { b.zeros(S64, &dims![count, 0]) } else { b.stack(&coordinates, 1) }, shape])
}

fn slice(op: Node) -> Result<Vec<Value>> {
    let x = Sparse::at(op, 0)?;
    let [start, size] = op.inputs_from(3)?.map(|vector| vector.conformed(x.shape.dims()));
    require!(start.dims() == x.shape.dims() && size.dims() == x.shape.dims(), "needs a start and a size for each axis");
    block(op, x, start, size)
}

/// The first parts are one longer than the others, if the axis does not divide evenly.
fn split(op: Node) -> Result<Vec<Value>> {
    let (x, count) = (Sparse::at(op, 1)?, op.op.num_results() as i64 / 3);
    let is_split_axis = x.shape.indices(0).eq(op.axis(0, x.rank)? as i64);
    let start_of = |part: i64| x.shape / count * part + (x.shape % count).min(part);
    let part = |part: i64| {
        let (start, end) = (start_of(part), start_of(part + 1));
        block(op, x, is_split_axis.select(start, 0), is_split_axis.select(end - start, x.shape))
    };
    let parts: Vec<Vec<Value>> = (0..count).map(part).try_collect()?;
    Ok((0..3).flat_map(|result| parts.iter().map(move |part| part[result])).collect())
}

/// The indices, the values and the shape of what lies within a block.
fn block<'a>(op: Node<'a>, x: Sparse<'a>, start: Value<'a>, size: Value<'a>) -> Result<Vec<Value<'a>>> {
    let moved = x.indices - start;
    let kept = selected(op, (moved.ge(0) & moved.lt(size)).reduce_min(&[1]))?;
    Ok(vec![moved.take(kept, 0, 0), x.values.take(kept, 0, 0), (x.shape - start).max(0).min(size)])
}

fn concatenate(op: Node) -> Result<Vec<Value>> {
    let (b, count) = (op.b, op.arity() / 3);
    let parts: Vec<Sparse> = (0..count).map(|i| Sparse::of(op, [i, count + i, 2 * count + i])).try_collect()?;
    let Some(&first) = parts.first() else { refuse!("has nothing to join") };
    require!(parts.iter().all(|part| part.rank == first.rank), "joins sparse tensors of different ranks");
    let is_joined_axis = first.shape.indices(0).eq(op.axis_attr("concat_dim", first.rank)? as i64);
    let (mut offset, mut indices) = (first.shape.full_like(0), vec![]);
    for part in &parts {
        indices.push(part.indices + offset);
        offset = offset + is_joined_axis.select(part.shape, 0);
    }
    let values = b.concatenate(&parts.iter().map(|part| part.values).collect_vec(), 0);
    let [indices, values] = Sparse { indices: b.concatenate(&indices, 0), values, ..first }.in_order();
    Ok(vec![indices, values, is_joined_axis.select(offset, first.shape)])
}

/// Orders the elements by row, and puts the fourth operand at the start of each row that has none. Gives the indices,
/// the values, which rows were empty, and where each element went.
pub fn fill_empty_rows<'a>(op: Node<'a>, indices: Value<'a>, values: Value<'a>, rows: Dim) -> Result<Vec<Value<'a>>> {
    let (b, ids, rank) = (op.b, indices.at(1, 0), indices.dim(1));
    let counts = occurrences(ids, rows)?;
    let is_empty = counts.eq(0);
    let added = is_empty.convert(S32);
    let size = ids.dim(0) + op.computed_size(added.sum(&[0]), Some(rows))?;

    let order = ascending_order(ids);
    let places = scatter_rows(order.full_like(0), order, order.indices(0), None)?;
    let places = places + running_total(added).take(ids, 0, 0);
    let added_places = is_empty.select(running_total(counts + added) - 1, -1);
    let row_starts = b.iota(S64, &dims![rows, 1], 0).pad_axis(b.scalar(S64, 0), 1, 0, rank - 1);
    let with_row_starts = scatter_rows(b.zeros(S64, &[size, rank]), added_places, row_starts, None)?;
    Ok(vec![
        scatter_rows(with_row_starts, places, indices, None)?,
        scatter_rows(op.scalar(3)?.broadcast_to(&[size]), places, values, None)?,
        is_empty,
        places.convert(S64),
    ])
}

fn fill_empty_rows_gradient(op: Node) -> Result<Vec<Value>> {
    let (places, gradient) = (op.ranked(0, 1..=1)?, op.ranked(1, 1..=1)?);
    let of_added = scatter_rows(gradient, places, gradient.scalar_like(0), None)?;
    Ok(vec![gradient.take(places, 0, 0), of_added.precisely(|rest| rest.sum(&[0]))])
}

/// Each element scales one row of the dense matrix, and adds it to one row of the product.
fn matmul(op: Node) -> Result<Value> {
    let (a, dense) = (Sparse::at(op, 0)?, op.ranked(3, 2..=2)?);
    require!(a.rank == 2, "needs a sparse matrix, but gets a tensor of rank {}", a.rank);
    let dense = if op.flag("adjoint_b") { dense.matrix_transpose().conj() } else { dense };
    let (outer, inner, scales) = if op.flag("adjoint_a") { (1, 0, a.values.conj()) } else { (0, 1, a.values) };
    let depth = op.sizes(a.shape_operand)?[inner];
    require!(op.b.equal(depth, dense.dim(0)), "cannot multiply {depth} columns by {} rows", dense.dim(0));
    let terms = scales.widened().expand(&[1]) * dense.take(a.coordinate(inner), 0, 0).widened();
    let zeros = op.b.zeros(terms.element(), &[a.dim(op, outer)?, dense.dim(1)]);
    Ok(scatter_rows(zeros, a.coordinate(outer), terms, Some(Binary::Add))?.convert(dense.element()))
}

/// Where both tensors have an element, a sum of less than the threshold in magnitude is dropped.
fn add(op: Node) -> Result<Vec<Value>> {
    let (b, x, y) = (op.b, Sparse::at(op, 0)?, Sparse::at(op, 3)?);
    require!(x.rank == y.rank, "adds sparse tensors of the ranks {} and {}", x.rank, y.rank);
    let [indices, values] = [[x.indices, y.indices], [x.values, y.values]].map(|parts| b.concatenate(&parts, 0));
    let [indices, values] = Sparse { indices, values, ..x }.in_order();
    let starts = starts_run(&Sparse { indices, ..x }.coordinates());
    let sums = starts.select(values, previous(values) + values);
    let kept = selected(op, ends_run(starts) & (starts | sums.abs().ge(op.scalar(6)?)))?;
    Ok(vec![indices.take(kept, 0, 0), sums.take(kept, 0, 0), x.shape])
}

/// Along the last axis, of the elements that are stored. As in TensorFlow, the results are in row-major order.
fn softmax(op: Node) -> Result<Value> {
    let x = Sparse::at(op, 0)?;
    require!(x.rank >= 2, "needs a sparse tensor of rank 2 or more, but gets rank {}", x.rank);
    let [indices, values] = x.in_order();
    let starts = starts_run(&Sparse { indices, ..x }.coordinates()[..x.rank - 1]);
    let rows = running_total(starts.convert(S32)) - 1;
    let over_row = |merge: Binary, terms| -> Result<Value> {
        let initial = Value::full_like(terms, merge.identity(terms.element()));
        Ok(scatter_rows(initial, rows, terms, Some(merge))?.take(rows, 0, 0))
    };
    let logits = values.widened();
    let weights = (logits - over_row(Binary::Max, logits)?).exp();
    Ok((weights / over_row(Binary::Add, weights)?).convert(values.element()))
}

fn add_to_dense(op: Node) -> Result<Value> {
    let x = Sparse::at(op, 0)?;
    scatter_nd(op.ranked(3, x.rank..=x.rank)?, x.indices, x.values, Some(Binary::Add))
}

/// Combines each element with its counterpart in a dense tensor, which is broadcast.
fn with_dense(op: Node, combine: Binary) -> Result<Value> {
    let x = Sparse::at(op, 0)?;
    let dense = op.ranked(3, ..=x.rank)?;
    let mut position = op.b.zeros(S64, x.values.dims());
    for (&size, axis) in dense.dims().iter().zip(x.rank - dense.rank()..) {
        position = position * size + x.coordinate(axis).min(size - 1);
    }
    Ok(x.values.binary(combine, dense.flatten().take(position, 0, 0)))
}

/// Only the elements that are stored take part. Where there is none, the result is 0.
fn reduce(op: Node, merge: Binary) -> Result<Value> {
    let (b, x) = (op.b, Sparse::at(op, 0)?);
    let reduced: Vec<usize> = op.ints(3)?.into_iter().map(|axis| semantics::axis(axis, x.rank)).try_collect()?;
    let (mut dims, mut coordinates) = (vec![], vec![]);
    for axis in 0..x.rank {
        let is_reduced = reduced.contains(&axis);
        dims.push(if is_reduced { Dim::ONE } else { x.dim(op, axis)? });
        coordinates.push(if is_reduced { b.zeros(S64, x.values.dims()) } else { x.coordinate(axis) });
    }
    let (indices, values) = (b.stack(&coordinates, 1), x.values.widened());
    let identity = values.scalar_like(merge.identity(values.element()));
    let initial = scatter_nd(b.zeros(values.element(), &dims), indices, identity, None)?;
    let totals = scatter_nd(initial, indices, values, Some(merge))?.convert(x.values.element());
    Ok(if op.flag("keep_dims") { totals } else { totals.squeeze(&reduced.into_iter().sorted().dedup().collect_vec()) })
}
