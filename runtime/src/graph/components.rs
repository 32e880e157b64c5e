//! Weakly connected components by union-find on all threads.
//!
//! The shortcut is Afforest's (Sutton, Ben-Nun and Barak, IPDPS 2018): two edges a vertex already join most of the
//! largest component, whose other edges then need no look.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::Graph;
use super::adjacency::as_atomic;
use crate::base::{Result, parallel};
use crate::memory::Array;

const FIRST_EDGES: usize = 2;
const SAMPLES: usize = 1024;

/// A parent is never higher than its child, so each root is the lowest member of its set.
struct Forest<'a>(&'a [AtomicU32]);

impl Forest<'_> {
    #[inline(always)]
    fn root(&self, mut vertex: u32) -> u32 {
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
    fn link(&self, mut a: u32, mut b: u32) {
        loop {
            (a, b) = (self.root(a), self.root(b));
            if a == b || self.0[a.max(b) as usize].compare_exchange(a.max(b), a.min(b), Relaxed, Relaxed).is_ok() {
                return;
            }
        }
    }
}

pub fn lowest_members(graph: &Graph) -> Result<Array<f64>> {
    let (lists, vertices) = (&graph.out, graph.vertices());
    let mut parents = Array::collect(vertices, 0..)?;
    let forest = Forest(as_atomic(&mut parents));
    let all = || (0..vertices as u32).into_par_iter().with_min_len(1 << 12);
    all().for_each(|vertex| {
        lists.neighbours(vertex as usize).iter().take(FIRST_EDGES).for_each(|&other| forest.link(vertex, other))
    });
    let mut sample: Vec<u32> =
        (0..vertices as u32).step_by(vertices / SAMPLES + 1).map(|vertex| forest.root(vertex)).collect();
    sample.sort_unstable();
    // An edge that leaves the largest component is seen from its other end only if edges run both ways.
    let largest =
        sample.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).map(|same| same[0]).filter(|_| !graph.directed);
    all()
        .filter(|&vertex| lists.degree(vertex as usize) > FIRST_EDGES && Some(forest.root(vertex)) != largest)
        .for_each(|vertex| {
            lists.neighbours(vertex as usize)[FIRST_EDGES..].iter().for_each(|&other| forest.link(vertex, other));
        });
    let mut lowest = Array::scratch(vertices)?;
    parallel::for_each_piece(&mut lowest, parallel::rows_per_task(4), |first, piece| {
        (first as u32..).zip(piece).for_each(|(vertex, slot)| *slot = forest.root(vertex).into());
    });
    Ok(lowest)
}
