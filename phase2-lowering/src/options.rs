//! What the user chooses, and what the compile metadata says of the devices.

use hlo::Precision;
use hlo::vhlo::Version;
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use std::collections::BTreeMap;

/// The choices that a graph leaves open.
#[derive(Clone, Debug)]
pub struct LoweringOptions {
    /// The least precision of matrix products and convolutions.
    pub precision: Precision,
    /// Which part of a JAX export to take, as `cpu`, `cuda`, `rocm` or `tpu`. By default the TPU's in a TPU program,
    /// and otherwise the only one or the CPU's.
    pub platform: Option<String>,
    /// For an input's name and an axis that is open, the name of its size. Axes with one name have one size.
    pub size_names: BTreeMap<(String, usize), String>,
    /// Whether an open size may be 0. Otherwise it is at least 1, which can give a simpler program.
    pub allows_empty: bool,
    /// Whether a maximum or a minimum keeps a NaN even where XLA's CPU backend runs with its default flags.
    pub guards_nan: bool,
    /// The bound for a size that depends on data, and that no shape bounds.
    pub max_size: Option<u32>,
    /// The oldest version of StableHLO that must be able to read the program.
    pub target_version: Version,
}

impl Default for LoweringOptions {
    fn default() -> Self {
        Self {
            precision: Precision::Default,
            platform: None,
            size_names: BTreeMap::new(),
            allows_empty: false,
            guards_nan: false,
            max_size: None,
            target_version: Version::default(),
        }
    }
}

impl LoweringOptions {
    pub(crate) fn size_name(&self, input: &str, axis: usize) -> Option<&str> {
        // A node's name also stands for its first output.
        let node = input.strip_suffix(":0").unwrap_or(input);
        [node.to_owned(), format!("{node}:0")]
            .into_iter()
            .find_map(|name| self.size_names.get(&(name, axis)))
            .map(String::as_str)
    }
}

/// All that decides a program besides its function.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Gives the numbers of replicas and cores, each parameter's and result's sharding, and open shapes.
    pub metadata: Option<TpuCompileMetadataProto>,
    /// What the user asked for.
    pub chosen: LoweringOptions,
    /// What a host program passes for each parameter, for errors. Empty if there is no host program.
    pub sources: Vec<tf_dialect::source::Source>,
}

impl Options {
    pub(crate) fn is_for_tpu(&self) -> bool {
        self.metadata.is_some()
    }

    /// TensorFlow's runtime would not know what to make of a TPU program's `within_bounds`.
    pub(crate) fn max_size(&self) -> Option<i64> {
        if self.is_for_tpu() { None } else { self.chosen.max_size.map(i64::from) }
    }

    /// The cores of a replica, if they are known.
    pub(crate) fn cores(&self) -> Option<usize> {
        self.metadata.as_ref().map(|metadata| metadata.num_cores_per_replica as usize)
    }

    pub(crate) fn replicas(&self) -> Option<usize> {
        self.metadata.as_ref().map(|metadata| metadata.num_replicas as usize)
    }
}
