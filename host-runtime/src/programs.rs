//! Runs the runtime pipeline, and keeps each cluster's device program in memory for phase 2.

use ir::{Driver, Options};
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use tf_dialect::prelude::*;
use tf_dialect::source::{Source, Sources};
use tf_transforms::calls::with_callees;
use tpu_metadata::Placement;

use crate::launch::{metadata_of, tpu_rewrite, uncompiled, xla_rewrite};
use crate::optimize::{Optimizations, dynamic_layout};
use crate::pipelines::{AFTER_TPU_REWRITE, AFTER_XLA_REWRITE, KEEP_VARIABLES_ON_TPUS};

/// What a module's clusters are compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Target {
    /// Through compile and execute ops.
    Tpu,
    /// CPU or GPU, through `tf.XlaLaunch`.
    Xla,
}

/// What a module's clusters run.
pub struct DevicePrograms<'s> {
    /// The device functions and their callees. Later changes to the host's module do not touch them, so they can be
    /// lowered while it is exported.
    pub module: Module<'s>,
    /// In the order of the host's module.
    pub programs: Vec<DeviceProgram<'s>>,
}

/// What one cluster runs.
pub struct DeviceProgram<'s> {
    /// The name of a TPU cluster, or of an XlaLaunch's function. Two programs may have the same.
    pub name: &'s str,
    /// The name of the device function, in [`DevicePrograms::module`].
    pub func: &'s str,
    /// What the host program passes for each of its arguments, for errors.
    pub sources: Vec<Source>,
    /// `None` for a cluster that runs on a CPU or a GPU.
    pub tpu: Option<TpuProgram<'s>>,
}

/// What only a device program for TPUs has.
pub struct TpuProgram<'s> {
    /// As in the host program's compile op.
    pub metadata: TpuCompileMetadataProto,
    /// The devices that compile it and run it.
    pub placement: Placement<'s>,
}

/// Runs [`crate::TPU_RUNTIME`] or [`crate::XLA_RUNTIME`].
pub fn lower_clusters<'s>(
    driver: &Driver,
    module: Module<'s>,
    target: Target,
    optimizations: Optimizations,
) -> Result<DevicePrograms<'s>> {
    match target {
        Target::Tpu => lower_for_tpu(driver, module, optimizations),
        Target::Xla => lower_for_xla(driver, module),
    }
}

fn lower_for_tpu<'s>(driver: &Driver, module: Module<'s>, optimizations: Optimizations) -> Result<DevicePrograms<'s>> {
    let clusters = driver.time(tpu_rewrite::PASS.name, || tpu_rewrite::run(module, Options::default()))?;
    let needed = clusters.iter().flat_map(|cluster| &cluster.compilation.module.funcs).map(|func| func.get());
    let device = driver.time("split-off-device-functions", || split_off(module, needed.collect()));
    driver.run(module, &[AFTER_TPU_REWRITE])?;
    // It knows plain TPUExecute ops, which merging replaces.
    if optimizations.dynamic_layout {
        driver.run(module, &[dynamic_layout::PASS])?;
    }
    driver.run(module, &[KEEP_VARIABLES_ON_TPUS])?;
    let program = |tpu_rewrite::Rewritten { name, cluster, compilation, compile, sources }| {
        let is_unchanged = compile.attr("metadata") == Some(compilation.metadata);
        let metadata = if is_unchanged { cluster.metadata } else { metadata_of(compile)? };
        let tpu = TpuProgram { metadata, placement: cluster.placement };
        Ok(DeviceProgram { name, func: cluster.func.symbol(), sources, tpu: Some(tpu) })
    };
    Ok(DevicePrograms { module: device, programs: clusters.into_iter().map(program).collect::<Result<_>>()? })
}

fn lower_for_xla<'s>(driver: &Driver, module: Module<'s>) -> Result<DevicePrograms<'s>> {
    driver.run(module, &[xla_rewrite::PASS, AFTER_XLA_REWRITE])?;
    let symbols = SymbolTable::new(module);
    let launches = module.ops_of(Kind::XlaLaunch);
    let (finder, mut entries) = (Sources::new(Some(module)), IndexMap::<Func, Vec<Source>>::default());
    for &launch in &launches {
        if let Some(entry) = symbols.callee(launch, "function") {
            entries.entry(entry).or_insert_with(|| finder.of_operands(launch));
        }
    }
    let device = split_off(module, with_callees(&symbols, entries.keys().copied()));
    let symbols = SymbolTable::new(module);
    launches.into_iter().try_for_each(|launch| uncompiled::call_if_uncompilable(&symbols, launch))?;
    let program = |(entry, sources): (Func<'s>, _)| DeviceProgram {
        name: entry.symbol(),
        func: entry.symbol(),
        sources,
        tpu: None,
    };
    Ok(DevicePrograms { module: device, programs: entries.into_iter().map(program).collect() })
}

/// Puts functions in a new module: moved if the host no longer needs them, and otherwise copied.
fn split_off<'s>(host: Module<'s>, funcs: IndexSet<Func<'s>>) -> Module<'s> {
    let on_host = with_callees(&SymbolTable::new(host), host.funcs().into_iter().filter(|func| func.is_public()));
    let device = Module::new(host.cx(), host.loc());
    for (name, value) in host.attrs() {
        device.set_attr(name, value);
    }
    for func in funcs {
        let own = if on_host.contains(&func) { func.duplicate() } else { func };
        own.move_to_end(device.body());
    }
    device
}
