//! From dense to sparse.

use super::{Csr, Dense, Pattern, Real};
use crate::base::{Result, parallel};
use crate::memory::Array;

/// The non-zeros of a row-major matrix.
pub fn compress<T: Real>(dense: &Dense) -> Result<Csr> {
    let (rows, cols, elements) = (dense.rows(), dense.cols(), dense.as_slice::<T>());
    let row = |row: usize| &elements[row * cols..][..cols];
    let mut starts = Array::<usize>::zeroed(rows + 1)?;
    parallel::for_each_piece(&mut starts[1..], parallel::rows_per_task(cols), |first, counts| {
        (first..)
            .zip(counts)
            .for_each(|(position, count)| *count = row(position).iter().filter(|&&item| item != T::ZERO).count());
    });
    (0..rows).for_each(|row| starts[row + 1] += starts[row]);
    let tasks = parallel::even_ranges(rows, parallel::task_count(dense.cells()));
    let lengths = || tasks.iter().map(|rows| starts[rows.end] - starts[rows.start]);
    let (mut columns, mut values) = (Array::scratch(starts[rows])?, Array::scratch(starts[rows])?);
    let pieces = parallel::split(&mut columns, lengths()).into_iter().zip(parallel::split(&mut values, lengths()));
    parallel::for_each(tasks.iter().cloned().zip(pieces).collect(), |(rows, (columns, values))| {
        let mut slots = columns.iter_mut().zip(values);
        for position in rows {
            let nonzeros = row(position).iter().enumerate().filter(|(_, item)| **item != T::ZERO);
            nonzeros.zip(&mut slots).for_each(|((col, item), slot)| (*slot.0, *slot.1) = (col, item.wide()));
        }
    });
    Ok(Csr::new(Pattern::new(rows, cols, starts, columns), values))
}
