//! `manifest.json`: what an output folder holds. `docs/output.md` describes the format.

use std::collections::BTreeMap;

use ir::{IndexMap, Set};
use serde::{Deserialize, Serialize};
use tf_graph::{Asset, NodeNames};

use crate::emit::Emit;
use crate::{Cluster, Compiled, OpMetrics, Pipeline};

/// What the manifest is called in an output folder.
pub const FILE_NAME: &str = "manifest.json";
/// Tells our manifest from any other file of that name.
const FORMAT: &str = "bridge-manifest";
const SAVED_MODEL_FORMAT: &str = "bridge-savedmodel";
const VERSION: u32 = 1;

/// The index of an output folder. Its paths are relative to that folder.
#[derive(Serialize)]
pub struct Manifest<'a> {
    format: &'static str,
    version: u32,
    pipeline: Pipeline,
    /// The files of the host program.
    pub host: Host<'a>,
    /// In the order of [`Compiled::clusters`].
    pub clusters: Vec<ClusterEntry<'a>>,
    /// Every file above.
    files: Vec<String>,
}

/// The index of a folder that holds a SavedModel. It tells a later run which files it may replace.
#[derive(Serialize)]
pub struct SavedModelManifest<'a> {
    format: &'static str,
    version: u32,
    files: Vec<&'a str>,
}

impl<'a> SavedModelManifest<'a> {
    /// `files` are the paths within the folder.
    pub fn new(files: Vec<&'a str>) -> SavedModelManifest<'a> {
        SavedModelManifest { format: SAVED_MODEL_FORMAT, version: VERSION, files }
    }
}

/// The files of the host program, and how to run its GraphDef.
#[derive(Serialize)]
pub struct Host<'a> {
    /// The path of the program as text.
    pub mlir: &'static str,
    /// The path of the program as a GraphDef, if it has that form.
    pub graphdef: Option<&'static str>,
    /// The path of the variables' saved values, if there are any.
    pub variables: Option<&'static str>,
    /// The node of the GraphDef to run once before any other.
    initializer: Option<&'a str>,
    /// The files that the initializer reads.
    pub assets: Vec<AssetEntry<'a>>,
    /// The tensors of the GraphDef that could not have the names of their inputs and outputs.
    renamed_inputs: BTreeMap<&'a str, &'a str>,
    renamed_outputs: BTreeMap<&'a str, &'a str>,
}

/// A file that the initializer reads.
#[derive(Serialize)]
pub struct AssetEntry<'a> {
    /// The path of its copy.
    pub file: String,
    /// What to feed with its path.
    tensor: &'a str,
}

/// The files and the interface of one device program.
#[derive(Serialize)]
pub struct ClusterEntry<'a> {
    name: &'a str,
    /// The path of the program, whose extension follows its format.
    pub program: String,
    /// The path of its TPUCompileMetadataProto; only a TPU cluster has one.
    pub metadata: Option<String>,
    /// For each replica, the device of each logical core.
    devices: Option<&'a [Vec<String>]>,
    parameters: Vec<String>,
    results: Vec<String>,
    #[serde(flatten)]
    metrics: &'a OpMetrics,
}

impl<'a> Manifest<'a> {
    /// `nodes` is absent if there is no GraphDef.
    pub fn new(compiled: &'a Compiled, emit: Emit, nodes: Option<&'a NodeNames>) -> Manifest<'a> {
        let pairs = |names: &'a IndexMap<String, String>| names.iter().map(|(name, tensor)| (&**name, &**tensor));
        let (tensors, mut taken) = (nodes.into_iter().flat_map(|nodes| &nodes.assets), Set::default());
        let host = Host {
            mlir: "host.mlir",
            graphdef: if nodes.is_some() { Some("host.pb") } else { None },
            variables: if compiled.variables.is_empty() { None } else { Some("variables.safetensors") },
            initializer: nodes.and_then(|nodes| nodes.initializer.as_deref()),
            assets: compiled
                .assets
                .iter()
                .zip(tensors)
                .map(|(asset, tensor)| AssetEntry::new(asset, tensor, &mut taken))
                .collect(),
            renamed_inputs: nodes.into_iter().flat_map(|nodes| pairs(&nodes.renamed_inputs)).collect(),
            renamed_outputs: nodes.into_iter().flat_map(|nodes| pairs(&nodes.renamed_outputs)).collect(),
        };
        let mut taken = Set::default();
        let clusters: Vec<_> = compiled
            .clusters
            .iter()
            .map(|cluster| ClusterEntry::new(cluster, &file_stem(&cluster.name, &mut taken), emit))
            .collect();
        let host_files = [Some(host.mlir), host.graphdef, host.variables].map(|name| name.map(String::from));
        let asset_files = host.assets.iter().map(|asset| Some(asset.file.clone()));
        let cluster_files =
            clusters.iter().flat_map(|cluster| [Some(cluster.program.clone()), cluster.metadata.clone()]);
        let files = host_files.into_iter().chain(asset_files).chain(cluster_files).flatten().collect();
        Manifest { format: FORMAT, version: VERSION, pipeline: compiled.pipeline, host, clusters, files }
    }
}

impl<'a> AssetEntry<'a> {
    fn new(asset: &Asset, tensor: &'a str, taken: &mut Set<String>) -> AssetEntry<'a> {
        AssetEntry { file: format!("{}.asset", file_stem(&asset.name, taken)), tensor }
    }
}

impl<'a> ClusterEntry<'a> {
    fn new(cluster: &'a Cluster, stem: &str, emit: Emit) -> ClusterEntry<'a> {
        ClusterEntry {
            name: &cluster.name,
            program: format!("{stem}.{}", emit.extension()),
            metadata: if cluster.tpu.is_some() { Some(format!("{stem}.metadata.pb")) } else { None },
            devices: cluster.tpu.as_ref().map(|tpu| &tpu.devices[..]),
            parameters: cluster.program.parameter_shapes().map(ToString::to_string).collect(),
            results: cluster.program.result_shapes().map(ToString::to_string).collect(),
            metrics: &cluster.metrics,
        }
    }
}

/// A short name of plain characters that no other file has, even on a file system that ignores case.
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
    let listing: Listing = serde_json::from_slice(text).ok()?;
    [FORMAT, SAVED_MODEL_FORMAT].contains(&&*listing.format).then_some(listing.files)
}
