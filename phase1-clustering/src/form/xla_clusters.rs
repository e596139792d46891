//! Puts each outermost call that must be compiled in a cluster of its own.
//! ```text
//! tf.StatefulPartitionedCall {f = @f, _xla_compile_device_type = "CPU"}  =>  tf_device.cluster { the call }
//! ```

use tf_dialect::prelude::*;
use tf_transforms::calls::{Order, follow_calls};
use tf_transforms::edit::placement_attrs;

use super::SOFT_PLACEMENT;
use crate::prepare::validate_xla_inputs::is_entry;

pub const PASS: Pass = Pass::module("tf-xla-cluster-formation", "Puts each outermost compiled call in a cluster", run);

fn run(module: Module) -> Result<()> {
    let symbols = SymbolTable::new(module);
    let entries = module.funcs().into_iter().filter(|&func| is_entry(func));
    follow_calls(&symbols, entries, Order::NearestFirst, |op, callee| {
        let is_partitioned_call = matches!(op.kind(), Kind::PartitionedCall | Kind::StatefulPartitionedCall);
        if is_partitioned_call && op.has_attr(names::COMPILE_DEVICE_TYPE) {
            wrap(op, callee);
            return false;
        }
        // The runtime places and partitions such a call as a unit, which inlining would undo.
        if is_partitioned_call && !callee.is_declaration() {
            callee.set_attr(names::NO_INLINE, true);
        }
        true
    });
    Ok(())
}

fn wrap(call: Op, callee: Func) {
    let body = Block::new(call.cx(), []);
    let cluster = Builder::before(call).op(Kind::Cluster).results(call.result_types()).attrs(placement_attrs(call));
    let cluster = cluster.attr(names::OUTLINED_NAME, callee.symbol()).attr(SOFT_PLACEMENT, true).region([body]).build();
    for (inner, outer) in call.results().zip(cluster.results()) {
        inner.replace_all_uses(outer);
    }
    call.move_to_end(body);
    Builder::after(call).effect(Kind::DeviceReturn, call.results());
}
