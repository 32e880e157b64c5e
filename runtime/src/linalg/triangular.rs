//! Substitution and Cholesky's factors in blocks, so that nearly all their work is in products.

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
    if size < SMALL || count < FEWEST_SIDES || context.backend != Backend::Marlin || !Level::best().has_avx2() {
        algebra::solve_triangular(matrix, triangle, sides, threads);
        return Ok(());
    }
    let width = count.div_ceil(count.div_ceil(WIDEST_BAND).next_multiple_of(2)).next_multiple_of(24).max(48);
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
/// What is above the diagonal is then unspecified.
pub fn cholesky(context: &Context, matrix: ArrayViewMut2<f64>) -> Result<bool> {
    let size = matrix.nrows();
    if size <= 2 * SMALL {
        return Ok(algebra::cholesky_in_place(matrix, 1));
    }
    let half = (size / 2).next_multiple_of(24);
    let (top, bottom) = matrix.split_at(Axis(0), half);
    let (mut first, (mut below, mut second)) = (top.slice_move(s![.., ..half]), bottom.split_at(Axis(1), half));
    if !cholesky(context, first.view_mut())? {
        return Ok(false);
    }
    solve_triangular(context, first.view(), Triangle::Lower, below.view_mut().reversed_axes())?;
    let threads = threads_for(context, 4.0 * below.len() as f64 * below.nrows() as f64);
    let call = ProductCall {
        backend: context.backend,
        threads,
        store: Store::Add,
        region: Region::LowerOfSymmetric,
        factor: -1.0,
    };
    product::multiply(call, below.view(), below.t(), second.view_mut());
    cholesky(context, second)
}
