//! Marks the ops of a cluster that XLA cannot compile, if soft placement allows them to run on the host.

use std::fmt;

use tf_dialect::prelude::*;
use tf_dialect::table::{Backend, KernelGap, kernel_gap};
use tf_transforms::calls::functions_reached_from;

use super::open_shapes::counts_data;
use super::{is_for_host, is_marked};
use crate::form::SOFT_PLACEMENT;

/// Only marks; a later pass moves the ops. [`host_reason`] tells why an op was marked.
pub const PASS: Pass = Pass::per_function(
    "tf-mark-ops-for-outside-compilation",
    "Marks the ops of clusters that must run on the host",
    run,
);

/// Runs before inlining, which drops a call's mark.
pub const IN_HOST_CALLS: Pass = Pass::module(
    "mark-ops-in-host-calls",
    "Marks what XLA cannot compile in the functions that are called under outside compilation",
    in_host_calls,
);

/// The start of the name of a mark that the user did not make.
const AUTOMATIC: &str = "auto";
pub(super) const UNKNOWN_SHAPE: &str = "auto_unknown_shape";

/// The way out for an op that a TPU cannot run.
pub const MOVE_TO_HOST: &str = "turn on soft placement with tf.config.set_soft_device_placement(True), or wrap the op in tf.tpu.outside_compilation";

/// Why an op runs on the host.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum HostReason {
    /// The user's program asks for outside compilation.
    Requested,
    /// It works on strings, which XLA has no type for.
    Strings,
    /// Phase 2 has no rule for it.
    NoLowering,
    /// Phase 2 lowers it, but TensorFlow's runtime, which compiles what the host program holds, does not.
    NotInRuntime,
    /// The TPU has the op, but not for this type.
    Type(DType),
    /// It could be compiled, and is where soft placement is off.
    Preferred,
    /// It shares a variant with a host op, and variants cannot be sent.
    SharesVariant,
    /// It only prepares an argument for a host op.
    FeedsHost,
    /// It makes or uses a value whose shape depends on data.
    UnknownShape,
}

impl fmt::Display for HostReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            HostReason::Requested => "the program asks for outside compilation",
            HostReason::Strings => "it works on strings, which XLA does not have",
            HostReason::NoLowering => "XLA has no such op",
            HostReason::NotInRuntime => "TensorFlow's runtime has no XLA kernel for it",
            HostReason::Type(dtype) => return write!(f, "TensorFlow's TPU kernel for it takes no {}", dtype.name()),
            HostReason::Preferred => "soft placement prefers the host for it",
            HostReason::SharesVariant => "it shares a variant with a host op, and variants cannot be sent",
            HostReason::FeedsHost => "it only prepares an argument for a host op",
            HostReason::UnknownShape => "it makes or uses a value whose shape depends on data",
        })
    }
}

/// Why `op` is marked for the host, if it is; for use once this pass has run.
pub fn host_reason(op: Op) -> Option<HostReason> {
    Some(match op.str_attr(names::OUTSIDE_COMPILATION)? {
        "" => HostReason::FeedsHost,
        UNKNOWN_SHAPE => HostReason::UnknownShape,
        AUTOMATIC => HostReason::SharesVariant,
        name if name.starts_with(AUTOMATIC) => why_not_compilable(op).unwrap_or(HostReason::Requested),
        _ => HostReason::Requested,
    })
}

fn run(func: Func) -> Result<()> {
    mark_uncompilable(func)?;
    super::open_shapes::mark(func);
    Ok(())
}

fn mark_uncompilable(func: Func) -> Result<()> {
    for cluster in func.ops_of(Kind::Cluster) {
        let (mut marked, mut stuck) = (Vec::new(), Vec::new());
        cluster.walk_post(|op| match is_marked(op) {
            true => marked.push(op),
            false if op.is(Kind::Assert) => trim_assertion(op),
            false => stuck.extend(why_not_compilable(op).map(|reason| (op, reason))),
        });
        if !cluster.flag(SOFT_PLACEMENT) {
            let refusals = stuck.drain(..).filter(|&(op, reason)| reason != HostReason::Preferred && !is_for_host(op));
            Error::all(
                refusals.map(|(op, reason)| op.error(format_args!("cannot be compiled: {reason}")).help(MOVE_TO_HOST)),
            )?;
        }
        for (number, &(op, _)) in stuck.iter().enumerate() {
            op.set_attr(names::OUTSIDE_COMPILATION, format!("{AUTOMATIC}{number}"));
            marked.push(op);
        }
        mark_variant_neighbors(cluster, &mut marked);
        // An op moves to the host with all that it holds.
        for op in marked.into_iter().filter(|op| op.ancestors().any(is_marked)) {
            op.remove_attr(names::OUTSIDE_COMPILATION);
        }
    }
    Ok(())
}

/// XLA drops an assertion, so one on the device can do without the strings that only the host could give it.
fn trim_assertion(op: Op) {
    if is_for_host(op) {
        return;
    }
    for index in 1..op.num_operands() {
        let data = op.operand(index);
        if data.dtype() == DType::String && data.constant_attr().is_none() {
            op.set_operand(index, op.operand(0));
            op.remove_attr("T");
        }
    }
}

fn in_host_calls(module: Module) -> Result<()> {
    let marked = module.funcs().into_iter().flat_map(|func| super::marked_in(func.op()));
    let calls: Vec<Op> = marked.filter(|op| op.kind().has(Traits::CALL)).collect();
    let symbols = SymbolTable::new(module);
    for call in calls {
        let mark = call.required(names::OUTSIDE_COMPILATION, Some)?;
        for func in functions_reached_from(&symbols, call) {
            let stuck = func.find_all(|op| !op.is(Kind::Const) && why_not_compilable(op).is_some());
            for op in stuck {
                op.set_attr(names::OUTSIDE_COMPILATION, mark);
            }
        }
    }
    Ok(())
}

fn why_not_compilable(op: Op) -> Option<HostReason> {
    let kind = op.kind();
    // XLA drops an assertion, which is far cheaper than a trip to the host.
    if !op.is_tf() || matches!(kind, Kind::Assert | Kind::Yield) {
        return None;
    }
    let is_string =
        |ty: Type| ty.dtype() == DType::String || ty.subtypes().iter().any(|subtype| subtype.dtype() == DType::String);
    if op.operand_types().chain(op.result_types()).any(is_string) {
        return Some(HostReason::Strings);
    }
    match kernel_gap(op, Backend::Tpu) {
        Some(KernelGap::NoKernel) if phase2_lowering::has_rule(kind) => Some(HostReason::NotInRuntime),
        Some(KernelGap::NoKernel) => Some(HostReason::NoLowering),
        Some(KernelGap::Type(dtype)) => Some(HostReason::Type(dtype)),
        None if kind.has(Traits::SOFT_PLACED_ON_HOST) => Some(HostReason::Preferred),
        // On the host such an op does not stand in the way of phase 2.
        None if kind.has(Traits::XLA_KERNEL) && !phase2_lowering::has_rule(kind) && !counts_data(op) => {
            Some(HostReason::Preferred)
        }
        None => None,
    }
}

/// A variant cannot be sent, so the ops that make and use one go to the host together.
fn mark_variant_neighbors(cluster: Op, marked: &mut Vec<Op>) {
    let mut next = 0;
    while let Some(&op) = marked.get(next) {
        next += 1;
        let makers = op.operands().filter(|value| value.is_variant()).filter_map(Value::def);
        for other in makers.chain(op.results().filter(|value| value.is_variant()).flat_map(Value::users)) {
            if cluster.contains(other) && !other.kind().has(Traits::TERMINATOR) && !is_for_host(other) {
                other.set_attr(names::OUTSIDE_COMPILATION, AUTOMATIC);
                marked.push(other);
            }
        }
    }
}
