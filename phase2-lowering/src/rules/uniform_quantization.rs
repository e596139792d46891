//! Arithmetic on integers that stand for `(integer - zero_point) * scale`, bit for bit as the CPU's kernels do it.
//!
//! The tensors are plain integers here, and their scales and zero points are operands like any other.

use super::convolution::slide;
use super::prelude::*;
use crate::math::rounding::product;
use hlo::{ConvAxes, Convolution, Dot, Window};
use semantics::window::Padding;

family! { "quantization":
    UniformQuantize => One(quantize),
    UniformDequantize => One(dequantize),
    UniformRequantize => One(requantize),
    UniformQuantizedAdd => One(add),
    UniformQuantizedClipByValue => One(clip),
    UniformQuantizedDot => One(|op| quantized_product(op, &Product::of_matrices(op)?)),
    UniformQuantizedDotHybrid => One(|op| hybrid_product(op, &Product::of_matrices(op)?)),
    UniformQuantizedConvolution => One(|op| quantized_product(op, &Product::convolution(op)?)),
    UniformQuantizedConvolutionHybrid => One(|op| hybrid_product(op, &Product::convolution(op)?)),
}

/// What the integers of a tensor stand for. Both parts broadcast to the tensor.
#[derive(Clone, Copy)]
struct Encoding<'a> {
    scale: Value<'a>,
    zero: Value<'a>,
}

impl<'a> Encoding<'a> {
    /// From the operand `first` and the next, for a tensor of `dims` whose axis the attribute `axis` names.
    fn of(op: Node<'a>, first: usize, axis: &'static str, dims: &[Dim]) -> Result<Self> {
        let scale = along_axis(op, first, axis, dims)?;
        if op.try_constant(scale).is_some_and(|scales| scales.scalars().any(|scale| scale.float() <= 0.0)) {
            op.always_fails("it has a scale that is not positive".to_owned())?;
        }
        Ok(Self { scale, zero: along_axis(op, first + 1, axis, dims)? })
    }

    fn centered(self, stored: Value<'a>) -> Value<'a> {
        stored.convert(S32) - self.zero
    }
}

/// An operand that is a scalar, or has an element for each position along the axis that the attribute `name` gives.
fn along_axis<'a>(op: Node<'a>, index: usize, name: &'static str, dims: &[Dim]) -> Result<Value<'a>> {
    let stated = op.int_attr(name)?;
    if stated == -1 {
        return op.ranked(index, 0..=0);
    }
    require!((0..dims.len() as i64).contains(&stated), "has {stated} as '{name}', for a tensor of rank {}", dims.len());
    let (axis, (vector, [length])) = (stated as usize, op.with_dims(index)?);
    require!(op.b.equal(length, dims[axis]), "has {length} values for the {} positions of '{name}'", dims[axis]);
    Ok(vector.conformed(&[dims[axis]]).expand(&other_axes(dims.len(), &[axis])))
}

/// The result, within the range that two attributes give.
fn saturated<'a>(op: Node<'a>, x: Value<'a>, [least, greatest]: [&'static str; 2]) -> Result<Value<'a>> {
    Ok(x.min(op.int_attr(greatest)?).max(op.int_attr(least)?).convert(op.result_element(0)?))
}

const OUTPUT_RANGE: [&str; 2] = ["output_quantization_min_val", "output_quantization_max_val"];

/// Halves round up.
fn nearest_level<'a>(x: Value<'a>, inverse_scale: Value<'a>, zero: Value<'a>) -> Value<'a> {
    (product(x, inverse_scale) + 0.5).floor().convert(S32).convert(S64) + zero.convert(S64)
}

fn quantize(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let Encoding { scale, zero } = Encoding::of(op, 1, "quantization_axis", x.dims())?;
    saturated(op, nearest_level(x, 1.0 / scale, zero), ["quantization_min_val", "quantization_max_val"])
}

fn dequantize(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let encoding = Encoding::of(op, 1, "quantization_axis", x.dims())?;
    Ok(encoding.centered(x).convert(F32) * encoding.scale)
}

/// Multiplies integers by `from / to` in fixed point: the factor keeps 31 bits, and halves round up.
fn rescaled<'a>(op: Node<'a>, x: Value<'a>, from: Value<'a>, to: Value<'a>) -> Value<'a> {
    let fraction_bits = i64::from(F64.mantissa_bits());
    let bits = (from.convert(F64) / to.convert(F64)).bitcast(S64);
    let significand = bits & ((1 << fraction_bits) - 1) | (1 << fraction_bits);
    let factor = ((significand >> (fraction_bits - 31)) + 1) >> 1;
    // The ratio is `factor / 2^shift`. The exponent of a double is stored with 1023 added.
    let shift = 1023 + 30 - (bits >> fraction_bits);
    let factor = op.precomputed(factor.unless(shift.gt(62), 0).unless(shift.lt(1), i64::from(i32::MAX)));
    let shift = op.precomputed(shift.clamp(1, 62));
    let (least, greatest) = S32.finite_range();
    (x.convert(S64) * factor + (1 << (shift - 1))).shift_right_arithmetic(shift).clamp(least, greatest).convert(S32)
}

fn requantize(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let from = Encoding::of(op, 1, "input_quantization_axis", x.dims())?;
    let to = Encoding::of(op, 3, "output_quantization_axis", x.dims())?;
    saturated(op, rescaled(op, from.centered(x), from.scale, to.scale) + to.zero, OUTPUT_RANGE)
}

fn add(op: Node) -> Result<Value> {
    let [x, y] = op.inputs()?;
    let left = Encoding::of(op, 2, "lhs_quantization_axis", x.dims())?;
    let right = Encoding::of(op, 4, "rhs_quantization_axis", y.dims())?;
    let to = Encoding::of(op, 6, "output_quantization_axis", &super::shapes::broadcast(x.dims(), y.dims())?)?;
    let [x, y] = [(x, left), (y, right)].map(|(x, from)| rescaled(op, from.centered(x), from.scale, to.scale));
    saturated(op, x + y + to.zero, OUTPUT_RANGE)
}

/// The bounds have the operand's encoding, so its scales play no part.
fn clip(op: Node) -> Result<Value> {
    let x = op.input(0)?;
    let bound = |index: usize| along_axis(op, index, "quantization_axis", x.dims());
    Ok(x.clamp(bound(1)?, bound(2)?))
}

/// A matrix product or a convolution of the first two operands.
struct Product {
    input: ConvAxes,
    /// The axis of the right operand that becomes the output's features.
    kernel_features: usize,
    output: ConvAxes,
    convolution: Option<Convolution>,
}

impl Product {
    fn of_matrices(op: Node) -> Result<Self> {
        op.ranked(0, 2..=2)?;
        op.ranked(1, 2..=2)?;
        let axes = ConvAxes { batch: 0, feature: 1, spatial: vec![] };
        Ok(Self { input: axes.clone(), kernel_features: 1, output: axes, convolution: None })
    }

    fn convolution(op: Node) -> Result<Self> {
        let x = op.ranked(0, 2..)?;
        let (kernel, count) = (op.ranked(1, x.rank()..=x.rank())?, x.rank() - 2);
        let [input, kernel_axes, output] = convolution_axes(op, x.rank())?;
        let steps = |name: &'static str| {
            let stated = op.ints_attr(name)?;
            let steps = if stated.is_empty() { vec![1; count] } else { stated };
            let fits = steps.len() == count && steps.iter().all(|step| (1..=i32::MAX.into()).contains(step));
            require!(fits, "needs {count} positive numbers as '{name}', but has {steps:?}");
            Ok(steps)
        };
        let (strides, spreads, dilations) = (steps("window_strides")?, steps("lhs_dilation")?, steps("rhs_dilation")?);
        let padding = Padding::parse(op.str_attr("padding")?, op.ints_attr("explicit_padding")?, count)?;
        let mut window = vec![];
        for i in 0..count {
            let spread_out = ((x.dim(input.spatial[i]) - 1) * spreads[i] + 1).max(0);
            let (along, _) =
                slide(&padding, i, [spread_out, kernel.dim(kernel_axes.spatial[i])], strides[i], dilations[i])?;
            window.push(Window { base_dilation: spreads[i], ..along });
        }
        let kernel_features = kernel_axes.batch;
        let convolution = Convolution {
            input: input.clone(),
            kernel: kernel_axes,
            output: output.clone(),
            window,
            feature_groups: op.int_attr("feature_group_count")?,
            batch_groups: op.int_attr("batch_group_count")?,
            precision: op.precision(),
        };
        Ok(Self { input, kernel_features, output, convolution: Some(convolution) })
    }

    /// The exact sums of `x` times the right operand, whose encoding starts at the operand `first`; and that
    /// operand's scale, for each sum.
    fn sums<'a>(&self, op: Node<'a>, x: Value<'a>, first: usize) -> Result<[Value<'a>; 2]> {
        let kernel = op.input(1)?;
        require_axis(op, "rhs_quantization_axis", self.kernel_features)?;
        let encoding = Encoding::of(op, first, "rhs_quantization_axis", kernel.dims())?;
        let sums = match &self.convolution {
            Some(convolution) => x.convolve(encoding.centered(kernel), convolution.clone(), S32),
            None => {
                let contracting = [vec![1], vec![0]];
                let dot = Dot { batch: Default::default(), contracting, precision: op.precision() };
                x.dot(encoding.centered(kernel), dot, S32)
            }
        };
        op.b.take_error()?;
        Ok([sums, encoding.scale.flatten().expand(&other_axes(sums.rank(), &[self.output.feature]))])
    }

    /// For each sum, the element of a vector that belongs to the example which it comes from.
    fn per_example<'a>(&self, vector: Value<'a>, sums: Value<'a>) -> Value<'a> {
        let ConvAxes { batch, feature, .. } = self.output;
        match self.convolution.as_ref().map_or(1, |convolution| convolution.batch_groups) {
            1 => vector.broadcast_in(sums.dims(), &[batch]),
            groups => {
                let group = sums.indices(feature) / (sums.dim(feature) / groups);
                vector.take(group * sums.dim(batch) + sums.indices(batch), 0, 0)
            }
        }
    }
}

/// The axes of the input, the kernel and the output. By default each has its spatial axes last.
fn convolution_axes(op: Node, rank: usize) -> Result<[ConvAxes; 3]> {
    let stated: proto::tensorflow::UniformQuantizedConvolutionDimensionNumbersAttr =
        op.proto_attr("dimension_numbers")?;
    if stated == Default::default() {
        return Ok(std::array::from_fn(|_| ConvAxes { batch: 0, feature: 1, spatial: (2..rank).collect() }));
    }
    let axes = |batch: i64, feature: i64, spatial: &[i64]| {
        let all = [&[batch, feature], spatial].concat();
        let is_order = all.iter().copied().sorted().eq(0..rank as i64);
        require!(is_order, "has {all:?} in its 'dimension_numbers', which are not the axes of a tensor of rank {rank}");
        let spatial = spatial.iter().map(|&axis| axis as usize).collect();
        Ok(ConvAxes { batch: batch as usize, feature: feature as usize, spatial })
    };
    Ok([
        axes(stated.input_batch_dimension, stated.input_feature_dimension, &stated.input_spatial_dimensions)?,
        axes(
            stated.kernel_output_feature_dimension,
            stated.kernel_input_feature_dimension,
            &stated.kernel_spatial_dimensions,
        )?,
        axes(stated.output_batch_dimension, stated.output_feature_dimension, &stated.output_spatial_dimensions)?,
    ])
}

/// Only a scale for each output feature can be taken out of the sums.
fn require_axis(op: Node, name: &'static str, features: usize) -> Result<()> {
    let axis = op.int_attr(name)?;
    require!(axis == -1 || axis == features as i64, "needs -1 or {features} as '{name}', but has {axis}");
    Ok(())
}

fn quantized_product<'a>(op: Node<'a>, product: &Product) -> Result<Value<'a>> {
    let x = op.input(0)?;
    require!(op.int_attr("lhs_quantization_axis")? == -1, "needs -1 as 'lhs_quantization_axis'");
    require_axis(op, "output_quantization_axis", product.output.feature)?;
    let from = Encoding::of(op, 2, "lhs_quantization_axis", x.dims())?;
    let [sums, kernel_scale] = product.sums(op, from.centered(x), 4)?;
    let to = Encoding::of(op, 6, "output_quantization_axis", sums.dims())?;
    let scale = from.scale.convert(F64) * kernel_scale.convert(F64);
    saturated(op, rescaled(op, sums, scale, to.scale) + to.zero, OUTPUT_RANGE)
}

/// Each example is first quantized to 8 bits, over its own range widened to hold zero.
fn hybrid_product<'a>(op: Node<'a>, product: &Product) -> Result<Value<'a>> {
    const LEAST: i64 = i8::MIN as i64;
    const GREATEST: i64 = i8::MAX as i64;
    let x = op.input(0)?;
    let within = other_axes(x.rank(), &[product.input.batch]);
    let [low, high] = [x.reduce_min(&within).min(0), x.reduce_max(&within).max(0)].map(|end| end.convert(F64));
    let scale = ((high - low) / (GREATEST - LEAST)).convert(F32);
    let inverse = ((GREATEST - LEAST) / (high - low)).convert(F32);
    let [below, above] = [low, high].map(|end| end / scale.convert(F64));
    // The end that is nearer to zero places it more exactly.
    let zero = (-LEAST - below).lt(GREATEST + above).select(LEAST - below, GREATEST - above);
    let [inverse, zero] = [inverse, zero.clamp(LEAST, GREATEST).round_away().convert(S32)].map(|x| x.expand(&within));
    let levels = nearest_level(x, inverse, zero).clamp(LEAST, GREATEST).convert(S32);
    let [sums, kernel_scale] = product.sums(op, inverse.is_finite().select(levels - zero, 0), 2)?;
    Ok(sums.convert(F32) * product.per_example(scale, sums) * kernel_scale)
}
