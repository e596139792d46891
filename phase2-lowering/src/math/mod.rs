//! Numerical methods that XLA has no primitive for, written in its primitives. They know nothing of TensorFlow.

pub mod bessel;
pub mod error_function;
pub mod gamma;
pub mod incomplete;
mod polynomial;
pub mod trigonometry;

use hlo::{Element, Value};

/// Computes in at least 32 bits, where rounding after every step in a narrower float would add up.
pub trait Precise<'a>: Sized {
    fn widened(self) -> Self;
    fn precisely(self, compute: impl FnOnce(Self) -> Value<'a>) -> Value<'a>;
}

impl<'a> Precise<'a> for Value<'a> {
    fn widened(self) -> Self {
        if self.element().is_float() && self.element().bits() < 32 { self.convert(Element::F32) } else { self }
    }

    fn precisely(self, compute: impl FnOnce(Self) -> Self) -> Self {
        compute(self.widened()).convert(self.element())
    }
}

impl<'a, const N: usize> Precise<'a> for [Value<'a>; N] {
    fn widened(self) -> Self {
        self.map(Value::widened)
    }

    fn precisely(self, compute: impl FnOnce(Self) -> Value<'a>) -> Value<'a> {
        compute(self.widened()).convert(self[0].element())
    }
}

pub fn is_infinite(x: Value) -> Value {
    x.abs().eq(f64::INFINITY)
}

/// `magnitude`, negated where `sign` is negative.
pub fn with_sign_of<'a>(magnitude: Value<'a>, sign: Value<'a>) -> Value<'a> {
    magnitude.unless(sign.lt(0), -magnitude)
}

/// The values in the shape that they broadcast to.
pub fn broadcast_all<const N: usize>(values: [Value; N]) -> [Value; N] {
    let together = values.into_iter().reduce(|all, value| all + value);
    values.map(|value| value.broadcast_to(together.unwrap_or(value).dims()))
}
