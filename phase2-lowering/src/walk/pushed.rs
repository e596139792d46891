//! What is known of all the elements of a list that has only been pushed and popped.
//!
//! The gradient of a loop pushes shapes and counts in the forward loop and pops them in the backward one, where they
//! must be constants again.

use super::Walk;
use super::intervals::{Interval, is_integer_scalar, known_integer};
use hlo::{Dim, Element, Literal, Value};
use tf_dialect::limits::RANK;

/// A constant is looked for only if that is cheap.
const MAX_ELEMENTS: usize = 1 << 12;

#[derive(Clone, Copy)]
pub enum Pushed<'a> {
    Nothing,
    Integers(Interval),
    /// Always this constant, a shape or a predicate. The value may belong to another region.
    Constant(Value<'a>),
    /// Always this shape or size, which has symbols. The value may belong to another region.
    Symbolic(Value<'a>),
    Anything,
}

fn literal(value: Value) -> Option<Literal> {
    value.evaluate(MAX_ELEMENTS).ok()
}

fn symbolic_sizes(value: Value) -> Option<Vec<Dim>> {
    let is_symbolic = |sizes: &Vec<Dim>| {
        sizes.iter().any(|size| !size.is_static()) && !sizes.iter().any(|size| size.depends_on_data())
    };
    value.known_sizes().filter(is_symbolic)
}

impl<'a> Pushed<'a> {
    pub fn of(walk: &Walk<'a>, value: Value<'a>) -> Self {
        let is_discrete = value.element().is_integer() || value.element() == Element::Pred;
        if walk.b.has_open_sizes() && symbolic_sizes(value).is_some() {
            Self::Symbolic(value)
        } else if is_integer_scalar(value) {
            Self::Integers(
                known_integer(value).map_or_else(|| walk.interval(value), |known| Interval::new(known, known)),
            )
        } else if is_discrete && value.size().known_le(2 * RANK as i64) && literal(value).is_some() {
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
            Self::Symbolic(value) => {
                Some(element.builder().sizes(value.element(), &value.known_sizes()?).reshape(value.dims()))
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
            (Self::Symbolic(a), Self::Symbolic(b)) => a.known_sizes() == b.known_sizes(),
            (Self::Constant(a), Self::Constant(b)) => a.id() == b.id() || elements(a) == elements(b),
            _ => false,
        }
    }
}
