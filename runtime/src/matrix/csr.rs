//! Compressed sparse rows. Where most rows are empty only the others are listed, so that memory and time
//! follow the non-zeros however large the sizes are.

use std::ops::Range;
use std::sync::Arc;

use marlin_compiler::facts::Element;

use super::grouping::{Grouped, InRanges, grouped};
use super::{
    ColumnRoom, ColumnRun, Columns, CsrBuilder, Slots, Stored, ValueRoom, ValueRun, Values, Width, either_width,
    is_narrow,
};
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
    pub columns: Columns,
}

/// No stored value is zero. The values are narrow only if the columns are.
#[derive(Debug)]
pub struct Csr {
    pub pattern: Arc<Pattern>,
    pub values: Values,
}

/// A matrix whose widths are known, for the loops that go through many entries.
#[derive(Clone, Copy)]
pub struct View<'a, I, V> {
    pub pattern: &'a Pattern,
    pub columns: &'a [I],
    pub values: &'a [V],
}

/// Evaluates an expression for the [`View`] of a matrix.
macro_rules! with_view {
    ($csr:expr, $view:ident => $body:expr) => {{
        use $crate::matrix::Width::{Narrow, Wide};
        let csr: &$crate::matrix::Csr = $csr;
        match (csr.pattern.columns.all(), csr.values.all()) {
            (Narrow(columns), Narrow(values)) => {
                let $view = $crate::matrix::View { pattern: &csr.pattern, columns, values };
                $body
            }
            (Narrow(columns), Wide(values)) => {
                let $view = $crate::matrix::View { pattern: &csr.pattern, columns, values };
                $body
            }
            (Wide(columns), Wide(values)) => {
                let $view = $crate::matrix::View { pattern: &csr.pattern, columns, values };
                $body
            }
            (Wide(_), Narrow(_)) => unreachable!("wide columns have wide values"),
        }
    }};
}
pub(crate) use with_view;

impl<'a, I, V> View<'a, I, V> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&'a [I], &'a [V]) {
        let entries = self.pattern.entries_of(row);
        (&self.columns[entries.clone()], &self.values[entries])
    }

    #[inline(always)]
    pub fn rows_in(self, slots: Range<usize>) -> impl Iterator<Item = (usize, &'a [I], &'a [V])> {
        self.pattern.ranges_in(slots).map(|(row, own)| (row, &self.columns[own.clone()], &self.values[own]))
    }
}

pub fn ensure_room_for_entries([rows, cols]: [usize; 2], entries: f64) -> Result<()> {
    let bytes = if is_narrow(cols) { 12.0 } else { 16.0 };
    memory::ensure_room(bytes * entries, || format!("a sparse {rows}×{cols} matrix with {entries} entries"))
}

/// Whether an array with an element for each of `size` positions is affordable beside this many entries.
pub fn is_affordable(size: usize, entries: usize) -> bool {
    size / 8 <= entries + 16
}

impl Pattern {
    /// With a slot for every row.
    pub fn new(rows: usize, cols: usize, starts: Array<usize>, columns: impl Into<Columns>) -> Pattern {
        Pattern { rows, cols, row_ids: None, starts: starts.into(), columns: columns.into() }
    }

    pub fn with_row_ids(self, row_ids: Option<Array<usize>>) -> Pattern {
        Pattern { row_ids: row_ids.map(Held::from), ..self }
    }

    /// A copy that has these in place of its own.
    pub fn with_columns(&self, columns: Columns) -> Result<Pattern> {
        let row_ids = self.row_ids.as_deref().map(Array::copy_of).transpose()?;
        Ok(Pattern::new(self.rows, self.cols, Array::copy_of(&self.starts)?, columns).with_row_ids(row_ids))
    }

    pub fn nnz(&self) -> usize {
        self.starts[self.slots()]
    }

    /// Whether the values of this element at its entries take 32 bits.
    pub fn has_narrow_values(&self, element: Element) -> bool {
        self.columns.is_narrow() && element != Element::F64
    }

    /// The row and the entries of each of the slots.
    #[inline(always)]
    pub fn ranges_in(&self, slots: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        slots.map(|slot| (self.row_in(slot), self.entries_in(slot)))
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

    #[inline]
    pub fn find(&self, row: usize, col: usize) -> Option<usize> {
        let entries = self.entries_of(row);
        self.columns.all().within(entries.clone()).find(col).map(|position| entries.start + position)
    }

    /// Consecutive ranges of slots with about equally many entries, for `weight` units of work an entry.
    pub fn balanced_slots(&self, weight: usize) -> Vec<Range<usize>> {
        balanced(&self.starts, weight)
    }

    /// One of so many ranges of slots with about equally many entries. Empty slots at the end are in none.
    pub fn share_of_slots(&self, part: usize, parts: usize) -> Range<usize> {
        let entries = self.starts[self.slots()];
        let first_of = |part: usize| self.starts.partition_point(|&start| start < entries * part / parts);
        first_of(part)..first_of(part + 1)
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
    pub fn new(pattern: impl Into<Arc<Pattern>>, values: impl Into<Values>) -> Csr {
        let csr = Csr { pattern: pattern.into(), values: values.into() };
        assert!(csr.pattern.columns.is_narrow() || !csr.values.is_narrow());
        csr
    }

    pub fn nnz(&self) -> usize {
        self.values.all().len()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> (ColumnRun<'_>, ValueRun<'_>) {
        self.within(self.pattern.entries_of(row))
    }

    #[inline(always)]
    pub fn within(&self, entries: Range<usize>) -> (ColumnRun<'_>, ValueRun<'_>) {
        (self.pattern.columns.all().within(entries.clone()), self.values.all().within(entries))
    }

    /// The columns and values of a row.
    #[inline(always)]
    pub fn pairs_of(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let (cols, values) = self.row(row);
        cols.iter().zip(values.iter())
    }

    /// Asks for the entries of a row that is needed soon, and for the start of a later one.
    #[inline]
    pub fn fetch_rows(&self, soon: Option<&usize>, later: Option<&usize>) {
        let (Some(&soon), Some(&later), None) = (soon, later, &self.pattern.row_ids) else { return };
        prefetch_near(&self.pattern.starts[later]);
        for entry in [self.pattern.starts[soon], self.pattern.starts[soon] + 8] {
            either_width!(&self.pattern.columns, columns => prefetch_near(columns.as_ptr().wrapping_add(entry)));
            either_width!(&self.values, values => prefetch_near(values.as_ptr().wrapping_add(entry)));
        }
    }

    /// The row, columns and values of each of the slots.
    pub fn rows_in(&self, slots: Range<usize>) -> impl Iterator<Item = (usize, ColumnRun<'_>, ValueRun<'_>)> {
        self.pattern.ranges_in(slots).map(|(row, entries)| {
            let (cols, values) = self.within(entries);
            (row, cols, values)
        })
    }

    /// The stored rows within a range of rows.
    pub fn rows_within(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, ColumnRun<'_>, ValueRun<'_>)> {
        self.rows_in(self.pattern.slot_from(rows.start)..self.pattern.slot_from(rows.end))
    }

    pub fn stored_rows(&self) -> impl Iterator<Item = (usize, ColumnRun<'_>, ValueRun<'_>)> {
        self.rows_in(0..self.pattern.slots())
    }

    /// Row, column and value, row by row.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.stored_rows()
            .flat_map(|(row, cols, values)| cols.iter().zip(values.iter()).map(move |(col, value)| (row, col, value)))
    }

    /// Other values at a pattern's entries, of which the zeros are dropped.
    pub fn with_values(pattern: Arc<Pattern>, values: impl Into<Values>) -> Result<Csr> {
        let unchecked = Csr::new(pattern, values);
        let have_zeros = either_width!(&unchecked.values, values => {
            parallel::map(values.chunks(1 << 18).collect(), |values| {
                Ok(vectorized!(values.iter().fold(false, |any, &value| any | (value == 0.0))))
            })?
        });
        if !have_zeros.contains(&true) {
            return Ok(unchecked);
        }
        Slots::of(&[&unchecked.pattern])?.for_values_of(&unchecked).filled(
            |row| unchecked.pattern.entries_of(row).len(),
            |row, mut room| {
                with_view!(&unchecked, view => {
                    let (cols, values) = view.row(row);
                    room.put_nonzeros(cols.iter().zip(values).map(|(col, value)| (col.full(), value.full())))
                })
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
                    let count = room.put(0, (Width::Wide(&indices[own.clone()]), Width::Wide(&values[own])), |col| col);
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
        let mut columns = ColumnRoom::with_capacity(is_narrow(cols), entries)?;
        let are_narrow = is_narrow(cols) && parts.iter().all(|part| part.values.is_narrow());
        let mut values = ValueRoom::with_capacity(are_narrow, entries)?;
        parts.iter().try_for_each(|part| {
            columns.extend(part.pattern.columns.all()).and_then(|()| values.extend(part.values.all()))
        })?;
        Ok(Csr::new(Pattern::new(rows, cols, starts, columns), values))
    }

    pub fn transposed(&self) -> Result<Csr> {
        let Pattern { rows, cols, columns, .. } = &*self.pattern;
        if !is_affordable(*cols, self.nnz()) || !is_narrow(*rows) {
            let row_of = Array::collect(self.nnz(), self.entries().map(|entry| entry.0))?;
            return Csr::from_entries(*cols, *rows, self.nnz(), |entry| {
                (columns.all().at(entry), row_of[entry], self.values.all().at(entry))
            });
        }
        with_view!(self, view => {
            let turned = |slots| {
                view.rows_in(slots).flat_map(|(row, cols, values)| {
                    cols.iter().zip(values).map(move |(col, &value)| (col.full(), row as u32, value))
                })
            };
            let Grouped { starts, indices, values } = grouped(*cols, &InRanges(self.pattern.balanced_slots(1), turned))?;
            Ok(Csr::new(Pattern::new(*cols, *rows, starts, indices), values))
        })
    }
}
