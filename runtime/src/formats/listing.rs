//! The files that a path names: itself, or those of a folder or a glob.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use marlin_compiler::fault;

use super::Format;
use super::input::io_fault;
use super::partitions::Partition;
use crate::base::Result;

#[derive(PartialEq)]
pub struct Listed {
    pub path: PathBuf,
    /// Of the folders between the path that was given and the file.
    pub partitions: Vec<Partition>,
    /// `None` for a file that was named by itself, which is read through one handle.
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
        let files = list(path).or_else(|_| list(path));
        Ok(Listing { path, files: files.map_err(|fault| fault.within(format!("cannot `read` {path}")))? })
    }

    /// Passes on what came of reading the files, unless they may have been of different versions.
    pub fn unless_changed<T>(&self, outcome: Result<T>) -> Result<T> {
        if self.files.iter().all(|file| file.stamp.is_none()) && self.files[0].path == Path::new(self.path)
            || list(self.path).is_ok_and(|now| now == self.files)
        {
            return outcome;
        }
        Err(fault!("cannot `read` {}: its files changed while they were being read", self.path)
            .help("read it again once nothing is writing there"))
    }
}

fn list(path: &str) -> Result<Vec<Listed>> {
    let is_pattern = |text: &str| text.contains(['*', '?', '[']);
    let (root, found): (PathBuf, _) = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => (path.into(), entries(Path::new(path))?),
        Ok(_) => return Ok(vec![Listed { path: path.into(), partitions: Vec::new(), stamp: None }]),
        Err(_) if is_pattern(path) => {
            (Path::new(path).iter().take_while(|part| !is_pattern(&part.to_string_lossy())).collect(), matches(path)?)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let folder = std::env::current_dir().unwrap_or_default();
            let help = format!("paths are relative to the working directory, {}", folder.display());
            return Err(fault!("there is no such file").help_if(Path::new(path).is_relative(), &help));
        }
        Err(error) => return Err(io_fault(error)),
    };
    let mut paths = without_folders(found)?;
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
        Listed { partitions: below_root.filter_map(Partition::of).collect(), stamp: stamp(&path), path }
    };
    Ok(paths.into_iter().map(listed).collect())
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// Spark and Hadoop leave `_SUCCESS` and `.crc` files beside the parts, and `_temporary` until all parts are there.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(io_fault)?;
    if let Some(unfinished) = entries.iter().find(|entry| name_of(entry) == "_temporary") {
        return Err(fault!("{} shows that a job has not finished writing the parts", unfinished.display())
            .help("wait for the job; a glob such as `data/part-*` reads the parts that are there"));
    }
    entries.retain(|entry| !name_of(entry).starts_with(['.', '_']) || is_partition(entry));
    Ok(entries)
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(pattern, options).map_err(|error| fault!("{}", error.msg))?;
    let mut paths: Vec<PathBuf> = matches.collect::<std::result::Result<_, _>>().map_err(|error| fault!("{error}"))?;
    let is_marker = |path: &Path| path.extension().is_none() && Format::of(path, None).is_err() && !is_partition(path);
    paths.retain(|path| !(name_of(path).starts_with('_') && is_marker(path)));
    Ok(paths)
}

fn is_partition(path: &Path) -> bool {
    path.file_name().and_then(Partition::of).is_some() && path.is_dir()
}

/// Puts the files of each folder such as `year=2023` in its place.
fn without_folders(mut pending: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if is_partition(&path) {
            pending.extend(entries(&path)?);
        } else if path.is_dir() {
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
