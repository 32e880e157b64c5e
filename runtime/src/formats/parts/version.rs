//! A file as it was when a script read it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use marlin_compiler::fault;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::formats::Listing;
use crate::storage::{self, Object, Source, Stamp, Temporary};

const MOST_LOOKED_UP_ALONE: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub path: PathBuf,
    /// With links followed.
    pub real: PathBuf,
    pub length: u64,
    /// Of a local file, in nanoseconds since 1970.
    pub modified: u128,
    /// Of an object.
    pub tag: Option<String>,
}

/// The length and the time of the last change. `None` unless it is a regular file.
fn stamp(path: &Path) -> Option<(u64, u128)> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    Some((metadata.len(), metadata.modified().ok()?.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos())))
}

impl Version {
    /// `None` for what cannot be read twice, such as a pipe. Other processes need `absolute` paths.
    pub fn of(source: &Source, absolute: bool) -> Option<Version> {
        let path = if absolute { storage::absolute(source).ok()? } else { source.to_path_buf() };
        let (real, tag) = (storage::real(&path).ok()?, source.stamp.as_ref().map(|stamp| stamp.tag.clone()));
        let (length, modified) = source.stamp.as_ref().map_or_else(|| stamp(&path), |stamp| Some((stamp.length, 0)))?;
        // What stands for a process's own input would be another file on a node.
        let is_own_input = path.starts_with("/dev/fd") || path.starts_with("/dev/stdin");
        (!is_own_input).then_some(Version { path, real, length, modified, tag })
    }

    pub fn all_of(listing: &Listing, absolute: bool) -> Option<Vec<Version>> {
        listing.files.iter().map(|file| Version::of(&file.source, absolute)).collect()
    }

    /// Only an object is then sure to be read in this version.
    pub fn source(&self) -> Source {
        Source::known(self.path.clone(), self.tag.clone().map(|tag| Stamp { length: self.length, tag }))
    }

    fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    fn spare_in(&self, folder: &Path) -> PathBuf {
        folder.join(format!(".marlin-{}-{}", self.modified, self.name()))
    }

    /// One that is no longer as it was. Objects that share a folder are looked up in one listing.
    pub fn first_changed(versions: &BTreeSet<Version>) -> io::Result<Option<&Version>> {
        let versions: Vec<&Version> = versions.iter().collect();
        for run in versions.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
            let folder = run[0].path.parent().filter(|_| run[0].tag.is_some() && run.len() > MOST_LOOKED_UP_ALONE);
            let listing = folder.map(|folder| Object::at(folder)?.below()).transpose()?;
            for &version in run {
                let is_current = match (version.source().stamp, &listing) {
                    (Some(own), Some(all)) if own.length > 0 => all.get(&*version.name()) == Some(&own),
                    (Some(own), _) => Object::at(&version.path)?.stamp()? == Some(own),
                    (None, _) => stamp(&version.path) == Some((version.length, version.modified)),
                };
                if !is_current {
                    return Ok(Some(version));
                }
            }
        }
        Ok(None)
    }

    /// Whether replacing `target`, a file or a folder with links followed, would take its contents away.
    pub fn is_replaced_with(&self, target: &Path) -> bool {
        self.real == target || self.real.parent() == Some(target)
    }

    /// Gives its contents a second name, if it needs one.
    pub fn spare_from(&self, target: &Path) -> Option<Temporary> {
        self.is_replaced_with(target).then_some(())?;
        if let Some(stamp) = self.source().stamp {
            return Object::at(&self.path).ok()?.keep_spare(&stamp);
        }
        let spare = self.spare_in(target.parent()?);
        std::fs::hard_link(&self.real, &spare).ok().map(|()| Temporary(spare))
    }

    /// Runs `read` on a path that has these contents, and fails if they change meanwhile.
    pub fn with_path<T>(&self, read: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
        if self.tag.is_some() {
            return read(&self.source());
        }
        let is_same = |path: &PathBuf| stamp(path) == Some((self.length, self.modified));
        let spares = self.real.ancestors().skip(1).take(2).map(|folder| self.spare_in(folder));
        let changed = || match self.path.exists() {
            true => fault!("the file has changed since the script read it, or differs between nodes"),
            false => fault!("the file is gone, or a node cannot see it")
                .help("files must be on storage that all nodes share"),
        };
        let path = [self.path.clone()].into_iter().chain(spares).find(is_same).ok_or_else(changed)?;
        let outcome = read(&Source::at(&path));
        if is_same(&path) { outcome } else { Err(changed()) }
    }
}
