//! Least squares for a large sparse matrix, by conjugate gradients on the normal equations (CGLS).

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::layout::Window;
use marlin_compiler::ops::{Axis as Along, Reduction};
use ndarray::{Array2, ArrayView2, Axis};

use super::scaling::{for_each_row, largest, reciprocal_power};
use super::{apply, norm, not_finite};
use crate::base::{Context, Result, parallel};
use crate::kernels::{random, sparse};
use crate::matrix::{Csr, Dense, Matrix, Sparse};
use crate::memory::Array;

/// How small the gradient of the scaled problem must become, beside the right side.
const TOLERANCE: f64 = 1e-13;
const MOST_STEPS: usize = 10_000;
/// A matrix that needs more than this is not taken for well conditioned.
const FEW_STEPS: usize = 300;

pub fn solve(context: &Context, matrix: &Matrix, sides: ArrayView2<f64>) -> Result<Array2<f64>> {
    let problem = Problem::of(context, matrix)?;
    // Unscaled steps stay in the span of the rows, which makes the answer the shortest. If columns differ so
    // much in length that those stall, scaled steps finish the fit.
    problem.solve(sides, &[(false, MOST_STEPS / 5), (true, MOST_STEPS)])?.ok_or_else(|| {
        fault!("the iteration for a large sparse matrix did not converge in {MOST_STEPS} steps")
            .help("it is too ill-conditioned; add ridge rows `sqrt(lambda) * eye(n)`, or pass `dense(A)` if that fits")
    })
}

/// Iteration may overlook nearly dependent columns. There are none if it also finds a random solution again.
pub fn if_well_conditioned(context: &Context, matrix: &Matrix, sides: ArrayView2<f64>) -> Result<Option<Array2<f64>>> {
    if matrix.rows() < matrix.cols() || sides.ncols() > matrix.cols() / 100 {
        return Ok(None);
    }
    let problem = Problem::of(context, matrix)?;
    let recovers = || -> Result<bool> {
        let planted = random::normal(1, &Window::whole([matrix.cols(), 1]), 0)?;
        let (planted, mut found) = (planted.view::<f64>(), Array2::zeros((matrix.cols(), 1)));
        let side = apply(context, &problem.a, (&planted * &problem.scales).view())?;
        problem.descend(side.view(), &mut found, &problem.scales, FEW_STEPS)?;
        Ok((found / &problem.scales - planted).iter().all(|miss| miss.abs() < 1e-8))
    };
    let (found, recovers) = parallel::beside(|| problem.solve(sides, &[(true, FEW_STEPS)]), recovers);
    if recovers? { found } else { Ok(None) }
}

/// The matrix in f64, and the factor by which it was brought to where the steps' fourth powers stay in range.
fn normalized(matrix: &Matrix) -> Result<(Matrix, f64)> {
    let (a, mut most) = (matrix.clone().converted(Element::F64)?, 0.0f64);
    for_each_row(&a, |_, _, values| most = most.max(largest(values)))?;
    let (Matrix::Sparse(sparse), false) = (&a, (1e-30..1e30).contains(&most)) else { return Ok((a, 1.0)) };
    let (csr, scale) = (sparse.by_rows()?, reciprocal_power(most));
    let values = Array::collect(csr.nnz(), csr.values.all().iter().map(|value| value * scale))?;
    Ok((Sparse::rounded(Csr::new(csr.pattern.clone(), values), Element::F64)?.into(), scale))
}

struct Problem<'a> {
    context: &'a Context<'a>,
    a: Matrix,
    transposed: Matrix,
    /// One over each column's length.
    scales: Array2<f64>,
    /// What the matrix has been multiplied by.
    scale: f64,
}

impl<'a> Problem<'a> {
    fn of(context: &'a Context<'a>, matrix: &Matrix) -> Result<Self> {
        let (a, scale) = normalized(matrix)?;
        let lengths = sparse::reduce(Reduction::Norm, Along::EachColumn, false, &a)?.view::<f64>().t().to_owned();
        if !lengths.iter().all(|length| length.is_finite()) {
            return Err(not_finite());
        }
        let scales = lengths.mapv(|length| if length > 0.0 { 1.0 / length } else { 0.0 });
        Ok(Problem { context, transposed: a.clone().transposed(), a, scales, scale })
    }

    /// Each attempt says whether it scales the columns, and how many steps it may take. `None` if none converges.
    fn solve(&self, sides: ArrayView2<f64>, attempts: &[(bool, usize)]) -> Result<Option<Array2<f64>>> {
        let mut solution = Dense::zeros(self.a.cols(), sides.ncols(), Element::F64)?.view().to_owned();
        for (side, mut column) in sides.axis_chunks_iter(Axis(1), 1).zip(solution.axis_chunks_iter_mut(Axis(1), 1)) {
            let side_scale = reciprocal_power(side.iter().fold(0.0, |most, entry| entry.abs().max(most)));
            let (side, plain) = (&side * side_scale, Array2::ones(column.raw_dim()));
            let mut is_done = !side.iter().all(|entry| entry.is_finite());
            let mut x = Array2::from_elem(column.raw_dim(), if is_done { f64::NAN } else { 0.0 });
            for &(is_scaled, steps) in attempts {
                is_done = is_done
                    || self.descend(side.view(), &mut x, if is_scaled { &self.scales } else { &plain }, steps)?;
            }
            if !is_done {
                return Ok(None);
            }
            column.assign(&(x * (self.scale / side_scale)));
        }
        Ok(Some(solution))
    }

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
