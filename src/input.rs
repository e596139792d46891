//! Loading a program: TF-dialect MLIR, a GraphDef or a SavedModel, told apart by their contents.

mod devices;
mod dumps;
mod format;
mod mlir;
mod saved_values;

use std::path::Path;

use bytes::Bytes;
use host_runtime::partitioned_calls;
use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::{Source, entry};
use tf_graph::Imported;
pub use tf_graph::{Asset, Feed, Form, ImportOptions, Model, SavedVariable};
use tf_transforms::{captured_variables, resized_variables};

pub use format::{files_beside, main_file, require_mlir};
pub use saved_values::{safetensors_header, write_safetensors};

/// How to load a program. For MLIR, the signature is the name of a function.
#[derive(Clone, Default, Debug)]
pub struct ModelOptions {
    pub import: ImportOptions,
    /// The devices of the system: full names, or counts such as `8xTPU`. By default, those that the program states
    /// or that its TPU topology implies.
    pub devices: Vec<String>,
}

/// A loaded program.
pub struct Input {
    pub module: Module,
    /// The function that stands for the program. MLIR with several public functions and no `@main` has none.
    pub entry: Option<Func>,
    /// The name and the text of MLIR input, for errors to quote.
    pub text: Option<(String, Bytes)>,
    /// The saved values of the variables that became parameters.
    pub variables: Vec<SavedVariable>,
    /// How phase 2 is to lower the program. Set it after loading.
    pub lowering: crate::LoweringOptions,
    /// The files that a model's initializer reads.
    pub assets: Vec<Asset>,
}

/// Loads a file, or the folder of a SavedModel.
pub fn load(path: &Path, options: &ModelOptions) -> Result<Input> {
    let path = main_file(path)?;
    let cannot_read = |error| Error::new(format_args!("cannot read {}: {error}", path.display()));
    load_bytes(&path, tf_graph::files::read(&path).map_err(cannot_read)?, options)
}

/// Loads the contents of the file at `path`, beside which a model's checkpoint is looked for.
pub fn load_bytes(path: &Path, contents: Bytes, options: &ModelOptions) -> Result<Input> {
    let input = read(path, contents.clone(), &options.import)?;
    if let Some(entry) = input.entry {
        if options.import.form == Form::Host {
            resized_variables::reopen(input.module, entry)?;
        }
        captured_variables::infer(input.module, entry)?;
    }
    let calls = input.module.ops_of(Kind::TPUPartitionedCall);
    if !calls.is_empty() && options.import.form == Form::Host {
        let as_written = read(path, contents, &ImportOptions { form: Form::Session, ..options.import.clone() })?;
        partitioned_calls::set_aside(&calls, as_written.module);
    }
    devices::assign(input.module, &options.devices)?;
    Ok(input)
}

fn read(path: &Path, contents: Bytes, options: &ImportOptions) -> Result<Input> {
    Ok(match decode_model(path, contents.clone(), &options.tags)? {
        Some(model) => {
            let Imported { module, entry, variables, assets } = tf_graph::import(&model, options)?;
            Input { module, entry: Some(entry), text: None, variables, assets, lowering: Default::default() }
        }
        None => {
            let name = path.display().to_string();
            let source = Source::new(&contents, &name);
            let module = if options.form == Form::Session {
                tf_dialect::read(source)?
            } else {
                tf_dialect::read_flattened(source, phase1_clustering::survives_pruning)?
            };
            let entry = mlir::select(module, options)?;
            Input {
                module,
                entry,
                text: Some((name, contents)),
                variables: Vec::new(),
                assets: Vec::new(),
                lowering: Default::default(),
            }
        }
    })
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

    /// The entry function, or an error that lists the functions to choose from.
    pub fn entry(&self) -> Result<Func> {
        self.entry.ok_or_else(|| mlir::no_function(self.module, "main"))
    }

    /// Fails for a session's whole graph as MLIR, whose values only the V1 pipeline keeps.
    pub fn require_outputs(&self) -> Result<()> {
        let Some(func) = self.entry.filter(|&func| entry::is_whole_graph(func)) else { return Ok(()) };
        let has_data = |op: Op| op.is_tf() && op.num_results() > 0 && op.is_unused();
        let only_has_effects = func.find(tf_transforms::effects::may_write).is_some()
            && func.find(|op| op.is(Kind::Placeholder) || (has_data(op) && op.is(Kind::Identity))).is_none();
        ensure!(only_has_effects, func.loc(), "this is a whole graph, and nothing says which of its tensors are the outputs";
            "give its GraphDef, or what tf.mlir.experimental.convert_function writes; for a TPU graph, leave out --pipeline");
        Ok(())
    }

    /// Fails, with the flags to add, if the file does not say what shape a variable has.
    pub fn require_variable_shapes(&self) -> Result<()> {
        let Some(func) = self.entry else { return Ok(()) };
        let names = entry::input_names(func);
        let feed = |(handle, dtype): (Value, DType)| {
            let name = match handle.def() {
                Some(placeholder) => placeholder.loc().node_name().unwrap_or("Placeholder"),
                None => &names[handle.index()],
            };
            Feed { name: name.strip_suffix(":0").unwrap_or(name).to_owned(), dtype: Some(dtype), shape: None }
        };
        let unknown: Vec<Feed> = captured_variables::without_shape(self.module, func).into_iter().map(feed).collect();
        let Some(first) = unknown.first() else { return Ok(()) };
        let those =
            if unknown.len() == 1 { "this variable".to_owned() } else { format!("these {} variables", unknown.len()) };
        bail!(func.loc(), "the file holds no shape for {those}: {}", unknown.iter().map(|feed| &feed.name).format(", ");
            "write the graph with as_graph_def(add_shapes=True), or give each its shape, as in --input '{first}[4,4]'")
    }

    /// Fails, with the flags to add, if an input is of strings or its shape is not fully known.
    pub fn require_static_shapes(&self) -> Result<()> {
        let func = self.entry()?;
        if let Some(index) = func.input_types().iter().position(|ty| ty.dtype() == DType::String) {
            bail!(func.loc(), "the input '{}' is of strings, which XLA cannot take", entry::input_names(func)[index];
"feed the tensor that is decoded from it with --input NODE=TYPE; `bridge import` shows the nodes");
        }
        let open: Vec<Feed> = (entry::input_names(func).iter().zip(func.input_types()))
            .filter(|(_, ty)| !ty.is_resource() && !ty.is_variant() && ty.static_shape().is_none())
            .map(|(name, &ty)| Feed::of_type(name, ty))
            .collect();
        if open.is_empty() {
            return Ok(());
        }
        let flag = |feed: &Feed| {
            let shape = feed.shape.iter().flatten().map(|&size| if size == DYNAMIC { 1 } else { size }).collect();
            format!("--input '{}'", Feed { shape: Some(shape), ..feed.clone() })
        };
        let list =
            |text: &dyn Fn(&Feed) -> String, separator| open.iter().map(text).collect::<Vec<_>>().join(separator);
        bail!(func.loc(), "XLA needs the whole shape of each input, and these are open: {}", list(&Feed::to_string, ", ");
            "give the sizes that you will use, as in {}", list(&flag, " "))
    }
}
