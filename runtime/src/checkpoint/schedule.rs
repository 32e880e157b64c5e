//! When to save: often, but so that saving takes a small share of the run.

use std::time::{Duration, Instant};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
/// The run goes on for this many times as long as saving it takes.
const WORK_PER_SAVE: f64 = 25.0;
/// Guesses in bytes a second, until a save has been timed.
const DISK_RATE: f64 = 1e9;
const S3_RATE: f64 = 2e8;
/// The time of a smaller save says little about the rate.
const TIMED_BYTES: f64 = 1e7;

pub struct Schedule {
    /// The user's own, which holds whatever it costs.
    fixed: Option<Duration>,
    since: Instant,
    interval: Duration,
    rate: f64,
}

impl Schedule {
    pub fn new(fixed: Option<Duration>, is_remote: bool) -> Schedule {
        let rate = if is_remote { S3_RATE } else { DISK_RATE };
        Schedule { fixed, since: Instant::now(), interval: fixed.unwrap_or(SHORTEST_INTERVAL), rate }
    }

    /// A place that is a `last_resort` has to wait a while longer, in case a better one comes.
    #[inline]
    pub fn is_due(&self, last_resort: bool) -> bool {
        self.since.elapsed()
            >= if last_resort { self.interval.saturating_add(self.interval / 2) } else { self.interval }
    }

    /// If it does not, the next save is due when it does.
    pub fn affords(&mut self, bytes: f64) -> bool {
        let needed = Duration::try_from_secs_f64(WORK_PER_SAVE * bytes / self.rate).unwrap_or(Duration::MAX);
        let affords = self.fixed.is_some() || self.since.elapsed() >= needed;
        if !affords {
            self.interval = needed;
        }
        affords
    }

    /// After a save that has `taken` this long for these bytes, of which the next save will write some `again`.
    pub fn restart(&mut self, taken: Duration, bytes: f64, again: f64) {
        if bytes > TIMED_BYTES {
            self.rate = bytes / taken.as_secs_f64();
        }
        let next = taken.mul_f64(WORK_PER_SAVE * if bytes > TIMED_BYTES { again / bytes } else { 1.0 });
        (self.since, self.interval) = (Instant::now(), self.fixed.unwrap_or(next.max(SHORTEST_INTERVAL)));
    }
}
