//! Sparse × dense for a sparse operand with long rows, blocked for the second-level cache like a dense product.
//!
//! The dense operand is cut into tiles of a band of rows by a run of columns. Each sparse row has enough
//! entries in one band to repay loading and storing its run of sums.

use std::ops::Range;

use crate::base::{Context, Result, parallel};
use crate::matrix::{Csr, Real};
use crate::memory::Array;
use crate::simd::{Block, Level, prefetch, vectorized};

/// The blocks in a run: as many sums as fit in registers.
const RUN: usize = 8;
/// The rows in a band, so that a tile takes 384 kB.
const BAND: usize = 768;
const FEWEST_ENTRIES_IN_BAND: usize = 16;

pub fn suits<T: Real>(context: &Context, a: &Csr, width: usize) -> bool {
    let cells = a.pattern.rows as f64 * a.pattern.cols as f64;
    let is_full = a.nnz() as f64 / cells * BAND.min(a.pattern.cols) as f64 >= FEWEST_ENTRIES_IN_BAND as f64;
    is_full && width >= 2 * RUN * T::Block::LANES && a.pattern.rows >= 256 * context.threads
}

pub fn product<T: Real>(context: &Context, a: &Csr, b: &[T], width: usize, result: &mut [T]) -> Result<()> {
    let tasks = parallel::even_ranges(a.pattern.rows, context.threads);
    let pieces = parallel::split(result, tasks.iter().map(|rows| rows.len() * width));
    parallel::map(tasks.into_iter().zip(pieces).collect(), |(rows, sums)| {
        let (run, mut tile) = (RUN * T::Block::LANES, Array::<T>::zeroed(BAND * RUN * T::Block::LANES)?);
        sums.fill(T::ZERO);
        for (first, b) in (0..).step_by(BAND).zip(b.chunks(BAND * width)) {
            let band = Band::of(a, rows.clone(), first..first + BAND)?;
            for cols in (0..width).step_by(run).map(|col| col..width.min(col + run)) {
                for (to, from) in tile.chunks_exact_mut(run).zip(b.chunks_exact(width)) {
                    to[..cols.len()].copy_from_slice(&from[cols.clone()]);
                }
                vectorized!(|level| band.add_to(
                    T::Block::split(&tile).0.as_chunks().0,
                    sums,
                    width,
                    cols.clone(),
                    level
                ));
                context.check_cancelled()?;
            }
        }
        Ok(())
    })
    .map(drop)
}

/// Some rows' entries within a band, packed so that they are read in one sweep.
struct Band<T: Real> {
    ends: Array<usize>,
    positions: Array<u16>,
    values: Array<T>,
}

impl<T: Real> Band<T> {
    fn of(a: &Csr, rows: Range<usize>, inner: Range<usize>) -> Result<Self> {
        let mut band =
            Band { ends: Array::with_capacity(rows.len())?, positions: Array::default(), values: Array::default() };
        for (cols, values) in rows.map(|row| a.row(row)) {
            for entry in cols.count_below(inner.start)..cols.count_below(inner.end) {
                band.positions.push((cols.at(entry) - inner.start) as u16)?;
                band.values.push(T::of(values.at(entry)))?;
            }
            band.ends.push(band.values.len())?;
        }
        Ok(band)
    }

    #[inline(always)]
    fn add_to(&self, tile: &[[T::Block; RUN]], sums: &mut [T], width: usize, cols: Range<usize>, level: Level) {
        let mut start = 0;
        for (&end, row) in self.ends.iter().zip(sums.chunks_exact_mut(width)) {
            let row = &mut row[cols.clone()];
            (0..RUN).for_each(|block| prefetch(row.as_ptr().wrapping_add(block * T::Block::LANES)));
            let mut run = [T::Block::splat(T::ZERO, level); RUN];
            for (&position, &value) in self.positions[start..end].iter().zip(&self.values[start..end]) {
                let source = &tile[usize::from(position)];
                for block in 0..RUN {
                    run[block] = source[block].times_plus(T::Block::splat(value, level), run[block], level);
                }
            }
            let finished = run;
            row.iter_mut().zip(bytemuck::cast_slice::<_, T>(&finished)).for_each(|(sum, more)| *sum += *more);
            start = end;
        }
    }
}
