//! Finding files, and getting at their bytes.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use crate::Result;
use crate::memory::Array;

pub fn io_fault(error: io::Error) -> Fault {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => fault!("the file is truncated: it ends too early"),
        _ => fault!("{error}"),
    }
}

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"))
}

/// The file itself, or the files of a folder or a glob in name order.
pub fn files(path: &str) -> Result<Vec<PathBuf>> {
    let cannot = |fault: Fault| fault.within(format!("cannot `read` {path}"));
    // Spark and Hadoop leave `_SUCCESS` and `.crc` files beside the parts.
    let is_part = |file: &PathBuf| !file.file_name().unwrap_or_default().to_string_lossy().starts_with(['.', '_']);
    let mut found: Vec<PathBuf> = match std::fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => {
            let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            let entries: Vec<PathBuf> = entries.map_err(|error| cannot(io_fault(error)))?;
            entries.into_iter().filter(is_part).collect()
        }
        Ok(_) => return Ok(vec![path.into()]),
        Err(_) if path.contains(['*', '?', '[']) => {
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let matches = glob::glob_with(path, options).map_err(|error| cannot(fault!("{}", error.msg)))?;
            matches.collect::<std::result::Result<_, _>>().map_err(|error| cannot(fault!("{error}")))?
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let folder = std::env::current_dir().unwrap_or_default();
            let help = format!("paths are relative to the working directory, {}", folder.display());
            return Err(cannot(fault!("there is no such file").help_if(Path::new(path).is_relative(), &help)));
        }
        Err(error) => return Err(cannot(io_fault(error))),
    };
    found.sort();
    match found.iter().find(|file| file.is_dir()) {
        Some(folder) => Err(cannot(
            fault!("{} is a folder", folder.display()).help("name the files with a glob, as in `data/*/*.csv`"),
        )),
        None if found.is_empty() => Err(cannot(fault!("no files are there"))),
        None => Ok(found),
    }
}

pub struct Input<'a> {
    pub reader: Box<dyn Read + 'a>,
    /// How many bytes it has, if that is known before reading them.
    pub length: Option<u64>,
}

pub fn open(path: &Path) -> Result<Input<'static>> {
    let file = File::open(path).map_err(io_fault)?;
    if is_gzip(path) {
        return Ok(Input { reader: Box::new(MultiGzDecoder::new(file)), length: None });
    }
    let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    Ok(Input { reader: Box::new(file), length })
}

/// The unpacked bytes, in memory that counts against the budget.
pub fn contents(path: &Path) -> Result<Array<u8>> {
    let Input { mut reader, length } = open(path)?;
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

pub fn with_text<T>(path: &Path, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    work(&encoding_rs::UTF_8.decode(&contents(path)?).0)
}
