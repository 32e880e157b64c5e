//! Between sparse matrices and lists of their entries.

use marlin_compiler::facts::Element;

use crate::base::{Result, parallel};
use crate::matrix::{
    Csr, CsrBuilder, Dense, Matrix, Slots, Sparse, Stored, ValueRoom, Width, either_width, ensure_room_for_entries,
};
use crate::memory::Array;

/// Entries in any order; repeats add up.
#[derive(Default)]
pub struct Entries {
    positions: Array<[usize; 2]>,
    values: Array<f64>,
}

impl Entries {
    #[inline]
    pub fn push(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        self.positions.push([row, col])?;
        self.values.push(value)
    }

    pub fn append(&mut self, more: &Entries) -> Result<()> {
        self.positions.extend(&more.positions)?;
        self.values.extend(&more.values)
    }

    pub fn has_repeats(&self) -> Result<bool> {
        let mut sorted = Array::copy_of(&self.positions)?;
        sorted.sort_unstable();
        Ok(sorted.windows(2).any(|pair| pair[0] == pair[1]))
    }

    /// Every entry must lie inside the matrix.
    pub fn into_sparse(self, rows: usize, cols: usize, element: Element) -> Result<Sparse> {
        let entry = |entry: usize| (self.positions[entry][0], self.positions[entry][1], self.values[entry]);
        Sparse::rounded(Csr::from_entries(rows, cols, self.values.len(), entry)?, element)
    }
}

/// The rows, columns and values of the non-zeros, row by row.
pub fn entries(sparse: &Sparse) -> Result<[Dense; 3]> {
    let csr = sparse.by_rows()?;
    let (pattern, mut rows, tasks) = (&csr.pattern, Array::scratch(csr.nnz())?, csr.pattern.balanced_slots(1));
    let pieces =
        parallel::split(&mut rows, tasks.iter().map(|slots| pattern.starts[slots.end] - pattern.starts[slots.start]));
    parallel::for_each(tasks.into_iter().zip(pieces).collect(), |(slots, mut piece)| {
        csr.rows_in(slots)
            .for_each(|(row, cols, _)| piece.split_off_mut(..cols.len()).unwrap_or_default().fill(row as f64))
    });
    let cols = either_width!(&pattern.columns, cols => Array::from_fn(cols.len(), |entry| cols[entry] as i64 as f64))?;
    let values = either_width!(&csr.values, values => Dense::from_array(values.len(), 1, Array::copy_of(values)?));
    Ok([Dense::column(rows), Dense::column(cols), values.converted(sparse.element().numeric())?])
}

/// Of one or more matrices of one shape. Each element is added up in their order.
pub fn sum(terms: &[Matrix]) -> Result<Sparse> {
    let mut entries = Entries::default();
    for term in terms {
        term.to_sparse()?.by_rows()?.entries().try_for_each(|(row, col, value)| entries.push(row, col, value))?;
    }
    entries.into_sparse(terms[0].rows(), terms[0].cols(), terms[0].element())
}

/// Ones wherever any of the sparse operands, broadcast to the shape, has an entry.
pub fn union(rows: usize, cols: usize, operands: &[&Sparse]) -> Result<Sparse> {
    let broadcast: Vec<Sparse> = operands.iter().map(|operand| spread(operand, rows, cols)).collect::<Result<_>>()?;
    let mut union = broadcast[0].clone();
    let merges = broadcast.len() > 1;
    for next in &broadcast[1..] {
        union = Sparse::new(merge(union.by_rows()?, next.by_rows()?)?, Element::F64);
    }
    let pattern = union.by_rows()?.pattern.clone();
    let ones = || ValueRoom::from_fn(pattern.columns.is_narrow(), pattern.nnz(), |_| 1.0);
    Ok(if merges { union } else { Sparse::new(Csr::new(pattern.clone(), ones()?), Element::F64) })
}

fn merge(a: &Csr, b: &Csr) -> Result<Csr> {
    Slots::of(&[&a.pattern, &b.pattern])?.for_truths().filled(
        |row| a.pattern.entries_of(row).len() + b.pattern.entries_of(row).len(),
        |row, mut room| match (a.row(row).0, b.row(row).0) {
            (Width::Narrow(left), Width::Narrow(right)) => room.put_nonzeros(in_either(left, right)),
            (left, right) => {
                room.put_nonzeros(in_either(left.widened_in(&mut Vec::new()), right.widened_in(&mut Vec::new())))
            }
        },
    )
}

#[inline(always)]
fn in_either<I: Stored<Full = usize>>(left: &[I], right: &[I]) -> impl Iterator<Item = (usize, f64)> {
    let (mut i, mut j) = (0, 0);
    std::iter::from_fn(move || {
        let [x, y] = [left.get(i), right.get(j)].map(|col| col.map_or(usize::MAX, |col| col.full()));
        (i, j) = (i + usize::from(x <= y), j + usize::from(y <= x));
        (x.min(y) < usize::MAX).then_some((x.min(y), 1.0))
    })
}

/// A row, a column or a single element repeated to fill a shape.
pub(super) fn spread(sparse: &Sparse, rows: usize, cols: usize) -> Result<Sparse> {
    if sparse.size() == (rows, cols) {
        return Ok(sparse.clone());
    }
    let (down, across) =
        (if sparse.size().0 == rows { 1 } else { rows }, if sparse.size().1 == cols { 1 } else { cols });
    let count = sparse.nnz() as f64 * down as f64 * across as f64;
    ensure_room_for_entries([rows, cols], count)?;
    let (csr, mut builder) = (sparse.by_rows()?, CsrBuilder::new(rows, cols, count as usize)?);
    for shift in 0..if count == 0.0 { 0 } else { down } {
        for (row, col, value) in csr.entries() {
            (0..across).try_for_each(|extra| builder.push(row + shift, col + extra, value))?;
        }
    }
    Sparse::rounded(builder.finish()?, sparse.element())
}
