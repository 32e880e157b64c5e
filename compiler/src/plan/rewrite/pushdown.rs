//! Computes only the part of a matrix that is asked for.

use super::{Rewriter, Scaled};
use crate::base::facts::{Element, Shape};
use crate::ops::{Axis, Cell, Index, Op, Primitive, Reduction, Selection, cost};
use crate::plan::dag::{Args, Dag, Node, NodeId};
use crate::plan::normalize::converted;

/// Whether passes over both operands are much cheaper than forming the product and going over it. A small gain
/// is not worth the change in rounding: `sum(A * [1; -1])` would subtract two large sums.
fn beats_forming(rewriter: &Rewriter, product: NodeId, operands: [NodeId; 2]) -> bool {
    let passes: f64 = operands.iter().map(|&operand| cost::pass_seconds(&rewriter.shape(operand))).sum();
    4.0 * passes < rewriter.share_of(product) + cost::pass_seconds(&rewriter.shape(product))
}

/// `row_sum(A * B)` is `A * row_sum(B)`, and likewise for columns, for all, and for means.
pub fn sum(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let Op::Reduce(reduction @ (Reduction::Sum | Reduction::Mean), axis) = node.op else { return None };
    // Skipping nan is decided element by element, on the product itself.
    (rewriter.dag.float(node.args[1]) == Some(0.0)).then_some(())?;
    if let Some(Scaled { matrix, cell, factor }) = rewriter.as_scaled(node.args[0]) {
        let operands = rewriter.as_product(matrix)?;
        (rewriter.uses(node.args[0]) < Dag::KEPT && beats_forming(rewriter, matrix, operands)).then_some(())?;
        rewriter.regroup(&[matrix])?;
        let reduced = rewriter.reduce(reduction, axis, matrix);
        return rewriter.cell(cell, &[reduced, factor]);
    }
    let [left, right] =
        rewriter.as_product(node.args[0]).filter(|&operands| beats_forming(rewriter, node.args[0], operands))?;
    let result = rewriter.shape(node.args[0]);
    // Summing the dense side leaves the other's sparse zeros able to win against inf.
    let sums_right = match axis {
        Axis::All => {
            result.cols > 1 && (result.rows == 1 || !rewriter.shape(right).sparse || rewriter.shape(left).sparse)
        }
        _ => axis == Axis::EachRow,
    };
    let (summed, other) = if sums_right { (right, left) } else { (left, right) };
    if axis == Axis::All && rewriter.shape(summed).sparse && !rewriter.shape(other).sparse {
        return None;
    }
    rewriter.regroup(&node.args[..1])?;
    // The sums are far larger than the terms that they come from, so they are kept in f64.
    let [left, right] = [left, right].map(|operand| match rewriter.shape(operand).element {
        Element::F32 => rewriter.make(Op::Convert(Element::F64), &[operand]),
        _ => operand,
    });
    let operands = match sums_right {
        true if result.cols > 1 => [left, rewriter.reduce(reduction, Axis::EachRow, right)],
        false if result.rows > 1 => [rewriter.reduce(reduction, Axis::EachColumn, left), right],
        _ => return None,
    };
    let thin = rewriter.product(operands[0], operands[1]);
    Some(if axis == Axis::All {
        rewriter.reduce(reduction, axis, thin)
    } else {
        converted(rewriter.dag, thin, result.element)
    })
}

/// `diagonal(A * B)` is `row_sum(A .* B.t)`. A trace is the sum of a diagonal.
pub fn diagonal(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    (node.op == Op::Diagonal).then_some(())?;
    let [left, right] =
        rewriter.as_product(node.args[0]).filter(|&operands| beats_forming(rewriter, node.args[0], operands))?;
    let length = node.shape?.rows;
    let [left, right] = [left, rewriter.dag.transposed(right)].map(|side| {
        let range = [side, rewriter.dag.size(0), rewriter.dag.size(length)];
        let first_rows = Op::Select(Selection::Grid(Index::Range, Index::All));
        if rewriter.shape(side).rows == length { side } else { rewriter.make(first_rows, &range) }
    });
    let terms = rewriter.cell(Cell::Multiply, &[left, right])?;
    Some(rewriter.reduce(Reduction::Sum, Axis::EachRow, terms))
}

/// One dimension of a selection.
#[derive(Clone, Copy)]
struct Picked<'a> {
    index: Index,
    args: &'a [NodeId],
}

const EVERYTHING: Picked = Picked { index: Index::All, args: &[] };

fn as_selection(node: &Node) -> Option<[Picked<'_>; 2]> {
    let (rows, cols) = match node.op {
        Op::Select(Selection::Grid(rows, cols)) => (rows, cols),
        Op::Element => (Index::One, Index::One),
        _ => return None,
    };
    let (row_args, col_args) = node.args[1..].split_at(rows.operand_count());
    Some([Picked { index: rows, args: row_args }, Picked { index: cols, args: col_args }])
}

fn select(rewriter: &mut Rewriter, matrix: NodeId, rows: Picked, cols: Picked) -> NodeId {
    if rows.index == Index::All && cols.index == Index::All {
        return matrix;
    }
    rewriter.make(Op::Select(Selection::Grid(rows.index, cols.index)), &[&[matrix], rows.args, cols.args].concat())
}

/// The selected part in the form that `node` gives it: a matrix, or a Float.
fn like(rewriter: &mut Rewriter, node: &Node, part: NodeId) -> NodeId {
    let corner = [part, rewriter.dag.size(0), rewriter.dag.size(0)];
    if node.op == Op::Element { rewriter.dag.add(Op::Element, &corner) } else { part }
}

/// Whether a node takes so little of its operand that computing that part alone pays.
pub fn takes_little(rewriter: &Rewriter, node: &Node) -> bool {
    let taken = node.shape.map_or(1.0, |shape| shape.cells());
    let uses = rewriter.uses(node.args[0]);
    uses < Dag::KEPT && 1.5 * taken * f64::from(uses) <= rewriter.shape(node.args[0]).cells()
}

/// `(A * B)[i, j]` is `A[i, ..] * B[.., j]`.
pub fn selection(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let [rows, cols] = as_selection(node)?;
    let [left, right] =
        rewriter.dag.operands_of(node.args[0], &Op::Product).filter(|_| takes_little(rewriter, node))?;
    let operands = [select(rewriter, left, rows, EVERYTHING), select(rewriter, right, EVERYTHING, cols)];
    let part = rewriter.product(operands[0], operands[1]);
    Some(like(rewriter, node, part))
}

/// `f(A, B)[i, j]` is `f(A[i, j], B[i, j])`, and likewise for the diagonal.
pub fn through_cells(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let picked = as_selection(node);
    (picked.is_some() || node.op == Op::Diagonal).then_some(())?;
    let inner = rewriter.dag[node.args[0]].clone();
    let (Op::Cell(cell), Some(whole)) = (&inner.op, inner.shape) else { return None };
    let is_whole = |shape: Shape| shape.cells() == whole.cells() && !shape.sparse;
    let has_diagonals = || inner.args.iter().all(|&arg| rewriter.dag[arg].shape.is_none_or(is_whole));
    if !takes_little(rewriter, node) || picked.is_none() && !has_diagonals() {
        return None;
    }
    let part_of = |&arg: &NodeId| match (rewriter.dag[arg].shape, picked) {
        (None, _) => arg,
        (Some(_), None) => rewriter.make(Op::Diagonal, &[arg]),
        (Some(shape), Some([rows, cols])) => {
            let rows = if shape.rows == whole.rows { rows } else { EVERYTHING };
            select(rewriter, arg, rows, if shape.cols == whole.cols { cols } else { EVERYTHING })
        }
    };
    let args: Args = inner.args.iter().map(part_of).collect();
    let part = rewriter.cell(*cell, &args)?;
    Some(like(rewriter, node, part))
}

/// `argsort(x)[..k]` is the positions of `row_top`.
pub fn first_few(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (Op::Select(_), &[whole, start, _]) = (&node.op, &node.args[..]) else { return None };
    let Node { op: Op::Call(&Primitive { leading: Some(leading), .. }), args, .. } = rewriter.dag[whole].clone() else {
        return None;
    };
    let ([rows, cols], vector, count) = (as_selection(node)?, rewriter.shape(args[0]), node.shape?.cells());
    let is_start = [rows.index, cols.index]
        == if vector.cols == 1 { [Index::Range, Index::All] } else { [Index::All, Index::Range] }
        && rewriter.dag.float(start) == Some(0.0);
    let gains = 64.0 * count <= vector.cells()
        && rewriter.uses(whole) == 1
        && !vector.sparse
        && rewriter.round.setting.fits(&vector);
    (is_start && gains && rewriter.dag.float(args[1]).is_some()).then_some(())?;
    let turned = |dag: &mut Dag, id: NodeId| if vector.cols == 1 { dag.transposed(id) } else { id };
    let operands = [turned(rewriter.dag, args[0]), rewriter.dag.size(count as usize), args[1]];
    let first = rewriter.dag.add(Op::Call(leading), &operands);
    Some(turned(rewriter.dag, first))
}
