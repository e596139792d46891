//! The size of an axis: a number, or an expression over symbols and over integers that are known only at run time.
//!
//! A [`Dim`] is one word. A number is held in it, and arithmetic on numbers touches nothing else. Any other size is the
//! index of an expression in normal form (`table`), so two sizes are `==` exactly if they are *known* to be equal. Sizes
//! have no order: ask [`Dim::known_le`], or have [`Builder::at_most`](crate::Builder::at_most) assert what is not known.

mod algebra;
mod bounds;
mod formula;
mod sample;
pub(crate) mod table;

pub use formula::Formula;

use crate::{Error, Result};
use itertools::Itertools;
pub(crate) use sample::Sample;
use std::borrow::Cow;
use std::{fmt, iter, ops};
use table::Expression;

/// The words below this stand for expressions. Arithmetic on numbers saturates here.
const LEAST_NUMBER: i64 = i64::MIN + (1 << 32);

/// A size, or any integer that a size is computed from. Unless it is a number, it means something only while a
/// [`Builder`](crate::Builder) lives on this thread.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Dim(i64);

/// A size of a parameter that is any number from 1 up, or from 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// Tells it from the program's other symbols.
    pub index: usize,
    /// What the user calls it, and what expressions print.
    pub name: String,
    /// For messages: where the size comes from, and how to give it a number.
    pub source: String,
    /// The flag that gives it a number, if there is one.
    pub remedy: Option<String>,
    /// The least that it can be.
    pub least: i64,
}

/// A [`Dim`], or a number to be used as one.
pub trait Size: Copy {
    /// This size as a [`Dim`].
    fn dim(self) -> Dim;
    /// The same for a list, which is not copied if it holds [`Dim`]s already.
    fn dims(sizes: &[Self]) -> Cow<'_, [Dim]>;
}

impl Size for Dim {
    #[inline]
    fn dim(self) -> Dim {
        self
    }

    fn dims(sizes: &[Self]) -> Cow<'_, [Dim]> {
        Cow::Borrowed(sizes)
    }
}

impl Size for i64 {
    #[inline]
    fn dim(self) -> Dim {
        Dim(Ord::max(self, LEAST_NUMBER))
    }

    fn dims(sizes: &[Self]) -> Cow<'_, [Dim]> {
        sizes.iter().map(|size| size.dim()).collect()
    }
}

/// An array of [`Dim`]s, from any mixture of them and numbers.
#[macro_export]
macro_rules! dims {
    ($($size:expr),* $(,)?) => { [$($crate::Size::dim($size)),*] };
}

impl Dim {
    /// The size of an empty axis.
    pub const ZERO: Self = Self(0);
    /// The size that broadcasts.
    pub const ONE: Self = Self(1);

    /// The size, if it is a number.
    #[inline]
    pub fn number(self) -> Option<i64> {
        if self.is_static() { Some(self.0) } else { None }
    }

    /// Whether the size is a number.
    #[inline]
    pub fn is_static(self) -> bool {
        self.0 >= LEAST_NUMBER
    }

    /// The number, for what cannot do without one.
    pub fn as_static(self) -> Result<i64> {
        self.number().ok_or(Error::NeedsNumber(self))
    }

    /// [`as_static`](Self::as_static) for each.
    pub fn all_static(dims: &[Self]) -> Result<Vec<i64>> {
        dims.iter().map(|dim| dim.as_static()).collect()
    }

    /// Whether the size is known only at run time, even once each symbol has a number.
    #[inline]
    pub fn depends_on_data(self) -> bool {
        !self.is_static() && table::entry(self).depends_on_data
    }

    /// The symbol that this is, if it is no more than one.
    pub fn as_symbol(self) -> Option<Symbol> {
        match &table::lookup(self)?.expression {
            Expression::Symbol(symbol) => Some(symbol.clone()),
            _ => None,
        }
    }

    /// Whether this is a symbol, or the size that several symbols broadcast to.
    pub fn is_made_of_plain_symbols(self) -> bool {
        table::lookup(self).is_some_and(|entry| match &entry.expression {
            Expression::Common(parts) => parts.iter().all(|part| part.as_symbol().is_some()),
            other => matches!(other, Expression::Symbol(_)),
        })
    }

    /// The symbols that the size is computed from, in order.
    pub fn symbols(self) -> Vec<Symbol> {
        self.leaves().into_iter().filter_map(Self::as_symbol).sorted_by_key(|symbol| symbol.index).collect()
    }

    /// Whether the size is printed in full. A longer expression would tell a reader nothing.
    pub(crate) fn is_short(self) -> bool {
        const LONGEST: usize = 24;
        table::lookup(self).is_none_or(|entry| entry.weight <= LONGEST)
    }

    /// The distinct symbols and run-time integers in the expression.
    pub(crate) fn leaves(self) -> Vec<Self> {
        let (mut pending, mut seen, mut leaves) = (vec![self], rustc_hash::FxHashSet::default(), vec![]);
        while let Some(dim) = pending.pop() {
            let Some(entry) = table::lookup(dim) else { continue };
            if !seen.insert(dim) {
                continue;
            }
            let operands = entry.expression.operands();
            if operands.is_empty() {
                leaves.push(dim);
            }
            pending.extend(operands);
        }
        leaves
    }

    /// The smaller size: an expression, if it is not known which that is.
    #[inline]
    pub fn min(self, other: impl Size) -> Self {
        self.combine(other.dim(), Ord::min, algebra::min)
    }

    /// The larger size: an expression, if it is not known which that is.
    #[inline]
    pub fn max(self, other: impl Size) -> Self {
        self.combine(other.dim(), Ord::max, algebra::max)
    }

    /// Brings the size within the bounds. Where they cross, `high` wins.
    pub fn clamp(self, low: impl Size, high: impl Size) -> Self {
        self.max(low).min(high)
    }

    /// Divides by a positive size, rounding up.
    pub fn div_ceil(self, divisor: impl Size) -> Self {
        (self - 1) / divisor + 1
    }

    /// The size that two sizes broadcast to; `None` if they cannot.
    pub fn broadcast(self, other: Self) -> Option<Self> {
        if self == other || other == 1 {
            Some(self)
        } else if self == 1 {
            Some(other)
        } else if self.is_static() && other.is_static() {
            None
        } else {
            Some(algebra::common(self, other))
        }
    }

    /// Whether this is at most `other`, whatever the symbols and the data are.
    #[inline]
    pub fn known_le(self, other: impl Size) -> bool {
        let other = other.dim();
        if self.is_static() && other.is_static() { self.0 <= other.0 } else { bounds::is_never_negative(other - self) }
    }

    /// Whether this is at least `other`, whatever the symbols and the data are.
    pub fn known_ge(self, other: impl Size) -> bool {
        other.dim().known_le(self)
    }

    /// Whether the sizes differ, whatever the symbols and the data are.
    pub fn known_ne(self, other: impl Size) -> bool {
        let difference = self - other;
        difference.known_ge(1) || difference.known_le(-1)
    }

    /// The room that an axis of this size is stored in: the size itself, or if that depends on data the most that it
    /// can be. `None` if nothing bounds it.
    pub fn bound(self) -> Option<Self> {
        if self.depends_on_data() { Some(bounds::upper(self)?.max(0)) } else { Some(self) }
    }

    #[inline]
    fn combine(self, other: Self, numbers: impl FnOnce(i64, i64) -> i64, expressions: fn(Self, Self) -> Self) -> Self {
        if self.is_static() && other.is_static() { numbers(self.0, other.0).dim() } else { expressions(self, other) }
    }

    /// The word itself, by which a size can pass through a constant.
    pub(crate) fn to_bits(self) -> i64 {
        self.0
    }

    pub(crate) fn from_bits(bits: i64) -> Self {
        Self(bits)
    }
}

fn floor_div(dividend: i64, divisor: i64) -> i64 {
    if divisor < 0 { (-dividend).div_euclid(-divisor) } else { dividend.div_euclid(divisor.max(1)) }
}

fn floor_mod(dividend: i64, divisor: i64) -> i64 {
    if divisor < 0 { -(-dividend).rem_euclid(-divisor) } else { dividend.rem_euclid(divisor.max(1)) }
}

macro_rules! operators {
    ($($trait:ident $method:ident $numbers:expr, $expressions:expr;)*) => {$(
        impl<T: Size> ops::$trait<T> for Dim {
            type Output = Self;
            #[inline]
            fn $method(self, other: T) -> Self {
                self.combine(other.dim(), $numbers, $expressions)
            }
        }

        impl ops::$trait<Dim> for i64 {
            type Output = Dim;
            #[inline]
            fn $method(self, other: Dim) -> Dim {
                ops::$trait::$method(self.dim(), other)
            }
        }
    )*};
}

// Division rounds down, and a divisor of 0 counts as 1. A divisor that is not a number must not be negative.
operators! {
    Add add i64::saturating_add, algebra::add;
    Sub sub i64::saturating_sub, algebra::subtract;
    Mul mul i64::saturating_mul, algebra::multiply;
    Div div floor_div, algebra::quotient;
    Rem rem floor_mod, algebra::remainder;
}

impl ops::Neg for Dim {
    type Output = Self;
    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl<T: Size> ops::AddAssign<T> for Dim {
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<T: Size> ops::MulAssign<T> for Dim {
    fn mul_assign(&mut self, other: T) {
        *self = *self * other;
    }
}

impl From<i64> for Dim {
    fn from(number: i64) -> Self {
        number.dim()
    }
}

impl PartialEq<i64> for Dim {
    #[inline]
    fn eq(&self, number: &i64) -> bool {
        *self == number.dim()
    }
}

impl<'d> iter::Sum<&'d Dim> for Dim {
    fn sum<I: Iterator<Item = &'d Dim>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, |sum, &size| sum + size)
    }
}

impl<'d> iter::Product<&'d Dim> for Dim {
    fn product<I: Iterator<Item = &'d Dim>>(sizes: I) -> Self {
        sizes.fold(Self::ONE, |product, &size| product * size)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(entry) = table::lookup(*self) else { return self.0.fmt(f) };
        match &entry.expression {
            Expression::Symbol(symbol) => f.write_str(&symbol.name),
            _ if !self.is_short() => f.write_str("?"),
            Expression::Data { .. } | Expression::Pending(_) => f.write_str("?"),
            Expression::Quotient(a, b) => write!(f, "floordiv({a}, {b})"),
            Expression::Remainder(a, b) => write!(f, "mod({a}, {b})"),
            Expression::Min(a, b) => write!(f, "min({a}, {b})"),
            Expression::Max(a, b) => write!(f, "max({a}, {b})"),
            Expression::Common(parts) => write!(f, "broadcast({})", parts.iter().format(", ")),
            Expression::Sum(terms) => {
                for (position, term) in terms.iter().rev().enumerate() {
                    f.write_str(match (position, term.coefficient < 0) {
                        (0, false) => "",
                        (0, true) => "-",
                        (_, false) => " + ",
                        (_, true) => " - ",
                    })?;
                    let (times, factors) = (term.coefficient.unsigned_abs(), term.factors.iter().format("*"));
                    match times {
                        _ if term.factors.is_empty() => write!(f, "{times}")?,
                        1 => write!(f, "{factors}")?,
                        _ => write!(f, "{times}*{factors}")?,
                    }
                }
                Ok(())
            }
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
