//! Chooses the work that only the first round of a loop does.
//!
//! The work stays where it is, and its result is kept for later rounds. So a loop or branch that never
//! runs costs nothing, and cannot fail.

use super::dag::{Dag, NodeId};
use super::roles::as_cell;
use crate::facts::Shape;
use crate::ops::{Op, Reduction, cost};

/// A result of this size is always small enough to keep.
const SMALL_BYTES: f64 = 8e6;

/// Whether a result may be held for a whole loop, next to the operands that it was made from.
pub fn may_keep(result: &Shape, operand_bytes: f64) -> bool {
    result.bytes() <= SMALL_BYTES.max(operand_bytes)
}

/// For each node, whether it runs once.
pub fn choose(dag: &mut Dag, enabled: bool) -> Vec<bool> {
    let mut once = vec![false; dag.node_count()];
    if !enabled {
        return once;
    }
    // The time that keeping a node would save in each round, and the size of the inputs that it depends on.
    let mut saving = vec![0.0; dag.node_count()];
    let mut input_bytes = vec![0.0; dag.node_count()];
    let is_candidate = |dag: &Dag, id: NodeId| dag[id].invariant && !dag.is_leaf(id);
    for id in dag.ids() {
        let node = &dag[id];
        let own_bytes = node.shape.map_or(0.0, |shape| shape.bytes());
        let bytes = node.args.iter().map(|arg| input_bytes[arg.index()]).sum::<f64>();
        input_bytes[id.index()] = if dag.is_leaf(id) { own_bytes } else { bytes };
        if is_candidate(dag, id) {
            let time = own_time(dag, id) + node.args.iter().map(|arg| saving[arg.index()]).sum::<f64>();
            let reading = node.shape.as_ref().map_or(0.0, cost::pass_time);
            let keep = match node.op {
                Op::Factor => true,
                Op::Rescue(_) => once[node.args[0].index()],
                // Apart from the rounds' own pass over a formula, it would need that stored.
                Op::Reduce(Reduction::Extent, _) if as_cell(dag, node.args[0]).is_some() => once[node.args[0].index()],
                _ => time > 2.0 * reading && node.shape.is_none_or(|shape| may_keep(&shape, bytes)),
            };
            once[id.index()] = keep;
            saving[id.index()] = if keep { 0.0 } else { time };
        }
    }
    let outputs = dag.output_flags();
    for id in dag.ids().rev() {
        let needed_later = outputs[id.index()] || dag.users(id).any(|user| !once[user.index()]);
        once[id.index()] |= is_candidate(dag, id) && !needed_later;
        if once[id.index()] && needed_later && !matches!(dag[id].op, Op::Reduce(Reduction::Extent, _)) {
            dag.site = dag[id].site;
            dag.note("kept from the loop's first round");
        }
    }
    once
}

fn own_time(dag: &Dag, id: NodeId) -> f64 {
    let node = &dag[id];
    let reading = |arg: &NodeId| dag[*arg].shape.as_ref().map_or(0.0, cost::pass_time);
    let producing = node.shape.as_ref().map_or(0.0, cost::pass_time);
    match node.op {
        Op::Transpose | Op::Fill | Op::Element | Op::Reshape | Op::Field(_) | Op::Rescue(_) => 0.0,
        Op::Select(_) => producing,
        Op::Cell(cell) => {
            let inputs: f64 = node.args.iter().filter(|&&arg| dag.is_leaf(arg)).map(reading).sum();
            inputs + 4.0 * cell.cost() * dag.flops(id)
        }
        _ => dag.flops(id) + node.args.iter().map(reading).sum::<f64>() + 2.0 * producing,
    }
}
