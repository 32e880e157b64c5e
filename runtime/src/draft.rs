//! Files and folders that are still being written. None outlasts its run, even one that is abandoned.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Each with the address of its run's flag. A draft is begun, committed or removed only under this lock.
static DRAFTS: Mutex<Vec<(usize, PathBuf)>> = Mutex::new(Vec::new());

fn drafts() -> MutexGuard<'static, Vec<(usize, PathBuf)>> {
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn run_of(cancel: &AtomicBool) -> usize {
    std::ptr::from_ref(cancel).addr()
}

fn unless_cancelled(cancel: &AtomicBool) -> io::Result<()> {
    if cancel.load(Ordering::Relaxed) { Err(io::Error::other("the run was cancelled")) } else { Ok(()) }
}

fn remove(is_chosen: impl Fn(usize, &Path) -> bool) {
    for (_, path) in drafts().extract_if(.., |(run, path)| is_chosen(*run, path)) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
}

/// Cancels a run, and cleans up for it without waiting until it notices.
pub fn abandon(cancel: &AtomicBool) {
    cancel.store(true, Ordering::Relaxed);
    remove(|run, _| run == run_of(cancel));
}

/// Whatever has its path is removed when it is dropped.
pub struct Draft<'a> {
    cancel: &'a AtomicBool,
    pub path: PathBuf,
}

impl<'a> Draft<'a> {
    /// `make` creates it under a hidden name, as it would any new file or folder, so that it gets the usual permissions.
    pub fn beside<T>(
        cancel: &'a AtomicBool,
        target: &Path,
        make: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if !folder.is_dir() {
            return Err(io::Error::other(format!("there is no folder {}", folder.display())));
        }
        Self::begin(cancel, || {
            let (made, path) = tempfile::Builder::new().prefix(".marlin-").make_in(folder, make)?.into_parts();
            Ok((path.keep()?, made))
        })
    }

    pub fn begin<T>(cancel: &'a AtomicBool, make: impl FnOnce() -> io::Result<(PathBuf, T)>) -> io::Result<(Self, T)> {
        let mut drafts = drafts();
        let (path, made) = unless_cancelled(cancel).and_then(|()| make())?;
        drafts.push((run_of(cancel), path.clone()));
        Ok((Draft { cancel, path }, made))
    }

    pub fn commit(self, put_in_place: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let _held = drafts();
        unless_cancelled(self.cancel).and_then(|()| put_in_place(&self.path))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        remove(|_, path| path == self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_run_leaves_nothing_and_replaces_nothing() {
        let (folder, [own, other]) = (tempfile::tempdir().unwrap(), [false; 2].map(AtomicBool::new));
        let target = folder.path().join("result");
        let begin = |cancel| Draft::beside(cancel, &target, |path| fs::write(path, "new")).map(|begun| begun.0);
        let (lost, kept) = (begin(&own).unwrap(), begin(&other).unwrap());
        abandon(&own);
        assert!(!lost.path.exists() && begin(&own).is_err());
        assert!(lost.commit(|_| unreachable!()).is_err());
        kept.commit(|path| fs::rename(path, &target)).unwrap();
        assert_eq!((fs::read_dir(&folder).unwrap().count(), fs::read(&target).unwrap()), (1, b"new".into()));
    }
}
