//! `lu`. The factors are dense, also for a sparse operand.

use marlin_compiler::facts::Facts;
use marlin_compiler::layout::Method;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{BlockForm, Conduct, Kind, Operands, Primitive};
use marlin_compiler::structure::Structure;

use super::Entry;
use crate::base::{Context, Result};
use crate::kernels::form::{Side, triangle};
use crate::linalg::elimination::{lu_in_place, lu_past_zero_pivots};
use crate::linalg::working::working_copy;
use crate::matrix::{Dense, Matrix};
use crate::value::Value;

pub static LU: Entry = Entry::new(
    Primitive {
        name: "lu",
        result: Kind::Tuple(&[Kind::Matrix; 3]),
        shape,
        flops: |a, _| cubic(a) * 2.0 / 3.0,
        on_blocks: BlockForm::Rounds(|a, _| (a.rows == a.cols).then_some(Method::Panels)),
        conduct: &[Conduct::Unstoppable],
        structure: |_| &[Structure::LOWER, Structure::UPPER],
        ..Primitive::PLAIN
    },
    |mut call| lu(call.context, &call.only()).map(Value::tuple),
)
.on_nodes(|nodes, call| nodes.pivoted_factors(call.blocks()));

fn shape(operands: &mut Operands) -> Result<Facts> {
    let a = operands.matrix(0);
    let factors = [(a.rows, a.shorter_side()), (a.shorter_side(), a.cols), (a.rows, a.rows)];
    Ok(Facts::Tuple(factors.map(|(rows, cols)| operands.dense(rows, cols)).into()))
}

fn lu(context: &Context, matrix: &Matrix) -> Result<[Dense; 3]> {
    let (original, (rows, cols)) = (working_copy(matrix, 4.0)?, matrix.size());
    let by_columns = || original.clone().transposed().copied().map(Dense::transposed);
    let (mut factors, least) = (by_columns()?, rows.min(cols));
    let mut order = lu_in_place(context, factors.view_mut())?;
    if factors.view::<f64>().diag().iter().any(|pivot| !pivot.is_normal()) {
        factors = by_columns()?;
        order = lu_past_zero_pivots(factors.view_mut());
    }
    let mut lower = triangle(factors.clone().window(0..rows, 0..least).into(), Side::Lower, -1)?.into_dense()?;
    lower.view_mut::<f64>().diag_mut().fill(1.0);
    let upper = triangle(factors.window(0..least, 0..cols).into(), Side::Upper, 0)?.into_dense()?;
    let mut permutation = Dense::zeros(rows, rows, matrix.element().numeric())?;
    order.iter().enumerate().for_each(|(row, &from)| permutation.set(row, from, 1.0));
    Ok([lower.converted(permutation.element())?, upper.converted(permutation.element())?, permutation])
}
