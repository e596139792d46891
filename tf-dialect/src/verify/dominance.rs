//! Each value is defined before its uses, in the same region or one around it.

use ir::{Op, Result, Set, Value, bail};

use crate::{TfOp, Traits};

pub fn check(op: Op) -> Result<()> {
    visit(op, &mut Set::default())
}

fn visit<'s>(op: Op<'s>, visible: &mut Set<Value<'s>>) -> Result<()> {
    if let Some(index) = op.operands().position(|operand| !visible.contains(&operand)) {
        bail!(op, "uses operand {index} where it is not defined");
    }
    let mut isolated = Set::default();
    let inner = if op.kind().has(Traits::ISOLATED) { &mut isolated } else { &mut *visible };
    for region in op.regions() {
        for block in region.blocks() {
            inner.extend(block.args());
            block.ops().try_for_each(|nested| visit(nested, inner))?;
        }
        for block in region.blocks() {
            for value in block.args().chain(block.ops().flat_map(Op::results)) {
                inner.remove(&value);
            }
        }
    }
    visible.extend(op.results());
    Ok(())
}
