//! Damages valid programs in small ways, and compiles them: each must be refused, or give valid output.
//!
//! For a longer hunt, set `MUTATIONS` to a count, `MUTATION_SEED` to a number and `MUTATION_INPUTS` to a folder of
//! `.mlir` files. The programs that fail are kept in `target/tmp/mutations`, each with its command as its first line.

mod commands;
mod mutate;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, panic, process, thread};

use fastrand::Rng;
use ir::{Context, Module};
use tf_dialect::{PrintOptions, Source};

/// A mutant takes milliseconds.
const HANG: Duration = Duration::from_secs(30);

struct Original {
    path: PathBuf,
    text: String,
    /// The arguments in its `// RUN:` line.
    command: Option<String>,
}

impl Original {
    fn read<'s>(&self, cx: Context<'s>) -> ir::Result<Module<'s>> {
        tf_dialect::read(cx, Source::new(self.text.as_bytes(), "original"))
    }
}

#[test]
fn damaged_programs_are_refused_or_compiled() {
    let setting = |name: &str, default: u64| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (seed, count) = (setting("MUTATION_SEED", 0), setting("MUTATIONS", 2000));
    let folders = env::var("MUTATION_INPUTS").map_or(vec!["examples".into(), "tests/passes".into()], |one| vec![one]);
    let originals: Vec<Original> =
        folders.iter().flat_map(|folder| mlir_files(folder.as_ref())).filter_map(|path| load(&path)).collect();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mutations");
    fs::create_dir_all(&folder).unwrap();

    let (mut accepted, mut faults, progress) = (0, 0, abort_on_hang());
    for (index, original) in (0..count).zip(originals.iter().cycle()) {
        // A new test file does not change the mutants of the others.
        let round = index / originals.len() as u64;
        let mut rng =
            Rng::with_seed(BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, round, &original.path)));
        let command = commands::choose(&mut rng, original.command.as_deref());
        let text = [
            format!("// RUN: {command}\n").into_bytes(),
            tf_dialect::new_session().enter(|cx| mutant(cx, &mut rng, original)),
        ]
        .concat();
        // Written first, so that a crash or a hang leaves it behind.
        let path = folder.join(format!("{seed}-{index}.mlir"));
        fs::write(&path, &text).unwrap();
        if let Ok(outcome) = panic::catch_unwind(|| commands::run(&command, &text)) {
            accepted += u64::from(outcome.is_ok());
            fs::remove_file(path).unwrap();
        } else {
            faults += 1;
            eprintln!("kept {}", path.display());
        }
        progress.send(()).unwrap();
    }
    eprintln!("{accepted} of {count} mutants of {} programs were accepted", originals.len());
    assert_eq!(faults, 0);
    assert!((count / 10..count).contains(&accepted), "the mutants should reach the passes, and some be refused");
}

fn abort_on_hang() -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        if std::iter::repeat_with(|| receiver.recv_timeout(HANG)).find_map(Result::err)
            == Some(RecvTimeoutError::Timeout)
        {
            process::abort();
        }
    });
    sender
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
    let original = Original { path: path.to_owned(), text, command };
    tf_dialect::new_session().enter(|cx| original.read(cx).is_ok()).then_some(original)
}

/// Most damage is caught by the verifier, which is tried here, so this prefers damage that gets past it.
fn mutant(cx: Context, rng: &mut Rng, original: &Original) -> Vec<u8> {
    let original = original.read(cx).unwrap();
    let mut attempts = 0;
    loop {
        let module = original.duplicate();
        for _ in 0..rng.choice([1, 1, 2, 2, 3, 4]).unwrap() {
            mutate::somewhere(rng, module);
        }
        // The custom forms assume valid ops.
        let generic = tf_dialect::verify_after_passes(module).is_err();
        attempts += 1;
        if !generic || attempts == 8 {
            return tf_dialect::print(module.op(), PrintOptions { generic, ..PrintOptions::default() });
        }
    }
}
