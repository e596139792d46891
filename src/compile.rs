//! Both phases: from a graph to its host program and the StableHLO of its clusters.

use host_runtime::{DevicePrograms, Optimizations};
use ir::parallel::change_both;
use ir::{Diagnostic, Driver};
use tf_dialect::prelude::*;
use tf_graph::{Asset, SavedVariable, Variable};

use crate::{Cluster, Input, LoweringOptions, OwnedProgram, Pipeline, TfProgram, lower_clusters, port_names};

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

/// Runs both phases. A graph with no marks for compilation is one cluster.
pub fn compile(driver: &Driver, input: Input, pipeline: Option<Pipeline>) -> Result<Compiled> {
    let Input { program: mut host, variables, assets, lowering, optimizations, .. } = input;
    let (pipeline, clusters) = host.try_enter(|program| {
        let pipeline = pipeline.unwrap_or_else(|| Pipeline::of(program.module));
        Ok((pipeline, run_phases(driver, program, pipeline, optimizations, &lowering)?))
    })?;
    Ok(Compiled { pipeline, warnings: host.take_warnings(), host, clusters, variables, assets })
}

fn run_phases(
    driver: &Driver,
    program: TfProgram,
    pipeline: Pipeline,
    optimizations: Optimizations,
    options: &LoweringOptions,
) -> Result<Vec<Cluster>> {
    program.require_variable_shapes()?;
    mark_whole_if_unmarked(program, pipeline)?;
    pipeline.cluster(driver, program, optimizations)?;
    if let (Pipeline::NonReplicated, Some(entry)) = (pipeline, program.entry) {
        port_names::assign(program.module, entry);
    }
    let DevicePrograms { module: device, programs } =
        pipeline.lower_to_runtime(driver, program.module, optimizations)?;
    ensure!(!programs.is_empty(), Loc::unknown(), "nothing is left to compile: no output or side effect needs a cluster";
        "return the cluster's results, or name them with --output");
    let export = |host| pipeline.export(driver, host, optimizations);
    let lower = |module| lower_clusters(driver, DevicePrograms { module, programs }, options);
    let (exported, clusters) = change_both((program.module, export), (device, lower));
    let clusters = clusters?;
    exported?;
    Ok(clusters)
}

/// If nothing is marked for compilation, moves the entry function's body into a function that is.
pub(crate) fn mark_whole_if_unmarked(program: TfProgram, pipeline: Pipeline) -> Result<()> {
    let is_marked = |op: Op| {
        (op.flag(names::MUST_COMPILE) || op.has_attr(names::COMPILE_DEVICE_TYPE)) && !op.is(Kind::Func)
            || matches!(op.kind(), Kind::Cluster | Kind::ClusterFunc)
    };
    if pipeline != Pipeline::NonReplicated || program.module.find(is_marked).is_some() {
        return Ok(());
    }
    if let Some(op) = program.module.find(|op| matches!(op.kind(), Kind::_TPUCompileMlir | Kind::TPUCompile)) {
        bail!(op, "is part of a host program, so this graph has been through a bridge already";
            "give a dump from before the bridge, or the folder of dumps");
    }
    program.require_outputs()?;
    program.require_ranks()?;
    let entry = program.entry()?;
    let whole = SymbolTable::new(program.module).insert(Func::new(
        &format!("{}_cluster", entry.symbol()),
        entry.body(),
        entry.loc(),
    ));
    // Inlining would put the cluster's parameters in the order of their first uses.
    whole.set_attr(names::NO_INLINE, true);
    let body = Block::new(entry.cx(), entry.input_types().iter().copied());
    entry.region(0).push(body);
    entry.remove_attr(names::MUST_COMPILE);
    let b = Builder::at_end(body);
    // A variable that is found by name outlasts a run, so it stays on the host.
    let mut operands: Vec<Value> = body.args().collect();
    for variable in Variable::all_in(whole).into_iter().filter(|variable| variable.ops[0].is(Kind::VarHandleOp)) {
        let handle = b.copy(variable.ops[0]).result(0);
        let parameter = whole.body().add_arg(handle.ty());
        for op in &variable.ops {
            op.replace_with([parameter]);
        }
        operands.push(handle);
    }
    whole.sync_type();
    let call = b.stateful_call(whole).attr(names::MUST_COMPILE, true);
    b.effect(Kind::Return, call.operands(operands).results(entry.output_types().iter().copied()).build().results());
    Ok(())
}
