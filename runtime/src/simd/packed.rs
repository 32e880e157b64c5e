//! Large dense products, after Goto and van de Geijn: the right operand is packed into panels that the cache holds, and
//! a patch of the result stays in registers. The left operand is packed only if its rows are not contiguous.
//!
//! An element's terms are added in an order that depends on the inner size alone, so threads change no bit.

use std::ops::Range;

use marlin_algebra::{ProductCall, Region, Store};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::panels::{Sizes, pack, patch, with_patch};
use super::{Block, Level, Real, lookahead, prefetch};
use crate::base::parallel;
use crate::memory::Array;

/// This many rows of the left operand stay in the last-level cache.
const TILE_ROWS: usize = 1056;

/// Whether there is enough work on each element to repay packing it. Otherwise faer is as fast, or faster.
pub fn suits<T: Real>(a: &ArrayView2<T>, destination: &ArrayViewMut2<T>) -> bool {
    let ((rows, cols), level) = (destination.dim(), Level::best());
    let fewest_cols = T::Block::LANES
        * if a.strides()[1] == 1 {
            6
        } else if level.is_widest() {
            100
        } else {
            24
        };
    level.holds_patches() && destination.strides()[1] == 1 && rows >= 48 && cols >= fewest_cols && a.ncols() >= 32
}

/// A right operand that has been packed once, for many products.
pub struct Packed {
    panels: Array<f64>,
}

impl Packed {
    /// `None` if this processor has no use for it, or it does not fit in memory.
    pub fn of<T: Real>(level: Level, b: ArrayView2<T>) -> Option<Packed> {
        let sizes = Sizes::of(level);
        let (run, depth) = (sizes.run::<T>(), sizes.depth_for(b.nrows()));
        let width = b.ncols().next_multiple_of(run);
        level.holds_patches().then_some(())?;
        let mut panels = Array::<f64>::scratch(b.nrows() * width * size_of::<T>() / size_of::<f64>()).ok()?;
        let stretches = bytemuck::cast_slice_mut::<_, T>(&mut panels).chunks_mut(depth * width);
        let tasks = stretches.zip(b.axis_chunks_iter(Axis(0), depth)).flat_map(|(panels, b)| {
            let firsts = (0..b.ncols()).step_by(64 * run);
            let parts = firsts.map(move |first| b.slice_move(s![.., first..b.ncols().min(first + 64 * run)]));
            panels.chunks_mut(b.nrows() * 64 * run).zip(parts)
        });
        parallel::for_each(tasks.collect(), |(panels, part)| pack::<T, 8>(part, run, panels));
        Some(Packed { panels })
    }

    /// On this thread, at the level that packed it. The rows of `a` and of the destination must be contiguous.
    pub fn multiply<T: Real>(&self, level: Level, call: ProductCall, a: ArrayView2<T>, destination: ArrayViewMut2<T>) {
        let right = Right::Packed(bytemuck::cast_slice(&self.panels));
        Tile { level, call, reach: isize::MAX / 2 }.run(a, right, destination, &mut []);
    }
}

enum Right<'a, T> {
    Packed(&'a [T]),
    /// With the space to pack it in, part by part.
    Plain(ArrayView2<'a, T>, &'a mut [T]),
}

/// The destination's rows must be contiguous. Gives `None`, and changes nothing, if the panels do not fit in memory.
pub fn multiply<T: Real>(
    level: Level,
    call: ProductCall,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut destination: ArrayViewMut2<T>,
) -> Option<()> {
    let sizes = Sizes::of(level);
    let (bands, width) = tiling::<T>(destination.dim(), call, sizes);
    let height = bands.iter().map(Range::len).max()?.next_multiple_of(sizes.rows);
    let left_bytes = usize::from(has_gaps_in_rows(&a)) * height * sizes.depth_for(a.ncols()) * size_of::<T>();
    let mut tiles = Vec::new();
    for rows in bands {
        let mut band;
        (band, destination) = destination.split_at(Axis(0), rows.len());
        for left in (0..b.ncols()).step_by(width) {
            let (tile, rest) = band.split_at(Axis(1), width.min(b.ncols() - left));
            band = rest;
            tiles.push(([rows.start, left], tile));
        }
    }
    let run = |panels: &mut [f64], ([top, left], tile): ([usize; 2], ArrayViewMut2<T>)| {
        let (a, b) = (a.slice(s![top..top + tile.nrows(), ..]), b.slice(s![.., left..left + tile.ncols()]));
        let reach = if call.region == Region::All { isize::MAX / 2 } else { top as isize - left as isize };
        let (right, left) = bytemuck::cast_slice_mut(panels).split_at_mut(sizes.right_bytes / size_of::<T>());
        Tile { level, call, reach }.run(a, Right::Plain(b, right), tile, left);
    };
    let fresh = |_| Array::scratch((sizes.right_bytes + left_bytes).div_ceil(size_of::<f64>())).ok();
    let mut panels: Vec<Array<f64>> = (0..call.threads.min(tiles.len())).map(fresh).collect::<Option<_>>()?;
    if let [only] = &mut panels[..] {
        tiles.into_iter().for_each(|tile| run(only, tile));
    } else {
        let tiles = std::sync::Mutex::new(tiles);
        let next = || tiles.lock().ok()?.pop();
        parallel::for_each(panels.iter_mut().collect(), |own| std::iter::from_fn(next).for_each(|tile| run(own, tile)));
    }
    Some(())
}

/// A single column's stride says nothing, and slicing changes it.
fn has_gaps_in_rows<T>(matrix: &ArrayView2<T>) -> bool {
    matrix.ncols() > 1 && matrix.strides()[1] != 1
}

/// The rows of each band of tiles, and their width. They are alike in work, and as many as keep all threads busy to the end.
fn tiling<T: Real>((rows, cols): (usize, usize), call: ProductCall, sizes: Sizes) -> (Vec<Range<usize>>, usize) {
    let (mut down, mut across) = (rows.div_ceil(TILE_ROWS), 1);
    while !(down * across).is_multiple_of(call.threads) && down * across < 4 * call.threads {
        if rows / down >= cols / across || call.region != Region::All { down += 1 } else { across += 1 }
    }
    let top = |band: usize| {
        let share = band as f64 / down as f64;
        let top = rows as f64 * if call.region == Region::All { share } else { share.sqrt() };
        (top.ceil() as usize).next_multiple_of(sizes.rows).min(rows)
    };
    let bands = (0..down).map(|band| top(band)..top(band + 1)).filter(|band| !band.is_empty());
    (bands.collect(), cols.div_ceil(across).next_multiple_of(sizes.run::<T>()))
}

/// One thread's part of a product.
#[derive(Clone, Copy)]
struct Tile {
    level: Level,
    call: ProductCall,
    /// The last column that the first row needs. Each further row needs one more.
    reach: isize,
}

impl Tile {
    /// `left` is the space to pack `a` in, if its rows are not contiguous.
    #[inline(never)]
    fn run<T: Real>(self, a: ArrayView2<T>, b: Right<T>, sums: ArrayViewMut2<T>, left: &mut [T]) {
        with_patch!(self.level, |level, ROWS, BLOCKS| Tile { level, ..self }
            .multiply::<T, ROWS, BLOCKS>(a, b, sums, left))
    }

    #[inline(always)]
    fn multiply<T: Real, const ROWS: usize, const BLOCKS: usize>(
        mut self,
        a: ArrayView2<T>,
        mut b: Right<T>,
        mut sums: ArrayViewMut2<T>,
        left: &mut [T],
    ) {
        let (sizes, run, packs_left) = (Sizes::of(self.level), BLOCKS * T::Block::LANES, has_gaps_in_rows(&a));
        let most_depth = sizes.depth_for(a.ncols());
        let width = sizes.right_bytes / size_of::<T>() / most_depth / run * run;
        let needed = (self.reach + sums.nrows() as isize).clamp(0, sums.ncols() as isize) as usize;
        for (start, a) in (0..).step_by(most_depth).zip(a.axis_chunks_iter(Axis(1), most_depth)) {
            let depth = a.ncols();
            if packs_left {
                pack::<T, ROWS>(a.t(), ROWS, left);
            }
            for first in (0..needed).step_by(width) {
                let cols = first..needed.min(first + width);
                let right: &[T] = match &mut b {
                    Right::Packed(panels) => &panels[start * sums.ncols().next_multiple_of(run) + first * depth..],
                    Right::Plain(b, panels) => {
                        pack::<T, 8>(b.slice(s![start..start + depth, cols.clone()]), run, panels);
                        panels
                    }
                };
                let highest = (first as isize - self.reach).max(0) as usize / ROWS * ROWS;
                let mut rows = sums.slice_mut(s![highest.., cols]).into_outer_iter_mut();
                for top in (highest..a.nrows()).step_by(ROWS) {
                    let mut own: [&mut [T]; ROWS] = std::array::from_fn(|_| Default::default());
                    own.iter_mut().zip(&mut rows).for_each(|(own, row)| *own = row.into_slice().unwrap_or_default());
                    let needed = self.reach + (top + ROWS) as isize - first as isize;
                    if packs_left {
                        let lines = std::array::from_fn(|row| &left[top * depth..][row..depth * ROWS]);
                        self.row_of_patches::<T, ROWS, ROWS, BLOCKS>(depth, lines, right, own, needed);
                    } else {
                        let mut lines: [&[T]; ROWS] = [&[]; ROWS];
                        for (row, line) in (top..).zip(&mut lines) {
                            let whole = a.index_axis_move(Axis(0), row.min(a.nrows() - 1));
                            *line = &whole.to_slice().unwrap_or_default()[..depth];
                        }
                        self.row_of_patches::<T, ROWS, 1, BLOCKS>(depth, lines, right, own, needed);
                    }
                }
            }
            self.call.store = Store::Add;
        }
    }

    /// The columns from `needed` on may be left out.
    #[inline(always)]
    fn row_of_patches<T: Real, const ROWS: usize, const STEP: usize, const BLOCKS: usize>(
        self,
        depth: usize,
        left: [&[T]; ROWS],
        right: &[T],
        mut rows: [&mut [T]; ROWS],
        needed: isize,
    ) {
        let (lanes, cols) = (T::Block::LANES, rows[0].len());
        let panels = T::Block::split(right).0.as_chunks::<BLOCKS>().0.chunks_exact(depth);
        for (col, right) in (0..needed.clamp(0, cols as isize) as usize).step_by(BLOCKS * lanes).zip(panels) {
            lookahead::tick();
            match (cols - col).div_ceil(lanes) {
                1 if BLOCKS > 1 => self.store_patch::<T, ROWS, STEP, BLOCKS, 1>(left, right, &mut rows, col),
                2 if BLOCKS > 2 => self.store_patch::<T, ROWS, STEP, BLOCKS, 2>(left, right, &mut rows, col),
                _ => self.store_patch::<T, ROWS, STEP, BLOCKS, BLOCKS>(left, right, &mut rows, col),
            }
        }
    }

    /// Computes the first N blocks of a patch that starts at `col`.
    #[inline(always)]
    fn store_patch<T: Real, const ROWS: usize, const STEP: usize, const BLOCKS: usize, const N: usize>(
        self,
        left: [&[T]; ROWS],
        right: &[[T::Block; BLOCKS]],
        rows: &mut [&mut [T]; ROWS],
        col: usize,
    ) {
        let (level, lanes) = (self.level, T::Block::LANES);
        for row in rows.iter() {
            (0..N).for_each(|block| prefetch(row.as_ptr().wrapping_add(col + (block + 1) * lanes - 1)));
        }
        let finished = patch::<T, ROWS, STEP, BLOCKS, N>(left, right, T::of(self.call.factor), level);
        let adds = self.call.store == Store::Add;
        for (row, sums) in rows.iter_mut().zip(&finished) {
            let row = row.get_mut(col..).unwrap_or_default();
            if let Some(blocks) = T::Block::split_mut(row).0.first_chunk_mut::<N>() {
                for (total, &sum) in blocks.iter_mut().zip(sums) {
                    *total = if adds { total.plus(sum, level) } else { sum };
                }
            } else {
                for (total, &sum) in row.iter_mut().zip(bytemuck::cast_slice::<_, T>(sums)) {
                    *total = if adds { *total + sum } else { sum };
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use marlin_algebra::Backend;
    use ndarray::{Array2, ShapeBuilder};

    use super::*;

    /// Small whole numbers, so that every order of sums is exact.
    fn filled<T: Real>(rows: usize, cols: usize, by_columns: bool) -> Array2<T> {
        Array2::from_shape_fn((rows, cols).set_f(by_columns), |(row, col)| {
            T::of(((7 * row + col * col) % 5) as f64 - 2.0)
        })
    }

    fn agrees_with_plain_loops<T: Real>() {
        let sizes = [
            [1, 1, 1],
            [7, 3, 9],
            [8, 17, 24],
            [9, 33, 49],
            [23, 515, 101],
            [51, 2, 51],
            [1043, 3, 19],
            [101, 513, 101],
        ];
        for (case, [rows, inner, cols]) in sizes.into_iter().cycle().take(4 * sizes.len()).enumerate() {
            let variant = case / sizes.len();
            let (a, b) = (filled::<T>(rows, inner, variant & 1 > 0), filled::<T>(inner, 2 * cols, variant & 2 > 0));
            let b = if variant == 3 { b.slice(s![.., ..;2]) } else { b.slice(s![.., ..cols]) };
            let (before, product) = (filled::<T>(rows, cols + 2, false), a.dot(&b));
            let store = if case % 3 == 0 { Store::Replace } else { Store::Add };
            let region = if rows == cols && variant > 1 { Region::LowerOfSymmetric } else { Region::All };
            let call = ProductCall { backend: Backend::Marlin, threads: 1 + case % 5, store, region, factor: -2.0 };
            for (level, kernel) in
                Level::available().into_iter().flat_map(|level| [0, 1, 2].map(|kernel| (level, kernel)))
            {
                let mut after = before.clone();
                match after.slice_mut(s![.., 1..=cols]) {
                    sums if kernel == 0 => crate::simd::small::multiply(level, call, a.view(), b, sums),
                    sums if kernel == 1 => {
                        crate::simd::few::multiply(level, call, a.as_standard_layout().view(), b.t(), sums)
                    }
                    sums => multiply(level, call, a.view(), b, sums).unwrap(),
                }
                for ((row, col), found) in after.indexed_iter() {
                    let (old, is_inside) = (before[[row, col]].wide(), (1..=cols).contains(&col));
                    let kept = if store == Store::Add { old } else { 0.0 };
                    let wanted = if is_inside { kept - 2.0 * product[[row, col - 1]].wide() } else { old };
                    let is_free = is_inside && region != Region::All && col - 1 > row;
                    assert!(is_free || found.wide() == wanted, "case {case} at {row}, {col} with {level:?}");
                }
            }
        }
    }

    #[test]
    fn odd_sizes_in_every_layout_agree_with_plain_loops() {
        agrees_with_plain_loops::<f64>();
        agrees_with_plain_loops::<f32>();
    }
}
