//! What the path of an output leads to.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use super::inputs::{self, is_same_file};

pub enum Destination {
    /// A device, a pipe, or a file that the shell has opened. It is written to as it is.
    Stream(File),
    /// A regular file, which need not exist. The path has no links in it.
    File { path: PathBuf, existing: Option<Metadata> },
}

impl Destination {
    /// Fails if the destination is an input or must not be written to. `None` and `-` are standard output.
    pub fn of(name: Option<&Path>) -> io::Result<Destination> {
        let Some(name) = name.filter(|name| *name != "-") else {
            return Destination::stream(Path::new("standard output"), inputs::duplicate(io::stdout())?);
        };
        if name.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let path = follow_links(name)?;
        let existing = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        match existing {
            Some(existing) if is_descriptor(&path) || !existing.is_file() => {
                Destination::stream(name, open_stream(&path, &existing)?)
            }
            Some(ref file) => {
                require_replaceable(name, file)?;
                Ok(Destination::File { path, existing })
            }
            None => Ok(Destination::File { path, existing }),
        }
    }

    /// Whether a path leads to a stream. Unlike [`Destination::of`], this opens nothing.
    pub fn is_stream(name: &Path) -> bool {
        follow_links(name).is_ok_and(|path| is_descriptor(&path) || path.metadata().is_ok_and(|file| !file.is_file()))
    }

    fn stream(name: &Path, file: File) -> io::Result<Destination> {
        inputs::protect(name, &file.metadata()?).map_err(io::Error::other)?;
        Ok(Destination::Stream(file))
    }

    /// Whether writing to both would mix two outputs, or lose one.
    pub fn clashes_with(&self, other: &Destination) -> bool {
        if let (Destination::File { path, .. }, Destination::File { path: other_path, .. }) = (self, other) {
            return path == other_path;
        }
        match (self.metadata(), other.metadata()) {
            (Some(a), Some(b)) => is_same_file(&a, &b) && !a.file_type().is_char_device(),
            _ => false,
        }
    }

    fn metadata(&self) -> Option<Metadata> {
        match self {
            Destination::Stream(file) => file.metadata().ok(),
            Destination::File { existing, .. } => existing.clone(),
        }
    }
}

/// Where a path ends, which need not exist, or else the open descriptor that it leads to.
pub fn follow_links(name: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(name)?;
    for _ in 0..MOST_LINKS {
        let (Some(folder), Some(last)) = (path.parent(), path.file_name()) else { return Ok(path) };
        let folder = folder.canonicalize()?;
        path = folder.join(last);
        match path.read_link() {
            Ok(target) if !is_descriptor(&path) => path = folder.join(target),
            _ => break,
        }
    }
    Ok(path)
}

/// Whether a path with no links in its folder stands for an open file, as `/dev/stdout` does.
fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/dev/fd")
}

fn open_stream(path: &Path, existing: &Metadata) -> io::Result<File> {
    // Opened anew, a file would not share its position with the shell.
    for standard in [inputs::duplicate(io::stdout())?, inputs::duplicate(io::stderr())?] {
        if is_same_file(&standard.metadata()?, existing) {
            return Ok(standard);
        }
    }
    File::options().write(true).append(existing.is_file()).open(path)
}

/// Fails for an input, and for a file that could not be written in place: a rename would not ask.
pub fn require_replaceable(path: &Path, existing: &Metadata) -> io::Result<()> {
    inputs::protect(path, existing).map_err(io::Error::other)?;
    if existing.permissions().readonly() {
        let error = ir::Error::new(format_args!("cannot write {}: it is read-only", path.display()));
        return Err(io::Error::other(error.help("remove it, or write the output somewhere else")));
    }
    File::options().write(true).open(path).map(drop)
}

/// Gives a new file the owner and the mode of the one that it will replace.
pub fn inherit_access(new: &File, old: &Metadata) -> io::Result<()> {
    // Only the superuser can give a file away, but others may still choose its group.
    _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
    new.set_permissions(old.permissions())
}
