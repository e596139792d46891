//! Reading the sharding that one op states.

use tf_dialect::names::XLA_SHARDING_V2;
use tf_dialect::prelude::*;
use tf_dialect::views::ParallelExecute;

use super::{Choice, Origin};
use crate::Sharding;

/// The `_XlaSharding` of an op in or around the cluster `call`.
pub fn stated<'s>(call: Op<'s>, op: Op<'s>) -> Result<Option<Attr<'s>>> {
    let string = |name| op.attr(name).filter(|attr| attr.as_bytes().is_some());
    let Some(first) = string(names::XLA_SHARDING).or(string(XLA_SHARDING_V2)) else { return Ok(None) };
    let second = string(XLA_SHARDING_V2).unwrap_or(first);
    if !agree(first, second) {
        let (first, second) = (describe(first), describe(second));
        let error =
            call.loc().error(format_args!("{} has two shardings that differ: {first} and {second}", subject(op)));
        return Err(error
            .note(op.loc(), "it is here")
            .help(format_args!("make its '{XLA_SHARDING_V2}' equal its '{}'", names::XLA_SHARDING)));
    }
    Ok(Some(second))
}

/// The logical core that an op is placed on, as in `/device:TPU_REPLICATED_CORE:1`.
pub fn placed(op: Op) -> Option<Choice> {
    let core = op.logical_core()?;
    Some(Choice { attr: Attr::string(op.cx(), Sharding::Maximal(core).encode()), origin: Origin::Placement(op.sent()) })
}

/// The partitioned input that an operand of a cluster is, or is read from.
pub fn partitioned_input(operand: Value) -> Option<Op> {
    operand.def_of(Kind::ReadVariableOp).map_or(operand, |read| read.operand(0)).def_of(Kind::TPUPartitionedInputV2)
}

/// The partitioned output that takes a result of a cluster, or the partitioned input that it is assigned to.
pub fn partitioned_output(result: Value) -> Option<Op> {
    let Use { op: user, index } = result.only_use()?;
    match user.kind() {
        // The cluster runs beside host ops.
        Kind::DeviceReturn => {
            let parallel = user.parent()?.view::<ParallelExecute>()?;
            let region = parallel.blocks().position(|block| block == user.block())?;
            partitioned_output(parallel.region_results(region).nth(index)?)
        }
        Kind::TPUPartitionedOutputV2 => Some(user),
        Kind::AssignVariableOp => user.operand(0).def_of(Kind::TPUPartitionedInputV2),
        _ => None,
    }
}

pub fn of_partitioned<'s>(call: Op<'s>, partitioned: Option<Op<'s>>) -> Result<Option<Choice<'s>>> {
    let Some(op) = partitioned else { return Ok(None) };
    Ok(stated(call, op)?.map(|attr| Choice { attr, origin: Origin::Partitioned(op.sent()) }))
}

pub fn agree(a: Attr, b: Attr) -> bool {
    a == b || decode(a).zip(decode(b)).is_some_and(|(a, b)| a.is_equivalent(&b))
}

/// For a message.
pub fn describe(attr: Attr) -> String {
    let escaped = || format!("\"{}\"", attr.as_bytes().unwrap_or_default().escape_ascii());
    decode(attr).map_or_else(escaped, |sharding| sharding.to_string())
}

/// For a message that is not at `op`.
pub fn subject(op: Op) -> String {
    op.loc().node_name().map_or_else(|| op.name().to_string(), |node| format!("{} (node '{node}')", op.name()))
}

fn decode(attr: Attr) -> Option<Sharding> {
    Sharding::decode(attr.as_bytes()?).ok()
}
