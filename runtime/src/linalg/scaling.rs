//! Scales rows and columns by powers of two, which is exact, so that units do not decide what is singular.

use crate::base::Result;
use crate::matrix::Matrix;
use crate::simd::vectorized;

/// Rounds of [`Scaling::balanced`].
const ROUNDS: usize = 60;

#[derive(Clone, Debug)]
pub struct Scaling {
    pub rows: Vec<f64>,
    pub cols: Vec<f64>,
}

/// The power of two that brings a magnitude near 1.
pub fn reciprocal_power(magnitude: f64) -> f64 {
    if magnitude == 0.0 { 1.0 } else { 2f64.powi((1023 - (magnitude.to_bits() >> 52) as i32).clamp(-1022, 1023)) }
}

/// What to multiply a right side by, so that there is room for its sums once it is scaled. `most` is its largest entry.
pub fn headroom(most: f64, largest_scale: f64) -> f64 {
    if most * largest_scale > 2f64.powi(960) { 2f64.powi(-64) } else { 1.0 }
}

/// The greatest magnitude; infinite if any number is not finite.
pub fn largest(numbers: &[f64]) -> f64 {
    // Magnitudes order like their bits, with nan above infinity.
    let bits = vectorized!(numbers.iter().fold(0, |most, number| number.abs().to_bits().max(most)));
    f64::from_bits(bits.min(f64::INFINITY.to_bits()))
}

/// Calls `visit` with each row's number, its columns unless it is dense, and its values. A dense matrix must be row-major f64.
pub fn for_each_row(matrix: &Matrix, mut visit: impl FnMut(usize, Option<&[usize]>, &[f64])) -> Result<()> {
    match matrix {
        Matrix::Dense(dense) => {
            dense.as_slice().chunks(dense.cols().max(1)).enumerate().for_each(|(row, values)| visit(row, None, values))
        }
        Matrix::Sparse(sparse) => {
            let (mut spare_cols, mut spare_values) = (Vec::new(), Vec::new());
            for (row, cols, values) in sparse.by_rows()?.stored_rows() {
                visit(row, Some(cols.widened_in(&mut spare_cols)), values.widened_in(&mut spare_values));
            }
        }
    }
    Ok(())
}

/// Updates the total of each of a row's columns with its value there.
#[inline(always)]
pub fn update_columns(totals: &mut [f64], cols: Option<&[usize]>, values: &[f64], update: impl Fn(f64, f64) -> f64) {
    match cols {
        None => vectorized!(totals.iter_mut().zip(values).for_each(|(total, &value)| *total = update(*total, value))),
        Some(cols) => cols.iter().zip(values).for_each(|(&col, &value)| totals[col] = update(totals[col], value)),
    }
}

/// What one pass over some rows has found: a scale for each of them, and a total for each column.
pub type Sweep = (Vec<f64>, Vec<f64>);

/// The scales that make each row's largest entry about 1, and then each column's largest, which is inf after a nan.
pub fn largest_by_rows(matrix: &Matrix) -> Result<Sweep> {
    let (mut rows, mut largest_in_cols, mut is_finite) = (vec![1.0; matrix.rows()], vec![0.0; matrix.cols()], true);
    for_each_row(matrix, |row, cols, values| {
        let most = largest(values);
        let scale = reciprocal_power(most);
        (rows[row], is_finite) = (scale, is_finite && most.is_finite());
        update_columns(&mut largest_in_cols, cols, values, |most, value| {
            if (scale * value).abs() > most { (scale * value).abs() } else { most }
        });
    })?;
    Ok((rows, if is_finite { largest_in_cols } else { vec![f64::INFINITY; matrix.cols()] }))
}

fn reciprocal(sum: f64) -> f64 {
    if sum.is_normal() { 1.0 / sum } else { 1.0 }
}

/// With the columns weighted, the scales that make each row's magnitudes sum to 1; and then each column's plain sum.
pub fn sums_by_rows(matrix: &Matrix, weights: &[f64]) -> Result<Sweep> {
    let (mut rows, mut sums) = (vec![1.0; matrix.rows()], vec![0.0; weights.len()]);
    for_each_row(matrix, |row, cols, values| {
        let weighted = values
            .iter()
            .enumerate()
            .map(|(entry, value)| value.abs() * weights[cols.map_or(entry, |cols| cols[entry])]);
        let scale = reciprocal(weighted.sum());
        rows[row] = scale;
        update_columns(&mut sums, cols, values, |sum, value| sum + scale * value.abs());
    })?;
    Ok((rows, sums))
}

impl Scaling {
    /// From [`largest_by_rows`]: makes the largest entry of each row, and then of each column, about 1.
    pub fn equilibrating((rows, largest_in_cols): Sweep) -> Result<Scaling> {
        if !largest(&largest_in_cols).is_finite() {
            return Err(super::not_finite());
        }
        Ok(Scaling { rows, cols: largest_in_cols.into_iter().map(reciprocal_power).collect() })
    }

    /// Evens out the sums of rows and of columns (Sinkhorn's iteration over [`sums_by_rows`]). That is slower, but undoes
    /// scales on both sides at once, which one pass cannot.
    pub fn balanced(mut self, mut sweep: impl FnMut(&[f64]) -> Result<Sweep>) -> Result<Scaling> {
        for _ in 0..ROUNDS {
            let (rows, sums) = sweep(&self.cols)?;
            self = Scaling { rows, cols: sums.into_iter().map(reciprocal).collect() };
        }
        self.rows.iter_mut().chain(&mut self.cols).for_each(|scale| *scale = 1.0 / reciprocal_power(*scale));
        Ok(self)
    }
}
