//! Which operators can work on a strip of rows at a time, and how.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::dag::{Dag, NodeId};
use super::{Options, wide};
use crate::base::facts::{Precision, Shape};
use crate::ops::{Axis, Cell, Index, Op, Primitive, Selection, working_element};

/// A product's other matrix is gone over for every strip, so it must stay in the cache, unless the strips are wide.
const MOST_SIDE_ELEMENTS: usize = 1 << 19;
/// With a side matrix this small, even short strips run at full speed.
pub const FEW_SIDE_ELEMENTS: usize = 1 << 14;
/// The strip height at which a larger product runs at full speed.
pub const TALL_STRIP: usize = 256;
/// One of this size stays in each core's own cache, so a thread does best to keep to its few rows, if it has this many.
const CACHED_SIDE_ELEMENTS: usize = 1 << 16;
pub const FEWEST_THREAD_ROWS: usize = 24;
const FEWEST_COPIED_COLS: usize = 8;
const HEAVY_SIDE: usize = 256;
const WIDEST_PRODUCT_STRIP: usize = 1 << 13;

pub struct Role {
    pub rows: usize,
    /// For each operand, whether it is taken a strip at a time rather than whole.
    pub streamed: SmallVec<[bool; 3]>,
    /// Whether each strip gives rows of the result, rather than adding into it.
    pub yields_rows: bool,
}

/// A node as a function of elements: the function, its operands, and the precision that it computes in.
pub fn as_cell(dag: &Dag, id: NodeId) -> Option<(Cell, &[NodeId], Precision)> {
    let node = &dag[id];
    let stored = node.shape?.element.precision();
    match node.op {
        Op::Cell(cell) => Some((cell, &node.args, working_element(cell, &dag.operand_facts(&node.args))?.precision())),
        Op::Convert(_) | Op::Spread => Some((Cell::Copy, &node.args[..1], stored)),
        Op::Fill => Some((Cell::Copy, &node.args[2..], stored)),
        _ => None,
    }
}

/// A selection or a join as ranges of its operands' columns, if that lets a pipeline go on, as through a layer's gates.
/// Elsewhere a selection is a view, and a join may grow its first operand in place.
pub fn as_columns(dag: &Dag, id: NodeId) -> Option<Vec<(NodeId, Range<usize>)>> {
    let (node, result) = (&dag[id], dag[id].shape.filter(|shape| !shape.sparse && shape.cells() > 0.0)?);
    let is_computed = |&arg: &NodeId| matches!(dag[arg].op, Op::Cell(_) | Op::Product) || dag[arg].is_unfolded;
    let parts = match &node.op {
        Op::Select(Selection::Grid(Index::All, Index::Range | Index::From)) => {
            let first = usize::try_from(dag[node.args[1]].facts.constant()?.int()?).ok()?;
            vec![(node.args[0], first..first.checked_add(result.cols)?)]
        }
        Op::Join { row_lengths, .. } if row_lengths.len() == 1 => {
            node.args.iter().map(|&arg| Some((arg, 0..dag[arg].shape?.cols))).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let fits = |(arg, cols): &(NodeId, Range<usize>)| {
        let own = dag.shape(*arg);
        !own.sparse
            && (own.rows, own.element) == (result.rows, result.element)
            && cols.len() >= FEWEST_COPIED_COLS
            && cols.end <= own.cols
    };
    let streams = |user: NodeId| match dag[user].op {
        Op::Product => dag[user].args[1] != id,
        ref op => matches!(op, Op::Cell(_) | Op::Cross | Op::Reduce(..)),
    };
    let goes_on =
        dag.users(id).next().is_some() && dag.users(id).all(streams) && dag.outputs.iter().all(|output| output.0 != id);
    let gains = goes_on && parts.iter().any(|part| is_computed(&part.0))
        || parts.len() > 1 && parts.iter().all(|part| is_computed(&part.0));
    (parts.iter().all(fits) && gains).then_some(parts)
}

/// Whether a part of a stage can fail over the numbers that it is given: labels or positions.
pub fn checks_positions(op: &Op) -> bool {
    matches!(op, Op::Scatter(_)) || op.strips().is_some_and(|strips| strips.positions.is_some())
}

/// The elements of the matrix that a product goes over for every strip.
pub fn side_elements(dag: &Dag, id: NodeId) -> usize {
    let node = &dag[id];
    match node.op {
        Op::Product | Op::Cross => dag.shape(node.args[0]).cols.saturating_mul(dag.shape(node.args[1]).cols),
        _ => 0,
    }
}

/// Whether a product does so much with each element that sharing the reading of its operands saves nothing.
pub fn is_heavy(dag: &Dag, id: NodeId) -> bool {
    side_elements(dag, id) > 0
        && dag[id].args[..2].iter().all(|&arg| dag.shape(arg).cols >= HEAVY_SIDE && !dag[arg].is_wide)
}

pub fn role(dag: &Dag, id: NodeId, options: Options) -> Option<Role> {
    let node = &dag[id];
    let operand = |position: usize| dag[*node.args.get(position)?].shape;
    let streaming = |rows: usize, count: usize, yields_rows: bool| {
        Some(Role { rows, streamed: (0..node.args.len()).map(|position| position < count).collect(), yields_rows })
    };
    let dense = |shape: &Shape| !shape.sparse;
    match node.op {
        Op::Cell(_) | Op::Convert(_) | Op::Fill => {
            let rows = node.shape.filter(dense)?.rows;
            let streamed =
                node.args.iter().map(|&arg| dag[arg].shape.is_some_and(|shape| shape.rows == rows)).collect();
            Some(Role { rows, streamed, yields_rows: true })
        }
        Op::Spread | Op::Densify => streaming(node.shape?.rows, 1, true),
        Op::Reduce(_, axis) => {
            let a = operand(0).filter(|a| dense(a) && a.cells() > 0.0)?;
            streaming(a.rows, 1, axis == Axis::EachRow)
        }
        Op::Scatter(_) => {
            Some(Role { rows: operand(0)?.rows, streamed: smallvec![true, true, false], yields_rows: false })
        }
        Op::Call(Primitive { strips: Some(strips), .. }) => {
            let tall = if strips.streamed > 0 { operand(0) } else { node.shape };
            streaming(tall?.rows, strips.streamed, strips.yields_rows)
        }
        _ if let Some(parts) = as_columns(dag, id).filter(|_| options.optimize) => {
            streaming(node.shape?.rows, parts.len(), true)
        }
        Op::Product if node.is_half => None,
        Op::Cross if node.is_half && side_elements(dag, id) > MOST_SIDE_ELEMENTS => None,
        // Inside a stage, a product has no strategy of its own to force.
        Op::Product | Op::Cross if options.cluster.forced.multiply.is_none() => {
            let (a, b) = (operand(0).filter(dense)?, operand(1).filter(dense)?);
            let side = side_elements(dag, id);
            let narrow = a.cols <= WIDEST_PRODUCT_STRIP && (node.op == Op::Product || b.cols <= WIDEST_PRODUCT_STRIP);
            // A product that strips would slow down, or leave with idle cores, runs by itself.
            let suits_strips = side <= FEW_SIDE_ELEMENTS || narrow && a.rows >= 2 * options.threads.max(2) * TALL_STRIP;
            let is_cached = node.op == Op::Product
                && side <= CACHED_SIDE_ELEMENTS
                && a.rows >= options.threads * FEWEST_THREAD_ROWS;
            let suits_strips = suits_strips || narrow && is_cached;
            if side == 0
                || a.rows == 0
                || (side > MOST_SIDE_ELEMENTS || !suits_strips) && !wide::is_streamed(dag, id, side)
            {
                return None;
            }
            if node.op == Op::Product { streaming(a.rows, 1, true) } else { streaming(a.rows, 2, false) }
        }
        _ => None,
    }
}
