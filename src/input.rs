//! Loading a program: TF-dialect MLIR, a GraphDef or a SavedModel, told apart by their contents.

mod contents;
mod devices;
mod dumps;
mod format;
mod mlir;
mod saved_values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use host_runtime::partitioned_calls;
use tf_dialect::Source;
use tf_dialect::prelude::*;
use tf_graph::Imported;
pub use tf_graph::{Asset, Feed, Form, ImportOptions, Model, SavedVariable};
use tf_transforms::{captured_variables, resized_variables};

use crate::requirements::require_plain_functions;
use crate::{OwnedProgram, TfProgram};
pub use contents::Contents;
pub(crate) use format::of_contents as format_of;
pub use format::{files_beside, main_file, require_mlir};
pub(crate) use mlir::no_function;
pub use saved_values::{safetensors_header, write_safetensors};

/// How to load a program. For MLIR, the signature is the name of a function.
#[derive(Clone, Default, Debug)]
pub struct ModelOptions {
    /// Which signature, inputs and outputs to take, and what becomes of variables.
    pub import: ImportOptions,
    /// The devices of the system: full names, or counts such as `8xTPU`. By default, those that the program states
    /// or that its TPU topology implies.
    pub devices: Vec<String>,
}

/// A loaded program.
pub struct Input {
    /// Its IR, in TensorFlow's dialects.
    pub program: OwnedProgram,
    /// The name and the text of MLIR input, for errors to quote.
    pub text: Option<(String, Bytes)>,
    /// The saved values of the variables that became parameters.
    pub variables: Vec<SavedVariable>,
    /// How phase 2 is to lower the program. Set it after loading.
    pub lowering: crate::LoweringOptions,
    /// The optional rewrites of phase 1. Set them after loading.
    pub optimizations: crate::Optimizations,
    /// The files that a model's initializer reads.
    pub assets: Vec<Asset>,
}

/// Loads a file, or the folder of a SavedModel.
pub fn load(path: &Path, options: &ModelOptions) -> Result<Input> {
    let (path, contents) = read_main_file(path)?;
    load_contents(&path, contents, options)
}

/// The [`main_file`] of an input, and its contents.
pub(crate) fn read_main_file(path: &Path) -> Result<(PathBuf, Contents)> {
    let path = main_file(path)?;
    let cannot_read = |error| Error::new(format_args!("cannot read {}: {error}", path.display()));
    let contents = Contents::read(&path).map_err(cannot_read)?;
    Ok((path, contents))
}

/// Loads the contents of the file at `path`, beside which a model's checkpoint is looked for.
pub fn load_bytes(path: &Path, contents: Bytes, options: &ModelOptions) -> Result<Input> {
    load_contents(path, contents.into(), options)
}

/// [`load_bytes`] for what [`Contents::read`] gives.
pub fn load_contents(path: &Path, contents: Contents, options: &ModelOptions) -> Result<Input> {
    let model = decode_model(path, contents.bytes.clone(), &options.import.tags)?;
    let name = path.display().to_string();
    let file = model.as_ref().map_or(File::Mlir(contents.source(&name)), File::Model);
    let (program, ((variables, assets), size_names)) = OwnedProgram::new(|cx| {
        let (program, state) = file.read(cx, &options.import)?;
        complete(program, file, options)?;
        let size_names = program.entry.map(|entry| size_names(entry, &options.import.inputs)).unwrap_or_default();
        Ok((program, (state, size_names)))
    })?;
    let text = model.is_none().then_some((name, contents.bytes));
    Ok(Input {
        program,
        text,
        variables,
        assets,
        lowering: crate::LoweringOptions { size_names, ..Default::default() },
        optimizations: Default::default(),
    })
}

/// Adds what a file leaves for TensorFlow's runtime to find out.
fn complete(TfProgram { module, entry }: TfProgram, file: File, options: &ModelOptions) -> Result<()> {
    let is_for_host = options.import.form == Form::Host;
    if let Some(entry) = entry {
        if is_for_host {
            resized_variables::reopen(module, entry)?;
        }
        captured_variables::infer(module, entry)?;
    }
    let calls = module.ops_of(Kind::TPUPartitionedCall);
    if !calls.is_empty() && is_for_host {
        let (as_written, _) =
            file.read(module.cx(), &ImportOptions { form: Form::Session, ..options.import.clone() })?;
        partitioned_calls::set_aside(&calls, as_written.module);
    }
    devices::assign(module, &options.devices)
}

/// The contents of an input file.
#[derive(Clone, Copy)]
enum File<'a> {
    Model(&'a Model),
    Mlir(Source<'a>),
}

/// What comes with a model's program.
type State = (Vec<SavedVariable>, Vec<Asset>);

impl File<'_> {
    fn read<'s>(self, cx: Context<'s>, options: &ImportOptions) -> Result<(TfProgram<'s>, State)> {
        match self {
            File::Model(model) => {
                let Imported { module, entry, variables, assets } = tf_graph::import(cx, model, options)?;
                Ok((TfProgram { module, entry: Some(entry) }, (variables, assets)))
            }
            File::Mlir(source) => {
                let module = match options.form {
                    Form::Session => tf_dialect::read(cx, source)?,
                    _ => tf_dialect::read_flattened(cx, source, phase1_clustering::survives_pruning)?,
                };
                require_plain_functions(module)?;
                Ok((TfProgram { module, entry: mlir::select(module, options)? }, State::default()))
            }
        }
    }
}

/// The names that `feeds` give to sizes, by the name and the axis of a parameter. The fed parameters come first.
fn size_names(entry: Func, feeds: &[Feed]) -> BTreeMap<(String, usize), String> {
    let mut names = BTreeMap::new();
    if feeds.iter().all(|feed| feed.size_names.is_empty()) {
        return names;
    }
    for (feed, attrs, listed) in itertools::izip!(feeds, entry.arg_attrs(), tf_dialect::entry::input_names(entry)) {
        let parameter = tf_dialect::entry::port_name(attrs, listed);
        names.extend(feed.size_names.iter().map(|(&axis, name)| ((parameter.clone(), axis), name.clone())));
    }
    names
}

/// The model that a file holds; `None` if it holds MLIR.
pub fn decode_model(path: &Path, contents: Bytes, tags: &[String]) -> Result<Option<Model>> {
    let format = format::of_contents(path, &contents)?;
    format.map(|(schema, encoding)| Model::decode(path, contents, schema, encoding, tags)).transpose()
}

impl Input {
    /// Whether this was a GraphDef or a SavedModel.
    pub fn is_model(&self) -> bool {
        self.text.is_none()
    }
}
