//! Notices triangles and symmetry. An ordinary matrix gives itself away within its first few elements.

use marlin_compiler::structure::Structure;
use ndarray::{Array2, ArrayView1, ArrayView2, s};

use crate::base::parallel;
use crate::matrix::{self, Matrix, Real, Sparse, with_real};
use crate::simd::vectorized;

/// The rows and columns of the parts that are compared with their mirror images.
const PART: [usize; 2] = [32, 256];

pub fn notice(matrix: &Matrix) -> Structure {
    let found = match matrix {
        _ if matrix.rows() != matrix.cols() => return Structure::NONE,
        Matrix::Sparse(sparse) => of_sparse(sparse),
        Matrix::Dense(dense) => with_real!(dense.precision(), T => {
            let view = dense.view::<T>();
            Structure { symmetric: is_symmetric(view, None), ..triangles(view) }
        }),
    };
    let identity =
        found.lower && found.upper && (0..matrix.rows()).all(|position| matrix.get(position, position) == 1.0);
    Structure { identity, ..found }
}

fn of_sparse(sparse: &Sparse) -> Structure {
    let (csr, is_transposed) = sparse.as_stored();
    let found = Structure {
        lower: csr.stored_rows().all(|(row, cols, _)| cols.iter().next_back().is_none_or(|col| col <= row)),
        upper: csr.stored_rows().all(|(row, cols, _)| cols.get(0).is_none_or(|col| col >= row)),
        symmetric: csr
            .entries()
            .all(|(row, col, value)| sparse.get(col, row) == value && sparse.get(row, col) == value),
        ..Structure::NONE
    };
    if is_transposed { found.transposed() } else { found }
}

/// Whether a test holds for each band of rows. The first goes ahead, so that a plain matrix wakes no thread.
fn for_all_bands(size: usize, holds: impl Fn(usize, usize) -> bool + Sync) -> bool {
    let band = |top: usize| holds(top, size.min(top + PART[0]));
    let rest = || (PART[0]..size).step_by(PART[0]);
    band(0) && if parallel::pays(size * size) { parallel::all(rest().collect(), band) } else { rest().all(band) }
}

pub fn is_zero<T: Real>(line: ArrayView1<T>) -> bool {
    match line.as_slice() {
        Some(line) => {
            line.chunks(256).all(|part| vectorized!(part.iter().fold(true, |all, item| all & (*item == T::ZERO))))
        }
        None => line.iter().all(|item| *item == T::ZERO),
    }
}

/// Whether it is a lower triangle, and an upper one.
pub fn triangles<T: Real>(matrix: ArrayView2<T>) -> Structure {
    let size = matrix.nrows();
    if size != matrix.ncols() {
        return Structure::NONE;
    }
    if matrix.strides()[0] < matrix.strides()[1] {
        return triangles(matrix.t()).transposed();
    }
    let lower = for_all_bands(size, |top, end| (top..end).all(|row| is_zero(matrix.slice(s![row, row + 1..]))));
    let upper = for_all_bands(size, |top, end| (top..end).all(|row| is_zero(matrix.slice(s![row, ..row]))));
    Structure { lower, upper, ..Structure::NONE }
}

/// Of a square matrix. With `leeway`, the elements i, j and j, i may differ by the product of its i-th and j-th.
pub fn is_symmetric<T: Real>(matrix: ArrayView2<T>, leeway: Option<&[T]>) -> bool {
    let matrix = if matrix.strides()[0] < matrix.strides()[1] { matrix.reversed_axes() } else { matrix };
    for_all_bands(matrix.nrows(), |top, end| {
        let (mut turned, none) = (Array2::<T>::zeros((end - top, PART[1].min(end))), [T::ZERO; PART[1]]);
        (0..end).step_by(PART[1]).all(|first| {
            let cols = first..end.min(first + PART[1]);
            matrix::copy(matrix.slice(s![cols.clone(), top..end]).t(), turned.slice_mut(s![.., ..cols.len()]));
            (top..end).zip(turned.rows()).all(|(row, mirrored)| {
                let (own, others) = leeway.map_or((T::ZERO, &none[..]), |leeway| (leeway[row], &leeway[first..]));
                let line = matrix.slice(s![row, cols.clone()]);
                let (Some(line), Some(mirrored)) = (line.as_slice(), mirrored.as_slice()) else { return false };
                let pairs = line.iter().zip(mirrored).zip(others);
                vectorized!(
                    pairs.fold(true, |all, ((&a, &b), &other)| all & (a - b <= own * other) & (b - a <= own * other))
                )
            })
        })
    })
}

pub fn is_finite<T: Real>(matrix: ArrayView2<T>) -> bool {
    let of_line = |line: ArrayView1<T>| match line.as_slice() {
        Some(line) => vectorized!(line.iter().fold(true, |all, item| all & item.wide().is_finite())),
        None => line.iter().all(|item| item.wide().is_finite()),
    };
    let matrix = if matrix.strides()[0] < matrix.strides()[1] { matrix.reversed_axes() } else { matrix };
    let bands = matrix.axis_chunks_iter(ndarray::Axis(0), 8 * parallel::rows_per_task(matrix.ncols()));
    parallel::all(bands.collect(), |band| band.rows().into_iter().all(of_line))
}
