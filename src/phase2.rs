//! Phase 2: from TensorFlow ops to StableHLO.

use host_runtime::{DeviceProgram, TpuProgram};
use ir::Driver;
use itertools::Itertools;
use phase2_lowering::{LoweringOptions, Options};
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use rayon::prelude::*;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;

use crate::{Input, OpMetrics};

/// What one cluster runs.
pub struct Cluster {
    /// As in the graph; two clusters may have the same.
    pub name: &'static str,
    pub program: hlo::Program,
    /// The compile metadata and the devices of a TPU cluster.
    pub tpu: Option<TpuProgram>,
    pub metrics: OpMetrics,
}

/// Lowers the whole entry function of an input that was loaded as [`Form::Device`](crate::input::Form::Device).
pub fn lower(driver: &Driver, input: &Input, metadata: Option<TpuCompileMetadataProto>) -> Result<hlo::Program> {
    input.require_outputs()?;
    if metadata.is_none() {
        input.require_variable_shapes()?;
        input.require_static_shapes()?;
    }
    let options = Options { metadata, chosen: input.lowering.clone(), sources: Vec::new() };
    driver.time("lower", || phase2_lowering::lower(&SymbolTable::new(input.module), input.entry()?, &options))
}

/// Lowers, in parallel, what [`Pipeline::lower_to_runtime`](crate::Pipeline::lower_to_runtime) returned. The error
/// lists what stands in the way in every cluster.
pub fn lower_clusters(driver: &Driver, programs: Vec<DeviceProgram>) -> Result<Vec<Cluster>> {
    lower_clusters_with(driver, programs, &LoweringOptions::default())
}

/// [`lower_clusters`], with options such as those of [`Input::lowering`].
pub fn lower_clusters_with(
    driver: &Driver,
    programs: Vec<DeviceProgram>,
    chosen: &LoweringOptions,
) -> Result<Vec<Cluster>> {
    let Some(module) = programs.first().and_then(|program| Module::around(program.func.op())) else {
        return Ok(Vec::new());
    };
    let symbols = SymbolTable::new(module);
    let lower_one = |DeviceProgram { name, func, sources, tpu }| {
        if tpu.is_some() {
            require_static_inputs(func, &sources)?;
        }
        let options =
            Options { metadata: tpu.as_ref().map(|tpu| tpu.metadata.clone()), chosen: chosen.clone(), sources };
        let program = driver.time("lower", || phase2_lowering::lower(&symbols, func, &options))?;
        Ok(Cluster { name, program, tpu, metrics: OpMetrics::of(&symbols, func.op()) })
    };
    let lowered: Vec<Result<Cluster>> = programs.into_par_iter().map(lower_one).collect();
    let (clusters, errors): (Vec<_>, Vec<_>) = lowered.into_iter().partition_result();
    Error::all(errors).map(|()| clusters)
}

/// TensorFlow's runtime compiles a TPU cluster anew for each shape that it meets; ahead of time there can be only one.
fn require_static_inputs(func: Func, sources: &[Source]) -> Result<()> {
    let Some(input) = func.args().find(|arg| !arg.is_resource() && arg.ty().static_shape().is_none()) else {
        return Ok(());
    };
    let (source, ty) = (sources[input.index()], input.ty());
    let error = func.loc().error(format_args!("a TPU computation takes {source} as a {ty}, whose shape is not static"));
    let error = input.users().first().into_iter().fold(error, |error, user| error.note(user.loc(), "it is used here"));
    Err(error.help("fix the shape with tf.ensure_shape, or use `bridge cluster`, whose output is compiled at run time"))
}
