//! Matrices. Cloning one shares its elements; changing a shared one copies them first.

mod builder;
mod compress;
mod container;
mod csr;
mod dense;
pub(crate) mod display;
pub(crate) mod grouping;
mod rows;
mod sparse;
mod widths;

use marlin_compiler::facts::{Element, Shape};

use crate::base::Result;
pub use crate::simd::Real;
pub(crate) use crate::simd::with_real;
pub use builder::CsrBuilder;
pub use csr::{Csr, Pattern, View};
pub(crate) use csr::{ensure_room_for_entries, is_affordable, with_view};
pub use dense::Dense;
pub(crate) use dense::{copy, copy_in_parallel};
pub(crate) use rows::{Row, Slots};
pub use sparse::Sparse;
pub(crate) use sparse::expand_rows;
pub use widths::{ColumnRoom, ColumnRun, Columns, Stored, ValueRoom, ValueRun, ValueRunMut, Values, Width};
pub(crate) use widths::{either_width, is_narrow};

#[derive(Clone, Debug)]
pub enum Matrix {
    Dense(Dense),
    Sparse(Sparse),
}

impl Matrix {
    pub fn rows(&self) -> usize {
        self.size().0
    }

    pub fn cols(&self) -> usize {
        self.size().1
    }

    pub fn size(&self) -> (usize, usize) {
        match self {
            Matrix::Dense(dense) => (dense.rows(), dense.cols()),
            Matrix::Sparse(sparse) => sparse.size(),
        }
    }

    pub fn element(&self) -> Element {
        match self {
            Matrix::Dense(dense) => dense.element(),
            Matrix::Sparse(sparse) => sparse.element(),
        }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self, Matrix::Sparse(_))
    }

    /// What a plan relies on.
    pub fn shape(&self) -> Shape {
        self.exact_shape().rounded()
    }

    pub fn exact_shape(&self) -> Shape {
        let (rows, cols) = self.size();
        let density = match self {
            Matrix::Sparse(sparse) if rows > 0 && cols > 0 => sparse.nnz() as f64 / rows as f64 / cols as f64,
            _ => 1.0,
        };
        Shape { rows, cols, element: self.element(), sparse: self.is_sparse(), density }
    }

    /// The same matrix, in memory that is not on loan.
    pub fn detached(self) -> Result<Matrix> {
        Ok(match self {
            Matrix::Dense(dense) if dense.is_lent() => dense.copied()?.into(),
            Matrix::Sparse(sparse) if sparse.is_lent() => sparse.copied()?.into(),
            own => own,
        })
    }

    /// The position must be inside the matrix.
    pub fn get(&self, row: usize, col: usize) -> f64 {
        match self {
            Matrix::Dense(dense) => dense.get(row, col),
            Matrix::Sparse(sparse) => sparse.get(row, col),
        }
    }

    pub fn transposed(self) -> Matrix {
        match self {
            Matrix::Dense(dense) => dense.transposed().into(),
            Matrix::Sparse(sparse) => sparse.transposed().into(),
        }
    }

    pub fn to_dense(&self) -> Result<Dense> {
        self.clone().into_dense()
    }

    pub fn into_dense(self) -> Result<Dense> {
        match self {
            Matrix::Dense(dense) => Ok(dense),
            Matrix::Sparse(sparse) => sparse.to_dense(),
        }
    }

    pub fn to_sparse(&self) -> Result<Sparse> {
        match self {
            Matrix::Dense(dense) => Sparse::from_dense(dense.clone()),
            Matrix::Sparse(sparse) => Ok(sparse.clone()),
        }
    }

    /// All elements, row by row, as a contiguous f64 matrix.
    pub fn to_f64(&self) -> Result<Dense> {
        self.to_dense()?.converted(Element::F64)?.row_major()
    }

    /// The same, to be changed in place.
    pub fn into_own_f64(self) -> Result<Dense> {
        let mut dense = self.into_dense()?.converted(Element::F64)?.row_major()?;
        dense.make_own().map(|()| dense)
    }

    pub fn converted(self, element: Element) -> Result<Matrix> {
        Ok(match self {
            Matrix::Dense(dense) => dense.converted(element)?.into(),
            Matrix::Sparse(sparse) => sparse.converted(element)?.into(),
        })
    }
}

/// For the kernels that take a mixture of matrices and numbers.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Matrix(&'a Matrix),
    Number(f64),
}

impl<'a> Operand<'a> {
    pub fn matrix(self) -> Option<&'a Matrix> {
        if let Operand::Matrix(matrix) = self { Some(matrix) } else { None }
    }
}

impl<'a> From<&'a Matrix> for Operand<'a> {
    fn from(matrix: &'a Matrix) -> Self {
        Operand::Matrix(matrix)
    }
}

impl From<Dense> for Matrix {
    fn from(dense: Dense) -> Self {
        Matrix::Dense(dense)
    }
}

impl From<Sparse> for Matrix {
    fn from(sparse: Sparse) -> Self {
        Matrix::Sparse(sparse)
    }
}
