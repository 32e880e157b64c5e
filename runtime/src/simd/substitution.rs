//! Substitution with a small triangle for many right sides, at nearly the speed of a product.

use marlin_algebra::dense::Triangle;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::panels::{pack, patch, with_patch};
use super::{Block, Level};

/// The largest triangle. It is a multiple of every patch's height.
pub const SIDE: usize = 192;
/// Rows that lay a multiple of 512 bytes apart would crowd into few of the cache's sets.
const STRIDE: usize = SIDE + 8;
/// The numbers of scratch space that [`substitute`] needs.
pub const SPACE: usize = SIDE * (STRIDE + 24);

/// Overwrites the right sides with the solution. Only the named triangle is read.
pub fn substitute(
    level: Level,
    matrix: ArrayView2<f64>,
    triangle: Triangle,
    sides: ArrayViewMut2<f64>,
    space: &mut [f64],
) {
    let (lower, panel) = space.split_at_mut(SIDE * STRIDE);
    let size = matrix.nrows();
    // An upper triangle is a lower one, read backwards.
    let matrix = if triangle.is_lower() { matrix } else { matrix.slice_move(s![..;-1, ..;-1]) };
    for (row, line) in lower.chunks_mut(STRIDE).enumerate().take(size.next_multiple_of(24)) {
        if row < size {
            ndarray::aview_mut1(&mut line[..row]).assign(&matrix.slice(s![row, ..row]));
            line[row] = if triangle.is_unit() { 1.0 } else { matrix[[row, row]].recip() };
        } else {
            line.fill(0.0);
        }
    }
    with_patch!(level, |level, ROWS, BLOCKS| by_panels::<ROWS, BLOCKS>(
        lower,
        !triangle.is_lower(),
        sides,
        panel,
        level
    ));
}

/// `lower` has reciprocals on its diagonal, and rows of zeros up to a whole patch.
#[inline(always)]
fn by_panels<const ROWS: usize, const BLOCKS: usize>(
    lower: &[f64],
    is_backwards: bool,
    mut sides: ArrayViewMut2<f64>,
    space: &mut [f64],
    level: Level,
) {
    let (size, run) = (sides.nrows(), 8 * BLOCKS);
    for mut sides in sides.axis_chunks_iter_mut(Axis(1), run) {
        pack::<f64, 8>(sides.view(), run, space);
        let panel = &mut space.as_chunks_mut::<8>().0.as_chunks_mut::<BLOCKS>().0[..size.next_multiple_of(ROWS)];
        panel[size..].fill([[0.0; 8]; BLOCKS]);
        if is_backwards {
            panel[..size].reverse();
        }
        for top in (0..size).step_by(ROWS) {
            let (solved, rest) = panel.split_at_mut(top);
            let lines: [&[f64]; ROWS] = std::array::from_fn(|row| &lower[(top + row) * STRIDE..][..top]);
            let known = patch::<f64, ROWS, 1, BLOCKS, BLOCKS>(lines, solved, -1.0, level);
            let (Some(rest), corner) =
                (rest.first_chunk_mut::<ROWS>(), &lower[top * STRIDE + top..][..(ROWS - 1) * STRIDE + ROWS])
            else {
                break;
            };
            for row in 0..ROWS {
                for block in 0..BLOCKS {
                    let mut entry = rest[row][block].plus(known[row][block], level);
                    for earlier in 0..row {
                        entry = rest[earlier][block].times_plus([-corner[row * STRIDE + earlier]; 8], entry, level);
                    }
                    rest[row][block] = entry.times([corner[row * STRIDE + row]; 8], level);
                }
            }
        }
        if is_backwards {
            panel[..size].reverse();
        }
        unpack(&panel[..size], &mut sides);
    }
}

#[inline(always)]
fn unpack<const BLOCKS: usize>(panel: &[[[f64; 8]; BLOCKS]], sides: &mut ArrayViewMut2<f64>) {
    if sides.strides()[1] == 1 && sides.ncols() == 8 * BLOCKS {
        for (row, solved) in sides.rows_mut().into_iter().zip(panel) {
            row.into_slice().unwrap_or_default().copy_from_slice(solved.as_flattened());
        }
        return;
    }
    for (col, mut side) in sides.columns_mut().into_iter().enumerate() {
        let solved = panel.iter().map(|solved| solved.as_flattened()[col]);
        match side.as_slice_mut() {
            Some(side) => side.iter_mut().zip(solved).for_each(|(entry, solved)| *entry = solved),
            None => side.iter_mut().zip(solved).for_each(|(entry, solved)| *entry = solved),
        }
    }
}
