//! `arange`: evenly spaced numbers.

use marlin_compiler::facts::{Element, Facts, MatrixFacts};
use marlin_compiler::fault;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Numbers, Operands, Primitive, addressable};

use super::{Call, Entry};
use crate::base::{Result, parallel};
use crate::matrix::Dense;
use crate::value::Value;

pub static ARANGE: Entry = Entry::new(
    Primitive {
        name: "arange",
        operands: &[Kind::Float; 3],
        shape,
        on_blocks: BlockForm::EachTile,
        derivative: Derivative::Refused(&[0, 1, 2]),
        numbers: Numbers::Positions,
        ..Primitive::PLAIN
    },
    run,
);

fn shape(operands: &mut Operands) -> Result<Facts> {
    let rows = match [0, 1, 2].map(|position| operands.float(position)) {
        [Some(start), Some(end), Some(step)] => Some(arange_length(start, end, step)?),
        _ => None,
    };
    Ok(MatrixFacts::doubles(rows, Some(1)).into())
}

pub fn is_arange(primitive: &Primitive) -> bool {
    primitive.name == "arange"
}

pub fn arange_length(start: f64, end: f64, step: f64) -> Result<usize> {
    if step == 0.0 || ![start, end, step].iter().all(|bound| bound.is_finite()) {
        return Err(fault!("`arange` needs finite bounds and a step that is not 0"));
    }
    let length = ((end - start) / step).ceil().max(0.0) as usize;
    addressable(length)?;
    // Rounding in the quotient must not let the excluded end in.
    let last = start + (length as f64 - 1.0) * step;
    Ok(length - usize::from(length > 0 && (end - last) * step.signum() <= 0.0))
}

fn run(mut call: Call) -> Result<Value> {
    let (start, end, step): (f64, f64, f64) = call.take();
    let [rows, _] = call.window([arange_length(start, end, step)?, 1]).0;
    let mut result = Dense::scratch(rows.len(), 1, Element::F64)?;
    parallel::for_each_piece(result.as_mut_slice::<f64>(), parallel::rows_per_task(1), |first, piece| {
        (rows.start + first..).zip(piece).for_each(|(position, slot)| *slot = start + position as f64 * step);
    });
    Ok(result.into())
}
