//! Sorting, searching and running totals.

use std::cmp::Ordering;

use marlin_compiler::fault;
use marlin_compiler::ops::Cell;
use rayon::prelude::*;

use super::positions;
use super::summary::add_exactly;
use crate::Result;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

/// A key that orders Floats as integers, with both zeros equal and nan last in either direction.
fn rank(number: f64, descending: bool) -> u64 {
    let bits = (if descending { -number } else { number } + 0.0).to_bits();
    match bits >> 63 {
        _ if number.is_nan() => u64::MAX,
        0 => bits | 1 << 63,
        _ => !bits,
    }
}

/// The stored elements in any order, and how many zeros are not among them.
fn stored_elements(matrix: &Matrix) -> Result<(Array<f64>, f64)> {
    let stored = match matrix {
        Matrix::Sparse(sparse) => Array::copy_of(&sparse.as_stored().0.values)?,
        Matrix::Dense(_) => Array::copy_of(matrix.to_f64()?.as_slice())?,
    };
    let zeros = matrix.rows() as u128 * matrix.cols() as u128 - stored.len() as u128;
    Ok((stored, zeros as f64))
}

pub fn sort(vector: &Matrix, descending: bool) -> Result<Dense> {
    let mut sorted = vector.to_f64()?;
    sorted.make_own()?;
    sorted.as_mut_slice::<f64>().par_sort_unstable_by_key(|&number| rank(number, descending));
    Ok(sorted)
}

pub fn argsort(vector: &Matrix, descending: bool) -> Result<Dense> {
    let numbers = vector.to_f64()?;
    let ranked = numbers.as_slice().iter().zip(0..).map(|(&number, position)| [rank(number, descending), position]);
    let mut ranked = Array::collect(numbers.cells(), ranked)?;
    ranked.par_sort_unstable_by_key(|&[rank, position]| u128::from(rank) << 64 | u128::from(position));
    Array::collect(ranked.len(), ranked.iter().map(|pair| pair[1] as f64)).map(Dense::column)
}

pub fn unique(matrix: &Matrix) -> Result<Dense> {
    let (mut numbers, zeros) = stored_elements(matrix)?;
    if zeros > 0.0 {
        numbers.push(0.0)?;
    }
    numbers.par_sort_unstable_by_key(|&number| rank(number, false));
    let firsts = || numbers.chunk_by(|&a, &b| rank(a, false) == rank(b, false)).map(|equal| equal[0]);
    Array::collect(firsts().count(), firsts()).map(Dense::column)
}

pub fn find(vector: &Matrix) -> Result<Dense> {
    let positions = positions::nonzeros(vector)?;
    Ok(Dense::column(Array::collect(positions.len(), positions.iter().map(|&position| position as f64))?))
}

pub fn quantile(matrix: &Matrix, share: f64) -> Result<f64> {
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

pub fn cumsum(matrix: &Matrix) -> Result<Dense> {
    let mut result = matrix.to_f64()?;
    result.make_own()?;
    let mut totals = Array::<[f64; 2]>::zeroed(matrix.cols())?;
    for row in result.as_mut_slice::<f64>().chunks_exact_mut(matrix.cols().max(1)) {
        for (element, [sum, lost]) in row.iter_mut().zip(totals.iter_mut()) {
            let (next, error) = add_exactly(*sum, *element);
            (*sum, *lost) = (next, *lost + error);
            *element = if next.is_finite() { next + *lost } else { next };
        }
    }
    Ok(result)
}

pub fn cummax(matrix: &Matrix) -> Result<Dense> {
    let mut result = matrix.to_f64()?;
    result.make_own()?;
    let (elements, cols) = (result.as_mut_slice::<f64>(), matrix.cols());
    for position in cols..elements.len() {
        elements[position] = Cell::Max.apply(elements[position - cols], elements[position], 0.0);
    }
    Ok(result)
}
