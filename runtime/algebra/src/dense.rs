//! Dense factorizations in f64. Those that work in place are fastest on column-major matrices.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::{cholesky::llt, evd::tridiag, householder, lu::partial_pivoting, qr::no_pivoting, triangular_solve};
use faer::{Conj, MatRef, Side};
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, ShapeBuilder};

use crate::tridiagonal;
use crate::views::{as_faer, as_faer_mut, parallelism};

/// How many reflections [`qr_in_place`] joins into a block, which is the height of their coefficients.
pub const REFLECTION_BLOCK: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    Lower,
    Upper,
    /// With ones on the diagonal, whatever is stored there.
    UnitLower,
    UnitUpper,
}

impl Triangle {
    pub fn is_lower(self) -> bool {
        matches!(self, Triangle::Lower | Triangle::UnitLower)
    }

    pub fn is_unit(self) -> bool {
        matches!(self, Triangle::UnitLower | Triangle::UnitUpper)
    }

    pub fn transposed(self) -> Triangle {
        match self {
            Triangle::Lower => Triangle::Upper,
            Triangle::Upper => Triangle::Lower,
            Triangle::UnitLower => Triangle::UnitUpper,
            Triangle::UnitUpper => Triangle::UnitLower,
        }
    }
}

fn owned(matrix: MatRef<f64>) -> Array2<f64> {
    let mut copy = Array2::zeros((matrix.nrows(), matrix.ncols()).f());
    as_faer_mut(copy.view_mut()).copy_from(matrix);
    copy
}

/// Overwrites A with the unit lower L and the upper U of `P * A = L * U`. Row i of `P * A` is the returned row of A.
/// After a pivot of zero, the rest is nan.
pub fn lu_in_place(matrix: ArrayViewMut2<f64>, threads: usize) -> Vec<usize> {
    let ((rows, cols), par) = (matrix.dim(), parallelism(threads));
    let (mut order, mut inverse) = (vec![0; rows], vec![0; rows]);
    let mut scratch = MemBuffer::new(partial_pivoting::factor::lu_in_place_scratch::<usize, f64>(
        rows,
        cols,
        par,
        Default::default(),
    ));
    partial_pivoting::factor::lu_in_place(
        as_faer_mut(matrix),
        &mut order,
        &mut inverse,
        par,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    order
}

/// Overwrites the right sides with the solution. Only the named triangle is read.
pub fn solve_triangular(matrix: ArrayView2<f64>, triangle: Triangle, sides: ArrayViewMut2<f64>, threads: usize) {
    let (matrix, sides, par) = (as_faer(matrix), as_faer_mut(sides), parallelism(threads));
    match triangle {
        Triangle::Lower => triangular_solve::solve_lower_triangular_in_place(matrix, sides, par),
        Triangle::Upper => triangular_solve::solve_upper_triangular_in_place(matrix, sides, par),
        Triangle::UnitLower => triangular_solve::solve_unit_lower_triangular_in_place(matrix, sides, par),
        Triangle::UnitUpper => triangular_solve::solve_unit_upper_triangular_in_place(matrix, sides, par),
    }
}

/// Overwrites the lower triangle with its Cholesky factor, and says whether the matrix was positive definite.
pub fn cholesky_in_place(matrix: ArrayViewMut2<f64>, threads: usize) -> bool {
    let par = parallelism(threads);
    let mut scratch =
        MemBuffer::new(llt::factor::cholesky_in_place_scratch::<f64>(matrix.nrows(), par, Default::default()));
    llt::factor::cholesky_in_place(
        as_faer_mut(matrix),
        Default::default(),
        par,
        MemStack::new(&mut scratch),
        Default::default(),
    )
    .is_ok()
}

/// Overwrites a matrix that is not wide with R and, below it, the reflections that make Q. Gives their coefficients.
/// If the columns are dependent, R's diagonal ends in a zero.
pub fn qr_in_place(mut matrix: ArrayViewMut2<f64>, threads: usize) -> Array2<f64> {
    let ((rows, cols), par) = (matrix.dim(), parallelism(threads));
    let mut coefficients = Array2::zeros((REFLECTION_BLOCK, cols).f());
    let needed = no_pivoting::factor::qr_in_place_scratch::<f64>(rows, cols, REFLECTION_BLOCK, par, Default::default());
    let found = no_pivoting::factor::qr_in_place(
        as_faer_mut(matrix.view_mut()),
        as_faer_mut(coefficients.view_mut()).subrows_mut(0, REFLECTION_BLOCK.min(cols)),
        par,
        MemStack::new(&mut MemBuffer::new(needed)),
        Default::default(),
    );
    matrix.diag_mut().iter_mut().skip(found.rank).for_each(|entry| *entry = 0.0);
    coefficients
}

/// The determinant of each reflection: 1 for those that had nothing to do.
pub fn reflection_signs(coefficients: ArrayView2<f64>) -> Vec<f64> {
    let sign = |col: usize| if coefficients[[col % REFLECTION_BLOCK, col]].is_finite() { -1.0 } else { 1.0 };
    (0..coefficients.ncols()).map(sign).collect()
}

/// Multiplies the right sides by the Q of [`qr_in_place`], or by its transpose.
pub fn reflect(
    factors: ArrayView2<f64>,
    coefficients: ArrayView2<f64>,
    transposed: bool,
    sides: ArrayViewMut2<f64>,
    threads: usize,
) {
    let mut scratch =
        MemBuffer::new(householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(
            factors.nrows(),
            REFLECTION_BLOCK,
            sides.ncols(),
        ));
    let apply = if transposed {
        householder::apply_block_householder_sequence_transpose_on_the_left_in_place_with_conj
    } else {
        householder::apply_block_householder_sequence_on_the_left_in_place_with_conj
    };
    let blocks = as_faer(coefficients).subrows(0, REFLECTION_BLOCK.min(factors.ncols()));
    apply(as_faer(factors), blocks, Conj::No, as_faer_mut(sides), parallelism(threads), MemStack::new(&mut scratch));
}

/// The thin `(Q, R)`.
pub fn qr(matrix: ArrayView2<f64>) -> (Array2<f64>, Array2<f64>) {
    let factors = as_faer(matrix).qr();
    (owned(factors.compute_thin_Q().as_ref()), owned(factors.thin_R()))
}

/// The thin R alone.
pub fn triangular_factor(matrix: ArrayView2<f64>) -> Array2<f64> {
    owned(as_faer(matrix).qr().thin_R())
}

/// The thin `(Q, R, order)`, where column j of `Q * R` is the column `order[j]`, and R's diagonal falls in size.
pub fn pivoted_qr(matrix: ArrayView2<f64>) -> (Array2<f64>, Array2<f64>, Vec<usize>) {
    let factors = as_faer(matrix).col_piv_qr();
    (owned(factors.compute_thin_Q().as_ref()), owned(factors.thin_R()), factors.P().arrays().0.to_vec())
}

/// The thin `(U, s, V)` with s descending; `None` if the iteration does not converge.
pub fn svd(matrix: ArrayView2<f64>) -> Option<(Array2<f64>, Array1<f64>, Array2<f64>)> {
    let factors = as_faer(matrix).thin_svd().ok()?;
    Some((owned(factors.U()), factors.S().column_vector().iter().copied().collect(), owned(factors.V())))
}

/// The ascending values and the vectors of a symmetric matrix; `None` if the iteration does not converge.
pub fn symmetric_eigen(matrix: ArrayView2<f64>) -> Option<(Array1<f64>, Array2<f64>)> {
    let factors = as_faer(matrix).self_adjoint_eigen(Side::Lower).ok()?;
    Some((factors.S().column_vector().iter().copied().collect(), owned(factors.U())))
}

/// Descending; `None` if the iteration does not converge.
pub fn singular_values(matrix: ArrayView2<f64>) -> Option<Array1<f64>> {
    if matrix.is_empty() { Some(Array1::zeros(0)) } else { as_faer(matrix).singular_values().ok().map(Array1::from) }
}

/// The ascending values of a symmetric matrix whose largest entry is near 1; `None` if the iteration does not converge.
pub fn symmetric_values(mut matrix: ArrayViewMut2<f64>) -> Option<Array1<f64>> {
    let (size, par) = (matrix.nrows(), faer::get_global_parallelism());
    if size > 1 {
        let mut reflections = faer::Mat::zeros(1, size - 1);
        let mut scratch = MemBuffer::new(tridiag::tridiag_in_place_scratch::<f64>(size, par, Default::default()));
        let (matrix, stack) = (as_faer_mut(matrix.view_mut()), MemStack::new(&mut scratch));
        tridiag::tridiag_in_place(matrix, reflections.as_mut(), par, stack, Default::default());
    }
    let squares = (1..size).map(|row| matrix[[row, row - 1]].powi(2)).collect();
    tridiagonal::values(matrix.diag().to_vec(), squares).map(Array1::from)
}

/// The real part and the imaginary one.
pub type Complex = [f64; 2];

/// The values and the vectors of any square matrix, in no order; `None` if the iteration does not converge.
pub fn general_eigen(matrix: ArrayView2<f64>) -> Option<(Vec<Complex>, Array2<Complex>)> {
    let factors = as_faer(matrix).eigen().ok()?;
    let parts = |number: &faer::c64| [number.re, number.im];
    let vectors = Array2::from_shape_fn(matrix.dim().f(), |(row, col)| parts(&factors.U()[(row, col)]));
    Some((factors.S().column_vector().iter().map(parts).collect(), vectors))
}
