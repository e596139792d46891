//! An update of variables as the optimizer formulas see it: their arithmetic makes TensorFlow ops.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use tf_dialect::prelude::*;
use tf_dialect::semantics::optimizers::{Arithmetic, Step};

use crate::edit::{assign, variable_type};

/// The constants made so far, in each block.
pub type Constants = RefCell<Map<(Block, Attr), Value>>;

/// One op being rewritten.
pub struct Update<'a> {
    op: Op,
    b: Builder,
    /// The element type of the variables.
    dtype: DType,
    constants: &'a Constants,
}

impl<'a> Update<'a> {
    pub fn new(op: Op, dtype: DType, constants: &'a Constants) -> Update<'a> {
        Update { op, b: Builder::before(op), dtype, constants }
    }

    /// One copy of each constant serves a whole block.
    pub fn scalar(&self, dtype: DType, value: f64) -> Value {
        let (block, attr) = (self.op.block(), Tensor::from_floats(dtype, &[], &[value]).to_attr());
        *self
            .constants
            .borrow_mut()
            .entry((block, attr))
            .or_insert_with(|| Builder::at_start(block).at(self.op.loc()).constant_of(attr))
    }
}

impl<'a> Step for &'a Update<'a> {
    type Tensor = Term<'a>;

    fn operand(&self, index: usize) -> Term<'a> {
        let value = self.op.operand(index);
        let cast = || {
            self.b.op(Kind::Cast).operand(value).result(value.with_dtype(self.dtype)).attr("Truncate", false).value()
        };
        Term(self, if value.dtype() == self.dtype { value } else { cast() })
    }

    fn read(&self, index: usize) -> Term<'a> {
        let handle = self.op.operand(index);
        Term(self, self.b.simple(Kind::ReadVariableOp, [handle], variable_type(handle, self.dtype)))
    }

    fn write(&self, index: usize, value: Term<'a>) {
        assign(self.b, self.op.operand(index), value.1).build();
    }

    fn constant(&self, value: f64) -> Term<'a> {
        Term(self, self.scalar(self.dtype, value))
    }

    fn flag(&self, name: &str) -> bool {
        self.op.attr_or_default(name).and_then(Attr::as_bool) == Some(true)
    }
}

/// A value whose arithmetic makes TensorFlow ops.
#[derive(Clone, Copy)]
pub struct Term<'a>(&'a Update<'a>, Value);

impl Term<'_> {
    fn apply(self, kind: Kind, dtype: DType, others: &[Self]) -> Self {
        let operands = || std::iter::once(self.1).chain(others.iter().map(|other| other.1));
        let widen = |known: Option<Type>, ty: Type| match (known?.shape()?, ty.shape()?) {
            (_, []) => known,
            (a, b) if a == b || a.is_empty() => Some(ty),
            (a, b) => Some(ty.with_shape(&tf_dialect::semantics::broadcast(a, b).ok()?)),
        };
        let widest = others.iter().map(|other| other.1.ty()).fold(Some(self.1.ty()), widen);
        let ty =
            widest.map_or_else(|| dtype.unranked(), |ty| if ty.dtype() == dtype { ty } else { ty.with_dtype(dtype) });
        Term(self.0, self.0.b.simple(kind, operands(), ty))
    }
}

macro_rules! methods {
    ($($method:ident($($other:ident)?) => $kind:ident),* $(,)?) => {
        $(fn $method(self $(, $other: Self)?) -> Self {
            self.apply(Kind::$kind, self.1.dtype(), &[$($other)?])
        })*
    };
}

macro_rules! operators {
    ($($name:ident::$method:ident($($other:ident)?) => $kind:ident),*) => {
        $(impl $name for Term<'_> {
            type Output = Self;
            methods!($method($($other)?) => $kind);
        })*
    };
}

operators!(Add::add(other) => AddV2, Sub::sub(other) => Sub, Mul::mul(other) => Mul, Div::div(other) => Div, Neg::neg() => Neg);

impl Arithmetic for Term<'_> {
    methods! {
        abs() => Abs, exp() => Exp, rsqrt() => Rsqrt, sign() => Sign, sqrt() => Sqrt, square() => Square,
        max(other) => Maximum, min(other) => Minimum, pow(exponent) => Pow, add_v1(other) => Add,
    }

    fn greater(self, other: Self) -> Self {
        self.apply(Kind::Greater, DType::Bool, &[other])
    }

    fn select(self, then: Self, otherwise: Self) -> Self {
        self.apply(Kind::SelectV2, then.1.dtype(), &[then, otherwise])
    }
}
