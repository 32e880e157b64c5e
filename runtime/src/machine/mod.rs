//! A register machine that runs a program's control flow and scalars, and hands its segments to the planner.

mod apart;
mod caller;
mod code;
mod collect;
mod compiled;
mod direct;
mod effects;
mod hot_loop;
mod independence;
mod interpret;
mod lower;
mod module;
mod push;
mod relayout;
mod resume;
mod rounds;
mod run;
mod scalar;
mod segment;
mod settings;
mod sharing;
mod shortcuts;
mod state;
pub mod stats;
mod steps;
mod uniform;

use std::time::Instant;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::plan::Options;
use marlin_compiler::program::{Operand, Program, SiteId, ValueId};
use marlin_compiler::types::Type;

use crate::base::{Context, Progress, Screen};
use crate::blocks::driver::Driver;
use crate::checkpoint::Checkpoints;
use crate::kernels::random::Keys;
use crate::push::EdgeLoops;
use crate::value::Value;
use code::Code;
use stats::Stats;

pub use caller::Caller;
pub use module::{Module, Workspace};
pub use run::Run;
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
}
