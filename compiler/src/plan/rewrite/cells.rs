//! Cheaper forms of element-wise operators.

use super::Rewriter;
use crate::base::facts::Element;
use crate::ops::{Cell, Op};
use crate::plan::dag::{Node, NodeId};

pub fn small_power(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    (node.op == Op::Cell(Cell::Power)).then_some(())?;
    let base = node.args[0];
    let exponent = rewriter.dag.float(node.args[1]).filter(|exponent| [1.0, 2.0, 3.0, 4.0].contains(exponent))?;
    if exponent == 1.0 {
        return Some(base);
    }
    let square = rewriter.cell(Cell::Multiply, &[base, base])?;
    match exponent {
        2.0 => Some(square),
        3.0 => rewriter.cell(Cell::Multiply, &[square, base]),
        _ => rewriter.cell(Cell::Multiply, &[square, square]),
    }
}

/// The operation itself stays: `X .* zeros(r, c)` must still pass a nan on.
pub fn fill_as_scalar(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let Op::Cell(cell) = node.op else { return None };
    // Next to a scalar, f32 would be compared in its own precision.
    let is_single = |&arg: &NodeId| rewriter.dag[arg].shape.is_some_and(|shape| shape.element == Element::F32);
    if cell == Cell::Where || node.args.iter().any(is_single) {
        return None;
    }
    let position = node.args.iter().position(|&arg| rewriter.dag[arg].op == Op::Fill)?;
    let mut args = node.args.clone();
    args[position] = rewriter.dag[args[position]].args[2];
    rewriter.cell(cell, &args)
}

/// A zero needs no help against an ordinary number, and other rules know the plain operators.
pub fn plain_scaling(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (cell, scalars) = match node.op {
        Op::Cell(Cell::ZeroWinsMultiply) => (Cell::Multiply, &node.args[..]),
        Op::Cell(Cell::ZeroWinsDivide) => (Cell::Divide, &node.args[1..]),
        _ => return None,
    };
    scalars.iter().any(|&scalar| rewriter.dag[scalar].moderate).then_some(())?;
    rewriter.cell(cell, &node.args)
}
