//! Each primitive's opcode and fields in an `HloInstructionProto`, and the protos of shapes and literals.

use crate::{Element, Groups, Op, Order, Precision, TensorType, Window};
use bytes::Bytes;
use proto::Serialized;
use proto::xla::{self, HloInstructionProto, PrimitiveType, ShapeProto};

impl Op {
    pub(super) fn hlo_opcode(&self) -> &'static str {
        match self {
            Self::Unary(op) => op.hlo(),
            Self::Binary(op) => op.hlo(),
            Self::Bitcast => "bitcast-convert",
            Self::ReducePrecision { .. } => "reduce-precision",
            Self::Broadcast(_) => "broadcast",
            Self::DynamicSlice => "dynamic-slice",
            Self::DynamicUpdateSlice => "dynamic-update-slice",
            Self::Dot(_) => "dot",
            Self::TriangularSolve(_) => "triangular-solve",
            Self::ReduceWindow(..) => "reduce-window",
            Self::SelectAndScatter(..) => "select-and-scatter",
            Self::Case(_) => "conditional",
            Self::OptimizationBarrier => "opt-barrier",
            Self::RngBitGenerator(_) => "rng-bit-generator",
            Self::ReplicaId => "replica-id",
            Self::PartitionId => "partition-id",
            Self::AllReduce(..) => "all-reduce",
            Self::ReduceScatter(..) => "reduce-scatter",
            Self::AllGather(..) => "all-gather",
            Self::AllToAll(..) => "all-to-all",
            Self::CollectivePermute(_) => "collective-permute",
            Self::AfterAll => "after-all",
            Self::CustomCall(_) => "custom-call",
            _ => self.stablehlo_name(0),
        }
    }
}

fn ints(axes: &[usize]) -> Vec<i64> {
    axes.iter().map(|&axis| axis as i64).collect()
}

pub(super) fn fill(proto: &mut HloInstructionProto, op: &Op, shape: &TensorType) {
    match op {
        Op::Iota(axis) | Op::Concatenate(axis) => proto.dimensions = ints(&[*axis]),
        Op::Compare(direction, order) => {
            proto.comparison_direction = direction.hlo().into();
            if *order == Order::Total {
                proto.comparison_type = "TOTALORDER".into();
            }
        }
        Op::ReducePrecision { exponent_bits, mantissa_bits } => {
            (proto.exponent_bits, proto.mantissa_bits) = (*exponent_bits, *mantissa_bits)
        }
        Op::Transpose(axes) | Op::Reverse(axes) | Op::Reduce(axes, _) => proto.dimensions = ints(axes),
        Op::Slice(spans) => {
            let each = spans.iter().map(|span| xla::hlo_instruction_proto::SliceDimensions {
                start: span.start,
                limit: span.limit,
                stride: span.stride,
            });
            proto.slice_dimensions = each.collect();
        }
        Op::Pad(paddings) => {
            let each = paddings.iter().map(|padding| xla::padding_config::PaddingConfigDimension {
                edge_padding_low: padding.low,
                edge_padding_high: padding.high,
                interior_padding: padding.interior,
            });
            proto.padding_config = Some(xla::PaddingConfig { dimensions: each.collect() });
        }
        Op::DynamicSlice => proto.dynamic_slice_sizes = shape.dims.to_vec(),
        Op::Gather(gather) => {
            let indexing = &gather.indexing;
            (proto.gather_slice_sizes, proto.indices_are_sorted) = (gather.sizes.clone(), indexing.sorted);
            proto.gather_dimension_numbers = Some(xla::GatherDimensionNumbers {
                offset_dims: ints(&indexing.window_axes),
                collapsed_slice_dims: ints(&indexing.collapsed_axes),
                start_index_map: ints(&indexing.indexed_axes),
                index_vector_dim: indexing.index_axis as i64,
                operand_batching_dims: ints(&indexing.operand_batch_axes),
                start_indices_batching_dims: ints(&indexing.indices_batch_axes),
            });
        }
        Op::Scatter(indexing, _) => {
            proto.indices_are_sorted = indexing.sorted;
            proto.scatter_dimension_numbers = Some(xla::ScatterDimensionNumbers {
                update_window_dims: ints(&indexing.window_axes),
                inserted_window_dims: ints(&indexing.collapsed_axes),
                scatter_dims_to_operand_dims: ints(&indexing.indexed_axes),
                index_vector_dim: indexing.index_axis as i64,
                input_batching_dims: ints(&indexing.operand_batch_axes),
                scatter_indices_batching_dims: ints(&indexing.indices_batch_axes),
            });
        }
        Op::Dot(dot) => {
            proto.precision_config = Some(precision(dot.precision));
            proto.dot_dimension_numbers = Some(xla::DotDimensionNumbers {
                lhs_contracting_dimensions: ints(&dot.contracting[0]),
                rhs_contracting_dimensions: ints(&dot.contracting[1]),
                lhs_batch_dimensions: ints(&dot.batch[0]),
                rhs_batch_dimensions: ints(&dot.batch[1]),
            });
        }
        Op::Convolution(conv) => {
            (proto.window, proto.precision_config) = (Some(window(&conv.window)), Some(precision(conv.precision)));
            (proto.feature_group_count, proto.batch_group_count) = (conv.feature_groups, conv.batch_groups);
            proto.convolution_dimension_numbers = Some(xla::ConvolutionDimensionNumbers {
                input_batch_dimension: conv.input.batch as i64,
                input_feature_dimension: conv.input.feature as i64,
                input_spatial_dimensions: ints(&conv.input.spatial),
                kernel_input_feature_dimension: conv.kernel.feature as i64,
                kernel_output_feature_dimension: conv.kernel.batch as i64,
                kernel_spatial_dimensions: ints(&conv.kernel.spatial),
                output_batch_dimension: conv.output.batch as i64,
                output_feature_dimension: conv.output.feature as i64,
                output_spatial_dimensions: ints(&conv.output.spatial),
            });
        }
        Op::Cholesky => proto.cholesky_options = Some(xla::CholeskyOptions { lower: true }),
        Op::TriangularSolve(solve) => {
            use xla::triangular_solve_options::Transpose;
            proto.triangular_solve_options = Some(xla::TriangularSolveOptions {
                left_side: true,
                lower: solve.lower,
                unit_diagonal: solve.unit_diagonal,
                transpose_a: if solve.adjoint { Transpose::Adjoint } else { Transpose::NoTranspose }.into(),
            });
        }
        Op::Fft(kind, lengths) => {
            (proto.fft_type, proto.fft_length) =
                (xla::FftType::from_str_name(kind.hlo()).unwrap_or_default().into(), lengths.clone());
        }
        Op::ReduceWindow(axes, _) | Op::SelectAndScatter(axes, _) => proto.window = Some(window(axes)),
        Op::Sort(axis, _) => (proto.dimensions, proto.is_stable) = (ints(&[*axis]), true),
        Op::Rng(kind) => proto.set_distribution(xla::RandomDistribution::from_str_name(kind.hlo()).unwrap_or_default()),
        Op::RngBitGenerator(kind) => {
            proto.set_rng_algorithm(xla::RandomAlgorithm::from_str_name(kind.hlo()).unwrap_or_default())
        }
        Op::AllReduce(groups, _) => collective(proto, groups, &[]),
        Op::ReduceScatter(groups, axis, _) | Op::AllGather(groups, axis) | Op::AllToAll(groups, axis) => {
            collective(proto, groups, &[*axis])
        }
        Op::CollectivePermute(pairs) => {
            proto.source_target_pairs =
                pairs.iter().map(|&[source, target]| xla::SourceTarget { source, target }).collect();
        }
        Op::CustomCall(call) => {
            use xla::CustomCallApiVersion::{ApiVersionOriginal, ApiVersionStatusReturningUnified};
            (proto.custom_call_target, proto.backend_config) = (call.target.clone(), call.backend_config.clone());
            proto.custom_call_has_side_effect = call.has_side_effect;
            proto.set_custom_call_api_version(if call.returns_status {
                ApiVersionStatusReturningUnified
            } else {
                ApiVersionOriginal
            });
        }
        _ => {}
    }
}

fn collective(proto: &mut HloInstructionProto, groups: &Groups, axes: &[usize]) {
    let replica_groups = groups.replicas.iter().map(|ids| xla::ReplicaGroup { replica_ids: ids.clone() });
    // Every version of XLA reads this field; the newer lists are alternatives to it.
    proto.replica_groups = replica_groups.collect();
    (proto.channel_id, proto.dimensions) = (groups.channel.unwrap_or(0), ints(axes));
}

fn precision(precision: [Precision; 2]) -> xla::PrecisionConfig {
    let each =
        precision.map(|each| xla::precision_config::Precision::from_str_name(each.hlo()).unwrap_or_default().into());
    xla::PrecisionConfig { operand_precision: each.into(), ..Default::default() }
}

fn window(axes: &[Window<i64>]) -> xla::Window {
    let each = axes.iter().map(|axis| xla::WindowDimension {
        size: axis.size,
        stride: axis.stride,
        padding_low: axis.low,
        padding_high: axis.high,
        window_dilation: axis.dilation,
        base_dilation: axis.base_dilation,
        window_reversal: false,
    });
    xla::Window { dimensions: each.collect() }
}

pub(super) fn tuple_sharding(tuple_shardings: Vec<xla::OpSharding>) -> xla::OpSharding {
    xla::OpSharding { r#type: xla::op_sharding::Type::Tuple.into(), tuple_shardings, ..Default::default() }
}

pub(super) fn tuple_proto(parts: impl IntoIterator<Item = ShapeProto>) -> ShapeProto {
    ShapeProto {
        element_type: PrimitiveType::Tuple.into(),
        tuple_shapes: parts.into_iter().collect(),
        ..Default::default()
    }
}

pub(super) fn shape_proto(shape: &TensorType) -> ShapeProto {
    let element_type = match shape.element {
        Element::Pred => PrimitiveType::Pred,
        Element::S4 => PrimitiveType::S4,
        Element::S8 => PrimitiveType::S8,
        Element::S16 => PrimitiveType::S16,
        Element::S32 => PrimitiveType::S32,
        Element::S64 => PrimitiveType::S64,
        Element::U4 => PrimitiveType::U4,
        Element::U8 => PrimitiveType::U8,
        Element::U16 => PrimitiveType::U16,
        Element::U32 => PrimitiveType::U32,
        Element::U64 => PrimitiveType::U64,
        Element::F8E4M3FN => PrimitiveType::F8e4m3fn,
        Element::F8E5M2 => PrimitiveType::F8e5m2,
        Element::F16 => PrimitiveType::F16,
        Element::BF16 => PrimitiveType::Bf16,
        Element::F32 => PrimitiveType::F32,
        Element::F64 => PrimitiveType::F64,
        Element::C64 => PrimitiveType::C64,
        Element::C128 => PrimitiveType::C128,
        Element::Token => return ShapeProto { element_type: PrimitiveType::Token.into(), ..Default::default() },
    };
    let minor_to_major = (0..shape.rank() as i64).rev().collect();
    ShapeProto {
        element_type: element_type.into(),
        dimensions: shape.dims.to_vec(),
        is_dynamic_dimension: vec![false; shape.rank()],
        tuple_shapes: vec![],
        layout: Some(
            xla::LayoutProto { minor_to_major, tail_padding_alignment_in_elements: 1, ..Default::default() }.into(),
        ),
    }
}

/// A `LiteralProto` that shares the data.
pub(super) fn literal(shape: &TensorType, data: &Bytes) -> Serialized {
    let mut literal = Serialized::of(&xla::LiteralProto { shape: Some(shape_proto(shape)), ..Default::default() });
    if data.is_empty() {
        return literal;
    }
    // Each type has its own field.
    let data = data.clone();
    match shape.element {
        Element::Pred => literal.varints::<u8>(2, data),
        Element::U8 => literal.bytes(3, data),
        Element::S32 => literal.varints::<i32>(4, data),
        Element::S64 => literal.varints::<i64>(5, data),
        Element::U32 => literal.varints::<u32>(6, data),
        Element::U64 => literal.varints::<u64>(7, data),
        Element::F32 => literal.bytes(8, data),
        Element::F64 => literal.bytes(9, data),
        Element::F16 => literal.bytes(11, data),
        Element::C64 => literal.bytes(12, data),
        Element::BF16 => literal.bytes(13, data),
        Element::S8 => literal.bytes(15, data),
        Element::U16 => literal.bytes(16, data),
        Element::S16 => literal.bytes(17, data),
        Element::C128 => literal.bytes(18, data),
        Element::F8E5M2 => literal.bytes(19, data),
        Element::F8E4M3FN => literal.bytes(20, data),
        Element::S4 => literal.bytes(21, data),
        Element::U4 => literal.bytes(22, data),
        Element::Token => {}
    }
    literal
}
