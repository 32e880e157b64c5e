//! Dijkstra's algorithm. Rounds of `push` would revisit most vertices of a road map many times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Adjacency;
use crate::base::{Context, Result};
use crate::memory::Array;

/// No weight may be negative.
pub fn from_source(context: &Context, lists: &Adjacency, source: u32) -> Result<Array<f64>> {
    let mut distances = Array::collect(lists.vertices(), std::iter::repeat(f64::INFINITY))?;
    // The bits of Floats that are not negative sort as the Floats do.
    let key = |distance: f64, vertex: u32| Reverse(u128::from(distance.to_bits()) << 32 | u128::from(vertex));
    let mut queue = BinaryHeap::from([key(0.0, source)]);
    distances[source as usize] = 0.0;
    while let Some(Reverse(nearest)) = queue.pop() {
        let (distance, vertex) = (f64::from_bits((nearest >> 32) as u64), nearest as u32 as usize);
        if distance > distances[vertex] {
            continue;
        }
        context.check_cancelled()?;
        for (target, weight) in lists.edges_of(vertex) {
            if distance + weight < distances[target as usize] {
                distances[target as usize] = distance + weight;
                queue.push(key(distance + weight, target));
            }
        }
    }
    Ok(distances)
}
