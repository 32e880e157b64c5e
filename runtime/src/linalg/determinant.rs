//! Determinants, kept as a mantissa and a power of two so that nothing overflows on the way.

use marlin_algebra::sparse::{Failure, pivots};

use super::elimination::lu_in_place;
use super::factors::{as_columns, prepared, sparse_fault};
use super::scaling::{largest, largest_by_rows, reciprocal_power};
use crate::matrix::Matrix;
use crate::memory::Array;
use crate::{Context, Result};

pub struct Determinant {
    mantissa: f64,
    exponent: f64,
}

impl Determinant {
    pub fn of(value: f64) -> Self {
        Determinant { mantissa: value, exponent: 0.0 }
    }

    /// The rows were multiplied by `scales`, powers of two, so that no pivot overflows or vanishes.
    pub fn of_pivots(pivots: Vec<f64>, orders: impl IntoIterator<Item = Vec<usize>>, scales: &[f64]) -> Self {
        if pivots.contains(&0.0) {
            return Determinant::of(0.0);
        }
        let (mantissa, exponent) =
            (orders.into_iter().map(sign).product(), -scales.iter().map(|scale| scale.log2()).sum::<f64>());
        pivots.into_iter().fold(Determinant { mantissa, exponent }, Determinant::times)
    }

    pub fn value(&self) -> f64 {
        let half = (self.exponent / 2.0).floor();
        if self.mantissa == 0.0 { 0.0 } else { self.mantissa * half.exp2() * (self.exponent - half).exp2() }
    }

    pub fn log_magnitude(&self) -> f64 {
        match self.value().abs() {
            ordinary if ordinary.is_normal() => ordinary.ln(),
            _ => self.mantissa.abs().ln() + self.exponent * std::f64::consts::LN_2,
        }
    }

    fn times(self, factor: f64) -> Self {
        let product = self.mantissa * (factor * reciprocal_power(factor.abs()));
        let scale = reciprocal_power(product.abs());
        Determinant {
            mantissa: product * scale,
            exponent: self.exponent - reciprocal_power(factor.abs()).log2() - scale.log2(),
        }
    }
}

pub fn determinant(context: &Context, matrix: &Matrix) -> Result<Determinant> {
    let Some(matrix) = prepared(matrix)? else { return Ok(Determinant::of(0.0)) };
    let (scales, largest_in_cols) = largest_by_rows(&matrix)?;
    let (pivots, orders) = match matrix {
        _ if !largest(&largest_in_cols).is_finite() => return Ok(Determinant::of(f64::NAN)),
        Matrix::Dense(mut dense) => {
            dense.make_own()?;
            dense.view_mut::<f64>().rows_mut().into_iter().zip(&scales).for_each(|(mut row, &scale)| row *= scale);
            let order = lu_in_place(context, dense.view_mut().reversed_axes())?;
            (dense.view::<f64>().diag().to_vec(), [order, Vec::new()])
        }
        Matrix::Sparse(sparse) => {
            let csr = sparse.by_rows()?;
            let values = Array::collect(csr.nnz(), csr.entries().map(|(row, _, value)| value * scales[row]))?;
            match pivots(as_columns(csr, &values)) {
                Err(Failure::Singular) => return Ok(Determinant::of(0.0)),
                found => found.map_err(sparse_fault)?,
            }
        }
    };
    Ok(Determinant::of_pivots(pivots, orders, &scales))
}

/// The sign of a permutation.
fn sign(mut order: Vec<usize>) -> f64 {
    let mut sign = 1.0;
    for position in 0..order.len() {
        while order[position] != position {
            let home = order[position];
            order.swap(position, home);
            sign = -sign;
        }
    }
    sign
}
