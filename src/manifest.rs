//! `manifest.json`: what an output folder holds. `docs/output.md` describes the format.

use ir::Set;
use serde::{Deserialize, Serialize};

use crate::emit::Emit;
use crate::{Cluster, Compiled, OpMetrics, Pipeline};

pub const FILE_NAME: &str = "manifest.json";
/// Tells our manifest from any other file of that name.
const FORMAT: &str = "bridge-manifest";
const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Manifest<'a> {
    format: &'static str,
    version: u32,
    pipeline: Pipeline,
    pub host: HostFiles,
    pub clusters: Vec<ClusterEntry<'a>>,
    /// Every file above.
    files: Vec<String>,
}

#[derive(Serialize)]
pub struct HostFiles {
    pub mlir: &'static str,
    pub graphdef: Option<&'static str>,
    pub variables: Option<&'static str>,
}

#[derive(Serialize)]
pub struct ClusterEntry<'a> {
    name: &'a str,
    pub program: String,
    pub metadata: Option<String>,
    /// For each replica, the device of each logical core.
    devices: Option<Vec<Vec<String>>>,
    parameters: Vec<String>,
    results: Vec<String>,
    #[serde(flatten)]
    metrics: &'a OpMetrics,
}

impl<'a> Manifest<'a> {
    pub fn new(compiled: &'a Compiled, emit: Emit, has_graphdef: bool, has_variables: bool) -> Manifest<'a> {
        let host = HostFiles {
            mlir: "host.mlir",
            graphdef: has_graphdef.then_some("host.pb"),
            variables: has_variables.then_some("variables.safetensors"),
        };
        let mut taken = Set::default();
        let clusters: Vec<_> = compiled
            .clusters
            .iter()
            .map(|cluster| ClusterEntry::new(cluster, &file_stem(cluster.name, &mut taken), emit))
            .collect();
        let host_files = [Some(host.mlir), host.graphdef, host.variables].map(|name| name.map(String::from));
        let cluster_files =
            clusters.iter().flat_map(|cluster| [Some(cluster.program.clone()), cluster.metadata.clone()]);
        let files = host_files.into_iter().chain(cluster_files).flatten().collect();
        Manifest { format: FORMAT, version: VERSION, pipeline: compiled.pipeline, host, clusters, files }
    }
}

impl<'a> ClusterEntry<'a> {
    fn new(cluster: &'a Cluster, stem: &str, emit: Emit) -> ClusterEntry<'a> {
        let devices = |tpu: &host_runtime::TpuProgram| {
            tpu.placement.replicas.iter().map(|cores| cores.iter().map(|core| core.tpu.to_string()).collect()).collect()
        };
        ClusterEntry {
            name: cluster.name,
            program: format!("{stem}.{}", emit.extension()),
            metadata: cluster.tpu.as_ref().map(|_| format!("{stem}.metadata.pb")),
            devices: cluster.tpu.as_ref().map(devices),
            parameters: cluster.program.parameter_shapes().map(ToString::to_string).collect(),
            results: cluster.program.result_shapes().map(ToString::to_string).collect(),
            metrics: &cluster.metrics,
        }
    }
}

/// A short name of plain characters that no other cluster has, even on a file system that ignores case.
fn file_stem(name: &str, taken: &mut Set<String>) -> String {
    const LONGEST: usize = 100;
    let plain: String = name.chars().take(LONGEST).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let mut stem = if plain.is_empty() { "cluster".to_owned() } else { plain };
    while !taken.insert(stem.to_lowercase()) {
        stem = format!("{stem}-{}", taken.len());
    }
    stem
}

/// The files that a manifest says it came with; `None` if the text is not one of our manifests.
pub fn listed_files(text: &[u8]) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Listing {
        format: String,
        files: Vec<String>,
    }
    serde_json::from_slice(text).ok().filter(|listing: &Listing| listing.format == FORMAT).map(|listing| listing.files)
}
