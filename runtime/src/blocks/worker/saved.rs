//! Blocks in the scratch folder. They last no longer than the run, so the format carries no version.

use std::io;
use std::path::Path;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use crate::base::{Context, Result};
use crate::blocks::wire::{self, Packed};
use crate::matrix::Matrix;
use crate::storage::{self, ObjectWriter, Source};

fn failure(path: &Path, error: io::Error) -> Fault {
    fault!("cannot use the scratch file {}: {error}", path.display())
        .help("`--scratch` needs a folder with room that every node sees")
}

pub fn save(context: &Context, path: &Path, matrix: Matrix) -> Result<()> {
    let write = |packed| {
        if storage::is_remote(path) {
            return ObjectWriter::replace(context.cancel, path, |out| wire::send_matrix(out, Ok(packed)))?;
        }
        // An earlier attempt of the same task may still be writing.
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        wire::send_matrix(&mut draft, Ok(packed))?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    write(Packed::of(matrix)?).map_err(|error| failure(path, error))
}

pub fn load(path: &Path) -> Result<Matrix> {
    Source::at(path)
        .open()
        .and_then(|mut file| wire::receive_matrix(&mut file))
        .map_err(|error| failure(path, error))?
}
