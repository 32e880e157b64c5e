//! Runs a `push`: picks the kind of loop for this frontier, compiles it once, and merges what it has recorded.
//!
//! A loop never writes to the vectors that it updates, so every read sees the values from before it. A loop with few
//! updates lists them. Any other adds into accumulators, of which each thread has its own for the hubs.

mod accumulate;
mod frame;
mod frontier;
mod generate;
mod listed;
pub mod on_part;
mod operands;
pub mod product;
mod reach;
mod scatter;
mod spec;
mod terms;

use std::sync::Arc;
use std::time::{Duration, Instant};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::edges::{self, Body, Choice, EdgeOptions, Kind, Pass};
use marlin_compiler::facts::Traits;
use marlin_compiler::fault;
use marlin_compiler::program::SiteId;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::base::Context;
use crate::cells::native::NativeFunction;
use crate::graph::order::Order;
use crate::graph::{Adjacency, Graph, count};
use crate::matrix::Matrix;
use crate::memory::Array;
use crate::value::Value;
use frontier::Frontier;
pub use frontier::is_mask;
pub use operands::{check_vertex_vector, is_read_by_vertex};
use spec::{Sink, Spec};

/// Threads take turns at chunks of about this many edges, and look for Ctrl-C between them.
const CHUNK_EDGES: usize = 1 << 16;

pub struct Request<'a> {
    pub body: &'a Body,
    pub graph: &'a Graph,
    pub frontier: Option<&'a Matrix>,
    pub wants_changed: bool,
}

pub struct Finished {
    /// The ascending vertices at which a vector has changed, if they were wanted.
    pub changed: Array<f64>,
    pub choice: Choice,
    /// Spent on renumbering the graph, and on transposing it.
    pub preparation: [Duration; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub fault: Fault,
    /// `None` for the loop as a whole.
    pub site: Option<SiteId>,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Failure { fault, site: None }
    }
}

pub type Outcome<T> = std::result::Result<T, Failure>;

/// The loops that have been compiled, by the address of their body.
#[derive(Clone)]
pub struct EdgeLoops {
    pub options: EdgeOptions,
    /// Whether other loops may be running beside these, so that a graph's history is a matter of chance.
    pub have_company: bool,
    compiled: FxHashMap<(usize, Spec), Arc<NativeFunction>>,
}

/// One pass, ready to run.
struct Job<'a> {
    context: &'a Context<'a>,
    body: &'a Body,
    spec: &'a Spec,
    function: &'a NativeFunction,
    lists: &'a Adjacency,
    frontier: &'a Frontier,
    /// For a loop that is renumbered, or looks its hubs up.
    order: Option<&'a Order>,
    hubs: usize,
    threads: usize,
    wants_changed: bool,
}

impl EdgeLoops {
    pub fn new(options: EdgeOptions) -> EdgeLoops {
        EdgeLoops { options, have_company: false, compiled: FxHashMap::default() }
    }

    /// The first operands are the updated vectors, which are replaced by their new values.
    pub fn run(&mut self, context: &Context, request: Request, operands: &mut [Value]) -> Outcome<Finished> {
        let Request { body, graph, wants_changed, .. } = request;
        let (vertices, vectors) = (graph.vertices(), body.vectors.len());
        operands[..vectors].iter_mut().try_for_each(|vector| operands::as_vertex_vector(vector, vertices))?;
        let mut frontier = Frontier::of(graph, request.frontier)?;
        let is_read_by_vertex = |(operand, value)| operands::is_read_by_vertex(body, operand, value, vertices);
        let by_vertex: SmallVec<[bool; 4]> = operands.iter().enumerate().map(is_read_by_vertex).collect();

        let mut pass = Pass {
            body,
            one_edge_settles: body
                .one_edge_settles(|term| operands::cannot_fail(body, term, |operand| by_vertex[operand])),
            threads: context.threads,
            vertices,
            edges: graph.out.edges(),
            active_edges: frontier.edges,
            has_in_edges: if self.have_company || self.options.is_resumable {
                !graph.directed
            } else {
                graph.has_in_edges()
            },
            full_passes: 0,
            missed_pulls: 0,
        };
        if !self.have_company {
            (pass.full_passes, pass.missed_pulls) =
                (count(&graph.full_passes, pass.is_full()), count(&graph.missed_pulls, pass.gains_from_pull()));
            pass.full_passes *= usize::from(!self.options.is_resumable);
        }
        let unknown = Traits { is_skewed: false, with_in_edges: vertices };
        let choice @ Choice { kind, hubs, threads } =
            edges::choose(&pass, &self.options, || graph.traits().unwrap_or(unknown));
        let by_reach = pass.goes_by_reach(kind, &self.options);

        let renumbers = kind.renumbers() && !graph.is_sorted;
        let is_new = [renumbers && graph.sorted.get().is_none(), kind == Kind::Pull && !pass.has_in_edges];
        let started = is_new.contains(&true).then(Instant::now);
        let lists = if renumbers {
            graph.sorted()?
        } else if kind == Kind::Pull {
            graph.incoming()?
        } else {
            &graph.out
        };
        let preparation =
            is_new.map(|is_new| started.filter(|_| is_new).map_or(Duration::ZERO, |started| started.elapsed()));
        let order = (renumbers || kind == Kind::Hubdup && hubs < vertices).then(|| graph.order()).transpose()?;
        let renumbering = order.filter(|_| renumbers);
        renumbering.map_or(Ok(()), |order| frontier.renumber(order))?;
        if kind == Kind::Pull && !by_reach {
            frontier.make_bitmap(vertices)?;
        }

        let mut updated = operands::arrange(operands, vectors, &by_vertex, renumbering)?;
        let accesses =
            operands.iter().zip(&by_vertex).map(|(value, &by_vertex)| operands::access(value, by_vertex)).collect();
        let hubs_receive_all = kind == Kind::Radar && hubs >= graph.traits()?.with_in_edges;
        let spec = if by_reach {
            Spec::of_reach(body, kind == Kind::Pull, accesses)
        } else {
            Spec { is_renumbered: renumbers, ..Spec::of(&pass, choice, hubs_receive_all, lists, &frontier, accesses) }
        };
        let key = (std::ptr::from_ref(body).addr(), spec);
        if !self.compiled.contains_key(&key) {
            let function = generate::compile(body, &key.1)
                .ok_or_else(|| fault!("`push` cannot be compiled for this processor"))?;
            self.compiled.insert(key.clone(), function.into());
        }
        let (function, order) = (&self.compiled[&key], order.map(|order| &**order));
        let job = Job {
            context,
            body,
            spec: &key.1,
            function,
            lists,
            frontier: &frontier,
            order,
            hubs,
            threads,
            wants_changed,
        };
        let accumulates = key.1.sinks.iter().any(|&sink| sink != Sink::List);
        let changed = if by_reach {
            job.by_reach(&graph.out, kind == Kind::Pull, operands, &mut updated.columns)?
        } else if accumulates {
            job.by_accumulators(operands, &mut updated.columns)?
        } else {
            job.by_list(operands, &mut updated.columns)?
        };
        updated.hand_back(operands, renumbering)?;
        Ok(Finished { changed, choice, preparation })
    }
}

#[inline]
fn differs(old: f64, new: f64) -> bool {
    old != new && !old.is_nan()
}

/// The results of the tasks, in order. Of several failures, the first task's is the one reported.
fn in_turns<T: Send, R: Send>(
    tasks: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> Outcome<R> + Sync + Send,
) -> Outcome<Vec<R>> {
    if threads == 1 {
        return tasks.into_iter().map(work).collect();
    }
    crate::base::parallel::map(tasks, |task| Ok(work(task)))?.into_iter().collect()
}
