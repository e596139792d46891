//! Shape rules of convolutions, pools and other ops on images.

use tf_dialect::prelude::*;

use super::{Shapes, Site, one};
use crate::shapes::dims::{Dims, element_count, product, quotient, sum};

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    match site.op.kind() {
        Conv2D | DepthwiseConv2dNative => convolution(site, 4),
        Conv3D => convolution(site, 5),
        MaxPool | AvgPool | MaxPool3D | AvgPool3D => pool(site, &site.ints_attr("ksize")?, &site.ints_attr("strides")?),
        MaxPoolV2 => pool(site, &site.ints(1)?, &site.ints(2)?),
        XlaReduceWindow => reduce_window(site),
        ResizeBilinear | ResizeNearestNeighbor | ResizeBicubic | ResizeArea | ResizeNearestNeighborGrad => {
            let size = site.as_shape(1).filter(|size| size.len() == 2).unwrap_or(Dims::from_elem(DYNAMIC, 2));
            one([site.size(0, 0), size[0], size[1], site.size(0, 3)])
        }
        SpaceToDepth | DepthToSpace => {
            let (block, mut dims) = (site.int_attr("block_size")?, site.of_rank(0, 4)?);
            let (channels, first_spatial) = layout(site, 4);
            let (deeper, wider): (Scale, Scale) =
                if site.op.is(SpaceToDepth) { (product, quotient) } else { (quotient, product) };
            dims[channels] = deeper(dims[channels], product(block, block));
            dims[first_spatial..][..2].iter_mut().for_each(|size| *size = wider(*size, block));
            one(dims)
        }
        SpaceToBatchND | BatchToSpaceND => space_and_batch(site),
        _ => None,
    }
}

type Scale = fn(i64, i64) -> i64;

/// The axis of the channels, and the first spatial one.
fn layout(site: &Site, rank: usize) -> (usize, usize) {
    if site.op.str_attr("data_format").is_some_and(|format| format.starts_with("NC")) { (1, 2) } else { (rank - 1, 1) }
}

/// The extent of `size` elements that are `step` apart.
fn dilated(size: i64, step: i64) -> i64 {
    if size <= 0 { size } else { sum(product(size - 1, step), 1) }
}

/// How many positions a window takes along an axis that is already padded.
fn positions(size: i64, window: i64, stride: i64) -> i64 {
    match size {
        _ if size < 0 || window < 0 || stride <= 0 => DYNAMIC,
        _ if size < window => 0,
        _ => (size - window) / stride + 1,
    }
}

/// The input's shape, with the sizes that sliding a window over its spatial axes leaves.
fn slide(site: &Site, rank: usize, strides: &[i64], window: impl Fn(usize) -> Option<i64>) -> Option<Dims> {
    let mut dims = site.of_rank(0, rank)?;
    let first = layout(site, rank).1;
    for axis in first..first + rank - 2 {
        let (size, stride) = (dims[axis], *strides.get(axis)?);
        dims[axis] = match site.str_attr("padding")? {
            "SAME" => positions(size, 1, stride),
            "VALID" => positions(size, window(axis)?, stride),
            _ => {
                let padding = site.ints_attr("explicit_paddings")?;
                positions(padding.get(2 * axis..2 * axis + 2)?.iter().copied().fold(size, sum), window(axis)?, stride)
            }
        };
    }
    Some(dims)
}

fn convolution(site: &Site, rank: usize) -> Shapes {
    let (filter, dilations) = (site.of_rank(1, rank)?, site.ints_attr("dilations")?);
    let (channels, first) = layout(site, rank);
    let window = |axis: usize| Some(dilated(filter[axis - first], *dilations.get(axis)?));
    let mut dims = slide(site, rank, &site.ints_attr("strides")?, window)?;
    if site.dims(1).is_none() {
        dims[first..first + rank - 2].fill(DYNAMIC);
    }
    let per_input = if site.op.is(Kind::DepthwiseConv2dNative) { filter[2].max(dims[channels]) } else { 1 };
    dims[channels] = product(per_input, filter[rank - 1]);
    one(dims)
}

fn pool(site: &Site, window: &[i64], strides: &[i64]) -> Shapes {
    let rank = Some(window.len()).filter(|&rank| rank >= 3)?;
    let (mut dims, channels) = (slide(site, rank, strides, |axis| Some(window[axis]))?, layout(site, rank).0);
    dims[channels] = quotient(dims[channels], window[channels]);
    one(dims)
}

fn reduce_window(site: &Site) -> Shapes {
    let dims = site.dims(0)?;
    let size = |axis: usize| {
        let [window, stride, spread, dilation] = [2, 3, 4, 5].map(|operand| *site.entries(operand)?.get(axis)?);
        let padding =
            site.ints(6)?.get(2 * axis..2 * axis + 2)?.iter().try_fold(0i64, |all, &end| all.checked_add(end))?;
        let padded = Some(dilated(dims[axis], spread?)).filter(|&size| size >= 0)?.checked_add(padding)?;
        Some(positions(padded, dilated(window?, dilation?), stride?))
    };
    one((0..dims.len()).map(|axis| size(axis).unwrap_or(DYNAMIC)))
}

fn space_and_batch(site: &Site) -> Shapes {
    let (mut dims, blocks) = (site.shape(0)?, site.as_shape(1)?);
    let (margins, to_batch) = (site.ints(2), site.op.is(Kind::SpaceToBatchND));
    let (batch, spatial) = dims.split_first_mut()?;
    *batch = if to_batch { product(*batch, element_count(&blocks)) } else { quotient(*batch, element_count(&blocks)) };
    for (axis, (size, block)) in spatial.iter_mut().zip(blocks).enumerate() {
        let ends = margins.as_ref().and_then(|margins| margins.get(2 * axis..2 * axis + 2));
        let margin = ends.map_or(DYNAMIC, |ends| sum(ends[0], ends[1]));
        *size = match product(*size, block) {
            _ if to_batch => quotient(sum(*size, margin), block),
            spread if spread >= margin && margin >= 0 => spread - margin,
            _ => DYNAMIC,
        };
    }
    one(dims)
}
