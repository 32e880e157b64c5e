//! Reductions, products and solves of a few elements. Their order of operations is plain, so that compiled loops can
//! spell them out and get the same bits.

use std::mem::MaybeUninit;

use marlin_compiler::ops::{Cell, Reduction};

use super::Window;
use crate::kernels::summary::{BLOCK, Summary};
use crate::matrix::Real;
use crate::simd::{folds, squares, vectorized};

/// The most elements of a small matrix.
pub const FEW: usize = 256;
/// Up to this many terms are added by [`short_sum`].
pub const SHORT_SUM: usize = 16;
/// Between these, no square that matters to a sum of squares has overflowed or vanished.
pub const ORDINARY_SQUARES: [f64; 2] = [1e-280, 1e280];
/// The most rows of a small system, and the most right sides.
pub const SMALL_SYSTEM: usize = 12;
/// A system that is worse than this is left to the factors, which scale it and judge it.
const WORST_CONDITION: f64 = 1e7;

/// A few terms are added one after another, and more in four sums side by side, which wait less for each other.
#[inline(always)]
pub fn short_sum<T: Copy>(mut terms: impl ExactSizeIterator<Item = T>, zero: T, mut add: impl FnMut(T, T) -> T) -> T {
    if terms.len() < 8 {
        return terms.fold(zero, add);
    }
    let mut sums = [(); 4].map(|()| terms.next().unwrap_or(zero));
    terms.enumerate().for_each(|(position, term)| sums[position % 4] = add(sums[position % 4], term));
    let (first, second) = (add(sums[0], sums[1]), add(sums[2], sums[3]));
    let total = add(first, second);
    add(total, zero)
}

/// There must be items, unless the reduction is defined for none.
pub fn reduce(reduction: Reduction, items: &[f64]) -> f64 {
    if (1..=SHORT_SUM).contains(&items.len()) {
        let sum = |term: fn(f64) -> f64| short_sum(items.iter().map(|&item| term(item)), 0.0, |a, b| a + b);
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
    } else if (1..=BLOCK).contains(&items.len()) {
        // A summary would give the same, after longer than it takes to go through so few.
        match reduction {
            Reduction::Sum
                if let sum = vectorized!(|level| folds::sum(items, 0.0, level))
                    && sum.is_finite() =>
            {
                return sum + 0.0;
            }
            Reduction::Norm
                if let squares = vectorized!(|level| folds::sum_of_squares(items, 0.0, 1.0, level))
                    && (ORDINARY_SQUARES[0]..ORDINARY_SQUARES[1]).contains(&squares) =>
            {
                return squares.sqrt();
            }
            Reduction::Min => return vectorized!(|level| folds::extreme(items, true, false, level).0),
            Reduction::Max => return vectorized!(|level| folds::extreme(items, false, false, level).0),
            _ => {}
        }
    }
    Summary::of(reduction, false, items).finish(reduction)
}

/// Each element is the sum of its terms in order. `times` is the multiplication to use.
///
/// # Safety
/// The sizes must fit together, all three must hold `T`, and nothing else may touch `result`, whose rows must be plain.
#[inline]
pub unsafe fn multiply<T: Real>(times: Cell, a: &Window, b: &Window, result: &Window) {
    let (rows, cols) = result.size.into();
    // SAFETY: promised by the caller; the packed elements are written before they are read.
    unsafe {
        if cols >= 4 && b.cells() <= FEW {
            let mut on_stack = MaybeUninit::<[T; FEW]>::uninit();
            let packed = Window::by_rows(on_stack.as_mut_ptr().cast(), b.size, b.precision);
            vectorized!({
                let b = if b.has_plain_rows() { b } else { turned::<T>(b, &packed) };
                match (rows, cols) {
                    (1, 16..) => in_patches::<T, 1, 16>(Cell::Multiply, a, b, result),
                    (1, _) => in_patches::<T, 1, 4>(Cell::Multiply, a, b, result),
                    (_, 16..) => in_patches::<T, 2, 16>(Cell::Multiply, a, b, result),
                    _ => in_patches::<T, 4, 4>(Cell::Multiply, a, b, result),
                }
            })
        } else if rows >= 4 {
            in_patches::<T, 4, 1>(Cell::Multiply, a, b, result)
        } else {
            in_patches::<T, 1, 1>(Cell::Multiply, a, b, result)
        }
        let has_nan = || {
            let (runs, length) =
                if result.strides[0] as usize == cols * size_of::<T>() { (1, rows * cols) } else { (rows, cols) };
            let run = |row: usize| std::slice::from_raw_parts(result.at(row, 0).cast::<T>(), length);
            (0..runs).any(|row| vectorized!(folds::has_nan(run(row))))
        };
        if times != Cell::Multiply && has_nan() {
            in_patches::<T, 1, 1>(Cell::ZeroWinsMultiply, a, b, result);
        }
    }
}

/// Copies a matrix into plain rows, by squares if its columns are plain.
///
/// # Safety
/// Both must hold `T`, be apart, and have one size, with four columns or more.
#[inline(always)]
unsafe fn turned<'w, T: Real>(from: &Window, to: &'w Window) -> &'w Window {
    let [rows, cols] = from.size;
    // SAFETY: promised by the caller. A square at an edge goes over some elements again.
    unsafe {
        if rows < 4 || from.strides[0] != size_of::<T>() as isize {
            to.copy_from(from);
            return to;
        }
        for top in (0..rows.div_ceil(4)).map(|square| (4 * square).min(rows - 4)) {
            for left in (0..cols.div_ceil(4)).map(|square| (4 * square).min(cols - 4)) {
                let mut square = [[T::ZERO; 4]; 4];
                (0..4).for_each(|col| square[col] = *from.at(top, left + col).cast());
                let square = squares::turned(square);
                (0..4).for_each(|row| *to.at(top + row, left).cast() = square[row]);
            }
        }
    }
    to
}

/// Several sums at once hide the latency of each. A patch at an edge goes over some elements again.
///
/// # Safety
/// As for [`multiply`]. The result must have `COLS` columns or more, and for several, `b` must have plain rows.
#[inline(always)]
unsafe fn in_patches<T: Real, const ROWS: usize, const COLS: usize>(
    times: Cell,
    a: &Window,
    b: &Window,
    result: &Window,
) {
    let (a, b, result, [height, width]) = (*a, *b, *result, result.size);
    for top in (0..height.div_ceil(ROWS)).map(|patch| patch * ROWS) {
        let rows: [usize; ROWS] = std::array::from_fn(|row| (top + row).min(height - 1));
        for left in (0..width.div_ceil(COLS)).map(|patch| (patch * COLS).min(width - COLS)) {
            let mut sums = [[T::ZERO; COLS]; ROWS];
            // SAFETY: promised by the caller.
            unsafe {
                for k in 0..a.size[1] {
                    let others = *b.at(k, left).cast::<[T; COLS]>();
                    for row in 0..ROWS {
                        let factor = *a.at(rows[row], k).cast::<T>();
                        for col in 0..COLS {
                            sums[row][col] += match times {
                                Cell::Multiply => factor * others[col],
                                _ => T::of(times.apply(factor.wide(), others[col].wide(), 0.0)),
                            };
                        }
                    }
                }
                for row in 0..ROWS {
                    *result.at(rows[row], left).cast() = sums[row];
                }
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
