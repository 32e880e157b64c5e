//! Follows the layouts of matrices through a plan, as a run would find them.

use rustc_hash::FxHashMap;

use crate::base::facts::{Facts, Shape};
use crate::blocks::{self, Destination, Held, Placement, Rearrangement, Request, Traffic};
use crate::layout::{Choice, Cluster, Layout, Method, Strategy};
use crate::ops::{Conduct, Op};
use crate::plan::{NodeId, Plan, Step, Work};
use crate::program::{Apply, ValueId};

/// Where a value lies.
#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// `None` for what is on the driver.
    pub layout: Option<Layout>,
    /// Whether it is a tuple whose large matrices are on the nodes.
    has_blocks: bool,
    /// Whether it rests on data, on a guess or on the way that a run takes, so that the run may differ.
    pub is_estimate: bool,
}

impl Expected {
    /// Of a value that the walk has not seen being made.
    const UNSEEN: Expected = Expected { layout: None, has_blocks: false, is_estimate: true };

    pub(super) fn likely(layout: Option<Layout>) -> Expected {
        Expected { layout, ..Expected::UNSEEN }
    }
}

#[derive(Default)]
pub struct Known {
    pub values: FxHashMap<ValueId, Expected>,
    /// The layout of the latest graph in parts.
    pub vertices: Option<Layout>,
}

impl Known {
    pub fn layout_of(&self, value: ValueId) -> Option<&Layout> {
        self.values.get(&value)?.layout.as_ref()
    }

    /// A graph lies as a vector with an element for each of its vertices does.
    fn note(&mut self, made: &mut Expected, facts: &Facts, cluster: &Cluster) {
        if let (Facts::Graph(graph), Some(layout)) = (facts, &mut made.layout) {
            *layout = cluster.vertex_strips(graph.vertices);
            self.vertices = Some(layout.clone());
        }
    }
}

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

/// Where one operand lies, and what is known of it.
type Operand<'a> = (&'a Expected, &'a Facts);

fn held<'a>((expected, facts): &Operand<'a>) -> Held<'a> {
    let shape = facts.stored_shape();
    Held { shape, layout: expected.layout.as_ref().filter(|_| shape.is_some()), constant: facts.constant().cloned() }
}

/// Adds the result of a statement outside segments to what is known. Gives the operands that it gathers.
pub fn place_unplanned(
    apply: &Apply,
    args: &[Facts],
    result: &Facts,
    cluster: &Cluster,
    known: &mut Known,
) -> Vec<usize> {
    let expected: Vec<_> =
        apply.args.iter().map(|arg| known.values.get(&arg.value).cloned().unwrap_or(Expected::UNSEEN)).collect();
    let (operands, work): (Vec<_>, _) = (expected.iter().zip(args).collect(), Work::Apply(apply.op.clone()));
    let held: Vec<Held> = operands.iter().map(held).collect();
    let (results, vertices) = (&[result.stored_shape()], known.vertices.as_ref());
    let request = Request { cluster, work: &work, operands: &held, results, wants_rows: false, vertices };
    let placement = blocks::place(&request);
    let gathered = gathered(&request, &placement).map(|(arg, ..)| arg).collect();
    let mut made = results_of(&request, &operands, placement).swap_remove(0);
    known.note(&mut made, result, cluster);
    if let Op::Element | Op::SetElement = apply.op {
        // A small matrix comes to the driver for good. One whose size is not known stays where it is.
        (made.layout, made.is_estimate) = (expected[0].layout.clone().filter(|_| apply.op == Op::SetElement), true);
        known.values.entry(apply.args[0].value).or_default().is_estimate = true;
    }
    known.values.insert(apply.result, made);
    gathered
}

/// Adds the plan's outputs to what is known. `read` tells what a file holds.
pub fn place_steps(
    plan: &Plan,
    cluster: &Cluster,
    read: &dyn Fn(NodeId) -> Facts,
    is_guess: bool,
    known: &mut Known,
) -> Vec<Placed> {
    let node = |slot: usize| &plan.dag[NodeId::new(slot)];
    let mut slots = vec![Expected { is_estimate: is_guess, ..Expected::default() }; plan.dag.node_count()];
    for (input, slot) in plan.loads.iter().filter_map(|(input, slot)| Some((input, (*slot)?))) {
        let expected = known.values.get(&input.value).unwrap_or(&Expected::UNSEEN);
        // A size that depends on data was guessed only after the layout was.
        let resized = |(layout, shape): (&Layout, Shape)| {
            if layout.size() == shape.size() { layout.clone() } else { cluster.natural(&shape) }
        };
        let layout = match node(slot).facts {
            Facts::Graph(_) => expected.layout.clone(),
            _ => expected.layout.as_ref().zip(node(slot).shape.filter(|shape| shape.cells() > 0.0)).map(resized),
        };
        slots[slot] = Expected { layout, is_estimate: expected.is_estimate || is_guess, ..*expected };
    }
    let mut steps = Vec::new();
    for step in &plan.steps {
        if let Work::Apply(Op::Rescue(_)) = step.work {
            slots[step.results[0]] = slots[step.args[0].0].clone();
            steps.push(Placed { blocks: vec![None], ..Placed::default() });
            continue;
        }
        if let Work::Apply(Op::Unbuilt(_) | Op::Leaf(_)) = step.work {
            slots[step.results[0]] = Expected::UNSEEN;
            steps.push(Placed { blocks: vec![None], ..Placed::default() });
            continue;
        }
        let operands: Vec<Operand> = step.args.iter().map(|&(slot, _)| (&slots[slot], &node(slot).facts)).collect();
        let facts = |&slot: &usize| match &step.work {
            Work::Apply(op) if op.is(Conduct::SizedByFile) => read(NodeId::new(slot)),
            _ => node(slot).facts.clone(),
        };
        let shape = |slot: &usize| node(*slot).shape.or_else(|| facts(slot).stored_shape());
        let (held, results): (Vec<_>, Vec<_>) =
            (operands.iter().map(held).collect(), step.results.iter().map(shape).collect());
        let wants_rows = plan.wants_rows_of(step);
        let request = Request {
            cluster,
            work: &step.work,
            operands: &held,
            results: &results,
            wants_rows,
            vertices: known.vertices.as_ref(),
        };
        let placement = blocks::place(&request);
        let placed = described(plan, step, &request, &placement);
        let mut made = results_of(&request, &operands, placement);
        made.iter_mut().zip(&step.results).for_each(|(made, slot)| known.note(made, &facts(slot), cluster));
        let counts = |made: &Expected| made.layout.as_ref().map(|layout| [0, 1].map(|axis| layout.bands(axis)));
        steps.push(Placed { blocks: made.iter().map(counts).collect(), ..placed });
        step.results.iter().zip(made).for_each(|(&slot, made)| slots[slot] = made);
    }
    known.values.extend(plan.dag.outputs.iter().map(|&(id, value)| (value, slots[id.index()].clone())));
    steps
}

fn results_of(request: &Request, operands: &[Operand], placement: Placement) -> Vec<Expected> {
    let op = if let Work::Apply(op) = request.work { Some(op) } else { None };
    let shapes = request.operands.iter().filter_map(|held| held.shape).chain(request.results.iter().flatten().copied());
    let has_open_index = matches!(op, Some(Op::Select(_) | Op::Partition))
        && request.operands.iter().any(|held| held.shape.is_none() && held.constant.is_none());
    let is_estimate = has_open_index
        || shapes.into_iter().any(|shape| shape.sparse)
        || operands.iter().any(|(expected, facts)| expected.is_estimate && facts.matrix().is_some());
    let sure = |layout| Expected { layout, has_blocks: false, is_estimate };
    let likely = |layout, has_blocks| vec![Expected { layout, has_blocks, is_estimate: true }];
    match placement {
        Placement::Driver => vec![sure(None); request.results.len()],
        Placement::Tasks(schedule) | Placement::Product(schedule, _) => {
            schedule.results.into_iter().map(|target| sure((!target.goes_to_driver).then_some(target.layout))).collect()
        }
        Placement::InRounds(_, layout) => likely(layout, true),
        Placement::Rearranged(_) if let Some(Op::Field(_) | Op::ListGet) = op => {
            let spreads = |shape: &Shape| operands[0].0.has_blocks && request.cluster.spreads(shape.bytes());
            likely(request.results[0].filter(spreads).map(|shape| request.cluster.natural(&shape)), false)
        }
        Placement::Rearranged(Rearrangement { result: Destination::Likely { layout, .. }, .. }) => likely(layout, true),
        Placement::Rearranged(Rearrangement { result, .. }) => vec![sure(result.outcome().0)],
    }
}

/// The operands that come to the driver, each with the bytes that cross between nodes for that.
fn gathered(request: &Request, placement: &Placement) -> impl Iterator<Item = (usize, f64)> {
    let args = match placement {
        Placement::Rearranged(rearrangement) => rearrangement.gathered.clone(),
        Placement::Driver => (0..request.operands.len()).collect(),
        _ => Vec::new(),
    };
    args.into_iter().filter_map(|arg| {
        Some((arg, blocks::bytes_to_driver(&request.operands[arg].shape?, request.operands[arg].layout?)))
    })
}

fn described(plan: &Plan, step: &Step, request: &Request, placement: &Placement) -> Placed {
    let placed = Placed {
        gathers: gathered(request, placement).map(|(arg, _)| NodeId::new(step.args[arg].0)).collect(),
        bytes_moved: gathered(request, placement).map(|(_, bytes)| bytes).sum::<f64>() + 0.0,
        ..Placed::default()
    };
    let (schedule, choice) = match placement {
        Placement::Tasks(schedule) => (schedule, None),
        Placement::Product(schedule, choice) => (schedule, Some(*choice)),
        Placement::InRounds(method, _) => {
            let exchanged = request.operands[0].shape.filter(|_| *method == Method::Exchange);
            let bytes_moved = exchanged.map_or(0.0, |shape| request.cluster.exchanged(shape.bytes()));
            return Placed { method: Some(*method), bytes_moved, ..placed };
        }
        Placement::Rearranged(Rearrangement { result, .. }) => {
            return Placed { bytes_moved: placed.bytes_moved + result.clone().outcome().1, ..placed };
        }
        Placement::Driver => {
            return Placed { products: vec![(step.nodes[0], Choice::LOCAL, placed.bytes_moved)], ..placed };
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
    Placed { nodes: nodes.len(), bytes_moved: traffic.total(), products, ..Placed::default() }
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
        Op::Cross | Op::Scatter(_) => Choice { strategy: Strategy::Cpmm, split: [1, nodes, 1] },
        _ => return None,
    };
    let fetched = step.args.iter().zip(&traffic.by_operand).filter(|(arg, _)| node.args.contains(&NodeId::new(arg.0)));
    let returned = step.results.iter().zip(&traffic.by_result).filter(|(slot, _)| **slot == id.index());
    Some((id, choice, fetched.map(|pair| pair.1).chain(returned.map(|pair| pair.1)).sum()))
}
