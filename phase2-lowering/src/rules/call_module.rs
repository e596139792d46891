//! Calls of serialized StableHLO, which is what jax2tf makes of a JAX function.

use super::prelude::*;
use crate::serialized::{Replay, corrupt};
use hlo::vhlo::Module;
use ir::{Attr, Located};

family! { "serialized StableHLO":
    XlaCallModule => Many(call_module),
}

/// The newest calling convention of TensorFlow 2.22.
const NEWEST_VERSION: i64 = 10;

fn call_module(op: Node) -> Result<Vec<Value>> {
    let version = op.int_attr("version")?;
    require!(
        version <= NEWEST_VERSION,
        "has the calling convention {version}, and {NEWEST_VERSION} is the newest that the bridge knows";
        "export it with an older jax_export_calling_convention_version"
    );
    require!(
        op.strs_attr("dim_args_spec")?.is_empty(),
        "takes its sizes in a form that JAX has not written since 0.4.6";
        "export it again with a newer JAX"
    );
    require!(
        !op.flag("has_token_input_output"),
        "has ordered effects, which are not supported";
        "export it without prints and callbacks"
    );
    let module = Module::read(op.attr("module", Attr::as_bytes)?).ok_or_else(corrupt)?;
    let replay = Replay::new(&module, op);
    let mut arguments = op.all_inputs()?;
    if let Some(&size) = arguments.iter().flat_map(|argument| argument.dims()).find(|size| size.depends_on_data()) {
        return Err(hlo::Error::NeedsNumber(size).into());
    }
    let platforms = op.strs_attr("platforms")?;
    let index = platform_index(op, &platforms)?;
    // A module for several platforms is told first which one it is on.
    if platforms.len() > 1 {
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

/// Which of the platforms that the module was exported for is taken.
fn platform_index(op: Node, platforms: &[&str]) -> Result<usize> {
    let options = op.walk.options;
    let wanted = match (options.chosen.platform.as_deref(), platforms) {
        (_, []) => return Ok(0),
        (Some(chosen), _) => chosen,
        (None, _) if options.is_for_tpu() => "TPU",
        (None, [only]) => only,
        (None, _) => "CPU",
    };
    if let Some(index) = platforms.iter().position(|platform| platform.eq_ignore_ascii_case(wanted)) {
        return Ok(index);
    }
    if op.strs_attr("disabled_checks")?.contains(&"platform") {
        return Ok(0);
    }
    let flags = platforms.iter().map(|platform| format!("--platform {}", platform.to_lowercase())).join(" or ");
    let error = op.op.error(format_args!("was exported for {}, and not for {wanted}", platforms.join(" and ")));
    Err(error.help(format_args!("choose one with {flags}, or export it for {wanted} too")).into())
}
