//! `exp`, `log`, `tanh` and their kin without branches or tables, so that loops over them vectorize.
//!
//! `fused` says whether multiply-add is one instruction.

use crate::matrix::Real;

pub trait Elementary: Real {
    const MANTISSA_BITS: u32;
    /// ln 2 in two parts, the first so short that its product with any exponent is exact.
    const LN2: [f64; 2];
    /// Beyond this, `exp` is zero or infinite.
    const EXP_LIMIT: f64;
    const SMALLEST_NORMAL: f64;
    /// How many terms of the series for `exp` and for `log` reach the last place.
    const TERMS: [usize; 2];

    /// 2 to a whole power within the normal range.
    fn two_to(power: Self) -> Self;
    /// A positive normal number as `(m, e)` with the value `m * 2^e`, and m between √½ and √2.
    fn split_exponent(self) -> (Self, Self);
    fn magnitude(self) -> Self;
    fn with_sign_of(self, other: Self) -> Self;
}

macro_rules! implement_elementary {
    ($float:ty, $bits:ty, ln2: $ln2:expr, limit: $limit:expr, terms: $terms:expr) => {
        impl Elementary for $float {
            const MANTISSA_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;
            const LN2: [f64; 2] = $ln2;
            const EXP_LIMIT: f64 = $limit;
            const SMALLEST_NORMAL: f64 = <$float>::MIN_POSITIVE as f64;
            const TERMS: [usize; 2] = $terms;

            #[inline(always)]
            fn two_to(power: Self) -> Self {
                let biased = power + (rounder::<Self>() + (<$float>::MAX_EXP - 1) as Self);
                Self::from_bits(biased.to_bits() << Self::MANTISSA_BITS)
            }

            #[inline(always)]
            fn split_exponent(self) -> (Self, Self) {
                let (one, lowest) = ((1.0 as Self).to_bits(), (std::f64::consts::FRAC_1_SQRT_2 as Self).to_bits());
                let shifted = self.to_bits().wrapping_add(one - lowest);
                let mantissa = Self::from_bits((shifted & (((1 as $bits) << Self::MANTISSA_BITS) - 1)) + lowest);
                let biased = Self::from_bits(rounder::<Self>().to_bits() | shifted >> Self::MANTISSA_BITS);
                (mantissa, biased - (rounder::<Self>() + (<$float>::MAX_EXP - 1) as Self))
            }

            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn with_sign_of(self, other: Self) -> Self {
                self.copysign(other)
            }
        }
    };
}

implement_elementary!(f32, u32, ln2: [0.693_145_751_953_125, 1.428_606_820_309_417_3e-6], limit: 110.0, terms: [6, 4]);
implement_elementary!(f64, u64, ln2: [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10], limit: 750.0, terms: [12, 10]);

/// Adding this rounds a number to a whole one, which then stands in the low bits.
#[inline(always)]
fn rounder<T: Elementary>() -> T {
    T::of(1.5 * (1u64 << T::MANTISSA_BITS) as f64)
}

/// 1/2!, 1/3!, ...
const EXP_SERIES: [f64; 12] = {
    let (mut series, mut factorial, mut term) = ([0.0; 12], 1.0, 0);
    while term < series.len() {
        factorial *= (term + 2) as f64;
        series[term] = 1.0 / factorial;
        term += 1;
    }
    series
};

/// 2/3, 2/5, ...: the series of `2 * atanh(s)` after its first term.
const LOG_SERIES: [f64; 10] = {
    let (mut series, mut term) = ([0.0; 10], 0);
    while term < series.len() {
        series[term] = 2.0 / (2 * term + 3) as f64;
        term += 1;
    }
    series
};

/// Evaluates an even number of terms as two chains, which the processor can overlap.
#[inline(always)]
fn polynomial<T: Real>(x: T, coefficients: &[f64], fused: bool) -> T {
    let (square, mut position) = (x * x, coefficients.len() - 2);
    let (mut even, mut odd) = (T::of(coefficients[position]), T::of(coefficients[position + 1]));
    while position > 0 {
        position -= 2;
        even = even.times_plus(square, T::of(coefficients[position]), fused);
        odd = odd.times_plus(square, T::of(coefficients[position + 1]), fused);
    }
    odd.times_plus(x, even, fused)
}

#[inline(always)]
fn pick<T>(first: bool, a: T, b: T) -> T {
    if first { a } else { b }
}

/// `(k, r, tail)` with `exp(x) = 2^k * (1 + r + tail)`.
#[inline(always)]
fn reduce<T: Elementary>(x: T, fused: bool) -> (T, T, T) {
    let k = x.times_plus(T::of(std::f64::consts::LOG2_E), rounder(), fused) - rounder();
    let (high, low) = (k.times_plus(T::of(-T::LN2[0]), x, fused), k * T::of(T::LN2[1]));
    let r = high - low;
    (k, r, (r * r).times_plus(polynomial(r, &EXP_SERIES[..T::TERMS[0]], fused), (high - r) - low, fused))
}

#[inline(always)]
pub fn exp<T: Elementary>(x: T, fused: bool) -> T {
    let limit = T::of(T::EXP_LIMIT);
    let (k, r, tail) = reduce(pick(x > limit, limit, pick(x < -limit, -limit, x)), fused);
    // Scaling in two halves reaches the subnormals and infinity.
    let half = k.times_plus(T::of(0.5), rounder(), fused) - rounder();
    (T::of(1.0) + (r + tail)) * T::two_to(half) * T::two_to(k - half)
}

#[inline(always)]
pub fn sigmoid<T: Elementary>(x: T, fused: bool) -> T {
    T::of(1.0) / (T::of(1.0) + exp(-x, fused))
}

/// `log(x) + correction`, for a correction below the last place of the result.
#[inline(always)]
fn corrected_log<T: Elementary>(x: T, correction: T, fused: bool) -> T {
    let (is_subnormal, boost) = (x < T::of(T::SMALLEST_NORMAL), f64::from(T::MANTISSA_BITS + 2));
    let (mantissa, exponent) = pick(is_subnormal, x * T::two_to(T::of(boost)), x).split_exponent();
    let k = pick(is_subnormal, exponent - T::of(boost), exponent);
    let f = mantissa - T::of(1.0);
    let s = f / (T::of(2.0) + f);
    let half_square = T::of(0.5) * f * f;
    let series = (s * s).times_plus(polynomial(s * s, &LOG_SERIES[..T::TERMS[1]], fused), half_square, fused);
    let small = s.times_plus(series, k.times_plus(T::of(T::LN2[1]), correction, fused), fused);
    let result = k.times_plus(T::of(T::LN2[0]), f - (half_square - small), fused);
    let special = pick(x == T::ZERO, T::of(f64::NEG_INFINITY), pick(x < T::ZERO, T::of(f64::NAN), x));
    pick((x > T::ZERO) & (x < T::of(f64::INFINITY)), result, special)
}

#[inline(always)]
pub fn log<T: Elementary>(x: T, fused: bool) -> T {
    corrected_log(x, T::ZERO, fused)
}

#[inline(always)]
pub fn log1p<T: Elementary>(x: T, fused: bool) -> T {
    let sum = T::of(1.0) + x;
    pick(sum == T::of(1.0), x, corrected_log(sum, (x - (sum - T::of(1.0))) / sum, fused))
}

/// `c - a * b`, exact when the two are close.
#[inline(always)]
fn residual<T: Elementary>(a: T, b: T, c: T, fused: bool) -> T {
    if fused {
        return (-a).times_plus(b, c, true);
    }
    let halves = |x: T| {
        let spread = x * T::of(((1u64 << (T::MANTISSA_BITS / 2 + 1)) + 1) as f64);
        let high = spread - (spread - x);
        (high, x - high)
    };
    let ((a_high, a_low), (b_high, b_low)) = (halves(a), halves(b));
    c - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low
}

/// `t / (t + 2)` with `t = exp(2|x|) - 1`. Each rounding error is carried along, since together they come to 3 ulp.
#[inline(always)]
pub fn tanh<T: Elementary>(x: T, fused: bool) -> T {
    let (one, two, saturated) = (T::of(1.0), T::of(2.0), T::of(20.0));
    let (k, r, tail) = reduce(two * pick(x.magnitude() > saturated, saturated, x.magnitude()), fused);
    let scale = T::two_to(k);
    let rough = scale.times_plus(r, scale - one, fused);
    let rest = scale.times_plus(tail, scale.times_plus(r, (scale - one) - rough, fused), fused);
    let top = rough + rest;
    let top_error = (rough - top) + rest;
    let bottom = top + two;
    let bottom_error = pick(top > two, (top - bottom) + two, (two - bottom) + top) + top_error;
    let reciprocal = one / bottom;
    let quotient = top * reciprocal;
    let excess = (-quotient).times_plus(bottom_error, residual(quotient, bottom, top, fused) + top_error, fused);
    excess.times_plus(reciprocal, quotient, fused).with_sign_of(x)
}
