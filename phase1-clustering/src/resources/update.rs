//! An update of variables as the optimizer formulas see it: their arithmetic makes TensorFlow ops.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use tf_dialect::prelude::*;
use tf_dialect::semantics::optimizers::{Arithmetic, Step};
use tf_transforms::edit::{assign, variable_type};

/// The constants made so far, in each block.
pub type Constants<'s> = RefCell<Map<(Block<'s>, Attr<'s>), Value<'s>>>;

/// One op being rewritten.
pub struct Update<'a, 's> {
    op: Op<'s>,
    b: Builder<'s>,
    /// The element type of the variables.
    dtype: DType,
    constants: &'a Constants<'s>,
}

impl<'a, 's> Update<'a, 's> {
    pub fn new(op: Op<'s>, dtype: DType, constants: &'a Constants<'s>) -> Update<'a, 's> {
        Update { op, b: Builder::before(op), dtype, constants }
    }

    fn term(&'a self, value: Value<'s>) -> Term<'a, 's> {
        Term { update: self, value }
    }

    /// One copy of each constant serves a whole block.
    pub fn scalar(&self, dtype: DType, value: f64) -> Value<'s> {
        let (block, attr) = (self.op.block(), Tensor::from_floats(self.op.cx(), dtype, &[], &[value]).to_attr());
        *self
            .constants
            .borrow_mut()
            .entry((block, attr))
            .or_insert_with(|| Builder::at_start(block).at(self.op.loc()).constant_of(attr))
    }
}

impl<'a, 's> Step for &'a Update<'a, 's> {
    type Tensor = Term<'a, 's>;

    fn operand(&self, index: usize) -> Term<'a, 's> {
        let value = self.op.operand(index);
        let cast = || {
            self.b.op(Kind::Cast).operand(value).result(value.with_dtype(self.dtype)).attr("Truncate", false).value()
        };
        self.term(if value.dtype() == self.dtype { value } else { cast() })
    }

    fn read(&self, index: usize) -> Term<'a, 's> {
        let handle = self.op.operand(index);
        self.term(self.b.simple(Kind::ReadVariableOp, [handle], variable_type(handle, self.dtype)))
    }

    fn write(&self, index: usize, term: Term<'a, 's>) {
        assign(self.b, self.op.operand(index), term.value).build();
    }

    fn constant(&self, value: f64) -> Term<'a, 's> {
        self.term(self.scalar(self.dtype, value))
    }

    fn flag(&self, name: &'static str) -> bool {
        self.op.attr_or_default(name).and_then(Attr::as_bool) == Some(true)
    }
}

/// A value whose arithmetic makes TensorFlow ops.
#[derive(Clone, Copy)]
pub struct Term<'a, 's> {
    update: &'a Update<'a, 's>,
    value: Value<'s>,
}

impl<'s> Term<'_, 's> {
    fn apply(self, kind: Kind, dtype: DType, others: &[Self]) -> Self {
        let operands = || std::iter::once(self.value).chain(others.iter().map(|other| other.value));
        let widen = |known: Option<Type<'s>>, ty: Type<'s>| match (known?.shape()?, ty.shape()?) {
            (_, []) => known,
            (a, b) if a == b || a.is_empty() => Some(ty),
            (a, b) => Some(ty.with_shape(&tf_dialect::semantics::broadcast(a, b).ok()?)),
        };
        let widest = others.iter().map(|other| other.value.ty()).fold(Some(self.value.ty()), widen);
        let ty = widest.map_or_else(
            || dtype.unranked(self.value.cx()),
            |ty| if ty.dtype() == dtype { ty } else { ty.with_dtype(dtype) },
        );
        self.update.term(self.update.b.simple(kind, operands(), ty))
    }
}

/// Defines each method as the op after its arrow, with the element type of `self`.
macro_rules! methods {
    ($($method:ident($($other:ident)?) => $kind:ident),* $(,)?) => {
        $(fn $method(self $(, $other: Self)?) -> Self {
            self.apply(Kind::$kind, self.value.dtype(), &[$($other)?])
        })*
    };
}

/// Implements each trait of `std::ops` with one such method.
macro_rules! operators {
    ($($name:ident::$method:ident($($other:ident)?) => $kind:ident),*) => {
        $(impl $name for Term<'_, '_> {
            type Output = Self;
            methods!($method($($other)?) => $kind);
        })*
    };
}

operators! {
    Add::add(other) => AddV2,
    Sub::sub(other) => Sub,
    Mul::mul(other) => Mul,
    Div::div(other) => Div,
    Neg::neg() => Neg
}

impl Arithmetic for Term<'_, '_> {
    methods! {
        abs() => Abs, exp() => Exp, rsqrt() => Rsqrt, sign() => Sign, sqrt() => Sqrt, square() => Square,
        max(other) => Maximum, min(other) => Minimum, pow(exponent) => Pow, add_v1(other) => Add,
    }

    fn greater(self, other: Self) -> Self {
        self.apply(Kind::Greater, DType::Bool, &[other])
    }

    fn select(self, then: Self, otherwise: Self) -> Self {
        self.apply(Kind::SelectV2, then.value.dtype(), &[then, otherwise])
    }
}
