//! Takes and changes the rows that a list names. They may lie anywhere in a large table, so each is fetched some rows ahead.
//!
//! All rows must be contiguous, and the list's positions inside the table.

use marlin_compiler::ops::Update;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use crate::base::parallel;
use crate::matrix::Real;
use crate::simd::{prefetch_near, vectorized};

const AHEAD: usize = 12;
/// The processor fetches the rest of a long row by itself.
const MOST_FETCHED_BYTES: usize = 256;
const LINE: usize = 64;
/// Waiting for a row takes as long as going through this many elements.
const ELEMENTS_PER_WAIT: usize = 32;

#[inline(always)]
fn fetch<T>(table: &ArrayView2<T>, row: Option<&usize>) {
    let Some(&row) = row else { return };
    let start = table.as_ptr().wrapping_offset(row as isize * table.strides()[0]).cast::<u8>();
    let bytes = (table.ncols() * size_of::<T>()).min(MOST_FETCHED_BYTES);
    (0..bytes.div_ceil(LINE)).for_each(|line| prefetch_near(start.wrapping_add(line * LINE)));
    prefetch_near(start.wrapping_add(bytes - 1));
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
            fetch(&table, rows.get(position + AHEAD));
            destination.copy_from_slice(row_of(&table, rows[position]));
        }
    });
}

/// Each thread has a band of the table to itself, so a row that is listed twice changes in the list's order.
pub fn update<T: Real>(mut table: ArrayViewMut2<T>, rows: &[usize], update: Update, values: ArrayView2<T>) {
    let threads =
        if parallel::pays(rows.len() * (table.ncols() + ELEMENTS_PER_WAIT)) { parallel::threads() } else { 1 };
    let height = table.nrows().div_ceil(threads);
    let bands = table.axis_chunks_iter_mut(Axis(0), height).zip((0..).step_by(height));
    parallel::for_each(bands.collect(), |(mut band, top)| {
        const BATCH: usize = 512;
        let (mut own, mut sources) = ([0; BATCH], [0; BATCH]);
        for (first, batch) in (0..).step_by(BATCH).zip(rows.chunks(BATCH)) {
            let mut count = 0;
            for (source, &row) in (first..).zip(batch) {
                (own[count], sources[count]) = (row.wrapping_sub(top), source);
                count += usize::from(own[count] < band.nrows());
            }
            let own = &own[..count];
            own.iter().take(AHEAD).for_each(|row| fetch(&band.view(), Some(row)));
            vectorized!(for (position, (&row, &source)) in own.iter().zip(&sources).enumerate() {
                fetch(&band.view(), own.get(position + AHEAD));
                let pairs = band.row_mut(row).into_slice().unwrap_or_default().iter_mut().zip(row_of(&values, source));
                match update {
                    Update::Replace => pairs.for_each(|(old, &given)| *old = given),
                    Update::Add => pairs.for_each(|(old, &given)| *old += given),
                    Update::Subtract => pairs.for_each(|(old, &given)| *old = *old - given),
                }
            });
        }
    });
}
