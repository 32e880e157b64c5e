//! How and where a program runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use marlin_algebra::Backend;
use marlin_compiler::edges::{EdgeOptions, Kind};
use marlin_compiler::effort::Rates;
use marlin_compiler::layout::{Cluster, Forced};
use marlin_compiler::plan::Options;

use crate::base::{Cancel, Progress, Screen};
use crate::blocks::{Engine, spill};
use crate::memory;

#[derive(Clone, Debug)]
pub struct Settings {
    pub threads: usize,
    pub seed: u64,
    pub optimize: bool,
    pub backend: Backend,
    pub gather_stats: bool,
    pub cancel: Arc<Cancel>,
    /// The most bytes for matrices. The default is most of what the machine or the container allows.
    pub memory: Option<usize>,
    /// Where the embedded engine spills.
    pub scratch: Option<PathBuf>,
    /// The folder in which the run is saved, and from which it resumes.
    pub checkpoint: Option<PathBuf>,
    /// Between two saves. The default keeps saving to a small share of the run.
    pub checkpoint_interval: Option<Duration>,
    pub rates: Rates,
    pub forced: Forced,
    pub push: Option<Kind>,
    pub hubs: Option<usize>,
    /// `None` for the embedded engine.
    pub engine: Option<Arc<dyn Engine>>,
    pub progress: Arc<Progress>,
    /// Gets the tables, charts and warnings of a notebook's cell.
    pub screen: Option<Arc<dyn Screen>>,
}

impl Default for Settings {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Settings {
            threads,
            seed: 0,
            optimize: true,
            backend: Backend::default(),
            gather_stats: false,
            cancel: Arc::default(),
            memory: None,
            scratch: None,
            checkpoint: None,
            checkpoint_interval: None,
            rates: Rates::USUAL,
            forced: Forced::default(),
            push: None,
            hubs: None,
            engine: None,
            progress: Arc::default(),
            screen: None,
        }
    }
}

impl Settings {
    pub fn cluster(&self) -> Cluster {
        let own = self.engine.as_ref().map(|engine| Cluster { forced: self.forced, ..engine.cluster() });
        let embedded = || {
            // Blocks cost time, so without a budget of the user's own they wait until nothing else could work.
            let budget = memory::budget_for(self.memory) as f64;
            let large =
                [budget / if self.memory.is_some() { 5.0 } else { 2.0 }, budget + spill::room(&self.spill_folder())];
            Cluster::embedded(self.threads, self.forced, budget, large)
        };
        let cluster = own.unwrap_or_else(embedded);
        // What the engine has measured may differ next time, which would change the bits of a run that resumes.
        let keeps_network = self.rates.network != Rates::USUAL.network || self.checkpoint.is_some();
        let network = if keeps_network { self.rates.network } else { cluster.rates.network };
        Cluster { rates: Rates { network, ..self.rates }, driver_cores: self.threads, ..cluster }
    }

    pub(crate) fn spill_folder(&self) -> PathBuf {
        spill::folder_for(self.scratch.as_deref())
    }

    pub fn options(&self) -> Options {
        let edges = EdgeOptions {
            forced: self.push,
            hubs: self.hubs,
            cache_bytes: *memory::CACHE_BYTES,
            is_resumable: self.checkpoint.is_some(),
        };
        Options { optimize: self.optimize, threads: self.threads, cluster: self.cluster(), edges }
    }
}
