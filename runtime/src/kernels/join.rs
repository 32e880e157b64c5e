//! Putting matrices and scalars together.

use marlin_compiler::facts::Element;
use smallvec::SmallVec;

use crate::base::Result;
use crate::matrix::{Csr, Dense, Matrix, Operand, Slots, Sparse};
use crate::memory::Array;

/// A matrix that gains no more than one part in this many is taken to be growing, and is given that much room to spare.
const GROWTH_SHARE: usize = 4;

/// The items come row by row, and their sizes fit together. `all_truth` says that the scalars are Bools.
pub fn join<'a>(
    row_lengths: &[usize],
    all_truth: bool,
    items: impl IntoIterator<Item = impl Into<Operand<'a>>>,
) -> Result<Matrix> {
    let items: SmallVec<[_; 8]> = items.into_iter().map(Into::into).collect();
    Arrangement::of(row_lengths, all_truth, &items).joined(&items)
}

/// As [`join`], but in the first item's own memory if the rest only adds a little to its end.
pub fn join_onto<'a>(
    row_lengths: &[usize],
    all_truth: bool,
    first: Matrix,
    rest: impl IntoIterator<Item = impl Into<Operand<'a>>>,
) -> Result<Matrix> {
    let rest: SmallVec<[Operand; 8]> = rest.into_iter().map(Into::into).collect();
    let items: Vec<_> = [Operand::Matrix(&first)].into_iter().chain(rest.iter().copied()).collect();
    let whole = Arrangement::of(row_lengths, all_truth, &items);
    // Columns are added to a matrix that is stored by columns as rows are to its transpose.
    let sideways = row_lengths.len() == 1;
    let turned = |dense: Dense| if sideways { dense.transposed() } else { dense };
    let (had, needed) = if sideways { (first.cols(), whole.cols) } else { (first.rows(), whole.rows) };
    let may_grow = |dense: &Dense| {
        (sideways || row_lengths[0] == 1)
            && dense.is_sole_owner()
            && dense.element() == whole.element
            && (1..=had / GROWTH_SHARE).contains(&(needed - had))
            && turned(dense.clone()).is_row_major()
    };
    if !matches!(&first, Matrix::Dense(dense) if may_grow(dense)) {
        return whole.joined(&items);
    }
    let longer = turned(first.into_dense()?).lengthened(needed, needed / GROWTH_SHARE)?;
    Ok(filled(turned(longer), &rest, &whole.corners[1..])?.into())
}

/// Where the items lie in the result.
struct Arrangement {
    corners: Vec<(usize, usize)>,
    rows: usize,
    cols: usize,
    element: Element,
}

impl Arrangement {
    fn of(row_lengths: &[usize], all_truth: bool, items: &[Operand]) -> Arrangement {
        let widest = items.iter().filter_map(|item| item.matrix()).map(Matrix::element).max().unwrap_or(Element::Mask);
        let (mut corners, mut rest, mut rows, mut cols) = (Vec::with_capacity(items.len()), items, 0, 0);
        let size = |item: &Operand| item.matrix().map_or((1, 1), Matrix::size);
        for row in row_lengths.iter().filter_map(|&length| rest.split_off(..length)) {
            cols = 0;
            for item in row {
                corners.push((rows, cols));
                cols += size(item).1;
            }
            rows += size(&row[0]).0;
        }
        Arrangement { corners, rows, cols, element: if all_truth { widest } else { widest.numeric() } }
    }

    fn joined(&self, items: &[Operand]) -> Result<Matrix> {
        let matrices = || items.iter().filter_map(|item| item.matrix());
        if matrices().next().is_none() || !matrices().all(Matrix::is_sparse) {
            return Ok(filled(Dense::scratch(self.rows, self.cols, self.element)?, items, &self.corners)?.into());
        }
        let as_sparse = |item: &Operand| match *item {
            Operand::Matrix(matrix) => matrix.to_sparse(),
            Operand::Number(number) => Sparse::from_dense(Dense::column(Array::copy_of(&[number])?)),
        };
        let items: Vec<Sparse> = items.iter().map(as_sparse).collect::<Result<_>>()?;
        let placed = items.iter().zip(&self.corners).filter(|(item, _)| item.size().0 > 0);
        let placed: Vec<_> =
            placed.map(|(item, &(top, left))| Ok((top, left, item.by_rows()?))).collect::<Result<_>>()?;
        if placed.iter().all(|(_, _, csr)| csr.pattern.cols == self.cols && csr.pattern.row_ids.is_none()) {
            let stack = Csr::stacked(self.cols, &placed.iter().map(|part| part.2).collect::<Vec<_>>())?;
            return Ok(Sparse::rounded(stack, self.element)?.into());
        }
        let bands: Vec<_> = placed.chunk_by(|a, b| a.0 == b.0).collect();
        let across = |row: usize| {
            let band = bands.partition_point(|band| band[0].0 <= row) - 1;
            bands[band].iter().map(move |&(top, left, csr)| (left, csr.row(row - top)))
        };
        let rows = placed.iter().flat_map(|&(top, _, csr)| csr.pattern.stored_rows().map(move |row| top + row));
        let joined = Slots::among([self.rows, self.cols], items.iter().map(Sparse::nnz).sum(), rows)?.filled(
            |row| across(row).map(|part| part.1.0.len()).sum(),
            |row, mut room| across(row).fold(0, |place, (left, entries)| room.put(place, entries, |col| left + col)),
        )?;
        Ok(Sparse::rounded(joined, self.element)?.into())
    }
}

fn filled(mut result: Dense, items: &[Operand], corners: &[(usize, usize)]) -> Result<Dense> {
    for (item, &corner) in items.iter().zip(corners) {
        match item {
            Operand::Matrix(matrix) => result.copy_into_window(corner, &matrix.to_dense()?),
            &Operand::Number(number) => result.set(corner.0, corner.1, number),
        }
    }
    Ok(result)
}
