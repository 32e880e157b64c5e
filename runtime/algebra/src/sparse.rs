//! Sparse factorizations in f64, with orderings that keep the factors sparse.

use std::fmt;

use faer::Side;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::solvers::Solve;
use faer::sparse::linalg::LuError;
use faer::sparse::linalg::lu::{factorize_symbolic_lu, simplicial};
use faer::sparse::linalg::solvers::{Llt, Lu};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use ndarray::ArrayViewMut2;

use crate::views::as_faer_mut;

/// A square matrix in compressed columns, with ascending rows in each.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub starts: &'a [usize],
    pub rows: &'a [usize],
    pub values: &'a [f64],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// No values could make a matrix with this pattern regular.
    Singular,
    OutOfMemory,
}

impl From<LuError> for Failure {
    fn from(error: LuError) -> Self {
        if let LuError::SymbolicSingular { .. } = error { Failure::Singular } else { Failure::OutOfMemory }
    }
}

impl<'a> Columns<'a> {
    fn as_faer(self) -> SparseColMatRef<'a, usize, f64> {
        let size = self.starts.len() - 1;
        SparseColMatRef::new(
            SymbolicSparseColMatRef::new_checked(size, size, self.starts, None, self.rows),
            self.values,
        )
    }
}

pub struct SparseFactors(Box<Kind>);

enum Kind {
    Cholesky(Llt<usize, f64>),
    Lu(Box<Lu<usize, f64>>),
}

impl fmt::Debug for SparseFactors {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("SparseFactors")
    }
}

impl SparseFactors {
    /// For a symmetric matrix; `None` unless it is positive definite.
    pub fn cholesky(matrix: Columns) -> Option<Self> {
        matrix.as_faer().sp_cholesky(Side::Lower).ok().map(|factors| SparseFactors(Kind::Cholesky(factors).into()))
    }

    pub fn lu(matrix: Columns) -> Result<Self, Failure> {
        Ok(SparseFactors(Kind::Lu(matrix.as_faer().sp_lu()?.into()).into()))
    }

    /// Overwrites the right sides with the solution for the matrix, or for its transpose.
    pub fn solve(&self, sides: ArrayViewMut2<f64>, transposed: bool) {
        match (&*self.0, as_faer_mut(sides)) {
            (Kind::Cholesky(factors), sides) => factors.solve_in_place(sides),
            (Kind::Lu(factors), sides) if transposed => factors.solve_transpose_in_place(sides),
            (Kind::Lu(factors), sides) => factors.solve_in_place(sides),
        }
    }
}

/// The pivots of an LU factorization, and its orders of rows and of columns.
pub fn pivots(matrix: Columns) -> Result<(Vec<f64>, [Vec<usize>; 2]), Failure> {
    let (matrix, size) = (matrix.as_faer(), matrix.starts.len() - 1);
    let ordering = factorize_symbolic_lu(matrix.symbolic(), Default::default()).map_err(|_| Failure::OutOfMemory)?;
    let (mut order, mut inverse, mut factors) = (vec![0; size], vec![0; size], simplicial::SimplicialLu::new());
    let mut scratch = MemBuffer::new(simplicial::factorize_simplicial_numeric_lu_scratch::<usize, f64>(size, size));
    simplicial::factorize_simplicial_numeric_lu(
        &mut order,
        &mut inverse,
        &mut factors,
        matrix,
        ordering.col_perm(),
        MemStack::new(&mut scratch),
    )?;
    let upper = factors.u_factor_unsorted();
    let pivot = |col: usize| {
        upper.row_idx_of_col(col).zip(upper.val_of_col(col)).find(|entry| entry.0 == col).map_or(0.0, |entry| *entry.1)
    };
    Ok(((0..size).map(pivot).collect(), [order, ordering.col_perm().arrays().0.to_vec()]))
}
