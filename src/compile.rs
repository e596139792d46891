//! Both phases: from a graph to its host program and the StableHLO of its clusters.

use ir::Driver;
use tf_dialect::prelude::*;
use tf_graph::Variable;

use crate::{Cluster, Input, Pipeline, lower_clusters_with, port_names};

/// What [`compile`] makes.
pub struct Compiled {
    pub pipeline: Pipeline,
    /// The exported host program.
    pub host: Module,
    pub clusters: Vec<Cluster>,
}

/// Compiles the input, whose module becomes the host program. A graph with no marks for compilation is one cluster.
pub fn compile(driver: &Driver, input: &Input, pipeline: Option<Pipeline>) -> Result<Compiled> {
    let (pipeline, host) = (pipeline.unwrap_or_else(|| Pipeline::of(input.module)), input.module);
    input.require_variable_shapes()?;
    mark_whole_if_unmarked(input, pipeline)?;
    pipeline.cluster(driver, input)?;
    if let (Pipeline::NonReplicated, Some(entry)) = (pipeline, input.entry) {
        port_names::assign(host, entry);
    }
    let programs = pipeline.lower_to_runtime(driver, host)?;
    ensure!(!programs.is_empty(), Loc::unknown(), "nothing is left to compile: no output or side effect needs a cluster";
        "return the cluster's results, or name them with --output");
    match rayon::join(|| pipeline.export(driver, host), || lower_clusters_with(driver, programs, &input.lowering)) {
        (Ok(()), Ok(clusters)) => Ok(Compiled { pipeline, host, clusters }),
        (Err(error), Ok(_)) | (_, Err(error)) => Err(error),
    }
}

/// If nothing is marked for compilation, moves the entry function's body into a function that is.
pub(crate) fn mark_whole_if_unmarked(input: &Input, pipeline: Pipeline) -> Result<()> {
    let is_marked = |op: Op| {
        (op.flag(names::MUST_COMPILE) || op.has_attr(names::COMPILE_DEVICE_TYPE)) && !op.is(Kind::Func)
            || matches!(op.kind(), Kind::Cluster | Kind::ClusterFunc)
    };
    if pipeline != Pipeline::NonReplicated || input.module.find(is_marked).is_some() {
        return Ok(());
    }
    if let Some(op) = input.module.find(|op| matches!(op.kind(), Kind::_TPUCompileMlir | Kind::TPUCompile)) {
        bail!(op, "is part of a host program, so this graph has been through a bridge already";
            "give a dump from before the bridge, or the folder of dumps");
    }
    input.require_outputs()?;
    input.require_static_shapes()?;
    let entry = input.entry()?;
    let whole = SymbolTable::new(input.module).insert(Func::new(
        &format!("{}_cluster", entry.symbol()),
        entry.body(),
        entry.loc(),
    ));
    // Inlining would put the cluster's parameters in the order of their first uses.
    whole.set_attr("tf._noinline", true);
    let body = Block::new(entry.input_types().iter().copied());
    entry.region(0).push(body);
    entry.remove_attr(names::MUST_COMPILE);
    let b = Builder::at_end(body);
    // A variable that is found by name outlasts a run, so it stays on the host.
    let mut operands: Vec<Value> = body.args().collect();
    for variable in Variable::all_in(whole).into_iter().filter(|variable| variable.ops[0].is(Kind::VarHandleOp)) {
        let handle = b.copy(variable.ops[0]).result(0);
        let parameter = whole.body().add_arg(handle.ty());
        variable.ops.iter().for_each(|op| op.replace_with([parameter]));
        operands.push(handle);
    }
    whole.sync_type();
    let call = b.op(Kind::StatefulPartitionedCall).attr("f", whole.reference()).attr(names::MUST_COMPILE, true);
    let call = ["config", "config_proto", "executor_type"].into_iter().fold(call, |call, name| call.attr(name, ""));
    b.effect(Kind::Return, call.operands(operands).results(entry.output_types().iter().copied()).build().results());
    Ok(())
}
