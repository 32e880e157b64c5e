//! Least distances for weights that are not negative. Rounds of `push` would revisit most vertices of a road map many times.
//!
//! Vertices wait in buckets of distances, as in Meyer and Sanders' Δ-stepping, and those of one bucket go in any order. Where that
//! makes for too many visits, the buckets narrow, until it is Dijkstra's algorithm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Adjacency;
use crate::base::{Context, Result};
use crate::memory::Array;
use crate::simd::prefetch_near;

/// The buckets that are open at a time. Farther vertices wait in a heap.
const BUCKETS: usize = 1024;
const SAMPLES: usize = 255;
/// How many vertices ahead their edges are fetched.
const AHEAD: usize = 8;

struct Search<'a> {
    lists: &'a Adjacency,
    distances: Array<f64>,
    is_visited: Array<u8>,
    /// Each vertex with the distance at which it came in.
    buckets: Vec<Vec<(f64, u32)>>,
    /// The bits of Floats that are not negative sort as the Floats do.
    far: BinaryHeap<Reverse<(u64, u32)>>,
    /// Where the first bucket starts, and how many buckets there are to a unit of distance.
    origin: f64,
    scale: f64,
    last_used: usize,
}

pub fn from_source(context: &Context, lists: &Adjacency, source: u32) -> Result<Array<f64>> {
    let mut search = Search {
        lists,
        distances: Array::from_fn(lists.vertices(), |_| f64::INFINITY)?,
        is_visited: Array::zeroed(lists.vertices())?,
        buckets: vec![Vec::new(); BUCKETS],
        far: BinaryHeap::from([Reverse((0, source))]),
        origin: 0.0,
        scale: usual_weight(lists).recip().min(f64::MAX)
            * (lists.edges() as f64 / lists.vertices() as f64 / 4.0).max(1.0),
        last_used: 0,
    };
    search.distances[source as usize] = 0.0;
    while let Some(&Reverse((nearest, _))) = search.far.peek() {
        (search.origin, search.last_used) = (f64::from_bits(nearest), 0);
        while let Some(&Reverse((bits, vertex))) =
            search.far.peek().filter(|next| search.bucket_of(f64::from_bits(next.0.0)) < BUCKETS)
        {
            search.far.pop();
            search.add(f64::from_bits(bits), vertex);
        }
        if !search.empty_buckets(context)? {
            let waiting = search.buckets.iter_mut().flat_map(|bucket| bucket.drain(..));
            search.far.extend(waiting.map(|(distance, vertex)| Reverse((distance.to_bits(), vertex))));
            search.scale *= 16.0;
        }
    }
    Ok(search.distances)
}

/// The median of some weights that are not 0.
fn usual_weight(lists: &Adjacency) -> f64 {
    let weights = lists.weights.as_deref().unwrap_or_default();
    let sample = weights.iter().copied().step_by(weights.len() / SAMPLES + 1);
    let mut sample: Vec<f64> = sample.filter(|weight| weight.is_normal()).collect();
    sample.sort_unstable_by(f64::total_cmp);
    sample.get(sample.len() / 2).copied().unwrap_or(1.0)
}

impl Search<'_> {
    /// With an infinite scale, the first bucket has the distance `origin` alone, whose nan counts as 0.
    #[inline]
    fn bucket_of(&self, distance: f64) -> usize {
        ((distance - self.origin) * self.scale) as u32 as usize
    }

    #[inline]
    fn add(&mut self, distance: f64, vertex: u32) {
        match self.bucket_of(distance) {
            bucket @ ..BUCKETS => {
                self.buckets[bucket].push((distance, vertex));
                self.last_used = self.last_used.max(bucket);
            }
            _ => self.far.push(Reverse((distance.to_bits(), vertex))),
        }
    }

    /// Gives up once it has gone over more edges again than for the first time.
    fn empty_buckets(&mut self, context: &Context) -> Result<bool> {
        let (starts, targets) = (&self.lists.starts[..], &self.lists.targets[..]);
        let (weights, mut present, mut credit) = (self.lists.weights.as_deref(), Vec::new(), 0);
        let mut bucket = 0;
        while bucket <= self.last_used {
            if self.buckets[bucket].is_empty() {
                bucket += 1;
                continue;
            }
            if credit < 0 {
                return Ok(false);
            }
            context.check_cancelled()?;
            std::mem::swap(&mut present, &mut self.buckets[bucket]);
            for (place, &(distance, vertex)) in present.iter().enumerate() {
                if let Some(&(_, later)) = present.get(place + AHEAD) {
                    prefetch_near(targets.as_ptr().wrapping_add(starts[later as usize]));
                    prefetch_near(weights.unwrap_or_default().as_ptr().wrapping_add(starts[later as usize]));
                }
                let vertex = vertex as usize;
                if distance > self.distances[vertex] {
                    continue;
                }
                let (edges, is_again) =
                    (starts[vertex]..starts[vertex + 1], std::mem::replace(&mut self.is_visited[vertex], 1) == 1);
                credit += if is_again { -(edges.len() as isize) } else { edges.len() as isize };
                for edge in edges {
                    let (target, further) = (targets[edge], distance + weights.map_or(1.0, |weights| weights[edge]));
                    if further < self.distances[target as usize] {
                        self.distances[target as usize] = further;
                        prefetch_near(&starts[target as usize]);
                        self.add(further, target);
                    }
                }
            }
            present.clear();
        }
        Ok(true)
    }
}
