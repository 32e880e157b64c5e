//! Functions that are built from the parts of `exp`, `log` and `sin`, and the inverse of `tan`, without branches.
//!
//! Each takes two operands, of which most ignore the second, and also says whether its result is right. The caller
//! computes the others one by one.

use std::f64::consts::{FRAC_PI_4, LOG2_E, LOG10_E, SQRT_2};

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::Cell;

use super::Real;
use super::math::{
    Elementary, log_of_parts, ordinary_exp, pick, polynomial, reduce, residual, suits_ordinary_exp, suits_ordinary_log,
    suits_ordinary_wave,
};
use super::waves::within_a_quarter;

/// Chebyshev fits for f32 and f64, of `(atan(r) - r) / r³` in powers of `r²` up to 0.1717.
const ATAN_SERIES: [&[f64]; 2] = [
    &[-0.3333333175572402, 0.19999539232716604, -0.1426391227285186, 0.10743263384329244, -0.06450377352341542],
    &[
        -0.3333333333333333,
        0.1999999999999549,
        -0.1428571428466014,
        0.11111111014741562,
        -0.09090904557214267,
        0.0769218270524632,
        -0.06664504610032648,
        0.05858089538610203,
        -0.05085139148706638,
        0.03922268882347632,
        -0.0191659065063043,
    ],
];
/// Likewise of `erfc(x) exp(x²) (1 + 2x)` in powers of `(x - 4) / (x + 4)`, the form of Shepherd and Laframboise (1981).
const ERFC_SERIES: [&[f64]; 2] = [
    &[
        1.232995029362448,
        -0.13962101433951965,
        0.015386914582960062,
        0.06809399821412623,
        -0.10113479420501689,
        0.09374584316546157,
        -0.06587613874578392,
        0.03719870478589222,
        -0.017124236481749513,
        0.004833303406683974,
        3.947143006655989e-06,
    ],
    &[
        1.2329951186255526,
        -0.13962111684056283,
        0.015379652102621225,
        0.06809705425473195,
        -0.10103906603638212,
        0.09373283499695562,
        -0.06633036581080073,
        0.03716751556039361,
        -0.016197734068137334,
        0.005031969769427061,
        -0.000757773277416026,
        -0.0001992555488219761,
        0.00015062197006674788,
        -2.4403149482077205e-05,
        -1.1224076731817858e-05,
        5.7181323323262435e-06,
        3.0027247744395825e-07,
        -8.359072083251654e-07,
        6.351906535547641e-08,
        1.1624772096494892e-07,
        -7.837865916306315e-09,
        -1.4078643475972477e-08,
        -1.9456064972434173e-09,
    ],
];
/// `(2 atanh(s) - 2s - 2s³/3) / s⁵`, in powers of `s²`.
const ATANH_TAIL: [f64; 10] = [
    2.0 / 5.0,
    2.0 / 7.0,
    2.0 / 9.0,
    2.0 / 11.0,
    2.0 / 13.0,
    2.0 / 15.0,
    2.0 / 17.0,
    2.0 / 19.0,
    2.0 / 21.0,
    2.0 / 23.0,
];
/// In two parts, the first so short that its product with any exponent is exact.
const LOG10_OF_2: [f64; 2] = [0.301025390625, 4.605038981195214e-06];
/// What rounding to f64 takes from π/4, and from 2/3.
const LOST_OF_EIGHTH_TURN: f64 = 3.061616997868383e-17;
const LOST_OF_TWO_THIRDS: f64 = f64::EPSILON / 6.0;

#[inline(always)]
fn is_double<T: Real>() -> bool {
    T::PRECISION == Precision::F64
}

#[inline(always)]
pub fn tan<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    let (sine, cosine, turns) = within_a_quarter(x, fused);
    let ratio = pick(turns & 1 == 0, sine, -cosine) / pick(turns & 1 == 0, cosine, sine);
    (T::of(ratio * 1f64.copysign(x.wide())), suits_ordinary_wave(x))
}

#[inline(always)]
pub fn atan2<T: Elementary>(y: T, x: T, fused: bool) -> (T, bool) {
    let (up, along, slope) = (y.magnitude(), x.magnitude(), T::of(SQRT_2 - 1.0));
    // The angle is measured from the nearest of the axis, the diagonal and the upright.
    let (is_flat, is_steep) = (up <= slope * along, along <= slope * up);
    let ratio =
        pick(is_flat, up, pick(is_steep, -along, up - along)) / pick(is_flat, along, pick(is_steep, up, up + along));
    let eighths = pick(is_flat, T::ZERO, pick(is_steep, T::of(2.0), T::of(1.0)));
    let (eighths, ratio) = (pick(x < T::ZERO, T::of(4.0) - eighths, eighths), pick(x < T::ZERO, -ratio, ratio));
    let (square, lost) = (ratio * ratio, FRAC_PI_4 - T::of(FRAC_PI_4).wide() + LOST_OF_EIGHTH_TURN);
    let series = polynomial(square, ATAN_SERIES[usize::from(is_double::<T>())], fused);
    let rest = ratio + (ratio * square).times_plus(series, eighths * T::of(lost), fused);
    (eighths.times_plus(T::of(FRAC_PI_4), rest, fused).with_sign_of(y), suits_ordinary_log(up + along))
}

#[inline(always)]
pub fn atan<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    atan2(x, T::of(1.0), fused)
}

/// The root of `1 - x²`.
#[inline(always)]
fn other_leg<T: Elementary>(x: T) -> T {
    T::of(((T::of(1.0) - x) * (T::of(1.0) + x)).wide().sqrt())
}

#[inline(always)]
pub fn asin<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    (atan2(x, other_leg(x), fused).0, true)
}

#[inline(always)]
pub fn acos<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    (atan2(other_leg(x), x, fused).0, true)
}

#[inline(always)]
pub fn expm1<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    // Far below 0, it is -1.
    let bounded = pick(x < T::of(-60.0), T::of(-60.0), x);
    let (k, r, tail) = reduce(bounded, fused);
    let (scale, one) = (T::two_to(k), T::of(1.0));
    (
        scale.times_plus(tail, scale.times_plus(r, scale - one, fused), fused).with_sign_of(x),
        suits_ordinary_exp(bounded),
    )
}

#[inline(always)]
pub fn sinh<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    let (rise, is_right) = expm1(x.magnitude(), x, fused);
    ((T::of(0.5) * (rise + rise / (rise + T::of(1.0)))).with_sign_of(x), is_right)
}

#[inline(always)]
pub fn cosh<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    let larger = ordinary_exp(x.magnitude(), fused);
    (T::of(0.5) * (larger + T::of(1.0) / larger), suits_ordinary_exp(x))
}

#[inline(always)]
pub fn log2<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    let (mantissa, k) = x.split_exponent();
    (log_of_parts(mantissa, T::ZERO, T::ZERO, fused).times_plus(T::of(LOG2_E), k, fused), suits_ordinary_log(x))
}

#[inline(always)]
pub fn log10<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    let (mantissa, k) = x.split_exponent();
    let small =
        log_of_parts(mantissa, T::ZERO, T::ZERO, fused).times_plus(T::of(LOG10_E), k * T::of(LOG10_OF_2[1]), fused);
    (k.times_plus(T::of(LOG10_OF_2[0]), small, fused), suits_ordinary_log(x))
}

#[inline(always)]
pub fn erfc<T: Elementary>(x: T, _: T, fused: bool) -> (T, bool) {
    // Far below 0, it is 2.
    let (size, one, four) = (pick(x < T::of(-7.0), T::of(7.0), x.magnitude()), T::of(1.0), T::of(4.0));
    let fitted = polynomial((size - four) / (size + four), ERFC_SERIES[usize::from(is_double::<T>())], fused);
    let (square, scaled) = (size * size, fitted / (one + size + size));
    let tail = ordinary_exp(-square, fused) * scaled.times_plus(residual(size, size, square, fused), scaled, fused);
    (pick(x == T::ZERO, one, pick(x < T::ZERO, T::of(2.0) - tail, tail)), suits_ordinary_exp(square + four))
}

/// `a + b` and what its rounding lost, unless `b` is the larger and `a` not 0.
#[inline(always)]
fn add_smaller(a: f64, b: f64) -> (f64, f64) {
    (a + b, b - ((a + b) - a))
}

/// The logarithm of a normal number as a sum of two, good to about 66 bits.
#[inline(always)]
fn long_log(x: f64, fused: bool) -> (f64, f64) {
    let (mantissa, k) = x.split_exponent();
    let (above, (below, below_lost)) = (mantissa - 1.0, add_smaller(1.0, mantissa));
    let reciprocal = 1.0 / below;
    let s = above * reciprocal;
    let s_lost = (residual(s, below, above, fused) - s * below_lost) * reciprocal;
    let (square, cube) = (s * s, s * s * s);
    let cube_lost = -residual(square, s, cube, fused) - s * residual(s, s, square, fused);
    let third = cube * (2.0 / 3.0);
    let third_lost = cube_lost * (2.0 / 3.0) + cube * LOST_OF_TWO_THIRDS - residual(cube, 2.0 / 3.0, third, fused);
    let tail = cube * square * polynomial(square, &ATANH_TAIL, fused);
    let (first, first_lost) = add_smaller(k * f64::LN2[0], 2.0 * s);
    let (second, second_lost) = add_smaller(first, third);
    let small = 2.0 * s_lost * (1.0 + square + square * square) + third_lost + first_lost + second_lost;
    add_smaller(second, tail + (k * f64::LN2[1] + small))
}

/// A result that the precision can hold exactly is exact.
#[inline(always)]
pub fn power<T: Elementary>(base: T, exponent: T, fused: bool) -> (T, bool) {
    let (x, y) = (base.wide(), exponent.wide());
    let (result, product) = if is_double::<T>() {
        let (log, log_lost) = long_log(x, fused);
        let product = y * log;
        let (k, r, tail) = reduce(product, fused);
        let (rough, rough_lost) = add_smaller(1.0, r);
        let lost = y * log_lost - residual(y, log, product, fused);
        ((rough + ((rough + tail) * lost + rough_lost + tail)) * f64::two_to(k), product)
    } else {
        let product = y * super::math::ordinary_log(x, fused);
        (ordinary_exp(product, fused), product)
    };
    let may_be_repeated = (y == y.floor()) & Cell::REPEATED_POWERS.contains(&y);
    (T::of(result), suits_ordinary_log(x) & suits_ordinary_exp(product) & (y.abs() < 1e290) & !may_be_repeated)
}

/// The quotient rounded down, and what is left. Without the fused operation that would not be exact.
#[inline(always)]
fn divide_wholly(a: f64, b: f64, fused: bool) -> (f64, f64, bool) {
    let rough = (a / b).floor();
    let over = (-rough).times_plus(b, a, fused);
    let quotient = pick((over != 0.0) & ((over < 0.0) != (b < 0.0)), rough - 1.0, rough);
    (quotient, (-quotient).times_plus(b, a, fused) + 0.0, fused & (rough.abs() < 1e14) & (b.abs() < 1e290))
}

#[inline(always)]
pub fn remainder<T: Elementary>(a: T, b: T, fused: bool) -> (T, bool) {
    let (_, rest, is_right) = divide_wholly(a.wide(), b.wide(), fused);
    (T::of(rest), is_right)
}

#[inline(always)]
pub fn floor_divide<T: Elementary>(a: T, b: T, fused: bool) -> (T, bool) {
    let (quotient, rest, is_right) = divide_wholly(a.wide(), b.wide(), fused);
    (T::of(pick(quotient == 0.0, (a.wide() - rest) * b.wide(), quotient)), is_right)
}
