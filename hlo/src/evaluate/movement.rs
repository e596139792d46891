//! Rearranges constants, byte for byte.

use crate::shape::{for_each_index, offset};
use crate::{Extents, Indexing, Literal, Op, Scalar, TensorType, other_axes};
use itertools::izip;

/// `None` if the instruction does more than move elements.
pub(crate) fn run(op: &Op, operands: &[Literal], shape: &TensorType) -> Option<Literal> {
    if let Op::Iota(axis) = op {
        let mut values: Vec<Scalar> = vec![];
        for_each_index(&shape.dims, |index| values.push(index[*axis].into()));
        return shape.element.has_scalars().then(|| Literal::from_scalars(shape.clone(), values));
    }
    let x = operands.first()?;
    let starts = |starts: &[Literal], sizes: &[i64]| -> Extents {
        izip!(starts, x.dims(), sizes)
            .map(|(start, dim, size)| start.get(0).int().clamp(0, (dim - size).into()) as i64)
            .collect()
    };
    Some(match op {
        Op::Bitcast if shape.element.bits() >= 8 && x.element().bits() >= 8 => {
            Literal { shape: shape.clone(), data: x.dense_data().into() }
        }
        Op::Broadcast(axes) => tabulate(shape, |i| at(x, izip!(axes, x.dims()).map(|(&axis, dim)| i[axis] % dim))),
        Op::Transpose(order) => {
            let mut inverse = order.clone();
            for (to, &from) in order.iter().enumerate() {
                inverse[from] = to;
            }
            tabulate(shape, |i| at(x, inverse.iter().map(|&axis| i[axis])))
        }
        Op::Reverse(axes) => tabulate(shape, |i| {
            at(x, izip!(0.., i, x.dims()).map(|(axis, &i, dim)| if axes.contains(&axis) { dim - 1 - i } else { i }))
        }),
        Op::Slice(spans) => tabulate(shape, |i| at(x, izip!(i, spans).map(|(i, span)| span.start + i * span.stride))),
        Op::Pad(paddings) => tabulate(shape, |i| {
            let source = izip!(i, paddings, x.dims()).map(|(i, padding, &dim)| {
                undilate(i.saturating_sub(padding.low), padding.interior.saturating_add(1), dim)
            });
            source.collect::<Option<Extents>>().map_or(operands[1].raw(0), |source| at(x, source))
        }),
        Op::Concatenate(axis) => {
            let rows: i64 = shape.dims[..*axis].iter().product();
            let mut data = vec![];
            for row in 0..rows as usize {
                for part in operands {
                    let length = part.size() / rows as usize;
                    for position in row * length..(row + 1) * length {
                        data.extend_from_slice(part.raw(position));
                    }
                }
            }
            Literal { shape: shape.clone(), data: data.into() }
        }
        Op::DynamicSlice => {
            let starts = starts(&operands[1..], &shape.dims);
            tabulate(shape, |i| at(x, izip!(i, &starts).map(|(i, start)| i + start)))
        }
        Op::DynamicUpdateSlice => {
            let (update, starts) = (&operands[1], starts(&operands[2..], operands[1].dims()));
            tabulate(shape, |i| {
                let inside = izip!(i, &starts, update.dims()).map(|(i, start, &dim)| undilate(i - start, 1, dim));
                inside
                    .collect::<Option<Extents>>()
                    .map_or_else(|| at(x, i.iter().copied()), |inside| at(update, inside))
            })
        }
        Op::Gather(gather) => tabulate(shape, |i| {
            let (start, within) = gather.indexing.locate(x.dims().len(), &operands[1], i);
            let parts = izip!(start, within, x.dims(), &gather.sizes);
            at(x, parts.map(|(start, within, dim, size)| start.clamp(0, dim - size) + within))
        }),
        _ => return None,
    })
}

/// The element of an axis of size `dim` that lands on `position` when the axis is spread out by `step`.
pub(super) fn undilate(position: i64, step: i64, dim: i64) -> Option<i64> {
    (position >= 0 && position % step == 0 && position / step < dim).then(|| position / step)
}

fn at(literal: &Literal, index: impl IntoIterator<Item = i64>) -> &[u8] {
    literal.raw(offset(literal.dims(), index))
}

fn tabulate<'a>(shape: &TensorType, element: impl Fn(&[i64]) -> &'a [u8]) -> Literal {
    let mut data = Vec::with_capacity(shape.size() as usize * shape.element.bytes());
    for_each_index(&shape.dims, |index| data.extend_from_slice(element(index)));
    Literal { shape: shape.clone(), data: data.into() }
}

impl Indexing {
    /// For an element of the windows tensor: where its window starts in the operand, and its place within.
    pub(super) fn locate(&self, rank: usize, indices: &Literal, element: &[i64]) -> (Extents, Extents) {
        let mut index: Extents =
            other_axes(element.len(), &self.window_axes).iter().map(|&axis| element[axis]).collect();
        index.insert(self.index_axis, 0);
        let (mut start, mut within) = (Extents::from_elem(0, rank), Extents::from_elem(0, rank));
        for (&axis, &own) in izip!(&self.operand_batch_axes, &self.indices_batch_axes) {
            start[axis] = index[own];
        }
        for (component, &axis) in self.indexed_axes.iter().enumerate() {
            index[self.index_axis] = component as i64;
            start[axis] = indices.get(offset(indices.dims(), index.iter().copied())).int().min(i64::MAX.into()) as i64;
        }
        for (axis, &own) in izip!(self.operand_window_axes(rank), &self.window_axes) {
            within[axis] = element[own];
        }
        (start, within)
    }
}
