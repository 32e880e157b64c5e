//! Putting numbers in order.

use crate::base::{Result, parallel};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

/// A key that orders Floats as integers, with both zeros equal and nan last in either direction.
pub fn rank(number: f64, descending: bool) -> u64 {
    let bits = (if descending { -number } else { number } + 0.0).to_bits();
    match bits >> 63 {
        _ if number.is_nan() => u64::MAX,
        0 => bits | 1 << 63,
        _ => !bits,
    }
}

/// The stored elements in any order, and how many zeros are not among them.
pub fn stored_elements(matrix: &Matrix) -> Result<(Array<f64>, f64)> {
    let stored = match matrix {
        Matrix::Sparse(sparse) => Array::copy_of(&sparse.as_stored().0.values)?,
        Matrix::Dense(_) => Array::copy_of(matrix.to_f64()?.as_slice())?,
    };
    let zeros = matrix.rows() as u128 * matrix.cols() as u128 - stored.len() as u128;
    Ok((stored, zeros as f64))
}

pub fn unique(matrix: &Matrix) -> Result<Dense> {
    let (mut numbers, zeros) = stored_elements(matrix)?;
    if zeros > 0.0 {
        numbers.push(0.0)?;
    }
    parallel::sort_by_key(&mut numbers, |&number| rank(number, false));
    let firsts = || numbers.chunk_by(|&a, &b| rank(a, false) == rank(b, false)).map(|equal| equal[0]);
    Array::collect(firsts().count(), firsts()).map(Dense::column)
}
