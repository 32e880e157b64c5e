//! Applies a Kronecker product factor by factor. Each column of the other operand is a matrix, row by row.

use marlin_algebra::{ProductCall, Region, Store};
use marlin_compiler::ops::cost::kron_flops;
use ndarray::{Axis, s};

use super::product;
use crate::base::{Context, Result, parallel};
use crate::matrix::{self, Dense, Matrix, Real, with_real};

/// With this many columns, products run at full speed on the operand where it lies.
const WIDE: usize = 48;
/// The columns that the outer factor overwrites at a time.
const OVERWRITTEN: usize = 384;

/// `kron(outer, inner) * x`, for operands of one precision.
pub fn product(context: &Context, outer: &Matrix, inner: &Matrix, x: Dense) -> Result<Dense> {
    let [outer_first, inner_first] = kron_flops(&outer.shape(), &inner.shape());
    if let (Matrix::Dense(outer), Matrix::Dense(inner)) = (outer, inner)
        && x.cols() >= WIDE
        && inner_first <= 1.25 * outer_first
    {
        let (outer, inner, x) = (outer.clone().row_major()?, inner.clone().row_major()?, x.row_major()?);
        return with_real!(x.precision(), T => of_wide::<T>(context, &outer, &inner, &x));
    }
    let times = |factor: &Matrix, x: Dense| match factor {
        Matrix::Dense(factor) => product::product(context, factor, &x, 1.0),
        sparse => super::sparse::product(context, sparse, &x.into())?.into_dense(),
    };
    apply(x, [outer.cols(), inner.cols()], outer_first <= inner_first, |which, x| times([outer, inner][which], x))
}

/// `map` applies the outer factor, or with 1 the inner one, to each column of a matrix. `sizes` are their columns.
pub fn apply(
    x: Dense,
    sizes: [usize; 2],
    is_outer_first: bool,
    map: impl Fn(usize, Dense) -> Result<Dense>,
) -> Result<Dense> {
    let (width, [first, second]) = (x.cols(), if is_outer_first { [0, 1] } else { [1, 0] });
    let x = if is_outer_first {
        x.reshaped(sizes[0], sizes[1] * width)?
    } else {
        exchanged(x.reshaped(sizes[0], sizes[1] * width)?, width)?
    };
    let x = map(second, exchanged(map(first, x)?, width)?)?;
    let x = if is_outer_first { exchanged(x, width)? } else { x };
    let rows = x.cells() / width;
    x.reshaped(rows, width)
}

/// The transpose of a matrix whose elements are runs of `width` numbers.
fn exchanged(x: Dense, width: usize) -> Result<Dense> {
    if width == 1 {
        return Ok(x.transposed());
    }
    let (rows, runs) = (x.rows(), x.cols() / width);
    let (mut result, x) = (Dense::scratch(runs, rows * width, x.element())?, x.row_major()?);
    with_real!(x.precision(), T => {
        let source = x.as_slice::<T>();
        parallel::for_each_piece(result.as_mut_slice::<T>(), parallel::rows_per_task(rows * width) * rows * width, |start, piece| {
            for (position, run) in (start / width..).zip(piece.chunks_exact_mut(width)) {
                run.copy_from_slice(&source[(position % rows * runs + position / rows) * width..][..width]);
            }
        });
    });
    Ok(result)
}

fn of_wide<T: Real>(context: &Context, outer: &Dense, inner: &Dense, x: &Dense) -> Result<Dense> {
    let (width, height) = (x.cols(), inner.rows());
    let alone =
        ProductCall { backend: context.backend, threads: 1, store: Store::Replace, region: Region::All, factor: 1.0 };
    let mut between = Dense::scratch(outer.cols() * height, width, x.element().numeric())?;
    let (source, mut destination) = (x.view::<T>(), between.view_mut::<T>());
    let parts = source.axis_chunks_iter(Axis(0), inner.cols()).zip(destination.axis_chunks_iter_mut(Axis(0), height));
    parallel::map(parts.collect(), |(part, destination)| {
        product::multiply(alone, inner.view(), part, destination);
        context.check_cancelled()
    })?;
    let mut between = between.reshaped(outer.cols(), height * width)?;
    if outer.rows() != outer.cols() {
        return product::product(context, outer, &between, 1.0)?.reshaped(outer.rows() * height, width);
    }
    parallel::map(between.view_mut::<T>().axis_chunks_iter_mut(Axis(1), 16 * OVERWRITTEN).collect(), |mut stretch| {
        let mut made = Dense::scratch(outer.rows(), OVERWRITTEN, T::ELEMENT)?;
        for columns in stretch.axis_chunks_iter_mut(Axis(1), OVERWRITTEN) {
            let mut made = made.view_mut::<T>().slice_move(s![.., ..columns.ncols()]);
            product::multiply(alone, outer.view(), columns.view(), made.view_mut());
            matrix::copy(made.view(), columns);
        }
        context.check_cancelled()
    })?;
    between.reshaped(outer.rows() * height, width)
}
