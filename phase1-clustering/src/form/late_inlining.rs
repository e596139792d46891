//! Keeps a program's separate steps in their own functions until clustering ends, so that they go through it in
//! parallel. Inlined early, they would all be in one function, which is one thread's work.
//!
//! Clustering needs to see through a call for four things: which handles are the same variable, which operands are
//! constant, what their devices are, and what becomes of the results. A call hides none of them if its operands are
//! distinct arguments of an entry function, its callee's arguments have their attributes, and its results are only
//! returned.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_transforms::calls::{CallGraph, callee};
use tf_transforms::inline::{NO_INLINE, inline_calls};

pub const POSTPONE: Pass = Pass::module("postpone-inlining", "Keeps separate steps out of their caller", postpone);
pub const FINISH: Pass = Pass::module("finish-inlining", "Inlines the steps that were kept apart", finish);

/// The value of [`NO_INLINE`] on the calls that are to wait.
const UNTIL_CLUSTERED: &str = "until-clustered";
/// Fewer steps gain too little for the constants that they no longer share.
const FEWEST_STEPS: usize = 8;

fn postpone<'s>(module: Module<'s>) -> Result<()> {
    for entry in module.funcs().into_iter().filter(|func| func.is_public()) {
        let calls: Vec<Op> = entry.body().ops().filter(|&op| hides_nothing(entry, op)).collect();
        if calls.len() < FEWEST_STEPS {
            continue;
        }
        let (symbols, attrs) = (SymbolTable::new(module), entry.arg_attrs());
        let graph = CallGraph::new(&symbols);
        // A caller of the entry function might give it one variable twice.
        if !graph.users(entry).is_empty() {
            continue;
        }
        for call in calls {
            let is_own = |step: &Func<'s>| !step.is_public() && graph.users(*step) == [call];
            let takes_as_is = |step: &Func| call.operand_types().eq(step.input_types().iter().copied());
            if let Some(step) = callee(&symbols, call).filter(is_own).filter(takes_as_is) {
                step.set_arg_attrs(call.operands().map(|argument| attrs[argument.index()]).collect());
                call.set_attr(NO_INLINE, UNTIL_CLUSTERED);
            }
        }
    }
    Ok(())
}

fn hides_nothing(entry: Func, call: Op) -> bool {
    call.is(Kind::StatefulPartitionedCall)
        && call.device().is_none()
        && !call.has_attr(NO_INLINE)
        && call.operands().all(|operand| operand.arg_of() == Some(entry.body()))
        && call.operands().all_unique()
        && call.results().all(is_only_returned)
}

fn is_only_returned<'s>(result: Value<'s>) -> bool {
    let user = |value: Value<'s>| value.only_use().map(|only| only.op);
    let users = std::iter::successors(user(result), |op| if op.is(Kind::Identity) { user(op.result(0)) } else { None });
    users.last().is_some_and(|last| last.is(Kind::Return))
}

fn finish(module: Module) -> Result<()> {
    let ops = module.funcs().into_iter().filter(|func| func.is_public()).flat_map(|entry| entry.body().ops());
    let waiting: Set<Op> = ops.filter(|op| op.str_attr(NO_INLINE) == Some(UNTIL_CLUSTERED)).collect();
    for call in &waiting {
        call.remove_attr(NO_INLINE);
    }
    if waiting.is_empty() { Ok(()) } else { inline_calls(module, |call| waiting.contains(&call)) }
}
