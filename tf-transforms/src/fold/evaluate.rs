//! Folding, and finding static shapes, through an op's lowering rule.

use tf_dialect::prelude::*;

use super::{Constants, Folded, filled};

/// Whether the op's results are a function of its operands' values that is the same on every device.
pub(crate) fn may_evaluate(op: Op) -> bool {
    let kind = op.kind();
    let placed = |prefix: &&str| kind.name().starts_with(prefix);
    kind.has(Traits::PURE)
        && !kind.traits().intersects(Traits::NO_CONSTANT_FOLD | Traits::NAMES_FUNCTIONS | Traits::CONSTANT)
        && op.is_tf()
        && !["tf.Stateless", "tf.TPU", "tf.Xla", "tf._"].iter().any(placed)
}

pub(super) fn constant_results(op: Op, constants: Constants) -> Option<Few<Folded>> {
    let is_empty = |ty: Type| ty.num_elements() == Some(0);
    if op.result_types().all(is_empty) && op.kind().has(Traits::REGISTERED) && may_evaluate(op) {
        return op.result_types().map(|ty| filled(ty, 0).map(Folded::from)).collect();
    }
    let _ = constants;
    None
}

pub(crate) fn result_shapes(_op: Op, _constants: Constants) -> Option<Few<Option<Few<i64>>>> {
    None
}
