//! Moves the ops that are the same in every replica out of their replicate, above all the compilation.
//! ```text
//! replicate([%a, %b] as %x) {           %shape = tf.Shape(%a)
//!   %shape = tf.Shape(%x)         =>    %key = compile(%shape)
//!   %key = compile(%shape)              replicate([%a, %b] as %x) {
//!   execute(%x, %key)                     execute(%x, %key)
//! }                                     }
//! ```
//! Replicas run one program, so their inputs have one shape, and that of the first replica stands for all.

use tf_dialect::prelude::*;
use tf_dialect::views::Replicate;

pub const PASS: Pass = Pass::per_function(
    "tf-replicate-invariant-op-hoisting",
    "Moves ops that do not depend on the replica out of a replicate",
    run,
);

fn run(func: Func) -> Result<()> {
    for replicate in func.all::<Replicate>().into_iter().rev() {
        for shape in replicate.ops_of(Kind::Shape) {
            ask_first_replica(replicate, shape);
        }
        hoist(replicate);
    }
    Ok(())
}

fn ask_first_replica(replicate: Replicate, shape: Op) {
    if std::iter::once(shape).chain(shape.ancestors()).any(|op| has_virtual_device(replicate, op)) {
        return;
    }
    let in_first =
        |value: Value| (value.arg_of() == Some(replicate.body())).then(|| replicate.replica_operand(value.index(), 0));
    let input = shape.operand(0);
    if let Some(first) = in_first(input) {
        shape.set_operand(0, first);
    } else if let Some(variable) = input.def_of(Kind::ReadVariableOp).and_then(|read| in_first(read.operand(0))) {
        shape.replace_with([Builder::before(shape).simple(Kind::VariableShape, [variable], shape.result(0).ty())]);
    }
}

fn hoist(replicate: Replicate) {
    // The outer resources of the ops that stay, each with whether they only read it. No op may overtake those.
    let mut held = Map::<Value, bool>::default();
    for op in replicate.body().ops_without_terminator() {
        let mut resources = Few::new();
        let mut varies = false;
        op.walk(|inner| {
            varies |= inner.is(Kind::_TPUDeviceOrdinalPlaceholder) || has_virtual_device(replicate, inner);
            for operand in inner.operands() {
                if operand.is_defined_in(replicate.op()) {
                    varies = varies || !operand.is_defined_in(op);
                } else if operand.is_resource() {
                    resources.push((operand, inner.is(Kind::ReadVariableOp)));
                }
            }
        });
        let overtakes =
            |(handle, reads): &(Value, bool)| held.get(handle).is_some_and(|only_read| !(*reads && *only_read));
        if varies || resources.iter().any(overtakes) {
            for (handle, reads) in resources {
                *held.entry(handle).or_insert(true) &= reads;
            }
        } else {
            op.move_before(replicate.op());
        }
    }
}

/// Whether the `device` of `op` is one of the aliases that `replicate` defines.
fn has_virtual_device(replicate: Replicate, op: Op) -> bool {
    op.device().is_some_and(|device| replicate.replica_device(device, 0).is_some())
}
