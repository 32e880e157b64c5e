//! What products and substitutions share: panels of an operand, and a patch of sums that stays in registers.

use ndarray::{ArrayView2, Axis};

use super::{Block, Level, Real};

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
    pub const NARROW: Sizes = Sizes { rows: 6, blocks: 1, depth: 256, right_bytes: 256 << 10 };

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

/// The product of some rows with the first N blocks of a panel. `left` gives the element of a row and a term.
#[inline(always)]
pub fn patch<T: Real, const ROWS: usize, const BLOCKS: usize, const N: usize>(
    left: impl Fn(usize, usize) -> T,
    right: &[[T::Block; BLOCKS]],
    level: Level,
) -> [[T::Block; N]; ROWS] {
    let mut sums = [[T::Block::splat(T::ZERO); N]; ROWS];
    for (term, right) in right.iter().enumerate() {
        #[expect(clippy::needless_range_loop, reason = "plain counters unroll, which keeps the sums in registers")]
        for row in 0..ROWS {
            for block in 0..N {
                sums[row][block] = T::Block::splat(left(row, term)).times_plus(right[block], sums[row][block], level);
            }
        }
    }
    sums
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
    for first in (0..cols).step_by(GROUP) {
        let places = panels[first / run * run * depth + first % run..].chunks_mut(run).take(depth);
        if first + GROUP <= cols && source.strides()[0] == 1 {
            let columns: [&[T]; GROUP] = std::array::from_fn(|col| {
                &source.index_axis_move(Axis(1), first + col).to_slice().unwrap_or_default()[..depth]
            });
            for (term, place) in (0..depth).zip(places) {
                place[..GROUP].copy_from_slice(&std::array::from_fn::<T, GROUP, _>(|col| columns[col][term]));
            }
        } else {
            for (term, place) in places.enumerate() {
                (first..cols.min(first + GROUP)).for_each(|col| place[col - first] = source[[term, col]]);
            }
        }
    }
}
