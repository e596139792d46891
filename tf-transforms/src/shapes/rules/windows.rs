//! Shape rules of convolutions, pools and other ops on images.

use tf_dialect::prelude::*;
use tf_dialect::semantics::window::{DataFormat, Padding};

use super::{Shapes, Site, one};
use crate::shapes::dims::{Dims, element_count, product, quotient, sum};

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    match site.op.kind() {
        Conv2D | DepthwiseConv2dNative => convolution(site, 4),
        Conv3D => convolution(site, 5),
        MaxPool | AvgPool | MaxPool3D | AvgPool3D => pool(site, &site.ints_attr("ksize")?, &site.ints_attr("strides")?),
        MaxPoolWithArgmax => site.each(pool(site, &site.ints_attr("ksize")?, &site.ints_attr("strides")?)?.pop()?),
        Dilation2D => {
            let rates = site.ints_attr("rates")?;
            let window = |axis: usize, position: usize| Some((site.size(1, position as i64), *rates.get(axis)?));
            one(slide(site, 4, &site.ints_attr("strides")?, window)?)
        }
        MaxPoolV2 => pool(site, &site.ints(1)?, &site.ints(2)?),
        XlaReduceWindow => reduce_window(site),
        ResizeBilinear | ResizeNearestNeighbor | ResizeBicubic | ResizeArea | ResizeNearestNeighborGrad => {
            let size = site.as_shape(1).filter(|size| size.len() == 2).unwrap_or(Dims::from_elem(DYNAMIC, 2));
            one([site.size(0, 0), size[0], size[1], site.size(0, 3)])
        }
        SpaceToDepth | DepthToSpace => {
            let (block, mut dims) = (site.int_attr("block_size")?, site.of_rank(0, 4)?);
            let (channels, spatial) = (format(site)?.feature_axis(4), format(site)?.spatial_axes(4));
            let (deeper, wider): (Scale, Scale) =
                if site.op.is(SpaceToDepth) { (product, quotient) } else { (quotient, product) };
            dims[channels] = deeper(dims[channels], product(block, block));
            for size in &mut dims[spatial] {
                *size = wider(*size, block);
            }
            one(dims)
        }
        SpaceToBatchND | BatchToSpaceND => space_and_batch(site, site.as_shape(1)?, site.ints(2)),
        SpaceToBatch | BatchToSpace => {
            space_and_batch(site, Dims::from_elem(site.int_attr("block_size")?, 2), site.ints(1))
        }
        _ => None,
    }
}

type Scale = fn(i64, i64) -> i64;

fn format(site: &Site) -> Option<DataFormat> {
    DataFormat::parse(site.str_attr("data_format").unwrap_or("NHWC")).ok()
}

/// The input's shape, with the sizes that sliding a window over its spatial axes leaves.
/// `window` gives the window's size and dilation for an axis, from the axis and its position among the spatial ones.
fn slide(
    site: &Site,
    rank: usize,
    strides: &[i64],
    window: impl Fn(usize, usize) -> Option<(i64, i64)>,
) -> Option<Dims> {
    let mut dims = site.of_rank(0, rank)?;
    let explicit = site.ints_attr("explicit_paddings").unwrap_or_default();
    let padding = Padding::parse(site.str_attr("padding")?, explicit, rank).ok()?;
    for (position, axis) in format(site)?.spatial_axes(rank).enumerate() {
        let (size, dilation) = window(axis, position)?;
        dims[axis] = padding.slide(axis, dims[axis], size, *strides.get(axis)?, dilation).ok()?.count;
    }
    Some(dims)
}

fn convolution(site: &Site, rank: usize) -> Shapes {
    let (filter, dilations, format) = (site.of_rank(1, rank)?, site.ints_attr("dilations")?, format(site)?);
    let window = |axis: usize, position: usize| Some((filter[position], *dilations.get(axis)?));
    let mut dims = slide(site, rank, &site.ints_attr("strides")?, window)?;
    for (size, _) in dims[format.spatial_axes(rank)].iter_mut().zip(&filter).filter(|(_, window)| **window == DYNAMIC) {
        *size = DYNAMIC;
    }
    let channels = &mut dims[format.feature_axis(rank)];
    let per_input = if site.op.is(Kind::DepthwiseConv2dNative) { filter[2].max(*channels) } else { 1 };
    *channels = product(per_input, filter[rank - 1]);
    one(dims)
}

fn pool(site: &Site, window: &[i64], strides: &[i64]) -> Shapes {
    let rank = window.len();
    if rank < 3 {
        return None;
    }
    let (mut dims, channels) =
        (slide(site, rank, strides, |axis, _| Some((window[axis], 1)))?, format(site)?.feature_axis(rank));
    dims[channels] = quotient(dims[channels], window[channels]);
    one(dims)
}

fn reduce_window(site: &Site) -> Shapes {
    let dims = site.dims(0)?;
    let size = |axis: usize| {
        let [window, stride, spread, dilation] = [2, 3, 4, 5].map(|operand| *site.entries(operand)?.get(axis)?);
        let padding =
            site.ints(6)?.get(2 * axis..2 * axis + 2)?.iter().try_fold(0i64, |all, &end| all.checked_add(end))?;
        let spread_out = if dims[axis] == 0 { 0 } else { sum(product(dims[axis] - 1, spread?), 1) };
        let padded = spread_out.checked_add(padding)?;
        if spread_out < 0 || padded < 0 {
            return None;
        }
        Some(Padding::Valid.slide(axis, padded, window?, stride?, dilation?).ok()?.count)
    };
    one((0..dims.len()).map(|axis| size(axis).unwrap_or(DYNAMIC)))
}

/// `margins` are the paddings or the crops.
fn space_and_batch(site: &Site, blocks: Dims, margins: Option<Dims>) -> Shapes {
    let (mut dims, to_batch) = (site.shape(0)?, matches!(site.op.kind(), Kind::SpaceToBatch | Kind::SpaceToBatchND));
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
