//! Tells what a file holds from its first bytes.

use std::path::{Path, PathBuf};

use ir::{Error, Result};
use tf_graph::{Encoding, Model, Schema, checkpoint, files};

const FROM_KERAS: &str = "export it first: keras.models.load_model(FILE).export(FOLDER)";
const FROM_ORIGINAL: &str = "give the SavedModel or the GraphDef that it was converted from";
const FROM_CHUNKS: &str = "save it again without experimental_image_format, with its weights in variables";
const UNPACK: &str = "unpack it, and give the SavedModel folder or the graph in it";
const FROM_WEIGHTS: &str =
    "it holds no graph: give the SavedModel folder, or in TF1 the .meta file beside the checkpoint";

/// Files that users may have in place of a model: the offset and the bytes that mark one, its name, and the way out.
const FOREIGN: [(usize, &[u8], &str, &str); 9] = [
    (0, b"\x89HDF", "a Keras .h5 file", FROM_KERAS),
    (4, b"TFL3", "a TensorFlow Lite file", FROM_ORIGINAL),
    (0, b"\x1f\x8b", "a gzip archive", UNPACK),
    (257, b"ustar", "a tar archive", UNPACK),
    (0, b"\xff\xfe", "UTF-16 text", "save it as UTF-8"),
    (0, b"\xfe\xff", "UTF-16 text", "save it as UTF-8"),
    (0, b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "a chunked SavedModel (.cpb)", FROM_CHUNKS),
    (0, files::LFS_POINTER, "a Git LFS pointer, not the file itself", "run `git lfs pull`"),
    (0, b"model_checkpoint_path", "a list of checkpoints", FROM_WEIGHTS),
];

/// The file to read: the path itself, the graph file of a SavedModel folder or of its latest version, or the program in
/// a folder of dumps.
pub fn main_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() || path == "-" {
        return Ok(path.to_owned());
    }
    if let Some(file) = Model::file_in(path) {
        return Ok(file);
    }
    if let Some(program) = super::dumps::program_in(path)? {
        return Ok(program);
    }
    let folder = Model::latest_version_in(path).unwrap_or_else(|| path.to_owned());
    Model::file_in(&folder).ok_or_else(|| {
        let help = match files::entries(path).into_iter().rfind(|inner| Model::file_in(inner).is_some()) {
            Some(inner) => format!("there is a SavedModel in {}", inner.display()),
            None => "give the folder that tf.saved_model.save or model.export wrote, or a graph file".to_owned(),
        };
        Error::new(format_args!("{} is a folder with no saved_model.pb", folder.display())).help(help)
    })
}

/// The other files of the model, if the file at `path` holds one.
pub fn files_beside(path: &Path, contents: &[u8]) -> Vec<PathBuf> {
    match of_contents(path, contents) {
        Ok(Some((schema, _))) => Model::files_beside(path, schema),
        _ => Vec::new(),
    }
}

/// Fails, saying what the file is instead, unless it may be MLIR.
pub fn require_mlir(path: &Path, contents: &[u8]) -> Result<()> {
    let error =
        || Error::new(format_args!("{} is a model, not MLIR", path.display())).help("`bridge import` converts it");
    of_contents(path, contents)?.map_or(Ok(()), |_| Err(error()))
}

/// `None` stands for MLIR.
pub fn of_contents(path: &Path, contents: &[u8]) -> Result<Option<(Schema, Encoding)>> {
    let refuse = |what: &str, help: &str| Err(Error::new(format_args!("{} is {what}", path.display())).help(help));
    let start = &contents[..contents.len().min(4096)];
    if start.starts_with(mlir_bytecode::MAGIC) {
        return Ok(None);
    }
    if let Some(schema) = binary_schema(contents) {
        return Ok(Some((schema, Encoding::Binary)));
    }
    let is_text = !start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let is_marked = |offset: usize, mark: &[u8]| {
        (offset == 0 || !is_text) && start.get(offset..).is_some_and(|rest| rest.starts_with(mark))
    };
    if let Some((_, _, what, help)) = FOREIGN.into_iter().find(|&(offset, mark, ..)| is_marked(offset, mark)) {
        return refuse(what, help);
    }
    match (first_word(contents), start) {
        (b"node" | b"library" | b"versions" | b"version" | b"debug_info", _) => {
            Ok(Some((Schema::GraphDef, Encoding::Text)))
        }
        (b"meta_info_def" | b"graph_def", _) => Ok(Some((Schema::MetaGraphDef, Encoding::Text))),
        (b"saved_model_schema_version" | b"meta_graphs", _) => Ok(Some((Schema::SavedModel, Encoding::Text))),
        (_, [b'P', b'K', 3, 4, ..]) if start.windows(13).any(|name| name == b"metadata.json") => {
            refuse("a .keras file", FROM_KERAS)
        }
        (_, [b'P', b'K', 3, 4, ..]) => refuse("a zip archive", &format!("{UNPACK}; for a .keras file, {FROM_KERAS}")),
        // ONNX starts with the version of its format.
        (_, [0x08, 3..=0x20, ..]) => refuse("an ONNX file", FROM_ORIGINAL),
        _ if checkpoint::is_index(contents) => refuse("the index of a checkpoint", FROM_WEIGHTS),
        (_, []) if path.extension().is_some_and(|extension| extension == "pb" || extension == "pbtxt") => {
            refuse("empty", "copy or download the model again")
        }
        (_, [1..=0x7f, 0, 1..=0x7f, 0, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..]) => {
            refuse("UTF-16 text", "save it as UTF-8")
        }
        (_, [0x1b, b'[', ..]) => refuse("text with a terminal's colour codes", "save it again without them"),
        _ if start.trim_ascii_start().starts_with(b"{-#") => Ok(None),
        _ if start.trim_ascii_start().starts_with(b"{") => {
            refuse("JSON", "give a SavedModel, a GraphDef or TF-dialect MLIR")
        }
        _ if is_text || first_word(contents).len() > 3 || start.starts_with(b"//") => Ok(None),
        _ if path.to_string_lossy().ends_with(".metadata.pb") => {
            refuse("compile metadata", "`bridge metadata` prints it, and `bridge lower --metadata` uses it")
        }
        _ if path.to_string_lossy().contains(".data-0") => refuse("the data of a checkpoint", FROM_WEIGHTS),
        _ => refuse(
            "no SavedModel, GraphDef or TF-dialect MLIR",
            "check that it is the right file, and that it is whole",
        ),
    }
}

/// Recognises a message by its first fields. In TensorFlow's encoding they come in order of number.
fn binary_schema(start: &[u8]) -> Option<Schema> {
    const FIELD_1: u8 = 0x0a;
    const FIELD_2: u8 = 0x12;
    /// Splits off the first field, which must be a string or a message, and may be cut short.
    fn field(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
        let (&tag, mut rest) = bytes.split_first()?;
        let length = prost::encoding::decode_varint(&mut rest).ok()?;
        let (inner, after) = rest.split_at(rest.len().min(length as usize));
        Some((tag, inner, after))
    }
    if let [0x08, 1, FIELD_2, ..] = start {
        return Some(Schema::SavedModel);
    }
    let (tag, inner, _) = field(start)?;
    let (inner_tag, _, rest) = field(inner)?;
    let is_name = |bytes: &[u8]| !bytes.iter().any(u8::is_ascii_control);
    match (tag, inner_tag, field(rest)) {
        // A node's name and op, or a meta graph's version and list of ops.
        (FIELD_1, FIELD_1, Some((FIELD_2, op, _))) if is_name(op) => Some(Schema::GraphDef),
        (FIELD_1, FIELD_1, Some((FIELD_2, ..))) | (FIELD_1, FIELD_2, _) => Some(Schema::MetaGraphDef),
        // A library with no nodes before it.
        (FIELD_2, FIELD_1, _) => Some(Schema::GraphDef),
        _ => None,
    }
}

/// The first word after blank space and `#` comments, if a field could start that way.
fn first_word(contents: &[u8]) -> &[u8] {
    let mut rest = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents).trim_ascii_start();
    while rest.starts_with(b"#") {
        rest = rest[rest.iter().position(|&byte| byte == b'\n' || byte == b'\r').unwrap_or(rest.len())..]
            .trim_ascii_start();
    }
    &rest[..rest.iter().position(|&byte| !byte.is_ascii_lowercase() && byte != b'_').unwrap_or(rest.len())]
}
