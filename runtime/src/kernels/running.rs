//! Running sums, products and maxima down each column. They are carried in f64.

use marlin_compiler::facts::Element;
use marlin_compiler::ops::Cell;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::summary::add_exactly;
use crate::base::{Result, parallel};
use crate::matrix::{Dense, Matrix, Real, with_real};
use crate::simd::vectorized;

/// A thread takes at least this many of the columns that lie side by side.
const NARROWEST_BAND: usize = 128;

/// Goes on from `carried`, which is what the rows above have come to, and gives that with these rows too. For sums it
/// has a second row, with what rounding has lost.
pub fn running(cell: Cell, matrix: Matrix, carried: Option<&Matrix>) -> Result<[Matrix; 2]> {
    let (element, (rows, cols)) = (matrix.element().numeric(), matrix.size());
    let source = matrix.into_dense()?.converted(element)?;
    let by_columns = cols == 1 || rows > 1 && source.strides()[0] == 1;
    let (source, mut result) = match by_columns {
        true => (source.transposed().row_major()?.transposed(), Dense::scratch(cols, rows, element)?.transposed()),
        false => (source.row_major()?, Dense::scratch(rows, cols, element)?),
    };
    let mut totals = Dense::zeros(2, cols, Element::F64)?;
    match (carried, cell) {
        (Some(carried), _) => totals.copy_into_window((0, 0), &carried.to_dense()?),
        (None, Cell::Add) => {}
        (None, _) => totals.as_mut_slice().fill(if cell == Cell::Multiply { 1.0 } else { f64::NEG_INFINITY }),
    }
    let band = match parallel::pays(source.cells()) {
        true if by_columns => parallel::rows_per_task(rows),
        true => cols.div_ceil(parallel::threads()).next_multiple_of(NARROWEST_BAND),
        false => cols.max(1),
    };
    with_real!(result.precision(), T => {
        let (from, mut to, mut totals) = (source.view::<T>(), result.view_mut::<T>(), totals.view_mut());
        let bands = from.axis_chunks_iter(Axis(1), band).zip(to.axis_chunks_iter_mut(Axis(1), band));
        parallel::for_each(bands.zip(totals.axis_chunks_iter_mut(Axis(1), band)).collect(), |((from, to), totals)| match cell {
            Cell::Add => accumulate(Cell::Add, by_columns, from, to, totals),
            Cell::Multiply => accumulate(Cell::Multiply, by_columns, from, to, totals),
            _ => accumulate(Cell::Max, by_columns, from, to, totals),
        });
    });
    Ok([result.into(), totals.window(0..1 + usize::from(cell == Cell::Add), 0..cols).into()])
}

#[inline(always)]
fn step(cell: Cell, total: &mut f64, lost: &mut f64, element: f64) -> f64 {
    if cell != Cell::Add {
        *total = cell.apply(*total, element, 0.0);
        return *total;
    }
    let (sum, error) = add_exactly(*total, element);
    (*total, *lost) = (sum, *lost + error);
    if sum.abs() < f64::INFINITY { sum + *lost } else { sum }
}

/// The columns are contiguous, or else the rows are.
#[inline(always)]
fn accumulate<T: Real>(
    cell: Cell,
    by_columns: bool,
    from: ArrayView2<T>,
    mut to: ArrayViewMut2<T>,
    totals: ArrayViewMut2<f64>,
) {
    let (totals, losses) = totals.split_at(Axis(0), 1);
    let [totals, losses] = [totals, losses].map(|row| row.into_slice().unwrap_or_default());
    let along = Axis(usize::from(by_columns));
    let lines = from.axis_iter(along).zip(to.axis_iter_mut(along));
    let lines = lines.map(|(from, to)| (from.to_slice().unwrap_or_default(), to.into_slice().unwrap_or_default()));
    if by_columns {
        return lines
            .zip(totals.iter_mut().zip(losses))
            .for_each(|((from, to), (total, lost))| down_a_column(cell, from, to, total, lost));
    }
    vectorized!(for (from, to) in lines {
        for ((from, to), (total, lost)) in from.iter().zip(to).zip(totals.iter_mut().zip(losses.iter_mut())) {
            *to = T::of(step(cell, total, lost, from.wide()));
        }
    });
}

/// By itself, since the compiler would otherwise put the sum and its loss into one vector, where each waits for the other.
#[inline(never)]
fn down_a_column<T: Real>(cell: Cell, from: &[T], to: &mut [T], total: &mut f64, lost: &mut f64) {
    let pairs = from.iter().map(|from| from.wide()).zip(to);
    match cell {
        Cell::Add => pairs.for_each(|(from, to)| *to = T::of(step(Cell::Add, total, lost, from))),
        Cell::Multiply => pairs.for_each(|(from, to)| *to = T::of(step(Cell::Multiply, total, lost, from))),
        // A new maximum is rare, and a branch on it spares each element the wait for the one before.
        _ => pairs.for_each(|(from, to)| {
            *to = T::of(if from < *total { *total } else { step(Cell::Max, total, lost, from) })
        }),
    }
}
