//! Wide intermediates, such as attention's weights or a kernel matrix, which should never exist whole.

use rustc_hash::FxHashMap;

use super::Options;
use super::dag::{Args, Dag, NodeId};
use super::excerpt::reached;
use super::fuse::Group;
use crate::base::facts::Shape;
use crate::ops::Op;

const FEWEST_ELEMENTS: f64 = (1 << 21) as f64;
/// It must be this many times as large as what it is made from, or into.
const LEAST_GROWTH: f64 = 4.0;
/// From this size on, a matrix that two passes need is made in each of them.
const MOST_STORED_BYTES: f64 = 5e8;
/// The same for one that is constant, or unfolded from batches: if that only copies, and if it computes.
const MOST_UNFOLDED_BYTES: [f64; 2] = [1e5, 4e6];
const MOST_REPEATED_NODES: usize = 32;

pub fn is_wide(dag: &Dag, op: &Op, args: &[NodeId], result: &Shape) -> bool {
    let operands = || args.iter().filter_map(|&arg| dag[arg].shape);
    let grows = || LEAST_GROWTH * operands().map(|shape| shape.stored()).sum::<f64>() <= result.cells();
    result.cells() >= FEWEST_ELEMENTS
        && !result.sparse
        && match op {
            Op::Product => grows() && operands().all(|shape| !shape.sparse),
            Op::Spread | Op::Densify | Op::Fill => grows(),
            Op::Cell(_) | Op::Convert(_) => args.iter().any(|&arg| dag[arg].is_wide),
            _ => false,
        }
}

pub fn is_unfolded(dag: &Dag, op: &Op, args: &[NodeId], result: &Shape) -> bool {
    match op {
        Op::Cell(_) | Op::Convert(_) => args.iter().any(|&arg| dag[arg].is_unfolded),
        _ => op.strips().is_some_and(|strips| strips.streamed == 0) && result.cells() > dag.shape(args[0]).cells(),
    }
}

/// Whether a product makes a wide matrix, or makes a small one of it.
pub fn is_streamed(dag: &Dag, product: NodeId, side_elements: usize) -> bool {
    let node = &dag[product];
    let streamed = if node.op == Op::Cross { &node.args[..2] } else { &node.args[..1] };
    let dwarfs = |&arg: &NodeId| dag[arg].is_wide && LEAST_GROWTH * side_elements as f64 <= dag.shape(arg).cells();
    node.is_wide || streamed.iter().any(dwarfs)
}

fn group_of_each(groups: &[Group]) -> FxHashMap<NodeId, usize> {
    groups.iter().enumerate().flat_map(|(number, group)| group.nodes.iter().map(move |&id| (id, number))).collect()
}

/// The DAG in which each pass makes its own huge intermediates, if any is stored only for a later pass.
pub fn without_storing(dag: &Dag, groups: &[Group], options: Options) -> Option<Dag> {
    let is_huge = |id: NodeId| {
        let has = |bytes: f64| dag.shape(id).bytes() >= bytes.min(options.cluster.large[0]);
        let only_copies = || dag[id].op.strips().is_some() && dag.flops(id) <= dag.shape(id).cells();
        dag[id].is_wide && has(MOST_STORED_BYTES)
            || (dag[id].is_unfolded || dag[id].op == Op::Fill) && has(MOST_UNFOLDED_BYTES[usize::from(!only_copies())])
    };
    (options.optimize && dag.ids().any(is_huge)).then_some(())?;
    let (group_of, outputs) = (group_of_each(groups), dag.output_flags());
    let is_piped = |id: NodeId| {
        let streams = |user: NodeId| {
            let first_whole =
                if dag[user].op == Op::Product { Some(1) } else { dag[user].op.strips().map(|own| own.streamed) };
            groups[group_of[&user]].is_stage && first_whole.is_none_or(|first| !dag[user].args[first..].contains(&id))
        };
        is_huge(id) && !outputs[id.index()] && dag.users(id).all(streams)
    };
    let is_repeated = |operand: NodeId, user: NodeId| {
        let is_cheap = || {
            let cone = reached(dag, operand, is_huge);
            let is_small = |id: NodeId| {
                dag[id].shape.is_none_or(|shape| LEAST_GROWTH * shape.stored() <= dag.shape(operand).cells())
            };
            let is_at_hand = |id: NodeId| is_small(id) || dag[operand].is_unfolded && !is_huge(id);
            cone.len() <= MOST_REPEATED_NODES && cone.into_iter().all(|id| is_piped(id) || is_at_hand(id))
        };
        is_piped(operand) && group_of[&operand] != group_of[&user] && is_cheap()
    };
    dag.ids().any(|id| dag[id].args.iter().any(|&arg| is_repeated(arg, id))).then_some(())?;
    let mut repeats: FxHashMap<(NodeId, usize), NodeId> = FxHashMap::default();
    let repeating = dag.rebuild(|new, old| {
        new.stop_sharing();
        let mut args = Args::from(old.args);
        for (arg, &operand) in args.iter_mut().zip(&old.node.args).filter(|pair| is_repeated(*pair.1, old.id)) {
            let group = group_of[&old.id];
            for id in reached(dag, operand, is_huge).into_iter().filter(|&id| is_huge(id)) {
                let own = |arg: &NodeId| repeats.get(&(*arg, group)).copied().unwrap_or(old.translated[arg.index()]);
                let args: Args = dag[id].args.iter().map(own).collect();
                repeats.entry((id, group)).or_insert_with(|| {
                    let repeat = new.copy(&dag[id], &args);
                    new.node_mut(repeat).is_repeat = true;
                    repeat
                });
            }
            *arg = repeats[&(operand, group)];
            new.note("wide matrix made again in place of being stored");
        }
        new.copy(old.node, &args)
    });
    Some(repeating.without_dead_nodes())
}

/// Passes that were apart only while they shared a stored matrix may have become one, which need make it only once.
pub fn without_twins(dag: &Dag, groups: &[Group]) -> Dag {
    let (group_of, mut made) = (group_of_each(groups), FxHashMap::default());
    dag.rebuild(|new, old| {
        let mut copy = || new.copy(old.node, old.args);
        match old.node.is_repeat {
            true => *made.entry((group_of[&old.id], old.node.op.clone(), Args::from(old.args))).or_insert_with(copy),
            false => copy(),
        }
    })
}
