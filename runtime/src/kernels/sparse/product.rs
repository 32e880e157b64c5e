//! Chooses the kernel for a product with a sparse operand. The choice changes nothing but rounding.

use marlin_compiler::facts::Element;

use super::{times_dense, times_sparse};
use crate::base::{Context, Result};
use crate::kernels::join::join;
use crate::kernels::{product as dense, structure};
use crate::matrix::{Csr, Dense, Matrix, Operand, Row, Slots, Sparse, with_real, with_view};
use crate::memory::{self, Array};

/// Measured nanoseconds on one core, for one multiply-add by each kernel.
const DENSE_NS: f64 = 0.021;
const SPARSE_DENSE_NS: f64 = 0.07;
const SPARSE_SPARSE_NS: f64 = 1.8;
/// To write an element of a dense copy, or to go through one for the non-zeros.
const CONVERSION_NS: f64 = 1.0;

pub fn product(context: &Context, a: &Matrix, b: &Matrix) -> Result<Matrix> {
    let element = a.element().max(b.element()).numeric();
    Ok(match (a, b) {
        (Matrix::Sparse(a), Matrix::Sparse(b)) => both_sparse(context, a, b, element)?.into(),
        (Matrix::Sparse(a), b) => with_dense(context, a, b.to_dense()?, element)?.into(),
        (a, b) => {
            with_dense(context, &b.to_sparse()?.transposed(), a.to_dense()?.transposed(), element)?.transposed().into()
        }
    })
}

/// For a dense operand in strips of rows, of one element.
pub fn product_with_strips(context: &Context, a: &Sparse, strips: &[Dense]) -> Result<Matrix> {
    let [as_sparse, as_dense] = times_with_dense(a, strips[0].cols() as f64);
    if as_sparse <= as_dense
        && a.element().max(strips[0].element()).numeric() == strips[0].element()
        && let Some(result) = times_dense::product_with_strips(context, a, strips)?
    {
        return Ok(result.into());
    }
    let strips: Vec<Matrix> = strips.iter().cloned().map(Matrix::from).collect();
    product(context, &a.clone().into(), &join(&vec![1; strips.len()], true, strips.iter().map(Operand::Matrix))?)
}

fn cells(sparse: &Sparse) -> f64 {
    sparse.size().0 as f64 * sparse.size().1 as f64
}

/// Whether dense copies with this many elements in all can be afforded.
fn has_room(elements: f64) -> bool {
    memory::ensure_room(16.0 * elements, String::new).is_ok()
}

pub(super) fn is_finite(sparse: &Sparse) -> bool {
    sparse.as_stored().0.values.all().iter().all(f64::is_finite)
}

fn densified(sparse: &Sparse, element: Element) -> Result<Dense> {
    let flipped = sparse.as_stored().1;
    let stored = sparse.clone().transposed_if(flipped).converted(element)?.to_dense()?;
    Ok(if flipped { stored.transposed() } else { stored })
}

/// The time of sparse × dense as it stands, and with the sparse operand made dense.
fn times_with_dense(a: &Sparse, width: f64) -> [f64; 2] {
    [a.nnz() as f64 * (1.0 + width * SPARSE_DENSE_NS), cells(a) * (CONVERSION_NS + width * DENSE_NS)]
}

fn with_dense(context: &Context, a: &Sparse, b: Dense, element: Element) -> Result<Dense> {
    let b = b.converted(element)?;
    let [as_sparse, as_dense] = times_with_dense(a, b.cols() as f64);
    // A dense kernel would multiply the sparse zeros too, which shows only against inf and nan.
    let all_finite = || with_real!(b.precision(), T => structure::is_finite(b.view::<T>()));
    if as_dense < as_sparse && has_room(cells(a)) && all_finite() {
        return dense::product(context, &densified(a, element)?, &b, 1.0);
    }
    times_dense::product(context, a, b)
}

/// The product, if one operand has entries all along its diagonal and no others.
fn scaled_by_diagonal(left: &Csr, right: &Csr) -> Result<Option<Csr>> {
    let is_diagonal = |Csr { pattern, values }: &Csr| {
        [pattern.cols, pattern.slots(), values.all().len()] == [pattern.rows; 3]
            && pattern
                .columns
                .all()
                .iter()
                .zip(pattern.starts.iter())
                .enumerate()
                .all(|(row, (col, &start))| col == row && start == row)
    };
    if is_diagonal(right) {
        let values = Array::from_fn(left.nnz(), |entry| {
            left.values.all().at(entry) * right.values.all().at(left.pattern.columns.all().at(entry))
        })?;
        return Csr::with_values(left.pattern.clone(), values).map(Some);
    }
    let scaled = |row: usize, mut room: Row| {
        room.put_nonzeros(right.pairs_of(row).map(|(col, value)| (col, left.values.all().at(row) * value)))
    };
    is_diagonal(left).then(|| Slots::of(&[&right.pattern])?.filled(|row| right.row(row).0.len(), scaled)).transpose()
}

fn both_sparse(context: &Context, a: &Sparse, b: &Sparse, element: Element) -> Result<Sparse> {
    let (left, right) = (a.by_rows()?, b.by_rows()?);
    if let Some(scaled) = scaled_by_diagonal(left, right)? {
        return Sparse::rounded(scaled, element);
    }
    let multiplications: f64 =
        left.pattern.columns.all().iter().map(|inner| right.pattern.entries_of(inner).len() as f64).sum();
    let (width, result_cells) = (b.size().1 as f64, a.size().0 as f64 * b.size().1 as f64);
    let [half_dense, all_dense] = times_with_dense(a, width);
    let filled_in = half_dense.min(all_dense) + (cells(b) + 2.0 * result_cells) * CONVERSION_NS;
    if filled_in < multiplications * SPARSE_SPARSE_NS && has_room(cells(b) + 2.0 * result_cells) && is_finite(a) {
        return Sparse::from_dense(with_dense(context, a, densified(b, element)?, element)?);
    }
    let product =
        with_view!(right, right => times_sparse::product(context, left, right, multiplications as usize, element))?;
    Sparse::rounded(product, element)
}
