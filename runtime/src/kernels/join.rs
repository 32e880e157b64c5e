//! Putting matrices and scalars together.

use marlin_compiler::facts::Element;

use crate::Result;
use crate::matrix::{Dense, Matrix};
use crate::sparse::Entries;
use crate::value::Value;

fn as_matrix(item: &Value) -> Option<&Matrix> {
    if let Value::Matrix(matrix) = item { Some(matrix) } else { None }
}

/// The items come row by row, and their sizes fit together. `all_truth` says that the scalars are Bools.
pub fn join(row_lengths: &[usize], all_truth: bool, items: &[Value]) -> Result<Matrix> {
    let matrices = || items.iter().filter_map(as_matrix);
    let widest = matrices().map(Matrix::element).max().unwrap_or(Element::Mask);
    let element = if all_truth { widest } else { widest.numeric() };

    let (mut corners, mut rest, mut rows, mut cols) = (Vec::with_capacity(items.len()), items, 0, 0);
    let size = |item: &Value| as_matrix(item).map_or((1, 1), Matrix::size);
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
                Value::Matrix(_) => {
                    item.sparse()
                        .by_rows()?
                        .entries()
                        .try_for_each(|(row, col, value)| entries.push(top + row, left + col, value))?;
                }
                scalar => entries.push(top, left, scalar.float())?,
            }
        }
        return Ok(entries.into_sparse(rows, cols, element)?.into());
    }
    let mut result = Dense::scratch(rows, cols, element)?;
    for (item, &corner) in items.iter().zip(&corners) {
        match item {
            Value::Matrix(matrix) => result.copy_into_window(corner, &matrix.to_dense()?),
            scalar => result.set(corner.0, corner.1, scalar.float()),
        }
    }
    Ok(result.into())
}
