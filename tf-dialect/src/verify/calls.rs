//! Calls and control flow: what is passed must fit what is taken.

use ir::{Attr, Func, Op, Result, SymbolTable, Type, bail, ensure};

use super::{same_types, terminator};
use crate::types::compatible;
use crate::{Kind, TfOp, TfType};

pub fn check(symbols: &SymbolTable, op: Op, kind: Kind) -> Result<()> {
    let named = |attr: &'static str| callee(symbols, op, op.attr(attr));
    // TensorFlow lets shapes differ between the sides of a call or a loop.
    let same_dtype = |a: Type, b: Type| a.dtype() == b.dtype();
    match kind {
        Kind::Call => signature(op, named("callee")?, 0, |a, b| a == b),
        Kind::ClusterFunc => {
            super::declared::require_tensors(op)?;
            signature(op, named("func")?, 0, same_dtype)
        }
        Kind::PartitionedCall | Kind::StatefulPartitionedCall | Kind::LegacyCall => {
            signature(op, named("f")?, 0, |_, _| true)
        }
        Kind::If => {
            ["then_branch", "else_branch"].into_iter().try_for_each(|attr| signature(op, named(attr)?, 1, same_dtype))
        }
        Kind::Case => {
            let branches = op.attr("branches").and_then(Attr::as_array).unwrap_or_default();
            ensure!(!branches.is_empty(), op, "needs at least one branch");
            branches.iter().try_for_each(|&branch| signature(op, callee(symbols, op, Some(branch))?, 1, same_dtype))
        }
        Kind::While => {
            let cond = named("cond")?;
            ensure!(cond.output_types().len() == 1, op, "needs a condition with exactly one result");
            same_types(op, "passes its condition", op.operand_types(), cond.input_types().iter().copied(), same_dtype)?;
            same_types(op, "has as results", op.result_types(), op.operand_types(), same_dtype)?;
            signature(op, named("body")?, 0, same_dtype)
        }
        Kind::IfRegion | Kind::CaseRegion => {
            let regions = if kind == Kind::IfRegion { 2 } else { op.num_regions().max(1) };
            ensure!(op.num_regions() <= regions, op, "must have two regions");
            (0..regions).try_for_each(|region| {
                let yielded = terminator(op, region, Kind::Yield)?;
                ensure!(yielded.block().num_args() == 0, op, "has a branch with arguments";
                    "remove them, and use the values from around it directly");
                same_types(op, "has a branch that yields", yielded.operand_types(), op.result_types(), compatible)
            })
        }
        Kind::WhileRegion => {
            let (cond, body) = (terminator(op, 0, Kind::Yield)?, terminator(op, 1, Kind::Yield)?);
            let fits = [1, 1 + op.num_operands()].contains(&cond.num_operands()) && op.num_regions() == 2;
            ensure!(fits, op, "needs a condition that yields a predicate, with or without all the loop's values");
            for block in op.blocks() {
                same_types(op, "passes a region", op.operand_types(), block.arg_types(), same_dtype)?;
            }
            same_types(op, "has as results", op.result_types(), op.operand_types(), same_dtype)?;
            same_types(op, "has a body that yields", body.operand_types(), op.result_types(), same_dtype)
        }
        Kind::Yield => {
            ensure!(op.parent().is_some_and(|parent| parent.is_tf()), op, "must end a region of a tf op");
            Ok(())
        }
        _ => Ok(()),
    }
}

fn callee<'s>(symbols: &SymbolTable<'s>, op: Op<'s>, reference: Option<Attr<'s>>) -> Result<Func<'s>> {
    match reference.map(|reference| (reference, symbols.resolve(reference))) {
        Some((_, Some(func))) => Ok(func),
        Some((reference, None)) => {
            bail!(op, "refers to {reference}, which is not a function of this module";
                "add the function, or correct the name")
        }
        None => bail!(op, "names no function"),
    }
}

/// Checks the operands, less the first `skipped`, and the results against a function's.
fn signature(op: Op, func: Func, skipped: usize, agree: fn(Type, Type) -> bool) -> Result<()> {
    let counts_results =
        op.is(Kind::Call) || op.num_results() > func.output_types().len() || skipped > 0 || op.is(Kind::While);
    let with_note = |error: ir::Error| error.note(func.loc(), format_args!("@{} is declared here", func.symbol()));
    let (inputs, outputs) = (func.input_types().iter().copied(), func.output_types().iter().copied());
    same_types(op, "passes", op.operand_types().skip(skipped), inputs, agree).map_err(with_note)?;
    if counts_results {
        same_types(op, "expects back", op.result_types(), outputs, agree).map_err(with_note)?;
    }
    Ok(())
}
