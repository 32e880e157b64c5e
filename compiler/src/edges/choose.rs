//! Picks the kind of loop for one pass over a graph's edges.
//!
//! RADAR is from Balaji and Lucia, "Combining Data Duplication and Graph Reordering to Accelerate Parallel Graph
//! Processing", HPDC 2019.

use serde::{Deserialize, Serialize};

use super::body::{Body, Combine};
use crate::base::facts::Traits;
use crate::ops::End;

/// Fewer edges than this are not worth a second thread.
pub const FEW_EDGES: usize = 20_000;
/// A directed graph gets a transpose once this many passes would have gained from one.
const PASSES_TO_REPAY_A_TRANSPOSE: usize = 8;
/// Copies of this size take less time to clear and merge than atomics would cost.
const COPY_BYTES_PER_EDGE: usize = 32;
/// Going through a bit for each of this many vertices takes as long as listing and sorting one update.
const VERTICES_PER_MARKED_EDGE: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// Renumbered by falling in-degree; each thread has its own copy of the hubs.
    Radar,
    Atomic,
    /// Renumbered, with atomics.
    Sorted,
    /// Copies of the hubs, without renumbering.
    Hubdup,
    Pull,
    Serial,
}

impl Kind {
    pub const NAMES: [(Kind, &str); 6] = [
        (Self::Radar, "radar"),
        (Self::Atomic, "atomic"),
        (Self::Sorted, "sorted"),
        (Self::Hubdup, "hubdup"),
        (Self::Pull, "pull"),
        (Self::Serial, "serial"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn named(name: &str) -> Option<Kind> {
        Self::NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    pub fn renumbers(self) -> bool {
        matches!(self, Kind::Radar | Kind::Sorted)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct EdgeOptions {
    pub forced: Option<Kind>,
    pub hubs: Option<usize>,
    /// Of the last-level cache.
    pub cache_bytes: usize,
    /// Whether the order of sums must not depend on earlier passes, which a run that resumes has not made.
    pub is_resumable: bool,
}

pub struct Pass<'a> {
    pub body: &'a Body,
    pub one_edge_settles: bool,
    pub threads: usize,
    pub vertices: usize,
    /// An undirected edge counts both ways, here and in `active_edges`.
    pub edges: usize,
    /// Those that leave the frontier.
    pub active_edges: usize,
    pub has_in_edges: bool,
    /// How many earlier passes have gone over most of the edges, and how many would have done better to pull.
    pub full_passes: usize,
    pub missed_pulls: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub kind: Kind,
    /// How many vertices each thread has a copy of.
    pub hubs: usize,
    pub threads: usize,
}

/// Whether work for every vertex would cost more than the edges do.
pub fn is_small(active_edges: usize, vertices: usize, threads: usize) -> bool {
    active_edges < vertices / (4 * threads.max(2))
}

impl Pass<'_> {
    pub fn is_full(&self) -> bool {
        self.active_edges > self.edges / 2
    }

    /// Pulling skips the settled vertices and stops at the first edge that counts.
    pub fn gains_from_pull(&self) -> bool {
        self.one_edge_settles && self.active_edges > self.edges / 20
    }

    /// Whether a bit for each vertex, which says if an edge has reached it, stands in for the updates.
    pub fn goes_by_reach(&self, kind: Kind, options: &EdgeOptions) -> bool {
        let suits = match kind {
            Kind::Pull => true,
            Kind::Serial => self.active_edges * VERTICES_PER_MARKED_EDGE > self.vertices,
            Kind::Hubdup => options.forced.is_none(),
            _ => false,
        };
        suits && self.one_edge_settles && self.body.tests_only_targets()
    }
}

pub fn choose(pass: &Pass, options: &EdgeOptions, traits: impl Fn() -> Traits) -> Choice {
    let &Pass { vertices, active_edges, threads, body, .. } = pass;
    let copy_bytes = 8 * threads * body.vectors.len().max(1);
    let is_affordable = |copied: usize| copied * copy_bytes <= COPY_BYTES_PER_EDGE * active_edges;
    let kind = match options.forced {
        // However it is forced, a small frontier costs only its own edges.
        Some(_) if vertices > 64 * active_edges + FEW_EDGES => Kind::Serial,
        Some(forced) => forced,
        None if active_edges < FEW_EDGES || is_small(active_edges, vertices, threads) => Kind::Serial,
        None if pass.gains_from_pull() && (pass.has_in_edges || pass.missed_pulls >= PASSES_TO_REPAY_A_TRANSPOSE) => {
            Kind::Pull
        }
        None if pass.is_full() && pass.full_passes > 0 && traits().is_skewed => Kind::Radar,
        None if pass.is_full() && pass.has_in_edges && !body.updates_any(End::Source) => Kind::Pull,
        None if threads == 1 => Kind::Serial,
        None if is_affordable(vertices) || pass.goes_by_reach(Kind::Hubdup, options) => Kind::Hubdup,
        None => Kind::Atomic,
    };
    let in_cache = options.cache_bytes / copy_bytes;
    let hubs = match (kind, options.hubs) {
        (Kind::Radar | Kind::Hubdup, Some(hubs)) => hubs,
        (Kind::Radar, None) => {
            Some(traits().with_in_edges).filter(|&all| is_affordable(2 * all) || all < in_cache).unwrap_or(in_cache)
        }
        (Kind::Hubdup, None) if options.forced.is_some() => in_cache,
        (Kind::Hubdup, None) => vertices,
        _ => 0,
    };
    let choice = Choice { kind, hubs: hubs.min(vertices), threads: if kind == Kind::Serial { 1 } else { threads } };
    if body.must_repeat { without_atomic_sums(choice, pass, options, traits) } else { choice }
}

/// Atomic sums come in any order. So each thread gets a copy of all that it may add to, and there are only as many
/// threads as can be afforded.
fn without_atomic_sums(choice: Choice, pass: &Pass, options: &EdgeOptions, traits: impl Fn() -> Traits) -> Choice {
    let body = pass.body;
    let shared_end = if choice.kind == Kind::Pull { End::Source } else { End::Target };
    let is_shared_sum = |vector: usize| body.vectors[vector] == Combine::Add && body.updates(vector, shared_end);
    if choice.threads == 1 || !(0..body.vectors.len()).any(is_shared_sum) {
        return choice;
    }
    let kind = if choice.kind.renumbers() { Kind::Radar } else { Kind::Hubdup };
    let hubs =
        if kind == Kind::Radar && !body.updates_any(End::Source) { traits().with_in_edges } else { pass.vertices };
    let affordable =
        options.cache_bytes.max(COPY_BYTES_PER_EDGE * pass.active_edges) / (8 * body.vectors.len() * hubs.max(1));
    Choice { kind, hubs, threads: affordable.clamp(1, choice.threads) }
}
