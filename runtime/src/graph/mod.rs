//! Graphs, and the algorithms on them that are not written in Marlin.

mod adjacency;
pub mod components;
pub mod distances;
mod edge_list;
mod labels;
pub mod order;
pub mod part;
pub mod triangles;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use marlin_compiler::facts::{GraphFacts, Traits};
use marlin_compiler::fault;
use rayon::prelude::*;

use crate::base::Result;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
pub use adjacency::{Adjacency, check_vertex_count, wider};
pub use edge_list::{Clash, Edges, Repeats};
pub use labels::Labels;
use order::Order;

/// What is derived from the edges is made when first needed, and kept.
#[derive(Debug)]
pub struct Graph {
    /// An undirected edge is there both ways, a self-loop once.
    pub(crate) out: Arc<Adjacency>,
    pub(crate) directed: bool,
    pub(crate) labels: Arc<Labels>,
    /// Whether its vertices are already numbered by falling in-degree.
    pub(crate) is_sorted: bool,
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
            is_sorted: false,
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

    /// For lists that are ready for RADAR, with edges into the first `with_in_edges` vertices only.
    pub fn of_sorted(out: Adjacency, with_in_edges: usize) -> Graph {
        let (traits, plain) = (Traits { is_skewed: true, with_in_edges }, Labels::CountedFrom(0).into());
        Graph { is_sorted: true, traits: traits.into(), full_passes: 1.into(), ..Graph::new(out.into(), true, plain) }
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

    pub fn outline(&self) -> Outline<'_> {
        let facts =
            GraphFacts { vertices: self.vertices(), edges: self.out.edges(), directed: self.directed, traits: None };
        Outline { facts, is_weighted: self.out.weights.is_some(), labels: &self.labels }
    }

    pub fn to_matrix(&self) -> Result<Matrix> {
        self.out.to_matrix(self.vertices()).map(Matrix::from)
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

/// A number as one of this many vertices.
#[inline]
pub fn vertex(number: f64, count: usize) -> Result<u32> {
    let vertex = number as u32;
    if f64::from(vertex) == number && (vertex as usize) < count {
        return Ok(vertex);
    }
    Err(fault!("{number} is not a vertex of this graph, which has {count}")
        .help("vertices are numbered from 0; `vertex(G, label)` gives the number of a label"))
}

#[inline]
pub fn vertex_in_frontier(number: f64, count: usize) -> Result<u32> {
    vertex(number, count).map_err(|fault| fault.within("in the frontier"))
}

/// What can be asked of a graph wherever its edges are.
#[derive(Clone, Copy)]
pub struct Outline<'a> {
    pub facts: GraphFacts,
    pub is_weighted: bool,
    pub labels: &'a Arc<Labels>,
}

impl Outline<'_> {
    /// As `print` shows it.
    pub fn to_text(self) -> String {
        let weighted = if self.is_weighted { ", weighted" } else { "" };
        let kind = if self.facts.directed { "directed" } else { "undirected" };
        format!("{kind} graph of {} vertices{weighted}", self.facts.vertices)
    }
}

pub fn count(counter: &AtomicUsize, happens: bool) -> usize {
    if happens { counter.fetch_add(1, Ordering::Relaxed) } else { counter.load(Ordering::Relaxed) }
}

/// The vertices in the words of a bitmap, ascending.
pub fn members(bitmap: impl Iterator<Item = u64>) -> impl Iterator<Item = u32> {
    let of_word = |(word, bits): (usize, u64)| {
        let rests = std::iter::successors(Some(bits).filter(|&bits| bits != 0), |bits| {
            Some(bits & (bits - 1)).filter(|&rest| rest != 0)
        });
        rests.map(move |bits| 64 * word as u32 + bits.trailing_zeros())
    };
    bitmap.enumerate().flat_map(of_word)
}
