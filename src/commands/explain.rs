//! `bridge explain`: what the bridge decided, and why.

use std::path::PathBuf;

use bridge::{Input, Pipeline};
use ir::Error;

use super::{Failure, InputFlags, LoweringFlags, OptimizationFlags, Session, files};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    optimizations: OptimizationFlags,
    #[command(flatten)]
    lowering: LoweringFlags,
    /// Write to FILE instead of standard output
    #[arg(short, value_name = "FILE", help_heading = None)]
    o: Option<PathBuf>,
    /// Write the report as JSON
    #[arg(long, conflicts_with = "html", help_heading = None)]
    json: bool,
    /// Write the report as one self-contained web page
    #[arg(long, help_heading = None)]
    html: bool,
    /// The bridge to use [default: the one that the graph calls for]
    #[arg(long, help_heading = None)]
    pipeline: Option<Pipeline>,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    let input = match session.load(&args.input, Pipeline::form(args.pipeline)) {
        Ok(input) => Ok(Input { optimizations: args.optimizations.chosen(), ..args.lowering.applied_to(input) }),
        // With no file there is nothing to report on.
        Err(Failure::Input(error)) if session.quoted.is_some() => Err(error),
        Err(failure) => return Err(failure),
    };
    let report = bridge::explain(&session.driver, &args.input.path.display().to_string(), input, args.pipeline);
    files::write(args.o.as_deref(), |out| match (args.json, args.html) {
        (true, _) => {
            serde_json::to_writer_pretty(&mut *out, &report)?;
            writeln!(out)
        }
        (_, true) => out.write_all(report.to_html().as_bytes()),
        _ => report.write_text(out),
    })?;
    Ok(Error::all(report.errors)?)
}
