//! Factors that need not be those of a whole matrix, or need not be made twice.

use super::Rewriter;
use crate::base::facts::Facts;
use crate::ops::{Cell, Op, Route};
use crate::plan::dag::{Dag, Node, NodeId};

/// A smaller matrix is factored faster as it is. A build with checks takes even small ones, so that the tests meet them.
const SMALLEST: usize = if cfg!(debug_assertions) { 8 } else { 128 };
const MOST_TERMS: usize = 8;

/// Whether a node needs factors that another needs too.
pub fn are_shared(dag: &Dag, node: &Node) -> bool {
    needs_factors(&node.op) && dag.users(node.args[0]).filter(|&user| needs_factors(&dag[user].op)).count() > 1
}

fn needs_factors(op: &Op) -> bool {
    *op == Op::Factor || op.calls("det") || op.calls("logdet")
}

/// The dense matrix that a node needs the factors of.
fn factored(rewriter: &Rewriter, node: &Node) -> Option<NodeId> {
    (needs_factors(&node.op) && rewriter.round.setting.may_decompose).then_some(())?;
    let (matrix, shape) = (node.args[0], rewriter.shape(node.args[0]));
    (!shape.sparse && shape.rows >= SMALLEST && !matches!(rewriter.dag[matrix].op, Op::Decompose(_))).then_some(matrix)
}

fn by_way_of(dag: &mut Dag, node: &Node, route: Route, args: &[NodeId]) -> NodeId {
    let facts: Facts = dag[node.args[0]].facts.clone();
    let factors = dag.insert(Op::Decompose(route), args, facts);
    dag.add(node.op.clone(), &[factors])
}

pub fn shared(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let matrix = factored(rewriter, node).filter(|_| rewriter.shares_factors)?;
    rewriter.round.setting.fits(&rewriter.shape(matrix)).then(|| by_way_of(rewriter.dag, node, Route::Whole, &[matrix]))
}

/// `solve(A.t, B)` takes the factors of A, if those are there already.
pub fn of_transpose(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    (node.op == Op::Solve || node.op == Op::Inverse).then_some(())?;
    let dag = &mut *rewriter.dag;
    let [turned] = dag.operands_of(node.args[0], &Op::Factor)?;
    let turned = dag.operands_of(turned, &Op::Decompose(Route::Whole)).map_or(turned, |[matrix]| matrix);
    let matrix = dag
        .operands_of(turned, &Op::Transpose)
        .map(|[matrix]| matrix)
        .or_else(|| dag.find(Op::Transpose, &[turned]))?;
    let factors = dag.find(Op::Factor, &[dag.find(Op::Decompose(Route::Whole), &[matrix]).unwrap_or(matrix)])?;
    (factors < node.args[0]).then_some(())?;
    if node.op == Op::Solve {
        return Some(dag.add(Op::SolveTransposed, &[factors, node.args[1]]));
    }
    let inverse = dag.add(Op::Inverse, &[factors]);
    Some(dag.transposed(inverse))
}

pub fn kronecker(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let product = rewriter.dag[factored(rewriter, node)?].clone();
    let is_square = |&part: &NodeId| rewriter.shape(part).rows == rewriter.shape(part).cols;
    (product.op.calls("kron") && product.args.iter().all(is_square))
        .then(|| by_way_of(rewriter.dag, node, Route::Kronecker, &product.args))
}

/// A matrix without the scalars that it is multiplied or divided by, which go into `scale`.
pub(in crate::plan) fn unscaled(dag: &mut Dag, id: NodeId, scale: &mut NodeId) -> NodeId {
    let (op, args) = (dag[id].op.clone(), dag[id].args.clone());
    let is_scalar = |position: usize| dag[args[position]].shape.is_none();
    let (cell, matrix, scalar) = match op {
        Op::Cell(cell @ (Cell::Multiply | Cell::Divide)) if is_scalar(1) => (cell, args[0], args[1]),
        Op::Cell(Cell::Multiply) if is_scalar(0) => (Cell::Multiply, args[1], args[0]),
        Op::Cell(Cell::Negate) => (Cell::Multiply, args[0], dag.number(-1.0)),
        _ => return id,
    };
    *scale = dag.cell(cell, &[*scale, scalar]);
    unscaled(dag, matrix, scale)
}

/// A sum of sparse matrices and of products `c * U * V.t`.
#[derive(Default)]
struct Terms {
    sparse: Vec<(NodeId, NodeId)>,
    thin: Vec<(NodeId, [NodeId; 2])>,
}

impl Terms {
    fn add(&mut self, dag: &mut Dag, id: NodeId, mut scale: NodeId, size: usize) -> Option<()> {
        (self.sparse.len() + self.thin.len() < MOST_TERMS).then_some(())?;
        let Some(shape) = dag[id].shape else {
            let column = [dag.size(size), dag.size(1), dag.number(1.0)];
            self.thin.push((dag.cell(Cell::Multiply, &[scale, id]), [dag.add(Op::Fill, &column); 2]));
            return Some(());
        };
        (shape.size() == [size; 2]).then_some(())?;
        if shape.sparse {
            self.sparse.push((scale, id));
            return Some(());
        }
        let id = unscaled(dag, id, &mut scale);
        match (&dag[id].op, &dag[id].args[..]) {
            (&Op::Cell(cell @ (Cell::Add | Cell::Subtract)), &[first, second]) => {
                self.add(dag, first, scale, size)?;
                let scale = if cell == Cell::Add { scale } else { dag.cell(Cell::Negate, &[scale]) };
                self.add(dag, second, scale, size)
            }
            (Op::Product, &[left, right]) if !dag.shape(left).sparse && !dag.shape(right).sparse => {
                let [left, right] = [left, right].map(|side| unscaled(dag, side, &mut scale));
                self.thin.push((scale, [left, dag.transposed(right)]));
                Some(())
            }
            _ => None,
        }
    }
}

pub fn low_rank(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (matrix, mut terms) = (factored(rewriter, node)?, Terms::default());
    let dag = &mut *rewriter.dag;
    let (whole, one) = (dag.shape(matrix), dag.number(1.0));
    matches!(dag[matrix].op, Op::Cell(_)).then_some(())?;
    terms.add(dag, matrix, one, whole.rows)?;
    let rank: usize = terms.thin.iter().map(|(_, [left, _])| dag.shape(*left).cols).sum();
    (rank > 0 && 2 * rank <= whole.rows).then_some(())?;
    let scaled =
        |dag: &mut Dag, scale, matrix| if scale == one { matrix } else { dag.cell(Cell::Multiply, &[scale, matrix]) };
    let bases: Vec<NodeId> = terms.sparse.iter().map(|&(scale, matrix)| scaled(dag, scale, matrix)).collect();
    let base = bases.into_iter().reduce(|sum, next| dag.cell(Cell::Add, &[sum, next]))?;
    let (scale, [left, right]) = match terms.thin[..] {
        [only] => only,
        _ => {
            let join = Op::Join { row_lengths: [terms.thin.len()].into(), all_truth: false };
            let lefts: Vec<NodeId> = terms.thin.iter().map(|&(scale, [left, _])| scaled(dag, scale, left)).collect();
            let rights: Vec<NodeId> = terms.thin.iter().map(|&(_, [_, right])| right).collect();
            (one, [dag.add(join.clone(), &lefts), dag.add(join, &rights)])
        }
    };
    let element = [base, left, right].into_iter().map(|part| dag.shape(part).element).max()?.numeric();
    (element == whole.element).then(|| by_way_of(dag, node, Route::LowRank, &[base, left, right, scale]))
}
