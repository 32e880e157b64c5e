//! `sin` and `cos` without branches, so that loops over them vectorize. Both precisions work in f64.

use marlin_compiler::facts::Precision;

use super::Real;
use super::math::{polynomial, rounder};

/// Below this, the count of quarter turns has at most 20 bits.
const ORDINARY: f64 = 1.6e6;
/// π/2 in parts. All but the last have at most 33 bits, so that their products with that count are exact.
const QUARTER_TURN: [f64; 4] = [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];
/// Taylor series in r², of `(sin(r) - r) / r³` and of `(cos(r) - 1 + r²/2) / r⁴`.
const SERIES: [[f64; 8]; 2] = [alternating_series(3, -1.0), alternating_series(4, 1.0)];
const TERMS_FOR_F32: usize = 4;

const fn alternating_series(first_power: usize, first_sign: f64) -> [f64; 8] {
    let (mut terms, mut factorial, mut power) = ([0.0; 8], first_sign, 1);
    while power < first_power + 2 * terms.len() {
        factorial *= power as f64;
        if power >= first_power && (power - first_power).is_multiple_of(2) {
            terms[(power - first_power) / 2] = 1.0 / factorial;
            factorial = -factorial;
        }
        power += 1;
    }
    terms
}

/// The sine and the cosine of what is left of `|x|` after some quarter turns, whose count stands in the low bits of the third.
#[inline(always)]
pub(super) fn within_a_quarter<T: Real>(x: T, fused: bool) -> (f64, f64, u64) {
    let (x, is_double) = (x.wide().abs(), T::PRECISION == Precision::F64);
    let rounded = x.times_plus(std::f64::consts::FRAC_2_PI, rounder(), fused);
    let [first, second, third, fourth] = QUARTER_TURN.map(|part| part * (rounded - rounder::<f64>()));
    // What is left of x is `r + tail`, within an eighth of a turn.
    let rough = (x - first) - second;
    let rest = (((x - first) - rough) - second) - third;
    let r = rough + rest;
    let tail = ((rough - r) + rest) - fourth;

    let square = r * r;
    let terms = if is_double { SERIES[0].len() } else { TERMS_FOR_F32 };
    let odd = r * square * polynomial(square, &SERIES[0][..terms], fused);
    let even = square * polynomial(square, &SERIES[1][..terms], fused).times_plus(square, -0.5, fused);
    let (sine, cosine) = if is_double { (r + (odd + tail), 1.0 + (even - r * tail)) } else { (r + odd, 1.0 + even) };
    (sine, cosine, rounded.to_bits())
}

/// The sine of `|x|` plus this many quarter turns.
#[inline(always)]
fn turned_sine<T: Real>(x: T, turns: u64, fused: bool) -> f64 {
    let (sine, cosine, taken) = within_a_quarter(x, fused);
    let quadrant = taken.wrapping_add(turns);
    f64::from_bits((if quadrant & 1 == 0 { sine } else { cosine }).to_bits() ^ ((quadrant & 2) << 62))
}

#[inline(always)]
pub fn suits_ordinary_wave<T: Real>(x: T) -> bool {
    x.wide().abs() < ORDINARY
}

#[inline(always)]
pub fn ordinary_sin<T: Real>(x: T, fused: bool) -> T {
    T::of(f64::from_bits(turned_sine(x, 0, fused).to_bits() ^ (x.wide().to_bits() & (1 << 63))))
}

#[inline(always)]
pub fn ordinary_cos<T: Real>(x: T, fused: bool) -> T {
    T::of(turned_sine(x, 1, fused))
}

/// Chooses for each element by itself, so that no result depends on its neighbours.
#[inline(always)]
pub fn sin<T: Real>(x: T, fused: bool) -> T {
    if suits_ordinary_wave(x) { ordinary_sin(x, fused) } else { T::of(x.wide().sin()) }
}

/// As [`sin`].
#[inline(always)]
pub fn cos<T: Real>(x: T, fused: bool) -> T {
    if suits_ordinary_wave(x) { ordinary_cos(x, fused) } else { T::of(x.wide().cos()) }
}
