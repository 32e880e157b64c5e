//! `reshape`: the same elements, row by row.

use marlin_compiler::facts::{Facts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{BlockForm, Conduct, Derivative, Kind, Numbers, Operands, Primitive};

use super::{Call, Entry};
use crate::base::Result;
use crate::matrix::{Csr, Matrix, Sparse};
use crate::value::Value;

pub static RESHAPE: Entry = Entry::new(
    Primitive {
        name: "reshape",
        operands: &[Kind::Matrix, Kind::Int, Kind::Int],
        shape,
        on_blocks: BlockForm::Reshapes,
        derivative: Derivative::Rules(&[0]),
        numbers: Numbers::Moved,
        conduct: &[Conduct::View],
        ..Primitive::PLAIN
    },
    run,
);

fn shape(operands: &mut Operands) -> Result<Facts> {
    let a = operands.matrix(0);
    let result = a.sized(operands.size(1)?, operands.size(2)?);
    let cells = |matrix: &MatrixFacts| Some(matrix.rows? as u128 * matrix.cols? as u128);
    match cells(&a).zip(cells(&result)) {
        Some((has, needs)) if has != needs => {
            Err(fault!("a {a} matrix has {has} elements, but {result} needs {needs}"))
        }
        _ => Ok(result.into()),
    }
}

fn run(mut call: Call) -> Result<Value> {
    let (matrix, rows, cols): (Matrix, usize, usize) = call.take();
    reshaped(matrix, rows, cols).map(Value::from)
}

pub fn reshaped(matrix: Matrix, rows: usize, cols: usize) -> Result<Matrix> {
    let sparse = match matrix {
        Matrix::Dense(dense) => return Ok(dense.reshaped(rows, cols)?.into()),
        Matrix::Sparse(sparse) => sparse,
    };
    let moved = sparse.by_rows()?.entries().map(|(row, col, value)| {
        let position = row as u128 * sparse.size().1 as u128 + col as u128;
        ((position / cols as u128) as usize, (position % cols as u128) as usize, value)
    });
    Ok(Sparse::rounded(Csr::from_sorted(rows, cols, sparse.nnz(), moved)?, sparse.element())?.into())
}
