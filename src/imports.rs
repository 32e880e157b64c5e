//! Reads scripts, and the files that they import.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::{Loader, MOST_SOURCE_BYTES, fault, too_long};
use serde::{Deserialize, Serialize};

use crate::Script;

/// Stops at the limit, since the input may never end.
pub fn read_text(input: impl Read) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    input.take(MOST_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| fault!("{error}"))?;
    if bytes.len() > MOST_SOURCE_BYTES {
        return Err(too_long());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, ..) => {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or("").matches('\n').count() + 1;
            Err(fault!("line {line} is not UTF-8 text").help("save the script as UTF-8"))
        }
    }
}

pub fn read_script(path: &Path) -> Result<String, Fault> {
    File::open(path)
        .map_err(|error| fault!("{error}"))
        .and_then(read_text)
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

/// An `import`, and the file that it led to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Import {
    /// `None` for the script itself, whose name may change.
    importer: Option<String>,
    path: String,
    name: String,
    text: String,
}

/// Loads from what a script has packed, or else from files, and keeps a record.
pub struct Imports<'a> {
    script: &'a Script,
    loaded: RefCell<Vec<Import>>,
}

impl<'a> Imports<'a> {
    pub fn of(script: &'a Script) -> Self {
        Imports { script, loaded: RefCell::default() }
    }

    pub fn into_loaded(self) -> Vec<Import> {
        self.loaded.into_inner()
    }
}

impl Loader for Imports<'_> {
    fn load(&self, path: &str, from: &str) -> Result<(String, String), Fault> {
        let importer = (from != self.script.name).then(|| from.to_string());
        let mut packed = self.script.packed.iter().flatten();
        let (name, text) = match packed.find(|import| import.importer == importer && import.path == path) {
            Some(import) => (import.name.clone(), import.text.clone()),
            None => Files.load(path, from)?,
        };
        self.loaded.borrow_mut().push(Import { importer, path: path.into(), name: name.clone(), text: text.clone() });
        Ok((name, text))
    }
}
