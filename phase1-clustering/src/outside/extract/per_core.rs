//! Outside compilation that is mapped over the cores: each sends its own part, cut along the first dimension.

use ir::NewOp;
use tf_dialect::prelude::*;

use crate::prepare::cores_per_replica;

/// Finishes the round trip of the group that ends in `op`, and returns the whole values that it brings back.
pub fn round_trip<'s>(
    cluster: Op<'s>,
    op: Op<'s>,
    trip: NewOp<'s>,
    sent: &[Value<'s>],
    sent_back: &[Value<'s>],
) -> Result<Vec<Value<'s>>> {
    let cx = cluster.cx();
    let part_types = |values: &[Value<'s>]| {
        values.iter().map(|value| part_type(op, value.ty(), cores_per_replica(cluster))).collect::<Result<Vec<_>>>()
    };
    let (sent_types, received_types) = (part_types(sent)?, part_types(sent_back)?);
    let (b, sharding) = (Builder::before(op), common_sharding(op, sent)?);
    let convert = |kind: Kind, value: Value<'s>, ty: Type<'s>| {
        b.op(kind)
            .operand(value)
            .result(ty)
            .attr("manual_sharding", sharding)
            .attr("dim", -1i64)
            .attr("unspecified_dims", Attr::array(cx, [0i64; 0]))
    };
    let parts: Vec<Value> = sent
        .iter()
        .zip(sent_types)
        .map(|(&whole, ty)| convert(Kind::XlaSpmdFullToShardShape, whole, ty).value())
        .collect();
    let received = trip.attr("manual_sharding", true).operands(parts).results(received_types).build();
    let join = |(part, whole): (Value<'s>, &Value<'s>)| {
        convert(Kind::XlaSpmdShardToFullShape, part, whole.ty())
            .attr("full_shape", tf_dialect::attrs::shape(cx, whole.ty().shape()))
            .value()
    };
    Ok(received.results().zip(sent_back).map(join).collect())
}

fn part_type<'s>(op: Op<'s>, whole: Type<'s>, cores: i64) -> Result<Type<'s>> {
    match whole.shape() {
        Some(&[first, ref rest @ ..]) if first == DYNAMIC || (cores > 0 && first % cores == 0) => {
            Ok(whole.with_shape(&[&[if first == DYNAMIC { first } else { first / cores }], rest].concat()))
        }
        _ => {
            bail!(op, "is mapped over {cores} cores, which cannot share a {whole} evenly";
                "give the value a first dimension that is a multiple of {cores}")
        }
    }
}

fn common_sharding<'s>(op: Op<'s>, values: &[Value<'s>]) -> Result<Attr<'s>> {
    let mut common = None;
    for value in values {
        let Some(sharding) = value.def().and_then(|def| def.attr(names::XLA_SHARDING)) else {
            bail!(op, "is mapped over the cores, but an operand has no sharding"; "split it with xla_sharding.split");
        };
        ensure!(*common.get_or_insert(sharding) == sharding, op,
            "is mapped over the cores, but its operands are sharded differently";
            "split them alike");
    }
    Ok(common.unwrap_or_else(|| Attr::of(op.cx(), "")))
}

/// Copies the first core's host program for each other core.
pub fn launches_for_other_cores<'s>(cluster: Op<'s>, first: Op<'s>) -> Result<Vec<Op<'s>>> {
    let for_core = |core: usize| {
        let device = crate::hosts::host_device(cluster, core)?;
        let launch = Builder::before(cluster).copy(first);
        launch.set_attr(names::DEVICE, device);
        launch.try_walk(|op| -> Result<()> {
            match op.kind() {
                Kind::_TPUDeviceOrdinalPlaceholder => op.set_attr("logical_core", core as i64),
                Kind::_XlaRecvAtHost | Kind::_XlaSendFromHost => {
                    op.set_attr("device_ordinal", crate::hosts::device_ordinal(cluster, core)?)
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(launch)
    };
    (1..cores_per_replica(cluster).clamp(1, xla_sharding::MAX_DEVICES) as usize).map(for_core).collect()
}
