//! From a SavedModel to one whose signatures run our StableHLO. `docs/serving.md` describes the result.
//!
//! ```
//! use bridge::{Driver, saved_model};
//!
//! let options = saved_model::Options::default();
//! let compiled = saved_model::compile(&Driver::default(), "examples/classifier".as_ref(), &options)?;
//! assert!(compiled.report.clusters.iter().any(|cluster| cluster.metrics.op_counts.contains_key("MatMul")));
//!
//! let scratch = tempfile::tempdir()?;
//! compiled.save(&scratch.path().join("1"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod call_module;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ir::{Diagnostic, Driver};
use phase1_clustering::split::{self, Runner};
use proto::Serialized;
use tf_dialect::prelude::*;
use tf_graph::rewrite::{self, Piece};
use tf_graph::{ExportedFunctions, Model, Schema};

use crate::explain::Report;
use crate::{LoweringOptions, Optimizations, Pipeline, emit, input};

/// The file that holds a SavedModel's graphs.
const GRAPH_FILE: &str = "saved_model.pb";

/// What to compile of a SavedModel, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The only signature to compile; by default all are. The others stay as they are.
    pub signature: Option<String>,
    /// The tags of the graph to compile; by default `serve`, or those of the only one. The others stay as they are.
    pub tags: Vec<String>,
    /// Of these, the precision and the target version count. A size that nothing bounds stays on the host.
    pub lowering: LoweringOptions,
    /// Whether the report is to say what each cluster costs, which takes a second lowering.
    pub reports_costs: bool,
}

/// What [`compile`] makes. The checkpoint and the assets stay on disk until it is saved.
pub struct SavedModel {
    /// Each file of the new model, by its path within the folder.
    pub files: Vec<(PathBuf, Contents)>,
    /// The clusters, and what stays on the host.
    pub report: Report,
    /// What did not stop the compilation, but should reach its user.
    pub warnings: Vec<Diagnostic>,
}

/// What a file of a [`SavedModel`] holds.
pub enum Contents {
    /// A protocol buffer.
    Message(Serialized),
    /// The same as this file of the input.
    CopyOf(PathBuf),
}

/// Compiles the SavedModel in a folder.
pub fn compile(driver: &Driver, path: &Path, options: &Options) -> Result<SavedModel> {
    let (file, contents) = input::read_main_file(path)?;
    compile_bytes(driver, &file, contents.bytes, options)
}

/// Compiles the contents of the `saved_model.pb` at `path`, beside which the model's other files are looked for.
pub fn compile_bytes(driver: &Driver, path: &Path, contents: Bytes, options: &Options) -> Result<SavedModel> {
    let Some((Schema::SavedModel, encoding)) = input::format_of(path, &contents)? else {
        let error = Error::new(format_args!("{} is no SavedModel, so none can be made of it", path.display()));
        return Err(error.help("give the folder of a SavedModel, or choose another --emit"));
    };
    let decode = || Model::decode(path, contents.clone(), Schema::SavedModel, encoding, &options.tags);
    let model = driver.time("read", decode)?;
    let kept = model.files_to_keep(path)?;
    let lowering = LoweringOptions { allows_empty: true, guards_nan: true, max_size: None, ..options.lowering.clone() };

    let mut report = Report::new(&path.display().to_string(), Some(Pipeline::NonReplicated));
    let mut session = tf_dialect::new_session();
    let replacements = session.enter(|cx| {
        let mut replacements = Vec::new();
        for (index, piece) in rewrite::pieces(cx, &model, options.signature.as_deref())?.into_iter().enumerate() {
            let prefix = rewrite::free_prefix(&model, &format!("bridge{index}_{}", piece.signatures[0]));
            let in_signature =
                |error: Error| error.note(Loc::unknown(), format_args!("in the signature '{}'", piece.signatures[0]));
            let job =
                Job { driver, model: &model, piece: &piece, lowering: &lowering, reports_costs: options.reports_costs };
            let functions = job.run(cx, &prefix, &mut report).map_err(in_signature)?;
            replacements.extend(functions.map(|functions| (piece, functions)));
        }
        Ok(replacements)
    });
    let warnings = session.take_warnings();
    let replacements = replacements.map_err(|error: Error| error.with_warnings(warnings.clone()))?;
    report.add_warnings(&warnings);

    let graph = driver.time("rewrite", || rewrite::saved_model(&model, (path, contents, encoding), &replacements))?;
    emit::require_readable(&graph, "keep the model's weights in variables")?;
    let copies = kept.into_iter().map(|name| (name.clone(), Contents::CopyOf(path.with_file_name(name))));
    // A server takes a folder for complete when the graph appears, so that comes last.
    let files = copies.chain([(GRAPH_FILE.into(), Contents::Message(graph))]).collect();
    Ok(SavedModel { files, report, warnings })
}

/// One piece of a model to compile.
struct Job<'a> {
    driver: &'a Driver,
    model: &'a Model,
    piece: &'a Piece,
    lowering: &'a LoweringOptions,
    reports_costs: bool,
}

impl Job<'_> {
    /// The functions that replace the piece, with names that start with `prefix`; `None` if it has no cluster.
    fn run(&self, cx: Context, prefix: &str, report: &mut Report) -> Result<Option<ExportedFunctions>> {
        let (driver, key) = (self.driver, &self.piece.signatures[0]);
        let (module, entry) = driver.time("import", || tf_graph::import_piece(cx, self.model, self.piece))?;
        ensure!(Pipeline::of(module) == Pipeline::NonReplicated, Loc::unknown(), "the model is for TPUs, and \
            TensorFlow's runtime compiles such clusters itself"; "choose another --emit, or export the model for CPUs");
        split::prepare(driver, module)?;
        let parts = driver.time("split-and-lower", || split::run(entry, key, Runner::XlaCallModule, self.lowering));
        report.add_split(module, &parts, &self.piece.signatures, self.reports_costs.then_some(self.lowering))?;
        crate::automatic::warn_of_heavy_ops(&parts);
        if parts.clusters.is_empty() {
            Loc::unknown()
                .warn(format_args!("nothing in the signature '{key}' is left to compile, so it stays as it is"));
            return Ok(None);
        }
        driver.time("embed", || parts.clusters.iter().try_for_each(call_module::embed))?;
        Pipeline::NonReplicated.export(driver, module, Optimizations::default())?;
        driver.time("to-graphdef", || tf_graph::export_functions(module, entry, prefix)).map(Some)
    }
}

impl Contents {
    /// Writes all of it.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Contents::Message(message) => message.write(out),
            Contents::CopyOf(path) => {
                io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(path)?), out).map(drop)
            }
        }
    }
}

impl SavedModel {
    /// Writes the model to a new or empty folder, which gets all of it or nothing.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let folder = std::path::absolute(folder)?;
        let parent = folder.parent().ok_or(io::ErrorKind::AlreadyExists)?;
        fs::create_dir_all(parent)?;
        let staging = tempfile::Builder::new().prefix(".bridge-").tempdir_in(parent)?;
        let staged = staging.path();
        for (name, contents) in &self.files {
            let path = staged.join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut out = io::BufWriter::new(File::create_new(path)?);
            contents.write(&mut out)?;
            out.flush()?;
        }
        fs::rename(staged, folder)
    }
}
