//! `row_top`, `row_pick`, and `row_put`, which is the derivative of that.

use marlin_compiler::facts::{Element, Facts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{Derivative, Kind, Numbers, Operands, Primitive, Strips, agree};
use marlin_compiler::units::counted;

use super::Entry;
use crate::base::Result;
use crate::kernels::row_picks;
use crate::matrix::with_real;

/// `(A, k, largest)`: the positions alone.
pub static ROW_TOP: Entry = Entry::by_strips(
    Primitive {
        name: "row_top",
        operands: &[Kind::Matrix, Kind::Int, Kind::Bool],
        shape: |operands| {
            let (a, count, _) = (operands.matrix(0), operands.size(1)?, operands.int(2));
            match count.zip(a.cols) {
                Some((count, cols)) if count > cols => {
                    Err(fault!("`k` is {count}, but the matrix has only {}", counted(cols, "column")))
                }
                _ => Ok(MatrixFacts::doubles(a.rows, count).into()),
            }
        },
        strips: Some(Strips::ROW_BY_ROW),
        derivative: Derivative::Flat,
        numbers: Numbers::Positions,
        ..Primitive::PLAIN
    },
    |strip| {
        with_real!(strip.precision(), T => row_picks::top(strip.operand::<T>(0), strip.settings[1] != 0, strip.result()));
        Ok(())
    },
);

const BY_POSITIONS: Primitive = Primitive {
    strips: Some(Strips { streamed: 2, positions: Some(1), flops: |_, made| made.cells(), ..Strips::ROW_BY_ROW }),
    derivative: Derivative::Rules(&[0]),
    ..Primitive::PLAIN
};

fn with_columns(operands: &Operands, cols: Option<usize>) -> Result<Facts> {
    let (a, columns) = (operands.matrix(0), operands.matrix(1));
    let rows = agree(a.rows, columns.rows)
        .ok_or_else(|| fault!("the matrix is {a} and `columns` is {columns}, but they need the same number of rows"))?;
    Ok(MatrixFacts::dense(rows, cols, a.element.map(Element::numeric)).into())
}

/// `(A, columns)`
pub static ROW_PICK: Entry = Entry::by_strips(
    Primitive {
        name: "row_pick",
        operands: &[Kind::Matrix, Kind::Matrix],
        shape: |operands| with_columns(operands, operands.matrix(1).cols),
        numbers: Numbers::Moved,
        ..BY_POSITIONS
    },
    |strip| with_real!(strip.precision(), T => row_picks::pick::<T>(strip.operand(0), strip.operand(1), strip.result())),
);

/// `(values, columns, cols)`
pub static ROW_PUT: Entry = Entry::by_strips(
    Primitive {
        name: "row_put",
        operands: &[Kind::Matrix, Kind::Matrix, Kind::Int],
        shape: |operands| operands.size(2).and_then(|cols| with_columns(operands, cols)),
        ..BY_POSITIONS
    },
    |strip| with_real!(strip.precision(), T => row_picks::put::<T>(strip.operand(0), strip.operand(1), strip.result())),
);
