//! The threads that a runtime keeps. Each call under way has a pool to itself, whose threads count against its budget.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use marlin_compiler::fault;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::base::{PerProcess, Result};
use crate::memory::{self, Account};

/// Planning recurses over expressions. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;
const POLL: Duration = Duration::from_millis(20);
const MOST_IDLE_POOLS: usize = 8;

pub struct Threads {
    count: usize,
    idle: PerProcess<Vec<ThreadPool>>,
}

impl Threads {
    pub fn new(count: usize) -> Threads {
        Threads { count, idle: PerProcess::default() }
    }

    /// This thread waits for the work, and calls `poll` at short intervals.
    pub fn run<T: Send>(
        &self,
        account: &Arc<Account>,
        mut poll: impl FnMut(),
        work: impl FnOnce() -> T + Send,
    ) -> Result<T> {
        crate::simd::cap()?;
        let start = || ThreadPoolBuilder::new().num_threads(self.count).stack_size(STACK_BYTES).build();
        let idle = self.idle.lock().pop();
        let pool =
            idle.map_or_else(start, Ok).map_err(|error| fault!("cannot start {} threads: {error}", self.count))?;
        pool.broadcast(|_| drop(memory::bind(Some(account.clone()))));
        let (sender, receiver) = mpsc::sync_channel(1);
        let result = pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(account.enter(work))));
            loop {
                match receiver.recv_timeout(POLL) {
                    Err(RecvTimeoutError::Timeout) => poll(),
                    ended => break ended,
                }
            }
        });
        account.rest();
        let mut idle = self.idle.lock();
        if idle.len() < MOST_IDLE_POOLS {
            idle.push(pool);
        }
        Ok(result.expect("the scope has passed on any panic"))
    }
}
