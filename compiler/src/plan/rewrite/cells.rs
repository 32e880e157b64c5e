//! Cheaper forms of element-wise operators.

use super::Rewriter;
use crate::base::facts::Element;
use crate::ops::{Cell, Op, Part, cheaper_form};
use crate::plan::dag::{Args, Dag, Node, NodeId};

pub fn small_power(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    cheaper(rewriter, node, Cell::Power)
}

pub fn exact_reciprocal(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    cheaper(rewriter, node, Cell::Divide)
}

fn cheaper(rewriter: &mut Rewriter, node: &Node, cell: Cell) -> Option<NodeId> {
    (node.op == Op::Cell(cell)).then_some(())?;
    let (number, may_be_negative) =
        (rewriter.dag.float(node.args[1])?, !is_never_negative(rewriter.dag, node.args[0], 6));
    cheaper_form(cell, node.args[0], number, may_be_negative, &mut |cell, parts| {
        let operand = |part: &Part<NodeId>| match *part {
            Part::Made(id) => id,
            Part::Number(value) => rewriter.number(value),
        };
        let args: Args = parts.iter().map(operand).collect();
        rewriter.cell(cell, &args)
    })
}

/// Such as a squared distance. It looks only so deep.
fn is_never_negative(dag: &Dag, id: NodeId, depth: usize) -> bool {
    match (&dag[id].op, &dag[id].args[..]) {
        (Op::Cell(Cell::Abs | Cell::Exp), _) => true,
        (Op::Cell(Cell::Multiply), [a, b]) if a == b => true,
        (Op::Cell(Cell::Add | Cell::Multiply), args) => {
            depth > 0 && args.iter().all(|&arg| is_never_negative(dag, arg, depth - 1))
        }
        _ => dag.float(id).is_some_and(f64::is_sign_positive),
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

/// The number that a matrix is known to be filled with, in either precision.
pub fn filling(dag: &Dag, id: NodeId) -> Option<f64> {
    let [id] = dag.operands_of(id, &Op::Convert(Element::F32)).unwrap_or([id]);
    dag.operands_of(id, &Op::Fill).and_then(|[_, _, value]| dag.float(value))
}

/// `X .* ones(X.rows, X.cols)`, which is how derivatives of sums start.
pub fn times_ones(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (Op::Cell(Cell::Multiply | Cell::ZeroWinsMultiply), &[a, b]) = (&node.op, &node.args[..]) else { return None };
    let dag = &*rewriter.dag;
    let is_ones = |id: NodeId| filling(dag, id).or(dag.float(id)) == Some(1.0);
    [[a, b], [b, a]].into_iter().find(|pair| is_ones(pair[1])).map(|pair| pair[0])
}

pub fn of_fills(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (Op::Cell(cell), dag) = (&node.op, &mut *rewriter.dag) else { return None };
    let result = node.shape.filter(|result| result.element == Element::F64 && !cell.is_predicate())?;
    let number = |&arg: &NodeId| {
        if dag[arg].op == Op::Fill { Some(dag[arg].args[2]) } else { dag[arg].shape.is_none().then_some(arg) }
    };
    let numbers: Args = node.args.iter().map(number).collect::<Option<_>>()?;
    let args = [dag.size(result.rows), dag.size(result.cols), dag.cell(*cell, &numbers)];
    Some(dag.add(Op::Fill, &args))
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
