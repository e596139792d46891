//! Small queries and edits that many rewrites share.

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
pub fn is_annotated(op: Op) -> bool {
    has_sharding(op) || op.has_attr(names::XLA_FRONTEND_ATTRIBUTES) || op.logical_core().is_some()
}

/// Those of the named attributes that `op` has.
pub fn attrs_named<'s>(op: Op<'s>, names: &[&str]) -> Few<(Name<'s>, Attr<'s>)> {
    op.attrs().filter(|(name, _)| names.contains(&name.as_str())).collect()
}

/// The first value that `value` is not just an Identity of.
pub fn skip_identities(mut value: Value) -> Value {
    while let Some(op) = value.def().filter(|op| matches!(op.kind(), Kind::Identity | Kind::IdentityN)) {
        value = op.operand(value.index());
    }
    value
}

/// Whether `user` stays valid when an operand's type becomes more or less specific.
pub fn accepts_any_shape(user: Op) -> bool {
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
