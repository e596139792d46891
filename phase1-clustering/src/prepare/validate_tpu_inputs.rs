//! Checks a graph against its `TPUReplicateMetadata`, while errors can still name the nodes that the user made.

use proto::xla::{OpSharding, op_sharding};
use tf_dialect::prelude::*;
use tf_dialect::views::Island;

use super::{check_input_count, check_output_count, cores_per_replica};

pub const PASS: Pass =
    Pass::module("tf-tpu-validate-inputs", "Checks a TPU graph against its replication metadata", run);

type Metadata = Map<&'static str, Op>;

fn run(module: Module) -> Result<()> {
    let funcs = module.funcs();
    let ops = ir::par_map(&funcs, |func| Ok(func.find_all(|op| op.is_tf())))?;
    let declarations = ops.iter().flatten().filter(|op| op.is(Kind::TPUReplicateMetadata));
    let metadata: Metadata = declarations.filter_map(|&op| Some((op.str_attr(names::TPU_REPLICATE)?, op))).collect();
    ir::par_map(&ops, |ops| ops.iter().try_for_each(|&op| check(&metadata, op))).map(drop)
}

fn check(metadata: &Metadata, op: Op) -> Result<()> {
    let kind = op.kind();
    if is_boundary(kind) || matches!(kind, Kind::TPUReplicateMetadata | Kind::OutfeedEnqueueTuple) {
        return Ok(());
    }
    let Some(cluster) = op.str_attr(names::TPU_REPLICATE) else { return check_host_op(op) };
    ensure!(!cluster.is_empty(), op, "has an empty '{}'", names::TPU_REPLICATE; "name its cluster, or remove the attribute");
    let metadata = metadata.get(cluster).copied();
    if let Some(metadata) = metadata {
        producers(op).chain(consumers(op)).try_for_each(|neighbor| check_boundary(neighbor, metadata))?;
    }
    // A constant is free to be shared, and its mark is dropped.
    for consumer in consumers(op).filter(|_| kind != Kind::Const) {
        if let Some(other) =
            consumer.str_attr(names::TPU_REPLICATE).filter(|&other| other != cluster && !is_boundary(consumer.kind()))
        {
            let error = consumer
                .error(format_args!("is in the cluster '{other}', but uses a value of the cluster '{cluster}'"));
            return Err(error
                .note(op.loc(), "the value is made here")
                .help("pass it through TPUReplicatedOutput and TPUReplicatedInput"));
        }
    }
    // A sharding that cannot be read is reported by the pass that needs it.
    match op.attr(names::XLA_SHARDING).and_then(Attr::as_bytes).map(xla_sharding::decode_proto) {
        Some(Ok(sharding)) => check_sharding(op, &sharding, metadata.map(cores_per_replica)),
        _ => Ok(()),
    }
}

fn check_host_op(op: Op) -> Result<()> {
    if op.str_attr(names::COMPILE_DEVICE_TYPE) == Some("TPU") && !op.has_attr(names::REPLICATION_INFO) {
        bail!(op, "is compiled for a TPU outside any replicated cluster"; "run it through TPUStrategy.run or tpu.rewrite");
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
    if let Some(output) = consumers(op).find(|consumer| consumer.is(Kind::TPUReplicatedOutput)) {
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

fn check_sharding(op: Op, sharding: &OpSharding, cores: Option<i64>) -> Result<()> {
    if sharding.r#type() == op_sharding::Type::Tuple {
        let (parts, results) = (sharding.tuple_shardings.len(), op.num_results());
        ensure!(parts == results || results == 0, op, "has {parts} shardings for {results} results"; "give it one sharding for each result");
    }
    let parts = std::iter::once(sharding).chain(&sharding.tuple_shardings);
    let named =
        parts.filter(|part| part.r#type() == op_sharding::Type::Maximal).flat_map(|part| &part.tile_assignment_devices);
    match cores.and_then(|cores| Some((named.copied().find(|core| !(0..cores).contains(core))?, cores))) {
        Some((core, cores)) => {
            bail!(op, "is assigned to core {core}, but each replica has {cores} cores"; "use a lower core, or raise num_cores_per_replica")
        }
        None => Ok(()),
    }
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
fn producers(op: Op) -> impl Iterator<Item = Op> {
    op.operands().filter_map(|operand| match operand.def()?.view::<Island>() {
        Some(island) => island.yielded().get_operand(operand.index())?.def(),
        None => operand.def(),
    })
}

/// The ops that use the results of `op`, be they in islands or not.
fn consumers(op: Op) -> impl Iterator<Item = Op> {
    op.results().flat_map(Value::uses).flat_map(|each| {
        match each.op.parent().filter(|_| each.op.is(Kind::IslandYield)) {
            Some(island) => island.result(each.index).users(),
            None => Few::from_slice(&[each.op]),
        }
    })
}
