//! Elementwise instructions. Operands broadcast as in NumPy, and plain numbers take the other operand's type.

use super::{Value, check_same_element};
use crate::error::ensure;
use crate::vhlo::Version;
use crate::{Binary, Dim, Dims, Direction, Element, Op, Order, Result, Scalar, Unary};
use std::ops;

/// A value, or a number to be used as one.
pub trait Operand<'b>: Copy {
    /// This as a value. A number takes the element type and the sizes of `other`.
    fn beside(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn beside(self, _: Value<'b>) -> Value<'b> {
        self
    }
}

macro_rules! number_operands {
    ($($number:ty),*) => {$(
        impl<'b> Operand<'b> for $number {
            fn beside(self, other: Value<'b>) -> Value<'b> {
                other.full_like(self)
            }
        }
    )*};
}
number_operands!(i64, f64, Scalar);

impl<'b> Operand<'b> for Dim {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        match self.number() {
            Some(number) => other.full_like(number),
            None => other.b.size(other.element(), self).broadcast_to(other.dims()),
        }
    }
}

/// The dimensions that all the values broadcast to.
fn common_dims(values: &[Value]) -> Result<Dims> {
    let rank = values.iter().map(|value| value.rank()).max().unwrap_or(0);
    let mut dims = Dims::from_elem(Dim::ONE, rank);
    for value in values {
        for (dim, &own) in dims.iter_mut().rev().zip(value.dims().iter().rev()) {
            let common = dim.broadcast(own);
            let shapes = || itertools::join(values.iter().map(|value| value.shape()), " and ");
            ensure!(common.is_some(), "the shapes of {} do not broadcast together", shapes());
            *dim = common.unwrap_or(own);
        }
    }
    Ok(dims)
}

macro_rules! unary_methods {
    ($($method:ident $op:ident),* $(,)?) => {$(
        #[doc = concat!("Applies [`Unary::", stringify!($op), "`] to each element.")]
        pub fn $method(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
}

macro_rules! binary_methods {
    ($through:ident $kind:ident: $($method:ident $op:ident),* $(,)?) => {$(
        #[doc = concat!("Applies [`", stringify!($kind), "::", stringify!($op), "`] to each pair of elements.")]
        pub fn $method(self, other: impl Operand<'b>) -> Self {
            self.$through($kind::$op, other.beside(self))
        }
    )*};
}

impl<'b> Value<'b> {
    unary_methods!(
        abs Abs, ceil Ceil, cos Cos, leading_zeros CountLeadingZeros, exp Exp, expm1 Expm1, floor Floor, imag Imag,
        is_finite IsFinite, log Log, log1p Log1p, logistic Logistic, count_ones PopulationCount, real Real,
        round_away RoundAway, round_even RoundEven, rsqrt Rsqrt, sign Sign, sin Sin, sqrt Sqrt, tan Tan, tanh Tanh,
    );
    binary_methods!(binary Binary: atan2 Atan2, complex Complex, pow Pow, shift_right_arithmetic ShiftRightArithmetic);
    binary_methods!(extreme Binary: max Max, min Min);
    binary_methods!(compare Direction: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    /// Applies `op` to each element. Where it is trivial for the type, as `Real` of a float is, nothing is emitted.
    pub fn unary(self, op: Unary) -> Self {
        use Unary::*;
        let element = self.element();
        let inexact = element.is_float() || element.is_complex();
        self.b.checked(|| {
            let accepted = match op {
                Real if !element.is_complex() => return Ok(self),
                Imag if !element.is_complex() => return Ok(self.full_like(0)),
                Abs if element.is_unsigned() => return Ok(self),
                Sign if element.is_unsigned() => return Ok(self.min(1)),
                Tan if self.b.version < Version::TANGENT => return Ok(self.unary(Sin) / self.unary(Cos)),
                Abs | Sign | Neg => inexact || element.is_integer(),
                Ceil | Floor | IsFinite | RoundAway | RoundEven => element.is_float(),
                CountLeadingZeros | PopulationCount => element.is_integer(),
                Not => element.is_integer() || element == Element::Pred,
                _ => inexact,
            };
            ensure!(accepted, "`{}` is not defined for {element}", op.stablehlo());
            match op {
                IsFinite => self.b.push(Op::Unary(op), &[self], Element::Pred, self.dims()),
                Abs | Real | Imag => self.b.push(Op::Unary(op), &[self], element.real(), self.dims()),
                _ => self.b.push_interned(Op::Unary(op), &[self], self.shape_id()),
            }
        })
    }

    fn extreme(self, op: Binary, other: Self) -> Self {
        let extreme = self.binary(op, other);
        if self.needs_nan_guard() { extreme.unless(self.is_nan() | other.is_nan(), f64::NAN) } else { extreme }
    }

    pub(super) fn needs_nan_guard(self) -> bool {
        self.b.guards_nan && self.element().is_float()
    }

    /// Applies `op` to each pair of elements, after broadcasting. The element types must agree.
    pub fn binary(self, op: Binary, other: Self) -> Self {
        use Binary::*;
        let element = self.element();
        self.b.checked(|| {
            let [x, y] = self.aligned_with(other)?;
            let accepted = match op {
                Add | Mul | Max | Min => element != Element::Token,
                Sub | Div | Pow => !matches!(element, Element::Pred | Element::Token),
                Rem => element.is_integer() || element.is_float(),
                And | Or | Xor => element.is_integer() || element == Element::Pred,
                ShiftLeft | ShiftRightArithmetic | ShiftRightLogical => element.is_integer(),
                Atan2 => element.is_float() || element.is_complex(),
                Complex => matches!(element, Element::F32 | Element::F64),
            };
            ensure!(accepted, "`{}` is not defined for {element}", op.stablehlo());
            match (op, element) {
                (Complex, _) => self.b.push(Op::Binary(op), &[x, y], element.complex(), x.dims()),
                // HLO has no arithmetic on booleans.
                (Add | Max, Element::Pred) => Ok(x | y),
                (Mul | Min, Element::Pred) => Ok(x & y),
                _ => self.b.push_interned(Op::Binary(op), &[x, y], x.shape_id()),
            }
        })
    }

    fn aligned_with(self, other: Self) -> Result<[Self; 2]> {
        if self.shape_id() == other.shape_id() {
            return Ok([self, other]);
        }
        check_same_element(self, other)?;
        let dims = common_dims(&[self, other])?;
        Ok([self.broadcast_to(&dims), other.broadcast_to(&dims)])
    }

    /// Compares in [`Order::Partial`], and gives booleans.
    pub fn compare(self, direction: Direction, other: Self) -> Self {
        self.compare_in(Order::Partial, direction, other)
    }

    /// Compares with a choice of how NaNs and signed zeros are ordered.
    pub fn compare_in(self, order: Order, direction: Direction, other: Self) -> Self {
        self.b.checked(|| {
            let [x, y] = self.aligned_with(other)?;
            let ordered = !x.element().is_complex() || matches!(direction, Direction::Eq | Direction::Ne);
            ensure!(ordered && x.element() != Element::Token, "{} has no order", x.element());
            let order = if x.element().is_float() { order } else { Order::Partial };
            self.b.push(Op::Compare(direction, order), &[x, y], Element::Pred, x.dims())
        })
    }

    /// `then` where this holds, `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Operand<'b>) -> Self {
        let otherwise = otherwise.beside(then);
        self.b.checked(|| {
            ensure!(self.element() == Element::Pred, "a condition must be boolean, not {}", self.shape());
            check_same_element(then, otherwise)?;
            let dims = common_dims(&[self, then, otherwise])?;
            let operands = [self, then, otherwise].map(|value| value.broadcast_to(&dims));
            self.b.push_interned(Op::Select, &operands, operands[1].shape_id())
        })
    }

    /// This value, but `replacement` where `condition` holds.
    pub fn unless(self, condition: Self, replacement: impl Operand<'b>) -> Self {
        condition.select(replacement.beside(self), self)
    }

    /// Brings each element within the bounds. Where they cross, `high` wins.
    pub fn clamp(self, low: impl Operand<'b>, high: impl Operand<'b>) -> Self {
        self.max(low).min(high)
    }

    /// Each element times itself; a complex number is not conjugated.
    pub fn square(self) -> Self {
        self * self
    }

    /// Booleans that hold where an element differs from itself.
    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// The complex conjugate; a real value is its own.
    pub fn conj(self) -> Self {
        if self.element().is_complex() { self.real().complex(-self.imag()) } else { self }
    }

    /// Applies a real function to each part of a complex value, or to a real value.
    pub fn real_and_imag(self, apply: impl Fn(Self) -> Self) -> Self {
        if self.element().is_complex() { apply(self.real()).complex(apply(self.imag())) } else { apply(self) }
    }

    /// The same numbers in another element type.
    pub fn convert(self, element: Element) -> Self {
        let from = self.element();
        self.b.checked(|| match element {
            _ if element == from => Ok(self),
            Element::Pred => Ok(self.ne(0)),
            _ if from.is_complex() && !element.is_complex() => Ok(self.real().convert(element)),
            _ if element.is_complex() && !from.is_complex() => Ok(self.convert(element.real()).complex(0)),
            _ => {
                ensure!(from != Element::Token && element != Element::Token, "a token holds no numbers");
                match self.constant_data() {
                    Some(data) if data.len() == from.bytes() && from.has_scalars() && element.has_scalars() => {
                        Ok(self.b.full(element, self.dims(), from.decode(&data)))
                    }
                    _ => self.b.push(Op::Convert, &[self], element, self.dims()),
                }
            }
        })
    }

    /// Reinterprets the bits. A narrower type adds a last axis, and a wider one consumes it.
    pub fn bitcast(self, element: Element) -> Self {
        let from = self.element();
        self.b.checked(|| {
            if element == from {
                return Ok(self);
            }
            let is_plain = |element: Element| element.is_integer() || element.is_float();
            ensure!(is_plain(from) && is_plain(element), "cannot reinterpret {from} as {element}");
            let mut dims = self.shape().dims.clone();
            if element.bits() < from.bits() {
                dims.push(i64::from(from.bits() / element.bits()).into());
            } else if element.bits() > from.bits() {
                let parts = i64::from(element.bits() / from.bits());
                ensure!(
                    dims.pop().is_some_and(|last| !last.depends_on_data() && self.b.equal(last, parts)),
                    "to become {element}, {} must end in size {parts}",
                    self.shape()
                );
            }
            if element.bits() != from.bits() && !self.stored().is_static() {
                return Ok(self.bitcast(from.unsigned()).regrouped(element.unsigned()).bitcast(element));
            }
            self.b.push(Op::Bitcast, &[self], element, &dims)
        })
    }

    /// A bitcast between unsigned types of different widths, in shifts, since shape refinement knows no such bitcast.
    fn regrouped(self, element: Element) -> Self {
        let from = self.element();
        let (wide, narrow) = if from.bits() > element.bits() { (from, element) } else { (element, from) };
        let shifts = self.b.iota(wide, &[i64::from(wide.bits() / narrow.bits())], 0) * i64::from(narrow.bits());
        if from == wide {
            (self.expand(&[self.rank()]) >> shifts).convert(narrow)
        } else {
            (self.convert(wide) << shifts).reduce(Binary::Or, &[self.rank() - 1])
        }
    }

    /// Rounds as if to a narrower float, and keeps the element type.
    pub fn reduce_precision(self, exponent_bits: i32, mantissa_bits: i32) -> Self {
        self.b.checked(|| {
            ensure!(self.element().is_float(), "only floats have a precision, not {}", self.shape());
            ensure!(exponent_bits >= 1 && mantissa_bits >= 0, "too few exponent or mantissa bits");
            self.b.push_interned(Op::ReducePrecision { exponent_bits, mantissa_bits }, &[self], self.shape_id())
        })
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> ops::$trait<T> for Value<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other.beside(self))
            }
        }
        operators!(@reflected $trait $method i64 f64 Dim);
    )*};
    (@reflected $trait:ident $method:ident $($number:ty)*) => {$(
        impl<'b> ops::$trait<Value<'b>> for $number {
            type Output = Value<'b>;

            fn $method(self, other: Value<'b>) -> Value<'b> {
                ops::$trait::$method(self.beside(other), other)
            }
        }
    )*};
}

// `>>` shifts zeros in, whatever the sign.
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And, BitOr bitor Or,
    BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRightLogical);

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
