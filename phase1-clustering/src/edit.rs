//! Changes that several passes make. An op's results are fixed, so changing them means making the op again.

use tf_dialect::prelude::*;

/// Replaces `op` with one that has the results that `keep` accepts, which take over their uses, and then `added`.
pub fn with_results<'s>(op: Op<'s>, keep: impl Fn(usize) -> bool, added: impl IntoIterator<Item = Type<'s>>) -> Op<'s> {
    let kept: Vec<Value> = op.results().filter(|result| keep(result.index())).collect();
    let new = Builder::before(op).op_like(op).operands(op.operands()).regions_of(op);
    let new = new.results(kept.iter().map(|result| result.ty())).results(added).build();
    kept.iter().zip(new.results()).for_each(|(old, new)| old.replace_all_uses(new));
    op.erase();
    new
}

/// Drops the operands that `keep` rejects.
pub fn retain_operands(op: Op, keep: impl Fn(usize) -> bool) {
    op.set_operands(op.operands().enumerate().filter(|(index, _)| keep(*index)).map(|(_, value)| value));
}

pub fn append_operands<'s>(op: Op<'s>, added: impl IntoIterator<Item = Value<'s>>) {
    op.set_operands(op.operands().chain(added));
}

/// Drops the results that `keep` rejects from an op whose regions each yield its results.
pub fn retain_yielded(op: Op, keep: impl Fn(usize) -> bool) -> Op {
    if (0..op.num_results()).all(&keep) {
        return op;
    }
    op.blocks().for_each(|block| retain_operands(block.terminator(), &keep));
    with_results(op, keep, [])
}

/// Moves `ops`, which are of one block and in order, into a new `tf_device.cluster` or `tf_device.launch`. It
/// returns those of their results that are used elsewhere.
pub fn wrap<'s>(b: Builder<'s>, kind: Kind, ops: &[Op<'s>]) -> Op<'s> {
    let body = Block::new(b.cx(), []);
    // The builder's position may be at one of the ops.
    let place = b.op(Kind::NoOp).build();
    ops.iter().for_each(|op| op.move_to_end(body));
    let escapes = |operand: Use| operand.op.ancestor_in(body).is_none();
    let results: Vec<Value> =
        ops.iter().flat_map(|op| op.results()).filter(|value| value.uses().into_iter().any(escapes)).collect();
    let wrapper = Builder::before(place).device_region(kind, body, &results).build();
    place.erase();
    results.iter().zip(wrapper.results()).for_each(|(inner, outer)| inner.replace_uses_if(outer, escapes));
    wrapper
}

/// The type of a read of a variable: its subtype, or else any tensor of `dtype`.
pub fn variable_type(handle: Value, dtype: DType) -> Type {
    handle.subtype().unwrap_or_else(|| dtype.unranked(handle.cx()))
}

/// Starts a write of a variable.
pub fn assign<'s>(b: Builder<'s>, handle: Value<'s>, value: Value<'s>) -> ir::NewOp<'s> {
    b.op(Kind::AssignVariableOp).operands([handle, value]).attr("validate_shape", false)
}

/// The `tf.AssignVariableOp` that is the only use of `value`, and stores it.
pub fn only_assignment(value: Value) -> Option<Op> {
    value.only_use().filter(|only| only.index == 1 && only.op.is(Kind::AssignVariableOp)).map(|only| only.op)
}
