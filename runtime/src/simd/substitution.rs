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
            let mut sums = patch::<f64, ROWS, BLOCKS, BLOCKS>(|row, term| lines[row][term], solved, level);
            for (row, own) in rest[..ROWS].iter_mut().enumerate() {
                let entry = |row: usize, col: usize| [lower[(top + row) * STRIDE + top + col]; 8];
                for block in 0..BLOCKS {
                    own[block] = own[block].minus(sums[row][block], level).times(entry(row, row), level);
                    for (later, sums) in sums.iter_mut().enumerate().skip(row + 1) {
                        sums[block] = own[block].times_plus(entry(later, row), sums[block], level);
                    }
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
