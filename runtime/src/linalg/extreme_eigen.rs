//! The greatest or least eigenvalues of a symmetric matrix and their vectors, by block Lanczos with thick restarts.
//!
//! A block as wide as the number of values wanted finds them however often they repeat.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use ndarray::{Array1, Array2, ArrayView2, Axis, ShapeBuilder, s};

use super::lanczos::{self, MOST_RESTARTS, Operator, TOLERANCE, orthonormal_beside};
use super::working::{not_converging, result};
use super::{Form, epsilon, norm, symmetry, times};
use crate::base::{Context, Result};
use crate::matrix::{Dense, Matrix};
use crate::memory;

/// How many vectors test whether the matrix is symmetric.
const PROBES: usize = 4;

/// Ascending values, and their vectors. There may be more than were asked for.
pub type Pairs = (Array1<f64>, Array2<f64>);

pub fn pairs(context: &Context, matrix: &Matrix, count: usize, largest: bool) -> Result<Pairs> {
    of_operator(context, matrix.shape(), Operator::of(context, matrix)?, count, largest)
}

pub fn of_operator(context: &Context, shape: Shape, mut a: Operator, count: usize, largest: bool) -> Result<Pairs> {
    ensure_symmetric(context, shape, &mut a)?;
    let found = iterate(context, shape.rows, &mut |vectors| a.times(Form::Plain, vectors), count, largest, TOLERANCE)?;
    let which = if largest { "greatest" } else { "least" };
    found.map(|(values, vectors)| (values / a.scale, vectors)).ok_or_else(|| {
        fault!("the {which} {count} eigenvalues did not converge in {MOST_RESTARTS} restarts")
            .help("they lie very close to the next ones; ask for more of them, or for all with `eigh(A)`")
    })
}

/// Between random unit vectors, a matrix shows about one part in its size of its norm, and of its asymmetry.
fn ensure_symmetric(context: &Context, shape: Shape, a: &mut Operator) -> Result<()> {
    let none = Array2::zeros((shape.rows, PROBES));
    let probes = orthonormal_beside(context, none.slice(s![.., ..0]), &none, -1)?;
    let image = a.times(Form::Plain, &probes)?;
    let seen = times(context, probes.t(), image.view());
    let asymmetry = norm(&(&seen - &seen.t())) * (shape.rows as f64).sqrt();
    if asymmetry > 4.0 * epsilon(shape.element).sqrt() * norm(&image) { Err(symmetry::refusal()) } else { Ok(()) }
}

/// `None` if the residuals do not fall below this share of the norm.
pub(super) fn iterate(
    context: &Context,
    size: usize,
    product: &mut dyn FnMut(&Array2<f64>) -> Result<Array2<f64>>,
    count: usize,
    largest: bool,
    tolerance: f64,
) -> Result<Option<Pairs>> {
    let (block, kept, basis) = lanczos::sizes(count);
    memory::ensure_room(16.0 * size as f64 * basis as f64, || {
        format!("{count} eigenvectors of a {size}×{size} matrix")
    })?;
    let (mut v, mut projected) = (Array2::zeros((size, basis).f()), Array2::<f64>::zeros((basis, basis)));
    let mut draws = 0..;
    let mut extend =
        |known: ArrayView2<f64>, new: &Array2<f64>| orthonormal_beside(context, known, new, draws.next().unwrap_or(0));
    let (mut next, mut filled, mut widest) = (extend(v.slice(s![.., ..0]), &Array2::zeros((size, block)))?, 0, 0.0f64);
    for _ in 0..MOST_RESTARTS {
        // `a * v` leaves the span of `v` only through its last block, by this much along `next`.
        let mut coupling = Array2::zeros((block, block));
        while filled + block <= basis {
            let (end, image) = (filled + block, product(&next)?);
            v.slice_mut(s![.., filled..end]).assign(&next);
            projected.slice_mut(s![filled..end, ..end]).assign(&times(context, image.t(), v.slice(s![.., ..end])));
            next = extend(v.slice(s![.., ..end]), &image)?;
            (coupling, filled) = (times(context, next.t(), image.view()), end);
        }
        let (values, x) =
            algebra::symmetric_eigen(projected.slice(s![..filled, ..filled])).ok_or_else(not_converging)?;
        let outer = |count: usize| if largest { filled - count..filled } else { 0..count };
        let residuals = times(context, coupling.view(), x.slice(s![filled - block.., outer(count)]));
        widest = widest.max(-values[0]).max(values[filled - 1]);
        let converged = residuals.axis_iter(Axis(1)).all(|residual| norm(residual) <= tolerance * widest);
        let keep = outer(if converged { count } else { kept });
        let (values, vectors) =
            (values.slice(s![keep.clone()]), times(context, v.slice(s![.., ..filled]), x.slice(s![.., keep])));
        if converged {
            return Ok(Some((values.to_owned(), vectors)));
        }
        filled = kept;
        v.slice_mut(s![.., ..kept]).assign(&vectors);
        projected.fill(0.0);
        projected.diag_mut().slice_mut(s![..kept]).assign(&values);
    }
    Ok(None)
}

pub fn outermost((values, vectors): Pairs, count: usize, largest: bool, element: Element) -> Result<[Dense; 2]> {
    let wanted = if largest { values.len() - count..values.len() } else { 0..count };
    let values = values.slice(s![wanted.clone()]).insert_axis(Axis(1));
    Ok([result(values, element)?, result(vectors.slice(s![.., wanted]), element)?])
}
