//! Operators that rearrange elements.

use marlin_compiler::ops::Side;

use crate::Result;
use crate::matrix::{Csr, CsrBuilder, Dense, Matrix, Real, Sparse, with_real};

pub fn reshape(matrix: Matrix, rows: usize, cols: usize) -> Result<Matrix> {
    let sparse = match matrix {
        Matrix::Dense(dense) => return Ok(dense.reshaped(rows, cols)?.into()),
        Matrix::Sparse(sparse) => sparse,
    };
    let moved = sparse.by_rows()?.entries().map(|(row, col, value)| {
        let position = row as u128 * sparse.size().1 as u128 + col as u128;
        ((position / cols as u128) as usize, (position % cols as u128) as usize, value)
    });
    Ok(Sparse::new(Csr::from_sorted(rows, cols, sparse.nnz(), moved)?, sparse.element()).into())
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

pub fn kron(a: &Matrix, b: &Matrix) -> Result<Matrix> {
    let (rows, cols, element) = (a.rows() * b.rows(), a.cols() * b.cols(), a.element().max(b.element()).numeric());
    if let (Matrix::Sparse(a), Matrix::Sparse(b)) = (a, b) {
        let (mut builder, (height, width)) = (CsrBuilder::new(rows, cols, a.nnz().saturating_mul(b.nnz()))?, b.size());
        for (i, outer_cols, outer_values) in a.by_rows()?.stored_rows().filter(|row| !row.1.is_empty()) {
            for (k, inner_cols, inner_values) in b.by_rows()?.stored_rows() {
                for (j, outer) in outer_cols.iter().zip(outer_values) {
                    let mut inner = inner_cols.iter().zip(inner_values);
                    inner.try_for_each(|(l, inner)| builder.push(i * height + k, j * width + l, outer * inner))?;
                }
            }
        }
        return Ok(Sparse::rounded(builder.finish()?, element)?.into());
    }
    let mut result = Dense::scratch(rows, cols, element)?;
    let (outer, inner) = (a.to_f64()?, b.to_f64()?);
    let times = |x: f64, y: f64| if a.is_sparse() && x == 0.0 || b.is_sparse() && y == 0.0 { 0.0 } else { x * y };
    with_real!(result.precision(), T => {
        for (position, piece) in result.as_mut_slice::<T>().chunks_exact_mut(b.cols().max(1)).enumerate() {
            let (row, j) = (position / a.cols(), position % a.cols());
            let (factor, source) = (outer.get(row / b.rows(), j), &inner.as_slice::<f64>()[row % b.rows() * b.cols()..]);
            piece.iter_mut().zip(source).for_each(|(slot, &value)| *slot = T::of(times(factor, value)));
        }
    });
    Ok(result.into())
}
