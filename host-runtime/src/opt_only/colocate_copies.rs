//! Places each `tf.TPUCopyWithDynamicShape` of an exported program by the TPU program that it feeds.

use itertools::Itertools;
use tf_dialect::prelude::*;

pub const PASS: Pass = Pass::per_function(
    "tf-colocate-tpu-copy-with-dynamic-shape",
    "Gives TPUCopyWithDynamicShape the device of the TPUExecute that it feeds",
    run,
);

fn run(func: Func) -> Result<()> {
    for execute in func.find_all(|op| matches!(op.kind(), Kind::TPUExecute | Kind::TPUExecuteAndUpdateVariables)) {
        let Some(device) = execute.device() else { continue };
        let mut pending = execute.operands().collect_vec();
        let mut seen = Set::default();
        while let Some(value) = pending.pop() {
            let Some(op) = value.def() else { continue };
            if !seen.insert(value) {
                continue;
            }
            match op.kind() {
                Kind::TPUCopyWithDynamicShape => op.set_attr(names::DEVICE, device),
                Kind::Island | Kind::Launch => pending.extend(op.body().terminator().get_operand(value.index())),
                Kind::TPUExecute | Kind::TPUExecuteAndUpdateVariables => {}
                _ => pending.extend(op.operands()),
            }
        }
    }
    Ok(())
}
