//! The `tf.TPUExecute` of each logical core, with that core's share of the cluster's operands and results.

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;
use tpu_metadata::{TpuCluster, aliases};
use xla_sharding::{Sharding, Tiling};

use super::tiles::Tiler;

/// The regions that run beside a cluster: its outside-compiled ops.
#[derive(Default)]
pub struct Siblings<'s> {
    /// Each with the values that stand for its results.
    regions: Vec<(Block<'s>, Vec<Value<'s>>)>,
    /// How many come before the cluster.
    position: usize,
    parallel: Option<Op<'s>>,
}

impl<'s> Siblings<'s> {
    /// Moves `call`, with the rest of its region, out of the parallel_execute around it, if there is one.
    pub fn take_from_around(call: Op<'s>) -> Result<Siblings<'s>> {
        let Some(parallel) = call.enclosing(Kind::ParallelExecute) else { return Ok(Siblings::default()) };
        let Some(position) = parallel.blocks().position(|block| block == call.block()) else {
            bail!(call, "is nested in another op within a tf_device.parallel_execute"; "make it a region of its own")
        };
        let mut results = parallel.results();
        let with_results =
            |block: Block<'s>| (block, results.by_ref().take(block.terminator().num_operands()).collect_vec());
        let mut regions = parallel.blocks().map(with_results).collect_vec();
        let (own, own_results) = regions.remove(position);
        let returned = own.inline_at(Builder::before(parallel), []);
        own.terminator().erase();
        for (result, value) in own_results.into_iter().zip(returned) {
            result.replace_all_uses(value);
        }
        Ok(Siblings { regions, position, parallel: Some(parallel) })
    }

    pub fn ops_of(&self, kind: Kind) -> Vec<Op<'s>> {
        self.parallel.map(|parallel| parallel.ops_of(kind)).unwrap_or_default()
    }

    /// Runs `launches` and these regions in parallel, and returns the results of each launch.
    fn run_with(self, builder: Builder<'s>, launches: &[Op<'s>]) -> Vec<Vec<Value<'s>>> {
        let mut regions = self.regions;
        let mut blocks = regions.iter().map(|&(block, _)| block).collect_vec();
        let mut outputs = launches.iter().map(|launch| launch.results().collect_vec()).collect_vec();
        if launches.len() + regions.len() > 1 {
            let region_of = |&launch: &Op<'s>| {
                let body = Builder::at_end(Block::new(builder.cx(), [])).at(builder.loc());
                body.insert(launch);
                body.effect(Kind::DeviceReturn, launch.results()).block()
            };
            blocks.splice(self.position..self.position, launches.iter().map(region_of));
            let types = blocks.iter().flat_map(|block| block.terminator().operand_types());
            let parallel = builder.op(Kind::ParallelExecute).results(types);
            let mut results = blocks.iter().fold(parallel, |op, &block| op.region([block])).build().results();
            let later = regions.split_off(self.position);
            let redirect = |regions: Vec<(Block, Vec<Value>)>, results: &mut dyn Iterator<Item = Value>| {
                for (old, new) in regions.into_iter().flat_map(|(_, results)| results).zip(results) {
                    old.replace_all_uses(new);
                }
            };
            redirect(regions, &mut results);
            for (output, result) in outputs.iter_mut().flatten().zip(&mut results) {
                *output = result;
            }
            redirect(later, &mut results);
        }
        self.parallel.into_iter().for_each(Op::erase);
        outputs
    }
}

/// Replaces the cluster's call with one launch for each core. `keys` are their programs.
pub fn emit<'s>(cluster: &TpuCluster<'s>, keys: &[Value<'s>], siblings: Siblings<'s>, tiler: Tiler) -> Result<()> {
    let call = cluster.call;
    let builder = Builder::before(call);
    check_partitioned_ops(call)?;
    let mut inputs = vec![Vec::new(); keys.len()];
    for (index, sharding) in cluster.inputs.iter().enumerate() {
        let cores = cores_of(cluster, sharding, call.operand(index))?;
        let shares = operand_shares(cluster, index, sharding, cores.len(), tiler)?;
        for (core, share) in cores.into_iter().zip(shares) {
            inputs[core].push(share);
        }
    }

    // For each result, each core that holds some of it, with the index among that core's results.
    let mut sources: Vec<Few<(usize, usize)>> = Vec::new();
    let mut output_types = vec![Vec::new(); keys.len()];
    for (result, sharding) in call.results().zip(&cluster.outputs) {
        let cores = cores_of(cluster, sharding, result)?;
        let ty = result.ty().shape().map_or(result.ty(), |shape| result.ty().with_shape(&sharding.tile_shape(shape)));
        sources.push(cores.iter().map(|&core| (core, output_types[core].len())).collect());
        for &core in &cores {
            output_types[core].push(ty);
        }
    }

    let launch = |(core, (operands, types)): (usize, (Vec<Value<'s>>, Vec<Type<'s>>))| {
        let producer =
            call.attr(names::PRODUCER_NAME).map(|name| (ir::Name::new(call.cx(), names::PRODUCER_NAME), name));
        let execute =
            builder.op(Kind::TPUExecute).operands(operands).operand(keys[core]).results(types).attrs(producer);
        let device = match &cluster.placement.replicas[..] {
            [only] => only[core].tpu.to_string(),
            _ => aliases::core(core),
        };
        builder.launch_around(&device, execute.build())
    };
    let launches = inputs.into_iter().zip(output_types).enumerate().map(launch).collect_vec();
    let outputs = siblings.run_with(builder, &launches);

    for (result, (sharding, sources)) in call.results().zip(cluster.outputs.iter().zip(sources)).rev() {
        let shares = sources.iter().map(|&(core, index)| outputs[core][index]).collect_vec();
        replace_result(cluster, result, sharding, &shares, tiler)?;
    }
    let partitioned = call.operands().filter_map(|operand| operand.def_of(Kind::TPUPartitionedInputV2)).collect_vec();
    call.erase();
    partitioned.into_iter().filter(|op| op.is_unused()).for_each(Op::erase);
    Ok(())
}

/// For an operand or a result of the cluster's call.
fn source_of(cluster: &TpuCluster, value: Value) -> Source {
    let returned = || cluster.func.terminator().get_operand(value.index());
    Source::of(if value.def() == Some(cluster.call) { returned().unwrap_or(value) } else { value })
}

/// The cores that hold some of a value, in the order of its tiles.
fn cores_of(cluster: &TpuCluster, sharding: &Sharding, value: Value) -> Result<Few<usize>> {
    let (call, num_cores) = (cluster.call, cluster.placement.num_cores());
    let source = || source_of(cluster, value);
    if let Err(cause) = sharding.check(None, num_cores) {
        bail!(call.loc(), "{} cannot be sharded: {cause}", source(); "change the sharding, or num_cores_per_replica");
    }
    match sharding {
        Sharding::Replicated => Ok((0..num_cores).collect()),
        Sharding::Maximal(core) => Ok([*core as usize].into_iter().collect()),
        Sharding::Tiled(tiling) => {
            let cuts_missing_axis = |rank| tiling.splits().iter().skip(rank).any(|&parts| parts > 1);
            ensure!(!value.ty().rank().is_some_and(cuts_missing_axis), call.loc(),
                "{}, a {}, cannot be sharded as {sharding}", source(), value.ty(); "give one tile count for each axis");
            Ok(tiling.devices().iter().map(|&core| core as usize).collect())
        }
        _ => bail!(call.loc(), "{} cannot be sharded as {sharding}", source();
            "make it replicated, maximal or tiled where it enters or leaves the cluster"),
    }
}

/// The value of an operand on each of its `count` cores.
fn operand_shares<'s>(
    cluster: &TpuCluster<'s>,
    index: usize,
    sharding: &Sharding,
    count: usize,
    tiler: Tiler,
) -> Result<Vec<Value<'s>>> {
    let (call, operand) = (cluster.call, cluster.call.operand(index));
    if let Some(partitioned) = operand.def_of(Kind::TPUPartitionedInputV2) {
        let packed = partitioned.flag("is_packed") && partitioned.num_operands() == 1;
        let shares = if packed { vec![partitioned.operand(0); count] } else { partitioned.operands().collect() };
        check_partitions(cluster, operand, sharding, shares.len(), count)?;
        return Ok(shares);
    }
    Ok(match sharding.as_tiling() {
        None => vec![operand; count],
        Some(tiling) => {
            let tiles = tiler.split(Builder::before(call), operand, tiling);
            tiles.into_iter().flat_map(|tile| std::iter::repeat_n(tile, tiling.devices_per_tile())).collect()
        }
    })
}

/// Hands the users of a result its `shares`: one each through a partitioned output, or else joined.
fn replace_result(
    cluster: &TpuCluster,
    result: Value,
    sharding: &Sharding,
    shares: &[Value],
    tiler: Tiler,
) -> Result<()> {
    if let Some(partitioned) = result.users().into_iter().find(|user| user.is(Kind::TPUPartitionedOutputV2)) {
        ensure!(result.only_use().is_some(), partitioned, "partitions {}, which the host also uses whole", source_of(cluster, result);
            "return the value twice from the cluster, and use the second copy elsewhere");
        check_partitions(cluster, result, sharding, partitioned.num_results(), shares.len())?;
        partitioned.replace_with(shares.iter().copied());
        return Ok(());
    }
    let join = |tiling: &Tiling| {
        let tiles = shares.iter().copied().step_by(tiling.devices_per_tile()).collect();
        tiler.join(Builder::before(cluster.call), tiles, tiling, result.ty())
    };
    result.replace_all_uses(sharding.as_tiling().map_or(shares[0], join));
    Ok(())
}

fn check_partitions(
    cluster: &TpuCluster,
    value: Value,
    sharding: &Sharding,
    parts: usize,
    holders: usize,
) -> Result<()> {
    let (at, cores, source) = (cluster.call.loc(), cluster.placement.num_cores(), || source_of(cluster, value));
    ensure!(holders == cores, at, "{} is partitioned over all cores, but sharded as {sharding}", source();
        "give it a replicated or tiled sharding, and turn on use_spmd_for_xla_partitioning");
    ensure!(parts == cores, at, "{} comes in {parts} partitions, but each replica has {cores} cores", source();
        "give one for each core");
    Ok(())
}

/// A partitioned value has no whole on the host, so it must go straight into or out of the cluster.
fn check_partitioned_ops(call: Op) -> Result<()> {
    for user in call.users().into_iter().unique() {
        if let Some(output) = user.users().into_iter().find(|next| next.is(Kind::TPUPartitionedOutputV2)) {
            bail!(output, "takes a result of {}, not of a TPU cluster", user.name(); "move that op into the cluster");
        }
    }
    for source in call.operands().filter_map(Value::def).unique() {
        if let Some(input) = source.operands().find_map(|operand| operand.def_of(Kind::TPUPartitionedInputV2)) {
            bail!(input, "is used by {} outside the TPU cluster", source.name(); "move that op into the cluster");
        }
    }
    Ok(())
}

/// The program that a TPUExecute runs, which is its last operand.
pub fn key_of(execute: Op) -> Value {
    execute.operand(execute.num_operands() - 1)
}
