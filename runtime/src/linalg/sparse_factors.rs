//! Stable factors of a scaled sparse square matrix, within the memory budget. As for a dense one, they are those of its
//! transpose.

use marlin_algebra::sparse::{CholeskyPlan, ColumnPlan, Columns, Failure, Lu};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use ndarray::{Array2, ArrayViewMut2};

use super::scaling::{Scaling, largest, reciprocal_power};
use super::sparse_steps::Steps;
use super::{Determinant, Form};
use crate::base::{Context, Result};
use crate::matrix::{Csr, Sparse};
use crate::memory::{self, Array};

/// Beside the terms that it is the sum of, a residual of stable factors is smaller than this.
const STABLE_RESIDUAL: f64 = 1e-12;
/// A value and its row.
pub const ENTRY_BYTES: usize = 16;

#[derive(Debug)]
pub enum SparseFactors {
    Cholesky(Box<CholeskyPlan>, Array<f64>),
    /// faer allocates these by itself. The array is never touched, and holds their share of the budget.
    Lu(Lu, #[expect(dead_code, reason = "held to be dropped")] Array<u8>),
    Steps(Box<Steps>),
}

pub fn scaled_values(csr: &Csr, scaling: &Scaling) -> Result<Array<f64>> {
    Array::collect(csr.nnz(), csr.entries().map(|(row, col, value)| value * scaling.rows[row] * scaling.cols[col]))
}

/// Its columns and scaled values in the width that the factorizations take.
fn scaled_entries(csr: &Csr, scaling: &Scaling) -> Result<(Array<usize>, Array<f64>)> {
    Ok((csr.pattern.columns.all().widened()?, scaled_values(csr, scaling)?))
}

/// The transpose of a matrix whose rows are all listed.
fn as_columns<'a>(csr: &'a Csr, (rows, values): &'a (Array<usize>, Array<f64>)) -> Columns<'a> {
    Columns { starts: &csr.pattern.starts, rows, values }
}

/// `None` for a singular matrix.
pub fn unless_singular<T>(found: std::result::Result<T, Failure>) -> Result<Option<T>> {
    match found {
        Err(Failure::OutOfMemory) => Err(advised(fault!("the system refused the memory for the sparse factors"))),
        _ => Ok(found.ok()),
    }
}

fn advised(fault: Fault) -> Fault {
    fault.help(
        "raise `--memory` if it is set, or iterate: with `lstsq`, or for a positive definite matrix with \
         `conjugate_gradient` of `import ml`",
    )
}

pub fn fits(bytes: f64) -> bool {
    memory::ensure_room(bytes, String::new).is_ok()
}

pub fn ensure_room_for_fill_in(bytes: f64, size: usize) -> Result<()> {
    memory::ensure_room(bytes, || format!("the fill-in of factoring a sparse {size}×{size} matrix")).map_err(advised)
}

impl SparseFactors {
    /// For a symmetric matrix; `None` unless it is positive definite.
    pub fn cholesky(csr: &Csr, scaling: &Scaling) -> Result<Option<SparseFactors>> {
        Self::cholesky_up_to(usize::MAX, csr, scaling)
    }

    /// Also `None` if the factor would have more than so many entries.
    pub fn cholesky_up_to(most_entries: usize, csr: &Csr, scaling: &Scaling) -> Result<Option<SparseFactors>> {
        let entries = scaled_entries(csr, scaling)?;
        let matrix = as_columns(csr, &entries);
        let plan = unless_singular(CholeskyPlan::of(matrix))?;
        let Some(plan) = plan.filter(|plan| plan.value_count() <= most_entries) else { return Ok(None) };
        ensure_room_for_fill_in(8.0 * plan.value_count() as f64 + plan.working_bytes(), matrix.size())?;
        let mut factor = Array::zeroed(plan.value_count())?;
        Ok(plan.factor(matrix, &mut factor).then(|| SparseFactors::Cholesky(plan.into(), factor)))
    }

    /// `None` if the matrix is plainly singular.
    pub fn of(context: &Context, csr: &Csr, scaling: &Scaling) -> Result<Option<SparseFactors>> {
        let entries = scaled_entries(csr, scaling)?;
        let matrix = as_columns(csr, &entries);
        let Some(plan) = unless_singular(ColumnPlan::of(matrix))? else { return Ok(None) };
        // faer's LU is the fastest, but cannot be stopped, so there must be room for the worst that its pivots can do.
        let bytes = plan.entry_counts().iter().sum::<usize>().saturating_mul(ENTRY_BYTES);
        if fits(bytes as f64) && plan.lu_work_fits(matrix, |work| fits(bytes as f64 + work)) == Ok(true) {
            let share = Array::scratch(bytes)?;
            let Some(lu) = unless_singular(plan.lu(matrix))? else { return Ok(None) };
            if solves_stably(&lu, matrix) {
                return Ok(Some(SparseFactors::Lu(lu, share)));
            }
        }
        Ok(Steps::of(context, matrix, &plan)?.map(|steps| SparseFactors::Steps(steps.into())))
    }

    pub fn solve(&self, mut sides: ArrayViewMut2<f64>, form: Form) {
        match self {
            SparseFactors::Cholesky(plan, factor) => plan.solve(factor, sides),
            SparseFactors::Lu(lu, _) => lu.solve(sides, form == Form::Plain),
            SparseFactors::Steps(steps) if form == Form::Plain => {
                sides.columns_mut().into_iter().for_each(|side| steps.solve_transposed(side));
            }
            SparseFactors::Steps(steps) => sides.columns_mut().into_iter().for_each(|side| steps.solve(side)),
        }
    }
}

/// The scaling for Cholesky's factors, if the matrix is symmetric with a positive diagonal.
pub fn symmetric_scaling(sparse: &Sparse) -> Result<Option<Scaling>> {
    let diagonal: Vec<f64> = (0..sparse.size().0).map(|position| sparse.get(position, position)).collect();
    let may_be_definite = diagonal.iter().all(|&entry| entry > 0.0)
        && sparse.by_rows()?.entries().all(|(row, col, value)| sparse.get(col, row) == value);
    let scales = || diagonal.iter().map(|entry| reciprocal_power(entry.sqrt())).collect();
    Ok(may_be_definite.then(|| Scaling { rows: scales(), cols: scales() }))
}

pub fn determinant(context: &Context, sparse: &Sparse, scaling: &Scaling) -> Result<Determinant> {
    let csr = sparse.by_rows()?;
    if let Some(scaling) = symmetric_scaling(sparse)?
        && let Some(SparseFactors::Cholesky(plan, factor)) = SparseFactors::cholesky(csr, &scaling)?
    {
        // Elimination finds the exact zero of a singular matrix of whole numbers, where roots leave rounding.
        let pivots: Vec<f64> = plan.roots(&factor).iter().map(|root| root * root).collect();
        if pivots.iter().all(|&pivot| pivot > 1e-8) {
            return Ok(Determinant::of_pivots(pivots, [], &scaling));
        }
    }
    let entries = scaled_entries(csr, scaling)?;
    let matrix = as_columns(csr, &entries);
    let steps = unless_singular(ColumnPlan::of(matrix))?.map(|plan| Steps::of(context, matrix, &plan)).transpose()?;
    Ok(steps.flatten().map_or(Determinant::of(0.0), |steps| steps.determinant(scaling)))
}

/// faer does not show its U, so growth is seen by the residual for a right side with no pattern.
fn solves_stably(lu: &Lu, matrix: Columns) -> bool {
    let scattered = |row: i64| row.wrapping_pow(2).wrapping_mul(0x2545_f491_4f6c_dd1d) as f64 / i64::MAX as f64;
    let mut residual: Vec<f64> = (1..=matrix.size() as i64).map(scattered).collect();
    let mut solution = Array2::from_shape_fn((matrix.size(), 1), |(row, _)| residual[row]);
    lu.solve(solution.view_mut(), false);
    let mut row_sums = vec![0.0; matrix.size()];
    for (ends, unknown) in matrix.starts.windows(2).zip(&solution) {
        for (&row, value) in matrix.rows[ends[0]..ends[1]].iter().zip(&matrix.values[ends[0]..ends[1]]) {
            residual[row] -= value * unknown;
            row_sums[row] += value.abs();
        }
    }
    let most = largest(solution.as_slice().unwrap_or_default());
    most.is_finite() && residual.iter().zip(row_sums).all(|(left, sum)| left.abs() <= STABLE_RESIDUAL * sum * most)
}
