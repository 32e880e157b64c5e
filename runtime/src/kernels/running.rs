//! Running sums, products and maxima down each column.

use marlin_compiler::facts::Element;
use marlin_compiler::ops::Cell;

use super::summary::add_exactly;
use crate::base::Result;
use crate::matrix::{Dense, Matrix};

/// Goes on from `carried`, which is what the rows above have come to, and gives that with these rows too. For sums it
/// has a second row, with what rounding has lost.
pub fn running(cell: Cell, matrix: Matrix, carried: Option<&Matrix>) -> Result<[Matrix; 2]> {
    let (element, cols) = (matrix.element().numeric(), matrix.cols());
    let mut dense = matrix.into_own_f64()?;
    let elements = dense.as_mut_slice::<f64>();
    let mut carried = match carried {
        Some(carried) => carried.clone().into_own_f64()?,
        None => {
            let mut start = Dense::zeros(1 + usize::from(cell == Cell::Add), cols, Element::F64)?;
            start.as_mut_slice().fill(match cell {
                Cell::Add => 0.0,
                Cell::Multiply => 1.0,
                _ => f64::NEG_INFINITY,
            });
            start
        }
    };
    match cell {
        Cell::Add => sums(elements, carried.as_mut_slice()),
        Cell::Multiply => accumulate(Cell::Multiply, elements, carried.as_mut_slice()),
        _ => accumulate(Cell::Max, elements, carried.as_mut_slice()),
    }
    Ok([dense.converted(element)?.into(), carried.into()])
}

fn sums(elements: &mut [f64], carried: &mut [f64]) {
    let (sums, losses) = carried.split_at_mut(carried.len() / 2);
    let add = |element: &mut f64, sum: &mut f64, lost: &mut f64| {
        let (next, error) = add_exactly(*sum, *element);
        (*sum, *lost) = (next, *lost + error);
        *element = if next.is_finite() { next + *lost } else { next };
    };
    if let ([sum], [lost]) = (&mut *sums, &mut *losses) {
        return elements.iter_mut().for_each(|element| add(element, sum, lost));
    }
    for row in elements.chunks_exact_mut(sums.len().max(1)) {
        row.iter_mut().zip(&mut *sums).zip(&mut *losses).for_each(|((element, sum), lost)| add(element, sum, lost));
    }
}

#[inline(always)]
fn accumulate(cell: Cell, elements: &mut [f64], carried: &mut [f64]) {
    let step = |element: &mut f64, carried: &mut f64| {
        *carried = cell.apply(*carried, *element, 0.0);
        *element = *carried;
    };
    if let [only] = carried {
        return elements.iter_mut().for_each(|element| step(element, only));
    }
    for row in elements.chunks_exact_mut(carried.len().max(1)) {
        row.iter_mut().zip(&mut *carried).for_each(|(element, carried)| step(element, carried));
    }
}
