//! The outermost eigenpairs of a sparse matrix where they crowd together, as a mesh's do. The inverse of the matrix, shifted to just
//! beyond them, has the same vectors and spreads their values apart.

use marlin_compiler::facts::Element;
use ndarray::{Array2, Axis};

use super::Form;
use super::extreme_eigen::{Pairs, Wanted, iterate};
use super::scaling::Scaling;
use super::sparse_factors::SparseFactors;
use crate::base::{Context, Result};
use crate::kernels::sparse::Entries;
use crate::matrix::Sparse;

/// This share of a typical entry keeps the shifted matrix definite.
const MARGIN: f64 = 1e-9;
/// A mesh's factor has fewer times its entries than this. A random graph's would take far longer than the products do.
const MOST_FILL: usize = 30;

/// The median magnitude of some entries, which a few stiff ones do not move.
pub(super) fn typical_entry(matrix: &Sparse) -> f64 {
    let values = matrix.as_stored().0.values.all();
    let mut sample: Vec<f64> = values.iter().step_by(values.len() / 1000 + 1).map(f64::abs).collect();
    sample.sort_unstable_by(f64::total_cmp);
    sample.get(sample.len() / 2).copied().unwrap_or(1.0)
}

/// `scale` brings the entries near 1. `None` if the factors would be large, or it does not converge.
pub(super) fn pairs(context: &Context, matrix: &Sparse, scale: f64, wanted: Wanted) -> Result<Option<Pairs>> {
    let (size, csr, factor) = (matrix.size().0, matrix.by_rows()?, if wanted.largest { -scale } else { scale });
    let least_of_row = |row: usize| -> f64 {
        csr.pairs_of(row).map(|(col, value)| if col == row { factor * value } else { -(factor * value).abs() }).sum()
    };
    // Gershgorin's bound always holds. Where it is negative, the matrix may still be definite, and 0 is then closer.
    let bound = (0..size).map(least_of_row).fold(f64::INFINITY, f64::min);
    let margin = MARGIN * scale * typical_entry(matrix);
    let factored = |shift: f64| {
        let mut entries = Entries::default();
        csr.entries().try_for_each(|(row, col, value)| entries.push(row, col, factor * value))?;
        (0..size).try_for_each(|row| entries.push(row, row, -shift))?;
        let unscaled = Scaling { rows: vec![1.0; size], cols: vec![1.0; size] };
        let shifted = entries.into_sparse(size, size, Element::F64)?;
        let csr = shifted.by_rows()?;
        if csr.pattern.row_ids.is_some() {
            Ok(None)
        } else {
            SparseFactors::cholesky_up_to(MOST_FILL * csr.nnz(), csr, &unscaled)
        }
    };
    let mut shifts = (bound < 0.0).then_some(0.0).into_iter().chain([bound]);
    let Some((shift, factors)) = shifts.find_map(|shift| Some((shift - margin, factored(shift - margin).ok()??)))
    else {
        return Ok(None);
    };
    let mut solve = |sides: &Array2<f64>| {
        let mut solution = sides.clone();
        factors.solve(solution.view_mut(), Form::Plain);
        context.check_cancelled().map(|()| solution)
    };
    let found = iterate(context, size, &mut solve, Wanted { largest: true, ..wanted })?;
    Ok(found.map(|(inverses, mut vectors)| {
        let mut values = inverses.mapv(|inverse| (shift + inverse.recip()) / factor);
        if !wanted.largest {
            values.invert_axis(Axis(0));
            vectors.invert_axis(Axis(1));
        }
        (values, vectors)
    }))
}
