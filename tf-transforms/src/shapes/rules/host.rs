//! Shape rules of ops that only a host runs. A cluster can receive their results only if it knows the shapes.

use tf_dialect::prelude::*;

use super::{Shapes, Site, all, one};
use crate::shapes::dims::Dims;

pub(super) fn rule(site: &Site) -> Shapes {
    use Kind::*;
    let without_last = |operand: usize| Some(site.dims(operand)?.split_last()?.1.iter().copied());
    let joined = |first: &[i64], second: &[i64]| one([first, second].concat());
    match site.op.kind() {
        CholeskyGrad
        | Copy
        | CopyHost
        | Dawsn
        | DecodeBase64
        | DecodeCompressed
        | DecodeJSONExample
        | Dilation2DBackpropInput
        | DrawBoundingBoxes
        | DrawBoundingBoxesV2
        | EncodeBase64
        | Expint
        | FractionalMaxPoolGrad
        | FresnelCos
        | FresnelSin
        | IsotonicRegression
        | MatrixExponential
        | MatrixLogarithm
        | MatrixSquareRoot
        | MaxPoolGradWithArgmax
        | Print
        | RandomShuffle
        | Spence
        | StatelessShuffle
        | UnicodeScript
        | UnicodeTranscode => site.each(site.shape(0)),
        BandedTriangularSolve | Dilation2DBackpropFilter | ResizeBicubicGrad | ScaleAndTranslateGrad => {
            site.each(site.shape(1))
        }
        AudioSummary
        | AudioSummaryV2
        | CountUpTo
        | EncodeJpeg
        | EncodeWav
        | HistogramSummary
        | ImageSummary
        | IsVariableInitialized
        | ReadFile
        | ScalarSummary
        | SerializeTensor
        | ShardedFilename
        | ShardedFilespec
        | TensorMapHasKey
        | TensorMapSize
        | TensorSummary
        | TensorSummaryV2 => one([]),
        Substr => site.broadcast(),
        Fingerprint => one([site.size(0, 0), 8]),
        HistogramFixedWidth => one([site.as_size(2)]),
        NthElement => one(without_last(0)?),
        Lu => all([site.shape(0), Some(without_last(0)?.collect())]),
        MatrixSolveLs => joined(site.dims(0)?.split_last_chunk::<2>()?.0, &[site.size(0, -1), site.size(1, -1)]),
        CropAndResize => {
            let size = site.as_shape(3).filter(|size| size.len() == 2)?;
            one([site.size(1, 0), size[0], size[1], site.size(0, 3)])
        }
        RandomGamma | RandomPoisson | RandomPoissonV2 => joined(&site.as_shape(0)?, site.dims(1)?),
        DecodeCSV => site.each(site.shape(0)),
        CTCLoss => all([Some(Dims::from_elem(site.size(0, 1), 1)), site.shape(0)]),
        SparseTensorDenseAdd => site.each(site.shape(3)),
        SparseTensorDenseMatMul => {
            let sparse = site.as_shape(2).filter(|dims| dims.len() == 2)?;
            let is_adjoint = |name: &str| site.op.flag(name);
            one([sparse[usize::from(is_adjoint("adjoint_a"))], site.size(3, i64::from(!is_adjoint("adjoint_b")))])
        }
        SparseSegmentSumWithNumSegments | SparseSegmentMeanWithNumSegments | SparseSegmentSqrtNWithNumSegments => {
            joined(&[site.as_size(3)], site.dims(0)?.get(1..)?)
        }
        AllCandidateSampler
        | FixedUnigramCandidateSampler
        | LearnedUnigramCandidateSampler
        | LogUniformCandidateSampler
        | UniformCandidateSampler => {
            let sampled = [site.int_attr("num_sampled").filter(|&count| count >= 0)?];
            all([Some(Dims::from_slice(&sampled)), site.shape(0), Some(Dims::from_slice(&sampled))])
        }
        _ => None,
    }
}
