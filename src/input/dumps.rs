//! Finds the input of the bridge among the files that TensorFlow writes under `TF_DUMP_GRAPH_PREFIX`.
//!
//! TensorFlow dumps each function that it runs some twenty times, as `FUNCTION.NUMBER.GROUP.STAGE.EXTENSION`.

use std::path::{Path, PathBuf};

use ir::{Error, Result};
use itertools::Itertools;
use memchr::memmem;
use tf_dialect::names;

/// The stages at which a program is not yet compiled, best first. Only the graphs are dumped if TensorFlow runs its
/// older bridge, and only the last for a session.
const STAGES: [&str; 7] = [
    "tf_xla_bridge_v2_replicated_before",
    "tf_xla_bridge_v2_nonreplicated_before",
    "tf_xla_functional_import_bridge_v1_before",
    "mlir_bridge_before",
    "before_bridge",
    "main.initial",
    "before_opt_group_pre_placement",
];

/// The one program in a folder of dumps that is to be compiled; `None` if the folder holds no dumps.
pub fn program_in(folder: &Path) -> Result<Option<PathBuf>> {
    let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let dumps: Vec<Dump> = files.filter_map(Dump::at).sorted().collect();
    if dumps.is_empty() {
        return Ok(None);
    }
    let mut programs: Vec<(&Path, bytes::Bytes)> = Vec::new();
    for of_function in dumps.chunk_by(|a, b| a.function == b.function) {
        for dump in of_function.iter().take_while(|dump| dump.stage == of_function[0].stage) {
            let cannot_read = |error| Error::new(format_args!("cannot read {}: {error}", dump.path.display()));
            let text = tf_graph::files::read(&dump.path).map_err(cannot_read)?;
            if is_marked_for_compilation(&text) && programs.iter().all(|(_, earlier)| *earlier != text) {
                programs.push((&dump.path, text));
            }
        }
    }
    match &programs[..] {
        [(only, _)] => Ok(Some(only.to_path_buf())),
        [] => Err(Error::new(format_args!("no graph that is dumped in {} is for a TPU or XLA", folder.display()))
            .help("run the step with TF_DUMP_GRAPH_NAME_FILTER='*', or name one file to compile all of its graph")),
        several => {
            let list = several.iter().map(|(path, _)| format!("\n  {}", path.display())).join("");
            let error = Error::new(format_args!("{} holds the dumps of {} programs", folder.display(), several.len()));
            Err(error.help(format_args!("name one of them:{list}")))
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Dump {
    function: String,
    /// An index into [`STAGES`].
    stage: usize,
    path: PathBuf,
}

impl Dump {
    fn at(path: PathBuf) -> Option<Dump> {
        let name = path.file_name()?.to_str()?;
        if !path.is_file() || !(name.ends_with(".mlir") || name.ends_with(".pbtxt")) {
            return None;
        }
        let stage = STAGES.iter().position(|stage| name.contains(stage))?;
        // Under TF_CPP_VMODULE a file has only the name of its stage.
        let function = if name.matches('.').count() > 1 { name.split('.').next()? } else { "" };
        Some(Dump { function: function.to_owned(), stage, path })
    }
}

fn is_marked_for_compilation(text: &[u8]) -> bool {
    let marks = [names::TPU_REPLICATE, names::REPLICATION_INFO, names::COMPILE_DEVICE_TYPE];
    let is_true = |at: usize| {
        let value = &text[at + names::MUST_COMPILE.len()..];
        let value = &value[..value.len().min(64)];
        let position = |word: &str| memmem::find(value, word.as_bytes()).unwrap_or(usize::MAX);
        position("true") < position("false")
    };
    marks.iter().any(|mark| memmem::find(text, mark.as_bytes()).is_some())
        || memmem::find_iter(text, names::MUST_COMPILE).any(is_true)
}
