//! Runs a compiled program on this machine's cores, or through an engine on others. Knows nothing of syntax or the command line.

mod apply;
pub mod blocks;
mod cells;
mod formats;
mod graph;
mod kernels;
mod linalg;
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
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub use formats::{probe, probe_header};
pub use marlin_algebra::Backend;
use marlin_compiler::blocks::{Cluster, Forced};
use marlin_compiler::diagnostic::{Diagnostic, Fault};
use marlin_compiler::edges::{EdgeOptions, Kind};
use marlin_compiler::fault;
use marlin_compiler::plan::Options;
use marlin_compiler::program::Program;

use blocks::Engine;
pub use progress::Progress;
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
    pub forced: Forced,
    pub push: Option<Kind>,
    pub hubs: Option<usize>,
    /// `None` for the embedded engine.
    pub engine: Option<Arc<dyn Engine>>,
    pub progress: Arc<Progress>,
}

impl Settings {
    pub fn cluster(&self) -> Cluster {
        let own = self.engine.as_ref().map(|engine| Cluster { forced: self.forced, ..engine.cluster() });
        own.unwrap_or_else(|| Cluster::embedded(self.threads, self.forced))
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

/// Runs a program, and sends what it prints to `printed`.
pub fn run(
    program: &Program,
    settings: &Settings,
    state: State,
    printed: &mut (dyn Write + Send),
    warn: &(dyn Fn(Diagnostic) + Sync),
) -> std::result::Result<Outcome, Stop> {
    blocks::driver::require_scratch(program, settings).map_err(Stop::Failed)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(settings.threads).stack_size(STACK_BYTES).build();
    let pool = pool.map_err(|error| {
        Stop::Failed(program.diagnose(fault!("cannot start {} threads: {error}", settings.threads), 0, &[]).into())
    })?;
    memory::set_budget(settings.memory);
    let outcome = pool.install(|| machine::run(program, settings, state, printed, warn));
    settings.progress.reset();
    memory::release_idle();
    // The last step may not have looked.
    if settings.cancel.load(Ordering::Relaxed) { Err(Stop::Cancelled) } else { outcome }
}
