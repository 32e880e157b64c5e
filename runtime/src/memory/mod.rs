//! Memory for matrices and Lists: counted against a budget before it is allocated, and reused once it is free.

mod account;
mod array;
mod pool;

use std::sync::LazyLock;

use marlin_compiler::{fault, units};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::base::Result;
pub use account::Account;
pub(crate) use account::{Reservation, bind, budget, in_use, present_account, release_idle, take_peak};
pub use array::{Array, Held, Loan};

/// No budget is smaller.
const ALWAYS_AVAILABLE: usize = 64 << 20;

/// What the system's allocator and a count of references add to each small allocation.
pub const ALLOCATION_BYTES: usize = 32;
/// A thread reports what it takes and gives back in steps of this size, so that small matrices need no atomics.
const REPORTED_BYTES: isize = 32 << 10;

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

/// What a budget that was asked for comes to. `None` is the default.
pub fn budget_for(bytes: Option<usize>) -> usize {
    bytes.unwrap_or_else(|| *ALLOWED).max(ALWAYS_AVAILABLE)
}

/// What is left of the budget.
pub fn available() -> usize {
    budget().saturating_sub(in_use())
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
    let (needed, free) = (units::bytes(bytes), units::bytes(available() as f64));
    Err(fault!("{} needs {needed} of memory, but only {free} is available", what())
        .help("raise `--memory` if it is set, keep the data sparse, or halve its size with `f32`"))
}
