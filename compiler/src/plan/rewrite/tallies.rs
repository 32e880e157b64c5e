//! Histograms and other sums by label, written as `total[index] += values`.

use super::Rewriter;
use crate::base::facts::{Element, Shape};
use crate::ops::{Cell, Index, Labels, Op, Selection, Update};
use crate::plan::dag::{Node, NodeId};
use crate::plan::normalize::converted;

/// With this many updates for each row, every thread can afford sums of its own.
const UPDATES_PER_ROW: usize = 16;

/// The sums then end the pipeline that makes the indices, and need no pass of their own.
pub fn as_scatter(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let Op::Assign(Selection::Grid(Index::Listed, Index::All), update) = node.op else { return None };
    let [target, value, index] = node.args[..].try_into().ok()?;
    let (totals, positions) = (rewriter.shape(target), rewriter.shape(index));
    let is_plain = |shape: &Shape| !shape.sparse && shape.element == Element::F64;
    let is_many = positions.cols == 1 && positions.rows / UPDATES_PER_ROW >= totals.rows;
    (update != Update::Replace && is_plain(&totals) && is_plain(&positions) && is_many).then_some(())?;
    rewriter.regroup(&[])?;
    let values = match rewriter.dag[value].shape {
        None => {
            let size = [positions.rows, totals.cols].map(|size| rewriter.dag.size(size));
            rewriter.make(Op::Fill, &[size[0], size[1], value])
        }
        Some(shape) if !shape.sparse && shape.size() == [positions.rows, totals.cols] => {
            converted(rewriter.dag, value, Element::F64)
        }
        Some(_) => return None,
    };
    let rows = rewriter.dag.size(totals.rows);
    let sums = rewriter.make(Op::Scatter(Labels::Rows), &[index, values, rows]);
    rewriter.cell(if update == Update::Add { Cell::Add } else { Cell::Subtract }, &[target, sums])
}
