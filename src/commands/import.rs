//! `bridge import`: a model as TF-dialect MLIR, or its signatures.

use std::path::PathBuf;

use bridge::TfProgram;
use bridge::input::{self, Feed, Form, Model};
use bridge::interface::Interface;
use tf_dialect::prelude::*;
use tf_dialect::{PrintOptions, entry};

use super::{Failure, InputFlags, SavedValuesFlag, Session, files};

#[derive(clap::Args)]
pub struct Args {
    /// Write to OUT instead of standard output
    #[arg(short, value_name = "OUT")]
    o: Option<PathBuf>,
    /// Only list the signatures, with their inputs and outputs
    #[arg(long)]
    list: bool,
    /// Keep V1 control flow and variables as they are, in the tf_executor dialect
    #[arg(long, conflicts_with = "list")]
    session_graph: bool,
    /// Also write the names, types and shapes of the parameters and results, as JSON
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    interface: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    saved_values: SavedValuesFlag,
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    if args.list {
        let text = list(session, &args.input)?;
        return Ok(files::write(args.o.as_deref(), |out| out.write_all(text.as_bytes()))?);
    }
    let mut input = session.load(&args.input, if args.session_graph { Form::Session } else { Form::Either })?;
    let locations = if input.is_model() { tf_dialect::Locations::InPlace } else { tf_dialect::Locations::Hidden };
    let options = PrintOptions { locations, ..PrintOptions::default() };
    let print = |program: TfProgram| tf_dialect::print_pieces(program.module.op(), options);
    let pieces = session.driver.time("print", || input.program.enter(print));
    let mut interface = None;
    if let Some(path) = &args.interface {
        let described = input.program.enter(|program| program.entry().map(Interface::of_function))?;
        interface = Some(files::Output::of_json(path, described));
    }
    session.warnings.extend(input.program.take_warnings());
    let output = files::Output::new(args.o.as_deref(), |out| pieces.write(out));
    Ok(args.saved_values.write_with(session, &input.variables, output, interface)?)
}

fn list(session: &mut Session, flags: &InputFlags) -> Result<String> {
    let (path, contents) = session.read_input(&flags.path)?;
    match input::decode_model(&path, contents.bytes.clone(), &flags.tags)? {
        Some(model) => tf_dialect::new_session().enter(|cx| list_signatures(cx, &model)),
        None => Ok(input::load_contents(&path, contents, &Default::default())?.program.enter(list_functions)),
    }
}

fn list_functions(program: TfProgram) -> String {
    let mut text = String::new();
    for func in program.module.funcs().into_iter().filter(|func| func.is_public()) {
        text += &format!("function {}\n", func.symbol());
        text.extend(entry::input_names(func).iter().zip(func.input_types()).map(|(name, &ty)| line("input", name, ty)));
        text.extend(
            entry::output_names(func).iter().zip(func.output_types()).map(|(name, &ty)| line("output", name, ty)),
        );
    }
    text
}

fn list_signatures(cx: Context, model: &Model) -> Result<String> {
    let mut text = String::new();
    for signature in model.signatures(cx)? {
        text += &signature
            .key
            .map_or("graph (its placeholders and its ends)\n".to_owned(), |key| format!("signature {key}\n"));
        text.extend(signature.inputs.iter().map(|input| line("input", &input.name, input.ty)));
        text.extend(signature.outputs.iter().map(|output| line("output", &output.name, output.ty)));
        text.extend(signature.targets.iter().map(|target| line("output", target, Type::none(cx))));
    }
    Ok(text)
}

fn line(role: &str, name: &str, ty: Type) -> String {
    if !ty.is_tensor() {
        return format!("  {role:<7}{name} (run for its effects)\n");
    }
    format!("  {role:<7}{}{}\n", Feed::of_type(name, ty), if ty.rank().is_none() { " (any shape)" } else { "" })
}
