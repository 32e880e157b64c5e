//! Starting a machine on a module, and taking what it leaves.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use marlin_compiler::plan::Options;

use super::stats::Stats;
use super::{Bindings, Caller, Console, Flow, Machine, Module, Settings, State, Stop, Workspace, World, sharing};
use crate::base::{Cancel, Context, Progress, ticking};
use crate::blocks::driver::{Driver, Setup};
use crate::blocks::embedded::Embedded;
use crate::blocks::spill::Spill;
use crate::kernels::random::Keys;

/// What one run has to itself, and what it shares with the others of its runtime.
pub struct Run<'a> {
    pub settings: &'a Settings,
    pub options: Options,
    pub cancel: &'a Arc<Cancel>,
    pub progress: &'a Arc<Progress>,
}

impl Run<'_> {
    pub fn context(&self) -> Context<'_> {
        Context { threads: self.settings.threads, backend: self.settings.backend, cancel: self.cancel }
    }

    pub fn driver(&self, state: &State) -> Driver {
        let (settings, cluster) = (self.settings, self.options.cluster);
        let embedded = || {
            Arc::new(Embedded { cluster, cancel: self.cancel.clone(), spill: Spill::new(settings.spill_folder()) }) as _
        };
        Driver::new(Setup {
            engine: settings.engine.clone().unwrap_or_else(embedded),
            cluster,
            progress: self.progress.clone(),
            gathers_stats: settings.gather_stats,
            files: state.files.clone(),
            has_blocks: state.uses_blocks,
        })
    }

    /// Without a caller, this thread must be one of the runtime's own. A run that fails loses its workspace.
    pub fn execute(
        &self,
        module: &Module,
        state: &mut State,
        console: Console,
        caller: Option<Caller>,
    ) -> Flow<(Bindings, Option<Stats>, Workspace)> {
        let (settings, driver) = (self.settings, self.driver(state));
        let started = settings.gather_stats.then(Instant::now);
        let Workspace { words, cells, plans, pieces, loops, edge_loops } = module.workspace(self.options.edges);
        // Borrowed anew, for as long as the driver lasts.
        let console = Console { printed: &mut *console.printed, warn: console.warn };
        let mut machine = Machine {
            program: &module.program,
            code: &module.code,
            context: self.context(),
            driver: &driver,
            progress: self.progress,
            options: self.options,
            words,
            cells,
            plans,
            pieces,
            paces: vec![sharing::Pace::default(); loops.len()],
            loops,
            frame: Vec::new(),
            sharing: None,
            helpers_memory: Vec::new(),
            edge_loops,
            keys: Keys::new(settings.seed),
            checkpoints: None,
            column: None,
            caller,
            stats: settings.gather_stats.then(Stats::default),
            world: Some(World {
                values: std::mem::take(&mut state.values),
                outputs: Vec::new(),
                console,
                started: state.started,
                screen: settings.screen.as_deref(),
            }),
        };
        machine.keys.calls = state.random_calls;
        let mut run = || match &settings.checkpoint {
            Some(folder) => machine.run_resumably(folder, settings),
            None if driver.is_needed_for(None) || settings.push.is_some() => {
                machine.on_pool(|machine| machine.interpret(0))
            }
            None => machine.interpret(0),
        };
        let Progress { is_watched, pulse, .. } = &**self.progress;
        // A checkpoint too needs compiled loops to come back now and then.
        is_watched.fetch_or(settings.checkpoint.is_some(), Ordering::Relaxed);
        let ended = if is_watched.load(Ordering::Relaxed) {
            ticking(|| pulse.store(true, Ordering::Relaxed), run)
        } else {
            run()
        };
        state.random_calls = machine.keys.calls;
        ended?;
        // The last step may not have looked.
        machine.context.check_cancelled().map_err(|_| Stop::Cancelled)?;

        let Machine { words, cells, plans, pieces, loops, edge_loops, stats, world, .. } = machine;
        let stats = stats.zip(started).map(|(stats, started)| stats.finished(started.elapsed()));
        let (outputs, values) = world.map(|world| (world.outputs, world.values)).unwrap_or_default();
        (state.values, state.uses_blocks) = (values, driver.is_needed_for(None));
        Ok((outputs, stats, Workspace { words, cells, plans, pieces, loops, edge_loops }))
    }
}
