//! Sparse × dense: the choice of a kernel, and those for a sparse operand stored by rows.

use std::ops::Range;

use super::{banded, transposed_times_dense};
use crate::base::{Context, Result, parallel};
use crate::matrix::{Csr, Dense, Real, Sparse, Stored, View, with_real, with_view};
use crate::memory::Array;
use crate::simd::thin::add_weighted;
use crate::simd::{Block, Level, prefetch, vectorized};

/// A panel of the dense operand should fit this much of the last-level cache.
const PANEL_BYTES: usize = 8 << 20;
/// How many entries ahead the dense rows are asked for.
const LOOKAHEAD: usize = 8;
/// From this many entries a row on, one sum would wait for each addition.
const LONG_ROW: usize = 16;
/// A vector of this size stays in the second-level cache.
const NEAR_BYTES: usize = 1 << 18;
/// How many terms of short rows are made at a time.
const TERMS: usize = 512;

pub fn product(context: &Context, a: &Sparse, b: Dense) -> Result<Dense> {
    if a.nnz() == 0 {
        return Dense::zeros(a.size().0, b.cols(), b.element());
    }
    let (b, width) = (b.clone().row_major()?, b.cols());
    let mut result = Dense::scratch(a.size().0, width, b.element())?;
    if result.cells() > 0 {
        with_real!(b.precision(), T => match a.stored_by_rows() {
            Some(rows) if width == 1 && rows.nnz() >= LONG_ROW * a.size().0 => {
                with_view!(rows, rows => vector_by_rows(context, rows, b.as_slice::<T>(), result.as_mut_slice()))?
            },
            Some(rows) if width == 1 && rows.pattern.row_ids.is_none() => {
                with_view!(rows, rows => vector_by_short_rows(rows, b.as_slice::<T>(), result.as_mut_slice()))
            },
            Some(rows) if banded::suits::<T>(context, rows, width) => {
                banded::product::<T>(context, rows, b.as_slice(), width, result.as_mut_slice())?;
            }
            Some(rows) => by_rows::<T>(context, rows, &[b.as_slice()], width, result.as_mut_slice())?,
            None => transposed_times_dense::product::<T>(context, a.as_stored().0, b.as_slice(), width, result.as_mut_slice())?,
        });
    }
    Ok(result)
}

/// For a dense operand in strips of rows, of one element. `None` unless it goes by panels, which needs no whole copy.
pub fn product_with_strips(context: &Context, a: &Sparse, strips: &[Dense]) -> Result<Option<Dense>> {
    let (Some(rows), width) = (a.stored_by_rows(), strips[0].cols()) else { return Ok(None) };
    with_real!(strips[0].precision(), T => {
        if banded::suits::<T>(context, rows, width) || panel_width::<T>(rows, width) == width || !strips.iter().all(Dense::is_row_major) {
            return Ok(None);
        }
        let mut result = Dense::scratch(a.size().0, width, strips[0].element())?;
        let strips: Vec<&[T]> = strips.iter().map(Dense::as_slice).collect();
        by_rows::<T>(context, rows, &strips, width, result.as_mut_slice()).map(|()| Some(result))
    })
}

/// The dense operand's rows are fetched at random, so a large one that is fetched often goes a panel of columns at a
/// time, which stays in the cache.
fn panel_width<T: Real>(a: &Csr, width: usize) -> usize {
    let inner = a.pattern.cols;
    let fitting = (PANEL_BYTES / size_of::<T>() / inner.max(1)).next_power_of_two() / 2;
    let pays = a.nnz() > 8 * inner && inner * width * size_of::<T>() > PANEL_BYTES && fitting >= 8;
    if pays { fitting.max(32).min(width) } else { width }
}

/// Each row of the result is a weighted sum of the dense rows. Only if those go by panels may they be in several strips.
fn by_rows<T: Real>(context: &Context, a: &Csr, strips: &[&[T]], width: usize, result: &mut [T]) -> Result<()> {
    let (inner, panel_width) = (a.pattern.cols, panel_width::<T>(a, width));
    let mut packed = Array::<T>::scratch(if panel_width < width { inner * panel_width } else { 0 })?;
    let bounds = a.pattern.balanced_slots(panel_width.div_ceil(4));
    let first_row = |slot: usize| match slot {
        0 => 0,
        _ if slot == a.pattern.slots() => a.pattern.rows,
        _ => a.pattern.row_in(slot),
    };
    let ends = bounds.iter().skip(1).map(|slots| first_row(slots.start)).chain([a.pattern.rows]);
    let tasks: Vec<Range<usize>> =
        bounds.iter().map(|slots| first_row(slots.start)).zip(ends).map(|(start, end)| start..end).collect();
    for first_col in (0..width).step_by(panel_width) {
        let cols = first_col..width.min(first_col + panel_width);
        let places = parallel::split(&mut packed, strips.iter().map(|strip| strip.len() / width * cols.len()));
        for (b, place) in strips.iter().zip(places).filter(|_| panel_width < width) {
            parallel::for_each_piece(place, 1024 * cols.len(), |start, piece| {
                let rows = b[start / cols.len() * width..].chunks_exact(width);
                piece
                    .chunks_exact_mut(cols.len())
                    .zip(rows)
                    .for_each(|(to, from)| to.copy_from_slice(&from[cols.clone()]));
            });
        }
        let panel = if panel_width < width { &packed[..inner * cols.len()] } else { strips[0] };
        let pieces = parallel::split(result, tasks.iter().map(|rows| rows.len() * width));
        parallel::map(tasks.iter().cloned().zip(pieces).collect(), |(rows, piece)| {
            with_view!(a, a => vectorized!(|level| for (row, sums) in rows.zip(piece.chunks_exact_mut(width)) {
                weighted_sum(a.row(row), panel, &mut sums[cols.clone()], level);
            }));
            context.check_cancelled()
        })?;
    }
    Ok(())
}

/// `panel` has rows as long as `sums`. Runs of sums are held in registers.
#[inline(always)]
fn weighted_sum<T: Real, I: Stored<Full = usize>, V: Stored<Full = f64>>(
    (cols, values): (&[I], &[V]),
    panel: &[T],
    sums: &mut [T],
    level: Level,
) {
    let (width, (blocks, rest)) = (sums.len(), T::Block::split_mut(sums));
    let mut done = 0;
    macro_rules! in_runs_of {
        ($($run:literal),*) => {$(
            while blocks.len() - done >= $run {
                let run = sum_run::<T, I, V, $run>(cols, values, &panel[done * T::Block::LANES..], width, level);
                blocks[done..][..$run].copy_from_slice(&run);
                done += $run;
            }
        )*};
    }
    in_runs_of!(8, 4, 2, 1);
    let first = width - rest.len();
    if let [only] = rest {
        *only = T::of(
            cols.iter().zip(values).map(|(col, value)| value.full() * panel[col.full() * width + first].wide()).sum(),
        );
    } else if !rest.is_empty()
        && cols.last().is_none_or(|last| last.full() * width + first + T::Block::LANES <= panel.len())
    {
        // The lanes beyond the row's end hold the next row's numbers, and are dropped.
        let run = sum_run::<T, I, V, 1>(cols, values, &panel[first.min(panel.len())..], width, level);
        rest.copy_from_slice(&bytemuck::cast_slice(&run)[..rest.len()]);
    } else if !rest.is_empty() {
        rest.fill(T::ZERO);
        for (&col, &value) in cols.iter().zip(values) {
            add_weighted([&panel[col.full() * width + first..][..rest.len()]], [T::of(value.full())], rest, level);
        }
    }
}

#[inline(always)]
fn sum_run<T: Real, I: Stored<Full = usize>, V: Stored<Full = f64>, const N: usize>(
    cols: &[I],
    values: &[V],
    panel: &[T],
    stride: usize,
    level: Level,
) -> [T::Block; N] {
    let mut sums = [T::Block::splat(T::ZERO, level); N];
    for (entry, (&col, &value)) in cols.iter().zip(values).enumerate() {
        let source = T::Block::split(&panel[col.full() * stride..][..N * T::Block::LANES]).0;
        let later = panel.as_ptr().wrapping_add(cols.get(entry + LOOKAHEAD).unwrap_or(&col).full() * stride);
        for block in 0..N {
            prefetch(later.wrapping_add(block * T::Block::LANES));
            sums[block] = source[block].times_plus(T::Block::splat(T::of(value.full()), level), sums[block], level);
        }
    }
    sums
}

/// It goes to and fro as the product with the transpose does, so that each starts on what the other has left in the cache.
fn vector_by_rows<T: Real, I: Stored<Full = usize>, V: Stored<Full = f64>>(
    context: &Context,
    a: View<I, V>,
    vector: &[T],
    result: &mut [T],
) -> Result<()> {
    let parts = (a.values.len() >> 16).clamp(1, 16);
    let dot = |(row, cols, values): (usize, &[I], &[V])| {
        let ((cols, other_cols), (values, other_values), mut sums) =
            (cols.as_chunks::<4>(), values.as_chunks::<4>(), [0.0; 4]);
        for (cols, values) in cols.iter().zip(values) {
            (0..4).for_each(|lane| sums[lane] += values[lane].full() * vector[cols[lane].full()].wide());
        }
        let others = other_cols.iter().zip(other_values).map(|(col, value)| value.full() * vector[col.full()].wide());
        (row, T::of(others.fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, term| sum + term)))
    };
    let dots = parallel::map_to_and_fro(parts, false, |part| {
        context
            .check_cancelled()
            .map(|()| a.rows_in(a.pattern.share_of_slots(part, parts)).map(dot).collect::<Vec<_>>())
    })?;
    result.fill(T::ZERO);
    dots.into_iter().flatten().for_each(|(row, dot)| result[row] = dot);
    Ok(())
}

/// Every row must have a slot.
fn vector_by_short_rows<T: Real, I: Stored<Full = usize>, V: Stored<Full = f64>>(
    a: View<I, V>,
    vector: &[T],
    result: &mut [T],
) {
    let (starts, tasks) = (&a.pattern.starts, a.pattern.balanced_slots(2));
    let pieces = parallel::split(result, tasks.iter().map(Range::len));
    parallel::for_each(tasks.into_iter().zip(pieces).collect(), |(rows, sums)| {
        if size_of_val(vector) <= NEAR_BYTES {
            for (bounds, sum) in starts[rows.start..].windows(2).zip(sums) {
                let entries = a.columns[bounds[0]..bounds[1]].iter().zip(&a.values[bounds[0]..bounds[1]]);
                *sum = T::of(entries.fold(0.0, |total, (col, value)| total + value.full() * vector[col.full()].wide()));
            }
            return;
        }
        // All the terms come first, so that the end of a row does not hold up the fetching.
        let (mut terms, mut ready) = ([0.0; TERMS], 0..0);
        for (bounds, sum) in starts[rows.start..].windows(2).zip(sums) {
            let (mut first, mut total) = (bounds[0], 0.0);
            while first < bounds[1] {
                if first >= ready.end {
                    ready = first..starts[rows.end].min(first + TERMS);
                    let entries = a.columns[ready.clone()].iter().zip(&a.values[ready.clone()]);
                    terms
                        .iter_mut()
                        .zip(entries)
                        .for_each(|(term, (col, value))| *term = value.full() * vector[col.full()].wide());
                }
                let end = bounds[1].min(ready.end);
                total = terms[first - ready.start..end - ready.start].iter().fold(total, |total, term| total + term);
                first = end;
            }
            *sum = T::of(total);
        }
    });
}
