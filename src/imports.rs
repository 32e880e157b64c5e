//! Reads scripts, and the files that they import.

use std::path::Path;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::{Loader, fault};

pub fn decode(bytes: &[u8]) -> Result<String, Fault> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, ..) => {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or("").matches('\n').count() + 1;
            Err(fault!("line {line} is not UTF-8 text").help("save the script as UTF-8"))
        }
    }
}

pub fn read_script(path: &Path) -> Result<String, Fault> {
    let bytes = std::fs::read(path).map_err(|error| fault!("{error}"));
    bytes
        .and_then(|bytes| decode(&bytes))
        .map_err(|fault| fault.within(format!("cannot read the script {}", path.display())))
}

pub struct Files;

impl Loader for Files {
    fn load(&self, path: &str, importer: &str) -> Result<(String, String), Fault> {
        let joined = Path::new(importer).parent().unwrap_or(Path::new("")).join(path);
        let text = read_script(&joined)?;
        // One file must have one name, however it is reached; a short one if it lies below the working directory.
        let full = joined.canonicalize().unwrap_or(joined);
        let here = Path::new(".").canonicalize().unwrap_or_default();
        Ok((full.strip_prefix(here).unwrap_or(&full).display().to_string(), text))
    }
}
