//! Where a model's files lie.

use std::path::{Path, PathBuf};

use super::{Model, Schema};
use crate::{checkpoint, files};

/// The files that may hold a SavedModel's graphs, in the order in which TensorFlow looks for them.
const GRAPH_FILES: [&str; 3] = ["saved_model.pb", "saved_model.pbtxt", "saved_model.cpb"];
const OTHER_FILES: [&str; 2] = ["fingerprint.pb", "keras_metadata.pb"];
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
            for folder in [ASSETS, "assets.extra", "debug"] {
                found.extend(files::entries(&path.with_file_name(folder)));
            }
        }
        found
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
