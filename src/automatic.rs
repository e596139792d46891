//! Finds the clusters of a graph with no marks for compilation.

use phase1_clustering::split::{Reason, Split};
use tf_dialect::prelude::*;

/// Warns of the first matrix product or convolution that stays on the host, since those are what users compile for.
pub(crate) fn warn_of_heavy_ops(parts: &Split) {
    use Kind::*;
    let is_heavy = |op: Op| {
        matches!(op.kind(), MatMul | BatchMatMul | BatchMatMulV2 | BatchMatMulV3 | Einsum | Conv2D | Conv3D | DepthwiseConv2dNative)
    };
    let mut heavy = parts.host_ops.iter().filter(|&&(op, _)| is_heavy(op));
    let Some((op, reason)) = heavy.next() else { return };
    let others = match heavy.count() {
        0 => String::new(),
        count => format!(", as do {count} more products and convolutions"),
    };
    let help = if let Reason::Refused(error) = reason { error.diagnostics()[0].help.as_deref() } else { None };
    let warning = op.error(format_args!("stays on the host{others}: {reason}"));
    op.cx().warn(warning.help(help.unwrap_or("`bridge explain` lists what stays on the host")));
}
