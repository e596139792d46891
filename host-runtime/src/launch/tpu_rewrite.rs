//! Replaces each TPU cluster with the ops that compile it and run it on each logical core.
//! ```text
//!                                          %status, %key = launch on CPU { tf._TPUCompileMlir {module, metadata} }
//! %y = tf_device.cluster_func @f(%x)  =>   launch on CPU { tf.TPUCompileSucceededAssert(%status) }
//!                                          %y = launch on TPU { tf.TPUExecute(%x, %key) }
//! ```
//! With several cores, the launches share a `tf_device.parallel_execute`, between ops that cut the operands into
//! tiles and join the results. A `tf_device.replicate` around the cluster learns the devices behind its aliases.

use ir::{Options, par_map};
use tf_dialect::prelude::*;
use tf_dialect::source::{Source, Sources};
use tpu_metadata::{Core, DeviceName, Devices, Placement, TpuCluster, aliases, check_compile_attrs};

use super::compile::{self, Compilation};
use super::tiles::Tiler;
use super::{execute, status};

const TEXT_METADATA: &str = "tpu-compile-metadata-debug";
const ND_OPS: &str = "use-xla-nd-ops";

pub const PASS: Pass = Pass::module_with_options(
    "tf-tpu-rewrite",
    "Replaces TPU clusters with compile and execute ops",
    &[TEXT_METADATA, ND_OPS],
    |module, options| run(module, options).map(drop),
);

/// The runtime has no kernels for the partitioned ops, so the rewrite must have taken all that are used.
pub const NOTHING_PARTITIONED: Pass =
    Pass::per_function("verify-nothing-partitioned", "Checks that no partitioned value is left on the host", |func| {
        let left = func.find_all(|op| matches!(op.kind(), Kind::TPUPartitionedInputV2 | Kind::TPUPartitionedOutputV2));
        left.into_iter().rev().try_for_each(|op| match op.users().first() {
            None => {
                op.erase();
                Ok(())
            }
            Some(user) => Err(op
                .error("is used on the host, which has only the parts of a partitioned value")
                .note(user.loc(), "the use is here")
                .help("connect it directly to a TPU computation that has use_spmd_for_xla_partitioning")),
        })
    });

/// A cluster after the rewrite.
pub struct Rewritten {
    pub name: &'static str,
    pub cluster: TpuCluster,
    pub compilation: Compilation,
    /// Its `_TPUCompileMlir`.
    pub compile: Op,
    /// Of each operand.
    pub sources: Vec<Source>,
}

/// Returns the clusters in program order.
pub fn run(module: Module, options: Options) -> Result<Vec<Rewritten>> {
    let text_metadata = options.flag(TEXT_METADATA, false)?;
    let tiler = if options.flag(ND_OPS, false)? { Tiler::AllAxesAtOnce } else { Tiler::AxisByAxis };
    let (devices, symbols) = (Devices::of(module)?, SymbolTable::new(module));
    let is_relevant = |op: Op| matches!(op.kind(), Kind::ClusterFunc | Kind::TPUCompilationResult);
    let found = par_map(&module.funcs(), |func| Ok(func.find_all(is_relevant)))?;

    // Printing reads the device functions, so all of it comes before any change.
    let prepare = |&call: &Op| {
        check_compile_attrs(call)?;
        if !call.has_attr(names::REPLICATION_INFO) {
            return Ok(None);
        }
        let mut cluster = TpuCluster::read(&devices, &symbols, call)?;
        let compilation = Compilation::of(&symbols, &mut cluster, text_metadata)?;
        Ok(Some((cluster, compilation)))
    };
    let hosts = par_map(&found, |ops| {
        let (calls, statuses): (Vec<Op>, Vec<Op>) = ops.iter().partition(|op| op.is(Kind::ClusterFunc));
        Ok((par_map(&calls, prepare)?, statuses))
    })?;

    let finder = Sources::new(Some(module));
    let calls = hosts.iter().flat_map(|host| host.0.iter().flatten()).map(|(cluster, _)| cluster.call);
    let sources: Vec<Vec<Source>> = calls.map(|call| finder.of_operands(call)).collect();

    let compile_ops = par_map(&hosts, |(clusters, statuses)| {
        let mut statuses = by_cluster(statuses)?;
        let rewrite_one = |(cluster, compilation): &(TpuCluster, Compilation)| {
            rewrite(cluster, compilation, &statuses.swap_remove(name_of(cluster)).unwrap_or_default(), tiler)
        };
        let compile_ops = clusters.iter().flatten().map(rewrite_one).collect::<Result<Vec<_>>>()?;
        for (name, &status) in statuses.iter().flat_map(|(name, ops)| ops.iter().map(move |op| (name, op))) {
            ensure!(
                status.is_unused(),
                status,
                "asks for the status of cluster '{name}', which is not in its function"
            );
            status.erase();
        }
        Ok(compile_ops)
    })?;
    let clusters = hosts.into_iter().flat_map(|host| host.0).flatten();
    let finish = |((cluster, compilation), compile, sources)| Rewritten {
        name: name_of(&cluster),
        cluster,
        compilation,
        compile,
        sources,
    };
    Ok(itertools::izip!(clusters, compile_ops.concat(), sources).map(finish).collect())
}

fn name_of(cluster: &TpuCluster) -> &'static str {
    cluster.call.str_attr(names::REPLICATION_INFO).unwrap_or_default()
}

/// Groups `tf.TPUCompilationResult` ops by the cluster that they ask about.
fn by_cluster(statuses: &[Op]) -> Result<IndexMap<&'static str, Few<Op>>> {
    let mut groups = IndexMap::<_, Few<Op>>::default();
    for &status in statuses {
        groups.entry(status.required("_tpu_compilation_status", Attr::as_str)?).or_default().push(status);
    }
    Ok(groups)
}

fn rewrite(cluster: &TpuCluster, compilation: &Compilation, statuses: &[Op], tiler: Tiler) -> Result<Op> {
    let call = cluster.call;
    if let Some(replicate) = call.enclosing(Kind::Replicate) {
        replicate.set_attr("devices", alias_table(&cluster.placement));
    }
    let siblings = execute::Siblings::take_from_around(call)?;
    statuses.iter().try_for_each(|&asked| status::move_users_after(call, asked))?;
    let (compile, keys) = compile::emit(cluster, compilation, statuses);
    for placeholder in siblings.ops_of(Kind::_XlaCompileMlirPlaceholderProgramKey) {
        placeholder.replace_with([keys[0]]);
    }
    execute::emit(cluster, &keys, siblings, tiler)?;
    Ok(compile)
}

/// For the alias of each core and of its host, the device in each replica.
fn alias_table(placement: &Placement) -> Attr {
    let column = |core: usize, device: fn(&Core) -> DeviceName| {
        Attr::array(placement.replicas.iter().map(|cores| device(&cores[core]).to_string()))
    };
    let entries =
        |core| [(aliases::core(core), column(core, |c| c.tpu)), (aliases::host(core), column(core, |c| c.host))];
    Attr::dict((0..placement.num_cores()).flat_map(entries).map(|(alias, devices)| (ir::Name::new(&alias), devices)))
}
