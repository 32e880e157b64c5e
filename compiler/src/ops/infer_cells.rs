//! Shape rules of element-wise operators: broadcasting, precision, and when a result stays sparse.

use super::infer::{Operands, all_hold};
use super::{Cell, Formula};
use crate::base::diagnostic::Fault;
use crate::base::facts::{Element, Facts, MatrixFacts};
use crate::fault;

/// The widest element among the matrices; a mask if there are only masks and scalars.
pub(super) fn widest(args: &[&Facts]) -> Option<Element> {
    let elements = || args.iter().filter_map(|arg| arg.matrix()).map(|matrix| matrix.element);
    if elements().any(|element| element == Some(Element::F64)) {
        return Some(Element::F64);
    }
    elements().try_fold(Element::Mask, |widest, element| Some(widest.max(element?)))
}

/// The element that an operator computes in. The condition of `where` has no say.
pub fn working_element(cell: Cell, args: &[&Facts]) -> Option<Element> {
    widest(if cell == Cell::Where { &args[1..] } else { args })
}

pub(super) fn cell(cell: Cell, operands: &mut Operands) -> Result<Facts, Fault> {
    let args = operands.args;
    let mut matrices = args.iter().filter_map(|arg| arg.matrix().copied());
    let Some(first) = matrices.next() else { return Ok(Facts::Unknown) };
    let shape = matrices.try_fold(first, |shape, next| broadcast(cell, shape, next))?;
    let working = working_element(cell, args);
    let element = match cell {
        _ if cell.is_predicate() => Some(Element::Mask),
        Cell::Where if args[1..].iter().all(|arg| arg.matrix().is_some()) => working,
        // Of masks, these are `&&` and `||`.
        Cell::Multiply | Cell::Min | Cell::Max if args.iter().all(|arg| arg.matrix().is_some()) => working,
        _ => working.map(Element::numeric),
    };
    let (sparse, density) = sparseness(cell, working, operands);
    Ok(MatrixFacts::dense(shape.rows, shape.cols, element).stored_as(sparse, density).into())
}

/// Whether `small` may broadcast into `large`, as far as is known.
pub(super) fn fits(small: &MatrixFacts, large: &MatrixFacts) -> bool {
    let fits = |small: Option<usize>, large: Option<usize>| small.zip(large).is_none_or(|(s, l)| s == l || s == 1);
    fits(small.rows, large.rows) && fits(small.cols, large.cols)
}

fn broadcast(cell: Cell, a: MatrixFacts, b: MatrixFacts) -> Result<MatrixFacts, Fault> {
    if !fits(&a, &b) && !fits(&b, &a) {
        let help = match (a.rows, a.cols, b.rows, b.cols) {
            (_, Some(1), Some(1), _) | (Some(1), _, _, Some(1)) => {
                "a column does not broadcast with a row: transpose one with `.t`, or pair them all up with `outer`"
            }
            _ if fits(&b.sized(b.cols, b.rows), &a) || fits(&a.sized(a.cols, a.rows), &b) => "one side may need `.t`",
            _ if cell == Cell::Multiply && a.cols == b.rows => "the matrix product is `*`",
            _ => "the shapes must be equal, or one side a scalar, a matching row or a matching column",
        };
        return Err(fault!("the shapes {a} and {b} do not match in `{}`", cell.name()).help(help));
    }
    let size = |a: Option<usize>, b: Option<usize>| match (a, b) {
        (Some(1), other) | (other, Some(1)) => other,
        _ => a.or(b),
    };
    Ok(a.sized(size(a.rows, b.rows), size(a.cols, b.cols)))
}

fn sparseness(cell: Cell, working: Option<Element>, operands: &mut Operands) -> (Option<bool>, f64) {
    let args = operands.args;
    let matrices = || args.iter().enumerate().filter_map(|(position, arg)| Some((position, arg.matrix()?)));
    let keepers = || matrices().filter(|(position, _)| cell.keeps_zeros_of(*position)).map(|(_, matrix)| matrix);
    if keepers().any(|matrix| matrix.sparse == Some(true)) {
        return (Some(true), keepers().map(|matrix| matrix.density).fold(1.0, f64::min));
    }
    let sparse = match all_hold(matrices().map(|(_, matrix)| matrix.sparse)) {
        _ if keepers().any(|matrix| matrix.sparse.is_none()) => None,
        Some(true) => keeps_zero(cell, working, operands),
        other => other,
    };
    (sparse, matrices().map(|(_, matrix)| matrix.density).sum())
}

/// Whether the operator gives zero where all its matrices are zero.
fn keeps_zero(cell: Cell, working: Option<Element>, operands: &mut Operands) -> Option<bool> {
    let mut at_zero = [0.0; 3];
    for (position, value) in at_zero.iter_mut().enumerate().take(operands.args.len()) {
        if operands.args[position].matrix().is_none() {
            let scalar = operands.float(position)?;
            *value = if working? == Element::F32 { f64::from(scalar as f32) } else { scalar };
        }
    }
    Some(cell.apply(at_zero[0], at_zero[1], at_zero[2]) == 0.0)
}

pub(super) fn map(formula: &Formula, operands: &mut Operands) -> Facts {
    let (a, streams) = (operands.matrix(0), formula.stream_count());
    let element = match formula.outputs[0].element {
        Element::Mask => Some(Element::Mask),
        _ => widest(operands.args).map(Element::numeric),
    };
    let sparse = if a.sparse == Some(true) {
        let scalars: Option<Vec<f64>> = (streams..operands.args.len()).map(|scalar| operands.float(scalar)).collect();
        scalars.map(|scalars| formula.at_zero(&scalars) == 0.0)
    } else {
        a.sparse
    };
    MatrixFacts { element, ..a }.stored_as(sparse, a.density).into()
}
