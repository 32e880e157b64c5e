//! Moves transposes outwards, where they cancel or fold into a product, so that passes run along stored rows.

use super::Rewriter;
use super::pushdown::takes_little;
use crate::ops::{Axis, Op, Reduction};
use crate::plan::dag::{Args, Dag, Node, NodeId};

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

/// Only for a computed matrix, whose selection may then be pushed further. The transpose moves to the operands, and the
/// indices stay as they are, since an error must speak of rows and columns as the script sees them.
pub fn into_selected(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    matches!(node.op, Op::Diagonal | Op::Element | Op::Select(_)).then_some(())?;
    let [inner] = rewriter.dag.operands_of(node.args[0], &Op::Transpose)?;
    let Node { op: op @ (Op::Product | Op::Cell(_)), args, .. } = rewriter.dag[inner].clone() else { return None };
    if node.op == Op::Diagonal {
        return Some(rewriter.make(Op::Diagonal, &[inner]));
    }
    (takes_little(rewriter, node) && rewriter.uses(inner) < Dag::KEPT).then_some(())?;
    let mut args = flipped(rewriter, &args);
    if op == Op::Product {
        args.reverse();
    }
    let transposed = rewriter.dag.add(op, &args);
    rewriter.dag.add_risks(transposed, rewriter.risks);
    Some(rewriter.make(node.op.clone(), &[&[transposed], &node.args[1..]].concat()))
}

/// The operands, with each matrix transposed.
fn flipped(rewriter: &mut Rewriter, args: &[NodeId]) -> Args {
    args.iter().map(|&arg| if rewriter.dag[arg].shape.is_some() { rewriter.dag.transposed(arg) } else { arg }).collect()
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
    let args = flipped(rewriter, &node.args);
    let flipped = rewriter.make(node.op.clone(), &args);
    Some(rewriter.dag.transposed(flipped))
}

/// `W * X.t` is `(X * W.t).t`. With few rows in W and many in X, only the second can be part of a row pipeline.
pub fn out_of_product(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    const FEW_ROWS: usize = 512;
    let result =
        node.shape.filter(|result| node.op == Op::Product && result.rows <= FEW_ROWS && result.cols >= 4 * FEW_ROWS)?;
    let [tall] = rewriter.dag.operands_of(node.args[1], &Op::Transpose)?;
    let inner = rewriter.shape(tall).cols;
    // Later work would find a large result stored by columns.
    let is_in_the_way = rewriter.is_stored && result.rows > inner;
    if inner > result.cols || is_in_the_way || node.args.iter().any(|&arg| rewriter.shape(arg).sparse) {
        return None;
    }
    let small = rewriter.dag.transposed(node.args[0]);
    let flipped = rewriter.dag.add(Op::Product, &[tall, small]);
    Some(rewriter.dag.transposed(flipped))
}

/// `B.t * A.t` is the transpose of `A * B`, if that is there already.
pub fn of_known_product(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (&Op::Product, &[left, right]) = (&node.op, &node.args[..]) else { return None };
    let dag = &*rewriter.dag;
    let turned = |id: NodeId| {
        dag.operands_of(id, &Op::Transpose).map(|[inner]| inner).or_else(|| dag.find(Op::Transpose, &[id]))
    };
    let known = dag.find(Op::Product, &[turned(right)?, turned(left)?])?;
    (rewriter.rewritten.get(&known) == Some(&known)
        && rewriter.uses.contains_key(&known)
        && dag[known].args != node.args)
        .then_some(())?;
    Some(rewriter.dag.transposed(known))
}
