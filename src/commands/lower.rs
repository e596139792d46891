//! `bridge lower`: phase 2.

use std::path::{Path, PathBuf};

use bridge::Lowered;
use bridge::emit::{Emit, write_program};
use bridge::input::{self, Form};
use bridge::interface::Interface;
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
    /// Also write the names, types and symbolic shapes of the parameters and results, as JSON
    #[arg(long, value_name = "FILE")]
    interface: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    lowering: LoweringFlags,
    #[command(flatten)]
    saved_values: SavedValuesFlag,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    let Lowered { program, variables, warnings } = match lower(session, &args) {
        Err(Failure::Input(error)) => return Err(with_cut(session, &args, error).into()),
        outcome => outcome?,
    };
    session.warnings.extend(warnings);
    args.emit.check(&program)?;
    let output = files::Output::new(args.out.as_deref(), |out| write_program(out, &program, args.emit));
    let interface = args.interface.as_deref().map(|path| files::Output::of_json(path, Interface::of_program(&program)));
    args.saved_values.write_with(session, &variables, output, interface)?;
    // Freeing it would only delay the exit.
    std::mem::forget(program);
    Ok(())
}

fn lower(session: &mut Session, args: &Args) -> Result<Lowered, Failure> {
    let input = args.lowering.applied_to(session.load(&args.input, Form::Device)?);
    let metadata = args.metadata.as_deref().map(read_metadata).transpose()?;
    Ok(bridge::lower(&session.driver, input, metadata)?)
}

/// Adds to the error of a model that needs a host the flags for the part that does not.
fn with_cut(session: &Session, args: &Args, error: Error) -> Error {
    let (Some((name, contents)), None) = (&session.quoted, &args.metadata) else { return error };
    let path = input::main_file(&args.input.path).unwrap_or_else(|_| name.into());
    let (options, lowering) = (args.input.options(Form::Device), args.lowering.applied(Default::default()));
    let Some(cut) = bridge::numeric_part(&path, contents.clone(), &options, &lowering) else { return error };
    let advice = Error::new("this model needs a host, which `bridge compile` gives it")
        .help(format_args!("to lower its numeric part alone, pass {cut}"));
    error.with_advice(advice, |help| help.contains("--input") && !help.contains("--input '"))
}

fn read_metadata(path: &Path) -> Result<TpuCompileMetadataProto> {
    let (name, contents) = inputs::read(path)?;
    TpuCompileMetadataProto::decode(contents.bytes).map_err(|cause| {
        Error::new(format_args!("{name} is not a serialized TPUCompileMetadataProto: {cause}"))
            .help("pass a NAME.metadata.pb that `bridge compile` wrote")
    })
}
