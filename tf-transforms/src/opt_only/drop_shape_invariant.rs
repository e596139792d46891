//! Drops `shape_invariant` from every loop, also from those that run on the host.

use tf_dialect::prelude::*;

use crate::control_flow::drop_shape_invariant::is_loop;

pub const PASS: Pass = Pass::per_function("tf-drop-while-shape-invariant", "Drops shape_invariant from loops", run);

fn run(func: Func) -> Result<()> {
    for op in func.find_all(is_loop) {
        op.remove_attr("shape_invariant");
    }
    Ok(())
}
