//! Matrices made from a rule or from lists of entries.

use std::ops::Range;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::arange_length;
use marlin_compiler::ops::text::float_text;

use super::positions;
use crate::matrix::{Csr, Dense, Matrix, Pattern, Sparse};
use crate::memory::Array;
use crate::{Result, parallel};

pub fn arange(start: f64, end: f64, step: f64) -> Result<Dense> {
    arange_part(start, step, 0..arange_length(start, end, step)?)
}

pub fn arange_part(start: f64, step: f64, rows: Range<usize>) -> Result<Dense> {
    let mut result = Dense::scratch(rows.len(), 1, Element::F64)?;
    parallel::for_each_piece(result.as_mut_slice::<f64>(), parallel::rows_per_task(1), |first, piece| {
        (rows.start + first..).zip(piece).for_each(|(position, slot)| *slot = start + position as f64 * step);
    });
    Ok(result)
}

pub fn diag(vector: &Matrix, offset: i64) -> Result<Sparse> {
    let (down, right) = (offset.min(0).unsigned_abs() as usize, offset.max(0) as usize);
    diag_part(vector, [down, right], [vector.rows() * vector.cols() + down + right; 2])
}

/// A matrix of this size, with the vector on the diagonal that starts at a corner.
pub fn diag_part(vector: &Matrix, [down, right]: [usize; 2], [rows, cols]: [usize; 2]) -> Result<Sparse> {
    let as_row = if vector.cols() == 1 { vector.clone().transposed() } else { vector.clone() }.to_sparse()?;
    let entries = as_row.as_stored().0.entries().map(|(row, col, value)| (row + col + down, row + col + right, value));
    Ok(Sparse::new(Csr::from_sorted(rows, cols, as_row.nnz(), entries)?, vector.element().numeric()))
}

/// A label as the column that it names.
#[inline(always)]
pub fn class_of(label: f64, classes: usize) -> Result<usize> {
    let class = label as usize;
    if class as f64 == label && class < classes {
        return Ok(class);
    }
    let label = float_text(label);
    let label = label.trim_end_matches(".0");
    Err(fault!(
        "the label {label} does not fit `one_hot` with {classes} classes, which needs whole numbers below {classes}"
    )
    .help_if(class == classes, "labels count from 0; if these count from 1, subtract 1"))
}

pub fn one_hot(labels: &Matrix, classes: usize) -> Result<Sparse> {
    let labels = labels.to_f64()?;
    let rows = labels.cells();
    let mut columns = Array::scratch(rows)?;
    for (column, &label) in columns.iter_mut().zip(labels.as_slice()) {
        *column = class_of(label, classes)?;
    }
    let pattern = Pattern::new(rows, classes, Array::collect(rows + 1, 0..)?, columns);
    Ok(Sparse::new(Csr::new(pattern, Array::collect(rows, std::iter::repeat(1.0))?), Element::F64))
}

pub fn from_entries([i, j, v]: [&Matrix; 3], rows: usize, cols: usize) -> Result<Sparse> {
    let (i, j, numbers) = (positions::listed(i, rows, "row")?, positions::listed(j, cols, "column")?, v.to_f64()?);
    let numbers = numbers.as_slice();
    Sparse::rounded(
        Csr::from_entries(rows, cols, i.len(), |entry| (i[entry], j[entry], numbers[entry]))?,
        v.element().numeric(),
    )
}
