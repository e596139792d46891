//! Where a model's files lie.

use std::path::{Path, PathBuf};

use ir::{Error, Result};

use super::{Model, Schema};
use crate::{checkpoint, files};

/// The files that may hold a SavedModel's graphs, in the order in which TensorFlow looks for them.
const GRAPH_FILES: [&str; 3] = ["saved_model.pb", "saved_model.pbtxt", "saved_model.cpb"];
const FINGERPRINT: &str = "fingerprint.pb";
const KERAS_METADATA: &str = "keras_metadata.pb";
const OTHER_FILES: [&str; 2] = [FINGERPRINT, KERAS_METADATA];
const FOLDERS: [&str; 3] = [ASSETS, "assets.extra", "debug"];
/// Past this depth, links are taken to go round in a circle.
const DEEPEST_FOLDER: usize = 32;
pub const ASSETS: &str = "assets";

impl Model {
    /// The file with the graphs of a SavedModel.
    pub fn file_in(folder: &Path) -> Option<PathBuf> {
        GRAPH_FILES.map(|name| folder.join(name)).into_iter().find(|path| path.is_file())
    }

    /// The version that TensorFlow Serving would load from a folder of versions: the one with the highest number.
    pub fn latest_version_in(folder: &Path) -> Option<PathBuf> {
        let number = |path: &Path| path.file_name()?.to_str()?.parse::<u64>().ok();
        let versions = files::entries(folder).into_iter().filter(|path| path.is_dir() && number(path).is_some());
        versions.max_by_key(|path| number(path))
    }

    /// The other files of the model whose graph is at `path`, whether a compilation needs them or not.
    pub fn files_beside(path: &Path, schema: Schema) -> Vec<PathBuf> {
        let mut found = checkpoint_prefix(path, schema).map(|prefix| checkpoint::files_of(&prefix)).unwrap_or_default();
        if schema == Schema::SavedModel {
            found.extend(GRAPH_FILES.iter().chain(&OTHER_FILES).map(|name| path.with_file_name(name)));
            for folder in FOLDERS {
                found.extend(files::entries(&path.with_file_name(folder)));
            }
        }
        found
    }

    /// What a SavedModel with another graph needs of the one whose graph is at `path`: the checkpoint, the assets and
    /// the like, by their paths within its folder. The fingerprint is not among them, since it is the graph's too.
    pub fn files_to_keep(&self, path: &Path) -> Result<Vec<PathBuf>> {
        match &self.checkpoint {
            Some(prefix) => checkpoint::Checkpoint::open(prefix)?.require_whole()?,
            None if self.meta.object_graph_def.is_some() => {
                let error = Error::new(format_args!("{} is missing", path.with_file_name("variables").display()));
                return Err(error.help("TensorFlow cannot load the model without it; copy the whole folder again"));
            }
            None => {}
        }
        let names = FOLDERS.into_iter().chain(["variables", KERAS_METADATA]).map(PathBuf::from);
        let mut pending: Vec<PathBuf> = names.filter(|name| path.with_file_name(name).exists()).collect();
        let mut found = Vec::new();
        while let Some(name) = pending.pop() {
            let own = path.with_file_name(&name);
            if own.is_dir() && name.iter().count() < DEEPEST_FOLDER {
                pending.extend(files::entries(&own).iter().filter_map(|inner| Some(name.join(inner.file_name()?))));
            } else {
                files::ModelFile::open(&own)?;
                found.push(name);
            }
        }
        found.sort();
        Ok(found)
    }
}

/// What the names of the checkpoint's files would start with.
pub fn checkpoint_prefix(graph_file: &Path, schema: Schema) -> Option<PathBuf> {
    match schema {
        Schema::GraphDef => None,
        Schema::MetaGraphDef => {
            let prefix = graph_file.with_extension("");
            if prefix == graph_file { None } else { Some(prefix) }
        }
        Schema::SavedModel => Some(graph_file.with_file_name("variables").join("variables")),
    }
}
