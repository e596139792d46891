//! Ops that compute with shapes, whose results follow from types.

use phase2_lowering::Want;
use tf_dialect::prelude::*;

use super::{Constants, Fact, Folded, remembered};

pub(super) fn fold<'s>(op: Op<'s>, kind: Kind, constants: Constants<'_, 's>) -> Option<Folded<'s>> {
    let input = || op.operand(0).ty();
    let result = || op.result(0).ty();
    let scalar = |number: i64| if result().rank() == Some(0) { integers(result(), &[], &[number]) } else { None };
    match kind {
        Kind::Shape => vector(result(), input().static_shape()?),
        Kind::VariableShape | Kind::TensorListElementShape => vector(result(), input().subtype()?.static_shape()?),
        Kind::Rank => scalar(input().rank()? as i64),
        Kind::Size => scalar(input().num_elements()?),
        Kind::StridedSlice => {
            let shape = op.operand(0).def_of(Kind::Shape)?.operand(0).ty().shape()?;
            return sliced(op, shape, constants).map(Folded::Constant);
        }
        Kind::Pack => return repacked_shape(op, constants).map(Folded::Value),
        _ => None,
    }
    .map(Folded::from)
}

/// A constant of the element type of `like`, if the numbers fit it.
fn integers<'s>(like: Type<'s>, shape: &[i64], numbers: &[i64]) -> Option<Tensor<'s>> {
    let fits = |&number: &i64| like.dtype() == DType::I64 || i32::try_from(number).is_ok();
    let valid = matches!(like.dtype(), DType::I32 | DType::I64) && numbers.iter().all(fits);
    valid.then(|| Tensor::from_ints(like.cx(), like.dtype(), shape, numbers))
}

pub(crate) fn vector<'s>(like: Type<'s>, numbers: &[i64]) -> Option<Tensor<'s>> {
    integers(like, &[numbers.len() as i64], numbers)
}

/// What a StridedSlice picks from a vector of sizes, if none of those is unknown.
fn sliced<'s>(op: Op<'s>, sizes: &[i64], constants: Constants<'_, 's>) -> Option<Attr<'s>> {
    let mut operands = Few::from_elem(Fact::of_shape(op.operand(0).ty(), sizes)?, 1);
    for bound in op.operands().skip(1) {
        operands.push(constants(bound).and_then(Fact::of_constant).unwrap_or(Fact::Type(bound.ty())));
    }
    remembered(op, &operands, Want::Values)?.first()?.constant()
}

/// `Shape(x)`, for a Pack of `Shape(x)[0]` and of the other sizes of `x`, which are static.
fn repacked_shape<'s>(op: Op<'s>, constants: Constants<'_, 's>) -> Option<Value<'s>> {
    let slice = op.operand(0).def_of(Kind::StridedSlice)?;
    let shape = slice.operand(0);
    let sizes = shape.def_of(Kind::Shape)?.operand(0).ty().shape().filter(|sizes| sizes.len() > 1)?;
    let others = op.operands().skip(1).map(|value| constants(value)?.as_tensor()?.only_int().filter(|&size| size >= 0));
    if shape.ty() != op.result(0).ty() || !others.eq(sizes[1..].iter().copied().map(Some)) {
        return None;
    }
    let positions: Few<i64> = (0..sizes.len() as i64).collect();
    let picked = sliced(slice, &positions, constants)?.as_tensor()?;
    (picked.shape().is_empty() && picked.only_int() == Some(0)).then_some(shape)
}
