//! From dense to sparse.

use marlin_compiler::facts::Element;

use super::{ColumnRoom, Csr, Dense, Pattern, Real, Stored, ValueRoom, either_width, is_narrow};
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
    let mut columns = ColumnRoom::scratch(is_narrow(cols), starts[rows])?;
    let mut values = ValueRoom::scratch(is_narrow(cols) && dense.element() != Element::F64, starts[rows])?;
    let pieces = columns.split(lengths()).into_iter().zip(values.split(lengths()));
    parallel::for_each(tasks.iter().cloned().zip(pieces).collect(), |(rows, (columns, values))| {
        either_width!(columns, columns => either_width!(values, values => {
            let mut next = 0;
            for position in rows {
                let end = next + starts[position + 1] - starts[position];
                // A zero is written too, and then overwritten, which spares a branch that cannot be predicted.
                for (col, item) in row(position).iter().enumerate() {
                    if next == end {
                        break;
                    }
                    (columns[next], values[next]) = (Stored::stored(col), Stored::stored(item.wide()));
                    next += usize::from(*item != T::ZERO);
                }
            }
        }))
    });
    Ok(Csr::new(Pattern::new(rows, cols, starts, columns), values))
}
