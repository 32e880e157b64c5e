//! Weakly connected components by union-find on all threads.
//!
//! The shortcut is Afforest's (Sutton, Ben-Nun and Barak, IPDPS 2018): two edges a vertex already join most of the
//! largest component, whose other edges then need no look.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::Graph;
use super::adjacency::as_atomic;
use crate::base::{Result, parallel};
use crate::memory::Array;

const FIRST_EDGES: usize = 2;
const SAMPLES: usize = 1024;
const VERTICES_PER_TASK: usize = 1 << 14;

/// A parent is never higher than its child, so each root is the lowest member of its set.
#[derive(Clone, Copy)]
struct Forest<'a>(&'a [AtomicU32]);

impl Forest<'_> {
    #[inline(always)]
    fn root(self, mut vertex: u32) -> u32 {
        loop {
            let parent = self.0[vertex as usize].load(Relaxed);
            let grandparent = self.0[parent as usize].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            // Any ancestor will do, so a stale one from another thread does no harm.
            self.0[vertex as usize].store(grandparent, Relaxed);
            vertex = grandparent;
        }
    }

    // Out of line, the whole search takes a quarter longer.
    #[inline(always)]
    fn link(self, mut a: u32, mut b: u32) {
        loop {
            (a, b) = (self.root(a), self.root(b));
            if a == b || self.0[a.max(b) as usize].compare_exchange(a.max(b), a.min(b), Relaxed, Relaxed).is_ok() {
                return;
            }
        }
    }
}

pub fn lowest_members(graph: &Graph) -> Result<Array<f64>> {
    // Slices held by value, since the way to them would be loaded again after each store to the forest.
    let (starts, targets, vertices) = (&*graph.out.starts, &*graph.out.targets, graph.vertices());
    let neighbours = move |vertex: u32| &targets[starts[vertex as usize]..starts[vertex as usize + 1]];
    let mut parents = Array::collect(vertices, 0..)?;
    let forest = Forest(as_atomic(&mut parents));
    let shares = || parallel::even_ranges(vertices, vertices.div_ceil(VERTICES_PER_TASK).max(1));
    parallel::for_each(shares(), move |share| {
        for vertex in share.start as u32..share.end as u32 {
            for &other in neighbours(vertex).iter().take(FIRST_EDGES) {
                forest.link(vertex, other);
            }
        }
    });
    let mut sample: Vec<u32> =
        (0..vertices as u32).step_by(vertices / SAMPLES + 1).map(|vertex| forest.root(vertex)).collect();
    sample.sort_unstable();
    // An edge that leaves the largest component is seen from its other end only if edges run both ways.
    let largest =
        sample.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).map(|same| same[0]).filter(|_| !graph.directed);
    parallel::for_each(shares(), move |share| {
        for vertex in share.start as u32..share.end as u32 {
            let later = neighbours(vertex).get(FIRST_EDGES..).unwrap_or_default();
            if !later.is_empty() && Some(forest.root(vertex)) != largest {
                later.iter().for_each(|&other| forest.link(vertex, other));
            }
        }
    });
    let mut lowest = Array::scratch(vertices)?;
    parallel::for_each_piece(&mut lowest, parallel::rows_per_task(4), |first, piece| {
        (first as u32..).zip(piece).for_each(|(vertex, slot)| *slot = forest.root(vertex).into());
    });
    Ok(lowest)
}
