//! What every part of the runtime needs: errors, stopping, progress, and sharing work among threads.

mod cancel;
pub mod parallel;
mod per_process;
mod progress;
mod screen;

use marlin_algebra::Backend;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

pub use cancel::{Cancel, Draft};
pub use per_process::PerProcess;
pub use progress::{Progress, ticking};
pub use screen::{Screen, Shown};

pub type Result<T> = std::result::Result<T, Fault>;

/// What kernels need to know of a run.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub threads: usize,
    pub backend: Backend,
    pub cancel: &'a Cancel,
}

impl Context<'_> {
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_set() { Err(fault!("the run was cancelled")) } else { Ok(()) }
    }
}

/// A panic as a message.
pub fn internal_fault(panic: &(dyn std::any::Any + Send)) -> Fault {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    fault!("internal error: {}", cause.unwrap_or("a panic"))
        .help("this is a fault in Marlin, not in the script; `--no-optimize` may avoid it")
}
