//! Moves compilations to the front of their block, so that they overlap with the host's other work.
//! ```text
//! tf.IteratorGetNext               launch { tf._TPUCompileMlir }
//! launch { tf._TPUCompileMlir } => tf.IteratorGetNext
//! ```

use tf_dialect::prelude::*;

pub const PASS: Pass =
    Pass::per_function("tf-move-tpu-compile-to-front", "Moves TPU compilations to the front of their block", run);

fn run(func: Func) -> Result<()> {
    func.walk_post(|op| {
        for block in op.blocks() {
            move_to_front(block, |op| {
                op.is(Kind::Launch) && op.body().ops_without_terminator().map(TfOp::kind).eq([Kind::_TPUCompileMlir])
            });
            move_to_front(block, |op| op.is(Kind::_TPUCompileMlir));
        }
    });
    Ok(())
}

/// An op that needs a value from the same block, such as a dynamic shape, stays.
fn move_to_front<'s>(block: Block<'s>, wanted: impl Fn(Op<'s>) -> bool) {
    let is_local = |value: Value| value.def().is_some_and(|def| def.block() == block);
    let is_movable = |op: Op<'s>| wanted(op) && !op.operands().chain(op.captured_values()).any(is_local);
    for op in block.ops().rev().filter(|&op| is_movable(op)) {
        Builder::at_start(block).insert(op);
    }
}
