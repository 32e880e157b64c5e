//! The part of a sparse matrix that is left without its empty rows and columns. The iterative methods keep
//! vectors as long as the matrix's sides, so this is what makes their cost follow the non-zeros.

use marlin_compiler::ops::Update;

use crate::base::Result;
use crate::kernels::assign::assign;
use crate::kernels::order::unique;
use crate::kernels::positions::Positions;
use crate::kernels::select::{Sharing, select};
use crate::kernels::sparse;
use crate::matrix::{Dense, Matrix};

pub struct Occupied {
    pub matrix: Matrix,
    /// The rows and columns of the whole that it consists of.
    pub rows: Matrix,
    pub cols: Matrix,
}

impl Occupied {
    /// `None` unless a good part of the matrix is empty.
    pub fn of(matrix: &Matrix) -> Result<Option<Occupied>> {
        let Matrix::Sparse(sparse) = matrix else { return Ok(None) };
        let [rows, cols, _] = sparse::entries(sparse)?;
        let [rows, cols]: [Matrix; 2] = [unique(&rows.into())?.into(), unique(&cols.into())?.into()];
        if rows.rows() as f64 * cols.rows() as f64 > 0.8 * matrix.shape().cells() {
            return Ok(None);
        }
        let positions =
            [Positions::of_vector(&rows, matrix.rows(), "row")?, Positions::of_vector(&cols, matrix.cols(), "column")?];
        Ok(Some(Occupied { matrix: select(matrix, positions, Sharing::LargePartsOnly)?, rows, cols }))
    }
}

fn whole_rows(rows: &Matrix, (height, width): (usize, usize)) -> Result<[Positions; 2]> {
    Ok([Positions::of_vector(rows, height, "row")?, Positions::Range(0..width)])
}

pub fn take_rows(matrix: &Matrix, rows: &Matrix) -> Result<Matrix> {
    select(matrix, whole_rows(rows, matrix.size())?, Sharing::LargePartsOnly)
}

/// A matrix of `height` rows that is zero but for the given ones.
pub fn spread_rows(given: Dense, rows: &Matrix, height: usize) -> Result<Dense> {
    let zeros = Matrix::from(Dense::zeros(height, given.cols(), given.element())?);
    let positions = whole_rows(rows, zeros.size())?;
    assign(zeros, positions, Update::Replace, given.into())?.into_dense()
}
