//! The line of Python that made each node, from a graph's `debug_info` or a SavedModel's debug file.

use std::path::Path;
use std::sync::Arc;

use ir::{Map, Position, Result};
use proto::Message;
use proto::tensorflow::graph_debug_info::{FileLineCol, StackTrace};
use proto::tensorflow::{GraphDebugInfo, GraphDef};

use super::Schema;
use crate::files;

/// By function, and then by node. The graph's own nodes are under the empty name.
#[derive(Default)]
pub struct PythonLines(Map<String, Map<String, Position>>);

impl PythonLines {
    /// The lines that a graph holds, and those of the debug file beside the `saved_model.pb` at `path`.
    pub fn read(graph: &GraphDef, path: &Path, schema: Schema) -> Result<PythonLines> {
        let mut lines = PythonLines::default();
        if let Some(info) = &graph.debug_info {
            lines.add(info);
        }
        let debug_file = path.with_file_name("debug").join("saved_model_debug_info.pb");
        if schema == Schema::SavedModel && debug_file.is_file() {
            // TensorFlow loads a model whatever this file holds, and no result depends on it.
            lines.add(&GraphDebugInfo::decode(files::read(&debug_file).unwrap_or_default()).unwrap_or_default());
        }
        Ok(lines)
    }

    fn add(&mut self, info: &GraphDebugInfo) {
        let files: Vec<Arc<str>> = info.files.iter().map(|file| file.as_str().into()).collect();
        let position = |frame: &FileLineCol| {
            let file = files.get(usize::try_from(frame.file_index).ok()?)?.clone();
            Some(Position { file, line: u32::try_from(frame.line).ok()?, column: 0 })
        };
        let users_line = |trace: &StackTrace| {
            // Frames that are listed in place come innermost first, and those that go by number outermost first.
            let numbered = trace.frame_id.iter().rev().filter_map(|id| info.frames_by_id.get(id));
            ir::users_line(trace.file_line_cols.iter().chain(numbered).filter_map(position))
        };
        let by_id: Map<u64, Option<Position>> =
            info.traces_by_id.iter().map(|(&id, trace)| (id, users_line(trace))).collect();
        let numbered = info.name_to_trace_id.iter().map(|(key, id)| (key, by_id.get(id).cloned().flatten()));
        let in_place = info.traces.iter().map(|(key, trace)| (key, users_line(trace)));
        for (key, line) in in_place.chain(numbered) {
            let (node, function) = key.split_once('@').unwrap_or((key, ""));
            if let Some(line) = line {
                self.0.entry(function.to_owned()).or_default().insert(node.to_owned(), line);
            }
        }
    }

    /// The lines of one function's nodes.
    pub fn of_function(&self, name: &str) -> Option<&Map<String, Position>> {
        self.0.get(name)
    }
}
