//! A bar on the terminal that shows the rounds of a long loop, and the tasks done.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use marlin_runtime::{Progress, ticking};

use super::interrupt;
use crate::{Error, Script};

/// Shorter work shows nothing.
const QUIET: Duration = Duration::from_secs(1);

/// Standard output, which takes the bar off the screen while it writes.
struct Printer(ProgressBar);

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.is_hidden() { io::stdout().write(bytes) } else { self.0.suspend(|| io::stdout().write(bytes)) }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Runs a script until it ends or Ctrl-C comes, and shows its progress. `run` also gets the place to print to.
pub fn showing<T: Send + 'static>(
    script: Script,
    run: impl FnOnce(Script, &mut (dyn Write + Send)) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (bar, progress) = (ProgressBar::hidden(), Arc::<Progress>::default());
    let (script, mut printer) = (script.watched_by(progress.clone()), Printer(bar.clone()));
    let run = || interrupt::stoppable(move |cancel| run(script.cancel_on(cancel), &mut printer));
    if ProgressDrawTarget::stderr().is_hidden() {
        return run();
    }
    progress.is_watched.store(true, Ordering::Relaxed);
    let refresh = || {
        if bar.elapsed() > QUIET && update(&bar, &progress) && bar.is_hidden() {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    };
    let result = ticking(refresh, run);
    bar.finish_and_clear();
    result
}

/// Returns whether there is anything to show.
fn update(bar: &ProgressBar, Progress { submitted, done, line, rounds_done, rounds, .. }: &Progress) -> bool {
    let [submitted, done, line, rounds_done, rounds] =
        [submitted, done, line, rounds_done, rounds].map(|count| count.load(Ordering::Relaxed) as u64);
    let (position, length, template) = match (line, rounds, submitted) {
        (0, _, 0) => (0, 0, ""),
        (0, ..) => (done, submitted, "{elapsed:>4} {bar:30} {pos} of {len} tasks so far"),
        (_, 0, _) => (rounds_done, 0, "{elapsed:>4} line {msg}: {human_pos} rounds"),
        _ => (rounds_done, rounds, "{elapsed:>4} {bar:30} line {msg}: {human_pos} of {human_len} rounds"),
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar()));
    bar.set_length(length);
    bar.set_position(position);
    bar.set_message(line.to_string());
    !template.is_empty()
}
