//! Rows that a vector of positions picks, read or changed without a list of those positions.

use marlin_compiler::ops::{Update, to_index};

use super::{Window, copy_line};
use crate::base::Result;
use crate::kernels::positions::{self, GROUP};
use crate::matrix::{Real, with_real};
use crate::simd::{prefetch, vectorized};

/// How many elements ahead streams are fetched.
const AHEAD: usize = 256;

/// Calls `visit` with each place in the column `index`, and the position there. `noun` is what an error calls a row,
/// and `beside` a stream that `visit` reads.
///
/// # Safety
/// `index` must hold f64s.
#[inline(always)]
unsafe fn each(
    index: &Window,
    size: usize,
    noun: &str,
    beside: Option<*const f64>,
    mut visit: impl FnMut(usize, usize),
) -> Result<()> {
    let index = *index;
    let mut done = 0;
    while index.strides[0] == 8 && done + GROUP <= index.size[0] {
        let numbers = index.at(done, 0).cast::<f64>().cast_const();
        for ahead in [AHEAD, AHEAD + GROUP / 2] {
            prefetch(numbers.wrapping_add(ahead));
            beside.into_iter().for_each(|beside| prefetch(beside.wrapping_add(done + ahead)));
        }
        // SAFETY: promised by the caller.
        let Some(group) = positions::all_within(unsafe { &*numbers.cast() }, size) else { break };
        for (place, position) in group.into_iter().enumerate() {
            visit(done + place, position);
        }
        done += GROUP;
    }
    for place in done..index.size[0] {
        // SAFETY: promised by the caller.
        let number = unsafe { *index.at(place, 0).cast::<f64>() };
        let Some(position) = positions::within(number, size) else {
            return positions::checked(to_index(number)?, size, noun).map(drop);
        };
        visit(place, position);
    }
    Ok(())
}

/// # Safety
/// `result` must be apart from the others, with the precision and columns of `source`, and a row for each f64 in the
/// column `index`.
pub unsafe fn gather(source: Window, index: &Window, noun: &str, result: Window) -> Result<()> {
    // SAFETY: promised by the caller, and each position is checked.
    unsafe {
        if source.size[1] == 1 {
            return with_real!(source.precision, T => vectorized!(each(index, source.size[0], noun, None, #[inline(always)] move |place, row| {
                *result.at(place, 0).cast::<T>() = *source.at(row, 0).cast::<T>();
            })));
        }
        each(index, source.size[0], noun, None, |place, row| {
            let (from, to) = (source.at(row, 0), result.at(place, 0));
            copy_line(from, source.strides[1], to, result.strides[1], source.size[1], source.precision);
        })
    }
}

/// The elements of a column of f64s that `index` picks, each times its factor. Waiting for them leaves time for that.
///
/// # Safety
/// As for [`gather`]. There must be a factor and a result for each position.
pub unsafe fn gather_times(source: Window, index: &Window, factors: *const f64, results: *mut f64) -> Result<()> {
    // SAFETY: promised by the caller, and each position is checked.
    vectorized!(unsafe {
        each(
            index,
            source.size[0],
            "row",
            Some(factors),
            #[inline(always)]
            move |place, row| {
                *results.add(place) = *factors.add(place) * *source.at(row, 0).cast::<f64>();
            },
        )
    })
}

/// # Safety
/// As for [`gather`], with `values` in the place of `result`. Nothing else may touch `target`.
pub unsafe fn scatter(target: Window, index: &Window, noun: &str, update: Update, values: Window) -> Result<()> {
    // SAFETY: promised by the caller, and each position is checked.
    with_real!(target.precision, T => unsafe {
        each(index, target.size[0], noun, None, |place, row| {
            for col in 0..target.size[1] {
                let old = target.at(row, col).cast::<T>();
                *old = T::of(update.apply((*old).wide(), (*values.at(place, col).cast::<T>()).wide()));
            }
        })
    })
}
