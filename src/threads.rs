//! The threads that compiling and running need: with a large stack, and apart from whoever waits for Ctrl-C.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use marlin_compiler::fault;
use marlin_runtime::Cancel;
use marlin_runtime::internal_fault;

use crate::{Error, ErrorKind};

/// The compiler recurses over the syntax tree. Only the pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;
pub(crate) const POLL: Duration = Duration::from_millis(20);
/// How long an interrupted run has to stop by itself.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) fn builder() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

pub(crate) fn not_started(error: std::io::Error) -> Error {
    Error::plain(ErrorKind::Script, fault!("cannot start a thread: {error}"))
}

pub(crate) fn without_panics<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(Error::plain(ErrorKind::Internal, internal_fault(&*panic))))
}

/// Also turns a panic into an error.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread = builder().spawn_scoped(scope, work).map_err(not_started)?;
        without_panics(|| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Returns soon after `is_interrupted` holds, which sets the flag that `work` gets. A library's kernel never looks at that,
/// so work that goes on is abandoned: it has no further effects, and ends when its present operator does. That waits
/// until `may_abandon` holds.
pub fn interruptibly<T: Send + 'static>(
    mut is_interrupted: impl FnMut() -> bool,
    may_abandon: impl Fn() -> bool,
    work: impl FnOnce(Arc<Cancel>) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (cancel, (sender, receiver)) = (Arc::<Cancel>::default(), mpsc::channel());
    let flag = cancel.clone();
    builder().spawn(move || sender.send(without_panics(|| work(flag))).is_ok()).map_err(not_started)?;
    loop {
        match receiver.recv_timeout(POLL) {
            // The signal may also have ended a cluster's nodes.
            Ok(Err(_)) if is_interrupted() => return Err(Error::cancelled()),
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) if !is_interrupted() => {}
            Err(_) => break,
        }
    }
    cancel.set();
    let goes_on = |time| matches!(receiver.recv_timeout(time), Err(RecvTimeoutError::Timeout));
    if goes_on(GRACE) {
        while !may_abandon() && goes_on(POLL) {}
    }
    cancel.abandon();
    Err(Error::cancelled())
}
