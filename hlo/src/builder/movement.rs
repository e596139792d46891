//! Instructions that rearrange elements. Those that would change nothing are not emitted.

use super::padded::any_data;
use super::{Builder, Value, check_axes, check_same_element, check_scalar_for};
use crate::error::ensure;
use crate::{Dim, Dims, Dynamic, Element, Op, Padding, Result, Shape, Size, Span, other_axes};
use itertools::Itertools;

impl Value<'_> {
    /// Emits an instruction whose result holds only elements of this value.
    fn rearranged(self, op: Op, dims: &[Dim]) -> Result<Self> {
        self.resized_splat(dims)?.map_or_else(|| self.b.push(op, &[self], self.element(), dims), Ok)
    }

    /// Repeats the value to fill `dims`; its axis `i` becomes `axes[i]`.
    pub fn broadcast_in<S: Size>(self, dims: &[S], axes: &[usize]) -> Self {
        let dims = &*S::dims(dims);
        self.b.checked(|| {
            let fits = axes.len() == self.rank()
                && check_axes(axes, dims.len()).is_ok()
                && self.dims().iter().zip(axes).all(|(&own, &axis)| self.b.broadcasts(own, dims[axis]));
            ensure!(fits, "cannot broadcast {} to {dims:?}", self.shape());
            if self.dims() == dims && axes.is_sorted() {
                return Ok(self);
            }
            if self.is_static() && dims.iter().all(|dim| dim.is_static()) {
                self.rearranged(Op::Broadcast(axes.to_vec()), dims)
            } else if self.is_padded() || any_data(dims) {
                self.broadcast_padded(dims, axes)
            } else {
                self.b.push_dynamic(
                    Dynamic::Broadcast(axes.to_vec()),
                    &[self],
                    &[dims],
                    &Shape::new(self.element(), dims),
                )
            }
        })
    }

    /// Broadcasts with the last axes aligned.
    pub fn broadcast_to<S: Size>(self, dims: &[S]) -> Self {
        let dims = &*S::dims(dims);
        if self.dims() == dims {
            return self;
        }
        self.broadcast_in(dims, &(dims.len().saturating_sub(self.rank())..dims.len()).collect_vec())
    }

    /// Repeats the value along `new_axes` of `dims`: the inverse, in shape, of reducing over them.
    pub fn spread(self, dims: &[Dim], new_axes: &[usize]) -> Self {
        self.broadcast_in(dims, &other_axes(dims.len(), new_axes))
    }

    /// The same elements, in row-major order, under other sizes. All sizes must be given.
    pub fn reshape<S: Size>(self, dims: &[S]) -> Self {
        let dims = &*S::dims(dims);
        if self.dims() == dims {
            return self;
        }
        self.b.checked(|| {
            let shape = Shape::new(self.element(), dims);
            ensure!(
                shape.is_valid() && self.b.equal(shape.size(), self.size()),
                "cannot reshape {} to {dims:?}",
                self.shape()
            );
            if self.is_static() && shape.is_static() {
                self.rearranged(Op::Reshape, dims)
            } else if self.is_padded() || any_data(dims) {
                self.reshape_padded(dims)
            } else {
                self.b.push_dynamic(Dynamic::Reshape, &[self], &[dims], &shape)
            }
        })
    }

    /// The only element, without any axis.
    pub fn only_element(self) -> Self {
        self.reshape::<Dim>(&[])
    }

    /// All elements as one vector, in row-major order.
    pub fn flatten(self) -> Self {
        self.reshape(&[self.size()])
    }

    /// Inserts axes of size one, at these positions of the result.
    pub fn expand(self, axes: &[usize]) -> Self {
        self.b.checked(|| {
            let rank = self.rank() + axes.len();
            check_axes(axes, rank)?;
            let mut dims = Dims::from_elem(Dim::ONE, rank);
            for (axis, &dim) in (0..rank).filter(|axis| !axes.contains(axis)).zip(self.dims()) {
                dims[axis] = dim;
            }
            Ok(self.reshape(&dims))
        })
    }

    /// Removes axes of size one.
    pub fn squeeze(self, axes: &[usize]) -> Self {
        self.reshape(&self.dims_at(&other_axes(self.rank(), axes)))
    }

    /// The sizes of some axes, in the order given.
    pub fn dims_at(self, axes: &[usize]) -> Dims {
        axes.iter().map(|&axis| self.dim(axis)).collect()
    }

    /// The dimensions, with one of them replaced.
    pub fn dims_with(self, axis: usize, size: impl Size) -> Dims {
        self.per_axis(axis, size.dim(), |dim| dim).into()
    }

    /// One item per axis: `chosen` for `axis`, and `other(size)` for the rest.
    pub(super) fn per_axis<T: Copy>(self, axis: usize, chosen: T, other: impl Fn(Dim) -> T) -> Vec<T> {
        self.dim(axis);
        self.dims().iter().enumerate().map(|(i, &dim)| if i == axis { chosen } else { other(dim) }).collect()
    }

    /// The result's axis `i` is this value's `order[i]`.
    pub fn transpose(self, order: &[usize]) -> Self {
        self.b.checked(|| {
            let valid = order.len() == self.rank() && check_axes(order, self.rank()).is_ok();
            ensure!(valid, "{order:?} is not a permutation of the axes of {}", self.shape());
            if order.is_sorted() {
                Ok(self)
            } else {
                self.rearranged(Op::Transpose(order.to_vec()), &self.dims_at(order))
            }
        })
    }

    /// Transposes so that the axis `from` becomes the axis `to`, and the others keep their order.
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut order = other_axes(self.rank(), &[from]);
        order.insert(to.min(order.len()), from);
        self.transpose(&order)
    }

    /// Swaps the last two axes.
    pub fn matrix_transpose(self) -> Self {
        self.move_axis(self.rank().saturating_sub(2), self.rank())
    }

    /// Turns the order of the elements around, along each of `axes`.
    pub fn reverse(self, axes: &[usize]) -> Self {
        self.b.checked(|| {
            check_axes(axes, self.rank())?;
            let axes = axes.iter().copied().filter(|&axis| !self.dim(axis).known_le(1)).collect_vec();
            if axes.is_empty() {
                Ok(self)
            } else if self.is_padded() {
                Ok(self.reverse_padded(&axes))
            } else {
                self.rearranged(Op::Reverse(axes), self.dims())
            }
        })
    }

    /// Keeps one span of each axis.
    pub fn slice(self, spans: &[Span]) -> Self {
        self.b.checked(|| {
            ensure!(spans.len() == self.rank(), "a slice of {} needs {} ranges", self.shape(), self.rank());
            let mut dims = Dims::new();
            for (&Span { start, limit, stride }, &dim) in spans.iter().zip(self.dims()) {
                let b = self.b;
                let inside = b.at_most(0, start) && b.at_most(start, limit) && b.at_most(limit, dim) && stride > 0;
                ensure!(inside, "the range {start}..{limit} is outside a dimension of size {dim} in {}", self.shape());
                let count = if stride == 1 { limit - start } else { (limit - start).div_ceil(stride) };
                dims.push(if count.depends_on_data() && count != dim { count.clamp(0, dim) } else { count });
            }
            if dims.as_slice() == self.dims() {
                return Ok(self);
            }
            if self.is_padded() || spans.iter().any(|span| any_data(&[span.start, span.limit])) {
                return Ok(self.slice_padded(spans, &dims));
            }
            if let Some(spans) = spans.iter().map(Span::as_static).collect() {
                return self.rearranged(Op::Slice(spans), &dims);
            }
            let (starts, limits, strides): (Dims, Dims, Dims) =
                spans.iter().map(|span| (span.start, span.limit, span.stride.dim())).multiunzip();
            self.b.push_dynamic(
                Dynamic::Slice,
                &[self],
                &[&starts, &limits, &strides],
                &Shape::new(self.element(), &dims),
            )
        })
    }

    /// One element of a vector. It is taken from the part of a concatenation that holds it, so that it can be
    /// evaluated even if its neighbours cannot.
    pub fn component(self, mut position: i64) -> Self {
        let (op, operands) = {
            let source = &self.b.graph.borrow()[self.id];
            (source.op.clone(), source.operands.clone())
        };
        let mut parts = operands.iter().map(|&id| self.b.value(id));
        let length = |part: &Self| part.tensor_type().size();
        let holder = match op {
            _ if !self.is_static() || !parts.clone().all(Self::is_static) => None,
            Op::Convert => parts.next(),
            Op::Concatenate(_) if self.rank() == 1 => loop {
                let Some(part) = parts.next() else { break None };
                if position < length(&part) {
                    break Some(part);
                }
                position -= length(&part);
            },
            _ => None,
        };
        holder.map_or_else(|| self.at(0, position), |part| part.component(position).convert(self.element()))
    }

    /// Keeps a span of one axis, and all of the others.
    pub fn slice_axis(self, axis: usize, span: impl Into<Span>) -> Self {
        self.slice(&self.per_axis(axis, span.into(), |dim| Span::new(0, dim)))
    }

    /// The leading corner of the given size.
    pub fn crop(self, dims: &[Dim]) -> Self {
        self.slice(&dims.iter().map(|&dim| Span::new(0, dim)).collect_vec())
    }

    /// The slice at one position of an axis, without that axis.
    pub fn at(self, axis: usize, position: impl Size) -> Self {
        self.slice_axis(axis, Span::new(position, position.dim() + 1)).squeeze(&[axis])
    }

    /// Adds the scalar `fill` around and between the elements, with one [`Padding`] for each axis.
    pub fn pad(self, fill: Self, paddings: &[Padding]) -> Self {
        self.b.checked(|| {
            check_scalar_for(fill, self)?;
            ensure!(paddings.len() == self.rank(), "padding {} needs {} pairs of sizes", self.shape(), self.rank());
            if paddings.iter().all(|padding| *padding == Padding::default()) {
                return Ok(self);
            }
            let mut dims = Dims::new();
            for (padding, &dim) in paddings.iter().zip(self.dims()) {
                ensure!(padding.interior >= 0, "padding between elements cannot be negative");
                let gaps = (dim - 1).max(0) * padding.interior;
                let size = dim + padding.low + padding.high + gaps;
                dims.push(if size.depends_on_data() { size.max(0) } else { size });
            }
            if self.size() == 0 {
                return Ok(fill.broadcast_to(&dims));
            }
            if self.is_padded() || paddings.iter().any(|padding| any_data(&[padding.low, padding.high])) {
                return Ok(self.pad_padded(fill, paddings, &dims));
            }
            if let Some(paddings) = paddings.iter().map(Padding::as_static).collect() {
                return self.b.push(Op::Pad(paddings), &[self, fill], self.element(), &dims);
            }
            let (low, high, interior): (Dims, Dims, Dims) =
                paddings.iter().map(|padding| (padding.low, padding.high, padding.interior.dim())).multiunzip();
            self.b.push_dynamic(
                Dynamic::Pad,
                &[self, fill],
                &[&low, &high, &interior],
                &Shape::new(self.element(), &dims),
            )
        })
    }

    /// Adds the scalar `fill` before and after one axis.
    pub fn pad_axis(self, fill: Self, axis: usize, low: impl Size, high: impl Size) -> Self {
        self.pad(fill, &self.per_axis(axis, Padding::edges(low, high), |_| Padding::default()))
    }

    /// Pads or crops each axis at its end to the given size.
    pub fn resize(self, fill: Self, dims: &[impl Size]) -> Self {
        self.pad(
            fill,
            &dims.iter().zip(self.dims()).map(|(new, old)| Padding::edges(0, new.dim() - *old)).collect_vec(),
        )
    }

    fn check_starts(self, starts: &[Self], sizes: &[Dim]) -> Result<()> {
        let fits =
            sizes.len() == self.rank() && sizes.iter().zip(self.dims()).all(|(&size, &dim)| self.b.at_most(size, dim));
        ensure!(fits, "a block of size {sizes:?} does not fit in {}", self.shape());
        let valid =
            |start: &Self| start.rank() == 0 && start.element().is_integer() && start.shape() == starts[0].shape();
        let valid = starts.len() == self.rank() && starts.iter().all(valid);
        ensure!(valid, "a position in {} needs {} integers of one type", self.shape(), self.rank());
        Ok(())
    }

    /// The block at a position known at run time, which is clamped to keep the block inside.
    pub fn dynamic_slice(self, starts: &[Self], sizes: &[Dim]) -> Self {
        self.b.checked(|| {
            self.check_starts(starts, sizes)?;
            if sizes == self.dims() {
                return Ok(self);
            }
            if self.is_padded() || any_data(sizes) {
                return Ok(self.dynamic_slice_padded(starts, sizes));
            }
            if sizes.iter().all(|size| size.is_static()) {
                return self.b.push(Op::DynamicSlice, &[&[self], starts].concat(), self.element(), sizes);
            }
            // Shape refinement knows a limit that is the start plus constants.
            let start = self.b.stack(&self.clamped_starts(starts, sizes), 0);
            let operands = [self, start, start + self.b.sizes(Element::S32, sizes), start.full_like(1)];
            self.b.push_dynamic(Dynamic::Slice, &operands, &[], &Shape::new(self.element(), sizes))
        })
    }

    /// Overwrites a block at run-time `starts`, which are clamped so that it fits.
    pub fn dynamic_update_slice(self, update: Self, starts: &[Self]) -> Self {
        self.b.checked(|| {
            check_same_element(self, update)?;
            self.check_starts(starts, update.dims())?;
            match update.size() {
                size if size == 0 => Ok(self),
                _ if update.dims() == self.dims() => Ok(update),
                _ if self.is_padded() || update.is_padded() => Ok(self.dynamic_update_padded(update, starts)),
                _ => self.b.push_interned(Op::DynamicUpdateSlice, &[&[self, update], starts].concat(), self.shape_id()),
            }
        })
    }

    /// Takes `size` elements of one axis, from a run-time `start` that is clamped so that they fit.
    pub fn dynamic_slice_axis(self, axis: usize, start: Self, size: impl Size) -> Self {
        self.dynamic_slice(&self.per_axis(axis, start, |_| start.scalar_like(0)), &self.dims_with(axis, size))
    }

    /// [`Value::dynamic_update_slice`] at `start` along one axis, and at 0 along the others.
    pub fn dynamic_update_axis(self, axis: usize, start: Self, update: Self) -> Self {
        self.dynamic_update_slice(update, &self.per_axis(axis, start, |_| start.scalar_like(0)))
    }

    /// Each element's 32-bit index along `axis`.
    pub fn indices(self, axis: usize) -> Self {
        self.b.iota(Element::S32, self.dims(), axis)
    }
}

impl Builder {
    /// False if an axis of size `own` cannot be broadcast to `target`; otherwise the program assumes that it can.
    pub fn broadcasts(&self, own: Dim, target: Dim) -> bool {
        if own == 1 || own == target {
            true
        } else if own.known_ne(1) || target == 1 {
            self.equal(own, target)
        } else {
            self.assume_broadcasts(own, target);
            true
        }
    }

    /// Joins values along `axis`. Their other sizes must agree.
    pub fn concatenate<'b>(&'b self, values: &[Value<'b>], axis: usize) -> Value<'b> {
        self.checked(|| {
            ensure!(!values.is_empty(), "there is nothing to concatenate");
            let first = values[0];
            check_axes(&[axis], first.rank())?;
            let mut dims = first.dims_with(axis, 0);
            let mut parts = values.to_vec();
            if self.has_open_sizes() && values.iter().all(|value| value.rank() == first.rank()) {
                let others = other_axes(first.rank(), &[axis]);
                for &other in &others {
                    dims[other] = values.iter().map(|value| value.dim(other)).fold(dims[other], Self::most_definite);
                }
                let shared = others.iter().map(|&other| dims[other]).collect_vec();
                for part in &mut parts {
                    *part = part.conformed_at(&others, &shared);
                }
            }
            for &value in &parts {
                check_same_element(first, value)?;
                let fits = value.rank() == first.rank()
                    && value.dims().iter().zip(&dims).enumerate().all(|(i, (x, y))| i == axis || x == y);
                ensure!(fits, "cannot concatenate {} and {} along axis {axis}", first.shape(), value.shape());
                dims[axis] += value.dim(axis);
            }
            parts.retain(|part| part.dim(axis) != 0);
            match parts[..] {
                [only] => Ok(only),
                ref parts if parts.iter().any(|part| part.is_padded()) => {
                    Ok(self.concatenate_padded(parts, axis, &dims))
                }
                ref parts => self.push(Op::Concatenate(axis), parts, first.element(), &dims),
            }
        })
    }

    /// Joins values of one shape along a new axis.
    pub fn stack<'b>(&'b self, values: &[Value<'b>], axis: usize) -> Value<'b> {
        self.concatenate(&values.iter().map(|value| value.expand(&[axis])).collect_vec(), axis)
    }
}
