//! Replaces each TPU cluster with the ops that compile it and run it on each logical core.
//! ```text
//!                                          %status, %key = launch on CPU { tf._TPUCompileMlir {module, metadata} }
//! %y = tf_device.cluster_func @f(%x)  =>   launch on CPU { tf.TPUCompileSucceededAssert(%status) }
//!                                          %y = launch on TPU { tf.TPUExecute(%x, %key) }
//! ```
//! With several cores, the launches share a `tf_device.parallel_execute`, between ops that cut the operands into
//! tiles and join the results. A `tf_device.replicate` around the cluster learns the devices behind its aliases.

use ir::Options;
use tf_dialect::prelude::*;
use tf_dialect::source::{Source, Sources};
use tpu_metadata::{Core, DeviceName, Devices, Placement, TpuCluster, aliases, check_compile_attrs};

use super::compile::{self, Compilation, PrintedModule};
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
        let left = func.ops_of_any([Kind::TPUPartitionedInputV2, Kind::TPUPartitionedOutputV2]);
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
pub struct Rewritten<'s> {
    pub name: &'s str,
    pub cluster: TpuCluster<'s>,
    pub compilation: Compilation<'s>,
    /// Its `_TPUCompileMlir`.
    pub compile: Op<'s>,
    /// Of each operand.
    pub sources: Vec<Source>,
}

/// Returns the clusters in program order.
pub fn run(module: Module, options: Options) -> Result<Vec<Rewritten>> {
    let text_metadata = options.flag(TEXT_METADATA, false)?;
    let tiler = if options.flag(ND_OPS, false)? { Tiler::AllAxesAtOnce } else { Tiler::AxisByAxis };
    let (devices, symbols) = (Devices::of(module)?, SymbolTable::new(module));
    let (mut hosts, finder) = (Vec::new(), Sources::new(Some(module)));
    for func in module.funcs() {
        let ops = func.ops_of_any([Kind::ClusterFunc, Kind::TPUCompilationResult]);
        let (calls, statuses): (Vec<Op>, Vec<Op>) = ops.into_iter().partition(|op| op.is(Kind::ClusterFunc));
        let mut clusters = Vec::new();
        for call in calls {
            check_compile_attrs(call)?;
            if call.has_attr(names::REPLICATION_INFO) {
                clusters.push((TpuCluster::read(&devices, &symbols, call)?, finder.of_operands(call)));
            }
        }
        hosts.push((clusters, statuses));
    }

    // Printing reads the device functions, so all of it comes before any change.
    let entries = Vec::from_iter(hosts.iter().flat_map(|(clusters, _)| clusters).map(|(cluster, _)| cluster.func));
    let mut printed = ir::parallel::read_ops(&entries, |entry| PrintedModule::of(&symbols, entry))?.into_iter();

    let mut rewritten = Vec::new();
    for (clusters, statuses) in hosts {
        let mut statuses = by_cluster(&statuses)?;
        for ((mut cluster, sources), printed) in clusters.into_iter().zip(&mut printed) {
            let (name, compilation) = (name_of(&cluster), Compilation::new(&mut cluster, printed, text_metadata));
            let compile = rewrite(&cluster, &compilation, &statuses.swap_remove(name).unwrap_or_default(), tiler)?;
            rewritten.push(Rewritten { name, cluster, compilation, compile, sources });
        }
        for (name, &status) in statuses.iter().flat_map(|(name, ops)| ops.iter().map(move |op| (name, op))) {
            ensure!(
                status.is_unused(),
                status,
                "asks for the status of cluster '{name}', which is not in its function"
            );
            status.erase();
        }
    }
    Ok(rewritten)
}

fn name_of<'s>(cluster: &TpuCluster<'s>) -> &'s str {
    cluster.call.str_attr(names::REPLICATION_INFO).unwrap_or_default()
}

/// Groups `tf.TPUCompilationResult` ops by the cluster that they ask about.
fn by_cluster<'s>(statuses: &[Op<'s>]) -> Result<IndexMap<&'s str, Few<Op<'s>>>> {
    let mut groups = IndexMap::<_, Few<Op>>::default();
    for &status in statuses {
        groups.entry(status.required(names::COMPILATION_STATUS, Attr::as_str)?).or_default().push(status);
    }
    Ok(groups)
}

fn rewrite<'s>(
    cluster: &TpuCluster<'s>,
    compilation: &Compilation<'s>,
    statuses: &[Op<'s>],
    tiler: Tiler,
) -> Result<Op<'s>> {
    let call = cluster.call;
    if let Some(replicate) = call.enclosing(Kind::Replicate) {
        replicate.set_attr("devices", alias_table(call.cx(), &cluster.placement));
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
fn alias_table<'s>(cx: Context<'s>, placement: &Placement<'s>) -> Attr<'s> {
    let column = |core: usize, device: fn(&Core<'s>) -> DeviceName<'s>| {
        Attr::array(cx, placement.replicas.iter().map(|cores| device(&cores[core]).to_string()))
    };
    let entries =
        |core| [(aliases::core(core), column(core, |c| c.tpu)), (aliases::host(core), column(core, |c| c.host))];
    Attr::dict(
        cx,
        (0..placement.num_cores()).flat_map(entries).map(|(alias, devices)| (ir::Name::new(cx, &alias), devices)),
    )
}
