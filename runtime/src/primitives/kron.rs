//! `kron`: the Kronecker product.

use marlin_compiler::facts::{Facts, MatrixFacts};
use marlin_compiler::ops::{Derivative, Kind, Operands, Primitive, all_hold};

use super::{Call, Entry};
use crate::base::Result;
use crate::matrix::{CsrBuilder, Dense, Matrix, Real, Sparse, with_real};
use crate::value::Value;

pub static KRON: Entry = Entry::new(
    Primitive {
        name: "kron",
        operands: &[Kind::Matrix; 2],
        shape,
        flops: |_, made| made,
        derivative: Derivative::Rules(&[0, 1]),
        ..Primitive::PLAIN
    },
    run,
);

fn shape(operands: &mut Operands) -> Result<Facts> {
    let (a, b) = (operands.matrix(0), operands.matrix(1));
    let times = |a: Option<usize>, b: Option<usize>| Some(a?.saturating_mul(b?));
    let facts = MatrixFacts::dense(times(a.rows, b.rows), times(a.cols, b.cols), operands.element());
    Ok(facts.stored_as(all_hold([a.sparse, b.sparse].into_iter()), a.density * b.density).into())
}

fn run(mut call: Call) -> Result<Value> {
    let (a, b): (Matrix, Matrix) = call.take();
    let (rows, cols, element) = (a.rows() * b.rows(), a.cols() * b.cols(), a.element().max(b.element()).numeric());
    if let (Matrix::Sparse(a), Matrix::Sparse(b)) = (&a, &b) {
        let (mut builder, (height, width)) = (CsrBuilder::new(rows, cols, a.nnz().saturating_mul(b.nnz()))?, b.size());
        for (i, outer_cols, outer_values) in a.by_rows()?.stored_rows().filter(|row| !row.1.is_empty()) {
            for (k, inner_cols, inner_values) in b.by_rows()?.stored_rows() {
                for (j, outer) in outer_cols.iter().zip(outer_values.iter()) {
                    let mut inner = inner_cols.iter().zip(inner_values.iter());
                    inner.try_for_each(|(l, inner)| builder.push(i * height + k, j * width + l, outer * inner))?;
                }
            }
        }
        return Ok(Sparse::rounded(builder.finish()?, element)?.into());
    }
    let mut result = Dense::scratch(rows, cols, element)?;
    let (outer, inner) = (a.to_f64()?, b.to_f64()?);
    let times = |x: f64, y: f64| if a.is_sparse() && x == 0.0 || b.is_sparse() && y == 0.0 { 0.0 } else { x * y };
    with_real!(result.precision(), T => {
        for (position, piece) in result.as_mut_slice::<T>().chunks_exact_mut(b.cols().max(1)).enumerate() {
            let (row, j) = (position / a.cols(), position % a.cols());
            let (factor, source) = (outer.get(row / b.rows(), j), &inner.as_slice::<f64>()[row % b.rows() * b.cols()..]);
            piece.iter_mut().zip(source).for_each(|(slot, &value)| *slot = T::of(times(factor, value)));
        }
    });
    Ok(result.into())
}
