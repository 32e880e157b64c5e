//! The vertices whose edges a pass takes: a list for pushing from, or a bitmap for pulling from.

use std::ops::Range;

use marlin_compiler::facts::{Element, MatrixFacts, Shape};
use marlin_compiler::fault;

use crate::base::{Result, parallel};
use crate::graph::order::Order;
use crate::graph::{Adjacency, Graph, members, vertex_in_frontier};
use crate::kernels::positions;
use crate::matrix::Matrix;
use crate::memory::Array;

pub struct Frontier {
    /// Strictly ascending, and inside the graph. `None` for all vertices.
    pub list: Option<Array<u32>>,
    pub bitmap: Option<Array<u64>>,
    /// How many edges leave it.
    pub edges: usize,
}

pub fn bitmap_of(members: impl Iterator<Item = u32>, vertices: usize) -> Result<Array<u64>> {
    let mut bitmap = Array::<u64>::zeroed(vertices.div_ceil(64))?;
    members.for_each(|vertex| bitmap[vertex as usize / 64] |= 1 << (vertex % 64));
    Ok(bitmap)
}

pub fn bitmap_of_ascending(list: &[u32], vertices: usize) -> Result<Array<u64>> {
    let mut bitmap = Array::<u64>::zeroed(vertices.div_ceil(64))?;
    parallel::for_each_piece(&mut bitmap, parallel::rows_per_task(16), |first, words| {
        let [from, to] =
            [first, first + words.len()].map(|word| list.partition_point(|&vertex| vertex as usize / 64 < word));
        list[from..to].iter().for_each(|&vertex| words[vertex as usize / 64 - first] |= 1 << (vertex % 64));
    });
    Ok(bitmap)
}

/// Refuses what is neither a mask of the vertices nor a list.
pub fn is_mask(shape: Shape, vertices: usize) -> Result<bool> {
    let (is_vector, is_mask) = (shape.rows.min(shape.cols) <= 1, shape.element == Element::Mask);
    if !is_vector || is_mask && shape.cells() != vertices as f64 {
        let shape = MatrixFacts::from(shape);
        return Err(fault!(
            "a frontier is a vector of vertex numbers, or a mask of all {vertices} vertices, but this is {shape}"
        ));
    }
    Ok(is_mask)
}

impl Frontier {
    pub fn of(graph: &Graph, given: Option<&Matrix>) -> Result<Frontier> {
        let Some(given) = given else { return Ok(Frontier { list: None, bitmap: None, edges: graph.out.edges() }) };
        let (vertices, mut list) = (graph.vertices(), Array::<u32>::default());
        let piece = parallel::rows_per_task(2);
        if is_mask(given.shape(), vertices)? {
            let members = positions::nonzeros(given)?;
            list = Array::collect(members.len(), members.iter().map(|&vertex| vertex as u32))?;
        } else {
            let numbers = given.to_f64()?;
            list.resize(numbers.cells())?;
            parallel::map(
                list.chunks_mut(piece).zip(numbers.as_slice::<f64>().chunks(piece)).collect(),
                |(list, numbers)| {
                    list.iter_mut().zip(numbers).try_for_each(|(vertex, &number)| {
                        vertex_in_frontier(number, vertices).map(|found| *vertex = found)
                    })
                },
            )?;
        }
        if !list.is_sorted_by(|a, b| a < b) {
            list.sort_unstable();
            list.dedup();
        }
        let edges_of = |list: &[u32]| list.iter().map(|&vertex| graph.out.degree(vertex as usize)).sum::<usize>();
        let edges = if list.len() > piece {
            parallel::map(list.chunks(piece).collect(), |list| Ok(edges_of(list)))?.iter().sum()
        } else {
            edges_of(&list)
        };
        Ok(Frontier { list: Some(list), bitmap: None, edges })
    }

    pub fn renumber(&mut self, order: &Order) -> Result<()> {
        let Some(list) = &mut self.list else { return Ok(()) };
        let bitmap = bitmap_of(list.iter().map(|&vertex| order.position[vertex as usize]), order.position.len())?;
        list.iter_mut().zip(members(bitmap.iter().copied())).for_each(|(slot, vertex)| *slot = vertex);
        Ok(())
    }

    pub fn make_bitmap(&mut self, vertices: usize) -> Result<()> {
        self.bitmap = self.list.take().map(|list| bitmap_of_ascending(&list, vertices)).transpose()?;
        Ok(())
    }

    /// Ranges of the outer loop, of vertices or of places in the list, each with the number of its edges.
    pub fn chunks(&self, lists: &Adjacency, threads: usize) -> Vec<(Range<usize>, usize)> {
        let count = |work: usize| work.div_ceil(super::CHUNK_EDGES).next_multiple_of(threads).max(1);
        let Some(list) = &self.list else {
            let chunks = lists.balanced(count(lists.edges() + lists.vertices()));
            return chunks
                .into_iter()
                .map(|chunk| (chunk.clone(), lists.starts[chunk.end] - lists.starts[chunk.start]))
                .collect();
        };
        let size = self.edges.div_ceil(count(self.edges));
        let (mut chunks, mut start, mut edges) = (Vec::new(), 0, 0);
        for (place, &vertex) in list.iter().enumerate() {
            edges += lists.degree(vertex as usize);
            if edges >= size || place + 1 == list.len() {
                chunks.push((std::mem::replace(&mut start, place + 1)..place + 1, std::mem::take(&mut edges)));
            }
        }
        chunks
    }
}
