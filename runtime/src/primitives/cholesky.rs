//! `cholesky`. The factor is dense, also for a sparse operand.

use marlin_compiler::layout::Method;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{BlockForm, Conduct, Derivative, Primitive};
use marlin_compiler::structure::Structure;

use super::Entry;
use crate::base::{Context, Result};
use crate::kernels::form::{Side, triangle};
use crate::kernels::structure::is_symmetric;
use crate::linalg::symmetry::symmetrize;
use crate::linalg::working::{cholesky_in_place, own_copy};
use crate::matrix::{Dense, Matrix};

pub static CHOLESKY: Entry = Entry::new(
    Primitive {
        name: "cholesky",
        shape: |operands| operands.square(0).map(|a| operands.dense(a.rows, a.cols)),
        flops: |a, _| cubic(a) / 3.0,
        on_blocks: BlockForm::Rounds(|_, _| Some(Method::Panels)),
        derivative: Derivative::Rules(&[0]),
        structure: |_| &[Structure::LOWER],
        conduct: &[Conduct::Unstoppable],
        ..Primitive::PLAIN
    },
    |mut call| Ok(cholesky(call.context, &call.only())?.into()),
)
.on_nodes(|nodes, call| nodes.lower_factor(call.blocks()));

fn cholesky(context: &Context, matrix: &Matrix) -> Result<Dense> {
    let mut dense = own_copy(matrix, 2.0)?;
    if !is_symmetric(dense.view::<f64>(), None) {
        symmetrize(&mut dense, matrix)?;
    }
    cholesky_in_place(context, dense.view_mut())?;
    triangle(dense.into(), Side::Lower, 0)?.into_dense()?.converted(matrix.element().numeric())
}
