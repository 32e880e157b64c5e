//! Estimates of an inverse's norm, which tell whether a matrix is singular to working precision.

use ndarray::Array2;

use super::Form;
use crate::base::Result;

/// One solve with a random side finds less than this share of the norm hardly ever.
const LEAST_SHARE: f64 = 1e-7;

/// Fixed numbers between 1/2 and 1 in magnitude, without a pattern that a matrix might share.
pub fn probe(size: usize) -> Array2<f64> {
    Array2::from_shape_fn((size, 1), |(position, _)| {
        let bits = (position as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let share = (bits >> 11) as f64 / 2f64.powi(53) - 0.5;
        share + 0.5f64.copysign(share)
    })
}

/// Whether an inverse's norm is below a limit. Most are so far below that one solve shows it.
pub fn is_inverse_below(
    limit: f64,
    size: usize,
    mut solved: impl FnMut(Array2<f64>, Form) -> Result<Array2<f64>>,
) -> Result<bool> {
    let is_far_below = solved(probe(size), Form::Plain)?.iter().all(|entry| entry.abs() < LEAST_SHARE * limit);
    Ok(is_far_below || inverse_norm(size, solved)? < limit)
}

/// Hager's estimate of an inverse's largest sum of magnitudes along a row, with Higham's safeguard; nan after a zero pivot.
pub fn inverse_norm(size: usize, mut solved: impl FnMut(Array2<f64>, Form) -> Result<Array2<f64>>) -> Result<f64> {
    if size == 0 {
        return Ok(0.0);
    }
    let vector = |entry: &dyn Fn(usize) -> f64| Array2::from_shape_fn((size, 1), |(position, _)| entry(position));
    let length = |vector: &Array2<f64>| vector.iter().map(|entry| entry.abs()).sum::<f64>();
    let wavy = vector(&|position| (1.0 + position as f64 / size as f64) * if position % 2 == 0 { 1.0 } else { -1.0 });
    let first = solved(&wavy / length(&wavy), Form::Transposed)?;
    let slopes = solved(first.mapv(f64::signum), Form::Plain)?;
    let steepest = (0..size).max_by(|&a, &b| slopes[[a, 0]].abs().total_cmp(&slopes[[b, 0]].abs())).unwrap_or(0);
    let second = solved(vector(&|position| f64::from(position == steepest)), Form::Transposed)?;
    Ok(if length(&first) > length(&second) { length(&first) } else { length(&second) + 0.0 * length(&first) })
}
