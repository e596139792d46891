//! Unknown ranks, which a lowering rule cannot have: the ranks that an op implies for its operands, and those that its
//! results have even where its rule lacks an axis or a rank.

use tf_dialect::prelude::*;

use super::{Shapes, Site, all};
use crate::shapes::dims::unknown_dims;

/// Some of the op's operands, and the rank that they must have.
pub(super) fn of_operands(site: &Site) -> Option<(std::ops::Range<usize>, usize)> {
    use Kind::*;
    let count = site.op.num_operands();
    let alike = |operands: std::ops::Range<usize>| {
        Some((operands.clone(), operands.filter_map(|at| site.dims(at)).next()?.len()))
    };
    match site.op.kind() {
        MatMul | SparseMatMul => Some((0..2, 2)),
        Conv2D
        | DepthwiseConv2dNative
        | AvgPool
        | MaxPool
        | MaxPoolV2
        | MaxPoolWithArgmax
        | SpaceToDepth
        | DepthToSpace => Some((0..1, if site.str_attr("data_format") == Some("NCHW_VECT_C") { 5 } else { 4 })),
        Dilation2D | ExtractGlimpse | ExtractGlimpseV2 => Some((0..1, 4)),
        AudioSpectrogram => Some((0..1, 2)),
        Conv3D | AvgPool3D | MaxPool3D => Some((0..1, 5)),
        FusedBatchNormV3 | FusedBatchNormGradV3 => Some((0..1, site.str_attr("data_format")?.len())),
        // The second operand has an entry for each axis.
        Transpose | ConjugateTranspose | Tile | Pad | PadV2 | MirrorPad | Slice => {
            let stated = usize::try_from(site.size(1, 0)).ok().filter(|&rank| rank <= tf_dialect::limits::RANK);
            alike(0..1).or(stated.map(|rank| (0..1, rank)))
        }
        AllToAll | SplitV | SpaceToBatchND | BatchToSpaceND | XlaReduceWindow => alike(0..1),
        Split => alike(1..2),
        Concat => alike(1..count),
        ConcatV2 => alike(0..count.checked_sub(1)?),
        Pack | AccumulateNV2 | MatrixSolve => alike(0..count),
        Select => alike(1..3),
        OneHot => Some((2..4, 0)),
        _ => None,
    }
}

/// What is left to say of an op whose lowering rule has failed.
pub(super) fn of_results(site: &Site) -> Shapes {
    use Kind::*;
    let rank = |operand: usize| Some(site.dims(operand)?.len());
    let rank = match site.op.kind() {
        // Their other operands, such as statistics that nothing reads, are often of unknown rank.
        FusedBatchNormV3 | FusedBatchNormGradV3 => {
            let others = std::iter::repeat_n(None, site.op.num_results().checked_sub(1)?);
            return all([site.of_rank(0, of_operands(site)?.1)].into_iter().chain(others));
        }
        QuantizeAndDequantizeV2 | QuantizeAndDequantizeV3 | QuantizeAndDequantizeV4 | ReverseSequence => {
            return all([site.shape(0)]);
        }
        Sum | Mean | Prod | Max | Min | All | Any | EuclideanNorm | ReduceJoin => {
            rank(0).filter(|&rank| rank == 0 || site.op.flag("keep_dims"))?
        }
        ArgMax | ArgMin => rank(0)?.saturating_sub(1),
        GatherV2 => {
            let batch = site.int_attr("batch_dims")?;
            let batch = if batch < 0 { batch + rank(1)? as i64 } else { batch };
            (rank(0)? + rank(1)?).checked_sub(usize::try_from(batch).ok()? + 1)?
        }
        Svd | SelfAdjointEigV2 => {
            let has_vectors = site.op.attr_or_default(if site.op.is(Svd) { "compute_uv" } else { "compute_v" })?;
            let vectors = if has_vectors.as_bool()? { Some(unknown_dims(rank(0)?)) } else { None };
            return all([None, vectors.clone(), vectors]);
        }
        OneHot => rank(0)? + 1,
        AudioSpectrogram => 3,
        Pack => of_operands(site)?.1 + 1,
        _ => {
            let (operands, implied) = of_operands(site)?;
            if operands.filter_map(rank).any(|own| own != implied) {
                return None;
            }
            implied
        }
    };
    site.each(Some(unknown_dims(rank)))
}
