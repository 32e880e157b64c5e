//! Subtracts a number from each element of some columns, which fills them.

use crate::base::Result;
use crate::matrix::{CsrBuilder, Dense, Sparse};

pub fn centre(matrix: Sparse, offsets: &Dense) -> Result<Sparse> {
    let (rows, cols) = matrix.size();
    let moved: Vec<(usize, f64)> =
        (0..cols).map(|col| (col, offsets.get(0, col))).filter(|moved| moved.1 != 0.0).collect();
    if moved.is_empty() {
        return Ok(matrix);
    }
    let (csr, mut builder) = (matrix.by_rows()?, CsrBuilder::new(rows, cols, matrix.nnz() + rows * moved.len() / 2)?);
    for row in 0..rows {
        let mut own = csr.pairs_of(row).peekable();
        for &(col, offset) in &moved {
            while let Some((earlier, value)) = own.next_if(|entry| entry.0 < col) {
                builder.push(row, earlier, value)?;
            }
            builder.push(row, col, own.next_if(|entry| entry.0 == col).map_or(0.0, |entry| entry.1) - offset)?;
        }
        own.try_for_each(|(later, value)| builder.push(row, later, value))?;
    }
    Sparse::rounded(builder.finish()?, matrix.element())
}
