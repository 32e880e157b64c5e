//! Orders a chain of products by a dynamic program over shapes and densities.

use super::Rewriter;
use crate::base::facts::Shape;
use crate::ops::{Op, cost};
use crate::plan::dag::{Node, NodeId};
use crate::plan::hoist::{ASSUMED_ROUNDS, may_keep};

/// The search is cubic in this. A longer chain is ordered piece by piece.
const LONGEST_CHAIN: usize = 12;
/// The estimates are rough, so the order as written stays unless another is clearly better.
const REQUIRED_GAIN: f64 = 0.9;

/// An operand of the chain, or a product of several.
#[derive(Clone, Copy)]
struct Part {
    shape: Shape,
    invariant: bool,
    time: f64,
}

impl Part {
    /// A product that does not change in its loop is paid for once, if its result can be kept.
    fn times(&self, right: &Part, in_loop: bool) -> Part {
        let shape = cost::product_shape(&self.shape, &right.shape);
        let invariant = self.invariant && right.invariant;
        let is_kept = in_loop && invariant && may_keep(&shape, self.shape.bytes() + right.shape.bytes());
        let own = cost::product_seconds(&self.shape, &right.shape) / if is_kept { ASSUMED_ROUNDS } else { 1.0 };
        Part { shape, invariant, time: self.time + right.time + own }
    }
}

struct Chain {
    /// Each operand, and whether it is transposed.
    links: Vec<(NodeId, bool)>,
    parts: Vec<Part>,
    /// The products that have been taken apart.
    opened: Vec<NodeId>,
    opens_shared: bool,
    in_loop: bool,
}

impl Chain {
    /// Appends the operands of `id`, and returns it as it is now computed, at the share of its cost that is ours.
    fn append(&mut self, rewriter: &Rewriter, id: NodeId, transposed: bool, room: usize, share: f64) -> Part {
        let share = share / f64::from(rewriter.uses(id));
        if let Some([inner]) = rewriter.dag.operands_of(id, &Op::Transpose) {
            return self.append(rewriter, inner, !transposed, room, share);
        }
        if let Some(operands) = rewriter.as_product(id).filter(|_| room >= 2 && (self.opens_shared || share == 1.0)) {
            self.opened.push(id);
            return self.append_both(rewriter, operands, transposed, room, share);
        }
        let shape = if transposed { rewriter.shape(id).transposed() } else { rewriter.shape(id) };
        self.links.push((id, transposed));
        self.parts.push(Part { shape, invariant: rewriter.dag[id].invariant, time: 0.0 });
        self.parts[self.parts.len() - 1]
    }

    fn append_both(
        &mut self,
        rewriter: &Rewriter,
        [a, b]: [NodeId; 2],
        transposed: bool,
        room: usize,
        share: f64,
    ) -> Part {
        let (first, second, before) = if transposed { (b, a, self.links.len()) } else { (a, b, self.links.len()) };
        let left = self.append(rewriter, first, transposed, room - 1, share);
        let right = self.append(rewriter, second, transposed, room - (self.links.len() - before), share);
        let (whole, operands) = (left.times(&right, self.in_loop), left.time + right.time);
        Part { time: operands + (whole.time - operands) * share, ..whole }
    }

    /// For each run of operands from `first` to `last`, at `first * count + last`: its best form and last cut.
    fn search(&self) -> Vec<(Part, usize)> {
        let count = self.parts.len();
        let mut best: Vec<_> = (0..count * count).map(|run| (self.parts[run / count], 0)).collect();
        for length in 1..count {
            for (first, last) in (0..count - length).map(|first| (first, first + length)) {
                let at = |cut: usize| {
                    (best[first * count + cut].0.times(&best[(cut + 1) * count + last].0, self.in_loop), cut)
                };
                let cheapest = (first..last).rev().map(at).min_by(|a, b| a.0.time.total_cmp(&b.0.time));
                best[first * count + last] = cheapest.unwrap_or(best[0]);
            }
        }
        best
    }

    fn build(&self, rewriter: &mut Rewriter, best: &[(Part, usize)], first: usize, last: usize) -> NodeId {
        if first == last {
            let (id, transposed) = self.links[first];
            return if transposed { rewriter.dag.transposed(id) } else { id };
        }
        let cut = best[first * self.parts.len() + last].1;
        let operands = [self.build(rewriter, best, first, cut), self.build(rewriter, best, cut + 1, last)];
        rewriter.product(operands[0], operands[1])
    }
}

pub fn reorder(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    (node.op == Op::Product).then_some(())?;
    let operands = [node.args[0], node.args[1]];
    let element = node.shape?.element;
    operands.iter().all(|&operand| rewriter.shape(operand).element.numeric() == element).then_some(())?;
    // A product with other users is tried both as a given, and opened up at the price of computing it twice.
    let mut longest_tried = 2;
    let candidates = [false, true].into_iter().filter_map(|opens_shared| {
        let (links, parts, opened) = Default::default();
        let mut chain = Chain { links, parts, opened, opens_shared, in_loop: !node.invariant };
        let as_written = chain.append_both(rewriter, operands, false, LONGEST_CHAIN, 1.0).time;
        let is_new = chain.parts.len() > longest_tried;
        longest_tried = chain.parts.len().max(longest_tried);
        let best = is_new.then(|| chain.search())?;
        let time = best[chain.parts.len() - 1].0.time;
        (time < REQUIRED_GAIN * as_written).then_some((as_written - time, chain, best))
    });
    let (_, chain, best) = candidates.max_by(|a, b| a.0.total_cmp(&b.0))?;
    rewriter.regroup(&chain.opened)?;
    Some(chain.build(rewriter, &best, 0, chain.parts.len() - 1))
}
