//! Writing an output folder. Its files are made apart and then moved in, so a failure leaves earlier output whole,
//! and only files that an earlier manifest lists are ever replaced or removed.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use bridge::manifest;
use ir::{Error, Result, Set};

use super::files::{self, cannot};
use super::interrupt::Deferred;

/// Writes one file's contents.
pub type Fill<'a> = Box<dyn Fn(&mut dyn Write) -> io::Result<()> + Sync + 'a>;

/// `contents` has each file's name, and ends with the manifest.
pub fn write(folder: &Path, contents: &[(&str, Fill)]) -> Result<()> {
    let exists = folder.exists();
    if exists && !folder.is_dir() {
        return Err(Error::new(format_args!("{} is not a folder", folder.display()))
            .help("give -o a folder, which need not exist yet"));
    }
    let ours = if exists { earlier_output(folder, contents)? } else { Set::default() };
    let interrupt = Deferred::begin();
    let staging =
        tempfile::Builder::new().prefix(".bridge-").tempdir_in(if exists { folder } else { nearest_folder(folder) });
    let staging = staging.map_err(|error| cannot("create", folder, &error))?;
    let staged = staging.path().join("out");
    fs::create_dir(&staged).map_err(|error| cannot("create", folder, &error))?;
    ir::par_map(contents, |(name, fill)| {
        let written =
            fs::File::create_new(staged.join(name)).and_then(|file| files::buffered(interrupt.watch(file), fill));
        written.map_err(|error| cannot("write", &folder.join(name), &error))
    })?;
    if !exists {
        let parents = folder.parent().map_or(Ok(()), fs::create_dir_all);
        return parents.and_then(|()| fs::rename(&staged, folder)).map_err(|error| cannot("create", folder, &error));
    }
    // Removing first spares the file system from flushing each new file before it replaces the old.
    for old in &ours {
        match fs::remove_file(folder.join(old)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(cannot("replace", &folder.join(old), &error));
            }
            _ => {}
        }
    }
    contents.iter().try_for_each(|(name, _)| {
        fs::rename(staged.join(name), folder.join(name)).map_err(|error| cannot("write", &folder.join(name), &error))
    })
}

/// The innermost folder around `path` that exists.
fn nearest_folder(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("."))
}

/// The files of an earlier run. Fails if any other file is in the way.
fn earlier_output(folder: &Path, contents: &[(&str, Fill)]) -> Result<Set<String>> {
    let listed = fs::read(folder.join(manifest::FILE_NAME)).ok().and_then(|text| manifest::listed_files(&text));
    let is_plain_name = |name: &String| Path::new(name).file_name().is_some_and(|last| last == name.as_str());
    let ours: Set<String> = listed
        .into_iter()
        .flat_map(|names| names.into_iter().chain([manifest::FILE_NAME.to_owned()]))
        .filter(is_plain_name)
        .collect();
    match contents
        .iter()
        .map(|file| file.0)
        .find(|&name| !ours.contains(name) && folder.join(name).symlink_metadata().is_ok())
    {
        Some(name) => Err(Error::new(format_args!(
            "{} is in the way, and is not earlier output of `bridge compile`",
            folder.join(name).display()
        ))
        .help("move it, or give -o another folder")),
        None => Ok(ours),
    }
}
