//! The commands, run through the library. Each panics if what it would write is not valid.

use std::io::sink;

use bridge::emit::{Emit, write_program};
use bridge::input::{Form, load_bytes};
use bridge::manifest::Manifest;
use bridge::{Driver, Input, ModelOptions, Module, PrintOptions, Result, passes};
use fastrand::Rng;
use tf_dialect::Source;

/// A program is mostly given to the command that it was written for.
pub fn choose(rng: &mut Rng, own: Option<&str>) -> String {
    match (own, rng.u8(..10)) {
        (Some(own), 0..7) => own.to_owned(),
        (_, 7) => format!("opt -{}", rng.choice(Vec::from_iter(passes::all())).unwrap().name),
        _ => rng.choice(["compile", "compile", "compile", "explain", "lower"]).unwrap().to_owned(),
    }
}

pub fn run(command: &str, text: &[u8]) -> Result<()> {
    let (driver, words) = (Driver::default(), shlex::split(command).unwrap());
    match words[0].as_str() {
        "opt" => tf_dialect::new_session().enter(|cx| -> Result<()> {
            let module = tf_dialect::read(cx, Source::new(text, "mutant"))?;
            driver.run(module, &Vec::from_iter(words[1..].iter().flat_map(|flag| passes_of(flag))))?;
            // A pass that is given nonsense may fail this check, which `opt` also makes.
            tf_dialect::verify_after_passes(module)?;
            check_module(module);
            Ok(())
        })?,
        "lower" => check_program(&bridge::lower(&driver, load(text, Form::Device)?, None)?.program),
        "explain" => {
            let report = bridge::explain(&driver, "mutant", load(text, Form::Host), None);
            report.write_text(&mut sink()).unwrap();
            report.to_html();
            bridge::Error::all(report.errors)?;
        }
        _ => {
            let mut compiled = bridge::compile(&driver, load(text, Form::Host)?, None)?;
            let exported = compiled.host.enter(|host| {
                let exported = host.entry.map(|entry| tf_graph::export(host.module, entry)).transpose();
                exported.inspect(|_| check_module(host.module))
            })?;
            for cluster in &compiled.clusters {
                check_program(&cluster.program);
            }
            Manifest::new(&compiled, Emit::Stablehlo, exported.as_ref().map(|exported| &exported.names));
        }
    }
    Ok(())
}

fn load(text: &[u8], form: Form) -> Result<Input> {
    let mut options = ModelOptions::default();
    options.import.form = form;
    load_bytes("mutant".as_ref(), text.to_vec().into(), &options)
}

/// None, for a flag that names no pass.
fn passes_of(flag: &str) -> Vec<ir::Pass> {
    let flag = flag.trim_start_matches('-');
    match flag.split_once('=').unwrap_or((flag, "")) {
        ("pass-pipeline", pipeline) => passes::parse_pipeline(pipeline).unwrap(),
        (name, options) => Vec::from_iter(passes::named(name, options.trim_matches(['{', '}']))),
    }
}

fn check_module(module: Module) {
    let text = bridge::print(module.op(), PrintOptions::default());
    if let Err(error) = tf_dialect::read(module.cx(), Source::new(&text, "output")) {
        panic!("the output is not valid: {error}");
    }
}

/// Bytecode is written by MLIR, which reads our text for that.
fn check_program(program: &hlo::Program) {
    for emit in [Emit::Bytecode, Emit::Portable, Emit::Hlo] {
        if emit.check(program).is_ok() {
            write_program(&mut sink(), program, emit).unwrap();
        }
    }
}
