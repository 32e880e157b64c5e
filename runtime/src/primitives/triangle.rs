//! `tril` and `triu`.

use marlin_compiler::facts::Facts;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Numbers, Primitive};
use marlin_compiler::structure::Structure;

use super::{Call, Entry};
use crate::base::Result;
use crate::kernels::form::{Side, triangle};
use crate::matrix::Matrix;
use crate::value::Value;

const TRIANGLE: Primitive = Primitive {
    operands: &[Kind::Matrix, Kind::Int],
    shape: |operands| Ok(operands.matrix(0).into()),
    on_blocks: BlockForm::EachTile,
    derivative: Derivative::Rules(&[0]),
    numbers: Numbers::MovedOrZero,
    ..Primitive::PLAIN
};

pub static TRIL: Entry = Entry::new(
    Primitive {
        name: "tril",
        structure: |args| if diagonal(args).is_some_and(|k| k <= 0) { &[Structure::LOWER] } else { &[] },
        ..TRIANGLE
    },
    |call| run(call, Side::Lower),
);
pub static TRIU: Entry = Entry::new(
    Primitive {
        name: "triu",
        structure: |args| if diagonal(args).is_some_and(|k| k >= 0) { &[Structure::UPPER] } else { &[] },
        ..TRIANGLE
    },
    |call| run(call, Side::Upper),
);

fn diagonal(args: &[&Facts]) -> Option<i64> {
    args[1].constant()?.int()
}

fn run(mut call: Call, side: Side) -> Result<Value> {
    let (matrix, diagonal): (Matrix, i64) = call.take();
    let [top, left] = call.window(matrix.shape().size()).corner().map(|position| position as i64);
    Ok(triangle(matrix, side, diagonal.saturating_add(top - left))?.into())
}
