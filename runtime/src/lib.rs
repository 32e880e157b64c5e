//! Runs a compiled program on this machine's cores, or through an engine on others. Knows nothing of syntax or the command line.

mod apply;
pub mod blocks;
mod cells;
mod checkpoint;
pub mod draft;
mod formats;
mod graph;
mod kernels;
mod linalg;
mod list;
mod machine;
pub mod matrix;
pub mod memory;
mod native;
mod parallel;
mod progress;
mod simd;
mod sparse;
mod stage;
pub mod stats;
pub mod value;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub use checkpoint::export as export_checkpoint;
pub use formats::{probe, probe_header};
pub use marlin_algebra::Backend;
use marlin_compiler::blocks::{Cluster, Forced};
use marlin_compiler::diagnostic::{Diagnostic, Fault};
use marlin_compiler::edges::{EdgeOptions, Kind};
use marlin_compiler::explain::largest_gather;
use marlin_compiler::ops::cost::Rates;
use marlin_compiler::plan::Options;
use marlin_compiler::program::Program;
use marlin_compiler::{fault, units};

use blocks::Engine;
pub use progress::{Progress, ticking};
use stats::Stats;
use value::Value;

pub type Result<T> = std::result::Result<T, Fault>;

pub type Bindings = Vec<(Arc<str>, Value)>;

/// Planning recurses over expressions. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    pub threads: usize,
    pub seed: u64,
    pub optimize: bool,
    pub backend: Backend,
    pub gather_stats: bool,
    /// Setting this, from any thread, stops the run soon.
    pub cancel: Arc<AtomicBool>,
    /// The most bytes for matrices. The default is most of what the machine or the container allows.
    pub memory: Option<usize>,
    /// Where the embedded engine spills.
    pub scratch: Option<PathBuf>,
    /// The folder in which the run is saved, and from which it resumes.
    pub checkpoint: Option<PathBuf>,
    pub rates: Rates,
    pub forced: Forced,
    pub push: Option<Kind>,
    pub hubs: Option<usize>,
    /// `None` for the embedded engine.
    pub engine: Option<Arc<dyn Engine>>,
    pub progress: Arc<Progress>,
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
            rates: Rates::USUAL,
            forced: Forced::default(),
            push: None,
            hubs: None,
            engine: None,
            progress: Arc::default(),
        }
    }
}

impl Settings {
    pub fn cluster(&self) -> Cluster {
        let own = self.engine.as_ref().map(|engine| Cluster { forced: self.forced, ..engine.cluster() });
        let embedded = || {
            // Blocks cost time, so without a budget of the user's own they wait until nothing else could work.
            let budget = memory::budget_for(self.memory) as f64;
            let large = [
                budget / if self.memory.is_some() { 5.0 } else { 2.0 },
                budget + blocks::spill::room(&self.spill_folder()),
            ];
            Cluster::embedded(self.threads, self.forced, budget, large)
        };
        Cluster { rates: self.rates, driver_cores: self.threads, ..own.unwrap_or_else(embedded) }
    }

    fn spill_folder(&self) -> PathBuf {
        self.scratch.clone().unwrap_or_else(std::env::temp_dir)
    }

    fn context(&self) -> Context<'_> {
        Context { threads: self.threads, backend: self.backend, cancel: &self.cancel }
    }

    /// Runs work on threads of its own, which end with it.
    pub fn on_threads<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).stack_size(STACK_BYTES).build();
        Ok(pool.map_err(|error| fault!("cannot start {} threads: {error}", self.threads))?.install(work))
    }

    pub fn options(&self) -> Options {
        let edges = EdgeOptions { forced: self.push, hubs: self.hubs, cache_bytes: *memory::CACHE_BYTES };
        Options { optimize: self.optimize, threads: self.threads, cluster: self.cluster(), edges }
    }
}

/// What a run starts from. A REPL passes it on from each input to the next.
#[derive(Clone, Debug)]
pub struct State {
    /// The program's inputs, by number.
    pub values: Vec<Value>,
    random_calls: u64,
    /// Whether any of the values may be in blocks.
    uses_blocks: bool,
    /// Where `now()` counts from.
    started: Instant,
}

impl State {
    pub fn new(inputs: Vec<Value>) -> State {
        State { values: inputs, random_calls: 0, uses_blocks: false, started: Instant::now() }
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// With the values that the program was compiled to keep.
    pub state: State,
    /// The outputs that the program was compiled to hand over.
    pub outputs: Bindings,
    pub stats: Option<Stats>,
}

/// Why a run ended early.
#[derive(Debug)]
pub enum Stop {
    Failed(Box<Diagnostic>),
    Cancelled,
    /// Whoever was reading the printed output has gone.
    OutputClosed,
}

/// What kernels need to know of a run.
#[derive(Clone, Copy)]
struct Context<'a> {
    threads: usize,
    backend: Backend,
    cancel: &'a AtomicBool,
}

impl Context<'_> {
    #[inline]
    fn check_cancelled(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(fault!("the run was cancelled")) } else { Ok(()) }
    }
}

/// Refuses at the start what a budget of the user's own would stop later.
fn require_room(program: &Program, settings: &Settings) -> std::result::Result<(), Box<Diagnostic>> {
    let Some(budget) = settings.memory.map(|bytes| memory::budget_for(Some(bytes)) as f64) else { return Ok(()) };
    let Some((bytes, site)) =
        largest_gather(program, settings.options(), &probe_header).filter(|gather| gather.0 > budget)
    else {
        return Ok(());
    };
    let fault = fault!(
        "this has no block form, so it needs {} of memory, but the budget is {}",
        units::bytes(bytes),
        units::bytes(budget)
    );
    Err(program.diagnose(fault.help("raise `--memory`, or work on parts of the matrix"), site, &[]).into())
}

/// Runs a program, and sends what it prints to `printed`.
pub fn run(
    program: &Program,
    settings: &Settings,
    state: State,
    printed: &mut (dyn Write + Send),
    warn: &(dyn Fn(Diagnostic) + Sync),
) -> std::result::Result<Outcome, Stop> {
    blocks::driver::require_scratch(program, settings).map_err(Stop::Failed)?;
    require_room(program, settings).map_err(Stop::Failed)?;
    memory::set_budget(settings.memory);
    let outcome = settings.on_threads(|| machine::run(program, settings, state, printed, warn));
    let outcome = outcome.map_err(|fault| Stop::Failed(program.diagnose(fault, 0, &[]).into()))?;
    settings.progress.reset();
    memory::release_idle();
    // The last step may not have looked.
    if settings.cancel.load(Ordering::Relaxed) { Err(Stop::Cancelled) } else { outcome }
}
