//! What the code of an edge loop depends on, beside its body.

use marlin_compiler::edges::{self, Body, Choice, Kind, Pass};
use marlin_compiler::ops::End;
use smallvec::SmallVec;

use super::frontier::Frontier;
use super::scatter;
use crate::graph::Adjacency;

/// Where the updates of a vector go.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sink {
    /// To the end of a list.
    List,
    /// To the shared accumulator, which has an element for each vertex. No other thread updates the same element.
    Own,
    /// To the shared accumulator.
    Atomic,
    /// To the thread's copy, which covers every vertex that can be updated.
    Copy,
    /// To the thread's copy for a vertex whose number is below the hubs, and else as `Atomic`.
    FirstHubs,
    /// The same, by each vertex's rank in a table.
    ListedHubs,
}

/// How an operand is read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Scalar,
    /// At the rows of an edge's ends, in the loop's numbering. `is_packed` if those lie one element apart.
    Rows {
        is_single: bool,
        is_packed: bool,
    },
    Anywhere,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Spec {
    /// The end that the outer loop goes over.
    pub outer: End,
    /// Whether it takes its vertices from a list.
    pub has_list: bool,
    /// Whether the inner loop passes over the vertices that are not in a bitmap.
    pub has_bitmap: bool,
    /// Whether a vertex is done after its first update.
    pub stops_early: bool,
    /// Whether it has no inner loop, and lists the update that each vertex would get from an edge.
    pub skips_edges: bool,
    /// Whether it takes every edge of a graph so large that prefetching pays.
    pub looks_ahead: bool,
    pub is_renumbered: bool,
    pub is_weighted: bool,
    pub sinks: SmallVec<[Sink; 2]>,
    pub accesses: SmallVec<[Access; 4]>,
}

impl Spec {
    /// For [`super::Job::by_reach`].
    pub fn of_reach(body: &Body, may_pull: bool, accesses: SmallVec<[Access; 4]>) -> Spec {
        Spec {
            outer: End::Target,
            has_list: !may_pull,
            has_bitmap: false,
            stops_early: true,
            skips_edges: true,
            looks_ahead: false,
            is_renumbered: false,
            is_weighted: false,
            sinks: body.vectors.iter().map(|_| Sink::List).collect(),
            accesses,
        }
    }

    /// `hubs_receive_all` says that no edge enters a vertex that is not a hub.
    pub fn of(
        pass: &Pass,
        Choice { kind, hubs, .. }: Choice,
        hubs_receive_all: bool,
        lists: &Adjacency,
        frontier: &Frontier,
        accesses: SmallVec<[Access; 4]>,
    ) -> Spec {
        let stops_early = kind == Kind::Pull && pass.one_edge_settles;
        let is_short = pass.active_edges < edges::FEW_EDGES.min(pass.vertices)
            || edges::is_small(pass.active_edges, pass.vertices, 1);
        let (outer, inner) = if kind == Kind::Pull { (End::Target, End::Source) } else { (End::Source, End::Target) };
        let sink = |vector: usize| match kind {
            _ if stops_early || kind == Kind::Serial && is_short => Sink::List,
            _ if kind == Kind::Serial || !pass.body.updates(vector, inner) => Sink::Own,
            Kind::Radar | Kind::Hubdup if hubs == pass.vertices => Sink::Copy,
            Kind::Radar if hubs_receive_all && !pass.body.updates(vector, outer) => Sink::Copy,
            Kind::Radar => Sink::FirstHubs,
            Kind::Hubdup => Sink::ListedHubs,
            _ => Sink::Atomic,
        };
        Spec {
            outer,
            has_list: frontier.list.is_some(),
            has_bitmap: frontier.bitmap.is_some(),
            stops_early,
            skips_edges: false,
            looks_ahead: pass.vertices >= scatter::FEWEST_VERTICES
                && frontier.list.is_none()
                && frontier.bitmap.is_none(),
            is_renumbered: false,
            is_weighted: lists.weights.is_some(),
            sinks: (0..pass.body.vectors.len()).map(sink).collect(),
            accesses,
        }
    }
}
