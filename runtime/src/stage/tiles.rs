//! Cuts a strip into the tiles that a formula's kernel takes, spelling out broadcast operands.

use smallvec::SmallVec;

use super::strip::Place;
use crate::cells::{Kernel, Mode, TILE};
use crate::matrix::{Real, with_real};
use crate::simd::vectorized;

/// Between runs, the next strip is fetched.
const LONGEST_RUN: usize = 4 * TILE;

/// The places are those of this many streams, and then those of the outputs.
///
/// # Safety
/// The places must have `height` rows with contiguous elements, and be as apart as [`Kernel::run`] needs.
/// `scratch` must have a tile for each stream and each of the kernel's temporaries.
pub unsafe fn run(
    kernel: &Kernel,
    places: &[Place],
    streams: usize,
    scalars: &[f64],
    [height, width]: [usize; 2],
    scratch: *mut f64,
) {
    let own_tile = |tile: usize| scratch.wrapping_add(tile * TILE).cast::<u8>();
    let temporaries = (streams..streams + kernel.temporaries()).map(own_tile);
    let lanes = || places.iter();
    let mut tiles = SmallVec::<[*mut u8; 16]>::new();
    lanes().map(|place| place.address).chain(temporaries).for_each(|tile| tiles.push(tile));

    let is_one_run = lanes().all(|place| place.cols == width && place.is_contiguous());
    if is_one_run && height * width <= TILE && kernel.mode == Mode::default() {
        // SAFETY: each pointer is to that many contiguous elements of its lane, or to a tile of scratch.
        return unsafe { kernel.run(&tiles, scalars, height * width) };
    }
    let (height, run) = if is_one_run { (1, height * width) } else { (height, width) };
    let has_gaps = lanes().any(|place| place.row_stride > place.cols);
    let rows_per_tile = if has_gaps || kernel.mode != Mode::default() { 1 } else { (TILE / run.max(1)).max(1) };
    // A lone row of a lane as wide as the result needs no tile.
    let is_direct = |(position, place): (usize, &Place)| place.cols == width || kernel.is_steady(position);
    let longest = if kernel.is_one_loop() && rows_per_tile == 1 && lanes().enumerate().all(is_direct) {
        LONGEST_RUN
    } else {
        TILE
    };
    let mut numbers = SmallVec::<[f64; 16]>::new();
    scalars.iter().for_each(|&scalar| numbers.push(scalar));
    for row in (0..height).step_by(rows_per_tile) {
        let rows = rows_per_tile.min(height - row);
        numbers.truncate(scalars.len());
        for (_, place) in lanes().enumerate().filter(|lane| kernel.is_steady(lane.0)) {
            // SAFETY: the place has this row.
            numbers.push(with_real!(place.precision, T => unsafe { *place.at(row, 0).cast::<T>() }.wide()));
        }
        for col in (0..run).step_by(longest) {
            let cols = longest.min(run - col);
            for (position, place) in lanes().enumerate().filter(|lane| !kernel.is_steady(lane.0)) {
                if place.cols == width && (rows == 1 || place.is_contiguous()) {
                    tiles[position] = place.at(row, col);
                    continue;
                }
                tiles[position] = own_tile(position);
                // The first tile of a repeated operand serves for the whole strip, and that of a column for the row.
                if col == 0 && (row == 0 || place.row_stride != 0) {
                    // SAFETY: `rows * cols` is at most a tile, and the place has these rows.
                    unsafe {
                        with_real!(place.precision, T => spread::<T>(place, row, rows, cols, own_tile(position).cast()))
                    };
                }
            }
            // SAFETY: each pointer is to `rows * cols` contiguous elements of its lane, or to a tile of scratch.
            unsafe { kernel.run(&tiles, &numbers, rows * cols) };
        }
    }
}

/// Writes `rows` rows of `cols` elements, from a place that is as wide or has a single column.
///
/// # Safety
/// The place must have these rows, each contiguous, and the tile must be apart from it with room for them.
unsafe fn spread<T: Real>(place: &Place, first_row: usize, rows: usize, cols: usize, tile: *mut T) {
    // SAFETY: the caller gives a tile of `rows * cols` elements.
    let tile = unsafe { std::slice::from_raw_parts_mut(tile, rows * cols) };
    vectorized!(for (row, destination) in (first_row..).zip(tile.chunks_exact_mut(cols)) {
        // SAFETY: the place has this row, of `place.cols` contiguous elements.
        match unsafe { std::slice::from_raw_parts(place.at(row, 0).cast::<T>(), place.cols) } {
            &[only] => destination.fill(only),
            source => destination.copy_from_slice(source),
        }
    });
}
