//! Makes lists of neighbours from edges that come in any order, and perhaps more than once.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Labels;
use super::adjacency::{Adjacency, check_vertex_count, sort_list, starts_of};
use crate::base::Result;
use crate::memory::Array;

/// Edges in any order, in pieces that threads can go through side by side.
pub trait Edges: Sync {
    fn is_weighted(&self) -> bool;
    fn pieces(&self) -> usize;
    fn for_each(&self, piece: usize, visit: impl FnMut(u32, u32, f64));
}

/// What becomes of the weights of an edge that is listed more than once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Repeats {
    MustAgree,
    Sum,
    Min,
    Max,
}

impl Repeats {
    pub fn named(name: Option<&str>) -> Result<Repeats> {
        match name {
            None => Ok(Repeats::MustAgree),
            Some("sum") => Ok(Repeats::Sum),
            Some("min") => Ok(Repeats::Min),
            Some("max") => Ok(Repeats::Max),
            Some(_) => Err(fault!("`repeats` must be \"sum\", \"min\" or \"max\"")),
        }
    }
}

/// An edge that is listed with two weights.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clash {
    pub source: usize,
    pub target: usize,
    pub weights: [f64; 2],
}

impl Clash {
    pub fn fault(self, labels: &Labels) -> Fault {
        let ([source, target], [a, b]) = ([self.source, self.target].map(|vertex| labels.of(vertex)), self.weights);
        fault!("the edge from {source} to {target} is listed with the weights {a} and {b}")
            .help("say what becomes of them: `repeats = \"sum\"`, `\"min\"` or `\"max\"`")
    }
}

/// Lets threads write to different elements of one array.
struct Shared<T>(*mut T);

// SAFETY: its users write only to elements that no other thread touches.
unsafe impl<T: Send> Sync for Shared<T> {}

impl Adjacency {
    /// With `both_ways`, each edge but a self-loop is also added in reverse.
    pub fn of_edges(
        vertices: usize,
        edges: &impl Edges,
        both_ways: bool,
        repeats: Repeats,
        refuse: &(dyn Fn(Clash) -> Fault + Sync),
    ) -> Result<Adjacency> {
        check_vertex_count(vertices)?;
        let mut next = Array::<usize>::zeroed(vertices)?;
        // SAFETY: the two types have one size and alignment, and `next` is not used otherwise from here on.
        let next: &[AtomicUsize] = unsafe { std::slice::from_raw_parts(next.as_mut_ptr().cast(), vertices) };
        let take = |vertex: u32| next[vertex as usize].fetch_add(1, Ordering::Relaxed);
        for_each_edge(edges, both_ways, |source, _, _| _ = take(source));
        let starts = starts_of(next.iter().map(|count| count.load(Ordering::Relaxed)))?;
        next.iter().zip(&*starts).for_each(|(next, &start)| next.store(start, Ordering::Relaxed));
        let count = starts[vertices];
        let weights = (edges.is_weighted() || repeats == Repeats::Sum).then(|| Array::scratch(count)).transpose()?;
        let mut listed = Adjacency::new(starts, Array::scratch(count)?, weights);
        let places = (Shared(listed.targets.raw()), listed.weights.as_ref().map(|weights| Shared(weights.raw())));
        for_each_edge(edges, both_ways, |source, target, weight| {
            let (edge, (targets, weights)) = (take(source), &places);
            assert!(edge < listed.starts[source as usize + 1], "both passes see the same edges");
            // SAFETY: the number lies in its source's own part of the arrays, and the counter gives it out once.
            unsafe {
                targets.0.add(edge).write(target);
                weights.iter().for_each(|weights| weights.0.add(edge).write(weight));
            }
        });
        let kept = listed.for_each_list(|pairs, source, targets, weights| {
            sort_list(pairs, targets, weights);
            merge_repeats(targets, weights, repeats)
                .map_err(|(target, weights)| refuse(Clash { source, target: target as usize, weights }))
        })?;
        listed.trimmed(&kept)
    }

    /// Keeps the first edges of each vertex, and the weights only if one of those is not 1.
    fn trimmed(mut self, kept: &[u32]) -> Result<Adjacency> {
        let is_unit = |vertex: usize| self.edges_of(vertex).take(kept[vertex] as usize).all(|edge| edge.1 == 1.0);
        if self.weights.is_some() && (0..self.vertices()).into_par_iter().all(is_unit) {
            self.weights = None;
        }
        if kept.iter().map(|&count| count as usize).sum::<usize>() == self.edges() {
            return Ok(self);
        }
        Adjacency::filled(
            kept.iter().map(|&count| count as usize),
            self.weights.is_some(),
            |(), vertex, targets, weights| {
                targets.copy_from_slice(&self.neighbours(vertex)[..targets.len()]);
                weights.iter_mut().zip(self.edges_of(vertex)).for_each(|(weight, edge)| *weight = edge.1);
            },
        )
    }

    pub fn transposed(&self) -> Result<Adjacency> {
        Adjacency::of_distinct(self.vertices(), &self.listed(true, true))
    }

    /// For edges of which none is listed twice.
    pub fn of_distinct(vertices: usize, edges: &impl Edges) -> Result<Adjacency> {
        Adjacency::of_edges(vertices, edges, false, Repeats::Min, &|_| unreachable!("`min` settles any weights"))
    }

    pub fn listed(&self, reversed: bool, with_weights: bool) -> impl Edges {
        Listed { lists: self, tasks: self.tasks(), reversed, with_weights }
    }
}

fn for_each_edge(edges: &impl Edges, both_ways: bool, visit: impl Fn(u32, u32, f64) + Sync) {
    (0..edges.pieces()).into_par_iter().with_max_len(1).for_each(|piece| {
        edges.for_each(piece, |source, target, weight| {
            visit(source, target, weight);
            if both_ways && source != target {
                visit(target, source, weight);
            }
        })
    });
}

/// Gives how many edges are left at the front, or the target and the weights of one that is in doubt.
fn merge_repeats(
    targets: &mut [u32],
    weights: &mut [f64],
    repeats: Repeats,
) -> std::result::Result<u32, (u32, [f64; 2])> {
    let mut kept = 0;
    for edge in 0..targets.len() {
        let is_new = kept == 0 || targets[kept - 1] != targets[edge];
        kept += usize::from(is_new);
        targets[kept - 1] = targets[edge];
        let Some(&weight) = weights.get(edge) else { continue };
        weights[kept - 1] = match (weights[kept - 1], repeats) {
            _ if is_new => weight,
            (earlier, Repeats::MustAgree) if earlier != weight && !weight.is_nan() => {
                return Err((targets[edge], [earlier, weight]));
            }
            (earlier, Repeats::Sum) => earlier + weight,
            (earlier, Repeats::Min) if !weight.is_nan() => earlier,
            (earlier, _) if earlier.is_nan() => earlier,
            _ => weight,
        };
    }
    Ok(kept as u32)
}

struct Listed<'a> {
    lists: &'a Adjacency,
    tasks: Vec<Range<usize>>,
    reversed: bool,
    with_weights: bool,
}

impl Edges for Listed<'_> {
    fn is_weighted(&self) -> bool {
        self.with_weights && self.lists.weights.is_some()
    }

    fn pieces(&self) -> usize {
        self.tasks.len()
    }

    fn for_each(&self, piece: usize, mut visit: impl FnMut(u32, u32, f64)) {
        for vertex in self.tasks[piece].clone() {
            for (other, weight) in self.lists.edges_of(vertex) {
                if self.reversed { visit(other, vertex as u32, weight) } else { visit(vertex as u32, other, weight) }
            }
        }
    }
}
