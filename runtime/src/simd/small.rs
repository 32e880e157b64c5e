//! Products too small to repay the setting up of [`super::packed`]: one panel of the right operand is packed at a time, on
//! the stack, and the left operand is read where it lies.

use std::mem::MaybeUninit;

use marlin_algebra::{ProductCall, Store};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::panels::{pack, with_patch};
use super::{Block, Level, Real, lookahead};

/// A panel of this many terms stays in the first-level cache, and this many rows of them in the second.
const DEPTH: usize = 192;
const BAND: usize = 264;

pub fn suits<T: Real>(a: &ArrayView2<T>, destination: &ArrayViewMut2<T>) -> bool {
    // Terms that lie a large power of two apart would push each other out of the cache.
    let step = a.strides()[1].unsigned_abs() * size_of::<T>();
    Level::best().has_avx2()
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
    let depth = a.ncols().div_ceil(a.ncols().div_ceil(DEPTH));
    for (a, mut sums) in a.axis_chunks_iter(Axis(0), BAND).zip(sums.axis_chunks_iter_mut(Axis(0), BAND)) {
        let mut adds = call.store == Store::Add;
        for (a, b) in a.axis_chunks_iter(Axis(1), depth).zip(b.axis_chunks_iter(Axis(0), depth)) {
            let (factor, sums) = (T::of(call.factor), sums.view_mut());
            with_patch!(level, |level, ROWS, BLOCKS| by_panels::<T, ROWS, BLOCKS>(level, factor, adds, a, b, sums));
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
) {
    #[repr(align(64))]
    struct Aligned<Panel>(MaybeUninit<Panel>);
    let (lanes, depth) = (T::Block::LANES, b.nrows());
    let mut space = Aligned::<[[T::Block; BLOCKS]; DEPTH]>(MaybeUninit::uninit());
    // SAFETY: there are at most DEPTH terms, which are zeroed before the slice is made.
    let panel: &mut [[T::Block; BLOCKS]] = unsafe {
        let first = space.0.as_mut_ptr().cast::<[T::Block; BLOCKS]>();
        first.write_bytes(0, depth.min(DEPTH));
        std::slice::from_raw_parts_mut(first, depth.min(DEPTH))
    };
    for left in (0..b.ncols()).step_by(BLOCKS * lanes) {
        let cols = left..b.ncols().min(left + BLOCKS * lanes);
        let (part, elements) = (b.slice(s![.., cols.clone()]), bytemuck::cast_slice_mut(panel.as_flattened_mut()));
        if part.strides()[1] == 1 && cols.len() == BLOCKS * lanes {
            for (term, blocks) in panel.iter_mut().enumerate() {
                // SAFETY: the part has this row, which is a whole run of contiguous elements.
                *blocks = unsafe { *part.as_ptr().offset(term as isize * part.strides()[0]).cast() };
            }
        } else {
            pack::<T, 8>(part, BLOCKS * lanes, elements);
        }
        let patches = Patches { level, factor, adds, a, panel };
        let sums = sums.slice_mut(s![.., cols.clone()]);
        match cols.len().div_ceil(lanes) {
            1 if BLOCKS > 1 => patches.store::<ROWS, 1>(sums),
            2 if BLOCKS > 2 => patches.store::<ROWS, 2>(sums),
            _ => patches.store::<ROWS, BLOCKS>(sums),
        }
    }
}

/// The products of some rows with one panel.
struct Patches<'a, 'p, T: Real, const BLOCKS: usize> {
    level: Level,
    factor: T,
    adds: bool,
    a: ArrayView2<'a, T>,
    panel: &'p [[T::Block; BLOCKS]],
}

impl<T: Real, const BLOCKS: usize> Patches<'_, '_, T, BLOCKS> {
    /// Takes the first N blocks of the panel.
    #[inline(always)]
    fn store<const ROWS: usize, const N: usize>(&self, mut sums: ArrayViewMut2<T>) {
        let (rows, mut top) = (sums.nrows(), 0);
        assert!(self.a.dim() == (rows, self.panel.len()) && sums.ncols() <= N * T::Block::LANES);
        while top < rows {
            lookahead::tick();
            // Two patches of four rows keep the processor busier than one of six and one of two.
            top += match rows - top {
                ..=4 | 7 | 8 if ROWS == 6 => self.patch::<4, N>(top, &mut sums),
                _ => self.patch::<ROWS, N>(top, &mut sums),
            };
        }
    }

    /// Gives how many rows it has done.
    #[inline(always)]
    fn patch<const ROWS: usize, const N: usize>(&self, top: usize, sums: &mut ArrayViewMut2<T>) -> usize {
        let (level, height, (down, across)) =
            (self.level, ROWS.min(sums.nrows() - top), (self.a.strides()[0], self.a.strides()[1]));
        let mut lines = [self.a.as_ptr(); ROWS];
        for (row, line) in lines.iter_mut().enumerate() {
            *line = line.wrapping_offset((top + row.min(height - 1)) as isize * down);
        }
        let (mut totals, mut place) = ([[T::Block::splat(T::ZERO); N]; ROWS], 0);
        for right in self.panel {
            for row in 0..ROWS {
                // SAFETY: each line is a row of `a`, which has a term for each of the panel's.
                let factor = T::Block::splat(unsafe { *lines[row].offset(place) });
                for block in 0..N {
                    totals[row][block] = factor.times_plus(right[block], totals[row][block], level);
                }
            }
            place += across;
        }
        let mut scaled = totals;
        for row in 0..ROWS {
            for block in 0..N {
                scaled[row][block] = totals[row][block].times(T::Block::splat(self.factor), level);
            }
        }
        let (cols, first, stride) = (sums.ncols(), sums.as_mut_ptr(), sums.strides()[0]);
        for (row, new) in (top..top + height).zip(&scaled) {
            // SAFETY: the destination has this row, whose elements are contiguous.
            let row = unsafe { std::slice::from_raw_parts_mut(first.offset(row as isize * stride), cols) };
            if let Some(blocks) = T::Block::split_mut(row).0.first_chunk_mut::<N>() {
                blocks
                    .iter_mut()
                    .zip(new)
                    .for_each(|(total, &sum)| *total = if self.adds { total.plus(sum, level) } else { sum });
            } else {
                for (total, &sum) in row.iter_mut().zip(bytemuck::cast_slice::<_, T>(new)) {
                    *total = if self.adds { *total + sum } else { sum };
                }
            }
        }
        height
    }
}
