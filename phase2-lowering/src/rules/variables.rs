//! Variables and optimizers.

use super::prelude::*;
use semantics::optimizers::{self, Arithmetic, Step};
use std::cell::RefCell;
use std::ops;

family! { "variables":
    VarHandleOp | _XlaAotOnlyVarHandleOp => Items(handle),
    ReadVariableOp => One(|op| op.variable(0)),
    VarIsInitializedOp => One(|op| Ok(op.b.scalar(Pred, !matches!(op.walk.read(op.handle(0)?), Item::Nothing)))),
    VariableShape => One(|op| Ok(op.b.sizes(op.result_element(0)?, op.variable(0)?.dims()))),
    AssignVariableOp => Effect(assign),
    AssignAddVariableOp => Effect(|op| op.update(0, op.variable(0)? + op.input(1)?)),
    AssignSubVariableOp => Effect(|op| op.update(0, op.variable(0)? - op.input(1)?)),
    DisableCopyOnRead => Effect(|_| Ok(())),
    ResourceApplyAdaMax | ResourceApplyAdadelta | ResourceApplyAdagrad | ResourceApplyAdagradDA | ResourceApplyAdagradV2
        | ResourceApplyAdam | ResourceApplyAdamWithAmsgrad | ResourceApplyAddSign | ResourceApplyCenteredRMSProp
        | ResourceApplyFtrl | ResourceApplyFtrlV2 | ResourceApplyGradientDescent | ResourceApplyKerasMomentum
        | ResourceApplyMomentum | ResourceApplyPowerSign | ResourceApplyProximalAdagrad
        | ResourceApplyProximalGradientDescent | ResourceApplyRMSProp => Effect(optimize),
}

/// A variable of the program's own, which has no value until it is assigned.
fn handle(op: Node) -> Result<Vec<Item>> {
    let [container, name] = ["container", "shared_name"].map(|name| op.op.str_attr(name).unwrap_or_default());
    Ok(vec![Item::Handle(match name {
        "" | tf_dialect::names::ANONYMOUS => op.walk.new_cell(Item::Nothing),
        _ => op.walk.named_cell(None, format!("{container}/{name}"), Item::Nothing),
    })])
}

fn assign(op: Node) -> Result<()> {
    let (value, old) = (op.input(1)?, op.variable(0).ok());
    let keeps_type = old.is_none_or(|old| old.element() == value.element());
    require!(keeps_type, "assigns a {} to a variable of another element type", value.shape());
    if old.is_some() && op.flag("validate_shape") { op.update(0, value) } else { op.assign(0, value) }
}

fn optimize(op: Node) -> Result<()> {
    let operand = |index| if let Item::Handle(_) = op.item(index)? { op.variable(index) } else { op.input(index) };
    let operands: Vec<_> = (0..op.arity()).map(operand).try_collect()?;
    let formula = if operands.len() == op.kind().def().inputs.len() { optimizers::formula(op.kind()) } else { None };
    let Some(formula) = formula else { refuse!("has the wrong number of operands") };
    let step = OptimizerStep { op, operands, writes: RefCell::default() };
    formula(&step);
    step.writes.into_inner().into_iter().try_for_each(|(index, value)| op.update(index, value))
}

struct OptimizerStep<'a> {
    op: Node<'a>,
    operands: Vec<Value<'a>>,
    writes: RefCell<Vec<(usize, Value<'a>)>>,
}

impl<'a> Step for OptimizerStep<'a> {
    type Tensor = Term<'a>;

    fn operand(&self, index: usize) -> Term<'a> {
        Term(self.operands[index].convert(self.operands[0].element()))
    }

    fn read(&self, index: usize) -> Term<'a> {
        Term(self.operands[index])
    }

    fn write(&self, index: usize, value: Term<'a>) {
        self.writes.borrow_mut().push((index, value.0));
    }

    fn constant(&self, value: f64) -> Term<'a> {
        Term(self.operands[0].scalar_like(value))
    }

    fn flag(&self, name: &'static str) -> bool {
        self.op.flag(name)
    }
}

#[derive(Clone, Copy)]
struct Term<'a>(Value<'a>);

/// Implements methods by those of [`Value`].
macro_rules! forward {
    ($($method:ident($($other:ident),*) = $target:ident),*) => {
        $(fn $method(self $(, $other: Self)*) -> Self {
            Term(self.0.$target($($other.0),*))
        })*
    };
    ($($trait:ident::$method:ident($($other:ident)?)),*) => {
        $(impl ops::$trait for Term<'_> {
            type Output = Self;
            forward!($method($($other)?) = $method);
        })*
    };
}

forward!(Add::add(other), Sub::sub(other), Mul::mul(other), Div::div(other), Neg::neg());

impl Arithmetic for Term<'_> {
    forward!(abs() = abs, exp() = exp, rsqrt() = rsqrt, sign() = sign, sqrt() = sqrt, square() = square);
    forward!(
        max(other) = max,
        min(other) = min,
        pow(other) = pow,
        greater(other) = gt,
        select(then, otherwise) = select
    );
}
