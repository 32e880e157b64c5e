//! One run's budget, and what it has used of it. Each thread that works for a run is bound to that run's account.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize, Ordering};

use super::pool::Pool;
use super::{REPORTED_BYTES, budget_for, ensure_room};
use crate::base::Result;

#[derive(Debug)]
pub struct Account {
    /// No other account has it, and none has 0.
    number: u64,
    /// `None` for the default.
    limit: Option<usize>,
    /// Below 0 if some threads have reported freeing what others have yet to report taking.
    in_use: AtomicIsize,
    peak: AtomicUsize,
    pub(super) pool: Arc<Pool>,
}

impl Account {
    pub fn new(limit: Option<usize>) -> Arc<Account> {
        Account::starting(limit, 0, Pool::new(budget_for(limit)).into())
    }

    /// For a call that uses what this one's run has left behind. The two share their idle buffers.
    pub fn child(&self) -> Arc<Account> {
        Account::starting(self.limit, self.in_use.load(Ordering::Relaxed), self.pool.clone())
    }

    fn starting(limit: Option<usize>, in_use: isize, pool: Arc<Pool>) -> Arc<Account> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        Account { number, limit, in_use: in_use.into(), peak: 0.into(), pool }.into()
    }

    /// Binds this thread for as long as the work takes.
    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Outer(Option<Arc<Account>>);
        impl Drop for Outer {
            fn drop(&mut self) {
                bind(self.0.take());
            }
        }
        let _outer = Outer(bind(Some(self.clone())));
        work()
    }

    /// Leaves only as many idle buffers as may wait for another call.
    pub(crate) fn rest(&self) {
        self.pool.trim();
    }

    pub(crate) fn release_idle(&self) {
        self.pool.clear();
    }
}

struct Binding {
    account: Option<Arc<Account>>,
    /// The bytes that this thread has taken, less those that it has given back, since it last reported.
    unreported: isize,
}

impl Binding {
    fn report(&mut self) {
        let change = std::mem::take(&mut self.unreported);
        if let Some(account) = self.account.as_ref().filter(|_| change != 0) {
            let total = account.in_use.fetch_add(change, Ordering::Relaxed) + change;
            account.peak.fetch_max(total.max(0) as usize, Ordering::Relaxed);
        }
    }
}

/// `None` on a thread that is ending.
fn with_binding<T>(work: impl FnOnce(&mut Binding) -> T) -> Option<T> {
    thread_local!(static BINDING: RefCell<Binding> = const { RefCell::new(Binding { account: None, unreported: 0 }) });
    BINDING.try_with(|binding| work(&mut binding.borrow_mut())).ok()
}

pub(super) fn with_account<T>(read: impl FnOnce(&Account) -> T) -> Option<T> {
    with_binding(|binding| binding.account.as_deref().map(read))?
}

/// For a thread that this one starts.
pub fn present_account() -> Arc<Account> {
    with_binding(|binding| binding.account.clone()).flatten().unwrap_or_else(|| Account::new(None))
}

/// Gives the account that this thread had.
pub fn bind(account: Option<Arc<Account>>) -> Option<Arc<Account>> {
    with_binding(|binding| {
        binding.report();
        std::mem::replace(&mut binding.account, account)
    })?
}

/// The most bytes that this run's matrices may hold.
pub fn budget() -> usize {
    budget_for(with_account(|account| account.limit).flatten())
}

/// The bytes that they hold now.
pub fn in_use() -> usize {
    with_account(|account| account.in_use.load(Ordering::Relaxed).max(0) as usize).unwrap_or(0)
}

/// The most that they have held since the last call, which starts the watch afresh.
pub fn take_peak() -> usize {
    let now = in_use();
    with_account(|account| account.peak.swap(now, Ordering::Relaxed)).unwrap_or(0)
}

/// Returns the idle buffers to the system.
pub fn release_idle() {
    with_account(Account::release_idle);
}

/// A share of a budget, given back when the run that took it drops it. What a run hands to its caller is no other run's concern.
#[derive(Debug, Default)]
pub struct Reservation {
    bytes: usize,
    account: u64,
}

impl Reservation {
    pub fn new(bytes: usize) -> Self {
        let mut new = Reservation::default();
        new.resize(bytes);
        new
    }

    /// Refuses what does not fit, as [`ensure_room`] does.
    pub fn checked(bytes: f64, what: impl FnOnce() -> String) -> Result<Self> {
        ensure_room(bytes, what).map(|()| Self::new(bytes as usize))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The present run takes all of it over.
    pub fn resize(&mut self, bytes: usize) {
        let count = |binding: &mut Binding| {
            let number = binding.account.as_ref()?.number;
            binding.unreported += bytes as isize - if number == self.account { self.bytes as isize } else { 0 };
            if binding.unreported.abs() >= REPORTED_BYTES {
                binding.report();
            }
            Some(number)
        };
        (self.account, self.bytes) = (with_binding(count).flatten().unwrap_or(0), bytes);
    }
}

impl Clone for Reservation {
    fn clone(&self) -> Self {
        Self::new(self.bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.resize(0);
        }
    }
}
