//! The first and second derivatives of the determinant, also of singular and badly scaled matrices.
//!
//! Elimination with complete pivoting gives `X * B * Y = diag(d)` for the scaled matrix B, and the cofactors of a diagonal
//! matrix are products of its elements. Nothing is divided by a pivot but numbers that are no larger.

use marlin_algebra::{Backend, ProductCall, Region, Store};
use marlin_compiler::facts::{Element, MatrixFacts};
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{Conduct, Derivative, Kind, Primitive};
use ndarray::{ArrayViewMut2, Axis, s};

use super::Entry;
use crate::base::Result;
use crate::kernels::product::multiply;
use crate::matrix::{Dense, Matrix};

const OF_A_SQUARE: Primitive = Primitive {
    shape: |operands| operands.square(0).map(|a| MatrixFacts::doubles(a.rows, a.cols).into()),
    flops: |a, _| 6.0 * cubic(a),
    conduct: &[Conduct::Unstoppable],
    ..Primitive::PLAIN
};

pub static COFACTORS: Entry =
    Entry::new(Primitive { name: "cofactors", derivative: Derivative::Rules(&[0]), ..OF_A_SQUARE }, |mut call| {
        Ok(cofactors(&call.only())?.into())
    });

pub static CHANGE_OF_COFACTORS: Entry = Entry::new(
    Primitive {
        name: "change_of_cofactors",
        operands: &[Kind::Matrix; 2],
        derivative: Derivative::Refused(&[0, 1]),
        ..OF_A_SQUARE
    },
    |mut call| {
        let (matrix, direction) = call.take();
        Ok(change_of_cofactors(&matrix, &direction)?.into())
    },
);

fn cofactors(matrix: &Matrix) -> Result<Dense> {
    let Some(form) = Diagonalized::of(matrix)? else { return undefined(matrix) };
    let inner = square(form.size(), |i, j| if i == j { form.ratio(0, i) } else { 0.0 })?;
    form.turned_back(&inner, 1)
}

/// How fast the cofactors change when the matrix moves in a direction.
fn change_of_cofactors(matrix: &Matrix, direction: &Matrix) -> Result<Dense> {
    let Some(form) = Diagonalized::of(matrix)? else { return undefined(matrix) };
    let (size, direction) = (form.size(), direction.to_f64()?);
    let scaled = square(size, |i, j| libm::scalbn(direction.get(i, j), -form.exponent(i, j)))?;
    let change = times(&times(&form.left, &scaled)?, &form.right.clone().transposed())?;
    let without = |i: usize, j: usize| {
        let (smaller, larger) = if form.rank[i] < form.rank[j] { (i, j) } else { (j, i) };
        form.ratio(0, smaller) * form.ratio(1, larger)
    };
    let on_diagonal = |i: usize| (0..size).filter(|&j| j != i).map(|j| without(i, j) * change.get(j, j)).sum();
    let inner = square(size, |i, j| if i == j { on_diagonal(i) } else { -without(i, j) * change.get(j, i) })?;
    form.turned_back(&inner, 2)
}

fn undefined(matrix: &Matrix) -> Result<Dense> {
    square(matrix.rows(), |_, _| f64::NAN)
}

fn square(size: usize, element: impl Fn(usize, usize) -> f64) -> Result<Dense> {
    let mut matrix = Dense::scratch(size, size, Element::F64)?;
    matrix.view_mut().indexed_iter_mut().for_each(|((i, j), slot)| *slot = element(i, j));
    Ok(matrix)
}

fn times(a: &Dense, b: &Dense) -> Result<Dense> {
    let mut product = Dense::scratch(a.rows(), b.cols(), Element::F64)?;
    let call = ProductCall {
        backend: Backend::default(),
        threads: 1,
        store: Store::Replace,
        region: Region::All,
        factor: 1.0,
    };
    multiply::<f64>(call, a.view(), b.view(), product.view_mut());
    Ok(product)
}

struct Diagonalized {
    /// The powers of two that the rows and the columns have been divided by.
    exponents: [Vec<i32>; 2],
    /// X, and the transpose of Y.
    left: Dense,
    right: Dense,
    /// The product of their determinants.
    sign: f64,
    pivots: Vec<f64>,
    /// The pivots' positions by rising magnitude, and each pivot's place in that order.
    ascending: Vec<usize>,
    rank: Vec<usize>,
}

impl Diagonalized {
    /// `None` if the matrix holds an inf or nan.
    fn of(matrix: &Matrix) -> Result<Option<Diagonalized>> {
        let (matrix, size) = (matrix.to_f64()?, matrix.rows());
        if !matrix.as_slice::<f64>().iter().all(|element| element.is_finite()) {
            return Ok(None);
        }
        let exponent = |i: usize, j: usize| Some(matrix.get(i, j)).filter(|&element| element != 0.0).map(libm::ilogb);
        let of_rows: Vec<i32> =
            (0..size).map(|i| (0..size).filter_map(|j| exponent(i, j)).max().unwrap_or(0)).collect();
        let of_column = |j: usize| (0..size).filter_map(|i| Some(exponent(i, j)? - of_rows[i])).max().unwrap_or(0);
        let of_columns: Vec<i32> = (0..size).map(of_column).collect();
        let mut scaled = square(size, |i, j| libm::scalbn(matrix.get(i, j), -of_rows[i] - of_columns[j]))?;
        let identity = || square(size, |i, j| f64::from(i == j));
        let (mut left, mut right) = (identity()?, identity()?);
        let sign = eliminate(scaled.view_mut(), left.view_mut(), right.view_mut());
        let pivots: Vec<f64> = (0..size).map(|k| scaled.get(k, k)).collect();
        let (mut ascending, mut rank): (Vec<usize>, _) = ((0..size).collect(), vec![0; size]);
        ascending.sort_by(|&a, &b| pivots[a].abs().total_cmp(&pivots[b].abs()));
        ascending.iter().enumerate().for_each(|(place, &pivot)| rank[pivot] = place);
        Ok(Some(Diagonalized { exponents: [of_rows, of_columns], left, right, sign, pivots, ascending, rank }))
    }

    fn size(&self) -> usize {
        self.pivots.len()
    }

    fn exponent(&self, row: usize, col: usize) -> i32 {
        self.exponents[0][row] + self.exponents[1][col]
    }

    /// What a product of pivots gains by having the one at this place of the order instead of `pivot`, which is no smaller.
    fn ratio(&self, place: usize, pivot: usize) -> f64 {
        let (smaller, larger) = (self.pivots[self.ascending[place]], self.pivots[pivot]);
        if smaller == larger { 1.0 } else { smaller / larger }
    }

    /// `inner` is in units of the product of all but the `omitted` smallest pivots.
    fn turned_back(&self, inner: &Dense, omitted: usize) -> Result<Dense> {
        let (mut unit, mut exponent) = (self.sign, self.exponents.iter().flatten().sum::<i32>());
        for &pivot in self.ascending.iter().skip(omitted) {
            let (fraction, more) = libm::frexp(unit * self.pivots[pivot]);
            (unit, exponent) = (fraction, exponent + more);
        }
        let scaled = times(&times(&self.left.clone().transposed(), inner)?, &self.right)?;
        square(self.size(), |i, j| libm::scalbn(unit * scaled.get(i, j), exponent - self.exponent(i, j)) + 0.0)
    }
}

/// Leaves the pivots on the diagonal. Does to the rows of `left` what it does to the matrix's rows, and to those of `right`
/// what it does to its columns. Gives the sign of all exchanges.
fn eliminate(mut matrix: ArrayViewMut2<f64>, mut left: ArrayViewMut2<f64>, mut right: ArrayViewMut2<f64>) -> f64 {
    let (size, mut sign) = (matrix.nrows(), 1.0);
    for k in 0..size {
        let (mut largest, mut place) = (0.0, (k, k));
        for ((i, j), element) in matrix.slice(s![k.., k..]).indexed_iter() {
            if element.abs() > largest {
                (largest, place) = (element.abs(), (k + i, k + j));
            }
        }
        if largest == 0.0 {
            break;
        }
        for along in 0..size {
            matrix.swap((k, along), (place.0, along));
            left.swap((k, along), (place.0, along));
            right.swap((k, along), (place.1, along));
        }
        (0..size).for_each(|along| matrix.swap((along, k), (along, place.1)));
        sign *= if (place.0 == k) == (place.1 == k) { 1.0 } else { -1.0 };
        let [below, beside] = [matrix.column(k), matrix.row(k)].map(|line| &line.slice(s![k + 1..]) / matrix[(k, k)]);
        for (target, weights) in
            [(matrix.slice_mut(s![.., k..]), &below), (left.view_mut(), &below), (right.view_mut(), &beside)]
        {
            let (done, mut rest) = target.split_at(Axis(0), k + 1);
            rest.rows_mut()
                .into_iter()
                .zip(weights)
                .for_each(|(mut row, weight)| row.scaled_add(-weight, &done.row(k)));
        }
    }
    sign
}
