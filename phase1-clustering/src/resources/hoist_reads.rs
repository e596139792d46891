//! Reads a host variable once, before the replicas, if none of them writes it.

use tf_dialect::prelude::*;
use tpu_metadata::DeviceName;

pub const PASS: Pass =
    Pass::per_function("tf-hoist-broadcast-read", "Reads a host variable once for all replicas", run);

fn run(func: Func) -> Result<()> {
    for replicate in func.ops_of(Kind::Replicate) {
        let mut hoistable = Map::default();
        for read in replicate.ops_of(Kind::ReadVariableOp) {
            let handle = read.operand(0);
            let only_read =
                || handle.users().into_iter().all(|user| user.is(Kind::ReadVariableOp) || !replicate.contains(user));
            if *hoistable
                .entry(handle)
                .or_insert_with(|| !handle.is_defined_in(replicate) && is_on_cpu(func, handle) && only_read())
            {
                read.move_before(replicate);
            }
        }
    }
    Ok(())
}

fn is_on_cpu(func: Func, handle: Value) -> bool {
    let of_argument = || tf_transforms::edit::device_of_argument(func, handle)?.as_str();
    handle
        .def()
        .map_or_else(of_argument, TfOp::device)
        .and_then(DeviceName::parse)
        .is_some_and(|device| device.kind == Some("CPU"))
}
