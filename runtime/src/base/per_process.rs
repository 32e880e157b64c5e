//! State that a forked process must not share with its parent.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// A mutex whose contents start afresh after a fork. The child has none of the parent's other threads, so it would wait
/// for ever for a lock that one of them held, or for a pool.
#[derive(Debug)]
pub struct PerProcess<T> {
    process: u32,
    /// `None` once it has been dropped.
    own: Option<Mutex<T>>,
    in_child: OnceLock<Box<PerProcess<T>>>,
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        PerProcess { process: std::process::id(), own: Some(Mutex::default()), in_child: OnceLock::new() }
    }
}

impl<T: Default> PerProcess<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        match &self.own {
            Some(own) if self.process == std::process::id() => own.lock().unwrap_or_else(PoisonError::into_inner),
            _ => self.in_child.get_or_init(Box::default).lock(),
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        // The parent's may have been in the middle of a change.
        if self.process != std::process::id() {
            std::mem::forget(self.own.take());
        }
    }
}
