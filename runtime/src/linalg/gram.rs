//! Tall matrices whose columns are far from dependent, by way of `A.t * A`. That is all products, and several times as fast as
//! reflections. It squares the condition number, so a second pass takes out the first one's rounding.

use marlin_algebra::Region;
use marlin_algebra::dense::Triangle;
use marlin_compiler::facts::Element;
use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::triangular::{cholesky, solve_triangular};
use super::{norm, times};
use crate::base::{Context, Result};
use crate::kernels::product;
use crate::matrix::Dense;

/// On fewer elements reflections are fast too, and exact on the whole numbers of examples.
const FEWEST_CELLS: usize = 1 << 12;
/// Of the inverse of R for columns of length 1, beside that of the identity.
const LARGEST_INVERSE: f64 = 30.0;
const ORDINARY_LENGTHS: std::ops::Range<f64> = 1e-100..1e100;

/// The R with `R.t * R = A.t * A`.
struct Root {
    r: Array2<f64>,
    inverse: Array2<f64>,
}

pub fn suits(rows: usize, cols: usize) -> bool {
    rows >= 3 * cols && rows * cols >= FEWEST_CELLS
}

pub fn multiplied(context: &Context, a: ArrayView2<f64>, b: ArrayView2<f64>, region: Region) -> Result<Dense> {
    let mut result = Dense::scratch(a.nrows(), b.ncols(), Element::F64)?;
    product::product_into(context, a, b, 1.0, region, result.view_mut()).map(|()| result)
}

impl Root {
    /// `None` unless the matrix is finite, of ordinary size and well conditioned.
    fn of(context: &Context, a: ArrayView2<f64>) -> Result<Option<Root>> {
        let cols = a.ncols();
        let mut lower = multiplied(context, a.t(), a, product::lower_region(true, cols))?.view::<f64>().to_owned();
        let lengths: Array1<f64> = lower.diag().mapv(f64::sqrt);
        if !lengths.iter().all(|length| ORDINARY_LENGTHS.contains(length)) || !cholesky(context, lower.view_mut())? {
            return Ok(None);
        }
        lower.indexed_iter_mut().filter(|((row, col), _)| col > row).for_each(|(_, entry)| *entry = 0.0);
        let mut inverse = Array2::eye(cols);
        solve_triangular(context, lower.view(), Triangle::Lower, inverse.view_mut())?;
        let is_mild = norm(&(&inverse * &lengths)) <= LARGEST_INVERSE * (cols as f64).sqrt();
        Ok(is_mild.then(|| Root { r: lower.reversed_axes(), inverse: inverse.reversed_axes() }))
    }

    /// Whether errors of these norms in the columns are far too small to make those dependent.
    fn outweighs(&self, errors: impl Iterator<Item = f64>) -> bool {
        norm(&(&self.inverse * &Array1::from_iter(errors).insert_axis(Axis(1)))) < 1e-2
    }

    fn lengths(&self) -> impl Iterator<Item = f64> {
        self.r.columns().into_iter().map(norm)
    }

    /// The X with `A.t * A * X = sides`.
    fn solve(&self, context: &Context, sides: ArrayView2<f64>) -> Array2<f64> {
        times(context, self.inverse.view(), times(context, self.inverse.t(), sides).view())
    }
}

/// `(B, S, R)`, where `B * S` is orthonormal, and times R gives the matrix.
pub type RoughFactors = (Dense, Array2<f64>, Array2<f64>);

pub fn factors(context: &Context, a: ArrayView2<f64>) -> Result<Option<RoughFactors>> {
    let first = if suits(a.nrows(), a.ncols()) { Root::of(context, a)? } else { None };
    let Some(first) = first else { return Ok(None) };
    let rough = multiplied(context, a, first.inverse.view(), Region::All)?;
    let second = Root::of(context, rough.view())?;
    Ok(second.map(|second| (rough, second.inverse, times(context, second.r.view(), first.r.view()))))
}

/// The thin `(Q, R)`.
pub fn qr(context: &Context, a: ArrayView2<f64>) -> Result<Option<(Dense, Array2<f64>)>> {
    let Some((rough, mend, r)) = factors(context, a)? else { return Ok(None) };
    Ok(Some((product::product_over_left(context, rough, &Dense::from_view(mend.view())?, 1.0)?, r)))
}

/// Least squares, or for a wide matrix the shortest solution. `rounding` is the norm of each column's error, and `epsilon`
/// its share of any column.
pub fn fit(
    context: &Context,
    a: ArrayView2<f64>,
    sides: ArrayView2<f64>,
    epsilon: f64,
    rounding: Option<&[f64]>,
) -> Result<Option<Array2<f64>>> {
    let is_wide = a.nrows() < a.ncols();
    let tall = if is_wide { a.t() } else { a.view() };
    let root = if suits(tall.nrows(), tall.ncols()) && !(is_wide && rounding.is_some()) {
        Root::of(context, tall)?
    } else {
        None
    };
    let errors = |root: &Root| -> Vec<f64> {
        root.lengths()
            .enumerate()
            .map(|(col, length)| rounding.map_or(0.0, |own| own[col]).max(4.0 * epsilon * length))
            .collect()
    };
    let is_ordinary = |side| ORDINARY_LENGTHS.contains(&norm(side));
    let Some(root) =
        root.filter(|root| root.outweighs(errors(root).into_iter()) && sides.columns().into_iter().all(is_ordinary))
    else {
        return Ok(None);
    };
    let step = |sides: ArrayView2<f64>| -> Result<Array2<f64>> {
        Ok(match is_wide {
            true => times(context, a.t(), root.solve(context, sides).view()),
            false => root.solve(context, multiplied(context, a.t(), sides, Region::All)?.view()),
        })
    };
    let rough = step(sides)?;
    let residual = &sides - &multiplied(context, a, rough.view(), Region::All)?.view::<f64>();
    Ok(Some(rough + step(residual.view())?))
}
