//! Finds, takes and puts back some elements of each row. All rows must be contiguous.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::order::rank;
use super::positions;
use crate::base::Result;
use crate::matrix::Real;
use crate::simd::vectorized;

/// A row is sifted if it has this many elements for each of its piles.
const SHORTEST_PILE: usize = 4;
const GROUP: usize = 32;

/// The positions of each row's best elements, as many as the result has columns.
pub fn top<T: Real>(matrix: ArrayView2<T>, largest: bool, mut result: ArrayViewMut2<f64>) {
    let count = result.ncols();
    // Choosing among the piles then takes about as long as looking through the chosen ones.
    let piles = ((count * matrix.ncols() / 12).isqrt() + count).next_multiple_of(GROUP);
    let (mut tops, mut keys, mut candidates) = (Vec::new(), Vec::new(), Vec::<u128>::new());
    let sign = T::of(if largest { 1.0 } else { -1.0 });
    for (row, mut positions) in matrix.outer_iter().zip(result.outer_iter_mut()).filter(|_| count > 0) {
        let row = row.to_slice().unwrap_or_default();
        let candidate = |position: usize| u128::from(rank(row[position].wide(), largest)) << 64 | position as u128;
        let bar = (row.len() >= SHORTEST_PILE * piles).then(|| {
            // The best elements are no worse than the tops of the best piles, and lie in piles whose tops are as good.
            top_of_each_pile(row, sign, piles, &mut tops);
            keys.clear();
            keys.extend(tops.iter().zip(0..).map(|(top, pile)| (rank(top.wide(), true), pile)));
            tops[keys.select_nth_unstable_by_key(count - 1, |key: &(u64, usize)| key.0).1.1]
        });
        candidates.clear();
        match bar.filter(|bar| bar.wide() > f64::NEG_INFINITY) {
            Some(bar) => {
                for pile in (0..piles).filter(|&pile| tops[pile] >= bar) {
                    candidates
                        .extend((pile..row.len()).step_by(piles).filter(|&at| sign * row[at] >= bar).map(candidate));
                }
            }
            None => candidates.extend((0..row.len()).map(candidate)),
        }
        if candidates.len() > 2 * count {
            candidates.select_nth_unstable(count - 1);
            candidates.truncate(count);
        }
        candidates.sort_unstable();
        positions.iter_mut().zip(&candidates).for_each(|(position, &best)| *position = best as u64 as f64);
    }
}

/// Deals the row out, and finds the greatest of `sign` times each pile's elements, passing over nan.
fn top_of_each_pile<T: Real>(row: &[T], sign: T, piles: usize, tops: &mut Vec<T>) {
    tops.clear();
    tops.resize(piles, T::of(f64::NEG_INFINITY));
    vectorized!(for round in row.chunks(piles) {
        for (top, &element) in tops.iter_mut().zip(round) {
            *top = if sign * element > *top { sign * element } else { *top };
        }
    });
}

pub fn pick<T: Real>(matrix: ArrayView2<T>, columns: ArrayView2<f64>, mut result: ArrayViewMut2<T>) -> Result<()> {
    for ((row, place), &number) in columns.indexed_iter() {
        result[[row, place]] = matrix[[row, positions::of_number(number, matrix.ncols(), "column")?]];
    }
    Ok(())
}

/// The transpose of [`pick`].
pub fn put<T: Real>(values: ArrayView2<T>, columns: ArrayView2<f64>, mut result: ArrayViewMut2<T>) -> Result<()> {
    result.fill(T::ZERO);
    for ((row, place), &number) in columns.indexed_iter() {
        let col = positions::of_number(number, result.ncols(), "column")?;
        result[[row, col]] += values[[row, place]];
    }
    Ok(())
}
