//! The loops of the host program that run a cluster many times in one call.

use serde::Serialize;
use tf_dialect::calls::{CallGraph, functions_run_by};
use tf_dialect::prelude::*;
use tf_dialect::source::original;

use super::OpReference;

/// The most parts of a condition that are looked at.
const MOST_TERMS: usize = 32;

/// A loop on the host that holds a cluster.
#[derive(Serialize)]
pub struct HostLoop {
    /// Which op it is.
    #[serde(flatten)]
    pub op: OpReference,
    /// The most that it can run, if a counter and a constant bound that.
    pub iterations: Option<u64>,
}

/// The innermost first. A function that is called in several places counts as part of the first.
pub(super) fn around<'s>(symbols: &SymbolTable<'s>, calls: &CallGraph<'s>, cluster: Op<'s>) -> Vec<HostLoop> {
    let outer = |&op: &Op<'s>| match Func::cast(op) {
        Some(func) => calls.users(func).first().copied(),
        None => op.parent(),
    };
    let mut seen = Set::default();
    let holders = std::iter::successors(Some(cluster), outer).take_while(|&op| seen.insert(op));
    let loops = holders.filter(|op| matches!(op.kind(), Kind::While | Kind::StatelessWhile | Kind::WhileRegion));
    loops.map(|op| HostLoop { op: OpReference::of(op), iterations: most_iterations(symbols, op) }).collect()
}

fn most_iterations<'s>(symbols: &SymbolTable<'s>, op: Op<'s>) -> Option<u64> {
    let blocks: Vec<Block> = match functions_run_by(symbols, op) {
        Some(funcs) => funcs.into_iter().map(|func| func.body()).collect(),
        None => op.blocks().collect(),
    };
    let &[condition, body] = &blocks[..] else { return None };
    let number = |value: Value| original(value).constant()?.only_int();
    let leaving = |slot: usize| body.terminator().get_operand(slot).map(original);
    let step_of = |slot: usize| {
        let sum = leaving(slot)?.def().filter(|def| matches!(def.kind(), Kind::AddV2 | Kind::Add))?;
        let [counter, step] = [0, 1].map(|index| sum.operand(index));
        number(step).filter(|&step| step > 0 && original(counter) == body.arg(slot))
    };
    let slot_of =
        |value: Value| Some(original(value)).filter(|value| value.arg_of() == Some(condition)).map(Value::index);
    let count = |less: Op| {
        let limit = match slot_of(less.operand(1)) {
            Some(slot) if leaving(slot) == Some(body.arg(slot)) => op.get_operand(slot)?,
            _ => less.operand(1),
        };
        let counter = slot_of(less.operand(0))?;
        let distance = number(limit)?.checked_sub(number(op.get_operand(counter)?)?)?;
        Some((distance.max(0) as u64).div_ceil(step_of(counter)? as u64))
    };

    let (mut counts, mut required) = (Vec::new(), vec![condition.terminator().get_operand(0)?]);
    for _ in 0..MOST_TERMS {
        let Some(holds) = required.pop() else { break };
        match original(holds).def() {
            Some(both) if both.is(Kind::LogicalAnd) => required.extend(both.operands()),
            Some(less) if less.is(Kind::Less) => counts.extend(count(less)),
            _ => {}
        }
    }
    counts.into_iter().min()
}
