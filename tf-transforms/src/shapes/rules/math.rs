//! Shape rules of products, reductions, losses and normalizations.

use tf_dialect::prelude::*;
use tf_dialect::semantics::einsum::Equation;

use super::{Shapes, Site, all, one};
use crate::shapes::dims::{Dims, axis_index, broadcast_dims, merged, unknown_dims};

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    let op = site.op;
    let vector = |size: i64| Some(Dims::from_elem(size, 1));
    match op.kind() {
        MatMul | SparseMatMul => {
            matmul(&site.of_rank(0, 2)?, &site.of_rank(1, 2)?, op.flag("transpose_a"), op.flag("transpose_b"))
        }
        BatchMatMul | BatchMatMulV2 | BatchMatMulV3 => {
            matmul(site.dims(0)?, site.dims(1)?, op.flag("adj_x"), op.flag("adj_y"))
        }
        Einsum | XlaEinsum => einsum(site),
        Sum | Mean | Prod | Max | Min | All | Any | EuclideanNorm | ReduceJoin => {
            let (dims, keep) = (site.dims(0)?, op.flag("keep_dims"));
            match site.ints(1) {
                Some(axes) => reduced(dims, &axes, keep),
                None if keep || dims.is_empty() => one(unknown_dims(dims.len())),
                None => all([None]),
            }
        }
        ArgMax | ArgMin => match (site.dims(0)?, site.int(1)) {
            (dims, Some(axis)) if !dims.is_empty() => reduced(dims, &[axis], false),
            (dims, _) => one(unknown_dims(dims.len().saturating_sub(1))),
        },
        XlaReduce | XlaVariadicReduce | XlaVariadicReduceV2 => {
            let dims = site.merged(0..op.num_results())?;
            site.each(reduced(&dims, &site.ints_attr("dimensions_to_reduce")?, false)?.pop()?)
        }
        BiasAdd | BiasAddV1 => {
            let mut dims = site.shape(0)?;
            let axis = axis_index(channel_axis(site), dims.len())?;
            dims[axis] = dims[axis].max(site.size(1, 0));
            one(dims)
        }
        BiasAddGrad => one([site.size(0, channel_axis(site))]),
        FusedBatchNorm | FusedBatchNormV2 | FusedBatchNormV3 => {
            let rank = site.str_attr("data_format")?.len();
            let (mut dims, axis) = (site.of_rank(0, rank)?, axis_index(channel_axis(site), rank)?);
            dims[axis] = (1..3).map(|operand| site.size(operand, 0)).fold(dims[axis], i64::max);
            let channels = vector(dims[axis]);
            all([Some(dims)].into_iter().chain(std::iter::repeat_n(channels, 4)))
        }
        FusedBatchNormGrad | FusedBatchNormGradV2 | FusedBatchNormGradV3 => {
            let dims = merged(site.merged(0..2).as_deref(), Some(&unknown_dims(site.str_attr("data_format")?.len())));
            let channels = site.size(0, channel_axis(site)).max(site.size(2, 0));
            all([dims, vector(channels), vector(channels), vector(0), vector(0)])
        }
        SoftmaxCrossEntropyWithLogits => {
            let logits = broadcast_dims(site.dims(0)?, site.dims(1)?)?;
            all([vector(*logits.first()?), Some(logits)])
        }
        SparseSoftmaxCrossEntropyWithLogits => {
            let batch = site.size(0, 0).max(site.size(1, 0));
            all([vector(batch), Some(Dims::from_slice(&[batch, site.size(0, 1)]))])
        }
        InTopK | InTopKV2 => one([site.size(0, 0).max(site.size(1, 0))]),
        TopKV2 => {
            let mut dims = site.shape(0)?;
            *dims.last_mut()? = site.as_size(1);
            site.each(Some(dims))
        }
        Multinomial | StatelessMultinomial => one([site.size(0, 0), site.as_size(1)]),
        UnsortedSegmentSum | UnsortedSegmentMax | UnsortedSegmentMin | UnsortedSegmentProd | SegmentSumV2
        | SegmentMaxV2 | SegmentMinV2 | SegmentProdV2 => {
            one([site.as_size(2)].into_iter().chain(site.dims(0)?.get(site.dims(1)?.len()..)?.iter().copied()))
        }
        SegmentSum | SegmentMean | SegmentMax | SegmentMin | SegmentProd | SparseSegmentSum | SparseSegmentMean
        | SparseSegmentSqrtN => one([DYNAMIC].into_iter().chain(site.dims(0)?.get(1..)?.iter().copied())),
        Range => one([range_length(site).unwrap_or(DYNAMIC)]),
        LinSpace => one([site.as_size(2)]),
        _ => None,
    }
}

fn channel_axis(site: &Site) -> i64 {
    if site.op.str_attr("data_format").is_some_and(|format| format.starts_with("NC")) { 1 } else { -1 }
}

fn matmul(a: &[i64], b: &[i64], transpose_a: bool, transpose_b: bool) -> Shapes {
    let ((batch_a, a), (batch_b, b)) = (a.split_last_chunk::<2>()?, b.split_last_chunk::<2>()?);
    one(broadcast_dims(batch_a, batch_b)?
        .into_iter()
        .chain([a[usize::from(transpose_a)], b[usize::from(!transpose_b)]]))
}

fn reduced(dims: &[i64], axes: &[i64], keep: bool) -> Shapes {
    let axes: Few<usize> = axes.iter().map(|&axis| axis_index(axis, dims.len())).collect::<Option<_>>()?;
    one(dims
        .iter()
        .enumerate()
        .filter_map(|(axis, &size)| if axes.contains(&axis) { keep.then_some(1) } else { Some(size) }))
}

fn einsum(site: &Site) -> Shapes {
    let shapes: Few<&[i64]> = (0..site.op.num_operands()).map(|operand| site.dims(operand)).collect::<Option<_>>()?;
    let ranks: Few<usize> = shapes.iter().map(|dims| dims.len()).collect();
    one(Equation::parse(site.str_attr("equation")?, &ranks).ok()?.result(&shapes).ok()?)
}

fn range_length(site: &Site) -> Option<i64> {
    let bound = |index: usize| site.known.constant(site.op.get_operand(index)?)?.as_tensor();
    if let (Some(start), Some(limit), Some(step)) = (site.int(0), site.int(1), site.int(2)) {
        let forwards = step != 0 && (limit == start || (limit > start) == (step > 0));
        if !forwards {
            return None;
        }
        return limit.abs_diff(start).div_ceil(step.unsigned_abs()).try_into().ok();
    }
    let (start, limit, step) = (bound(0)?.float(0)?, bound(1)?.float(0)?, bound(2)?.float(0)?);
    // The kernel divides in the type of the range, which decides how a count near a whole number rounds.
    let count = match site.op.result(0).dtype() {
        DType::F32 => f64::from((limit as f32 - start as f32) / step as f32),
        DType::F64 => (limit - start) / step,
        _ => return None,
    };
    (count.is_finite() && count >= 0.0).then(|| count.ceil() as i64)
}
