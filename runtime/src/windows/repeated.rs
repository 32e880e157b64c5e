//! A formula whose outputs are its own first streams in the next round, for many rounds on each tile.

use marlin_compiler::ops::Formula;

use super::sweep::arranged;
use super::{Window, copy_line};
use crate::base::{Context, Result, parallel};
use crate::cells::{Kernel, Mode, TILE};
use crate::memory::Array;

/// All tiles together should stay in the first-level cache.
const ALL_TILES: usize = 3072;
const SHORTEST_TILE: usize = 64;

/// `windows` are the streams and then the outputs, and `scalars` those of each round in turn.
///
/// # Safety
/// The windows must be of this size, and of the formula's precisions. Nothing else may touch the outputs, each of which
/// must be apart from all other windows, or be exactly its own stream.
pub unsafe fn run(
    context: &Context,
    formula: &Formula,
    size: [usize; 2],
    windows: &mut [Window],
    scalars: &[f64],
    rounds: usize,
) -> Result<()> {
    let (kernel, streams, carried) =
        (Kernel::of(formula, Mode::default()), formula.stream_count(), formula.outputs.len());
    let [rows, cols] = arranged(size, windows, streams);
    kernel.expect((rows * cols).saturating_mul(rounds));
    let count = windows.len() + kernel.temporaries();
    let length =
        (ALL_TILES / if kernel.is_one_loop() { windows.len() } else { count } / 16 * 16).clamp(SHORTEST_TILE, TILE);
    let (per_row, per_round, windows) = (cols.div_ceil(length), formula.scalar_count(), &*windows);
    let tasks = parallel::task_count((rows * cols).saturating_mul(rounds)).min(rows * per_row);
    let task = |task: usize| {
        let mut memory = Array::<f64>::scratch(count * length)?;
        let mut tiles: Vec<*mut u8> = memory.chunks_mut(length).map(|tile| tile.as_mut_ptr().cast()).collect();
        for tile in parallel::even_range(rows * per_row, tasks, task) {
            context.check_cancelled()?;
            let (row, col) = (tile / per_row, tile % per_row * length);
            let len = length.min(cols - col);
            let width = |window: &Window| window.precision.bytes() as isize;
            // SAFETY: promised by the caller. The tiles are apart, and each has room for `len` f64s.
            unsafe {
                for (window, &tile) in windows[..streams].iter().zip(&tiles) {
                    copy_line(window.at(row, col), window.strides[1], tile, width(window), len, window.precision);
                }
                for round in 0..rounds {
                    kernel.run(&tiles, &scalars[round * per_round..], len);
                    (0..carried).for_each(|output| tiles.swap(output, streams + output));
                }
                for (window, &tile) in windows[streams..].iter().zip(&tiles) {
                    copy_line(tile, width(window), window.at(row, col), window.strides[1], len, window.precision);
                }
            }
        }
        Ok(())
    };
    parallel::in_halves(0..tasks, &task, &|(), ()| ())
}
