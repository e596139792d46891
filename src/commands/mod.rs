//! The command line: one file for each command, and what they share.

mod cluster;
mod compile;
mod destination;
mod explain;
mod files;
mod folder;
mod import;
mod inputs;
mod interrupt;
mod lower;
mod lowering_flags;
mod metadata;
mod model_flags;
mod ops;
mod opt;
mod optimization_flags;
mod progress;
mod report;
mod saved_model;
mod saved_values;
mod session;
mod threads;

use clap::{CommandFactory, Parser, Subcommand};

use lowering_flags::LoweringFlags;
use model_flags::InputFlags;
use optimization_flags::OptimizationFlags;
use saved_model::CompileFlags;
use saved_values::SavedValuesFlag;
use session::{Session, SessionFlags};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    session: SessionFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run both phases, and write the host program and each cluster's program to a folder
    Compile(compile::Args),
    /// Report what a program costs, what the bridge decides for it, and why
    Explain(explain::Args),
    /// Run phase 1: form device clusters and the host program
    Cluster(cluster::Args),
    /// Run phase 2: lower a function to StableHLO or HLO
    Lower(lower::Args),
    /// List the ops that phase 2 lowers, with their types
    Ops(ops::Args),
    /// Show a model as TF-dialect MLIR, or list its signatures
    Import(import::Args),
    /// Run single passes and pipelines, under tf-opt's names
    #[command(after_help = opt::pass_list())]
    Opt(opt::Args),
    /// Print TPU compile metadata readably
    Metadata(metadata::Args),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}

/// Why a command failed.
pub enum Failure {
    /// The input cannot be compiled, or the output cannot be written.
    Input(ir::Error),
    /// The flags make no sense.
    Usage(ir::Error),
    /// The command has said so itself.
    Reported,
}

impl From<ir::Error> for Failure {
    fn from(error: ir::Error) -> Failure {
        Failure::Input(error)
    }
}

/// Returns the exit code.
pub fn run() -> i32 {
    let cli = Cli::parse_from(opt::with_standard_flags(std::env::args_os()));
    let mut session = Session::new(cli.session);
    let outcome = match cli.command {
        Command::Compile(args) => compile::run(&mut session, args),
        Command::Explain(args) => explain::run(&mut session, args),
        Command::Metadata(args) => metadata::run(args),
        Command::Completions { shell } => completions(shell),
        Command::Cluster(args) => cluster::run(&mut session, args),
        Command::Import(args) => import::run(&mut session, args),
        Command::Lower(args) => lower::run(&mut session, args),
        Command::Ops(args) => ops::run(args),
        Command::Opt(args) => opt::run(&mut session, args),
    };
    session.finish(outcome)
}

fn completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bridge", &mut script);
    Ok(files::write(None, |out| out.write_all(&script))?)
}
