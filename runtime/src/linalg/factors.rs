//! A square matrix, scaled and factored for `solve` and `inverse`.

use marlin_algebra::dense::{Triangle, solve_triangular};
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use ndarray::{Array2, ArrayViewMut1, ArrayViewMut2, Axis};

use super::dense_factors::{DenseFactors, scaled_copy};
use super::scaling::{Scaling, for_each_row, headroom, largest, largest_by_rows, reciprocal_power, sums_by_rows};
use super::sparse_factors::{SparseFactors, scaled_values};
use super::{epsilon, threads_for};
use crate::base::{Context, Result};
use crate::matrix::{Csr, Dense, Matrix};

/// A sparse matrix this small, or this full, is factored faster as a dense one.
const SMALL_SPARSE: usize = 64;
const FULL_SPARSE: f64 = 0.2;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    Transposed,
}

#[derive(Debug)]
pub struct Factors {
    shape: Shape,
    scaling: Scaling,
    /// Of the scaled matrix.
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Dense(DenseFactors),
    DenseTriangle(Dense, Triangle),
    Sparse(SparseFactors),
    SparseTriangle(Csr, Triangle),
}

pub fn singular() -> Fault {
    fault!("the matrix is singular to working precision")
        .help("`lstsq` gives the least-norm answer; or add a small multiple of `eye(n)`")
}

/// The form in which a square matrix is factored: row-major f64, or sparse. `None` if a row is all zeros.
pub(super) fn prepared(matrix: &Matrix) -> Result<Option<Matrix>> {
    match matrix {
        Matrix::Sparse(sparse) if sparse.nnz() < matrix.rows() => Ok(None),
        Matrix::Sparse(sparse) if matrix.rows() > SMALL_SPARSE && matrix.shape().density < FULL_SPARSE => {
            Ok(sparse.by_rows()?.pattern.row_ids.is_none().then(|| matrix.clone()))
        }
        _ => Ok(Some(matrix.to_f64()?.into())),
    }
}

pub fn factor(context: &Context, original: &Matrix) -> Result<Factors> {
    let (shape, matrix) = (original.shape(), prepared(original)?.ok_or_else(singular)?);
    let [is_lower, is_upper] = triangles_of(&matrix, 0)?;
    let (triangle, scaling) = (
        is_lower.then_some(Triangle::Lower).or(is_upper.then_some(Triangle::Upper)),
        Scaling::equilibrating(largest_by_rows(&matrix)?)?,
    );
    let attempt = |scaling: Scaling, make: &dyn Fn(&Scaling) -> Result<Option<Kind>>| -> Result<Option<Factors>> {
        let Some(kind) = make(&scaling)? else { return Ok(None) };
        let factors = Factors { shape, scaling, kind };
        let solved = |mut vector: Array2<f64>, form| {
            factors.solve_scaled(context, vector.view_mut(), form);
            Ok(vector)
        };
        let condition = factors.norm(&matrix)? * inverse_norm(shape.rows, solved)?;
        Ok((condition * epsilon(shape.element) < 1.0).then_some(factors))
    };
    if let (Matrix::Sparse(sparse), None) = (&matrix, triangle) {
        let csr = sparse.by_rows()?;
        let diagonal: Vec<f64> = (0..shape.rows).map(|position| sparse.get(position, position)).collect();
        if diagonal.iter().all(|&entry| entry > 0.0)
            && csr.entries().all(|(row, col, value)| sparse.get(col, row) == value)
        {
            let scales: Vec<f64> = diagonal.iter().map(|entry| reciprocal_power(entry.sqrt())).collect();
            let cholesky = |scaling: &Scaling| Ok(SparseFactors::cholesky(csr, scaling)?.map(Kind::Sparse));
            if let Some(factors) = attempt(Scaling { rows: scales.clone(), cols: scales }, &cholesky)? {
                return Ok(factors);
            }
        }
    }
    let general = |scaling: &Scaling| general_kind(context, &matrix, scaling, triangle).map(Some);
    match attempt(scaling.clone(), &general)? {
        Some(factors) => Ok(factors),
        None => attempt(scaling.balanced(|weights| sums_by_rows(&matrix, weights))?, &general)?.ok_or_else(singular),
    }
}

/// Whether rows that start at `first` fit a lower triangle, and an upper one.
pub(super) fn triangles_of(matrix: &Matrix, first: usize) -> Result<[bool; 2]> {
    let (mut is_lower, mut is_upper) = (true, true);
    for_each_row(matrix, |row, cols, values| {
        let row = first + row;
        let (before, after) = cols.map_or((row.min(values.len()), (row + 1).min(values.len())), |cols| {
            (cols.partition_point(|&col| col < row), cols.partition_point(|&col| col <= row))
        });
        is_lower = is_lower && values[after..].iter().all(|&value| value == 0.0);
        is_upper = is_upper && values[..before].iter().all(|&value| value == 0.0);
    })?;
    Ok([is_lower, is_upper])
}

fn general_kind(context: &Context, matrix: &Matrix, scaling: &Scaling, triangle: Option<Triangle>) -> Result<Kind> {
    Ok(match (matrix, triangle) {
        (Matrix::Dense(dense), Some(triangle)) => Kind::DenseTriangle(scaled_copy(dense, scaling)?, triangle),
        (Matrix::Dense(dense), None) => Kind::Dense(DenseFactors::of(context, dense, scaling)?),
        (Matrix::Sparse(sparse), Some(triangle)) => {
            let csr = sparse.by_rows()?;
            Kind::SparseTriangle(Csr::new(csr.pattern.clone(), scaled_values(csr, scaling)?), triangle)
        }
        (Matrix::Sparse(sparse), None) => {
            Kind::Sparse(SparseFactors::of(context, sparse.by_rows()?, scaling)?.ok_or_else(singular)?)
        }
    })
}

impl Factors {
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The scaled matrix's largest sum of magnitudes along a row.
    fn norm(&self, matrix: &Matrix) -> Result<f64> {
        let mut most = 0.0f64;
        for_each_row(matrix, |row, cols, values| {
            let scale = self.scaling.rows[row];
            let sum = match cols {
                Some(cols) => {
                    cols.iter().zip(values).map(|(&col, value)| (value * scale).abs() * self.scaling.cols[col]).sum()
                }
                None => magnitude_dot(values, scale, &self.scaling.cols),
            };
            most = most.max(sum);
        })?;
        Ok(most)
    }

    fn solve_scaled(&self, context: &Context, mut sides: ArrayViewMut2<f64>, form: Form) {
        let threads = threads_for(context, sides.len() as f64 * sides.nrows() as f64 * 4.0);
        let substitute = |matrix, triangle, sides: &mut ArrayViewMut2<f64>| {
            solve_triangular(matrix, triangle, sides.view_mut(), threads)
        };
        match (&self.kind, form) {
            (Kind::Dense(factors), _) => factors.solve(sides, form, threads),
            (Kind::DenseTriangle(matrix, triangle), Form::Plain) => substitute(matrix.view(), *triangle, &mut sides),
            (Kind::DenseTriangle(matrix, triangle), Form::Transposed) => {
                let flipped = if *triangle == Triangle::Lower { Triangle::Upper } else { Triangle::Lower };
                substitute(matrix.view().reversed_axes(), flipped, &mut sides);
            }
            (Kind::Sparse(factors), _) => factors.solve(sides, form),
            (Kind::SparseTriangle(csr, triangle), _) => {
                sides.axis_iter_mut(Axis(1)).for_each(|side| substitute_sparse(csr, *triangle, form, side));
            }
        }
    }

    pub(crate) fn solve(&self, context: &Context, sides: &Matrix, form: Form) -> Result<Dense> {
        let element = self.shape.element.max(sides.element()).numeric();
        let (mut solution, Scaling { rows, cols }) = (sides.clone().transposed().to_f64()?, &self.scaling);
        solution.make_own()?;
        let (before, after) = if form == Form::Plain { (rows, cols) } else { (cols, rows) };
        let (size, largest_scale) = (rows.len().max(1), largest(before));
        let shrink = |side: &mut [f64]| {
            let room = headroom(largest(side), largest_scale);
            side.iter_mut().zip(before).for_each(|(entry, scale)| *entry = *entry * room * scale);
            room
        };
        let rooms: Vec<f64> = solution.as_mut_slice::<f64>().chunks_mut(size).map(shrink).collect();
        if solution.cells() > 0 {
            self.solve_scaled(context, solution.view_mut().reversed_axes(), form);
        }
        for (side, room) in solution.as_mut_slice::<f64>().chunks_mut(size).zip(rooms.into_iter().map(f64::recip)) {
            side.iter_mut().zip(after).for_each(|(entry, scale)| *entry = *entry * scale * room);
        }
        solution.transposed().converted(element)?.row_major()
    }

    pub(crate) fn inverse(&self, context: &Context) -> Result<Dense> {
        let mut identity = Dense::zeros(self.shape.rows, self.shape.rows, Element::F64)?;
        identity.view_mut::<f64>().diag_mut().fill(1.0);
        self.solve(context, &identity.relabelled(Element::Mask).transposed().into(), Form::Plain)
    }
}

fn magnitude_dot(values: &[f64], scale: f64, weights: &[f64]) -> f64 {
    let ((blocks, rest), (block_weights, rest_weights)) = (values.as_chunks::<8>(), weights.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    let mut add = |values: &[f64], weights: &[f64]| {
        lanes
            .iter_mut()
            .zip(values.iter().zip(weights))
            .for_each(|(sum, (value, weight))| *sum += (value * scale).abs() * weight);
    };
    blocks.iter().zip(block_weights).for_each(|(values, weights)| add(values, weights));
    add(rest, rest_weights);
    lanes.iter().sum()
}

fn substitute_sparse(csr: &Csr, triangle: Triangle, form: Form, mut side: ArrayViewMut1<f64>) {
    let (size, downwards) = (side.len(), (triangle == Triangle::Lower) == (form == Form::Plain));
    for row in (0..size).map(|step| if downwards { step } else { size - 1 - step }) {
        let (cols, values) = csr.row(row);
        let others = || cols.iter().zip(values).filter(|(col, _)| **col != row);
        let pivot = cols.binary_search(&row).map_or(0.0, |entry| values[entry]);
        if form == Form::Plain {
            side[row] = (side[row] - others().map(|(&col, value)| value * side[col]).sum::<f64>()) / pivot;
        } else {
            side[row] /= pivot;
            others().for_each(|(&col, value)| side[col] -= value * side[row]);
        }
    }
}

/// Hager's estimate of an inverse's largest sum of magnitudes along a row, with Higham's safeguard; nan after a zero pivot.
pub fn inverse_norm(size: usize, mut solved: impl FnMut(Array2<f64>, Form) -> Result<Array2<f64>>) -> Result<f64> {
    if size == 0 {
        return Ok(0.0);
    }
    let vector = |entry: &dyn Fn(usize) -> f64| Array2::from_shape_fn((size, 1), |(position, _)| entry(position));
    let length = |vector: &Array2<f64>| vector.iter().map(|entry| entry.abs()).sum::<f64>();
    let wavy = vector(&|position| (1.0 + position as f64 / size as f64) * if position % 2 == 0 { 1.0 } else { -1.0 });
    let first = solved(&wavy / length(&wavy), Form::Transposed)?;
    let slopes = solved(first.mapv(f64::signum), Form::Plain)?;
    let steepest = (0..size).max_by(|&a, &b| slopes[[a, 0]].abs().total_cmp(&slopes[[b, 0]].abs())).unwrap_or(0);
    let second = solved(vector(&|position| f64::from(position == steepest)), Form::Transposed)?;
    Ok(if length(&first) > length(&second) { length(&first) } else { length(&second) + 0.0 * length(&first) })
}
