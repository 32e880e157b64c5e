//! A precompiled loop for each instruction.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::Cell;

use super::program::{Action, Instruction};
use super::{PARTIAL_SUMS, TILE};
use crate::matrix::{Real, with_real};
use crate::simd::math::{self, Elementary};
use crate::simd::{Level, derived, lookahead, vectorized};

const ELEMENTS_PER_TICK: usize = 128;

/// # Safety
/// As for [`super::Kernel::run`].
pub unsafe fn run(instruction: &Instruction, tiles: &[*mut u8], scalars: &[f64], len: usize) {
    let Instruction { action, precision, args, to, .. } = instruction;
    // Operands beyond an operator's arity are ignored, so any tile will do for them.
    let operand = |position: usize| tiles[*args.get(position).or(args.first()).unwrap_or(to)].cast_const();
    // SAFETY: each tile holds `len` elements, and only `Apply` can have a destination that is also an operand.
    unsafe {
        match (*action, precision) {
            (Action::Splat(scalar), _) => with_real!(precision, T => {
                vectorized!(from_raw_parts_mut(tiles[*to].cast::<T>(), len).fill(T::of(scalars[scalar])));
            }),
            (Action::Convert, Precision::F32) => convert::<f64, f32>(operand(0).cast(), tiles[*to].cast(), len),
            (Action::Convert, Precision::F64) => convert::<f32, f64>(operand(0).cast(), tiles[*to].cast(), len),
            (Action::Reverse, _) => {
                reverse(from_raw_parts(operand(0).cast::<f64>(), len), from_raw_parts_mut(tiles[*to].cast(), len))
            }
            (Action::Sum, _) => add_in_turns(from_raw_parts(operand(0).cast(), len), &mut *tiles[*to].cast()),
            (Action::Apply(cell), _) => with_real!(precision, T => {
                apply::<T>(Level::best(), cell, [0, 1, 2].map(|position| operand(position).cast()), tiles[*to].cast(), len);
            }),
        }
    }
}

pub fn reverse<T: Real>(from: &[T], to: &mut [T]) {
    vectorized!(for (to, from) in to.iter_mut().zip(from.iter().rev()) {
        *to = *from;
    });
}

fn add_in_turns(items: &[f64], totals: &mut [f64; PARTIAL_SUMS]) {
    let ((turns, rest), mut sums) = (items.as_chunks::<PARTIAL_SUMS>(), *totals);
    vectorized!(for turn in turns {
        sums = std::array::from_fn(|lane| sums[lane] + turn[lane]);
    });
    rest.iter().for_each(|item| sums[0] += item);
    *totals = sums;
}

/// # Safety
/// The pointers must be to two separate tiles of `len` elements.
unsafe fn convert<From: Real, To: Real>(from: *const From, to: *mut To, len: usize) {
    // SAFETY: the caller gives two separate tiles of `len` elements.
    let (from, to) = unsafe { (from_raw_parts(from, len), from_raw_parts_mut(to, len)) };
    vectorized!(for (to, from) in to.iter_mut().zip(from) {
        *to = To::of(from.wide());
    });
}

/// # Safety
/// Each pointer must be to `len` elements, and `to` must be apart from each operand or exactly it.
pub unsafe fn apply<T: Elementary>(level: Level, cell: Cell, operands: [*const T; 3], to: *mut T, len: usize) {
    macro_rules! by_cell {
        (routines: $($name:ident $routine:ident $(or $ordinary:ident if $suits:ident $(then $rest:ident)?)?),*;
            mended: $($mended:ident $usual:ident),*; arithmetic: $($simple:ident)*) => {
            match cell {
                $(Cell::$name => level.run(#[inline(always)] |level| {
                    // SAFETY: passed on from the caller.
                    unsafe {
                        $(// Unless its operand is overwritten, the short routine is tried first and judged meanwhile.
                        let may_suit = operands[0] != to || from_raw_parts(to, len).iter().fold(true, |all, &x| all & math::$suits(x));
                        if may_suit && each(operands[0], to, len, #[inline(always)] |x| (math::$ordinary(x, level.is_fused()), math::$suits(x))) {
                            return;
                        }
                        $(if $rest(operands[0], to, len, level.is_fused()) {
                            return;
                        })?)?
                        each(operands[0], to, len, #[inline(always)] |x| (math::$routine(x, level.is_fused()), true));
                    }
                }),)*
                $(Cell::$mended => level.run(#[inline(always)] |level| {
                    // SAFETY: passed on from the caller.
                    unsafe { mended(cell, operands, to, len, #[inline(always)] |a, b| derived::$usual(a, b, level.is_fused())) }
                }),)*
                $(Cell::$simple => level.run(#[inline(always)] |_| {
                    // SAFETY: passed on from the caller.
                    unsafe { side_by_side(Cell::$simple, operands, to, len) }
                }),)*
                // SAFETY: passed on from the caller.
                _ => unsafe { side_by_side(cell, operands, to, len) },
            }
        };
    }
    by_cell! {
        routines: Exp exp or ordinary_exp if suits_ordinary_exp then exp_of_masked, Log log or ordinary_log if suits_ordinary_log,
            Sigmoid sigmoid or ordinary_sigmoid if suits_ordinary_exp, Log1p log1p, Erf erf, Tanh tanh,
            Sin sin or ordinary_sin if suits_ordinary_wave, Cos cos or ordinary_cos if suits_ordinary_wave;
        mended: Tan tan, Asin asin, Acos acos, Atan atan, Atan2 atan2, Sinh sinh, Cosh cosh, Expm1 expm1, Log2 log2,
            Log10 log10, Erfc erfc, Power power, Remainder remainder, FloorDivide floor_divide;
        arithmetic: Copy Negate Abs Sign Sqrt Floor Ceil Round IsNan IsFinite Not Add Subtract Multiply Divide Min Max
            Equal NotEqual Less LessOrEqual Greater GreaterOrEqual And Or Where ZeroWinsMultiply ZeroWinsDivide
    }
}

/// `function` also says whether its result is right. Gives whether all are, and may stop once one is not.
///
/// # Safety
/// As for [`apply`].
#[inline(always)]
unsafe fn each<T: Real>(from: *const T, to: *mut T, len: usize, function: impl Fn(T) -> (T, bool)) -> bool {
    for start in (0..len).step_by(ELEMENTS_PER_TICK) {
        lookahead::tick();
        let len = ELEMENTS_PER_TICK.min(len - start);
        // SAFETY: both have these elements, and `from` is borrowed only if it is apart from `to`.
        let (to, from) = unsafe {
            (from_raw_parts_mut(to.add(start), len), (from != to).then(|| from_raw_parts(from.add(start), len)))
        };
        let mut are_right = true;
        match from {
            Some(from) => {
                for (to, &from) in to.iter_mut().zip(from) {
                    let (result, is_right) = function(from);
                    (*to, are_right) = (result, are_right & is_right);
                }
            }
            None => {
                for value in to {
                    *value = function(*value).0;
                }
            }
        }
        if !are_right {
            return false;
        }
    }
    true
}

/// `usual` also says whether its result is right. The other elements get the scalar operator's.
///
/// # Safety
/// As for [`apply`].
#[inline(always)]
unsafe fn mended<T: Real>(
    cell: Cell,
    [a, b, _]: [*const T; 3],
    to: *mut T,
    len: usize,
    usual: impl Fn(T, T) -> (T, bool),
) {
    let (mut results, mut are_right) = ([T::ZERO; ELEMENTS_PER_TICK], [true; ELEMENTS_PER_TICK]);
    for start in (0..len).step_by(ELEMENTS_PER_TICK) {
        lookahead::tick();
        let len = ELEMENTS_PER_TICK.min(len - start);
        // SAFETY: the operands have these elements, and are no longer borrowed when `to` is written.
        let [a, b] = [a, b].map(|operand| unsafe { from_raw_parts(operand.add(start), len) });
        let mut all_are_right = true;
        for at in 0..len {
            (results[at], are_right[at]) = usual(a[at], b[at]);
            all_are_right &= are_right[at];
        }
        if !all_are_right {
            mend(cell, [a, b], &are_right, &mut results);
        }
        // SAFETY: `to` has these elements.
        unsafe { to.add(start).copy_from_nonoverlapping(results.as_ptr(), len) };
    }
}

#[inline(never)]
fn mend<T: Real>(cell: Cell, [a, b]: [&[T]; 2], are_right: &[bool], results: &mut [T]) {
    for at in (0..a.len()).filter(|&at| !are_right[at]) {
        results[at] = T::of(cell.apply(a[at].wide(), b[at].wide(), 0.0));
    }
}

/// A mask for a softmax puts -inf, or the like, among ordinary arguments. Gives whether those are all that there are.
///
/// # Safety
/// As for [`apply`].
#[inline(always)]
unsafe fn exp_of_masked<T: Elementary>(from: *const T, to: *mut T, len: usize, fused: bool) -> bool {
    let (is_masked, mut are_masked, mut all_suit) = (|x: T| x < T::of(-T::EXP_LIMIT), true, true);
    // SAFETY: both have these elements, and `from` is no longer borrowed when `to` is.
    unsafe {
        for &x in from_raw_parts(from, len) {
            are_masked &= is_masked(x);
            all_suit &= is_masked(x) | math::suits_ordinary_exp(x);
        }
        if are_masked {
            from_raw_parts_mut(to, len).fill(T::ZERO);
            return true;
        }
        all_suit
            && each(
                from,
                to,
                len,
                #[inline(always)]
                |x| (std::hint::select_unpredictable(is_masked(x), T::ZERO, math::ordinary_exp(x, fused)), true),
            )
    }
}

/// # Safety
/// As for [`apply`].
#[inline(always)]
unsafe fn side_by_side<T: Real>(cell: Cell, [a, b, c]: [*const T; 3], to: *mut T, len: usize) {
    // The vectorized loop runs only if the destination is apart from the operands.
    let mut detour = MaybeUninit::<[T; TILE]>::uninit();
    let first_stop = if len <= TILE && [a, b, c].contains(&to.cast_const()) { detour.as_mut_ptr().cast() } else { to };
    // SAFETY: all pointers are to `len` elements, and those of the detour are written before they are read.
    unsafe {
        for position in 0..len {
            let (a, b, c) = (*a.add(position), *b.add(position), *c.add(position));
            first_stop.add(position).write(T::of(cell.apply(a.wide(), b.wide(), c.wide())));
        }
        if first_stop != to {
            to.copy_from_nonoverlapping(first_stop, len);
        }
    }
}
