//! Writing a command's outputs: all of them whole, or none.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use ir::{Error, Result};
use itertools::Itertools;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::NamedTempFile;

use super::destination::{Destination, inherit_access};
use super::inputs;
use super::interrupt::Deferred;

/// The start of the name of a file or a folder that is being written.
pub const TEMPORARY: &str = ".bridge-";

type FillOnce<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

/// Something to write, and where. With no path it goes to standard output.
pub struct Output<'a> {
    path: Option<&'a Path>,
    fill: FillOnce<'a>,
}

impl<'a> Output<'a> {
    pub fn new(path: Option<&'a Path>, fill: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'a) -> Output<'a> {
        Output { path, fill: Box::new(fill) }
    }

    pub fn of_json(path: &'a Path, value: impl serde::Serialize + 'a) -> Output<'a> {
        Output::new(Some(path), move |out| write_json(out, &value))
    }

    pub fn path(&self) -> Option<&'a Path> {
        self.path.filter(|path| *path != "-")
    }

    fn name(&self) -> &'a Path {
        self.path().unwrap_or(Path::new("standard output"))
    }
}

/// [`write_all`] for one output.
pub fn write(path: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_all(vec![Output::new(path, fill)])
}

/// Files are written apart, and replace the earlier ones only once every output is whole.
pub fn write_all(outputs: Vec<Output>) -> Result<()> {
    let find = |output: &Output| Destination::of(output.path).map_err(|error| cannot("write", output.name(), &error));
    let destinations: Vec<Destination> = outputs.iter().map(find).try_collect()?;
    for ((output, one), (_, other)) in outputs.iter().zip(&destinations).tuple_combinations() {
        if one.clashes_with(other) {
            let error = Error::new(format_args!("two outputs would be written to {}", output.name().display()));
            return Err(error.help("give -o and --saved-values different files"));
        }
    }
    super::progress::set_step("write");
    let mut files = Vec::new();
    for (output, destination) in outputs.into_iter().zip(destinations) {
        match destination {
            Destination::File { path, existing } => files.push((output, path, existing)),
            Destination::Stream(stream) => {
                if stream.is_terminal() {
                    super::progress::stop();
                }
                let name = output.name();
                buffered(stream, output.fill).map_err(|error| cannot("write", name, &error))?;
            }
        }
    }
    if files.is_empty() {
        return inputs::require_unchanged();
    }

    let interrupt = Deferred::begin();
    let mut staged = Vec::new();
    for (output, path, existing) in files {
        let name = output.name();
        let stage = || {
            let mut file = temporary_in(path.parent().unwrap_or(&path))?;
            if let Some(existing) = &existing {
                inherit_access(file.as_file(), existing)?;
            }
            buffered(interrupt.watch(file.as_file_mut()), output.fill)?;
            Ok(file)
        };
        staged.push((stage().map_err(|error| cannot("write", name, &error))?, path, name));
    }
    inputs::require_unchanged()?;
    let _turn = if let [(_, first, _), _, ..] = &staged[..] { first.parent().and_then(take_turn) } else { None };
    for (file, path, name) in staged {
        put_in_place(file, &path).map_err(|error| cannot("write", name, &error))?;
    }
    Ok(())
}

/// A new file with the usual permissions, which is removed unless it is given a lasting name.
pub fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(TEMPORARY).make_in(folder, |path| File::create_new(path))
}

fn put_in_place(file: NamedTempFile, path: &Path) -> io::Result<()> {
    // A rename onto a file makes ext4 start writing to the disk, which takes a tenth of a small run. An exchange is as
    // atomic, and leaves the old file to be removed in the place of the temporary one.
    if path.is_file() && renameat_with(CWD, file.path(), CWD, path, RenameFlags::EXCHANGE).is_ok() {
        return Ok(());
    }
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Waits until no other `bridge` is moving files into a folder, and keeps them out while the result lives. Some
/// network file systems have no locks; writing goes on there without one.
pub fn take_turn(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    folder.lock().ok()?;
    Some(folder)
}

pub fn buffered(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    fill(&mut out)?;
    out.flush()
}

pub fn write_json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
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
