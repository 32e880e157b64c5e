//! `quantile` of all the elements.

use std::cmp::Ordering;

use marlin_compiler::fault;
use marlin_compiler::ops::{Derivative, Kind, Numbers, Primitive};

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
        ..Primitive::PLAIN
    },
    |mut call| {
        let (matrix, share) = call.take();
        quantile(&matrix, share).map(Value::Float)
    },
);

fn quantile(matrix: &Matrix, share: f64) -> Result<f64> {
    if !(0.0..=1.0).contains(&share) {
        return Err(fault!("`quantile` needs a `q` from 0 to 1, but it is {share}"));
    }
    let (mut numbers, zeros) = stored_elements(matrix)?;
    let count = numbers.len() as f64 + zeros;
    if count == 0.0 {
        return Err(fault!(
            "the `quantile` of nothing is not defined: the matrix is {}×{}",
            matrix.rows(),
            matrix.cols()
        ));
    }
    if numbers.iter().any(|number| number.is_nan()) {
        return Ok(f64::NAN);
    }
    let negatives = numbers.iter().filter(|&&number| number < 0.0).count() as f64;
    let mut at = |place: f64| match place.partial_cmp(&negatives) {
        Some(Ordering::Less) => *numbers.select_nth_unstable_by(place as usize, f64::total_cmp).1,
        _ if place < negatives + zeros => 0.0,
        _ => *numbers.select_nth_unstable_by((place - zeros) as usize, f64::total_cmp).1,
    };
    let place = share * (count - 1.0);
    let (low, high, weight) = (at(place.floor()), at(place.ceil()), place.fract());
    Ok(match high - low {
        _ if low == high => low,
        gap if gap.is_finite() => low + weight * gap,
        _ => (1.0 - weight) * low + weight * high,
    })
}
