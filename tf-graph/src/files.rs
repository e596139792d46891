//! Reading a program's files.
//!
//! They are read into memory and never mapped, because another process may cut or rewrite them at any time, as
//! training does to its checkpoint. What has been read and checked then stays as it is.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ir::{Error, Result};
use rayon::prelude::*;

/// How a file starts that Git has checked out without its contents.
pub const LFS_POINTER: &[u8] = b"version https://git-lfs";
pub(crate) const COPY_AGAIN: &str = "copy or download the whole model again";

/// The contents of a file or a pipe. It is an error if a file changes meanwhile.
pub fn read(path: &Path) -> io::Result<Bytes> {
    read_with(path, read_whole)
}

/// [`read`], where the caller reads the open file. That is given with its size, unless it is a pipe.
pub fn read_with<T>(path: &Path, read: impl FnOnce(&File, Option<usize>) -> io::Result<T>) -> io::Result<T> {
    let file = File::open(path)?;
    let before = file.metadata()?;
    if !before.is_file() {
        return read(&file, None);
    }
    let contents = read(&file, Some(before.len() as usize));
    let after = file.metadata()?;
    if after.len() != before.len() || after.modified()? != before.modified()? {
        return Err(io::Error::other(changed(path)));
    }
    contents
}

/// All contents, for [`read_with`].
pub fn read_whole(mut file: &File, size: Option<usize>) -> io::Result<Bytes> {
    if let Some(size) = size {
        return read_range(file, 0, size);
    }
    let mut contents = Vec::new();
    file.read_to_end(&mut contents)?;
    Ok(contents.into())
}

/// The error for an input that another process has written to.
pub fn changed(path: &Path) -> Error {
    Error::new(format_args!("{} changed while it was in use", path.display()))
        .help("wait until it is written, or work on a copy")
}

fn read_range(file: &File, offset: u64, size: usize) -> io::Result<Bytes> {
    const BYTES_PER_TASK: usize = 2 << 20;
    let mut data = bytemuck::allocation::try_zeroed_vec(size).map_err(|()| io::ErrorKind::OutOfMemory)?;
    // Outside a pool, parallel work would start the default one before the caller has chosen its size.
    if size <= BYTES_PER_TASK || rayon::current_thread_index().is_none() {
        file.read_exact_at(&mut data, offset)?;
    } else {
        let parts = data.par_chunks_mut(BYTES_PER_TASK).enumerate();
        parts.try_for_each(|(index, part)| file.read_exact_at(part, offset + (index * BYTES_PER_TASK) as u64))?;
    }
    Ok(data.into())
}

/// A file that a model keeps beside its graph.
pub(crate) struct ModelFile {
    pub path: PathBuf,
    pub size: u64,
    file: File,
}

impl ModelFile {
    pub fn open(path: &Path) -> Result<ModelFile> {
        let metadata = path.metadata().map_err(|error| cannot_read(path, error.kind()))?;
        // A pipe or a device could be endless.
        if !metadata.is_file() {
            return Err(cannot_read(path, "it is not a regular file"));
        }
        let file = File::open(path).map_err(|error| cannot_read(path, error.kind()))?;
        if read_range(&file, 0, LFS_POINTER.len()).is_ok_and(|start| start == LFS_POINTER) {
            let error = Error::new(format_args!("{} is a Git LFS pointer, not the file itself", path.display()));
            return Err(error.help("run `git lfs pull`"));
        }
        Ok(ModelFile { path: path.to_owned(), size: metadata.len(), file })
    }

    pub fn read_all(&self) -> Result<Bytes> {
        self.read(0, self.size as usize)
    }

    /// A range that lay within the file when it was opened.
    pub fn read(&self, offset: u64, size: usize) -> Result<Bytes> {
        read_range(&self.file, offset, size).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => changed(&self.path),
            io::ErrorKind::OutOfMemory => Error::new(format_args!("{} does not fit in memory", self.path.display()))
                .help("allow the process a little more memory than the weights take"),
            kind => cannot_read(&self.path, kind),
        })
    }
}

fn cannot_read(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(format_args!("cannot read {}: {cause}", path.display())).help(COPY_AGAIN)
}

/// What a folder holds, in order of name; nothing if it cannot be listed.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let found = listed.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = found.map(|entry| folder.join(entry.file_name())).collect();
    paths.sort();
    paths
}
