//! The engine for a cluster. Blocks stay in the memory of the node that made them, and nodes fetch them from each other.
//!
//! Whoever starts the nodes gives their addresses and a secret. Ray's own tasks and object store would add milliseconds
//! to each step, and several copies to each block.

mod ledger;
mod link;
mod node;
mod shelf;

use std::io::{self, BufReader, BufWriter, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use bytes::Bytes;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use marlin_compiler::layout::Cluster;

use super::spill::{self, Spill, resident_bytes};
use super::wire::Packed;
use super::{Engine, Handle, Input, Job, Report, Submitted, wire};
use crate::base::{Context, Result};
use crate::matrix::Matrix;
use crate::memory::Account;
use crate::storage::{self, Object};
use crate::tiles::held;
use ledger::{Ledger, Letter, Recipe, Source};
pub use link::Secret;
use link::{Link, News, Peers, Request, SAMPLE, Trouble};
pub use node::{NodeSettings, start_node};

/// How long the driver waits before it looks whether the run has been cancelled.
const PATIENCE: Duration = Duration::from_millis(50);
/// In bytes a second. A faster network counts as the usual one, so that noise does not change plans.
const SLOW_NETWORK: f64 = 250e6;

pub struct MeshSettings {
    /// Of the nodes, which have been started with these cores and this memory.
    pub addresses: Vec<SocketAddr>,
    pub secret: Secret,
    pub cores: usize,
    pub memory: f64,
    /// As [`Engine`] has them.
    pub scratch: Option<PathBuf>,
    pub driver_node: usize,
}

pub struct Mesh {
    shared: Arc<Shared>,
    peers: Peers,
    cluster: Cluster,
    scratch: Option<PathBuf>,
    driver_node: usize,
    spill: Spill,
    last_number: AtomicU64,
}

struct Shared {
    ledger: Mutex<Ledger>,
    has_news: Condvar,
    /// A forked process has the sockets, but not the threads.
    process: u32,
}

impl Shared {
    fn ledger(&self) -> Result<MutexGuard<'_, Ledger>> {
        if self.process != std::process::id() {
            return Err(fault!("a cluster serves only the process that joined it"));
        }
        Ok(self.ledger.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn change(&self, change: impl FnOnce(&mut Ledger)) {
        if let Ok(mut ledger) = self.ledger() {
            change(&mut ledger);
            ledger.advance();
        }
        self.has_news.notify_all();
    }

    fn wait_for<T>(&self, context: &Context, mut look: impl FnMut(&mut Ledger) -> Result<Option<T>>) -> Result<T> {
        let mut ledger = self.ledger()?;
        loop {
            context.check_cancelled()?;
            let found = look(&mut ledger);
            ledger.advance();
            if let Some(found) = found? {
                return Ok(found);
            }
            ledger = self.has_news.wait_timeout(ledger, PATIENCE).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn listen(&self, node: usize, mut input: BufReader<TcpStream>) {
        while let Ok(news) = wire::receive(&mut input) {
            if let News::Ended(number, outcome) = news {
                self.change(|ledger| ledger.hear(node, number, outcome));
            }
        }
        drop(input.get_ref().shutdown(Shutdown::Both));
        self.change(|ledger| ledger.lose(node));
    }
}

fn deliver(letters: Receiver<Letter>, mut output: BufWriter<TcpStream>) {
    let mut deliver_from = |first: Letter| -> io::Result<()> {
        for (order, matrix) in [first].into_iter().chain(letters.try_iter()) {
            wire::send(&mut output, &order)?;
            matrix.map_or(Ok(()), |kept| wire::send_matrix(&mut output, kept.matrix().and_then(Packed::of)))?;
        }
        output.flush()
    };
    drop(Account::new(None).enter(|| letters.iter().try_for_each(&mut deliver_from)));
    drop(output.get_ref().shutdown(Shutdown::Both));
}

/// What a handle is. The block stays on the nodes for as long as this lasts.
struct Claim(Source, Arc<Shared>);

impl Drop for Claim {
    fn drop(&mut self) {
        self.1.ledger().into_iter().for_each(|mut ledger| ledger.release(self.0.name()));
    }
}

impl Mesh {
    pub fn join(settings: MeshSettings) -> Result<Mesh> {
        let MeshSettings { addresses, secret, cores, memory, scratch, driver_node } = settings;
        if let Some(folder) = scratch.as_ref().filter(|folder| storage::is_remote(folder)) {
            let trial = folder.join(format!("marlin-trial-{}", storage::fresh_name()));
            let refusal = |error| fault!("cannot use {} as the scratch folder: {error}", folder.display());
            Object::at(&trial)
                .and_then(|trial| trial.put(Bytes::new()).and_then(|()| trial.remove()))
                .map_err(refusal)?;
        }
        let lead = |address: &SocketAddr| {
            let greet = || -> io::Result<Link> {
                let mut link = Link::open(address, &secret)?;
                link.ask(&Request::Lead(addresses.clone()))?;
                wire::receive::<News>(&mut link.input).map(|_| link)
            };
            greet().map_err(|error| {
                fault!("cannot reach the node at {address}: {error}")
                    .help("behind a firewall, set `MARLIN_PORTS` to a range that is open between all nodes, as in `7000-7100`")
            })
        };
        let links = addresses.iter().map(lead).collect::<Result<Vec<_>>>()?;
        let (post, boxes): (Vec<_>, Vec<_>) = links.iter().map(|_| mpsc::channel()).unzip();
        let shared = Arc::new(Shared {
            ledger: Ledger::new(post).into(),
            has_news: Condvar::new(),
            process: std::process::id(),
        });
        let mut mesh = Mesh {
            shared,
            cluster: Cluster::remote(addresses.len(), cores, memory),
            peers: Peers::new(addresses, secret),
            spill: Spill::new(spill::folder_for(scratch.as_deref())),
            scratch,
            driver_node,
            last_number: SAMPLE.0.into(),
        };
        for (node, (Link { input, output }, letters)) in links.into_iter().zip(boxes).enumerate() {
            let shared = mesh.shared.clone();
            thread::Builder::new()
                .spawn(move || deliver(letters, output))
                .and_then(|_| thread::Builder::new().spawn(move || shared.listen(node, input)))
                .map_err(|error| fault!("cannot start a thread for each node: {error}"))?;
        }
        mesh.cluster.rates.network = mesh.slow_network().unwrap_or(mesh.cluster.rates.network);
        Ok(mesh)
    }

    /// In bytes a second, for the nearest power of ten in bits.
    fn slow_network(&self) -> Option<f64> {
        let speed = |_| {
            let (started, bytes) = (Instant::now(), OnceLock::new());
            let farthest = (0, (SAMPLE, self.cluster.nodes - 1));
            self.peers.fetch([farthest].into_iter(), |_, sample| _ = bytes.set(sample.map(|it| it.shape().bytes())));
            Some(bytes.into_inner()?.ok()? / started.elapsed().as_secs_f64()).filter(|&speed| speed < SLOW_NETWORK)
        };
        let best = (0..3).map(speed).try_fold(0.0, |best, speed| Some(speed?.max(best)))?;
        Some(10f64.powf((8.0 * best).log10().round()) / 8.0)
    }

    fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn gift(&self, matrix: Matrix) -> Result<Source> {
        Ok(Source::Gift(self.next_number(), self.spill.keep(matrix.detached()?, resident_bytes())?))
    }

    fn claim(&self, ledger: &mut Ledger, source: Source) -> Handle {
        ledger.claim(source.name());
        Arc::new(Claim(source, self.shared.clone()))
    }
}

impl Engine for Mesh {
    fn cluster(&self) -> Cluster {
        self.cluster
    }

    fn put(&self, matrix: Matrix) -> Result<Handle> {
        let gift = self.gift(matrix)?;
        Ok(self.claim(&mut *self.shared.ledger()?, gift))
    }

    fn submit(&self, jobs: Vec<Job>) -> Result<Vec<Submitted>> {
        let source = |input: &Input| match input {
            Input::Stored(handle) => Ok(held::<Claim>(handle).0.clone()),
            Input::Inline(matrix) => self.gift(matrix.clone()),
        };
        let submit = |Job { task, inputs, node }: &Job| {
            let recipe = Arc::new(Recipe {
                inputs: inputs.iter().map(source).collect::<Result<_>>()?,
                number: self.next_number(),
                task: wire::encode(task)?,
                outputs: task.output_count(),
                node: *node,
                report: OnceLock::new(),
                fault: OnceLock::new(),
            });
            let mut ledger = self.shared.ledger()?;
            let outputs =
                (0..recipe.outputs).map(|output| self.claim(&mut ledger, Source::Output(recipe.clone(), output)));
            let outputs = outputs.collect();
            ledger.start(&recipe);
            ledger.advance();
            Ok(Submitted { report: recipe, outputs })
        };
        jobs.iter().map(submit).collect()
    }

    fn wait(&self, context: &Context, report: &Handle) -> Result<(usize, Report)> {
        let Recipe { report, fault, .. } = held(report);
        self.shared.wait_for(context, |_| report.get().cloned().map(Ok).or(fault.get().cloned().map(Err)).transpose())
    }

    fn get(&self, context: &Context, blocks: &[Handle]) -> Result<Vec<Matrix>> {
        let mut found: Vec<OnceLock<link::Fetched>> = blocks.iter().map(|_| OnceLock::new()).collect();
        while found.iter().any(|matrix| matrix.get().is_none()) {
            let places = self.shared.wait_for(context, |ledger| {
                let mut places = Vec::new();
                for (number, block) in blocks.iter().enumerate().filter(|(number, _)| found[*number].get().is_none()) {
                    match &held::<Claim>(block).0 {
                        Source::Gift(_, kept) => drop(found[number].set(Ok(kept.matrix()?))),
                        source @ Source::Output(recipe, output) => {
                            places.push(ledger.locate(recipe, *output)?.map(|home| (number, (source.name(), home))));
                        }
                    }
                }
                Ok(places.into_iter().collect::<Option<Vec<_>>>())
            })?;
            self.peers.fetch(places.into_iter(), |number, matrix| drop(found[number].set(matrix)));
            for matrix in &mut found {
                match matrix.take() {
                    Some(Err(Trouble::Unreachable(holder))) => self.shared.change(|ledger| ledger.lose(holder)),
                    Some(Err(Trouble::Fault(fault))) => return Err(fault),
                    other => other.into_iter().for_each(|other| drop(matrix.set(other))),
                }
            }
        }
        Ok(found.into_iter().filter_map(|matrix| matrix.into_inner()?.ok()).collect())
    }

    fn scratch(&self) -> Option<&Path> {
        self.scratch.as_deref()
    }

    fn driver_node(&self) -> usize {
        self.driver_node
    }

    fn take_warnings(&self) -> Vec<Fault> {
        let losses = self.shared.ledger().map(|mut ledger| std::mem::take(&mut ledger.losses)).unwrap_or_default();
        let warning = |node: usize| {
            fault!("the node at {} is lost, so the others make its blocks again", self.peers.addresses[node].ip())
        };
        losses.into_iter().map(warning).collect()
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        self.shared.ledger().into_iter().for_each(|mut ledger| ledger.close());
    }
}

/// Without the secret.
impl fmt::Debug for Mesh {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Mesh").field(&self.peers.addresses).finish()
    }
}
