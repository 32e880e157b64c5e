//! Sparse × dense, for a sparse operand stored by columns.

use crate::base::{Context, Result, parallel};
use crate::matrix::{Csr, Real, Stored, View, with_view};
use crate::memory::Array;
use crate::simd::thin::add_weighted;
use crate::simd::{Block, vectorized};

/// A result of up to this size is summed by several tasks, each into a copy of its own.
const OWN_SUMS_BYTES: usize = 1 << 21;

/// `stored.t * b`, where the rows of `b` have this width.
pub fn product<T: Real>(context: &Context, stored: &Csr, b: &[T], width: usize, result: &mut [T]) -> Result<()> {
    if width == 1 {
        with_view!(stored, stored => vector_by_columns(context, stored, b, result))
    } else if width <= 2 * T::Block::LANES
        && size_of_val(result) <= OWN_SUMS_BYTES
        && stored.nnz() >= stored.pattern.cols
    {
        with_view!(stored, stored => narrow_by_columns(context, stored, b, width, result))
    } else {
        by_columns(context, stored, b, width, result)
    }
}

/// Each thread owns a range of the result's rows, so no two add into the same place.
fn by_columns<T: Real>(context: &Context, stored: &Csr, b: &[T], width: usize, result: &mut [T]) -> Result<()> {
    // Every task looks at every stored row, so there is no gain unless those hold some work.
    let work = stored.nnz().saturating_mul(width);
    let threads = if parallel::pays(work) && work >= 16 * stored.pattern.slots() { context.threads } else { 1 };
    let tasks = parallel::even_ranges(stored.pattern.cols, threads);
    let pieces = parallel::split(result, tasks.iter().map(|rows| rows.len() * width));
    parallel::map(tasks.into_iter().zip(pieces).collect(), |(own, piece)| {
        piece.fill(T::ZERO);
        vectorized!(|level| for (inner, cols, values) in stored.stored_rows() {
            let source = &b[inner * width..][..width];
            let first = if own.start == 0 { 0 } else { cols.count_below(own.start) };
            for (col, value) in (first..cols.len())
                .map(|entry| (cols.at(entry), values.at(entry)))
                .take_while(|entry| entry.0 < own.end)
            {
                add_weighted([source], [T::of(value)], &mut piece[(col - own.start) * width..][..width], level);
            }
        });
        context.check_cancelled()
    })
    .map(drop)
}

/// Parts of the stored rows have sums of their own. Their number follows from the matrix alone, so that bits repeat.
fn parts_with_own_sums(entries: usize, sums: usize) -> usize {
    let parts = |entries_per_sum: usize| entries / (entries_per_sum * sums).max(1 << 16);
    parts(16).max(parts(2).min(2)).clamp(1, 16)
}

/// A row of `b` stays in a few registers.
fn narrow_by_columns<T: Real, I: Stored<Full = usize>, V: Stored<Full = f64>>(
    context: &Context,
    stored: View<I, V>,
    b: &[T],
    width: usize,
    result: &mut [T],
) -> Result<()> {
    let (length, padded) = (result.len() / width, width.next_multiple_of(T::Block::LANES));
    let parts = parts_with_own_sums(stored.values.len(), length);
    let sums = parallel::map_to_and_fro(parts, true, |part| {
        let mut sums = Array::<T>::zeroed(length * padded)?;
        let totals = T::Block::split_mut(&mut sums).0;
        let rows = stored.rows_in(stored.pattern.share_of_slots(part, parts));
        vectorized!(|level| for (row, cols, values) in rows {
            for (place, given) in b[row * width..][..width].chunks(T::Block::LANES).enumerate() {
                let mut source = T::Block::splat(T::ZERO, level);
                given.iter().enumerate().for_each(|(lane, &number)| source[lane] = number);
                for (col, value) in cols.iter().zip(values) {
                    let total = &mut totals[col.full() * (padded / T::Block::LANES) + place];
                    *total = source.times_plus(T::Block::splat(T::of(value.full()), level), *total, level);
                }
            }
        });
        context.check_cancelled().map(|()| sums)
    })?;
    parallel::for_each_piece(result, parallel::rows_per_task(parts * width) * width, |start, piece| {
        for (row, totals) in (start / width..).zip(piece.chunks_exact_mut(width)) {
            for (place, total) in (row * padded..).zip(totals) {
                *total = T::of(sums.iter().map(|sums| sums[place].wide()).sum());
            }
        }
    });
    Ok(())
}

fn vector_by_columns<T: Real, I: Stored<Full = usize>, V: Stored<Full = f64>>(
    context: &Context,
    stored: View<I, V>,
    vector: &[T],
    result: &mut [T],
) -> Result<()> {
    let length = result.len();
    let parts = parts_with_own_sums(stored.values.len(), length);
    let sums = parallel::map_to_and_fro(parts, true, |part| {
        let mut sums = Array::<f64>::zeroed(length)?;
        let totals = &mut sums[..];
        for (row, cols, values) in stored.rows_in(stored.pattern.share_of_slots(part, parts)) {
            let weight = vector[row].wide();
            cols.iter().zip(values).for_each(|(col, value)| totals[col.full()] += weight * value.full());
        }
        context.check_cancelled().map(|()| sums)
    })?;
    parallel::for_each_piece(result, parallel::rows_per_task(parts), |start, totals| {
        (start..).zip(totals).for_each(|(col, total)| *total = T::of(sums.iter().map(|sums| sums[col]).sum()))
    });
    Ok(())
}
