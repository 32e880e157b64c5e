//! Evaluates a formula on tiles of elements that stay in the first-level cache.
//!
//! A kernel starts as a list of precompiled loops, one for each operator, which costs nothing to set up.
//! Once it has done enough work to repay it, each run of arithmetic is compiled into one loop.
//! Both give the same bits.

mod avx2;
mod compile;
mod loops;
pub mod native;
mod program;
mod x86;

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use marlin_compiler::ops::{Cell, Formula};
use rustc_hash::FxHashMap;

use crate::simd::{Level, lookahead};
use compile::Pass;
pub use loops::reverse;
use program::Program;

/// The most elements in a tile.
pub const TILE: usize = 512;
/// Compiling takes as long as interpreting about this many elements: for AVX2, and with Cranelift.
const ELEMENTS_BEFORE_COMPILING: [usize; 2] = [1 << 16, 1 << 19];
const MOST_KERNELS: usize = 1024;

/// How many partial sums a summed output has. Elements take turns in them, and those of an incomplete turn go to the first.
pub const PARTIAL_SUMS: usize = 4;

/// How a kernel takes its tiles. Sets of streams have a bit for each.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    /// The streams that have one number for a whole tile. These numbers follow the formula's own scalars.
    pub steady: u64,
    /// The streams of f64 whose tiles are read from the end.
    pub backwards: u64,
    /// How many of the last outputs, which must be of f64, are not stored but added to the partial sums in their tiles.
    pub summed: usize,
}

#[inline]
pub fn is_among(streams: u64, stream: usize) -> bool {
    streams.unbounded_shr(stream as u32) & 1 == 1
}

pub struct Kernel {
    program: Program,
    pub mode: Mode,
    elements_done: AtomicUsize,
    compiled: OnceLock<Vec<Pass>>,
}

impl Kernel {
    /// Kernels do not depend on shapes, so one serves all of a thread's plans with its formula.
    pub fn of(formula: &Formula, mode: Mode) -> Arc<Kernel> {
        thread_local!(static KERNELS: RefCell<FxHashMap<(Formula, Mode), Arc<Kernel>>> = RefCell::default());
        KERNELS.with_borrow_mut(|kernels| {
            if kernels.len() == MOST_KERNELS {
                kernels.clear();
            }
            kernels.entry((formula.clone(), mode)).or_insert_with(|| Kernel::new(formula, mode).into()).clone()
        })
    }

    fn new(formula: &Formula, mode: Mode) -> Kernel {
        let program = Program::new(formula, mode);
        Kernel { program, mode, elements_done: AtomicUsize::new(0), compiled: OnceLock::new() }
    }

    #[inline]
    pub fn is_steady(&self, stream: usize) -> bool {
        is_among(self.mode.steady, stream)
    }

    /// Whether it leaves its temporaries alone, and so takes runs of any length.
    #[inline]
    pub fn is_one_loop(&self) -> bool {
        self.one_loop().is_some()
    }

    /// It takes what [`Kernel::run`] does, and lives as long as the kernel.
    #[inline]
    pub fn one_loop(&self) -> Option<native::Entry> {
        if let [Pass::Native(function)] = &self.compiled.get()?[..] { Some(function.entry) } else { None }
    }

    /// Announces work, so that the kernel is compiled before it if that pays.
    pub fn expect(&self, elements: usize) {
        if self.compiled.get().is_none()
            && self.elements_done.fetch_add(elements, Ordering::Relaxed).saturating_add(elements)
                >= ELEMENTS_BEFORE_COMPILING[usize::from(!compile::has_avx2(Level::best()))]
        {
            // Not `get_or_init`: after a fork, it could wait for a thread that is gone.
            let _ = self.compiled.set(compile::passes(&self.program, Level::best()));
        }
    }

    /// How many tiles of scratch space it needs.
    pub fn temporaries(&self) -> usize {
        self.program.temporaries
    }

    /// # Safety
    /// `tiles` must point at the streams, then the outputs, then the temporaries. Each must hold `len` elements
    /// of its precision, and temporaries as many f64s; a steady stream's is not read. They must not overlap, except that an output may be
    /// exactly a stream that no later term reads.
    pub unsafe fn run(&self, tiles: &[*mut u8], scalars: &[f64], len: usize) {
        assert!(tiles.len() >= self.program.registers && scalars.len() >= self.program.scalars);
        let instructions = &self.program.instructions;
        // SAFETY: the caller's promise is what the loops and the compiled code rely on.
        unsafe {
            let Some(passes) = self.compiled.get() else {
                return instructions.iter().for_each(|instruction| loops::run(instruction, tiles, scalars, len));
            };
            for pass in passes {
                lookahead::tick();
                match pass {
                    Pass::Precompiled(position) => loops::run(&instructions[*position], tiles, scalars, len),
                    Pass::Native(function) => {
                        _ = function.call(tiles.as_ptr() as usize, scalars.as_ptr() as usize, len);
                    }
                }
            }
        }
    }
}

/// One operator, with the bits that a kernel gives.
///
/// # Safety
/// Each pointer must be to `len` elements, and `to` must be apart from the operands.
pub unsafe fn apply_to_doubles(cell: Cell, operands: [*const f64; 3], to: *mut f64, len: usize) {
    // SAFETY: promised by the caller.
    unsafe { loops::apply(Level::best(), cell, operands, to, len) }
}

#[cfg(test)]
mod tests;
