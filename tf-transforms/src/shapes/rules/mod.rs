//! The result types of single ops, from their operands and attributes.
//!
//! The rules here cope with partly known shapes. An op without one gets its shapes from its lowering rule, once its
//! operands' shapes are static, and otherwise from the op table's formula.

mod arrays;
mod embeddings;
mod handles;
mod host;
mod math;
mod matrices;
mod stated;
mod windows;

use tf_dialect::prelude::*;

use super::dims::{Dims, Shape, axis_index, broadcast_dims, is_handle, merged, unknown_dims};
use super::known::Known;
use crate::fold::result_shapes;

/// Types to be combined with those that the results have; there may be fewer than results.
pub(super) fn result_types<'s>(op: Op<'s>, known: &Known<'_, 's>) -> Option<Few<Type<'s>>> {
    let site = Site { op, known };
    if let Some(types) = handles::rule(&site) {
        return Some(types);
    }
    let direct = common(&site)
        .or_else(|| math::rule(&site))
        .or_else(|| matrices::rule(&site))
        .or_else(|| arrays::rule(&site))
        .or_else(|| windows::rule(&site))
        .or_else(|| host::rule(&site))
        .or_else(|| embeddings::rule(&site));
    let shapes =
        direct.or_else(|| result_shapes(op, &|value| known.constant(value))).or_else(|| stated::rule(&site))?;
    let typed = |(shape, result): (Shape, Type<'s>)| {
        // Finding a type at hand is much cheaper than interning it.
        let is_it = |ty: &Type| ty.element() == result.element() && ty.shape() == shape.as_deref();
        op.operand_types().take(2).find(is_it).unwrap_or_else(|| Type::tensor(shape.as_deref(), result.element()))
    };
    Some(shapes.into_iter().zip(op.result_types()).map(typed).collect())
}

/// The shapes of an op's results, or `None` if the rule cannot tell.
type Shapes = Option<Few<Shape>>;

fn one(dims: impl IntoIterator<Item = i64>) -> Shapes {
    all([Some(dims.into_iter().collect())])
}

fn all(shapes: impl IntoIterator<Item = Shape>) -> Shapes {
    Some(shapes.into_iter().collect())
}

/// An op, as its rule sees it. A missing operand reads as one of which nothing is known.
struct Site<'a, 's> {
    op: Op<'s>,
    known: &'a Known<'a, 's>,
}

impl<'s> Site<'_, 's> {
    fn dims(&self, operand: usize) -> Option<&'s [i64]> {
        self.op.get_operand(operand)?.ty().shape()
    }

    fn shape(&self, operand: usize) -> Shape {
        self.dims(operand).map(Dims::from_slice)
    }

    /// The sizes of an operand that must have the given rank.
    fn of_rank(&self, operand: usize, rank: usize) -> Option<Dims> {
        Some(self.shape(operand).unwrap_or_else(|| unknown_dims(rank))).filter(|dims| dims.len() == rank)
    }

    /// One size of an operand.
    fn size(&self, operand: usize, axis: i64) -> i64 {
        self.dims(operand).and_then(|dims| Some(dims[axis_index(axis, dims.len())?])).unwrap_or(DYNAMIC)
    }

    /// The elements of a small integer operand, as far as they are known.
    fn entries(&self, operand: usize) -> Option<Few<Option<i64>>> {
        self.known.entries(self.op.get_operand(operand)?)
    }

    fn ints(&self, operand: usize) -> Option<Dims> {
        self.entries(operand)?.into_iter().collect()
    }

    fn int(&self, operand: usize) -> Option<i64> {
        if let [only] = self.entries(operand)?[..] { only } else { None }
    }

    /// An operand that holds a size.
    fn as_size(&self, operand: usize) -> i64 {
        self.int(operand).unwrap_or(DYNAMIC).max(DYNAMIC)
    }

    /// An operand that holds a shape. A scalar stands for one of unknown rank.
    fn as_shape(&self, operand: usize) -> Shape {
        if self.dims(operand) == Some(&[]) {
            return None;
        }
        let entries = self.entries(operand)?;
        Some(entries.into_iter().map(|entry| entry.unwrap_or(DYNAMIC).max(DYNAMIC)).collect())
    }

    fn int_attr(&self, name: &'static str) -> Option<i64> {
        self.op.attr_or_default(name)?.as_int()
    }

    /// An attribute that states a size only if it is positive.
    fn positive_attr(&self, name: &'static str) -> Option<i64> {
        self.int_attr(name).filter(|&size| size > 0)
    }

    fn ints_attr(&self, name: &'static str) -> Option<Vec<i64>> {
        self.op.attr_or_default(name)?.as_ints()
    }

    fn str_attr(&self, name: &'static str) -> Option<&'s str> {
        self.op.attr_or_default(name)?.as_str()
    }

    /// An attribute that is a shape, or a list of them.
    fn shapes_attr(&self, name: &'static str) -> Shapes {
        let attr = self.op.attr(name)?;
        let shape = |attr: &Attr| Some(attr.as_shape()?.map(Dims::from_slice));
        attr.as_array().unwrap_or(std::slice::from_ref(&attr)).iter().map(shape).collect()
    }

    /// The same shape for every result.
    fn each(&self, shape: Shape) -> Shapes {
        all(std::iter::repeat_n(shape, self.op.num_results()))
    }

    /// What is known of operands that must all have one shape.
    fn merged(&self, operands: std::ops::Range<usize>) -> Shape {
        operands.fold(None, |all, operand| merged(all.as_deref(), self.dims(operand)))
    }

    fn broadcast(&self) -> Shapes {
        let mut shapes = (0..self.op.num_operands()).map(|operand| self.dims(operand));
        let first = shapes.next()?.map(Dims::from_slice);
        all([first.and_then(|first| shapes.try_fold(first, |all, dims| broadcast_dims(&all, dims?)))])
    }
}

/// The ops whose result shapes are copied from somewhere.
fn common(site: &Site) -> Shapes {
    use Kind::*;
    let (op, kind) = (site.op, site.op.kind());
    match kind {
        _ if kind.has(Traits::BROADCASTS) => site.broadcast(),
        // Unless told to refuse incompatible shapes, these answer them with a scalar.
        Equal | NotEqual => {
            let refuses = op.attr("incompatible_shape_error").and_then(Attr::as_bool) != Some(false);
            if refuses || op.operand_types().all(|ty| ty.static_shape().is_some()) {
                site.broadcast()
            } else {
                site.each(None)
            }
        }
        Xlog1py | Betainc | ApproximateEqual | StringJoin => site.broadcast(),
        Const => match op.attr("value")?.view() {
            ir::AttrView::Dense(ty) | ir::AttrView::Opaque { ty: Some(ty), .. } => one(ty.shape()?.iter().copied()),
            _ => None,
        },
        Cast | TensorCast if is_handle(op.operand(0).ty()) || !super::helps_a_user(op) => site.each(None),
        MergeSummary => one([]),
        _ if kind
            .traits()
            .intersects(Traits::SAME_OPERANDS_AND_RESULT_TYPE | Traits::SAME_OPERANDS_AND_RESULT_SHAPE) =>
        {
            site.each(site.merged(0..op.num_operands()))
        }
        Select => site.each(site.merged(1..3)),
        AccumulateNV2 => site.each(site.merged(0..op.num_operands())),
        BesselI0
        | BesselI1
        | BesselJ0
        | BesselJ1
        | BesselK0
        | BesselK0e
        | BesselK1
        | BesselK1e
        | BesselY0
        | BesselY1
        | AdjustContrastv2
        | AdjustHue
        | AdjustSaturation
        | Assign
        | AssignAdd
        | AssignSub
        | Cholesky
        | ClipByValue
        | CollectivePermute
        | CollectiveReduceV2
        | CrossReplicaSum
        | Cumprod
        | Cumsum
        | CumulativeLogsumexp
        | DeepCopy
        | Dequantize
        | Erfinv
        | FakeQuantWithMinMaxVars
        | FakeQuantWithMinMaxVarsPerChannel
        | FFT
        | FFT2D
        | FFT3D
        | GuaranteeConst
        | HSVToRGB
        | IFFT
        | IFFT2D
        | IFFT3D
        | InplaceAdd
        | InplaceSub
        | InplaceUpdate
        | InvertPermutation
        | InvGrad
        | LRN
        | LRNGrad
        | MatrixBandPart
        | MatrixInverse
        | MatrixSetDiag
        | MatrixSetDiagV2
        | MatrixSetDiagV3
        | MaxPoolGrad
        | MaxPoolGradV2
        | MaxPool3DGrad
        | Ndtri
        | QuantizeAndDequantizeV2
        | QuantizeAndDequantizeV3
        | QuantizeAndDequantizeV4
        | RGBToHSV
        | RegexFullMatch
        | RegexReplace
        | Reverse
        | ReverseSequence
        | ReverseV2
        | Roll
        | SetStaticDimensionBounds
        | StaticRegexReplace
        | StringLength
        | StringLower
        | StringToHashBucket
        | StringToHashBucketFast
        | StringToHashBucketStrong
        | StringToNumber
        | StringUpper
        | TensorCast
        | TensorScatterAdd
        | TensorScatterMax
        | TensorScatterMin
        | TensorScatterSub
        | TensorScatterUpdate
        | TensorStridedSliceUpdate
        | TPUCopyWithLayout
        | UniformDequantize
        | UniformQuantize
        | UniformQuantizedClipByValue
        | UniformRequantize
        | XlaAllReduce
        | XlaClusterOutput
        | XlaDynamicUpdateSlice
        | XlaReducePrecision
        | XlaRemoveDynamicDimensionSize
        | XlaScatter
        | XlaSelectAndScatter
        | XlaSetBound
        | XlaSort => site.each(site.shape(0)),
        ResizeBilinearGrad | LowerBound | UpperBound | MaxPoolGradGrad | MaxPoolGradGradV2 | MaxPool3DGradGrad => {
            site.each(site.shape(1))
        }
        TridiagonalSolve | TridiagonalMatMul => site.each(site.shape(op.num_operands().checked_sub(1)?)),
        FakeQuantWithMinMaxVarsGradient | FakeQuantWithMinMaxVarsPerChannelGradient => {
            all((1..4).map(|operand| site.shape(operand)))
        }
        XlaRngBitGenerator => all([site.shape(1), site.as_shape(2)]),
        XlaKeyValueSort | XlaOptimizationBarrier | XlaVariadicSort | TPUAnnotateTensorsWithDynamicShape => {
            all((0..op.num_results()).map(|index| site.shape(index)))
        }
        Empty
        | Fill
        | RandomStandardNormal
        | RandomUniform
        | RandomUniformInt
        | TruncatedNormal
        | ParameterizedTruncatedNormal
        | StatelessParameterizedTruncatedNormal
        | StatelessRandomBinomial
        | StatelessRandomGammaV2
        | StatelessRandomGammaV3
        | StatelessRandomNormal
        | StatelessRandomNormalV2
        | StatelessRandomPoisson
        | StatelessRandomUniform
        | StatelessRandomUniformFullInt
        | StatelessRandomUniformFullIntV2
        | StatelessRandomUniformInt
        | StatelessRandomUniformIntV2
        | StatelessRandomUniformV2
        | StatelessTruncatedNormal
        | StatelessTruncatedNormalV2
        | StridedSliceGrad
        | AvgPoolGrad
        | AvgPool3DGrad => site.each(site.as_shape(0)),
        // These also take just the spatial sizes.
        Conv2DBackpropInput | DepthwiseConv2dNativeBackpropInput => {
            site.each(site.as_shape(0).filter(|dims| dims.len() == 4).or(Some(unknown_dims(4))))
        }
        Conv3DBackpropInputV2 => site.each(site.as_shape(0)),
        BroadcastTo
        | SparseToDense
        | Conv2DBackpropFilter
        | Conv3DBackpropFilterV2
        | DepthwiseConv2dNativeBackpropFilter => site.each(site.as_shape(1)),
        ScatterNd
        | XlaDynamicSlice
        | StatefulStandardNormalV2
        | StatefulTruncatedNormal
        | StatefulUniform
        | StatefulUniformFullInt
        | StatefulUniformInt => site.each(site.as_shape(2)),
        Rank
        | Size
        | L2Loss
        | ToBool
        | VarIsInitializedOp
        | TensorListLength
        | LookupTableSize
        | LookupTableSizeV2
        | TensorArraySizeV3
        | TPUCompilationResult
        | XlaReplicaId
        | Timestamp
        | StringFormat
        | GlobalIterId
        | StatelessRandomGetAlg
        | OptionalHasValue
        | OptionalNone
        | OptionalFromValue
        | HashTableV2
        | IteratorV2
        | Iterator
        | AnonymousIteratorV3
        | DeviceIndex
        | SummaryWriter => site.each(Some(Dims::new())),
        StatelessRandomGetKeyCounter | StatelessRandomGetKeyCounterAlg => {
            all([&[1][..], &[2], &[]].map(|dims| Some(Dims::from_slice(dims))))
        }
        RngReadAndSkip => one([3]),
        EnsureShape => site.each(merged(site.dims(0), site.shapes_attr("shape")?.first()?.as_deref())),
        Placeholder
        | PlaceholderV2
        | PlaceholderWithDefault
        | InfeedDequeue
        | OutfeedDequeue
        | TPUDummyInput
        | XlaRecv
        | XlaRecvFromHost
        | VariableV2
        | TemporaryVariable
        | FakeParam
        | CollectiveBcastRecv => site.shapes_attr("shape"),
        InfeedDequeueTuple | OutfeedDequeueTuple | XlaHostCompute => site.shapes_attr("shapes"),
        IteratorGetNext
        | IteratorGetNextSync
        | MultiDeviceIteratorGetNextFromShard
        | OptionalGetValue
        | DatasetToSingleElement => site.shapes_attr("output_shapes"),
        XlaCallModule => site.shapes_attr("Sout"),
        XlaSpmdShardToFullShape => site.shapes_attr("full_shape"),
        _XlaHostComputeMlir => host_results(op),
        _ if op.num_results() == 1 && op.result(0).is_variant() && op.has_attr("output_shapes") => one([]),
        _ => None,
    }
}

/// The shapes that the function of a host computation gives for the op's operands.
fn host_results(op: Op) -> Shapes {
    let text = op.attr("host_mlir_module")?.as_bytes().filter(|text| !text.is_empty())?;
    let module =
        tf_dialect::read(op.cx(), tf_dialect::Source { text, file: "host_mlir_module", first_line: 1 }).ok()?;
    let host =
        module.func("host_func").filter(|host| !host.is_declaration() && host.args().len() == op.num_operands())?;
    for (arg, ty) in host.args().zip(op.operand_types()) {
        super::set_type(arg, ty);
    }
    super::run(module).ok()?;
    all(host.output_types().iter().map(|ty| ty.shape().map(Dims::from_slice)))
}
