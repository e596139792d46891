//! `bridge cluster`: phase 1 alone.

use std::path::PathBuf;

use bridge::emit::encode;
use bridge::{Pipeline, Stage};
use ir::{Error, Loc, Located};
use tf_dialect::PrintOptions;

use super::{Failure, InputFlags, SavedValuesFlag, Session, files};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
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
    let input = session.load(&args.input, Pipeline::form(args.pipeline))?;
    let driver = &session.driver;
    args.pipeline.unwrap_or_else(|| Pipeline::of(input.module)).run(driver, &input, args.until)?;
    let pieces = match args.emit {
        Format::Mlir => driver.time("print", || tf_dialect::print_pieces(input.module.op(), PrintOptions::default())),
        Format::Graphdef => {
            let exported = driver.time("to-graphdef", || tf_graph::export(input.module, input.entry()?))?;
            if let Some(node) = &exported.names.initializer {
                Loc::unknown()
                    .warn(format_args!("the GraphDef needs its node '{node}' to be run once, before any other"));
            }
            vec![driver.time("to-graphdef", || encode(&exported.graph))?]
        }
    };
    let program = files::Output::of_pieces(args.o.as_deref(), &pieces);
    Ok(driver.time("write", || args.saved_values.write_with(&input, program))?)
}
