//! Moves transposes outwards, where they cancel or fold into a product, so that passes run along stored rows.

use super::Rewriter;
use crate::ops::{Axis, Op, Reduction, Selection};
use crate::plan::dag::{Args, Node, NodeId};

pub fn double(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    (node.op == Op::Transpose).then_some(())?;
    rewriter.dag.operands_of(node.args[0], &Op::Transpose).map(|[inner]| inner)
}

pub fn out_of_reduction(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let Op::Reduce(reduction, axis) = node.op else { return None };
    let [inner] = rewriter.dag.operands_of(node.args[0], &Op::Transpose)?;
    if axis == Axis::All && matches!(reduction, Reduction::Argmin | Reduction::Argmax) {
        return None;
    }
    let reduced = rewriter.make(Op::Reduce(reduction, axis.transposed()), &[inner, node.args[1]]);
    Some(if axis == Axis::All { reduced } else { rewriter.dag.transposed(reduced) })
}

/// Only for a computed matrix, whose selection may then be pushed further. An index error on a stored one
/// must speak of rows and columns as the script sees them.
pub fn out_of_selection(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let [inner] = rewriter.dag.operands_of(*node.args.first()?, &Op::Transpose)?;
    matches!(rewriter.dag[inner].op, Op::Product | Op::Cell(_)).then_some(())?;
    match node.op {
        Op::Diagonal => Some(rewriter.make(Op::Diagonal, &[inner])),
        Op::Element => Some(rewriter.make(Op::Element, &[inner, node.args[2], node.args[1]])),
        Op::Select(Selection::Grid(rows, cols)) => {
            let (row_args, col_args) = node.args[1..].split_at(rows.operand_count());
            let selected =
                rewriter.make(Op::Select(Selection::Grid(cols, rows)), &[&[inner], col_args, row_args].concat());
            Some(rewriter.dag.transposed(selected))
        }
        _ => None,
    }
}

pub fn out_of_cells(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (Op::Cell(_) | Op::Convert(_), Some(result)) = (&node.op, node.shape) else { return None };
    let is_whole = |arg: &&NodeId| rewriter.dag[**arg].shape.is_some_and(|shape| shape.cells() == result.cells());
    let transposes = node.args.iter().filter(is_whole).filter(|&&arg| rewriter.dag[arg].op == Op::Transpose).count();
    // A row lies in memory just as its transpose does, so there one transposed operand is reason enough.
    let needed = if result.rows == 1 { 1 } else { node.args.iter().filter(is_whole).count() };
    if result.cols == 1 || transposes < needed {
        return None;
    }
    let flip = |&arg: &NodeId| if rewriter.dag[arg].shape.is_some() { rewriter.dag.transposed(arg) } else { arg };
    let args: Args = node.args.iter().map(flip).collect();
    let flipped = rewriter.make(node.op.clone(), &args);
    Some(rewriter.dag.transposed(flipped))
}

/// `W * X.t` is `(X * W.t).t`. With few rows in W and many in X, only the second can be part of a row pipeline.
pub fn out_of_product(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    const FEW_ROWS: usize = 512;
    let result =
        node.shape.filter(|result| node.op == Op::Product && result.rows <= FEW_ROWS && result.cols >= 4 * FEW_ROWS)?;
    let [tall] = rewriter.dag.operands_of(node.args[1], &Op::Transpose)?;
    if rewriter.shape(tall).cols > result.cols || node.args.iter().any(|&arg| rewriter.shape(arg).sparse) {
        return None;
    }
    let small = rewriter.dag.transposed(node.args[0]);
    let flipped = rewriter.dag.add(Op::Product, &[tall, small]);
    Some(rewriter.dag.transposed(flipped))
}
