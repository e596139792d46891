//! Both phases: from a graph to its host program and the StableHLO of its clusters.

use host_runtime::{DeviceProgram, DevicePrograms, Optimizations};
use ir::parallel::change_both;
use ir::{Diagnostic, Driver};
use tf_dialect::prelude::*;
use tf_graph::{Asset, SavedVariable};

use crate::{
    Cluster, Input, LoweringOptions, OwnedProgram, Pipeline, TfProgram, automatic, lower_clusters, port_names,
};

/// What [`compile`] makes.
pub struct Compiled {
    /// The one that was asked for, or else the one that the graph's marks chose.
    pub pipeline: Pipeline,
    /// The exported host program.
    pub host: OwnedProgram,
    /// The device programs that the host program launches.
    pub clusters: Vec<Cluster>,
    /// The saved values of the host program's variables.
    pub variables: Vec<SavedVariable>,
    /// The files that its initializer reads.
    pub assets: Vec<Asset>,
    /// What did not stop the compilation, but should reach its user.
    pub warnings: Vec<Diagnostic>,
}

/// Runs both phases. A graph with no marks for compilation is one cluster, or is split if it needs a host.
pub fn compile(driver: &Driver, input: Input, pipeline: Option<Pipeline>) -> Result<Compiled> {
    compile_and(driver, input, pipeline, |_| ()).map(|(compiled, ())| compiled)
}

/// [`compile`], with work on the finished host program, such as printing it, while the clusters are being lowered.
pub fn compile_and<T: Send>(
    driver: &Driver,
    input: Input,
    pipeline: Option<Pipeline>,
    use_host: impl FnOnce(TfProgram) -> T + Send,
) -> Result<(Compiled, T)> {
    let Input { program: mut host, variables, assets, lowering, optimizations, .. } = input;
    let (pipeline, (clusters, of_host)) = host.try_enter(|program| {
        let pipeline = pipeline.unwrap_or_else(|| Pipeline::of(program.module));
        Ok((pipeline, run_phases(driver, program, pipeline, optimizations, &lowering, use_host)?))
    })?;
    Ok((Compiled { pipeline, warnings: host.take_warnings(), host, clusters, variables, assets }, of_host))
}

fn run_phases<T: Send>(
    driver: &Driver,
    program: TfProgram,
    pipeline: Pipeline,
    optimizations: Optimizations,
    options: &LoweringOptions,
    use_host: impl FnOnce(TfProgram) -> T + Send,
) -> Result<(Vec<Cluster>, T)> {
    program.require_variable_shapes()?;
    automatic::mark_if_unmarked(driver, program, pipeline, options)?;
    pipeline.cluster(driver, program, optimizations)?;
    if let (Pipeline::NonReplicated, Some(entry)) = (pipeline, program.entry) {
        port_names::assign(program.module, entry);
    }
    let DevicePrograms { module: device, programs } =
        pipeline.lower_to_runtime(driver, program.module, optimizations)?;
    require_any(&programs)?;
    let entry = program.entry.map(Func::symbol);
    let export = |module: Module| -> Result<T> {
        pipeline.export(driver, module, optimizations)?;
        Ok(use_host(TfProgram { module, entry: entry.and_then(|name| module.func(name)) }))
    };
    let lower = |module| lower_clusters(driver, DevicePrograms { module, programs }, options);
    let (exported, clusters) = change_both((program.module, export), (device, lower));
    Ok((clusters?, exported?))
}

pub(crate) fn require_any(programs: &[DeviceProgram]) -> Result<()> {
    ensure!(!programs.is_empty(), Loc::unknown(), "nothing is left to compile: no output or side effect needs a cluster";
        "return the cluster's results, or name them with --output");
    Ok(())
}
