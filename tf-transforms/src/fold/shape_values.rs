//! Ops that compute with shapes, whose results follow from types.

use tf_dialect::prelude::*;
use tf_dialect::semantics::broadcast_gradient_axes;

use super::{Folded, Tensors};
use crate::shapes::known::slice_of_vector;

pub(super) fn fold<'s>(op: Op<'s>, tensor: Tensors<'_, 's>) -> Option<Folded<'s>> {
    let input = || op.operand(0).ty();
    let result = || op.result(0).ty();
    let scalar = |number: i64| if result().rank() == Some(0) { integers(result(), &[], &[number]) } else { None };
    match op.kind() {
        Kind::Shape => vector(result(), input().static_shape()?),
        Kind::VariableShape | Kind::TensorListElementShape => vector(result(), input().subtype()?.static_shape()?),
        Kind::Rank => scalar(input().rank()? as i64),
        Kind::Size => scalar(input().num_elements()?),
        Kind::StridedSlice => {
            let shape = op.operand(0).def_of(Kind::Shape)?.operand(0).ty().shape()?;
            let (sizes, is_scalar) = slice_of_vector(op, shape, &|value| tensor(value)?.only_int())?;
            let dims = [sizes.len() as i64];
            if sizes.contains(&DYNAMIC) {
                return None;
            }
            integers(result(), if is_scalar { &[] } else { &dims }, &sizes)
        }
        Kind::Pack => return repacked_shape(op, tensor).map(Folded::Value),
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

/// `Shape(x)`, for a Pack of `Shape(x)[0]` and of the other sizes of `x`, which are static.
fn repacked_shape<'s>(op: Op<'s>, tensor: Tensors<'_, 's>) -> Option<Value<'s>> {
    let slice = op.operand(0).def_of(Kind::StridedSlice)?;
    let shape = slice.operand(0);
    let sizes = shape.def_of(Kind::Shape)?.operand(0).ty().shape()?;
    let positions: Few<usize> = (0..sizes.len()).collect();
    let (picked, is_scalar) = slice_of_vector(slice, &positions, &|value| tensor(value)?.only_int())?;
    let others = op.operands().skip(1).map(|value| tensor(value)?.only_int().filter(|&size| size >= 0));
    let same = is_scalar && picked[..] == [0] && others.eq(sizes[1..].iter().copied().map(Some));
    (same && sizes.len() > 1 && shape.ty() == op.result(0).ty()).then_some(shape)
}

/// The axes over which each operand's gradient is summed.
pub(super) fn broadcast_gradient_args<'s>(op: Op<'s>, tensor: Tensors<'_, 's>) -> Option<Few<Tensor<'s>>> {
    let axes = broadcast_gradient_axes(&tensor(op.operand(0))?.ints()?, &tensor(op.operand(1))?.ints()?).ok()?;
    op.result_types().zip(axes).map(|(ty, axes)| vector(ty, &axes)).collect()
}

/// Where each piece of a concatenation starts.
pub(super) fn concat_offset<'s>(op: Op<'s>, tensor: Tensors<'_, 's>) -> Option<Few<Tensor<'s>>> {
    let shapes: Vec<Vec<i64>> = op.operands().skip(1).map(|shape| tensor(shape)?.ints()).collect::<Option<_>>()?;
    let first = shapes.first()?;
    let axis = crate::shapes::axis_index(tensor(op.operand(0))?.only_int()?, first.len())?;
    let mut offset = vec![0i64; first.len()];
    let next = |(shape, result): (&Vec<i64>, Type<'s>)| {
        let fits = shape.len() == first.len() && (0..first.len()).all(|at| at == axis || shape[at] == first[at]);
        if !fits {
            return None;
        }
        let start = vector(result, &offset)?;
        offset[axis] = offset[axis].checked_add(shape[axis])?;
        Some(start)
    };
    shapes
        .iter()
        .zip(op.result_types())
        .map(next)
        .collect::<Option<Few<_>>>()
        .filter(|all| all.len() == op.num_results())
}
