//! A bar on the terminal that shows the rounds of a long loop, and the tasks done.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use marlin_runtime::{Progress, ticking};

use super::interrupt;
use crate::standing::{QUIET, Standing};
use crate::{Error, Script};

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

/// Runs a script until it ends or Ctrl-C comes, and shows its progress. `run` also gets the place to print to.
pub fn showing<T: Send + 'static>(
    script: Script,
    run: impl FnOnce(Script, &mut (dyn Write + Send)) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    interrupt::stoppable(move |cancel| {
        let (bar, progress) = (ProgressBar::hidden(), Arc::<Progress>::default());
        let script = script.watched_by(progress.clone()).cancelled_by(cancel.clone());
        if ProgressDrawTarget::stderr().is_hidden() {
            return run(script, &mut Printer(&bar));
        }
        progress.is_watched.store(true, Ordering::Relaxed);
        let clear = || {
            bar.finish_and_clear();
            // A run that has been abandoned must not draw over the next prompt.
            bar.set_draw_target(ProgressDrawTarget::hidden());
        };
        let refresh = || {
            if cancel.is_set() {
                clear();
            } else if bar.elapsed() > QUIET && update(&bar, &progress) && bar.is_hidden() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
        };
        let result = ticking(refresh, || run(script, &mut Printer(&bar)));
        clear();
        result
    })
}

/// Returns whether there is anything to show.
fn update(bar: &ProgressBar, progress: &Progress) -> bool {
    let (standing, (position, length), template) = match Standing::of(progress) {
        Some(Standing { text, share: Some(share) }) => (text, share, "{elapsed:>4} {bar:30} {msg}"),
        Some(Standing { text, share: None }) => (text, (0, 0), "{elapsed:>4} {msg}"),
        None => Default::default(),
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar()));
    bar.set_length(length);
    bar.set_position(position);
    bar.set_message(standing);
    !template.is_empty()
}
