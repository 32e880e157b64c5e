//! `find`: the positions of a vector's non-zeros.

use marlin_compiler::facts::{Facts, MatrixFacts};
use marlin_compiler::ops::{BlockForm, Derivative, Numbers, Operands, Primitive};

use super::{Call, Entry};
use crate::base::Result;
use crate::kernels::positions;
use crate::value::Value;

pub static FIND: Entry = Entry::new(
    Primitive {
        name: "find",
        shape,
        derivative: Derivative::Flat,
        numbers: Numbers::Positions,
        on_blocks: BlockForm::IN_PASSES,
        ..Primitive::PLAIN
    },
    run,
)
.on_nodes(|nodes, call| nodes.nonzero_positions(call.blocks()));

fn shape(operands: &mut Operands) -> Result<Facts> {
    operands.length(0).map_err(|fault| fault.help("`entries(A)` gives the non-zeros of a matrix"))?;
    Ok(MatrixFacts::doubles(None, Some(1)).into())
}

fn run(mut call: Call) -> Result<Value> {
    positions::of_nonzeros(&call.only(), 0).map(Value::from)
}
