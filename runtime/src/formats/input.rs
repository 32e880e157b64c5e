//! Getting at a file's bytes, and at its text.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use crate::base::Result;
use crate::memory::Array;
use crate::storage::{Opened, Source};

pub fn io_fault(error: io::Error) -> Fault {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => fault!("the file is truncated: it ends too early"),
        _ => fault!("{error}"),
    }
}

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"))
}

pub struct Input<'a> {
    pub reader: Box<dyn Read + 'a>,
    /// How many bytes it has, if that is known before reading them.
    pub length: Option<u64>,
}

/// For a look at its start.
pub fn open(path: &Source) -> Result<Input<'static>> {
    open_expecting(path, 0)
}

/// For reading all of it.
pub fn open_whole(path: &Source) -> Result<Input<'static>> {
    open_expecting(path, u64::MAX)
}

fn open_expecting(path: &Source, bytes: u64) -> Result<Input<'static>> {
    let mut file = path.open().map_err(io_fault)?;
    let length = file.length().unwrap_or_default();
    file.expect(Some(0..bytes));
    let file = Unshortened { file, length: length.unwrap_or(0), taken: 0 };
    Ok(match is_gzip(path) {
        true => Input { reader: Box::new(MultiGzDecoder::new(file)), length: None },
        false => Input { reader: Box::new(file), length },
    })
}

/// Fails at the end of a file that has been cut short since it was opened, whose text could pass for all of it.
struct Unshortened {
    file: Opened,
    length: u64,
    taken: u64,
}

impl Read for Unshortened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.taken += count as u64;
        // The system's own files, as in `/sys`, state a length that they never had.
        if count == 0 && !buffer.is_empty() && self.taken < self.length && self.file.length()? != Some(self.length) {
            return Err(io::Error::other("the file was cut short while it was being read"));
        }
        Ok(count)
    }
}

/// For readers that want to own the bytes.
pub struct Contents(pub Array<u8>);

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The unpacked bytes, in memory that counts against the budget.
pub fn contents(path: &Source) -> Result<Array<u8>> {
    let Input { mut reader, length } = open_whole(path)?;
    let (mut bytes, mut filled) = (Array::scratch(length.map_or(1 << 16, |length| length as usize + 1))?, 0);
    loop {
        if filled == bytes.len() {
            bytes.resize(2 * filled)?;
        }
        match reader.read(&mut bytes[filled..]).map_err(io_fault)? {
            0 => break,
            more => filled += more,
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}

/// A byte-order mark overrules the encoding. What does not fit it becomes `�`, which no number or name may hold.
pub fn decode<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Cow<'a, str> {
    encoding.unwrap_or(UTF_8).decode(bytes).0
}

pub fn with_text<T>(
    path: &Source,
    encoding: Option<&'static Encoding>,
    work: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    work(&decode(&contents(path)?, encoding))
}

/// Points to `encoding` if a fault quotes text that could not be decoded.
pub fn minding_encoding(fault: Fault) -> Fault {
    let is_garbled = fault.message().contains(char::REPLACEMENT_CHARACTER);
    fault.help_if(is_garbled, "name the file's encoding, as in `encoding = \"windows-1252\"`, which Excel often uses")
}

pub fn expect_text(text: &str) -> Result<()> {
    if text.contains('\0') {
        return Err(fault!("it is not UTF-8 text").help(
            "name its encoding, as in `encoding = \"utf-16le\"`; a packed file needs the ending `.gz`, and another format its own ending",
        ));
    }
    Ok(())
}
