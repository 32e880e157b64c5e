//! The files that a path names: itself, or those of a folder or a glob.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use marlin_compiler::fault;

use super::Format;
use super::input::io_fault;
use super::partitions::Partition;
use super::tree::Tree;
use crate::base::Result;
use crate::storage::{self, Object, Source};

/// A listing does not fit the manifest if the folder was replaced just then.
const LISTINGS: usize = 3;

#[derive(PartialEq)]
pub struct Listed {
    pub source: Source,
    /// Of the folders between the path that was given and the file.
    pub partitions: Vec<Partition>,
    /// `None` for a file that was named by itself, which is read through one handle, and for an object.
    stamp: Option<Stamp>,
}

/// The length, the time of the last change, and the number that the file system knows it by.
type Stamp = (u64, Option<SystemTime>, u64);

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let number = 0;
    Some((metadata.len(), metadata.modified().ok(), number))
}

pub struct Listing<'a> {
    path: &'a str,
    /// Never empty.
    pub files: Vec<Listed>,
}

impl<'a> Listing<'a> {
    pub fn of(path: &'a str) -> Result<Self> {
        // A folder looks empty to whoever opened it just before it was replaced.
        let files =
            if storage::is_remote(path.as_ref()) { list_objects(path) } else { list(path).or_else(|_| list(path)) };
        Ok(Listing { path, files: files.map_err(|fault| fault.within(format!("cannot `read` {path}")))? })
    }

    /// `None` leaves it to the plain reader, which has the better message if the other arguments are wrong too. A server
    /// that has failed is not asked again.
    pub fn if_there(path: &'a str) -> Result<Option<Self>> {
        Listing::of(path)
            .map(Some)
            .or_else(|fault| if storage::is_remote(path.as_ref()) { Err(fault) } else { Ok(None) })
    }

    pub fn sources(&self) -> Vec<Source> {
        self.files.iter().map(|file| file.source.clone()).collect()
    }

    /// Passes on what came of reading the files, unless they may have been of different versions.
    pub fn unless_changed<T>(&self, outcome: Result<T>) -> Result<T> {
        // Each request for an object makes sure of that by itself.
        if storage::is_remote(self.path.as_ref())
            || self.files.iter().all(|file| file.stamp.is_none()) && self.files[0].source.path == Path::new(self.path)
            || list(self.path).is_ok_and(|now| now == self.files)
        {
            return outcome;
        }
        Err(fault!("cannot `read` {}: its files changed while they were being read", self.path)
            .help("read it again once nothing is writing there"))
    }
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The folder before the first wildcard, or the path itself.
pub fn root_of(path: &str) -> &Path {
    let is_plain = |folder: &&Path| !is_pattern(&folder.to_string_lossy());
    Path::new(path).ancestors().find(is_plain).unwrap_or(Path::new(""))
}

fn alone(source: Source) -> Vec<Listed> {
    vec![Listed { source, partitions: Vec::new(), stamp: None }]
}

fn list_objects(path: &str) -> Result<Vec<Listed>> {
    let (given, object) = (Path::new(path), Object::at(path.as_ref()).map_err(io_fault)?);
    let own = if path.ends_with('/') || object.is_bucket() { Ok(None) } else { object.stamp() };
    // An empty object may mark a folder, and credentials may reach only what is inside one.
    match own {
        Ok(Some(stamp)) if stamp.length > 0 => return Ok(alone(Source::known(path.into(), Some(stamp)))),
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(io_fault(error)),
        _ => {}
    }
    let mut mismatch = String::new();
    for _ in 0..LISTINGS {
        let tree = &Tree::below(root_of(path))?;
        let (root, found) = match () {
            _ if tree.is_folder(given) => (given, entries(tree, given)?),
            _ if is_pattern(path) => (root_of(path), matches(tree, path)?),
            _ => {
                let stamp = own.map_err(io_fault)?.ok_or_else(|| fault!("there is no such object or folder"))?;
                return Ok(alone(Source::known(path.into(), Some(stamp))));
            }
        };
        match tree.committed(without_folders(tree, found)?)? {
            Ok(paths) => return in_order(tree, root, paths),
            Err(message) => mismatch = message,
        }
    }
    Err(fault!("{mismatch}").help("if parts were removed on purpose, remove that object too"))
}

fn list(path: &str) -> Result<Vec<Listed>> {
    let tree = &Tree::Local;
    let (root, found) = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => (Path::new(path), entries(tree, Path::new(path))?),
        Ok(_) => return Ok(alone(Source::at(path))),
        Err(_) if is_pattern(path) => (root_of(path), matches(tree, path)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let folder = std::env::current_dir().unwrap_or_default();
            let help = format!("paths are relative to the working directory, {}", folder.display());
            return Err(fault!("there is no such file").help_if(Path::new(path).is_relative(), &help));
        }
        Err(error) => return Err(io_fault(error)),
    };
    in_order(tree, root, without_folders(tree, found)?)
}

fn in_order(tree: &Tree, root: &Path, mut paths: Vec<PathBuf>) -> Result<Vec<Listed>> {
    if paths.is_empty() {
        return Err(fault!("no files are there"));
    }
    paths.sort_by_cached_key(|path| {
        (path.iter().map(|part| order(&part.to_string_lossy())).collect::<Vec<_>>(), path.clone())
    });
    let listed = |path: PathBuf| {
        // A glob leaves out a leading `./`.
        let folders = path.parent().into_iter().flatten().filter(|part| *part != ".");
        let below_root = folders.skip(root.iter().filter(|part| *part != ".").count());
        let (partitions, object) = (below_root.filter_map(Partition::of).collect(), tree.stamp(&path));
        Listed {
            partitions,
            stamp: object.is_none().then(|| stamp(&path)).flatten(),
            source: Source::known(path, object),
        }
    };
    Ok(paths.into_iter().map(listed).collect())
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// Spark and Hadoop leave `_SUCCESS` and `.crc` files beside the parts, and `_temporary` until all parts are there.
fn entries(tree: &Tree, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut entries = tree.entries(folder)?;
    if let Some(unfinished) = entries.iter().find(|entry| name_of(entry) == "_temporary") {
        return Err(fault!("{} shows that a job has not finished writing the parts", unfinished.display())
            .help("wait for the job; a glob such as `data/part-*` reads the parts that are there"));
    }
    entries.retain(|entry| !name_of(entry).starts_with(['.', '_']) || is_partition(tree, entry));
    Ok(entries)
}

fn matches(tree: &Tree, pattern: &str) -> Result<Vec<PathBuf>> {
    let mut paths = tree.matches(pattern)?;
    let is_marker =
        |path: &Path| path.extension().is_none() && Format::of(path, None).is_err() && !is_partition(tree, path);
    paths.retain(|path| !(name_of(path).starts_with('_') && is_marker(path)));
    Ok(paths)
}

fn is_partition(tree: &Tree, path: &Path) -> bool {
    path.file_name().and_then(Partition::of).is_some() && tree.is_folder(path)
}

/// Puts the files of each folder such as `year=2023` in its place.
fn without_folders(tree: &Tree, mut pending: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if is_partition(tree, &path) {
            pending.extend(entries(tree, &path)?);
        } else if tree.is_folder(&path) {
            return Err(
                fault!("{} is a folder", path.display()).help("name the files with a glob, as in `data/*/*.csv`")
            );
        } else {
            files.push(path);
        }
    }
    Ok(files)
}

/// Sorts names as text, but runs of digits by their value, so that `part.10` follows `part.9`.
fn order(name: &str) -> Vec<(u8, usize, Vec<u8>)> {
    let key = |run: &[u8]| {
        let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if run[0].is_ascii_digit() { (b'0', digits.len(), digits.to_vec()) } else { (run[0], 0, Vec::new()) }
    };
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(key).collect()
}
