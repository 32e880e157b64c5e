//! A register machine that runs a program's control flow and scalars, and hands its segments to the planner.

mod apart;
mod caller;
mod code;
mod collect;
mod compiled;
mod direct;
mod hot_loop;
mod independence;
mod interpret;
mod lower;
mod module;
mod push;
mod relayout;
mod resume;
mod rounds;
mod scalar;
mod segment;
mod settings;
mod sharing;
mod shortcuts;
mod state;
pub mod stats;
mod steps;
mod uniform;

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use marlin_compiler::ops::{Conduct, Op};
use marlin_compiler::plan::{Options, Work};
use marlin_compiler::program::{Operand, Program, SiteId, ValueId};
use marlin_compiler::types::Type;

use crate::apply;
use crate::base::{Cancel, Context, Progress, Screen, Shown, ticking};
use crate::blocks::driver::{Driver, Setup, Step};
use crate::blocks::embedded::Embedded;
use crate::blocks::spill::Spill;
use crate::checkpoint::Checkpoints;
use crate::formats;
use crate::kernels::random::Keys;
use crate::push::EdgeLoops;
use crate::value::Value;
use code::Code;
use stats::Stats;

pub use caller::Caller;
pub use module::{Module, Workspace};
pub use settings::Settings;
pub use state::{Bindings, Console, Outcome, State, Stop};

/// A build with checks compiles, shares and lays out even small loops, so that the tests' programs meet those paths.
const EAGER: bool = cfg!(debug_assertions);

type Flow<T> = Result<T, Stop>;

/// What only the main machine has. Those that run rounds of `stack` side by side have no effects.
struct World<'a> {
    /// The inputs, and in the end what is kept.
    values: Vec<Value>,
    outputs: Bindings,
    console: Console<'a>,
    started: Instant,
    screen: Option<&'a dyn Screen>,
}

struct Machine<'a> {
    program: &'a Program,
    code: &'a Code,
    context: Context<'a>,
    driver: &'a Driver,
    progress: &'a Progress,
    options: Options,
    /// Ints, Floats and Bools as bits, by value.
    words: Vec<u64>,
    /// All other values, by [`Code::cell_of`].
    cells: Vec<Value>,
    plans: segment::Plans,
    pieces: direct::Pieces,
    loops: Vec<hot_loop::Heat>,
    /// What compiled loops work in.
    frame: Vec<u64>,
    paces: Vec<sharing::Pace>,
    /// The loop of whose rounds it is running a part.
    sharing: Option<usize>,
    /// The pieces and frames of the machines that have helped it.
    helpers_memory: Vec<(direct::Pieces, Vec<u64>)>,
    edge_loops: EdgeLoops,
    keys: Keys,
    stats: Option<Stats>,
    world: Option<World<'a>>,
    checkpoints: Option<Checkpoints>,
    /// The column of a `stack` that is going to the nodes.
    column: Option<collect::Strips>,
    /// `None` on the runtime's own threads.
    caller: Option<Caller<'a>>,
}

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

#[inline]
fn store(program: &Program, code: &Code, words: &mut [u64], cells: &mut [Value], value: ValueId, content: Value) {
    match program.ty(value) {
        Type::Bool | Type::Int => words[value] = content.int() as u64,
        Type::Float => words[value] = content.float().to_bits(),
        _ => cells[code.cell_of[value]] = content,
    }
}

impl<'a> Machine<'a> {
    /// A machine with the same values, for one thread's share of independent rounds.
    fn fork(&self) -> Machine<'a> {
        Machine {
            context: Context { threads: 1, ..self.context },
            words: self.words.clone(),
            cells: self.cells.clone(),
            plans: segment::Plans::default(),
            pieces: direct::Pieces::default(),
            loops: self.loops.clone(),
            frame: Vec::new(),
            paces: self.paces.clone(),
            helpers_memory: Vec::new(),
            edge_loops: self.edge_loops.clone(),
            stats: None,
            world: None,
            checkpoints: None,
            column: None,
            caller: None,
            ..*self
        }
    }

    fn peek(&self, value: ValueId) -> Value {
        let word = self.words[value];
        match self.program.ty(value) {
            Type::Bool => Value::Bool(word != 0),
            Type::Int => Value::Int(word as i64),
            Type::Float => Value::Float(f64::from_bits(word)),
            _ => self.cells[self.code.cell_of[value]].clone(),
        }
    }

    /// At its last use, a value leaves its register, so that it may be changed in place or freed.
    fn load(&mut self, operand: Operand) -> Value {
        if operand.last && !self.program.ty(operand.value).is_scalar() {
            return std::mem::take(&mut self.cells[self.code.cell_of[operand.value]]);
        }
        self.peek(operand.value)
    }

    /// For work that takes no mask of bytes. The mask stays widened, since such work may come again and cost far less.
    #[inline]
    fn widen_truths(&mut self, value: ValueId, site: SiteId) -> Flow<()> {
        let widened = self.cells.get_mut(self.code.cell_of[value]).map_or(Ok(()), Value::widen_truths);
        widened.map_err(|fault| self.stop(fault, site))
    }

    fn store(&mut self, value: ValueId, content: Value) {
        store(self.program, self.code, &mut self.words, &mut self.cells, value, content);
    }

    #[cold]
    fn stop(&self, fault: Fault, site: SiteId) -> Stop {
        if self.context.cancel.is_set() {
            return Stop::Cancelled;
        }
        Stop::Failed(self.program.diagnose(fault, site, &[]).into())
    }

    #[inline]
    fn pass_on_warnings(&mut self, site: SiteId) {
        if let (true, Some(world)) = (self.driver.cluster.is_remote, &mut self.world) {
            for warning in self.driver.take_warnings() {
                (world.console.warn)(self.program.diagnose(warning, site, &[]));
            }
        }
    }

    /// Applies an operator that needs no plan, wherever its operands are.
    fn apply_anywhere(&mut self, op: &Op, args: &mut [Value], site: SiteId) -> Flow<Value> {
        if let (Op::Rows | Op::Cols, [matrix @ (Value::Renumbered(_) | Value::Truths(_) | Value::Unbuilt(_))]) =
            (op, &*args)
        {
            return Ok(Value::Int(matrix.shape().map_or(0, |shape| shape.size()[usize::from(*op == Op::Cols)]) as i64));
        }
        args.iter_mut().try_for_each(Value::make_plain).map_err(|fault| self.stop(fault, site))?;
        self.apart_if_needed(Some(op), args, site, |machine, args| machine.apply_to_plain(op, args, site))
    }

    fn apply_to_plain(&mut self, op: &Op, args: &mut [Value], site: SiteId) -> Flow<Value> {
        if *op != Op::Keep && self.driver.is_needed_for(Some(op)) {
            let step = Step { work: &Work::Apply(op.clone()), results: &[None], wants_rows: false, reuse: None };
            if let Some(mut results) =
                self.driver.run(&self.context, step, args).map_err(|fault| self.stop(fault, site))?
            {
                return Ok(results.swap_remove(0));
            }
        }
        self.apply(op, args, site)
    }

    /// Applies any operator, effects included.
    fn apply(&mut self, op: &Op, args: &mut [Value], site: SiteId) -> Flow<Value> {
        match (op, &mut self.world) {
            _ if op.is(Conduct::Visible) && self.context.check_cancelled().is_err() => Err(Stop::Cancelled),
            (Op::RandomKey, _) => {
                Ok(Value::Int(args.first().map_or_else(|| self.keys.next_key(), |seed| Keys::pinned(seed.int()))))
            }
            (Op::RandomPosition, _) => {
                self.keys.calls = args.first().map_or(self.keys.calls, |calls| calls.int() as u64);
                Ok(Value::Int(self.keys.calls as i64))
            }
            (Op::Keep, Some(world)) => {
                world.values = args.iter_mut().map(std::mem::take).collect();
                Ok(Value::Nothing)
            }
            (Op::Now, Some(world)) => Ok(Value::Float(world.started.elapsed().as_secs_f64())),
            (Op::Input(number), Some(world)) => {
                let input = std::mem::take(&mut world.values[*number]);
                self.driver.spread(&self.context, input).map_err(|fault| self.stop(fault, site))
            }
            (Op::Output(name), Some(world)) => {
                let output = std::mem::take(&mut args[0])
                    .for_the_caller()
                    .map(|output| world.outputs.push((name.clone(), output)));
                output.map(|()| Value::Nothing).map_err(|fault| self.stop(fault, site))
            }
            (Op::Warn, Some(world)) => {
                (world.console.warn)(self.program.diagnose(fault!("{}", args[0].text()), site, &[]));
                Ok(Value::Nothing)
            }
            (Op::Print, Some(World { screen: Some(screen), .. })) if args.len() > 1 => {
                screen.show(Shown::Table(args[0].text().into()));
                Ok(Value::Nothing)
            }
            (Op::Call(primitive), Some(World { screen: Some(screen), .. })) if primitive.name == "plot" => {
                let shown = formats::plot(&self.context, args, true).map(|chart| screen.show(chart));
                shown.map(|()| Value::Nothing).map_err(|fault| self.stop(fault, site))
            }
            (Op::Print, Some(world)) => {
                match world.console.printed.write_all([args[0].text(), "\n"].concat().as_bytes()) {
                    Ok(()) => Ok(Value::Nothing),
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Stop::OutputClosed),
                    Err(error) => Err(self.stop(fault!("cannot print: {error}"), site)),
                }
            }
            _ => apply::apply(&self.context, op, args).map_err(|fault| self.stop(fault, site)),
        }
    }
}
