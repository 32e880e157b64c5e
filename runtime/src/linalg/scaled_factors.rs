//! Factors of any square matrix, however its rows and columns are scaled.

use marlin_algebra::dense::Triangle;
use ndarray::{Array2, ArrayViewMut1, ArrayViewMut2, Axis};

use super::condition::is_inverse_below;
use super::dense_factors::{DenseFactors, scaled_copy};
use super::scaling::{Scaling, for_each_row, headroom, largest, largest_by_rows, sums_by_rows};
use super::sparse_factors::{SparseFactors, scaled_values, symmetric_scaling};
use super::triangular::solve_triangular;
use super::{Determinant, Form, epsilon, singular};
use crate::base::{Context, Result, parallel};
use crate::matrix::{Csr, Dense, Matrix};

/// A sparse matrix this small, or this full, is factored faster as a dense one.
const SMALL_SPARSE: usize = 64;
const FULL_SPARSE: f64 = 0.2;

#[derive(Debug)]
pub struct ScaledFactors {
    scaling: Scaling,
    /// Of the scaled matrix.
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Dense(DenseFactors),
    DenseTriangle(Dense, Triangle),
    Sparse(SparseFactors),
    SparseTriangle(Csr, Triangle),
}

/// The form in which a square matrix is factored: row-major f64, or sparse. `None` if a row is all zeros.
pub(super) fn prepared(matrix: &Matrix) -> Result<Option<Matrix>> {
    match matrix {
        Matrix::Sparse(sparse) if sparse.nnz() < matrix.rows() => Ok(None),
        Matrix::Sparse(sparse) if matrix.rows() > SMALL_SPARSE && matrix.shape().density < FULL_SPARSE => {
            Ok(sparse.by_rows()?.pattern.row_ids.is_none().then(|| matrix.clone()))
        }
        _ => Ok(Some(matrix.to_f64()?.into())),
    }
}

pub fn factor(context: &Context, original: &Matrix) -> Result<ScaledFactors> {
    let (shape, matrix) = (original.shape(), prepared(original)?.ok_or_else(singular)?);
    let [is_lower, is_upper] = triangles_of(&matrix, 0)?;
    let (triangle, scaling) = (
        is_lower.then_some(Triangle::Lower).or(is_upper.then_some(Triangle::Upper)),
        Scaling::equilibrating(largest_by_rows(&matrix)?)?,
    );
    let attempt =
        |scaling: Scaling, make: &dyn Fn(&Scaling) -> Result<Option<Kind>>| -> Result<Option<ScaledFactors>> {
            let Some(kind) = make(&scaling)? else { return Ok(None) };
            let factors = ScaledFactors { scaling, kind };
            let solved = |mut vector: Array2<f64>, form| {
                factors.solve_scaled(context, vector.view_mut(), form)?;
                Ok(vector)
            };
            let limit = (factors.norm(&matrix)? * epsilon(shape.element)).recip();
            Ok(is_inverse_below(limit, shape.rows, solved)?.then_some(factors))
        };
    if let (Matrix::Sparse(sparse), None) = (&matrix, triangle)
        && let Some(scaling) = symmetric_scaling(sparse)?
        && let Some(factors) =
            attempt(scaling, &|scaling| Ok(SparseFactors::cholesky(sparse.by_rows()?, scaling)?.map(Kind::Sparse)))?
    {
        return Ok(factors);
    }
    let general = |scaling: &Scaling| general_kind(context, &matrix, scaling, triangle).map(Some);
    match attempt(scaling.clone(), &general)? {
        Some(factors) => Ok(factors),
        None => attempt(scaling.balanced(|weights| sums_by_rows(&matrix, weights))?, &general)?.ok_or_else(singular),
    }
}

/// Whether rows that start at `first` fit a lower triangle, and an upper one.
pub(super) fn triangles_of(matrix: &Matrix, first: usize) -> Result<[bool; 2]> {
    let (mut is_lower, mut is_upper) = (true, true);
    for_each_row(matrix, |row, cols, values| {
        let row = first + row;
        let (before, after) = cols.map_or((row.min(values.len()), (row + 1).min(values.len())), |cols| {
            (cols.partition_point(|&col| col < row), cols.partition_point(|&col| col <= row))
        });
        is_lower = is_lower && values[after..].iter().all(|&value| value == 0.0);
        is_upper = is_upper && values[..before].iter().all(|&value| value == 0.0);
    })?;
    Ok([is_lower, is_upper])
}

fn general_kind(context: &Context, matrix: &Matrix, scaling: &Scaling, triangle: Option<Triangle>) -> Result<Kind> {
    Ok(match (matrix, triangle) {
        (Matrix::Dense(dense), Some(triangle)) => Kind::DenseTriangle(scaled_copy(dense, scaling)?, triangle),
        (Matrix::Dense(dense), None) => Kind::Dense(DenseFactors::of(context, dense, scaling)?),
        (Matrix::Sparse(sparse), Some(triangle)) => {
            let csr = sparse.by_rows()?;
            Kind::SparseTriangle(Csr::new(csr.pattern.clone(), scaled_values(csr, scaling)?), triangle)
        }
        (Matrix::Sparse(sparse), None) => {
            Kind::Sparse(SparseFactors::of(context, sparse.by_rows()?, scaling)?.ok_or_else(singular)?)
        }
    })
}

impl ScaledFactors {
    /// `None` for sparse factors.
    pub fn determinant(&self) -> Option<Determinant> {
        match &self.kind {
            Kind::Dense(factors) => Some(factors.determinant(&self.scaling)),
            Kind::DenseTriangle(matrix, _) => {
                Some(Determinant::of_pivots(matrix.view().diag().to_vec(), [], &self.scaling))
            }
            Kind::Sparse(_) | Kind::SparseTriangle(..) => None,
        }
    }

    /// The scaled matrix's largest sum of magnitudes along a row.
    fn norm(&self, matrix: &Matrix) -> Result<f64> {
        let mut most = 0.0f64;
        for_each_row(matrix, |row, cols, values| {
            let scale = self.scaling.rows[row];
            let sum = match cols {
                Some(cols) => {
                    cols.iter().zip(values).map(|(&col, value)| (value * scale).abs() * self.scaling.cols[col]).sum()
                }
                None => magnitude_dot(values, scale, &self.scaling.cols),
            };
            most = most.max(sum);
        })?;
        Ok(most)
    }

    fn solve_scaled(&self, context: &Context, mut sides: ArrayViewMut2<f64>, form: Form) -> Result<()> {
        match (&self.kind, form) {
            (Kind::Dense(factors), _) => factors.solve(context, sides, form)?,
            (Kind::DenseTriangle(matrix, triangle), Form::Plain) => {
                solve_triangular(context, matrix.view(), *triangle, sides)?
            }
            (Kind::DenseTriangle(matrix, triangle), Form::Transposed) => {
                solve_triangular(context, matrix.view().reversed_axes(), triangle.transposed(), sides)?
            }
            (Kind::Sparse(factors), _) => factors.solve(sides, form),
            (Kind::SparseTriangle(csr, triangle), _) => {
                sides.axis_iter_mut(Axis(1)).for_each(|side| substitute_sparse(csr, *triangle, form, side));
            }
        }
        Ok(())
    }

    /// The solution lies column by column.
    pub fn solve(&self, context: &Context, sides: Dense, form: Form) -> Result<Dense> {
        let (mut solution, Scaling { rows, cols }) = (sides.transposed().row_major()?, &self.scaling);
        solution.make_own()?;
        let (before, after) = if form == Form::Plain { (rows, cols) } else { (cols, rows) };
        let (size, largest_scale) = (rows.len().max(1), largest(before));
        let count = parallel::rows_per_task(size);
        let shrink = |side: &mut [f64]| {
            let room = headroom(largest(side), largest_scale);
            side.iter_mut().zip(before).for_each(|(entry, scale)| *entry = *entry * room * scale);
            room.recip()
        };
        let pieces = solution.as_mut_slice::<f64>().chunks_mut(count * size).collect();
        let rooms = parallel::map(pieces, |sides| Ok(sides.chunks_mut(size).map(shrink).collect::<Vec<f64>>()))?;
        if solution.cells() > 0 {
            self.solve_scaled(context, solution.view_mut().reversed_axes(), form)?;
        }
        parallel::for_each_piece(solution.as_mut_slice::<f64>(), count * size, |start, sides| {
            for (side, room) in sides.chunks_mut(size).zip(&rooms[start / (count * size)]) {
                side.iter_mut().zip(after).for_each(|(entry, scale)| *entry = *entry * scale * room);
            }
        });
        Ok(solution.transposed())
    }
}

pub(super) fn magnitude_dot(values: &[f64], scale: f64, weights: &[f64]) -> f64 {
    let ((blocks, rest), (block_weights, rest_weights)) = (values.as_chunks::<8>(), weights.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    let mut add = |values: &[f64], weights: &[f64]| {
        lanes
            .iter_mut()
            .zip(values.iter().zip(weights))
            .for_each(|(sum, (value, weight))| *sum += (value * scale).abs() * weight);
    };
    blocks.iter().zip(block_weights).for_each(|(values, weights)| add(values, weights));
    add(rest, rest_weights);
    lanes.iter().sum()
}

fn substitute_sparse(csr: &Csr, triangle: Triangle, form: Form, mut side: ArrayViewMut1<f64>) {
    let (size, downwards) = (side.len(), (triangle == Triangle::Lower) == (form == Form::Plain));
    for row in (0..size).map(|step| if downwards { step } else { size - 1 - step }) {
        let (cols, values) = csr.row(row);
        let others = || csr.pairs_of(row).filter(|entry| entry.0 != row);
        let pivot = cols.find(row).map_or(0.0, |entry| values.at(entry));
        if form == Form::Plain {
            side[row] = (side[row] - others().map(|(col, value)| value * side[col]).sum::<f64>()) / pivot;
        } else {
            side[row] /= pivot;
            others().for_each(|(col, value)| side[col] -= value * side[row]);
        }
    }
}
