//! The bridge for TF1 session graphs.
//!
//! Such a graph cannot become a list of ops: its Switch, Merge and Enter nodes, and its reference variables, mean
//! something only to TensorFlow's executor. So each TPU cluster is taken out into a function of a nested module, goes
//! through the usual pipeline there, and is put back.

pub mod coarsen;
pub mod inline;
mod marks;
pub mod outline;
pub mod validate;

use tf_dialect::prelude::*;

/// The name of the nested module, and the stem of its functions' names.
const OUTLINED: &str = "_tpu_v1_compat_outlined";

/// Whether a module has V1 control flow or reference variables, or is a graph that states no outputs.
pub fn is_session_graph(module: Module) -> bool {
    if module.func("main").is_some_and(tf_dialect::entry::is_whole_graph) {
        return true;
    }
    let has_references = |island: Op| island.result_types().any(TfType::is_ref);
    // Only the ops of a graph can be V1's.
    let nodes = module.ops_whose_kind(|kind| kind.is_of(Dialect::Executor));
    nodes.into_iter().any(|op| is_v1_control_flow(op) || (op.is(Kind::Island) && has_references(op)))
}

fn is_v1_control_flow(op: Op) -> bool {
    use Kind::*;
    matches!(
        op.kind(),
        ExecSwitch
            | ExecSwitchN
            | ExecMerge
            | ExecEnter
            | ExecExit
            | ExecLoopCond
            | ExecControlTrigger
            | NextIterationSource
            | NextIterationSink
    )
}

fn is_for_tpu(op: Op) -> bool {
    op.str_attr(names::COMPILE_DEVICE_TYPE) == Some("TPU")
}
