//! Memory for matrices and Lists: counted against a budget before it is allocated, and reused once it is free.

mod array;
mod pool;

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering};

use marlin_compiler::{fault, units};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub use array::{Array, Held, Loan};
pub use pool::clear as release_idle;

use crate::Result;

/// No budget is smaller.
const ALWAYS_AVAILABLE: usize = 64 << 20;

/// What the system's allocator and a count of references add to each small allocation.
pub const ALLOCATION_BYTES: usize = 32;
/// A thread reports what it takes and gives back in steps of this size, so that small matrices need no atomics.
const REPORTED_BYTES: isize = 32 << 10;

/// Below 0 if some threads have reported freeing what others have yet to report taking.
static IN_USE: AtomicIsize = AtomicIsize::new(0);
/// 0 for the default.
static BUDGET: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// Most of what the machine, or the container, allows.
static ALLOWED: LazyLock<usize> = LazyLock::new(|| {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    let limits =
        system.map(|system| [Some(system.total_memory()), system.cgroup_limits().map(|limits| limits.total_memory)]);
    limits
        .into_iter()
        .flatten()
        .flatten()
        .filter(|&limit| limit > 0)
        .min()
        .map_or(isize::MAX as usize, |limit| limit as usize / 10 * 9)
});

/// The size of the last-level cache, or a usual one where the system does not say.
pub static CACHE_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let stated = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").unwrap_or_default();
    stated.trim().strip_suffix('K').and_then(|size| size.parse::<usize>().ok()).unwrap_or(16 << 10) << 10
});

/// The most bytes that matrices may hold.
pub fn budget() -> usize {
    budget_for(Some(BUDGET.load(Ordering::Relaxed)).filter(|&given| given > 0))
}

/// What a budget that was asked for comes to. `None` is the default.
pub fn budget_for(bytes: Option<usize>) -> usize {
    bytes.unwrap_or_else(|| *ALLOWED).max(ALWAYS_AVAILABLE)
}

/// Holds for the whole process. `None` is the default.
pub fn set_budget(bytes: Option<usize>) {
    BUDGET.store(bytes.map_or(0, |bytes| bytes.max(1)), Ordering::Relaxed);
}

/// The bytes that the matrices of this process hold now.
pub fn in_use() -> usize {
    IN_USE.load(Ordering::Relaxed).max(0) as usize
}

/// The most that they have held since the last call, which starts the watch afresh.
pub fn take_peak() -> usize {
    PEAK.swap(in_use(), Ordering::Relaxed)
}

/// Refuses `bytes` more if they do not fit. `what` names what they are for.
pub fn ensure_room(bytes: f64, what: impl FnOnce() -> String) -> Result<()> {
    let total = in_use() as f64 + bytes;
    // The first test spares a small script the look at the machine.
    if total <= ALWAYS_AVAILABLE as f64 || total <= budget() as f64 {
        return Ok(());
    }
    if bytes < REPORTED_BYTES as f64 {
        return Err(fault!("{} needs more than the {} of memory that the run may use", what(), units::bytes(budget() as f64))
            .help("raise `--memory` if it is set; Lists and their matrices stay in memory, and so do a loop's rounds under `grad`"));
    }
    let (needed, free) = (units::bytes(bytes), units::bytes(budget().saturating_sub(in_use()) as f64));
    Err(fault!("{} needs {needed} of memory, but only {free} is available", what())
        .help("raise `--memory` if it is set, keep the data sparse, or halve its size with `f32`"))
}

/// The bytes that a thread has taken, less those that it has given back, since it last reported.
struct Unreported(Cell<isize>);

impl Drop for Unreported {
    fn drop(&mut self) {
        report(self.0.get());
    }
}

fn report(change: isize) {
    let total = IN_USE.fetch_add(change, Ordering::Relaxed) + change;
    PEAK.fetch_max(total.max(0) as usize, Ordering::Relaxed);
}

fn count(change: isize) {
    thread_local!(static UNREPORTED: Unreported = const { Unreported(Cell::new(0)) });
    let own = UNREPORTED.try_with(|Unreported(own)| {
        own.set(own.get() + change);
        if own.get().abs() >= REPORTED_BYTES {
            report(own.take());
        }
    });
    own.unwrap_or_else(|_| report(change));
}

/// A share of the budget, given back when dropped.
#[derive(Debug, Default)]
pub(crate) struct Reservation(usize);

impl Reservation {
    pub fn new(bytes: usize) -> Self {
        count(bytes as isize);
        Reservation(bytes)
    }

    /// Refuses what does not fit, as [`ensure_room`] does.
    pub fn checked(bytes: f64, what: impl FnOnce() -> String) -> Result<Self> {
        ensure_room(bytes, what).map(|()| Self::new(bytes as usize))
    }

    pub fn bytes(&self) -> usize {
        self.0
    }

    pub fn resize(&mut self, bytes: usize) {
        count(bytes as isize - std::mem::replace(&mut self.0, bytes) as isize);
    }
}

impl Clone for Reservation {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.0 > 0 {
            count(-(self.0 as isize));
        }
    }
}
