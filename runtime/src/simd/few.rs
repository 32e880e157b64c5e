//! Products with a few vectors, in which a patch would be mostly empty. Each element is a dot product of two plain rows.

use marlin_algebra::{ProductCall, Store};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::{Block, Level, Real, lookahead};

const MOST_VECTORS: usize = 24;
/// With this many terms, the vectors stay in the cache.
const DEPTH: usize = 1024;
const ROWS: usize = 3;
const VECTORS: usize = 2;

/// Whether `rows * vectors.t` is faster here than in patches. It is the more so if those would have to turn `rows` around.
pub fn suits<T: Real>(rows: &ArrayView2<T>, vectors: usize, spares_turning: bool) -> bool {
    let (terms, lanes) = (rows.ncols(), T::Block::LANES);
    let by_dots = 5 * vectors.next_multiple_of(VECTORS) * (terms + 4 * lanes);
    let by_patches = 4 * terms * if spares_turning { vectors + 2 * lanes } else { vectors.next_multiple_of(lanes) };
    rows.strides()[1] == 1
        && vectors <= MOST_VECTORS
        && rows.nrows() >= ROWS
        && terms >= 2 * lanes
        && by_dots < by_patches
}

/// `rows * vectors.t`, on this thread. The elements of each of `rows` must be contiguous.
pub fn multiply<T: Real>(
    level: Level,
    call: ProductCall,
    rows: ArrayView2<T>,
    vectors: ArrayView2<T>,
    mut sums: ArrayViewMut2<T>,
) {
    let (factor, mut adds) = (T::of(call.factor), call.store == Store::Add);
    for (rows, vectors) in rows.axis_chunks_iter(Axis(1), DEPTH).zip(vectors.axis_chunks_iter(Axis(1), DEPTH)) {
        let vectors = if vectors.strides()[1] == 1 { vectors.into() } else { vectors.as_standard_layout() };
        let vectors = vectors.view();
        level.run(
            #[inline(always)]
            |level| {
                // Rows from far apart are separate streams, which the processor fetches ahead side by side.
                let step = rows.nrows().div_ceil(ROWS);
                for top in 0..step {
                    lookahead::tick();
                    let left = lines::<T, ROWS>(&rows, top, step);
                    for first in (0..vectors.nrows()).step_by(VECTORS) {
                        let found = dots(left, lines(&vectors, first, 1), level);
                        for (row, found) in (top..rows.nrows()).step_by(step).zip(found) {
                            for (col, dot) in (first..vectors.nrows()).zip(found) {
                                let total = &mut sums[[row, col]];
                                *total = if adds { *total + factor * dot } else { factor * dot };
                            }
                        }
                    }
                }
            },
        );
        adds = true;
    }
}

/// The last row stands in for those beyond it.
#[inline(always)]
fn lines<'a, T, const N: usize>(matrix: &ArrayView2<'a, T>, first: usize, step: usize) -> [&'a [T]; N] {
    let mut lines: [&[T]; N] = [&[]; N];
    for (number, line) in lines.iter_mut().enumerate() {
        let row = (first + number * step).min(matrix.nrows() - 1);
        *line = matrix.index_axis_move(Axis(0), row).to_slice().unwrap_or_default();
    }
    lines
}

#[inline(always)]
fn dots<T: Real>(left: [&[T]; ROWS], right: [&[T]; VECTORS], level: Level) -> [[T; VECTORS]; ROWS] {
    let (terms, lanes) = (left[0].len(), T::Block::LANES);
    assert!(left.iter().chain(&right).all(|line| line.len() == terms));
    let mut sums = [[T::Block::splat(T::ZERO, level); VECTORS]; ROWS];
    for block in 0..terms / lanes {
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                // SAFETY: all the lines have been found to have this block.
                let (a, b) = unsafe {
                    (
                        *left[row].as_ptr().cast::<T::Block>().add(block),
                        *right[vector].as_ptr().cast::<T::Block>().add(block),
                    )
                };
                sums[row][vector] = a.times_plus(b, sums[row][vector], level);
            }
        }
    }
    let mut totals = [[T::ZERO; VECTORS]; ROWS];
    for row in 0..ROWS {
        for vector in 0..VECTORS {
            totals[row][vector] = sums[row][vector].total(level);
        }
    }
    for term in terms / lanes * lanes..terms {
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                totals[row][vector] =
                    left[row][term].times_plus(right[vector][term], totals[row][vector], level.is_fused());
            }
        }
    }
    totals
}
