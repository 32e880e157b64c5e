//! Solves with `S + c * U * V.t` by Woodbury's identity, which factors only S and a matrix of U's width.
//!
//! The identity can cancel, so each solution is refined by its residual. Where that does not bring the residual down to
//! rounding, the matrix is built and factored after all.

use std::sync::OnceLock;

use marlin_compiler::facts::Element;
use marlin_compiler::ops::Solving;
use ndarray::{Array1, Axis, Zip};

use super::condition::probe;
use super::{Determinant, Factors, Form, determinant, epsilon, factor, not_finite};
use crate::base::{Context, Result, parallel};
use crate::kernels::{product, sparse};
use crate::matrix::{Csr, Dense, Matrix, Sparse};
use crate::memory::Array;
use crate::simd::{thin, vectorized};

/// Residuals, in roundings of their terms: one that needs no refining, and one that is accepted when refining gains no more.
const SETTLED: f64 = 2.0;
const ACCEPTED: f64 = 16.0;
const MOST_REFINEMENTS: usize = 40;
/// A determinant from the small matrix can lose as many digits as the diagonal of S spans.
const WIDEST_SPAN: f64 = 1024.0;

#[derive(Debug)]
pub struct LowRank {
    base: Sparse,
    /// The magnitudes of its entries.
    sizes: Sparse,
    /// U and V, and the norms of their rows.
    sides: [(Dense, Array1<f64>); 2],
    scale: f64,
    element: Element,
    /// Of S, and of `I + c * V.t * inverse(S) * U`. `None` if the identity is of no use here.
    parts: Option<[Factors; 2]>,
    whole: OnceLock<Result<Factors>>,
}

impl LowRank {
    /// `element` is that of the sum as the script has it.
    pub fn of(context: &Context, base: Sparse, sides: [Dense; 2], scale: f64, element: Element) -> Result<LowRank> {
        let [u, v] = sides;
        let is_same = u.address() == v.address() && u.strides() == v.strides();
        let left = with_norms(u)?;
        let sides = [left.clone(), if is_same { left } else { with_norms(v)? }];
        let (base, (stored, is_transposed)) = (base.clone().converted(Element::F64)?, base.as_stored());
        let sizes = Csr::new(
            stored.pattern.clone(),
            Array::collect(stored.nnz(), stored.values.iter().map(|value| value.abs()))?,
        );
        let sizes = Sparse::new(sizes, Element::F64).transposed_if(is_transposed);
        let mut form = LowRank { base, sizes, sides, scale, element, parts: None, whole: OnceLock::new() };
        form.parts = form.factor_parts(context).ok();
        context.check_cancelled()?;
        if form.parts.is_some() && !form.is_plainly_regular(context, is_same)? {
            form.parts = None;
        }
        Ok(form)
    }

    fn factor_parts(&self, context: &Context) -> Result<[Factors; 2]> {
        let ([(u, _), (v, _)], base) = (&self.sides, factor(context, self.base.clone().into())?);
        let left = base.substitute(context, v.clone().into(), Solving::FirstHalf)?;
        let right = if u.address() == v.address() && u.strides() == v.strides() {
            left.clone()
        } else {
            base.substitute(context, u.clone().into(), Solving::FirstHalf)?
        };
        let mut small = product::product(
            context,
            &left.transposed(),
            &base.substitute(context, right.into(), Solving::SecondHalf)?,
            1.0,
        )?;
        let mut entries = small.view_mut::<f64>();
        entries *= self.scale;
        entries.diag_mut().map_inplace(|entry| *entry += 1.0);
        Ok([base, factor(context, small.into())?])
    }

    /// Whether the condition is so far from singular that the matrix's own factors need not decide.
    fn is_plainly_regular(&self, context: &Context, is_same: bool) -> Result<bool> {
        let ([(_, left), (_, right)], size) = (&self.sides, self.base.size().0);
        let limit = 1e-2 / epsilon(self.element);
        if is_same && self.scale > 0.0 && self.parts.as_ref().is_some_and(|[base, _]| base.has_root()) {
            return Ok(
                (0..size).map(|row| self.scale * left[row] * left[row] / self.base.get(row, row)).sum::<f64>() < limit
            );
        }
        let mut side = self.times(
            context,
            &self.sizes,
            &Dense::from_view(ndarray::Array2::<f64>::ones((size, 1)).view())?,
            Form::Plain,
        )?;
        let (reach, mut entries) = (self.scale.abs() * right.dot(right).sqrt(), side.view_mut::<f64>());
        Zip::from(entries.column_mut(0))
            .and(left)
            .and(probe(size).column(0))
            .for_each(|entry, norm, sign| *entry = (*entry + reach * norm) * sign);
        let solution = self.refined(context, &side, Form::Plain)?;
        Ok(solution.is_some_and(|solution| {
            solution.as_slice::<f64>().iter().all(|entry| entry.abs() * (size as f64).sqrt() < limit)
        }))
    }

    /// Fails if the matrix is singular.
    pub fn check(&self, context: &Context) -> Result<()> {
        if self.parts.is_some() { Ok(()) } else { self.whole(context).map(drop) }
    }

    fn built(&self, context: &Context) -> Result<Matrix> {
        let [(u, _), (v, _)] = &self.sides;
        let mut sum = product::product(context, u, &v.clone().transposed(), 1.0).map_err(|fault| {
            fault.help("this system is singular, or too badly conditioned to be solved without building its matrix")
        })?;
        product::scale(sum.view_mut::<f64>(), self.scale);
        self.base.by_rows()?.entries().for_each(|(row, col, value)| sum.set(row, col, sum.get(row, col) + value));
        Ok(sum.converted(self.element)?.into())
    }

    fn whole(&self, context: &Context) -> Result<&Factors> {
        // Not inside the lock, whose holder might take on another task that waits for it.
        let made = self.whole.get().is_none().then(|| {
            let is_finite = |(side, _): &(Dense, _)| crate::kernels::structure::is_finite(side.view::<f64>());
            self.sides.iter().all(is_finite).then_some(()).ok_or_else(not_finite)?;
            factor(context, self.built(context)?)
        });
        context.check_cancelled()?;
        self.whole.get_or_init(|| made.expect("it has been made, by now")).as_ref().map_err(Clone::clone)
    }

    fn times(&self, context: &Context, matrix: &Sparse, x: &Dense, form: Form) -> Result<Dense> {
        sparse::product(context, &matrix.clone().transposed_if(form == Form::Transposed).into(), &x.clone().into())?
            .into_own_f64()
    }

    pub fn solve(&self, context: &Context, sides: Dense, form: Form) -> Result<Dense> {
        let sides = sides.row_major()?;
        match self.refined(context, &sides, form)? {
            Some(solution) => Ok(solution),
            None => self.whole(context)?.solve(context, sides.into(), form),
        }
    }

    /// `None` if the residual stays large.
    fn refined(&self, context: &Context, sides: &Dense, form: Form) -> Result<Option<Dense>> {
        let Some([base, small]) = &self.parts else { return Ok(None) };
        let [(u, left), (v, right)] = if form == Form::Plain { [0, 1] } else { [1, 0] }.map(|side| &self.sides[side]);
        let across = |x: &Dense| -> Result<Dense> {
            let mut weights = product::product(context, &v.clone().transposed(), x, 1.0)?;
            product::scale(weights.view_mut::<f64>(), self.scale);
            Ok(weights)
        };
        let by_identity = |mut sides: Dense| {
            let weights = across(&base.solve(context, sides.clone().into(), form)?)?;
            product::add_product(context, u, &small.solve(context, weights.into(), form)?, -1.0, &mut sides)?;
            base.solve(context, sides.into(), form)?.row_major()
        };
        let (mut solution, mut last_error) = (by_identity(sides.clone())?, f64::INFINITY);
        for _ in 0..MOST_REFINEMENTS {
            let (weights, mut residual) = (across(&solution)?, self.times(context, &self.base, &solution, form)?);
            product::add_product(context, u, &weights, 1.0, &mut residual)?;
            Zip::from(residual.view_mut::<f64>()).and(sides.view::<f64>()).for_each(|made, side| *made = side - *made);

            let mut magnitudes = solution.copied()?;
            magnitudes.view_mut::<f64>().mapv_inplace(f64::abs);
            let near = self.times(context, &self.sizes, &magnitudes, form)?;
            let error_of = |col: usize| {
                let [x, weights, near, sides, residual] = [&solution, &weights, &near, sides, &residual]
                    .map(|matrix| matrix.view::<f64>().index_axis_move(Axis(1), col));
                if sides.iter().any(|side| !side.is_finite()) {
                    return Ok(0.0);
                }
                // Rounding errors add up as a random walk does.
                let far = length(x.iter().zip(right).map(|(x, norm)| self.scale * x * norm))
                    + length(weights.iter().copied());
                let share = |row: usize| {
                    residual[row].abs() / (sides[row].abs() + near[row] + left[row] * far + f64::MIN_POSITIVE)
                };
                Ok(if far.is_finite() {
                    (0..x.len())
                        .map(share)
                        .map(|share| if share.is_nan() { f64::INFINITY } else { share })
                        .fold(0.0, f64::max)
                } else {
                    f64::INFINITY
                })
            };
            let error =
                parallel::map((0..sides.cols()).collect(), error_of)?.into_iter().fold(0.0, f64::max) / f64::EPSILON;
            if error <= SETTLED || error >= 0.75 * last_error {
                return Ok((error <= ACCEPTED).then_some(solution));
            }
            product::add_to(&mut solution, by_identity(residual)?)?;
            last_error = error;
        }
        Ok(None)
    }

    pub fn determinant(&self, context: &Context) -> Result<Determinant> {
        let diagonal = || (0..self.base.size().0).map(|row| self.base.get(row, row).abs());
        let is_even = diagonal().fold(0.0, f64::max) <= WIDEST_SPAN * diagonal().fold(f64::INFINITY, f64::min);
        match &self.parts {
            Some([base, small]) if is_even && self.base.nnz() == self.base.size().0 || self.is_mild() => {
                let of_base =
                    base.known_determinant().map_or_else(|| determinant(context, &self.base.clone().into()), Ok)?;
                Ok(of_base.joined(small.determinant(context)?, 1))
            }
            _ => determinant(context, &self.built(context)?),
        }
    }

    /// Whether the small matrix has no entries so large that its ones are lost beside them.
    fn is_mild(&self) -> bool {
        let ([(_, left), (_, right)], size) = (&self.sides, self.base.size().0);
        let weight = |row: usize| (self.scale * left[row] * right[row] / self.base.get(row, row)).abs();
        self.base.nnz() == size && (0..size).map(weight).fold(0.0, f64::max) <= WIDEST_SPAN
    }
}

fn with_norms(side: Dense) -> Result<(Dense, Array1<f64>)> {
    let side = side.converted(Element::F64)?;
    let (rows, mut norms) = (side.view::<f64>(), vec![0.0; side.rows()]);
    parallel::for_each_piece(&mut norms, 8 * parallel::rows_per_task(side.cols()), |first, norms| {
        let band = rows.slice(ndarray::s![first..first + norms.len(), ..]);
        if band.strides()[1] == 1 {
            let lines = band.rows().into_iter().filter_map(|row| row.to_slice());
            vectorized!(|level| norms.iter_mut().zip(lines).for_each(|(norm, row)| *norm = thin::dot(row, row, level)));
        } else {
            band.columns()
                .into_iter()
                .for_each(|column| norms.iter_mut().zip(column).for_each(|(norm, entry)| *norm += entry * entry));
        }
        norms.iter_mut().for_each(|norm| *norm = norm.sqrt());
    });
    Ok((side, norms.into()))
}

/// The Euclidean norm, or 0 or inf where the squares leave their range.
fn length(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.map(|number| number * number).sum::<f64>().sqrt()
}
