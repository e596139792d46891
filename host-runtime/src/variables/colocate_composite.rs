//! Places the reads and writes of a packed variable on each replica's first core, whose part they then mean.
//! ```text
//! replicate(%packed as %v) {           replicate(%packed as %v) {
//!   tf.ReadVariableOp(%v)        =>      launch on TPU_REPLICATED_CORE_0 { tf.ReadVariableOp(%v) }
//! }                                    }
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;
use tpu_metadata::aliases;

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-colocate-composite-resource-ops",
    "Places reads and writes of packed variables on the replica's TPU",
    run,
);

fn run(func: Func) -> Result<()> {
    let device = aliases::core(0);
    for replicate in func.all::<Replicate>().into_iter().filter(|op| op.replica_device(&device, 0).is_some()) {
        let mut handles: Vec<Value> = replicate.body().args().skip(replicate.num_replicated_args()).collect();
        while let Some(handle) = handles.pop() {
            for Use { op, index } in handle.uses() {
                match op.kind() {
                    Kind::Identity => handles.push(op.result(0)),
                    Kind::ReadVariableOp | Kind::AssignVariableOp if index == 0 => {
                        Builder::before(op).launch_around(&device, op);
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}
