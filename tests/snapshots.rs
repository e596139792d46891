//! Runs each `tests/passes/*/*.mlir` as its first line says, and compares what it prints with the `.out` beside it.
//! `UPDATE_EXPECT=1 cargo test --test snapshots` rewrites those.

use std::path::Path;
use std::process::Command;

fn snapshot(path: &Path, text: String) -> datatest_stable::Result<()> {
    let arguments = text
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("// RUN: "))
        .ok_or("the first line must be `// RUN: ...`")?;
    let output = Command::new(env!("CARGO_BIN_EXE_bridge"))
        .current_dir(path.parent().ok_or("no folder")?)
        .args(shlex::split(arguments).ok_or("bad quoting")?)
        .arg(path.file_name().ok_or("no name")?)
        .output()?;
    let mut printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    if !output.status.success() {
        printed += &format!("{}\n", output.status);
    }
    expect_test::expect_file![path.canonicalize()?.with_extension("out")].assert_eq(&printed);
    Ok(())
}

datatest_stable::harness! { { test = snapshot, root = "tests/passes", pattern = r"\.mlir$" } }
