//! Solves with `S + U * C * V.t` by Woodbury's identity, which factors only S and a matrix of U's width.
//!
//! The identity can cancel, so each solution is refined by its residual. Where that does not bring the residual down to
//! rounding, the matrix is built and factored after all.

use std::sync::OnceLock;

use marlin_compiler::facts::Element;
use marlin_compiler::ops::Solving;
use ndarray::{Array2, Axis, Zip};

use super::condition::probe;
use super::thin_term::ThinTerm;
use super::{Determinant, Factors, Form, determinant, epsilon, factor, not_finite};
use crate::base::{Context, Result, parallel};
use crate::kernels::{product, sparse};
use crate::matrix::{Csr, Dense, Matrix, Sparse};
use crate::memory::Array;

/// Residuals, in roundings of their terms: one that needs no refining, and one that is accepted when refining gains no more.
const SETTLED: f64 = 2.0;
const ACCEPTED: f64 = 16.0;
/// In a longer sum, of the residual or of the whole matrix's factors, up to one rounding for each term can add up.
const LONG_SUM: f64 = 2000.0;
const MOST_REFINEMENTS: usize = 40;
/// A determinant from the small matrix can lose as many digits as the diagonal of S spans.
const WIDEST_SPAN: f64 = 1024.0;

#[derive(Debug)]
pub struct LowRank {
    base: Sparse,
    /// The magnitudes of its entries.
    sizes: Sparse,
    term: ThinTerm,
    element: Element,
    /// Of S, and of `I + C * V.t * inverse(S) * U`. `None` if the identity is of no use here.
    parts: Option<[Factors; 2]>,
    /// The second of those matrices.
    small: Option<Dense>,
    whole: OnceLock<Result<Factors>>,
}

impl LowRank {
    /// `element` is that of the sum as the script has it.
    pub fn of(context: &Context, base: Sparse, term: ThinTerm, element: Element) -> Result<LowRank> {
        let (stored, is_transposed) = base.as_stored();
        let magnitudes = Array::collect(stored.nnz(), stored.values.all().iter().map(f64::abs))?;
        let sizes =
            Sparse::new(Csr::new(stored.pattern.clone(), magnitudes), Element::F64).transposed_if(is_transposed);
        let mut form = LowRank {
            base: base.converted(Element::F64)?,
            sizes,
            term,
            element,
            parts: None,
            small: None,
            whole: OnceLock::new(),
        };
        (form.parts, form.small) = form.factor_parts(context).ok().unzip();
        context.check_cancelled()?;
        if form.parts.is_some() && !form.is_plainly_regular(context)? {
            form.parts = None;
        }
        Ok(form)
    }

    fn factor_parts(&self, context: &Context) -> Result<([Factors; 2], Dense)> {
        let ([u, v], base) = (self.term.sides(Form::Plain), factor(context, self.base.clone().into())?);
        let half = |matrix: &Dense, part| base.substitute(context, matrix.clone().into(), part);
        let left = half(&v.matrix, Solving::FirstHalf)?;
        let right = if self.term.has_equal_sides() { left.clone() } else { half(&u.matrix, Solving::FirstHalf)? };
        let inner = product::product(context, &left.transposed(), &half(&right, Solving::SecondHalf)?, 1.0)?;
        let mut small = self.term.weighted(context, inner, Form::Plain)?;
        small.view_mut::<f64>().diag_mut().map_inplace(|entry| *entry += 1.0);
        Ok(([base, factor(context, small.clone().into())?], small))
    }

    /// A bound on each diagonal entry of the thin term, over that of S.
    fn shares(&self) -> impl Iterator<Item = f64> {
        let [left, right] = self.term.sides(Form::Plain);
        (0..left.norms.len()).map(|row| left.norms[row] * right.norms[row] / self.base.get(row, row).abs())
    }

    fn is_definite(&self) -> bool {
        self.term.is_semidefinite() && self.parts.as_ref().is_some_and(|[base, _]| base.has_root())
    }

    /// Whether the condition is so far from singular that the matrix's own factors need not decide.
    fn is_plainly_regular(&self, context: &Context) -> Result<bool> {
        let ([left, right], size) = (self.term.sides(Form::Plain), self.base.size().0);
        if self.is_definite() {
            return Ok(self.shares().sum::<f64>() < 1e-2 / f64::EPSILON);
        }
        let limit = 1e-2 / epsilon(self.element);
        let mut side =
            times(context, &self.sizes, &Dense::from_view(Array2::<f64>::ones((size, 1)).view())?, Form::Plain)?;
        let (reach, signs) = (right.norms.dot(&right.norms).sqrt(), probe(size));
        let rows = Zip::from(side.as_mut_slice::<f64>()).and(&left.norms).and(signs.column(0));
        rows.for_each(|entry, norm, sign| *entry = (*entry + reach * norm) * sign);
        let is_small = |solution: Dense| solution.as_slice::<f64>().iter().all(|entry| entry.abs() < limit / 64.0);
        Ok(self.refined(context, &side, Form::Plain)?.is_some_and(is_small))
    }

    /// Fails if the matrix is singular.
    pub fn check(&self, context: &Context) -> Result<()> {
        if self.parts.is_some() { Ok(()) } else { self.whole(context).map(drop) }
    }

    fn built(&self, context: &Context) -> Result<Matrix> {
        let help = "this system is singular, or too badly conditioned to be solved without building its matrix";
        let mut sum = self.term.built(context).map_err(|fault| fault.help(help))?;
        self.base.by_rows()?.entries().for_each(|(row, col, value)| sum.set(row, col, sum.get(row, col) + value));
        Ok(sum.converted(self.element)?.into())
    }

    fn whole(&self, context: &Context) -> Result<&Factors> {
        // Not inside the lock, whose holder might take on another task that waits for it.
        let made = self.whole.get().is_none().then(|| {
            self.term.is_finite().then_some(()).ok_or_else(not_finite)?;
            factor(context, self.built(context)?)
        });
        context.check_cancelled()?;
        self.whole.get_or_init(|| made.expect("it has been made, by now")).as_ref().map_err(Clone::clone)
    }

    pub fn solve(&self, context: &Context, sides: Dense, form: Form) -> Result<Dense> {
        let sides = sides.row_major()?;
        // In FLOPs for each row. A solve by the identity is four thin products, and is nearly always refined once.
        let [size, rank, count] =
            [sides.rows(), self.term.sides(form)[0].matrix.cols(), sides.cols()].map(|size| size as f64);
        let is_quicker = 24.0 * rank * count < size * (2.0 * rank + size / 1.5 + 2.0 * count);
        match is_quicker.then(|| self.refined(context, &sides, form)).transpose()?.flatten() {
            Some(solution) => Ok(solution),
            None => self.whole(context)?.solve(context, sides.into(), form),
        }
    }

    /// `None` if the residual stays large.
    fn refined(&self, context: &Context, sides: &Dense, form: Form) -> Result<Option<Dense>> {
        let Some([base, small]) = &self.parts else { return Ok(None) };
        let [left, right] = self.term.sides(form);
        let by_identity = |mut sides: Dense| {
            let plain = base.solve(context, sides.clone().into(), form)?;
            let inner = product::product(context, &right.matrix.clone().transposed(), &plain, 1.0)?;
            // Transposing the small matrix puts C on its other side.
            let weights = match form {
                Form::Plain => small.solve(context, self.term.weighted(context, inner, form)?.into(), form)?,
                Form::Transposed => self.term.weighted(context, small.solve(context, inner.into(), form)?, form)?,
            };
            product::add_product(context, &left.matrix, &weights, -1.0, &mut sides)?;
            base.solve(context, sides.into(), form)?.row_major()
        };
        let size = sides.rows() as f64;
        let accepted = if size > LONG_SUM { size } else { ACCEPTED };
        let mut solution = by_identity(sides.clone())?;
        let mut last = (solution.clone(), f64::INFINITY);
        for _ in 0..MOST_REFINEMENTS {
            let (residual, error) = self.residual(context, sides, &solution, form)?;
            if error <= SETTLED || error >= 0.75 * last.1 {
                let (best, error) = if error <= last.1 { (solution, error) } else { last };
                return Ok((error <= accepted).then_some(best));
            }
            let mut next = by_identity(residual)?;
            product::add_to(&mut next, solution.clone())?;
            last = (std::mem::replace(&mut solution, next), error);
        }
        Ok(None)
    }

    /// With its largest element, in roundings of that element's terms. Sides that hold nan or inf do not count.
    fn residual(&self, context: &Context, sides: &Dense, solution: &Dense, form: Form) -> Result<(Dense, f64)> {
        let (coefficients, left) = (self.term.coefficients(context, solution, form)?, self.term.sides(form)[0]);
        let mut residual = times(context, &self.base, solution, form)?;
        product::add_product(context, &left.matrix, &coefficients, 1.0, &mut residual)?;
        Zip::from(residual.view_mut::<f64>()).and(sides.view::<f64>()).for_each(|made, side| *made = side - *made);

        let mut magnitudes = solution.copied()?;
        magnitudes.view_mut::<f64>().mapv_inplace(f64::abs);
        let near = times(context, &self.sizes, &magnitudes, form)?;
        let error_of = |col: usize| {
            let [x, coefficients, near, sides, residual] = [solution, &coefficients, &near, sides, &residual]
                .map(|matrix| matrix.view::<f64>().index_axis_move(Axis(1), col));
            let spread = self.term.spread(x, coefficients, form);
            let share = |row: usize| {
                let terms = sides[row].abs() + near[row] + left.norms[row] * spread + f64::MIN_POSITIVE;
                if terms.is_finite() && residual[row].is_finite() { residual[row].abs() / terms } else { f64::INFINITY }
            };
            Ok(if sides.iter().all(|side| side.is_finite()) {
                (0..x.len()).map(share).fold(0.0, f64::max)
            } else {
                0.0
            })
        };
        let errors = parallel::map((0..sides.cols()).collect(), error_of)?;
        Ok((residual, errors.into_iter().fold(0.0, f64::max) / f64::EPSILON))
    }

    /// Whether rounding in the small matrix moves its determinant no more than rounding in the whole would.
    fn is_steady(&self, context: &Context, factors: &Factors) -> Result<bool> {
        let (small, inverse) = (self.small.as_ref().expect("it has been factored"), factors.inverse(context)?);
        let sensitivity =
            Zip::from(small.view::<f64>()).and(inverse.view::<f64>().t()).fold(0.0, |sum, a, b| sum + (a * b).abs());
        Ok(sensitivity <= self.base.size().0 as f64 + self.shares().sum::<f64>() / ACCEPTED)
    }

    pub fn determinant(&self, context: &Context) -> Result<Determinant> {
        let size = self.base.size().0;
        let diagonal = || (0..size).map(|row| self.base.get(row, row).abs());
        let is_even = diagonal().fold(0.0, f64::max) <= WIDEST_SPAN * diagonal().fold(f64::INFINITY, f64::min);
        match &self.parts {
            Some([base, small])
                if self.base.nnz() == size
                    && (is_even || self.shares().all(|share| share <= WIDEST_SPAN))
                    && (self.is_definite() || self.is_steady(context, small)?) =>
            {
                let of_base =
                    base.known_determinant().map_or_else(|| determinant(context, &self.base.clone().into()), Ok)?;
                Ok(of_base.joined(small.determinant(context)?, 1))
            }
            _ => determinant(context, &self.built(context)?),
        }
    }
}

fn times(context: &Context, matrix: &Sparse, x: &Dense, form: Form) -> Result<Dense> {
    let matrix = matrix.clone().transposed_if(form == Form::Transposed);
    sparse::product(context, &matrix.into(), &x.clone().into())?.into_own_f64()
}
