//! The folder of a checkpoint, on a disk or on S3. Replacing the manifest is what commits a save.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use marlin_compiler::fault;

use super::format1::FIRST_LINE;
use crate::base::Result;
use crate::formats::io_fault;
use crate::storage::{self, Object, Stamp};

pub const STATE: &str = "marlin.state";
const DRAFT: &str = "marlin.draft";
const LOCK: &str = "marlin.lock";

pub struct Folder {
    pub path: PathBuf,
    /// Of a local folder, for as long as the run lasts.
    _lock: Option<File>,
    /// S3 has no locks. A run saves only if the manifest is still the one that it has seen last.
    stamp: Option<Stamp>,
}

pub fn file_name(run: &str, number: usize) -> String {
    format!("marlin-{run}-{number}.npy")
}

pub fn is_file_name(name: &str) -> bool {
    let middle = name.strip_prefix("marlin-").and_then(|rest| rest.strip_suffix(".npy")?.split_once('-'));
    middle.is_some_and(|(run, number)| storage::is_fresh_name(run) && number.parse::<usize>().is_ok())
}

impl Folder {
    pub fn for_reading(path: &Path) -> Result<Folder> {
        Ok(Folder { path: storage::absolute(path).map_err(io_fault)?, _lock: None, stamp: None })
    }

    pub fn for_saving(path: &Path) -> Result<Folder> {
        if storage::is_remote(path) {
            return Folder::for_reading(path);
        }
        let lock = fs::create_dir_all(path).and_then(|()| File::create(path.join(LOCK))).map_err(io_fault)?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => fault!("another run is using it"),
            other => fault!("{other}"),
        })?;
        Ok(Folder { _lock: Some(lock), ..Folder::for_reading(path)? })
    }

    fn object(&self) -> Option<io::Result<Object>> {
        storage::is_remote(&self.path).then(|| Object::at(&self.path.join(STATE)))
    }

    /// Of a local one in format 1, which holds all the values too, only the first line.
    pub fn manifest(&mut self) -> Result<Option<Vec<u8>>> {
        if let Some(object) = self.object() {
            let (bytes, stamp) = object.and_then(|object| object.contents()).map_err(io_fault)?.unzip();
            self.stamp = stamp;
            return Ok(bytes.map(Vec::from));
        }
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            (&mut file).take(FIRST_LINE.len() as u64).read_to_end(&mut bytes)?;
            if bytes == FIRST_LINE { Ok(bytes) } else { file.read_to_end(&mut bytes).map(|_| bytes) }
        };
        match File::open(self.path.join(STATE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.and_then(read).map(Some).map_err(io_fault),
        }
    }

    /// Then removes the files that are no longer needed, those of killed runs too.
    pub fn commit(&mut self, manifest: Vec<u8>, is_needed: impl Fn(&str) -> bool) -> Result<()> {
        // Once this commit has succeeded, no other run can commit what was listed before it.
        let mut unneeded = storage::names_in(&self.path).map_err(io_fault)?;
        unneeded.retain(|name| is_file_name(name) && !is_needed(name));
        if let Some(object) = self.object() {
            let stamp =
                object.and_then(|object| object.put_if(self.stamp.as_ref(), manifest.into())).map_err(io_fault)?;
            self.stamp = Some(stamp.ok_or_else(|| fault!("another run is using it"))?);
        } else {
            let replace = || {
                let mut draft = File::create(self.path.join(DRAFT))?;
                draft.write_all(&manifest).and_then(|()| draft.sync_all())?;
                fs::rename(self.path.join(DRAFT), self.path.join(STATE))?;
                File::open(&self.path)?.sync_all()
            };
            replace().map_err(io_fault)?;
        }
        storage::remove_from(&self.path, &unneeded);
        Ok(())
    }

    /// Removes only its own files, and the folder if that leaves it empty.
    pub fn clear(self) {
        let mut names = storage::names_in(&self.path).unwrap_or_default();
        names.retain(|name| is_file_name(name) || [DRAFT, LOCK].contains(&&**name));
        // The manifest goes first, so that a kill leaves no damaged checkpoint.
        let removed = match self.object() {
            Some(object) => object.and_then(|object| match object.stamp()? == self.stamp {
                true => object.remove(),
                false => Err(io::ErrorKind::AlreadyExists.into()),
            }),
            None => fs::remove_file(self.path.join(STATE)),
        };
        if removed.err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) {
            storage::remove_from(&self.path, &names);
            drop((!storage::is_remote(&self.path)).then(|| fs::remove_dir(&self.path)));
        }
    }
}
