//! `find`: the positions of a vector's non-zeros.

use marlin_compiler::facts::{Facts, MatrixFacts};
use marlin_compiler::ops::{Derivative, Numbers, Operands, Primitive};

use super::{Call, Entry};
use crate::base::Result;
use crate::kernels::positions;
use crate::matrix::Dense;
use crate::memory::Array;
use crate::value::Value;

pub static FIND: Entry = Entry::new(
    Primitive { name: "find", shape, derivative: Derivative::Flat, numbers: Numbers::Positions, ..Primitive::PLAIN },
    run,
);

fn shape(operands: &mut Operands) -> Result<Facts> {
    operands.length(0).map_err(|fault| fault.help("`entries(A)` gives the non-zeros of a matrix"))?;
    Ok(MatrixFacts::doubles(None, Some(1)).into())
}

fn run(mut call: Call) -> Result<Value> {
    let found = positions::nonzeros(&call.only())?;
    Ok(Dense::column(Array::collect(found.len(), found.iter().map(|&position| position as f64))?).into())
}
