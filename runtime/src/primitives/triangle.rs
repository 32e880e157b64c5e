//! `tril` and `triu`.

use marlin_compiler::ops::{BlockForm, Derivative, Kind, Numbers, Primitive};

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

pub static TRIL: Entry = Entry::new(Primitive { name: "tril", ..TRIANGLE }, |call| run(call, Side::Lower));
pub static TRIU: Entry = Entry::new(Primitive { name: "triu", ..TRIANGLE }, |call| run(call, Side::Upper));

fn run(mut call: Call, side: Side) -> Result<Value> {
    let (matrix, diagonal): (Matrix, i64) = call.take();
    let [top, left] = call.window(matrix.shape().size()).corner().map(|position| position as i64);
    Ok(triangle(matrix, side, diagonal.saturating_add(top - left))?.into())
}
