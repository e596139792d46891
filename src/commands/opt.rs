//! `bridge opt`, which stands in for tf-opt.

mod expectations;

use std::ffi::OsString;
use std::path::PathBuf;

use bridge::{input, passes};
use ir::{Context, Driver, Pass, Result};
use tf_dialect::{Locations, PrintOptions, Source, Text};

use super::{Failure, Session, files};

#[derive(clap::Args)]
#[command(
    override_usage = "bridge opt [-PASS[=OPTIONS]]... [OPTIONS] [FILE]\n\nAs in tf-opt, each option may have one dash or two."
)]
pub struct Args {
    /// TF-dialect MLIR; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Write to FILE instead of standard output
    #[arg(short, value_name = "FILE")]
    o: Option<PathBuf>,
    /// Run a pipeline such as 'builtin.module(func.func(canonicalize),inline)'
    #[arg(long, value_name = "PIPELINE")]
    pass_pipeline: Vec<String>,
    /// Treat the parts between lines of `// -----` as separate inputs
    #[arg(long)]
    split_input_file: bool,
    /// Succeed if the errors are exactly those that `// expected-error` comments announce, by line
    #[arg(long)]
    verify_diagnostics: bool,
    /// Print no custom forms
    #[arg(long)]
    mlir_print_op_generic: bool,
    /// Print locations
    #[arg(long)]
    mlir_print_debuginfo: bool,
    /// Print each location in place, not as an alias
    #[arg(long)]
    mlir_print_local_scope: bool,
}

/// The options of `Args` and of the session, with whether they take a value.
const OPTIONS: [(&str, bool); 11] = [
    ("o", true),
    ("pass-pipeline", true),
    ("dump-dir", true),
    ("split-input-file", false),
    ("verify-diagnostics", false),
    ("mlir-print-op-generic", false),
    ("mlir-print-debuginfo", false),
    ("mlir-print-local-scope", false),
    ("timing", false),
    ("help", false),
    ("h", false),
];

/// Options of tf-opt that ask for what `bridge opt` does anyway, or change nothing in its output.
const IMPLIED: [&str; 4] =
    ["allow-unregistered-dialect", "mlir-disable-threading", "verify-each", "mlir-print-op-on-diagnostic"];

/// Rewrites the flags of `bridge opt` for clap: options get two dashes, and each pass becomes a pipeline.
pub fn with_standard_flags(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.collect();
    let command = (1..arguments.len())
        .find(|&at| !arguments[at].as_encoded_bytes().starts_with(b"-") && arguments[at - 1] != "--dump-dir");
    let Some(command) = command.filter(|&at| arguments[at] == "opt") else { return arguments };
    let mut given = arguments.split_off(command + 1).into_iter();
    while let Some(argument) = given.next() {
        let Some(flag) = argument.to_str().filter(|text| text.starts_with('-') && text.len() > 1) else {
            arguments.push(argument);
            continue;
        };
        let flag = flag.trim_start_matches('-');
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        match OPTIONS.iter().find(|&&(option, _)| option == name) {
            Some(&(_, takes_value)) => {
                arguments.push(format!("{}{flag}", if name.len() == 1 { "-" } else { "--" }).into());
                if takes_value && name == flag {
                    arguments.extend(given.next());
                }
            }
            None if flag.is_empty() => arguments.extend([argument].into_iter().chain(&mut given)),
            None if IMPLIED.contains(&name) => {}
            None => arguments.push(format!("--pass-pipeline={name}{{{}}}", value.trim_matches(['{', '}'])).into()),
        }
    }
    arguments
}

/// The passes, for `--help`.
pub fn pass_list() -> String {
    let line = |pass: &Pass| format!("  -{:<52} {}\n", pass.name, pass.summary);
    let group = |(title, passes): (&str, Vec<&Pass>)| {
        format!("Passes ({title}):\n{}", passes.into_iter().map(line).collect::<String>())
    };
    passes::by_title().into_iter().map(group).collect::<Vec<_>>().join("\n")
}

pub fn run(session: &mut Session, args: Args) -> Result<(), Failure> {
    let pipelines: Result<Vec<_>> = args.pass_pipeline.iter().map(|text| passes::parse_pipeline(text)).collect();
    let passes = pipelines.map_err(Failure::Usage)?.concat();
    let (path, text) = session.read_input(&args.file)?;
    input::require_mlir(&path, &text.bytes)?;
    let name = path.display().to_string();
    let locations = match (args.mlir_print_debuginfo, args.mlir_print_local_scope) {
        (false, _) => Locations::Hidden,
        (true, false) => Locations::Aliased,
        (true, true) => Locations::InPlace,
    };
    let options = PrintOptions { generic: args.mlir_print_op_generic, locations };

    let mut memory = tf_dialect::new_session();
    memory.never_free();
    let whole = text.source(&name);
    let (mut pieces, mut failed) = (Text::default(), false);
    for (index, source) in (if args.split_input_file { split(whole) } else { vec![whole] }).into_iter().enumerate() {
        if index > 0 {
            pieces.push("// -----\n");
        }
        let mut outcome =
            memory.enter(|cx| transform(cx, &session.driver, source, &passes, options)).map(|text| pieces.append(text));
        let warnings = memory.take_warnings();
        if args.verify_diagnostics {
            outcome = expectations::check(source, outcome);
        } else {
            session.warnings.extend(warnings);
        }
        failed |= outcome.inspect_err(|error| session.report(error)).is_err();
    }
    // Like tf-opt, this shows the parts that worked; but it leaves no file that could be taken for complete.
    if !failed || (args.split_input_file && args.o.is_none()) {
        files::write(args.o.as_deref(), |out| pieces.write(out))?;
    }
    if failed { Err(Failure::Reported) } else { Ok(()) }
}

fn transform(cx: Context, driver: &Driver, source: Source, passes: &[Pass], options: PrintOptions) -> Result<Text> {
    let module = driver.time("read", || tf_dialect::read(cx, source))?;
    if !passes.is_empty() {
        driver.run(module, passes)?;
        driver.time("verify", || tf_dialect::verify_after_passes(module))?;
    }
    let mut pieces = driver.time("print", || tf_dialect::print_pieces(module.op(), options));
    pieces.push("\n");
    Ok(pieces)
}

fn split(whole: Source) -> Vec<Source> {
    let (mut parts, mut part, mut offset) = (Vec::new(), whole, 0);
    for (index, line) in whole.text.split_inclusive(|&byte| byte == b'\n').enumerate() {
        if line.trim_ascii_start().starts_with(b"// -----") {
            parts.push(Source { text: &part.text[..offset], ..part });
            (part, offset) = (Source { text: &part.text[offset..], first_line: index as u32 + 1, ..whole }, 0);
        }
        offset += line.len();
    }
    parts.push(part);
    parts
}
