//! Keeps the work on images in one pipeline, with a row for each pixel, although scripts hold an image in each row.

use super::Rewriter;
use crate::ops::Op;
use crate::plan::dag::{Args, Dag, Node, NodeId};

/// How far back the source of a pipeline is looked for.
const DEEPEST: usize = 8;

pub fn double(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    node.op.calls("reshape").then_some(())?;
    let (operand, wanted) = (node.args[0], node.shape?.size());
    if rewriter.shape(operand).size() == wanted {
        return Some(operand);
    }
    let [inner, _, _] = rewriter.dag.operands_of(operand, &node.op)?;
    Some(rewriter.make(node.op.clone(), &[inner, node.args[1], node.args[2]]))
}

pub fn out_of_cells(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (Op::Cell(_) | Op::Convert(_), Some(result)) = (&node.op, node.shape) else { return None };
    let dag = &*rewriter.dag;
    let is_whole = |&arg: &NodeId| dag[arg].shape.is_none_or(|own| !own.sparse && own.size() == result.size());
    node.args.iter().all(is_whole).then_some(())?;
    let leader = &dag
        [*node.args.iter().find(|&&arg| dag[arg].op.calls("reshape") && has_pixels(dag, dag[arg].args[0], DEEPEST))?];
    let (reshape, tall) = (leader.op.clone(), dag.shape(leader.args[0]));
    (tall.rows > result.rows).then_some(())?;
    let reshaped = |rewriter: &mut Rewriter, matrix: NodeId, size: [usize; 2]| {
        let [rows, cols] = size.map(|size| rewriter.dag.size(size));
        rewriter.make(reshape.clone(), &[matrix, rows, cols])
    };
    let as_tall =
        |&arg: &NodeId| if rewriter.dag[arg].shape.is_some() { reshaped(rewriter, arg, tall.size()) } else { arg };
    let args: Args = node.args.iter().map(as_tall).collect();
    let moved = rewriter.make(node.op.clone(), &args);
    Some(reshaped(rewriter, moved, result.size()))
}

/// Whether it is a reshape that these rules may remove.
pub fn reshapes_pixels(dag: &Dag, id: NodeId) -> bool {
    let feeds_a_pipeline = |user: NodeId| {
        dag[user].op.strips().is_some_and(|strips| strips.batch.is_some())
            || dag[user].args.iter().any(|&arg| has_pixels(dag, dag.untransposed(arg).0, DEEPEST))
    };
    dag[id].op.calls("reshape") && (has_pixels(dag, id, DEEPEST) || dag.users(id).any(feeds_a_pipeline))
}

/// Whether a node comes down a pipeline that starts at batches.
fn has_pixels(dag: &Dag, id: NodeId, depth: usize) -> bool {
    let piped = match &dag[id].op {
        op if let Some(strips) = op.strips() => return strips.streamed == 0,
        Op::Cell(_) | Op::Convert(_) => &dag[id].args[..],
        op if *op == Op::Product || op.calls("reshape") => &dag[id].args[..1],
        _ => return false,
    };
    depth > 0 && piped.iter().any(|&arg| has_pixels(dag, arg, depth - 1))
}
