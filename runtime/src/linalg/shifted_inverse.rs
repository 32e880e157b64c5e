//! The outermost eigenpairs of a sparse matrix where they crowd together, as a mesh's do. The inverse of the matrix, shifted to just
//! beyond them, has the same vectors and spreads their values apart.

use marlin_compiler::facts::Element;
use ndarray::{Array1, Array2, Axis};

use super::extreme_eigen::{Pairs, Wanted, iterate};
use super::scaling::Scaling;
use super::sparse_factors::SparseFactors;
use super::{Form, apply};
use crate::base::{Context, Result};
use crate::kernels::sparse::Entries;
use crate::matrix::Sparse;

/// Keeps the shifted matrix definite, where its entries are near 1.
const MARGIN: f64 = 1e-9;

/// `scale` brings the entries near 1. `None` if the factors do not fit, or it does not converge.
pub(super) fn pairs(context: &Context, matrix: &Sparse, scale: f64, wanted: Wanted) -> Result<Option<Pairs>> {
    let (size, csr, factor) = (matrix.size().0, matrix.by_rows()?, if wanted.largest { -scale } else { scale });
    let least_of_row = |row: usize| -> f64 {
        csr.pairs_of(row).map(|(col, value)| if col == row { factor * value } else { -(factor * value).abs() }).sum()
    };
    // Gershgorin's bound always holds. Where it is negative, the matrix may still be definite, and 0 is then closer.
    let bound = (0..size).map(least_of_row).fold(f64::INFINITY, f64::min);
    let factored = |shift: f64| {
        let mut entries = Entries::default();
        csr.entries().try_for_each(|(row, col, value)| entries.push(row, col, factor * value))?;
        (0..size).try_for_each(|row| entries.push(row, row, MARGIN - shift))?;
        let unscaled = Scaling { rows: vec![1.0; size], cols: vec![1.0; size] };
        let shifted = entries.into_sparse(size, size, Element::F64)?;
        let csr = shifted.by_rows()?;
        if csr.pattern.row_ids.is_some() { Ok(None) } else { SparseFactors::cholesky(csr, &unscaled) }
    };
    let mut shifts = (bound < 0.0).then_some(0.0).into_iter().chain([bound]);
    let Some(factors) = shifts.find_map(|shift| factored(shift).ok()?) else { return Ok(None) };
    let mut solve = |sides: &Array2<f64>| {
        let mut solution = sides.clone();
        factors.solve(solution.view_mut(), Form::Plain);
        context.check_cancelled().map(|()| solution)
    };
    let Some((_, vectors)) = iterate(context, size, &mut solve, Wanted { largest: true, ..wanted })? else {
        return Ok(None);
    };
    // The values come from the matrix itself, which leaves the shift's rounding out of them.
    let images = apply(context, &matrix.clone().converted(Element::F64)?.into(), vectors.view())?;
    let values: Array1<f64> = (&vectors * &images).sum_axis(Axis(0));
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    Ok(Some((values.select(Axis(0), &order), vectors.select(Axis(1), &order))))
}
