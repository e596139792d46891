//! Hands the key of the compiled program to the ops that prepare embedding inputs for it.
//! ```text
//! launch { tf.Prepare(%placeholder) {mini_batch_splits} }   =>   %key = launch { tf._TPUCompileMlir }
//! %key = launch { tf._TPUCompileMlir }                           launch { tf.Prepare(%key) }
//! ```
//! An op takes the key of the last compilation before it. Failing that it waits for the next one.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::views::{Launch, Replicate, launch_of};
use tf_transforms::edit::with_returned;

pub const PASS: Pass =
    Pass::per_function("tf-embedding-program-key", "Gives embedding preprocessing ops their program's key", run);

fn needs_key(op: Op) -> bool {
    op.num_operands() > 0 && (op.has_attr("mini_batch_splits") || op.has_attr("mini_batch_in_csr"))
}

fn run(func: Func) -> Result<()> {
    let ops = func.find_all(|op| op.is(Kind::_TPUCompileMlir) || needs_key(op));
    let is_compile = |op: &Op| op.is(Kind::_TPUCompileMlir) && op.num_results() > 1;
    let first = ops.iter().copied().find(is_compile);
    // Last first, so that what moves behind the compilation keeps its order.
    for &op in ops.iter().take_while(|op| !is_compile(op)).collect_vec().into_iter().rev() {
        if let Some(compile) = first {
            wait_for(compile, op);
        }
    }
    let mut latest = first;
    for op in ops {
        if is_compile(&op) {
            latest = Some(op);
        } else if needs_key(op) {
            let Some(key) = latest.and_then(|compile| visible_at(compile.result(1), op)) else {
                bail!(op, "needs the key of a TPU program, but no compilation can run before it";
                    "call it in the function, and the replica, of the cluster that it feeds")
            };
            op.set_operand(0, key);
        }
    }
    Ok(())
}

/// `value`, or the result that passes it out of the ops around it, if `user` may use that.
fn visible_at<'s>(mut value: Value<'s>, user: Op<'s>) -> Option<Value<'s>> {
    loop {
        let def = value.def()?;
        if let Some(sibling) = user.ancestor_in(def.block()) {
            return def.is_before(sibling).then_some(value);
        }
        let (parent, index) =
            (def.parent()?, def.block().terminator().operands().position(|returned| returned == value)?);
        value = match parent.view::<Replicate>() {
            Some(replicate) => replicate.replica_result(index, 0),
            None => parent.view::<Launch>()?.result(index),
        };
    }
}

/// Reorders the two, if they or their launches share a block and nothing in between prevents it.
fn wait_for(compile: Op, op: Op) {
    let compile = launch_of(compile).map_or(compile, |launch| launch.op());
    let launch = op.parent().and_then(Launch::of);
    let outer = launch.map_or(op, |launch| launch.op());
    if outer.block() != compile.block() || compile.is_before(outer) {
        return;
    }
    let is_ready = |value: &Value| value.def().is_none_or(|def| def.block() != outer.block() || def.is_before(outer));
    let needed = compile.captured_values().into_iter().chain(compile.operands()).collect_vec();
    if !launch.is_some_and(|launch| split_launch(launch, compile)) && needed.iter().all(is_ready) {
        compile.move_before(outer);
    }
}

/// Moves the ops that need the key, and those that depend on them, to a new launch after `compile`.
/// Returns false, and changes nothing, if a result of theirs is needed earlier.
fn split_launch(launch: Launch, compile: Op) -> bool {
    let (body, terminator) = (launch.body(), launch.body().terminator());
    let mut late = IndexSet::default();
    for op in body.ops_without_terminator() {
        let uses_late = |inner: Op| inner.operands().filter_map(Value::def).any(|def| late.contains(&def));
        if needs_key(op) || op.find(uses_late).is_some() {
            late.insert(op);
        }
    }
    let returned = launch.results().zip(terminator.operands());
    let (late_results, early_results): (Vec<_>, Vec<_>) =
        returned.partition(|(_, value)| value.def().is_some_and(|def| late.contains(&def)));
    let is_early = |user: Op| user.ancestor_in(compile.block()).is_some_and(|user| !compile.is_before(user));
    if late_results.iter().flat_map(|(result, _)| result.users()).any(is_early) {
        return false;
    }

    let late_body = Block::new(launch.cx(), []);
    for op in &late {
        op.move_to_end(late_body);
    }
    let values = late_results.iter().map(|&(_, value)| value).collect_vec();
    let second = Builder::after(compile).at(launch.loc()).launch(launch.device(), late_body, &values);
    for ((old, _), new) in late_results.iter().zip(second.results()) {
        old.replace_all_uses(new);
    }

    // The first launch now returns, in order, those of its values that are used outside it.
    for &(result, value) in &early_results {
        result.replace_all_uses(value);
    }
    let escapes = |value: &Value| value.users().into_iter().any(|user| !launch.contains(user));
    let outputs = body.ops().flat_map(Op::results).filter(escapes).collect_vec();
    let first = with_returned(launch.op(), |_| false, &outputs);
    for (value, result) in outputs.into_iter().zip(first.results()) {
        value.replace_uses_if(result, |operand| !first.contains(operand.op));
    }
    true
}
