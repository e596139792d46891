//! `bridge lower`: phase 2.

use std::path::{Path, PathBuf};

use bridge::Lowered;
use bridge::emit::{Emit, write_program};
use bridge::input::Form;
use ir::{Error, Result};
use proto::Message;
use proto::tensorflow::tpu::TpuCompileMetadataProto;

use super::{Failure, InputFlags, LoweringFlags, SavedValuesFlag, Session, files, inputs};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the program [default: standard output]
    #[arg(short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The form of the program
    #[arg(long, value_enum, default_value_t)]
    emit: Emit,
    /// A serialized TPUCompileMetadataProto, for the numbers of replicas and cores and for shardings
    #[arg(long, value_name = "FILE")]
    metadata: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    lowering: LoweringFlags,
    #[command(flatten)]
    saved_values: SavedValuesFlag,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    let input = args.lowering.applied_to(session.load(&args.input, Form::Device)?);
    let metadata = args.metadata.as_deref().map(read_metadata).transpose()?;
    let Lowered { program, variables, warnings } = bridge::lower(&session.driver, input, metadata)?;
    session.warnings.extend(warnings);
    args.emit.check(&program)?;
    let output = files::Output::new(args.out.as_deref(), |out| write_program(out, &program, args.emit));
    args.saved_values.write_with(session, &variables, output)?;
    // Freeing it would only delay the exit.
    std::mem::forget(program);
    Ok(())
}

fn read_metadata(path: &Path) -> Result<TpuCompileMetadataProto> {
    let (name, bytes) = inputs::read(path)?;
    TpuCompileMetadataProto::decode(bytes).map_err(|cause| {
        Error::new(format_args!("{name} is not a serialized TPUCompileMetadataProto: {cause}"))
            .help("pass a NAME.metadata.pb that `bridge compile` wrote")
    })
}
