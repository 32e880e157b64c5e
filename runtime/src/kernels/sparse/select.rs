//! Taking and changing parts of a sparse matrix.

use marlin_compiler::ops::Update;

use super::entries::{Entries, spread};
use crate::base::Result;
use crate::kernels::positions::Positions;
use crate::matrix::{Csr, CsrBuilder, Real, Sparse, with_real};
use crate::memory::Array;

/// Answers which places of an index name a given position.
enum Lookup {
    Range(std::ops::Range<usize>),
    /// Pairs of position and place, sorted.
    Listed(Array<[usize; 2]>),
}

impl Lookup {
    fn new(positions: &Positions) -> Result<Lookup> {
        if let Positions::Range(range) = positions {
            return Ok(Lookup::Range(range.clone()));
        }
        let mut pairs =
            Array::collect(positions.len(), positions.iter().enumerate().map(|(place, position)| [position, place]))?;
        pairs.sort_unstable();
        Ok(Lookup::Listed(pairs))
    }

    /// Ascending.
    fn places(&self, position: usize) -> impl Iterator<Item = usize> {
        let (single, pairs) = match self {
            Lookup::Range(range) => (range.contains(&position).then(|| position - range.start), &[][..]),
            Lookup::Listed(pairs) => (None, &pairs[pairs.partition_point(|pair| pair[0] < position)..]),
        };
        single.into_iter().chain(pairs.iter().take_while(move |pair| pair[0] == position).map(|pair| pair[1]))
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
    let picked_rows = || -> Box<dyn Iterator<Item = (usize, &[usize], &[f64])>> {
        match rows {
            Positions::Range(range) => {
                Box::new(csr.rows_within(range.clone()).map(|(row, cols, values)| (row - range.start, cols, values)))
            }
            Positions::Listed(list) => {
                Box::new(list.iter().enumerate().map(|(place, &row)| (place, csr.row(row).0, csr.row(row).1)))
            }
        }
    };
    let expected = picked_rows().map(|row| row.1.len().min(cols.len())).sum();
    let mut builder = CsrBuilder::new(rows.len(), cols.len(), expected)?;
    let (lookup, mut moved) = (Lookup::new(cols)?, Vec::new());
    for (row, columns, values) in picked_rows() {
        if let Positions::Range(range) = cols {
            let inside =
                columns.partition_point(|&col| col < range.start)..columns.partition_point(|&col| col < range.end);
            inside.into_iter().try_for_each(|entry| builder.push(row, columns[entry] - range.start, values[entry]))?;
            continue;
        }
        moved.extend(
            columns.iter().zip(values).flat_map(|(&col, &value)| lookup.places(col).map(move |place| (place, value))),
        );
        moved.sort_unstable_by_key(|entry| entry.0);
        moved.drain(..).try_for_each(|(col, value)| builder.push(row, col, value))?;
    }
    builder.finish()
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
    let (row_lookup, col_lookup, mut entries) = (Lookup::new(rows)?, Lookup::new(cols)?, Entries::default());
    for (row, col, old) in target.by_rows()?.entries() {
        if update != Update::Replace
            || row_lookup.places(row).next().is_none()
            || col_lookup.places(col).next().is_none()
        {
            entries.push(row, col, old)?;
        }
    }
    for (i, j, given) in value.by_rows()?.entries() {
        let (row, col) = (rows.at(i), cols.at(j));
        if update != Update::Replace
            || row_lookup.places(row).last() == Some(i) && col_lookup.places(col).last() == Some(j)
        {
            entries.push(row, col, update.apply(0.0, given))?;
        }
    }
    entries.into_sparse(target.size().0, target.size().1, target.element())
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
