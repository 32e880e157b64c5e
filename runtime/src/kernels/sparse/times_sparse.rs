//! Sparse × sparse, a row at a time (Gustavson's method): one pass counts each row's entries, and one computes them.

use std::ops::Range;

use marlin_compiler::facts::Element;

use crate::base::{Context, Result, parallel};
use crate::matrix::{
    ColumnRun, Columns, Csr, Pattern, Stored, ValueRoom, ValueRun, ValueRunMut, View, either_width, is_affordable,
};
use crate::memory::{self, Array};
use crate::simd::folds::mask_of;
use crate::simd::vectorized;

pub fn product<I: Stored<Full = usize>, V: Stored<Full = f64>>(
    context: &Context,
    a: &Csr,
    b: View<I, V>,
    multiplications: usize,
    element: Element,
) -> Result<Csr>
where
    Columns: From<Array<I>>,
{
    let (rows, cols, slots) = (a.pattern.rows, b.pattern.cols, a.pattern.slots());
    let tasks = a.pattern.balanced_slots(1 + multiplications / a.nnz().max(1));
    let has_dense_row = is_affordable(cols, multiplications / tasks.len());

    // Counting can take hours, so a result that is sure to be too large is refused first.
    let longest_term =
        |inner: ColumnRun| inner.iter().map(|inner| b.pattern.entries_of(inner).len()).max().unwrap_or(0);
    let has_narrow_values = b.pattern.has_narrow_values(element);
    let entry_bytes = size_of::<I>() + if has_narrow_values { 4 } else { 8 };
    let ensure_room = |count: f64| {
        memory::ensure_room(entry_bytes as f64 * count, || {
            format!("a sparse {rows}×{cols} matrix with {count} or more entries")
        })
    };
    ensure_room(a.stored_rows().map(|(_, inner, _)| longest_term(inner) as f64).sum())?;

    let mut starts = Array::<usize>::zeroed(slots + 1)?;
    let counts = parallel::split(&mut starts[1..], tasks.iter().map(Range::len));
    parallel::map(tasks.iter().cloned().zip(counts).collect(), |(slots, counts)| {
        let mut row = Row::new(b, has_dense_row, false)?;
        let (mut so_far, mut checked) = (0.0, 0.0);
        vectorized!({
            for ((_, inner, _), count) in a.rows_in(slots).zip(counts) {
                *count = row.count(inner);
                so_far += *count as f64;
                if so_far > 1.25 * checked {
                    ensure_room(so_far).map(|()| checked = so_far)?;
                }
                context.check_cancelled()?;
            }
            Ok(())
        })
    })?;
    (0..slots).for_each(|slot| starts[slot + 1] += starts[slot]);

    let count = starts[slots];
    ensure_room(count as f64)?;
    let (mut columns, mut values) = (Array::<I>::scratch(count)?, ValueRoom::scratch(has_narrow_values, count)?);
    let lengths = || tasks.iter().map(|slots| starts[slots.end] - starts[slots.start]);
    let pieces = parallel::split(&mut columns, lengths()).into_iter().zip(values.split(lengths()));
    parallel::map(tasks.iter().cloned().zip(pieces).collect(), |(slots, (columns, mut values))| {
        let (mut row, base) = (Row::new(b, has_dense_row, true)?, starts[slots.start]);
        vectorized!(for (slot, (_, inner, factors)) in slots.clone().zip(a.rows_in(slots)) {
            let own = starts[slot] - base..starts[slot + 1] - base;
            row.compute(inner, factors, &mut columns[own.clone()], values.within(own));
        });
        context.check_cancelled()
    })?;
    let row_ids = a.pattern.row_ids.as_deref().map(Array::copy_of).transpose()?;
    Csr::with_values(Pattern::new(rows, cols, starts, columns).with_row_ids(row_ids).into(), values)
}

/// Scratch space for one row of the product. Between rows, its marks and sums are zero.
struct Row<'a, I, V> {
    b: View<'a, I, V>,
    /// A bit for each column; empty if there are too many columns for that.
    marks: Array<u64>,
    sums: Array<f64>,
    /// While counting, the number of the last row that had each column, from 1.
    stamps: Array<u32>,
    stamp: u32,
    terms: Vec<(usize, f64)>,
}

impl<'a, I: Stored<Full = usize>, V: Stored<Full = f64>> Row<'a, I, V> {
    fn new(b: View<'a, I, V>, has_dense_row: bool, with_sums: bool) -> Result<Self> {
        let cols = if has_dense_row { b.pattern.cols } else { 0 };
        Ok(Row {
            b,
            marks: Array::zeroed(if with_sums { cols.div_ceil(64) } else { 0 })?,
            stamps: Array::zeroed(if with_sums { 0 } else { cols })?,
            stamp: 0,
            sums: Array::zeroed(if with_sums { cols } else { 0 })?,
            terms: Vec::new(),
        })
    }

    /// Whether going through all marks is cheaper than sorting the row's terms.
    #[inline(always)]
    fn scans_marks(&self, inner: ColumnRun) -> bool {
        let terms: usize = inner.iter().map(|inner| self.b.pattern.entries_of(inner).len()).sum();
        !self.marks.is_empty() && self.marks.len() <= 48 * terms
    }

    /// Stable, so that the terms of each entry add up in the same order as they do in `sums`.
    fn sort_terms(&mut self, inner: ColumnRun, factor: impl Fn(usize) -> f64) {
        self.terms.clear();
        for (position, inner) in inner.iter().enumerate() {
            let (cols, values) = self.b.row(inner);
            self.terms
                .extend(cols.iter().zip(values).map(|(col, value)| (col.full(), factor(position) * value.full())));
        }
        self.terms.sort_by_key(|term| term.0);
    }

    #[inline(always)]
    fn count(&mut self, inner: ColumnRun) -> usize {
        if self.stamps.is_empty() || self.stamp == u32::MAX {
            self.sort_terms(inner, |_| 0.0);
            return self.terms.chunk_by(|a, b| a.0 == b.0).count();
        }
        self.stamp += 1;
        let (stamps, stamp, mut count) = (&mut self.stamps[..], self.stamp, 0);
        for inner in inner.iter() {
            for &col in self.b.row(inner).0 {
                count += usize::from(std::mem::replace(&mut stamps[col.full()], stamp) != stamp);
            }
        }
        count
    }

    #[inline(always)]
    fn compute(&mut self, inner: ColumnRun, factors: ValueRun, columns: &mut [I], values: ValueRunMut) {
        if !self.scans_marks(inner) {
            self.sort_terms(inner, |position| factors.at(position));
            let runs = self.terms.chunk_by(|a, b| a.0 == b.0);
            return either_width!(values, values => for (terms, (col, value)) in runs.zip(columns.iter_mut().zip(values)) {
                (*col, *value) = (I::stored(terms[0].0), Stored::stored(terms.iter().map(|term| term.1).sum::<f64>()));
            });
        }
        let (marks, sums) = (&mut self.marks[..], &mut self.sums[..]);
        for (inner, factor) in inner.iter().zip(factors.iter()) {
            let (cols, values) = self.b.row(inner);
            for (col, value) in cols.iter().zip(values).map(|(col, value)| (col.full(), value.full())) {
                marks[col / 64] |= 1 << (col % 64);
                sums[col] += factor * value;
            }
        }
        let mut next = 0;
        for (group, words) in marks.chunks_mut(64).enumerate() {
            let mut used = mask_of(words, |word| word != 0);
            while used != 0 {
                let position = used.trailing_zeros() as usize;
                let (mut bits, first) = (std::mem::take(&mut words[position]), 64 * (64 * group + position));
                let found = bits.count_ones() as usize;
                let mut write = |slots: &mut [I]| {
                    for slot in slots {
                        *slot = I::stored(first + bits.trailing_zeros() as usize);
                        bits &= bits.wrapping_sub(1);
                    }
                };
                // Writing a fixed number, of which later words overwrite the excess, spares a branch that cannot be predicted.
                match columns[next..].first_chunk_mut::<4>() {
                    Some(slots) if found <= 4 => write(slots),
                    _ => write(&mut columns[next..next + found]),
                }
                (next, used) = (next + found, used & (used - 1));
            }
        }
        either_width!(values, values => for (value, col) in values.iter_mut().zip(&*columns) {
            *value = Stored::stored(std::mem::take(&mut sums[col.full()]));
        })
    }
}
