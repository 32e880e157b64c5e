//! Reductions, products and solves of a few elements. Their order of operations is plain, so that compiled loops can
//! spell them out and get the same bits.

use marlin_compiler::ops::{Cell, Reduction};

use super::Window;
use crate::kernels::summary::Summary;
use crate::matrix::Real;

/// The most elements of a small matrix, and the most multiplications of a small product.
pub const FEW: usize = 256;
/// Up to this many terms are added one after another.
pub const SHORT_SUM: usize = 16;
/// Between these, no square that matters to a sum of squares has overflowed or vanished.
pub const ORDINARY_SQUARES: [f64; 2] = [1e-280, 1e280];
/// The most rows of a small system, and the most right sides.
pub const SMALL_SYSTEM: usize = 12;
/// A system that is worse than this is left to the factors, which scale it and judge it.
const WORST_CONDITION: f64 = 1e7;

/// There must be items, unless the reduction is defined for none.
pub fn reduce(reduction: Reduction, items: &[f64]) -> f64 {
    if (1..=SHORT_SUM).contains(&items.len()) {
        let sum = |term: fn(f64) -> f64| items.iter().fold(0.0, |sum, &item| sum + term(item));
        let extreme = |cell: Cell| items[1..].iter().fold(items[0], |best, &item| cell.apply(best, item, 0.0));
        let ordinary = match reduction {
            Reduction::Sum => Some(sum(|item| item)).filter(|sum| sum.is_finite()),
            Reduction::Mean => Some(sum(|item| item) / items.len() as f64).filter(|mean| mean.is_finite()),
            Reduction::Norm => Some(sum(|item| item * item))
                .filter(|squares| (ORDINARY_SQUARES[0]..ORDINARY_SQUARES[1]).contains(squares))
                .map(f64::sqrt),
            Reduction::Min => Some(extreme(Cell::Min)),
            Reduction::Max => Some(extreme(Cell::Max)),
            _ => None,
        };
        if let Some(result) = ordinary {
            return result;
        }
    }
    Summary::of(reduction, false, items).finish(reduction)
}

/// Each element is the sum of its terms in order. `times` is the multiplication to use.
///
/// # Safety
/// The sizes must fit together, all three must hold `T`, and nothing else may touch `result`.
#[inline(always)]
pub unsafe fn multiply<T: Real>(times: Cell, a: &Window, b: &Window, result: &Window) {
    for row in 0..result.size[0] {
        for col in 0..result.size[1] {
            // SAFETY: promised by the caller.
            unsafe {
                let term =
                    |k| T::of(times.apply((*a.at(row, k).cast::<T>()).wide(), (*b.at(k, col).cast::<T>()).wide(), 0.0));
                *result.at(row, col).cast::<T>() = (0..a.size[1]).fold(T::ZERO, |sum, k| sum + term(k));
            }
        }
    }
}

/// Solves `a * result = sides`, or without sides inverts `a`. Gives false for a system that is not clearly regular.
///
/// # Safety
/// The sizes must fit together and be within [`SMALL_SYSTEM`], and nothing else may touch `result`.
pub unsafe fn solve(a: &Window, sides: Option<&Window>, result: &Window) -> bool {
    // SAFETY: promised by the caller. A known size lets the loops unroll.
    unsafe {
        match a.size[0] {
            2 => solve_up_to::<2>(2, a, sides, result),
            3 => solve_up_to::<3>(3, a, sides, result),
            4 => solve_up_to::<4>(4, a, sides, result),
            size => solve_up_to::<SMALL_SYSTEM>(size, a, sides, result),
        }
    }
}

/// # Safety
/// As for [`solve`].
#[inline(always)]
unsafe fn solve_up_to<const N: usize>(size: usize, a: &Window, sides: Option<&Window>, result: &Window) -> bool {
    let (mut lu, mut order, mut norm) = ([[0.0; N]; N], std::array::from_fn::<usize, N, _>(|row| row), 0.0f64);
    for (row, elements) in lu[..size].iter_mut().enumerate() {
        // SAFETY: promised by the caller.
        (0..size).for_each(|col| elements[col] = unsafe { a.get(row, col) });
        norm += elements[..size].iter().map(|element| element.abs()).sum::<f64>();
    }
    for k in 0..size {
        let pivot = (k + 1..size).fold(k, |best, row| if lu[row][k].abs() > lu[best][k].abs() { row } else { best });
        lu.swap(k, pivot);
        order.swap(k, pivot);
        for row in k + 1..size {
            lu[row][k] /= lu[k][k];
            (k + 1..size).for_each(|col| lu[row][col] -= lu[row][k] * lu[k][col]);
        }
    }
    let solved = |side: &dyn Fn(usize) -> f64| {
        let mut x = [0.0; N];
        (0..size).for_each(|row| x[row] = (0..row).fold(side(order[row]), |rest, k| rest - lu[row][k] * x[k]));
        for row in (0..size).rev() {
            x[row] = (row + 1..size).fold(x[row], |rest, k| rest - lu[row][k] * x[k]) / lu[row][row];
        }
        x
    };
    let (mut inverse_norm, mut is_finite) = (0.0, true);
    let mut store = |col: usize, x: [f64; N]| {
        is_finite &= x.iter().all(|element| element.is_finite());
        // SAFETY: promised by the caller.
        (0..size).for_each(|row| unsafe { result.set(row, col, x[row]) });
    };
    for col in 0..size {
        let x = solved(&|row| f64::from(row == col));
        inverse_norm += x.iter().map(|element| element.abs()).sum::<f64>();
        if sides.is_none() {
            store(col, x);
        }
    }
    if let Some(sides) = sides {
        // SAFETY: promised by the caller.
        (0..sides.size[1]).for_each(|col| store(col, solved(&|row| unsafe { sides.get(row, col) })));
    }
    is_finite && norm * inverse_norm < WORST_CONDITION && (1e-100..1e100).contains(&norm)
}
