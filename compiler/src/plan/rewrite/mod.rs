//! Rewrites formulas into cheaper ones. Each rule is small, named, and one-way.
//!
//! A rule may change rounding, through the order of sums and products, and with it which entries an inf
//! or nan reaches. It may not hide a nan, or gain speed by cancellation. One that groups products, factors or sums
//! anew says so with [`Rewriter::regroup`], and what it makes is then watched for numbers that leave their range.

mod cells;
mod chain;
mod factors;
mod gates;
mod low_rank;
mod products;
mod pushdown;
mod reshapes;
mod sparse_forms;
mod tallies;
mod transposes;
mod zero_wins;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::dag::{Dag, Node, NodeId};
use super::rescue::{Rescuer, Risks};
use super::{Options, Setting, formulas};
use crate::base::facts::{Constant, Shape};
use crate::ops::{Axis, Cell, Op, Reduction, cost};

pub(super) use reshapes::reshapes_pixels;

/// Gives what should stand for a node, if it applies to it.
type Rule = fn(&mut Rewriter, &Node) -> Option<NodeId>;

/// Rules that change no rounding beyond a cell's own, and bring out the forms that whole formulas are planned with.
const FORMS: &[(&str, Rule)] = &[
    ("double transpose removed", transposes::double),
    ("small power as a product", cells::small_power),
    ("function of constant matrices as one", cells::of_fills),
    ("constant matrix as a scalar", cells::fill_as_scalar),
    ("slope as a plain factor", cells::plain_scaling),
    ("sparse plus low rank solved by Woodbury's identity (guarded by the residual)", low_rank::by_woodbury),
    ("Kronecker product factored part by part", factors::kronecker),
    ("factors shared with a determinant", factors::shared),
    ("factors shared with the transpose", factors::of_transpose),
    ("sparse product only where its mask has entries", sparse_forms::masked_product),
];

/// Rules that move work around. They come first, while products still look like products.
const ALGEBRA: &[(&str, Rule)] = &[
    ("double transpose removed", transposes::double),
    ("transpose moved out of a reduction", transposes::out_of_reduction),
    ("transpose moved under a selection", transposes::into_selected),
    ("transpose moved out of element-wise work", transposes::out_of_cells),
    ("small power as a product", cells::small_power),
    ("factor of one removed", cells::times_ones),
    ("needless reshape removed", reshapes::double),
    ("reshape moved out of element-wise work", reshapes::out_of_cells),
    ("division by a power of two as a product", cells::exact_reciprocal),
    ("constant matrix as a scalar", cells::fill_as_scalar),
    ("slope as a plain factor", cells::plain_scaling),
    ("factor moved out of a product", products::factor_out),
    ("division moved onto a small operand", products::division_in),
    ("scaling moved after a product", products::scaling_out),
    ("common operand factored out", products::common_operand),
    ("product moved into a solve", products::into_solve),
    ("product chain reordered", chain::reorder),
    ("product shared with its transpose", transposes::of_known_product),
    ("transpose moved out of a product", transposes::out_of_product),
    ("sum pushed into a product", pushdown::sum),
    ("diagonal pushed into a product", pushdown::diagonal),
    ("selection pushed into a product", pushdown::selection),
    ("selection pushed into element-wise work", pushdown::through_cells),
    ("first few of a sort without the rest", pushdown::first_few),
    ("many updates of a small matrix as a scatter", tallies::as_scatter),
    ("sum with few rows as an update of those", tallies::as_updates),
    ("updates of all columns as a join", gates::as_join),
];

/// Rules that give a product with a special operand a kernel of its own.
const SPECIAL_OPERANDS: &[(&str, Rule)] = &[
    ("double transpose removed", transposes::double),
    ("inverse as a solve", products::inverse_as_solve),
    ("diagonal matrix as scaling", products::diag_as_scaling),
    ("one-hot product as a scatter", products::one_hot_as_scatter),
    ("one-hot sum as a count", products::one_hot_as_count),
];

/// How deep rules may set each other off.
const DEEPEST: usize = 48;

/// The rules of [`FORMS`], for a DAG with enough work to repay a round of its own.
pub(super) fn prepare(dag: Dag, setting: &Setting) -> Dag {
    if !formulas::is_worth_planning(&dag, setting) {
        return dag;
    }
    sparse_forms::centred(apply(&dag, Round { rules: FORMS, setting, may_regroup: false }, None))
}

pub(super) fn run(dag: Dag, setting: &Setting) -> Dag {
    if !setting.options.optimize && !dag.ids().any(|id| dag[id].op == Op::ZeroWinsProduct) {
        return dag;
    }
    let written = Arc::new(dag);
    in_two_rounds(&written, Some(Rescuer::new(written.clone(), |_| false)), setting)
}

/// Only the rules that need no rescue.
pub fn without_risks(dag: &Dag, options: Options) -> Dag {
    in_two_rounds(&zero_wins::spell_out(dag), None, &Setting::by_itself(options, false))
}

fn in_two_rounds(dag: &Dag, rescuer: Option<Rescuer>, setting: &Setting) -> Dag {
    let (optimize, may_regroup) = (setting.options.optimize, rescuer.is_some());
    let round = |rules| Round { rules, setting, may_regroup };
    let dag = apply(dag, round(if optimize { ALGEBRA } else { &[] }), rescuer);
    let has_special = dag.ids().any(|id| matches!(dag[id].op, Op::Inverse | Op::Diag | Op::OneHot));
    // The first round's rescues cover the second's rules too.
    if optimize && has_special { apply(&dag, round(SPECIAL_OPERANDS), None) } else { dag }
}

#[derive(Clone, Copy)]
struct Round<'a> {
    rules: &'static [(&'static str, Rule)],
    setting: &'a Setting<'a>,
    may_regroup: bool,
}

fn apply(dag: &Dag, round: Round, mut rescuer: Option<Rescuer>) -> Dag {
    let (mut uses, mut rewritten) = Default::default();
    let stored = stored_whole(dag);
    dag.rebuild(|new, old| {
        let plain = round.may_regroup.then(|| zero_wins::as_plain_product(new, old)).flatten();
        let id = plain.unwrap_or_else(|| new.copy(old.node, old.args));
        if round.may_regroup && !round.rules.is_empty() && new.side_of_inverse(id).is_some() {
            new.add_risks(id, Risks::REGROUPED);
        }
        let mut rewriter = Rewriter {
            dag: new,
            round,
            uses: &uses,
            rewritten: &mut rewritten,
            depth: 0,
            shares_factors: factors::are_shared(dag, old.node),
            is_stored: stored[old.id.index()],
            risks: Risks::NONE,
        };
        let id = rewriter.rewrite(id);
        let count: &mut u32 = uses.entry(id).or_default();
        *count = (*count + old.uses[old.id.index()]).min(Dag::KEPT);
        // Rules look through a factor, so the product behind it has the same users.
        if let Op::Cell(Cell::Multiply | Cell::Divide) = new[id].op
            && let Some(&product) = new[id].args.iter().find(|&&arg| new[arg].op == Op::Product)
            && new[id].args.iter().any(|&arg| new[arg].moderate)
        {
            let count = *count;
            uses.entry(product).and_modify(|own| *own = count.max(*own)).or_insert(count);
        }
        rescuer.as_mut().map_or(id, |rescuer| rescuer.guarded(new, old, id))
    })
}

/// Whether each node is an output, or leads to one of its own size by element-wise work alone.
fn stored_whole(dag: &Dag) -> Vec<bool> {
    let (mut stored, size) = (dag.output_flags(), |id: NodeId| dag[id].shape.map(|shape| shape.size()));
    for id in dag.ids().rev() {
        if stored[id.index()] && matches!(dag[id].op, Op::Cell(_) | Op::Convert(_)) {
            dag[id].args.iter().for_each(|&arg| stored[arg.index()] |= size(arg) == size(id));
        }
    }
    stored
}

pub struct Rewriter<'a> {
    dag: &'a mut Dag,
    round: Round<'a>,
    /// The use counts of the nodes that stand for the script's own.
    uses: &'a FxHashMap<NodeId, u32>,
    rewritten: &'a mut FxHashMap<NodeId, NodeId>,
    depth: usize,
    /// What [`factors::are_shared`] says of the script's node.
    shares_factors: bool,
    /// What [`stored_whole`] says of it.
    is_stored: bool,
    /// Those of the nodes that the present rule makes.
    risks: Risks,
}

/// A matrix times or over a scalar.
#[derive(Clone, Copy)]
struct Scaled {
    matrix: NodeId,
    cell: Cell,
    factor: NodeId,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, id: NodeId) -> NodeId {
        if let Some(&known) = self.rewritten.get(&id) {
            self.dag.add_risks(known, self.dag[id].risks);
            return known;
        }
        // Empty matrices are where identities break, and there is nothing to gain on them.
        let is_empty = |id: &NodeId| self.dag[*id].shape.is_some_and(|shape| shape.cells() == 0.0);
        let has_matrix = self.dag[id].args.iter().any(|&arg| self.dag[arg].shape.is_some());
        if !has_matrix
            || self.depth > DEEPEST
            || !self.dag[id].facts.is_complete()
            || self.dag[id].args.iter().chain([&id]).any(is_empty)
        {
            return id;
        }
        let node = self.dag[id].clone();
        self.rewritten.insert(id, id);
        self.depth += 1;
        let (outer_risks, inherited) = (self.risks, self.risks_within(&node));
        let result = self.round.rules.iter().find_map(|&(name, rule)| {
            let noted = self.dag.rewrites.len();
            self.risks = inherited;
            let new = rule(self, &node).filter(|&new| new != id && self.looks_the_same(&node, new));
            self.dag.site = node.site;
            match new {
                Some(new) => {
                    self.dag.rewrites.insert(noted, (node.site, name));
                    self.dag.add_risks(new, self.risks);
                }
                None => self.dag.rewrites.truncate(noted),
            }
            new
        });
        (self.depth, self.risks) = (self.depth - 1, outer_risks);
        self.rewritten.insert(id, result.unwrap_or(id));
        result.unwrap_or(id)
    }

    /// The risks of a node, and of the operands that rules take apart.
    fn risks_within(&self, node: &Node) -> Risks {
        let of = |id: NodeId| self.dag[self.dag.untransposed(id).0].risks;
        match node.op {
            Op::Select(_) | Op::Element | Op::Diagonal => of(node.args[0]),
            _ => node.risks,
        }
    }

    /// Declares that the present rule groups these products, and the node's own, anew. `None` if that is not allowed.
    fn regroup(&mut self, products: &[NodeId]) -> Option<()> {
        self.risks = products.iter().fold(self.risks.and(Risks::REGROUPED), |all, &id| all.and(self.dag[id].risks));
        self.round.may_regroup.then_some(())
    }

    /// No rule may change a result's shape, precision or sparseness.
    fn looks_the_same(&self, old: &Node, new: NodeId) -> bool {
        match (old.shape, self.dag[new].shape) {
            (Some(old), Some(new)) => old.same_kind(&new),
            _ => old.facts == self.dag[new].facts,
        }
    }

    /// Adds a node, and rewrites it in turn.
    fn make(&mut self, op: Op, args: &[NodeId]) -> NodeId {
        let id = self.dag.add(op, args);
        self.dag.add_risks(id, self.risks);
        self.rewrite(id)
    }

    /// Element-wise work. With a sparse operand, whether it stays sparse can depend on a scalar that is not known.
    fn cell(&mut self, cell: Cell, args: &[NodeId]) -> Option<NodeId> {
        let id = self.make(Op::Cell(cell), args);
        self.dag[id].facts.is_complete().then_some(id)
    }

    fn product(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.make(Op::Product, &[left, right])
    }

    fn reduce(&mut self, reduction: Reduction, axis: Axis, matrix: NodeId) -> NodeId {
        let skip_nan = self.dag.constant(Constant::Bool(false));
        self.make(Op::Reduce(reduction, axis), &[matrix, skip_nan])
    }

    fn number(&mut self, value: f64) -> NodeId {
        self.dag.number(value)
    }

    fn shape(&self, id: NodeId) -> Shape {
        self.dag.shape(id)
    }

    fn uses(&self, id: NodeId) -> u32 {
        self.uses.get(&id).copied().unwrap_or(1)
    }

    /// The operands of a product that computes in the precision of both.
    fn as_product(&self, id: NodeId) -> Option<[NodeId; 2]> {
        let operands = self.dag.operands_of(id, &Op::Product)?;
        operands
            .iter()
            .all(|&operand| self.shape(operand).element.numeric() == self.shape(id).element)
            .then_some(operands)
    }

    /// The time that one user saves by doing without a product: its share, since others may need it still.
    fn share_of(&self, product: NodeId) -> f64 {
        let args = &self.dag[product].args;
        cost::product_seconds(&self.shape(args[0]), &self.shape(args[1])) / f64::from(self.uses(product))
    }

    /// A node as a matrix scaled by a factor that may move.
    fn as_scaled(&mut self, id: NodeId) -> Option<Scaled> {
        let moderate = |id: NodeId| self.dag[id].moderate;
        let scaled = match (&self.dag[id].op, &self.dag[id].args[..]) {
            (Op::Cell(Cell::Multiply), &[factor, matrix]) if moderate(factor) => {
                Scaled { matrix, cell: Cell::Multiply, factor }
            }
            (&Op::Cell(cell @ (Cell::Multiply | Cell::Divide)), &[matrix, factor]) if moderate(factor) => {
                Scaled { matrix, cell, factor }
            }
            (Op::Cell(Cell::Negate), &[matrix]) => Scaled { matrix, cell: Cell::Multiply, factor: self.number(-1.0) },
            _ => return None,
        };
        self.dag[scaled.matrix].shape.map(|_| scaled)
    }
}
