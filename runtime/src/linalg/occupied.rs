//! The part of a sparse matrix that is left without its empty rows and columns. The iterative methods keep
//! vectors as long as the matrix's sides, so this is what makes their cost follow the non-zeros.

use marlin_compiler::ops::{Index, Selection, Update};

use crate::Result;
use crate::kernels::assign::assign;
use crate::kernels::order::unique;
use crate::kernels::select::{Sharing, select};
use crate::matrix::{Dense, Matrix};
use crate::sparse;
use crate::value::Value;

pub struct Occupied {
    pub matrix: Matrix,
    /// The rows and columns of the whole that it consists of.
    pub rows: Value,
    pub cols: Value,
}

const ROWS: Selection = Selection::Grid(Index::Listed, Index::All);

impl Occupied {
    /// `None` unless a good part of the matrix is empty.
    pub fn of(matrix: &Matrix) -> Result<Option<Occupied>> {
        let Matrix::Sparse(sparse) = matrix else { return Ok(None) };
        let [rows, cols, _] = sparse::entries(sparse)?;
        let [rows, cols] = [unique(&rows.into())?, unique(&cols.into())?];
        if rows.rows() as f64 * cols.rows() as f64 > 0.8 * matrix.shape().cells() {
            return Ok(None);
        }
        let indices = [rows, cols].map(|positions| Value::from(Matrix::from(positions)));
        let matrix = select(matrix, Selection::Grid(Index::Listed, Index::Listed), &indices, Sharing::LargePartsOnly)?;
        let [rows, cols] = indices;
        Ok(Some(Occupied { matrix, rows, cols }))
    }
}

pub fn take_rows(matrix: &Matrix, positions: &Value) -> Result<Matrix> {
    select(matrix, ROWS, std::slice::from_ref(positions), Sharing::LargePartsOnly)
}

/// A matrix of `height` rows that is zero but for the given ones.
pub fn spread_rows(rows: Dense, positions: &Value, height: usize) -> Result<Dense> {
    let zeros = Dense::zeros(height, rows.cols(), rows.element())?.into();
    assign(zeros, ROWS, Update::Replace, Matrix::from(rows).into(), std::slice::from_ref(positions))?.into_dense()
}
