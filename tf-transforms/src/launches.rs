//! Replaces launches with a device on each of their ops.
//! ```text
//! launch on "CPU:0" { tf.A }   =>   tf.A {device = "CPU:0"}
//! ```

use tf_dialect::prelude::*;
use tf_dialect::views::Launch;

/// The inverse of putting each op that has a device in a launch.
pub const PASS: Pass = Pass::per_function("dissolve-launches", "Replaces launches with a device on each op", run);

/// Dissolves every launch of a function, innermost first.
pub fn run(func: Func) -> Result<()> {
    func.all::<Launch>().into_iter().rev().try_for_each(dissolve_launch)
}

/// Gives the ops of a launch its device, and moves them in front of it. A launch within it keeps its own.
pub fn dissolve_launch(launch: Launch) -> Result<()> {
    let (device, ids) = (launch.required(names::DEVICE, Some)?, launch.attr(names::PARALLEL_IDS));
    launch.try_walk(|op| {
        if !op.is_tf() || op.enclosing(Kind::Launch) != Some(launch.op()) {
            return Ok(());
        }
        if let Some(ids) = ids {
            op.set_attr(names::PARALLEL_IDS, ids);
        }
        match op.attr(names::DEVICE).map(Attr::as_str) {
            None | Some(Some("")) => op.set_attr(names::DEVICE, device),
            Some(Some(own)) => ensure!(own == launch.device(), launch,
                "runs on '{}', but holds a {} that is placed on '{own}'", launch.device(), op.name();
                "remove the device of that op"),
            Some(None) => bail!(launch, "holds a {} whose 'device' is not a string", op.name()),
        }
        Ok::<_, Error>(())
    })?;
    launch.replace_with(launch.body().inline_at(Builder::before(launch.op()), []));
    Ok(())
}
