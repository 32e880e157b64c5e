//! How far a run has come, for another thread to show.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, fence};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Progress {
    /// Tasks so far.
    pub submitted: AtomicUsize,
    pub done: AtomicUsize,
    /// The line of the outermost loop that is running, or 0.
    pub line: AtomicUsize,
    pub rounds_done: AtomicUsize,
    /// 0 for a `while`.
    pub rounds: AtomicUsize,
    /// Set before the run by whoever needs the rounds counted.
    pub is_watched: AtomicBool,
    /// Whether the run is inside an operator that reads nothing on loan, and will end after it if it is cancelled by then.
    pub(crate) is_apart: AtomicBool,
    /// Brings compiled loops back to the interpreter, which counts their rounds and looks for a cancellation.
    pub(crate) pulse: AtomicBool,
}

impl Progress {
    /// Whether a run that has been cancelled is sure to read no more of the arrays that it has borrowed.
    pub fn is_done_with_loans(&self) -> bool {
        fence(Ordering::SeqCst);
        self.is_apart.load(Ordering::SeqCst)
    }
}

/// Calls `tick` on another thread, at short intervals, for as long as `work` takes.
pub fn ticking<T>(tick: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                tick();
            }
        });
        let _working = working;
        work()
    })
}
