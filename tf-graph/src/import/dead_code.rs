//! Drops what the entry function's results and effects do not need, across calls.
//!
//! A TF2 signature is one call that gives all of its outputs, so pruning the graph alone would keep ops that only an
//! unwanted output needs. Each function must have one user.

use tf_dialect::limits;
use tf_dialect::prelude::*;
use tf_transforms::{calls, effects};

pub fn run(module: Module, entry: Func) -> Result<()> {
    prune(&SymbolTable::new(module), entry, 0).map(drop)
}

/// Returns whether any op that is left has effects.
fn prune(symbols: &SymbolTable, func: Func, depth: usize) -> Result<bool> {
    ensure!(
        depth <= limits::NESTING,
        func.loc(),
        "@{} is inside more than {} nested calls, which is the limit",
        func.symbol(),
        limits::NESTING
    );
    let mut any_effects = false;
    for mut op in func.body().ops_without_terminator().rev() {
        let has_effects = if let Some(callee) = calls::callee(symbols, op)
            && !op.is(Kind::TPUPartitionedCall)
        {
            op = without_unused_results(op, callee);
            let has_effects = prune(symbols, callee, depth + 1)?;
            let used: Vec<bool> = callee.args().map(|arg| !arg.is_unused()).collect();
            callee.retain_args(|index| used[index]);
            op.set_operands(op.operands().zip(used).filter(|(_, used)| *used).map(|(operand, _)| operand));
            has_effects
        } else if let Some(funcs) = calls::functions_run_by(symbols, op) {
            funcs.into_iter().try_fold(false, |any, inner| prune(symbols, inner, depth + 1).map(|own| any | own))?
        } else {
            has_effects(op)
        };
        if !has_effects && op.is_unused() {
            op.erase();
        }
        any_effects |= has_effects;
    }
    Ok(any_effects)
}

fn has_effects(op: Op) -> bool {
    match op.kind() {
        Kind::Unknown => !op.flag("is_stateless"),
        Kind::TPUCompilationResult | Kind::TPUReplicatedOutput => true,
        Kind::DisableCopyOnRead => false,
        _ => effects::may_write(op),
    }
}

fn without_unused_results<'s>(call: Op<'s>, callee: Func<'s>) -> Op<'s> {
    let used: Vec<Value> = call.results().filter(|result| !result.is_unused()).collect();
    if used.len() == callee.output_types().len() {
        return call;
    }
    callee.retain_results(|index| index < call.num_results() && !call.result(index).is_unused());
    let new = Builder::before(call)
        .op_like(call)
        .operands(call.operands())
        .results(used.iter().map(|result| result.ty()))
        .build();
    for (old, new) in used.iter().zip(new.results()) {
        old.replace_all_uses(new);
    }
    call.erase();
    new
}
