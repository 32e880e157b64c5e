//! Substitution and Cholesky's factors in blocks, so that nearly all their work is in products.

use std::ops::Range;

use marlin_algebra::dense::{self as algebra, Triangle};
use marlin_algebra::{Backend, ProductCall, Region, Store};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::threads_for;
use crate::base::{Context, Result, parallel};
use crate::kernels::product;
use crate::kernels::structure::is_zero;
use crate::memory::Array;
use crate::simd::Level;
use crate::simd::substitution::{SIDE, SPACE, substitute};

/// The right sides are solved for in bands of at most this many. Their number follows from the sizes alone, so that bits repeat.
const WIDEST_BAND: usize = 400;
const FEWEST_SIDES: usize = 16;
/// Smaller triangles are left to faer.
const SMALL: usize = 48;
/// [`cholesky`] changes nothing that is this far or further to the right of the diagonal.
pub const OVERRUN: usize = 32;

/// Overwrites the right sides with the solution. Only the named triangle is read, and it must be finite.
pub fn solve_triangular(
    context: &Context,
    matrix: ArrayView2<f64>,
    triangle: Triangle,
    mut sides: ArrayViewMut2<f64>,
) -> Result<()> {
    let (size, count) = sides.dim();
    let threads = threads_for(context, 4.0 * sides.len() as f64 * size as f64);
    if count == 1 && size > 2 * SIDE {
        return in_blocks(context, matrix, triangle, sides, 64, |block, sides| {
            algebra::solve_triangular(block, triangle, sides, 1)
        });
    }
    if size < SMALL || count < FEWEST_SIDES || context.backend != Backend::Marlin || !Level::best().holds_patches() {
        algebra::solve_triangular(matrix, triangle, sides, threads);
        return Ok(());
    }
    // Narrow bands can skip more of a triangle's zeros.
    let widest = if is_zero(sides.slice(s![if triangle.is_lower() { 0 } else { size - 1 }, 1..count - 1])) {
        WIDEST_BAND / 4
    } else {
        WIDEST_BAND
    };
    let width = count.div_ceil(count.div_ceil(widest).next_multiple_of(2)).next_multiple_of(8).max(48);
    let solve = |sides: ArrayViewMut2<f64>| {
        // Such as those of an identity, which stay zeros.
        let zeros = |row: &usize| is_zero(sides.row(if triangle.is_lower() { *row } else { size - 1 - row }));
        let skipped = (0..size).take_while(zeros).count();
        let rest = if triangle.is_lower() { skipped..size } else { 0..size - skipped };
        let mut space = Array::scratch(SPACE)?;
        let on_diagonal = |block: ArrayView2<f64>, sides: ArrayViewMut2<f64>| {
            substitute(Level::best(), block, triangle, sides, &mut space)
        };
        in_blocks(
            context,
            matrix.slice(s![rest.clone(), rest.clone()]),
            triangle,
            sides.slice_move(s![rest, ..]),
            SIDE,
            on_diagonal,
        )
    };
    let mut bands = sides.axis_chunks_iter_mut(Axis(1), width);
    if threads > 1 { parallel::map(bands.collect(), solve).map(drop) } else { bands.try_for_each(solve) }
}

/// On this thread. Halving makes the products large, and `on_diagonal` gets blocks of up to `side` rows.
fn in_blocks(
    context: &Context,
    matrix: ArrayView2<f64>,
    triangle: Triangle,
    sides: ArrayViewMut2<f64>,
    side: usize,
    mut on_diagonal: impl FnMut(ArrayView2<f64>, ArrayViewMut2<f64>),
) -> Result<()> {
    type OnDiagonal<'a> = &'a mut dyn FnMut(ArrayView2<f64>, ArrayViewMut2<f64>);
    fn halves(
        context: &Context,
        matrix: ArrayView2<f64>,
        is_lower: bool,
        sides: ArrayViewMut2<f64>,
        side: usize,
        on_diagonal: OnDiagonal,
    ) -> Result<()> {
        let size = matrix.nrows();
        if size <= side {
            on_diagonal(matrix, sides);
            return context.check_cancelled();
        }
        let half = (size / 2).next_multiple_of(24);
        let (top, bottom) = sides.split_at(Axis(0), half);
        let [(first, mut known), (second, mut unknown)] =
            if is_lower { [(0..half, top), (half..size, bottom)] } else { [(half..size, bottom), (0..half, top)] };
        halves(context, matrix.slice(s![first.clone(), first.clone()]), is_lower, known.view_mut(), side, on_diagonal)?;
        let call =
            ProductCall { backend: context.backend, threads: 1, store: Store::Add, region: Region::All, factor: -1.0 };
        product::multiply(call, matrix.slice(s![second.clone(), first]), known.view(), unknown.view_mut());
        halves(context, matrix.slice(s![second.clone(), second]), is_lower, unknown, side, on_diagonal)
    }
    halves(context, matrix, triangle.is_lower(), sides, side, &mut on_diagonal)
}

/// Overwrites the lower triangle with its Cholesky factor, and says whether it was positive definite.
pub fn cholesky(context: &Context, mut matrix: ArrayViewMut2<f64>) -> Result<bool> {
    let size = matrix.nrows();
    if size <= 2 * SMALL {
        return Ok(algebra::cholesky_in_place(matrix, 1));
    }
    let (alone, width) = (Context { threads: 1, ..*context }, if size > 4 * SIDE { SIDE } else { 2 * SMALL });
    let mut is_definite = cholesky(&alone, matrix.slice_mut(s![..width, ..width]))?;
    while is_definite && matrix.nrows() > width {
        let (top, bottom) = matrix.split_at(Axis(0), width);
        let mut below;
        (below, matrix) = bottom.split_at(Axis(1), width);
        solve_triangular(context, top.slice(s![.., ..width]), Triangle::Lower, below.view_mut().reversed_axes())?;
        is_definite = eliminate(context, below.view(), matrix.view_mut())?;
    }
    Ok(is_definite)
}

/// Subtracts `panel * panel.t` from the lower triangle of the rest, whose first block one thread factors meanwhile.
fn eliminate(context: &Context, panel: ArrayView2<f64>, mut rest: ArrayViewMut2<f64>) -> Result<bool> {
    let (size, width) = panel.dim();
    let threads = threads_for(context, 4.0 * panel.len() as f64 * size as f64).min(size / (2 * SMALL)).max(1);
    // The bands are alike in work, if factoring the block counts as twice its update.
    let (extra, mut bands, mut top) = (2.0 * (width * width) as f64, Vec::new(), 0);
    for band in 1..=threads {
        let area = ((size * size) as f64 + extra) * band as f64 / threads as f64 - extra;
        let end = (area.max(0.0).sqrt() as usize).next_multiple_of(24).max(width).max(top + SMALL);
        let end = if band == threads || end + SMALL > size { size } else { end };
        let own;
        (own, rest) = rest.split_at(Axis(0), end - top);
        bands.extend((end > top).then_some((top..end, own)));
        top = end;
    }
    let update = |(rows, own): (Range<usize>, ArrayViewMut2<f64>)| {
        let call =
            ProductCall { backend: context.backend, threads: 1, store: Store::Add, region: Region::All, factor: -1.0 };
        let (left, (before, after)) = (panel.slice(s![rows.clone(), ..]), own.split_at(Axis(1), rows.start));
        let mut square = after.slice_move(s![.., ..rows.len()]);
        product::multiply(call, left, panel.slice(s![..rows.start, ..]).t(), before);
        product::multiply(ProductCall { region: Region::LowerOfSymmetric, ..call }, left, left.t(), square.view_mut());
        let first = width.min(rows.len());
        if rows.start == 0 {
            cholesky(&Context { threads: 1, ..*context }, square.slice_move(s![..first, ..first]))
        } else {
            context.check_cancelled().map(|()| true)
        }
    };
    Ok(parallel::map(bands, update)?[0])
}
