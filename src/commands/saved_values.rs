//! The file of saved values that goes with a program.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bridge::input::{self, SavedVariable};
use ir::{Error, Result};

use super::destination::Destination;
use super::files::{self, Output};
use super::{Session, inputs};

const ENDING: &str = "variables.safetensors";
/// The extensions that [`ENDING`] takes the place of. Any other is part of the program's name, as in `model.serve`.
const FORMATS: [&str; 4] = ["", "mlir", "mlirbc", "pb"];

/// For a command that writes one program.
#[derive(clap::Args)]
pub struct SavedValuesFlag {
    /// Where to write the saved values of the variables that are parameters [default: OUT.variables.safetensors]
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    saved_values: Option<PathBuf>,
}

impl SavedValuesFlag {
    /// Writes a program, and with it its interface, and the saved values if there are any or the flag asks for them.
    pub fn write_with(
        &self,
        session: &mut Session,
        variables: &[SavedVariable],
        program: Output,
        interface: Option<Output>,
    ) -> Result<()> {
        let path = match &self.saved_values {
            Some(path) => Some(path.clone()),
            None if variables.is_empty() => None,
            None => default_path(session, variables, program.path())?,
        };
        let mut outputs = vec![program];
        outputs.extend(interface);
        if let Some(path) = &path {
            outputs.push(Output::new(Some(path), |out| input::write_safetensors(out, variables)));
        }
        session.driver.time("write", || files::write_all(outputs))
    }
}

fn default_path(session: &mut Session, variables: &[SavedVariable], program: Option<&Path>) -> Result<Option<PathBuf>> {
    let Some(program) = program.filter(|program| !Destination::is_stream(program)) else {
        session.warn("some variables are parameters; to get their saved values, pass -o or --saved-values");
        return Ok(None);
    };
    let extension = program.extension().unwrap_or_default();
    let stem =
        if FORMATS.iter().any(|format| extension == *format) { program.with_extension("") } else { program.into() };
    let path = stem.with_added_extension(ENDING);

    // One program in several formats shares its values. Another program of that name must not take them away.
    let is_other_output = |other: &PathBuf| {
        other != program && other.metadata().is_ok_and(|file| file.is_file() && !inputs::contain(&file))
    };
    if let Some(other) = FORMATS.map(|format| stem.with_added_extension(format)).into_iter().find(is_other_output)
        && path.is_file()
        && !lists_the_same_variables(&path, variables)
    {
        let error = format_args!("{} holds other variables, which {} may need", path.display(), other.display());
        return Err(Error::new(error).help("give -o another name, or name the file with --saved-values"));
    }
    Ok(Some(path))
}

fn lists_the_same_variables(path: &Path, variables: &[SavedVariable]) -> bool {
    let Ok(header) = input::safetensors_header(variables) else { return false };
    let mut start = vec![0; header.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == header
}
