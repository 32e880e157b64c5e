//! The folder in which a run is saved. `docs/large.md` describes the format.

#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flate2::{CrcReader, CrcWriter};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use serde::{Deserialize, Serialize};

use crate::blocks::driver::Driver;
use crate::draft::Draft;
use crate::formats::parts::Version;
use crate::value::Value;
use crate::{Context, Result};
use values::{Loader, Saver};

const FIRST_LINE: &[u8; 20] = b"marlin checkpoint 1\n";
const START_OVER: &str = "remove the folder to start over, after restoring any input that the run has overwritten";
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// The run goes on for this many times as long as saving it took.
const WORK_PER_SAVE: u32 = 20;

/// Where a run is, apart from its matrices and other values that are not scalars.
#[derive(Debug, Serialize, Deserialize)]
pub struct Position {
    pub address: usize,
    pub words: Vec<u64>,
    pub random_calls: u64,
    pub elapsed: Duration,
}

pub struct Checkpoints {
    folder: PathBuf,
    /// Locked for as long as the run lasts.
    _lock: File,
    /// Of the compiled program and of the settings that its results depend on.
    fingerprint: u64,
    inputs: BTreeSet<Version>,
    /// Whether a folder or a glob, to which any new file may belong, has been read since the last save.
    has_listed: bool,
    due: Instant,
}

fn failure(error: io::Error) -> Fault {
    fault!("{error}")
}

fn damaged() -> Fault {
    fault!("it is damaged").help(START_OVER)
}

impl Checkpoints {
    pub fn open(folder: &Path, identity: &str) -> Result<Checkpoints> {
        let locked = || {
            std::fs::create_dir_all(folder).map_err(failure)?;
            let lock = File::create(folder.join("marlin.lock")).map_err(failure)?;
            lock.try_lock().map(|()| lock).map_err(|error| match error {
                std::fs::TryLockError::WouldBlock => fault!("another run is using it"),
                other => fault!("{other}"),
            })
        };
        let _lock =
            locked().map_err(|fault| fault.within(format!("cannot keep checkpoints in {}", folder.display())))?;
        let mut sum = flate2::Crc::new();
        sum.update(identity.as_bytes());
        let (fingerprint, due) =
            (u64::from(sum.sum()) << 32 | u64::from(sum.amount()), Instant::now() + SHORTEST_INTERVAL);
        Ok(Checkpoints { folder: folder.into(), _lock, fingerprint, inputs: BTreeSet::new(), has_listed: false, due })
    }

    fn file(&self) -> PathBuf {
        self.folder.join("marlin.state")
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    pub fn note_reading(&mut self, files: Vec<Version>, path: &Path) {
        self.has_listed |= !files.is_empty() && !path.is_file();
        self.inputs.extend(files);
    }

    /// Whether the run must be saved before it writes this file, since going back further would read the new one.
    pub fn must_precede_writing(&mut self, target: &Path) -> bool {
        let (target, known) = (target.canonicalize().unwrap_or_default(), self.inputs.len());
        self.inputs.retain(|input| !input.is_replaced_with(&target));
        self.has_listed || self.inputs.len() < known
    }

    pub fn save(&mut self, context: &Context, driver: &Driver, position: &Position, cells: &[Value]) -> Result<()> {
        let (started, path) = (Instant::now(), self.folder.join("marlin.draft"));
        let write = || {
            let (draft, file) =
                Draft::begin(context.cancel, || File::create(&path).map(|file| (path, file))).map_err(failure)?;
            let mut out = CrcWriter::new(BufWriter::new(file));
            out.write_all(FIRST_LINE).map_err(failure)?;
            let mut saver = Saver { context, driver, out: &mut out };
            saver.record(&(self.fingerprint, &self.inputs, position, cells.len()))?;
            cells.iter().try_for_each(|cell| saver.value(cell))?;
            let (sum, mut file) = (out.crc().sum(), out.into_inner());
            file.write_all(&sum.to_le_bytes())
                .and_then(|()| file.flush())
                .and_then(|()| file.get_ref().sync_all())
                .map_err(failure)?;
            draft
                .commit(|path| std::fs::rename(path, self.file()))
                .and_then(|()| File::open(&self.folder)?.sync_all())
                .map_err(failure)
        };
        write().map_err(|fault| fault.within(format!("cannot save a checkpoint in {}", self.folder.display())))?;
        (self.has_listed, self.due) =
            (false, Instant::now() + SHORTEST_INTERVAL.max(WORK_PER_SAVE * started.elapsed()));
        Ok(())
    }

    /// `None` if there is nothing to resume from.
    pub fn load(&mut self, context: &Context, driver: &Driver) -> Result<Option<(Position, Vec<Value>)>> {
        if !self.file().exists() {
            return Ok(None);
        }
        let place = format!("cannot resume from {}", self.folder.display());
        let mut read = || {
            let mut file = verified(&self.file())?;
            let mut loader = Loader { context, driver, input: &mut file };
            let (fingerprint, inputs, position, count): (u64, BTreeSet<Version>, Position, usize) = loader.record()?;
            if fingerprint != self.fingerprint {
                return Err(fault!(
                    "it was saved with another script, other params or options, in another folder, or by another version of Marlin"
                )
                .help(format!("run the same command again, or else {START_OVER}")));
            }
            if let Some(changed) = inputs.iter().find(|input| !input.is_current()) {
                return Err(fault!("{} has changed since the run read it", changed.path.display()).help(START_OVER));
            }
            self.inputs = inputs;
            Ok((position, (0..count).map(|_| loader.value()).collect::<Result<_>>()?))
        };
        read().map(Some).map_err(|fault| fault.within(place))
    }

    /// Removes only its own files, and the folder if that leaves it empty.
    pub fn clear(self) {
        for name in ["marlin.state", "marlin.draft", "marlin.lock"] {
            let _ = std::fs::remove_file(self.folder.join(name));
        }
        let _ = std::fs::remove_dir(&self.folder);
    }
}

/// The file after its first line, once its checksum has been found right.
fn verified(path: &Path) -> Result<BufReader<File>> {
    let (mut file, mut first_line, mut sum) =
        (BufReader::new(File::open(path).map_err(failure)?), [0; FIRST_LINE.len()], [0; 4]);
    let length = file.get_ref().metadata().map_err(failure)?.len().saturating_sub(sum.len() as u64);
    let mut body = CrcReader::new((&mut file).take(length));
    body.read_exact(&mut first_line).and_then(|()| io::copy(&mut body, &mut io::sink())).map_err(|_| damaged())?;
    let found = body.crc().sum();
    file.read_exact(&mut sum).map_err(|_| damaged())?;
    if found != u32::from_le_bytes(sum) {
        return Err(damaged());
    }
    if first_line != *FIRST_LINE {
        return Err(fault!("its format is that of a later version of Marlin"));
    }
    file.seek(io::SeekFrom::Start(FIRST_LINE.len() as u64)).map(|_| file).map_err(failure)
}
