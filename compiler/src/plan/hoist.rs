//! Chooses the work that only the first round of a loop does.
//!
//! The work stays where it is, and its result is kept for later rounds. So a loop or branch that never
//! runs costs nothing, and cannot fail.
//!
//! A node's reach is the number of enclosing loops, innermost first, through which its result is kept.

use super::dag::{Dag, NodeId};
use super::roles::as_cell;
use crate::base::effort::Effort;
use crate::base::facts::Shape;
use crate::ops::{Conduct, Op, Reduction};
use crate::program::ValueId;

/// A result of this size is always small enough to keep.
const SMALL_BYTES: f64 = 8e6;
/// Making a result again must take this many times as long as reading it.
const LEAST_GAIN: f64 = 1.75;

/// How many rounds a loop is taken to have, when work that does not change is weighed against work that does.
pub const ASSUMED_ROUNDS: f64 = 10.0;

/// Whether a result may be held for a whole loop, next to the operands that it was made from.
pub fn may_keep(result: &Shape, operand_bytes: f64) -> bool {
    result.bytes() <= SMALL_BYTES.max(operand_bytes)
}

/// Each node's reach. `steady_for` gives through how many loops an input stays as it is, and `most` limits that.
pub fn choose(dag: &mut Dag, most: usize, steady_for: &dyn Fn(ValueId) -> usize) -> Vec<usize> {
    let mut reach = vec![0; dag.node_count()];
    if most == 0 {
        return reach;
    }
    let mut steady = vec![0; dag.node_count()];
    // The time that keeping a node would save in each round, and the size of the inputs that it depends on.
    let mut saving = vec![0.0; dag.node_count()];
    let mut input_bytes = vec![0.0; dag.node_count()];
    let is_candidate = |dag: &Dag, id: NodeId| dag[id].invariant && !dag.is_leaf(id);
    for id in dag.ids() {
        let node = &dag[id];
        let own_bytes = node.shape.map_or(0.0, |shape| shape.bytes());
        let bytes = node.args.iter().map(|arg| input_bytes[arg.index()]).sum::<f64>();
        input_bytes[id.index()] = if dag.is_leaf(id) || matches!(node.op, Op::Leaf(_)) { own_bytes } else { bytes };
        steady[id.index()] = match node.op {
            _ if !node.invariant => 0,
            // A scalar whose value the plan relies on is a constant to it.
            Op::Load(value) if node.facts.constant().is_none() => steady_for(value).min(most),
            _ => node.args.iter().map(|arg| steady[arg.index()]).min().unwrap_or(most),
        };
        if is_candidate(dag, id) {
            let time =
                own_effort(dag, id).usual_seconds() + node.args.iter().map(|arg| saving[arg.index()]).sum::<f64>();
            let reading = dag.pass(id).usual_seconds();
            let keep = match node.op {
                Op::Factor | Op::Decompose(_) => true,
                Op::Leaf(_) | Op::Unbuilt(_) => false,
                Op::Rescue(_) => reach[node.args[0].index()] > 0,
                // Apart from the rounds' own pass over a formula, it would need that stored.
                Op::Reduce(Reduction::Extent, _) if as_cell(dag, node.args[0]).is_some() => {
                    reach[node.args[0].index()] > 0
                }
                _ => time > LEAST_GAIN * reading && node.shape.is_none_or(|shape| may_keep(&shape, bytes)),
            };
            reach[id.index()] = if keep { steady[id.index()] } else { 0 };
            saving[id.index()] = if keep { 0.0 } else { time };
        }
    }
    let outputs = dag.output_flags();
    for id in dag.ids().rev() {
        let users = dag.users(id).map(|user| reach[user.index()]).min();
        let needed = if outputs[id.index()] { 0 } else { users.unwrap_or(most) };
        if is_candidate(dag, id) {
            reach[id.index()] = reach[id.index()].max(needed.min(steady[id.index()]));
        }
        if reach[id.index()] > needed && !matches!(dag[id].op, Op::Reduce(Reduction::Extent, _)) {
            dag.site = dag[id].site;
            dag.note("kept from the loop's first round");
        }
    }
    reach
}

fn own_effort(dag: &Dag, id: NodeId) -> Effort {
    let node = &dag[id];
    let reading = |counts: &dyn Fn(NodeId) -> bool| {
        node.args.iter().filter(|&&arg| counts(arg)).map(|&arg| dag.pass(arg)).sum::<Effort>()
    };
    let is_streamed_anyway = |arg: NodeId| {
        dag[arg].shape.is_some_and(|shape| shape.bytes() > SMALL_BYTES)
            && dag.users(arg).any(|user| !dag[user].invariant && as_cell(dag, user).is_some())
    };
    match &node.op {
        op if op.is(Conduct::View) => Effort::default(),
        Op::Fill | Op::Element => Effort::default(),
        Op::Select(_) => dag.pass(id),
        // It fuses with the work that makes its other operands.
        Op::Cell(_) => dag.arithmetic(id) + reading(&|arg| dag.is_leaf(arg) && !is_streamed_anyway(arg)),
        _ => dag.arithmetic(id) + reading(&|_| true) + dag.pass(id) * 2.0,
    }
}
