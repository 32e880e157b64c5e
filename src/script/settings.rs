//! How and where a script runs.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use marlin_compiler::effort::Rates;
use marlin_compiler::fault;
use marlin_compiler::layout::{Cluster, Strategy};
use marlin_runtime::blocks::Engine;
use marlin_runtime::{Backend, Cancel, Progress};

use super::Script;
use crate::{Error, ErrorKind, PushKind};

/// A product has the cube of this many calls.
const MOST_SPLIT: usize = 50;
/// More threads than this only exhaust the system.
pub const MOST_THREADS: usize = 4096;
pub const MOST_NODES: usize = 10_000;

/// A cluster that [`Script::explain`] plans for, although it is not there.
#[derive(Clone, Copy, Debug)]
pub struct Machines {
    pub nodes: NonZeroUsize,
    /// Of each node. The default is the script's number of threads.
    pub cores: Option<NonZeroUsize>,
    /// In bytes a second. The default is 10 Gbit/s.
    pub network: Option<f64>,
}

impl Script {
    pub(super) fn check_settings(&self) -> Result<(), Error> {
        let nodes = self.machines.map_or(1, |machines| machines.nodes.get());
        if self.settings.threads > MOST_THREADS || nodes > MOST_NODES {
            return Err(Error::plain(
                ErrorKind::Usage,
                fault!("there can be up to {MOST_THREADS} threads and {MOST_NODES} nodes"),
            ));
        }
        Ok(())
    }

    /// The default is the number of cores that this process may use.
    pub fn threads(mut self, threads: NonZeroUsize) -> Script {
        self.settings.threads = threads.get();
        self
    }

    pub fn seed(mut self, seed: u64) -> Script {
        self.settings.seed = seed;
        self
    }

    /// With `false`, nothing is rewritten or fused.
    pub fn optimize(mut self, optimize: bool) -> Script {
        self.settings.optimize = optimize;
        self
    }

    pub fn backend(mut self, backend: Backend) -> Script {
        self.settings.backend = backend;
        self
    }

    pub fn stats(mut self, gather: bool) -> Script {
        self.settings.gather_stats = gather;
        self
    }

    /// The most bytes that matrices may hold on one machine. Each run, and each call of a model, has a budget of its own.
    pub fn memory(mut self, bytes: u64) -> Script {
        self.settings.memory = Some(usize::try_from(bytes).unwrap_or(usize::MAX));
        self
    }

    /// Where matrices that do not fit in memory are spilled. The default is the system's temporary folder.
    pub fn scratch(mut self, folder: impl Into<PathBuf>) -> Script {
        self.settings.scratch = Some(folder.into());
        self
    }

    /// Drops any calibration, since a new one would change the plans, and so the bits, of a run that resumes.
    pub(crate) fn checkpoint(mut self, folder: PathBuf, interval: Option<std::time::Duration>) -> Script {
        self.settings.checkpoint_interval = interval;
        (self.settings.checkpoint, self.settings.rates) = (Some(folder), Rates::USUAL);
        self
    }

    pub(crate) fn rates(mut self, rates: Rates) -> Script {
        self.settings.rates = rates;
        self
    }

    pub(crate) fn cluster(&self) -> Cluster {
        self.settings.cluster()
    }

    /// Cuts every matrix, however small, into up to this many blocks a side.
    pub fn split(mut self, blocks: NonZeroUsize) -> Script {
        self.settings.forced.split = Some(blocks.get().min(MOST_SPLIT));
        self
    }

    /// Forces one strategy on every product.
    pub fn multiply(mut self, strategy: Strategy) -> Script {
        self.settings.forced.multiply = Some(strategy);
        self
    }

    /// Forces one kind of loop on every `push`.
    pub fn push(mut self, kind: PushKind) -> Script {
        self.settings.push = Some(kind);
        self
    }

    /// How many vertices each thread of an edge loop has its own copy of.
    pub fn hubs(mut self, hubs: usize) -> Script {
        self.settings.hubs = Some(hubs);
        self
    }

    pub fn planned_for(self, machines: Machines) -> Script {
        Script { machines: Some(machines), ..self }
    }

    #[doc(hidden)]
    pub fn engine(mut self, engine: Arc<dyn Engine>) -> Script {
        self.settings.engine = Some(engine);
        self
    }

    #[doc(hidden)]
    pub fn watched_by(mut self, progress: Arc<Progress>) -> Script {
        self.settings.progress = progress;
        self
    }

    /// Setting the flag, from any thread, stops a run at its next loop round or strip of rows.
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Script {
        self.cancelled_by(Cancel::on(flag).into())
    }

    #[doc(hidden)]
    pub fn cancelled_by(mut self, cancel: Arc<Cancel>) -> Script {
        self.settings.cancel = cancel;
        self
    }
}
