//! `read` on the nodes: each reads its own parts of the files.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use marlin_compiler::blocks::{Call, Kernel, Merge, Operand, Schedule, Target};
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::layout::{LARGE_BYTES, Window, even_cuts};
use marlin_compiler::ops::Kind;

use super::dispatch::Dispatch;
use super::execute::Instead;
use crate::base::{PerProcess, Result, parallel};
use crate::blocks::worker::Work;
use crate::formats::parts::{Division, Part, Reading, Version};
use crate::formats::{self, Listing};
use crate::memory;
use crate::primitives::Entry;
use crate::storage::{self, Temporary};
use crate::tiles::Tile;
use crate::value::Value;

/// A file that tasks have read, and may read again.
struct Source {
    version: Version,
    /// A second name for its contents, once the script has replaced it.
    spare: Mutex<Option<Temporary>>,
}

/// The files that tasks may read again. They outlast a run, as the blocks that a REPL holds do.
#[derive(Debug, Default)]
pub struct ReadFiles(PerProcess<BTreeMap<Version, Weak<Source>>>);

impl Dispatch<'_> {
    pub fn read(&mut self, whole: &Entry, args: &mut [Value]) -> Result<Value> {
        let is_libsvm = matches!(whole.primitive.result, Kind::Tuple(_));
        let is_worthwhile = |reading: &Reading| self.cluster.spreads(reading.most_bytes.min(self.cluster.large[1]));
        let listing = Listing::if_there(args[0].text())?;
        if let Some(listing) = &listing
            && let Ok(Some(reading)) = Reading::of(is_libsvm, args, listing, self.cluster.is_remote)
            && is_worthwhile(&reading)
        {
            match listing.unless_changed(self.read_on_nodes(&reading, if is_libsvm { 2 } else { 1 })) {
                // No node may see the files. If that was not the cause, the driver finds it too.
                Err(_) if self.cluster.is_remote && reading.most_bytes <= memory::budget() as f64 => {
                    self.context.check_cancelled()?;
                    self.abandon();
                }
                outcome => return outcome,
            }
        }
        let value = match listing.filter(|_| !is_libsvm) {
            Some(listing) => formats::read_listed(&listing, args)?.into(),
            None => whole.run(self.context, args)?,
        };
        if self.cluster.is_active() { self.placed(value) } else { Ok(value) }
    }

    fn read_on_nodes(&mut self, reading: &Reading, outputs: usize) -> Result<Value> {
        let attempt = self.read_in_parts(reading.clone()).or_else(|_| {
            self.context.check_cancelled()?;
            self.abandon();
            let mut careful = reading.clone();
            careful.minds_quotes = true;
            self.read_in_parts(careful)
        });
        let value = match attempt {
            Ok(Some(value)) => value,
            Err(fault) if reading.most_bytes > memory::budget() as f64 => return Err(fault),
            // Where the parts fail or disagree, the whole decides, and has the line numbers for a message.
            _ => {
                self.context.check_cancelled()?;
                self.abandon();
                let mut values = self.read_parts(reading, &[Part::files(0..reading.files.len())], outputs)?;
                if outputs == 1 { values.swap_remove(0) } else { Value::Tuple(values.into()) }
            }
        };
        self.placed(value)
    }

    /// Puts what has been read where its size says, and evens out blocks that are too few or too large.
    pub fn placed(&mut self, value: Value) -> Result<Value> {
        if let Value::Tuple(items) = &value {
            return Ok(Value::Tuple(items.iter().map(|item| self.placed(item.clone())).collect::<Result<_>>()?));
        }
        let Some(blocks) = value.blocks() else { return self.spread(value) };
        if !self.cluster.spreads(blocks.shape.bytes()) {
            return Ok(self.gather(&value)?.into());
        }
        let natural = self.cluster.natural(&blocks.shape);
        let largest = blocks.grid.tiles.iter().map(|tile| tile.block.shape().bytes()).fold(0.0, f64::max);
        let is_even =
            largest <= 1.5 * blocks.shape.bytes() / self.cluster.nodes as f64 && largest <= self.cluster.task_bytes();
        if is_even || natural == blocks.layout { Ok(value) } else { self.laid_out(&value, natural) }
    }

    /// `None` if the files cannot be divided, or their parts do not fit together.
    fn read_in_parts(&mut self, mut reading: Reading) -> Result<Option<Value>> {
        let value = match reading.divide(self.cluster)? {
            Division::Whole => return Ok(None),
            Division::Windows(shape) => {
                let target = Target::kept(shape, self.cluster.natural(&shape));
                let schedule = Schedule::for_each_tile(Kernel::Copy, target, |_| operands(&Part::WINDOW));
                self.run_reading(&reading, &schedule)?.swap_remove(0)
            }
            Division::Entries(shape, parts) => {
                let layout = self.cluster.natural(&shape);
                let target = Target { merge: Some(Merge::Add), ..Target::kept(shape, layout) };
                let whole = Window::whole(shape.size());
                let call = |(part, node)| Call {
                    node,
                    region: whole.clone(),
                    operands: operands(part),
                    targets: vec![whole.clone()],
                };
                let calls = parts.iter().zip((0..self.cluster.nodes).cycle()).map(call).collect();
                self.run_reading(&reading, &Schedule { kernel: Kernel::Copy, calls, results: vec![target] })?
                    .swap_remove(0)
            }
            Division::Rows(parts) => {
                if reading.lacks_levels() {
                    self.read_parts(&reading, &parts, 0)?;
                    reading.take_levels(&std::mem::take(&mut self.findings));
                }
                self.read_parts(&reading, &parts, 1)?.swap_remove(0)
            }
        };
        Ok(reading.is_consistent(&std::mem::take(&mut self.findings)).then_some(value))
    }

    /// Each part gives rows of each output, and nobody knows how many before it has.
    fn read_parts(&mut self, reading: &Reading, parts: &[Part], outputs: usize) -> Result<Vec<Value>> {
        let cols = (reading.most_bytes.min(LARGE_BYTES * parts.len() as f64) / 8.0 / parts.len() as f64) as usize + 1;
        let stand_in = Shape { rows: parts.len(), cols, element: Element::F64, sparse: false, density: 1.0 };
        let layout = self.cluster.dealt_at([even_cuts(0..parts.len(), parts.len()), vec![0, cols]]);
        let call = |((region, &node), part): ((Window, &usize), &Part)| Call {
            node,
            operands: operands(part),
            targets: vec![region.clone(); outputs],
            region,
        };
        let calls = layout.iter().zip(parts).map(call).collect();
        let target = Target::kept(stand_in, layout);
        self.run_reading(reading, &Schedule { kernel: Kernel::Copy, calls, results: vec![target; outputs] })
    }

    /// While this lasts, the files' contents can be read again.
    pub fn keeper_of(&self, files: &[Version]) -> Arc<dyn Any + Send + Sync> {
        let mut known = self.driver.files.0.lock();
        known.retain(|_, source| source.strong_count() > 0);
        let source = |version: &Version| {
            let own = known
                .get(version)
                .and_then(Weak::upgrade)
                .unwrap_or_else(|| Source { version: version.clone(), spare: Mutex::default() }.into());
            known.insert(version.clone(), Arc::downgrade(&own));
            own
        };
        Arc::new(files.iter().map(source).collect::<Vec<Arc<Source>>>())
    }

    fn run_reading(&mut self, reading: &Reading, schedule: &Schedule) -> Result<Vec<Value>> {
        let keeps = vec![self.keeper_of(&reading.files)];
        let mut tiles =
            self.run_for_tiles(schedule, Some(Instead { work: Work::Read(reading.clone()), keeps }), &[], None)?;
        // A part without rows may not know the width.
        let has_rows = |tile: &Option<Tile>| tile.as_ref().is_some_and(|tile| tile.size()[0] > 0);
        tiles.iter_mut().filter(|tiles| tiles.iter().any(has_rows)).for_each(|tiles| tiles.retain(has_rows));
        self.results(schedule, tiles)
    }

    /// Before the script replaces a file or a folder, keeps what a task that runs again would need of it.
    pub fn spare_sources(&self, target: &Path) {
        let Ok(target) = storage::real(target) else { return };
        let sources = self.driver.files.0.lock().values().filter_map(Weak::upgrade).collect();
        parallel::for_each(sources, |source: Arc<Source>| {
            let mut spare = source.spare.lock().unwrap_or_else(PoisonError::into_inner);
            if spare.is_none() {
                *spare = source.version.spare_from(&target);
            }
        });
    }
}

fn operands(part: &Part) -> Vec<Operand> {
    part.0.map(Operand::Int).into()
}
