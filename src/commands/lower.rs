//! `bridge lower`: phase 2.

use std::path::{Path, PathBuf};

use bridge::emit::{Emit, write_program};
use bridge::input::Form;
use ir::{Error, Result};
use phase2_lowering::Options;
use proto::Message;
use proto::tensorflow::tpu::TpuCompileMetadataProto;

use super::{Failure, InputFlags, SavedValuesFlag, Session, files};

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
    saved_values: SavedValuesFlag,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    let options = Options { metadata: args.metadata.as_deref().map(read_metadata).transpose()?, ..Options::default() };
    let input = session.load(&args.input, Form::Device)?;
    if options.metadata.is_none() {
        input.require_static_shapes()?;
    }
    let program = session.driver.time("lower", || phase2_lowering::lower(input.module, input.entry()?, &options))?;
    let out = args.out.as_deref();
    session.driver.time("write", || files::write(out, |out| write_program(out, &program, args.emit)))?;
    // Freeing it would only delay the exit.
    std::mem::forget(program);
    Ok(args.saved_values.write(&input, out)?)
}

fn read_metadata(path: &Path) -> Result<TpuCompileMetadataProto> {
    let (name, bytes) = files::read(path)?;
    TpuCompileMetadataProto::decode(bytes).map_err(|cause| {
        Error::new(format_args!("{name} is not a serialized TPUCompileMetadataProto: {cause}"))
            .help("pass a NAME.metadata.pb that `bridge compile` wrote")
    })
}
