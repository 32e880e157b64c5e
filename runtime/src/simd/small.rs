//! Products too small to repay the setting up of [`super::packed`]: one panel of the right operand is packed at a time,
//! and the left operand is read where it lies.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use marlin_algebra::{ProductCall, Store};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::panels::{Sizes, pack, with_patch};
use super::{Block, Level, Real, lookahead};

/// A panel of this many terms stays in the first-level cache, and this many rows of them in the second.
const DEPTH: usize = 192;
const BAND: usize = 264;
/// A larger operand comes from memory. If each term has a page of its own there, only this many are fetched ahead at once.
const NEAR_BYTES: usize = 1 << 19;
const STREAMS: usize = 16;
const FEW_ROWS: usize = 24;

/// Room for the widest panel.
#[repr(align(64))]
struct Space([[f64; 8 * Sizes::WIDEST.blocks]; DEPTH]);

thread_local!(static SPACE: RefCell<Box<Space>> = RefCell::new(Box::new(Space([[0.0; _]; _]))));

pub fn suits<T: Real>(a: &ArrayView2<T>, destination: &ArrayViewMut2<T>) -> bool {
    // Terms that lie a large power of two apart would push each other out of the cache.
    let step = a.strides()[1].unsigned_abs() * size_of::<T>();
    Level::best().holds_patches()
        && destination.strides()[1] == 1
        && destination.nrows() >= 4
        && 2 * destination.ncols() >= T::Block::LANES
        && (step <= 512 || !step.is_multiple_of(512))
}

/// On this thread. The destination's rows must be contiguous, and no size may be 0.
pub fn multiply<T: Real>(
    level: Level,
    call: ProductCall,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut sums: ArrayViewMut2<T>,
) {
    assert!(
        (a.nrows(), a.ncols(), b.ncols()) == (sums.nrows(), b.nrows(), sums.ncols())
            && (sums.strides()[1] == 1 || sums.ncols() == 1)
    );
    let is_far = |matrix: &ArrayView2<T>, step: isize| {
        matrix.len() * size_of::<T>() > NEAR_BYTES && step as usize * size_of::<T>() > 1024
    };
    let most_depth =
        if is_far(&b, b.strides()[0]) && a.nrows() <= FEW_ROWS || is_far(&a, a.strides()[1]) { STREAMS } else { DEPTH };
    let depth = a.ncols().div_ceil(a.ncols().div_ceil(most_depth));
    for (a, mut sums) in a.axis_chunks_iter(Axis(0), BAND).zip(sums.axis_chunks_iter_mut(Axis(0), BAND)) {
        let mut adds = call.store == Store::Add;
        for (a, b) in a.axis_chunks_iter(Axis(1), depth).zip(b.axis_chunks_iter(Axis(0), depth)) {
            let (factor, sums) = (T::of(call.factor), sums.view_mut());
            SPACE.with_borrow_mut(|space| {
                with_patch!(level, |level, ROWS, BLOCKS| by_panels::<T, ROWS, BLOCKS>(
                    level, factor, adds, a, b, sums, space
                ))
            });
            adds = true;
        }
    }
}

#[inline(always)]
fn by_panels<T: Real, const ROWS: usize, const BLOCKS: usize>(
    level: Level,
    factor: T,
    adds: bool,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut sums: ArrayViewMut2<T>,
    space: &mut Space,
) {
    let (lanes, all) = (T::Block::LANES, T::Block::split_mut(bytemuck::cast_slice_mut(&mut space.0)).0);
    let panel = &mut all.as_chunks_mut::<BLOCKS>().0[..b.nrows()];
    for (part, sums) in
        b.axis_chunks_iter(Axis(1), BLOCKS * lanes).zip(sums.axis_chunks_iter_mut(Axis(1), BLOCKS * lanes))
    {
        let (cols, elements) = (part.ncols(), bytemuck::cast_slice_mut(panel.as_flattened_mut()));
        if part.strides()[1] == 1 && cols == BLOCKS * lanes {
            for (term, blocks) in panel.iter_mut().enumerate() {
                // SAFETY: the part has this row, which is a whole run of contiguous elements.
                *blocks = unsafe { *part.as_ptr().offset(term as isize * part.strides()[0]).cast() };
            }
        } else {
            pack::<T, 8>(part, BLOCKS * lanes, elements);
        }
        let patches = Patches { factor, adds, a, panel };
        match cols.div_ceil(lanes) {
            1 if BLOCKS > 1 => patches.store::<ROWS, 1>(level, sums),
            2 if BLOCKS > 2 => patches.store::<ROWS, 2>(level, sums),
            _ => patches.store::<ROWS, BLOCKS>(level, sums),
        }
    }
}

/// The products of some rows with one panel. The level is not among its fields: read from there, it is known too late to keep
/// the sums in vectors.
struct Patches<'a, 'p, T: Real, const BLOCKS: usize> {
    factor: T,
    adds: bool,
    a: ArrayView2<'a, T>,
    panel: &'p [[T::Block; BLOCKS]],
}

impl<T: Real, const BLOCKS: usize> Patches<'_, '_, T, BLOCKS> {
    /// Takes the first N blocks of the panel.
    #[inline(always)]
    fn store<const ROWS: usize, const N: usize>(&self, level: Level, mut sums: ArrayViewMut2<T>) {
        let (rows, mut top) = (sums.nrows(), 0);
        assert!(self.a.dim() == (rows, self.panel.len()) && sums.ncols() <= N * T::Block::LANES);
        while top < rows {
            lookahead::tick();
            // Two patches of four rows keep the processor busier than one of six and one of two.
            top += match rows - top {
                ..=4 | 7 | 8 if ROWS == 6 => self.patch::<4, N>(level, top, &mut sums),
                _ => self.patch::<ROWS, N>(level, top, &mut sums),
            };
        }
    }

    /// Gives how many rows it has done. A patch at an edge takes a detour, so that the loop always stores whole blocks.
    #[inline(always)]
    fn patch<const ROWS: usize, const N: usize>(&self, level: Level, top: usize, sums: &mut ArrayViewMut2<T>) -> usize {
        let [down, across] = [self.a.strides()[0], self.a.strides()[1]];
        let (height, width) = (ROWS.min(sums.nrows() - top), N * T::Block::LANES);
        let mut lines = [self.a.as_ptr(); ROWS];
        for (row, line) in lines.iter_mut().enumerate() {
            *line = line.wrapping_offset((top + row.min(height - 1)) as isize * down);
        }
        let (mut detour, is_whole) =
            (MaybeUninit::<[[T::Block; N]; ROWS]>::uninit(), [height, sums.ncols()] == [ROWS, width]);
        let (cols, stride) = (sums.ncols(), sums.strides()[0]);
        let first = sums.as_mut_ptr().wrapping_offset(top as isize * stride);
        let (to, to_stride) = if is_whole { (first, stride) } else { (detour.as_mut_ptr().cast(), width as isize) };
        // SAFETY: each line is a row of `a`, which has a term for each of the panel's. `to` has room for a whole patch, and is
        // read only if it is the destination, or once it has been written.
        unsafe {
            let (mut totals, mut place) = ([[T::Block::splat(T::ZERO, level); N]; ROWS], 0);
            for right in self.panel {
                for row in 0..ROWS {
                    let factor = T::Block::splat(*lines[row].offset(place), level);
                    for block in 0..N {
                        totals[row][block] = factor.times_plus(right[block], totals[row][block], level);
                    }
                }
                place += across;
            }
            let factor = T::Block::splat(self.factor, level);
            #[expect(clippy::needless_range_loop, reason = "an iterator would move the sums out of their registers")]
            for row in 0..ROWS {
                for block in 0..N {
                    let (to, scaled) = (
                        to.offset(row as isize * to_stride).cast::<T::Block>().add(block),
                        totals[row][block].times(factor, level),
                    );
                    *to = if self.adds && is_whole { scaled.plus(*to, level) } else { scaled };
                }
            }
            for row in (0..height as isize).filter(|_| !is_whole) {
                let new = std::slice::from_raw_parts(to.offset(row * to_stride), cols);
                for (total, &sum) in
                    std::slice::from_raw_parts_mut(first.offset(row * stride), cols).iter_mut().zip(new)
                {
                    *total = if self.adds { *total + sum } else { sum };
                }
            }
        }
        height
    }
}
