//! The thin `qr`.

use marlin_algebra::dense as algebra;
use marlin_compiler::facts::Facts;
use marlin_compiler::layout::Method;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Primitive};
use marlin_compiler::structure::Structure;
use ndarray::{Array1, Array2};

use super::{Entry, LIBRARY_CALL, Tree};
use crate::base::{Context, Result};
use crate::linalg::gram;
use crate::linalg::scaling::{reciprocal_power, update_columns};
use crate::linalg::working::{own_copy, result};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;

pub static QR: Entry = Entry::new(
    Primitive {
        name: "qr",
        result: Kind::Tuple(&[Kind::Matrix; 2]),
        shape: |operands| {
            let a = operands.matrix(0);
            Ok(Facts::Tuple(vec![operands.dense(a.rows, a.shorter_side()), operands.dense(a.shorter_side(), a.cols)]))
        },
        flops: |a, _| 4.0 * cubic(a),
        on_blocks: BlockForm::Rounds(|a, _| (a.rows >= 2 * a.cols).then_some(Method::Tree)),
        conduct: LIBRARY_CALL,
        derivative: Derivative::Rules(&[0]),
        structure: |_| &[Structure::ORTHONORMAL, Structure::UPPER],
        ..Primitive::PLAIN
    },
    |mut call| qr(call.context, &call.only()).map(Value::tuple),
)
.on_nodes(|nodes, call| nodes.by_tree(Tree::Factors(&QR), call.blocks(), &[]));

fn qr(context: &Context, matrix: &Matrix) -> Result<[Dense; 2]> {
    if !matrix.is_sparse()
        && gram::suits(matrix.rows(), matrix.cols())
        && let Some((q, r)) = gram::qr(context, matrix.to_f64()?.view())?
    {
        return Ok([q.converted(matrix.element().numeric())?, result(r.view(), matrix.element())?]);
    }
    let mut dense = own_copy(matrix, 5.0)?;
    let scales = normalize_columns(&mut dense);
    let (q, r) = match dense.cells() {
        0 => (Array2::zeros((dense.rows(), 0)), Array2::zeros((0, dense.cols()))),
        _ => algebra::qr(dense.view()),
    };
    Ok([result(q.view(), matrix.element())?, result((r / scales).view(), matrix.element())?])
}

/// Brings each column's largest entry near 1, and gives the factors that did.
fn normalize_columns(dense: &mut Dense) -> Array1<f64> {
    let (mut most, width) = (vec![0.0; dense.cols()], dense.cols().max(1));
    for row in dense.as_slice::<f64>().chunks(width) {
        update_columns(&mut most, None, row, |most, entry| if entry.abs() > most { entry.abs() } else { most });
    }
    let scales: Vec<f64> = most.into_iter().map(reciprocal_power).collect();
    for row in dense.as_mut_slice::<f64>().chunks_mut(width) {
        row.iter_mut().zip(&scales).for_each(|(entry, scale)| *entry *= scale);
    }
    scales.into()
}
