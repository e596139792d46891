//! Both phases: from a graph to its host program and the StableHLO of its clusters.

use std::collections::BTreeMap;

use host_runtime::{DeviceProgram, TpuProgram};
use ir::Driver;
use tf_dialect::prelude::*;
use tf_transforms::calls::functions_reached_from;

use crate::{Input, Pipeline};

/// What [`compile`] makes.
pub struct Compiled {
    pub pipeline: Pipeline,
    /// The exported host program.
    pub host: Module,
    pub clusters: Vec<Cluster>,
}

/// What one cluster runs.
pub struct Cluster {
    /// As in the graph; two clusters may have the same.
    pub name: &'static str,
    pub program: hlo::Program,
    /// The compile metadata and the devices of a TPU cluster.
    pub tpu: Option<TpuProgram>,
    pub metrics: OpMetrics,
}

/// The TensorFlow ops of a program, by name.
#[derive(Default, serde::Serialize)]
pub struct OpMetrics {
    pub op_counts: BTreeMap<&'static str, usize>,
    /// Those with a result whose shape is not static.
    pub dynamic_shape_ops: BTreeMap<&'static str, usize>,
}

/// Compiles the input, whose module becomes the host program. A graph with no marks for compilation is one cluster.
pub fn compile(driver: &Driver, input: &Input, pipeline: Option<Pipeline>) -> Result<Compiled> {
    let (pipeline, host) = (pipeline.unwrap_or_else(|| Pipeline::of(input.module)), input.module);
    mark_whole_if_unmarked(input, pipeline)?;
    pipeline.cluster(driver, input)?;
    let programs = pipeline.lower_to_runtime(driver, host)?;
    let symbols = programs.first().and_then(|program| Module::around(program.func.op())).map(SymbolTable::new);
    let lower_all = || -> Vec<Result<Cluster>> {
        use rayon::prelude::*;
        programs.into_par_iter().filter_map(|program| Some(lower(driver, symbols.as_ref()?, program))).collect()
    };
    let (exported, lowered) = rayon::join(|| pipeline.export(driver, host), lower_all);
    Error::all(lowered.iter().filter_map(|cluster| cluster.as_ref().err().cloned()).chain(exported.err()))?;
    Ok(Compiled { pipeline, host, clusters: lowered.into_iter().flatten().collect() })
}

fn lower(driver: &Driver, symbols: &SymbolTable, DeviceProgram { name, func, tpu }: DeviceProgram) -> Result<Cluster> {
    let options =
        phase2_lowering::Options { metadata: tpu.as_ref().map(|tpu| tpu.metadata.clone()), ..Default::default() };
    let program = driver.time("lower", || phase2_lowering::lower(symbols.module(), func, &options))?;
    Ok(Cluster { name, program, tpu, metrics: OpMetrics::of(symbols, func.op()) })
}

impl OpMetrics {
    /// Counts the ops in `root` and in the functions that it runs.
    pub fn of(symbols: &SymbolTable, root: Op) -> OpMetrics {
        let mut counts = Map::<ir::Name, [usize; 2]>::default();
        for root in functions_reached_from(symbols, root).into_iter().map(Func::op).chain([root]) {
            root.walk(|op| {
                let [all, dynamic] = counts.entry(op.name()).or_default();
                *all += 1;
                *dynamic += usize::from(
                    op.results().any(|result| result.ty().static_shape().is_none() && !result.is_resource()),
                );
            });
        }
        let column = |column: usize| {
            let counts =
                counts.iter().filter_map(|(name, counts)| Some((name.as_str().strip_prefix("tf.")?, counts[column])));
            counts.filter(|&(name, count)| count > 0 && name != "Yield").collect()
        };
        OpMetrics { op_counts: column(0), dynamic_shape_ops: column(1) }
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
    input.require_static_shapes()?;
    let entry = input.entry()?;
    let whole = SymbolTable::new(input.module).insert(Func::new(
        &format!("{}_cluster", entry.symbol()),
        entry.body(),
        entry.loc(),
    ));
    let body = Block::new(entry.input_types().iter().copied());
    entry.region(0).push(body);
    entry.remove_attr(names::MUST_COMPILE);
    let b = Builder::at_end(body);
    let call = b.op(Kind::StatefulPartitionedCall).attr("f", whole.reference()).attr(names::MUST_COMPILE, true);
    let call = ["config", "config_proto", "executor_type"].into_iter().fold(call, |call, name| call.attr(name, ""));
    b.effect(Kind::Return, call.operands(body.args()).results(entry.output_types().iter().copied()).build().results());
    Ok(())
}
