//! What the tasks of a block factorization compute.
//!
//! A *panel* is some whole columns of a square matrix. It is stored as its transpose, a strip of rows, so the strips of A
//! are the panels of `A.t`. An LU panel keeps the order of rows that held when it was factored, so a later pivot
//! never changes an earlier panel.

use std::ops::Range;

use marlin_algebra::dense::{REFLECTION_BLOCK, Triangle, lu_in_place, qr_in_place, reflect};
use marlin_algebra::{ProductCall, Region, Store};
use marlin_compiler::facts::Element;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use serde::{Deserialize, Serialize};

use super::dense_factors::signed_diagonal;
use super::elimination::{lu_past_zero_pivots, permute};
use super::scaled_factors::triangles_of;
use super::scaling::{largest, largest_by_rows, sums_by_rows};
use super::symmetry::{self, Asymmetry};
use super::triangular::solve_triangular;
use super::working::cholesky_in_place;
use super::{growth, not_finite, threads_for};
use crate::base::{Context, Result};
use crate::kernels::product;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

/// The part of the panels that a substitution uses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    /// LU's unit lower triangle, with its pivoting.
    Pivoted,
    Lower,
    Upper,
    /// QR's reflections, below the diagonal.
    Reflected,
}

impl Part {
    /// The size of a factored panel's *record*, whose last row starts with the pivots. For LU, the first row has the order
    /// of the rows from the diagonal block on, and the second starts with U's largest entry. For QR, the rows before
    /// the last are the coefficients of the reflections.
    pub fn record_size(self, width: usize, rows_from_diagonal: usize) -> [usize; 2] {
        if self == Part::Reflected { [REFLECTION_BLOCK + 1, width] } else { [3, rows_from_diagonal] }
    }
}

/// Where a panel has a `first` column, that is also the first row of its diagonal block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Panel {
    /// `(strip)`: gives [`largest_by_rows`], and [`triangles_of`].
    Survey { first: usize },
    /// `(strip, weights)`: gives [`sums_by_rows`].
    Sums,
    /// `(strip, scales of its rows, scales of its columns)`
    Scale(Element),
    /// `(scales of the columns)`: these rows of a diagonal matrix.
    Diagonal(Range<usize>),
    /// `(strip, panel, record, panel, record, ...)`: solves with each panel in turn. With `then_factor` the result is itself a
    /// panel, and its factors and its record are given.
    Substitute { part: Part, is_transposed: bool, firsts: Vec<usize>, then_factor: Option<usize> },
    /// `(strip from the diagonal on, the same part of the transpose)`: their mean, and their [`Asymmetry`].
    Symmetrize,
    /// `(strip from the diagonal on, the same columns of finished strips...)`: a step towards Cholesky's upper factor.
    Eliminate { then_factor: bool },
    /// `(strip from the diagonal on)`, with zeros before it.
    Widen { first: usize, element: Element },
    /// `(panel, the final order of its rows)`: its parts of L, U and P. The last operand is where each column's 1 is in P.
    Unpack { first: usize, element: Element },
    /// `(strip, scales of all rows)`: gives [`symmetry::own_sizes`].
    OwnSizes { first: usize },
    /// `(strip, the same part of the transpose, sizes of all rows)`: gives [`symmetry::gaps`].
    Gaps { first: usize, element: Element },
}

pub fn row_of(numbers: &[f64]) -> Result<Matrix> {
    Ok(Dense::from_array(1, numbers.len(), Array::copy_of(numbers)?).into())
}

/// Takes the strip out of its place, so that it need not be copied.
fn owned(strip: &mut Matrix) -> Result<Dense> {
    std::mem::replace(strip, Dense::column(Array::default()).into()).into_own_f64()
}

fn dense(strip: &Matrix) -> &Dense {
    let Matrix::Dense(dense) = strip else { unreachable!("the panels that tasks make are dense") };
    dense
}

fn positions(order: &Matrix) -> Vec<usize> {
    dense(order).view::<f64>().row(0).iter().map(|&position| position as usize).collect()
}

fn subtract_product(context: &Context, a: ArrayView2<f64>, b: ArrayView2<f64>, total: ArrayViewMut2<f64>) {
    let threads = threads_for(context, 4.0 * total.len() as f64 * a.ncols() as f64);
    product::multiply(
        ProductCall { backend: context.backend, threads, store: Store::Add, region: Region::All, factor: -1.0 },
        a,
        b,
        total,
    );
}

impl Panel {
    pub fn run(&self, context: &Context, args: &mut [Matrix]) -> Result<Vec<Matrix>> {
        let numbers = Matrix::to_f64;
        Ok(match self {
            &Panel::Survey { first } => {
                let strip = numbers(&args[0])?.into();
                let (rows, cols) = largest_by_rows(&strip)?;
                vec![row_of(&rows)?, row_of(&cols)?, row_of(&triangles_of(&strip, first)?.map(f64::from))?]
            }
            Panel::Sums => {
                let (rows, cols) = sums_by_rows(&numbers(&args[0])?.into(), numbers(&args[1])?.as_slice())?;
                vec![row_of(&rows)?, row_of(&cols)?]
            }
            &Panel::Scale(element) => {
                let (mut strip, rows, cols) = (owned(&mut args[0])?, numbers(&args[1])?, numbers(&args[2])?);
                for (row, scale) in strip.as_mut_slice::<f64>().chunks_mut(cols.cols()).zip(rows.as_slice::<f64>()) {
                    row.iter_mut()
                        .zip(cols.as_slice::<f64>())
                        .for_each(|(entry, other)| *entry = *entry * scale * other);
                }
                vec![strip.converted(element)?.into()]
            }
            Panel::Diagonal(rows) => {
                let mut strip = Dense::zeros(rows.len(), args[0].cols(), Element::F64)?;
                rows.clone().enumerate().for_each(|(row, col)| strip.set(row, col, args[0].get(0, col)));
                vec![strip.into()]
            }
            &Panel::Substitute { part, is_transposed, ref firsts, then_factor } => {
                let mut strip = owned(&mut args[0])?;
                for (&first, panel) in firsts.iter().zip(args[1..].chunks(2)) {
                    context.check_cancelled()?;
                    let (factors, sides) = (dense(&panel[0]).view().reversed_axes(), strip.view_mut().reversed_axes());
                    if part == Part::Reflected {
                        let coefficients = dense(&panel[1]).view().slice_move(s![..REFLECTION_BLOCK, ..]);
                        let threads = threads_for(context, 4.0 * sides.len() as f64 * factors.ncols() as f64);
                        let below = s![first.., ..];
                        reflect(factors.slice(below), coefficients, !is_transposed, sides.slice_move(below), threads);
                    } else {
                        let order = (part == Part::Pivoted).then(|| positions(&panel[1]));
                        substitute(context, factors, first, part, is_transposed, order.as_deref(), sides)?;
                    }
                }
                let factor = if part == Part::Reflected { factor_by_reflections } else { factor_by_pivots };
                let record = then_factor.map(|first| factor(context, &mut strip, first)).transpose()?;
                [strip].into_iter().chain(record).map(Matrix::from).collect()
            }
            &Panel::OwnSizes { first } => {
                vec![row_of(&symmetry::own_sizes(numbers(&args[0])?.view(), first, numbers(&args[1])?.as_slice()))?]
            }
            &Panel::Gaps { first, element } => {
                let (strip, mirrored, sizes) = (numbers(&args[0])?, numbers(&args[1])?, numbers(&args[2])?);
                vec![row_of(&symmetry::gaps(strip.view(), mirrored.view(), first, sizes.as_slice(), element))?]
            }
            Panel::Symmetrize => symmetrize(owned(&mut args[0])?, numbers(&args[1])?)?,
            &Panel::Eliminate { then_factor } => {
                let mut strip = owned(&mut args[0])?;
                let height = strip.rows();
                for finished in args[1..].iter().map(|finished| dense(finished).view::<f64>()) {
                    context.check_cancelled()?;
                    subtract_product(context, finished.slice(s![.., ..height]).t(), finished, strip.view_mut());
                }
                if then_factor {
                    let (mut diagonal, rest) = strip.view_mut::<f64>().split_at(Axis(1), height);
                    cholesky_in_place(context, diagonal.view_mut().reversed_axes())?;
                    solve_triangular(context, diagonal.t(), Triangle::Lower, rest)?;
                    (0..height).for_each(|row| diagonal.slice_mut(s![row, ..row]).fill(0.0));
                }
                vec![strip.into()]
            }
            &Panel::Widen { first, element } => {
                let mut whole = Dense::zeros(dense(&args[0]).rows(), first + dense(&args[0]).cols(), element)?;
                whole.copy_into_window((0, first), &dense(&args[0]).clone().converted(element)?);
                vec![whole.into()]
            }
            &Panel::Unpack { first, element } => {
                let (mut lower, order, ones) = (owned(&mut args[0])?, positions(&args[1]), positions(&args[2]));
                let (width, mut upper, mut permutation) =
                    (lower.rows(), lower.copied()?, Dense::zeros(lower.rows(), lower.cols(), element)?);
                // The order has a spare element at its end, so that it is never empty.
                permute(
                    lower.view_mut::<f64>().reversed_axes().slice_mut(s![first + width.., ..]),
                    &order[..order.len() - 1],
                    true,
                );
                for (col, diagonal) in (first..first + width).enumerate() {
                    lower.view_mut::<f64>().slice_mut(s![col, ..diagonal]).fill(0.0);
                    lower.set(col, diagonal, 1.0);
                    upper.view_mut::<f64>().slice_mut(s![col, diagonal + 1..]).fill(0.0);
                    permutation.set(col, ones[col], 1.0);
                }
                vec![lower.converted(element)?.into(), upper.converted(element)?.into(), permutation.into()]
            }
        })
    }
}

/// Solves with one panel, and takes its share out of the other rows.
pub(super) fn substitute(
    context: &Context,
    panel: ArrayView2<f64>,
    first: usize,
    part: Part,
    is_transposed: bool,
    order: Option<&[usize]>,
    mut sides: ArrayViewMut2<f64>,
) -> Result<()> {
    let end = first + panel.ncols();
    let (own, others) =
        (s![first..end, ..], if part == Part::Upper { s![0..first, ..] } else { s![end..panel.nrows(), ..] });
    let triangle = match (part, is_transposed) {
        (Part::Pivoted, false) => Triangle::UnitLower,
        (Part::Pivoted, true) => Triangle::UnitUpper,
        (Part::Lower, false) | (Part::Upper, true) => Triangle::Lower,
        _ => Triangle::Upper,
    };
    if is_transposed {
        let (mut unknown, known) = sides.multi_slice_mut((own, others));
        subtract_product(context, panel.slice(others).t(), known.view(), unknown.view_mut());
        solve_triangular(context, panel.slice(own).t(), triangle, unknown)?;
        order.iter().for_each(|order| permute(sides.slice_mut(s![first.., ..]), order, false));
    } else {
        order.iter().for_each(|order| permute(sides.slice_mut(s![first.., ..]), order, true));
        let (mut unknown, rest) = sides.multi_slice_mut((own, others));
        solve_triangular(context, panel.slice(own), triangle, unknown.view_mut())?;
        subtract_product(context, panel.slice(others), unknown.view(), rest);
    }
    Ok(())
}

/// Pivots among all the rows from the diagonal block down.
fn factor_by_pivots(context: &Context, strip: &mut Dense, first: usize) -> Result<Dense> {
    let (before, threads) = (strip.copied()?, threads_for(context, strip.cells() as f64 * strip.rows() as f64));
    let mut order = lu_in_place(strip.view_mut().slice_move(s![.., first..]).reversed_axes(), threads);
    if (0..strip.rows()).any(|col| !strip.get(col, first + col).is_normal()) {
        *strip = before;
        order = lu_past_zero_pivots(strip.view_mut().slice_move(s![.., first..]).reversed_axes());
    }
    let [rows, cols] = Part::Pivoted.record_size(strip.rows(), order.len());
    let mut record = Dense::zeros(rows, cols, Element::F64)?;
    order.iter().enumerate().for_each(|(row, &from)| record.set(0, row, from as f64));
    record.set(1, 0, growth::largest_in_upper(strip.view().reversed_axes(), first));
    (0..strip.rows()).for_each(|col| record.set(2, col, strip.get(col, first + col)));
    Ok(record)
}

fn factor_by_reflections(context: &Context, strip: &mut Dense, first: usize) -> Result<Dense> {
    let threads = threads_for(context, 2.0 * strip.cells() as f64 * strip.rows() as f64);
    let mut panel = strip.view_mut().slice_move(s![.., first..]).reversed_axes();
    let coefficients = qr_in_place(panel.view_mut(), threads);
    let [rows, cols] = Part::Reflected.record_size(panel.ncols(), panel.nrows());
    let mut record = Dense::zeros(rows, cols, Element::F64)?;
    record.view_mut().slice_mut(s![..REFLECTION_BLOCK, ..]).assign(&coefficients);
    let pivots = signed_diagonal(panel.view(), coefficients.view());
    pivots.into_iter().enumerate().for_each(|(col, pivot)| record.set(REFLECTION_BLOCK, col, pivot));
    Ok(record)
}

fn symmetrize(mut strip: Dense, mirrored: Dense) -> Result<Vec<Matrix>> {
    let (most, width) = (largest(strip.as_slice()).max(largest(mirrored.as_slice())), mirrored.cols());
    let mut found = if most.is_finite() { Asymmetry::up_to(most) } else { return Err(not_finite()) };
    let rows = strip.as_mut_slice::<f64>().chunks_mut(width).zip(mirrored.as_slice::<f64>().chunks(width));
    for (row, (own, other)) in rows.enumerate() {
        // Only the part from the diagonal on is ever read.
        found.add_diagonal(own[row]);
        own.iter_mut().zip(other).skip(row + 1).for_each(|(own, &other)| *own = found.add_pair(*own, other));
    }
    Ok(vec![strip.into(), row_of(&found.numbers())?])
}
