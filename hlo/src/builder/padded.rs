//! Tensors with a size that depends on data.
//!
//! Such a tensor is stored at the size's bound, with its elements in the leading corner. The rest is padding, and may
//! hold anything. An instruction that treats each position alike runs on the storage as it is. Those that mix
//! positions along an axis come here, to mask the padding or to work around it, so that their callers need not know.

use super::{Builder, Region, Value};
use crate::{Binary, Dim, Dims, Element, Padding, Result, Shape, Size, Span};
use itertools::{Itertools, izip};

/// Whether any of the sizes depends on data.
pub(super) fn any_data(dims: &[Dim]) -> bool {
    dims.iter().any(|dim| dim.depends_on_data())
}

impl Value<'_> {
    /// Whether a size depends on data.
    pub fn is_padded(self) -> bool {
        self.interned().storage != self.shape
    }

    /// The storage, with whatever its padding holds.
    pub fn stored(self) -> Self {
        Self { shape: self.interned().storage, ..self }
    }

    /// The storage, with `fill` as its padding.
    pub fn padded_with(self, fill: Self) -> Self {
        self.masked(&self.axes(), fill).stored()
    }

    /// The leading corner of the storage, as a tensor whose sizes may depend on data.
    pub fn with_sizes(self, dims: &[Dim]) -> Self {
        if self.dims() == dims {
            return self;
        }
        self.b.checked(|| {
            let shape = self.b.intern(&Shape::new(self.element(), dims))?;
            let (stored, room) =
                (self.stored(), &self.b.shapes[self.b.shapes[shape as usize].storage as usize].shape.dims);
            let fitted = if stored.dims() == &room[..] { stored } else { stored.resize(self.scalar_like(0), room) };
            Ok(if fitted.dims() == &room[..] { Self { shape, ..fitted } } else { fitted })
        })
    }

    /// The value with these sizes, which the program then assumes that it has. If it cannot, it stays as it is.
    #[inline]
    pub fn conformed(self, dims: &[Dim]) -> Self {
        if !self.b.has_open_sizes() || self.dims() == dims || !self.b.all_equal(self.dims(), dims) {
            return self;
        }
        let restate = |(&own, &room, &dim): (&Dim, &Dim, &Dim)| if any_data(&[own, dim]) { room } else { dim };
        let restated: Dims = izip!(self.dims(), self.stored().dims(), dims).map(restate).collect();
        if &restated[..] == self.stored().dims() {
            return self.with_sizes(dims);
        }
        self.b.checked(|| self.b.push(crate::Op::Convert, &[self.stored()], self.element(), &restated)).with_sizes(dims)
    }

    /// [`conformed`](Self::conformed), along some axes.
    pub(super) fn conformed_at(self, axes: &[usize], sizes: &[Dim]) -> Self {
        if !self.b.has_open_sizes() || axes.iter().any(|&axis| axis >= self.rank()) {
            return self;
        }
        let mut dims = Dims::from_slice(self.dims());
        for (&axis, &size) in izip!(axes, sizes) {
            dims[axis] = size;
        }
        self.conformed(&dims)
    }

    /// Where the storage holds no padding along any of `axes`; `None` if that is everywhere.
    fn is_within(self, axes: &[usize]) -> Option<Self> {
        let open = axes.iter().filter(|&&axis| self.dim(axis).depends_on_data());
        open.map(|&axis| self.stored().indices(axis).lt(self.dim(axis))).reduce(|all, next| all & next)
    }

    /// The same tensor, with `fill` as its padding along `axes`.
    #[inline]
    pub(super) fn masked(self, axes: &[usize], fill: Self) -> Self {
        if !self.is_padded() {
            return self;
        }
        self.is_within(axes).map_or(self, |within| within.select(self.stored(), fill).with_sizes(self.dims()))
    }

    pub(super) fn zero_masked(self, axes: &[usize]) -> Self {
        if self.is_padded() { self.masked(axes, self.scalar_like(0)) } else { self }
    }

    /// The storage, lengthened if it may be empty along an axis, so that there is always something to read.
    pub(super) fn readable_along(self, axis: usize) -> Self {
        let stored = self.stored();
        if stored.dim(axis).known_ge(1) { stored } else { stored.pad_axis(self.scalar_like(0), axis, 0, 1) }
    }

    /// Gives an axis `count` positions, each with the slice at the position that `source` makes of it.
    pub(super) fn resampled(self, axis: usize, count: Dim, source: impl FnOnce(Self) -> Self) -> Self {
        let sources = source(self.b.iota(Element::S32, &[count], 0).stored());
        self.readable_along(axis).take(sources, axis, 0).with_sizes(&self.dims_with(axis, count))
    }

    pub(super) fn broadcast_padded(self, dims: &[Dim], axes: &[usize]) -> Result<Self> {
        let mut x = self;
        for (axis, (&own, &target)) in izip!(self.dims(), axes.iter().map(|&axis| &dims[axis])).enumerate() {
            if own != target && own != 1 && any_data(&[own, target]) {
                x = match own.known_ne(1) {
                    true => x.with_sizes(&x.dims_with(axis, target)),
                    false => x.resampled(axis, target, |position| position.min(own - 1)),
                };
            }
        }
        let room = self.b.storage_of(&Shape::new(self.element(), dims))?;
        Ok(x.stored().broadcast_in(&room.dims, axes).with_sizes(dims))
    }

    pub(super) fn reshape_padded(self, dims: &[Dim]) -> Result<Self> {
        let (stored, room) = (self.stored(), self.b.storage_of(&Shape::new(self.element(), dims))?);
        // Along each open axis the flat storage alternates between elements and padding: the period, and the elements.
        let rhythm = |dims: &[Dim], room: &[Dim]| {
            let open = (0..dims.len()).filter(|&axis| dims[axis].depends_on_data());
            let stride = |axis: usize| room[axis + 1..].iter().product::<Dim>();
            open.map(|axis| (room[axis] * stride(axis), dims[axis] * stride(axis))).collect_vec()
        };
        if stored.size() == room.size() && rhythm(self.dims(), stored.dims()) == rhythm(dims, &room.dims) {
            return Ok(stored.reshape(&room.dims).with_sizes(dims));
        }
        let mut position = self.b.zeros(Element::S32, &room.dims);
        for (axis, &dim) in dims.iter().enumerate() {
            position = position * dim + position.indices(axis);
        }
        let (mut source, mut stride) = (position.full_like(0), Dim::ONE);
        for (&dim, &room) in izip!(self.dims(), stored.dims()).rev() {
            source = source + position % dim.max(1) * stride;
            (position, stride) = (position / dim.max(1), stride * room);
        }
        Ok(stored.flatten().readable_along(0).take(source, 0, 0).with_sizes(dims))
    }

    pub(super) fn reverse_padded(self, axes: &[usize]) -> Self {
        let (open, fixed): (Vec<usize>, Vec<usize>) = axes.iter().partition(|&&axis| self.dim(axis).depends_on_data());
        let reversed = self.stored().reverse(&fixed).with_sizes(self.dims());
        open.into_iter().fold(reversed, |x, axis| x.resampled(axis, x.dim(axis), |position| x.dim(axis) - 1 - position))
    }

    pub(super) fn slice_padded(self, spans: &[Span], counts: &[Dim]) -> Self {
        let mut x = self;
        for (axis, (&span, &count)) in izip!(spans, counts).enumerate() {
            let dims = x.dims_with(axis, count);
            x = if !any_data(&[x.dim(axis), span.start, span.limit]) {
                x.stored().slice_axis(axis, span).with_sizes(&dims)
            } else if span.start == 0 && span.stride == 1 {
                x.with_sizes(&dims)
            } else {
                x.resampled(axis, count, |position| position * span.stride + span.start)
            };
        }
        x
    }

    pub(super) fn pad_padded(self, fill: Self, paddings: &[Padding], sizes: &[Dim]) -> Self {
        let mut x = self;
        for (axis, (&padding, &size)) in
            izip!(paddings, sizes).enumerate().filter(|&(_, (padding, _))| *padding != Padding::default())
        {
            let (dims, own, step) = (x.dims_with(axis, size), x.dim(axis), padding.interior + 1);
            if !any_data(&[own, padding.low, padding.high]) {
                x = x.stored().pad(fill, &x.per_axis(axis, padding, |_| Padding::default())).with_sizes(&dims);
                continue;
            }
            let offset = self.b.iota(Element::S32, &[size], 0) - padding.low;
            let is_element = offset.ge(0) & (offset % step).eq(0) & (offset / step).lt(own);
            let moved = x.resampled(axis, size, |_| (offset / step).stored());
            x = is_element.broadcast_in(&dims, &[axis]).select(moved, fill);
        }
        x
    }

    /// The starts as 32-bit numbers that keep a block of `sizes` inside.
    pub(super) fn clamped_starts(self, starts: &[Self], sizes: &[Dim]) -> Vec<Self> {
        let clamp = |(start, &dim, &size): (&Self, &Dim, &Dim)| start.convert(Element::S64).min(dim - size).max(0);
        izip!(starts, self.dims(), sizes).map(|each| clamp(each).convert(Element::S32)).collect()
    }

    pub(super) fn dynamic_slice_padded(self, starts: &[Self], sizes: &[Dim]) -> Self {
        let mut x = self;
        for (axis, (start, &size)) in izip!(self.clamped_starts(starts, sizes), sizes).enumerate() {
            if size != x.dim(axis) {
                x = x.resampled(axis, size, |position| position + start);
            }
        }
        x
    }

    pub(super) fn dynamic_update_padded(self, update: Self, starts: &[Self]) -> Self {
        let starts = self.clamped_starts(starts, update.dims());
        let fits_storage = izip!(self.dims(), self.stored().dims(), update.dims())
            .all(|(&dim, &room, &size)| size == dim || !size.depends_on_data() && size.known_le(room));
        if fits_storage {
            return self.stored().dynamic_update_slice(update.stored(), &starts).with_sizes(self.dims());
        }
        let (mut placed, mut is_updated) = (update, self.b.scalar(Element::Pred, true));
        for (axis, start) in starts.into_iter().enumerate().filter(|&(axis, _)| update.dim(axis) != self.dim(axis)) {
            let offset = self.indices(axis) - start;
            is_updated = is_updated & offset.ge(0) & offset.lt(update.dim(axis));
            placed = placed.resampled(axis, self.dim(axis), |position| position - start);
        }
        is_updated.select(placed, self)
    }

    /// The positions at which a boolean vector is true, in ascending order.
    pub fn true_positions(self) -> Self {
        let b = self.b;
        let count = self.convert(Element::S32).sum(&[0]).as_size_up_to(self.dim(0));
        let mask = self.padded_with(self.scalar_like(false));
        let elements = [Element::Pred, Element::Pred, Element::S32, Element::S32];
        b.sort(&[mask, mask.indices(0)], 0, b.computation(&elements, |p| vec![p[0] & !p[1]]))[1].with_sizes(&[count])
    }
}

impl Builder {
    /// Each part overwrites the padding of the one before it.
    pub(super) fn concatenate_padded<'b>(&'b self, parts: &[Value<'b>], axis: usize, dims: &[Dim]) -> Value<'b> {
        let stored = parts.iter().map(|part| part.stored()).collect_vec();
        let (mut joined, mut start) = (self.concatenate(&stored, axis), Dim::ZERO);
        for part in parts {
            if start.depends_on_data() {
                joined = joined.dynamic_update_axis(axis, self.size(Element::S32, start), part.stored());
            }
            start += part.dim(axis);
        }
        joined.with_sizes(dims)
    }

    /// Sorts by one more key, which keeps the padding last.
    pub(super) fn sort_padded<'b>(&'b self, values: &[Value<'b>], axis: usize, less: Region<'b>) -> Vec<Value<'b>> {
        let mut stored = values.iter().map(|value| value.stored()).collect_vec();
        if let Some(is_element) = values[0].is_within(&[axis]) {
            let before = less.results()[0];
            let padding_last = less.build(|| {
                let left = self.parameter(&Shape::scalar(Element::Pred));
                let right = self.parameter(&Shape::scalar(Element::Pred));
                left & (before | !right)
            });
            less.set_results(&[padding_last]);
            stored.push(is_element);
        }
        izip!(self.sort(&stored, axis, less), values).map(|(sorted, value)| sorted.with_sizes(value.dims())).collect()
    }

    /// The op of a computation that does no more than apply one to its two parameters.
    pub(super) fn combiner_of(&self, region: crate::program::RegionId) -> Option<Binary> {
        let graph = self.graph.borrow();
        let body = &graph.regions[region];
        match graph[*body.results.first()?] {
            crate::program::Instruction { op: crate::Op::Binary(op), ref operands, .. }
                if operands[..] == body.parameters[..] =>
            {
                Some(op)
            }
            _ => None,
        }
    }

    /// Sizes that the program assumes to be equal, as the one of them that says the most.
    pub(super) fn most_definite(a: Dim, b: impl Size) -> Dim {
        let b = b.dim();
        if b.is_static() && !a.is_static() || a.depends_on_data() && !b.depends_on_data() { b } else { a }
    }
}
