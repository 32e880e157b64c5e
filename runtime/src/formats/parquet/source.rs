//! A file that threads read at positions of their own. A memory map would crash the run if the file were cut short.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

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
    loaded: Arc<OnceLock<Vec<(u64, Bytes)>>>,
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

    /// What lies beyond the end is left for the decoder to complain of.
    pub fn load(&self, mut ranges: Vec<Range<u64>>) -> base::Result<()> {
        ranges.retain(|range| !range.is_empty() && range.end <= self.length);
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, run| (next.start <= run.end).then(|| run.end = run.end.max(next.end)).is_some());
        let lengths = || ranges.iter().map(|range| (range.end - range.start) as usize);
        let (mut bytes, mut file) = (Array::<u8>::scratch(lengths().sum())?, self.file());
        file.expect(ranges.iter().cloned());
        let mut spaces = ranges.iter().zip(parallel::split(&mut bytes, lengths()));
        spaces.try_for_each(|(range, space)| file.read_at(range.start, space)).map_err(io_fault)?;
        let mut rest = Bytes::from_owner(Contents(bytes));
        self.loaded.get_or_init(|| {
            ranges.iter().zip(lengths()).map(|(range, length)| (range.start, rest.split_to(length))).collect()
        });
        Ok(())
    }

    /// What is in memory from a position on.
    fn loaded_from(&self, position: u64) -> Option<Bytes> {
        let runs = self.loaded.get()?;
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
