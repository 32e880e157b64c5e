//! Sparse factorizations in f64, with orderings that keep the factors sparse. Each is planned from the pattern first, so
//! that the caller can see what memory it will take.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::perm::{Perm, PermRef};
use faer::sparse::linalg::cholesky::SymbolicCholeskyRaw;
use faer::sparse::linalg::cholesky::simplicial::EliminationTreeRef;
use faer::sparse::linalg::cholesky::supernodal::SupernodalLltRef;
use faer::sparse::linalg::cholesky::{LltRef, SymbolicCholesky, factorize_symbolic_cholesky};
use faer::sparse::linalg::lu::{simplicial, supernodal};
use faer::sparse::linalg::{LuError, colamd, qr};
use faer::sparse::{FaerError, SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Conj, Side, get_global_parallelism};
use ndarray::ArrayViewMut2;

use crate::views::as_faer_mut;

/// From this many operations for each entry of the factors on, LU is faster on dense blocks. It is faer's own choice.
const BLOCKED_FROM: f64 = 40.0;

/// A square matrix in compressed columns, with ascending rows in each.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub starts: &'a [usize],
    pub rows: &'a [usize],
    pub values: &'a [f64],
}

/// Room for a factor in compressed columns.
pub struct ColumnsMut<'a> {
    pub starts: &'a mut [usize],
    pub rows: &'a mut [usize],
    pub values: &'a mut [f64],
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

impl From<FaerError> for Failure {
    fn from(_: FaerError) -> Self {
        Failure::OutOfMemory
    }
}

impl<'a> Columns<'a> {
    pub fn size(self) -> usize {
        self.starts.len() - 1
    }

    fn as_faer(self) -> SparseColMatRef<'a, usize, f64> {
        SparseColMatRef::new(
            SymbolicSparseColMatRef::new_checked(self.size(), self.size(), self.starts, None, self.rows),
            self.values,
        )
    }
}

fn with_scratch<T>(needed: StackReq, work: impl FnOnce(&mut MemStack) -> T) -> T {
    work(MemStack::new(&mut MemBuffer::new(needed)))
}

/// For a symmetric matrix. The caller keeps the factor's values.
#[derive(Debug)]
pub struct CholeskyPlan(SymbolicCholesky<usize>);

impl CholeskyPlan {
    pub fn of(matrix: Columns) -> Result<Self, Failure> {
        let pattern = matrix.as_faer().symbolic();
        Ok(CholeskyPlan(factorize_symbolic_cholesky(pattern, Side::Lower, Default::default(), Default::default())?))
    }

    pub fn value_count(&self) -> usize {
        self.0.len_val()
    }

    fn scratch(&self) -> StackReq {
        self.0.factorize_numeric_llt_scratch::<f64>(get_global_parallelism(), Default::default())
    }

    /// What [`Self::factor`] takes besides the values.
    pub fn working_bytes(&self) -> f64 {
        self.scratch().size_bytes() as f64
    }

    /// Says whether the matrix was positive definite.
    pub fn factor(&self, matrix: Columns, values: &mut [f64]) -> bool {
        let (matrix, par) = (matrix.as_faer(), get_global_parallelism());
        with_scratch(self.scratch(), |stack| {
            self.0
                .factorize_numeric_llt(values, matrix, Side::Lower, Default::default(), par, stack, Default::default())
                .is_ok()
        })
    }

    /// The diagonal of the factor.
    pub fn roots(&self, values: &[f64]) -> Vec<f64> {
        match self.0.raw() {
            SymbolicCholeskyRaw::Simplicial(pattern) => {
                pattern.col_ptr()[..pattern.ncols()].iter().map(|&first| values[first]).collect()
            }
            SymbolicCholeskyRaw::Supernodal(pattern) => {
                let factor = SupernodalLltRef::new(pattern, values);
                let blocks = (0..pattern.n_supernodes()).map(|number| factor.supernode(number).val());
                blocks.flat_map(|block| (0..block.ncols()).map(move |col| block[(col, col)])).collect()
            }
        }
    }

    /// Overwrites the right sides with the solution.
    pub fn solve(&self, values: &[f64], sides: ArrayViewMut2<f64>) {
        let par = get_global_parallelism();
        with_scratch(self.0.solve_in_place_scratch::<f64>(sides.ncols(), par), |stack| {
            LltRef::new(&self.0, values).solve_in_place_with_conj(Conj::No, as_faer_mut(sides), par, stack);
        });
    }
}

/// An order of the columns, and the pattern of the QR factors under it. That holds the LU factors, whatever the pivots.
#[derive(Debug)]
pub struct ColumnPlan {
    order: Perm<usize>,
    /// The first column of each row, or `usize::MAX`.
    firsts: Vec<usize>,
    /// The entries of each column of the left factor, and of each row of the right one.
    heights: Vec<usize>,
    widths: Vec<usize>,
}

impl ColumnPlan {
    pub fn of(matrix: Columns) -> Result<Self, Failure> {
        let (pattern, size) = (matrix.as_faer().symbolic(), matrix.size());
        let [mut order, mut inverse, mut parents, mut firsts, mut heights, mut widths, mut visits] =
            std::array::from_fn(|_| vec![0; size]);
        with_scratch(colamd::order_scratch::<usize>(size, size, matrix.values.len()), |stack| {
            colamd::order(&mut order, &mut inverse, pattern, Default::default(), stack)
        })?;
        let (order, by_rows) = (Perm::new_checked(order.into(), inverse.into(), size), pattern.to_row_major()?);
        let needed = StackReq::any_of(&[
            qr::col_etree_scratch::<usize>(size, size),
            qr::postorder_scratch::<usize>(size),
            qr::column_counts_aat_scratch::<usize>(size, size),
        ]);
        with_scratch(needed, |stack| {
            let order = Some(order.as_ref());
            let tree = qr::col_etree(pattern, order, &mut parents, stack);
            qr::postorder(&mut visits, tree, stack);
            qr::column_counts_ata(&mut widths, &mut firsts, by_rows.as_ref().transpose(), order, tree, &visits, stack);
        });
        // A column takes the rows that start in it, and all but the pivot's pass on to its parent.
        firsts.iter().filter(|&&first| first < size).for_each(|&first| heights[first] += 1);
        for (col, &parent) in parents.iter().enumerate() {
            let passed = heights[col].checked_sub(1).ok_or(Failure::Singular)?;
            heights.get_mut(parent).into_iter().for_each(|height| *height += passed);
        }
        Ok(ColumnPlan { order, firsts, heights, widths })
    }

    /// The column of the matrix that each step takes.
    pub fn order(&self) -> &[usize] {
        self.order.arrays().0
    }

    /// The most entries that the left factor can have, and the right one.
    pub fn entry_counts(&self) -> [usize; 2] {
        [&self.heights, &self.widths].map(|counts| counts.iter().sum())
    }

    fn with_tree<T>(&self, matrix: Columns, work: impl FnOnce(EliminationTreeRef<usize>, PermRef<usize>) -> T) -> T {
        let (size, order, mut parents) = (matrix.size(), self.order.as_ref(), vec![0; matrix.size()]);
        with_scratch(qr::col_etree_scratch::<usize>(size, size), |stack| {
            work(qr::col_etree(matrix.as_faer().symbolic(), Some(order), &mut parents, stack), order)
        })
    }

    /// The entries that a column's step changes.
    fn update(&self, col: usize) -> f64 {
        self.heights[col] as f64 * self.widths[col] as f64
    }

    fn all_updates(&self) -> f64 {
        (0..self.heights.len()).map(|col| self.update(col)).sum()
    }

    fn is_blocked(&self) -> bool {
        let [below, above] = self.entry_counts().map(|count| count as f64);
        below + self.all_updates() > BLOCKED_FROM * (below + above)
    }

    /// Whether the most bytes that [`Self::lu`] takes besides the factors are acceptable. faer holds each block's update
    /// of the rest to the end.
    pub fn lu_work_fits(&self, matrix: Columns, fits: impl Fn(f64) -> bool) -> Result<bool, Failure> {
        let (size, copy) = (matrix.size(), 16.0 * matrix.values.len() as f64);
        if !self.is_blocked() || fits(copy + 8.0 * self.all_updates()) {
            return Ok(true);
        }
        let blocks = self.with_tree(matrix, |tree, order| {
            with_scratch(qr::supernodal::factorize_supernodal_symbolic_qr_scratch::<usize>(size, size), |stack| {
                qr::supernodal::factorize_supernodal_symbolic_qr(
                    matrix.as_faer().symbolic(),
                    Some(order),
                    self.firsts.clone(),
                    tree,
                    &self.widths,
                    stack,
                    Default::default(),
                )
            })
        })?;
        Ok(fits(copy + blocks.R_adjoint().supernode_end().iter().map(|end| 8.0 * self.update(end - 1)).sum::<f64>()))
    }

    /// With partial pivoting.
    pub fn lu(&self, columns: Columns) -> Result<Lu, Failure> {
        let (matrix, size, cols) = (columns.as_faer(), columns.size(), self.order.as_ref());
        let (mut rows, mut inverse) = (vec![0; size], vec![0; size]);
        let factors = if self.is_blocked() {
            let symbolic = self.with_tree(columns, |tree, _| {
                with_scratch(supernodal::factorize_supernodal_symbolic_lu_scratch::<usize>(size, size), |stack| {
                    supernodal::factorize_supernodal_symbolic_lu(
                        matrix.symbolic(),
                        Some(cols),
                        &self.firsts,
                        tree,
                        &self.widths,
                        stack,
                        Default::default(),
                    )
                })
            })?;
            let (mut factors, by_rows) = (supernodal::SupernodalLu::new(), matrix.to_row_major()?);
            let needed =
                supernodal::factorize_supernodal_numeric_lu_scratch::<usize, f64>(&symbolic, Default::default());
            with_scratch(needed, |stack| {
                supernodal::factorize_supernodal_numeric_lu(
                    &mut rows,
                    &mut inverse,
                    &mut factors,
                    matrix,
                    by_rows.as_ref().transpose(),
                    cols,
                    &symbolic,
                    get_global_parallelism(),
                    stack,
                    Default::default(),
                )
            })?;
            LuFactors::Blocked(factors.into())
        } else {
            let mut factors = simplicial::SimplicialLu::new();
            with_scratch(simplicial::factorize_simplicial_numeric_lu_scratch::<usize, f64>(size, size), |stack| {
                simplicial::factorize_simplicial_numeric_lu(&mut rows, &mut inverse, &mut factors, matrix, cols, stack)
            })?;
            LuFactors::Plain(factors.into())
        };
        Ok(Lu { factors, rows: Perm::new_checked(rows.into(), inverse.into(), size), cols: self.order.clone() })
    }

    /// Householder's QR, into room for [`Self::entry_counts`]. Reflection j is `I - v * v.t / divisors[j]` for column j
    /// of `left`, whose first entry is in the row of step j. Each column of `right` ends with its diagonal entry.
    pub fn qr(
        &self,
        matrix: Columns,
        left: ColumnsMut,
        right: ColumnsMut,
        divisors: &mut [f64],
    ) -> Result<(), Failure> {
        let size = matrix.size();
        let symbolic = self.with_tree(matrix, |tree, _| {
            with_scratch(qr::simplicial::factorize_simplicial_symbolic_qr_scratch::<usize>(size, size), |stack| {
                qr::simplicial::factorize_simplicial_symbolic_qr(&self.firsts, tree, &self.widths, stack)
            })
        })?;
        with_scratch(qr::simplicial::factorize_simplicial_numeric_qr_scratch::<usize, f64>(&symbolic), |stack| {
            qr::simplicial::factorize_simplicial_numeric_qr_unsorted(
                right.starts,
                right.rows,
                right.values,
                left.starts,
                left.rows,
                left.values,
                divisors,
                matrix.as_faer(),
                Some(self.order.as_ref()),
                &symbolic,
                stack,
            );
        });
        if left.starts.windows(2).any(|ends| ends[0] == ends[1]) { Err(Failure::Singular) } else { Ok(()) }
    }
}

#[derive(Debug)]
pub struct Lu {
    factors: LuFactors,
    rows: Perm<usize>,
    cols: Perm<usize>,
}

#[derive(Debug)]
enum LuFactors {
    Plain(Box<simplicial::SimplicialLu<usize, f64>>),
    Blocked(Box<supernodal::SupernodalLu<usize, f64>>),
}

impl Lu {
    /// Overwrites the right sides with the solution for the matrix, or for its transpose.
    pub fn solve(&self, sides: ArrayViewMut2<f64>, transposed: bool) {
        let (rows, cols, par) = (self.rows.as_ref(), self.cols.as_ref(), get_global_parallelism());
        let ((size, count), sides) = (sides.dim(), as_faer_mut(sides));
        let needed = StackReq::any_of(&[
            simplicial::solve_in_place_scratch::<usize, f64>(size, count, par),
            supernodal::solve_in_place_scratch::<usize, f64>(size, count, par),
        ]);
        with_scratch(needed, |stack| match (&self.factors, transposed) {
            (LuFactors::Plain(lu), false) => lu.solve_in_place_with_conj(rows, cols, Conj::No, sides, par, stack),
            (LuFactors::Blocked(lu), false) => lu.solve_in_place_with_conj(rows, cols, Conj::No, sides, par, stack),
            (LuFactors::Plain(lu), true) => {
                lu.solve_transpose_in_place_with_conj(rows, cols, Conj::No, sides, par, stack)
            }
            (LuFactors::Blocked(lu), true) => {
                lu.solve_transpose_in_place_with_conj(rows, cols, Conj::No, sides, par, stack)
            }
        });
    }
}
