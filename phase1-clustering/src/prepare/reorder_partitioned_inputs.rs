//! Puts replication before partitioning, so that a replica's body can see each core's part.
//! ```text
//! %r0 = PartitionedInput(%a0, %a1)       %c0 = ReplicatedInput(%a0, %b0)
//! %r1 = PartitionedInput(%b0, %b1)   =>  %c1 = ReplicatedInput(%a1, %b1)
//! %x = ReplicatedInput(%r0, %r1)         %x = PartitionedInput(%c0, %c1)
//! ```

use tf_dialect::prelude::*;

use super::{check_input_count, cores_per_replica};

pub const PASS: Pass = Pass::per_function(
    "tf-tpu-reorder-replicate-partitioned-inputs",
    "Turns replicated partitioned inputs into partitioned replicated ones",
    run,
);

fn run(func: Func) -> Result<()> {
    let partitioned = func.ops_of(Kind::TPUPartitionedInputV2);
    if partitioned.is_empty() {
        return Ok(());
    }
    let declarations = func.ops_of(Kind::TPUReplicateMetadata);
    let by_cluster: Map<Attr, Op> =
        declarations.iter().filter_map(|&op| Some((op.attr(names::REPLICATION_INFO)?, op))).collect();
    for input in func.ops_of(Kind::TPUReplicatedInput) {
        let replicas: Vec<Op> =
            input.operands().filter_map(|operand| operand.def_of(Kind::TPUPartitionedInputV2)).collect();
        if !replicas.is_empty() {
            ensure!(replicas.len() == input.num_operands(), input, "is partitioned for only some replicas";
                "use TPUPartitionedInputV2 for all of them, or for none");
            let own = input.users().into_iter().find_map(|user| by_cluster.get(&user.attr(names::REPLICATION_INFO)?));
            reorder(input, &replicas, own.or(declarations.first()).copied().map(cores_per_replica))?;
        }
    }
    partitioned.into_iter().filter(|op| op.is_unused()).for_each(Op::erase);
    Ok(())
}

fn reorder(input: Op, replicas: &[Op], stated_cores: Option<i64>) -> Result<()> {
    let (first, packed) = (replicas[0], replicas[0].flag("is_packed"));
    let Some(cores) = (if packed { stated_cores } else { stated_cores.or(Some(first.num_operands() as i64)) }) else {
        bail!(first, "is packed, but no TPUReplicateMetadata gives the number of cores";
            "add the metadata to this function");
    };
    ensure!((1..=xla_sharding::MAX_DEVICES).contains(&cores), first, "is partitioned over {cores} cores";
        "use from 1 to {} cores", xla_sharding::MAX_DEVICES);
    for &replica in replicas {
        let mut differing =
            ["partition_dims", names::XLA_SHARDING].into_iter().find(|&name| replica.attr(name) != first.attr(name));
        if differing.is_none() && replica.flag("is_packed") != packed {
            differing = Some("is_packed");
        }
        if let Some(name) = differing {
            let error = replica.error(format_args!("differs in '{name}' from the same input of another replica"));
            return Err(error.note(first.loc(), "the other is here").help("partition the input alike in all replicas"));
        }
        check_input_count(replica, cores, "cores")?;
    }
    let b = Builder::before(input);
    let replicated = |core: usize| {
        let mut parts: Vec<Value> =
            replicas.iter().map(|replica| replica.operand(if packed { 0 } else { core })).collect();
        let shared = packed && parts.iter().all(|&part| part == parts[0]);
        parts.truncate(if shared { 1 } else { parts.len() });
        b.op_like(input)
            .result(parts[0].ty())
            .operands(parts)
            .attr("is_packed", shared || input.flag("is_packed"))
            .value()
    };
    let parts: Vec<Value> = (0..cores as usize).map(replicated).collect();
    let whole = b.op_like(first).operands(parts).results(input.result_types());
    input.replace_with([whole.attr("is_packed", false).value()]);
    Ok(())
}
