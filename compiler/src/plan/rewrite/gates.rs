//! The derivative by a matrix whose columns were taken range by range, as a recurrent layer takes its gates.

use super::Rewriter;
use super::cells::filling;
use crate::base::facts::Shape;
use crate::ops::{Cell, Index, Op, Selection, Update};
use crate::plan::dag::{Args, Node, NodeId};

/// Zeros with a matrix added to each range of their columns are those matrices side by side, which a pipeline can make.
pub fn as_join(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (dag, whole) = (&*rewriter.dag, node.shape?);
    let (mut link, mut parts) = (node, Vec::new());
    while let Op::Assign(Selection::Grid(Index::All, Index::Range | Index::From), Update::Add) = link.op {
        let (first, value) = (dag.float(link.args[2])? as usize, dag[link.args[1]].shape?);
        let width =
            link.args.get(3).map_or(whole.cols.checked_sub(first), |&width| Some(dag.float(width)? as usize))?;
        (value.same_kind(&Shape { cols: width, ..whole }) && dag.float(link.args[2])? >= 0.0).then_some(())?;
        parts.push((first, width, link.args[1]));
        if filling(dag, link.args[0]) == Some(0.0) {
            parts.sort_unstable();
            let end = parts.iter().try_fold(0, |end, &(first, width, _)| (first == end).then_some(end + width))?;
            (end == whole.cols).then_some(())?;
            // The sum has no -0.
            let zero = rewriter.number(0.0);
            let args: Args =
                parts.iter().map(|part| rewriter.cell(Cell::Add, &[part.2, zero])).collect::<Option<_>>()?;
            return Some(rewriter.make(Op::Join { row_lengths: [args.len()].into(), all_truth: false }, &args));
        }
        link = &dag[link.args[0]];
    }
    None
}
