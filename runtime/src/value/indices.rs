//! The operands of a selection, as positions.

use marlin_compiler::ops::{Index, Selection};

use super::Value;
use crate::base::Result;
use crate::kernels::positions::{Positions, checked};

/// The rows and columns that a selection picks.
pub fn positions_of(size: (usize, usize), selection: Selection, indices: &[Value]) -> Result<[Positions; 2]> {
    let (rows, cols) = selection.indices(size.1);
    let (of_rows, of_cols) = indices.split_at(rows.operand_count());
    Ok([along(rows, of_rows, size.0, "row")?, along(cols, of_cols, size.1, "column")?])
}

fn along(index: Index, operands: &[Value], size: usize, noun: &str) -> Result<Positions> {
    let start = || operands[0].int();
    match index {
        Index::All => Ok(Positions::Range(0..size)),
        Index::One => checked(start(), size, noun).map(|position| Positions::Range(position..position + 1)),
        Index::Range => Positions::range(start(), i128::from(start()) + i128::from(operands[1].int()), size, noun),
        Index::From => Positions::range(start(), size as i128, size, noun),
        Index::Listed => Positions::of_vector(operands[0].matrix(), size, noun),
    }
}
