//! Least squares for a large sparse matrix, by conjugate gradients on the normal equations (CGLS).

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::{Axis as Along, Reduction};
use ndarray::{Array2, ArrayView2, Axis};

use super::scaling::{for_each_row, largest, reciprocal_power};
use super::{apply, norm, not_finite};
use crate::base::{Context, Result};
use crate::kernels::sparse;
use crate::matrix::{Csr, Matrix, Sparse};
use crate::memory::Array;

/// How small the gradient of the scaled problem must become, beside the right side.
const TOLERANCE: f64 = 1e-13;
const MOST_STEPS: usize = 10_000;

pub fn solve(context: &Context, matrix: &Matrix, sides: ArrayView2<f64>) -> Result<Array2<f64>> {
    let (a, scale) = normalized(matrix)?;
    let lengths = sparse::reduce(Reduction::Norm, Along::EachColumn, false, &a)?.view::<f64>().t().to_owned();
    if !lengths.iter().all(|length| length.is_finite()) {
        return Err(not_finite());
    }
    let scales = lengths.mapv(|length| if length > 0.0 { 1.0 / length } else { 0.0 });
    let problem = Problem { context, transposed: a.clone().transposed(), a, scales };
    let mut solution = crate::matrix::Dense::zeros(matrix.cols(), sides.ncols(), Element::F64)?.view().to_owned();
    for (side, mut column) in sides.axis_chunks_iter(Axis(1), 1).zip(solution.axis_chunks_iter_mut(Axis(1), 1)) {
        // Unscaled steps stay in the span of the rows, which makes the answer the shortest. If columns differ so
        // much in length that those stall, scaled steps finish the fit.
        let mut x = Array2::zeros(column.raw_dim());
        let side_scale = reciprocal_power(side.iter().fold(0.0, |most, entry| entry.abs().max(most)));
        let side = &side * side_scale;
        let plain = Array2::ones(column.raw_dim());
        if !side.iter().all(|entry| entry.is_finite()) {
            x.fill(f64::NAN);
        } else if !problem.descend(side.view(), &mut x, &plain, MOST_STEPS / 5)?
            && !problem.descend(side.view(), &mut x, &problem.scales, MOST_STEPS)?
        {
            return Err(fault!("the iteration for a large sparse matrix did not converge in {MOST_STEPS} steps").help(
                "it is too ill-conditioned; add ridge rows `sqrt(lambda) * eye(n)`, or pass `dense(A)` if that fits",
            ));
        }
        column.assign(&(x * (scale / side_scale)));
    }
    Ok(solution)
}

/// The matrix in f64, and the factor by which it was brought to where the steps' fourth powers stay in range.
fn normalized(matrix: &Matrix) -> Result<(Matrix, f64)> {
    let (a, mut most) = (matrix.clone().converted(Element::F64)?, 0.0f64);
    for_each_row(&a, |_, _, values| most = most.max(largest(values)))?;
    let (Matrix::Sparse(sparse), false) = (&a, (1e-30..1e30).contains(&most)) else { return Ok((a, 1.0)) };
    let (csr, scale) = (sparse.by_rows()?, reciprocal_power(most));
    let values = Array::collect(csr.nnz(), csr.values.iter().map(|value| value * scale))?;
    Ok((Sparse::rounded(Csr::new(csr.pattern.clone(), values), Element::F64)?.into(), scale))
}

struct Problem<'a> {
    context: &'a Context<'a>,
    a: Matrix,
    transposed: Matrix,
    /// One over each column's length.
    scales: Array2<f64>,
}

impl Problem<'_> {
    /// Improves x, with columns scaled by `weights`. Returns whether it converged.
    fn descend(&self, side: ArrayView2<f64>, x: &mut Array2<f64>, weights: &Array2<f64>, steps: usize) -> Result<bool> {
        let (mut residual, goal) = (&side - &apply(self.context, &self.a, x.view())?, TOLERANCE * norm(side));
        let (mut direction, mut previous) = (Array2::zeros(x.raw_dim()), f64::INFINITY);
        for _ in 0..steps {
            let gradient = apply(self.context, &self.transposed, residual.view())?;
            if norm(&(&gradient * &self.scales)) <= goal {
                return Ok(true);
            }
            let weighted = gradient * weights;
            let size = norm(&weighted).powi(2);
            direction = weighted * weights + direction * (size / previous);
            let image = apply(self.context, &self.a, direction.view())?;
            let step = size / norm(&image).powi(2);
            x.scaled_add(step, &direction);
            residual.scaled_add(-step, &image);
            previous = size;
        }
        Ok(false)
    }
}
