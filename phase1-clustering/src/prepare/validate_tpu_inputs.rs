//! Checks a graph against its `TPUReplicateMetadata`, while errors can still name the nodes that the user made.

use ir::parallel::{FEWEST_SHARED_OPS, read_shares};
use proto::xla::op_sharding;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tf_dialect::views::Island;

use super::{check_input_count, check_output_count, cores_per_replica};
use crate::form::SOFT_PLACEMENT;
use crate::outside::mark::{HostReason, MOVE_TO_HOST};

pub const PASS: Pass =
    Pass::module("tf-tpu-validate-inputs", "Checks a TPU graph against its replication metadata", run);

type Metadata<'s> = Map<Attr<'s>, Sent<'s, Op<'s>>>;

fn run<'s>(module: Module<'s>) -> Result<()> {
    let declarations = module.funcs().into_iter().flat_map(|func| func.ops_of(Kind::TPUReplicateMetadata));
    let metadata: Metadata = declarations.filter_map(|op| Some((op.attr(names::TPU_REPLICATE)?, op.sent()))).collect();
    let ops: Vec<Op> = module.funcs().into_iter().flat_map(|func| func.find_all(|_| true)).collect();
    let check_all = |share: &[Op<'s>]| share.iter().filter(|op| op.is_tf()).try_for_each(|&op| check(&metadata, op));
    read_shares(&ops, FEWEST_SHARED_OPS, check_all).map(drop)
}

fn check<'s>(metadata: &Metadata<'s>, op: Op<'s>) -> Result<()> {
    let kind = op.kind();
    match kind {
        Kind::TPUReplicateMetadata => return check_metadata(op),
        Kind::TPUReplicatedInput => return check_one_cluster_uses(op),
        _ if is_boundary(kind) || kind == Kind::OutfeedEnqueueTuple => return Ok(()),
        _ => {}
    }
    let Some(cluster) = op.str_attr(names::TPU_REPLICATE) else {
        check_host_op(op)?;
        return check_sharding(op, None);
    };
    ensure!(!cluster.is_empty(), op, "has an empty '{}'", names::TPU_REPLICATE;
        "name its cluster, or remove the attribute");
    let metadata = op.attr(names::TPU_REPLICATE).and_then(|mark| metadata.get(&mark)).map(|metadata| metadata.get());
    let consumers = consumers(op);
    if let Some(metadata) = metadata {
        producers(op).chain(consumers.iter().copied()).try_for_each(|neighbor| check_boundary(neighbor, metadata))?;
        check_strings(op, metadata)?;
        if let Some(core) = op.logical_core() {
            check_core(op, core, cores_per_replica(metadata))?;
        }
    }
    // A constant is free to be shared, and its mark is dropped.
    if kind != Kind::Const {
        check_consumers(op, &consumers, cluster)?;
    }
    check_sharding(op, metadata)
}

/// A value may leave its cluster for another only through the ops at their boundaries.
fn check_consumers<'s>(op: Op<'s>, consumers: &[Op<'s>], cluster: &str) -> Result<()> {
    let mark = op.attr(names::TPU_REPLICATE);
    for consumer in consumers {
        if let Some(other) =
            consumer.attr(names::TPU_REPLICATE).filter(|&other| Some(other) != mark).and_then(Attr::as_str)
            && !is_boundary(consumer.kind())
        {
            let error = consumer
                .error(format_args!("is in the cluster '{other}', but uses a value of the cluster '{cluster}'"));
            return Err(error
                .note(op.loc(), "the value is made here")
                .help("pass it through TPUReplicatedOutput and TPUReplicatedInput"));
        }
    }
    Ok(())
}

/// Refuses the attributes with which older front ends asked for what neither bridge does any more.
fn check_metadata(op: Op) -> Result<()> {
    let shape = op.attr("computation_shape").and_then(Attr::as_ints).unwrap_or_default();
    let (stated, cores) = (shape.iter().fold(1i64, |all, &size| all.saturating_mul(size)), cores_per_replica(op));
    ensure!(shape.is_empty() || stated == cores, op, "has a computation_shape of {stated} cores, but {cores} in each replica";
        "set num_cores_per_replica, which took the place of computation_shape");
    let is_padded = op.attr("padding_map").and_then(Attr::as_array).is_some_and(|maps| !maps.is_empty());
    let states_sizes =
        || Func::around(op).is_some_and(|func| func.find(|op| op.is(Kind::XlaSetDynamicDimensionSize)).is_some());
    ensure!(!is_padded || states_sizes(), op, "has a padding_map, and no op that tells the true sizes of the padded inputs";
        "trace the program again with a current TensorFlow, which writes XlaSetDynamicDimensionSize");
    Ok(())
}

fn check_one_cluster_uses<'s>(input: Op<'s>) -> Result<()> {
    let node = |user: Op<'s>| user.parent().filter(|parent| parent.is(Kind::Island)).unwrap_or(user);
    let users: Few<(Op, &str)> =
        consumers(input).into_iter().filter_map(|user| Some((user, user.str_attr(names::TPU_REPLICATE)?))).collect();
    let Some(mut pair) = users.windows(2).map(|pair| [pair[0], pair[1]]).find(|[(_, a), (_, b)]| a != b) else {
        return Ok(());
    };
    let [one, other] = pair.map(|(user, _)| node(user));
    if one.block() == other.block() && other.is_before(one) {
        pair.reverse();
    }
    let [(first, first_cluster), (second, cluster)] = pair;
    let source = Source::of(input.result(0));
    let error =
        second.error(format_args!("is in the cluster '{cluster}', but {source} is replicated for '{first_cluster}'"));
    Err(error.note(first.loc(), "that cluster uses it here").help("give each cluster a TPUReplicatedInput of its own"))
}

/// An op on strings must be free to run on the host.
fn check_strings(op: Op, metadata: Op) -> Result<()> {
    use Kind::*;
    // Later passes drop these, or look inside them.
    let is_exempt = matches!(
        op.kind(),
        Assert | Const | Identity | PartitionedCall | StatefulPartitionedCall | TPUPartitionedCall | While
    );
    if is_exempt || !op.operand_types().chain(op.result_types()).any(|ty| ty.dtype() == DType::String) {
        return Ok(());
    }
    let reason = HostReason::Strings;
    ensure!(metadata.flag(SOFT_PLACEMENT) || op.has_attr(names::OUTSIDE_COMPILATION), op,
        "cannot be compiled: {reason}";
        "{MOVE_TO_HOST}");
    if let Some(device) = op.device().filter(|device| device.contains("TPU")) {
        bail!(op, "is placed on {device}, but {reason}"; "take it out of that tf.device scope");
    }
    Ok(())
}

fn check_host_op(op: Op) -> Result<()> {
    if op.str_attr(names::COMPILE_DEVICE_TYPE) == Some("TPU") && !op.has_attr(names::REPLICATION_INFO) {
        bail!(op, "is compiled for a TPU outside any replicated cluster";
            "run it through TPUStrategy.run or tpu.rewrite");
    }
    if op.has_attr(names::REPLICATION_INFO) {
        return Ok(());
    }
    let help = "mark it with _tpu_replicate, or use the values of single replicas";
    if let Some(input) = producers(op).find(|producer| producer.is(Kind::TPUReplicatedInput)) {
        return Err(input
            .error(format_args!("feeds {}, which is in no cluster", op.name()))
            .note(op.loc(), "that op is here")
            .help(help));
    }
    if let Some(output) = consumers(op).into_iter().find(|consumer| consumer.is(Kind::TPUReplicatedOutput)) {
        return Err(output
            .error(format_args!("is fed by {}, which is in no cluster", op.name()))
            .note(op.loc(), "that op is here")
            .help(help));
    }
    Ok(())
}

fn check_boundary(op: Op, metadata: Op) -> Result<()> {
    let replicas = || metadata.int_attr("num_replicas").unwrap_or(1);
    match op.kind() {
        Kind::TPUReplicatedInput => check_input_count(op, replicas(), "replicas"),
        Kind::TPUReplicatedOutput => check_output_count(op, replicas(), "replicas"),
        Kind::TPUPartitionedInput | Kind::TPUPartitionedInputV2 => {
            check_input_count(op, cores_per_replica(metadata), "cores")
        }
        Kind::TPUPartitionedOutput | Kind::TPUPartitionedOutputV2 => {
            check_output_count(op, cores_per_replica(metadata), "cores")
        }
        _ => Ok(()),
    }
}

fn check_sharding(op: Op, metadata: Option<Op>) -> Result<()> {
    let own = || if op.is(Kind::XlaSharding) { op.attr("sharding") } else { None };
    let stated = op.attr(names::XLA_SHARDING).or_else(own).and_then(Attr::as_bytes);
    // A sharding that cannot be read is reported by the pass that needs it.
    let Some(Ok(sharding)) = stated.map(xla_sharding::decode_proto) else { return Ok(()) };
    if sharding.r#type() == op_sharding::Type::Tuple {
        let (parts, results) = (sharding.tuple_shardings.len(), op.num_results());
        ensure!(parts == results || results == 0, op, "has {parts} shardings for {results} results";
            "give it one sharding for each result");
    }
    let Some(cores) = metadata.map(cores_per_replica) else { return Ok(()) };
    let parts = std::iter::once(&sharding).chain(&sharding.tuple_shardings);
    for part in parts.filter(|part| part.r#type() == op_sharding::Type::Maximal) {
        let &[core] = &part.tile_assignment_devices[..] else {
            bail!(op, "has a maximal sharding on {} cores", part.tile_assignment_devices.len();
                "name exactly one, or use a tiled sharding");
        };
        check_core(op, core, cores)?;
    }
    Ok(())
}

fn check_core(op: Op, core: i64, cores: i64) -> Result<()> {
    ensure!((0..cores).contains(&core), op, "is assigned to core {core}, but each replica has {cores} cores";
        "use a lower core, or raise num_cores_per_replica");
    Ok(())
}

fn is_boundary(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        TPUReplicatedInput
            | TPUReplicatedOutput
            | TPUPartitionedInput
            | TPUPartitionedInputV2
            | TPUPartitionedOutput
            | TPUPartitionedOutputV2
    )
}

/// The ops whose results `op` uses, be they in islands or not.
fn producers(op: Op<'_>) -> impl Iterator<Item = Op<'_>> {
    op.operands().filter_map(|operand| match operand.def()?.view::<Island>() {
        Some(island) => island.yielded().get_operand(operand.index())?.def(),
        None => operand.def(),
    })
}

/// The ops that use the results of `op`, be they in islands or not.
fn consumers(op: Op) -> Few<Op> {
    let mut consumers = op.users();
    if consumers.iter().any(|user| user.is(Kind::IslandYield)) {
        let outside = |Use { op: user, index }| match user.parent().filter(|_| user.is(Kind::IslandYield)) {
            Some(island) => island.result(index).users(),
            None => Few::from_elem(user, 1),
        };
        consumers = op.results().flat_map(Value::uses).flat_map(outside).collect();
    }
    consumers
}
