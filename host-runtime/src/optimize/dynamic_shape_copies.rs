//! Places each `tf.TPUCopyWithDynamicShape`, which copies only the filled part of a buffer, on the TPU it copies to.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::views::Launch;
use tf_transforms::edit::with_returned;
use tpu_metadata::{Devices, aliases};

/// ```text
/// launch on host {                               %x = launch on host { tf.Cast }
///   %x = tf.Cast                           =>    launch on TPU { tf.TPUCopyWithDynamicShape(%x) }
///   return tf.TPUCopyWithDynamicShape(%x)
/// }
/// ```
pub const EXTRACT: Pass = Pass::per_function(
    "tf-extract-tpu-copy-with-dynamic-shape-op",
    "Moves TPUCopyWithDynamicShape from a host launch to a TPU launch",
    extract,
);

fn extract(func: Func) -> Result<()> {
    for copy in func.ops_of(Kind::TPUCopyWithDynamicShape) {
        let Some(launch) = copy.parent().and_then(Launch::of) else {
            bail!(copy, "is not in a host launch"; "mark it for outside compilation, at the head of its cluster")
        };
        let tpu = tpu_of(launch, copy)?;
        let terminator = launch.body().terminator();
        if copy.users().into_iter().any(|user| user != terminator) {
            continue;
        }
        let inner = copy.operands().filter(|operand| operand.is_defined_in(launch.op())).unique();
        let extra = inner.filter(|&operand| !terminator.operands().contains(&operand)).collect_vec();
        let builder = Builder::after(launch.op());
        let moved = builder.launch_around(&tpu, builder.copy(copy));
        let mut copied = Set::default();
        for (result, returned) in
            launch.results().zip(terminator.operands()).filter(|(_, value)| value.def() == Some(copy))
        {
            result.replace_all_uses(moved.result(returned.index()));
            copied.insert(result);
        }
        let host = with_returned(launch.op(), |result| !copied.contains(&result), &extra);
        moved.remap_operands(
            &terminator.operands().zip(host.results()).filter(|(value, _)| value.is_defined_in(host)).collect(),
        );
        copy.erase();
    }
    Ok(())
}

/// The first TPU, given a launch on its host.
fn tpu_of(launch: Launch, copy: Op) -> Result<String> {
    if launch.device() == aliases::host(0) {
        return Ok(aliases::core(0));
    }
    match Devices::around(copy)?.tpus().next() {
        Some(tpu) if tpu.host().to_string() == launch.device() => Ok(tpu.to_string()),
        _ => bail!(copy, "runs on '{}', which is not the host of the first TPU core", launch.device();
            "leave its device to outside compilation"),
    }
}
