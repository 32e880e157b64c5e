//! The triangles at each vertex. Each is found once, from its corner of least degree.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::order::Order;
use super::{Adjacency, Graph, Repeats};
use crate::base::{Context, Result, parallel};
use crate::memory::Array;

/// Vertices are handed to threads this many at a time.
const BATCH: usize = 256;

pub fn per_vertex(context: &Context, graph: &Graph) -> Result<Array<f64>> {
    let vertices = graph.vertices();
    let undirected = || {
        Adjacency::of_edges(vertices, &graph.out.listed(false, false), true, Repeats::Min, &|clash| {
            clash.fault(graph.labels())
        })
    };
    let both_ways = graph.directed.then(undirected).transpose()?;
    let lists = both_ways.as_ref().unwrap_or(&graph.out);
    let order =
        Order::by_falling(&Array::collect(vertices, (0..vertices).map(|vertex| lists.degree(vertex) as u32))?, |_| 0)?;
    let upward = towards_hubs(lists, &order)?;
    let next = AtomicUsize::new(0);
    let counts = parallel::map((0..context.threads).collect(), |_| {
        let (mut counts, mut marks) = (Array::<u64>::zeroed(vertices)?, Array::<u32>::zeroed(vertices)?);
        let batches = std::iter::repeat_with(|| next.fetch_add(BATCH, Ordering::Relaxed));
        for first in batches.take_while(|&first| first < vertices) {
            context.check_cancelled()?;
            (first..vertices.min(first + BATCH)).for_each(|corner| count_at(&upward, corner, &mut counts, &mut marks));
        }
        Ok(counts)
    })?;
    Array::collect(
        vertices,
        order.position.iter().map(|&position| counts.iter().map(|own| own[position as usize]).sum::<u64>() as f64),
    )
}

/// In the order's numbering, each vertex's edges to those before it.
fn towards_hubs(lists: &Adjacency, order: &Order) -> Result<Adjacency> {
    let earlier = |position: usize| {
        let others =
            lists.neighbours(order.original[position] as usize).iter().map(|&other| order.position[other as usize]);
        others.filter(move |&other| (other as usize) < position)
    };
    let mut degrees = Array::<usize>::scratch(lists.vertices())?;
    parallel::for_each_piece(&mut degrees, BATCH, |first, piece| {
        (first..).zip(piece).for_each(|(position, degree)| *degree = earlier(position).count())
    });
    Adjacency::filled(degrees.iter().copied(), false, |(), position, targets, _| {
        targets.iter_mut().zip(earlier(position)).for_each(|(target, other)| *target = other);
        targets.sort_unstable();
        Ok(())
    })
}

/// A neighbour's mark is odd, and above that bit counts the triangles in which it is the last corner.
fn count_at(upward: &Adjacency, corner: usize, counts: &mut [u64], marks: &mut [u32]) {
    let neighbours = upward.neighbours(corner);
    neighbours.iter().for_each(|&other| marks[other as usize] = 1);
    for &middle in neighbours.iter().skip(1) {
        let mut found = 0;
        for &last in upward.neighbours(middle as usize) {
            let mark = &mut marks[last as usize];
            found += *mark & 1;
            *mark += (*mark & 1) << 1;
        }
        counts[middle as usize] += u64::from(found);
        counts[corner] += u64::from(found);
    }
    neighbours
        .iter()
        .for_each(|&other| counts[other as usize] += u64::from(std::mem::take(&mut marks[other as usize]) >> 1));
}
