//! Keeps a cheaper form from changing more than rounding.
//!
//! `A * (B * x)` can overflow where `(A * B) * x` does not, and a plain product gives nan where a zero should win. The
//! plan takes the cheap form all the same, and *watches* the sizes of the numbers on the way. Where the value is needed
//! whole, an [`Op::Rescue`] looks at what was seen, and in the rare case of a doubt computes the value as it was written.

mod watch;

use std::sync::{Arc, OnceLock};

use super::dag::{Args, Dag, NodeId, Old};
use super::excerpt::{excerpt, reached};
use super::{Options, Plan, Setting, rewrite};
use crate::ops::{Cell, Labels, Op, Reduction};
use watch::Watch;

/// A value is rescued once this many risks lie in a row behind it, so that neither the watches nor their bounds pile up.
const MOST_EXPOSURE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Risks {
    /// Its products, factors or sums are grouped otherwise than in the script.
    pub regrouped: bool,
    /// It stands for a product in which zeros win.
    pub ignores_zeros: bool,
}

impl Risks {
    pub const NONE: Risks = Risks { regrouped: false, ignores_zeros: false };
    pub const REGROUPED: Risks = Risks { regrouped: true, ..Self::NONE };
    pub const IGNORES_ZEROS: Risks = Risks { ignores_zeros: true, ..Self::NONE };

    pub fn and(self, other: Risks) -> Risks {
        Risks { regrouped: self.regrouped || other.regrouped, ignores_zeros: self.ignores_zeros || other.ignores_zeros }
    }
}

impl Dag {
    /// Only products, sums and scalings can carry a risk.
    pub(super) fn add_risks(&mut self, id: NodeId, risks: Risks) {
        let (inner, _) = self.untransposed(id);
        let is_arithmetic = matches!(
            self[inner].op,
            Op::Product
                | Op::Solve
                | Op::SolveTransposed
                | Op::Substitute { .. }
                | Op::KronProduct
                | Op::Scatter(Labels::Rows)
                | Op::Reduce(Reduction::Sum | Reduction::Mean, _)
                | Op::Cell(Cell::Multiply | Cell::Divide | Cell::Add | Cell::Subtract)
        );
        if is_arithmetic && risks != Risks::NONE {
            let exposure = self.exposure_of(&self[inner].args) + 1;
            self.node_mut(inner).risks = self[inner].risks.and(risks);
            [inner, id].into_iter().for_each(|id| self.node_mut(id).exposure = exposure);
        }
    }
}

#[derive(Debug)]
pub struct Rescue {
    watch: Watch,
    written: Arc<Dag>,
    /// The value and what it is computed from, as nodes of `written`.
    root: NodeId,
    leaves: Vec<NodeId>,
    as_written: OnceLock<Plan>,
    /// With all rules but those that can cancel.
    unguarded: OnceLock<Plan>,
}

impl Rescue {
    /// How many of its operands, after the first, are watched. The leaves follow them.
    pub fn watched(&self) -> usize {
        self.watch.nodes.len()
    }

    /// The plan that must compute the value again, given the Float that each watched operand is. It loads each leaf by
    /// its position, and stores one result.
    pub fn plan_if_needed(&self, seen: impl Fn(usize) -> f64, options: Options) -> Option<&Plan> {
        let written = || excerpt(&self.written, self.root, &self.leaves, options.optimize);
        if !self.watch.passes(&seen) {
            let as_written = || rewrite::without_risks(&written(), options);
            return Some(self.as_written.get_or_init(|| super::by_itself(as_written(), self.leaves.len(), options)));
        }
        let unguarded = || super::optimized(written(), &Setting::by_itself(options, false));
        self.watch
            .has_doubts(seen)
            .then(|| self.unguarded.get_or_init(|| super::by_itself(unguarded(), self.leaves.len(), options)))
    }
}

/// A derivative that sums over the examples, and then goes into an update. Were the update rescued in its place, that would
/// keep the old weights from being overwritten, and part the optimizer's pass.
fn is_slope_of_weights(dag: &Dag, id: NodeId) -> bool {
    let is_dense_cell =
        |user: NodeId| matches!(dag[user].op, Op::Cell(_)) && dag[user].shape.is_some_and(|own| !own.sparse);
    let is_update = |user: NodeId| is_dense_cell(user) && dag.users(user).all(is_dense_cell);
    dag[id].op == Op::ZeroWinsProduct && dag[dag[id].args[0]].op == Op::Transpose && dag.users(id).all(is_update)
}

/// Adds the rescues while a DAG is rewritten.
pub(super) struct Rescuer {
    written: Arc<Dag>,
    /// For each written node, whether it exists as a whole, however the rest is rewritten and fused.
    is_whole: Vec<bool>,
}

impl Rescuer {
    /// `dissolves` tells of further nodes that rules may do without.
    pub fn new(written: Arc<Dag>, dissolves: impl Fn(NodeId) -> bool) -> Rescuer {
        let mut is_whole = written.output_flags();
        // Whether rules or fusion may do without a node's own result, and without its operands'.
        let mut may_dissolve = vec![false; written.node_count()];
        for id in written.ids() {
            let node = &written[id];
            may_dissolve[id.index()] = match node.op {
                Op::Select(_) | Op::Element | Op::Diagonal => {
                    may_dissolve[written.untransposed(node.args[0]).0.index()]
                }
                Op::Cell(_) | Op::Convert(_) | Op::Densify | Op::Fill | Op::Spread | Op::Reduce(..) => true,
                Op::Product | Op::ZeroWinsProduct | Op::Transpose | Op::Diag | Op::OneHot => true,
                Op::Inverse | Op::Solve => true,
                _ if let Some(strips) = node.op.strips() => strips.yields_rows,
                _ => dissolves(id) || rewrite::reshapes_pixels(&written, id),
            };
            let piped =
                node.op.strips().map_or(if may_dissolve[id.index()] { node.args.len() } else { 0 }, |own| own.streamed);
            node.args[piped..].iter().for_each(|arg| is_whole[arg.index()] = true);
            is_whole[id.index()] |= !may_dissolve[id.index()] || is_slope_of_weights(&written, id);
        }
        Rescuer { written, is_whole }
    }

    /// What stands for a written node that has been rewritten to `value`.
    pub fn guarded(&mut self, dag: &mut Dag, old: Old, value: NodeId) -> NodeId {
        let stored = |id: NodeId| dag[id].shape.map_or(0.0, |shape| shape.stored());
        let is_small =
            || dag[value].op == Op::Product && dag[value].args.iter().any(|&arg| stored(arg) >= stored(value));
        self.is_whole[old.id.index()] |= dag[value].exposure > MOST_EXPOSURE && is_small();
        if dag[value].exposure == 0 || !self.is_whole[old.id.index()] {
            return value;
        }
        let written = &self.written;
        let is_leaf = |id: NodeId| id != old.id && self.is_whole[id.index()];
        let mut leaves = reached(written, old.id, |id| !is_leaf(id));
        leaves.retain(|&id| is_leaf(id) && written[id].facts.constant().is_none());
        dag.site = old.node.site;
        dag.node_mut(value).value = dag[value].value.or(old.node.value);
        let watch = Watch::of(dag, value);
        let rest = watch.nodes.iter().copied().chain(leaves.iter().map(|leaf| old.translated[leaf.index()]));
        let args: Args = [value].into_iter().chain(rest).collect();
        let rescue = dag.insert(Op::Rescue(dag.rescues.len()), &args, dag[value].facts.clone());
        let (as_written, unguarded) = Default::default();
        dag.rescues
            .push(Rescue { watch, written: written.clone(), root: old.id, leaves, as_written, unguarded }.into());
        rescue
    }
}
