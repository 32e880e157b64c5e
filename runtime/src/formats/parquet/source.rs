//! A file that threads read at positions of their own. A memory map would crash the run if the file were cut short.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::base::{self, parallel};
use crate::formats::input::{Contents, io_fault};
use crate::memory::Array;
use crate::storage::{Opened, Source};

#[derive(Clone)]
pub struct SharedFile {
    file: Arc<Mutex<Opened>>,
    /// Runs of bytes that are in memory, each with its start, in order.
    loaded: Arc<RwLock<Vec<(u64, Bytes)>>>,
    length: u64,
    position: u64,
}

impl SharedFile {
    pub fn open(path: &Source) -> io::Result<SharedFile> {
        let mut file = path.open()?;
        file.expect_tail()?;
        let length = file.length()?.unwrap_or(0);
        Ok(SharedFile { length, file: Arc::new(file.into()), loaded: Arc::default(), position: 0 })
    }

    fn at(&self, position: u64) -> SharedFile {
        SharedFile { position, ..self.clone() }
    }

    fn file(&self) -> MutexGuard<'_, Opened> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Chunks that touch become one run. What lies beyond the end is left for the decoder to complain of.
    pub fn runs_of(&self, mut chunks: Vec<Range<u64>>) -> Vec<Range<u64>> {
        chunks.retain(|chunk| !chunk.is_empty() && chunk.end <= self.length);
        chunks.sort_unstable_by_key(|chunk| chunk.start);
        chunks.dedup_by(|next, run| (next.start <= run.end).then(|| run.end = run.end.max(next.end)).is_some());
        chunks
    }

    /// Says what will be loaded, in this order.
    pub fn expect(&self, runs: impl Iterator<Item = Range<u64>>) {
        self.file().expect(runs);
    }

    /// In the place of those that were loaded before.
    pub fn load(&self, runs: &[Range<u64>]) -> base::Result<()> {
        let mut loaded = self.loaded.write().unwrap_or_else(PoisonError::into_inner);
        loaded.clear();
        let lengths = || runs.iter().map(|run| (run.end - run.start) as usize);
        let (mut bytes, mut file) = (Array::<u8>::scratch(lengths().sum())?, self.file());
        let mut spaces = runs.iter().zip(parallel::split(&mut bytes, lengths()));
        spaces.try_for_each(|(run, space)| file.read_at(run.start, space)).map_err(io_fault)?;
        let mut rest = Bytes::from_owner(Contents(bytes));
        loaded.extend(runs.iter().zip(lengths()).map(|(run, length)| (run.start, rest.split_to(length))));
        Ok(())
    }

    /// What is in memory from a position on.
    fn loaded_from(&self, position: u64) -> Option<Bytes> {
        let runs = self.loaded.read().unwrap_or_else(PoisonError::into_inner);
        let (start, bytes) = &runs[runs.partition_point(|run| run.0 <= position).checked_sub(1)?];
        (position - start < bytes.len() as u64).then(|| bytes.slice((position - start) as usize..))
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.loaded_from(self.position) {
            Some(bytes) => bytes.as_ref().read(buffer)?,
            None => {
                let mut file = self.file();
                file.seek(SeekFrom::Start(self.position)).and_then(|_| file.read(buffer))?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<SharedFile>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        // It is for the header of a page.
        Ok(BufReader::with_capacity(1 << 10, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length as u64 > self.length.saturating_sub(start) {
            return Err(ParquetError::EOF(format!("{length} bytes are promised from byte {start} on")));
        }
        if let Some(bytes) = self.loaded_from(start).filter(|bytes| bytes.len() >= length) {
            return Ok(bytes.slice(..length));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
