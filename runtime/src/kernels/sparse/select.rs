//! Taking and changing parts of a sparse matrix.

use std::ops::Range;

use marlin_compiler::ops::Update;

use super::entries::spread;
use crate::base::{Result, parallel};
use crate::kernels::positions::Positions;
use crate::matrix::grouping::{Grouped, InRanges, grouped};
use crate::matrix::{Csr, Real, Slots, Sparse, is_affordable, with_real};
use crate::memory::Array;

const AHEAD: usize = 8;

/// Answers which places of an index name a given position.
enum Lookup {
    Range(Range<usize>),
    /// The places, grouped by their positions.
    Table(Grouped<usize, ()>),
    /// The positions in ascending order, and their places.
    Sorted(Array<usize>, Array<usize>),
}

impl Lookup {
    /// For about this many questions, on positions below `size`.
    fn new(positions: &Positions, size: usize, questions: usize) -> Result<Lookup> {
        let list = match positions {
            Positions::Range(range) => return Ok(Lookup::Range(range.clone())),
            Positions::Listed(list) => list,
        };
        if is_affordable(size, questions.max(list.len())) {
            let pieces = parallel::even_ranges(list.len(), parallel::task_count(list.len()));
            return grouped(size, &InRanges(pieces, |own: Range<usize>| own.map(|place| (list[place], place, ()))))
                .map(Lookup::Table);
        }
        let mut places = Array::collect(list.len(), 0..)?;
        places.sort_by_key(|&place| list[place]);
        Ok(Lookup::Sorted(Array::collect(list.len(), places.iter().map(|&place| list[place]))?, places))
    }

    /// Ascending.
    #[inline]
    fn places(&self, position: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        let (found, places): (_, Option<&[usize]>) = match self {
            Lookup::Range(range) if range.contains(&position) => {
                (position - range.start..position - range.start + 1, None)
            }
            Lookup::Range(_) => (0..0, None),
            Lookup::Table(table) => (table.starts[position]..table.starts[position + 1], Some(&table.indices)),
            Lookup::Sorted(positions, places) => (
                positions.partition_point(|&own| own < position)..positions.partition_point(|&own| own <= position),
                Some(places),
            ),
        };
        found.map(move |at| places.map_or(at, |places| places[at]))
    }
}

pub fn select(sparse: &Sparse, rows: &Positions, cols: &Positions) -> Result<Sparse> {
    // A few rows or columns come from the form that stores them together, which is made once and then kept.
    let share = |picked: &Positions, size: usize| picked.len() as f64 / size.max(1) as f64;
    let (row_share, col_share) = (share(rows, sparse.size().0), share(cols, sparse.size().1));
    let by_columns = if sparse.as_stored().1 { 16.0 * row_share >= col_share } else { 16.0 * col_share < row_share };
    let source = sparse.clone().transposed_if(by_columns);
    let (rows, cols) = if by_columns { (cols, rows) } else { (rows, cols) };
    Ok(Sparse::new(select_by_rows(source.by_rows()?, rows, cols)?, sparse.element()).transposed_if(by_columns))
}

fn select_by_rows(csr: &Csr, rows: &Positions, cols: &Positions) -> Result<Csr> {
    let size = [rows.len(), cols.len()];
    let (slots, entries) = match rows {
        Positions::Range(range) => {
            let [first, end] = [range.start, range.end].map(|row| csr.pattern.starts[csr.pattern.slot_from(row)]);
            (
                Slots::among(size, end - first, csr.rows_within(range.clone()).map(|own| own.0 - range.start))?,
                end - first,
            )
        }
        Positions::Listed(list) => {
            (Slots::all(size), list.len().saturating_mul(csr.nnz() / csr.pattern.slots().max(1)))
        }
    };
    let slots = slots.for_values_of(csr);
    if let Positions::Range(range) = cols {
        let inside = |row: usize| {
            let (columns, values) = csr.row(rows.at(row));
            let first = if range.start == 0 { 0 } else { columns.count_below(range.start) };
            let end = if range.end == csr.pattern.cols { columns.len() } else { columns.count_below(range.end) };
            (columns.within(first..end), values.within(first..end))
        };
        return slots.filled(
            |row| inside(row).0.len(),
            |row, mut room| {
                if let Positions::Listed(list) = rows {
                    csr.fetch_rows(list.get(row + AHEAD), list.get(row + 2 * AHEAD));
                }
                room.put(0, inside(row), |col| col - range.start)
            },
        );
    }
    let lookup = Lookup::new(cols, csr.pattern.cols, entries)?;
    slots.filled(
        |row| csr.row(rows.at(row)).0.iter().map(|col| lookup.places(col).len()).sum(),
        |row, mut room| {
            let moved =
                csr.pairs_of(rows.at(row)).flat_map(|(col, value)| lookup.places(col).map(move |place| (place, value)));
            let count = room.put_nonzeros(moved);
            room.settle(count)
        },
    )
}

/// `value` broadcasts into the selection.
pub fn assign(
    mut target: Sparse,
    rows: &Positions,
    cols: &Positions,
    update: Update,
    value: &Sparse,
) -> Result<Sparse> {
    let value = spread(value, rows.len(), cols.len())?;
    if let Some(changes) = new_values_in_old_places(&target, rows, cols, update, &value)? {
        changes.into_iter().try_for_each(|(row, col, new)| target.set(row, col, new))?;
        return Ok(target);
    }
    let ((height, width), old, new, replaces) =
        (target.size(), target.by_rows()?, value.by_rows()?, update == Update::Replace);
    let (row_lookup, col_lookup) =
        (Lookup::new(rows, height, old.pattern.slots())?, Lookup::new(cols, width, old.nnz())?);
    // Where an index repeats, only the last value replaces the old one.
    let sources = |row: usize| {
        let places = row_lookup.places(row);
        let overruled = if replaces { places.len().saturating_sub(1) } else { 0 };
        places.skip(overruled)
    };
    let touched = old.pattern.stored_rows().chain(new.pattern.stored_rows().map(|place| rows.at(place)));
    let changed = Slots::among([height, width], old.nnz() + new.nnz(), touched)?.filled(
        |row| old.row(row).0.len() + sources(row).map(|place| new.pattern.entries_of(place).len()).sum::<usize>(),
        |row, mut room| {
            if row_lookup.places(row).len() == 0 {
                return room.put(0, old.row(row), |col| col);
            }
            let kept = old.pairs_of(row).filter(|entry| !replaces || col_lookup.places(entry.0).len() == 0);
            let given = sources(row)
                .flat_map(|place| new.pairs_of(place))
                .filter(|&(place, _)| !replaces || col_lookup.places(cols.at(place)).next_back() == Some(place));
            let count =
                room.put_nonzeros(kept.chain(given.map(|(place, given)| (cols.at(place), update.apply(0.0, given)))));
            room.settle(count)
        },
    )?;
    Sparse::rounded(changed, target.element())
}

/// The entries that an assignment changes, if they are few and it neither adds nor removes any.
fn new_values_in_old_places(
    target: &Sparse,
    rows: &Positions,
    cols: &Positions,
    update: Update,
    value: &Sparse,
) -> Result<Option<Vec<(usize, usize, f64)>>> {
    let (Positions::Range(down), Positions::Range(across)) = (rows, cols) else { return Ok(None) };
    if value.nnz() > target.nnz() / 16 || update == Update::Replace && select(target, rows, cols)?.nnz() != value.nnz()
    {
        return Ok(None);
    }
    let change = |(i, j, given)| {
        let (row, col) = (down.start + i, across.start + j);
        let old = target.get(row, col);
        let new = with_real!(target.element().precision(), T => T::of(update.apply(old, given)).wide());
        (old != 0.0 && new != 0.0).then_some((row, col, new))
    };
    Ok(value.by_rows()?.entries().map(change).collect())
}
