//! Partial pivoting can let the entries of U double at each step, and then no digit of a result is right, however well
//! the matrix is conditioned. That is rare and cheap to see afterwards, so LU comes first, and QR replaces it if need be.

use ndarray::{ArrayView2, s};

use crate::simd::vectorized;

/// Whether U has grown more than it does for ordinary matrices, given that each column's largest entry was about 1.
pub fn is_excessive(largest_in_upper: f64, size: usize) -> bool {
    largest_in_upper > 1024.0 + 8.0 * size as f64
}

/// The greatest magnitude. The nans that follow a zero pivot are no growth, and do not count.
pub fn largest_number(numbers: &[f64]) -> f64 {
    let bits = |number: &f64| if number.is_nan() { 0 } else { number.abs().to_bits() };
    f64::from_bits(vectorized!(numbers.iter().map(bits).fold(0, u64::max)))
}

/// Of the part of U in some contiguous columns of LU factors, from the column `first` on.
pub fn largest_in_upper(columns: ArrayView2<f64>, first: usize) -> f64 {
    let of_column = |col: usize| largest_number(columns.slice(s![..=first + col, col]).to_slice().unwrap_or_default());
    (0..columns.ncols()).map(of_column).fold(0.0, f64::max)
}
