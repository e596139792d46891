//! Host ops that cut a tensor into equal tiles, and put it together again. An axis that does not divide evenly is
//! padded at its end on the way in, and sliced on the way out.

use itertools::Itertools;
use tf_dialect::prelude::*;
use xla_sharding::Tiling;

#[derive(Clone, Copy)]
pub enum Tiler {
    /// Trees of `tf.Split` and `tf.Concat`.
    AxisByAxis,
    /// One `tf.XlaSplitND` or `tf.XlaConcatND`.
    AllAxesAtOnce,
}

impl Tiler {
    /// The tiles in row-major order.
    pub fn split<'s>(self, builder: Builder<'s>, whole: Value<'s>, tiling: &Tiling) -> Vec<Value<'s>> {
        let ty = whole.ty();
        if let Some((parts, paddings)) = self.nd_attrs(ty, tiling) {
            let tile = ty.shape().map_or(ty, |shape| ty.with_shape(&tiling.tile_shape(shape)));
            let split = builder.op(Kind::XlaSplitND).operand(whole).results(vec![tile; tiling.num_tiles()]);
            return split.attr("num_splits", parts).attr("paddings", paddings).build().results().collect();
        }
        let marked = whole.def().is_some_and(|def| def.has_attr(names::BROADCAST_MARK));
        let split_all = |parts: Vec<Value<'s>>, (axis, count)| {
            parts.into_iter().flat_map(|part| split_axis(builder, part, axis, count, marked).results()).collect()
        };
        cuts(tiling).fold(vec![whole], split_all)
    }

    /// The tensor of type `whole` that has these tiles, in row-major order.
    pub fn join<'s>(self, builder: Builder<'s>, tiles: Vec<Value<'s>>, tiling: &Tiling, whole: Type<'s>) -> Value<'s> {
        if let Some((parts, paddings)) = self.nd_attrs(whole, tiling) {
            let concat = builder.op(Kind::XlaConcatND).operands(tiles).result(whole);
            return concat.attr("num_concats", parts).attr("paddings", paddings).value();
        }
        let join_all = |parts: Vec<Value<'s>>, (axis, count): (usize, i64)| {
            parts.chunks(count as usize).map(|row| join_axis(builder, row, axis, size(whole, axis))).collect()
        };
        cuts(tiling).rev().fold(tiles, join_all)[0]
    }

    /// The parts and paddings of each axis, if one op is to do it all.
    fn nd_attrs<'s>(self, ty: Type<'s>, tiling: &Tiling) -> Option<(Attr<'s>, Attr<'s>)> {
        let cx = ty.cx();
        let splits = tiling.splits();
        let paddings = splits.iter().enumerate().map(|(axis, &parts)| padding(ty, axis, parts));
        let applies = matches!(self, Tiler::AllAxesAtOnce) && ty.rank() == Some(splits.len());
        applies.then(|| (Attr::array(cx, splits.iter().copied()), Attr::array(cx, paddings)))
    }
}

/// Each axis that is cut, with the number of parts.
fn cuts(tiling: &Tiling) -> impl DoubleEndedIterator<Item = (usize, i64)> {
    tiling.splits().iter().copied().enumerate().filter(|&(_, parts)| parts > 1)
}

fn size(ty: Type, axis: usize) -> Option<i64> {
    ty.shape()?.get(axis).copied().filter(|&size| size != DYNAMIC)
}

fn padding(ty: Type, axis: usize, parts: i64) -> i64 {
    size(ty, axis).map_or(0, |size| (-size).rem_euclid(parts))
}

/// `ty` with another size along one axis, if it has a known one there.
fn resized(ty: Type, axis: usize, resize: impl FnOnce(i64) -> i64) -> Type {
    let (Some(shape), Some(size)) = (ty.shape(), size(ty, axis)) else { return ty };
    let mut shape = Few::from_slice(shape);
    shape[axis] = resize(size);
    ty.with_shape(&shape)
}

fn split_axis<'s>(builder: Builder<'s>, mut whole: Value<'s>, axis: usize, parts: i64, marked: bool) -> Op<'s> {
    let mark = |op: Op<'s>| {
        if marked {
            op.set_attr(names::BROADCAST_MARK, true);
        }
        op
    };
    let marked_value = |value: Value<'s>| value.def().map_or(value, |op| mark(op).result(0));
    let extra = padding(whole.ty(), axis, parts);
    if let Some(rank) = whole.ty().rank()
        && extra > 0
    {
        let amounts = (0..rank).flat_map(|each| [0, if each == axis { extra } else { 0 }]).collect_vec();
        let amounts = builder.constant(&Tensor::from_ints(builder.cx(), DType::I64, &[rank as i64, 2], &amounts));
        whole =
            marked_value(builder.simple(Kind::Pad, [whole, amounts], resized(whole.ty(), axis, |size| size + extra)));
    }
    let part = resized(whole.ty(), axis, |size| size / parts);
    let split = builder.op(Kind::Split).operands([marked_value(builder.scalar(DType::I32, axis as i64)), whole]);
    mark(split.results(vec![part; parts as usize]).attr("num_split", parts as i32).build())
}

fn join_axis<'s>(builder: Builder<'s>, parts: &[Value<'s>], axis: usize, wanted: Option<i64>) -> Value<'s> {
    let padded = resized(parts[0].ty(), axis, |size| size * parts.len() as i64);
    let operands = std::iter::once(builder.scalar(DType::I32, axis as i64)).chain(parts.iter().copied());
    let joined = builder.simple(Kind::Concat, operands, padded);
    let exact = resized(padded, axis, |size| wanted.unwrap_or(size));
    let Some(shape) = exact.shape() else { return joined };
    if exact == padded {
        return joined;
    }
    let begin = builder.vector(DType::I64, &vec![0; shape.len()]);
    builder.simple(Kind::Slice, [joined, begin, builder.vector(DType::I64, shape)], exact)
}
