//! A register machine that runs a program's control flow and scalars, and hands its segments to the planner.

mod apart;
mod code;
mod collect;
mod hot_loop;
mod interpret;
mod loop_code;
mod lower;
mod push;
mod resume;
mod segment;
mod steps;

use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use marlin_compiler::diagnostic::{Diagnostic, Fault};
use marlin_compiler::fault;
use marlin_compiler::ops::Op;
use marlin_compiler::plan::{Options, Work};
use marlin_compiler::program::{Operand, Program, SiteId, ValueId};
use marlin_compiler::types::Type;

use crate::blocks::driver::{Driver, Step};
use crate::checkpoint::Checkpoints;
use crate::graph::push::EdgeLoops;
use crate::kernels::random::Keys;
use crate::stats::Stats;
use crate::value::Value;
use crate::{Context, Outcome, Progress, Settings, State, Stop, apply, ticking};
use code::Code;

type Flow<T> = Result<T, Stop>;

/// What only the main machine has. Those that run rounds of `stack` side by side have no effects.
struct World<'a> {
    /// The inputs, and in the end what is kept.
    values: Vec<Value>,
    outputs: Vec<(Arc<str>, Value)>,
    printed: &'a mut (dyn Write + Send),
    warn: &'a (dyn Fn(Diagnostic) + Sync),
    started: Instant,
}

struct Machine<'a> {
    program: &'a Program,
    code: &'a Code<'a>,
    context: Context<'a>,
    driver: &'a Driver,
    progress: &'a Progress,
    options: Options,
    /// Ints, Floats and Bools as bits, by value.
    words: Vec<u64>,
    /// All other values, by [`Code::cell_of`].
    cells: Vec<Value>,
    plans: segment::Plans,
    loops: Vec<hot_loop::Heat>,
    edge_loops: EdgeLoops,
    keys: Keys,
    stats: Option<Stats>,
    world: Option<World<'a>>,
    checkpoints: Option<Checkpoints>,
    /// How many calls of `list` or `stack` are under way.
    collecting: usize,
}

pub fn run(
    program: &Program,
    settings: &Settings,
    State { values, random_calls, uses_blocks, started }: State,
    printed: &mut (dyn Write + Send),
    warn: &(dyn Fn(Diagnostic) + Sync),
) -> Flow<Outcome> {
    let (own_start, options) = (Instant::now(), settings.options());
    let (code, driver) = (lower::lower(program), Driver::new(settings, options.cluster, uses_blocks));
    let mut machine = Machine {
        program,
        code: &code,
        context: settings.context(),
        driver: &driver,
        progress: &settings.progress,
        options,
        words: vec![0; code.word_count],
        cells: vec![Value::Nothing; code.cell_count],
        plans: segment::Plans::default(),
        loops: code.loops.iter().map(|_| hot_loop::Heat::default()).collect(),
        edge_loops: EdgeLoops::new(options.edges),
        keys: Keys::new(settings.seed),
        checkpoints: None,
        collecting: 0,
        stats: settings.gather_stats.then(Stats::default),
        world: Some(World { values, outputs: Vec::new(), printed, warn, started }),
    };
    for value in 0..program.values.len() {
        if let Some(constant) = program.constant(value) {
            machine.store(value, constant.into());
        }
    }
    machine.keys.calls = random_calls;
    let mut run = || match &settings.checkpoint {
        Some(folder) => machine.run_resumably(folder, settings),
        None => machine.interpret(0),
    };
    let Progress { is_watched, pulse, .. } = &*settings.progress;
    // A checkpoint too needs compiled loops to come back now and then.
    is_watched.fetch_or(settings.checkpoint.is_some(), Ordering::Relaxed);
    if is_watched.load(Ordering::Relaxed) { ticking(|| pulse.store(true, Ordering::Relaxed), run) } else { run() }?;
    let stats = machine.stats.map(|stats| Stats::finished(stats, own_start.elapsed()));
    let (outputs, values) = machine.world.map(|world| (world.outputs, world.values)).unwrap_or_default();
    let state = State { values, random_calls: machine.keys.calls, uses_blocks: driver.is_needed_for(None), started };
    Ok(Outcome { state, outputs, stats })
}

impl<'a> Machine<'a> {
    /// A machine with the same values, for one thread's share of independent rounds.
    fn fork(&self) -> Machine<'a> {
        Machine {
            context: Context { threads: 1, ..self.context },
            words: self.words.clone(),
            cells: self.cells.clone(),
            plans: segment::Plans::default(),
            loops: self.loops.clone(),
            edge_loops: self.edge_loops.clone(),
            stats: None,
            world: None,
            checkpoints: None,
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

    fn store(&mut self, value: ValueId, content: Value) {
        match self.program.ty(value) {
            Type::Bool | Type::Int => self.words[value] = content.int() as u64,
            Type::Float => self.words[value] = content.float().to_bits(),
            _ => self.cells[self.code.cell_of[value]] = content,
        }
    }

    #[cold]
    fn stop(&self, fault: Fault, site: SiteId) -> Stop {
        if self.context.cancel.load(Ordering::Relaxed) {
            return Stop::Cancelled;
        }
        Stop::Failed(self.program.diagnose(fault, site, &[]).into())
    }

    /// Applies an operator that needs no plan, wherever its operands are.
    fn apply_anywhere(&mut self, op: &Op, args: &mut [Value], site: SiteId) -> Flow<Value> {
        if let (Op::Rows | Op::Cols, [Value::Renumbered(vector)]) = (op, &*args) {
            return Ok(Value::Int(vector.dense.shape().size()[usize::from(*op == Op::Cols)] as i64));
        }
        args.iter_mut().try_for_each(Value::restore_order).map_err(|fault| self.stop(fault, site))?;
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
            _ if op.is_visible() && self.context.check_cancelled().is_err() => Err(Stop::Cancelled),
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
                (world.warn)(self.program.diagnose(fault!("{}", args[0].text()), site, &[]));
                Ok(Value::Nothing)
            }
            (Op::Print, Some(world)) => match world.printed.write_all([args[0].text(), "\n"].concat().as_bytes()) {
                Ok(()) => Ok(Value::Nothing),
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Stop::OutputClosed),
                Err(error) => Err(self.stop(fault!("cannot print: {error}"), site)),
            },
            _ => apply::apply(&self.context, op, args).map_err(|fault| self.stop(fault, site)),
        }
    }
}
