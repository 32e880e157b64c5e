//! Factoring and solving. All of it is computed in f64, and rounded to f32 at the end for f32 operands.

mod condition;
mod dense_factors;
mod determinant;
pub mod elimination;
pub mod extreme_eigen;
mod factors;
pub mod gram;
pub mod growth;
pub mod lanczos;
pub mod largest_singular;
mod least_squares;
mod low_rank;
pub mod occupied;
pub mod panels;
mod plain_factors;
mod rank;
mod scaled_factors;
pub mod scaling;
mod shifted_inverse;
mod sparse_factors;
mod sparse_least_squares;
mod sparse_steps;
pub mod symmetry;
mod thin_term;
mod triangular;
pub mod working;

use marlin_algebra::{ProductCall, Region, Store};
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use ndarray::{Array2, ArrayView2, ShapeBuilder};

use crate::base::{Context, Result};
use crate::kernels::{product, sparse};
use crate::matrix::{Dense, Matrix};
pub use condition::inverse_norm;
pub use determinant::{Determinant, determinant};
pub use factors::{Factors, Form, factor, singular};
pub use least_squares::least_squares;

/// The spacing of an element's numbers at 1.
pub fn epsilon(element: Element) -> f64 {
    if element == Element::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

pub fn not_finite() -> marlin_compiler::diagnostic::Fault {
    fault!("the matrix holds nan or inf").help("`is_finite(A)` shows where")
}

/// Small factorizations are faster on one thread.
fn threads_for(context: &Context, work: f64) -> usize {
    if work < 8e6 { 1 } else { context.threads }
}

/// `a * b`, column-major.
pub fn times(context: &Context, a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let mut result = Array2::zeros((a.nrows(), b.ncols()).f());
    let threads = threads_for(context, 4.0 * result.len() as f64 * a.ncols() as f64);
    let call =
        ProductCall { backend: context.backend, threads, store: Store::Replace, region: Region::All, factor: 1.0 };
    product::multiply(call, b.t(), a.t(), result.view_mut().reversed_axes());
    result
}

/// `a * b` for an f64 matrix of either kind.
fn apply(context: &Context, a: &Matrix, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    context.check_cancelled()?;
    match a {
        Matrix::Dense(dense) => Ok(times(context, dense.view(), b)),
        Matrix::Sparse(_) => {
            Ok(sparse::product(context, a, &Dense::from_view(b)?.into())?.into_dense()?.view().to_owned())
        }
    }
}

fn norm<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> f64 {
    numbers.into_iter().map(|number| number * number).sum::<f64>().sqrt()
}
