//! Histograms and other sums by label, written as `total[index] += values`, and sums that change only a few rows.

use super::cells::filling;
use super::{Rewriter, Scaled};
use crate::base::facts::{Element, Shape};
use crate::ops::{Cell, Index, Labels, Op, Selection, Update};
use crate::plan::dag::{Node, NodeId};
use crate::plan::normalize::converted;

/// With this many updates for each row, every thread can afford sums of its own.
const UPDATES_PER_ROW: usize = 16;

const ROWS: Selection = Selection::Grid(Index::Listed, Index::All);

/// The sums then end the pipeline that makes the indices, and need no pass of their own.
pub fn as_scatter(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let Op::Assign(ROWS, update) = node.op else { return None };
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

/// `table - rate * slope`, where the slope is zeros with a few rows added in, as that of a lookup is.
pub fn as_updates(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (&Op::Cell(cell @ (Cell::Add | Cell::Subtract)), &[table, change]) = (&node.op, &node.args[..]) else {
        return None;
    };
    let whole = rewriter.dag[table].shape.filter(|own| !own.sparse && rewriter.round.setting.fits(own))?;
    let unscaled = Scaled { matrix: change, cell: Cell::Multiply, factor: rewriter.number(1.0) };
    let Scaled { matrix: mut slope, cell: scaling, factor } = rewriter.as_scaled(change).unwrap_or(unscaled);
    (rewriter.uses(change) == 1 && rewriter.dag[slope].shape?.same_kind(&whole)).then_some(())?;
    let mut args = vec![table, factor];
    while let Some([earlier, values, index]) = rewriter.dag.operands_of(slope, &Op::Assign(ROWS, Update::Add)) {
        let (given, positions) = (rewriter.dag[values].shape?, rewriter.shape(index));
        let are_few = positions.element != Element::Mask && 2.0 * positions.cells() <= whole.rows as f64;
        let fits = !given.sparse && given.cols == whole.cols && given.rows as f64 == positions.cells();
        (rewriter.uses(slope) == 1 && are_few && fits).then_some(())?;
        args.splice(2..2, [converted(rewriter.dag, values, whole.element), index]);
        // A bad index is the fault of the lookup.
        (rewriter.dag.site, slope) = (rewriter.dag[slope].site, earlier);
    }
    let update = if cell == Cell::Add { Update::Add } else { Update::Subtract };
    (filling(rewriter.dag, slope) == Some(0.0) && args.len() > 2)
        .then(|| rewriter.dag.add(Op::UpdateRows { update, scaling }, &args))
}
