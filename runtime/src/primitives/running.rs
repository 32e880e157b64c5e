//! `cumsum`, `cumprod` and `cummax`, down each column.

use marlin_compiler::ops::{Cell, Derivative, Numbers, Primitive};

use super::{Entry, in_f64};
use crate::base::Result;
use crate::kernels::summary::add_exactly;
use crate::memory::Array;

const RUNNING: Primitive = Primitive {
    shape: |operands| Ok(operands.dense(operands.matrix(0).rows, operands.matrix(0).cols)),
    flops: |_, made| made,
    derivative: Derivative::Rules(&[0]),
    ..Primitive::PLAIN
};

pub static CUMSUM: Entry =
    Entry::new(Primitive { name: "cumsum", numbers: Numbers::Derived, ..RUNNING }, |mut call| {
        in_f64(call.only(), sums)
    });
pub static CUMPROD: Entry =
    Entry::new(Primitive { name: "cumprod", numbers: Numbers::Derived, ..RUNNING }, |mut call| {
        in_f64(call.only(), |elements, cols| accumulate(Cell::Multiply, elements, cols))
    });
pub static CUMMAX: Entry = Entry::new(Primitive { name: "cummax", numbers: Numbers::Moved, ..RUNNING }, |mut call| {
    in_f64(call.only(), |elements, cols| accumulate(Cell::Max, elements, cols))
});

fn sums(elements: &mut [f64], cols: usize) -> Result<()> {
    let mut totals = Array::<[f64; 2]>::zeroed(cols)?;
    for row in elements.chunks_exact_mut(cols.max(1)) {
        for (element, [sum, lost]) in row.iter_mut().zip(totals.iter_mut()) {
            let (next, error) = add_exactly(*sum, *element);
            (*sum, *lost) = (next, *lost + error);
            *element = if next.is_finite() { next + *lost } else { next };
        }
    }
    Ok(())
}

#[inline(always)]
fn accumulate(cell: Cell, elements: &mut [f64], cols: usize) -> Result<()> {
    for position in cols..elements.len() {
        elements[position] = cell.apply(elements[position - cols], elements[position], 0.0);
    }
    Ok(())
}
