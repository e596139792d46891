//! Arithmetic on sizes, shapes and types that are only partly known.

use tf_dialect::prelude::*;
use tf_dialect::semantics;

/// The sizes of a ranked tensor, with [`DYNAMIC`] for those that are not known.
pub(crate) type Dims = Few<i64>;

/// `None` if not even the rank is known.
pub(super) type Shape = Option<Dims>;

/// A position from an axis that may count from the end.
pub(super) fn axis_index(axis: i64, rank: usize) -> Option<usize> {
    semantics::axis(axis, rank).ok()
}

pub(super) fn unknown_dims(rank: usize) -> Dims {
    Dims::from_elem(DYNAMIC, rank)
}

pub(super) fn product(a: i64, b: i64) -> i64 {
    if a < 0 || b < 0 { DYNAMIC } else { a.checked_mul(b).unwrap_or(DYNAMIC) }
}

/// `a / b`, if that is exact.
pub(super) fn quotient(a: i64, b: i64) -> i64 {
    if a >= 0 && b > 0 && a % b == 0 { a / b } else { DYNAMIC }
}

/// `None` if the shapes cannot be broadcast.
pub(crate) fn broadcast_dims(a: &[i64], b: &[i64]) -> Option<Dims> {
    if a == b || b.is_empty() { Some(a.into()) } else { semantics::broadcast(a, b).ok().map(Dims::from_vec) }
}

/// What two descriptions of one shape say together. Where they disagree, the first counts.
pub(super) fn merged(first: Option<&[i64]>, second: Option<&[i64]>) -> Shape {
    match (first, second) {
        (Some(a), Some(b)) if a.len() == b.len() => {
            Some(a.iter().zip(b).map(|(&a, &b)| if a < 0 { b } else { a }).collect())
        }
        _ => first.or(second).map(Dims::from_slice),
    }
}

/// Whether a type leaves anything open.
pub(super) fn can_refine(ty: Type) -> bool {
    let holds_unknown = || ty.subtypes().is_empty() || ty.subtypes().iter().copied().any(can_refine);
    match ty.static_shape() {
        Some(_) => is_handle(ty) && holds_unknown(),
        None => ty.is_tensor(),
    }
}

pub(super) fn is_handle(ty: Type) -> bool {
    matches!(ty.dtype(), DType::Resource | DType::Variant)
}

/// `current`, with what `other` adds of its shape and subtypes. Unlike [`tf_dialect::types::refine`], this never
/// changes the element type, and keeps `current` where the two disagree.
pub(super) fn meet<'s>(current: Type<'s>, other: Type<'s>) -> Type<'s> {
    if current == other || !current.is_tensor() || !other.is_tensor() {
        return current;
    }
    let element = meet_elements(current.element(), other.element());
    // So it is for nearly every value of an imported graph.
    if current.rank().is_none() && element == other.element() {
        return other;
    }
    let shape = merged(current.shape(), other.shape());
    let is_it = |ty: &Type| ty.element() == element && ty.shape() == shape.as_deref();
    [other, current].into_iter().find(is_it).unwrap_or_else(|| Type::tensor(shape.as_deref(), element))
}

fn meet_elements<'s>(current: Type<'s>, other: Type<'s>) -> Type<'s> {
    if current == other || current.dtype() != other.dtype() || current.is_ref() || other.subtypes().is_empty() {
        return current;
    }
    match current.subtypes() {
        [] => other,
        own if own.len() != other.subtypes().len() => current,
        own => {
            let subtypes: Few<Type> = own.iter().zip(other.subtypes()).map(|(&own, &other)| meet(own, other)).collect();
            let at_hand = [other, current].into_iter().find(|ty| ty.subtypes() == &subtypes[..] && !ty.is_ref());
            at_hand.unwrap_or_else(|| tf_dialect::types::handle(current.cx(), current.dtype(), &subtypes))
        }
    }
}
