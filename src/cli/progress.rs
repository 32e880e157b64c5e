//! A bar on the terminal that shows the tasks done.

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use marlin_runtime::blocks::Progress;

/// Shorter work shows nothing.
const QUIET: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

/// Standard output, which takes the bar off the screen while it writes.
struct Printer<'a>(&'a ProgressBar);

impl Write for Printer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.is_hidden() { io::stdout().write(bytes) } else { self.0.suspend(|| io::stdout().write(bytes)) }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Shows the progress of `run`, which gets the place to print to.
pub fn showing<T>(progress: &Progress, run: impl FnOnce(&mut (dyn Write + Send)) -> T) -> T {
    let bar = ProgressBar::hidden();
    if ProgressDrawTarget::stderr().is_hidden() {
        return run(&mut Printer(&bar));
    }
    bar.set_style(
        ProgressStyle::with_template("{elapsed:>4} {bar:30} {pos} of {len} tasks so far")
            .unwrap_or(ProgressStyle::default_bar()),
    );
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let bar = &bar;
        scope.spawn(move || {
            while ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                let [done, submitted] =
                    [&progress.done, &progress.submitted].map(|count| count.load(Ordering::Relaxed) as u64);
                if bar.is_hidden() && submitted > 0 && bar.elapsed() > QUIET {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.set_length(submitted);
                bar.set_position(done);
            }
            bar.finish_and_clear();
        });
        let result = run(&mut Printer(bar));
        drop(running);
        result
    })
}
