//! Reduces many columns side by side, with a few plain numbers for each. From time to time those become summaries, which keep
//! rounding errors and ranges in hand.

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::Reduction;
use ndarray::{ArrayView2, Axis};

use crate::kernels::summary::{Summary, seeks_least};
use crate::matrix::Real;
use crate::simd::folds::beats;
use crate::simd::{lookahead, vectorized};

/// Plain sums of this many rows lose no digit that matters.
const MOST_ROWS: usize = 128;
/// Fewer columns are faster one after another, but for their sums.
const FEWEST_COLS: usize = 16;
const ROWS_AT_ONCE: usize = 4;

/// | Reduction | The numbers of a column |
/// |---|---|
/// | sum, mean, count, min, max | the result; with `skip_nan`, how many elements count |
/// | argmin, argmax | the extreme, and its row |
/// | norm | the sums of the squares and of the magnitudes |
/// | variance, std | those of the distances from the first element, their plain sum, and that element |
#[derive(Default)]
pub struct Columns {
    pub rows: usize,
    skip_nan: bool,
    numbers: Vec<f64>,
    /// The numbers before the last strip.
    earlier: Vec<f64>,
}

impl Columns {
    pub fn suit(reduction: Reduction, skip_nan: bool, cols: usize) -> bool {
        match reduction {
            Reduction::Sum | Reduction::Mean => true,
            Reduction::Min | Reduction::Max => cols >= FEWEST_COLS,
            _ => reduction != Reduction::Extent && !skip_nan && cols >= FEWEST_COLS,
        }
    }

    pub fn are_full(&self, reduction: Reduction, precision: Precision) -> bool {
        let is_sum = matches!(reduction, Reduction::Sum | Reduction::Mean | Reduction::Norm);
        self.rows >= MOST_ROWS
            && (is_sum && precision == Precision::F64
                || matches!(reduction, Reduction::Variance | Reduction::Deviation))
    }

    /// Refuses a strip with which the numbers would leave their range. Each row's elements must be contiguous.
    pub fn add<T: Real>(&mut self, reduction: Reduction, skip_nan: bool, strip: ArrayView2<T>) -> bool {
        use Reduction::*;
        let cols = strip.ncols();
        if self.rows == 0 {
            self.start(reduction, skip_nan, strip);
        }
        let may_fail = matches!(reduction, Sum | Mean | Norm | Variance | Deviation);
        if may_fail && self.rows > 0 {
            self.earlier.clone_from(&self.numbers);
        }
        let present = |x: f64| if x.is_nan() { 0.0 } else { 1.0 };
        let pick = |first: bool, a: f64, b: f64| if first { a } else { b };
        match (reduction, skip_nan) {
            (Sum | Mean, false) => self.sweep(strip, |[sum], x, _| [sum + x]),
            (Sum | Mean, true) => {
                self.sweep(strip, |[sum, count], x, _| [sum + pick(x.is_nan(), 0.0, x), count + present(x)])
            }
            (Min, false) => self.sweep(strip, |[best], x, _| [pick(x.is_nan(), x, pick(x < best, x, best))]),
            (Max, false) => self.sweep(strip, |[best], x, _| [pick(x.is_nan(), x, pick(x > best, x, best))]),
            (Min, true) => self.sweep(strip, |[best, count], x, _| [pick(x < best, x, best), count + present(x)]),
            (Max, true) => self.sweep(strip, |[best, count], x, _| [pick(x > best, x, best), count + present(x)]),
            (Argmin, _) => self.sweep(strip, |[best, at], x, row| {
                [pick(beats(true, x, best), x, best), pick(beats(true, x, best), row, at)]
            }),
            (Argmax, _) => self.sweep(strip, |[best, at], x, row| {
                [pick(beats(false, x, best), x, best), pick(beats(false, x, best), row, at)]
            }),
            (Norm, _) => self.sweep(strip, |[squares, sizes], x, _| [squares + x * x, sizes + x.abs()]),
            (Variance | Deviation, _) => self.sweep(strip, |[squares, sizes, sum, first], x, _| {
                [squares + (x - first) * (x - first), sizes + (x - first).abs(), sum + (x - first), first]
            }),
            (Count | Extent, _) => self.sweep(strip, |[count], x, _| [count + pick(x != 0.0, 1.0, 0.0)]),
        }
        let (totals, sizes) = self.numbers.split_at(cols);
        let has_failed = may_fail
            && vectorized!(match reduction {
                Sum | Mean => totals.iter().fold(false, |any, sum| any | (sum.abs() == f64::INFINITY)),
                _ => totals
                    .iter()
                    .zip(sizes)
                    .fold(false, |any, (&squares, &size)| any | (squares > 1e280) | (squares < 1e-280) & (size > 0.0)),
            });
        if has_failed {
            std::mem::swap(&mut self.numbers, &mut self.earlier);
        } else {
            self.rows += strip.nrows();
        }
        !has_failed
    }

    fn start<T: Real>(&mut self, reduction: Reduction, skip_nan: bool, strip: ArrayView2<T>) {
        let (first, kinds) = match reduction {
            Reduction::Min | Reduction::Argmin | Reduction::Max | Reduction::Argmax => {
                (if seeks_least(reduction) { f64::INFINITY } else { f64::NEG_INFINITY }, 2)
            }
            Reduction::Variance | Reduction::Deviation => (0.0, 3),
            _ => (0.0, 1 + usize::from(skip_nan || reduction == Reduction::Norm)),
        };
        self.skip_nan = skip_nan;
        self.numbers.clear();
        self.numbers.resize(strip.ncols(), first);
        self.numbers.resize(kinds * strip.ncols(), 0.0);
        if kinds == 3 {
            self.numbers.extend(strip.row(0).to_slice().unwrap_or_default().iter().map(|first| first.wide()));
        }
    }

    /// `step` gets a column's numbers, an element and its row.
    #[inline(always)]
    fn sweep<T: Real, const N: usize>(&mut self, strip: ArrayView2<T>, step: impl Fn([f64; N], f64, f64) -> [f64; N]) {
        let (whole, cols) = (strip.nrows() / ROWS_AT_ONCE * ROWS_AT_ONCE, strip.ncols());
        let line = |row: usize| strip.index_axis_move(Axis(0), row).to_slice().expect("rows are packed for reductions");
        let mut kinds = self.numbers.chunks_exact_mut(cols);
        let mut numbers: [&mut [f64]; N] = std::array::from_fn(|_| kinds.next().expect("`start` has made room"));
        let first = self.rows;
        vectorized!({
            for top in (0..whole).step_by(ROWS_AT_ONCE) {
                lookahead::tick();
                pass::<T, N, ROWS_AT_ONCE>(
                    &mut numbers,
                    std::array::from_fn(|row| line(top + row)),
                    first + top,
                    &step,
                );
            }
            for row in whole..strip.nrows() {
                pass(&mut numbers, [line(row)], first + row, &step);
            }
        });
    }

    pub fn finish(&mut self, reduction: Reduction, results: &mut [f64]) {
        // A loop of its own for each has nothing to decide for a column.
        macro_rules! for_each_of {
            ($($name:ident)*) => {
                match reduction {
                    $(Reduction::$name => vectorized!(self.drain(Reduction::$name, results, #[inline(always)] |result, own| *result = own.finish(Reduction::$name))),)*
                }
            };
        }
        for_each_of!(Sum Mean Min Max Variance Deviation Norm Argmin Argmax Count Extent)
    }

    /// Calls `visit` with each slot and its column's summary, and starts afresh.
    #[inline(always)]
    pub fn drain<S>(&mut self, reduction: Reduction, slots: &mut [S], visit: impl Fn(&mut S, Summary)) {
        use Reduction::*;
        let (rows, cols) = (std::mem::take(&mut self.rows), slots.len());
        let kind = |kind: usize| self.numbers.get(kind * cols..(kind + 1) * cols).unwrap_or(&self.numbers[..cols]);
        let [totals, seconds, sums, firsts] = [0, 1, 2, 3].map(kind);
        for (col, slot) in slots.iter_mut().enumerate() {
            let count = if self.skip_nan { seconds[col] } else { rows as f64 };
            visit(
                slot,
                match reduction {
                    Sum | Mean | Count | Extent => {
                        Summary::of_parts(count, totals[col], if totals[col].is_nan() { f64::NAN } else { 0.0 })
                    }
                    Min | Max => Summary::of_parts(count, totals[col], 0.0),
                    Argmin | Argmax => Summary::of_parts(count, totals[col], seconds[col]),
                    Norm => Summary::of_parts(count, totals[col], if totals[col] == 0.0 { -1.0 } else { 0.0 }),
                    Variance | Deviation => {
                        let shift = sums[col] / count;
                        let squares = totals[col] - shift * sums[col];
                        Summary::of_parts(
                            count,
                            firsts[col] + shift,
                            if reduction == Variance { squares } else { squares.sqrt() },
                        )
                    }
                },
            );
        }
    }
}

#[inline(always)]
fn pass<T: Real, const N: usize, const ROWS: usize>(
    numbers: &mut [&mut [f64]; N],
    rows: [&[T]; ROWS],
    top: usize,
    step: &impl Fn([f64; N], f64, f64) -> [f64; N],
) {
    let cols = rows[0].len();
    assert!(rows.iter().all(|row| row.len() == cols) && numbers.iter().all(|kind| kind.len() == cols));
    let places: [*mut f64; N] = std::array::from_fn(|kind| numbers[kind].as_mut_ptr());
    for col in 0..cols {
        // SAFETY: all the slices have been found to have this column.
        unsafe {
            let mut own = [0.0; N];
            for kind in 0..N {
                own[kind] = *places[kind].add(col);
            }
            for (row, elements) in rows.iter().enumerate() {
                own = step(own, elements.get_unchecked(col).wide(), (top + row) as f64);
            }
            for kind in 0..N {
                *places[kind].add(col) = own[kind];
            }
        }
    }
}
