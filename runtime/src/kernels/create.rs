//! Matrices made from a rule or from lists of entries.

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::text::float_text;

use super::positions;
use crate::base::Result;
use crate::matrix::{ColumnRoom, Csr, Matrix, Pattern, Sparse, ValueRoom, is_affordable, is_narrow};
use crate::memory::Array;

pub fn diag(vector: &Matrix, offset: i64) -> Result<Sparse> {
    let (down, right) = (offset.min(0).unsigned_abs() as usize, offset.max(0) as usize);
    diag_part(vector, [down, right], [vector.rows() * vector.cols() + down + right; 2])
}

/// A matrix of this size, with the vector on the diagonal that starts at a corner.
pub fn diag_part(vector: &Matrix, [down, right]: [usize; 2], [rows, cols]: [usize; 2]) -> Result<Sparse> {
    if !vector.is_sparse() && is_affordable(rows, vector.rows() * vector.cols()) {
        let values = Array::copy_of(vector.to_f64()?.as_slice::<f64>())?;
        let starts = Array::from_fn(rows + 1, |row| row.saturating_sub(down).min(values.len()))?;
        let pattern = Pattern::new(
            rows,
            cols,
            starts,
            ColumnRoom::from_fn(is_narrow(cols), values.len(), |entry| right + entry)?,
        );
        return Sparse::rounded(Csr::with_values(pattern.into(), values)?, vector.element().numeric());
    }
    let as_row = if vector.cols() == 1 { vector.clone().transposed() } else { vector.clone() }.to_sparse()?;
    let entries = as_row.as_stored().0.entries().map(|(row, col, value)| (row + col + down, row + col + right, value));
    Sparse::rounded(Csr::from_sorted(rows, cols, as_row.nnz(), entries)?, vector.element().numeric())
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
    Err(fault!("the label {label} does not fit {classes} classes, which need whole numbers from 0 and below {classes}")
        .help_if(class == classes, "labels count from 0; if these count from 1, subtract 1"))
}

pub fn one_hot(labels: &Matrix, classes: usize) -> Result<Sparse> {
    let labels = labels.to_f64()?;
    let rows = labels.cells();
    let columns = positions::each_within(labels.as_slice(), classes, |label| class_of(label, classes))?;
    let pattern =
        Pattern::new(rows, classes, Array::from_fn(rows + 1, |row| row)?, ColumnRoom::of(is_narrow(classes), columns)?);
    Ok(Sparse::new(Csr::new(pattern, ValueRoom::from_fn(is_narrow(classes), rows, |_| 1.0)?), Element::F64))
}
