//! The custom calls that stand for ops which StableHLO lacks.

use hlo::{Dim, Direction, Shape, Span, Unary, Value};
use itertools::Itertools;

use super::instructions::{random_bits, window, without_sharding};
use super::replay::Step;
use super::{AVOID_IN_JAX, corrupt, linear_algebra};
use crate::fault::{Result, refuse, require};
use crate::math::error_function;
use crate::rules::sort_by_first;
use hlo::vhlo::Attribute;

pub fn build<'a>(step: &Step<'_, '_, 'a>) -> Result<Vec<Value<'a>>> {
    let target = step.attr("call_target_name", Attribute::text)?;
    Ok(match (target, &step.operands[..]) {
        ("shape_assertion", _) => {
            check_shapes(step)?;
            vec![]
        }
        ("Sharding", &[_]) => without_sharding(step),
        ("AllocateBuffer", &[]) => {
            let shape = step.static_result(0)?;
            vec![step.b.zeros(shape.element, &shape.dims)]
        }
        ("mhlo.erf", &[x]) => vec![error_function::erf(x)],
        ("mhlo.tan", &[x]) => vec![x.unary(Unary::Tan)],
        ("mhlo.topk", &[x]) => top_k(x, step.attr("mhlo.attributes", |attributes| attributes.get("k")?.int())?.into()),
        ("stablehlo.dynamic_top_k", &[x, _]) => top_k(x, step.size(1)?),
        ("ApproxTopK", &[_, _, _, _, ..]) => approx_top_k(step, step.setting("top_k", Attribute::int)?.into())?,
        ("stablehlo.dynamic_approx_top_k", &[_, _, _, _, _, ..]) => approx_top_k(step, step.size(4)?)?,
        ("stablehlo.dynamic_rng_bit_generator", _) => {
            random_bits(step, &Shape::new(step.result_type(1)?.element, &step.sizes(1)?))?
        }
        ("stablehlo.dynamic_reduce_window", &[x, initial, _, _, _, _, _]) => {
            let callee = callee(step)?;
            let reducer = step.computation(&[x.element(); 2], |scalars| step.replay.call(callee, scalars))?;
            let window = window(step.sizes(2)?, [step.numbers(3)?, step.numbers(4)?, step.numbers(5)?], step.sizes(6)?);
            vec![x.reduce_window(initial, &window, reducer)]
        }
        _ => match linear_algebra::routine(target) {
            Some(routine) => routine(step)?,
            None => refuse!("holds the custom call '{target}', which only JAX's own runtime can run"; AVOID_IN_JAX),
        },
    })
}

fn callee<'m>(step: &Step<'_, 'm, '_>) -> Result<&'m str> {
    step.attr("called_computations", |callees| callees.items()?.first()?.text())
}

fn check_shapes(step: &Step) -> Result<()> {
    if step.replay.node.strs_attr("disabled_checks")?.contains(&"shape_assertions") {
        return Ok(());
    }
    let mut message = step.optional("error_message").and_then(Attribute::text).unwrap_or_default().to_owned();
    for index in 1..step.operands.len() {
        message = message.replace(&format!("{{{}}}", index - 1), &step.sizes(index)?.iter().join(","));
    }
    require!(step.b.at_most(1, step.size(0)?), "was exported for other shapes: {message}";
        "give such shapes with --input");
    Ok(())
}

fn top_k(x: Value, k: Dim) -> Vec<Value> {
    let axis = x.rank().saturating_sub(1);
    let sorted = sort_by_first(&[x, x.indices(axis)], axis, Direction::Gt);
    sorted.into_iter().map(|each| each.slice_axis(axis, Span::new(0, k))).collect()
}

/// The exact answer meets any recall target.
fn approx_top_k<'a>(step: &Step<'_, '_, 'a>, k: Dim) -> Result<Vec<Value<'a>>> {
    let (values, indices) = (step.operand(0)?, step.operand(1)?);
    let axis = step.setting("reduction_dim", Attribute::int)? as usize;
    let count = match step.setting("aggregate_to_topk", Attribute::flag)? {
        true => k,
        false => *step.static_result(0)?.dims.get(axis).ok_or_else(corrupt)?,
    };
    let (callee, pairs) = (callee(step)?, [values, values, indices, indices].map(Value::element));
    let is_better = step.computation(&pairs, |scalars| step.replay.call(callee, scalars))?;
    let sorted = step.b.sort(&[values, indices], axis, is_better);
    Ok(sorted.into_iter().map(|each| each.slice_axis(axis, Span::new(0, count))).collect())
}
