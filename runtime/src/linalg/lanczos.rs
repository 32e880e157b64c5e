//! What `svd(A, k)` and `eigh(A, k)` share: when they iterate, with how many vectors, and how their bases grow.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::layout::Window;
use ndarray::{Array2, ArrayView2};

use super::scaling::{for_each_row, largest, reciprocal_power};
use super::{Form, apply, gram, norm, not_finite, times};
use crate::base::{Context, Result};
use crate::kernels::random;
use crate::matrix::{Matrix, Sparse};
use crate::memory::{self, Reservation};

/// Each residual must fall below this share of the matrix's norm.
pub const TOLERANCE: f64 = 1e-10;
pub const MOST_RESTARTS: usize = 1000;

type Product<'a> = Box<dyn FnMut(Form, ArrayView2<f64>) -> Result<Array2<f64>> + 'a>;

/// A matrix that is known by its products, times a scale that brings its entries near 1.
pub struct Operator<'a> {
    product: Product<'a>,
    pub scale: f64,
    /// Half of the scale comes first, since the plain product may be out of range.
    before: f64,
}

impl<'a> Operator<'a> {
    /// `most` is the greatest magnitude in the matrix.
    pub fn new(most: f64, product: Product<'a>) -> Result<Self> {
        let operator = || Operator { product, scale: reciprocal_power(most), before: reciprocal_power(most.sqrt()) };
        most.is_finite().then(operator).ok_or_else(not_finite)
    }

    pub fn of(context: &'a Context, matrix: &Matrix) -> Result<Self> {
        let a = if matrix.is_sparse() { matrix.clone().converted(Element::F64)? } else { matrix.to_f64()?.into() };
        let mut most = 0.0f64;
        for_each_row(&a, |_, _, values| most = most.max(largest(values)))?;
        // Many products repay the transposing of a sparse matrix.
        let by_rows = |form: Matrix| match &form {
            Matrix::Sparse(sparse) if sparse.stored_by_rows().is_none() => {
                sparse.as_stored().0.transposed().map(|rows| Sparse::new(rows, Element::F64).into())
            }
            _ => Ok(form),
        };
        let forms = [by_rows(a.clone())?, by_rows(a.transposed())?];
        Operator::new(most, Box::new(move |form, vectors| apply(context, &forms[form as usize], vectors)))
    }

    pub fn times(&mut self, form: Form, vectors: &Array2<f64>) -> Result<Array2<f64>> {
        Ok((self.product)(form, (vectors * self.before).view())? * (self.scale / self.before))
    }
}

/// The width of a block, how many vectors a restart keeps, and how many the bases hold.
pub fn sizes(count: usize) -> (usize, usize, usize) {
    let (block, kept) = (count, (2 * count).max(count + 12));
    (block, kept, kept + block * (30 / block).max(4))
}

pub fn pays(matrix: &Shape, count: usize) -> bool {
    let (shorter, (block, _, basis)) = (matrix.rows.min(matrix.cols), sizes(count.max(1)));
    count > 0 && shorter > 2 * (basis + block) && (matrix.sparse || shorter > 8 * basis)
}

/// Counts bases of so many elements against the budget. A restart needs as much again for a moment.
pub fn room_for_bases(elements: f64, what: impl FnOnce() -> String) -> Result<Reservation> {
    memory::ensure_room(16.0 * elements, what).map(|()| Reservation::new(8 * elements as usize))
}

/// [`orthonormal_beside`], with new noise in each call.
pub fn extender(context: &Context) -> impl FnMut(ArrayView2<f64>, &Array2<f64>) -> Result<Array2<f64>> {
    let mut draws = 0..;
    move |known, new| orthonormal_beside(context, known, new, draws.next().unwrap_or(0))
}

/// Orthonormal columns that, with the known ones, span the new ones.
pub fn orthonormal_beside(
    context: &Context,
    known: ArrayView2<f64>,
    new: &Array2<f64>,
    key: i64,
) -> Result<Array2<f64>> {
    // Noise at the level of rounding supplies the directions that a block of lower rank lacks.
    let size = norm(new) / (new.len() as f64).sqrt();
    let noise =
        random::uniform(new.ncols(), &Window::whole([new.nrows(), new.ncols()]), -1.0..1.0, 1.0, key)?.into_dense()?;
    let mut block = new.clone();
    block.scaled_add(if size > 1e-100 { 1e-14 * size } else { 1.0 }, &noise.view::<f64>());
    for _ in 0..2 {
        block -= &times(context, known, times(context, known.t(), block.view()).view());
        block =
            gram::qr(context, block.view())?.map_or_else(|| algebra::qr(block.view()).0, |(q, _)| q.view().to_owned());
    }
    Ok(block)
}
