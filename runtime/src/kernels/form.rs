//! Operators that rearrange elements.

use crate::base::Result;
use crate::matrix::{Csr, Dense, Matrix, Real, Sparse, with_real};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Lower,
    Upper,
}

pub fn diagonal(matrix: &Matrix) -> Result<Dense> {
    let mut result = Dense::scratch(matrix.rows().min(matrix.cols()), 1, matrix.element())?;
    with_real!(result.precision(), T => {
        result.as_mut_slice::<T>().iter_mut().enumerate().for_each(|(position, slot)| *slot = T::of(matrix.get(position, position)));
    });
    Ok(result)
}

pub fn triangle(matrix: Matrix, side: Side, offset: i64) -> Result<Matrix> {
    let (rows, cols) = matrix.size();
    let kept_in = |row: usize| {
        let edge = |extra: i128| (row as i128 + i128::from(offset) + extra).clamp(0, cols as i128) as usize;
        if side == Side::Lower { 0..edge(1) } else { edge(0)..cols }
    };
    match matrix {
        Matrix::Sparse(sparse) => {
            let kept = sparse.by_rows()?.entries().filter(|(row, col, _)| kept_in(*row).contains(col));
            Ok(Sparse::new(Csr::from_sorted(rows, cols, sparse.nnz(), kept)?, sparse.element()).into())
        }
        Matrix::Dense(dense) => {
            let mut result = dense.row_major()?;
            result.make_own()?;
            with_real!(result.precision(), T => {
                for (row, elements) in result.as_mut_slice::<T>().chunks_exact_mut(cols.max(1)).enumerate() {
                    elements[..kept_in(row).start].fill(T::ZERO);
                    elements[kept_in(row).end..].fill(T::ZERO);
                }
            });
            Ok(result.into())
        }
    }
}
