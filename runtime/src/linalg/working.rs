//! The copies that factorizations work on, and their results.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::not_finite;
use super::scaling::{largest, reciprocal_power};
use super::triangular::cholesky;
use crate::base::{Context, Result};
use crate::matrix::{Dense, Matrix};
use crate::memory;

/// The matrix as dense f64, with room for `copies` more of it, which faer allocates by itself.
pub fn working_copy(matrix: &Matrix, copies: f64) -> Result<Dense> {
    let (rows, cols) = matrix.size();
    memory::ensure_room(8.0 * copies * rows as f64 * cols as f64, || format!("factoring a {rows}×{cols} matrix"))
        .map_err(|fault| {
            fault.help_if(
                matrix.is_sparse(),
                "these factors are dense; `solve`, `lstsq`, `logdet` and `svd(A, k)` stay sparse",
            )
        })?;
    let dense = matrix.to_f64()?;
    if dense.as_slice::<f64>().iter().fold(true, |all, number| all & number.is_finite()) {
        Ok(dense)
    } else {
        Err(not_finite())
    }
}

pub fn result(view: ArrayView2<f64>, element: Element) -> Result<Dense> {
    Dense::from_view(view)?.converted(element.numeric())
}

pub fn not_converging() -> Fault {
    fault!("the iteration did not converge")
}

pub fn own_copy(matrix: &Matrix, copies: f64) -> Result<Dense> {
    Matrix::from(working_copy(matrix, copies)?).into_own_f64()
}

/// Brings the largest entry near 1, so that no square overflows or vanishes, and gives the factor that did.
pub fn normalize(dense: &mut Dense) -> f64 {
    let scale = reciprocal_power(largest(dense.as_slice()));
    dense.as_mut_slice::<f64>().iter_mut().for_each(|entry| *entry *= scale);
    scale
}

/// Overwrites the lower triangle, and what is above it is then unspecified.
pub fn cholesky_in_place(context: &Context, matrix: ArrayViewMut2<f64>) -> Result<()> {
    let refusal = || {
        fault!("the matrix is not positive definite")
            .help("if it is so only through rounding, add a small multiple of `eye(n)`")
    };
    cholesky(context, matrix)?.then_some(()).ok_or_else(refusal)
}
