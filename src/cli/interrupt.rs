//! Ctrl-C, and the other signals that ask a process to end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use marlin_runtime::Cancel;

use crate::Error;
use crate::threads::interruptibly;

pub const STATUS: u8 = 130;

static IS_HELD: AtomicBool = AtomicBool::new(false);
static HAS_COME: AtomicBool = AtomicBool::new(false);

/// From now on a signal only ends [`stoppable`] work, so that its callers can clean up. Gives whether that held before.
pub fn hold() -> bool {
    static HANDLER: Once = Once::new();
    let was_held = IS_HELD.swap(true, Ordering::Relaxed);
    // Without a handler, Ctrl-C still ends the process.
    HANDLER.call_once(|| {
        keeping_nohup(|| {
            let _ = ctrlc::set_handler(|| match IS_HELD.load(Ordering::Relaxed) {
                true => HAS_COME.store(true, Ordering::Relaxed),
                false => std::process::exit(STATUS.into()),
            });
        })
    });
    was_held
}

/// A process that was started with hangups ignored goes on ignoring them.
fn keeping_nohup(install_handlers: impl FnOnce()) {
    // SAFETY: ignoring a signal runs no code.
    #[cfg(unix)]
    let ignore_hangups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    #[cfg(unix)]
    let were_ignored = ignore_hangups() == libc::SIG_IGN;
    install_handlers();
    #[cfg(unix)]
    if were_ignored {
        ignore_hangups();
    }
}

pub fn held_during<T>(work: impl FnOnce() -> T) -> T {
    let was_held = hold();
    let result = work();
    IS_HELD.store(was_held, Ordering::Relaxed);
    HAS_COME.fetch_and(was_held, Ordering::Relaxed);
    result
}

/// All that may wait for a pipe belongs inside the work.
pub fn stoppable<T: Send + 'static>(
    work: impl FnOnce(Arc<Cancel>) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    held_during(|| interruptibly(|| HAS_COME.load(Ordering::Relaxed), || true, work))
}
