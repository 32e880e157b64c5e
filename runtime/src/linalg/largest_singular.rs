//! The largest singular values and their vectors, by block Lanczos bidiagonalization with thick restarts.
//!
//! A block as wide as the number of values wanted finds them however often they repeat.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::layout::Window;
use ndarray::{Array1, Array2, ArrayView2, Axis, ShapeBuilder, s};

use super::scaling::{for_each_row, largest, reciprocal_power};
use super::working::{not_converging, result};
use super::{Form, apply, norm, not_finite, times};
use crate::base::{Context, Result};
use crate::kernels::random;
use crate::linalg::lanczos;
use crate::matrix::{Dense, Matrix};
use crate::memory;

/// Each triple's residual must fall below this share of the largest value.
const TOLERANCE: f64 = 1e-10;
const MOST_RESTARTS: usize = 1000;

/// There may be more values than were asked for.
pub type Triples = (Array2<f64>, Array1<f64>, Array2<f64>);

pub fn triples(context: &Context, matrix: &Matrix, count: usize) -> Result<Triples> {
    let a = if matrix.is_sparse() { matrix.clone().converted(Element::F64)? } else { matrix.to_f64()?.into() };
    let mut most = 0.0f64;
    for_each_row(&a, |_, _, values| most = most.max(largest(values)))?;
    let forms = [a.clone(), a.transposed()];
    of_operator(context, matrix.size(), most, count, |form, vectors| apply(context, &forms[form as usize], vectors))
}

/// `most` is the greatest magnitude in the matrix that `product` multiplies by.
pub fn of_operator(
    context: &Context,
    (rows, cols): (usize, usize),
    most: f64,
    count: usize,
    mut product: impl FnMut(Form, ArrayView2<f64>) -> Result<Array2<f64>>,
) -> Result<Triples> {
    let (block, kept, basis) = lanczos::sizes(count);
    memory::ensure_room(16.0 * (rows + cols) as f64 * basis as f64, || {
        format!("{count} singular vectors of a {rows}×{cols} matrix")
    })?;
    let scale = if most.is_finite() { reciprocal_power(most) } else { return Err(not_finite()) };

    // Half of the scale comes first, since the plain product may be out of range.
    let before = reciprocal_power(most.sqrt());
    let mut product = |form, vectors: &Array2<f64>| -> Result<Array2<f64>> {
        Ok(product(form, (vectors * before).view())? * (scale / before))
    };

    let (mut u, mut v) = (Array2::zeros((rows, basis).f()), Array2::zeros((cols, basis).f()));
    let mut projected = Array2::<f64>::zeros((basis, basis));
    let mut draws = 0..;
    let mut extend =
        |known: ArrayView2<f64>, new: &Array2<f64>| orthonormal_beside(context, known, new, draws.next().unwrap_or(0));
    let (mut next, mut filled) = (extend(v.slice(s![.., ..0]), &Array2::zeros((cols, block)))?, 0);
    for _ in 0..MOST_RESTARTS {
        // `a.t * u` leaves the span of `v` only through the last block of `u`, by this much along `next`.
        let mut coupling = Array2::zeros((block, block));
        while filled + block <= basis {
            let (new, end) = (s![.., filled..filled + block], filled + block);
            let image = product(Form::Plain, &next)?;
            let left = extend(u.slice(s![.., ..filled]), &image)?;
            v.slice_mut(new).assign(&next);
            u.slice_mut(new).assign(&left);
            projected.slice_mut(s![..end, filled..end]).assign(&times(
                context,
                u.slice(s![.., ..end]).t(),
                image.view(),
            ));
            let image = product(Form::Transposed, &left)?;
            next = extend(v.slice(s![.., ..end]), &image)?;
            (coupling, filled) = (times(context, next.t(), image.view()), end);
        }
        let (x, values, y) = algebra::svd(projected.slice(s![..filled, ..filled])).ok_or_else(not_converging)?;
        let residuals = times(context, coupling.view(), x.slice(s![filled - block.., ..count]));
        let converged = residuals.axis_iter(Axis(1)).all(|residual| norm(residual) <= TOLERANCE * values[0]);
        let keep = if converged { count } else { kept };
        let left = times(context, u.slice(s![.., ..filled]), x.slice(s![.., ..keep]));
        let right = times(context, v.slice(s![.., ..filled]), y.slice(s![.., ..keep]));
        if converged {
            return Ok((left, values / scale, right));
        }
        u.slice_mut(s![.., ..keep]).assign(&left);
        v.slice_mut(s![.., ..keep]).assign(&right);
        projected.fill(0.0);
        projected.diag_mut().slice_mut(s![..keep]).assign(&values.slice(s![..keep]));
        filled = keep;
    }
    Err(fault!("the largest {count} singular values did not converge in {MOST_RESTARTS} restarts")
        .help("they lie very close to the next ones; ask for more of them, or for all with `svd(A)`"))
}

/// Orthonormal columns that, with the known ones, span the new ones.
fn orthonormal_beside(context: &Context, known: ArrayView2<f64>, new: &Array2<f64>, key: i64) -> Result<Array2<f64>> {
    // Noise at the level of rounding supplies the directions that a block of lower rank lacks.
    let size = norm(new) / (new.len() as f64).sqrt();
    let noise =
        random::uniform(new.ncols(), &Window::whole([new.nrows(), new.ncols()]), -1.0..1.0, 1.0, key)?.into_dense()?;
    let mut block = new.clone();
    block.scaled_add(if size > 1e-100 { 1e-14 * size } else { 1.0 }, &noise.view::<f64>());
    for _ in 0..2 {
        block -= &times(context, known, times(context, known.t(), block.view()).view());
        block = algebra::qr(block.view()).0;
    }
    Ok(block)
}

pub fn leading_triples((u, values, v): Triples, count: usize, element: Element) -> Result<[Dense; 3]> {
    let values = values.insert_axis(Axis(1));
    let [u, values, v] = [u.slice(s![.., ..count]), values.slice(s![..count, ..]), v.slice(s![.., ..count])]
        .map(|part| result(part, element));
    Ok([u?, values?, v?])
}
