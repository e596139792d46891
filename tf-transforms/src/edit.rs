//! Small queries and edits that many rewrites share. An op's results are fixed, so changing them means making it again.

use ir::Name;
use tf_dialect::prelude::*;

/// The attributes that an op passes on to the ops that replace it: `device`, and those that start with `_`.
pub fn placement_attrs(op: Op) -> Few<(Name, Attr)> {
    op.attrs().filter(|(name, _)| *name == names::DEVICE || name.as_str().starts_with('_')).collect()
}

/// Whether the op tells XLA how to shard its results.
pub fn has_sharding(op: Op) -> bool {
    op.has_attr(names::XLA_SHARDING) || op.has_attr(names::XLA_SHARDING_V2)
}

/// Whether the op tells XLA how or where to run it.
pub(crate) fn is_annotated(op: Op) -> bool {
    has_sharding(op) || op.has_attr(names::XLA_FRONTEND_ATTRIBUTES) || op.logical_core().is_some()
}

/// Those of the named attributes that `op` has.
pub fn attrs_named<'s>(op: Op<'s>, names: &[&str]) -> Few<(Name<'s>, Attr<'s>)> {
    op.attrs().filter(|(name, _)| names.contains(&name.as_str())).collect()
}

/// The device that `func` states for `value`; `None` also if that is not one of its arguments.
pub fn device_of_argument<'s>(func: Func<'s>, value: Value<'s>) -> Option<Attr<'s>> {
    if value.arg_of() == Some(func.body()) { func.arg_attr(value.index(), names::ARG_DEVICE) } else { None }
}

/// The first value that `value` is not just an Identity of.
pub fn skip_identities(mut value: Value) -> Value {
    while let Some(op) = value.def().filter(|op| matches!(op.kind(), Kind::Identity | Kind::IdentityN)) {
        value = op.operand(value.index());
    }
    value
}

/// Whether `user` stays valid when an operand's type becomes more or less specific.
pub(crate) fn accepts_any_shape(user: Op) -> bool {
    use Kind::*;
    match user.kind() {
        DeviceReturn | Fetch | IslandYield | ExecEnter | ExecExit | ExecLoopCond | ExecMerge | ExecSwitch
        | ExecSwitchN | NextIterationSink | TensorCast => true,
        _ => user.is_tf(),
    }
}

/// `c + x` => `x + c` for a commutative op, so that rewrites need look on one side only.
pub(crate) fn move_constants_last(op: Op) {
    let is_constant = |value: &Value| value.def().is_some_and(|def| def.kind().has(Traits::CONSTANT));
    if op.operands().rev().skip_while(is_constant).any(|value| is_constant(&value)) {
        let (constants, others): (Vec<Value>, Vec<Value>) = op.operands().partition(is_constant);
        op.set_operands(others.into_iter().chain(constants));
    }
}

/// Replaces `op` with one that has the results that `keep` accepts, which take over their uses, and then `added`.
pub fn with_results<'s>(op: Op<'s>, keep: impl Fn(usize) -> bool, added: impl IntoIterator<Item = Type<'s>>) -> Op<'s> {
    let kept: Vec<Value> = op.results().filter(|result| keep(result.index())).collect();
    let new = Builder::before(op).op_like(op).operands(op.operands()).regions_of(op);
    let new = new.results(kept.iter().map(|result| result.ty())).results(added).build();
    for (old, new) in kept.iter().zip(new.results()) {
        old.replace_all_uses(new);
    }
    op.erase();
    new
}

/// Drops the operands that `keep` rejects.
pub fn retain_operands(op: Op, keep: impl Fn(usize) -> bool) {
    op.set_operands(op.operands().enumerate().filter(|(index, _)| keep(*index)).map(|(_, value)| value));
}

/// Adds operands after the last.
pub fn append_operands<'s>(op: Op<'s>, added: impl IntoIterator<Item = Value<'s>>) {
    op.set_operands(op.operands().chain(added));
}

/// Drops the results that `keep` rejects from an op whose regions each yield its results.
pub fn retain_yielded(op: Op, keep: impl Fn(usize) -> bool) -> Op {
    if (0..op.num_results()).all(&keep) {
        return op;
    }
    for block in op.blocks() {
        retain_operands(block.terminator(), &keep);
    }
    with_results(op, keep, [])
}

/// [`with_results`] for a launch or parallel_execute, whose regions each return a part of its results. The last region
/// computes `added`.
pub fn with_returned<'s>(op: Op<'s>, keep: impl Fn(Value<'s>) -> bool, added: &[Value<'s>]) -> Op<'s> {
    let mut results = op.results();
    let mut blocks = op.blocks().peekable();
    while let Some(block) = blocks.next() {
        let terminator = block.terminator();
        let kept = terminator.operands().zip(results.by_ref()).filter(|&(_, result)| keep(result));
        let added = if blocks.peek().is_none() { added } else { &[] };
        terminator.set_operands(kept.map(|(returned, _)| returned).chain(added.iter().copied()));
    }
    with_results(op, |index| keep(op.result(index)), added.iter().map(|value| value.ty()))
}

/// Moves `ops`, which are of one block and in order, into a new `tf_device.cluster` or `tf_device.launch`. It
/// returns those of their results that are used elsewhere.
pub fn wrap<'s>(b: Builder<'s>, kind: Kind, ops: &[Op<'s>]) -> Op<'s> {
    let body = Block::new(b.cx(), []);
    // The builder's position may be at one of the ops.
    let place = b.op(Kind::NoOp).build();
    for op in ops {
        op.move_to_end(body);
    }
    let escapes = |operand: Use| operand.op.ancestor_in(body).is_none();
    let results: Vec<Value> =
        ops.iter().flat_map(|op| op.results()).filter(|value| value.uses().into_iter().any(escapes)).collect();
    let wrapper = Builder::before(place).device_region(kind, body, &results).build();
    place.erase();
    for (inner, outer) in results.iter().zip(wrapper.results()) {
        inner.replace_uses_if(outer, escapes);
    }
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

/// Gives the users of an op that passes its operands on those operands, with a cast where the exact type matters.
pub fn bypass(op: Op) {
    if op.num_operands() != op.num_results() {
        return;
    }
    for (operand, result) in op.operands().zip(op.results()) {
        let exact = |user: Use| {
            operand.ty() != result.ty() && !operand.is_resource() && matches!(user.op.kind(), Kind::Return | Kind::Call)
        };
        if result.uses().into_iter().any(exact) {
            result.replace_uses_if(Builder::before(op).cast(operand, result.ty()), exact);
        }
    }
    op.replace_with(op.operands());
}

/// Edits the attributes of each op. Ops repeat a few dictionaries, and `edit` is called once for each.
pub fn edit_attrs<'s>(ops: impl IntoIterator<Item = Op<'s>>, edit: impl Fn(Attr<'s>) -> Attr<'s>) {
    let mut known = Map::default();
    for op in ops {
        let stated = op.dictionary();
        let edited = *known.entry(stated).or_insert_with(|| edit(stated));
        if edited != stated {
            op.set_dictionary(edited);
        }
    }
}
