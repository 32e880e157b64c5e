//! Least distances for weights that are not negative. Rounds of `push` would revisit most vertices of a road map many times.
//!
//! Vertices wait in buckets of distances, as in Meyer and Sanders' Δ-stepping, and those of one bucket go in any order. Where that
//! makes for too many visits, the buckets narrow, until it is Dijkstra's algorithm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::Adjacency;
use crate::base::{Context, Result, parallel};
use crate::memory::Array;
use crate::simd::prefetch_near;

/// The buckets that are open at a time. Farther vertices wait in a heap.
const BUCKETS: usize = 1024;
const SAMPLES: usize = 255;
/// How many vertices ahead their edges are fetched.
const AHEAD: usize = 12;
/// A bucket must have this many vertices for each thread that works on it.
const FEWEST_SHARED: usize = 96;
/// The edges that shorten a distance are gathered without a branch, and followed up this many at a time.
const BATCH: usize = 256;

/// A vertex with the bits of the distance at which it came in. Those of Floats that are not negative sort as the Floats do.
type Waiting = (u64, u32);

/// What the threads share. The least distances are the same in whatever order they find them.
struct Search<'a> {
    context: &'a Context<'a>,
    lists: &'a Adjacency,
    distances: &'a [AtomicU64],
    is_visited: &'a [AtomicU8],
    /// Where the first bucket starts, and how many buckets there are to a unit of distance.
    origin: f64,
    scale: f64,
}

/// One thread's vertices. It keeps those that it finds, which lie near what its cache has.
#[derive(Default)]
#[repr(align(128))]
struct Lane {
    buckets: Vec<Vec<Waiting>>,
    far: Vec<Waiting>,
    present: Vec<Waiting>,
    batch: Vec<Waiting>,
    last_used: usize,
    /// How many more edges it has gone over for the first time than again.
    credit: isize,
}

pub fn from_source(context: &Context, lists: &Adjacency, source: u32) -> Result<Array<f64>> {
    let (mut distances, mut is_visited) =
        (Array::from_fn(lists.vertices(), |_| f64::INFINITY)?, Array::<u8>::zeroed(lists.vertices())?);
    distances[source as usize] = 0.0;
    let mut search = Search {
        context,
        lists,
        // SAFETY: the atomic types have the size and alignment of these, and nothing else uses the arrays meanwhile.
        distances: unsafe { std::slice::from_raw_parts(distances.as_mut_ptr().cast(), distances.len()) },
        // SAFETY: as above.
        is_visited: unsafe { std::slice::from_raw_parts(is_visited.as_mut_ptr().cast(), is_visited.len()) },
        origin: 0.0,
        scale: usual_weight(lists).recip().min(f64::MAX)
            * (lists.edges() as f64 / lists.vertices() as f64 / 4.0).max(1.0),
    };
    let lane = |_| Lane { buckets: vec![Vec::new(); BUCKETS], batch: vec![(0, 0); BATCH], ..Lane::default() };
    let mut lanes: Vec<Lane> = (0..parallel::task_count(lists.edges()).min(parallel::threads())).map(lane).collect();
    let mut far = BinaryHeap::from([Reverse((0, source))]);
    while let Some(&Reverse((nearest, _))) = far.peek() {
        search.origin = f64::from_bits(nearest);
        lanes.iter_mut().for_each(|lane| (lane.last_used, lane.credit) = (0, 0));
        while let Some(&Reverse(next)) = far.peek().filter(|next| search.bucket_of(next.0.0) < BUCKETS) {
            far.pop();
            lanes[0].add(search.bucket_of(next.0), next);
        }
        let has_emptied = search.empty_buckets(&mut lanes)?;
        for lane in &mut lanes {
            let waiting = lane.buckets[..=lane.last_used].iter_mut().chain([&mut lane.far]);
            far.extend(waiting.flat_map(|bucket| bucket.drain(..)).map(Reverse));
        }
        search.scale *= if has_emptied { 1.0 } else { 16.0 };
    }
    Ok(distances)
}

/// The median of some weights that are not 0.
fn usual_weight(lists: &Adjacency) -> f64 {
    let weights = lists.weights.as_deref().unwrap_or_default();
    let sample = weights.iter().copied().step_by(weights.len() / SAMPLES + 1);
    let mut sample: Vec<f64> = sample.filter(|weight| weight.is_normal()).collect();
    sample.sort_unstable_by(f64::total_cmp);
    sample.get(sample.len() / 2).copied().unwrap_or(1.0)
}

impl Lane {
    #[inline]
    fn add(&mut self, bucket: usize, waiting: Waiting) {
        if bucket < BUCKETS {
            self.buckets[bucket].push(waiting);
            self.last_used = self.last_used.max(bucket);
        } else {
            self.far.push(waiting);
        }
    }
}

/// Deals a bucket's vertices out again if one lane has far more than its share. Those with near numbers stay together.
fn even_out(lanes: &mut [Lane], bucket: usize, sharing: usize, total: usize) {
    if lanes.iter().any(|lane| 4 * sharing * lane.buckets[bucket].len() > 5 * total) {
        let mut all: Vec<Waiting> = lanes.iter_mut().flat_map(|lane| lane.buckets[bucket].drain(..)).collect();
        all.sort_unstable_by_key(|waiting| waiting.1);
        for (lane, share) in lanes.iter_mut().zip(all.chunks(total.div_ceil(sharing))) {
            lane.buckets[bucket].extend(share);
            lane.last_used = lane.last_used.max(bucket);
        }
    }
}

impl Search<'_> {
    /// With an infinite scale, the first bucket has the distance `origin` alone, whose nan counts as 0.
    #[inline]
    fn bucket_of(&self, distance: u64) -> usize {
        ((f64::from_bits(distance) - self.origin) * self.scale) as u32 as usize
    }

    /// Gives up once a lane has gone over more edges again than for the first time.
    fn empty_buckets(&self, lanes: &mut [Lane]) -> Result<bool> {
        let mut bucket = 0;
        while lanes.iter().any(|lane| bucket <= lane.last_used) {
            let total: usize = lanes.iter().map(|lane| lane.buckets[bucket].len()).sum();
            let sharing = (total / FEWEST_SHARED).min(lanes.len());
            if sharing > 1 {
                even_out(lanes, bucket, sharing, total);
                let busy = lanes.iter_mut().filter(|lane| !lane.buckets[bucket].is_empty());
                parallel::map(busy.collect(), |lane| self.empty(lane, bucket, usize::MAX))?;
            } else {
                // Others join in if the bucket grows.
                let most = if lanes.len() > 1 { 2 * FEWEST_SHARED } else { usize::MAX };
                lanes.iter_mut().try_for_each(|lane| self.empty(lane, bucket, most))?;
            }
            if lanes.iter().all(|lane| lane.buckets[bucket].is_empty()) {
                bucket += 1;
            } else if lanes.iter().any(|lane| lane.credit < 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// It stops at a bucket of `most` vertices.
    fn empty(&self, lane: &mut Lane, bucket: usize, most: usize) -> Result<()> {
        let (starts, targets, weights) =
            (&self.lists.starts[..], &self.lists.targets[..], self.lists.weights.as_deref());
        let (mut present, mut batch) = (std::mem::take(&mut lane.present), std::mem::take(&mut lane.batch));
        while (1..most).contains(&lane.buckets[bucket].len()) && lane.credit >= 0 {
            self.context.check_cancelled()?;
            std::mem::swap(&mut present, &mut lane.buckets[bucket]);
            let mut count = 0;
            for (place, &(distance, vertex)) in present.iter().enumerate() {
                if let Some(&(_, later)) = present.get(place + 2 * AHEAD) {
                    prefetch_near(&starts[later as usize]);
                    prefetch_near(&self.distances[later as usize]);
                }
                if let Some(&(_, later)) = present.get(place + AHEAD) {
                    for edge in [starts[later as usize], starts[later as usize + 1].wrapping_sub(1)] {
                        prefetch_near(targets.as_ptr().wrapping_add(edge));
                        prefetch_near(weights.unwrap_or_default().as_ptr().wrapping_add(edge));
                    }
                }
                if let Some(&(_, later)) = present.get(place + AHEAD / 3) {
                    let ends = self.lists.neighbours(later as usize);
                    ends.first()
                        .into_iter()
                        .chain(ends.last())
                        .for_each(|&end| prefetch_near(self.distances.as_ptr().wrapping_add(end as usize)));
                }
                let vertex = vertex as usize;
                if distance > self.distances[vertex].load(Relaxed) {
                    continue;
                }
                let (edges, is_again) =
                    (starts[vertex]..starts[vertex + 1], self.is_visited[vertex].load(Relaxed) == 1);
                self.is_visited[vertex].store(1, Relaxed);
                lane.credit += if is_again { -(edges.len() as isize) } else { edges.len() as isize };
                for edge in edges {
                    let further = (f64::from_bits(distance) + weights.map_or(1.0, |weights| weights[edge])).to_bits();
                    batch[count] = (further, targets[edge]);
                    count += usize::from(further < self.distances[targets[edge] as usize].load(Relaxed));
                    if count == BATCH {
                        self.shorten(lane, &batch[..std::mem::take(&mut count)]);
                    }
                }
            }
            self.shorten(lane, &batch[..count]);
            present.clear();
        }
        (lane.present, lane.batch) = (present, batch);
        Ok(())
    }

    #[inline]
    fn shorten(&self, lane: &mut Lane, batch: &[Waiting]) {
        for &(distance, vertex) in batch {
            if distance < self.distances[vertex as usize].fetch_min(distance, Relaxed) {
                prefetch_near(&self.lists.starts[vertex as usize]);
                lane.add(self.bucket_of(distance), (distance, vertex));
            }
        }
    }
}
