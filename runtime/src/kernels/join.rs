//! Putting matrices and scalars together.

use marlin_compiler::facts::Element;
use smallvec::SmallVec;

use crate::base::Result;
use crate::kernels::sparse::Entries;
use crate::matrix::{Dense, Matrix, Operand};

/// The items come row by row, and their sizes fit together. `all_truth` says that the scalars are Bools.
pub fn join<'a>(
    row_lengths: &[usize],
    all_truth: bool,
    items: impl IntoIterator<Item = impl Into<Operand<'a>>>,
) -> Result<Matrix> {
    join_all(row_lengths, all_truth, &items.into_iter().map(Into::into).collect::<SmallVec<[_; 8]>>())
}

fn join_all(row_lengths: &[usize], all_truth: bool, items: &[Operand]) -> Result<Matrix> {
    let matrices = || items.iter().filter_map(|item| item.matrix());
    let widest = matrices().map(Matrix::element).max().unwrap_or(Element::Mask);
    let element = if all_truth { widest } else { widest.numeric() };

    let (mut corners, mut rest, mut rows, mut cols) = (Vec::with_capacity(items.len()), items, 0, 0);
    let size = |item: &Operand| item.matrix().map_or((1, 1), Matrix::size);
    for row in row_lengths.iter().filter_map(|&length| rest.split_off(..length)) {
        cols = 0;
        for item in row {
            corners.push((rows, cols));
            cols += size(item).1;
        }
        rows += size(&row[0]).0;
    }

    if matrices().next().is_some() && matrices().all(Matrix::is_sparse) {
        let mut entries = Entries::default();
        for (item, &(top, left)) in items.iter().zip(&corners) {
            match item {
                Operand::Matrix(matrix) => {
                    matrix
                        .to_sparse()?
                        .by_rows()?
                        .entries()
                        .try_for_each(|(row, col, value)| entries.push(top + row, left + col, value))?;
                }
                &Operand::Number(number) => entries.push(top, left, number)?,
            }
        }
        return Ok(entries.into_sparse(rows, cols, element)?.into());
    }
    let mut result = Dense::scratch(rows, cols, element)?;
    for (item, &corner) in items.iter().zip(&corners) {
        match item {
            Operand::Matrix(matrix) => result.copy_into_window(corner, &matrix.to_dense()?),
            &Operand::Number(number) => result.set(corner.0, corner.1, number),
        }
    }
    Ok(result.into())
}
