//! Histograms and other sums by label, written as `total[index] += values`, and sums that change only a few rows.

use super::cells::filling;
use super::{Rewriter, Scaled};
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

/// `table - rate * slope`, where the slope is zeros with a few rows added in, as that of a lookup is.
pub fn as_updates(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (&Op::Cell(cell @ (Cell::Add | Cell::Subtract)), &[table, change]) = (&node.op, &node.args[..]) else {
        return None;
    };
    let (whole, scaled) = (rewriter.dag[table].shape.filter(|shape| !shape.sparse)?, rewriter.as_scaled(change));
    let mut slope = scaled.map_or(change, |scaled| scaled.matrix);
    (rewriter.uses(change) == 1 && rewriter.dag[slope].shape?.same_kind(&whole)).then_some(())?;
    let mut updates = Vec::new();
    while let Op::Assign(Selection::Grid(Index::Listed, _), Update::Add) = rewriter.dag[slope].op {
        // A mask's rows are not known to be few.
        let index = rewriter.shape(rewriter.dag[slope].args[2]);
        (rewriter.uses(slope) == 1 && 2.0 * index.cells() <= whole.rows as f64).then_some(())?;
        updates.push(rewriter.dag[slope].clone());
        slope = rewriter.dag[slope].args[0];
    }
    (filling(rewriter.dag, slope) == Some(0.0) && !updates.is_empty()).then_some(())?;
    updates.into_iter().rev().try_fold(table, |table, Node { op, mut args, site, .. }| {
        let Op::Assign(selection, _) = op else { return None };
        if let Some(Scaled { cell, factor, .. }) = scaled {
            args[1] = rewriter.cell(cell, &[args[1], factor])?;
        }
        (args[0], rewriter.dag.site) = (table, site);
        Some(
            rewriter
                .dag
                .add(Op::Assign(selection, if cell == Cell::Add { Update::Add } else { Update::Subtract }), &args),
        )
    })
}
