//! Reductions of sparse matrices, whose zeros count as elements, and of empty ones.

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::{Axis, Reduction};

use crate::base::{Result, parallel};
use crate::kernels::summary::{Summary, add_exactly, gives_position, seeks_least};
use crate::matrix::{ColumnRun, Csr, Dense, Matrix, Sparse, Stored, ValueRun, either_width, with_view};
use crate::memory::Array;
use crate::simd::folds::beats;

/// Over all elements, the result is 1×1 and in f64.
pub fn reduce(reduction: Reduction, axis: Axis, skip_nan: bool, matrix: &Matrix) -> Result<Dense> {
    let (rows, cols) = matrix.size();
    let (results, length) = match axis {
        Axis::All => (1, rows as f64 * cols as f64),
        Axis::EachRow => (rows, cols as f64),
        Axis::EachColumn => (cols, rows as f64),
    };
    if length == 0.0 && results > 0 && !reduction.is_defined_for_nothing() {
        return Err(fault!("the {} of nothing is not defined, and the matrix is {rows}×{cols}", reduction.name())
            .help("test for an empty selection first, as in `if X.rows > 0 { ... }`"));
    }
    let sparse = matrix.to_sparse()?;
    let gives_positions = gives_position(reduction);
    if axis == Axis::All && !gives_positions {
        let total = of_values(reduction, skip_nan, sparse.as_stored().0.values.all(), length).finish(reduction);
        return Array::copy_of(&[total]).map(Dense::column);
    }
    // A position in a whole matrix is asked only of a single column.
    let lines = sparse.transposed_if(axis != Axis::EachRow);
    let column = of_rows(reduction, skip_nan, &lines)?;
    let element =
        if gives_positions || reduction == Reduction::Count { Element::F64 } else { matrix.element().numeric() };
    Ok(match axis {
        Axis::All => column,
        Axis::EachRow => column.converted(element)?,
        Axis::EachColumn => column.converted(element)?.transposed(),
    })
}

/// The same reduction, unfinished, of a matrix that is not empty.
pub fn summaries(reduction: Reduction, axis: Axis, skip_nan: bool, matrix: &Matrix) -> Result<Array<Summary>> {
    let sparse = matrix.to_sparse()?;
    if axis == Axis::All && !gives_position(reduction) {
        return Array::copy_of(&[of_values(
            reduction,
            skip_nan,
            sparse.as_stored().0.values.all(),
            matrix.shape().cells(),
        )]);
    }
    let lines = sparse.transposed_if(axis != Axis::EachRow);
    let (count, length) = lines.size();
    if !gives_position(reduction) && (reduction != Reduction::Sum || skip_nan) {
        let csr = lines.by_rows()?;
        return Array::collect(
            count,
            (0..count).map(|line| of_values(reduction, skip_nan, csr.row(line).1, length as f64)),
        );
    }
    let finished = of_rows(reduction, skip_nan, &lines)?;
    let summary = |(line, &result): (usize, &f64)| match reduction {
        Reduction::Sum => Summary::of_sum(result, length),
        _ => Summary::of_extreme(lines.get(line, result as usize), result, length),
    };
    Array::collect(count, finished.as_slice().iter().enumerate().map(summary))
}

/// Of `length` elements, of which these are the non-zeros.
fn of_values(reduction: Reduction, skip_nan: bool, values: ValueRun, length: f64) -> Summary {
    let mut summary = either_width!(values, values => Summary::of(reduction, skip_nan, values));
    summary.merge(reduction, Summary::of_zeros(reduction, length - values.len() as f64));
    summary
}

fn position_in_row(reduction: Reduction, cols: ColumnRun, values: ValueRun, length: usize) -> f64 {
    let first_zero = cols.iter().enumerate().position(|(position, col)| position != col).unwrap_or(cols.len());
    if values.is_empty() {
        return 0.0;
    }
    let best = either_width!(values, values => Summary::of(reduction, false, values)).finish(reduction) as usize;
    (if first_zero == length || beats(seeks_least(reduction), values.at(best), 0.0) {
        cols.at(best)
    } else {
        first_zero
    }) as f64
}

fn of_rows(reduction: Reduction, skip_nan: bool, sparse: &Sparse) -> Result<Dense> {
    let (rows, length) = sparse.size();
    let mut result = Dense::scratch(rows, 1, Element::F64)?;
    if sparse.stored_by_rows().is_none() && !skip_nan {
        let (stored, results) = (sparse.as_stored().0, result.as_mut_slice::<f64>());
        if reduction == Reduction::Count {
            results.fill(0.0);
            either_width!(&stored.pattern.columns, cols => cols.iter().for_each(|col| results[col.full()] += 1.0));
            return Ok(result);
        }
        if let Reduction::Sum | Reduction::Mean = reduction {
            sum_columns(stored, results)?;
            results.iter_mut().filter(|_| reduction == Reduction::Mean).for_each(|sum| *sum /= length as f64);
            // An inf may have come from an overflow on the way.
            if !results.iter().any(|sum| sum.is_infinite()) {
                return Ok(result);
            }
        }
    }
    let csr = sparse.by_rows()?;
    let of_row = |cols: ColumnRun, values: ValueRun| match reduction {
        Reduction::Argmin | Reduction::Argmax => position_in_row(reduction, cols, values, length),
        _ => of_values(reduction, skip_nan, values, length as f64).finish(reduction),
    };
    parallel::for_each_piece(
        result.as_mut_slice::<f64>(),
        parallel::rows_per_task(8 + csr.nnz() / rows.max(1)),
        |first, results| {
            let (no_cols, no_values) = csr.within(0..0);
            results.fill(of_row(no_cols, no_values));
            for (row, cols, values) in csr.rows_within(first..first + results.len()) {
                results[row - first] = of_row(cols, values);
            }
        },
    );
    Ok(result)
}

/// Spares the transpose that the other column reductions need.
fn sum_columns(csr: &Csr, results: &mut [f64]) -> Result<()> {
    // Halves of the entries have totals of their own. Their number follows from the matrix alone, so that bits repeat.
    let parts = parallel::even_ranges(csr.nnz(), if csr.nnz() >= (4 * results.len()).max(1 << 17) { 2 } else { 1 });
    let totals = parallel::map(parts, |entries| {
        let mut totals = Array::<[f64; 2]>::zeroed(results.len())?;
        with_view!(csr, view => for (col, value) in view.columns[entries.clone()].iter().zip(&view.values[entries]) {
            let total = &mut totals[col.full()];
            let (sum, error) = add_exactly(total[0], value.full());
            *total = [sum, total[1] + error];
        });
        Ok(totals)
    })?;
    for (col, result) in results.iter_mut().enumerate() {
        let ([first, first_lost], [second, second_lost]) =
            (totals[0][col], totals.get(1).map_or([0.0; 2], |own| own[col]));
        let (sum, lost) = add_exactly(first, second);
        // Two overflows must not pass for a nan.
        *result = if sum.is_finite() {
            sum + (lost + first_lost + second_lost)
        } else if first.is_infinite() {
            first
        } else {
            sum
        };
    }
    Ok(())
}
