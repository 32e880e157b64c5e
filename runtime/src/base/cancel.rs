//! Stopping a run, and the files and folders that it is still writing. None outlasts its run, even one that is abandoned.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, fs, io};

/// What a run shares with whoever may stop it.
#[derive(Debug, Default)]
pub struct Cancel {
    pub(crate) flag: Arc<AtomicBool>,
    /// A draft is begun, committed or removed only under this lock.
    drafts: Mutex<Vec<Unfinished>>,
}

struct Unfinished {
    path: PathBuf,
    remove: Box<dyn FnOnce(&Path) + Send>,
}

impl fmt::Debug for Unfinished {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.path.fmt(out)
    }
}

impl Cancel {
    pub fn on(flag: Arc<AtomicBool>) -> Cancel {
        Cancel { flag, drafts: Mutex::default() }
    }

    /// Stops the run soon, from any thread.
    pub fn set(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
    }

    /// Cancels the run, and cleans up for it without waiting until it notices.
    pub fn abandon(&self) {
        self.set();
        self.remove(|_| true);
    }

    /// Fails once the run is cancelled.
    fn drafts(&self) -> io::Result<MutexGuard<'_, Vec<Unfinished>>> {
        let drafts = self.drafts.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_set() { Err(io::Error::other("the run was cancelled")) } else { Ok(drafts) }
    }

    fn remove(&self, is_chosen: impl Fn(&Path) -> bool) {
        let mut drafts = self.drafts.lock().unwrap_or_else(PoisonError::into_inner);
        drafts.extract_if(.., |draft| is_chosen(&draft.path)).for_each(|Unfinished { path, remove }| remove(&path));
    }
}

/// Whatever has its path is removed when it is dropped.
pub struct Draft<'a> {
    cancel: &'a Cancel,
    pub path: PathBuf,
}

impl<'a> Draft<'a> {
    /// `make` creates it under a hidden name, as it would any new file or folder, so that it gets the usual permissions.
    pub fn beside<T>(
        cancel: &'a Cancel,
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

    pub fn begin<T>(cancel: &'a Cancel, make: impl FnOnce() -> io::Result<(PathBuf, T)>) -> io::Result<(Self, T)> {
        Self::removed_by(cancel, make, |path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))))
    }

    /// For one that is no file. Its path only tells it from the others.
    pub fn removed_by<T>(
        cancel: &'a Cancel,
        make: impl FnOnce() -> io::Result<(PathBuf, T)>,
        remove: impl FnOnce(&Path) + Send + 'static,
    ) -> io::Result<(Self, T)> {
        let mut drafts = cancel.drafts()?;
        let (path, made) = make()?;
        drafts.push(Unfinished { path: path.clone(), remove: Box::new(remove) });
        Ok((Draft { cancel, path }, made))
    }

    pub fn commit(self, put_in_place: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let _held = self.cancel.drafts()?;
        put_in_place(&self.path)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.cancel.remove(|path| path == self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_run_leaves_nothing_and_replaces_nothing() {
        let (folder, [own, other]) = (tempfile::tempdir().unwrap(), <[Cancel; 2]>::default());
        let target = folder.path().join("result");
        let begin = |cancel| Draft::beside(cancel, &target, |path| fs::write(path, "new")).map(|begun| begun.0);
        let (lost, kept) = (begin(&own).unwrap(), begin(&other).unwrap());
        own.abandon();
        assert!(!lost.path.exists() && begin(&own).is_err());
        assert!(lost.commit(|_| unreachable!()).is_err());
        kept.commit(|path| fs::rename(path, &target)).unwrap();
        assert_eq!((fs::read_dir(&folder).unwrap().count(), fs::read(&target).unwrap()), (1, b"new".into()));
    }
}
