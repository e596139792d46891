//! Checks a session graph for what the V1 bridge cannot take apart.

use tf_dialect::prelude::*;

use super::{is_for_tpu, is_v1_control_flow};

pub const PASS: Pass = Pass::per_function("tf-tpu-validate-session-inputs", "Checks a TF1 session graph for TPUs", run);

fn run(func: Func) -> Result<()> {
    func.try_walk(|op| {
        // Coarsening would pass over such an op, and leave it to the host.
        if op.has_attr(names::REPLICATION_INFO) {
            tpu_metadata::check_compile_attrs(op)?;
        }
        let in_cluster = || is_for_tpu(op) || op.has_attr(names::TPU_REPLICATE);
        ensure!(!is_v1_control_flow(op) || !in_cluster(), op, "is V1 control flow inside a TPU computation";
            "give the GraphDef or the SavedModel, whose import turns it into If and While");
        if op.is(Kind::InfeedDequeueTuple) && op.device().is_some_and(|device| device.contains("TPU_REPLICATED_CORE")) {
            op.warn("is placed on one core, which is honoured only through its sharding");
        }
        Ok(())
    })
}
