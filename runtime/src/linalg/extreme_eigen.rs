//! The greatest or least eigenvalues of a symmetric matrix and their vectors, by block Lanczos with thick restarts.
//!
//! A block as wide as the number of values wanted finds them however often they repeat.

use marlin_algebra::dense as algebra;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use ndarray::{Array1, Array2, Axis, ShapeBuilder, s};

use super::lanczos::{self, MOST_RESTARTS, Operator, TOLERANCE, orthonormal_beside};
use super::shifted_inverse::typical_entry;
use super::working::{not_converging, result};
use super::{Form, epsilon, norm, shifted_inverse, symmetry, times};
use crate::base::{Context, Result};
use crate::matrix::{Dense, Matrix, Sparse};

/// How many vectors test whether the matrix is symmetric.
const PROBES: usize = 4;

/// Ascending values, and their vectors. There may be more than were asked for.
pub type Pairs = (Array1<f64>, Array2<f64>);

/// After this many restarts, factoring a sparse matrix is likely to be quicker than going on.
const RESTARTS_BEFORE_FACTORING: usize = 60;
/// A residual must also be below the tolerance times this share of its own value, or of its distance to the unwanted ones.
const OWN_SHARE: f64 = 1e4;

/// Below this share of the largest entry, the usual entry and a value are both in its shadow.
const EVEN_SHARE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub count: usize,
    pub largest: bool,
    /// The share of the norm that the residuals must fall below.
    pub tolerance: f64,
}

impl Wanted {
    pub fn new(count: usize, largest: bool) -> Wanted {
        Wanted { count, largest, tolerance: TOLERANCE }
    }
}

pub fn pairs(context: &Context, matrix: &Matrix, count: usize, largest: bool) -> Result<Pairs> {
    let sparse = if let Matrix::Sparse(sparse) = matrix { Some(sparse) } else { None };
    find(context, matrix.shape(), Operator::of(context, matrix)?, Wanted::new(count, largest), sparse)
}

pub fn of_operator(context: &Context, shape: Shape, a: Operator, count: usize, largest: bool) -> Result<Pairs> {
    find(context, shape, a, Wanted::new(count, largest), None)
}

/// `sparse` is the matrix, if it may be factored.
fn find(
    context: &Context,
    shape: Shape,
    mut a: Operator,
    wanted: Wanted,
    mut sparse: Option<&Sparse>,
) -> Result<Pairs> {
    ensure_symmetric(context, shape, &mut a)?;
    let scale = a.scale;
    let (is_even, mut factored) = (sparse.is_none_or(|sparse| typical_entry(sparse) * scale > EVEN_SHARE), None);
    let mut by_factors =
        || sparse.take().map_or(Ok(None), |sparse| shifted_inverse::pairs(context, sparse, scale, wanted));
    let found =
        iterate_until(context, shape.rows, &mut |vectors| a.times(Form::Plain, vectors), wanted, &mut |restarts| {
            if restarts == RESTARTS_BEFORE_FACTORING {
                factored = by_factors()?;
            }
            Ok(factored.is_some())
        })?;
    let Some((values, vectors)) = found else { return factored.ok_or_else(|| too_close(wanted)) };
    // Products cannot tell values apart that are mere rounding beside the largest entry, but factors can.
    let is_clear = is_even || values.iter().all(|value| value.abs() > EVEN_SHARE);
    Ok(if is_clear { None } else { by_factors()? }.unwrap_or_else(|| (values / scale, vectors)))
}

fn too_close(Wanted { count, largest, .. }: Wanted) -> Fault {
    let which = if largest { "greatest" } else { "least" };
    fault!("the {which} {count} eigenvalues did not converge in {MOST_RESTARTS} restarts").help(
        "they lie very close to the next ones, or the matrix is not quite symmetric; ask for more of them, or for all with `eigh(A)`",
    )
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

/// `None` if it does not converge.
pub(super) fn iterate(
    context: &Context,
    size: usize,
    product: &mut dyn FnMut(&Array2<f64>) -> Result<Array2<f64>>,
    wanted: Wanted,
) -> Result<Option<Pairs>> {
    iterate_until(context, size, product, wanted, &mut |_| Ok(false))
}

/// It also gives up when `has_had_enough` says so, which gets the number of restarts so far.
fn iterate_until(
    context: &Context,
    size: usize,
    product: &mut dyn FnMut(&Array2<f64>) -> Result<Array2<f64>>,
    Wanted { count, largest, tolerance }: Wanted,
    has_had_enough: &mut dyn FnMut(usize) -> Result<bool>,
) -> Result<Option<Pairs>> {
    let (block, kept, basis) = lanczos::sizes(count);
    let _room = lanczos::room_for_bases(size as f64 * basis as f64, || {
        format!("{count} eigenvectors of a {size}×{size} matrix")
    })?;
    let (mut v, mut projected) = (Array2::zeros((size, basis).f()), Array2::<f64>::zeros((basis, basis)));
    let mut extend = lanczos::extender(context);
    let (mut next, mut filled, mut widest) = (extend(v.slice(s![.., ..0]), &Array2::zeros((size, block)))?, 0, 0.0f64);
    for restarts in 0..MOST_RESTARTS {
        if has_had_enough(restarts)? {
            break;
        }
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
        // One stiff entry makes the norm no measure for the other values.
        let unwanted = values[if largest { filled - count - 1 } else { count }];
        let allowed = |value: f64| {
            let own = OWN_SHARE * value.abs().max((value - unwanted).abs());
            (tolerance * own.min(widest)).max(f64::EPSILON * widest)
        };
        let mut found = residuals.axis_iter(Axis(1)).zip(values.slice(s![outer(count)]));
        let converged = found.all(|(residual, &value)| norm(residual) <= allowed(value));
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
