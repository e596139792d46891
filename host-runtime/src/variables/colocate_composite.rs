//! Places each read and write of a packed variable on the core whose part it means: the one that takes or gives the
//! value, or else the first.
//! ```text
//! replicate(%packed as %v) {           replicate(%packed as %v) {
//!   tf.ReadVariableOp(%v)        =>      launch on TPU_REPLICATED_CORE_0 { tf.ReadVariableOp(%v) }
//! }                                    }
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::{Launch, ParallelExecute, Replicate, launch_of};
use tpu_metadata::{DeviceName, aliases};

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-colocate-composite-resource-ops",
    "Places reads and writes of packed variables on the replica's TPU",
    run,
);

pub fn is_composite(device: &str) -> bool {
    DeviceName::is_of_kind(device, "COMPOSITE")
}

fn run(func: Func) -> Result<()> {
    let first_core = aliases::core(0);
    for replicate in func.all::<Replicate>().into_iter().filter(|op| op.replica_device(&first_core, 0).is_some()) {
        for op in accesses(replicate.body().args().skip(replicate.num_replicated_args())) {
            place(op, &first_core);
        }
    }
    // A cluster of one replica has no replicate, and uses the function's packed arguments themselves.
    let is_packed = |attrs: &Attr| attrs.get(names::ARG_DEVICE).and_then(Attr::as_str).is_some_and(is_composite);
    let packed = func.args().zip(func.arg_attrs()).filter(|(_, attrs)| is_packed(attrs)).map(|(arg, _)| arg);
    let alone = |op: &Op| op.enclosing(Kind::Replicate).is_none();
    let unplaced = Vec::from_iter(accesses(packed).filter(|op| op.device().is_none() && alone(op)));
    if !unplaced.is_empty()
        && let Some(first) = func.find(|op| is_execute(op) && alone(&op)).and_then(launch_of)
    {
        for op in unplaced {
            place(op, first.device());
        }
    }
    Ok(())
}

/// The reads and writes of `handles`.
fn accesses<'s>(handles: impl Iterator<Item = Value<'s>>) -> impl Iterator<Item = Op<'s>> {
    let (mut handles, mut found) = (Vec::from_iter(handles), Vec::new());
    while let Some(handle) = handles.pop() {
        for Use { op, index } in handle.uses() {
            match op.kind() {
                Kind::Identity => handles.push(op.result(0)),
                Kind::ReadVariableOp | Kind::AssignVariableOp if index == 0 => found.push(op),
                _ => {}
            }
        }
    }
    found.into_iter()
}

fn place(access: Op, first_core: &str) {
    let execute = match access.kind() {
        Kind::ReadVariableOp => access.users().into_iter().find(|&user| is_execute(user)),
        _ => maker(access.operand(1)).filter(|&op| is_execute(op)),
    };
    Builder::before(access).launch_around(execute.and_then(launch_of).map_or(first_core, |core| core.device()), access);
}

fn is_execute(op: Op) -> bool {
    matches!(op.kind(), Kind::TPUExecute | Kind::TPUExecuteAndUpdateVariables)
}

/// The op that makes `value`, within any launch and parallel_execute.
fn maker(value: Value) -> Option<Op> {
    let def = value.def()?;
    match (def.view::<ParallelExecute>(), def.view::<Launch>()) {
        (Some(parallel), _) => maker(parallel.returned().nth(value.index())?),
        (_, Some(launch)) => maker(launch.body().terminator().operand(value.index())),
        _ => Some(def),
    }
}
