//! The flags that say which program to load.

use std::path::{Path, PathBuf};

use bridge::input::{self, Contents, Feed, Form, ImportOptions, Input, ModelOptions};
use ir::Result;

use super::{Failure, Session, inputs, threads};

#[derive(clap::Args)]
pub struct InputFlags {
    /// A SavedModel folder, a GraphDef, TF-dialect MLIR or a folder of TensorFlow's dumps; `-` is standard input
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// The signature of a SavedModel, or the function of an MLIR module [default: serving_default, main or the only one]
    #[arg(long, value_name = "KEY", help_heading = "Model")]
    pub signature: Option<String>,
    /// The tags of the graph, in a SavedModel with several [default: serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',', help_heading = "Model")]
    pub tags: Vec<String>,
    /// An input and its type, as in image=f32[1,224,224,3] or ids=i32[batch,length]; repeat it in the order of the parameters
    #[arg(long = "input", value_name = "NAME=TYPE", help_heading = "Model")]
    inputs: Vec<Feed>,
    /// An output; repeat it in the order of the results [default: all]
    #[arg(long = "output", value_name = "NAME", help_heading = "Model")]
    outputs: Vec<String>,
    /// Make all variables parameters, not constants
    #[arg(long, help_heading = "Model")]
    variables_as_parameters: bool,
    /// The devices, as a count (8xTPU) or as full names [default: those that the program states or implies]
    #[arg(long, value_name = "DEVICE,...", value_delimiter = ',', help_heading = "Model")]
    devices: Vec<String>,
}

impl InputFlags {
    /// The flags that give a program other inputs, outputs or devices than its file does, each with whether it is given.
    pub fn that_change_the_interface(&self) -> [(&'static str, bool); 4] {
        [
            ("--input", !self.inputs.is_empty()),
            ("--output", !self.outputs.is_empty()),
            ("--variables-as-parameters", self.variables_as_parameters),
            ("--devices", !self.devices.is_empty()),
        ]
    }

    pub fn options(&self, form: Form) -> ModelOptions {
        let import = ImportOptions {
            signature: self.signature.clone(),
            tags: self.tags.clone(),
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            variables_as_parameters: self.variables_as_parameters,
            form,
        };
        ModelOptions { import, devices: self.devices.clone() }
    }
}

impl Session {
    /// Loads the input for phase 2 (`Form::Device`) or for phase 1 (`Form::Host`).
    pub fn load(&mut self, flags: &InputFlags, form: Form) -> Result<Input, Failure> {
        let (path, contents) = self.read_input(&flags.path)?;
        let mut input = self.driver.time("read", || input::load_contents(&path, contents, &flags.options(form)))?;
        input.program.never_free();
        Ok(input)
    }

    /// The main file of the input at `path`, which errors may then quote.
    pub fn read_input(&mut self, path: &Path) -> Result<(PathBuf, Contents)> {
        let file = input::main_file(path)?;
        // Threads share the reading of a large file, and of the weights that lie beside a model's graph.
        if file != path {
            threads::start(usize::MAX, self.bytes_per_thread);
        } else if let Some(regular) = file.metadata().ok().filter(|metadata| metadata.is_file()) {
            threads::start(regular.len() as usize, self.bytes_per_thread);
        }
        let (name, contents) = inputs::read(&file)?;
        self.quoted = Some((name.clone(), contents.bytes.clone()));
        threads::start(contents.bytes.len(), self.bytes_per_thread);
        for other in &input::files_beside(&file, &contents.bytes) {
            inputs::watch(other);
        }
        Ok((if file == Path::new("-") { name.into() } else { file }, contents))
    }
}
