//! `lstsq`: least squares.

use marlin_compiler::layout::Method;
use marlin_compiler::ops::cost::cubic;
use marlin_compiler::ops::{BlockForm, Derivative, Kind, Primitive};

use super::{Entry, LIBRARY_CALL, Tree};
use crate::linalg::least_squares;
use crate::matrix::Matrix;

/// The third operand is a row with the norm of each column's rounding, where a model knows more of it than its size tells.
pub static LSTSQ: Entry = Entry::new(
    Primitive {
        name: "lstsq",
        operands: &[Kind::Matrix, Kind::Matrix, Kind::Optional(&Kind::Matrix)],
        shape: |operands| operands.solution(),
        flops: |a, _| 4.0 * cubic(a),
        on_blocks: BlockForm::Rounds(|a, _| (a.rows >= 2 * a.cols && !a.sparse).then_some(Method::Tree)),
        derivative: Derivative::Rules(&[0, 1]),
        conduct: LIBRARY_CALL,
        ..Primitive::PLAIN
    },
    |mut call| {
        let (matrix, sides, rounding): (Matrix, Matrix, Option<Matrix>) = call.take();
        Ok(least_squares(call.context, &matrix, &sides, rounding.as_ref(), matrix.shape())?.into())
    },
)
.on_nodes(|nodes, call| nodes.by_tree(Tree::LeastSquares, call.blocks(), &call.args[1..]));
