//! Factors that need neither pivots nor scaling: of a diagonal, a triangular or a positive definite matrix.
//!
//! They are for matrices whose numbers are of ordinary sizes. Any doubt leaves a matrix to the scaled factors.

use marlin_algebra::dense::Triangle;
use marlin_compiler::facts::Element;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Zip, s};

use super::condition::is_inverse_below;
use super::scaled_factors::magnitude_dot;
use super::scaling::{Scaling, headroom, largest};
use super::triangular::{OVERRUN, cholesky, solve_triangular};
use super::{Determinant, Form, epsilon};
use crate::base::{Context, Result, parallel};
use crate::kernels::{form, product, structure};
use crate::matrix::{Dense, Matrix, Real, with_real};
use crate::memory::Array;

/// Below this size LU is as fast, and is exact on the small whole numbers of examples.
const SMALLEST: usize = 32;
const ORDINARY: std::ops::Range<f64> = 1e-100..1e100;

#[derive(Debug)]
pub enum PlainFactors {
    /// As a column.
    Diagonal(Dense),
    Triangle(Dense, Triangle),
    /// With anything above the diagonal.
    Cholesky(Dense),
}

impl PlainFactors {
    /// A matrix that nothing else holds may become its own factor. If this gives `None`, it is whole again.
    pub fn of(context: &Context, matrix: &mut Matrix, is_symmetric: bool) -> Result<Option<PlainFactors>> {
        let (size, epsilon) = (matrix.rows(), epsilon(matrix.element()));
        if size < SMALLEST || matches!(matrix, Matrix::Sparse(sparse) if sparse.nnz() != size) {
            return Ok(None);
        }
        let column = form::diagonal(matrix)?.converted(Element::F64)?;
        let diagonal = column.as_slice::<f64>();
        let Matrix::Dense(dense) = matrix else {
            return Ok(is_ordinary(diagonal).then(|| PlainFactors::Diagonal(column.clone())));
        };
        if !is_ordinary(diagonal) {
            return Ok(None);
        }
        let found = with_real!(dense.precision(), T => structure::triangles(dense.view::<T>()));
        if found.lower && found.upper {
            return Ok(Some(PlainFactors::Diagonal(column)));
        }
        if found.is_triangular() {
            let triangle = if found.lower { Triangle::Lower } else { Triangle::Upper };
            return PlainFactors::triangle(
                context,
                dense.clone().converted(Element::F64)?,
                triangle,
                diagonal,
                epsilon,
            );
        }
        if diagonal.iter().any(|&entry| entry < 0.0) {
            return Ok(None);
        }
        // A difference within the rounding that factoring brings anyway is none.
        let roots: Vec<f64> = diagonal.iter().map(|entry| entry.sqrt()).collect();
        let leeway = roots.iter().map(|root| root * (2.0 * (size as f64).sqrt() * f64::EPSILON).sqrt());
        if !is_symmetric
            && !with_real!(dense.precision(), T => structure::is_symmetric(dense.view::<T>(), Some(&leeway.map(T::of).collect::<Vec<_>>())))
        {
            return Ok(None);
        }
        PlainFactors::definite(context, dense, &roots, epsilon)
    }

    fn definite(context: &Context, matrix: &mut Dense, roots: &[f64], epsilon: f64) -> Result<Option<PlainFactors>> {
        let size = matrix.rows();
        let near = |row: usize| s![row, row..size.min(row + OVERRUN)];
        let is_own = matrix.is_sole_owner() && matrix.is_row_major() && matrix.element() == Element::F64;
        let saved =
            is_own.then(|| (0..size).map(|row| matrix.view::<f64>().slice(near(row)).to_owned()).collect::<Vec<_>>());
        let mut lower = match is_own {
            true => std::mem::replace(matrix, Dense::column(Array::default())),
            false => lower_copy(matrix.clone().converted(Element::F64)?.view())?,
        };
        // Scaled to ones on its diagonal, the matrix has no larger element.
        let is_regular = cholesky(context, lower.view_mut()).and_then(|is_definite| {
            Ok(is_definite
                && PlainFactors::Cholesky(lower.clone()).is_regular(
                    context,
                    size as f64 * epsilon,
                    [roots; 2],
                    Form::Plain,
                )?)
        });
        if is_regular == Ok(true) {
            return Ok(Some(PlainFactors::Cholesky(lower)));
        }
        if let Some(saved) = saved {
            saved
                .iter()
                .enumerate()
                .for_each(|(row, saved)| lower.view_mut::<f64>().slice_mut(near(row)).assign(saved));
            product::mirror_lower(lower.view_mut::<f64>().reversed_axes());
            *matrix = lower;
        }
        is_regular.map(|_| None)
    }

    fn triangle(
        context: &Context,
        dense: Dense,
        triangle: Triangle,
        diagonal: &[f64],
        epsilon: f64,
    ) -> Result<Option<PlainFactors>> {
        // The condition is taken along the stored lines, each scaled to a one on the diagonal.
        let (lines, is_lower, form) = match dense.strides() {
            [_, 1] => (dense.view::<f64>(), triangle.is_lower(), Form::Plain),
            [1, _] => (dense.view().reversed_axes(), !triangle.is_lower(), Form::Transposed),
            _ => return Ok(None),
        };
        let ones = vec![1.0; diagonal.len()];
        let sum = |row: usize| {
            let line = if is_lower { lines.slice(s![row, ..=row]) } else { lines.slice(s![row, row..]) };
            magnitude_dot(line.as_slice().unwrap_or_default(), diagonal[row].recip(), &ones[..line.len()])
        };
        let bands = parallel::even_ranges(ones.len(), parallel::task_count(lines.len() / 2));
        let sums = parallel::map(bands, |rows| Ok(largest(&rows.map(sum).collect::<Vec<_>>())))?;
        let factors = PlainFactors::Triangle(dense.clone(), triangle);
        Ok(factors.is_regular(context, largest(&sums) * epsilon, [diagonal, &ones], form)?.then_some(factors))
    }

    /// Looks at the inverse of this form of the matrix, with its rows and its columns divided by `sizes`.
    fn is_regular(&self, context: &Context, rounding: f64, sizes: [&[f64]; 2], own: Form) -> Result<bool> {
        let solved = |mut vector: Array2<f64>, form: Form| {
            let [before, after] = if form == Form::Plain { sizes } else { [sizes[1], sizes[0]] };
            vector.iter_mut().zip(before).for_each(|(entry, size)| *entry *= size);
            self.substitute(context, vector.view_mut(), if form == own { Form::Plain } else { Form::Transposed })?;
            vector.iter_mut().zip(after).for_each(|(entry, size)| *entry *= size);
            Ok(vector)
        };
        Ok(rounding < 1.0 && is_inverse_below(rounding.recip(), sizes[0].len(), solved)?)
    }

    fn substitute(&self, context: &Context, mut sides: ArrayViewMut2<f64>, form: Form) -> Result<()> {
        match (self, form) {
            (PlainFactors::Diagonal(diagonal), _) => {
                sides /= &diagonal.view::<f64>();
                Ok(())
            }
            (PlainFactors::Triangle(matrix, triangle), Form::Plain) => {
                solve_triangular(context, matrix.view(), *triangle, sides)
            }
            (PlainFactors::Triangle(matrix, triangle), Form::Transposed) => {
                solve_triangular(context, matrix.view().reversed_axes(), triangle.transposed(), sides)
            }
            (PlainFactors::Cholesky(lower), _) => {
                solve_triangular(context, lower.view(), Triangle::Lower, sides.view_mut())?;
                solve_triangular(context, lower.view().reversed_axes(), Triangle::Upper, sides)
            }
        }
    }

    /// The solution lies as the sides do.
    pub fn solve(&self, context: &Context, sides: Dense, form: Form) -> Result<Dense> {
        in_place(sides, |mut sides| {
            let numbers = sides.as_slice_memory_order().unwrap_or_default().chunks(1 << 17).collect();
            if headroom(largest(&parallel::map(numbers, |numbers| Ok(largest(numbers)))?), 1.0) == 1.0 {
                return self.substitute(context, sides, form);
            }
            let rooms = sides.map_axis(Axis(0), |side| headroom(largest(&side.to_vec()), 1.0));
            sides *= &rooms;
            self.substitute(context, sides.view_mut(), form)?;
            sides /= &rooms;
            Ok(())
        })
    }

    /// Whether the matrix is `R * R.t` for an R that [`PlainFactors::solve_with_root`] knows.
    pub fn has_root(&self) -> bool {
        match self {
            PlainFactors::Diagonal(diagonal) => diagonal.as_slice::<f64>().iter().all(|&entry| entry > 0.0),
            PlainFactors::Triangle(..) => false,
            PlainFactors::Cholesky(_) => true,
        }
    }

    pub fn solve_with_root(&self, context: &Context, sides: Dense) -> Result<Dense> {
        in_place(sides, |mut sides| match self {
            PlainFactors::Diagonal(diagonal) => {
                let (scales, rows) = (
                    diagonal.view::<f64>().mapv(|entry| entry.sqrt().recip()),
                    64.max(parallel::rows_per_task(sides.ncols())),
                );
                let bands = sides.axis_chunks_iter_mut(Axis(0), rows).zip(scales.axis_chunks_iter(Axis(0), rows));
                parallel::for_each(bands.collect(), |(mut band, scales)| {
                    Zip::from(band.rows_mut()).and(scales.column(0)).for_each(|mut row, &scale| row *= scale)
                });
                Ok(())
            }
            PlainFactors::Triangle(lower, _) | PlainFactors::Cholesky(lower) => {
                solve_triangular(context, lower.view(), Triangle::Lower, sides)
            }
        })
    }

    pub fn determinant(&self) -> Determinant {
        let pivots = match self {
            PlainFactors::Diagonal(diagonal) => diagonal.as_slice().to_vec(),
            PlainFactors::Triangle(matrix, _) => matrix.view().diag().to_vec(),
            PlainFactors::Cholesky(lower) => lower.view::<f64>().diag().iter().map(|root| root * root).collect(),
        };
        Determinant::of_pivots(pivots, [], &Scaling { rows: Vec::new(), cols: Vec::new() })
    }
}

fn is_ordinary(diagonal: &[f64]) -> bool {
    diagonal.iter().all(|entry| ORDINARY.contains(&entry.abs()))
}

/// Row-major. What lies well above the diagonal is unspecified.
fn lower_copy(symmetric: ArrayView2<f64>) -> Result<Dense> {
    let (size, source) =
        (symmetric.nrows(), if symmetric.strides()[1] == 1 { symmetric } else { symmetric.reversed_axes() });
    let mut copy = Dense::scratch(size, size, Element::F64)?;
    parallel::for_each_piece(copy.as_mut_slice::<f64>(), 8 * parallel::rows_per_task(size) * size, |start, piece| {
        for (row, line) in (start / size..).zip(piece.chunks_mut(size)) {
            let end = size.min(row + OVERRUN);
            ndarray::aview_mut1(&mut line[..end]).assign(&source.slice(s![row, ..end]));
        }
    });
    Ok(copy)
}

/// Changes the sides where they lie, or a copy that lies the same way if they are shared.
fn in_place(sides: Dense, change: impl FnOnce(ArrayViewMut2<f64>) -> Result<()>) -> Result<Dense> {
    let by_columns = !sides.is_row_major() && sides.strides()[0] == 1;
    let turned = |matrix: Dense| if by_columns { matrix.transposed() } else { matrix };
    let mut own = turned(sides).row_major()?;
    own.make_own()?;
    let mut own = turned(own);
    change(own.view_mut()).map(|()| own)
}
