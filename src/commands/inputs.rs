//! The files that a command reads. None of them may be written to, by the command or meanwhile by another process.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bridge::input::Contents;
use bytes::Bytes;
use ir::{Error, Result};

use super::files::cannot;

/// A file as it was before it was read.
struct Watched {
    /// `None` for standard input.
    path: Option<PathBuf>,
    before: Metadata,
}

fn watched() -> MutexGuard<'static, Vec<Watched>> {
    static FILES: Mutex<Vec<Watched>> = Mutex::new(Vec::new());
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The contents of a file, or of standard input for `-`, with its name for errors.
pub fn read(path: &Path) -> Result<(String, Contents)> {
    if path != "-" {
        watch(path);
        let contents = Contents::read(path).map_err(|error| cannot("read", path, &error))?;
        return Ok((path.display().to_string(), contents));
    }
    if let Ok(before) = duplicate(io::stdin()).and_then(|file| file.metadata()) {
        watched().push(Watched { path: None, before });
    }
    let mut contents = Vec::new();
    io::stdin().read_to_end(&mut contents).map_err(|error| cannot("read", path, &error))?;
    Ok(("<stdin>".to_owned(), Bytes::from(contents).into()))
}

/// Counts a file among the inputs, if it exists.
pub fn watch(path: &Path) {
    if let Ok(before) = path.metadata() {
        watched().push(Watched { path: Some(path.to_owned()), before });
    }
}

/// Whether this is an input, by whatever name or link it was reached.
pub fn contain(file: &Metadata) -> bool {
    file.is_file() && watched().iter().any(|input| is_same_file(&input.before, file))
}

/// Fails if `existing`, which an output called `name` would replace, is an input.
pub fn protect(name: &Path, existing: &Metadata) -> Result<()> {
    if contain(existing) {
        let error = Error::new(format_args!("cannot write {}: it is part of the input", name.display()));
        return Err(error.help("write the output somewhere else"));
    }
    Ok(())
}

/// Fails if an input has changed, since a graph and weights of different times might then have been combined.
pub fn require_unchanged() -> Result<()> {
    for Watched { path, before } in watched().iter().filter(|input| input.before.is_file()) {
        let Some(path) = path else { continue };
        let is_as_before = |now: Metadata| {
            is_same_file(&now, before) && now.len() == before.len() && now.modified().ok() == before.modified().ok()
        };
        if !path.metadata().is_ok_and(is_as_before) {
            return Err(tf_graph::files::changed(path));
        }
    }
    Ok(())
}

pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// A standard stream as a file, which shares its position.
pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}
