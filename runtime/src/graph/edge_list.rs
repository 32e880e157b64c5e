//! Makes lists of neighbours from edges that come in any order, and perhaps more than once.

use std::ops::Range;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Labels;
use super::adjacency::{Adjacency, check_vertex_count, sort_list};
use crate::base::Result;
use crate::matrix::grouping::{Grouped, Listing, grouped};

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

/// Edges as entries that are grouped by their sources, with or without their weights.
struct BySource<'a, E, V> {
    edges: &'a E,
    both_ways: bool,
    kept: V,
}

impl<E: Edges, V, F: Fn(f64) -> V + Sync> Listing<u32, V> for BySource<'_, E, F> {
    fn pieces(&self) -> usize {
        self.edges.pieces()
    }

    fn for_each(&self, piece: usize, mut visit: impl FnMut(usize, u32, V)) {
        self.edges.for_each(piece, |source, target, weight| {
            visit(source as usize, target, (self.kept)(weight));
            if self.both_ways && source != target {
                visit(target as usize, source, (self.kept)(weight));
            }
        })
    }
}

/// Each list is in the order in which its edges come.
fn unsorted(vertices: usize, edges: &impl Edges, both_ways: bool, is_weighted: bool) -> Result<Adjacency> {
    if is_weighted {
        let Grouped { starts, indices, values } =
            grouped(vertices, &BySource { edges, both_ways, kept: |weight| weight })?;
        return Ok(Adjacency::new(starts, indices, Some(values)));
    }
    let Grouped { starts, indices, .. } = grouped(vertices, &BySource { edges, both_ways, kept: |_| () })?;
    Ok(Adjacency::new(starts, indices, None))
}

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
        let mut listed = unsorted(vertices, edges, both_ways, edges.is_weighted() || repeats == Repeats::Sum)?;
        let kept = listed.for_each_list(|space, source, targets, weights| {
            sort_list(space, targets, weights)?;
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
                Ok(())
            },
        )
    }

    pub fn transposed(&self) -> Result<Adjacency> {
        unsorted(self.vertices(), &self.listed(true, true), false, self.weights.is_some())
    }

    /// For edges of which none is listed twice.
    pub fn of_distinct(vertices: usize, edges: &impl Edges) -> Result<Adjacency> {
        Adjacency::of_edges(vertices, edges, false, Repeats::Min, &|_| unreachable!("`min` settles any weights"))
    }

    pub fn listed(&self, reversed: bool, with_weights: bool) -> impl Edges {
        Listed { lists: self, tasks: self.tasks(), reversed, with_weights }
    }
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

    #[inline]
    fn for_each(&self, piece: usize, mut visit: impl FnMut(u32, u32, f64)) {
        let (starts, targets, weights) =
            (&self.lists.starts[..], &self.lists.targets[..], self.lists.weights.as_deref().unwrap_or_default());
        for vertex in self.tasks[piece].clone() {
            let own = starts[vertex]..starts[vertex + 1];
            for (edge, &other) in own.clone().zip(&targets[own]) {
                let (source, target) = if self.reversed { (other, vertex as u32) } else { (vertex as u32, other) };
                visit(source, target, weights.get(edge).copied().unwrap_or(1.0));
            }
        }
    }
}
