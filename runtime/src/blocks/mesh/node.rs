//! A node: it runs the driver's tasks one at a time, keeps their outputs, and gives those to whoever asks.

use std::io::{self, BufWriter, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;

use super::link::{Link, Name, News, Order, Peers, Place, Request, SAMPLE, Secret, Trouble};
use super::shelf::Shelf;
use crate::base::{Cancel, Result, internal_fault};
use crate::blocks::spill::{Kept, Spill};
use crate::blocks::{Report, Task, wire};
use crate::matrix::Dense;
use crate::memory::Account;
use crate::threads::Threads;

const HEARTBEAT: Duration = Duration::from_secs(1);
const SAMPLE_ROWS: usize = 1 << 19;

pub struct NodeSettings {
    /// It listens on the first of these that is free.
    pub addresses: Vec<SocketAddr>,
    pub secret: Secret,
    pub threads: usize,
    /// The bytes of blocks that it holds in memory.
    pub memory: f64,
    /// Where the others go.
    pub spill: PathBuf,
}

struct Node {
    secret: Secret,
    threads: usize,
    shelf: Shelf,
    account: Arc<Account>,
}

/// A task, whose inputs may still be on their way.
struct Job {
    number: u64,
    task: Vec<u8>,
    inputs: Vec<(Place, OnceLock<std::result::Result<Kept, Trouble>>)>,
}

/// Serves on threads of its own until the process ends. Gives its address.
pub fn start_node(NodeSettings { addresses, secret, threads, memory, spill }: NodeSettings) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(&addresses[..])?;
    let address = listener.local_addr()?;
    let node =
        Arc::new(Node { secret, threads, shelf: Shelf::new(Spill::new(spill), memory), account: Account::new(None) });
    thread::Builder::new().spawn(move || {
        for stream in listener.incoming().flatten() {
            let node = node.clone();
            // A connection that fails is closed, which is all that its other end needs to know.
            drop(thread::Builder::new().spawn(move || node.account.enter(|| node.serve(stream))));
        }
    })?;
    Ok(address)
}

impl Node {
    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let mut link = Link::accept(stream, &self.secret)?;
        loop {
            match wire::receive(&mut link.input)? {
                Request::Lead(addresses) => return self.follow(link, &Peers::new(addresses, self.secret)),
                Request::Fetch(names) => {
                    for name in names {
                        let sample = || Dense::zeros(SAMPLE_ROWS, 1, Element::F64).map(Into::into);
                        let own = || self.shelf.find(name).map(|kept| kept?.matrix());
                        // A node that the driver has given up has dropped its blocks, and must seem lost to all.
                        let matrix = if name == SAMPLE { sample() } else { own().ok_or(io::ErrorKind::NotFound)? };
                        wire::send_matrix(&mut link.output, matrix.and_then(wire::Packed::of))?;
                    }
                    link.output.flush()?;
                }
            }
        }
    }

    /// Takes the driver's orders until it leaves.
    fn follow(&self, Link { mut input, output }: Link, peers: &Peers) -> io::Result<()> {
        let (output, cancel) = (&Mutex::new(output), &Cancel::default());
        // One task's inputs are fetched while the one before it runs.
        let ((ordered, to_fetch), (fetching, to_run)) = (mpsc::channel(), mpsc::sync_channel(1));
        let (is_led, until_left) = mpsc::channel::<()>();
        let ended = thread::scope(|scope| {
            scope.spawn(move || {
                while tell(output, &News::Alive).is_ok()
                    && until_left.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout)
                {}
            });
            scope.spawn(move || self.account.enter(|| self.fetch_all(to_fetch, fetching, peers)));
            scope.spawn(move || {
                let run_all = move || {
                    let ended = |job: Arc<Job>| News::Ended(job.number, self.run(&job, cancel));
                    to_run.into_iter().try_for_each(|job| tell(output, &ended(job)))
                };
                drop(Threads::new(self.threads).run(&self.account, || {}, run_all));
                // Without this thread, the node must not seem alive.
                drop(output.lock().unwrap_or_else(PoisonError::into_inner).get_ref().shutdown(Shutdown::Both));
            });
            let mut obey = || -> io::Result<()> {
                match wire::receive(&mut input)? {
                    Order::Keep(name) => drop(self.shelf.keep(name, wire::receive_matrix(&mut input)?)),
                    Order::Forget(name) => self.shelf.forget(name),
                    Order::Run { number, task, inputs } => {
                        let inputs = inputs.into_iter().map(|place| (place, OnceLock::new())).collect();
                        drop(ordered.send(Arc::new(Job { number, task, inputs })));
                    }
                }
                Ok(())
            };
            let ended = std::iter::repeat(()).try_for_each(|()| obey());
            cancel.set();
            drop((ordered, is_led));
            ended
        });
        self.shelf.clear();
        self.account.release_idle();
        ended
    }

    fn fetch_all(&self, jobs: Receiver<Arc<Job>>, runner: SyncSender<Arc<Job>>, peers: &Peers) {
        for job in jobs {
            for ((name, _), input) in &job.inputs {
                self.shelf.find(*name).into_iter().for_each(|kept| drop(input.set(kept.map_err(Trouble::Fault))));
            }
            if runner.send(job.clone()).is_err() {
                return;
            }
            let missing = job.inputs.iter().enumerate().filter(|(_, input)| input.1.get().is_none());
            peers.fetch(missing.map(|(number, input)| (number, input.0)), |number, fetched| {
                let ((name, _), input) = &job.inputs[number];
                fetched.iter().for_each(|matrix| self.shelf.keep_copy(*name, matrix));
                drop(input.set(fetched.map(Kept::Resident)));
            });
        }
    }

    fn run(&self, job: &Job, cancel: &Cancel) -> std::result::Result<Report, Trouble> {
        let work = || -> Result<Report> {
            let input = |number: usize| match job.inputs[number].1.wait() {
                Ok(kept) => kept.matrix(),
                Err(_) => Err(fault!("an input has not arrived")),
            };
            let (outputs, report) = wire::decode::<Task>(&job.task)?.run_fetching(job.inputs.len(), &input, cancel)?;
            (0..)
                .zip(outputs)
                .try_for_each(|(output, matrix)| self.shelf.keep(Name(job.number, output), Ok(matrix)))?;
            Ok(report)
        };
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(internal_fault(&*panic)));
        // A copy that arrived after the report would never be forgotten.
        let troubles: Vec<Trouble> = job.inputs.iter().filter_map(|input| input.1.wait().clone().err()).collect();
        troubles.into_iter().next().map_or(outcome.map_err(Trouble::Fault), Err)
    }
}

fn tell(output: &Mutex<BufWriter<TcpStream>>, news: &News) -> io::Result<()> {
    let mut output = output.lock().unwrap_or_else(PoisonError::into_inner);
    wire::send(&mut *output, news).and_then(|()| output.flush())
}
