//! Takes and changes the rows that a list names. They may lie anywhere in a large table, so each is fetched some rows ahead.
//!
//! All rows must be contiguous, and the list's positions inside the table.

use marlin_compiler::ops::{Cell, Update};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::{Result, parallel};
use crate::matrix::{Dense, Real, with_real};
use crate::memory::{self, Array};
use crate::simd::{prefetch_near, vectorized};

const AHEAD: usize = 16;
/// The processor fetches the rest of a long row by itself.
const MOST_FETCHED_BYTES: usize = 256;
const LINE: usize = 64;
/// Waiting for a row takes as long as going through this many elements.
const ELEMENTS_PER_WAIT: usize = 32;

#[inline(always)]
fn fetch_row<T>(row: &[T]) {
    let (start, bytes) = (row.as_ptr().cast::<u8>(), size_of_val(row).min(MOST_FETCHED_BYTES));
    (0..bytes.div_ceil(LINE)).for_each(|line| prefetch_near(start.wrapping_add(line * LINE)));
    prefetch_near(start.wrapping_add(bytes.saturating_sub(1)));
}

#[inline(always)]
fn row_of<'a, T>(matrix: &ArrayView2<'a, T>, row: usize) -> &'a [T] {
    matrix.index_axis_move(Axis(0), row).to_slice().unwrap_or_default()
}

pub fn gather<T: Real>(table: ArrayView2<T>, rows: &[usize], result: &mut [T]) {
    let width = table.ncols();
    let height = rows
        .len()
        .div_ceil(parallel::task_count(rows.len() * (width + ELEMENTS_PER_WAIT)).min(2 * parallel::threads()));
    parallel::for_each_piece(result, height * width, |start, piece| {
        for (position, destination) in (start / width..).zip(piece.chunks_exact_mut(width)) {
            rows.get(position + AHEAD).into_iter().for_each(|&later| fetch_row(row_of(&table, later)));
            destination.copy_from_slice(row_of(&table, rows[position]));
        }
    });
}

/// A band of the table for each thread, with its first row. A row that is listed twice then changes in the list's order.
fn bands<T>(table: ArrayViewMut2<'_, T>, listed: usize) -> Vec<(ArrayViewMut2<'_, T>, usize)> {
    let threads = if parallel::pays(listed * (table.ncols() + ELEMENTS_PER_WAIT)) { parallel::threads() } else { 1 };
    let height = table.nrows().div_ceil(threads).max(1);
    table.into_axis_chunks_iter_mut(Axis(0), height).zip((0..).step_by(height)).collect()
}

/// Those of the rows that lie in a band, counted from its top, each with its place in the list.
fn within(rows: &[usize], top: usize, height: usize) -> Result<Array<[usize; 2]>> {
    let (mut own, mut count) = (Array::scratch(rows.len())?, 0);
    for (place, &row) in rows.iter().enumerate() {
        own[count] = [row.wrapping_sub(top), place];
        count += usize::from(row.wrapping_sub(top) < height);
    }
    own.truncate(count);
    Ok(own)
}

pub fn update<T: Real>(table: ArrayViewMut2<T>, rows: &[usize], update: Update, values: ArrayView2<T>) -> Result<()> {
    let change = |(mut band, top): (ArrayViewMut2<T>, usize)| {
        let own = within(rows, top, band.nrows())?;
        vectorized!(for (position, &[row, place]) in own.iter().enumerate() {
            if let Some(&[row, place]) = own.get(position + AHEAD) {
                fetch_row(row_of(&band.view(), row));
                fetch_row(row_of(&values, place));
            }
            let pairs = band.row_mut(row).into_slice().unwrap_or_default().iter_mut().zip(row_of(&values, place));
            match update {
                Update::Replace => pairs.for_each(|(old, &given)| *old = given),
                Update::Add => pairs.for_each(|(old, &given)| *old += given),
                Update::Subtract => pairs.for_each(|(old, &given)| *old = *old - given),
            }
        });
        Ok(())
    };
    parallel::map(bands(table, rows.len()), change).map(drop)
}

/// As `Op::UpdateRows`. A row's values are added up before they meet the table, beside which each alone might be lost.
pub fn update_by_sums(
    table: Dense,
    parts: &[(Dense, Array<usize>)],
    update: Update,
    scaling: Cell,
    factor: f64,
) -> Result<Dense> {
    let mut table = table.row_major()?;
    table.make_own()?;
    let (listed, factor) =
        (parts.iter().map(|part| part.1.len()).sum(), if update == Update::Subtract { -factor } else { factor });
    with_real!(table.precision(), T => {
        parallel::map(bands(table.view_mut::<T>(), listed), |(band, top)| add_sums(band, top, parts, scaling, T::of(factor)))
    })?;
    Ok(table)
}

fn add_sums<T: Real>(
    mut band: ArrayViewMut2<T>,
    top: usize,
    parts: &[(Dense, Array<usize>)],
    scaling: Cell,
    factor: T,
) -> Result<()> {
    const NONE: usize = usize::MAX;
    let (cols, listed) = (band.ncols(), parts.iter().map(|part| part.1.len()).sum());
    memory::ensure_room(80.0 * listed as f64, || format!("adding up {listed} rows"))?;
    // An entry is some values, and the next entry for their row. `firsts` has each row with its first entry.
    let (mut entries, mut firsts) = (Vec::<(&[T], usize)>::with_capacity(listed), Vec::with_capacity(listed));
    let mut last_of_row = FxHashMap::with_capacity_and_hasher(listed, FxBuildHasher);
    for (values, rows) in parts {
        let (own, values) = (within(rows, top, band.nrows())?, values.as_slice::<T>());
        for &[row, place] in own.iter() {
            match last_of_row.insert(row, entries.len()) {
                Some(last) => entries[last].1 = entries.len(),
                None => firsts.push([row, entries.len()]),
            }
            entries.push((&values[place * cols..][..cols], NONE));
        }
    }
    let mut sums = vec![T::ZERO; cols];
    vectorized!(for (position, &[row, first]) in firsts.iter().enumerate() {
        if let Some(&[row, first]) = firsts.get(position + AHEAD) {
            fetch_row(row_of(&band.view(), row));
            fetch_row(entries[first].0);
        }
        let (mut slope, mut next) = entries[first];
        if next != NONE {
            sums.copy_from_slice(slope);
            while let Some(&(more, after)) = entries.get(next) {
                sums.iter_mut().zip(more).for_each(|(sum, &more)| *sum += more);
                next = after;
            }
            slope = &sums;
        }
        let pairs = band.row_mut(row).into_slice().unwrap_or_default().iter_mut().zip(slope);
        match scaling {
            Cell::Divide => pairs.for_each(|(old, &slope)| *old += slope / factor),
            _ => pairs.for_each(|(old, &slope)| *old += slope * factor),
        }
    });
    Ok(())
}
