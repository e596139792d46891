//! Refuses a TPU cluster that takes or gives what no TPU program can: a string, or a variant such as a list.

use tf_dialect::prelude::*;
use tf_dialect::source::Source;

pub const CHECK: Pass = Pass::module(
    "verify-cluster-interfaces",
    "Checks that only numbers and variables enter and leave a TPU",
    |module| super::outlined_clusters(module).into_iter().try_for_each(|(call, func)| check(call, func)),
);

fn check(call: Op, func: Func) -> Result<()> {
    let cannot_cross = |value: &Value| matches!(value.dtype(), DType::String | DType::Variant);
    if let Some(arg) = func.args().find(cannot_cross) {
        let (source, dtype) = (Source::of(call.operand(arg.index())), arg.dtype().name());
        let user = arg.users().first().copied().filter(|user| user.is_tf()).unwrap_or(call);
        bail!(user, "runs on the TPU and uses {source}, but a {dtype} cannot be passed there";
            "put the op under tf.tpu.outside_compilation, or turn the value into numbers before the TPU computation");
    }
    if let Some(value) = func.terminator().operands().find(cannot_cross) {
        bail!(value.def().unwrap_or(call), "gives a {}, which a TPU computation cannot return", value.dtype().name();
            "return numbers; a TensorArray gives them with stack()");
    }
    Ok(())
}
