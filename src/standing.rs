//! How far a run has come, in words.

use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::HumanCount;
use marlin_runtime::Progress;

/// Shorter work shows nothing.
pub const QUIET: Duration = Duration::from_secs(1);

pub struct Standing {
    pub text: String,
    /// How much is done of how much, where that is known.
    pub share: Option<(u64, u64)>,
}

impl Standing {
    /// `None` outside loops and tasks.
    pub fn of(Progress { submitted, done, line, rounds_done, rounds, .. }: &Progress) -> Option<Standing> {
        let [submitted, done, line, rounds_done, rounds] =
            [submitted, done, line, rounds_done, rounds].map(|count| count.load(Ordering::Relaxed) as u64);
        let (text, share) = match (line, rounds, submitted) {
            (0, _, 0) => return None,
            (0, ..) => (format!("{done} of {submitted} tasks so far"), Some((done, submitted))),
            (_, 0, _) => (format!("line {line}: {} rounds", HumanCount(rounds_done)), None),
            _ => (
                format!("line {line}: {} of {} rounds", HumanCount(rounds_done), HumanCount(rounds)),
                Some((rounds_done, rounds)),
            ),
        };
        Some(Standing { text, share })
    }
}
