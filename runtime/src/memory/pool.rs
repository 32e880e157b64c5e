//! Keeps large freed buffers for reuse: touching fresh memory costs several times as much as filling it.

use std::io;
use std::sync::{Arc, Weak};

use memmap2::MmapMut;

use super::account::with_account;
use crate::base::PerProcess;

const MOST_BUFFERS: usize = 64;
/// Idle buffers may add this much to the most memory that matrices have needed at once.
const SLACK: usize = 64 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// Between calls, idle buffers may hold one part in this many of the budget.
const RESTING_PARTS: usize = 16;

#[derive(Debug)]
pub struct Pool {
    resting_bytes: usize,
    idle: PerProcess<Idle>,
}

#[derive(Debug, Default)]
struct Idle {
    /// Oldest first.
    buffers: Vec<MmapMut>,
    high_water: usize,
}

impl Idle {
    fn keep_up_to(&mut self, bytes: usize) {
        while self.buffers.len() > MOST_BUFFERS || self.buffers.iter().map(|idle| idle.len()).sum::<usize>() > bytes {
            self.buffers.remove(0);
        }
    }
}

impl Pool {
    pub fn new(budget: usize) -> Pool {
        Pool { resting_bytes: budget / RESTING_PARTS, idle: PerProcess::default() }
    }

    /// `needed` counts the buffer, and all that is in use.
    fn reuse(&self, bytes: usize, needed: usize) -> Option<MmapMut> {
        let mut idle = self.idle.lock();
        if let Some(position) = idle.buffers.iter().rposition(|idle| (bytes..=bytes + bytes / 4).contains(&idle.len()))
        {
            return Some(idle.buffers.remove(position));
        }
        idle.high_water = idle.high_water.max(needed);
        let room = idle.high_water + SLACK - needed;
        idle.keep_up_to(room);
        None
    }

    pub fn trim(&self) {
        self.idle.lock().keep_up_to(self.resting_bytes);
    }

    pub fn clear(&self) {
        *self.idle.lock() = Idle::default();
    }
}

/// It goes back to the pool that it came from, if that still exists.
#[derive(Debug)]
pub struct Buffer {
    /// `None` once it has been dropped.
    memory: Option<MmapMut>,
    pool: Weak<Pool>,
}

impl Buffer {
    /// Of at least `bytes`. Also says whether it is fresh, and so holds zeros.
    pub fn take(bytes: usize) -> io::Result<(Buffer, bool)> {
        let own = with_account(|account| account.pool.clone());
        let pool = own.as_ref().map_or_else(Weak::new, Arc::downgrade);
        if let memory @ Some(_) = own.and_then(|own| own.reuse(bytes, super::in_use() + bytes)) {
            return Ok((Buffer { memory, pool }, false));
        }
        // Round sizes let a matrix that grows a little find its predecessor's buffer.
        let fresh = MmapMut::map_anon(bytes.next_multiple_of((bytes.next_power_of_two() / 16).min(HUGE_PAGE)))?;
        #[cfg(target_os = "linux")]
        if bytes >= 2 * HUGE_PAGE {
            // Only a matter of speed.
            let _ = fresh.advise(memmap2::Advice::HugePage);
        }
        Ok((Buffer { memory: Some(fresh), pool }, true))
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.memory.as_deref_mut().unwrap_or_default()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let is_at_work = with_account(|account| Arc::ptr_eq(&account.pool, &pool)).unwrap_or(false);
        let mut idle = pool.idle.lock();
        idle.buffers.extend(self.memory.take());
        idle.keep_up_to(if is_at_work { usize::MAX } else { pool.resting_bytes });
    }
}
