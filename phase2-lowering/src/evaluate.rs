//! Shapes and constant values for shape inference, folding and initializers, from the same rules that lower them.

use crate::Options;
use crate::rules::{self, Rule};
use crate::types::{element_of, literal_of};
use crate::walk::{Item, Walk};
use hlo::{Builder, Obstacle, Shape};
use ir::{Func, Located, Op, SymbolTable, Type, bail, ensure};
use tf_dialect::{Kind, Tensor, TfOp, TfType};

/// No tensor of more elements is computed, unless it is a splat.
const MAX_FOLDED_ELEMENTS: usize = 1 << 19;

/// How much [`evaluate`] is to find out about an op's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Only their types.
    Shapes,
    /// Also the value of each result that is constant and small.
    Values,
}

/// What [`evaluate`] finds.
pub struct Evaluation<'s> {
    /// The static type of each result, and perhaps its value. `None` if the op has no rule on plain tensors, if it is
    /// invalid, or if a shape depends on a value not given.
    pub results: Option<Vec<(Type<'s>, Option<Tensor<'s>>)>>,
    /// The elements computed.
    pub work: usize,
}

/// Applies the rule of `op` to the static type and perhaps the value of each operand. A value that would take more
/// work than both `budget` and [`hlo::FREE_WORK`] is left out.
pub fn evaluate<'s>(
    op: Op<'s>,
    operands: &[(Type<'s>, Option<Tensor<'s>>)],
    want: Want,
    budget: usize,
) -> Evaluation<'s> {
    // These also take lists, but are given tensors here.
    let takes_either = matches!(op.kind(), Kind::AddN | Kind::AccumulateNV2 | Kind::ZerosLike);
    let has_rule = takes_either || rules::rule(op.kind()).is_some_and(Rule::takes_only_tensors);
    if !has_rule || operands.len() != op.num_operands() {
        return Evaluation { results: None, work: 0 };
    }
    let b = Builder::new().with_budget(budget);
    let results = apply(&b, op, operands, want);
    Evaluation { results, work: b.work_done() }
}

fn apply<'s>(
    b: &Builder,
    op: Op<'s>,
    operands: &[(Type<'s>, Option<Tensor<'s>>)],
    want: Want,
) -> Option<Vec<(Type<'s>, Option<Tensor<'s>>)>> {
    let cx = op.cx();
    let options = Options::default();
    let walk = Walk::new(b, None, &options);
    for (operand, (ty, tensor)) in op.operands().zip(operands) {
        let value = match tensor {
            Some(tensor) => b.constant(&literal_of(tensor).ok()?),
            None => b.parameter(&Shape::new(element_of(ty.dtype()).ok()?, ty.static_shape()?)),
        };
        walk.bind(operand, Item::Tensor(value));
    }
    walk.visit(op);
    let describe = |result: ir::Value| {
        let Item::Tensor(value) = walk.item(result) else { return None };
        let dims = value.static_dims().ok()?;
        let literal = if want == Want::Values { value.evaluate(MAX_FOLDED_ELEMENTS).ok() } else { None };
        let tensor = literal.and_then(|literal| Tensor::new(cx, result.dtype(), dims, literal.data().clone()));
        Some((result.dtype().tensor(cx, dims), tensor))
    };
    op.results().map(describe).collect()
}

/// The results of a function without parameters, with all of their elements spelled out.
pub fn constant_results<'s>(symbols: &SymbolTable<'s>, func: Func<'s>) -> ir::Result<Vec<Tensor<'s>>> {
    let cx = func.cx();
    const MAX_COMPUTED_ELEMENTS: usize = 1 << 24;
    const MAX_REPEATED_BYTES: usize = 1 << 31;
    let (b, options) = (Builder::new(), Options::default());
    let walk = Walk::new(&b, Some(symbols), &options);
    let items = walk.call(func, &[]).map_err(|fault| fault.at(func.op()))?;
    walk.report_failures(&items)?;
    let constant = |(item, result): (Item, ir::Value)| {
        let Item::Tensor(value) = item else { bail!(result, "it is not a tensor") };
        let literal = value.evaluate(MAX_COMPUTED_ELEMENTS).map_err(|blocked| {
            let cause = match blocked.obstacle {
                Obstacle::RunTimeData | Obstacle::OpenSize(_) => "gives a new value each time",
                Obstacle::TooLarge => "takes too much work",
                Obstacle::NotInterpreted => "is only ever run by XLA",
            };
            blocked.chain.last().and_then(|&(_, origin)| walk.op_of(origin)).unwrap_or(func.op()).error(cause)
        })?;
        let ty = result.dtype().tensor(cx, literal.dims());
        let size =
            (ty.num_elements().unwrap_or_default() as usize).saturating_mul(ty.element_bytes().unwrap_or_default());
        let mut data = literal.data().clone();
        if data.len() < size {
            ensure!(size <= MAX_REPEATED_BYTES, result, "it has over {MAX_REPEATED_BYTES} bytes");
            data = data.repeat(size / data.len()).into();
        }
        Tensor::new(cx, result.dtype(), literal.dims(), data).ok_or_else(|| result.error("it is not numeric"))
    };
    items.into_iter().zip(func.terminator().operands()).map(constant).collect()
}
