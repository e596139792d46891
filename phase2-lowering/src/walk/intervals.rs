//! The least and the greatest value that an integer scalar can have. They bound the lists that grow to a position.

use super::Walk;
use hlo::{Binary, Definition, Dim, Element, Value};

/// How many instructions back from a value its bounds are looked for.
const MAX_DEPTH: usize = 6;
/// A bound is evaluated only if that is cheap.
const MAX_ELEMENTS: usize = 1 << 12;
/// A bound past this says no more than the type does, and no list is given that much room.
pub const MAX_BOUND: i64 = 1 << 24;

/// Includes both ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Interval {
    pub least: i128,
    pub most: i128,
}

impl Interval {
    pub fn new(least: impl Into<i128>, most: impl Into<i128>) -> Self {
        Self { least: least.into(), most: most.into() }
    }

    /// The values of a length that is at most `most`.
    pub fn up_to(most: Dim) -> Self {
        Self::new(0, most.number().unwrap_or(i32::MAX.into()))
    }

    /// All values of an integer type.
    pub fn of_type(element: Element) -> Self {
        Self::new(element.lowest().int(), element.highest().int())
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.least.min(other.least), self.most.max(other.most))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.least + other.least, self.most + other.most)
    }

    pub fn negated(self) -> Self {
        Self::new(-self.most, -self.least)
    }

    pub fn times(self, factor: i128) -> Self {
        let (a, b) = (self.least.saturating_mul(factor), self.most.saturating_mul(factor));
        Self::new(a.min(b), a.max(b))
    }

    /// Whether the type holds all the values, so that none has wrapped around.
    pub fn fits(self, element: Element) -> bool {
        let all = Self::of_type(element);
        all.union(self) == all
    }

    /// The greatest value as a size, if it is small enough for one.
    pub fn as_bound(self) -> Option<i64> {
        i64::try_from(self.most.max(0)).ok().filter(|&most| most <= MAX_BOUND)
    }
}

pub fn is_integer_scalar(value: Value) -> bool {
    value.rank() == 0 && value.element().is_integer()
}

/// The value of an integer scalar, if it is constant.
pub fn known_integer(value: Value) -> Option<i128> {
    Some(value.evaluate(MAX_ELEMENTS).ok()?.get(0).int())
}

impl<'a> Walk<'a> {
    /// Notes what the instructions do not show, as for a loop's counter.
    pub fn assume(&self, value: Value<'a>, interval: Interval) {
        self.intervals.borrow_mut().insert(value.id(), interval);
    }

    /// The bounds of an integer scalar.
    pub fn interval(&self, value: Value<'a>) -> Interval {
        self.interval_within(value, MAX_DEPTH)
    }

    /// The greatest value of a length or a position, if it is small enough to make room for.
    pub fn bound(&self, value: Value<'a>) -> Option<Dim> {
        self.needs_bounds.set(true);
        match self.interval(value).as_bound() {
            Some(most) => Some(most.into()),
            None => self.bounded(value.as_sizes()?[0])?.bound().filter(|most| !most.known_ge(MAX_BOUND + 1)),
        }
    }

    fn interval_within(&self, value: Value<'a>, depth: usize) -> Interval {
        if !is_integer_scalar(value) {
            return Interval::new(i64::MIN, u64::MAX);
        }
        if let Some(&assumed) = self.intervals.borrow().get(&value.id()) {
            return assumed;
        }
        if let Some(known) = known_integer(value) {
            return Interval::new(known, known);
        }
        let all = Interval::of_type(value.element());
        let of = |operand| self.interval_within(operand, depth - 1);
        let found = match value.definition() {
            _ if depth == 0 => all,
            Definition::Convert(x) => of(x),
            Definition::Binary(binary, x, y) => {
                let (x, y) = (of(x), of(y));
                match binary {
                    Binary::Add => x.plus(y),
                    Binary::Sub => x.plus(y.negated()),
                    Binary::Mul => x.times(y.least).union(x.times(y.most)),
                    Binary::Min => Interval::new(x.least.min(y.least), x.most.min(y.most)),
                    Binary::Max => Interval::new(x.least.max(y.least), x.most.max(y.most)),
                    _ => all,
                }
            }
            _ => all,
        };
        if found.fits(value.element()) { found } else { all }
    }
}
