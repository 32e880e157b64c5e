//! `eigh`: the values and vectors of a symmetric matrix, all or only the greatest or least.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::Facts;
use marlin_compiler::fault;
use marlin_compiler::layout::Method;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Operands, Primitive};
use marlin_compiler::structure::Structure;
use marlin_compiler::units::counted;
use ndarray::Axis;

use super::{Call, Entry, LIBRARY_CALL};
use crate::base::Result;
use crate::linalg::extreme_eigen::{self, Pairs, outermost};
use crate::linalg::lanczos;
use crate::linalg::symmetry::symmetrize;
use crate::linalg::working::{normalize, not_converging, own_copy, result};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;

const PAIRS: Primitive = Primitive {
    result: Kind::Tuple(&[Kind::Matrix; 2]),
    flops: |a, _| 12.0 * cubic(a),
    derivative: Derivative::Rules(&[0]),
    conduct: LIBRARY_CALL,
    ..Primitive::PLAIN
};

pub static EIGH: Entry = Entry::new(
    Primitive {
        name: "eigh",
        shape: |operands| operands.square(0).map(|a| pairs(operands, a.rows, a.rows)),
        structure: |_| &[Structure::NONE, Structure::ORTHONORMAL],
        alone: Some((0, &EIGENVALUES.primitive)),
        ..PAIRS
    },
    |mut call| {
        let matrix = call.only();
        outermost(all_pairs(&matrix)?, matrix.rows(), true, matrix.element()).map(Value::tuple)
    },
);

pub static EIGENVALUES: Entry = Entry::new(
    Primitive {
        name: "eigenvalues",
        shape: |operands| operands.square(0).map(|a| operands.dense(a.rows, Some(1))),
        flops: |a, _| 4.0 * cubic(a),
        conduct: LIBRARY_CALL,
        ..Primitive::PLAIN
    },
    |mut call| {
        let matrix = call.only();
        let (mut dense, scale) = symmetric_copy(&matrix)?;
        let values = algebra::symmetric_values(dense.view_mut().reversed_axes()).ok_or_else(not_converging)? / scale;
        Ok(result(values.insert_axis(Axis(1)).view(), matrix.element())?.into())
    },
);

/// `(A, k, largest)`
pub static EXTREME_EIGEN: Entry = Entry::new(
    Primitive {
        name: "extreme_eigen",
        operands: &[Kind::Matrix, Kind::Int, Kind::Bool],
        shape: |operands| match (operands.square(0)?.rows, operands.size(1)?) {
            (Some(rows), Some(count)) if count > rows => {
                Err(fault!("a {rows}×{rows} matrix has {}, not {count}", counted(rows, "eigenvalue")))
            }
            (rows, count) => Ok(pairs(operands, rows, count)),
        },
        flops: |a, _| 1000.0 * a.stored(),
        on_blocks: BlockForm::Rounds(|a, count| lanczos::pays(a, count?).then_some(Method::Iteration)),
        ..PAIRS
    },
    extreme,
)
.on_nodes(|nodes, call| nodes.extreme_eigen(call.blocks(), call.args[1].size(), call.args[2].holds()));

fn pairs(operands: &Operands, rows: Option<usize>, count: Option<usize>) -> Facts {
    Facts::Tuple(vec![operands.dense(count, Some(1)), operands.dense(rows, count)])
}

/// With the factor that has brought its entries near 1.
fn symmetric_copy(matrix: &Matrix) -> Result<(Dense, f64)> {
    let mut dense = own_copy(matrix, 6.0)?;
    symmetrize(&mut dense, matrix)?;
    let scale = normalize(&mut dense);
    Ok((dense, scale))
}

fn all_pairs(matrix: &Matrix) -> Result<Pairs> {
    let (dense, scale) = symmetric_copy(matrix)?;
    let (values, vectors) = match dense.rows() {
        0 => Default::default(),
        _ => algebra::symmetric_eigen(dense.view().reversed_axes()).ok_or_else(not_converging)?,
    };
    Ok((values / scale, vectors))
}

fn extreme(mut call: Call) -> Result<Value> {
    let (matrix, count, largest): (Matrix, usize, bool) = call.take();
    let found = match count {
        0 => (Default::default(), ndarray::Array2::zeros((matrix.rows(), 0))),
        _ if lanczos::pays(&matrix.shape(), count) => extreme_eigen::pairs(call.context, &matrix, count, largest)?,
        _ => all_pairs(&matrix)?,
    };
    outermost(found, count, largest, matrix.element()).map(Value::tuple)
}
