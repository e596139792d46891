//! Damages valid programs in small ways, and runs `bridge` on them: it must refuse each, or write valid output.
//!
//! For a longer hunt, set `MUTATIONS` to a count, `MUTATION_SEED` to a number and `MUTATION_INPUTS` to a folder of
//! `.mlir` files. The programs that fail are kept, each with its command as its first line.

mod mutate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use fastrand::Rng;
use ir::Module;
use tf_dialect::{PrintOptions, Rigor, Source};

/// A hang or a runaway allocation ends as a signal, however busy the machine is.
const UNDER_LIMITS: &str = r#"ulimit -t 10; ulimit -d 4000000; exec "$0" "$@""#;
const WHOLE_PROGRAM_COMMANDS: [&str; 6] =
    ["compile -o out", "compile -o out --emit hlo", "cluster", "explain", "explain --html", "lower"];

struct Original {
    module: Module,
    /// The arguments in its `// RUN:` line.
    command: Option<String>,
}

#[test]
fn damaged_programs_are_refused_or_compiled() {
    let setting = |name: &str, default: u64| env::var(name).map_or(default, |text| text.parse().unwrap());
    let folders = env::var("MUTATION_INPUTS").map_or(vec!["examples".into(), "tests/passes".into()], |one| vec![one]);
    let originals: Vec<Original> =
        folders.iter().flat_map(|folder| mlir_files(folder.as_ref())).filter_map(|path| load(&path)).collect();
    let (kept, scratch) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join("mutations"), tempfile::tempdir().unwrap());
    fs::create_dir_all(&kept).unwrap();

    let (seed, count) = (setting("MUTATION_SEED", 0), setting("MUTATIONS", 400));
    let (mut rng, mut faults, mut accepted) = (Rng::with_seed(seed), BTreeMap::<String, usize>::new(), 0);
    for index in 0..count {
        let original = rng.choice(&originals).unwrap();
        let command = choose_command(&mut rng, original);
        let text = [format!("// RUN: {command}\n").into_bytes(), mutant(&mut rng, original.module)].concat();
        match run(scratch.path(), &command, &text) {
            Ok(succeeded) => accepted += u64::from(succeeded),
            Err(fault) if *faults.entry(fault.clone()).and_modify(|seen| *seen += 1).or_insert(1) <= 2 => {
                let path = kept.join(format!("{seed}-{index}.mlir"));
                fs::write(&path, text).unwrap();
                eprintln!("{}: {fault}", path.display());
            }
            Err(_) => {}
        }
    }
    eprintln!("{accepted} of {count} mutants of {} programs were accepted", originals.len());
    assert!(faults.is_empty(), "{faults:#?}");
    assert!((count / 10..count).contains(&accepted), "the mutants should reach the passes, and some be refused");
}

fn mlir_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else {
        return Vec::from_iter(path.extension().is_some_and(|extension| extension == "mlir").then(|| path.to_owned()));
    };
    let mut files: Vec<PathBuf> = entries.flat_map(|entry| mlir_files(&entry.unwrap().path())).collect();
    files.sort();
    files
}

fn load(path: &Path) -> Option<Original> {
    let text = fs::read_to_string(path).ok()?;
    let command = text.lines().next()?.strip_prefix("// RUN: ").map(String::from);
    Some(Original { module: read(text.as_bytes(), Rigor::LikeTensorFlow).ok()?, command })
}

fn read(text: &[u8], rigor: Rigor) -> ir::Result<Module> {
    tf_dialect::read_with(Source::new(text, "mutant"), rigor)
}

fn choose_command(rng: &mut Rng, original: &Original) -> String {
    match (&original.command, rng.u8(..10)) {
        (Some(own), 0..6) => own.clone(),
        (_, 6) => format!("opt -{}", rng.choice(Vec::from_iter(bridge::passes::all())).unwrap().name),
        _ => rng.choice(WHOLE_PROGRAM_COMMANDS).unwrap().to_owned(),
    }
}

/// Most damage is caught by the verifier, which is tried here, so this prefers damage that gets past it.
fn mutant(rng: &mut Rng, original: Module) -> Vec<u8> {
    let mut text = Vec::new();
    for _ in 0..8 {
        let module = original.duplicate();
        for _ in 0..rng.choice([1, 1, 1, 2, 3]).unwrap() {
            mutate::somewhere(rng, module);
        }
        // The custom forms assume valid ops.
        let generic = tf_dialect::verify_after_passes(module).is_err();
        text = tf_dialect::print(module.op(), PrintOptions { generic, ..PrintOptions::default() });
        if !generic {
            break;
        }
    }
    text
}

/// Whether the command succeeded, or what went wrong.
fn run(folder: &Path, command: &str, text: &[u8]) -> Result<bool, String> {
    fs::write(folder.join("in.mlir"), text).unwrap();
    let output = Command::new("sh")
        .args(["-c", UNDER_LIMITS, env!("CARGO_BIN_EXE_bridge")])
        .args(shlex::split(command).unwrap())
        .arg("in.mlir")
        .current_dir(folder)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let verified = |text: &[u8]| match read(text, Rigor::LikeTensorFlow) {
        Ok(_) => Ok(true),
        Err(error) => Err(format!("invalid output: {}", error.diagnostics()[0].message)),
    };
    match output.status.code() {
        Some(0) if command == "cluster" => verified(&output.stdout),
        Some(0) if command.starts_with("compile") => verified(&fs::read(folder.join("out/host.mlir")).unwrap()),
        Some(0) => Ok(true),
        Some(1) if errors.contains("error: ") || command.starts_with("explain") => Ok(false),
        _ => {
            let place = errors.split_once("panicked at ").and_then(|(_, rest)| rest.lines().next());
            Err(place.map_or_else(|| format!("{command}: {}", output.status), String::from))
        }
    }
}
