//! Puts a plan together from its groups of nodes, and marks the last use of each value.

use rustc_hash::FxHashMap;

use super::build::Built;
use super::dag::{Dag, NodeId};
use super::fuse::Group;
use super::roles::{FEW_SIDE_ELEMENTS, checks_positions, side_elements};
use super::{Options, Plan, Slot, Step, Work, stage_builder};
use crate::ops::Op;

pub fn assemble(dag: Dag, groups: &[Group], reach: &[usize], built: Built, options: Options) -> Plan {
    let outputs = dag.output_flags();
    let mut steps: Vec<Step> = groups.iter().map(|group| step(&dag, group, &outputs, reach, options)).collect();

    let outlasts_a_use = |&id: &NodeId| {
        reach[id.index()] > 0 && outputs[id.index()]
            || dag.users(id).any(|user| reach[user.index()] < reach[id.index()])
    };
    let retained: Vec<_> = dag.ids().filter(outlasts_a_use).map(|id| (id.index(), reach[id.index()])).collect();
    // Constants and retained values stay in their slots from one run to the next.
    let mut read_later: Vec<bool> = dag.ids().map(|id| matches!(dag[id].op, Op::Constant(_))).collect();
    retained.iter().for_each(|&(slot, _)| read_later[slot] = true);
    let mut is_last = |slot: Slot| !std::mem::replace(&mut read_later[slot], true);
    let mut stores: Vec<_> =
        dag.outputs.iter().rev().map(|&(id, value)| (id.index(), is_last(id.index()), value)).collect();
    stores.reverse();
    for (slot, last) in steps.iter_mut().rev().flat_map(|step| step.args.iter_mut().rev()) {
        *last = is_last(*slot);
    }

    let (mut slot_of, mut constants) = (FxHashMap::default(), Vec::new());
    for id in dag.ids() {
        match &dag[id].op {
            Op::Load(value) => drop(slot_of.insert(*value, id.index())),
            Op::Constant(constant) => constants.push((id.index(), constant.clone())),
            _ => {}
        }
    }
    let loads = built.inputs.iter().map(|input| (*input, slot_of.get(&input.value).copied())).collect();
    Plan { guards: built.guards, loads, constants, steps, stores, retained, end: built.end, dag }
}

fn step(dag: &Dag, group: &Group, outputs: &[bool], reach: &[usize], options: Options) -> Step {
    let first = group.nodes[0];
    // With nothing to fuse with, a sizeable product does better by its own blocking.
    let is_lone_product = group.nodes.len() == 1 && side_elements(dag, first) > FEW_SIDE_ELEMENTS;
    let (work, args, results) = if group.is_stage && !is_lone_product {
        let (stage, args, results) = stage_builder::build(dag, &group.nodes, outputs, options);
        (Work::Stage(stage.into()), args, results)
    } else {
        let node = &dag[first];
        let is_lower = node.is_half
            && matches!(node.op, Op::Product | Op::Cross)
            && node.args[..2].iter().all(|&arg| !dag.shape(arg).sparse);
        let op = if is_lower { Op::Lower { crosses: node.op == Op::Cross } } else { node.op.clone() };
        (Work::Apply(op), node.args.to_vec(), vec![first])
    };
    // A stage fails over a bad label, or for lack of memory for its largest result.
    let bytes = |id: NodeId| dag[id].shape.map_or(0.0, |shape| shape.bytes());
    let largest = results.iter().copied().max_by(|&a, &b| bytes(a).total_cmp(&bytes(b)));
    let blamed = group.nodes.iter().copied().find(|&id| checks_positions(&dag[id].op)).or(largest).unwrap_or(first);
    Step {
        work,
        args: args.iter().map(|arg| (arg.index(), false)).collect(),
        results: results.iter().map(|result| result.index()).collect(),
        nodes: group.nodes.clone(),
        site: dag[blamed].site,
        reach: reach[first.index()],
    }
}
