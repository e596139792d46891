//! Calls of serialized StableHLO, which is what jax2tf makes of a JAX function.

use super::prelude::*;
use crate::serialized::{Module, Replay};
use ir::Attr;

family! { "serialized StableHLO":
    XlaCallModule => Many(call_module),
}

fn call_module(op: Node) -> Result<Vec<Value>> {
    require!(
        op.strs_attr("dim_args_spec")?.is_empty(),
        "takes its sizes in a form that JAX has not written since 0.4.6"
    );
    require!(!op.flag("has_token_input_output"), "has ordered effects, which are not supported");
    let module = Module::read(op.attr("module", Attr::as_bytes)?)?;
    let replay = Replay::new(&module, op);
    let mut arguments = op.all_inputs()?;
    // A module for several platforms is told first which one it is on.
    let platforms = op.strs_attr("platforms")?;
    if platforms.len() > 1 {
        let wanted = if op.walk.is_for_tpu { "TPU" } else { "CPU" };
        let index = platforms.iter().position(|platform| platform.eq_ignore_ascii_case(wanted)).unwrap_or(0);
        arguments.insert(0, op.b.scalar(replay.first_parameter("main").unwrap_or(S32), index as i64));
    }
    op.b.take_error()?;
    let results = replay.call("main", &arguments)?;
    require!(
        results.len() == op.op.num_results(),
        "has {} results, but its module gives {}",
        op.op.num_results(),
        results.len()
    );
    Ok(results)
}
