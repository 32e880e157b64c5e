//! What products and substitutions share: panels of an operand, and a patch of sums that stays in registers.

use ndarray::{ArrayView2, Axis};

use super::{Block, Level, Real, prefetch, squares};

/// How many rows ahead packing fetches.
const AHEAD: isize = 4;

/// Runs a body at a level, with the rows and blocks of the patch that fills its registers: 24 of 32, or 12 of 16.
macro_rules! with_patch {
    ($given:expr, |$level:ident, $rows:ident, $blocks:ident| $body:expr) => {
        $given.run(
            #[inline(always)]
            |$level| {
                if $level.is_widest() {
                    const $rows: usize = $crate::simd::panels::Sizes::WIDEST.rows;
                    const $blocks: usize = $crate::simd::panels::Sizes::WIDEST.blocks;
                    $body
                } else {
                    const $rows: usize = $crate::simd::panels::Sizes::NARROW.rows;
                    const $blocks: usize = $crate::simd::panels::Sizes::NARROW.blocks;
                    $body
                }
            },
        )
    };
}
pub(super) use with_patch;

/// How work is cut to fit the registers and caches of a level's processors.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// Of a patch.
    pub rows: usize,
    pub blocks: usize,
    /// The most terms that are added in one visit to a patch.
    pub depth: usize,
    /// The packed columns of the right operand stay in the second-level cache.
    pub right_bytes: usize,
}

impl Sizes {
    pub const WIDEST: Sizes = Sizes { rows: 8, blocks: 3, depth: 512, right_bytes: 400 << 10 };
    pub const NARROW: Sizes = Sizes { rows: 6, blocks: 1, depth: 512, right_bytes: 256 << 10 };

    pub fn of(level: Level) -> Sizes {
        if level.is_widest() { Self::WIDEST } else { Self::NARROW }
    }

    /// The columns of a panel.
    pub fn run<T: Real>(self) -> usize {
        self.blocks * T::Block::LANES
    }

    /// The depth that cuts this many terms into even parts.
    pub fn depth_for(self, terms: usize) -> usize {
        terms.div_ceil(terms.div_ceil(self.depth))
    }
}

/// The scaled product of some rows, whose elements lie STEP apart, with the first N blocks of a panel.
#[inline(always)]
pub fn patch<T: Real, const ROWS: usize, const STEP: usize, const BLOCKS: usize, const N: usize>(
    left: [&[T]; ROWS],
    right: &[[T::Block; BLOCKS]],
    scale: T,
    level: Level,
) -> [[T::Block; N]; ROWS] {
    // With a way out of the loop, the compiler would store the sums in each round.
    assert!(left.iter().all(|row| row.len().div_ceil(STEP) >= right.len()));
    let mut sums = [[T::Block::splat(T::ZERO, level); N]; ROWS];
    for (term, right) in right.iter().enumerate() {
        for row in 0..ROWS {
            // SAFETY: the rows have been found long enough.
            let factor = T::Block::splat(unsafe { *left[row].get_unchecked(term * STEP) }, level);
            for block in 0..N {
                sums[row][block] = factor.times_plus(right[block], sums[row][block], level);
            }
        }
    }
    // So it would if the caller, who picks rows as it goes, got the sums themselves.
    let mut scaled = [[T::Block::splat(T::ZERO, level); N]; ROWS];
    for row in 0..ROWS {
        for block in 0..N {
            scaled[row][block] = sums[row][block].times(T::Block::splat(scale, level), level);
        }
    }
    scaled
}

/// Lays the source's rows out one after another, `run` columns to a panel. Zeros fill the last panel up.
/// `run` must be a multiple of GROUP.
#[inline(always)]
pub fn pack<T: Real, const GROUP: usize>(source: ArrayView2<T>, run: usize, panels: &mut [T]) {
    let (depth, cols) = source.dim();
    let panels = &mut panels[..depth * cols.next_multiple_of(run)];
    if cols % run > 0 {
        panels[depth * (cols - cols % run)..].fill(T::ZERO);
    }
    if source.strides()[1] == 1 {
        for term in 0..depth {
            let row = source.index_axis_move(Axis(0), term).to_slice().unwrap_or_default();
            // No prefetcher follows a step from one short row to the next.
            let later = row.as_ptr().wrapping_offset(AHEAD * source.strides()[0]);
            (0..cols).step_by(T::Block::LANES).for_each(|col| prefetch(later.wrapping_add(col)));
            let mut places = (term * run..).step_by(depth * run);
            for (from, place) in row.chunks_exact(run).zip(&mut places) {
                panels[place..][..run].copy_from_slice(from);
            }
            if let Some(place) = places.next().filter(|_| cols % run > 0) {
                panels[place..][..cols % run].copy_from_slice(&row[cols - cols % run..]);
            }
        }
        return;
    }
    for first in (0..cols).step_by(GROUP).filter(|_| depth > 0) {
        let start = first / run * run * depth + first % run;
        if first + GROUP <= cols && source.strides()[0] == 1 {
            let columns: [&[T]; GROUP] = std::array::from_fn(|col| {
                &source.index_axis_move(Axis(1), first + col).to_slice().unwrap_or_default()[..depth]
            });
            assert!(depth == 0 || start + (depth - 1) * run + GROUP <= panels.len());
            for term in (0..depth / 4).map(|square| 4 * square) {
                // The last square of a group of six goes over two columns again.
                for left in (0..GROUP.div_ceil(4)).map(|square| (4 * square).min(GROUP - 4)) {
                    // SAFETY: each column has these terms, and the panels have been found long enough.
                    unsafe {
                        let mut square = [[T::ZERO; 4]; 4];
                        (0..4).for_each(|col| square[col] = *columns[left + col].as_ptr().add(term).cast());
                        let (rows, place) =
                            (squares::turned(square), panels.as_mut_ptr().add(start + term * run + left));
                        (0..4).for_each(|row| *place.add(row * run).cast() = rows[row]);
                    }
                }
            }
            for term in depth / 4 * 4..depth {
                panels[start + term * run..][..GROUP]
                    .copy_from_slice(&std::array::from_fn::<T, GROUP, _>(|col| columns[col][term]));
            }
        } else {
            for (term, place) in panels[start..].chunks_mut(run).take(depth).enumerate() {
                (first..cols.min(first + GROUP)).for_each(|col| place[col - first] = source[[term, col]]);
            }
        }
    }
}
