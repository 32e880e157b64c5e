//! Reductions as summaries of runs of elements, which merge in order without losing accuracy.

use marlin_compiler::ops::Reduction;

use crate::matrix::Real;
use crate::simd::thin::fold_lanes;
use crate::simd::vectorized;

const LANES: usize = 16;
/// Within a block, sums are plain; between blocks, their rounding errors are kept.
const BLOCK: usize = 2048;
/// 2^600: squares that would overflow or vanish are summed at this scale instead.
const RESCALE: f64 = f64::from_bits((1023 + 600) << 52);

/// | Reduction | `value` | `extra` |
/// |---|---|---|
/// | sum, mean, count | the sum | its rounding error |
/// | min, max, argmin, argmax | the extreme | its position |
/// | variance | the mean | the sum of squared deviations |
/// | norm | the sum of squares, after scaling | the scale's power: -1, 0 or 1 |
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    count: f64,
    value: f64,
    extra: f64,
}

#[inline(always)]
fn fold<T: Real>(items: &[T], start: f64, term: impl Fn(f64) -> f64, combine: impl Fn(f64, f64) -> f64) -> f64 {
    let (blocks, rest) = items.as_chunks::<LANES>();
    let mut total = start;
    if !blocks.is_empty() {
        let mut lanes = [start; LANES];
        for block in blocks {
            for lane in 0..LANES {
                lanes[lane] = combine(lanes[lane], term(block[lane].wide()));
            }
        }
        total = fold_lanes(lanes, &combine);
    }
    for item in rest {
        total = combine(total, term(item.wide()));
    }
    total
}

#[inline(always)]
fn sum<T: Real>(items: &[T], term: impl Fn(f64) -> f64) -> f64 {
    fold(items, 0.0, term, |a, b| a + b)
}

/// Whether `new` replaces `best`. The first nan beats everything.
#[inline(always)]
pub fn beats(least: bool, new: f64, best: f64) -> bool {
    (if least { new < best } else { new > best }) | (new.is_nan() & !best.is_nan())
}

#[inline(always)]
fn extreme<T: Real>(items: &[T], least: bool) -> f64 {
    let start = if least { f64::INFINITY } else { f64::NEG_INFINITY };
    fold(
        items,
        start,
        |x| x,
        |best, new| if (if least { new < best } else { new > best }) | new.is_nan() { new } else { best },
    )
}

pub fn seeks_least(reduction: Reduction) -> bool {
    matches!(reduction, Reduction::Min | Reduction::Argmin)
}

impl Summary {
    pub fn of<T: Real>(reduction: Reduction, skip_nan: bool, items: &[T]) -> Summary {
        let mut whole = Summary::default();
        for block in items.chunks(BLOCK) {
            let mut part = vectorized!(Summary::of_block(reduction, block));
            if skip_nan && part.value.is_nan() {
                let numbers: Vec<T> = block.iter().copied().filter(|item| !item.wide().is_nan()).collect();
                part = Summary::of_block(reduction, &numbers);
            }
            whole.merge(reduction, part);
        }
        whole
    }

    #[inline(always)]
    fn of_block<T: Real>(reduction: Reduction, items: &[T]) -> Summary {
        let count = items.len() as f64;
        let (value, extra) = match reduction {
            Reduction::Sum | Reduction::Mean => (sum(items, |x| x), 0.0),
            Reduction::Count => (sum(items, |x| if x != 0.0 { 1.0 } else { 0.0 }), 0.0),
            Reduction::Min => (extreme(items, true), 0.0),
            Reduction::Max => (extreme(items, false), 0.0),
            Reduction::Argmin | Reduction::Argmax => {
                let best = if reduction == Reduction::Argmin { extreme(items, true) } else { extreme(items, false) };
                (best, items.iter().position(|item| item.wide() == best || item.wide().is_nan()).unwrap_or(0) as f64)
            }
            Reduction::Variance => {
                // The second step makes the mean of equal numbers exact, and so their variance zero.
                let rough = sum(items, |x| x) / count;
                let mean = if rough.is_finite() { rough + sum(items, |x| x - rough) / count } else { rough };
                (mean, sum(items, |x| (x - mean) * (x - mean)))
            }
            Reduction::Norm => match sum(items, |x| x * x) {
                large if large > 1e280 => (sum(items, |x| (x / RESCALE) * (x / RESCALE)), 1.0),
                small if small < 1e-280 => (sum(items, |x| (x * RESCALE) * (x * RESCALE)), -1.0),
                ordinary => (ordinary, 0.0),
            },
        };
        Summary { count, value, extra }
    }

    /// Of elements whose sum is known.
    pub fn of_sum(sum: f64, count: usize) -> Summary {
        Summary { count: count as f64, value: sum, extra: 0.0 }
    }

    pub fn of_zeros(reduction: Reduction, count: f64) -> Summary {
        Summary { count, value: 0.0, extra: if reduction == Reduction::Norm { -1.0 } else { 0.0 } }
    }

    /// Takes in the elements that follow this summary's.
    #[inline(always)]
    pub fn merge(&mut self, reduction: Reduction, next: Summary) {
        if self.count == 0.0 || next.count == 0.0 {
            *self = if self.count == 0.0 { next } else { *self };
            return;
        }
        let count = self.count + next.count;
        (self.value, self.extra) = match reduction {
            Reduction::Sum | Reduction::Mean | Reduction::Count => {
                let (sum, error) = add_exactly(self.value, next.value);
                (sum, self.extra + next.extra + error)
            }
            Reduction::Variance => {
                let (shift, weight) = (next.value - self.value, next.count / count);
                (self.value + shift * weight, self.extra + next.extra + shift * shift * self.count * weight)
            }
            Reduction::Norm => {
                let (high, low) = if self.extra >= next.extra { (*self, next) } else { (next, *self) };
                let steps = (high.extra - low.extra) as usize;
                (high.value + (0..steps).fold(low.value, |squares, _| squares / RESCALE / RESCALE), high.extra)
            }
            _ if beats(seeks_least(reduction), next.value, self.value) => (next.value, self.count + next.extra),
            _ => (self.value, self.extra),
        };
        self.count = count;
    }

    /// With every element skipped, what is not defined for nothing is nan.
    pub fn finish(&self, reduction: Reduction) -> f64 {
        let sum = if self.value.is_finite() { self.value + self.extra } else { self.value };
        match reduction {
            _ if self.count == 0.0 && !reduction.is_defined_for_nothing() => f64::NAN,
            Reduction::Sum | Reduction::Count => sum,
            Reduction::Mean => sum / self.count,
            Reduction::Min | Reduction::Max => self.value,
            Reduction::Argmin | Reduction::Argmax => self.extra,
            Reduction::Variance => self.extra / (self.count - 1.0),
            Reduction::Norm => self.value.sqrt() * RESCALE.powi(self.extra as i32),
        }
    }
}

/// The rounded sum, and what the rounding lost.
#[inline(always)]
pub fn add_exactly(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}
