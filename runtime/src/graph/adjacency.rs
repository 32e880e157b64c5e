//! Lists of neighbours: four bytes an edge, and eight more if it has a weight.

use std::ops::Range;
use std::sync::atomic::AtomicU32;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use rayon::prelude::*;

use super::order::Order;
use crate::base::{Result, parallel};
use crate::kernels::sorting::Sorter;
use crate::matrix::{ColumnRoom, Csr, Pattern, Sparse, Stored, ValueRoom, either_width, is_narrow};
use crate::memory::{Array, Held};
use crate::simd::folds::extreme;
use crate::simd::vectorized;

#[derive(Debug)]
pub struct Adjacency {
    /// Each vertex's first edge, and then the number of edges.
    pub starts: Held<usize>,
    /// Strictly ascending for each vertex, and all below the number of vertices.
    pub targets: Held<u32>,
    /// `None` if all are 1.
    pub weights: Option<Held<f64>>,
}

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

/// Of two ranges of weights.
pub fn wider([low, high]: [f64; 2], [a, b]: [f64; 2]) -> [f64; 2] {
    [if a < low || a.is_nan() { a } else { low }, high.max(b)]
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
    pub fn new(starts: Array<usize>, targets: Array<u32>, weights: Option<Array<f64>>) -> Adjacency {
        Adjacency { starts: starts.into(), targets: targets.into(), weights: weights.map(Held::from) }
    }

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

    pub(super) fn tasks(&self) -> Vec<Range<usize>> {
        self.balanced(parallel::task_count(self.edges() + self.vertices()))
    }

    /// Lists of the given lengths, which `fill` writes on all threads. It gets a vertex and room for its edges.
    pub fn filled<S: Default>(
        degrees: impl ExactSizeIterator<Item = usize>,
        is_weighted: bool,
        fill: impl Fn(&mut S, usize, &mut [u32], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Adjacency> {
        let starts = starts_of(degrees)?;
        let edges = starts[starts.len() - 1];
        let weights = is_weighted.then(|| Array::scratch(edges)).transpose()?;
        let mut lists = Adjacency::new(starts, Array::scratch(edges)?, weights);
        lists.for_each_list(|state, vertex, targets, weights| fill(state, vertex, targets, weights).map(|()| 0))?;
        Ok(lists)
    }

    /// Gives what `change` says of each vertex. The weights that it gets are empty if there are none.
    pub(super) fn for_each_list<S: Default>(
        &mut self,
        change: impl Fn(&mut S, usize, &mut [u32], &mut [f64]) -> Result<u32> + Sync,
    ) -> Result<Array<u32>> {
        let (tasks, mut results) = (self.tasks(), Array::scratch(self.vertices())?);
        let starts = &self.starts;
        let lengths = || tasks.iter().map(|vertices| starts[vertices.end] - starts[vertices.start]);
        fn own<T: bytemuck::Pod>(held: &mut Held<T>) -> &mut [T] {
            held.as_own().expect("only new lists are changed")
        }
        let weights = parallel::split(self.weights.as_mut().map(own).unwrap_or_default(), lengths());
        let rooms = parallel::split(own(&mut self.targets), lengths()).into_iter().zip(weights);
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

    pub fn of_matrix(csr: &Csr) -> Result<Adjacency> {
        let vertices = csr.pattern.rows;
        check_vertex_count(vertices)?;
        let is_weighted = either_width!(&csr.values, values => values.par_chunks(1 << 16).any(|values| values.iter().any(|&value| value != 1.0)));
        let starts = Array::from_fn(vertices + 1, |row| csr.pattern.starts[csr.pattern.slot_from(row)])?;
        let targets =
            either_width!(&csr.pattern.columns, cols => Array::from_fn(cols.len(), |edge| cols[edge].full() as u32))?;
        Ok(Adjacency::new(starts, targets, is_weighted.then(|| csr.values.all().widened()).transpose()?))
    }

    /// An edge of weight 0 is lost.
    fn all_entries(&self, cols: usize) -> Result<Csr> {
        let columns = ColumnRoom::from_fn(is_narrow(cols), self.edges(), |edge| self.targets[edge] as usize)?;
        let pattern = Pattern::new(self.vertices(), cols, Array::copy_of(&self.starts)?, columns);
        let values = match &self.weights {
            Some(weights) => ValueRoom::Wide(Array::copy_of(weights)?),
            None => ValueRoom::from_fn(is_narrow(cols), self.edges(), |_| 1.0)?,
        };
        Ok(Csr::new(pattern, values))
    }

    pub fn to_matrix(&self, cols: usize) -> Result<Sparse> {
        let Csr { pattern, values } = self.all_entries(cols)?;
        Ok(Sparse::new(Csr::with_values(pattern, values)?, Element::F64))
    }

    /// With an entry for each edge, even of weight 0. It is fit only for being written.
    pub fn to_matrix_with_zeros(&self) -> Result<Sparse> {
        Ok(Sparse::new(self.all_entries(self.vertices())?, Element::F64))
    }

    /// The least weight, or nan if there is one, and the greatest.
    pub fn weight_range(&self) -> [f64; 2] {
        let of_piece = |weights: &[f64]| {
            vectorized!(|level| [extreme(weights, true, false, level).0, extreme(weights, false, false, level).0])
        };
        let pieces = self.weights.as_deref().unwrap_or(&[1.0]).par_chunks(1 << 13);
        pieces.map(of_piece).reduce(|| [f64::INFINITY, f64::NEG_INFINITY], wider)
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
        Adjacency::filled(degrees, self.weights.is_some(), |space, vertex, targets, weights| {
            let old = order.original[vertex] as usize;
            targets
                .iter_mut()
                .zip(self.neighbours(old))
                .for_each(|(target, &old)| *target = order.position[old as usize]);
            weights.iter_mut().zip(self.edges_of(old)).for_each(|(weight, edge)| *weight = edge.1);
            sort_list(space, targets, weights)
        })
    }
}

#[derive(Default)]
pub(super) struct SortingSpace {
    targets: Sorter<i32>,
    /// For targets that carry their places in the list.
    placed: Sorter<i64>,
    keys: Vec<i64>,
    weights: Vec<f64>,
}

/// By target and then by weight, so that the order in which threads wrote the edges does not matter.
pub(super) fn sort_list(space: &mut SortingSpace, targets: &mut [u32], weights: &mut [f64]) -> Result<()> {
    if targets.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    if weights.is_empty() {
        // As signed numbers, the upper half come first.
        space.targets.sort(bytemuck::cast_slice_mut(targets))?;
        targets.rotate_left(targets.partition_point(|&target| target > i32::MAX as u32));
        return Ok(());
    }
    let SortingSpace { placed, keys, weights: old, .. } = space;
    let bits = usize::BITS - targets.len().leading_zeros();
    keys.clear();
    keys.extend(targets.iter().zip(0..).map(|(&target, place)| ((u64::from(target) << bits | place) ^ 1 << 63) as i64));
    placed.sort(keys)?;
    old.clear();
    old.extend_from_slice(weights);
    for ((target, weight), &key) in targets.iter_mut().zip(&mut *weights).zip(&*keys) {
        (*target, *weight) = (((key as u64 ^ 1 << 63) >> bits) as u32, old[key as usize & !(usize::MAX << bits)]);
    }
    let mut rest = weights;
    for repeats in targets.chunk_by(|a, b| a == b) {
        rest.split_off_mut(..repeats.len()).unwrap_or_default().sort_unstable_by(f64::total_cmp);
    }
    Ok(())
}
