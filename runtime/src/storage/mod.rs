//! Bytes at a path, which names a local file or, with `s3://`, an object.

mod client;
mod errors;
mod object;
mod reader;
mod upload;

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use bytes::Bytes;

pub use object::{Object, Stamp};
use reader::ObjectReader;
pub use reader::read_each;
pub use upload::{ObjectWriter, Receipt, Upload, Uploads};

const SCHEME: &str = "s3://";

pub fn is_remote(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(SCHEME.as_bytes())
}

pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    if is_remote(path) { Ok(path.into()) } else { std::path::absolute(path) }
}

/// With links followed.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    if is_remote(path) { Ok(path.into()) } else { path.canonicalize() }
}

/// Sixteen random hexadecimal digits, for a name that no other run has.
pub fn fresh_name() -> String {
    // A forked process has its parent's random state.
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now())))
}

pub fn is_fresh_name(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The names of what lies in a folder. On S3, a name in a folder below it has that folder's before it.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match is_remote(folder) {
        true => Ok(Object::at(folder)?.below()?.into_keys().collect()),
        false => fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

/// As far as it can.
pub fn remove_from(folder: &Path, names: &[String]) {
    match is_remote(folder) {
        true => drop(Object::at(folder).and_then(|folder| folder.remove_below(names))),
        false => names.iter().for_each(|name| drop(fs::remove_file(folder.join(name)))),
    }
}

/// A file or an object that is removed with this.
#[derive(Debug)]
pub struct Temporary(pub PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        drop(if is_remote(&self.0) {
            Object::at(&self.0).and_then(|it| it.remove())
        } else {
            fs::remove_file(&self.0)
        });
    }
}

/// A path to read, and what is already known of the object there.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    /// Every request is on the condition that the object is still this one. Without it, `open` looks.
    pub stamp: Option<Stamp>,
    /// Its last bytes, if they have been fetched ahead.
    tail: Bytes,
}

impl Deref for Source {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Source {
    pub fn at(path: impl Into<PathBuf>) -> Source {
        Source::known(path.into(), None)
    }

    pub fn known(path: PathBuf, stamp: Option<Stamp>) -> Source {
        Source { path, stamp, tail: Bytes::new() }
    }

    /// Whether it can be read twice, and at any position. A pipe cannot.
    pub fn is_regular(&self) -> bool {
        is_remote(self) || self.is_file()
    }

    pub fn open(&self) -> io::Result<Opened> {
        if !is_remote(self) {
            return File::open(&self.path).map(Opened::File);
        }
        let object = Object::at(self)?;
        let stamp = self.stamp.clone().map_or_else(|| object.required_stamp(), Ok)?;
        Ok(Opened::Object(ObjectReader::new(object, stamp, self.tail.clone()).into()))
    }
}

pub enum Opened {
    File(File),
    Object(Box<ObjectReader>),
}

impl Opened {
    /// `None` for a pipe or a device.
    pub fn length(&self) -> io::Result<Option<u64>> {
        match self {
            Opened::File(file) => file.metadata().map(|metadata| metadata.is_file().then_some(metadata.len())),
            Opened::Object(reader) => Ok(Some(reader.length())),
        }
    }

    /// Says what will be read next, in this order, so that just that is fetched, and side by side.
    pub fn expect(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        if let Opened::Object(reader) = self {
            reader.expect(ranges);
        }
    }

    /// Before several small reads near the end, where some formats keep their index.
    pub fn expect_tail(&mut self) -> io::Result<()> {
        if let Opened::Object(reader) = self { reader.fetch_tail() } else { Ok(()) }
    }

    pub fn read_at(&mut self, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(start)).and_then(|_| self.read_exact(bytes))
    }
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Opened::File(file) => file.read(buffer),
            Opened::Object(reader) => reader.read(buffer),
        }
    }
}

impl Seek for Opened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Opened::File(file) => file.seek(to),
            Opened::Object(reader) => reader.seek(to),
        }
    }
}
