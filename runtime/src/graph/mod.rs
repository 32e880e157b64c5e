//! Graphs, and the algorithms on them that are not written in Marlin.

mod adjacency;
pub mod components;
pub mod distances;
mod edge_list;
mod labels;
pub mod order;
pub mod triangles;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use marlin_compiler::facts::{GraphFacts, Traits};
use marlin_compiler::fault;
use rayon::prelude::*;

use crate::base::Result;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
pub use adjacency::Adjacency;
pub use edge_list::{Edges, Repeats};
pub use labels::Labels;
use order::Order;

/// What is derived from the edges is made when first needed, and kept.
#[derive(Debug)]
pub struct Graph {
    /// An undirected edge is there both ways, a self-loop once.
    pub(crate) out: Arc<Adjacency>,
    pub(crate) directed: bool,
    labels: Arc<Labels>,
    incoming: OnceLock<Arc<Adjacency>>,
    out_degrees: OnceLock<Dense>,
    in_degrees: OnceLock<Array<u32>>,
    in_degree_vector: OnceLock<Dense>,
    traits: OnceLock<Traits>,
    order: OnceLock<Arc<Order>>,
    pub(crate) sorted: OnceLock<Adjacency>,
    /// As [`marlin_compiler::edges::Pass`] counts them.
    pub(crate) full_passes: AtomicUsize,
    pub(crate) missed_pulls: AtomicUsize,
}

/// Not `get_or_init`: its waiting would deadlock a thread that takes up other work in the middle of `make`.
pub fn kept<T>(place: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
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
            in_degree_vector: OnceLock::new(),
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

    pub fn to_matrix(&self) -> Result<Matrix> {
        self.out.to_matrix().map(Matrix::from)
    }

    /// As `print` shows it.
    pub fn to_text(&self) -> String {
        let weighted = if self.out.weights.is_some() { ", weighted" } else { "" };
        let kind = if self.directed { "directed" } else { "undirected" };
        format!("{kind} graph of {} vertices{weighted}", self.vertices())
    }

    /// A number as one of its vertices.
    #[inline]
    pub fn vertex(&self, number: f64) -> Result<u32> {
        let (vertex, count) = (number as u32, self.vertices());
        if f64::from(vertex) == number && (vertex as usize) < count {
            return Ok(vertex);
        }
        Err(fault!("{number} is not a vertex of this graph, which has {count}")
            .help("vertices are numbered from 0; `vertex(G, label)` gives the number of a label"))
    }

    /// The same vertices with other edges.
    pub fn with_edges(&self, out: Arc<Adjacency>, directed: bool) -> Graph {
        Graph::new(out, directed, self.labels.clone())
    }

    /// It must be directed.
    pub fn reversed(&self) -> Result<Graph> {
        Ok(Graph { incoming: self.out.clone().into(), ..self.with_edges(self.incoming()?.clone(), true) })
    }

    /// An undirected edge counts once.
    pub fn edge_count(&self) -> usize {
        let has_loop = |&vertex: &usize| self.out.neighbours(vertex).binary_search(&(vertex as u32)).is_ok();
        let loops = || (0..self.vertices()).into_par_iter().filter(has_loop).count();
        if self.directed { self.out.edges() } else { (self.out.edges() + loops()) / 2 }
    }

    /// The least weight, or nan if there is one, and the greatest.
    pub fn weight_range(&self) -> [f64; 2] {
        let wider =
            |[low, high]: [f64; 2], [a, b]: [f64; 2]| [if a < low || a.is_nan() { a } else { low }, high.max(b)];
        let weights = self.out.weights.as_deref().unwrap_or(&[1.0]).par_iter();
        weights.map(|&weight| [weight; 2]).reduce(|| [f64::INFINITY, f64::NEG_INFINITY], wider)
    }

    pub fn out_degrees(&self) -> Result<Dense> {
        let degrees = self.out.starts.windows(2).map(|pair| (pair[1] - pair[0]) as f64);
        kept(&self.out_degrees, || Array::collect(self.vertices(), degrees).map(Dense::column)).cloned()
    }

    pub fn in_degree_vector(&self) -> Result<Dense> {
        let degrees = self.in_degrees()?.iter().map(|&degree| degree.into());
        kept(&self.in_degree_vector, || Array::collect(self.vertices(), degrees).map(Dense::column)).cloned()
    }

    pub(crate) fn has_in_edges(&self) -> bool {
        !self.directed || self.incoming.get().is_some()
    }

    pub(crate) fn incoming(&self) -> Result<&Arc<Adjacency>> {
        if self.directed { kept(&self.incoming, || self.out.transposed().map(Arc::new)) } else { Ok(&self.out) }
    }

    pub(crate) fn in_degrees(&self) -> Result<&[u32]> {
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

    pub(crate) fn order(&self) -> Result<&Arc<Order>> {
        kept(&self.order, || Order::by_falling(self.in_degrees()?, |vertex| self.out.degree(vertex)).map(Arc::new))
    }

    pub(crate) fn sorted(&self) -> Result<&Adjacency> {
        kept(&self.sorted, || self.out.renumbered(self.order()?))
    }
}

pub fn count(counter: &AtomicUsize, happens: bool) -> usize {
    if happens { counter.fetch_add(1, Ordering::Relaxed) } else { counter.load(Ordering::Relaxed) }
}
