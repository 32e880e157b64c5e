//! A square matrix, factored in the way that its structure allows, for solves, its inverse and its determinant.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use marlin_compiler::ops::Solving;

use super::low_rank::LowRank;
use super::plain_factors::PlainFactors;
use super::scaled_factors::{self, ScaledFactors};
use super::thin_term::ThinTerm;
use super::{Determinant, determinant};
use crate::base::{Context, Result};
use crate::kernels::{kronecker, product};
use crate::matrix::{Dense, Matrix, Sparse};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    Transposed,
}

#[derive(Debug)]
pub struct Factors {
    shape: Shape,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Plain(PlainFactors),
    Scaled(ScaledFactors),
    LowRank(Box<LowRank>),
    /// The outer factor and the inner one, each with its matrix.
    Kronecker(Box<[(Factors, Matrix); 2]>),
    /// What has no inverse still has a determinant.
    Refused(Fault, Determinant),
}

pub fn singular() -> Fault {
    fault!("the matrix is singular to working precision")
        .help("`lstsq` gives the least-norm answer; or add a small multiple of `eye(n)`")
}

/// A matrix that nothing else holds may be overwritten.
pub fn factor(context: &Context, mut matrix: Matrix) -> Result<Factors> {
    Ok(Factors { shape: matrix.shape(), kind: kind_of(context, &mut matrix, false)? })
}

fn kind_of(context: &Context, matrix: &mut Matrix, is_symmetric: bool) -> Result<Kind> {
    Ok(match PlainFactors::of(context, matrix, is_symmetric)? {
        Some(plain) => Kind::Plain(plain),
        None => Kind::Scaled(scaled_factors::factor(context, matrix)?),
    })
}

/// These three leave it to [`Factors::check`] to refuse a singular matrix.
impl Factors {
    pub fn of_whole(context: &Context, mut matrix: Matrix, is_symmetric: bool) -> Result<Factors> {
        let shape = matrix.shape();
        let kind = kind_of(context, &mut matrix, is_symmetric).or_else(|fault| {
            context.check_cancelled()?;
            determinant(context, &matrix).map(|determinant| Kind::Refused(fault, determinant))
        })?;
        Ok(Factors { shape, kind })
    }

    /// Of `base + scale * sides[0] * core * sides[1].t`.
    pub fn of_low_rank(
        context: &Context,
        base: Sparse,
        sides: [Dense; 2],
        scale: f64,
        core: Option<Dense>,
    ) -> Result<Factors> {
        let element = sides.iter().chain(&core).map(Dense::element).fold(base.element(), Element::max).numeric();
        let shape = dense_square(sides[0].rows(), element);
        Ok(Factors {
            shape,
            kind: Kind::LowRank(LowRank::of(context, base, ThinTerm::new(sides, scale, core)?, element)?.into()),
        })
    }

    pub fn of_kronecker(context: &Context, outer: Matrix, inner: Matrix) -> Result<Factors> {
        let shape = dense_square(outer.rows() * inner.rows(), outer.element().max(inner.element()).numeric());
        let parts = [
            (Factors::of_whole(context, outer.clone(), false)?, outer),
            (Factors::of_whole(context, inner.clone(), false)?, inner),
        ];
        Ok(Factors { shape, kind: Kind::Kronecker(parts.into()) })
    }
}

fn dense_square(size: usize, element: Element) -> Shape {
    Shape { rows: size, cols: size, element, sparse: false, density: 1.0 }
}

impl Factors {
    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn check(&self, context: &Context) -> Result<()> {
        match &self.kind {
            Kind::Plain(_) | Kind::Scaled(_) => Ok(()),
            Kind::LowRank(form) => form.check(context),
            Kind::Kronecker(parts) => parts.iter().try_for_each(|(factors, _)| factors.check(context)),
            Kind::Refused(fault, _) => Err(fault.clone()),
        }
    }

    /// The solution lies row by row, unless the sides lie column by column.
    pub(crate) fn solve(&self, context: &Context, sides: Matrix, form: Form) -> Result<Dense> {
        self.in_f64(sides, |sides| match &self.kind {
            Kind::Plain(factors) => factors.solve(context, sides, form),
            Kind::Scaled(factors) => factors.solve(context, sides, form),
            _ if sides.cells() == 0 => Ok(sides),
            Kind::LowRank(matrix) => matrix.solve(context, sides, form),
            Kind::Kronecker(parts) => {
                let sizes = [0, 1].map(|which| parts[which].1.rows());
                kronecker::apply(sides, sizes, true, |which, sides| parts[which].0.solve(context, sides.into(), form))
            }
            Kind::Refused(fault, _) => Err(fault.clone()),
        })
    }

    fn in_f64(&self, sides: Matrix, solve: impl FnOnce(Dense) -> Result<Dense>) -> Result<Dense> {
        let (element, sides) = (self.shape.element.max(sides.element()).numeric(), sides.into_dense()?);
        let is_by_columns = !sides.is_row_major() && sides.strides()[0] == 1;
        let solution = solve(sides.converted(Element::F64)?)?.converted(element)?;
        if is_by_columns { Ok(solution) } else { solution.row_major() }
    }

    /// Whether the matrix is known to be symmetric and positive definite.
    pub fn has_root(&self) -> bool {
        matches!(&self.kind, Kind::Plain(factors) if factors.has_root())
    }

    pub(crate) fn substitute(&self, context: &Context, sides: Matrix, part: Solving) -> Result<Dense> {
        match (&self.kind, part) {
            (_, Solving::Whole) => self.solve(context, sides, Form::Plain),
            (_, Solving::Transposed) => self.solve(context, sides, Form::Transposed),
            (Kind::Plain(factors), Solving::FirstHalf) if self.has_root() => {
                self.in_f64(sides, |sides| factors.solve_with_root(context, sides))
            }
            (_, Solving::SecondHalf) if !self.has_root() => self.solve(context, sides, Form::Plain),
            _ => {
                let element = self.shape.element.max(sides.element()).numeric();
                sides.into_dense()?.converted(element)
            }
        }
    }

    pub(crate) fn inverse(&self, context: &Context) -> Result<Dense> {
        let mut identity = Dense::zeros(self.shape.rows, self.shape.rows, Element::F64)?;
        identity.view_mut::<f64>().diag_mut().fill(1.0);
        let inverse = match &self.kind {
            Kind::Plain(factors @ PlainFactors::Cholesky(_)) => {
                let root = factors.solve_with_root(context, identity)?;
                product::product(context, &root.clone().transposed(), &root, 1.0)?
            }
            Kind::Scaled(factors) => factors.solve(context, identity.transposed(), Form::Plain)?,
            _ => self.solve(context, identity.into(), Form::Plain)?,
        };
        inverse.converted(self.shape.element.numeric())?.row_major()
    }

    /// Where it can be read off.
    pub(super) fn known_determinant(&self) -> Option<Determinant> {
        match &self.kind {
            Kind::Plain(factors) => Some(factors.determinant()),
            Kind::Scaled(factors) => factors.determinant(),
            Kind::Refused(_, determinant) => Some(*determinant),
            Kind::LowRank(_) | Kind::Kronecker(_) => None,
        }
    }

    /// Not for the factors of a sparse matrix.
    pub fn determinant(&self, context: &Context) -> Result<Determinant> {
        match &self.kind {
            Kind::LowRank(form) => form.determinant(context),
            Kind::Kronecker(parts) => (0..2).try_fold(Determinant::of(1.0), |whole, which| {
                let (factors, matrix) = &parts[which];
                let own = factors.known_determinant().map_or_else(|| determinant(context, matrix), Ok)?;
                Ok(whole.joined(own, parts[1 - which].1.rows()))
            }),
            _ => Ok(self.known_determinant().expect("dense factors have their pivots")),
        }
    }
}
