//! Rewrites of elementwise arithmetic and comparisons.
//!
//! Each may round differently, but gives the same infinities and NaNs. So, unlike in TensorFlow, `!(x < y)` stays as
//! it is for floats, and so does a TruncateDiv by a square root.

use tf_dialect::prelude::*;

use super::{Applied, Rewriter, placed_like};
use crate::fold::{filled, is_all};

/// Whether an op of this kind takes the element type of `value` as its `T`.
pub(super) fn takes(kind: Kind, value: Value) -> bool {
    kind.def().attr("T").is_none_or(|attr| attr.allows(value.dtype() as u8))
}

/// The first operand of a binary op whose second is `number` throughout and broadcasts the first to nothing larger.
fn beside_constant(op: Op, number: f64) -> Option<Value> {
    let (other, constant) = (op.operand(0), op.operand(1).constant().filter(|tensor| is_all(tensor, number))?);
    let dims = other.ty().shape().unwrap_or_default();
    (crate::shapes::broadcast_dims(dims, constant.shape())?[..] == *dims).then_some(other)
}

/// `x + -y` => `x - y`, `-x + y` => `y - x` and `x - -y` => `x + y`.
pub(super) fn absorb_negation<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let negated = |index: usize| op.operand(index).def_of(Kind::Neg).map(|neg| [op.operand(1 - index), neg.operand(0)]);
    match op.kind() {
        Kind::AddV2 => r.replace_as(op, Kind::Sub, negated(0).or_else(|| negated(1))?),
        _ => r.replace_as(op, Kind::AddV2, negated(1)?),
    }
}

/// `x / sqrt(y)` => `x * rsqrt(y)`, and `x / c` => `x * (1 / c)`.
pub(super) fn multiply_by_inverse<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let (x, divisor) = (op.operand(0), op.operand(1));
    if let Some(root) = divisor.def_of(Kind::Sqrt) {
        let inverse = r.value(op, Kind::Rsqrt, root.operands(), divisor.ty());
        return match op.kind() {
            Kind::Xdivy => r.replace_as(op, Kind::MulNoNan, [inverse, x]),
            _ => r.replace_as(op, Kind::Mul, [x, inverse]),
        };
    }
    if !op.is(Kind::RealDiv) {
        return None;
    }
    let inverse = reciprocal(&divisor.def_of(Kind::Const)?.result(0).constant()?)?;
    let inverse = r.constant(op, &inverse);
    r.replace_as(op, Kind::Mul, [x, inverse])
}

/// The reciprocals, if they are all normal numbers of the tensor's type.
fn reciprocal<'s>(tensor: &Tensor<'s>) -> Option<Tensor<'s>> {
    let least_normal = match tensor.dtype() {
        DType::F16 => 2f64.powi(-14),
        DType::BF16 | DType::F32 => f32::MIN_POSITIVE.into(),
        DType::F64 => f64::MIN_POSITIVE,
        _ => return None,
    };
    let invert = |index| tensor.float(index).filter(|x| (least_normal..=least_normal.recip()).contains(&x.abs()));
    let inverses: Option<Vec<f64>> = stored_indices(tensor).map(|index| invert(index).map(f64::recip)).collect();
    Some(Tensor::from_floats(tensor.cx(), tensor.dtype(), tensor.shape(), &inverses?))
}

fn stored_indices(tensor: &Tensor) -> std::ops::Range<usize> {
    0..if tensor.is_splat() { 1 } else { tensor.len() }
}

/// DivNoNan and MulNoNan by a constant that is zero everywhere, or nowhere.
pub(super) fn drop_zero_check<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let y = op.operand(1).constant().filter(|y| Tensor::can_encode(y.dtype()))?;
    let is_zero = |index: usize| match y.float(index) {
        Some(real) => real == 0.0,
        // Both parts of a complex number, less their sign bits.
        None => y.element(index).chunks(y.element(index).len() / 2).all(|part| {
            part.split_last().is_some_and(|(top, rest)| top & 0x7f == 0 && rest.iter().all(|&byte| byte == 0))
        }),
    };
    match stored_indices(&y).filter(|&index| is_zero(index)).count() {
        0 => r.replace_as(op, if op.is(Kind::DivNoNan) { Kind::Div } else { Kind::Mul }, op.operands()),
        zeros if zeros < stored_indices(&y).len() => None,
        _ if y.ty() == op.result(0).ty() => r.replace(op, [op.operand(1)]),
        _ => {
            let zeros = r.constant(op, &filled(op.result(0).ty(), 0)?);
            r.replace(op, [zeros])
        }
    }
}

pub(super) fn square_of_difference<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let difference = op.operand(0).def_of(Kind::Sub)?;
    // For complex numbers, SquaredDifference gives the square of the modulus.
    let applies = takes(Kind::SquaredDifference, op.operand(0)) && !op.operand(0).dtype().is_complex();
    if applies { r.replace_as(op, Kind::SquaredDifference, difference.operands()) } else { None }
}

/// `log(softmax(x))` => `log_softmax(x)`, and `log(x + 1)` => `log1p(x)`.
pub(super) fn fuse_logarithm<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let inner = op.operand(0).def()?;
    match inner.kind() {
        Kind::Softmax => r.replace_as(op, Kind::LogSoftmax, inner.operands()),
        Kind::AddV2 if inner.operand(1).constant()?.len() == 1 => {
            r.replace_as(op, Kind::Log1p, [beside_constant(inner, 1.0)?])
        }
        _ => None,
    }
}

pub(super) fn negate_comparison<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    use Kind::*;
    let comparison = op.operand(0).def()?;
    let opposite = match comparison.kind() {
        Equal => NotEqual,
        NotEqual => Equal,
        // Every ordering of a NaN is false, and so is its opposite.
        Less | LessEqual | Greater | GreaterEqual if comparison.operand(0).dtype().is_float() => return None,
        Less => GreaterEqual,
        LessEqual => Greater,
        Greater => LessEqual,
        GreaterEqual => Less,
        _ => return None,
    };
    let mut new = placed_like(op, opposite).operands(comparison.operands()).results(op.result_types());
    if matches!(opposite, Equal | NotEqual) {
        new = new.attr(SHAPE_ERROR, comparison.attr_or_default(SHAPE_ERROR)?);
    }
    r.replace_with_new(op, new)
}

const SHAPE_ERROR: &str = "incompatible_shape_error";

/// An equality that tolerates incompatible shapes answers them with a scalar. A result of another rank rules that out.
pub(super) fn require_compatible_shapes(_: &mut Rewriter, op: Op) -> Applied {
    let is_tolerant = op.attr(SHAPE_ERROR).and_then(Attr::as_bool) == Some(false);
    let rank = op.result(0).ty().rank()?;
    if !is_tolerant || (rank == 0 && op.operand_types().any(|ty| ty.rank() != Some(0))) {
        return None;
    }
    op.set_attr(SHAPE_ERROR, true);
    Some(())
}

pub(super) fn maximum_to_relu<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let x = beside_constant(op, 0.0)?;
    let lacks_kernel = || x.dtype() == DType::I32 && op.device().is_some_and(|device| device.contains("GPU"));
    let applies = takes(Kind::Relu, x) && !lacks_kernel();
    if applies { r.replace_as(op, Kind::Relu, [x]) } else { None }
}

pub(super) fn relu_to_relu6<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let x = beside_constant(op.operand(0).def_of(Kind::Minimum)?, 6.0)?;
    if takes(Kind::Relu6, x) { r.replace_as(op, Kind::Relu6, [x]) } else { None }
}

/// A scalar is true unless it is zero or empty, and any other tensor unless it has no elements.
pub(super) fn expand_to_bool<'s>(r: &mut Rewriter<'s>, op: Op<'s>) -> Applied {
    let (input, ty) = (op.operand(0), op.operand(0).ty());
    let shape = ty.shape()?;
    if !shape.is_empty() {
        let is_empty = shape.contains(&0);
        if !is_empty && ty.static_shape().is_none() {
            return None;
        }
        let answer = r.constant(op, &Tensor::from_ints(op.cx(), DType::Bool, &[], &[i64::from(!is_empty)]));
        return r.replace(op, [answer]);
    }
    let zero = match ty.dtype() {
        DType::Bool => return r.replace(op, [input]),
        DType::String => Attr::dense_strings(ty, &[""])?,
        _ => filled(ty, 0)?.to_attr(),
    };
    let zero = r.build(Builder::before(op).op(Kind::Const).attr("value", zero).result(ty)).result(0);
    let differs = placed_like(op, Kind::NotEqual).operands([input, zero]).attr(SHAPE_ERROR, true);
    r.replace_with_new(op, differs.results(op.result_types()))
}
