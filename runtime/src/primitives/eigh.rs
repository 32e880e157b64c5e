//! `eigh`: the values and vectors of a symmetric matrix.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::Facts;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{Kind, Operands, Primitive};
use marlin_compiler::structure::Structure;
use ndarray::Axis;

use super::{Call, Entry, LIBRARY_CALL};
use crate::base::Result;
use crate::linalg::symmetry::symmetrize;
use crate::linalg::working::{normalize, not_converging, own_copy, result};
use crate::value::Value;

pub static EIGH: Entry = Entry::new(
    Primitive {
        name: "eigh",
        result: Kind::Tuple(&[Kind::Matrix; 2]),
        shape,
        flops: |a, _| 12.0 * cubic(a),
        conduct: LIBRARY_CALL,
        structure: |_| &[Structure::NONE, Structure::ORTHONORMAL],
        ..Primitive::PLAIN
    },
    run,
);

fn shape(operands: &mut Operands) -> Result<Facts> {
    let a = operands.square(0)?;
    Ok(Facts::Tuple(vec![operands.dense(a.rows, Some(1)), operands.dense(a.rows, a.cols)]))
}

fn run(mut call: Call) -> Result<Value> {
    let matrix = call.only();
    let mut dense = own_copy(&matrix, 6.0)?;
    symmetrize(&mut dense, &matrix)?;
    let scale = normalize(&mut dense);
    let (values, vectors) = match dense.rows() {
        0 => Default::default(),
        _ => algebra::symmetric_eigen(dense.view().reversed_axes()).ok_or_else(not_converging)?,
    };
    let values = (values / scale).insert_axis(Axis(1));
    Ok(Value::tuple([result(values.view(), matrix.element())?, result(vectors.view(), matrix.element())?]))
}
