//! `marlinc build`. An executable is marlinc itself, then its script as JSON, that text's length, and a mark.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use marlin_compiler::fault;
use marlin_runtime::{Cancel, Draft};
use serde::{Deserialize, Serialize};

use crate::imports::Import;
use crate::{Error, ErrorKind, Script};

const MARK: &[u8; 16] = b"\0marlin script\0\n";
const TRAILER: usize = size_of::<u64>() + MARK.len();

#[derive(Serialize, Deserialize)]
struct Packed {
    file_name: String,
    source: String,
    imports: Vec<Import>,
}

pub fn build(script: &Script, output: &Path, cancel: &Cancel) -> Result<(), Error> {
    let imports = script.imports()?;
    let failed = |cause: &dyn std::fmt::Display| {
        Error::plain(ErrorKind::Script, fault!("cannot build {}: {cause}", output.display()))
    };
    if output.exists() && !is_executable_or_empty(output) {
        return Err(failed(&"that is an existing folder or file, and not an executable that marlinc built"));
    }
    let file_name = Path::new(&script.name).file_name().unwrap_or_default().display().to_string();
    write(&Packed { file_name, source: script.source.clone(), imports }, output, cancel).map_err(|error| failed(&error))
}

fn is_executable_or_empty(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0) || payload(path).is_some()
}

fn write(packed: &Packed, output: &Path, cancel: &Cancel) -> io::Result<()> {
    let (mut marlinc, text) = (File::open(std::env::current_exe()?)?, serde_json::to_vec(packed)?);
    let (draft, mut file) = Draft::beside(cancel, output, |path| File::create_new(path))?;
    io::copy(&mut marlinc, &mut file)?;
    file.write_all(&[&text[..], &(text.len() as u64).to_le_bytes(), MARK].concat())?;
    file.set_permissions(marlinc.metadata()?.permissions())?;
    file.sync_all()?;
    draft.commit(|path| std::fs::rename(path, output))
}

fn payload(path: &Path) -> Option<Vec<u8>> {
    // Opening a pipe twice would lose what is in it.
    let (mut file, mut trailer, mut text) =
        (File::open(path.is_file().then_some(path)?).ok()?, [0; TRAILER], Vec::new());
    let end = file.seek(SeekFrom::End(-(TRAILER as i64))).ok()?;
    file.read_exact(&mut trailer).ok()?;
    let length = u64::from_le_bytes(trailer.strip_suffix(MARK)?.try_into().ok()?);
    file.seek(SeekFrom::Start(end.checked_sub(length)?)).ok()?;
    file.take(length).read_to_end(&mut text).ok().map(|_| text)
}

pub fn holds_a_script(path: &Path) -> bool {
    payload(path).is_some()
}

/// The script in a file, which may be an executable. That stands in the script's place, for `script_folder()`.
pub fn script_in(path: &Path) -> Result<Script, Error> {
    let Some(text) = payload(path) else { return Script::from_file(path) };
    let damaged =
        |error| Error::plain(ErrorKind::Script, fault!("the script in {} is damaged: {error}", path.display()));
    let Packed { file_name, source, imports } = serde_json::from_slice(&text).map_err(damaged)?;
    let mut script = Script::new(source).named(path.with_file_name(file_name).display().to_string());
    script.packed = Some(imports);
    Ok(script)
}
