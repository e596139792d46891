//! Phase 2: from TensorFlow ops to StableHLO.

use host_runtime::{DeviceProgram, DevicePrograms, TpuProgram};
use ir::{Diagnostic, Driver};
use itertools::Itertools;
use phase2_lowering::{LoweringOptions, Options};
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use tf_dialect::prelude::*;
use tf_graph::SavedVariable;

use crate::{Input, OpMetrics};

/// What one cluster runs.
pub struct Cluster {
    /// As in the graph; two clusters may have the same.
    pub name: String,
    /// What each of its devices runs.
    pub program: hlo::Program,
    /// `None` for a cluster that runs on a CPU or a GPU.
    pub tpu: Option<Tpu>,
    /// Counts of the TensorFlow ops that it was lowered from.
    pub metrics: OpMetrics,
}

/// How a TPU cluster is compiled, and where it runs.
pub struct Tpu {
    /// As in the host program's compile op.
    pub metadata: TpuCompileMetadataProto,
    /// For each replica, the device of each logical core.
    pub devices: Vec<Vec<String>>,
}

/// What [`lower`] makes.
pub struct Lowered {
    /// The entry function, as one device program.
    pub program: hlo::Program,
    /// The saved values of the variables that are parameters.
    pub variables: Vec<SavedVariable>,
    /// What did not stop the lowering, but should reach its user.
    pub warnings: Vec<Diagnostic>,
}

/// Lowers the whole entry function of an input that was loaded as [`Form::Device`](crate::input::Form::Device).
pub fn lower(driver: &Driver, input: Input, metadata: Option<TpuCompileMetadataProto>) -> Result<Lowered> {
    let Input { program: mut source, variables, lowering, .. } = input;
    let program = source.try_enter(|source| {
        source.require_outputs()?;
        if metadata.is_none() {
            source.require_variable_shapes()?;
            source.require_ranks()?;
        }
        let options = Options { metadata, chosen: lowering, sources: Vec::new() };
        driver.time("lower", || phase2_lowering::lower(&SymbolTable::new(source.module), source.entry()?, &options))
    })?;
    Ok(Lowered { program, variables, warnings: source.take_warnings() })
}

/// Lowers, in parallel, what [`Pipeline::lower_to_runtime`](crate::Pipeline::lower_to_runtime) returned. The error
/// lists what stands in the way in every cluster.
pub fn lower_clusters(driver: &Driver, device: DevicePrograms, chosen: &LoweringOptions) -> Result<Vec<Cluster>> {
    let symbols = SymbolTable::new(device.module);
    let lower_one = |DeviceProgram { name, func, sources, tpu }: &DeviceProgram| {
        let func = symbols.get(func).expect("a device function is in the device module");
        let metadata = tpu.as_ref().map(|tpu| tpu.metadata.clone());
        let options = Options { metadata, chosen: chosen.clone(), sources: sources.clone() };
        let program = driver.time("lower", || phase2_lowering::lower(&symbols, func, &options))?;
        let devices = tpu.as_ref().map(|TpuProgram { placement, .. }| placement.device_names());
        let tpu = options.metadata.zip(devices).map(|(metadata, devices)| Tpu { metadata, devices });
        Ok(Cluster { name: name.to_string(), program, tpu, metrics: OpMetrics::of(&symbols, func.op()) })
    };
    let lowered = ir::parallel::read_each(device.module.cx(), &device.programs, |program| Ok(lower_one(program)))?;
    let (clusters, errors): (Vec<_>, Vec<_>) = lowered.into_iter().partition_result();
    Error::all(errors)?;
    Ok(clusters)
}
