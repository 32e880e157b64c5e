//! The values that a script's top level has left, and calls on top of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Runtime;
use crate::base::Result;
use crate::checkpoint;
use crate::machine::{Caller, Console, Module, Run, State, Stop};
use crate::memory::Account;
use crate::value::Value;

/// Stands in for the position of the random stream while a call has it.
const TAKEN: u64 = u64::MAX;
/// The length of each side stream.
const SIDE_STREAM: u64 = 1 << 32;

pub struct TopLevel {
    state: State,
    account: Arc<Account>,
    random_calls: AtomicU64,
    /// How many calls have found the stream taken. Each has drawn from a stretch of its own, far along it.
    side_streams: AtomicU64,
}

/// Gives the stream back when it is dropped, however the call ends.
struct Stream<'a> {
    home: Option<&'a AtomicU64>,
    position: u64,
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        self.home.inspect(|home| home.store(self.position, Ordering::Relaxed));
    }
}

impl TopLevel {
    pub fn new(state: State) -> TopLevel {
        let account = state.account.clone().unwrap_or_else(|| Account::new(None));
        TopLevel { random_calls: state.random_calls.into(), side_streams: 0.into(), account, state }
    }

    pub fn values(&self) -> &[Value] {
        &self.state.values
    }

    /// Never waits, so calls run side by side, and a forked process cannot hang here.
    fn stream(&self) -> Stream<'_> {
        match self.random_calls.swap(TAKEN, Ordering::Relaxed) {
            TAKEN => {
                let number = self.side_streams.fetch_add(1, Ordering::Relaxed);
                Stream { home: None, position: 1 << 62 | (number.wrapping_mul(SIDE_STREAM) % (1 << 61)) }
            }
            position => Stream { home: Some(&self.random_calls), position },
        }
    }
}

impl Runtime {
    /// Runs a module whose inputs are the top level's values and then the arguments, with a budget of its own. The module
    /// keeps its plans, so it must be called through no other runtime. Gives its only output, if it has one.
    pub fn call(
        &self,
        module: &Module,
        top_level: &TopLevel,
        arguments: impl IntoIterator<Item = Value>,
        console: Console,
        is_interrupted: &(dyn Fn() -> bool + Sync),
    ) -> std::result::Result<Option<Value>, Stop> {
        let (TopLevel { state, .. }, account) = (top_level, top_level.account.child());
        let mut stream = module.draws.then(|| top_level.stream());
        let (values, files) = (state.values.iter().cloned().chain(arguments).collect(), state.files.clone());
        let random_calls = stream.as_ref().map_or(0, |stream| stream.position);
        let mut state = State { values, random_calls, account: None, files, ..*state };
        let run = Run { cancel: &Arc::default(), progress: &Arc::default(), ..self.own_run() };
        let caller = Caller::new(&self.threads, &account, is_interrupted);
        let ended = account.enter(|| run.execute(module, &mut state, console, Some(caller)));
        stream.iter_mut().for_each(|stream| stream.position = state.random_calls);
        let (mut outputs, _, workspace) = ended.inspect_err(|_| account.rest())?;
        module.keep(workspace);
        Ok(outputs.pop().map(|(_, value)| value))
    }

    /// The values, and the position of the random stream.
    pub fn save(&self, top_level: &TopLevel) -> Result<(Vec<u8>, u64)> {
        let (run, state) = (Run { cancel: &Arc::default(), ..self.own_run() }, &top_level.state);
        let save = || checkpoint::to_bytes(&run.context(), &run.driver(state), &state.values);
        Ok((self.on_threads(&top_level.account.child(), save)??, top_level.stream().position))
    }

    /// The reverse of that. `pick` makes the top level's values from the `count` that were saved.
    pub fn restore(
        &self,
        (bytes, random_calls): (Vec<u8>, u64),
        count: usize,
        pick: impl FnOnce(Vec<Value>) -> Result<Vec<Value>> + Send,
    ) -> Result<TopLevel> {
        let (run, account, fresh) = (self.own_run(), Account::new(self.settings.memory), State::new(Vec::new()));
        let driver = run.driver(&fresh);
        let values =
            self.on_threads(&account, || pick(checkpoint::from_bytes(&run.context(), &driver, bytes, count)?))??;
        Ok(TopLevel::new(State {
            values,
            random_calls,
            uses_blocks: driver.is_needed_for(None),
            account: Some(account),
            ..fresh
        }))
    }
}
