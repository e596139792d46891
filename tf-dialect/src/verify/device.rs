//! The rules of `tf_device`.

use ir::{Attr, Op, Result, Type, bail, ensure};

use super::{same_types, terminator};
use crate::types::{compatible, compatible_shapes};
use crate::views::{ParallelExecute, Replicate};
use crate::{Kind, TfType, limits, names};

pub fn check(op: Op, kind: Kind) -> Result<()> {
    match kind {
        Kind::Cluster | Kind::Launch => {
            ensure!(op.num_operands() == 0 && op.num_regions() <= 1, op, "takes no operands, and one region");
            let returned = terminator(op, 0, Kind::DeviceReturn)?;
            takes_no_arguments(op)?;
            same_types(op, "has a body that returns", returned.operand_types(), op.result_types(), compatible)
        }
        Kind::ParallelExecute => {
            for region in 0..op.num_regions().max(1) {
                terminator(op, region, Kind::DeviceReturn)?;
            }
            takes_no_arguments(op)?;
            let returned: Vec<_> = ParallelExecute(op).returned().map(|value| value.ty()).collect();
            same_types(op, "has regions that return", returned.into_iter(), op.result_types(), |a, b| a == b)
        }
        Kind::Replicate => replicate(op),
        _ => Ok(()),
    }
}

/// Nothing would give such arguments a value.
fn takes_no_arguments(op: Op) -> Result<()> {
    ensure!(op.blocks().all(|block| block.num_args() == 0), op, "has a block with arguments";
        "remove them, and use the values from around it directly");
    Ok(())
}

/// The numbers of replicas and cores that a cluster or its metadata states; passes allocate by them.
pub fn check_counts(op: Op) -> Result<()> {
    let most = limits::REPLICAS as i64;
    for name in ["num_replicas", names::NUM_CORES_PER_REPLICA] {
        if let Some(count) = op.int_attr(name).filter(|count| !(1..=most).contains(count)) {
            bail!(op, "has {name} = {count}"; "set it to a number from 1 to {most}");
        }
    }
    Ok(())
}

/// A `TPUPartitionedInputV2` has one operand for each part, or one for all if it is packed.
pub fn check_partitions(op: Op) -> Result<()> {
    let (counts, found) = (op.attr("partition_dims").and_then(Attr::as_ints).unwrap_or_default(), op.num_operands());
    if op.flag("is_packed") {
        ensure!(found == 1, op, "is packed, but has {found} operands";
            "pass one value for all cores, or set is_packed to false");
    } else if !counts.is_empty() {
        let parts = counts.iter().fold(1i64, |all, &count| all.saturating_mul(count));
        ensure!(found as i64 == parts, op, "has {found} operands, but its partition_dims make {parts} parts";
            "pass one value for each part");
    }
    Ok(())
}

fn replicate(op: Op) -> Result<()> {
    let n = op.int_attr("n").unwrap_or_default() as usize;
    ensure!((2..=limits::REPLICAS).contains(&n), op, "needs an attribute 'n' from 2 to {}", limits::REPLICAS);
    for (alias, devices) in op.attr("devices").map_or(&[][..], Attr::entries) {
        let valid = devices
            .as_array()
            .is_some_and(|devices| devices.len() == n && devices.iter().all(|device| device.as_str().is_some()));
        ensure!(valid, op, "must list one device for each of its {n} replicas under '{alias}'");
    }
    let (returned, body) = (terminator(op, 0, Kind::DeviceReturn)?, op.body());
    let sizes = op.attr(names::OPERAND_SEGMENT_SIZES).and_then(Attr::as_ints).unwrap_or_default();
    let &[replicated @ 0..=0x7fff_ffff, packed @ 0..=0x7fff_ffff] = &sizes[..] else {
        bail!(op, "needs two {}", names::OPERAND_SEGMENT_SIZES)
    };
    let (replicated, packed) = (replicated as usize, packed as usize);
    ensure!(
        replicated + packed == op.num_operands(),
        op,
        "has {} operands, but its segments add up to {}",
        op.num_operands(),
        replicated + packed
    );
    ensure!(
        replicated % n == 0,
        op,
        "has {replicated} replicated operands, which is not a multiple of its {n} replicas"
    );
    ensure!(
        body.num_args() == replicated / n + packed,
        op,
        "has operands for {} arguments, but its body takes {}",
        replicated / n + packed,
        body.num_args()
    );
    let agree = |a: Type, b: Type| {
        a == b || (a.is_tensor() && b.is_tensor() && a.dtype() == b.dtype() && compatible_shapes(a.shape(), b.shape()))
    };
    for arg in body.args() {
        let operands = Replicate(op).operands_of(arg.index());
        same_types(op, "passes its body", operands.clone().map(|value| value.ty()), operands.map(|_| arg.ty()), agree)?;
    }
    ensure!(
        op.num_results() == n * returned.num_operands(),
        op,
        "must have {n} results for each value that its body returns"
    );
    same_types(
        op,
        "has a body that returns",
        (0..op.num_results()).map(|index| returned.operand(index / n).ty()),
        op.result_types(),
        agree,
    )
}
