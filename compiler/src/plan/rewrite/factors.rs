//! Factors that need not be those of a whole matrix, or need not be made twice.

use super::Rewriter;
use crate::base::facts::Facts;
use crate::ops::{Op, Route};
use crate::plan::dag::{Dag, Node, NodeId};

/// A smaller matrix is factored faster as it is. A build with checks takes even small ones, so that the tests meet them.
const SMALLEST: usize = if cfg!(debug_assertions) { 8 } else { 128 };

/// Whether a node needs factors that another needs too.
pub fn are_shared(dag: &Dag, node: &Node) -> bool {
    needs_factors(&node.op) && dag.users(node.args[0]).filter(|&user| needs_factors(&dag[user].op)).count() > 1
}

fn needs_factors(op: &Op) -> bool {
    *op == Op::Factor || op.calls("det") || op.calls("logdet")
}

/// The dense matrix that a node needs the factors of.
pub(super) fn factored(rewriter: &Rewriter, node: &Node) -> Option<NodeId> {
    (needs_factors(&node.op) && rewriter.round.setting.may_decompose).then_some(())?;
    let (matrix, shape) = (node.args[0], rewriter.shape(node.args[0]));
    (!shape.sparse && shape.rows >= SMALLEST && !matches!(rewriter.dag[matrix].op, Op::Decompose(_))).then_some(matrix)
}

pub(super) fn by_way_of(dag: &mut Dag, node: &Node, route: Route, args: &[NodeId]) -> NodeId {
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
