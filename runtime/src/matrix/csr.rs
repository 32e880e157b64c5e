//! Compressed sparse rows. Where most rows are empty only the others are listed, so that memory and time
//! follow the non-zeros however large the sizes are.

use std::ops::Range;
use std::sync::Arc;

use super::Slots;
use super::grouping::{Grouped, InRanges, grouped};
use crate::base::{Result, parallel};
use crate::memory::{self, Array, Held};
use crate::simd::{prefetch_near, vectorized};

/// Where the entries are. A *slot* is a position in the list of stored rows.
#[derive(Debug)]
pub struct Pattern {
    pub rows: usize,
    pub cols: usize,
    /// The row in each slot, ascending; `None` if every row has a slot.
    pub row_ids: Option<Held<usize>>,
    /// Each slot's first entry, and then the number of entries.
    pub starts: Held<usize>,
    /// Strictly ascending within a row.
    pub columns: Held<usize>,
}

/// No stored value is zero.
#[derive(Debug)]
pub struct Csr {
    pub pattern: Arc<Pattern>,
    pub values: Held<f64>,
}

/// Whether an array with an element for each of `size` positions is affordable beside this many entries.
pub fn is_affordable(size: usize, entries: usize) -> bool {
    size / 8 <= entries + 16
}

impl Pattern {
    /// With a slot for every row.
    pub fn new(rows: usize, cols: usize, starts: Array<usize>, columns: Array<usize>) -> Pattern {
        Pattern { rows, cols, row_ids: None, starts: starts.into(), columns: columns.into() }
    }

    pub fn with_row_ids(self, row_ids: Option<Array<usize>>) -> Pattern {
        Pattern { row_ids: row_ids.map(Held::from), ..self }
    }

    pub fn slots(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn row_in(&self, slot: usize) -> usize {
        self.row_ids.as_ref().map_or(slot, |ids| ids[slot])
    }

    #[inline]
    pub fn entries_in(&self, slot: usize) -> Range<usize> {
        self.starts[slot]..self.starts[slot + 1]
    }

    /// The first slot whose row is not before `row`.
    #[inline]
    pub fn slot_from(&self, row: usize) -> usize {
        self.row_ids.as_ref().map_or(row, |ids| ids.partition_point(|&id| id < row))
    }

    #[inline(always)]
    pub fn entries_of(&self, row: usize) -> Range<usize> {
        match self.row_ids {
            None => self.entries_in(row),
            Some(_) => self.starts[self.slot_from(row)]..self.starts[self.slot_from(row + 1)],
        }
    }

    pub fn find(&self, row: usize, col: usize) -> Option<usize> {
        let entries = self.entries_of(row);
        self.columns[entries.clone()].binary_search(&col).ok().map(|position| entries.start + position)
    }

    /// Consecutive ranges of slots with about equally many entries, for `weight` units of work an entry.
    pub fn balanced_slots(&self, weight: usize) -> Vec<Range<usize>> {
        balanced(&self.starts, weight)
    }

    pub fn stored_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.slots()).map(|slot| self.row_in(slot))
    }
}

pub(super) fn balanced(starts: &[usize], weight: usize) -> Vec<Range<usize>> {
    let (slots, entries) = (starts.len() - 1, starts[starts.len() - 1]);
    let cuts = parallel::even_ranges(entries, parallel::task_count(entries.saturating_mul(weight))).into_iter().skip(1);
    let cuts = cuts.map(|entries| starts.partition_point(|&start| start < entries.start));
    let bounds: Vec<_> = [0].into_iter().chain(cuts).chain([slots]).collect();
    bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

impl Csr {
    /// No value may be zero.
    pub fn new(pattern: impl Into<Arc<Pattern>>, values: Array<f64>) -> Csr {
        Csr { pattern: pattern.into(), values: values.into() }
    }

    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[usize], &[f64]) {
        let entries = self.pattern.entries_of(row);
        (&self.pattern.columns[entries.clone()], &self.values[entries])
    }

    /// Asks for the entries of a row that is needed soon, and for the start of a later one.
    #[inline]
    pub fn fetch_rows(&self, soon: Option<&usize>, later: Option<&usize>) {
        let (Some(&soon), Some(&later), None) = (soon, later, &self.pattern.row_ids) else { return };
        prefetch_near(&self.pattern.starts[later]);
        for entry in [self.pattern.starts[soon], self.pattern.starts[soon] + 8] {
            prefetch_near(self.pattern.columns.as_ptr().wrapping_add(entry));
            prefetch_near(self.values.as_ptr().wrapping_add(entry));
        }
    }

    /// The row, columns and values of each of the slots.
    pub fn rows_in(&self, slots: Range<usize>) -> impl Iterator<Item = (usize, &[usize], &[f64])> {
        slots.map(|slot| {
            let entries = self.pattern.entries_in(slot);
            (self.pattern.row_in(slot), &self.pattern.columns[entries.clone()], &self.values[entries])
        })
    }

    /// The stored rows within a range of rows.
    pub fn rows_within(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, &[usize], &[f64])> {
        self.rows_in(self.pattern.slot_from(rows.start)..self.pattern.slot_from(rows.end))
    }

    pub fn stored_rows(&self) -> impl Iterator<Item = (usize, &[usize], &[f64])> {
        self.rows_in(0..self.pattern.slots())
    }

    /// Row, column and value, row by row.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.stored_rows()
            .flat_map(|(row, cols, values)| cols.iter().zip(values).map(move |(&col, &value)| (row, col, value)))
    }

    /// Other values at a pattern's entries, of which the zeros are dropped.
    pub fn with_values(pattern: Arc<Pattern>, values: Array<f64>) -> Result<Csr> {
        let unchecked = Csr::new(pattern, values);
        let pieces = unchecked.values.chunks(1 << 18).collect();
        if !parallel::map(pieces, |values| {
            Ok(vectorized!(values.iter().fold(false, |any, &value| any | (value == 0.0))))
        })?
        .contains(&true)
        {
            return Ok(unchecked);
        }
        Slots::of(&[&unchecked.pattern])?.filled(
            |row| unchecked.pattern.entries_of(row).len(),
            |row, mut room| {
                room.put_nonzeros(unchecked.row(row).0.iter().copied().zip(unchecked.row(row).1.iter().copied()))
            },
        )
    }

    /// From entries that come row by row, with ascending columns. `expected` is a guess at their number.
    pub fn from_sorted(
        rows: usize,
        cols: usize,
        expected: usize,
        entries: impl Iterator<Item = (usize, usize, f64)>,
    ) -> Result<Csr> {
        let mut builder = CsrBuilder::new(rows, cols, expected)?;
        entries.into_iter().try_for_each(|(row, col, value)| builder.push(row, col, value))?;
        builder.finish()
    }

    /// From `count` entries inside the matrix, in any order. Repeats add up, in the order given.
    pub fn from_entries(
        rows: usize,
        cols: usize,
        count: usize,
        entry: impl Fn(usize) -> (usize, usize, f64) + Sync,
    ) -> Result<Csr> {
        if is_affordable(rows, count) {
            let listing = InRanges(parallel::even_ranges(count, parallel::task_count(count)), |own: Range<usize>| {
                own.map(&entry)
            });
            let Grouped { starts, indices, values } = grouped(rows, &listing)?;
            return Slots::all([rows, cols]).filled(
                |row| starts[row + 1] - starts[row],
                |row, mut room| {
                    let own = starts[row]..starts[row + 1];
                    let count = room.put(0, (&indices[own.clone()], &values[own]), |col| col);
                    room.settle(count)
                },
            );
        }
        let mut order = Array::collect(count, 0..)?;
        parallel::sort_by_key(&mut order, |&position| (entry(position).0, entry(position).1, position));
        let summed = order.chunk_by(|&a, &b| (entry(a).0, entry(a).1) == (entry(b).0, entry(b).1)).map(|repeats| {
            let (row, col, _) = entry(repeats[0]);
            (row, col, repeats.iter().map(|&position| entry(position).2).sum())
        });
        Csr::from_sorted(rows, cols, count, summed)
    }

    /// One below another. In each, every row must have a slot.
    pub fn stacked(cols: usize, parts: &[&Csr]) -> Result<Csr> {
        let (rows, entries) =
            parts.iter().fold((0, 0), |(rows, entries), part| (rows + part.pattern.rows, entries + part.nnz()));
        let (mut starts, mut first) = (Array::with_capacity(rows + 1)?, 0);
        starts.push(0)?;
        for part in parts {
            starts.extend(&part.pattern.starts[1..])?;
            starts.iter_mut().rev().take(part.pattern.rows).for_each(|start| *start += first);
            first += part.nnz();
        }
        let (mut columns, mut values) = (Array::with_capacity(entries)?, Array::with_capacity(entries)?);
        parts
            .iter()
            .try_for_each(|part| columns.extend(&part.pattern.columns).and_then(|()| values.extend(&part.values)))?;
        Ok(Csr::new(Pattern::new(rows, cols, starts, columns), values))
    }

    pub fn transposed(&self) -> Result<Csr> {
        let Pattern { rows, cols, columns, .. } = &*self.pattern;
        if !is_affordable(*cols, self.nnz()) {
            let row_of = Array::collect(self.nnz(), self.entries().map(|entry| entry.0))?;
            return Csr::from_entries(*cols, *rows, self.nnz(), |entry| {
                (columns[entry], row_of[entry], self.values[entry])
            });
        }
        let turned = |slots| {
            self.rows_in(slots)
                .flat_map(|(row, cols, values)| cols.iter().zip(values).map(move |(&col, &value)| (col, row, value)))
        };
        let Grouped { starts, indices, values } = grouped(*cols, &InRanges(self.pattern.balanced_slots(1), turned))?;
        Ok(Csr::new(Pattern::new(*cols, *rows, starts, indices), values))
    }
}

/// Collects entries that come row by row, with ascending columns.
pub struct CsrBuilder {
    rows: usize,
    cols: usize,
    row_ids: Array<usize>,
    starts: Array<usize>,
    columns: Array<usize>,
    values: Array<f64>,
}

impl CsrBuilder {
    pub fn new(rows: usize, cols: usize, expected: usize) -> Result<Self> {
        memory::ensure_room(16.0 * expected as f64, || {
            format!("a sparse {rows}×{cols} matrix with {expected} entries")
        })?;
        let slots = expected.min(rows) + 1;
        let (row_ids, starts) = (Array::with_capacity(slots)?, Array::with_capacity(slots)?);
        Ok(CsrBuilder {
            rows,
            cols,
            row_ids,
            starts,
            columns: Array::with_capacity(expected)?,
            values: Array::with_capacity(expected)?,
        })
    }

    /// A zero is skipped.
    #[inline]
    pub fn push(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        if value == 0.0 {
            return Ok(());
        }
        if self.row_ids.last() != Some(&row) {
            self.row_ids.push(row)?;
            self.starts.push(self.columns.len())?;
        }
        self.columns.push(col)?;
        self.values.push(value)
    }

    pub fn finish(self) -> Result<Csr> {
        let CsrBuilder { rows, cols, row_ids, mut starts, columns, values } = self;
        starts.push(columns.len())?;
        let mut pattern = Pattern::new(rows, cols, starts, columns);
        if row_ids.len() < rows && is_affordable(rows, values.len()) {
            let mut slot = 0;
            let start_of = |row: usize| {
                slot += usize::from(slot < row_ids.len() && row_ids[slot] < row);
                pattern.starts[slot]
            };
            pattern.starts = Array::collect(rows + 1, (0..=rows).map(start_of))?.into();
        } else if row_ids.len() < rows {
            pattern.row_ids = Some(row_ids.into());
        }
        Ok(Csr::new(pattern, values))
    }
}
