//! Reductions as summaries of runs of elements, which merge in order without losing accuracy.

use std::mem::MaybeUninit;

use marlin_compiler::ops::{Extent, Reduction};

use crate::matrix::Real;
use crate::simd::folds::{beats, extreme, magnitudes, sum, sum_of_squares};
use crate::simd::{Level, vectorized};

/// Within a block, sums are plain; between blocks, their rounding errors are kept.
pub const BLOCK: usize = 2048;
/// 2^600: squares that would overflow or vanish are summed at this scale instead.
const RESCALE: f64 = f64::from_bits((1023 + 600) << 52);
/// 2^64: a sum that overflows goes on divided by this, since later terms may bring it back.
const HEADROOM: f64 = f64::from_bits((1023 + 64) << 52);

/// | Reduction | `value` | `extra` |
/// |---|---|---|
/// | sum, mean, count | the sum | its rounding error; or, if the sum is not finite, the sum over `HEADROOM` |
/// | extent | the greatest finite magnitude, with a minus if there is an inf or nan | the least that is not 0 |
/// | min, max, argmin, argmax | the extreme | its position |
/// | variance | the mean | the sum of squared deviations |
/// | std | the mean | the root of that sum |
/// | norm | the sum of squares, after scaling | the scale's power: -1, 0 or 1 |
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Summary {
    count: f64,
    value: f64,
    extra: f64,
}

pub fn seeks_least(reduction: Reduction) -> bool {
    matches!(reduction, Reduction::Min | Reduction::Argmin)
}

pub fn gives_position(reduction: Reduction) -> bool {
    matches!(reduction, Reduction::Argmin | Reduction::Argmax)
}

impl Summary {
    pub fn of<T: Real>(reduction: Reduction, skip_nan: bool, items: &[T]) -> Summary {
        let mut whole = Summary::default();
        for block in items.chunks(BLOCK) {
            let summarize = |block: &[T]| vectorized!(|level| Summary::of_block(reduction, block, level));
            let mut part = summarize(block);
            if skip_nan && part.value.is_nan() {
                part = without_nan(reduction, block, summarize);
            }
            whole.merge(reduction, part);
        }
        whole
    }

    #[inline(always)]
    fn of_block<T: Real>(reduction: Reduction, items: &[T], level: Level) -> Summary {
        let count = items.len() as f64;
        let (value, extra) = match reduction {
            Reduction::Sum | Reduction::Mean => match sum(items, 0.0, level) {
                total if total.is_finite() => (total, 0.0),
                _ => from_shrunk(shrunk_sum(items)),
            },
            Reduction::Extent => match magnitudes(items) {
                (least, greatest) if greatest.is_finite() => (greatest, least),
                _ => {
                    let finite: Vec<T> = items.iter().copied().filter(|item| item.wide().is_finite()).collect();
                    let (least, greatest) = magnitudes(&finite);
                    (-greatest, least)
                }
            },
            Reduction::Count => (items.iter().filter(|&&item| item != T::ZERO).count() as f64, 0.0),
            Reduction::Min => (extreme(items, true, false, level).0, 0.0),
            Reduction::Max => (extreme(items, false, false, level).0, 0.0),
            Reduction::Argmin | Reduction::Argmax => {
                let (best, position) = extreme(items, seeks_least(reduction), true, level);
                (best, position as f64)
            }
            Reduction::Variance | Reduction::Deviation => {
                // The second step makes the mean of equal numbers exact, and so their variance zero.
                let rough = sum(items, 0.0, level) / count;
                let mean = if rough.is_finite() { rough + sum(items, rough, level) / count } else { rough };
                let root = |scale: f64| sum_of_squares(items, mean, scale, level).sqrt() / scale;
                match sum_of_squares(items, mean, 1.0, level) {
                    squares if reduction == Reduction::Variance => (mean, squares),
                    large if large > 1e280 => (mean, root(1.0 / RESCALE)),
                    small if small < 1e-280 => (mean, root(RESCALE)),
                    ordinary => (mean, ordinary.sqrt()),
                }
            }
            Reduction::Norm => match sum_of_squares(items, 0.0, 1.0, level) {
                large if large > 1e280 => (sum_of_squares(items, 0.0, 1.0 / RESCALE, level), 1.0),
                small if small < 1e-280 => (sum_of_squares(items, 0.0, RESCALE, level), -1.0),
                ordinary => (ordinary, 0.0),
            },
        };
        Summary { count, value, extra }
    }

    /// As the table above has them.
    #[inline(always)]
    pub fn of_parts(count: f64, value: f64, extra: f64) -> Summary {
        Summary { count, value, extra }
    }

    /// Of elements whose sum is known.
    pub fn of_sum(sum: f64, count: usize) -> Summary {
        Summary { count: count as f64, value: sum, extra: if sum.is_finite() { 0.0 } else { sum } }
    }

    /// A sum over `HEADROOM`.
    fn shrunk(&self) -> f64 {
        if self.value.is_finite() { self.value / HEADROOM + self.extra / HEADROOM } else { self.extra }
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
            Reduction::Sum | Reduction::Mean | Reduction::Count => match add_exactly(self.value, next.value) {
                (sum, error) if error.is_finite() => (sum, self.extra + next.extra + error),
                _ => from_shrunk(self.shrunk() + next.shrunk()),
            },
            Reduction::Extent => {
                let is_finite = self.value.is_sign_positive() && next.value.is_sign_positive();
                let greatest = self.value.abs().max(next.value.abs());
                let has_both = self.extra > 0.0 && next.extra > 0.0;
                let least = if has_both { self.extra.min(next.extra) } else { self.extra + next.extra };
                (if is_finite { greatest } else { -greatest }, least)
            }
            Reduction::Variance => {
                let (shift, weight) = (next.value - self.value, next.count / count);
                (self.value + shift * weight, self.extra + next.extra + shift * shift * self.count * weight)
            }
            Reduction::Deviation => {
                let (shift, weight) = (next.value - self.value, next.count / count);
                let root = match self.extra * self.extra + next.extra * next.extra + shift * shift * self.count * weight
                {
                    squares @ 1e-280..1e280 => squares.sqrt(),
                    undefined if undefined.is_nan() => undefined,
                    _ => self.extra.hypot(next.extra).hypot(shift * (self.count * weight).sqrt()),
                };
                (self.value + shift * weight, root)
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

    /// Of `count` elements whose extreme is known.
    pub fn of_extreme(value: f64, position: f64, count: usize) -> Summary {
        Summary { count: count as f64, value, extra: position }
    }

    /// As a part of a whole in which its elements start at `first`. Such summaries merge in any order.
    pub fn starting_at(self, reduction: Reduction, first: usize) -> Summary {
        if gives_position(reduction) { Summary { extra: self.extra + first as f64, ..self } } else { self }
    }

    /// Takes in another summary from [`Summary::starting_at`].
    pub fn merge_placed(&mut self, reduction: Reduction, other: Summary) {
        if !gives_position(reduction) {
            return self.merge(reduction, other);
        }
        let (earlier, later) = if self.extra <= other.extra { (*self, other) } else { (other, *self) };
        *self = if beats(seeks_least(reduction), later.value, earlier.value) { later } else { earlier };
    }

    /// With every element skipped, what is not defined for nothing is nan.
    #[inline(always)]
    pub fn finish(&self, reduction: Reduction) -> f64 {
        let sum = if self.value.is_finite() { self.value + self.extra } else { self.value };
        match reduction {
            _ if self.count == 0.0 && !reduction.is_defined_for_nothing() => f64::NAN,
            Reduction::Sum | Reduction::Count => sum,
            Reduction::Mean if sum.is_finite() => sum / self.count,
            Reduction::Mean => self.shrunk() / self.count * HEADROOM,
            Reduction::Extent => Extent::between(self.extra, self.value.abs(), self.value.is_sign_positive()).packed(),
            Reduction::Min | Reduction::Max => self.value,
            Reduction::Argmin | Reduction::Argmax => self.extra,
            Reduction::Variance => self.extra / (self.count - 1.0),
            Reduction::Deviation => self.extra / (self.count - 1.0).sqrt(),
            Reduction::Norm => {
                self.value.sqrt()
                    * if self.extra == 0.0 {
                        1.0
                    } else if self.extra > 0.0 {
                        RESCALE
                    } else {
                        1.0 / RESCALE
                    }
            }
        }
    }
}

/// The summary of a block's other elements.
#[inline(never)]
fn without_nan<T: Real>(reduction: Reduction, block: &[T], summarize: impl Fn(&[T]) -> Summary) -> Summary {
    let mut space = [MaybeUninit::<T>::uninit(); BLOCK];
    let (mut count, mut written) = (0, block.len());
    let neutral = match reduction {
        Reduction::Sum | Reduction::Mean => Some(0.0),
        Reduction::Min => Some(f64::INFINITY),
        Reduction::Max => Some(f64::NEG_INFINITY),
        _ => None,
    };
    if let Some(neutral) = neutral.map(T::of) {
        // What the loop shared with its caller would stay in memory, and keep it from being vectorized.
        count = vectorized!({
            let (mut count, neutral) = (0, neutral);
            for (slot, &item) in space.iter_mut().zip(block) {
                slot.write(std::hint::select_unpredictable(item.wide().is_nan(), neutral, item));
                count += usize::from(!item.wide().is_nan());
            }
            count
        });
    } else {
        for &item in block {
            space[count].write(item);
            count += usize::from(!item.wide().is_nan());
        }
        written = count;
    }
    // SAFETY: these have just been written.
    Summary { count: count as f64, ..summarize(unsafe { space[..written].assume_init_ref() }) }
}

#[cold]
fn shrunk_sum<T: Real>(items: &[T]) -> f64 {
    let shrunk: Vec<f64> = items.iter().map(|item| item.wide() / HEADROOM).collect();
    vectorized!(|level| sum(&shrunk, 0.0, level))
}

/// The `value` and `extra` of a sum that is given over `HEADROOM`.
#[cold]
fn from_shrunk(shrunk: f64) -> (f64, f64) {
    let sum = shrunk * HEADROOM;
    (sum, if sum.is_finite() { 0.0 } else { shrunk })
}

/// The rounded sum, and what the rounding lost.
#[inline(always)]
pub fn add_exactly(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}
