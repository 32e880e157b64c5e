//! Determinants, kept as a mantissa and a power of two so that nothing overflows on the way.

use super::dense_factors::DenseFactors;
use super::plain_factors::PlainFactors;
use super::scaled_factors::prepared;
use super::scaling::{Scaling, largest_by_rows, reciprocal_power};
use super::sparse_factors;
use crate::base::{Context, Result};
use crate::matrix::Matrix;

#[derive(Clone, Copy, Debug)]
pub struct Determinant {
    mantissa: f64,
    exponent: f64,
}

impl Determinant {
    pub fn of(value: f64) -> Self {
        Determinant { mantissa: value, exponent: 0.0 }
    }

    /// The matrix was scaled, so that no pivot overflows or vanishes.
    pub fn of_pivots(pivots: Vec<f64>, orders: impl IntoIterator<Item = Vec<usize>>, scaling: &Scaling) -> Self {
        if pivots.contains(&0.0) {
            return Determinant::of(0.0);
        }
        let scales = scaling.rows.iter().chain(&scaling.cols);
        let (mantissa, exponent) =
            (orders.into_iter().map(sign).product(), -scales.map(|scale| scale.log2()).sum::<f64>());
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

    /// Times a power of another.
    pub fn joined(self, other: Determinant, power: usize) -> Self {
        (0..power).fold(self, |product, _| {
            Determinant { exponent: product.exponent + other.exponent, ..product }.times(other.mantissa)
        })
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
    if let Some(factors) = PlainFactors::of(context, &mut matrix.clone(), false)? {
        return Ok(factors.determinant());
    }
    let Some(matrix) = prepared(matrix)? else { return Ok(Determinant::of(0.0)) };
    let Ok(scaling) = Scaling::equilibrating(largest_by_rows(&matrix)?) else { return Ok(Determinant::of(f64::NAN)) };
    match &matrix {
        Matrix::Dense(dense) => Ok(DenseFactors::of(context, dense, &scaling)?.determinant(&scaling)),
        Matrix::Sparse(sparse) => sparse_factors::determinant(context, sparse, &scaling),
    }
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
