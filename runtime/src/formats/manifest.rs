//! A folder of parts on S3. Objects cannot be replaced together, so each `write` gives its parts names of their own, and
//! then names them in the folder's manifest. `docs/s3.md` describes it.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Format;
use crate::storage::{Object, Stamp, is_fresh_name};

/// Other programs pass over a name that starts with `_`.
pub const NAME: &str = "_marlin";
const PART: &str = "part-";
/// A part is named after its first row. Spark and Hadoop use fewer digits, so their parts are never taken for these.
const ROW_DIGITS: usize = 15;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The mark in the names of the parts that count.
    pub mark: String,
    pub parts: usize,
    /// Random, so that a writer knows its own manifest.
    pub writer: String,
}

/// A local part has an empty mark.
pub fn part_name(row: usize, mark: &str, ending: &str) -> String {
    format!("{PART}{row:0ROW_DIGITS$}{}{mark}.{ending}", if mark.is_empty() { "" } else { "-" })
}

/// `None` unless `write` names a part so.
pub fn mark_of(name: &str) -> Option<&str> {
    let stem = name.strip_prefix(PART)?.split_once('.')?.0;
    let (row, mark) = stem.split_once('-').filter(|(_, mark)| is_fresh_name(mark)).unwrap_or((stem, ""));
    let is_row = row.len() == ROW_DIGITS && row.parse::<u64>().is_ok();
    (is_row && !name.contains('/') && Format::of(Path::new(name), None).is_ok()).then_some(mark)
}

impl Manifest {
    pub fn of(folder: &Path) -> io::Result<Option<(Manifest, Stamp)>> {
        let Some((bytes, stamp)) = Object::at(&folder.join(NAME))?.contents()? else { return Ok(None) };
        let damaged = |_| io::Error::other(format!("{} is damaged", folder.join(NAME).display()));
        Ok(Some((serde_json::from_slice(&bytes).map_err(damaged)?, stamp)))
    }

    /// `None` if another writer has come first.
    pub fn replace(&self, folder: &Path, old: Option<&Stamp>) -> io::Result<Option<Stamp>> {
        Object::at(&folder.join(NAME))?.put_if(old, serde_json::to_vec(self)?.into())
    }
}
