//! Gathers each run of ops that have one `device` into a `tf_device.launch`.

use tf_dialect::prelude::*;
use tf_transforms::side_effects::ModuleEffects;

use crate::order::{Dependencies, move_all_after};

pub const PASS: Pass =
    Pass::module("tf-device-cluster-formation", "Gathers runs of ops on one device into launches", run);

fn run(module: Module) -> Result<()> {
    let effects = ModuleEffects::new(module);
    for func in module.funcs() {
        let effects = effects.analyze(func);
        for block in func.blocks().chain(func.ops_of(Kind::Island).into_iter().map(Op::body)) {
            group(block, &mut Dependencies::new(block, Some(&effects)));
        }
    }
    Ok(())
}

fn group<'s>(block: Block<'s>, dependencies: &mut Dependencies<'_, 's>) {
    let mut open = IndexMap::<&str, IndexSet<Op>>::default();
    for op in block.ops() {
        let Some(device) = op.device() else { continue };
        let run = open.entry(device).or_default();
        // The run's users will move after it, so an op may join only if it needs nothing else from since its start.
        let joins =
            |first: &Op| dependencies.of(op).iter().all(|earlier| run.contains(earlier) || earlier.is_before(*first));
        if !run.first().is_none_or(joins) {
            close(device, std::mem::take(run), dependencies);
        }
        run.insert(op);
    }
    for (device, run) in open {
        close(device, run, dependencies);
    }
}

fn close<'s>(device: &str, run: IndexSet<Op<'s>>, dependencies: &mut Dependencies<'_, 's>) {
    let members = Vec::from_iter(run);
    let (last, after) = (members[members.len() - 1], dependencies.dependents_between(&members));
    let launch = tf_transforms::edit::wrap(Builder::after(last), Kind::Launch, &members);
    launch.set_attr(names::DEVICE, device);
    for op in &members {
        op.remove_attr(names::DEVICE);
    }
    move_all_after(launch, after);
    dependencies.merge(&members, launch);
}
