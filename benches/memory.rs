//! Compiles one program again and again in one process, and fails if the process grows.
//!
//! `cargo bench --bench memory -- [FILE]` takes the example of a training step unless it is given a file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bridge::{Driver, ModelOptions};

const COMPILATIONS: usize = 1000;
const ROUNDS: usize = 10;
/// Over all rounds but the first two, in which the allocator's pools fill. A leak of 5 kB a compilation exceeds it.
const MOST_GROWTH: f64 = 4e6;

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let given = std::env::args_os().skip(1).find(|argument| argument != "--bench");
    let path = root.join(given.map_or("examples/training_step.mlir".into(), PathBuf::from));
    let mut is_flat = true;
    for threads in [1, 2] {
        let sizes: Vec<f64> = (0..ROUNDS).map(|_| size_after_round(&path, threads)).collect();
        let megabytes: Vec<String> = sizes.iter().map(|size| format!("{:.1}", size / 1e6)).collect();
        println!("{threads} thread(s), MB after each {}: {}", COMPILATIONS / ROUNDS, megabytes.join(" "));
        is_flat &= sizes[ROUNDS - 1] - sizes[0].max(sizes[1]) <= MOST_GROWTH;
    }
    if is_flat { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The resident bytes of the process, after some threads have shared one round of compilations.
fn size_after_round(path: &Path, threads: usize) -> f64 {
    let share = || {
        for _ in 0..COMPILATIONS / ROUNDS / threads {
            let input = bridge::load(path, &ModelOptions::default()).unwrap();
            bridge::compile(&Driver::default(), input, None).unwrap();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(share);
        }
    });
    memory_stats::memory_stats().unwrap().physical_mem as f64
}
