//! What the user chooses, and what the compile metadata says of the devices.

use hlo::Precision;
use proto::tensorflow::tpu::TpuCompileMetadataProto;

/// The choices that a graph leaves open.
#[derive(Clone, Debug)]
pub struct LoweringOptions {
    /// The least precision of matrix products and convolutions.
    pub precision: Precision,
    /// Which part of a JAX export to take, as `cpu`, `cuda`, `rocm` or `tpu`. By default the TPU's in a TPU program,
    /// and otherwise the only one or the CPU's.
    pub platform: Option<String>,
}

impl Default for LoweringOptions {
    fn default() -> Self {
        Self { precision: Precision::Default, platform: None }
    }
}

/// All that decides a program besides its function.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Gives the numbers of replicas and cores, each parameter's and result's sharding, and open shapes.
    pub metadata: Option<TpuCompileMetadataProto>,
    pub chosen: LoweringOptions,
    /// What a host program passes for each parameter, for errors. Empty if there is no host program.
    pub sources: Vec<tf_dialect::source::Source>,
}

impl Options {
    pub(crate) fn is_for_tpu(&self) -> bool {
        self.metadata.is_some()
    }

    /// The cores of a replica, if they are known.
    pub(crate) fn cores(&self) -> Option<usize> {
        self.metadata.as_ref().map(|metadata| metadata.num_cores_per_replica as usize)
    }

    pub(crate) fn replicas(&self) -> Option<usize> {
        self.metadata.as_ref().map(|metadata| metadata.num_replicas as usize)
    }
}
