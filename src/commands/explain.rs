//! `bridge explain`: what a program costs, what the bridge decided, and why.

use std::path::PathBuf;

use bridge::explain::Report;
use bridge::saved_model::Options;
use bridge::{Input, Pipeline};
use ir::Error;

use super::compile::Output;
use super::{CompileFlags, Failure, Session, files, saved_model};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: CompileFlags,
    /// Write to FILE instead of standard output
    #[arg(short, value_name = "FILE", help_heading = None)]
    o: Option<PathBuf>,
    /// List every cluster, layer, value and op, and not only the summary
    #[arg(long, conflicts_with_all = ["json", "html"], help_heading = None)]
    all: bool,
    /// Write the report as JSON
    #[arg(long, conflicts_with = "html", help_heading = None)]
    json: bool,
    /// Write the report as one self-contained web page
    #[arg(long, help_heading = None)]
    html: bool,
    /// Report on `compile` with this --emit, of which only savedmodel makes other clusters
    #[arg(long, value_name = "FORMAT", default_value = "stablehlo", help_heading = None)]
    emit: Output,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    let report = report(session, &args.flags, args.emit)?;
    files::write(args.o.as_deref(), |out| match (args.json, args.html) {
        (true, _) => files::write_json(out, &report),
        (_, true) => out.write_all(report.to_html().as_bytes()),
        _ if args.all => report.write_full_text(out),
        _ => report.write_text(out),
    })?;
    Ok(Error::all(report.errors)?)
}

fn report(session: &mut Session, flags: &CompileFlags, emit: Output) -> Result<Report, Failure> {
    let name = flags.input.path.display().to_string();
    let loaded = match emit {
        Output::Programs(_) => session.load(&flags.input, Pipeline::form(flags.pipeline)),
        Output::SavedModel => {
            match saved_model::compile(session, flags, Options { reports_costs: true, ..Options::default() }) {
                Ok(model) => return Ok(Report { input: name, ..model.report }),
                Err(failure) => Err(failure),
            }
        }
    };
    let input = match loaded {
        Ok(input) => Ok(Input { optimizations: flags.optimizations.chosen(), ..flags.lowering.applied_to(input) }),
        // With no file there is nothing to report on.
        Err(Failure::Input(error)) if session.quoted.is_some() => Err(error),
        Err(failure) => return Err(failure),
    };
    Ok(bridge::explain(&session.driver, &name, input, flags.pipeline))
}
