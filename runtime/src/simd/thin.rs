//! Products of a matrix with one vector. They run at the speed of memory.

use ndarray::ArrayView2;

use super::{Block, Level, Real, lookahead, vectorized};

/// Rows are taken this many at a time, to reuse each load of the vector.
const ROWS: usize = 4;
/// How many blocks of each row go by between ticks of the lookahead.
const BLOCKS_PER_TICK: usize = 8;

/// Whether the matrix's rows are contiguous, and long enough for these loops.
pub fn suits<T: Real>(matrix: &ArrayView2<T>) -> bool {
    matrix.strides()[1] == 1 && matrix.ncols() >= 2 * T::Block::LANES
}

#[inline(always)]
fn rows_at<'a, T, const N: usize>(matrix: &ArrayView2<'a, T>, rows: [usize; N]) -> [&'a [T]; N] {
    std::array::from_fn(|row| matrix.index_axis_move(ndarray::Axis(0), rows[row]).to_slice().unwrap_or_default())
}

/// The groups of rows. Each takes one from every quarter, since the processor fetches ahead only one stream in a page.
#[inline(always)]
fn groups(rows: usize) -> impl Iterator<Item = [usize; ROWS]> {
    (0..rows / ROWS).map(move |group| std::array::from_fn(|part| part * (rows / ROWS) + group))
}

#[inline(always)]
pub fn dot<T: Real>(a: &[T], b: &[T], level: Level) -> T {
    dots([a], b, level)[0]
}

#[inline(always)]
fn dots<T: Real, const N: usize>(rows: [&[T]; N], x: &[T], level: Level) -> [T; N] {
    let (blocks, rest) = T::Block::split(x);
    let mut row_blocks = [blocks; N];
    for row in 0..N {
        row_blocks[row] = &T::Block::split(rows[row]).0[..blocks.len()];
    }
    let mut sums = [T::Block::splat(T::ZERO, level); N];
    for (position, &block) in blocks.iter().enumerate() {
        if N > 1 && position % BLOCKS_PER_TICK == 0 {
            lookahead::tick();
        }
        for row in 0..N {
            sums[row] = row_blocks[row][position].times_plus(block, sums[row], level);
        }
    }
    let mut totals = [T::ZERO; N];
    for row in 0..N {
        totals[row] = sums[row].total(level);
        for (&a, &b) in rows[row][x.len() - rest.len()..].iter().zip(rest) {
            totals[row] = a.times_plus(b, totals[row], level.is_fused());
        }
    }
    totals
}

/// Gives `store` each row's position and its dot product with `x`.
pub fn row_dots<T: Real>(matrix: ArrayView2<T>, x: &[T], mut store: impl FnMut(usize, T)) {
    let grouped = matrix.nrows() / ROWS * ROWS;
    vectorized!(|level| {
        for rows in groups(grouped) {
            let totals = dots::<T, ROWS>(rows_at(&matrix, rows), x, level);
            (0..ROWS).for_each(|row| store(rows[row], totals[row]));
        }
        for row in grouped..matrix.nrows() {
            store(row, dots::<T, 1>(rows_at(&matrix, [row]), x, level)[0]);
        }
    });
}

/// Adds each row, times its weight, to `sum`.
#[inline(always)]
pub fn add_weighted<T: Real, const N: usize>(rows: [&[T]; N], weights: [T; N], sum: &mut [T], level: Level) {
    let (length, (blocks, rest)) = (sum.len(), T::Block::split_mut(sum));
    let mut row_blocks: [&[T::Block]; N] = [&[]; N];
    for row in 0..N {
        row_blocks[row] = &T::Block::split(rows[row]).0[..blocks.len()];
    }
    for (position, block) in blocks.iter_mut().enumerate() {
        if N > 1 && position % BLOCKS_PER_TICK == 0 {
            lookahead::tick();
        }
        let mut total = *block;
        for row in 0..N {
            total = row_blocks[row][position].times_plus(T::Block::splat(weights[row], level), total, level);
        }
        *block = total;
    }
    for (position, total) in (length - rest.len()..).zip(rest) {
        for row in 0..N {
            *total = rows[row][position].times_plus(weights[row], *total, level.is_fused());
        }
    }
}

/// Adds each row of a matrix, times its weight, to `sum`.
pub fn add_weighted_rows<T: Real>(matrix: ArrayView2<T>, weight: impl Fn(usize) -> T, sum: &mut [T]) {
    let grouped = matrix.nrows() / ROWS * ROWS;
    vectorized!(|level| {
        for rows in groups(grouped) {
            add_weighted::<T, ROWS>(rows_at(&matrix, rows), std::array::from_fn(|row| weight(rows[row])), sum, level);
        }
        for row in grouped..matrix.nrows() {
            add_weighted(rows_at(&matrix, [row]), [weight(row)], sum, level);
        }
    });
}
