//! Changing parts of a matrix, in place when nothing else holds it.

use marlin_compiler::facts::{Element, MatrixFacts};
use marlin_compiler::ops::{Update, misfit};
use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, s};

use super::listed_rows;
use super::positions::{self, Positions};
use crate::base::{Result, parallel};
use crate::kernels::sparse;
use crate::matrix::{Matrix, Real, with_real};
use crate::simd::prefetch_near;

fn is_truth(number: f64) -> bool {
    number == 0.0 || number == 1.0
}

/// A mask stays one as long as it holds only 0 and 1.
#[inline]
pub fn set_element(target: &mut Matrix, first: i64, second: Option<i64>, value: f64) -> Result<()> {
    let (row, col) = positions::of_element(target.size(), first, second)?;
    if target.element() == Element::Mask && !is_truth(value) {
        *target = target.clone().converted(Element::F64)?;
    }
    match target {
        Matrix::Dense(dense) => dense.make_own().map(|()| dense.set(row, col, value)),
        Matrix::Sparse(sparse) => {
            sparse.set(row, col, if sparse.element() == Element::F32 { f64::from(value as f32) } else { value })
        }
    }
}

/// With a mask as an index, the selection's size was not known before.
pub fn check_fit(value: [usize; 2], positions: &[Positions; 2]) -> Result<()> {
    let sized = |[rows, cols]: [usize; 2]| MatrixFacts::UNKNOWN.sized(Some(rows), Some(cols));
    let part = [positions[0].len(), positions[1].len()];
    if (0..2).all(|axis| [part[axis], 1].contains(&value[axis])) {
        Ok(())
    } else {
        Err(misfit(&sized(value), &sized(part)))
    }
}

/// The target keeps its precision.
pub fn assign(mut target: Matrix, positions: [Positions; 2], update: Update, value: Matrix) -> Result<Matrix> {
    check_fit(value.shape().size(), &positions)?;
    let [rows, cols] = positions;
    if rows.len().min(cols.len()) == 0 {
        return Ok(target);
    }
    if target.element() == Element::Mask {
        let only_truth =
            value.element() == Element::Mask || value.to_sparse()?.as_stored().0.values.all().iter().all(is_truth);
        if update != Update::Replace || !only_truth {
            target = target.converted(Element::F64)?;
        }
    }
    let mut dense = match target {
        Matrix::Dense(dense) => dense,
        Matrix::Sparse(sparse) => return Ok(sparse::assign(sparse, &rows, &cols, update, &value.to_sparse()?)?.into()),
    };
    let mut value = value.into_dense()?.converted(dense.element().numeric())?;
    if !dense.is_sole_owner() && value.cells() < dense.cells() {
        // The value may be a window on the target, and is the cheaper of the two to copy.
        value = value.copied()?;
    }
    dense.make_own()?;
    match (&rows, &cols, update) {
        (Positions::Range(rows), Positions::Range(cols), Update::Replace)
            if value.cells() == rows.len() * cols.len() =>
        {
            dense.copy_into_window((rows.start, cols.start), &value)
        }
        _ => with_real!(dense.precision(), T => scatter::<T>(dense.view_mut(), &rows, &cols, update, value.view()))?,
    }
    Ok(dense.into())
}

fn scatter<T: Real>(
    mut target: ArrayViewMut2<T>,
    rows: &Positions,
    cols: &Positions,
    update: Update,
    value: ArrayView2<T>,
) -> Result<()> {
    let Some(value) = value.broadcast((rows.len(), cols.len())).filter(|value| !value.is_empty()) else {
        return Ok(());
    };
    let change = |old: &mut T, given: &T| *old = T::of(update.apply(old.wide(), given.wide()));
    match (rows, cols) {
        (Positions::Range(rows), Positions::Range(cols)) => {
            target.slice_mut(s![rows.clone(), cols.clone()]).zip_mut_with(&value, change)
        }
        (Positions::Listed(rows), Positions::Range(cols))
            if cols.len() > 4 && [target.strides()[1], value.strides()[1]] == [1; 2] =>
        {
            listed_rows::update(target.slice_mut(s![.., cols.clone()]), rows, update, value)?
        }
        (_, Positions::Range(cols)) if cols.len() > 4 => {
            for (row, given) in rows.iter().zip(value.rows()) {
                target.slice_mut(s![row, cols.clone()]).zip_mut_with(&given, change);
            }
        }
        (Positions::Listed(rows), _) if cols.len() == 1 => {
            scatter_along(target.column_mut(cols.at(0)), rows, update, value.column(0))
        }
        (Positions::Range(rows), Positions::Listed(cols)) => {
            let (mut target, height) = (target.slice_mut(s![rows.clone(), ..]), parallel::rows_per_task(cols.len()));
            let bands = target.axis_chunks_iter_mut(Axis(0), height).zip(value.axis_chunks_iter(Axis(0), height));
            parallel::map(bands.collect(), |(mut band, given)| {
                band.outer_iter_mut()
                    .zip(given.outer_iter())
                    .for_each(|(row, given)| scatter_along(row, cols, update, given));
                Ok(())
            })?;
        }
        _ => {
            for (i, row) in rows.iter().enumerate() {
                cols.iter().enumerate().for_each(|(j, col)| change(&mut target[[row, col]], &value[[i, j]]));
            }
        }
    }
    Ok(())
}

fn scatter_along<T: Real>(mut line: ArrayViewMut1<T>, positions: &[usize], update: Update, values: ArrayView1<T>) {
    // Stores that miss the cache wait in turn, unless their lines have been asked for.
    const AHEAD: usize = 32;
    let (start, step) = (line.as_ptr(), line.strides()[0]);
    for (place, &position) in positions.iter().enumerate() {
        prefetch_near(start.wrapping_offset(*positions.get(place + AHEAD).unwrap_or(&position) as isize * step));
        let (old, given) = (&mut line[position], values[place]);
        *old = match update {
            Update::Replace => given,
            Update::Add => *old + given,
            Update::Subtract => *old - given,
        };
    }
}
