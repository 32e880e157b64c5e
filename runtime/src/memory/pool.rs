//! Keeps large freed buffers for reuse: touching fresh memory costs several times as much as filling it.

use std::io;
use std::sync::{Mutex, PoisonError};

use memmap2::MmapMut;

const MOST_BUFFERS: usize = 64;
/// Idle buffers may add this much to the most memory that matrices have needed at once.
const SLACK: usize = 64 << 20;
const HUGE_PAGE: usize = 2 << 20;

struct Pool {
    /// Oldest first.
    idle: Vec<MmapMut>,
    high_water: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), high_water: 0 });

/// A buffer of at least `bytes`, and whether it is fresh and so holds zeros.
pub fn take(bytes: usize) -> io::Result<(MmapMut, bool)> {
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(position) = pool.idle.iter().rposition(|idle| (bytes..=bytes + bytes / 4).contains(&idle.len())) {
        return Ok((pool.idle.remove(position), false));
    }
    let needed = super::in_use() + bytes;
    pool.high_water = pool.high_water.max(needed);
    while needed + pool.idle.iter().map(|idle| idle.len()).sum::<usize>() > pool.high_water + SLACK {
        pool.idle.remove(0);
    }
    drop(pool);
    // Round sizes let a matrix that grows a little find its predecessor's buffer.
    let fresh = MmapMut::map_anon(bytes.next_multiple_of((bytes.next_power_of_two() / 16).min(HUGE_PAGE)))?;
    #[cfg(target_os = "linux")]
    if bytes >= 2 * HUGE_PAGE {
        // Only a matter of speed.
        let _ = fresh.advise(memmap2::Advice::HugePage);
    }
    Ok((fresh, true))
}

pub fn give_back(buffer: MmapMut) {
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if pool.idle.len() == MOST_BUFFERS {
        pool.idle.remove(0);
    }
    pool.idle.push(buffer);
}

/// Returns all idle memory to the system.
pub fn clear() {
    *POOL.lock().unwrap_or_else(PoisonError::into_inner) = Pool { idle: Vec::new(), high_water: 0 };
}
