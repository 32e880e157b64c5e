//! Graphs, and the loops over their edges.

mod adjacency;
mod components;
mod distances;
mod edge_list;
mod labels;
mod operators;
mod order;
pub mod product;
pub mod push;
pub mod renumbered;
mod triangles;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use marlin_compiler::edges::Traits;
use marlin_compiler::facts::GraphFacts;

use crate::Result;
use crate::matrix::Dense;
use crate::memory::Array;
pub use adjacency::Adjacency;
pub use edge_list::{Edges, Repeats};
pub use labels::Labels;
pub use operators::apply;
use order::Order;

/// What is derived from the edges is made when first needed, and kept.
#[derive(Debug)]
pub struct Graph {
    /// An undirected edge is there both ways, a self-loop once.
    out: Arc<Adjacency>,
    directed: bool,
    labels: Arc<Labels>,
    incoming: OnceLock<Arc<Adjacency>>,
    out_degrees: OnceLock<Dense>,
    in_degrees: OnceLock<Array<u32>>,
    traits: OnceLock<Traits>,
    order: OnceLock<Arc<Order>>,
    sorted: OnceLock<Adjacency>,
    /// As [`marlin_compiler::edges::Pass`] counts them.
    full_passes: AtomicUsize,
    missed_pulls: AtomicUsize,
}

/// Not `get_or_init`: its waiting would deadlock a thread that takes up other work in the middle of `make`.
fn kept<T>(place: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match place.get() {
        Some(known) => Ok(known),
        None => make().map(|made| place.get_or_init(|| made)),
    }
}

impl Graph {
    pub fn new(out: Arc<Adjacency>, directed: bool, labels: Arc<Labels>) -> Graph {
        let (incoming, out_degrees, in_degrees, traits, order, sorted, full_passes, missed_pulls) = Default::default();
        Graph {
            out,
            directed,
            labels,
            incoming,
            out_degrees,
            in_degrees,
            traits,
            order,
            sorted,
            full_passes,
            missed_pulls,
        }
    }

    /// What [`Graph::new`] was given.
    pub fn parts(&self) -> (&Adjacency, bool, &Labels) {
        (&self.out, self.directed, &self.labels)
    }

    pub fn vertices(&self) -> usize {
        self.out.vertices()
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    pub fn facts(&self) -> GraphFacts {
        GraphFacts { vertices: self.vertices(), edges: self.out.edges(), directed: self.directed, traits: None }
    }

    fn has_in_edges(&self) -> bool {
        !self.directed || self.incoming.get().is_some()
    }

    fn incoming(&self) -> Result<&Arc<Adjacency>> {
        if self.directed { kept(&self.incoming, || self.out.transposed().map(Arc::new)) } else { Ok(&self.out) }
    }

    fn in_degrees(&self) -> Result<&[u32]> {
        let listed = |lists: &Adjacency| {
            Array::collect(lists.vertices(), (0..lists.vertices()).map(|vertex| lists.degree(vertex) as u32))
        };
        let count = || if self.has_in_edges() { listed(self.incoming()?) } else { self.out.count_in_degrees() };
        kept(&self.in_degrees, count).map(|degrees| &**degrees)
    }

    pub fn traits(&self) -> Result<Traits> {
        let find = || {
            let degrees = self.in_degrees()?;
            let hub_degree = 4 * self.out.edges().div_ceil(self.vertices().max(1));
            let into_hubs: usize =
                degrees.iter().map(|&degree| degree as usize).filter(|&degree| degree > hub_degree).sum();
            let with_in_edges = degrees.iter().filter(|&&degree| degree > 0).count();
            Ok(Traits { is_skewed: 4 * into_hubs > self.out.edges(), with_in_edges })
        };
        kept(&self.traits, find).copied()
    }

    fn order(&self) -> Result<&Arc<Order>> {
        kept(&self.order, || Order::by_falling(self.in_degrees()?, |vertex| self.out.degree(vertex)).map(Arc::new))
    }

    fn sorted(&self) -> Result<&Adjacency> {
        kept(&self.sorted, || self.out.renumbered(self.order()?))
    }
}

fn count(counter: &AtomicUsize, happens: bool) -> usize {
    if happens { counter.fetch_add(1, Ordering::Relaxed) } else { counter.load(Ordering::Relaxed) }
}
