//! A model's files, decoded.

mod ends;
mod initialization;
mod layout;
mod notes;
mod python_lines;
mod restore;
mod signatures;
mod text;
mod writers;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use itertools::Itertools;
pub(crate) use notes::{argument_type, holds_place, is_placeholder, noted_type, placeholder_type, with_noted_rank};
use proto::tensorflow::{GraphDef, MetaGraphDef, SavedModel};
use python_lines::PythonLines;
pub(crate) use restore::variable_name;
pub(crate) use signatures::natural_order;
pub use signatures::{Endpoint, Signature};
use text::Positions;
pub(crate) use text::parse as parse_text;
use tf_dialect::prelude::*;

use crate::{checkpoint, versions};

/// The message that a file holds.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Schema {
    /// A bare graph, with no signatures and no checkpoint.
    GraphDef,
    /// The `.meta` file beside a TF1 checkpoint.
    MetaGraphDef,
    /// The `saved_model.pb` of a folder, with one graph for each set of tags.
    SavedModel,
}

/// How a protocol buffer is stored.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Encoding {
    /// The wire format, as in a `.pb` file.
    Binary,
    /// The text format, as in a `.pbtxt` file.
    Text,
}

/// One graph, with its signatures and the place of its checkpoint if it has them.
pub struct Model {
    pub(crate) graph: GraphDef,
    /// The rest of the meta graph.
    pub(crate) meta: MetaGraphDef,
    /// Which of a SavedModel's meta graphs this is.
    pub(crate) position: usize,
    /// The prefix of the checkpoint's files, if there are any.
    pub(crate) checkpoint: Option<PathBuf>,
    /// The folder of its assets.
    assets: PathBuf,
    /// Empty unless the model is text.
    pub(crate) positions: Positions,
    pub(crate) python_lines: PythonLines,
}

impl Model {
    /// Decodes the contents of the file at `path`. Of a SavedModel's graphs, `tags` chooses one.
    pub fn decode(path: &Path, contents: Bytes, schema: Schema, encoding: Encoding, tags: &[String]) -> Result<Model> {
        let (graphs, mut positions) = match schema {
            Schema::GraphDef => {
                let (graph, positions) = message(path, contents, encoding)?;
                (vec![MetaGraphDef { graph_def: Some(graph), ..MetaGraphDef::default() }], positions)
            }
            Schema::MetaGraphDef => {
                let (meta, positions) = message(path, contents, encoding)?;
                (vec![meta], positions)
            }
            Schema::SavedModel => {
                let (saved, positions) = message::<SavedModel>(path, contents, encoding)?;
                (saved.meta_graphs, positions)
            }
        };
        let chosen = choose(&graphs, tags)?;
        let nodes = |graph: &GraphDef| graph.node.len();
        let function_nodes =
            |graph: &GraphDef| graph.library.iter().flat_map(|all| &all.function).map(|def| def.node_def.len()).sum();
        keep_those_of(&mut positions.nodes, &graphs, chosen, nodes);
        keep_those_of(&mut positions.function_nodes, &graphs, chosen, function_nodes);
        let mut meta = graphs.into_iter().nth(chosen).unwrap_or_default();
        let graph = meta.graph_def.take().unwrap_or_default();
        if graph.node.is_empty() {
            let error = Error::new(format_args!("{} holds a graph with no nodes", path.display()));
            return Err(error.help("check that it is the right file, and that it was copied whole"));
        }
        versions::check(path.display(), graph.versions.as_ref(), versions::GRAPH)?;
        let checkpoint =
            layout::checkpoint_prefix(path, schema).filter(|prefix| !checkpoint::files_of(prefix).is_empty());
        let python_lines = PythonLines::read(&graph, path, schema)?;
        let assets = path.with_file_name(layout::ASSETS);
        Ok(Model { graph, meta, position: chosen, checkpoint, assets, python_lines, positions })
    }

    /// The version of the graph format that the model was written in.
    pub(crate) fn producer(&self) -> i32 {
        self.graph.versions.as_ref().map_or(0, |versions| versions.producer)
    }
}

fn message<M: prost::Name + Default>(path: &Path, contents: Bytes, encoding: Encoding) -> Result<(M, Positions)> {
    if encoding == Encoding::Text {
        return text::parse(&path.display().to_string(), &contents);
    }
    let message = M::decode(contents).map_err(|cause| {
        let cause = cause.to_string();
        let cause = cause.rsplit(": ").next().unwrap_or_default();
        Error::new(format_args!("{} is not a valid {}: {cause}", path.display(), M::NAME))
            .help("the file is cut short or corrupt; copy or download it again")
    })?;
    Ok((message, Positions::default()))
}

/// The index of the graph with exactly these tags.
fn choose(graphs: &[MetaGraphDef], tags: &[String]) -> Result<usize> {
    if tags.is_empty() && graphs.len() <= 1 {
        return Ok(0);
    }
    let joined = |tags: &[String]| tags.iter().sorted().join(",");
    let all: Vec<String> = graphs
        .iter()
        .map(|graph| graph.meta_info_def.as_ref().map(|info| joined(&info.tags)).unwrap_or_default())
        .collect();
    let wanted = if tags.is_empty() { "serve".to_owned() } else { joined(tags) };
    all.iter().position(|tags| *tags == wanted).ok_or_else(|| {
        let flags = all.iter().filter(|tags| !tags.is_empty()).map(|tags| format!("--tags {tags}")).join(" or ");
        let help = if flags.is_empty() { "leave out --tags".to_owned() } else { format!("pass {flags}") };
        Error::new(format_args!("the model has no graph with the tags '{wanted}'")).help(help)
    })
}

/// Keeps the positions that belong to one graph, or none if the text lists its nodes in an unusual way.
fn keep_those_of(
    positions: &mut Vec<ir::Position>,
    graphs: &[MetaGraphDef],
    chosen: usize,
    count: fn(&GraphDef) -> usize,
) {
    let before = |end: usize| graphs.iter().take(end).flat_map(|graph| &graph.graph_def).map(count).sum::<usize>();
    let complete = positions.len() == before(graphs.len());
    *positions = if complete { positions[before(chosen)..before(chosen + 1)].to_vec() } else { Vec::new() };
}
