//! Numerical methods that XLA has no primitive for, written in its primitives. They know nothing of TensorFlow.

pub mod bessel;
pub mod blocked_lu;
pub mod cpu_streams;
pub mod distributions;
pub mod error_function;
pub mod factorization;
pub mod gamma;
pub mod generators;
pub mod hankel;
pub mod incomplete;
pub mod indexed;
pub mod integrals;
pub mod jacobi;
pub mod open_fourier;
mod polynomial;
pub mod ranking;
pub mod rounding;
pub mod suppression;
pub mod trigonometry;

use hlo::{Binary, Dim, Direction, Dot, Element, Precision, Value};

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

/// Multiplies an axis of `x` with the rows of a matrix, at full precision. The matrix's columns become the last axis.
pub fn times_matrix<'a>(x: Value<'a>, axis: usize, matrix: Value<'a>) -> Value<'a> {
    let precision = [Precision::Highest; 2];
    x.dot(matrix, Dot { batch: Default::default(), contracting: [vec![axis], vec![0]], precision }, x.element())
}

/// A counted loop, written out if it is short, so that XLA fuses its steps.
pub fn repeat<'a, const N: usize>(
    count: Dim,
    start: [Value<'a>; N],
    step: impl Fn(Value<'a>, [Value<'a>; N]) -> [Value<'a>; N],
) -> [Value<'a>; N] {
    const MOST_UNROLLED: i64 = 25;
    let b = start[0].builder();
    match count.number() {
        Some(count @ ..=MOST_UNROLLED) => (0..count).fold(start, |state, i| step(b.scalar(Element::S32, i), state)),
        _ => b.for_loop(count, start, step),
    }
}

/// The first position of the maximum or minimum along an axis. NaN counts as the worst value.
pub fn first_extreme(x: Value, axis: usize, extreme: Binary) -> Value {
    let (b, element) = (x.builder(), x.element());
    let worst = x.scalar_like(extreme.identity(element));
    let x = if element.is_float() { x.unless(x.is_nan(), worst) } else { x };
    let index = if x.dim(axis).known_ge(1 << 31) { Element::S64 } else { Element::S32 };
    let better = if extreme == Binary::Max { Direction::Gt } else { Direction::Lt };
    let reducer = b.computation(&[element, index, element, index], |p| {
        let keeps = p[0].compare(better, p[2]) | p[0].eq(p[2]) & p[1].lt(p[3]);
        vec![keeps.select(p[0], p[2]), keeps.select(p[1], p[3])]
    });
    b.reduce(&[x, b.iota(index, x.dims(), axis)], &[worst, b.scalar(index, index.highest())], &[axis], reducer)[1]
}
