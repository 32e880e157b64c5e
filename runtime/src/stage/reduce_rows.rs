//! One number for each row of a strip.

use marlin_compiler::ops::Reduction;
use ndarray::ArrayView2;

use crate::kernels::summary::{BLOCK, Summary};
use crate::matrix::Real;
use crate::simd::{folds, lookahead, vectorized};

/// How many elements go by between ticks of the lookahead.
const ELEMENTS_PER_TICK: usize = 128;

/// Each row's elements must be contiguous.
pub fn run<T: Real, Out: Real>(reduction: Reduction, skip_nan: bool, strip: ArrayView2<T>, results: &mut [Out]) {
    // Rows are often short, so the common reductions get loops with nothing to decide for each row.
    macro_rules! each_row {
        (|$row:ident, $level:ident| $result:expr) => {
            vectorized!(|$level| {
                let mut since_tick = 0;
                for (row, result) in strip.rows().into_iter().zip(results) {
                    let $row = row.to_slice().expect("rows are packed for reductions");
                    *result = Out::of($result);
                    since_tick += $row.len();
                    if since_tick >= ELEMENTS_PER_TICK {
                        since_tick = 0;
                        lookahead::tick();
                    }
                }
            })
        };
    }
    macro_rules! each_extreme {
        ($least:literal, $with_position:literal) => {{
            let wanted = |(best, position): (f64, usize)| if $with_position { position as f64 } else { best };
            match strip.ncols() {
                4..8 => each_row!(|row, level| wanted(folds::extreme_of_few::<T, 4>(row, $least, level))),
                8..16 if size_of::<T>() == size_of::<f32>() => {
                    each_row!(|row, level| wanted(folds::extreme_of_few::<T, 8>(row, $least, level)))
                }
                _ => each_row!(|row, level| wanted(folds::extreme(row, $least, $with_position, level))),
            }
        }};
    }
    // A plain sum may have overflowed only on the way.
    let if_finite = |plain: f64, row: &[T]| if plain.is_finite() { plain } else { with_care(reduction, row) };
    match (reduction, !skip_nan && strip.ncols() <= BLOCK) {
        (Reduction::Sum, true) => each_row!(|row, level| if_finite(folds::sum(row, 0.0, level), row)),
        (Reduction::Mean, true) => {
            each_row!(|row, level| if_finite(folds::sum(row, 0.0, level) / row.len() as f64, row))
        }
        (Reduction::Min, true) => each_extreme!(true, false),
        (Reduction::Max, true) => each_extreme!(false, false),
        (Reduction::Argmin, true) => each_extreme!(true, true),
        (Reduction::Argmax, true) => each_extreme!(false, true),
        _ => each_row!(|row, _level| Summary::of(reduction, skip_nan, row).finish(reduction)),
    }
}

#[cold]
fn with_care<T: Real>(reduction: Reduction, row: &[T]) -> f64 {
    Summary::of(reduction, false, row).finish(reduction)
}
