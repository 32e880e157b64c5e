//! `expm`: the matrix exponential, by a Padé approximant of the matrix over a power of two, which is then squared.
//!
//! The degree and the power follow Al-Mohy and Higham, "A new scaling and squaring algorithm for the matrix exponential", 2009.

use marlin_compiler::facts::Element;
use marlin_compiler::ops::{Derivative, Primitive};

use super::{Call, Entry};
use crate::base::{Context, Result, parallel};
use crate::kernels::product::product;
use crate::linalg::scaling::largest;
use crate::linalg::{Form, factor};
use crate::matrix::{Dense, Matrix};
use crate::simd::vectorized;
use crate::value::Value;

pub static EXPM: Entry = Entry::new(
    Primitive {
        name: "expm",
        shape: |operands| operands.square(0).map(|a| operands.dense(a.rows, a.cols)),
        flops: |a, _| 20.0 * a.cells() * a.rows as f64,
        derivative: Derivative::Rules(&[0]),
        ..Primitive::PLAIN
    },
    run,
);

/// Each degree, and the size of matrix up to which it is exact in f64.
const DEGREES: [(usize, f64); 4] = [(3, 0.0149), (5, 0.2539), (7, 0.9504), (13, 4.25)];
/// A matrix with larger entries is scaled down first, so that its tenth power is in range.
const LARGEST_ENTRY: f64 = 1e20;

fn run(mut call: Call) -> Result<Value> {
    let matrix = call.only();
    let mut a = matrix.to_f64()?;
    if !a.as_slice::<f64>().iter().all(|entry| entry.is_finite()) {
        a = weighted_sum(&[(f64::NAN, &a)], 0.0)?;
    } else if !is_upper(&a) && is_upper(&a.clone().transposed()) {
        a = exponential(call.context, &a.transposed().row_major()?)?.transposed();
    } else if a.cells() > 0 {
        a = exponential(call.context, &a)?;
    }
    Ok(a.converted(matrix.element().numeric())?.into())
}

fn is_upper(matrix: &Dense) -> bool {
    (0..matrix.rows()).all(|row| (0..row).all(|col| matrix.get(row, col) == 0.0))
}

fn exponential(context: &Context, original: &Dense) -> Result<Dense> {
    let times = |a: &Dense, b: &Dense| context.check_cancelled().and_then(|()| product(context, a, b, 1.0));
    let halvings_to = |size: f64, limit: f64| (size / limit).log2().ceil().max(0.0);
    let early = halvings_to(largest(original.as_slice()), LARGEST_ENTRY);
    let a = weighted_sum(&[((-early).exp2(), original)], 0.0)?;
    let second = times(&a, &a)?;
    let fourth = times(&second, &second)?;
    let sixth = times(&fourth, &second)?;

    // The roots of the norms of high powers are far below the norm itself if the matrix is far from normal.
    let root = |factors: &[&Dense], power: f64| (log_norm(factors) / power).exp2();
    let [of_4, of_6, of_8] = [root(&[&fourth], 4.0), root(&[&sixth], 6.0), root(&[&fourth, &fourth], 8.0)];
    let size = |degree: usize| if degree < 7 { of_4.max(of_6) } else { of_6.max(of_8) };
    let fits = |&(degree, limit): &(usize, f64)| size(degree) <= limit && halvings_for_rounding(&a, degree) == 0.0;
    let (degree, late) =
        DEGREES[..3].iter().copied().find(fits).map(|(degree, _)| (degree, 0.0)).unwrap_or_else(|| {
            let (degree, limit) = DEGREES[3];
            let size = size(degree).min(of_8.max(root(&[&fourth, &sixth], 10.0)));
            (degree, halvings_to(size, limit).max(halvings_for_rounding(&a, degree)))
        });

    // The scaling is folded into the coefficients.
    let (weights, scale) = (coefficients(degree), (-late).exp2());
    let evens = |weights: [f64; 4]| {
        let terms = [(weights[1], &second), (weights[2], &fourth), (weights[3], &sixth)];
        let scaled = [0, 1, 2].map(|term| (terms[term].0 * scale.powi(2 * term as i32 + 2), terms[term].1));
        weighted_sum(&scaled, weights[0])
    };
    let half = |first: usize| {
        let low = evens([0, 2, 4, 6].map(|power| weights[first + power]))?;
        if degree < 13 {
            return Ok(low);
        }
        let high = times(&sixth, &evens([0.0, weights[first + 8], weights[first + 10], weights[first + 12]])?)?;
        weighted_sum(&[(1.0, &low), (scale.powi(6), &high)], 0.0)
    };
    let (even, odd) = (half(0)?, times(&a, &half(1)?)?);
    let [above, below] = [scale, -scale].map(|sign| weighted_sum(&[(1.0, &even), (sign, &odd)], 0.0).map(Matrix::from));
    let mut result = factor(context, below?)?.solve(context, above?, Form::Plain)?;

    let is_triangular = is_upper(original);
    for remaining in (0..=(early + late) as i32).rev() {
        if is_triangular {
            set_exact_band(&mut result, original, f64::from(-remaining).exp2());
        }
        if remaining > 0 {
            result = times(&result, &result)?;
        }
    }
    Ok(result)
}

/// Of the approximant's numerator, by power. The denominator's differ in the sign of the odd ones.
fn coefficients(degree: usize) -> [f64; 14] {
    let mut weights = [0.0; 14];
    weights[0] = 1.0;
    for power in 1..=degree {
        weights[power] = weights[power - 1] * (degree + 1 - power) as f64 / ((2 * degree + 1 - power) * power) as f64;
    }
    weights
}

/// How often the matrix must be halved, so that cancellation in its powers does not spoil the approximant.
fn halvings_for_rounding(a: &Dense, degree: usize) -> f64 {
    let log_factorial = |count: usize| (1..=count).map(|factor| (factor as f64).log2()).sum::<f64>();
    let leading = 2.0 * log_factorial(degree) - log_factorial(2 * degree) - log_factorial(2 * degree + 1);
    let error = leading + log_norm(&vec![a; 2 * degree + 1]) - log_norm(&[a]);
    ((error + f64::from(f64::MANTISSA_DIGITS)) / (2 * degree) as f64).ceil().max(0.0)
}

/// The logarithm, to base 2, of the 1-norm of the product of these matrices' magnitudes.
fn log_norm(factors: &[&Dense]) -> f64 {
    let size = factors[0].rows();
    let (mut sums, mut next, mut logarithm) = (vec![1.0; size], vec![0.0; size], 0.0);
    for factor in factors {
        next.fill(0.0);
        vectorized!({
            for (row, weight) in factor.as_slice::<f64>().chunks_exact(size).zip(&sums) {
                next.iter_mut().zip(row).for_each(|(sum, entry)| *sum += weight * entry.abs());
            }
        });
        let most = largest(&next);
        logarithm += most.log2();
        sums.iter_mut().zip(&next).for_each(|(sum, next)| *sum = next / most.max(f64::MIN_POSITIVE));
    }
    logarithm
}

/// Of row-major matrices, plus a multiple of the identity.
fn weighted_sum(terms: &[(f64, &Dense)], on_diagonal: f64) -> Result<Dense> {
    let mut sum = Dense::scratch(terms[0].1.rows(), terms[0].1.cols(), Element::F64)?;
    parallel::for_each_piece(sum.as_mut_slice::<f64>(), parallel::rows_per_task(1), |first, piece| {
        piece.fill(0.0);
        for (weight, term) in terms {
            piece.iter_mut().zip(&term.as_slice::<f64>()[first..]).for_each(|(sum, entry)| *sum += weight * entry);
        }
    });
    sum.view_mut::<f64>().diag_mut().mapv_inplace(|entry| entry + on_diagonal);
    Ok(sum)
}

/// The diagonal of an upper triangle's exponential, and the one above it, have formulas that squaring cannot blur.
fn set_exact_band(result: &mut Dense, upper: &Dense, scale: f64) {
    for row in 0..upper.rows() {
        let own = upper.get(row, row) * scale;
        result.set(row, row, own.exp());
        if row > 0 {
            let (before, between) = (upper.get(row - 1, row - 1) * scale, upper.get(row - 1, row) * scale);
            let gap = -(own - before).abs();
            let slope = own.max(before).exp() * if gap == 0.0 { 1.0 } else { gap.exp_m1() / gap };
            result.set(row - 1, row, if between == 0.0 { 0.0 } else { between * slope });
        }
    }
}
