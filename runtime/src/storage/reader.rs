//! Reads objects as if they were files, with the next requests already under way.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use marlin_compiler::fault;

use super::client::Pending;
use super::{Object, Source, Stamp};
use crate::base::{Result, parallel};

/// A request for less would take as long.
const SMALLEST_REQUEST: u64 = 1 << 16;
const LARGEST_REQUEST: u64 = 1 << 22;
/// What one reader has under way at most, in requests and in bytes. Those count against no budget.
const MOST_REQUESTS: usize = 16;
const MOST_BYTES_AHEAD: u64 = 6 * LARGEST_REQUEST;

pub struct ObjectReader {
    object: Object,
    stamp: Stamp,
    position: u64,
    tail: Bytes,
    /// The bytes that came last, and where they start.
    latest: (u64, Bytes),
    coming: VecDeque<(Range<u64>, Pending<Bytes>)>,
    /// What is expected after that. `None` while it has to guess.
    planned: Option<VecDeque<Range<u64>>>,
    /// How many bytes have been read in a row.
    streak: u64,
}

impl ObjectReader {
    pub fn new(object: Object, stamp: Stamp, tail: Bytes) -> ObjectReader {
        let (position, latest, coming, planned, streak) = Default::default();
        ObjectReader { object, stamp, position, tail, latest, coming, planned, streak }
    }

    pub fn length(&self) -> u64 {
        self.stamp.length
    }

    fn tail_start(&self) -> u64 {
        self.length() - self.tail.len() as u64
    }

    pub fn fetch_tail(&mut self) -> io::Result<()> {
        if self.tail.is_empty() && self.length() > 0 {
            self.tail =
                self.object.fetch(&self.stamp, self.length().saturating_sub(SMALLEST_REQUEST)..self.length()).wait()?;
        }
        Ok(())
    }

    pub fn expect(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        let (last, mut planned) = (self.tail_start(), VecDeque::<Range<u64>>::new());
        for range in ranges {
            let end = range.end.min(last);
            for start in (range.start..end).step_by(LARGEST_REQUEST as usize) {
                let end = end.min(start + LARGEST_REQUEST);
                // Short runs with short gaps, as of a few columns of a matrix, share a request.
                let is_near = |before: &&mut Range<u64>| {
                    (before.end..before.end + SMALLEST_REQUEST / 8).contains(&start)
                        && end - before.start <= LARGEST_REQUEST
                };
                match planned.back_mut().filter(is_near) {
                    Some(before) => before.end = end,
                    None => planned.push_back(start..end),
                }
            }
        }
        (self.planned, self.coming) = (Some(planned), VecDeque::new());
        self.request_more();
    }

    /// Without a plan, it goes further ahead the longer it has been read in a row.
    fn request_more(&mut self) {
        let last = self.tail_start();
        while self.coming.len() < MOST_REQUESTS {
            let ahead: u64 = self.coming.iter().map(|(range, _)| range.end - range.start).sum();
            let start = self.coming.back().map_or(self.position, |(range, _)| range.end);
            let next = match &mut self.planned {
                _ if ahead >= MOST_BYTES_AHEAD => None,
                Some(planned) => planned.pop_front(),
                None if ahead > 2 * self.streak || start >= last => None,
                None => Some(start..last.min(start + (4 * self.streak).clamp(SMALLEST_REQUEST, LARGEST_REQUEST))),
            };
            let Some(range) = next else { return };
            self.coming.push_back((range.clone(), self.object.fetch(&self.stamp, range)));
        }
    }

    fn next_bytes(&mut self) -> io::Result<(u64, Bytes)> {
        if self.position >= self.tail_start() {
            return Ok((self.tail_start(), self.tail.clone()));
        }
        match self.coming.iter().position(|(range, _)| range.contains(&self.position)) {
            Some(passed) => drop(self.coming.drain(..passed)),
            None => {
                let goes_on = self.position == self.latest.0 + self.latest.1.len() as u64;
                (self.coming, self.planned, self.streak) = (VecDeque::new(), None, self.streak * u64::from(goes_on));
            }
        }
        self.request_more();
        let (range, pending) = self.coming.pop_front().expect("the position lies before the tail");
        self.streak += range.end - range.start;
        let bytes = pending.wait()?;
        if self.planned.is_some() {
            self.request_more();
        }
        Ok((range.start, bytes))
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.length() || buffer.is_empty() {
            return Ok(0);
        }
        if !(self.latest.0..self.latest.0 + self.latest.1.len() as u64).contains(&self.position) {
            self.latest = self.next_bytes()?;
        }
        let mut rest = self.latest.1.get((self.position - self.latest.0) as usize..).unwrap_or_default();
        rest.read(buffer).inspect(|&count| self.position += count as u64)
    }
}

impl Seek for ObjectReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        position.inspect(|&position| self.position = position).ok_or(io::ErrorKind::InvalidInput.into())
    }
}

/// Reads each source, which `read` gets with its number. Small objects are fetched ahead and read side by side, or a
/// folder of them would take a round trip for each. Only their ends are fetched, unless they are tiny and all bytes `are_needed`.
pub fn read_each<T: Send>(
    sources: &[Source],
    are_needed: bool,
    read: impl Fn(usize, &Source) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let is_small = |source: &Source| source.stamp.as_ref().is_some_and(|stamp| stamp.length <= MOST_BYTES_AHEAD);
    let request = |(_, source): &(usize, &Source)| {
        let stamp = source.stamp.as_ref().filter(|stamp| is_small(source) && stamp.length > 0)?;
        let is_whole = are_needed && stamp.length <= LARGEST_REQUEST / 4;
        let start = if is_whole { 0 } else { stamp.length.saturating_sub(SMALLEST_REQUEST) };
        Some(Object::at(source).ok()?.fetch(stamp, start..stamp.length))
    };
    let numbered: Vec<_> = sources.iter().enumerate().collect();
    let runs = numbered.chunk_by(|a, b| is_small(a.1) && is_small(b.1));
    let batches = runs.flat_map(|run| run.chunks(MOST_REQUESTS));
    let mut batches = batches.map(|batch| (batch, batch.iter().map(request).collect::<Vec<_>>())).peekable();
    let mut results = Vec::with_capacity(sources.len());
    while let Some((batch, requests)) = batches.next() {
        // That starts the next one's requests.
        batches.peek();
        let read_one = |(&(number, source), request): (&(usize, &Source), Option<Pending<Bytes>>)| {
            let tail = request.map_or(Ok(Bytes::new()), Pending::wait);
            let tail = tail.map_err(|error| fault!("cannot read {}: {error}", source.display()))?;
            read(number, &Source { tail, ..source.clone() })
        };
        results.extend(parallel::map(batch.iter().zip(requests).collect(), read_one)?);
    }
    Ok(results)
}
