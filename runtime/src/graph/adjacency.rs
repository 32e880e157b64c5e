//! Lists of neighbours: four bytes an edge, and eight more if it has a weight.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use rayon::prelude::*;

use super::order::Order;
use crate::matrix::{Csr, Pattern, Sparse};
use crate::memory::Array;
use crate::{Result, parallel};

#[derive(Debug)]
pub struct Adjacency {
    /// Each vertex's first edge, and then the number of edges.
    pub starts: Array<usize>,
    /// Strictly ascending for each vertex, and all below the number of vertices.
    pub targets: Array<u32>,
    /// `None` if all are 1.
    pub weights: Option<Array<f64>>,
}

/// Edges in any order, in pieces that threads can go through side by side.
pub trait Edges: Sync {
    fn is_weighted(&self) -> bool;
    fn pieces(&self) -> usize;
    fn for_each(&self, piece: usize, visit: impl FnMut(u32, u32, f64));
}

/// What becomes of the weights of an edge that is listed more than once.
#[derive(Clone, Copy, PartialEq)]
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

/// Lets threads write to different elements of one array.
struct Shared<T>(*mut T);

// SAFETY: its users write only to elements that no other thread touches.
unsafe impl<T> Sync for Shared<T> {}

pub fn as_atomic(numbers: &mut [u32]) -> &[AtomicU32] {
    // SAFETY: the two types have one size and alignment, and the borrow is exclusive.
    unsafe { std::slice::from_raw_parts(numbers.as_mut_ptr().cast(), numbers.len()) }
}

pub fn check_vertex_count(vertices: usize) -> Result<()> {
    if vertices < u32::MAX as usize {
        Ok(())
    } else {
        Err(fault!("a graph can have up to {} vertices, but this has {vertices}", u32::MAX - 1))
    }
}

/// The running totals of the counts, from 0.
fn starts_of(counts: impl ExactSizeIterator<Item = usize>) -> Result<Array<usize>> {
    let mut total = 0;
    let (length, totals) = (counts.len() + 1, [0].into_iter().chain(counts));
    Array::collect(
        length,
        totals.map(|count| {
            total += count;
            total
        }),
    )
}

impl Adjacency {
    pub fn vertices(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn edges(&self) -> usize {
        self.targets.len()
    }

    #[inline]
    pub fn degree(&self, vertex: usize) -> usize {
        self.starts[vertex + 1] - self.starts[vertex]
    }

    #[inline]
    pub fn neighbours(&self, vertex: usize) -> &[u32] {
        &self.targets[self.starts[vertex]..self.starts[vertex + 1]]
    }

    /// Each edge of a vertex, with its weight.
    #[inline]
    pub fn edges_of(&self, vertex: usize) -> impl Iterator<Item = (u32, f64)> {
        (self.starts[vertex]..self.starts[vertex + 1])
            .map(|edge| (self.targets[edge], self.weights.as_ref().map_or(1.0, |weights| weights[edge])))
    }

    /// About this many ranges of vertices with equal work, where a vertex counts as much as an edge.
    pub fn balanced(&self, count: usize) -> Vec<Range<usize>> {
        let first_with = |work: usize| {
            let (mut low, mut high) = (0, self.vertices());
            while low < high {
                let middle = (low + high) / 2;
                (low, high) = if self.starts[middle] + middle < work { (middle + 1, high) } else { (low, middle) };
            }
            low
        };
        let shares = parallel::even_ranges(self.edges() + self.vertices(), count);
        shares.into_iter().map(|work| first_with(work.start)..first_with(work.end)).collect()
    }

    fn tasks(&self) -> Vec<Range<usize>> {
        self.balanced(parallel::task_count(self.edges() + self.vertices()))
    }

    /// Lists of the given lengths, which `fill` writes on all threads. It gets a vertex and room for its edges.
    pub fn filled<S: Default>(
        degrees: impl ExactSizeIterator<Item = usize>,
        is_weighted: bool,
        fill: impl Fn(&mut S, usize, &mut [u32], &mut [f64]) + Sync,
    ) -> Result<Adjacency> {
        let starts = starts_of(degrees)?;
        let edges = starts[starts.len() - 1];
        let weights = is_weighted.then(|| Array::scratch(edges)).transpose()?;
        let mut lists = Adjacency { starts, targets: Array::scratch(edges)?, weights };
        lists.for_each_list(|state, vertex, targets, weights| {
            fill(state, vertex, targets, weights);
            Ok(0)
        })?;
        Ok(lists)
    }

    /// Gives what `change` says of each vertex. The weights that it gets are empty if there are none.
    fn for_each_list<S: Default>(
        &mut self,
        change: impl Fn(&mut S, usize, &mut [u32], &mut [f64]) -> Result<u32> + Sync,
    ) -> Result<Array<u32>> {
        let (tasks, mut results) = (self.tasks(), Array::scratch(self.vertices())?);
        let starts = &self.starts;
        let lengths = || tasks.iter().map(|vertices| starts[vertices.end] - starts[vertices.start]);
        let weights = parallel::split(self.weights.as_deref_mut().unwrap_or_default(), lengths());
        let rooms = parallel::split(&mut self.targets, lengths()).into_iter().zip(weights);
        let rooms = rooms.zip(parallel::split(&mut results, tasks.iter().map(Range::len)));
        parallel::map(
            tasks.iter().cloned().zip(rooms).collect(),
            |(vertices, ((mut targets, mut weights), results))| {
                let mut state = S::default();
                for (vertex, result) in vertices.zip(results) {
                    let degree = ..starts[vertex + 1] - starts[vertex];
                    let own = (
                        targets.split_off_mut(degree).unwrap_or_default(),
                        weights.split_off_mut(degree).unwrap_or_default(),
                    );
                    *result = change(&mut state, vertex, own.0, own.1)?;
                }
                Ok(())
            },
        )?;
        Ok(results)
    }

    /// With `both_ways`, each edge but a self-loop is also added in reverse. `name` says what a vertex is called.
    pub fn of_edges(
        vertices: usize,
        edges: &impl Edges,
        both_ways: bool,
        repeats: Repeats,
        name: &(dyn Fn(usize) -> String + Sync),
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
        let mut listed = Adjacency { starts, targets: Array::scratch(count)?, weights };
        let places =
            (Shared(listed.targets.as_mut_ptr()), listed.weights.as_mut().map(|weights| Shared(weights.as_mut_ptr())));
        for_each_edge(edges, both_ways, |source, target, weight| {
            let (edge, (targets, weights)) = (take(source), &places);
            assert!(edge < count);
            // SAFETY: each edge number is inside the arrays, and is taken once.
            unsafe {
                targets.0.add(edge).write(target);
                weights.iter().for_each(|weights| weights.0.add(edge).write(weight));
            }
        });
        let kept = listed.for_each_list(|pairs, source, targets, weights| {
            sort_list(pairs, targets, weights);
            merge_repeats(targets, weights, repeats).map_err(|(target, [a, b])| {
                fault!(
                    "the edge from {} to {} is listed with the weights {a} and {b}",
                    name(source),
                    name(target as usize)
                )
                .help("say what becomes of them: `repeats = \"sum\"`, `\"min\"` or `\"max\"`")
            })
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

    pub fn of_matrix(csr: &Csr) -> Result<Adjacency> {
        let vertices = csr.pattern.rows;
        check_vertex_count(vertices)?;
        let is_weighted = csr.values.par_chunks(1 << 16).any(|values| values.iter().any(|&value| value != 1.0));
        Adjacency::filled((0..vertices).map(|row| csr.row(row).0.len()), is_weighted, |(), row, targets, weights| {
            let (cols, values) = csr.row(row);
            targets.iter_mut().zip(cols).for_each(|(target, &col)| *target = col as u32);
            weights.copy_from_slice(&values[..weights.len()]);
        })
    }

    /// An edge of weight 0 is lost.
    pub fn to_matrix(&self) -> Result<Sparse> {
        let (size, columns) =
            (self.vertices(), Array::collect(self.edges(), self.targets.iter().map(|&target| target as usize))?);
        let pattern = Pattern { rows: size, cols: size, row_ids: None, starts: Array::copy_of(&self.starts)?, columns };
        let values = self
            .weights
            .as_deref()
            .map_or_else(|| Array::collect(self.edges(), std::iter::repeat(1.0)), Array::copy_of)?;
        Ok(Sparse::new(Csr::with_values(pattern.into(), values)?, Element::F64))
    }

    pub fn transposed(&self) -> Result<Adjacency> {
        Adjacency::of_edges(self.vertices(), &self.listed(true, true), false, Repeats::Min, &|_| String::new())
    }

    pub fn listed(&self, reversed: bool, with_weights: bool) -> impl Edges {
        Listed { lists: self, tasks: self.tasks(), reversed, with_weights }
    }

    pub fn count_in_degrees(&self) -> Result<Array<u32>> {
        // Each thread counts by itself, as long as that takes less memory than the edges do.
        let copies = rayon::current_num_threads().min(self.edges() / self.vertices().max(1)).max(1);
        let counts = parallel::map(self.targets.chunks(self.edges().div_ceil(copies).max(1)).collect(), |targets| {
            let mut counts = Array::<u32>::zeroed(self.vertices())?;
            targets.iter().for_each(|&target| counts[target as usize] += 1);
            Ok(counts)
        })?;
        Array::collect(
            self.vertices(),
            (0..self.vertices()).map(|vertex| counts.iter().map(|counts| counts[vertex]).sum()),
        )
    }

    pub(super) fn renumbered(&self, order: &Order) -> Result<Adjacency> {
        let degrees = order.original.iter().map(|&vertex| self.degree(vertex as usize));
        Adjacency::filled(degrees, self.weights.is_some(), |pairs, vertex, targets, weights| {
            let old = order.original[vertex] as usize;
            targets
                .iter_mut()
                .zip(self.neighbours(old))
                .for_each(|(target, &old)| *target = order.position[old as usize]);
            weights.iter_mut().zip(self.edges_of(old)).for_each(|(weight, edge)| *weight = edge.1);
            sort_list(pairs, targets, weights);
        })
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

/// By target and then by weight, so that the order in which threads wrote the edges does not matter.
fn sort_list(pairs: &mut Vec<(u32, f64)>, targets: &mut [u32], weights: &mut [f64]) {
    if weights.is_empty() {
        return targets.sort_unstable();
    }
    pairs.extend(targets.iter().copied().zip(weights.iter().copied()));
    pairs.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    targets.iter_mut().zip(weights).zip(pairs.drain(..)).for_each(|((target, weight), pair)| (*target, *weight) = pair);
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
