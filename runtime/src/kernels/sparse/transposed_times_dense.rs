//! Sparse × dense, for a sparse operand stored by columns.

use crate::base::{Context, Result, parallel};
use crate::matrix::{Csr, Real, Stored, View, with_view};
use crate::memory::Array;
use crate::simd::thin::add_weighted;
use crate::simd::{Block, vectorized};

/// A panel of the result, one block wide, should stay in the second-level cache, or nearly.
const LONGEST_PANEL: usize = 1 << 14;
/// Each panel goes through all the entries again.
const MOST_PANELS: usize = 8;

/// `stored.t * b`, where the rows of `b` have this width.
pub fn product<T: Real>(context: &Context, stored: &Csr, b: &[T], width: usize, result: &mut [T]) -> Result<()> {
    if width == 1 {
        with_view!(stored, stored => vector_by_columns(context, stored, b, result))
    } else if width <= MOST_PANELS * T::Block::LANES && stored.pattern.cols <= LONGEST_PANEL.min(stored.nnz()) {
        with_view!(stored, stored => by_panels(context, stored, b, width, result))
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

/// A task has one block of columns, which stays in registers for a row of `b`, and a part of the stored rows.
fn by_panels<T: Real, I: Stored<Full = usize>, V: Stored<Full = f64>>(
    context: &Context,
    stored: View<I, V>,
    b: &[T],
    width: usize,
    result: &mut [T],
) -> Result<()> {
    let (length, lanes) = (result.len() / width, T::Block::LANES);
    let panels = width.div_ceil(lanes);
    let parts = parts_with_own_sums(stored.values.len(), length).div_ceil(panels);
    let sums = parallel::map_to_and_fro(panels * parts, true, |task| {
        let (first, mut sums) = (task / parts * lanes, Array::<T>::zeroed(length * lanes)?);
        let totals = T::Block::split_mut(&mut sums).0;
        let rows = stored.rows_in(stored.pattern.share_of_slots(task % parts, parts));
        vectorized!(|level| for (row, cols, values) in rows {
            // The lanes beyond the row's end hold the next row's numbers, and are dropped.
            let source = match T::Block::split(&b[row * width + first..]) {
                ([block, ..], _) => *block,
                (_, last) => {
                    let mut block = T::Block::splat(T::ZERO, level);
                    last.iter().enumerate().for_each(|(lane, &number)| block[lane] = number);
                    block
                }
            };
            for (col, value) in cols.iter().zip(values) {
                let total = &mut totals[col.full()];
                *total = source.times_plus(T::Block::splat(T::of(value.full()), level), *total, level);
            }
        });
        context.check_cancelled().map(|()| sums)
    })?;
    parallel::for_each_piece(result, parallel::rows_per_task(parts * width) * width, |start, piece| {
        for (row, totals) in (start / width..).zip(piece.chunks_exact_mut(width)) {
            for (totals, sums) in totals.chunks_mut(lanes).zip(sums.chunks(parts)) {
                totals.copy_from_slice(&sums[0][row * lanes..][..totals.len()]);
                for more in &sums[1..] {
                    totals.iter_mut().zip(&more[row * lanes..]).for_each(|(total, &sum)| *total += sum);
                }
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
