//! Shape rules of selecting, assigning to a selection, and joining.

use super::infer::{Operands, addressable, agree, all_hold};
use super::infer_cells::{fits, widest};
use super::{Flags, Index, Selection};
use crate::base::diagnostic::Fault;
use crate::base::facts::{Element, Facts, MatrixFacts};
use crate::base::units::counted;
use crate::fault;

pub(super) fn one_index(a: &MatrixFacts) -> Result<(), Fault> {
    if agree(a.rows, Some(1)).or(agree(a.cols, Some(1))).is_some() {
        return Ok(());
    }
    Err(super::one_index_fault(a))
}

/// How many of a dimension's `size` positions an index picks. Its operands start at `first`.
fn picked(
    index: Index,
    size: Option<usize>,
    noun: &str,
    first: usize,
    operands: &mut Operands,
) -> Result<Option<usize>, Fault> {
    match index {
        Index::All => Ok(size),
        Index::One => Ok(Some(1)),
        Index::Range => operands.size(first + 1).map_err(|_| fault!("this range ends before it starts")),
        Index::From => match size.zip(operands.int(first)) {
            Some((size, start)) if start < 0 || start as usize > size => {
                Err(fault!("the range starts at {start}, outside the matrix's {}", counted(size, noun)))
            }
            known => Ok(known.map(|(size, start)| size - start as usize)),
        },
        Index::Listed => {
            let length = operands.length(first).map_err(|fault| fault.within("as an index"))?;
            match (operands.matrix(first).element, length.zip(size)) {
                (Some(Element::Mask), Some((length, size))) if length != size => Err(fault!(
                    "the mask has {}, but the matrix has {}",
                    counted(length, "element"),
                    counted(size, noun)
                )),
                (Some(Element::Mask) | None, _) => Ok(None),
                _ => Ok(length),
            }
        }
    }
}

/// The facts of the selected part of operand 0. The indices' operands start at `first`.
fn part(selection: Selection, first: usize, operands: &mut Operands) -> Result<MatrixFacts, Fault> {
    let a = operands.matrix(0);
    let (rows, cols) = match selection {
        Selection::Grid(rows, cols) => (rows, cols),
        Selection::Along(_) => {
            one_index(&a)?;
            match (a.rows, a.cols) {
                (_, Some(cols)) => selection.indices(cols),
                (Some(rows), None) if rows != 1 => selection.indices(1),
                _ => return Ok(a.sized(None, None)),
            }
        }
    };
    let row_count = picked(rows, a.rows, "row", first, operands)?;
    Ok(a.sized(row_count, picked(cols, a.cols, "column", first + rows.operand_count(), operands)?))
}

pub(super) fn select(selection: Selection, operands: &mut Operands) -> Result<Facts, Fault> {
    Ok(part(selection, 1, operands)?.into())
}

pub(super) fn as_index(flags: Flags, operands: &mut Operands) -> Result<Facts, Fault> {
    let (index, length) = (operands.matrix(0), operands.length(0).map_err(|fault| fault.within("as an index"))?);
    let element = match length.zip(operands.size(1)?).map(|(length, size)| flags.selects_as_mask(length, size)) {
        Some(true) => Some(Element::Mask),
        None if matches!(flags, Flags::Truths | Flags::Marks) => None,
        _ => index.element,
    };
    Ok(MatrixFacts { element, ..index }.into())
}

/// A mask stays one only if it is given truth values, which is known once the assignment has run.
fn after_assignment(a: MatrixFacts) -> Facts {
    MatrixFacts { element: a.element.filter(|&element| element != Element::Mask), ..a }.into()
}

pub(super) fn assign(selection: Selection, operands: &mut Operands) -> Result<Facts, Fault> {
    let part = part(selection, 2, operands)?;
    match operands.args[1].matrix() {
        Some(value) if !fits(value, &part) => Err(super::selection::misfit(value, &part)),
        _ => Ok(after_assignment(operands.matrix(0))),
    }
}

pub(super) fn set_element(operands: &mut Operands) -> Result<Facts, Fault> {
    if operands.args.len() == 3 {
        one_index(&operands.matrix(0))?;
    }
    Ok(after_assignment(operands.matrix(0)))
}

fn add(a: Option<usize>, b: Option<usize>) -> Result<Option<usize>, Fault> {
    a.zip(b).map(|(a, b)| addressable(a + b).map(|()| a + b)).transpose()
}

pub(super) fn join(row_lengths: &[usize], all_truth: bool, operands: &mut Operands) -> Result<Facts, Fault> {
    let scalar = MatrixFacts::UNKNOWN.sized(Some(1), Some(1));
    let mut items = operands.args.iter().map(|arg| arg.matrix().copied().unwrap_or(scalar));
    let mut whole = scalar.sized(Some(0), None);
    for &length in row_lengths {
        let mut row = scalar.sized(None, Some(0));
        for item in items.by_ref().take(length) {
            let rows = agree(row.rows, item.rows).ok_or_else(|| {
                fault!("cannot put {item} beside {row}: they need the same number of rows")
                    .help_if((item.rows, item.cols) == (Some(1), Some(1)), "a column of one value is `fill(n, 1, x)`")
            })?;
            row = row.sized(rows, add(row.cols, item.cols)?);
        }
        let cols = agree(whole.cols, row.cols)
            .ok_or_else(|| fault!("cannot put {row} below {whole}: they need the same number of columns"))?;
        whole = whole.sized(add(whole.rows, row.rows)?, cols);
    }
    let matrices = || operands.args.iter().filter_map(|arg| arg.matrix());
    let element = widest(operands.args).map(|element| if all_truth { element } else { element.numeric() });
    let sparse = if matrices().next().is_none() { Some(false) } else { all_hold(matrices().map(|item| item.sparse)) };
    let cells = |matrix: &MatrixFacts| matrix.rows.unwrap_or(1) as f64 * matrix.cols.unwrap_or(1) as f64;
    let density = matrices().map(|item| cells(item) * item.density).sum::<f64>() / cells(&whole);
    Ok(MatrixFacts { element, ..whole }.stored_as(sparse, density).into())
}
