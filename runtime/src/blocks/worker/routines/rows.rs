//! Routines that sample, group and pick rows.

use marlin_compiler::facts::Element;
use serde::{Deserialize, Serialize};

use crate::base::{Result, parallel};
use crate::graph::vertex_in_frontier;
use crate::kernels::order::{rank, sorted_positions};
use crate::kernels::positions::{self, Positions};
use crate::kernels::select::{Sharing, rows_at, select};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

/// What a list's numbers must be positions in.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Bound {
    Rows(usize),
    Columns(usize),
    Frontier(usize),
}

impl Bound {
    fn check(self, numbers: &[f64]) -> Result<()> {
        numbers.iter().try_for_each(|&number| match self {
            Bound::Rows(size) => positions::of_number(number, size, "row").map(drop),
            Bound::Columns(size) => positions::of_number(number, size, "column").map(drop),
            Bound::Frontier(vertices) => vertex_in_frontier(number, vertices).map(drop),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Routing {
    pub descending: bool,
    pub bound: Option<Bound>,
    /// Whether each row gains a column with its number.
    pub adds_positions: bool,
    /// Whether it says where each row has gone.
    pub keeps_places: bool,
}

/// One row from each of `count` equal stretches: its first number, and its own number if the first row's is `first`.
pub fn sample(matrix: &Matrix, first: usize, count: usize) -> Vec<[f64; 2]> {
    let pair = |stretch: usize| {
        let rows = parallel::even_range(matrix.rows(), count, stretch);
        // Evenly spaced rows could all meet one phase of periodic data.
        let scattered = ((first + rows.start) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes() as usize;
        let row = (rows.start + scattered % rows.len().max(1)).min(matrix.rows() - 1);
        [matrix.get(row, 0), (first + row) as f64]
    };
    (0..count).map(pair).collect()
}

/// Gives the grouped rows, which keep their order within a bucket; the place of each; and the count of each bucket.
pub fn route(routing: Routing, matrix: &Matrix, first: usize, bounds: &Matrix) -> Result<(Vec<Matrix>, Vec<usize>)> {
    let (rows, width, matrix, bounds) = (matrix.rows(), matrix.cols(), matrix.to_f64()?, bounds.to_f64()?);
    let numbers = matrix.as_slice::<f64>();
    routing.bound.map_or(Ok(()), |bound| bound.check(numbers))?;
    let key = |number: f64, position: usize| u128::from(rank(number, routing.descending)) << 64 | position as u128;
    let bounds: Vec<u128> = bounds
        .as_slice::<f64>()
        .as_chunks()
        .0
        .iter()
        .map(|&[number, position]| key(number, position as usize))
        .collect();
    let mut buckets = Array::<u32>::scratch(rows)?;
    parallel::for_each_piece(&mut buckets, parallel::rows_per_task(8), |start, buckets| {
        for (row, bucket) in (start..).zip(buckets) {
            let own = key(numbers[row * width], first + row);
            *bucket = bounds.partition_point(|&bound| bound <= own) as u32;
        }
    });
    let mut next = vec![0usize; bounds.len() + 1];
    buckets.iter().for_each(|&bucket| next[bucket as usize] += 1);
    let counts = next.clone();
    next.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
    let wider = width + usize::from(routing.adds_positions);
    let mut grouped = Dense::scratch(rows, wider, Element::F64)?;
    let mut places = Array::<f64>::scratch(if routing.keeps_places { rows } else { 0 })?;
    let slots = grouped.as_mut_slice::<f64>();
    for (row, &bucket) in buckets.iter().enumerate() {
        let place = next[bucket as usize];
        next[bucket as usize] += 1;
        slots[place * wider] = numbers[row * width];
        for col in 1..wider {
            slots[place * wider + col] = if col < width { numbers[row * width + col] } else { (first + row) as f64 };
        }
        places.get_mut(row).into_iter().for_each(|slot| *slot = place as f64);
    }
    Ok((vec![grouped.into(), Dense::column(places).into()], counts))
}

/// For rows of a number and its position.
pub fn positions_in_order(pairs: &Matrix, descending: bool) -> Result<Matrix> {
    let pairs = pairs.to_f64()?;
    // The pieces come in the order of their positions, which equal numbers then keep.
    let pairs: &[[f64; 2]] = pairs.as_slice().as_chunks().0;
    let mut order = sorted_positions(&Array::collect(pairs.len(), pairs.iter().map(|pair| pair[0]))?, descending)?;
    order.iter_mut().for_each(|place| *place = pairs[*place as usize][1]);
    Ok(Dense::column(order).into())
}

/// For positions that have been checked.
pub fn counted_from(first: usize, positions: &Matrix) -> Result<Positions> {
    let positions = positions.to_f64()?;
    let rows = positions.as_slice::<f64>().iter().map(|&position| position as usize - first);
    Array::collect(rows.len(), rows).map(Positions::Listed)
}

/// The table's first row has the number `first`. Without a bound, the positions have been checked.
pub fn pick(table: &Matrix, first: usize, positions: &Matrix, bound: Option<Bound>) -> Result<Matrix> {
    let numbers = positions.to_f64()?;
    let numbers = numbers.as_slice::<f64>();
    bound.map_or(Ok(()), |bound| bound.check(numbers))?;
    if let Matrix::Dense(dense) = table {
        return Ok(rows_at(dense, numbers.len(), numbers.len(), |place| numbers[place] as usize - first)?.into());
    }
    select(table, [counted_from(first, positions)?, Positions::Range(0..table.cols())], Sharing::LargePartsOnly)
}
