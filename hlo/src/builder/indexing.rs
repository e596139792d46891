//! Gather and scatter.

use super::padded::any_data;
use super::{Region, Value, check_axes, check_same_element};
use crate::error::ensure;
use crate::vhlo::Version;
use crate::{Dim, Dims, Dynamic, Element, Error, Gather, Indexing, Op, Result, Shape, other_axes};
use itertools::Itertools;

impl Indexing {
    /// The operand's axes that `window_axes` stand for.
    pub(crate) fn operand_window_axes(&self, rank: usize) -> Vec<usize> {
        other_axes(rank, &[&self.collapsed_axes[..], &self.operand_batch_axes].concat())
    }

    /// The indices, with the batch sizes that the program assumes them to share with the operand.
    fn batched_like<'b>(&self, operand: Value<'b>, indices: Value<'b>) -> Value<'b> {
        if !operand.b.has_open_sizes() {
            return indices;
        }
        indices.conformed_at(&self.indices_batch_axes, &operand.dims_at(&self.operand_batch_axes))
    }

    /// Whether there are batch axes that the target version cannot state.
    fn is_too_new(&self, indices: Value) -> bool {
        !self.operand_batch_axes.is_empty() && indices.b.version < Version::BATCHED_INDEXING
    }

    /// The same access with no batch axes: each index also holds its own position along them.
    fn unbatched<'b>(self, mut indices: Value<'b>) -> (Value<'b>, Indexing) {
        if self.index_axis == indices.rank() {
            indices = indices.expand(&[self.index_axis]);
        }
        if indices.element().bits() < 32 {
            indices = indices.convert(Element::S32);
        }
        let dims = indices.dims_with(self.index_axis, 1);
        let position = |&axis: &usize| indices.b.iota(indices.element(), &dims, axis);
        let mut components = self.indices_batch_axes.iter().map(position).collect_vec();
        components.push(indices);
        let indexing = Indexing {
            collapsed_axes: self.collapsed_axes.iter().chain(&self.operand_batch_axes).copied().sorted().collect(),
            indexed_axes: [self.operand_batch_axes, self.indexed_axes].concat(),
            window_axes: self.window_axes,
            index_axis: self.index_axis,
            ..Indexing::default()
        };
        (indices.b.concatenate(&components, self.index_axis), indexing)
    }

    /// Checks the axes against each other, and gives the windows tensor's dimensions for windows of `window_dims`.
    fn windows_dims(&self, operand: Value, indices: Value, window_dims: &[Dim]) -> Result<Dims> {
        ensure!(indices.element().is_integer(), "indices must be integers, not {}", indices.shape());
        ensure!(self.index_axis <= indices.rank(), "{} has no axis {}", indices.shape(), self.index_axis);
        let components = indices.dims().get(self.index_axis).copied().unwrap_or(Dim::ONE);
        let needed = self.indexed_axes.len();
        ensure!(
            !components.depends_on_data() && operand.b.equal(components, needed as i64),
            "each index has {components} components where {needed} are needed"
        );
        check_axes(&[&self.collapsed_axes[..], &self.operand_batch_axes].concat(), operand.rank())?;
        check_axes(&[&self.indexed_axes[..], &self.operand_batch_axes].concat(), operand.rank())?;
        check_axes(&self.indices_batch_axes, indices.rank())?;
        let batches = [operand.dims_at(&self.operand_batch_axes), indices.dims_at(&self.indices_batch_axes)];
        ensure!(batches[0] == batches[1], "the batch dimensions of {} and {} differ", operand.shape(), indices.shape());
        let mut dims = indices.dims_at(&other_axes(indices.rank(), &[self.index_axis]));
        check_axes(&self.window_axes, dims.len() + self.window_axes.len())?;
        ensure!(self.window_axes.is_sorted() && self.collapsed_axes.is_sorted(), "the window's axes must be in order");
        let complete = self.operand_window_axes(operand.rank()).len() == self.window_axes.len();
        ensure!(complete, "the window's axes do not account for those of {}", operand.shape());
        for (&axis, &size) in self.window_axes.iter().zip(window_dims) {
            dims.insert(axis, size);
        }
        Ok(dims)
    }
}

impl<'b> Value<'b> {
    /// Collects windows of `sizes`. Indices are clamped to keep each window inside.
    pub fn gather(self, indices: Self, indexing: Indexing, sizes: &[Dim]) -> Self {
        self.b.checked(|| {
            let indices = indexing.batched_like(self, indices);
            ensure!(sizes.len() == self.rank(), "a window of {} needs {} sizes", self.shape(), self.rank());
            let window_axes = indexing.operand_window_axes(self.rank());
            let dims =
                indexing.windows_dims(self, indices, &window_axes.iter().map(|&axis| sizes[axis]).collect_vec())?;
            if dims.contains(&Dim::ZERO) {
                return Ok(self.b.zeros(self.element(), &dims));
            }
            if self.is_padded() || indices.is_padded() || any_data(sizes) {
                return Ok(self.gather_padded(indices, indexing, sizes)?.with_sizes(&dims));
            }
            let fits =
                |axis| self.b.at_most(sizes[axis], self.dim(axis)) && (sizes[axis] == 1 || window_axes.contains(&axis));
            ensure!((0..self.rank()).all(fits), "a window of size {sizes:?} cannot be taken from {}", self.shape());
            if indexing.indexed_axes.is_empty() && indexing.operand_batch_axes.is_empty() {
                let window = self.crop(sizes).squeeze(&indexing.collapsed_axes);
                return Ok(window.broadcast_in(&dims, &indexing.window_axes));
            }
            if indexing.is_too_new(indices) {
                let (indices, indexing) = indexing.unbatched(indices);
                return Ok(self.gather(indices, indexing, sizes));
            }
            match Dim::all_static(sizes) {
                Ok(sizes) => self.b.push(
                    Op::Gather(Box::new(Gather { indexing, sizes })),
                    &[self, indices],
                    self.element(),
                    &dims,
                ),
                Err(_) => self.b.push_dynamic(
                    Dynamic::Gather(indexing),
                    &[self, indices],
                    &[sizes],
                    &Shape::new(self.element(), &dims),
                ),
            }
        })
    }

    /// Gathers from the storage. An index past a size that depends on data finds zeros.
    fn gather_padded(self, indices: Self, indexing: Indexing, sizes: &[Dim]) -> Result<Self> {
        let mut x = self.zero_masked(&indexing.indexed_axes).stored();
        for &axis in &indexing.collapsed_axes {
            x = x.readable_along(axis);
        }
        let mut room = Dims::new();
        for (axis, &size) in sizes.iter().enumerate() {
            room.push(match size.depends_on_data() {
                false => size,
                true if size == self.dim(axis) => x.dim(axis),
                true => return Err(Error::NeedsNumber(size)),
            });
        }
        Ok(x.gather(indices.stored(), indexing, &room))
    }

    /// Replaces `axis` by the axes of `indices`, past the first `batch` of them, which run with this value's.
    pub fn take(self, indices: Self, axis: usize, batch: usize) -> Self {
        let index_rank = indices.rank().saturating_sub(batch);
        let indexing = Indexing {
            window_axes: (batch..axis).chain(axis + index_rank..(self.rank() + index_rank).saturating_sub(1)).collect(),
            collapsed_axes: vec![axis],
            indexed_axes: vec![axis],
            operand_batch_axes: (0..batch).collect(),
            indices_batch_axes: (0..batch).collect(),
            index_axis: indices.rank(),
            sorted: false,
        };
        let mut sizes = self.dims_with(axis, 1);
        for size in sizes.iter_mut().take(batch) {
            *size = Dim::ONE;
        }
        self.gather(indices, indexing, &sizes)
    }

    /// Merges windows of `updates` in with `combine(old, update)`. Windows that fall outside are dropped.
    pub fn scatter(self, indices: Self, updates: Self, indexing: Indexing, combine: Region<'b>) -> Self {
        self.b.checked(|| {
            check_same_element(self, updates)?;
            let scalar = [Shape::scalar(self.element()), Shape::scalar(self.element())];
            combine.check("update function", &scalar, &scalar[..1])?;
            check_axes(&indexing.window_axes, updates.rank())?;
            let mut indices = indexing.batched_like(self, indices);
            let window = updates.dims_at(&indexing.window_axes);
            let expected = indexing.windows_dims(self, indices, &window)?;
            let updates = updates.conformed(&expected);
            let room = self.dims_at(&indexing.operand_window_axes(self.rank()));
            let fits = expected.as_slice() == updates.dims()
                && window.iter().zip(&room).all(|(&size, &room)| self.b.at_most(size, room));
            ensure!(fits, "updates {} do not fit {} at indices {}", updates.shape(), self.shape(), indices.shape());
            if updates.size() == 0 {
                return Ok(self);
            }
            if let Some((&open, _)) =
                window.iter().zip(&room).find(|(size, room)| size != room && size.depends_on_data())
            {
                return Err(Error::NeedsNumber(open));
            }
            if indexing.is_too_new(indices) {
                let (indices, indexing) = indexing.unbatched(indices);
                return Ok(self.scatter(indices, updates, indexing, combine));
            }
            if indices.is_padded() {
                // A window at a negative position is dropped.
                let signed = if indices.element().is_unsigned() { indices.convert(Element::S64) } else { indices };
                indices = signed.padded_with(signed.scalar_like(-1));
            }
            self.b.push_interned(
                Op::Scatter(Box::new(indexing), combine.id),
                &[self, indices, updates],
                self.shape_id(),
            )
        })
    }
}
