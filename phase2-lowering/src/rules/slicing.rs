//! Slicing, splitting and joining.

use super::prelude::*;
use crate::notation::strided_slice::{self, Masks};
use crate::types::partial_shape;
use hlo::Padding;

family! { "slicing":
    Concat => One(|op| concat(op, 1..op.arity(), 0)),
    ConcatV2 => One(|op| concat(op, 0..op.arity().saturating_sub(1), op.arity().saturating_sub(1))),
    Pack => One(|op| Ok(op.b.stack(&op.all_inputs()?, op.axis_attr("axis", op.input(0)?.rank() + 1)?))),
    Unpack => Many(unpack),
    Split => Many(split),
    SplitV => Many(split_v),
    Slice => One(slice),
    StridedSlice => One(|op| Ok(Selection::of(op, op.input(0)?.dims())?.read(op.input(0)?))),
    StridedSliceGrad => One(strided_slice_grad),
    TensorStridedSliceUpdate => One(|op| Ok(Selection::of(op, op.input(0)?.dims())?.write(op.input(0)?, op.input(4)?))),
    ResourceStridedSliceAssign => Effect(|op| {
        op.assign(0, Selection::of(op, op.variable(0)?.dims())?.write(op.variable(0)?, op.input(4)?))
    }),
}

fn concat(op: Node, values: std::ops::Range<usize>, axis: usize) -> Result<Value> {
    let rank = op.input(values.start)?.rank();
    Ok(op.b.concatenate(&op.input_list(values)?, op.axis(axis, rank)?))
}

fn unpack(op: Node) -> Result<Vec<Value>> {
    let x = op.input(0)?;
    let (axis, count) = (op.axis_attr("axis", x.rank())?, op.op.num_results() as i64);
    require!(op.b.equal(x.dim(axis), count), "has {count} results for axis {axis} of a {}", x.shape());
    Ok((0..count).map(|position| if x.rank() == 1 { x.component(position) } else { x.at(axis, position) }).collect())
}

fn pieces(x: Value, axis: usize, sizes: impl IntoIterator<Item = Dim>) -> Vec<Value> {
    let mut pieces = Vec::new();
    let mut start = Dim::ZERO;
    for size in sizes {
        let end = start + size;
        pieces.push(x.slice_axis(axis, start..end));
        start = end;
    }
    pieces
}

fn split(op: Node) -> Result<Vec<Value>> {
    let x = op.input(1)?;
    let (axis, count) = (op.axis(0, x.rank())?, op.op.num_results() as i64);
    require!(
        count > 0 && op.b.equal(x.dim(axis) % count, 0),
        "cannot split axis {axis} of a {} into {count} equal parts",
        x.shape()
    );
    Ok(pieces(x, axis, (0..count).map(|_| x.dim(axis) / count)))
}

fn split_v(op: Node) -> Result<Vec<Value>> {
    let (x, mut sizes) = (op.input(0)?, op.sizes(1)?);
    let stated = sizes.clone();
    if sizes.iter().any(|size| size.depends_on_data() && !size.known_ge(0)) {
        // It might be -1, so this fails, with the chain back to the data.
        op.constant(1)?;
    }
    let axis = op.axis(2, x.rank())?;
    let total = |sizes: &[Dim]| -> Dim { sizes.iter().filter(|size| !size.known_le(-1)).sum() };
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        sizes[open] = x.dim(axis) - total(&sizes);
    }
    let fits = sizes.iter().all(|&size| op.b.at_most(0, size)) && op.b.equal(total(&sizes), x.dim(axis));
    require!(fits, "cannot split axis {axis} of a {} into the sizes {stated:?}", x.shape());
    Ok(pieces(x, axis, sizes))
}

fn slice(op: Node) -> Result<Value> {
    let (x, begin, mut sizes) = (op.input(0)?, op.partial_ints(1)?, op.sizes(2)?);
    require!(
        begin.len() == x.rank() && sizes.len() == x.rank(),
        "needs a start and a size for each axis of a {}",
        x.shape()
    );
    for (axis, size) in sizes.iter_mut().enumerate() {
        // -1 stands for all that is left.
        let is_rest = if size.is_static() { Dim::from(i64::from(*size == -1)) } else { (-*size).clamp(0, 1) };
        if is_rest != 0 {
            let first = begin[axis].map_or_else(|| op.sizes(1).map(|all| all[axis]), |first| Ok(first.into()))?;
            *size = size.max(0) + is_rest * (x.dim(axis) - first);
        }
        if size.depends_on_data() && *size != x.dim(axis) {
            *size = size.clamp(0, x.dim(axis));
        }
    }
    let span =
        |axis: usize| begin[axis].map_or(Span::new(0, x.dim(axis)), |start| Span::new(start, start + sizes[axis]));
    let known = x.slice(&(0..x.rank()).map(span).collect_vec());
    let starts = op.input(1)?;
    let start = |axis: usize| if begin[axis].is_some() { starts.scalar_like(0) } else { starts.component(axis as i64) };
    Ok(if begin.contains(&None) { known.dynamic_slice(&(0..x.rank()).map(start).collect_vec(), &sizes) } else { known })
}

/// The elements that a strided slice picks.
struct Selection<'a> {
    /// Along each axis, in ascending order.
    spans: Vec<Span>,
    /// How far the span is shifted at run time along each axis, if any is.
    shifts: Option<Vec<Value<'a>>>,
    reversed: Vec<usize>,
    counts: Vec<Dim>,
    result: Vec<Dim>,
}

/// The first position and the count of a range with a bound or a size that is not a number.
fn open_range(op: Node, dim: Dim, entry: usize, stride: i64, masks: Masks) -> Result<(Dim, Dim)> {
    let (least, greatest) = if stride > 0 { (Dim::ZERO, dim) } else { (Dim::from(-1), dim - 1) };
    let position = |operand: usize, mask: i64, otherwise: Dim| -> Result<Dim> {
        if mask >> entry & 1 == 1 {
            return Ok(otherwise);
        }
        let stated = op.sizes(operand)?[entry];
        Ok((stated + (-stated).clamp(0, 1) * dim).clamp(least, greatest))
    };
    let [from, to] = if stride > 0 { [least, greatest] } else { [greatest, least] };
    let (first, end) = (position(1, masks.begin, from)?, position(2, masks.end, to)?);
    Ok((first, ((end - first) * stride.signum()).max(0).div_ceil(stride.saturating_abs())))
}

/// Whether the size of an op's result or value is certain to be that of the range. A value of size 1 may be broadcast.
fn is_exact(op: Node, size: i64) -> bool {
    size != 1 || matches!(op.kind(), Kind::StridedSlice | Kind::StridedSliceGrad)
}

/// The positions from `first` on, in ascending order.
fn span(first: Dim, count: Dim, stride: i64) -> Span {
    let reach = ((count - 1) * stride.saturating_abs() + 1).max(0);
    match count.number() {
        Some(0) => Span::new(0, 0),
        Some(1) => Span::new(first, first + 1),
        _ if stride > 0 => Span { start: first, limit: first + reach, stride },
        _ => Span { start: first + 1 - reach, limit: first + 1, stride: stride.saturating_abs() },
    }
}

impl<'a> Selection<'a> {
    /// Reads operands 1 to 3 and the masks.
    fn of(op: Node<'a>, dims: &[Dim]) -> Result<Self> {
        let masks = Masks::read(|name| op.op.int_attr(name));
        let (begin, strides) = (op.partial_ints(1)?, op.ints(3)?);
        let mut slice = strided_slice::resolve(&partial_shape(dims), &begin, &op.partial_ints(2)?, &strides, masks)?;
        // Bounds known only at run time need no padding if the size between them is declared.
        let declared = match op.kind() {
            _ if !slice.result.contains(&ir::DYNAMIC) => None,
            Kind::StridedSlice => op.result_type(0)?.shape().map(<[i64]>::to_vec),
            _ => Some(partial_shape(op.input(4)?.dims())),
        };
        let declared = declared.filter(|declared| declared.len() == slice.result.len());
        let mut result: Vec<Dim> = slice.result.iter().map(|&size| size.into()).collect();
        let mut open_places = slice.result.iter().positions(|&size| size == ir::DYNAMIC);
        let (mut spans, mut counts) = (vec![], vec![]);
        for (axis, &dim) in slice.axes.iter_mut().zip(dims) {
            let (mut first, mut count) = (Dim::from(axis.start.unwrap_or(0)), Dim::from(axis.count));
            if axis.count == ir::DYNAMIC
                && let Some(place) = open_places.next()
            {
                let stated = declared.as_ref().map(|declared| declared[place]);
                match (axis.entry, stated) {
                    (None, _) => count = dim,
                    (Some(_), Some(size @ 0..)) if axis.stride == 1 && dim.is_static() && is_exact(op, size) => {
                        count = size.into()
                    }
                    (Some(entry), _) => {
                        (first, count) = open_range(op, dim, entry, axis.stride, masks)?;
                        axis.start = Some(0);
                    }
                }
                result[place] = count;
            }
            spans.push(span(first, count, axis.stride));
            counts.push(count);
        }
        let starts = op.input(1)?;
        let shift = |(axis, &dim): (&strided_slice::AxisSlice, &Dim)| match axis.entry {
            Some(entry) if axis.start.is_none() => {
                let start = starts.component(entry as i64);
                start.unless(start.lt(0), start + dim)
            }
            _ => starts.scalar_like(0),
        };
        let is_shifted = slice.axes.iter().any(|axis| axis.start.is_none());
        let shifts = is_shifted.then(|| slice.axes.iter().zip(dims).map(shift).collect());
        let reversed = slice.axes.iter().positions(|axis| axis.stride < 0).collect();
        Ok(Self { spans, shifts, reversed, counts, result })
    }

    /// The block from the shifts to the end of the spans.
    fn block(&self, x: Value<'a>) -> Value<'a> {
        self.shifts
            .as_ref()
            .map_or(x, |shifts| x.dynamic_slice(shifts, &self.spans.iter().map(|span| span.limit).collect_vec()))
    }

    fn read(&self, x: Value<'a>) -> Value<'a> {
        match (&self.shifts, &self.spans[..], self.result.is_empty()) {
            (None, [span], true) => x.component(x.builder().number(span.start)),
            _ => self.block(x).slice(&self.spans).conformed(&self.counts).reverse(&self.reversed).reshape(&self.result),
        }
    }

    /// Puts selected elements at their places in a block of zeros.
    fn placed(&self, selected: Value<'a>, dims: &[Dim]) -> Value<'a> {
        let padding = |(span, &dim): (&Span, &Dim)| Padding {
            low: span.start,
            high: dim - span.limit,
            interior: span.stride - 1,
        };
        selected.pad(selected.scalar_like(0), &self.spans.iter().zip(dims).map(padding).collect_vec()).conformed(dims)
    }

    fn ascending(&self, value: Value<'a>) -> Value<'a> {
        value.broadcast_to(&self.result).reshape(&self.counts).reverse(&self.reversed)
    }

    fn write(&self, x: Value<'a>, value: Value<'a>) -> Value<'a> {
        let (b, value) = (x.builder(), self.ascending(value));
        if self.shifts.is_none() && self.spans.iter().all(|span| span.stride == 1) {
            return x.dynamic_update_slice(value, &self.spans.iter().map(|span| b.size(S64, span.start)).collect_vec());
        }
        let block = self.block(x);
        let updated =
            self.placed(b.full(Pred, &self.counts, true), block.dims()).select(self.placed(value, block.dims()), block);
        self.shifts.as_ref().map_or(updated, |shifts| x.dynamic_update_slice(updated, shifts))
    }
}

fn strided_slice_grad(op: Node) -> Result<Value> {
    let (dims, gradient) = (op.dims(0)?, op.input(4)?);
    let selection = Selection::of(op, &dims)?;
    let gradient = gradient.conformed(&selection.result);
    require!(
        gradient.dims() == selection.result,
        "needs a gradient of shape {:?}, but gets a {}",
        selection.result,
        gradient.shape()
    );
    Ok(match selection.shifts {
        None => selection.placed(selection.ascending(gradient), &dims),
        Some(_) => selection.write(op.b.zeros(gradient.element(), &dims), gradient),
    })
}
