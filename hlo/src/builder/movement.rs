//! Instructions that rearrange elements. Those that would change nothing are not emitted.

use super::{Builder, Value, check_axes, check_same_element, check_scalar_for};
use crate::error::ensure;
use crate::{Dims, Element, Op, Padding, Result, Shape, Span, other_axes};
use itertools::Itertools;
use std::ops::Range;

impl<'b> Value<'b> {
    /// Emits an instruction whose result holds only elements of this value.
    fn rearranged(self, op: Op, dims: &[i64]) -> Result<Self> {
        self.resized_splat(dims)?.map_or_else(|| self.b.push(op, &[self], self.element(), dims), Ok)
    }

    /// Repeats the value to fill `dims`; its axis `i` becomes `axes[i]`.
    pub fn broadcast_in(self, dims: &[i64], axes: &[usize]) -> Self {
        self.b.checked(|| {
            let fits = axes.len() == self.rank()
                && check_axes(axes, dims.len()).is_ok()
                && self.dims().iter().zip(axes).all(|(&own, &axis)| own == 1 || own == dims[axis]);
            ensure!(fits, "cannot broadcast {} to {dims:?}", self.shape());
            if self.dims() == dims && axes.is_sorted() {
                return Ok(self);
            }
            self.rearranged(Op::Broadcast(axes.to_vec()), dims)
        })
    }

    /// Broadcasts with the last axes aligned.
    pub fn broadcast_to(self, dims: &[i64]) -> Self {
        if self.dims() == dims {
            return self;
        }
        self.broadcast_in(dims, &(dims.len().saturating_sub(self.rank())..dims.len()).collect_vec())
    }

    /// Repeats the value along `new_axes` of `dims`: the inverse, in shape, of reducing over them.
    pub fn spread(self, dims: &[i64], new_axes: &[usize]) -> Self {
        self.broadcast_in(dims, &other_axes(dims.len(), new_axes))
    }

    pub fn reshape(self, dims: &[i64]) -> Self {
        if self.dims() == dims {
            return self;
        }
        self.b.checked(|| {
            let shape = Shape::new(self.element(), dims);
            ensure!(shape.is_valid() && shape.size() == self.size(), "cannot reshape {} to {dims:?}", self.shape());
            self.rearranged(Op::Reshape, dims)
        })
    }

    pub fn flatten(self) -> Self {
        self.reshape(&[self.size()])
    }

    /// Inserts axes of size one, at these positions of the result.
    pub fn expand(self, axes: &[usize]) -> Self {
        self.b.checked(|| {
            let rank = self.rank() + axes.len();
            check_axes(axes, rank)?;
            let mut dims = Dims::from_elem(1, rank);
            (0..rank).filter(|axis| !axes.contains(axis)).zip(self.dims()).for_each(|(axis, &dim)| dims[axis] = dim);
            Ok(self.reshape(&dims))
        })
    }

    /// Removes axes of size one.
    pub fn squeeze(self, axes: &[usize]) -> Self {
        self.reshape(&self.dims_at(&other_axes(self.rank(), axes)))
    }

    pub fn dims_at(self, axes: &[usize]) -> Dims {
        axes.iter().map(|&axis| self.dim(axis)).collect()
    }

    /// The dimensions, with one of them replaced.
    pub fn dims_with(self, axis: usize, size: i64) -> Dims {
        self.per_axis(axis, size, |dim| dim).into()
    }

    /// One item per axis: `chosen` for `axis`, and `other(size)` for the rest.
    fn per_axis<T: Copy>(self, axis: usize, chosen: T, other: impl Fn(i64) -> T) -> Vec<T> {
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

    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut order = other_axes(self.rank(), &[from]);
        order.insert(to.min(order.len()), from);
        self.transpose(&order)
    }

    /// Swaps the last two axes.
    pub fn matrix_transpose(self) -> Self {
        self.move_axis(self.rank().saturating_sub(2), self.rank())
    }

    pub fn reverse(self, axes: &[usize]) -> Self {
        self.b.checked(|| {
            check_axes(axes, self.rank())?;
            let axes = axes.iter().copied().filter(|&axis| self.dim(axis) > 1).collect_vec();
            if axes.is_empty() { Ok(self) } else { self.rearranged(Op::Reverse(axes), self.dims()) }
        })
    }

    pub fn slice(self, spans: &[Span]) -> Self {
        self.b.checked(|| {
            ensure!(spans.len() == self.rank(), "a slice of {} needs {} ranges", self.shape(), self.rank());
            let mut dims = Dims::new();
            for (&Span { start, limit, stride }, &dim) in spans.iter().zip(self.dims()) {
                let inside = 0 <= start && start <= limit && limit <= dim && stride > 0;
                ensure!(inside, "the range {start}..{limit} is outside a dimension of size {dim} in {}", self.shape());
                dims.push(((limit - start) as u64).div_ceil(stride as u64) as i64);
            }
            if dims.as_slice() == self.dims() { Ok(self) } else { self.rearranged(Op::Slice(spans.to_vec()), &dims) }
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
        let holder = match op {
            Op::Convert => parts.next(),
            Op::Concatenate(_) if self.rank() == 1 => parts
                .find(|part| {
                    position -= part.size();
                    position < 0
                })
                .inspect(|part| position += part.size()),
            _ => None,
        };
        holder.map_or_else(|| self.at(0, position), |part| part.component(position).convert(self.element()))
    }

    pub fn slice_axis(self, axis: usize, span: impl Into<Span>) -> Self {
        self.slice(&self.per_axis(axis, span.into(), |dim| (0..dim).into()))
    }

    /// The leading corner of the given size.
    pub fn crop(self, dims: &[i64]) -> Self {
        self.slice(&dims.iter().map(|&dim| (0..dim).into()).collect_vec())
    }

    /// The slice at one position of an axis, without that axis.
    pub fn at(self, axis: usize, position: i64) -> Self {
        self.slice_axis(axis, Range { start: position, end: position.saturating_add(1) }).squeeze(&[axis])
    }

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
                let gaps = (dim - 1).max(0).saturating_mul(padding.interior);
                dims.push([padding.low, padding.high, gaps].into_iter().fold(dim, i64::saturating_add));
            }
            if self.size() == 0 {
                return Ok(fill.broadcast_to(&dims));
            }
            self.b.push(Op::Pad(paddings.to_vec()), &[self, fill], self.element(), &dims)
        })
    }

    pub fn pad_axis(self, fill: Self, axis: usize, low: i64, high: i64) -> Self {
        self.pad(fill, &self.per_axis(axis, Padding::edges(low, high), |_| Padding::default()))
    }

    /// Pads or crops each axis at its end to the given size.
    pub fn resize(self, fill: Self, dims: &[i64]) -> Self {
        self.pad(
            fill,
            &dims.iter().zip(self.dims()).map(|(new, old)| Padding::edges(0, new.saturating_sub(*old))).collect_vec(),
        )
    }

    fn check_starts(self, starts: &[Self], sizes: &[i64]) -> Result<()> {
        let fits = sizes.len() == self.rank() && sizes.iter().zip(self.dims()).all(|(size, dim)| size <= dim);
        ensure!(fits, "a block of size {sizes:?} does not fit in {}", self.shape());
        let valid =
            |start: &Self| start.rank() == 0 && start.element().is_integer() && start.shape() == starts[0].shape();
        let valid = starts.len() == self.rank() && starts.iter().all(valid);
        ensure!(valid, "a position in {} needs {} integers of one type", self.shape(), self.rank());
        Ok(())
    }

    /// The block at a position known at run time, which is clamped to keep the block inside.
    pub fn dynamic_slice(self, starts: &[Self], sizes: &[i64]) -> Self {
        self.b.checked(|| {
            self.check_starts(starts, sizes)?;
            if sizes == self.dims() {
                return Ok(self);
            }
            self.b.push(Op::DynamicSlice, &[&[self], starts].concat(), self.element(), sizes)
        })
    }

    pub fn dynamic_update_slice(self, update: Self, starts: &[Self]) -> Self {
        self.b.checked(|| {
            check_same_element(self, update)?;
            self.check_starts(starts, update.dims())?;
            match update.size() {
                0 => Ok(self),
                size if size == self.size() => Ok(update),
                _ => self.b.push_interned(Op::DynamicUpdateSlice, &[&[self, update], starts].concat(), self.shape_id()),
            }
        })
    }

    pub fn dynamic_slice_axis(self, axis: usize, start: Self, size: i64) -> Self {
        self.dynamic_slice(&self.per_axis(axis, start, |_| start.scalar_like(0)), &self.dims_with(axis, size))
    }

    pub fn dynamic_update_axis(self, axis: usize, start: Self, update: Self) -> Self {
        self.dynamic_update_slice(update, &self.per_axis(axis, start, |_| start.scalar_like(0)))
    }

    /// Each element's 32-bit index along `axis`.
    pub fn indices(self, axis: usize) -> Self {
        self.b.iota(Element::S32, self.dims(), axis)
    }
}

impl Builder {
    pub fn concatenate<'b>(&'b self, values: &[Value<'b>], axis: usize) -> Value<'b> {
        self.checked(|| {
            ensure!(!values.is_empty(), "there is nothing to concatenate");
            let first = values[0];
            check_axes(&[axis], first.rank())?;
            let mut dims = first.dims_with(axis, 0);
            for &value in values {
                check_same_element(first, value)?;
                let fits = value.rank() == first.rank()
                    && value.dims().iter().zip(first.dims()).enumerate().all(|(i, (x, y))| i == axis || x == y);
                ensure!(fits, "cannot concatenate {} and {} along axis {axis}", first.shape(), value.shape());
                dims[axis] = dims[axis].saturating_add(value.dim(axis));
            }
            match values.iter().copied().filter(|value| value.dim(axis) > 0).collect_vec()[..] {
                [only] => Ok(only),
                ref parts => self.push(Op::Concatenate(axis), parts, first.element(), &dims),
            }
        })
    }

    /// Joins values of one shape along a new axis.
    pub fn stack<'b>(&'b self, values: &[Value<'b>], axis: usize) -> Value<'b> {
        self.concatenate(&values.iter().map(|value| value.expand(&[axis])).collect_vec(), axis)
    }
}
