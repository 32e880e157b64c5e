//! Putting matrices and scalars together.

use marlin_compiler::facts::Element;
use smallvec::SmallVec;

use crate::base::Result;
use crate::kernels::sparse::Entries;
use crate::matrix::{Dense, Matrix, Operand};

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
        let mut entries = Entries::default();
        for (item, &(top, left)) in items.iter().zip(&self.corners) {
            match item {
                Operand::Matrix(matrix) => {
                    matrix
                        .to_sparse()?
                        .by_rows()?
                        .entries()
                        .try_for_each(|(row, col, value)| entries.push(top + row, left + col, value))?;
                }
                &Operand::Number(number) => entries.push(top, left, number)?,
            }
        }
        Ok(entries.into_sparse(self.rows, self.cols, self.element)?.into())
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
