//! The folder in which a run is saved. `docs/large.md` describes the format.

mod export;
mod format1;
mod values;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flate2::CrcWriter;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use crate::base::{Context, Draft, Result};
use crate::blocks::driver::Driver;
use crate::formats::parts::Version;
use crate::value::Value;
pub use export::export;
pub use format1::Position;
use format1::{FIRST_LINE, Input, Opening, Reader};
use values::{Loader, Saver};

const STATE: &str = "marlin.state";
const START_OVER: &str = "remove the folder to start over, after restoring any input that the run has overwritten";
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// The run goes on for this many times as long as saving it took.
const WORK_PER_SAVE: u32 = 20;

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

/// Values in the records of format 1, without the rest of a checkpoint.
pub fn to_bytes(context: &Context, driver: &Driver, values: &[Value]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut saver = Saver { context, driver, out: &mut bytes };
    values.iter().try_for_each(|value| saver.value(value)).map(|()| bytes)
}

pub fn from_bytes(context: &Context, driver: &Driver, bytes: Vec<u8>, count: usize) -> Result<Vec<Value>> {
    Loader { context, driver, reader: Reader::over(bytes) }.values(count)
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
        self.folder.join(STATE)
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

    pub fn save(&mut self, context: &Context, driver: &Driver, position: Position, cells: &[Value]) -> Result<()> {
        let (started, path) = (Instant::now(), self.folder.join("marlin.draft"));
        let write = || {
            let (draft, file) =
                Draft::begin(context.cancel, || File::create(&path).map(|file| (path, file))).map_err(failure)?;
            let mut out = CrcWriter::new(BufWriter::new(file));
            out.write_all(FIRST_LINE).map_err(failure)?;
            let mut saver = Saver { context, driver, out: &mut out };
            let input = |Version { path, real, length, modified }| Input { path, real, length, modified };
            let inputs = self.inputs.iter().cloned().map(input).collect();
            saver.record(&Opening { fingerprint: self.fingerprint, inputs, position, values: cells.len() })?;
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

    /// `None` if there is nothing to resume from. `fits` says whether the program can go on from what was found.
    pub fn load(
        &mut self,
        context: &Context,
        driver: &Driver,
        fits: impl Fn(&Position, &[Value]) -> bool,
    ) -> Result<Option<(Position, Vec<Value>)>> {
        if !self.file().exists() {
            return Ok(None);
        }
        let place = format!("cannot resume from {}", self.folder.display());
        let mut read = || {
            let (reader, Opening { fingerprint, inputs, position, values }) = Reader::open(&self.file())?;
            if fingerprint != self.fingerprint {
                return Err(fault!(
                    "it was saved with another script, other params or options, in another folder, or by another release of Marlin"
                )
                .help(format!(
                    "run the same command with the release that saved it; or get its values with `marlinc checkpoint export {} -o FOLDER`, and {START_OVER}",
                    self.folder.display()
                )));
            }
            let version = |Input { path, real, length, modified }| Version { path, real, length, modified };
            let inputs: BTreeSet<Version> = inputs.into_iter().map(version).collect();
            if let Some(changed) = inputs.iter().find(|input| !input.is_current()) {
                return Err(fault!("{} has changed since the run read it", changed.path.display()).help(START_OVER));
            }
            self.inputs = inputs;
            let cells = Loader { context, driver, reader }.values(values)?;
            if fits(&position, &cells) { Ok((position, cells)) } else { Err(damaged()) }
        };
        read().map(Some).map_err(|fault| fault.within(place))
    }

    /// Removes only its own files, and the folder if that leaves it empty.
    pub fn clear(self) {
        for name in [STATE, "marlin.draft", "marlin.lock"] {
            let _ = std::fs::remove_file(self.folder.join(name));
        }
        let _ = std::fs::remove_dir(&self.folder);
    }
}
