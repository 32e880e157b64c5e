//! The numbering of vertices by falling in-degree, and vectors in it.

use crate::base::{PerProcess, Result};
use crate::kernels::select::rows_at;
use crate::matrix::{Dense, Real, with_real};
use crate::memory::Array;

/// How many matrices are remembered in both numberings.
const REMEMBERED: usize = 8;

#[derive(Debug)]
pub struct Order {
    /// The script's number of the vertex at each position.
    pub original: Array<u32>,
    pub position: Array<u32>,
    /// Matrices that a loop may ask for again, plain and renumbered. Being held here, neither is changed in place.
    pairs: PerProcess<Vec<[Dense; 2]>>,
}

#[derive(Clone, Copy)]
pub enum Numbering {
    Plain,
    Renumbered,
}

impl Order {
    /// Among equal in-degrees it sorts by out-degree, so that the processor can foresee where each inner loop ends.
    pub fn by_falling(in_degrees: &[u32], out_degree: impl Fn(usize) -> usize) -> Result<Order> {
        let vertices = in_degrees.len();
        let by_out_degree = by_falling_key(0..vertices as u32, out_degree)?;
        let original = by_falling_key(by_out_degree.iter().copied(), |vertex| in_degrees[vertex] as usize)?;
        let mut position = Array::scratch(vertices)?;
        original.iter().zip(0..).for_each(|(&vertex, place)| position[vertex as usize] = place);
        Ok(Order { original, position, pairs: PerProcess::default() })
    }

    /// The rows of a matrix that is in the other numbering.
    pub fn rows_in(&self, wanted: Numbering, matrix: Dense) -> Result<Dense> {
        let (to, from) = (wanted as usize, 1 - wanted as usize);
        let pairs = || self.pairs.lock();
        let identity = |dense: &Dense| (dense.address(), dense.cols(), dense.strides(), dense.element());
        pairs().retain(|pair| !pair.iter().all(Dense::is_sole_owner));
        if let Some(pair) = pairs().iter().find(|pair| identity(&pair[from]) == identity(&matrix)) {
            return Ok(pair[to].clone());
        }
        if with_real!(matrix.precision(), T => is_uniform::<T>(&matrix)) {
            return Ok(matrix);
        }
        let sources = [&self.position, &self.original][to];
        let moved = rows_at(&matrix, sources.len(), sources.len(), |row| sources[row] as usize)?;
        // The owner of a lent matrix may change it once the call has ended, and this outlasts the call.
        if !matrix.is_sole_owner() && !matrix.is_lent() {
            let mut pairs = pairs();
            let excess = pairs.len().saturating_sub(REMEMBERED - 1);
            pairs.drain(..excess);
            pairs.push(if to == 0 { [moved.clone(), matrix] } else { [matrix, moved.clone()] });
        }
        Ok(moved)
    }
}

/// A stable counting sort.
pub fn by_falling_key(
    vertices: impl ExactSizeIterator<Item = u32> + Clone,
    key: impl Fn(usize) -> usize,
) -> Result<Array<u32>> {
    let keys = || (0..vertices.len()).map(&key);
    let mut next = Array::<u32>::zeroed(keys().max().map_or(0, |most| most + 1))?;
    keys().for_each(|key| next[key] += 1);
    let mut total = 0;
    next.iter_mut().rev().for_each(|count| total += std::mem::replace(count, total));
    let mut sorted = Array::scratch(vertices.len())?;
    for vertex in vertices {
        let place = &mut next[key(vertex as usize)];
        sorted[*place as usize] = vertex;
        *place += 1;
    }
    Ok(sorted)
}

/// A vector of one value is the same in any numbering.
fn is_uniform<T: Real>(matrix: &Dense) -> bool {
    use rayon::prelude::*;
    if !matrix.is_row_major() || matrix.cells() == 0 {
        return matrix.cells() == 0;
    }
    let (elements, first) = (matrix.as_slice::<T>(), matrix.get(0, 0).to_bits());
    let is_same = |piece: &[T]| piece.iter().fold(true, |same, element| same & (element.wide().to_bits() == first));
    is_same(&elements[..elements.len().min(64)]) && elements.par_chunks(1 << 16).all(is_same)
}
