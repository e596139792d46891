//! `bridge compile`: both phases, into a folder.

use std::io::{Error, Write};
use std::path::PathBuf;

use bridge::Pipeline;
use bridge::emit::{Emit, encode, write_program};
use bridge::input;
use bridge::manifest::{self, Manifest};
use ir::parallel::Handle as _;
use ir::{Func, Module};
use prost::Message;
use tf_dialect::PrintOptions;

use super::folder::{self, Fill};
use super::{Failure, InputFlags, LoweringFlags, OptimizationFlags, Session};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    optimizations: OptimizationFlags,
    #[command(flatten)]
    lowering: LoweringFlags,
    /// The folder for the host program, the manifest and each cluster's files
    #[arg(short, value_name = "DIR", help_heading = None)]
    o: PathBuf,
    /// The form of each cluster's program
    #[arg(long, value_name = "FORMAT", default_value = "stablehlo", help_heading = None)]
    emit: Emit,
    /// The bridge to use [default: the one that the graph calls for]
    #[arg(long, help_heading = None)]
    pipeline: Option<Pipeline>,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    let mut input = args.lowering.applied_to(session.load(&args.input, Pipeline::form(args.pipeline))?);
    input.optimizations = args.optimizations.chosen();
    let driver = &session.driver;
    let mut compiled = bridge::compile(driver, input, args.pipeline)?;
    session.warnings.append(&mut compiled.warnings);
    compiled.clusters.iter().try_for_each(|cluster| args.emit.check(&cluster.program))?;
    let (text, graph) = compiled.host.enter(|host| {
        let entry = host.entry.map(Func::sent);
        let print =
            |host: Module| driver.time("print", || tf_dialect::print_pieces(host.op(), PrintOptions::default()));
        let export = |host| driver.time("to-graphdef", || entry.map(|entry| tf_graph::export(host, entry.get())));
        ir::parallel::read_both(host.module, print, export)
    });
    let graph = graph.transpose()?;

    let manifest = Manifest::new(&compiled, args.emit, graph.as_ref().map(|exported| &exported.names));
    let mut contents: Vec<(&str, Fill)> =
        vec![(manifest.host.mlir, Box::new(|out| text.iter().try_for_each(|piece| out.write_all(piece))))];
    if let Some((name, exported)) = manifest.host.graphdef.zip(graph.as_ref()) {
        contents.push((name, Box::new(|out| out.write_all(&encode(&exported.graph).map_err(Error::other)?))));
    }
    if let Some(name) = manifest.host.variables {
        contents.push((name, Box::new(|out| input::write_safetensors(out, &compiled.variables))));
    }
    for (asset, entry) in compiled.assets.iter().zip(&manifest.host.assets) {
        contents.push((&entry.file, Box::new(|out| out.write_all(&asset.contents))));
    }
    for (cluster, entry) in compiled.clusters.iter().zip(&manifest.clusters) {
        contents.push((&entry.program, Box::new(|out| write_program(out, &cluster.program, args.emit))));
        if let Some((name, tpu)) = entry.metadata.as_ref().zip(cluster.tpu.as_ref()) {
            contents.push((name, Box::new(|out| out.write_all(&tpu.metadata.encode_to_vec()))));
        }
    }
    let write_manifest = |out: &mut dyn Write| {
        serde_json::to_writer_pretty(&mut *out, &manifest)?;
        writeln!(out)
    };
    contents.push((manifest::FILE_NAME, Box::new(write_manifest)));
    let written = driver.time("write", || folder::write(&args.o, &contents));
    drop(contents);
    // The process is about to end, which frees these faster than their destructors would.
    std::mem::forget(graph);
    Ok(written?)
}
