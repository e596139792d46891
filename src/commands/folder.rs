//! Writing an output folder. Its files are made apart and then moved in, so a failure leaves earlier output whole,
//! and only files that an earlier manifest lists are ever replaced or removed.

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path};

use bridge::manifest;
use ir::{Error, Result, Set};
use itertools::Itertools;
use rayon::prelude::*;
use tempfile::{NamedTempFile, TempPath};

use super::destination::{follow_links, inherit_access, require_replaceable};
use super::files::{self, cannot};
use super::inputs;
use super::interrupt::Deferred;

/// Writes one file's contents.
pub type Fill<'a> = Box<dyn Fn(&mut dyn Write) -> io::Result<()> + Sync + 'a>;

/// `contents` has each file's path within the folder, and ends with the manifest.
pub fn write(name: &Path, contents: &[(&str, Fill)]) -> Result<()> {
    let cannot_create = |error| cannot("create", name, &error);
    let is_dangling_link = name.is_symlink() && !name.exists();
    let folder = &if is_dangling_link { follow_links(name).map_err(cannot_create)? } else { name.to_owned() };
    if folder.exists() && !folder.is_dir() {
        return Err(Error::new(format_args!("{} is not a folder", name.display()))
            .help("give -o a folder, which need not exist yet"));
    }
    let interrupt = Deferred::begin();
    // A new folder appears whole. One that exists needs no other, which would take as long to make as a file to write.
    let new_folder = || tempfile::Builder::new().prefix(files::TEMPORARY).tempdir_in(nearest_folder(folder));
    let staging = if folder.is_dir() { None } else { Some(new_folder().map_err(cannot_create)?) };
    let create = |name: &str| match &staging {
        None => files::temporary_in(folder),
        Some(staging) => {
            let path = staging.path().join(name);
            make_folder_for(staging.path(), name)?;
            Ok(NamedTempFile::from_parts(fs::File::create_new(&path)?, TempPath::try_from_path(path)?))
        }
    };
    let write_one = |(name, fill): &(&str, Fill)| {
        let write = || {
            let file = create(name)?;
            if let Some(old) = folder.join(name).metadata().ok().filter(|old| old.is_file()) {
                inherit_access(file.as_file(), &old)?;
            }
            files::buffered(interrupt.watch(file.as_file()), fill)?;
            Ok(file.into_temp_path())
        };
        write().map_err(|error| cannot("write", &folder.join(name), &error))
    };
    let staged: Vec<TempPath> = contents.par_iter().map(write_one).collect::<Vec<_>>().into_iter().try_collect()?;
    inputs::require_unchanged()?;
    if let Some(staging) = &staging {
        let parents = folder.parent().map_or(Ok(()), fs::create_dir_all);
        let moved = parents.and_then(|()| fs::rename(staging.path(), folder));
        // Another run may have made the folder first.
        if moved.is_ok() || !folder.is_dir() {
            return moved.map_err(cannot_create);
        }
    }
    move_in(staged, folder, contents)
}

/// Puts the staged files in the place of an earlier run's.
fn move_in(staged: Vec<TempPath>, folder: &Path, contents: &[(&str, Fill)]) -> Result<()> {
    let _turn = files::take_turn(folder);
    let mut earlier = Vec::new();
    for path in earlier_output(folder, contents)?.iter().sorted().map(|name| folder.join(name)) {
        let Ok(old) = path.symlink_metadata() else { continue };
        if old.is_file() || old.is_dir() {
            require_replaceable(&path, &old).map_err(|error| cannot("replace", &path, &error))?;
        }
        earlier.push(path);
    }
    // Removing first spares the file system from flushing each new file before it replaces the old.
    for old in &earlier {
        fs::remove_file(old).map_err(|error| cannot("replace", old, &error))?;
        // A folder that still holds anything stays.
        _ = old.ancestors().skip(1).take_while(|&inner| inner != folder).try_for_each(fs::remove_dir);
    }
    staged.into_iter().zip(contents).try_for_each(|(file, (name, _))| {
        let path = folder.join(name);
        let moved = make_folder_for(folder, name).and_then(|()| Ok(file.persist(&path)?));
        moved.map_err(|error| cannot("write", &path, &error))
    })
}

/// Makes the folders on the way from `folder` to the file `name` in it.
fn make_folder_for(folder: &Path, name: &str) -> io::Result<()> {
    name.rsplit_once('/').map_or(Ok(()), |(inner, _)| fs::create_dir_all(folder.join(inner)))
}

/// The first link or file on the way from `folder` to the file `name` in it, where there should be a folder.
fn obstacle_on_the_way<'a>(folder: &Path, name: &'a str) -> Option<&'a Path> {
    let mut folders = Path::new(name).ancestors().skip(1).filter(|inner| !inner.as_os_str().is_empty());
    folders.find(|inner| folder.join(inner).symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

/// The innermost folder that exists, of `path` and those around it.
fn nearest_folder(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("."))
}

/// The files of an earlier run. Fails if any other file is in the way.
fn earlier_output(folder: &Path, contents: &[(&str, Fill)]) -> Result<Set<String>> {
    let listed = fs::read(folder.join(manifest::FILE_NAME)).ok().and_then(|text| manifest::listed_files(&text));
    let lies_within = |name: &String| {
        let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        is_plain && !name.is_empty() && obstacle_on_the_way(folder, name).is_none()
    };
    let ours: Set<String> = listed
        .into_iter()
        .flat_map(|names| names.into_iter().chain([manifest::FILE_NAME.to_owned()]))
        .filter(lies_within)
        .collect();
    let is_foreign = |name: &str| !ours.contains(name) && folder.join(name).symlink_metadata().is_ok();
    let mut names = contents.iter().map(|&(name, _)| name);
    match names.find_map(|name| obstacle_on_the_way(folder, name).or(is_foreign(name).then_some(Path::new(name)))) {
        Some(name) => Err(Error::new(format_args!(
            "{} is in the way, and is not earlier output of `bridge compile`",
            folder.join(name).display()
        ))
        .help("move it, or give -o another folder")),
        None => Ok(ours),
    }
}
