//! Moves the assignment of a parallel_execute's result into the region that computes it.
//! ```text
//! %x = parallel_execute { return %y }    =>   parallel_execute { tf.AssignVariableOp(%v, %y) }
//! tf.AssignVariableOp(%v, %x)
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::ParallelExecute;
use tf_transforms::edit::with_returned;

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-parallel-execute-sink-resource-write",
    "Moves assignments of a parallel_execute's results into its regions",
    run,
);

fn run(func: Func) -> Result<()> {
    for parallel in func.all::<ParallelExecute>() {
        let returned =
            parallel.blocks().flat_map(|block| block.terminator().operands().map(move |value| (block, value)));
        let sunk = parallel.results().zip(returned).filter_map(|(result, (block, value))| {
            Some((result, (sinkable_assign(parallel.op(), result)?, block, value)))
        });
        let sunk: IndexMap<Value, (Op, Block, Value)> = sunk.collect();
        for &(assign, block, value) in sunk.values() {
            assign.set_operand(1, value);
            assign.move_before(block.terminator());
        }
        if !sunk.is_empty() {
            with_returned(parallel.op(), |result| !sunk.contains_key(&result), &[]);
        }
    }
    Ok(())
}

/// The assignment that alone uses `result`, if nothing else uses its variable and the handle exists in time.
fn sinkable_assign<'s>(parallel: Op<'s>, result: Value<'s>) -> Option<Op<'s>> {
    let Use { op: assign, index: 1 } = result.only_use()? else { return None };
    let handle = assign.operand(0);
    let is_ready = handle.def().is_none_or(|def| def.block() != parallel.block() || def.is_before(parallel));
    let in_place = assign.is(Kind::AssignVariableOp) && assign.block() == parallel.block();
    (in_place && is_ready && handle.only_use().is_some()).then_some(assign)
}
