//! The largest singular values and their vectors, by block Lanczos bidiagonalization with thick restarts.
//!
//! A block as wide as the number of values wanted finds them however often they repeat.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use ndarray::{Array1, Array2, Axis, ShapeBuilder, s};

use super::lanczos::{self, MOST_RESTARTS, Operator, TOLERANCE};
use super::working::{not_converging, result};
use super::{Form, extreme_eigen, norm, times};
use crate::base::{Context, Result};
use crate::kernels::product;
use crate::matrix::{Dense, Matrix};

/// Of the largest value to the last that is wanted, for their squares to do.
const WIDEST_RATIO: f64 = 100.0;
/// Making the square of a dense matrix takes less time than iterating without it, up to this size for each value.
const SQUARED_PER_VALUE: usize = 150;

/// There may be more values than were asked for.
pub type Triples = (Array2<f64>, Array1<f64>, Array2<f64>);

pub fn triples(context: &Context, matrix: &Matrix, count: usize) -> Result<Triples> {
    let mut a = Operator::of(context, matrix)?;
    match by_squares(context, matrix, &mut a, count)? {
        Some(found) => Ok(found),
        None => of_operator(context, matrix.size(), a, count),
    }
}

/// From the eigenvectors of `A.t * A` or `A * A.t`, which need no basis on the longer side. `None` if the values differ so
/// much that their squares lose digits that matter.
fn by_squares(context: &Context, matrix: &Matrix, a: &mut Operator, count: usize) -> Result<Option<Triples>> {
    let (is_wide, size) = (matrix.rows() < matrix.cols(), matrix.rows().min(matrix.cols()));
    let [there, back] = if is_wide { [Form::Transposed, Form::Plain] } else { [Form::Plain, Form::Transposed] };
    let square = match matrix {
        Matrix::Dense(_) if size <= SQUARED_PER_VALUE * count && (1e-100..1e100).contains(&a.scale) => {
            let dense = matrix.to_f64()?;
            let tall = if is_wide { dense.transposed() } else { dense };
            Some(product::product(context, &tall.clone().transposed(), &tall, a.scale * a.scale)?)
        }
        _ => None,
    };
    let mut twice = |vectors: &Array2<f64>| match &square {
        Some(square) => Ok(times(context, square.view(), vectors.view())),
        None => a.times(there, vectors).and_then(|image| a.times(back, &image)),
    };
    let found = extreme_eigen::iterate(
        context,
        size,
        &mut twice,
        extreme_eigen::Wanted { tolerance: TOLERANCE / WIDEST_RATIO, ..extreme_eigen::Wanted::new(count, true) },
    )?;
    let Some((_, short)) = found.filter(|(squares, _)| squares[0] * WIDEST_RATIO.powi(2) > squares[count - 1]) else {
        return Ok(None);
    };
    let (long, values, turn) = algebra::svd(a.times(there, &short)?.view()).ok_or_else(not_converging)?;
    let (short, values) = (times(context, short.view(), turn.view()), values / a.scale);
    Ok(Some(if is_wide { (short, values, long) } else { (long, values, short) }))
}

pub fn of_operator(context: &Context, (rows, cols): (usize, usize), mut a: Operator, count: usize) -> Result<Triples> {
    let (block, kept, basis) = lanczos::sizes(count);
    let _room = lanczos::room_for_bases((rows + cols) as f64 * basis as f64, || {
        format!("{count} singular vectors of a {rows}×{cols} matrix")
    })?;
    let (mut u, mut v) = (Array2::zeros((rows, basis).f()), Array2::zeros((cols, basis).f()));
    let mut projected = Array2::<f64>::zeros((basis, basis));
    let mut extend = lanczos::extender(context);
    let (mut next, mut filled) = (extend(v.slice(s![.., ..0]), &Array2::zeros((cols, block)))?, 0);
    for _ in 0..MOST_RESTARTS {
        // `a.t * u` leaves the span of `v` only through the last block of `u`, by this much along `next`.
        let mut coupling = Array2::zeros((block, block));
        while filled + block <= basis {
            let (new, end) = (s![.., filled..filled + block], filled + block);
            let image = a.times(Form::Plain, &next)?;
            let left = extend(u.slice(s![.., ..filled]), &image)?;
            v.slice_mut(new).assign(&next);
            u.slice_mut(new).assign(&left);
            projected.slice_mut(s![..end, filled..end]).assign(&times(
                context,
                u.slice(s![.., ..end]).t(),
                image.view(),
            ));
            let image = a.times(Form::Transposed, &left)?;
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
            return Ok((left, values / a.scale, right));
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

pub fn leading_triples((u, values, v): Triples, count: usize, element: Element) -> Result<[Dense; 3]> {
    let values = values.insert_axis(Axis(1));
    let [u, values, v] = [u.slice(s![.., ..count]), values.slice(s![..count, ..]), v.slice(s![.., ..count])]
        .map(|part| result(part, element));
    Ok([u?, values?, v?])
}
