//! Runs shell commands in a folder of their own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use itertools::Itertools;
use tempfile::TempDir;

/// A folder to run commands in.
pub struct Desk(TempDir);

impl Desk {
    /// The program is in `in.mlir`.
    pub fn with(program: &str) -> Desk {
        let desk = Desk(TempDir::new().unwrap());
        desk.write("in.mlir", program);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// A shell command, in which `bridge` is the binary under test.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        let script = format!("set -o pipefail; {}", line.replace("bridge ", "\"$0\" "));
        command.args(["-c", &script, env!("CARGO_BIN_EXE_bridge")]).current_dir(self.0.path());
        command
    }

    pub fn succeed(&self, line: &str) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        stdout
    }

    pub fn fail(&self, line: &str, code: i32, message: &str) {
        let output = self.command(line).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{line}: {said}");
        assert!(said.contains(message), "{line}: {said}");
    }

    /// Everything under a folder, hidden files and empty folders too.
    pub fn contents(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        fn collect(root: &Path, folder: &Path, found: &mut BTreeMap<PathBuf, Vec<u8>>) {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                found.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).unwrap_or_default());
                if path.is_dir() {
                    collect(root, &path, found);
                }
            }
        }
        let mut found = BTreeMap::new();
        collect(&self.path(folder), &self.path(folder), &mut found);
        found
    }

    pub fn names(&self, folder: &str) -> String {
        self.contents(folder).keys().map(|path| path.display()).join(" ")
    }
}
