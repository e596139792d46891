//! Reads sizes that are computed in floats, as in `ceil(n / 512.0)` or a resize by the factor 1.5.
//!
//! Floats hold sums and products of halves, quarters and so on exactly, while the numerators fit their significand.
//! Another quotient is rounded, but under the same limit never as far as an integer, so its floor is still right.

use super::Value;
use crate::{Binary, Dim, Op, Unary};

/// How many instructions back a float is followed.
const DEEPEST: usize = 12;
/// A constant must be a multiple of one over this, and a denominator at most its square.
const FINEST: i64 = 1 << 10;
/// The most elements of what a constant is computed from.
const MOST_COMPUTED_ELEMENTS: usize = 1 << 10;

/// A number that is not negative.
#[derive(Clone, Copy)]
struct Fraction {
    numerator: Dim,
    denominator: i64,
}

impl Fraction {
    fn whole(numerator: Dim) -> Self {
        Self { numerator, denominator: 1 }
    }

    fn of_constant(number: f64) -> Option<Self> {
        let mut denominators = (0..=FINEST.ilog2()).map(|bits| 1_i64 << bits);
        let denominator = denominators.find(|&denominator| (number * denominator as f64).fract() == 0.0)?;
        let numerator = u32::try_from((number * denominator as f64) as i64).ok()?;
        Some(Self { numerator: i64::from(numerator).into(), denominator })
    }

    fn is_exact_as_float(&self) -> bool {
        self.denominator.count_ones() == 1
    }

    fn floor(self) -> Dim {
        self.numerator / self.denominator
    }

    fn combined(self, op: Binary, other: Self) -> Option<Self> {
        let (own, others) = (self.numerator * other.denominator, other.numerator * self.denominator);
        let common = self.denominator * other.denominator;
        let (numerator, denominator) = match op {
            Binary::Add => (own + others, common),
            Binary::Mul => (self.numerator * other.numerator, common),
            Binary::Div => (own, others.number()?),
            _ => return None,
        };
        (1..=FINEST * FINEST).contains(&denominator).then_some(Self { numerator, denominator })
    }
}

impl Value<'_> {
    /// The integer parts of a scalar or a vector of floats. The program asserts the limits within which they are right.
    pub(super) fn truncated_sizes(self) -> Option<Vec<Dim>> {
        let mut limits = vec![];
        let element = |position| Some(self.fraction(position, 0, &mut limits)?.floor());
        let sizes = (0..self.size().number()?).map(element).collect::<Option<_>>()?;
        limits.into_iter().all(|(numerator, most)| self.b.at_most(numerator, most)).then_some(sizes)
    }

    /// One element. Adds each numerator on the way to `limits`, with the most that it may be.
    fn fraction(self, position: i64, depth: usize, limits: &mut Vec<(Dim, i64)>) -> Option<Fraction> {
        if depth > DEEPEST || self.rank() > 1 || !self.is_static() || !self.element().has_scalars() {
            return None;
        }
        if !self.element().is_float() {
            let size = self.known_sizes()?[position as usize];
            return (size.known_ge(0) && !size.depends_on_data()).then_some(Fraction::whole(size));
        }
        if let Ok(literal) = self.evaluate(MOST_COMPUTED_ELEMENTS) {
            return Fraction::of_constant(literal.get(position as usize).float());
        }
        let (op, operands) = self.instruction();
        let mut of = |index: usize, position: i64| operands[index].fraction(position, depth + 1, limits);
        let found = match op {
            Op::Reshape => of(0, position)?,
            Op::Broadcast(_) if operands[0].size() == 1 => of(0, 0)?,
            Op::Convert => of(0, position).filter(Fraction::is_exact_as_float)?,
            Op::Unary(Unary::Floor) => Fraction::whole(of(0, position)?.floor()),
            Op::Unary(Unary::Ceil) => {
                let Fraction { numerator, denominator } = of(0, position)?;
                Fraction::whole(numerator.div_ceil(denominator))
            }
            Op::Binary(op) => {
                let [x, y] = [0, 1].map(|index| of(index, position).filter(Fraction::is_exact_as_float));
                x?.combined(op, y?)?
            }
            Op::Slice(spans) => of(0, spans[0].start + position * spans[0].stride)?,
            Op::Concatenate(_) if operands.iter().all(|part| part.size() == 1) => of(position as usize, 0)?,
            _ => return None,
        };
        // No size comes near the significand of a double.
        if self.element().bits() < 64 {
            limits.push((found.numerator, 2 << self.element().mantissa_bits()));
        }
        Some(found)
    }
}
