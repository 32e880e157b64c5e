//! Taking parts of a matrix.

use ndarray::{ArrayView1, ArrayView2, s};

use super::listed_rows;
use super::positions::{self, Positions};
use crate::base::{Result, parallel};
use crate::kernels::sparse;
use crate::matrix::{Dense, Matrix, Real, with_real};

/// Which ranges stay windows on the matrix that they come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// A small window would keep the whole matrix alive, and force a copy of all of it if that then changes.
    LargePartsOnly,
    /// For a matrix that is known to stay as it is.
    AlsoContiguousParts,
}

#[inline]
pub fn element(matrix: &Matrix, first: i64, second: Option<i64>) -> Result<f64> {
    positions::of_element(matrix.size(), first, second).map(|(row, col)| matrix.get(row, col))
}

pub fn select(matrix: &Matrix, [rows, cols]: [Positions; 2], sharing: Sharing) -> Result<Matrix> {
    let dense = match matrix {
        Matrix::Dense(dense) => dense,
        Matrix::Sparse(sparse) => return Ok(sparse::select(sparse, &rows, &cols)?.into()),
    };
    if let (Positions::Range(rows), Positions::Range(cols)) = (&rows, &cols) {
        let window = dense.clone().window(rows.clone(), cols.clone());
        let is_shared = !window.is_small_window() || sharing == Sharing::AlsoContiguousParts && window.is_row_major();
        return Ok(if is_shared { window } else { window.copied()? }.into());
    }
    let mut result = Dense::scratch(rows.len(), cols.len(), dense.element())?;
    with_real!(dense.precision(), T => gather(dense.view::<T>(), &rows, &cols, result.as_mut_slice()));
    Ok(result.into())
}

fn gather<T: Real>(source: ArrayView2<T>, rows: &Positions, cols: &Positions, result: &mut [T]) {
    let width = cols.len();
    if let (Positions::Listed(rows), Positions::Range(cols), 5.., 1) = (rows, cols, width, source.strides()[1]) {
        return listed_rows::gather(source.slice(s![.., cols.clone()]), rows, result);
    }
    match (rows, cols) {
        (Positions::Listed(rows), _) if width == 1 => return gather_along(source.column(cols.at(0)), rows, result),
        (_, Positions::Listed(cols)) if rows.len() == 1 => return gather_along(source.row(rows.at(0)), cols, result),
        _ => {}
    }
    parallel::for_each_piece(result, parallel::rows_per_task(width) * width, |start, piece| {
        for (position, destination) in (start / width..).zip(piece.chunks_exact_mut(width)) {
            let row = source.row(rows.at(position));
            match cols {
                Positions::Listed(cols) => pick(row, cols, destination),
                Positions::Range(cols) => {
                    destination.iter_mut().zip(cols.clone()).for_each(|(slot, col)| *slot = row[col])
                }
            }
        }
    });
}

fn gather_along<T: Real>(line: ArrayView1<T>, positions: &[usize], result: &mut [T]) {
    parallel::for_each_piece(result, parallel::rows_per_task(2), |start, piece| pick(line, &positions[start..], piece));
}

#[inline]
fn pick<T: Real>(line: ArrayView1<T>, positions: &[usize], result: &mut [T]) {
    result.iter_mut().zip(positions).for_each(|(slot, &position)| *slot = line[position]);
}

/// A matrix of `room` rows, of which the first `count` are the rows that `row` names. The others hold any numbers.
pub fn rows_at(matrix: &Dense, room: usize, count: usize, row: impl Fn(usize) -> usize + Sync) -> Result<Dense> {
    let (source, width) = (matrix.clone().row_major()?, matrix.cols());
    let mut result = Dense::scratch(room, width, matrix.element())?;
    with_real!(matrix.precision(), T => {
        let (elements, slots) = (source.as_slice::<T>(), &mut result.as_mut_slice::<T>()[..count * width]);
        parallel::for_each_piece(slots, parallel::rows_per_task(width) * width, |start, piece| {
            let rows = (start / width..).map(&row);
            match width {
                1 => piece.iter_mut().zip(rows).for_each(|(slot, row)| *slot = elements[row]),
                _ => piece.chunks_exact_mut(width).zip(rows).for_each(|(slots, row)| slots.copy_from_slice(&elements[row * width..][..width])),
            }
        });
    });
    Ok(result)
}
