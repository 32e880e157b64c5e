//! Blocks on disk. They share one file that has no name, so nothing is left behind however the process ends.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use memmap2::{Mmap, MmapOptions};

use super::wire::{self, Header, Packed};
use crate::base::Result;
use crate::matrix::Matrix;
use crate::memory::{self, Loan};

/// Each buffer starts on a page of any usual size, so that its room can be given back.
const ALIGNMENT: u64 = 1 << 16;

/// Blocks stay in memory until this share of a run's budget is in use. The rest is for the task at hand.
const RESIDENT_SHARE: f64 = 0.35;
const LEAST_SPILLED_BYTES: f64 = 3e4;

pub fn resident_bytes() -> f64 {
    RESIDENT_SHARE * memory::budget() as f64
}

/// The matrix is among those that are in use.
pub fn fits(matrix: &Matrix, resident_bytes: f64) -> bool {
    memory::in_use() as f64 <= resident_bytes || matrix.exact_shape().bytes() < LEAST_SPILLED_BYTES
}

#[derive(Clone, Debug)]
pub enum Kept {
    Resident(Matrix),
    Spilled(Arc<Spilled>),
}

impl Kept {
    pub fn matrix(&self) -> Result<Matrix> {
        match self {
            Kept::Resident(matrix) => Ok(matrix.clone()),
            Kept::Spilled(spilled) => spilled.mapped(),
        }
    }
}

/// The bytes that the folder's disk has free.
pub fn room(folder: &Path) -> f64 {
    fs4::available_space(folder).unwrap_or(0) as f64
}

#[derive(Debug)]
pub struct Spill {
    folder: PathBuf,
    /// Made when first needed.
    file: Mutex<Option<Arc<File>>>,
}

#[derive(Debug)]
pub struct Spilled {
    header: Header,
    buffers: Vec<Arc<Stretch>>,
}

#[derive(Debug)]
struct Stretch {
    file: Arc<File>,
    bytes: Range<u64>,
}

impl Drop for Stretch {
    fn drop(&mut self) {
        // Where this cannot be done, the room comes back at the end.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::FallocateFlags as Flags;
            let length = (self.bytes.end - self.bytes.start).next_multiple_of(ALIGNMENT);
            let _ = rustix::fs::fallocate(&*self.file, Flags::PUNCH_HOLE | Flags::KEEP_SIZE, self.bytes.start, length);
        }
    }
}

#[derive(Debug)]
struct Mapped(Mmap, #[expect(dead_code, reason = "held to be dropped")] Arc<Stretch>);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Spill {
    pub fn new(folder: PathBuf) -> Spill {
        Spill { folder, file: Mutex::default() }
    }

    fn failure(&self, error: io::Error) -> Fault {
        fault!("cannot spill to {}: {error}", self.folder.display()).help("`--scratch` names a folder with more room")
    }

    pub fn keep(&self, matrix: Matrix, resident_bytes: f64) -> Result<Kept> {
        if fits(&matrix, resident_bytes) { Ok(Kept::Resident(matrix)) } else { self.store(matrix) }
    }

    pub fn store(&self, matrix: Matrix) -> Result<Kept> {
        let packed = Packed::of(matrix)?;
        let buffers =
            packed.buffers().into_iter().map(|bytes| self.append(bytes).map(Arc::new)).collect::<io::Result<_>>();
        Ok(Kept::Spilled(
            Spilled { header: packed.header, buffers: buffers.map_err(|error| self.failure(error))? }.into(),
        ))
    }

    fn append(&self, bytes: &[u8]) -> io::Result<Stretch> {
        let mut own = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut file = own.clone().map_or_else(|| tempfile::tempfile_in(&self.folder).map(Arc::new), Ok)?;
        *own = Some(file.clone());
        let start = file.metadata()?.len().next_multiple_of(ALIGNMENT);
        file.seek(SeekFrom::Start(start))?;
        file.write_all(bytes)?;
        Ok(Stretch { file, bytes: start..start + bytes.len() as u64 })
    }
}

impl Spilled {
    /// Only the pages that are read take memory, and only until the matrix is dropped.
    fn mapped(&self) -> Result<Matrix> {
        let map =
            |stretch: &Arc<Stretch>| {
                let Range { start, end } = stretch.bytes;
                // SAFETY: no other process can name the file, and a stretch stays as it is while a mapping holds it.
                let pages = unsafe { MmapOptions::new().offset(start).len((end - start) as usize).map(&*stretch.file) };
                Ok(Arc::new(Mapped(
                    pages.map_err(|error| fault!("cannot read a spilled block: {error}"))?,
                    stretch.clone(),
                )) as Loan)
            };
        wire::unpack(self.header, &self.buffers.iter().map(map).collect::<Result<Vec<_>>>()?)
    }
}

/// Spilled blocks are read again and again, so they never go to S3.
pub fn folder_for(scratch: Option<&Path>) -> PathBuf {
    scratch.filter(|folder| !crate::storage::is_remote(folder)).map_or_else(std::env::temp_dir, PathBuf::from)
}
