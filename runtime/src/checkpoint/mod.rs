//! Saves a run in a folder, and finds it there again. `docs/checkpoints.md` describes the formats.

mod comparison;
mod export;
mod folder;
mod format1;
mod format2;
mod loading;
mod rebuild;
mod records;
mod saving;
mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::{Duration, Instant};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use marlin_compiler::program::{Fingerprint, ValueId};
use marlin_compiler::types::Type;

use crate::base::{Context, Result};
use crate::blocks::driver::Driver;
use crate::blocks::stored::{Checksum, START_OVER};
use crate::blocks::wire::is_stored_transposed;
use crate::formats::parts::Version;
use crate::formats::{self, io_fault};
use crate::storage;
use crate::value::Value;
pub use export::export;
use folder::Folder;
use format2::{Entry, Input, Manifest, Saved};
pub use format2::{Identity, Position};
use loading::Loader;
pub use records::{from_bytes, to_bytes};
use saving::{LARGE_BYTES, Saver, bytes_of, with_fields};
use schedule::Schedule;

/// A value of the running program, and what the script calls it.
pub struct Keyed {
    pub keys: Vec<String>,
    pub value: Value,
    pub ty: Type,
    /// Its number, if it is made once in a run. It then needs saving only once.
    pub once: Option<ValueId>,
}

/// A checkpoint that this run may go on from.
pub struct Found {
    manifest: Manifest,
    /// That rounding may differ, if it may.
    pub warning: Option<Fault>,
}

impl Found {
    pub fn position(&self) -> &Position {
        &self.manifest.position
    }
}

/// Whether a value lies in blocks, and whether it is stored by columns. A loop may change either.
type Storage = [bool; 2];

fn storage_of(value: &Value) -> Storage {
    [value.blocks().is_some(), matches!(value, Value::Matrix(matrix) if is_stored_transposed(matrix))]
}

pub struct Checkpoints {
    /// As the user wrote it.
    given: PathBuf,
    folder: Folder,
    identity: Identity,
    schedule: Schedule,
    inputs: BTreeSet<Version>,
    /// The folders, to which any new file may belong, that have been read since the last save.
    listed: BTreeSet<PathBuf>,
    files: BTreeMap<String, Checksum>,
    /// The large values of the last save that cannot have changed.
    unchanged: BTreeMap<ValueId, (Storage, Saved)>,
    lent: Vec<(Weak<()>, Vec<String>)>,
}

impl Checkpoints {
    pub fn open(given: &Path, identity: Identity, interval: Option<Duration>) -> Result<Checkpoints> {
        let folder = Folder::for_saving(given);
        let folder = folder.map_err(|fault| fault.within(format!("cannot keep checkpoints in {}", given.display())))?;
        let (schedule, (inputs, listed, files, unchanged, lent)) =
            (Schedule::new(interval, storage::is_remote(given)), Default::default());
        Ok(Checkpoints { given: given.into(), folder, identity, schedule, inputs, listed, files, unchanged, lent })
    }

    #[inline]
    pub fn is_due(&self, last_resort: bool) -> bool {
        self.schedule.is_due(last_resort)
    }

    pub fn note_reading(&mut self, path: &str) -> Result<()> {
        let files = formats::versions(path)?;
        if files.first().is_some_and(|first| first.path != Path::new(path)) {
            let root = Some(formats::root_of(path)).filter(|root| !root.as_os_str().is_empty());
            self.listed.extend(storage::real(root.unwrap_or(Path::new("."))));
        }
        self.inputs.extend(files);
        Ok(())
    }

    /// Whether the run must be saved before it writes this file, since going back further would read the new one.
    pub fn must_precede_writing(&mut self, target: &Path) -> bool {
        // It may not be there yet.
        let absolute = storage::absolute(target).unwrap_or_default();
        let (real, known) = (absolute.ancestors().find_map(|path| storage::real(path).ok()), self.inputs.len());
        let replaced = storage::real(target).unwrap_or_default();
        self.inputs.retain(|input| !input.is_replaced_with(&replaced));
        self.inputs.len() < known || real.is_some_and(|real| self.listed.iter().any(|folder| real.starts_with(folder)))
    }

    fn saved_before(&self, Keyed { value, once, .. }: &Keyed) -> Option<&Saved> {
        self.unchanged.get(&(*once)?).filter(|known| known.0 == storage_of(value)).map(|known| &known.1)
    }

    /// Unless it `must`, it waits if that would take too large a share of the run.
    pub fn save(
        &mut self,
        context: &Context,
        driver: &Driver,
        position: Position,
        values: &[Keyed],
        must: bool,
    ) -> Result<()> {
        let fresh = || values.iter().filter(|keyed| self.saved_before(keyed).is_none());
        let bytes = fresh().map(|keyed| bytes_of(&keyed.value)).sum();
        let again = fresh().filter(|keyed| keyed.once.is_none()).map(|keyed| bytes_of(&keyed.value)).sum();
        if must || self.schedule.affords(bytes) {
            let started = Instant::now();
            let written = self.write(context, driver, position, values);
            written.map_err(|fault| fault.within(format!("cannot save a checkpoint in {}", self.given.display())))?;
            self.schedule.restart(started.elapsed(), bytes, again);
        }
        Ok(())
    }

    fn write(&mut self, context: &Context, driver: &Driver, position: Position, values: &[Keyed]) -> Result<()> {
        let (run, mut files) = (storage::fresh_name(), self.files.clone());
        let folder = &self.folder.path;
        let mut saver = Saver { context, driver, folder, mark: run.clone(), count: 0, files: &mut files, shared: None };
        let entry = |keyed: &Keyed| {
            let saved = self.saved_before(keyed).cloned().map_or_else(|| saver.value(&keyed.value), Ok);
            saved.map(|value| Entry { keys: keyed.keys.clone(), value: with_fields(value, &keyed.ty) })
        };
        let entries = values.iter().map(entry).collect::<Result<Vec<_>>>()?;
        saver.flush()?;
        let mut used = Vec::new();
        entries.iter().for_each(|entry| entry.value.add_files_to(&mut used));
        let used: BTreeSet<&String> = used.into_iter().collect();
        files.retain(|name, _| used.contains(name));
        let input = |Version { path, length, modified, tag, .. }: Version| Input {
            path,
            bytes: length,
            modified: modified as u64,
            tag,
        };
        let inputs = self.inputs.iter().cloned().map(input).collect();
        let manifest = Manifest { run, identity: self.identity.clone(), position, inputs, files, values: entries };

        self.lent.retain(|(keeper, _)| keeper.strong_count() > 0);
        let lent: BTreeSet<&str> = self.lent.iter().flat_map(|lent| &lent.1).map(String::as_str).collect();
        context.check_cancelled()?;
        self.folder.commit(manifest.to_bytes()?, |name| manifest.files.contains_key(name) || lent.contains(name))?;
        self.remember(values.iter().zip(manifest.values.iter().map(|entry| &entry.value)));
        (self.files, self.listed) = (manifest.files, BTreeSet::new());
        Ok(())
    }

    fn remember<'a>(&mut self, values: impl Iterator<Item = (&'a Keyed, &'a Saved)>) {
        let large = values.filter(|(keyed, _)| keyed.once.is_some() && bytes_of(&keyed.value) >= LARGE_BYTES);
        let known = |(keyed, saved): (&Keyed, &Saved)| Some((keyed.once?, (storage_of(&keyed.value), saved.clone())));
        self.unchanged = large.filter_map(known).collect();
    }

    /// Words why the run cannot resume. The folder stays as it is.
    pub fn refusal(&self, fault: Fault) -> Fault {
        let folder = self.given.display();
        let advice = format!(
            "run what saved it, as it was; or get its values with `marlinc checkpoint export {folder} -o FOLDER`, and {START_OVER}"
        );
        fault.help(advice)
    }

    /// `None` if there is nothing to resume from.
    pub fn find(&mut self, statements: &[Fingerprint]) -> Result<Option<Found>> {
        let Some(bytes) = self.folder.manifest()? else { return Ok(None) };
        if bytes.starts_with(format1::FIRST_LINE) {
            return Err(
                self.refusal(fault!("it has format 1, which only the release of Marlin that saved it can resume"))
            );
        }
        let manifest = Manifest::from_bytes(&bytes)?;
        if let Some(conflict) = self.identity.conflict_with(&manifest.identity, statements) {
            return Err(self.refusal(conflict));
        }
        let version = |Input { path, bytes, modified, tag }: &Input| Version {
            path: path.clone(),
            real: storage::real(path).unwrap_or_default(),
            length: *bytes,
            modified: u128::from(*modified),
            tag: tag.clone(),
        };
        self.inputs = manifest.inputs.iter().map(version).collect();
        if let Some(changed) = Version::first_changed(&self.inputs).map_err(io_fault)? {
            return Err(fault!("{} has changed or gone since the run read it", changed.path.display()).help(START_OVER));
        }
        Ok(Some(Found { warning: self.identity.other_settings_than(&manifest.identity), manifest }))
    }

    /// Fills in each value, from any of its keys.
    pub fn load(&mut self, context: &Context, driver: &Driver, found: &Found, values: &mut [Keyed]) -> Result<()> {
        let (Manifest { files, values: entries, .. }, as_saved) = (&found.manifest, found.warning.is_none());
        let by_key: BTreeMap<_, _> =
            entries.iter().flat_map(|entry| entry.keys.iter().map(|key| (key, &entry.value))).collect();
        let saved = |Keyed { keys, .. }: &Keyed| {
            let lack = || self.refusal(fault!("it lacks `{}`, which this release of Marlin needs", keys[0]));
            keys.iter().find_map(|key| by_key.get(key).copied()).ok_or_else(lack)
        };
        let saved = values.iter().map(saved).collect::<Result<Vec<_>>>()?;
        let mut loader = Loader::new(context, driver, &self.folder.path, files, as_saved);
        for (keyed, saved) in values.iter_mut().zip(&saved) {
            keyed.value = loader.value(saved)?;
        }
        (self.lent, self.files) = (loader.lent, files.clone());
        self.remember(values.iter().zip(saved).filter(|_| as_saved));
        Ok(())
    }

    pub fn clear(self) {
        self.folder.clear();
    }
}
