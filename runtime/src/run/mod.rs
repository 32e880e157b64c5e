//! A runtime: settings, and threads that last from one run to the next.

mod probe;
mod refusals;
mod top_level;

use std::path::Path;
use std::sync::Arc;

use marlin_compiler::plan::Options;

use crate::base::Result;
use crate::checkpoint;
use crate::machine::{Console, Module, Outcome, Run, Settings, State, Stop};
use crate::matrix::Matrix;
use crate::memory::Account;
use crate::threads::Threads;
use crate::value::Value;
pub use probe::facts_in_header;
pub use top_level::TopLevel;

pub struct Runtime {
    settings: Settings,
    options: Options,
    threads: Threads,
}

impl Runtime {
    /// No thread starts until there is work for it.
    pub fn new(mut settings: Settings) -> Runtime {
        settings.scratch = Some(settings.spill_folder());
        Runtime { options: settings.options(), threads: Threads::new(settings.threads), settings }
    }

    pub fn options(&self) -> Options {
        self.options
    }

    /// For whoever may be stopped and watched as the settings say.
    fn own_run(&self) -> Run<'_> {
        let Settings { cancel, progress, .. } = &self.settings;
        Run { settings: &self.settings, options: self.options, cancel, progress }
    }

    /// Runs work on the runtime's threads, and counts its memory against the account.
    pub fn on_threads<T: Send>(&self, account: &Arc<Account>, work: impl FnOnce() -> T + Send) -> Result<T> {
        self.threads.run(account, || {}, work)
    }

    /// A state with its own copies of the inputs, which count against its budget.
    pub fn owning(&self, inputs: Vec<Value>) -> Result<State> {
        let own = |input: &Value| match input {
            Value::Matrix(Matrix::Dense(dense)) => dense.copied().map(Value::from),
            Value::Matrix(Matrix::Sparse(sparse)) => sparse.copied().map(Value::from),
            other => Ok(other.clone()),
        };
        let account = Account::new(self.settings.memory);
        let values = self.on_threads(&account, || inputs.iter().map(own).collect::<Result<_>>())??;
        Ok(State { account: Some(account), ..State::new(values) })
    }

    /// Runs a program once, and keeps none of its plans and idle buffers.
    pub fn run(&self, module: &Module, mut state: State, console: Console) -> std::result::Result<Outcome, Stop> {
        self.admit(&module.program).map_err(Stop::Failed)?;
        let account = state.account.get_or_insert_with(|| Account::new(self.settings.memory)).clone();
        let run = move || {
            let (outputs, stats, _) = self.own_run().execute(module, &mut state, console, None)?;
            Ok(Outcome { state, outputs, stats })
        };
        let outcome = self.on_threads(&account, run);
        account.release_idle();
        outcome.map_err(|fault| Stop::Failed(module.program.diagnose(fault, 0, &[]).into()))?
    }

    /// Writes each value of a checkpoint to a file, and gives a line for each.
    pub fn export_checkpoint(&self, checkpoint: &Path, folder: &Path) -> Result<String> {
        let export = || {
            let run = self.own_run();
            checkpoint::export(&run.context(), &run.driver(&State::new(Vec::new())), checkpoint, folder)
        };
        self.on_threads(&Account::new(self.settings.memory), export)?
    }
}
