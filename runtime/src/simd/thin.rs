//! Products of a matrix with one vector. They run at the speed of memory, so they also ask for it early.

use ndarray::ArrayView2;

use super::{prefetch, vectorized};
use crate::matrix::Real;

const LANES: usize = 16;
/// Rows are taken this many at a time, to reuse each load of the vector.
const ROWS: usize = 4;
/// How far beyond the rows in hand the next ones are requested, in rows.
const LOOKAHEAD: usize = 8;

/// Whether the matrix's rows are contiguous, and long enough for these loops.
pub fn suits<T>(matrix: &ArrayView2<T>) -> bool {
    matrix.strides()[1] == 1 && matrix.ncols() >= 2 * LANES
}

#[inline(always)]
fn rows_from<'a, T, const N: usize>(matrix: &ArrayView2<'a, T>, first: usize) -> [&'a [T]; N] {
    std::array::from_fn(|row| matrix.index_axis_move(ndarray::Axis(0), first + row).to_slice().unwrap_or_default())
}

#[inline(always)]
pub fn dot<T: Real>(a: &[T], b: &[T], fused: bool) -> T {
    dots([a], b, 0, fused)[0]
}

#[inline(always)]
fn dots<T: Real, const N: usize>(rows: [&[T]; N], x: &[T], ahead: isize, fused: bool) -> [T; N] {
    let (blocks, rest) = x.as_chunks::<LANES>();
    let row_blocks = rows.map(|row| &row.as_chunks::<LANES>().0[..blocks.len()]);
    let mut sums = [[T::ZERO; LANES]; N];
    for (position, block) in blocks.iter().enumerate() {
        for row in 0..N {
            let own = &row_blocks[row][position];
            if ahead != 0 {
                prefetch(own.as_ptr().wrapping_offset(ahead));
            }
            for lane in 0..LANES {
                sums[row][lane] = own[lane].times_plus(block[lane], sums[row][lane], fused);
            }
        }
    }
    let mut totals = [T::ZERO; N];
    for row in 0..N {
        totals[row] = fold_lanes(sums[row], |a, b| a + b);
        for (&a, &b) in rows[row][blocks.len() * LANES..].iter().zip(rest) {
            totals[row] = a.times_plus(b, totals[row], fused);
        }
    }
    totals
}

/// Combines lanes pairwise. Their number must be a power of two.
#[inline(always)]
pub fn fold_lanes<T: Copy, const N: usize>(mut lanes: [T; N], combine: impl Fn(T, T) -> T) -> T {
    let mut half = N / 2;
    while half > 0 {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
        half /= 2;
    }
    lanes[0]
}

/// Gives `store` each row's position and its dot product with `x`.
pub fn row_dots<T: Real>(matrix: ArrayView2<T>, x: &[T], mut store: impl FnMut(usize, T)) {
    let (grouped, ahead) = (matrix.nrows() / ROWS * ROWS, LOOKAHEAD as isize * matrix.strides()[0]);
    vectorized!(|fused| {
        for first in (0..grouped).step_by(ROWS) {
            let totals = dots::<T, ROWS>(rows_from(&matrix, first), x, ahead, fused);
            (0..ROWS).for_each(|row| store(first + row, totals[row]));
        }
        for row in grouped..matrix.nrows() {
            store(row, dots::<T, 1>(rows_from(&matrix, row), x, 0, fused)[0]);
        }
    });
}

#[inline(always)]
fn add_weighted<T: Real, const N: usize>(rows: [&[T]; N], weights: [T; N], sum: &mut [T], ahead: isize, fused: bool) {
    let (blocks, rest) = sum.as_chunks_mut::<LANES>();
    let row_blocks = rows.map(|row| &row.as_chunks::<LANES>().0[..blocks.len()]);
    for (position, block) in blocks.iter_mut().enumerate() {
        let mut lanes = *block;
        for row in 0..N {
            let own = &row_blocks[row][position];
            prefetch(own.as_ptr().wrapping_offset(ahead).wrapping_add(LANES / 2));
            for lane in 0..LANES {
                lanes[lane] = own[lane].times_plus(weights[row], lanes[lane], fused);
            }
        }
        *block = lanes;
    }
    for row in 0..N {
        for (total, &value) in rest.iter_mut().zip(&rows[row][blocks.len() * LANES..]) {
            *total = value.times_plus(weights[row], *total, fused);
        }
    }
}

/// Adds each row, times its weight, to `sum`.
pub fn add_weighted_rows<T: Real>(matrix: ArrayView2<T>, weight: impl Fn(usize) -> T, sum: &mut [T]) {
    let (grouped, ahead) = (matrix.nrows() / ROWS * ROWS, LOOKAHEAD as isize * matrix.strides()[0]);
    vectorized!(|fused| {
        for first in (0..grouped).step_by(ROWS) {
            add_weighted::<T, ROWS>(
                rows_from(&matrix, first),
                std::array::from_fn(|row| weight(first + row)),
                sum,
                ahead,
                fused,
            );
        }
        for row in grouped..matrix.nrows() {
            add_weighted(rows_from(&matrix, row), [weight(row)], sum, ahead, fused);
        }
    });
}
