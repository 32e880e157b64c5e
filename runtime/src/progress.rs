//! How far a run has come, for another thread to show.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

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
    /// Set by a watcher, who must then set `pulse` at short intervals.
    pub is_watched: AtomicBool,
    /// Brings compiled loops back to the interpreter, which counts their rounds and looks for a cancellation.
    pub pulse: AtomicBool,
}

impl Progress {
    pub(crate) fn reset(&self) {
        [&self.submitted, &self.done, &self.line].into_iter().for_each(|count| count.store(0, Ordering::Relaxed));
    }
}
