//! `exp`, `log`, `tanh` and their kin without branches or tables, so that loops over them vectorize.
//!
//! `fused` says whether multiply-add is one instruction.

use super::Real;
pub use super::waves::{cos, ordinary_cos, ordinary_sin, sin, suits_ordinary_wave};

pub trait Elementary: Real {
    const MANTISSA_BITS: u32;
    /// ln 2 in two parts, the first so short that its product with any exponent is exact.
    const LN2: [f64; 2];
    /// Beyond this, `exp` is zero or infinite.
    const EXP_LIMIT: f64;
    const SMALLEST_NORMAL: f64;
    /// Within this, `exp` is a normal number.
    const EXP_ORDINARY: f64;
    /// `(exp(r) - 1 - r) / r²` for `|r| <= ln 2 / 2`: its Taylor series, shortened by Chebyshev economization.
    const EXP_SERIES: &[f64];
    /// Likewise `(2 atanh(s) - 2s) / s³`, in powers of `s²` up to 0.0295.
    const LOG_SERIES: &[f64];
    /// Minimax fits: of `erf(x) / x - 1` in powers of `x²` up to 1, and from there to the limit of `log(erfc(x))` in powers
    /// of `x - 1`, weighted by `erfc(x)`. Beyond the limit, `erf` is 1.
    const ERF_SERIES: [&[f64]; 2];
    const ERF_LIMIT: f64;
    /// `(tanh(x) - x) / x³` as a quotient of polynomials in `x²`, up to 0.85: Lambert's continued fraction, cut off.
    const TANH_FRACTION: [&[f64]; 2];

    /// 2 to a whole power within the normal range.
    fn two_to(power: Self) -> Self;
    /// `self * 2^k`, where `rounded` is k plus the rounder. The result must be a normal number.
    fn scaled_by(self, rounded: Self) -> Self;
    /// A positive normal number as `(m, e)` with the value `m * 2^e`, and m between √½ and √2.
    fn split_exponent(self) -> (Self, Self);
    fn magnitude(self) -> Self;
    fn with_sign_of(self, other: Self) -> Self;
}

macro_rules! implement_elementary {
    ($float:ty, $bits:ty, ln2: $ln2:expr, limit: $limit:expr, ordinary: $ordinary:expr, exp: $exp:expr, log: $log:expr,
        erf: $erf:expr, up to $erf_limit:expr, tanh: $tanh:expr) => {
        impl Elementary for $float {
            const MANTISSA_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;
            const LN2: [f64; 2] = $ln2;
            const EXP_LIMIT: f64 = $limit;
            const SMALLEST_NORMAL: f64 = <$float>::MIN_POSITIVE as f64;
            const EXP_ORDINARY: f64 = $ordinary;
            const EXP_SERIES: &[f64] = $exp;
            const LOG_SERIES: &[f64] = $log;
            const ERF_SERIES: [&[f64]; 2] = $erf;
            const ERF_LIMIT: f64 = $erf_limit;
            const TANH_FRACTION: [&[f64]; 2] = $tanh;

            #[inline(always)]
            fn two_to(power: Self) -> Self {
                let biased = power + (rounder::<Self>() + (<$float>::MAX_EXP - 1) as Self);
                Self::from_bits(biased.to_bits() << Self::MANTISSA_BITS)
            }

            #[inline(always)]
            fn scaled_by(self, rounded: Self) -> Self {
                Self::from_bits(self.to_bits().wrapping_add(rounded.to_bits() << Self::MANTISSA_BITS))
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

implement_elementary! {
    f32, u32, ln2: [0.693_145_751_953_125, 1.428_606_820_309_417_3e-6], limit: 110.0, ordinary: 86.0,
    exp: &[0.5000000013491729, 0.16666666719122444, 0.04166646468140099, 0.008333298429431419,
        0.0013933676227072776, 0.00019899318604235723],
    log: &[0.6666668517683142, 0.3998873981011369, 0.29581447933215377],
    erf: [&[0.12837916591336515, -0.37612627133161464, 0.11283600143338357, -0.02685444318090728, 0.005189532608437927,
        -0.0008020816936183541, 7.889038198626431e-05],
        &[-1.8496056083305223, -2.6389585353633898, -0.8432269103253943, -0.04102612518472777, 0.009026278872049445,
        -0.0011505333308540653]], up to 4.0,
    tanh: [&[-315.0, -14.0], &[945.0, 420.0, 15.0]]
}

implement_elementary! {
    f64, u64, ln2: [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10], limit: 750.0, ordinary: 706.0,
    exp: &[0.5, 0.1666666666666667, 0.04166666666666668, 0.008333333333326119, 0.0013888888888879054,
        0.0001984126987487566, 2.4801587336499025e-05, 2.7557255330683724e-06, 2.755726321849137e-07,
        2.5105245845597674e-08, 2.0918160101597142e-09],
    log: &[0.666666666666667, 0.3999999999989874, 0.2857142862629399, 0.22222211086412544,
        0.1818289243984102, 0.1533161715208421, 0.14617681693024695],
    erf: [&[0.12837916709551256, -0.3761263890318355, 0.11283791670945251, -0.026866170643275792, 0.005223977607420334,
        -0.0008548325989561986, 0.00012055295316864877, -1.4924744600322045e-05, 1.6447516972683618e-06,
        -1.620917099659102e-07, 1.3722956853729384e-08, -7.801155686968002e-10],
        &[-1.8496055099332485, -2.6389675142347246, -0.8431072563621987, -0.0415610979665172, 0.010033824549235595,
        -0.001977897215208543, 0.00023730010983880024, 2.6341492350360044e-05, -2.7286742433642602e-05,
        9.793943911517437e-06, -2.2565682269635286e-06, 2.9752486456819817e-07, 7.745680263152288e-09,
        -1.3809576709568352e-08, 3.1943813620156697e-09, -3.621392779462535e-10, 1.737908044810595e-11]], up to 6.0,
    tanh: [&[-11486475.0, -810810.0, -12870.0, -44.0], &[34459425.0, 16216200.0, 945945.0, 13860.0, 45.0]]
}

/// Adding this rounds a number to a whole one, which then stands in the low bits.
#[inline(always)]
pub(super) fn rounder<T: Elementary>() -> T {
    T::of(1.5 * (1u64 << T::MANTISSA_BITS) as f64)
}

/// By pairs of terms, which halves the chain of operations that wait for each other.
#[inline(always)]
pub(super) fn polynomial<T: Real>(x: T, coefficients: &[f64], fused: bool) -> T {
    let (square, (pairs, odd)) = (x * x, coefficients.as_chunks::<2>());
    let pair = |[low, high]: [f64; 2]| T::of(high).times_plus(x, T::of(low), fused);
    let (mut sum, lower) = match odd {
        [top] => (T::of(*top), pairs),
        _ => (pair(pairs[pairs.len() - 1]), &pairs[..pairs.len() - 1]),
    };
    for &terms in lower.iter().rev() {
        sum = sum.times_plus(square, pair(terms), fused);
    }
    sum
}

#[inline(always)]
pub(super) fn pick<T>(first: bool, a: T, b: T) -> T {
    if first { a } else { b }
}

/// `(k, r, tail)` with `exp(x) = 2^k * (1 + r + tail)`.
#[inline(always)]
pub(super) fn reduce<T: Elementary>(x: T, fused: bool) -> (T, T, T) {
    let k = x.times_plus(T::of(std::f64::consts::LOG2_E), rounder(), fused) - rounder();
    let (high, low) = (k.times_plus(T::of(-T::LN2[0]), x, fused), k * T::of(T::LN2[1]));
    let r = high - low;
    (k, r, (r * r).times_plus(polynomial(r, T::EXP_SERIES, fused), (high - r) - low, fused))
}

/// `(m, k + rounder)` with `exp(x) = m * 2^k`.
#[inline(always)]
fn exp_parts<T: Elementary>(x: T, fused: bool) -> (T, T) {
    let rounded = x.times_plus(T::of(std::f64::consts::LOG2_E), rounder(), fused);
    let k = rounded - rounder();
    let r = k.times_plus(T::of(-T::LN2[1]), k.times_plus(T::of(-T::LN2[0]), x, fused), fused);
    (polynomial(r, T::EXP_SERIES, fused).times_plus(r, T::of(1.0), fused).times_plus(r, T::of(1.0), fused), rounded)
}

#[inline(always)]
pub fn exp<T: Elementary>(x: T, fused: bool) -> T {
    let limit = T::of(T::EXP_LIMIT);
    let (mantissa, rounded) = exp_parts(pick(x > limit, limit, pick(x < -limit, -limit, x)), fused);
    // Scaling in two halves reaches the subnormals and infinity.
    let k = rounded - rounder();
    let half = k.times_plus(T::of(0.5), rounder(), fused) - rounder();
    mantissa * T::two_to(half) * T::two_to(k - half)
}

#[inline(always)]
pub fn suits_ordinary_exp<T: Elementary>(x: T) -> bool {
    x.magnitude() < T::of(T::EXP_ORDINARY)
}

/// The same bits as [`exp`] with a third fewer instructions, for the arguments that suit it.
#[inline(always)]
pub fn ordinary_exp<T: Elementary>(x: T, fused: bool) -> T {
    let (mantissa, rounded) = exp_parts(x, fused);
    mantissa.scaled_by(rounded)
}

#[inline(always)]
pub fn sigmoid<T: Elementary>(x: T, fused: bool) -> T {
    T::of(1.0) / (T::of(1.0) + exp(-x, fused))
}

#[inline(always)]
pub fn ordinary_sigmoid<T: Elementary>(x: T, fused: bool) -> T {
    T::of(1.0) / (T::of(1.0) + ordinary_exp(-x, fused))
}

#[inline(always)]
pub fn erf<T: Elementary>(x: T, fused: bool) -> T {
    let (one, size, [near, far]) = (T::of(1.0), x.magnitude(), T::ERF_SERIES);
    let small = size.times_plus(polynomial(size * size, near, fused), size, fused);
    let is_saturated = size >= T::of(T::ERF_LIMIT);
    let rest = ordinary_exp(polynomial(pick(is_saturated, one, size) - one, far, fused), fused);
    pick(size >= one, one - pick(is_saturated, T::ZERO, rest), small).with_sign_of(x)
}

/// `log(mantissa * 2^k) + correction`, for a correction below the last place of the result.
#[inline(always)]
pub(super) fn log_of_parts<T: Elementary>(mantissa: T, k: T, correction: T, fused: bool) -> T {
    let f = mantissa - T::of(1.0);
    let s = f / (T::of(2.0) + f);
    // log(1 + f) is 2 atanh(s), and 2s is f - s f, whose first term is exact.
    let series = (s * s).times_plus(polynomial(s * s, T::LOG_SERIES, fused), -f, fused);
    let small = s.times_plus(series, k.times_plus(T::of(T::LN2[1]), correction, fused), fused);
    k.times_plus(T::of(T::LN2[0]), f + small, fused)
}

#[inline(always)]
pub fn suits_ordinary_log<T: Elementary>(x: T) -> bool {
    (x >= T::of(T::SMALLEST_NORMAL)) & (x < T::of(f64::INFINITY))
}

/// The same bits as [`log`], for the arguments that suit it.
#[inline(always)]
pub fn ordinary_log<T: Elementary>(x: T, fused: bool) -> T {
    let (mantissa, k) = x.split_exponent();
    log_of_parts(mantissa, k, T::ZERO, fused)
}

#[inline(always)]
fn corrected_log<T: Elementary>(x: T, correction: T, fused: bool) -> T {
    let (is_subnormal, boost) = (x < T::of(T::SMALLEST_NORMAL), T::of(f64::from(T::MANTISSA_BITS + 2)));
    let (mantissa, exponent) = pick(is_subnormal, x * T::two_to(boost), x).split_exponent();
    let result = log_of_parts(mantissa, pick(is_subnormal, exponent - boost, exponent), correction, fused);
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
pub(super) fn residual<T: Elementary>(a: T, b: T, c: T, fused: bool) -> T {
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

/// `tanh(|x|)` is `base + top / bottom`, where the quotient is small beside the base, which hides its rounding. For a small x the base
/// is |x|. Else it is 1, and the quotient is `-2 / (exp(2|x|) + 1)`, with `exp(2|x|) = 2^k * (1 + tanh(h)) / (1 - tanh(h))` for a small h.
#[inline(always)]
pub fn tanh<T: Elementary>(x: T, fused: bool) -> T {
    let (saturated, [above, below]) = (T::of(20.0), T::TANH_FRACTION);
    let size = pick(x.magnitude() > saturated, saturated, x.magnitude());
    let (is_small, rounded) =
        (size < T::of(0.85), size.times_plus(T::of(2.0 * std::f64::consts::LOG2_E), rounder(), fused));
    let k = rounded - rounder();
    let reduced = k.times_plus(T::of(-T::LN2[1] / 2.0), k.times_plus(T::of(-T::LN2[0] / 2.0), size, fused), fused);
    let h = std::hint::select_unpredictable(is_small, size, reduced);
    let (excess, even) = (h * (h * h) * polynomial(h * h, above, fused), polynomial(h * h, below, fused));
    let odd = h.times_plus(even, excess, fused);
    let base = std::hint::select_unpredictable(is_small, size, T::of(1.0));
    let top = std::hint::select_unpredictable(is_small, excess, (odd - even) * T::of(2.0));
    let bottom = std::hint::select_unpredictable(is_small, even, (even + odd).scaled_by(rounded) + (even - odd));
    (base + top / bottom).with_sign_of(x)
}
