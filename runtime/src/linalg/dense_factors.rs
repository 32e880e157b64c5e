//! Stable factors of a scaled dense square matrix. They are those of its transpose, whose columns are the stored rows.

use marlin_algebra::dense::{self as algebra, Triangle};
use marlin_compiler::facts::Element;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::elimination::{lu_in_place, permute};
use super::scaling::Scaling;
use super::triangular::solve_triangular;
use super::{Determinant, Form, growth, threads_for};
use crate::base::{Context, Result, parallel};
use crate::matrix::Dense;

#[derive(Debug)]
pub struct DenseFactors {
    /// The right factor, and the left one below its diagonal.
    both: Dense,
    left: Left,
}

#[derive(Debug)]
enum Left {
    /// LU, with its order of rows.
    Pivoted(Vec<usize>),
    /// QR, with the coefficients of its reflections.
    Reflected(Array2<f64>),
}

/// Of a row-major f64 matrix.
pub fn scaled_copy(matrix: &Dense, scaling: &Scaling) -> Result<Dense> {
    let (size, numbers) = (matrix.rows(), matrix.as_slice::<f64>());
    let mut scaled = Dense::scratch(size, size, Element::F64)?;
    parallel::for_each_piece(scaled.as_mut_slice::<f64>(), parallel::rows_per_task(size) * size, |start, piece| {
        for ((scaled, row), scale) in
            piece.chunks_mut(size).zip(numbers[start..].chunks(size)).zip(&scaling.rows[start / size..])
        {
            scaled
                .iter_mut()
                .zip(row)
                .zip(&scaling.cols)
                .for_each(|((scaled, value), other)| *scaled = value * scale * other);
        }
    });
    Ok(scaled)
}

fn has_grown(factors: ArrayView2<f64>) -> Result<bool> {
    let (size, width) = (factors.nrows(), parallel::rows_per_task(factors.nrows()));
    let panels = factors.axis_chunks_iter(Axis(1), width).enumerate().collect();
    let found = parallel::map(panels, |(number, panel)| Ok(growth::largest_in_upper(panel, number * width)))?;
    Ok(found.into_iter().any(|most| growth::is_excessive(most, size)))
}

/// The diagonal of QR's R, with a sign changed for each reflection, so that its product is the determinant.
pub fn signed_diagonal(factors: ArrayView2<f64>, coefficients: ArrayView2<f64>) -> Vec<f64> {
    let signs = algebra::reflection_signs(coefficients);
    factors.diag().iter().zip(signs).map(|(entry, sign)| entry * sign).collect()
}

impl DenseFactors {
    pub fn of(context: &Context, matrix: &Dense, scaling: &Scaling) -> Result<DenseFactors> {
        let mut both = scaled_copy(matrix, scaling)?.transposed();
        let order = lu_in_place(context, both.view_mut())?;
        if !has_grown(both.view())? {
            return Ok(DenseFactors { both, left: Left::Pivoted(order) });
        }
        drop(both);
        let mut both = scaled_copy(matrix, scaling)?.transposed();
        let coefficients = algebra::qr_in_place(both.view_mut(), threads_for(context, (matrix.rows() as f64).powi(3)));
        Ok(DenseFactors { both, left: Left::Reflected(coefficients) })
    }

    pub fn solve(&self, context: &Context, mut sides: ArrayViewMut2<f64>, form: Form) -> Result<()> {
        let both = self.both.view::<f64>();
        if form == Form::Plain {
            solve_triangular(context, both.t(), Triangle::Lower, sides.view_mut())?;
        }
        match (&self.left, form) {
            (Left::Pivoted(order), Form::Plain) => {
                solve_triangular(context, both.t(), Triangle::UnitUpper, sides.view_mut())?;
                permute(sides.view_mut(), order, false);
            }
            (Left::Pivoted(order), Form::Transposed) => {
                permute(sides.view_mut(), order, true);
                solve_triangular(context, both, Triangle::UnitLower, sides.view_mut())?;
            }
            (Left::Reflected(coefficients), _) => {
                let threads = threads_for(context, 4.0 * sides.len() as f64 * sides.nrows() as f64);
                algebra::reflect(both, coefficients.view(), form == Form::Transposed, sides.view_mut(), threads);
            }
        }
        if form == Form::Transposed {
            solve_triangular(context, both, Triangle::Upper, sides)?;
        }
        Ok(())
    }

    pub fn determinant(&self, scaling: &Scaling) -> Determinant {
        let both = self.both.view::<f64>();
        match &self.left {
            Left::Pivoted(order) => Determinant::of_pivots(both.diag().to_vec(), [order.clone()], scaling),
            Left::Reflected(coefficients) => {
                Determinant::of_pivots(signed_diagonal(both, coefficients.view()), [], scaling)
            }
        }
    }
}
