//! One number for each row of a strip.

use marlin_compiler::ops::Reduction;
use ndarray::ArrayView2;

use crate::kernels::summary::{Summary, beats, seeks_least};
use crate::matrix::Real;
use crate::simd::vectorized;

/// Rows up to this long are reduced side by side, a row in each lane of a vector.
const SHORT_ROW: usize = 32;
const LANES: usize = 8;

/// Each row's elements must be contiguous.
pub fn run<T: Real, Out: Real>(reduction: Reduction, skip_nan: bool, strip: ArrayView2<T>, results: &mut [Out]) {
    let short = strip.as_slice().filter(|_| !skip_nan && strip.ncols() <= SHORT_ROW);
    let done = short.map_or(0, |elements| side_by_side(reduction, elements, strip.ncols(), results));
    for (row, result) in strip.rows().into_iter().zip(results).skip(done) {
        let row = row.to_slice().expect("rows are packed for reductions");
        *result = Out::of(Summary::of(reduction, skip_nan, row).finish(reduction));
    }
}

/// Reduces as many rows as fill whole vectors, and returns their number.
fn side_by_side<T: Real, Out: Real>(reduction: Reduction, elements: &[T], cols: usize, results: &mut [Out]) -> usize {
    let blocks = elements.chunks_exact(LANES * cols).zip(results.as_chunks_mut::<LANES>().0);
    let done = blocks.len() * LANES;
    match reduction {
        Reduction::Sum | Reduction::Mean => vectorized!(for (block, results) in blocks {
            let mut sums = [0.0; LANES];
            for col in 0..cols {
                let column = column(block, cols, col);
                (0..LANES).for_each(|lane| sums[lane] += column[lane]);
            }
            *results = sums.map(|sum| Out::of(if reduction == Reduction::Mean { sum / cols as f64 } else { sum }));
        }),
        Reduction::Min | Reduction::Max | Reduction::Argmin | Reduction::Argmax => vectorized!(for (block, results) in
            blocks
        {
            let (best, positions) =
                if seeks_least(reduction) { extremes(block, cols, true) } else { extremes(block, cols, false) };
            *results = if matches!(reduction, Reduction::Min | Reduction::Max) { best } else { positions }.map(Out::of);
        }),
        _ => return 0,
    }
    done
}

#[inline(always)]
fn column<T: Real>(block: &[T], cols: usize, col: usize) -> [f64; LANES] {
    assert!(col < cols && block.len() == LANES * cols);
    // SAFETY: by the assertion, every position is inside the block.
    std::array::from_fn(|lane| unsafe { block.get_unchecked(lane * cols + col) }.wide())
}

#[inline(always)]
fn extremes<T: Real>(block: &[T], cols: usize, least: bool) -> ([f64; LANES], [f64; LANES]) {
    let (mut best, mut positions) = (column(block, cols, 0), [0.0; LANES]);
    for col in 1..cols {
        let column = column(block, cols, col);
        for lane in 0..LANES {
            let wins = beats(least, column[lane], best[lane]);
            best[lane] = if wins { column[lane] } else { best[lane] };
            positions[lane] = if wins { col as f64 } else { positions[lane] };
        }
    }
    (best, positions)
}
