//! `bridge cluster`: phase 1 alone.

use std::path::PathBuf;

use bridge::emit::export_graph;
use bridge::{Pipeline, Stage, TfProgram};
use ir::Driver;
use ir::{Error, Loc, Located, Result};
use tf_dialect::PrintOptions;

use super::folder::Fill;
use super::{Failure, InputFlags, OptimizationFlags, SavedValuesFlag, Session, files};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    optimizations: OptimizationFlags,
    #[command(flatten)]
    saved_values: SavedValuesFlag,
    /// Write to FILE instead of standard output
    #[arg(short, value_name = "FILE", help_heading = None)]
    o: Option<PathBuf>,
    /// The last stage to run
    #[arg(long, value_name = "STAGE", default_value = "export", help_heading = None)]
    until: Stage,
    /// The form of the output
    #[arg(long, value_name = "FORMAT", default_value = "mlir", help_heading = None)]
    emit: Format,
    /// The bridge to use [default: the one that the graph calls for]
    #[arg(long, help_heading = None)]
    pipeline: Option<Pipeline>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Mlir,
    Graphdef,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    if args.emit == Format::Graphdef && args.until != Stage::Export {
        return Err(Failure::Usage(Error::new("only an exported program can be a GraphDef").help("leave out --until")));
    }
    let chosen = args.optimizations.chosen();
    for (flag, is_given, stage) in [
        ("--dynamic-layout", chosen.dynamic_layout, Stage::Runtime),
        ("--loop-chains", chosen.loop_chains, Stage::Export),
    ] {
        if is_given && args.until < stage {
            let error = Error::new(format_args!("{flag} belongs to a stage after the one that --until names"));
            return Err(Failure::Usage(error.help("leave out one of the two")));
        }
    }
    let mut input = session.load(&args.input, Pipeline::form(args.pipeline))?;
    let fill = input.program.try_enter(|program| host_program(&session.driver, program, &args))?;
    session.warnings.extend(input.program.take_warnings());
    Ok(args.saved_values.write_with(session, &input.variables, files::Output::new(args.o.as_deref(), fill), None)?)
}

fn host_program(driver: &Driver, program: TfProgram, args: &Args) -> Result<Fill<'static>> {
    let pipeline = args.pipeline.unwrap_or_else(|| Pipeline::of(program.module));
    pipeline.run(driver, program, args.until, args.optimizations.chosen())?;
    if args.emit == Format::Mlir {
        let text = driver.time("print", || tf_dialect::print_pieces(program.module.op(), PrintOptions::default()));
        return Ok(Box::new(move |out| text.write(out)));
    }
    let exported = driver.time("to-graphdef", || export_graph(program.module, program.entry()?))?;
    if let Some(node) = &exported.names.initializer {
        Loc::unknown().warn(format_args!("the GraphDef needs its node '{node}' to be run once, before any other"));
    }
    Ok(Box::new(move |out| exported.graph.write(out)))
}
