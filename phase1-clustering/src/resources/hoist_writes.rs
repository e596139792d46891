//! Where all replicas end by writing one shared variable, only the first replica's value is written, after them.
//! ```text
//! tf_device.replicate { ...; AssignVariableOp(%shared, %x) }  =>  %x:2 = tf_device.replicate { ... }
//!                                                                 AssignVariableOp(%shared, %x#0)
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;
use tf_transforms::edit::{append_operands, with_results};
use tf_transforms::side_effects::{ModuleEffects, SideEffects};

pub const PASS: Pass = Pass::module(
    "tf-hoist-replicate-invariant-resource-writes",
    "Writes a shared variable once, after the replicas",
    run,
);

fn run(module: Module) -> Result<()> {
    let mut effects = None;
    for func in module.funcs() {
        let candidates: Vec<(Replicate, Vec<Op>)> =
            func.all::<Replicate>().into_iter().map(|replicate| (replicate, shared_writes(replicate))).collect();
        if candidates.iter().any(|(_, writes)| !writes.is_empty()) {
            let effects = effects.get_or_insert_with(|| ModuleEffects::new(module)).analyze(func);
            for (replicate, writes) in candidates {
                hoist(replicate, writes, &effects);
            }
        }
    }
    Ok(())
}

fn shared_writes(replicate: Replicate) -> Vec<Op> {
    replicate
        .body()
        .ops()
        .filter(|op| op.is(Kind::AssignVariableOp) && !op.operand(0).is_defined_in(replicate.op()))
        .collect()
}

fn hoist<'s>(replicate: Replicate<'s>, mut writes: Vec<Op<'s>>, effects: &SideEffects<'s>) {
    writes.retain(|&write| effects.successors(write).iter().all(|later| later.is(Kind::DeviceReturn)));
    if writes.is_empty() {
        return;
    }
    let (n, first) = (replicate.n(), replicate.num_results());
    append_operands(replicate.body().terminator(), writes.iter().map(|write| write.operand(1)));
    let new = with_results(
        replicate.op(),
        |_| true,
        writes.iter().flat_map(|write| std::iter::repeat_n(write.operand(1).ty(), n)),
    );
    for (write, value) in writes.iter().zip(new.results().skip(first).step_by(n)) {
        write.set_operand(1, value);
    }
    crate::order::move_all_after(new, writes);
}
