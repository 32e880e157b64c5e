//! A product of sparse matrices, at the entries of a third only.

use std::ops::Range;

use crate::base::{Context, Result, parallel};
use crate::matrix::{ColumnRun, Csr, Matrix, Pattern, Sparse, Stored, ValueRun, View, is_affordable, with_view};
use crate::memory::Array;
use crate::simd::prefetch;

/// Transposing an entry takes as long as this many multiplications.
const TRANSPOSING: usize = 8;

/// The result may have other entries too.
pub fn masked_product(context: &Context, a: &Sparse, b: &Sparse, mask: &Sparse) -> Result<Matrix> {
    let (left, right, pattern) = (a.by_rows()?, b.by_rows()?, &mask.by_rows()?.pattern);
    let (inner, cols) = b.size();
    if !is_affordable(inner.max(cols), a.nnz() + b.nnz() + mask.nnz()) {
        return super::product(context, &a.clone().into(), &b.clone().into());
    }
    let terms_of = |slot: usize| left.row(pattern.row_in(slot)).0.iter().map(|k| right.pattern.entries_of(k).len());
    let wanted = (0..pattern.slots()).filter(|&slot| !pattern.entries_in(slot).is_empty());
    let by_rows: usize = wanted.flat_map(terms_of).sum();
    let mut heights = Array::<usize>::zeroed(cols)?;
    right.pattern.columns.all().iter().for_each(|col| heights[col] += 1);
    let by_dots = pattern.columns.all().iter().map(|col| heights[col]).sum::<usize>() + TRANSPOSING * b.nnz();
    // A dot product meets the zeros of the left row.
    let turned = (by_dots < by_rows && super::product::is_finite(b)).then(|| b.clone().transposed());
    let columns = turned.as_ref().map(Sparse::by_rows).transpose()?;

    let mut values = Array::<f64>::scratch(pattern.nnz())?;
    let tasks = pattern.balanced_slots(1 + by_rows.min(by_dots) / values.len().max(1));
    let lengths = tasks.iter().map(|slots| pattern.starts[slots.end] - pattern.starts[slots.start]);
    let pieces = parallel::split(&mut values, lengths);
    parallel::map(tasks.into_iter().zip(pieces).collect(), |(slots, values)| {
        let mut line = Array::<f64>::zeroed(inner.max(cols))?;
        for_each_row(context, pattern, slots, values, |row, wanted, values| match columns {
            Some(columns) => {
                with_view!(columns, columns => with_dots(left.row(row), columns, wanted, values, &mut line))
            }
            None => with_view!(right, right => with_sums(left.row(row), right, wanted, values, &mut line)),
        })
    })?;
    let element = a.element().max(b.element()).numeric();
    Ok(Sparse::rounded(Csr::with_values(pattern.clone(), values)?, element)?.into())
}

fn for_each_row(
    context: &Context,
    pattern: &Pattern,
    slots: Range<usize>,
    mut values: &mut [f64],
    mut work: impl FnMut(usize, ColumnRun, &mut [f64]),
) -> Result<()> {
    for slot in slots.filter(|&slot| !pattern.entries_in(slot).is_empty()) {
        let wanted = pattern.columns.all().within(pattern.entries_in(slot));
        work(pattern.row_in(slot), wanted, values.split_off_mut(..wanted.len()).unwrap_or_default());
        context.check_cancelled()?;
    }
    Ok(())
}

/// Adds up whole rows of `right` without a branch. The sums that are not wanted are never looked at.
fn with_sums<I: Stored<Full = usize>, V: Stored<Full = f64>>(
    (inner, factors): (ColumnRun, ValueRun),
    right: View<I, V>,
    wanted: ColumnRun,
    values: &mut [f64],
    sums: &mut [f64],
) {
    wanted.iter().for_each(|col| sums[col] = 0.0);
    for (position, (k, factor)) in inner.iter().zip(factors.iter()).enumerate() {
        let ((cols, entries), (next_cols, next_entries)) =
            (right.row(k), right.row(inner.get(position + 1).unwrap_or(k)));
        for ahead in (0..next_cols.len().min(128)).step_by(8) {
            prefetch(&next_cols[ahead]);
            prefetch(&next_entries[ahead]);
        }
        cols.iter().zip(entries).for_each(|(col, entry)| sums[col.full()] += factor * entry.full());
    }
    wanted.iter().zip(values).for_each(|(col, value)| *value = sums[col]);
}

/// `row` is all zeros before and after.
fn with_dots<I: Stored<Full = usize>, V: Stored<Full = f64>>(
    (inner, factors): (ColumnRun, ValueRun),
    columns: View<I, V>,
    wanted: ColumnRun,
    values: &mut [f64],
    row: &mut [f64],
) {
    inner.iter().zip(factors.iter()).for_each(|(k, factor)| row[k] = factor);
    for (col, value) in wanted.iter().zip(values) {
        let (places, entries) = columns.row(col);
        *value = places.iter().zip(entries).map(|(k, entry)| row[k.full()] * entry.full()).sum();
    }
    inner.iter().for_each(|k| row[k] = 0.0);
}
