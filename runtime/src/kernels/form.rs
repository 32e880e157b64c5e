//! Operators that rearrange elements.

use crate::base::{Result, parallel};
use crate::matrix::{Dense, Matrix, Real, Slots, Sparse, with_real};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Lower,
    Upper,
}

pub fn diagonal(matrix: &Matrix) -> Result<Dense> {
    let mut result = Dense::scratch(matrix.rows().min(matrix.cols()), 1, matrix.element())?;
    with_real!(result.precision(), T => {
        parallel::for_each_piece(result.as_mut_slice::<T>(), parallel::rows_per_task(8), |start, piece| {
            (start..).zip(piece).for_each(|(position, slot)| *slot = T::of(matrix.get(position, position)));
        });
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
            let csr = sparse.by_rows()?;
            let kept = |row: usize| {
                let ((columns, values), kept) = (csr.row(row), kept_in(row));
                let [first, end] = [kept.start, kept.end].map(|edge| columns.count_below(edge));
                (columns.within(first..end), values.within(first..end))
            };
            let part = Slots::of(&[&csr.pattern])?
                .for_values_of(csr)
                .filled(|row| kept(row).0.len(), |row, mut room| room.put(0, kept(row), |col| col))?;
            Ok(Sparse::new(part, sparse.element()).into())
        }
        Matrix::Dense(dense) => {
            let source = dense.row_major()?;
            let (mut result, source) = match source.is_sole_owner() {
                true => (source, None),
                false => (Dense::scratch(rows, cols, source.element())?, Some(source)),
            };
            with_real!(result.precision(), T => {
                parallel::for_each_piece(result.as_mut_slice::<T>(), 8 * parallel::rows_per_task(cols) * cols, |start, piece| {
                    for (row, elements) in (start / cols..).zip(piece.chunks_exact_mut(cols)) {
                        let kept = kept_in(row);
                        elements[..kept.start].fill(T::ZERO);
                        elements[kept.end..].fill(T::ZERO);
                        if let Some(source) = &source {
                            elements[kept.clone()].copy_from_slice(&source.as_slice()[row * cols..][kept]);
                        }
                    }
                });
            });
            Ok(result.into())
        }
    }
}
