//! Reading inputs, and writing outputs whole or not at all.

use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::Path;

use bytes::Bytes;
use ir::{Error, Result};

use super::interrupt::Deferred;

/// The contents of a file, or of standard input for `-`, with its name for errors.
pub fn read(path: &Path) -> Result<(String, Bytes)> {
    if path != "-" {
        return Ok((path.display().to_string(), ir::map_file(path).map_err(|error| cannot("read", path, &error))?));
    }
    let mut contents = Vec::new();
    io::stdin().read_to_end(&mut contents).map_err(|error| cannot("read", path, &error))?;
    Ok(("<stdin>".to_owned(), contents.into()))
}

/// Writes to a file, which is replaced only once all is written, or else to standard output.
pub fn write(path: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let Some(path) = path.filter(|path| *path != "-") else {
        if io::stdout().is_terminal() {
            super::progress::stop();
        }
        return buffered(io::stdout().lock(), fill)
            .map_err(|error| cannot("write", Path::new("standard output"), &error));
    };
    super::progress::set_step("write");
    let replace = || {
        // Through a link, and never in place of a device or a pipe.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if target.metadata().is_ok_and(|existing| !existing.is_file()) {
            return buffered(std::fs::File::create(target)?, fill);
        }
        let interrupt = Deferred::begin();
        let folder = target.parent().unwrap_or(Path::new(""));
        let mut file =
            tempfile::Builder::new().prefix(".bridge-").make_in(folder, |path| std::fs::File::create_new(path))?;
        buffered(interrupt.watch(file.as_file_mut()), fill)?;
        file.persist(target).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(|error| cannot("write", path, &error))
}

/// [`write`] for text that is in pieces.
pub fn write_pieces(path: Option<&Path>, pieces: &[Vec<u8>]) -> Result<()> {
    write(path, |out| pieces.iter().try_for_each(|piece| out.write_all(piece)))
}

pub fn buffered(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    fill(&mut out)?;
    out.flush()
}

pub fn cannot(verb: &str, path: &Path, cause: &io::Error) -> Error {
    if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    let reason = if cause.kind() == io::ErrorKind::NotFound {
        "no such file or folder".into()
    } else {
        cause.kind().to_string()
    };
    let error = Error::new(format_args!("cannot {verb} {}: {reason}", path.display()));
    match cause.kind() {
        io::ErrorKind::NotFound if verb == "read" => error.help("check the path; `-` reads standard input"),
        io::ErrorKind::NotFound => error.help("create the folder around it first"),
        io::ErrorKind::IsADirectory => error.help("name a file"),
        io::ErrorKind::StorageFull => error.help("free some space; earlier output is unchanged"),
        _ => error,
    }
}
