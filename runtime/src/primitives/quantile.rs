//! `quantile` of all the elements.

use std::cmp::Ordering;

use marlin_compiler::facts::Shape;
use marlin_compiler::fault;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Numbers, Primitive};

use super::Entry;
use crate::base::Result;
use crate::kernels::order::stored_elements;
use crate::matrix::Matrix;
use crate::value::Value;

pub static QUANTILE: Entry = Entry::new(
    Primitive {
        name: "quantile",
        operands: &[Kind::Matrix, Kind::Float],
        result: Kind::Float,
        flops: |a, _| a.stored(),
        derivative: Derivative::Refused(&[0, 1]),
        numbers: Numbers::Derived,
        on_blocks: BlockForm::IN_PASSES,
        ..Primitive::PLAIN
    },
    |mut call| {
        let (matrix, share): (Matrix, f64) = call.take();
        quantile(matrix.shape(), share, |places| ranked(&matrix, places))
    },
)
.on_nodes(|nodes, call| {
    quantile(call.blocks().shape(), call.args[1].float(), |places| nodes.ranked(call.blocks(), places))
});

/// `ranked` gives the elements at two places of the ascending order, or `None` if there is a nan.
fn quantile(shape: Shape, share: f64, ranked: impl FnOnce([f64; 2]) -> Result<Option<[f64; 2]>>) -> Result<Value> {
    if !(0.0..=1.0).contains(&share) {
        return Err(fault!("`quantile` needs a `q` from 0 to 1, but it is {share}"));
    }
    if shape.cells() == 0.0 {
        return Err(fault!("the `quantile` of nothing is not defined: the matrix is {}×{}", shape.rows, shape.cols));
    }
    let place = share * (shape.cells() - 1.0);
    let ([low, high], weight) = (ranked([place.floor(), place.ceil()])?.unwrap_or([f64::NAN; 2]), place.fract());
    Ok(Value::Float(match high - low {
        _ if low == high => low,
        gap if gap.is_finite() => low + weight * gap,
        _ => (1.0 - weight) * low + weight * high,
    }))
}

fn ranked(matrix: &Matrix, places: [f64; 2]) -> Result<Option<[f64; 2]>> {
    let (mut numbers, zeros) = stored_elements(matrix)?;
    if numbers.iter().any(|number| number.is_nan()) {
        return Ok(None);
    }
    let negatives = numbers.iter().filter(|&&number| number < 0.0).count() as f64;
    Ok(Some(places.map(|place| match place.partial_cmp(&negatives) {
        Some(Ordering::Less) => *numbers.select_nth_unstable_by(place as usize, f64::total_cmp).1,
        _ if place < negatives + zeros => 0.0,
        _ => *numbers.select_nth_unstable_by((place - zeros) as usize, f64::total_cmp).1,
    })))
}
