//! Follows the layouts of matrices through a plan, as a run would find them.

use rustc_hash::FxHashMap;

use crate::blocks::{
    self, Choice, Cluster, DRIVER, Grid, Held, Layout, Method, Placement, Request, Schedule, Strategy, Target, Traffic,
    Window,
};
use crate::facts::{Constant, Shape};
use crate::ops::{Index, Op, Selection};
use crate::plan::{NodeId, Plan, Step, Work};
use crate::program::ValueId;

/// Of the values that are distributed.
pub type Layouts = FxHashMap<ValueId, Layout>;

/// Where one step runs.
#[derive(Default)]
pub struct Placed {
    /// How many nodes have tasks.
    pub nodes: usize,
    pub bytes_moved: f64,
    pub method: Option<Method>,
    /// Each product's strategy, and its share of the bytes moved.
    pub products: Vec<(NodeId, Choice, f64)>,
    /// The operands that come to the driver.
    pub gathers: Vec<NodeId>,
    /// The blocks down and across of each result that is distributed.
    pub blocks: Vec<Option<[usize; 2]>>,
}

/// The layout of the result of an operator that needs no plan, given its first operand's.
pub fn of_unplanned(cluster: &Cluster, op: &Op, result: Option<Shape>, operand: Option<&Layout>) -> Option<Layout> {
    match op {
        Op::Read | Op::Input(_) | Op::Field(_) => {
            result.filter(|shape| cluster.spreads(shape.bytes())).map(|shape| cluster.natural(&shape))
        }
        Op::SetElement => operand.cloned(),
        _ => None,
    }
}

/// Also gives the layouts of the plan's outputs. `read` tells the shape of a file's matrix.
pub fn place_steps(
    plan: &Plan,
    cluster: &Cluster,
    known: &Layouts,
    read: &dyn Fn(NodeId) -> Option<Shape>,
) -> (Vec<Placed>, Layouts) {
    let dag = &plan.dag;
    let mut layouts: Vec<Option<Layout>> = vec![None; dag.node_count()];
    for (input, slot) in plan.loads.iter().filter_map(|(input, slot)| Some((input, (*slot)?))) {
        let shape = dag[NodeId::new(slot)].shape.filter(|shape| shape.cells() > 0.0);
        // A size that depends on data was guessed only after the layout was.
        let resized = |(layout, shape): (&Layout, Shape)| {
            if layout.size() == shape.size() { layout.clone() } else { cluster.natural(&shape) }
        };
        layouts[slot] = known.get(&input.value).zip(shape).map(resized);
    }
    let mut steps = Vec::new();
    for step in &plan.steps {
        if let Work::Apply(Op::Rescue(_)) = step.work {
            layouts[step.results[0]] = layouts[step.args[0].0].clone();
            steps.push(Placed { blocks: vec![None], ..Placed::default() });
            continue;
        }
        let held = |&(slot, _): &(usize, bool)| {
            let node = &dag[NodeId::new(slot)];
            Held {
                shape: node.shape,
                layout: layouts[slot].as_ref().filter(|_| node.shape.is_some()),
                constant: node.facts.constant().cloned(),
            }
        };
        let operands: Vec<Held> = step.args.iter().map(held).collect();
        let shape = |&slot: &usize| match step.work {
            Work::Apply(Op::Read) => read(NodeId::new(slot)),
            _ => dag[NodeId::new(slot)].shape,
        };
        let results: Vec<_> = step.results.iter().map(shape).collect();
        let wants_rows = plan.wants_rows_of(step);
        let (mut placed, made) = place(
            plan,
            step,
            &Request { cluster, work: &step.work, operands: &operands, results: &results, wants_rows },
        );
        placed.blocks =
            made.iter().map(|layout| layout.as_ref().map(|layout| [0, 1].map(|axis| layout.bands(axis)))).collect();
        step.results.iter().zip(made).for_each(|(&slot, layout)| layouts[slot] = layout);
        steps.push(placed);
    }
    (steps, dag.outputs.iter().filter_map(|&(id, value)| Some((value, layouts[id.index()].clone()?))).collect())
}

fn place(plan: &Plan, step: &Step, request: &Request) -> (Placed, Vec<Option<Layout>>) {
    let gathering = |from: usize| {
        let distributed = (from..step.args.len()).filter(|&arg| request.operands[arg].layout.is_some());
        let gathers: Vec<NodeId> = distributed.clone().map(|arg| NodeId::new(step.args[arg].0)).collect();
        let bytes_moved = distributed
            .filter_map(|arg| {
                Some(blocks::bytes_to_driver(&request.operands[arg].shape?, request.operands[arg].layout?))
            })
            .sum();
        Placed { gathers, bytes_moved, ..Placed::default() }
    };
    let (schedule, choice) = match (blocks::place(request), &step.work) {
        (Placement::Tasks(schedule), _) => (schedule, None),
        (Placement::Product(schedule, choice), _) => (schedule, Some(choice)),
        (Placement::Factored(method), Work::Apply(op)) => {
            let stays = |shape: &Shape| {
                *op == Op::Factor || method == Method::Panels && !request.cluster.brings_back(shape.bytes())
            };
            let layout = request.results[0].filter(stays).map(|shape| request.cluster.natural(&shape));
            return (Placed { method: Some(method), ..Placed::default() }, vec![layout]);
        }
        (Placement::Rearranged, Work::Apply(op)) => {
            let (layout, bytes) = rearranged(request, op);
            let mut placed = gathering(first_gathered(request, op));
            placed.bytes_moved += bytes;
            return (placed, vec![layout]);
        }
        _ => {
            let placed = gathering(0);
            return (
                Placed { products: vec![(step.nodes[0], Choice::LOCAL, placed.bytes_moved)], ..placed },
                Vec::new(),
            );
        }
    };
    let traffic = schedule.traffic(request.operands);
    let mut nodes: Vec<usize> = schedule.calls.iter().map(|call| call.node).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let products = match choice {
        Some(choice) => vec![(step.nodes[0], choice, traffic.total())],
        None => step.nodes.iter().filter_map(|&id| fused_product(plan, step, id, nodes.len(), &traffic)).collect(),
    };
    let layouts =
        schedule.results.into_iter().map(|target| (!target.goes_to_driver).then_some(target.layout)).collect();
    (Placed { nodes: nodes.len(), bytes_moved: traffic.total(), products, ..Placed::default() }, layouts)
}

/// In a stage, a product with a small matrix is a broadcast, and one that adds up over the rows a CPMM.
fn fused_product(
    plan: &Plan,
    step: &Step,
    id: NodeId,
    nodes: usize,
    traffic: &Traffic,
) -> Option<(NodeId, Choice, f64)> {
    let node = &plan.dag[id];
    let choice = match node.op {
        Op::Product => Choice { strategy: Strategy::Broadcast, split: [nodes, 1, 1] },
        Op::Cross | Op::Scatter => Choice { strategy: Strategy::Cpmm, split: [1, nodes, 1] },
        _ => return None,
    };
    let fetched = step.args.iter().zip(&traffic.by_operand).filter(|(arg, _)| node.args.contains(&NodeId::new(arg.0)));
    let returned = step.results.iter().zip(&traffic.by_result).filter(|(slot, _)| **slot == id.index());
    Some((id, choice, fetched.map(|pair| pair.1).chain(returned.map(|pair| pair.1)).sum()))
}

/// The operands from this one on come to the driver: lists of positions, and a value for a matrix that is there.
fn first_gathered(request: &Request, op: &Op) -> usize {
    match op {
        Op::Select(selection) if blocks::filters_rows(*selection, request.operands) => 2,
        Op::Select(_) | Op::Assign(..) if request.operands[0].layout.is_none() => 1,
        Op::Select(_) => 1,
        Op::Assign(..) => 2,
        Op::Output(_) | Op::Plot | Op::Graph(_) => 0,
        _ => request.operands.len(),
    }
}

/// The layout of the result, and the bytes that move.
fn rearranged(request: &Request, op: &Op) -> (Option<Layout>, f64) {
    let (cluster, operands, result) = (request.cluster, request.operands, request.results[0]);
    let first = operands.first().and_then(|held| held.layout);
    if let (Op::Write, [path, Held { shape: Some(shape), layout: Some(layout), .. }, format, ..]) = (op, operands) {
        let ends = |held: &Held, end: &str| matches!(&held.constant, Some(Constant::String(text)) if text.to_lowercase().ends_with(end));
        let by_nodes =
            ends(path, "/") || ends(if ends(format, "") { format } else { path }, "npy") && !ends(path, ".gz");
        return (None, if by_nodes { 0.0 } else { blocks::bytes_to_driver(shape, layout) });
    }
    let Some(shape) = result.filter(|shape| shape.cells() > 0.0) else {
        return (first.filter(|_| matches!(op, Op::Select(_) | Op::Assign(..))).cloned(), 0.0);
    };
    let int =
        |arg: usize| operands[arg].constant.as_ref().and_then(|constant| constant.int()).map_or(0, |int| int as usize);
    let copied = |from: Option<&Layout>, target: Target| {
        let bytes =
            Schedule::copying(target.clone()).traffic(&[Held { shape: result, layout: from, constant: None }]).total();
        ((!target.goes_to_driver).then_some(target.layout), bytes)
    };
    let kept = |layout: Layout| Target::kept(shape, layout);
    match (op, first) {
        (Op::Transpose, _) => (first.map(Layout::transposed), 0.0),
        (Op::Assign(..), _) | (Op::Cache, Some(_)) => (first.cloned(), 0.0),
        (Op::Cache, None) if cluster.spreads(shape.bytes()) => copied(None, kept(cluster.natural(&shape))),
        (Op::Partition, _) => copied(first, kept(cluster.dealt(&shape, [int(1), int(2)]))),
        (&Op::Select(Selection::Grid(rows, cols)), Some(layout)) => {
            let starts = [(rows, 1), (cols, 1 + rows.operand_count())].map(|(index, arg)| match index {
                Index::All | Index::Listed => 0,
                _ => int(arg),
            });
            let (whole, size) = (layout.size(), shape.size());
            let range = |axis: usize| {
                let start = starts[axis].min(whole[axis] - size[axis].min(whole[axis]));
                start..start + size[axis]
            };
            // Listed positions are taken to be spread evenly, and in no order.
            let is_shuffled = [rows, cols]
                .iter()
                .zip(0..)
                .any(|(&index, axis)| index == Index::Listed && (layout.bands(axis) > 1 || size[axis] > whole[axis]));
            if is_shuffled {
                let target = Target::tiles(cluster, shape, cluster.natural(&shape));
                return (
                    (!target.goes_to_driver).then_some(target.layout),
                    shape.bytes() * (1.0 - 1.0 / cluster.nodes as f64),
                );
            }
            let view = layout.window(&Window([range(0), range(1)]));
            copied(Some(&view), Target::tiles(cluster, shape, view.clone()))
        }
        (Op::Join { row_lengths, .. }, _) if operands.iter().any(|held| held.layout.is_some()) => {
            let item = |held: &Held| match (held.layout, held.shape.map_or([1, 1], |shape| shape.size())) {
                (Some(layout), _) => Some(layout.clone()),
                (None, size) => (!size.contains(&0)).then(|| Grid::single(size, DRIVER)),
            };
            let joined = Grid::of_literal(row_lengths, operands.iter().map(item));
            copied(Some(&joined), Target::tiles(cluster, shape, blocks::layout_of_join(cluster, &shape, operands)))
        }
        _ => (of_unplanned(cluster, op, result, first), 0.0),
    }
}
