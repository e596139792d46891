//! The flags that say which program to load.

use std::path::{Path, PathBuf};

use bridge::input::{self, Feed, Form, ImportOptions, Input, ModelOptions};
use bytes::Bytes;
use ir::{Loc, Located, Result};

use super::{Failure, Session, files};

#[derive(clap::Args)]
pub struct InputFlags {
    /// A SavedModel folder, a GraphDef (binary or text) or TF-dialect MLIR; `-` is standard input
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// The signature of a SavedModel, or the function of an MLIR module [default: serving_default, main or the only one]
    #[arg(long, value_name = "KEY", help_heading = "Model")]
    signature: Option<String>,
    /// The tags of the graph, in a SavedModel with several [default: serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',', help_heading = "Model")]
    pub tags: Vec<String>,
    /// An input and its type, as in image=f32[1,224,224,3]; repeat it in the order of the parameters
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
    fn options(&self, form: Form) -> ModelOptions {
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
        let (path, contents) = self.read_input(flags)?;
        Ok(self.driver.time("read", || input::load_bytes(&path, contents, &flags.options(form)))?)
    }

    /// The input's main file, which errors may then quote.
    pub fn read_input(&mut self, flags: &InputFlags) -> Result<(PathBuf, Bytes)> {
        let file = input::main_file(&flags.path)?;
        let (name, contents) = self.quoted.insert(files::read(&file)?).clone();
        // A model's weights lie beside its graph.
        super::threads::start(if file == flags.path { contents.len() } else { usize::MAX });
        Ok((if file == Path::new("-") { name.into() } else { file }, contents))
    }
}

/// For a command that writes one file.
#[derive(clap::Args)]
pub struct SavedValuesFlag {
    /// Where to write the saved values of the variables that are parameters [default: OUT.variables.safetensors]
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    saved_values: Option<PathBuf>,
}

impl SavedValuesFlag {
    /// Writes the file, if there are such variables or the flag asks for it. `output` is the command's `-o`.
    pub fn write(&self, input: &Input, output: Option<&Path>) -> Result<()> {
        let is_file = |path: &&Path| *path != "-" && path.metadata().ok().is_none_or(|existing| existing.is_file());
        let beside = output.filter(is_file).map(|output| output.with_extension("variables.safetensors"));
        match self.saved_values.clone().or(beside.filter(|_| !input.variables.is_empty())) {
            Some(path) => files::write(Some(&path), |out| input::write_safetensors(out, &input.variables))?,
            None if input.variables.is_empty() => {}
            None => Loc::unknown()
                .warn("some variables are parameters; to get their saved values, pass -o or --saved-values"),
        }
        Ok(())
    }
}
