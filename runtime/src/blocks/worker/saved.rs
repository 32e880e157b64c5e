//! Blocks in the scratch folder. They last no longer than the run, so the format carries no version.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use crate::base::Result;
use crate::blocks::wire::{self, Header, Packed};
use crate::matrix::Matrix;
use crate::memory::Loan;

fn failure(path: &Path, error: io::Error) -> Fault {
    fault!("cannot use the scratch file {}: {error}", path.display())
        .help("`--scratch` needs a folder with room that every node sees")
}

pub fn save(path: &Path, matrix: Matrix) -> Result<()> {
    let packed = Packed::of(matrix)?;
    let buffers = packed.buffers();
    let index = wire::encode(&(packed.header, buffers.iter().map(|buffer| buffer.len()).collect::<Vec<_>>()))?;
    // An earlier attempt of the same task may still be writing.
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        [&index.len().to_le_bytes()[..], &index]
            .into_iter()
            .chain(buffers)
            .try_for_each(|bytes| draft.write_all(bytes))?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| failure(path, error))
}

pub fn load(path: &Path) -> Result<Matrix> {
    let contents = std::fs::read(path).map_err(|error| failure(path, error))?;
    let mut rest = &contents[..];
    let mut take =
        |length: usize| rest.split_off(..length).ok_or_else(|| failure(path, io::ErrorKind::UnexpectedEof.into()));
    let index_length = usize::from_le_bytes(take(size_of::<usize>())?.try_into().unwrap_or_default());
    let (header, lengths): (Header, Vec<usize>) = wire::decode(take(index_length)?)?;
    let buffers = lengths.into_iter().map(|length| Ok(Arc::new(take(length)?.to_vec()) as Loan));
    wire::unpack(header, &buffers.collect::<Result<Vec<_>>>()?)
}
