//! `bridge compile`: both phases, into a folder.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bridge::Pipeline;
use bridge::emit::{Emit, export_graph, write_program};
use bridge::input;
use bridge::manifest::{self, Manifest};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use ir::parallel::Handle as _;
use ir::{Func, Module};
use prost::Message;
use tf_dialect::PrintOptions;

use super::folder::{self, Fill};
use super::{CompileFlags, Failure, Session, files, saved_model, threads};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: CompileFlags,
    /// The folder for the host program, the manifest and each cluster's files, or for the SavedModel
    #[arg(short, value_name = "DIR", help_heading = None)]
    o: PathBuf,
    /// The form of each cluster's program, or of the whole
    #[arg(long, value_name = "FORMAT", default_value = "stablehlo", help_heading = None)]
    emit: Output,
}

/// What `compile` writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// A host program, and each cluster's program in this form.
    Programs(Emit),
    SavedModel,
}

impl ValueEnum for Output {
    fn value_variants<'a>() -> &'a [Output] {
        static ALL: LazyLock<Vec<Output>> = LazyLock::new(|| {
            Emit::value_variants().iter().copied().map(Output::Programs).chain([Output::SavedModel]).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Output::Programs(emit) => emit.to_possible_value(),
            Output::SavedModel => {
                Some(PossibleValue::new("savedmodel").help("A SavedModel to serve in place of the input"))
            }
        }
    }
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    match args.emit {
        Output::Programs(emit) => write_programs(session, &args.flags, emit, &args.o),
        Output::SavedModel => {
            let mut model = saved_model::compile(session, &args.flags, Default::default())?;
            session.warnings.append(&mut model.warnings);
            Ok(session.driver.time("write", || saved_model::write(&args.o, &model))?)
        }
    }
}

fn write_programs(session: &mut Session, args: &CompileFlags, emit: Emit, folder: &Path) -> Result<(), Failure> {
    session.bytes_per_thread = threads::BYTES_PER_COMPILING_THREAD;
    let mut input = args.lowering.applied_to(session.load(&args.input, Pipeline::form(args.pipeline))?);
    input.optimizations = args.optimizations.chosen();
    let driver = &session.driver;
    let (mut compiled, (text, graph)) = bridge::compile_and(driver, input, args.pipeline, |host| {
        let entry = host.entry.map(Func::sent);
        let print =
            |host: Module| driver.time("print", || tf_dialect::print_pieces(host.op(), PrintOptions::default()));
        let export = |host| driver.time("to-graphdef", || entry.map(|entry| export_graph(host, entry.get())));
        ir::parallel::read_both(host.module, print, export)
    })?;
    session.warnings.append(&mut compiled.warnings);
    compiled.clusters.iter().try_for_each(|cluster| emit.check(&cluster.program))?;
    let graph = graph.transpose()?;

    let manifest = Manifest::new(&compiled, emit, graph.as_ref().map(|exported| &exported.names));
    let mut contents: Vec<(&str, Fill)> = vec![(manifest.host.mlir, Box::new(|out| text.write(out)))];
    if let Some((name, exported)) = manifest.host.graphdef.zip(graph.as_ref()) {
        contents.push((name, Box::new(|out| exported.graph.write(out))));
    }
    if let Some(name) = manifest.host.variables {
        contents.push((name, Box::new(|out| input::write_safetensors(out, &compiled.variables))));
    }
    for (asset, entry) in compiled.assets.iter().zip(&manifest.host.assets) {
        contents.push((&entry.file, Box::new(|out| out.write_all(&asset.contents))));
    }
    for (cluster, entry) in compiled.clusters.iter().zip(&manifest.clusters) {
        contents.push((&entry.program, Box::new(|out| write_program(out, &cluster.program, emit))));
        if let Some((name, tpu)) = entry.metadata.as_ref().zip(cluster.tpu.as_ref()) {
            contents.push((name, Box::new(|out| out.write_all(&tpu.metadata.encode_to_vec()))));
        }
    }
    contents.push((manifest::FILE_NAME, Box::new(|out| files::write_json(out, &manifest))));
    Ok(driver.time("write", || folder::write(folder, &contents))?)
}
