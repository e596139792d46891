//! What is known of all the elements of a list that has only been pushed and popped.
//!
//! The gradient of a loop pushes shapes and counts in the forward loop and pops them in the backward one, where they
//! must be constants again.

use super::Walk;
use super::intervals::{Interval, is_integer_scalar, known_integer};
use hlo::{Element, Literal, Value};
use tf_dialect::limits::RANK;

/// A constant is looked for only if that is cheap.
const MAX_ELEMENTS: usize = 1 << 12;

#[derive(Clone, Copy)]
pub enum Pushed<'a> {
    Nothing,
    Integers(Interval),
    /// Always this constant, a shape or a predicate. The value may belong to another region.
    Constant(Value<'a>),
    Anything,
}

fn literal(value: Value) -> Option<Literal> {
    value.evaluate(MAX_ELEMENTS).ok()
}

impl<'a> Pushed<'a> {
    pub fn of(walk: &Walk<'a>, value: Value<'a>) -> Self {
        let is_discrete = value.element().is_integer() || value.element() == Element::Pred;
        if is_integer_scalar(value) {
            Self::Integers(
                known_integer(value).map_or_else(|| walk.interval(value), |known| Interval::new(known, known)),
            )
        } else if is_discrete && value.size() <= 2 * RANK as i64 && literal(value).is_some() {
            Self::Constant(value)
        } else {
            Self::Anything
        }
    }

    /// What holds for the elements of both.
    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, either) | (either, Self::Nothing) => either,
            (Self::Integers(a), Self::Integers(b)) => Self::Integers(a.union(b)),
            _ if self == other => self,
            _ => Self::Anything,
        }
    }

    /// An element that was `read` from the list, with what is known of it.
    pub fn recall(self, walk: &Walk<'a>, read: Value<'a>) -> Value<'a> {
        if let Self::Integers(interval) = self {
            walk.assume(read, interval);
        }
        self.constant_like(read).unwrap_or(read)
    }

    /// The one value of all the elements, made in the current region.
    pub fn constant_like(self, element: Value<'a>) -> Option<Value<'a>> {
        match self {
            Self::Integers(Interval { least, most }) if least == most => {
                Some(element.scalar_like(hlo::Scalar::Int(least)))
            }
            Self::Constant(value) => Some(element.builder().constant(&literal(value)?)),
            _ => None,
        }
    }
}

impl PartialEq for Pushed<'_> {
    fn eq(&self, other: &Self) -> bool {
        let elements = |value| literal(value).map(|known| known.ints());
        match (*self, *other) {
            (Self::Nothing, Self::Nothing) | (Self::Anything, Self::Anything) => true,
            (Self::Integers(a), Self::Integers(b)) => a == b,
            (Self::Constant(a), Self::Constant(b)) => a.id() == b.id() || elements(a) == elements(b),
            _ => false,
        }
    }
}
