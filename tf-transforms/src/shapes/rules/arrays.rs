//! Shape rules of ops that reshape, join, split, slice and gather.

use tf_dialect::prelude::*;
use tf_dialect::semantics::strided_slice::{Masks, resolve};

use super::{Shapes, Site, all, one};
use crate::shapes::dims::{Dims, Shape, axis_index, element_count, merged, product, quotient, sum, unknown_dims};

pub(super) fn rule<'s>(site: &Site<'_, 's>) -> Shapes {
    use Kind::*;
    let op = site.op;
    let rank_of = |operand: usize| site.dims(operand).map_or(DYNAMIC, |dims| dims.len() as i64);
    let count = op.num_operands();
    match op.kind() {
        Shape | ShapeN => all((0..count).map(|operand| Some(Dims::from_elem(rank_of(operand), 1)))),
        BroadcastArgs => {
            one([if site.size(0, 0).min(site.size(1, 0)) < 0 { DYNAMIC } else { site.size(0, 0).max(site.size(1, 0)) }])
        }
        BroadcastGradientArgs => {
            let known = |result: Value<'s>| Some(site.known.constant(result)?.as_tensor()?.len() as i64);
            all(op.results().map(|result| Some(Dims::from_elem(known(result).unwrap_or(DYNAMIC), 1))))
        }
        ConcatOffset => all((1..count).map(|operand| site.shape(operand))),
        Reshape => reshape(site),
        ExpandDims => one(inserted(site.dims(0)?, site.int(1)?, 1)?),
        Squeeze => squeeze(site),
        Pack => one(inserted(&site.merged(0..count)?, site.int_attr("axis")?, count as i64)?),
        Unpack => {
            let mut dims = site.shape(0)?;
            dims.remove(axis_index(site.int_attr("axis")?, dims.len())?);
            site.each(Some(dims))
        }
        OneHot => one(inserted(site.dims(0)?, site.int_attr("axis")?, site.as_size(1))?),
        Transpose | ConjugateTranspose => {
            let size = |axis: Option<i64>| axis.map_or(DYNAMIC, |axis| site.size(0, axis));
            site.entries(1)
                .map_or_else(|| one(unknown_dims(site.dims(0)?.len())), |order| one(order.into_iter().map(size)))
        }
        Tile => {
            let multiples = site.as_shape(1).or_else(|| Some(unknown_dims(site.dims(0)?.len())))?;
            one(site.of_rank(0, multiples.len())?.into_iter().zip(multiples).map(|(size, times)| product(size, times)))
        }
        Pad | PadV2 | MirrorPad => {
            let Some(padding) = site.entries(1) else { return one(unknown_dims(site.dims(0)?.len())) };
            let padded =
                |(size, ends): (i64, &[Option<i64>])| ends.iter().map(|end| end.unwrap_or(DYNAMIC)).fold(size, sum);
            one(site.of_rank(0, padding.len() / 2)?.into_iter().zip(padding.chunks(2)).map(padded))
        }
        ConcatV2 => concat(site, 0..count.checked_sub(1)?, site.int(count - 1)),
        Concat => concat(site, 1..count, site.int(0)),
        Split => site.each(resized(site.dims(1)?, site.int(0), |size| quotient(size, op.num_results() as i64))),
        SplitV => split_unevenly(site),
        Slice => slice(site),
        StridedSlice => strided_slice(site),
        Gather => all([gathered(site.dims(0)?, site.dims(1)?, 0, 0)]),
        GatherV2 => {
            let (params, indices, batch) = (site.dims(0)?, site.dims(1)?, site.int_attr("batch_dims")?);
            let batch = axis_index(if batch < 0 { batch - 1 } else { batch }, indices.len() + 1)?;
            match site.int(2) {
                Some(axis) => all([gathered(params, indices, axis_index(axis, params.len())?, batch)]),
                None => one(unknown_dims((params.len() + indices.len()).checked_sub(batch + 1)?)),
            }
        }
        GatherNd => all([gathered_nd(site.dims(0)?, site.dims(1)?)]),
        Where => one([DYNAMIC, rank_of(0)]),
        Unique | UniqueWithCounts => all([Some(unknown_dims(1)), site.of_rank(0, 1), Some(unknown_dims(1))]),
        ListDiff => site.each(Some(unknown_dims(1))),
        DynamicPartition => {
            let rest = site.dims(0)?.get(site.dims(1)?.len()..)?;
            site.each(Some([DYNAMIC].iter().chain(rest).copied().collect()))
        }
        DynamicStitch | ParallelDynamicStitch => {
            let largest = (0..count / 2)
                .try_fold(-1, |largest, operand| Some(site.ints(operand)?.into_iter().fold(largest, i64::max)));
            let rest =
                (0..count / 2).find_map(|operand| site.dims(count / 2 + operand)?.get(site.dims(operand)?.len()..))?;
            // Indices too many to trace may still be constants that the lowering rule reads.
            let all_static = op.operand_types().all(|ty| ty.static_shape().is_some());
            let rows = match largest {
                Some(largest) => largest.saturating_add(1),
                None if all_static => return None,
                None => DYNAMIC,
            };
            one([rows].iter().chain(rest).copied())
        }
        Diag => one(site.dims(0)?.repeat(2)),
        MatrixDiag => one(site.dims(0)?.iter().chain([site.dims(0)?.last()?]).copied()),
        Bitcast => {
            let (from, to) = (op.operand(0).dtype().storage().bytes()?, op.result(0).dtype().storage().bytes()?);
            let dims = site.dims(0)?;
            let mut dims = Dims::from_slice(dims);
            if from < to {
                dims.pop()?;
            } else if from > to {
                dims.push((from / to) as i64);
            }
            one(dims)
        }
        TPUPartitionedOutput | TPUPartitionedOutputV2 => site.each(partitioned(site, site.dims(0), false)),
        AllToAll => {
            let groups = site.int_attr("split_count")?;
            let joined = resized(site.dims(0)?, site.int_attr("concat_dimension"), |size| product(size, groups))?;
            all([resized(&joined, site.int_attr("split_dimension"), |size| quotient(size, groups))])
        }
        XlaSetDynamicDimensionSize => all([resized(site.dims(0)?, site.int(1), |_| DYNAMIC)]),
        _ => None,
    }
}

fn inserted(dims: &[i64], axis: i64, size: i64) -> Shape {
    let mut dims = Dims::from_slice(dims);
    dims.insert(axis_index(axis, dims.len() + 1)?, size);
    Some(dims)
}

/// `dims` with another size along one axis; if the axis is not known, neither is any size.
fn resized(dims: &[i64], axis: Option<i64>, size: impl FnOnce(i64) -> i64) -> Shape {
    let Some(axis) = axis else { return Some(unknown_dims(dims.len())) };
    let (axis, mut dims) = (axis_index(axis, dims.len())?, Dims::from_slice(dims));
    dims[axis] = size(dims[axis]);
    Some(dims)
}

fn reshape(site: &Site) -> Shapes {
    let mut dims: Dims = site.entries(1)?.into_iter().map(|size| size.unwrap_or(DYNAMIC).max(DYNAMIC)).collect();
    let open: Few<usize> = (0..dims.len()).filter(|&axis| dims[axis] == DYNAMIC).collect();
    if let (&[axis], Some(input)) = (&open[..], site.dims(0)) {
        dims[axis] = 1;
        dims[axis] = quotient(element_count(input), element_count(&dims));
    }
    one(dims)
}

fn squeeze(site: &Site) -> Shapes {
    let dims = site.dims(0)?;
    let axes: Few<usize> =
        site.ints_attr("squeeze_dims")?.into_iter().map(|axis| axis_index(axis, dims.len())).collect::<Option<_>>()?;
    if axes.is_empty() {
        if dims.contains(&DYNAMIC) {
            return all([None]);
        }
        return one(dims.iter().copied().filter(|&size| size != 1));
    }
    one((0..dims.len()).filter(|axis| !axes.contains(axis)).map(|axis| dims[axis]))
}

fn concat(site: &Site, pieces: std::ops::Range<usize>, axis: Option<i64>) -> Shapes {
    let total = |_| pieces.clone().map(|piece| site.size(piece, axis.unwrap_or(0))).fold(0, sum);
    all([resized(&site.merged(pieces.clone())?, axis, total)])
}

fn split_unevenly(site: &Site) -> Shapes {
    let (dims, axis) = (site.dims(0)?, site.int(2));
    let Some(sizes) = site.ints(1) else { return site.each(resized(dims, axis, |_| DYNAMIC)) };
    let stated = sizes.iter().copied().filter(|&size| size >= 0).fold(0, sum);
    let piece = |size: i64| resized(dims, axis, |whole| if size >= 0 { size } else { (whole - stated).max(DYNAMIC) });
    all(sizes.into_iter().map(piece))
}

fn slice(site: &Site) -> Shapes {
    let Some(sizes) = site.entries(2) else { return one(unknown_dims(site.dims(0)?.len())) };
    let (dims, starts) = (site.of_rank(0, sizes.len())?, site.entries(1).unwrap_or_default());
    let size = |axis: usize| match sizes[axis]? {
        -1 if dims[axis] < 0 => None,
        -1 => dims[axis].checked_sub((*starts.get(axis)?)?),
        size => Some(size),
    };
    one((0..dims.len()).map(|axis| size(axis).unwrap_or(DYNAMIC).max(DYNAMIC)))
}

fn strided_slice(site: &Site) -> Shapes {
    let strides = site.ints(3)?;
    let bound = |operand: usize| site.entries(operand).unwrap_or_else(|| Few::from_elem(None, strides.len()));
    let masks = Masks::read(|name| site.op.int_attr(name));
    one(resolve(site.dims(0)?, &bound(1), &bound(2), &strides, masks).ok()?.result)
}

pub(super) fn gathered(params: &[i64], indices: &[i64], axis: usize, batch: usize) -> Shape {
    Some([params.get(..axis)?, indices.get(batch..)?, params.get(axis + 1..)?].concat().into())
}

pub(super) fn gathered_nd(params: &[i64], indices: &[i64]) -> Shape {
    let (&depth, outer) = indices.split_last()?;
    Some([outer, params.get(usize::try_from(depth).ok()?..)?].concat().into())
}

/// The shape of the whole from that of a piece if `joining`, and otherwise the other way round.
pub(super) fn partitioned(site: &Site, dims: Option<&[i64]>, joining: bool) -> Shape {
    let scale = |size: i64, pieces: i64| if joining { product(size, pieces) } else { quotient(size, pieces) };
    if let Some(counts) = site.op.attr("partition_dims") {
        let counts = counts.as_ints()?;
        let of_same_rank = if counts.is_empty() { None } else { Some(unknown_dims(counts.len())) };
        let dims = merged(dims, of_same_rank.as_deref())?;
        return Some(
            dims.iter().enumerate().map(|(axis, &size)| scale(size, *counts.get(axis).unwrap_or(&1))).collect(),
        );
    }
    let pieces = if joining { site.op.num_operands() } else { site.op.num_results() };
    match site.int_attr("partition_dim")? {
        -1 => dims.map(Dims::from_slice),
        axis => resized(dims?, Some(axis), |size| scale(size, pieces as i64)),
    }
}
