//! What every command has: the pass driver with its timing and dumps, and the text that errors quote.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use bytes::Bytes;
use ir::{Diagnostic, Driver, Error, Module, Result};
use tf_dialect::PrintOptions;

use super::{Failure, files, progress, report, threads};

#[derive(clap::Args)]
#[command(next_help_heading = "Looking inside")]
pub struct SessionFlags {
    /// Print the time of each step to standard error
    #[arg(long, global = true)]
    timing: bool,
    /// Verify the IR after each pass, and write it to a numbered file in DIR
    #[arg(long, global = true, value_name = "DIR")]
    dump_dir: Option<PathBuf>,
}

pub struct Session {
    pub driver: Driver,
    /// The name and the text of the input.
    pub quoted: Option<(String, Bytes)>,
    /// Printed at the end.
    pub warnings: Vec<Diagnostic>,
    /// How much input is worth a thread to this command.
    pub bytes_per_thread: usize,
    start: Instant,
}

impl Session {
    pub fn new(flags: SessionFlags) -> Session {
        let mut driver = Driver::default();
        if progress::start() {
            driver = driver.with_progress(progress::set_step);
        }
        if flags.timing {
            driver = driver.with_timing();
        }
        if let Some(folder) = flags.dump_dir {
            let count = AtomicUsize::new(0);
            driver = driver.with_observer(Box::new(move |module, pass| {
                dump(&folder, count.fetch_add(1, Ordering::Relaxed), module, pass)
            }));
        }
        Session {
            driver,
            quoted: None,
            warnings: Vec::new(),
            bytes_per_thread: threads::BYTES_PER_THREAD,
            start: Instant::now(),
        }
    }

    pub fn warn(&mut self, message: &str) {
        self.warnings.extend_from_slice(Error::new(message).diagnostics());
    }

    pub fn report(&self, error: &Error) {
        self.say(&report::render("error", error.diagnostics(), self.quoted.as_ref()));
    }

    /// Prints errors, warnings and timings, in that order, and returns the exit code.
    pub fn finish(mut self, outcome: Result<(), Failure>) -> i32 {
        if let Err(Failure::Input(error) | Failure::Usage(error)) = &outcome {
            self.report(error);
            self.warnings.extend_from_slice(error.warnings());
        }
        self.say(&report::render("warning", &self.warnings, self.quoted.as_ref()));
        if let Some(timings) = self.driver.timings() {
            let rows = timings.into_iter().chain([("total", self.start.elapsed())]);
            self.say(
                &rows.map(|(name, time)| format!("{:9.2} ms  {name}\n", time.as_secs_f64() * 1e3)).collect::<String>(),
            );
        }
        match outcome {
            Ok(()) => 0,
            Err(Failure::Usage(_)) => 2,
            Err(_) => 1,
        }
    }

    fn say(&self, text: &str) {
        progress::stop();
        // With standard error closed, there is nowhere left to complain.
        _ = std::io::stderr().write_all(text.as_bytes());
    }
}

fn dump(folder: &Path, number: usize, module: Module, pass: &str) -> Result<()> {
    let verified = tf_dialect::verify_after_passes(module);
    // The custom forms assume valid ops.
    let options = PrintOptions { generic: verified.is_err(), ..PrintOptions::default() };
    std::fs::create_dir_all(folder).map_err(|error| files::cannot("create", folder, &error))?;
    let path = folder.join(format!("{number:03}-{pass}.mlir"));
    files::write(Some(&path), |out| tf_dialect::print_pieces(module.op(), options).write(out))?;
    verified
        .map_err(|error| error.help(format_args!("the pass {pass} left invalid IR, which is in {}", path.display())))
}
