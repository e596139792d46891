//! Slicing, splitting and joining.

use super::prelude::*;
use hlo::{Padding, Span};
use semantics::strided_slice::{self, AxisSlice, Masks};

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
    require!(x.dim(axis) == count, "has {count} results for axis {axis} of a {}", x.shape());
    Ok((0..count).map(|position| if x.rank() == 1 { x.component(position) } else { x.at(axis, position) }).collect())
}

fn pieces(x: Value, axis: usize, sizes: impl IntoIterator<Item = i64>) -> Vec<Value> {
    let ranges = sizes.into_iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end));
    ranges.map(|range| x.slice_axis(axis, range)).collect()
}

fn split(op: Node) -> Result<Vec<Value>> {
    let x = op.input(1)?;
    let (axis, count) = (op.axis(0, x.rank())?, op.op.num_results() as i64);
    require!(
        count > 0 && x.dim(axis) % count == 0,
        "cannot split axis {axis} of a {} into {count} equal parts",
        x.shape()
    );
    Ok(pieces(x, axis, (0..count).map(|_| x.dim(axis) / count)))
}

fn split_v(op: Node) -> Result<Vec<Value>> {
    let (x, mut sizes) = (op.input(0)?, op.ints(1)?);
    let axis = op.axis(2, x.rank())?;
    let total = |sizes: &[i64]| sizes.iter().fold(0i64, |total, &size| total.saturating_add(size.max(0)));
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        sizes[open] = x.dim(axis) - total(&sizes);
    }
    let fits = sizes.iter().all(|&size| size >= 0) && total(&sizes) == x.dim(axis);
    require!(fits, "cannot split axis {axis} of a {} into the sizes {:?}", x.shape(), op.ints(1)?);
    Ok(pieces(x, axis, sizes))
}

fn slice(op: Node) -> Result<Value> {
    let (x, begin, mut sizes) = (op.input(0)?, op.partial_ints(1)?, op.ints(2)?);
    require!(
        begin.len() == x.rank() && sizes.len() == x.rank(),
        "needs a start and a size for each axis of a {}",
        x.shape()
    );
    for axis in sizes.clone().into_iter().positions(|size| size == -1) {
        sizes[axis] = x.dim(axis).saturating_sub(begin[axis].map_or_else(|| op.ints(1).map(|all| all[axis]), Ok)?);
    }
    let span =
        |axis: usize| begin[axis].map_or(0..x.dim(axis), |start| start..start.saturating_add(sizes[axis])).into();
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
    counts: Vec<i64>,
    result: Vec<i64>,
}

impl<'a> Selection<'a> {
    /// Reads operands 1 to 3 and the masks.
    fn of(op: Node<'a>, dims: &[i64]) -> Result<Self> {
        let masks = Masks::read(|name| op.op.int_attr(name));
        let (begin, strides) = (op.partial_ints(1)?, op.ints(3)?);
        let mut slice = strided_slice::resolve(dims, &begin, &op.partial_ints(2)?, &strides, masks)?;
        if slice.result.contains(&ir::DYNAMIC) {
            // Bounds known only at run time will do if the size between them is declared.
            let declared = if op.kind() == Kind::StridedSlice {
                op.result_type(0)?.static_shape()
            } else {
                Some(op.input(4)?.dims())
            };
            let Some(declared) = declared
                .filter(|declared| declared.len() == slice.result.len() && strides.iter().all(|&stride| stride == 1))
            else {
                // One of these fails, with the chain back to the data.
                op.constant(1)?;
                op.constant(2)?;
                refuse!("has a size that depends on run-time data"; "slice with tf.slice and a constant size")
            };
            let open = slice.result.iter().zip(declared).filter(|(own, _)| **own == ir::DYNAMIC).map(|(_, &size)| size);
            slice
                .axes
                .iter_mut()
                .filter(|axis| axis.count == ir::DYNAMIC)
                .zip(open)
                .for_each(|(axis, size)| axis.count = size);
            slice.result = declared.to_vec();
        }

        let span = |&AxisSlice { start, stride, count, .. }: &AxisSlice| match (start.unwrap_or(0), count) {
            (_, 0) => (0..0).into(),
            (first, 1) => (first..first + 1).into(),
            (first, _) => {
                let last = first + (count - 1) * stride;
                Span { start: first.min(last), limit: first.max(last) + 1, stride: stride.abs() }
            }
        };
        let starts = op.input(1)?;
        let shift = |(axis, &dim): (&AxisSlice, &i64)| match axis.entry.filter(|_| axis.start.is_none()) {
            Some(entry) => {
                let start = starts.component(entry as i64);
                start.unless(start.lt(0), start + dim)
            }
            None => starts.scalar_like(0),
        };
        let is_shifted = slice.axes.iter().any(|axis| axis.start.is_none());
        let shifts = is_shifted.then(|| slice.axes.iter().zip(dims).map(shift).collect());
        let reversed = slice.axes.iter().positions(|axis| axis.stride < 0).collect();
        let counts = slice.axes.iter().map(|axis| axis.count).collect();
        Ok(Self { spans: slice.axes.iter().map(span).collect(), shifts, reversed, counts, result: slice.result })
    }

    /// The block from the shifts to the end of the spans.
    fn block(&self, x: Value<'a>) -> Value<'a> {
        self.shifts
            .as_ref()
            .map_or(x, |shifts| x.dynamic_slice(shifts, &self.spans.iter().map(|span| span.limit).collect_vec()))
    }

    fn read(&self, x: Value<'a>) -> Value<'a> {
        match (&self.shifts, &self.spans[..], self.result.is_empty()) {
            (None, [span], true) => x.component(span.start),
            _ => self.block(x).slice(&self.spans).reverse(&self.reversed).reshape(&self.result),
        }
    }

    /// Puts selected elements at their places in a block of zeros.
    fn placed(&self, selected: Value<'a>, dims: &[i64]) -> Value<'a> {
        let padding =
            |(span, dim): (&Span, &i64)| Padding { low: span.start, high: dim - span.limit, interior: span.stride - 1 };
        selected.pad(selected.scalar_like(0), &self.spans.iter().zip(dims).map(padding).collect_vec())
    }

    fn ascending(&self, value: Value<'a>) -> Value<'a> {
        value.broadcast_to(&self.result).reshape(&self.counts).reverse(&self.reversed)
    }

    fn write(&self, x: Value<'a>, value: Value<'a>) -> Value<'a> {
        let (b, value) = (x.builder(), self.ascending(value));
        if self.shifts.is_none() && self.spans.iter().all(|span| span.stride == 1) {
            return x
                .dynamic_update_slice(value, &self.spans.iter().map(|span| b.scalar(S64, span.start)).collect_vec());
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
