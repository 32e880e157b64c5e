//! Makes a sparse matrix a row at a time, on all threads.

use std::ops::Range;

use super::widths::ColumnRunMut;
use super::{
    ColumnRoom, ColumnRun, Csr, Pattern, Stored, ValueRoom, ValueRun, ValueRunMut, either_width,
    ensure_room_for_entries, is_affordable, is_narrow,
};
use crate::base::{Result, parallel};
use crate::memory::Array;
use crate::simd::vectorized;

/// Up to this many entries are put in order by counting the smaller ones, without a branch.
const SHORT_ROW: usize = 32;

/// The rows that a new matrix stores.
pub struct Slots {
    size: [usize; 2],
    row_ids: Option<Array<usize>>,
    has_narrow_values: bool,
}

impl Slots {
    pub fn all(size: [usize; 2]) -> Slots {
        Slots { size, row_ids: None, has_narrow_values: false }
    }

    /// For a matrix that holds no values but this one's.
    pub fn for_values_of(self, source: &Csr) -> Slots {
        if source.values.is_narrow() { self.for_truths() } else { self }
    }

    /// For a matrix of ones.
    pub fn for_truths(self) -> Slots {
        Slots { has_narrow_values: is_narrow(self.size[1]), ..self }
    }

    /// For about this many entries, which lie in the rows that are named, in any order and any number of times.
    pub fn among(size: [usize; 2], entries: usize, mut rows: impl Iterator<Item = usize>) -> Result<Slots> {
        if is_affordable(size[0], entries) {
            return Ok(Slots::all(size));
        }
        let mut row_ids = Array::default();
        rows.try_for_each(|row| row_ids.push(row))?;
        row_ids.sort_unstable();
        row_ids.dedup();
        Ok(Slots { row_ids: (row_ids.len() < size[0]).then_some(row_ids), ..Slots::all(size) })
    }

    /// For entries in the rows that any of these matrices stores. All have one size.
    pub fn of(parts: &[&Pattern]) -> Result<Slots> {
        let entries = parts.iter().map(|part| part.nnz()).sum();
        Slots::among([parts[0].rows, parts[0].cols], entries, parts.iter().flat_map(|part| part.stored_rows()))
    }

    /// `write` gets a row with room for as many entries as `most` has said, and says how many it has written. They must have
    /// ascending columns and no zeros.
    pub fn filled(
        self,
        most: impl Fn(usize) -> usize + Sync,
        write: impl Fn(usize, Row) -> usize + Sync,
    ) -> Result<Csr> {
        let Slots { size: [rows, cols], row_ids, has_narrow_values } = self;
        let (slots, row_in) =
            (row_ids.as_ref().map_or(rows, |ids| ids.len()), |slot| row_ids.as_ref().map_or(slot, |ids| ids[slot]));
        let mut starts = Array::<usize>::scratch(slots + 1)?;
        parallel::for_each_piece(&mut starts[1..], parallel::rows_per_task(4), |first, counts| {
            (first..).zip(counts).for_each(|(slot, count)| *count = most(row_in(slot)));
        });
        starts[0] = 0;
        let room = starts.iter_mut().fold(0usize, |total, count| {
            *count = total.saturating_add(*count);
            *count
        });
        ensure_room_for_entries([rows, cols], room as f64)?;
        let (mut columns, mut values) =
            (ColumnRoom::scratch(is_narrow(cols), room)?, ValueRoom::scratch(has_narrow_values, room)?);
        let tasks = super::csr::balanced(&starts, 4);
        let stretches: Vec<Range<usize>> = tasks.iter().map(|slots| starts[slots.start]..starts[slots.end]).collect();
        let lengths = || stretches.iter().map(Range::len);
        let rooms = columns.split(lengths()).into_iter().zip(values.split(lengths()));
        let ends = parallel::split(&mut starts[1..], tasks.iter().map(Range::len));
        let counts = parallel::map(
            tasks.iter().zip(&stretches).zip(rooms).zip(ends).collect(),
            |(((slots, stretch), (mut columns, mut values)), ends)| {
                let (mut used, mut start) = (0, stretch.start);
                for (slot, end) in slots.clone().zip(ends) {
                    let own = used..used + (*end - std::mem::replace(&mut start, *end));
                    used +=
                        write(row_in(slot), Row { columns: columns.within(own.clone()), values: values.within(own) });
                    *end = stretch.start + used;
                }
                Ok(used)
            },
        )?;

        // Rows that were shorter than they might have been leave a gap behind each task's.
        let (mut moves, mut total) = (Vec::new(), 0);
        for ((slots, stretch), count) in tasks.iter().zip(&stretches).zip(counts) {
            starts[slots.start + 1..slots.end + 1].iter_mut().for_each(|end| *end -= stretch.start - total);
            moves.push(stretch.start..stretch.start + count);
            total += count;
        }
        let columns = || Result::Ok(either_width!(map columns, items => closed_up(items, &moves, total)?));
        let values = || Result::Ok(either_width!(map values, items => closed_up(items, &moves, total)?));
        let (columns, values) = match parallel::pays(total) && total < room {
            true => parallel::beside(columns, values),
            false => (columns(), values()),
        };
        Ok(Csr::new(Pattern::new(rows, cols, starts, columns?).with_row_ids(row_ids), values?))
    }
}

/// Only these stretches, one after another.
fn closed_up<T: bytemuck::Pod>(mut items: Array<T>, stretches: &[Range<usize>], total: usize) -> Result<Array<T>> {
    if 3 * total < items.len() {
        let mut few = Array::with_capacity(total)?;
        return stretches.iter().try_for_each(|stretch| few.extend(&items[stretch.clone()])).map(|()| few);
    }
    let mut end = 0;
    for stretch in stretches {
        if stretch.start > end {
            items.copy_within(stretch.clone(), end);
        }
        end += stretch.len();
    }
    items.truncate(total);
    Ok(items)
}

/// Room for the entries of one row.
pub struct Row<'a> {
    columns: ColumnRunMut<'a>,
    values: ValueRunMut<'a>,
}

impl Row<'_> {
    /// Writes entries from a place on, and gives the place behind them.
    #[inline]
    pub fn put(
        &mut self,
        place: usize,
        (columns, values): (ColumnRun, ValueRun),
        moved: impl Fn(usize) -> usize,
    ) -> usize {
        either_width!(columns, columns => self.columns.put(place, columns, moved));
        either_width!(values, values => self.values.put(place, values, |value| value));
        place + columns.len()
    }

    /// Writes those of the entries that are not zero, and gives their number. There must be room for all.
    #[inline]
    pub fn put_nonzeros(&mut self, entries: impl Iterator<Item = (usize, f64)>) -> usize {
        either_width!(&mut self.columns, columns => either_width!(&mut self.values, values => {
            entries.fold(0, |count, (col, value)| {
                (columns[count], values[count]) = (Stored::stored(col), Stored::stored(value));
                count + usize::from(value != 0.0)
            })
        }))
    }

    /// Puts the first entries in order, adds up repeats in the order given, and drops zeros. Gives how many are left.
    pub fn settle(&mut self, count: usize) -> usize {
        either_width!(&mut self.columns, columns => either_width!(&mut self.values, values => {
            settle(&mut columns[..count], &mut values[..count])
        }))
    }
}

fn settle<I: Stored<Full = usize>, V: Stored<Full = f64>>(columns: &mut [I], values: &mut [V]) -> usize {
    match columns.len() {
        _ if columns.is_sorted() => {}
        // The keys of a short row hold each entry's place below its column.
        ..=16 if size_of::<I>() == 4 => sort_short::<16, I, V>(columns, values),
        ..=SHORT_ROW if size_of::<I>() == 4 => sort_short::<SHORT_ROW, I, V>(columns, values),
        _ => {
            let mut pairs: Vec<(I, V)> = columns.iter().copied().zip(values.iter().copied()).collect();
            pairs.sort_by_key(|pair| pair.0.full());
            columns.iter_mut().zip(values.iter_mut()).zip(pairs).for_each(|((col, value), pair)| (*col, *value) = pair);
        }
    }
    let (mut kept, mut sum) = (0, 0.0);
    for entry in 0..columns.len() {
        sum += values[entry].full();
        if columns.get(entry + 1) != Some(&columns[entry]) {
            (columns[kept], values[kept]) = (columns[entry], V::stored(sum));
            kept += usize::from(std::mem::take(&mut sum) != 0.0);
        }
    }
    kept
}

#[inline]
fn sort_short<const N: usize, I: Stored<Full = usize>, V: Stored>(columns: &mut [I], values: &mut [V]) {
    let (mut keys, mut old, mut places) = ([0i64; N], [V::zeroed(); N], [0usize; N]);
    for (at, (&col, &value)) in columns.iter().zip(&*values).enumerate() {
        (keys[at], old[at]) = ((col.full() * N + at) as i64, value);
    }
    vectorized!(for &other in &keys[..columns.len()] {
        for at in 0..N {
            places[at] += usize::from(other < keys[at]);
        }
    });
    for at in 0..columns.len() {
        (columns[places[at]], values[places[at]]) = (I::stored(keys[at] as usize / N), old[at]);
    }
}
