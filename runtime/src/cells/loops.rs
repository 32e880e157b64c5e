//! A precompiled loop for each instruction.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::Cell;

use super::program::{Action, Instruction};
use crate::matrix::{Real, with_real};
use crate::simd::math::{self, Elementary};
use crate::simd::{Level, vectorized};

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
            (Action::Apply(cell), _) => with_real!(precision, T => {
                apply::<T>(Level::best(), cell, [0, 1, 2].map(|position| operand(position).cast()), tiles[*to].cast(), len);
            }),
        }
    }
}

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
        (routines: $($name:ident $routine:ident),*; arithmetic: $($simple:ident)*) => {
            match cell {
                $(Cell::$name => level.run(#[inline(always)] |fused| {
                    // SAFETY: passed on from the caller.
                    unsafe { each(operands[0], to, len, #[inline(always)] |x| math::$routine(x, fused)) }
                }),)*
                $(Cell::$simple => level.run(#[inline(always)] |_| {
                    // SAFETY: passed on from the caller.
                    unsafe { in_blocks(Cell::$simple, operands, to, len) }
                }),)*
                // SAFETY: passed on from the caller.
                _ => unsafe { one_by_one(cell, operands, to, 0..len) },
            }
        };
    }
    by_cell! {
        routines: Exp exp, Log log, Log1p log1p, Tanh tanh, Sigmoid sigmoid;
        arithmetic: Copy Negate Abs Sign Sqrt Floor Ceil Round IsNan IsFinite Not Add Subtract Multiply Divide Min Max
            Equal NotEqual Less LessOrEqual Greater GreaterOrEqual And Or Where
    }
}

#[inline(always)]
unsafe fn each<T: Real>(from: *const T, to: *mut T, len: usize, function: impl Fn(T) -> T) {
    // SAFETY: both are `len` long, and `from` is borrowed only if it is apart from `to`.
    let (to, from) = unsafe { (from_raw_parts_mut(to, len), (from != to).then(|| from_raw_parts(from, len))) };
    match from {
        Some(from) => {
            for (to, &from) in to.iter_mut().zip(from) {
                *to = function(from);
            }
        }
        None => {
            for value in to {
                *value = function(*value);
            }
        }
    }
}

/// Reads a whole block before writing it, which vectorizes even though the destination may be an operand.
#[inline(always)]
unsafe fn in_blocks<T: Real>(cell: Cell, operands: [*const T; 3], to: *mut T, len: usize) {
    const BLOCK: usize = 16;
    for start in (0..len / BLOCK).map(|block| block * BLOCK) {
        // SAFETY: the block lies within the `len` elements of each tile.
        let read = |operand: *const T| unsafe { operand.add(start).cast::<[T; BLOCK]>().read() };
        let (mut a, b, c) = (read(operands[0]), read(operands[1]), read(operands[2]));
        for lane in 0..BLOCK {
            a[lane] = T::of(cell.apply(a[lane].wide(), b[lane].wide(), c[lane].wide()));
        }
        // SAFETY: as above.
        unsafe { to.add(start).cast::<[T; BLOCK]>().write(a) };
    }
    // SAFETY: the rest of the `len` elements.
    unsafe { one_by_one(cell, operands, to, len / BLOCK * BLOCK..len) };
}

#[inline(always)]
unsafe fn one_by_one<T: Real>(cell: Cell, [a, b, c]: [*const T; 3], to: *mut T, positions: std::ops::Range<usize>) {
    for position in positions {
        // SAFETY: the caller's positions lie within each tile.
        unsafe {
            let (a, b, c) = (*a.add(position), *b.add(position), *c.add(position));
            *to.add(position) = T::of(cell.apply(a.wide(), b.wide(), c.wide()));
        }
    }
}
