//! Cells that run on top of each other. The session has a thread of its own, and all that a cell shows reaches its caller's thread.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::Instant;

use marlin_compiler::facts::Constant;
use marlin_compiler::params::ParamValue;
use marlin_compiler::{Trees, fault};
use marlin_runtime::matrix::Matrix;
use marlin_runtime::{Bindings, Progress, Screen, Shown};

use crate::session::{Entry, Session, Work};
use crate::standing::QUIET;
pub use crate::standing::Standing;
use crate::threads::{POLL, builder, not_started, without_panics};
use crate::{Error, ErrorKind, Script, interruptibly};

/// A cell that prints faster than its caller shows has to wait.
const MOST_WAITING: usize = 4096;

pub enum Given {
    Constant(Constant),
    Matrix(Matrix),
}

pub struct Cell {
    /// What diagnostics call it.
    pub name: String,
    /// Without the line that starts it.
    pub text: String,
    pub inputs: Vec<(String, Given)>,
    pub outputs: Vec<String>,
}

enum Event {
    Shown(Shown),
    /// The cell counts once the sender is used.
    Ended(Result<(Bindings, Sender<()>), Error>),
}

#[derive(Clone, Debug)]
struct Relay(SyncSender<Event>);

impl Screen for Relay {
    fn show(&self, shown: Shown) {
        // Nobody listens to a cell that has been interrupted.
        let _ = self.0.send(Event::Shown(shown));
    }
}

impl Write for Relay {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.show(Shown::Text(String::from_utf8_lossy(bytes).into()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Job {
    cell: Cell,
    relay: Relay,
    progress: Arc<Progress>,
    is_interrupted: Arc<AtomicBool>,
}

pub struct Notebook(Sender<Job>);

impl Notebook {
    /// Only the script's settings count.
    pub fn new(template: Script) -> Result<Notebook, Error> {
        let (jobs, waiting) = mpsc::channel::<Job>();
        let serve = move || {
            let trees = Trees::default();
            let mut session = Session::new(&template, &trees);
            waiting.into_iter().for_each(|job| job.carry_out(&mut session));
        };
        builder().spawn(serve).map_err(not_started).map(|_| Notebook(jobs))
    }

    /// `attend` is called at short intervals, with what there is to show and how far a long run has come, and can break it off.
    /// It has the last word, so that a cell either ends here or has changed nothing.
    pub fn run(
        &self,
        cell: Cell,
        mut attend: impl FnMut(Vec<Shown>, Option<Standing>) -> ControlFlow<()>,
    ) -> Result<Bindings, Error> {
        let ((sender, events), started) = (mpsc::sync_channel(MOST_WAITING), Instant::now());
        let (progress, is_interrupted) = (Arc::<Progress>::default(), Arc::<AtomicBool>::default());
        let job =
            Job { cell, relay: Relay(sender), progress: progress.clone(), is_interrupted: is_interrupted.clone() };
        let gone = || Error::plain(ErrorKind::Internal, fault!("the notebook's session has ended"));
        self.0.send(job).map_err(|_| gone())?;
        loop {
            let (mut shown, mut end) = (Vec::new(), None);
            let first = events.recv_timeout(POLL);
            let is_gone = matches!(first, Err(mpsc::RecvTimeoutError::Disconnected));
            for event in first.into_iter().chain(events.try_iter().take(MOST_WAITING)) {
                match event {
                    Event::Shown(own) => shown.push(own),
                    Event::Ended(result) => end = Some(result),
                }
            }
            if attend(shown, Standing::of(&progress).filter(|_| started.elapsed() > QUIET)).is_break() {
                is_interrupted.store(true, Ordering::Relaxed);
                return Err(Error::cancelled());
            }
            if let Some(result) = end.or(is_gone.then(|| Err(gone()))) {
                return result.and_then(|(outputs, accept)| accept.send(()).map(|()| outputs).map_err(|_| gone()));
            }
        }
    }
}

impl Job {
    fn carry_out(self, session: &mut Session) {
        let Job { cell: Cell { name, text, inputs, outputs }, relay, progress, is_interrupted } = self;
        progress.is_watched.store(true, Ordering::Relaxed);
        let supervise = |mut script: Script, work: Work| {
            let mut relay = relay.clone();
            script.settings.screen = Some(Arc::new(relay.clone()));
            let work = move |cancel| work(script.watched_by(progress).cancelled_by(cancel), &mut relay);
            interruptibly(|| is_interrupted.load(Ordering::Relaxed), || true, work)
        };
        let text = with_params(&text, &inputs);
        let mut entry = Entry { name: &name, text: &text, is_typed: true, outputs, ..Entry::default() };
        for (name, given) in inputs {
            match given {
                Given::Constant(constant) => entry.params.push((name, ParamValue::Constant(constant))),
                Given::Matrix(matrix) => entry.matrices.push((name, matrix)),
            }
        }
        match without_panics(|| session.run(entry, supervise)) {
            Ok(mut finished) => {
                let (accept, verdict) = mpsc::channel();
                let is_told = relay.0.send(Event::Ended(Ok((std::mem::take(&mut finished.outputs), accept)))).is_ok();
                if is_told && verdict.recv().is_ok() {
                    session.accept(finished);
                }
            }
            Err(error) => drop(relay.0.send(Event::Ended(Err(error)))),
        }
    }
}

/// The inputs that the cell does not declare itself are declared in place of its first line, so that the others keep their numbers.
fn with_params(text: &str, inputs: &[(String, Given)]) -> String {
    let own = if inputs.is_empty() { Vec::new() } else { Script::new(text).declared_params().unwrap_or_default() };
    let declared =
        inputs.iter().filter(|input| own.iter().all(|param| param.name != input.0)).map(|(name, given)| match given {
            Given::Constant(constant) => format!("param {name}: {}", constant.ty()),
            Given::Matrix(_) => format!("param {name}: Matrix"),
        });
    format!("{}\n{text}", declared.collect::<Vec<_>>().join("; "))
}
