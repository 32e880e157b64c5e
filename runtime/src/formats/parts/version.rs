//! A file as it was when a script read it.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use marlin_compiler::fault;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use crate::base::Result;
use crate::formats::Listing;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub path: PathBuf,
    /// With links followed.
    pub real: PathBuf,
    pub length: u64,
    pub modified: u128,
}

/// The length and the time of the last change. `None` unless it is a regular file.
fn stamp(path: &Path) -> Option<(u64, u128)> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    Some((metadata.len(), metadata.modified().ok()?.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos())))
}

impl Version {
    /// `None` for what cannot be read twice, such as a pipe.
    pub fn of(path: PathBuf) -> Option<Version> {
        let ((length, modified), real) = (stamp(&path)?, path.canonicalize().ok()?);
        // What stands for a process's own input would be another file on a node.
        (!path.starts_with("/dev/fd") && !path.starts_with("/dev/stdin")).then_some(Version {
            path,
            real,
            length,
            modified,
        })
    }

    /// Other processes need `absolute` paths.
    pub fn all_of(listing: &Listing, absolute: bool) -> Option<Vec<Version>> {
        let version = |path| Version::of(if absolute { std::path::absolute(path).ok()? } else { path });
        listing.files.iter().map(|file| version(file.path.clone())).collect()
    }

    fn spare_in(&self, folder: &Path) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        folder.join(format!(".marlin-{}-{name}", self.modified))
    }

    pub fn is_current(&self) -> bool {
        stamp(&self.path) == Some((self.length, self.modified))
    }

    /// Whether replacing `target`, a file or a folder with links followed, would take its contents away.
    pub fn is_replaced_with(&self, target: &Path) -> bool {
        self.real == target || self.real.parent() == Some(target)
    }

    /// Gives its contents a second name, if it needs one.
    pub fn spare_from(&self, target: &Path) -> Option<TempPath> {
        self.is_replaced_with(target).then_some(())?;
        let spare = self.spare_in(target.parent()?);
        std::fs::hard_link(&self.real, &spare).ok()?;
        TempPath::try_from_path(spare).ok()
    }

    /// Runs `read` on a path that has these contents, and fails if they change meanwhile.
    pub fn with_path<T>(&self, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let is_same = |path: &PathBuf| stamp(path) == Some((self.length, self.modified));
        let spares = self.real.ancestors().skip(1).take(2).map(|folder| self.spare_in(folder));
        let changed = || match self.path.exists() {
            true => fault!("the file has changed since the script read it, or differs between nodes"),
            false => fault!("the file is gone, or a node cannot see it")
                .help("files must be on storage that all nodes share"),
        };
        let path = [self.path.clone()].into_iter().chain(spares).find(is_same).ok_or_else(changed)?;
        let outcome = read(&path);
        if is_same(&path) { outcome } else { Err(changed()) }
    }
}
