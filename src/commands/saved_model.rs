//! `--emit savedmodel`, for `compile` and `explain`.

use std::path::Path;

use bridge::manifest::{self, SavedModelManifest};
use bridge::saved_model::{self, Contents, Options, SavedModel};
use bridge::{LoweringOptions, Pipeline};
use ir::Error;

use super::folder::{self, Fill};
use super::{Failure, InputFlags, LoweringFlags, OptimizationFlags, Session, files, inputs};

/// The flags that `compile` and `explain` share.
#[derive(clap::Args)]
pub struct CompileFlags {
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    pub optimizations: OptimizationFlags,
    #[command(flatten)]
    pub lowering: LoweringFlags,
    /// The bridge to use [default: the one that the graph calls for]
    #[arg(long, help_heading = None)]
    pub pipeline: Option<Pipeline>,
}

/// `options` has all that the flags do not say.
pub fn compile(session: &mut Session, flags: &CompileFlags, options: Options) -> Result<SavedModel, Failure> {
    let lowering = flags.lowering.applied(LoweringOptions::default());
    let optimizations = flags.optimizations.chosen();
    let others = [
        ("--max-size", lowering.max_size.is_some()),
        ("--platform", lowering.platform.is_some()),
        ("--pipeline", flags.pipeline.is_some_and(|pipeline| pipeline != Pipeline::NonReplicated)),
        ("--space-to-depth", optimizations.space_to_depth),
        ("--dynamic-layout", optimizations.dynamic_layout),
        ("--loop-chains", optimizations.loop_chains),
    ];
    if let Some((flag, _)) =
        flags.input.that_change_the_interface().into_iter().chain(others).find(|&(_, is_given)| is_given)
    {
        let error = Error::new(format_args!("{flag} does not go with --emit savedmodel"));
        return Err(Failure::Usage(
            error.help("leave it out: the result takes the place of the original, as that was saved"),
        ));
    }
    let (path, contents) = session.read_input(&flags.input.path)?;
    let options =
        Options { signature: flags.input.signature.clone(), tags: flags.input.tags.clone(), lowering, ..options };
    Ok(saved_model::compile_bytes(&session.driver, &path, contents.bytes, &options)?)
}

pub fn write(folder: &Path, model: &SavedModel) -> ir::Result<()> {
    let mut contents: Vec<(&str, Fill)> = Vec::new();
    for (name, file) in &model.files {
        if let Contents::CopyOf(path) = file {
            inputs::watch(path);
        }
        let invalid =
            || Error::new(format_args!("the name of {} is not UTF-8", name.display())).help("rename the file");
        contents.push((name.to_str().ok_or_else(invalid)?, Box::new(|out| file.write(out))));
    }
    let manifest = SavedModelManifest::new(contents.iter().map(|&(name, _)| name).collect());
    contents.push((manifest::FILE_NAME, Box::new(move |out| files::write_json(out, &manifest))));
    folder::write(folder, &contents)
}
