//! Large dense products, after Goto and van de Geijn: the right operand is packed into panels that the cache holds, and
//! a patch of the result stays in registers. The left operand is packed only if its rows are not contiguous.
//!
//! An element's terms are added in an order that depends on the inner size alone, so threads change no bit.

use marlin_algebra::{ProductCall, Region, Store};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::{Block, Level, Real, lookahead, prefetch};
use crate::base::parallel;
use crate::memory::Array;

/// A patch has this many rows of this many blocks: 24 of the 32 registers.
const ROWS: usize = 8;
const BLOCKS: usize = 3;
/// The most terms that are added in one visit to a patch.
const DEPTH: usize = 512;
/// The packed columns of the right operand stay in the second-level cache.
const RIGHT_BYTES: usize = 400 << 10;
/// This many rows of the left operand stay in the last-level cache.
const TILE_ROWS: usize = 1040;

/// Whether there is enough work on each element to repay packing it. Otherwise faer is as fast, or faster.
pub fn suits<T: Real>(a: &ArrayView2<T>, destination: &ArrayViewMut2<T>) -> bool {
    let (rows, cols) = destination.dim();
    let fewest_cols = T::Block::LANES * if a.strides()[1] == 1 { 2 * BLOCKS } else { 100 };
    destination.strides()[1] == 1 && rows >= 6 * ROWS && cols >= fewest_cols && a.ncols() >= 32
}

/// The destination's rows must be contiguous. Gives `None`, and changes nothing, if the panels do not fit in memory.
pub fn multiply<T: Real>(
    level: Level,
    call: ProductCall,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut destination: ArrayViewMut2<T>,
) -> Option<()> {
    let [height, width] = tile_size::<T>(destination.dim(), call);
    let depth = a.ncols().div_ceil(a.ncols().div_ceil(DEPTH));
    let packs_left = a.strides()[1] != 1;
    let bytes = RIGHT_BYTES + usize::from(packs_left) * height * depth * size_of::<T>();
    let mut tiles = Vec::new();
    for (top, mut band) in (0..).step_by(height).zip(destination.axis_chunks_iter_mut(Axis(0), height)) {
        for left in (0..b.ncols()).step_by(width) {
            let (tile, rest) = band.split_at(Axis(1), width.min(b.ncols() - left));
            band = rest;
            tiles.push(([top, left], tile));
        }
    }
    let run = |panels: &mut [f64], ([top, left], tile): ([usize; 2], ArrayViewMut2<T>)| {
        let (a, b) = (a.slice(s![top..top + tile.nrows(), ..]), b.slice(s![.., left..left + tile.ncols()]));
        let reach = if call.region == Region::All { isize::MAX / 2 } else { top as isize - left as isize };
        level.run(
            #[inline(always)]
            |level| {
                Tile { level, call, depth, packs_left, reach }.multiply(a, b, tile, bytemuck::cast_slice_mut(panels))
            },
        );
    };
    let fresh = |_| Array::scratch(bytes / size_of::<f64>()).ok();
    let mut panels: Vec<Array<f64>> = (0..call.threads.min(tiles.len())).map(fresh).collect::<Option<_>>()?;
    if let [only] = &mut panels[..] {
        tiles.into_iter().for_each(|tile| run(only, tile));
    } else {
        // The largest tiles of a triangle are its last, and should not be left for the end.
        let tiles = std::sync::Mutex::new(tiles);
        let next = || tiles.lock().ok()?.pop();
        parallel::for_each(panels.iter_mut().collect(), |own| std::iter::from_fn(next).for_each(|tile| run(own, tile)));
    }
    Some(())
}

/// Tiles are nearly square, and as many as keep all threads busy to the end.
fn tile_size<T: Real>((rows, cols): (usize, usize), call: ProductCall) -> [usize; 2] {
    let (mut down, mut across) = (rows.div_ceil(TILE_ROWS), 1);
    let is_even = |tiles: usize| call.threads == 1 || call.region == Region::All && tiles.is_multiple_of(call.threads);
    while !is_even(down * across) && down * across < 4 * call.threads {
        if rows / down >= cols / across { down += 1 } else { across += 1 }
    }
    [rows.div_ceil(down).next_multiple_of(ROWS), cols.div_ceil(across).next_multiple_of(BLOCKS * T::Block::LANES)]
}

/// One thread's part of a product.
#[derive(Clone, Copy)]
struct Tile {
    level: Level,
    call: ProductCall,
    depth: usize,
    packs_left: bool,
    /// The last column that the first row needs. Each further row needs one more.
    reach: isize,
}

impl Tile {
    #[inline(always)]
    fn multiply<T: Real>(mut self, a: ArrayView2<T>, b: ArrayView2<T>, mut sums: ArrayViewMut2<T>, panels: &mut [T]) {
        let (right, left) = panels.split_at_mut(RIGHT_BYTES / size_of::<T>());
        let run = BLOCKS * T::Block::LANES;
        let width = right.len() / self.depth / run * run;
        let needed = (self.reach + sums.nrows() as isize).clamp(0, sums.ncols() as isize) as usize;
        for (a, b) in a.axis_chunks_iter(Axis(1), self.depth).zip(b.axis_chunks_iter(Axis(0), self.depth)) {
            let depth = a.ncols();
            if self.packs_left {
                pack(a.t(), ROWS, left);
            }
            for first in (0..needed).step_by(width) {
                let cols = first..needed.min(first + width);
                pack(b.slice(s![.., cols.clone()]), run, right);
                let mut rows = sums.slice_mut(s![.., cols]).into_outer_iter_mut();
                for top in (0..a.nrows()).step_by(ROWS) {
                    let mut own: [&mut [T]; ROWS] = Default::default();
                    own.iter_mut().zip(&mut rows).for_each(|(own, row)| *own = row.into_slice().unwrap_or_default());
                    let needed = self.reach + (top + ROWS) as isize - first as isize;
                    if self.packs_left {
                        let panel = &left[top * depth..].as_chunks::<ROWS>().0[..depth];
                        self.row_of_patches(depth, |row, term| panel[term][row], right, own, needed);
                    } else {
                        let mut lines: [&[T]; ROWS] = [&[]; ROWS];
                        for (row, line) in (top..).zip(&mut lines) {
                            let whole = a.index_axis_move(Axis(0), row.min(a.nrows() - 1));
                            *line = &whole.to_slice().unwrap_or_default()[..depth];
                        }
                        self.row_of_patches(depth, |row, term| lines[row][term], right, own, needed);
                    }
                }
            }
            self.call.store = Store::Add;
        }
    }

    /// `left` gives the element of a row and a term. The columns from `needed` on may be left out.
    #[inline(always)]
    fn row_of_patches<T: Real>(
        self,
        depth: usize,
        left: impl Fn(usize, usize) -> T + Copy,
        right: &[T],
        mut rows: [&mut [T]; ROWS],
        needed: isize,
    ) {
        let (lanes, cols) = (T::Block::LANES, rows[0].len());
        let panels = T::Block::split(right).0.as_chunks::<BLOCKS>().0.chunks_exact(depth);
        for (col, right) in (0..needed.clamp(0, cols as isize) as usize).step_by(BLOCKS * lanes).zip(panels) {
            lookahead::tick();
            match (cols - col).div_ceil(lanes) {
                1 => self.patch::<T, 1>(left, right, &mut rows, col),
                2 => self.patch::<T, 2>(left, right, &mut rows, col),
                _ => self.patch::<T, BLOCKS>(left, right, &mut rows, col),
            }
        }
    }

    /// Computes the first N blocks of a patch that starts at `col`.
    #[inline(always)]
    fn patch<T: Real, const N: usize>(
        self,
        left: impl Fn(usize, usize) -> T,
        right: &[[T::Block; BLOCKS]],
        rows: &mut [&mut [T]; ROWS],
        col: usize,
    ) {
        let (level, lanes) = (self.level, T::Block::LANES);
        for row in rows.iter() {
            (0..N).for_each(|block| prefetch(row.as_ptr().wrapping_add(col + (block + 1) * lanes - 1)));
        }
        let mut sums = [[T::Block::splat(T::ZERO); N]; ROWS];
        for (term, right) in right.iter().enumerate() {
            #[expect(clippy::needless_range_loop, reason = "plain counters unroll, which keeps the sums in registers")]
            for row in 0..ROWS {
                for block in 0..N {
                    sums[row][block] =
                        T::Block::splat(left(row, term)).times_plus(right[block], sums[row][block], level);
                }
            }
        }
        let (finished, factor, adds) = (sums, T::of(self.call.factor), self.call.store == Store::Add);
        for (row, sums) in rows.iter_mut().zip(&finished) {
            let row = row.get_mut(col..).unwrap_or_default();
            if let Some(blocks) = T::Block::split_mut(row).0.first_chunk_mut::<N>() {
                for (total, sum) in blocks.iter_mut().zip(sums) {
                    let scaled = sum.times(T::Block::splat(factor), level);
                    *total = if adds { total.plus(scaled, level) } else { scaled };
                }
            } else {
                for (total, &sum) in row.iter_mut().zip(bytemuck::cast_slice::<_, T>(sums)) {
                    *total = if adds { *total + sum * factor } else { sum * factor };
                }
            }
        }
    }
}

/// Lays the source's rows out one after another, `run` columns to a panel. Zeros fill the last panel up.
#[inline(always)]
fn pack<T: Real>(source: ArrayView2<T>, run: usize, panels: &mut [T]) {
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
    for first in (0..cols).step_by(ROWS) {
        let places = panels[first / run * run * depth + first % run..].chunks_mut(run).take(depth);
        if first + ROWS <= cols && source.strides()[0] == 1 {
            let columns: [&[T]; ROWS] = std::array::from_fn(|col| {
                &source.index_axis_move(Axis(1), first + col).to_slice().unwrap_or_default()[..depth]
            });
            for (term, place) in (0..depth).zip(places) {
                place[..ROWS].copy_from_slice(&std::array::from_fn::<T, ROWS, _>(|col| columns[col][term]));
            }
        } else {
            for (term, place) in places.enumerate() {
                (first..cols.min(first + ROWS)).for_each(|col| place[col - first] = source[[term, col]]);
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
            for level in Level::available() {
                let mut after = before.clone();
                multiply(level, call, a.view(), b, after.slice_mut(s![.., 1..=cols])).unwrap();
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
