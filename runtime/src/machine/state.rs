//! What a run starts from, and what it ends with.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use marlin_compiler::diagnostic::Diagnostic;

use super::stats::Stats;
use crate::blocks::driver::ReadFiles;
use crate::memory::Account;
use crate::value::Value;

pub type Bindings = Vec<(Arc<str>, Value)>;

/// A REPL passes it on from each input to the next.
#[derive(Clone, Debug)]
pub struct State {
    /// The program's inputs, by number.
    pub values: Vec<Value>,
    pub(crate) random_calls: u64,
    /// Whether any of the values may be in blocks.
    pub(crate) uses_blocks: bool,
    /// Where `now()` counts from.
    pub(crate) started: Instant,
    /// What the values count against. `None` before the first run.
    pub(crate) account: Option<Arc<Account>>,
    pub(crate) files: Arc<ReadFiles>,
}

impl State {
    pub fn new(values: Vec<Value>) -> State {
        State {
            values,
            random_calls: 0,
            uses_blocks: false,
            started: Instant::now(),
            account: None,
            files: Arc::default(),
        }
    }

    /// Goes on with a later state, whose budget gets back the memory that only this one held.
    pub fn replace_with(&mut self, later: State) {
        let earlier = std::mem::replace(self, later);
        if let Some(account) = &self.account {
            account.enter(|| drop(earlier));
            account.release_idle();
        }
    }
}

/// Where a run's messages go.
pub struct Console<'a> {
    pub printed: &'a mut (dyn Write + Send),
    pub warn: &'a (dyn Fn(Diagnostic) + Sync),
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
