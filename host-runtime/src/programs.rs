//! Runs the runtime pipeline, and keeps each cluster's device program in memory for phase 2.

use ir::{Driver, Options};
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use tf_dialect::prelude::*;
use tf_transforms::calls::CallGraph;
use tpu_metadata::Placement;

use crate::launch::{metadata_of, tpu_rewrite, xla_rewrite};
use crate::pipelines::{AFTER_TPU_REWRITE, AFTER_XLA_REWRITE};

/// What a module's clusters are compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Target {
    Tpu,
    /// CPU or GPU, through `tf.XlaLaunch`.
    Xla,
}

/// What one cluster runs.
pub struct DeviceProgram {
    /// The name of a TPU cluster, or of an XlaLaunch's function. Two programs may have the same.
    pub name: &'static str,
    /// The device function. It and its callees are in a module apart from the host's, which all programs share.
    pub func: Func,
    pub tpu: Option<TpuProgram>,
}

pub struct TpuProgram {
    /// As in the host program's compile op.
    pub metadata: TpuCompileMetadataProto,
    pub placement: Placement,
}

/// Runs [`crate::TPU_RUNTIME`] or [`crate::XLA_RUNTIME`], and returns the device programs in the order of the module.
/// Later changes to the module do not touch them, so they can be lowered while it is exported.
pub fn lower_clusters(driver: &Driver, module: Module, target: Target) -> Result<Vec<DeviceProgram>> {
    match target {
        Target::Tpu => lower_for_tpu(driver, module),
        Target::Xla => lower_for_xla(driver, module),
    }
}

fn lower_for_tpu(driver: &Driver, module: Module) -> Result<Vec<DeviceProgram>> {
    let clusters = driver.time(tpu_rewrite::PASS.name, || tpu_rewrite::run(module, Options::default()))?;
    let funcs =
        driver.time("split-off-device-functions", || split_off(module, clusters.iter().map(|cluster| cluster.func)));
    driver.run(module, &[AFTER_TPU_REWRITE])?;
    let program = |cluster: tpu_rewrite::Rewritten| {
        let tpu = TpuProgram { metadata: metadata_of(cluster.compile)?, placement: cluster.placement };
        Ok(DeviceProgram { name: cluster.name, func: funcs[&cluster.func], tpu: Some(tpu) })
    };
    clusters.into_iter().map(program).collect()
}

fn lower_for_xla(driver: &Driver, module: Module) -> Result<Vec<DeviceProgram>> {
    driver.run(module, &[xla_rewrite::PASS, AFTER_XLA_REWRITE])?;
    let symbols = SymbolTable::new(module);
    let launches = module.ops_of(Kind::XlaLaunch).into_iter();
    let entries: IndexSet<Func> = launches.filter_map(|launch| symbols.callee(launch, "function")).collect();
    let funcs = split_off(module, entries.iter().copied());
    Ok(entries.iter().map(|entry| DeviceProgram { name: entry.symbol(), func: funcs[entry], tpu: None }).collect())
}

/// Puts `entries` and their callees in a new module: moved if the host no longer needs them, and otherwise copied.
fn split_off(host: Module, entries: impl Iterator<Item = Func>) -> Map<Func, Func> {
    let graph = CallGraph::of(host);
    let on_host: Set<Func> =
        graph.reachable_from(host.funcs().into_iter().filter(|func| func.is_public())).into_iter().collect();
    let device = Module::new(host.loc());
    host.attrs().into_iter().for_each(|(name, value)| device.set_attr(name.as_str(), value));
    let transfer = |func: Func| {
        let own = if on_host.contains(&func) { func.duplicate() } else { func };
        own.move_to_end(device.body());
        (func, own)
    };
    graph.reachable_from(entries).into_iter().map(transfer).collect()
}
