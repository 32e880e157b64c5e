//! The factorizations that scripts ask for by name. Their results are dense, also for a sparse operand.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::{Side, lanczos};
use ndarray::{Array1, Array2, ArrayViewMut2, Axis, s};

use super::elimination::{lu_in_place, lu_past_zero_pivots};
use super::occupied::{Occupied, spread_rows};
use super::scaling::{largest, reciprocal_power, update_columns};
use super::symmetry::symmetrize;
use super::{largest_singular, result, threads_for, working_copy};
use crate::kernels::form::triangle;
use crate::matrix::{Dense, Matrix};
use crate::{Context, Result};

pub(super) fn not_converging() -> marlin_compiler::diagnostic::Fault {
    fault!("the iteration did not converge")
}

fn own_copy(matrix: &Matrix, copies: f64) -> Result<Dense> {
    let mut dense = working_copy(matrix, copies)?;
    dense.make_own().map(|()| dense)
}

/// Brings the largest entry near 1, so that no square overflows or vanishes, and gives the factor that did.
fn normalize(dense: &mut Dense) -> f64 {
    let scale = reciprocal_power(largest(dense.as_slice()));
    dense.as_mut_slice::<f64>().iter_mut().for_each(|entry| *entry *= scale);
    scale
}

/// The same for each column by itself.
fn normalize_columns(dense: &mut Dense) -> Array1<f64> {
    let (mut most, width) = (vec![0.0; dense.cols()], dense.cols().max(1));
    for row in dense.as_slice::<f64>().chunks(width) {
        update_columns(&mut most, None, row, |most, entry| if entry.abs() > most { entry.abs() } else { most });
    }
    let scales: Vec<f64> = most.into_iter().map(reciprocal_power).collect();
    for row in dense.as_mut_slice::<f64>().chunks_mut(width) {
        row.iter_mut().zip(&scales).for_each(|(entry, scale)| *entry *= scale);
    }
    scales.into()
}

/// Overwrites the lower triangle.
pub(super) fn cholesky_in_place(context: &Context, matrix: ArrayViewMut2<f64>) -> Result<()> {
    let threads = threads_for(context, (matrix.nrows() as f64).powi(3) / 2.0);
    let refusal = || {
        fault!("the matrix is not positive definite")
            .help("if it is so only through rounding, add a small multiple of `eye(n)`")
    };
    algebra::cholesky_in_place(matrix, threads).then_some(()).ok_or_else(refusal)
}

pub fn cholesky(context: &Context, matrix: &Matrix) -> Result<Dense> {
    let mut dense = own_copy(matrix, 2.0)?;
    symmetrize(&mut dense, matrix)?;
    cholesky_in_place(context, dense.view_mut().reversed_axes())?;
    triangle(dense.transposed().into(), Side::Lower, 0)?.into_dense()?.converted(matrix.element().numeric())
}

pub fn eigh(matrix: &Matrix) -> Result<[Dense; 2]> {
    let mut dense = own_copy(matrix, 6.0)?;
    symmetrize(&mut dense, matrix)?;
    let scale = normalize(&mut dense);
    let (values, vectors) = match dense.rows() {
        0 => Default::default(),
        _ => algebra::eigh(dense.view().reversed_axes()).ok_or_else(not_converging)?,
    };
    Ok([
        result((values / scale).insert_axis(Axis(1)).view(), matrix.element())?,
        result(vectors.view(), matrix.element())?,
    ])
}

pub fn qr(matrix: &Matrix) -> Result<[Dense; 2]> {
    let mut dense = own_copy(matrix, 5.0)?;
    let scales = normalize_columns(&mut dense);
    let (q, r) = match dense.cells() {
        0 => (Array2::zeros((dense.rows(), 0)), Array2::zeros((0, dense.cols()))),
        _ => algebra::qr(dense.view()),
    };
    Ok([result(q.view(), matrix.element())?, result((r / scales).view(), matrix.element())?])
}

pub fn svd(context: &Context, matrix: &Matrix, count: Option<usize>) -> Result<[Dense; 3]> {
    let (rows, cols) = matrix.size();
    let count = count.unwrap_or(rows.min(cols));
    if let Some(part) =
        Occupied::of(matrix)?.filter(|part| 0 < count && count <= part.matrix.rows().min(part.matrix.cols()))
    {
        let [u, values, v] = svd(context, &part.matrix, Some(count))?;
        return Ok([spread_rows(u, &part.rows, rows)?, values, spread_rows(v, &part.cols, cols)?]);
    }
    let (u, values, v) = if count == 0 {
        (Array2::zeros((rows, 0)), Array1::zeros(0), Array2::zeros((cols, 0)))
    } else if lanczos::pays(&matrix.shape(), count) {
        largest_singular::triples(context, matrix, count)?
    } else {
        let mut dense = own_copy(matrix, 7.0)?;
        let scale = normalize(&mut dense);
        let (u, values, v) = algebra::svd(dense.view()).ok_or_else(not_converging)?;
        (u, values / scale, v)
    };
    leading_triples((u, values, v), count, matrix.element())
}

pub fn leading_triples(
    (u, values, v): largest_singular::Triples,
    count: usize,
    element: Element,
) -> Result<[Dense; 3]> {
    let values = values.insert_axis(Axis(1));
    let [u, values, v] = [u.slice(s![.., ..count]), values.slice(s![..count, ..]), v.slice(s![.., ..count])]
        .map(|part| result(part, element));
    Ok([u?, values?, v?])
}

pub fn lu(context: &Context, matrix: &Matrix) -> Result<[Dense; 3]> {
    let (original, (rows, cols)) = (working_copy(matrix, 4.0)?, matrix.size());
    let by_columns = || original.clone().transposed().copied().map(Dense::transposed);
    let (mut factors, least) = (by_columns()?, rows.min(cols));
    let mut order = lu_in_place(context, factors.view_mut())?;
    if factors.view::<f64>().diag().iter().any(|pivot| !pivot.is_normal()) {
        factors = by_columns()?;
        order = lu_past_zero_pivots(factors.view_mut());
    }
    let mut lower = triangle(factors.clone().window(0..rows, 0..least).into(), Side::Lower, -1)?.into_dense()?;
    lower.view_mut::<f64>().diag_mut().fill(1.0);
    let upper = triangle(factors.window(0..least, 0..cols).into(), Side::Upper, 0)?.into_dense()?;
    let mut permutation = Dense::zeros(rows, rows, matrix.element().numeric())?;
    order.iter().enumerate().for_each(|(row, &from)| permutation.set(row, from, 1.0));
    Ok([lower.converted(permutation.element())?, upper.converted(permutation.element())?, permutation])
}
