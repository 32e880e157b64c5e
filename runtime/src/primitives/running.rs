//! `cumsum`, `cumprod` and `cummax`, down each column.

use marlin_compiler::ops::{BlockForm, Cell, Derivative, Numbers, Primitive};

use super::{Call, Entry};
use crate::base::Result;
use crate::kernels::running::running;
use crate::value::Value;

const RUNNING: Primitive = Primitive {
    shape: |operands| Ok(operands.dense(operands.matrix(0).rows, operands.matrix(0).cols)),
    flops: |_, made| made,
    on_blocks: BlockForm::IN_PASSES,
    derivative: Derivative::Rules(&[0]),
    ..Primitive::PLAIN
};

pub static CUMSUM: Entry =
    Entry::new(Primitive { name: "cumsum", numbers: Numbers::Derived, ..RUNNING }, |call| whole(Cell::Add, call))
        .on_nodes(|nodes, call| nodes.running(Cell::Add, call.blocks()));
pub static CUMPROD: Entry =
    Entry::new(Primitive { name: "cumprod", numbers: Numbers::Derived, ..RUNNING }, |call| whole(Cell::Multiply, call))
        .on_nodes(|nodes, call| nodes.running(Cell::Multiply, call.blocks()));
pub static CUMMAX: Entry =
    Entry::new(Primitive { name: "cummax", numbers: Numbers::Moved, ..RUNNING }, |call| whole(Cell::Max, call))
        .on_nodes(|nodes, call| nodes.running(Cell::Max, call.blocks()));

fn whole(cell: Cell, mut call: Call) -> Result<Value> {
    running(cell, call.only(), None).map(|[result, _]| result.into())
}
