//! Least squares by pivoted QR. Columns are scaled first, so that a tiny one is not taken for a dependent one.

use marlin_algebra::dense::{self as algebra, Triangle, solve_triangular};
use marlin_compiler::facts::{Element, Shape};
use ndarray::{Array2, ArrayView2, Axis, ShapeBuilder, s};

use super::occupied::{Occupied, spread_rows, take_rows};
use super::rank::{Independent, Noise};
use super::scaling::{largest, reciprocal_power};
use super::working::{result, working_copy};
use super::{epsilon, gram, norm, sparse_least_squares, times};
use crate::base::{Context, Result};
use crate::kernels::summary::add_exactly;
use crate::matrix::{Dense, Matrix};

/// A sparse matrix with up to this many cells is solved as a dense one, which is more accurate.
const SMALL_SPARSE: f64 = 3e7;
/// From this many on, iteration is tried first all the same.
const LARGE_FOR_DENSE: f64 = 3e5;
/// From this condition number on, the solution is refined.
const REFINED_FROM: f64 = 100.0;
const MOST_REFINED_SIDES: usize = 8;
/// The fewest rows that are reduced at a time.
const STRIP: usize = 4096;

/// `first` is the matrix's shape before any reduction, whose rounding must not pass for rank.
pub fn least_squares(
    context: &Context,
    matrix: &Matrix,
    sides: &Matrix,
    rounding: Option<&Matrix>,
    first: Shape,
) -> Result<Dense> {
    let rounding = rounding.map(Matrix::to_f64).transpose()?;
    fit(context, matrix, sides, first, rounding.as_ref().map(Dense::as_slice))
}

/// `rounding` is the norm of each column's error, where the caller knows that it is more than the column's size suggests.
fn fit(context: &Context, matrix: &Matrix, sides: &Matrix, first: Shape, rounding: Option<&[f64]>) -> Result<Dense> {
    let (element, shape) = (matrix.element().max(sides.element()), matrix.shape());
    if shape.cells() > SMALL_SPARSE
        && let Some(part) = Occupied::of(matrix)?
    {
        return spread_rows(
            fit(context, &part.matrix, &take_rows(sides, &part.rows)?, part.matrix.shape(), None)?,
            &part.cols,
            shape.cols,
        );
    }
    let sides = sides.to_f64()?;
    if shape.cells() == 0.0 || sides.cells() == 0 {
        return Dense::zeros(shape.cols, sides.cols(), element.numeric());
    }
    if shape.sparse && shape.cells() > SMALL_SPARSE && shape.density < 0.1 {
        return result(sparse_least_squares::solve(context, matrix, sides.view())?.view(), element);
    }
    let is_worth_trying = shape.sparse && shape.cells() > LARGE_FOR_DENSE && shape.density < 0.05 && rounding.is_none();
    if is_worth_trying && let Some(found) = sparse_least_squares::if_well_conditioned(context, matrix, sides.view())? {
        return result(found.view(), element);
    }
    if let Matrix::Dense(dense) = matrix {
        let dense = dense.clone().converted(Element::F64)?;
        if let Some(found) = gram::fit(context, dense.view(), sides.view(), epsilon(first.element), rounding)? {
            return result(found.view(), element);
        }
    }
    let (rows, cols, original) = (shape.rows, shape.cols, working_copy(matrix, 4.0)?);
    let mut both = Array2::zeros((rows, cols + sides.cols()).f());
    crate::matrix::copy(original.view::<f64>().t(), both.slice_mut(s![.., ..cols]).reversed_axes());
    both.slice_mut(s![.., cols..]).assign(&sides.view());
    let mut is_undefined = Vec::new();
    let unit_length = |mut column: ndarray::ArrayViewMut1<f64>| {
        // A right side with nan or inf must not spoil the others.
        let most = largest(column.as_slice().unwrap_or_default());
        is_undefined.push(!most.is_finite());
        let rough = reciprocal_power(most);
        column.mapv_inplace(|entry| if most.is_finite() { entry * rough } else { 0.0 });
        let fine = reciprocal_power(norm(&column));
        column *= fine;
        rough * fine
    };
    let mut scales: Vec<f64> = both.axis_iter_mut(Axis(1)).map(unit_length).collect();
    let least = 4.0 * epsilon(first.element) + 8.0 * f64::EPSILON * (first.rows.max(cols) as f64).sqrt();
    // A column shrinks until its noise is like the others', so that the pivots prefer the precise ones.
    let even_out = |((rounding, scale), mut column): ((&f64, &mut f64), ndarray::ArrayViewMut1<f64>)| {
        let noise = least.max(rounding * *scale);
        let weight = reciprocal_power(noise / least);
        column *= weight;
        *scale *= weight;
        noise * weight
    };
    let noise = rounding.map_or(Noise::Common(least), |rounding| {
        Noise::EachColumn(rounding.iter().zip(&mut scales).zip(both.columns_mut()).map(even_out).collect())
    });

    // A plain QR is much faster than a pivoted one, so a tall problem is first made square by that.
    let reduced = (rows > both.ncols()).then(|| triangular_factor(both.view()));
    let reduced = reduced.as_ref().map_or(both.view(), |factor| factor.slice(s![..cols, ..]));
    let found = Independent::of(context, reduced.slice(s![.., ..cols]), reduced.slice(s![.., cols..]), noise);
    let (leading, order, rank, mut basic) = (found.leading(), &found.order, found.r.nrows(), found.sides.clone());
    solve_triangular(leading, Triangle::Upper, basic.view_mut(), 1);
    let is_ill = (0..rank).any(|col| norm(leading.column(col)) > REFINED_FROM * leading[[col, col]].abs());
    if is_ill && sides.cols() <= MOST_REFINED_SIDES {
        (0..2).for_each(|_| refine(both.view(), &order[..rank], leading, &mut basic));
    }

    // Only the ratios of the scales matter, and those are in range where the scales themselves are at its edge.
    let [low, high] = [f64::min, f64::max].map(|pick| scales[..cols].iter().copied().fold(scales[0], pick));
    let middle = reciprocal_power(low.sqrt() * high.sqrt());
    let ordered_scales: Vec<f64> = order.iter().map(|&col| scales[col] * middle).collect();
    let ordered = if rank == cols {
        basic * ndarray::aview1(&ordered_scales).insert_axis(Axis(1))
    } else {
        least_norm(context, found.combinations(), &ordered_scales, basic)
    };
    let mut solution = Array2::zeros(ordered.raw_dim());
    for ((position, side), value) in ordered.indexed_iter() {
        solution[[order[position], side]] =
            if is_undefined[cols + side] { f64::NAN } else { value / (scales[cols + side] * middle) };
    }
    result(solution.view(), element)
}

/// faer takes a column for dependent within a margin that grows with the rows, so it is given a strip at a time.
fn triangular_factor(matrix: ArrayView2<f64>) -> Array2<f64> {
    let (cols, height) = (matrix.ncols(), STRIP.max(32 * matrix.ncols()));
    if matrix.nrows() <= 2 * height {
        return algebra::triangular_factor(matrix);
    }
    let mut stack = Array2::zeros((matrix.nrows().div_ceil(height) * cols, cols).f());
    for (strip, mut square) in matrix.axis_chunks_iter(Axis(0), height).zip(stack.axis_chunks_iter_mut(Axis(0), cols)) {
        let factor = algebra::triangular_factor(strip);
        square.slice_mut(s![..factor.nrows(), ..]).assign(&factor);
    }
    triangular_factor(stack.view())
}

/// One step of the corrected seminormal equations, with the residual and the gradient in twice the precision.
/// `both` holds the columns, and then the right sides.
fn refine(both: ArrayView2<f64>, used: &[usize], r: ArrayView2<f64>, solution: &mut Array2<f64>) {
    let add_product = |[sum, lost]: [f64; 2], a: f64, b: f64| {
        let (next, error) = add_exactly(sum, a * b);
        [next, lost + error + a.mul_add(b, -(a * b))]
    };
    let (first_side, mut correction) = (both.ncols() - solution.ncols(), Array2::zeros(solution.raw_dim()));
    for side in 0..solution.ncols() {
        let mut residual: Vec<[f64; 2]> = both.column(first_side + side).iter().map(|&entry| [entry, 0.0]).collect();
        for (&col, &weight) in used.iter().zip(solution.column(side)) {
            residual
                .iter_mut()
                .zip(both.column(col))
                .for_each(|(total, &entry)| *total = add_product(*total, entry, -weight));
        }
        for (slope, &col) in correction.column_mut(side).iter_mut().zip(used) {
            let terms = both.column(col).into_iter().zip(&residual);
            *slope = terms
                .fold([0.0; 2], |total, (&entry, &[high, low])| {
                    add_product(add_product(total, entry, high), entry, low)
                })
                .iter()
                .sum();
        }
    }
    solve_triangular(r.t(), Triangle::Lower, correction.view_mut(), 1);
    solve_triangular(r, Triangle::Upper, correction.view_mut(), 1);
    *solution += &correction;
}

/// The shortest unscaled x that the dependent columns allow, given the solution that uses the leading ones alone.
///
/// Each leading column gives one equation for x. They are orthogonalized by Gram-Schmidt, which keeps unrelated groups
/// of columns apart however different their scales are.
fn least_norm(context: &Context, mut equations: Array2<f64>, scales: &[f64], mut targets: Array2<f64>) -> Array2<f64> {
    equations /= &ndarray::aview1(scales);
    for row in 0..equations.nrows() {
        let (done, mut equation) = equations.multi_slice_mut((s![..row, ..], s![row..row + 1, ..]));
        let (done_targets, mut target) = targets.multi_slice_mut((s![..row, ..], s![row..row + 1, ..]));
        let rough = reciprocal_power(largest(equation.as_slice().unwrap_or_default()));
        equation *= rough;
        target *= rough;
        for _ in 0..2 {
            let overlaps = times(context, equation.view(), done.t());
            equation -= &times(context, overlaps.view(), done.view());
            target -= &times(context, overlaps.view(), done_targets.view());
        }
        let length = norm(&equation);
        equation /= length;
        target /= length;
    }
    times(context, equations.t(), targets.view())
}
