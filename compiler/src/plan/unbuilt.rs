//! Lets a form outlive its plan. A large matrix that is made from small ones, such as `kron(A, B)`, is handed on as a
//! recipe with its leaves. The plan that reads it takes the recipe in, and has it built only if its rules cannot do without.

use std::sync::Arc;

use super::dag::{Args, Dag, NodeId};
use super::excerpt::{excerpt, reached};
use super::hoist::ASSUMED_ROUNDS;
use super::{Guard, Options, Plan, Setting};
use crate::base::facts::{Facts, Shape};
use crate::ops::{Op, Route};
use crate::program::{Program, ValueId, Wait};

/// A smaller matrix is built at once. A build with checks leaves even small ones, so that the tests' programs meet them.
const FEWEST_ELEMENTS: f64 = if cfg!(debug_assertions) { 256.0 } else { 1e6 };
/// It must be this many times as large as its leaves.
const LEAST_SAVING: f64 = 4.0;
const MOST_NODES: usize = 64;
/// How much longer a FLOP takes in a product's single elements than in the whole.
const SAMPLING_COST: f64 = 4.0;

#[derive(Debug)]
pub struct Recipe {
    /// An excerpt.
    dag: Dag,
    leaves: usize,
}

impl Recipe {
    pub fn shape(&self) -> Shape {
        self.dag.shape(self.dag.outputs[0].0)
    }

    fn flops(&self) -> f64 {
        self.dag.ids().map(|id| self.dag.flops(id)).sum()
    }

    /// The plan that builds the matrix. It loads each leaf by its position, and stores one result.
    pub fn plan(&self, options: Options) -> Plan {
        let dag = self.dag.rebuild(|new, old| new.copy(old.node, old.args));
        super::by_itself(super::optimized(dag, &Setting::by_itself(options, true)), self.leaves, options)
    }

    /// Adds its nodes to a DAG in which `load` holds its leaves, and gives the last.
    pub(super) fn spell_out(&self, dag: &mut Dag, load: NodeId) -> NodeId {
        let (site, mut copies) = (dag.site, Vec::<NodeId>::new());
        for node in self.dag.ids().map(|id| &self.dag[id]) {
            let args: Args = node.args.iter().map(|arg| copies[arg.index()]).collect();
            dag.site = node.site;
            copies.push(match node.op {
                Op::Load(position) => dag.insert(Op::Leaf(position), &[load], node.facts.clone()),
                _ => dag.copy(node, &args),
            });
        }
        let (root, value) = (copies[self.dag.outputs[0].0.index()], dag[load].value);
        (dag.site, dag.node_mut(root).value) = (site, value);
        root
    }
}

fn leaves_of(dag: &Dag, root: NodeId) -> Option<Vec<NodeId>> {
    let cells = dag[root].shape.filter(|shape| !shape.sparse && shape.cells() >= FEWEST_ELEMENTS)?.cells();
    let is_open = |id: NodeId| {
        let op = &dag[id].op;
        let is_form = matches!(
            op,
            Op::Product
                | Op::ZeroWinsProduct
                | Op::Transpose
                | Op::Cell(_)
                | Op::Fill
                | Op::Spread
                | Op::Densify
                | Op::Convert(_)
                | Op::Inverse
        );
        // Rules want to see that one operand is the other's transpose, and that factors are cheap to solve with.
        let source = dag.operands_of(id, &Op::Factor).map_or(id, |[matrix]| matrix);
        matches!(dag[source].op, Op::Decompose(Route::LowRank | Route::Kronecker))
            || (is_form || op.calls("kron")) && (dag.held(id) * LEAST_SAVING > cells || *op == Op::Transpose)
    };
    let mut nodes = reached(dag, root, is_open);
    (is_open(root) && nodes.len() <= MOST_NODES).then_some(())?;
    nodes.retain(|&id| !is_open(id) && dag[id].facts.constant().is_none());
    (nodes.iter().map(|&leaf| dag.held(leaf)).sum::<f64>() * LEAST_SAVING <= cells).then_some(nodes)
}

pub(super) fn fits(matrix: &Shape, options: Options) -> bool {
    matrix.bytes() < options.cluster.large[0].max(options.cluster.memory * options.cluster.nodes as f64 / 2.0)
}

/// The DAG with recipes for outputs, if there are any that can have one.
pub fn leave_outputs(dag: &Dag, program: &Program, to_build: &[ValueId], options: Options) -> Option<Dag> {
    let leaves = |dag: &Dag, (id, value): (NodeId, ValueId)| {
        (!to_build.contains(&value)).then_some(())?;
        (*program.may_wait.get(&value)? == Wait::Freely || !fits(&dag[id].shape?, options))
            .then(|| leaves_of(dag, id))?
    };
    (options.optimize && dag.outputs.iter().any(|&output| leaves(dag, output).is_some())).then_some(())?;
    let mut dag = dag.rebuild(|new, old| new.copy(old.node, old.args));
    for position in 0..dag.outputs.len() {
        let (root, value) = dag.outputs[position];
        let Some(leaves) = leaves(&dag, (root, value)) else { continue };
        dag.recipes.push(Arc::new(Recipe { dag: excerpt(&dag, root, &leaves, true), leaves: leaves.len() }));
        dag.site = dag[root].site;
        dag.note("left unbuilt until it is used");
        let unbuilt = dag.insert(Op::Unbuilt(dag.recipes.len() - 1), &leaves, Facts::Unknown);
        (dag.outputs[position].0, dag.node_mut(unbuilt).value) = (unbuilt, Some(value));
    }
    Some(dag)
}

/// Whether the plan makes something about as large as the recipe's matrix, which there is room for.
fn gains_nothing(plan: &Plan, recipe: &Recipe, options: Options) -> bool {
    let (dag, shape) = (&plan.dag, recipe.shape());
    let is_as_large = |id: NodeId| !dag.is_leaf(id) && 2.0 * dag.held(id) >= shape.cells();
    fits(&shape, options) && dag.ids().any(is_as_large)
}

/// The outputs that are better built by this plan.
pub fn built_anyway(plan: &Plan, options: Options) -> impl Iterator<Item = ValueId> {
    let is_built = move |id: NodeId| matches!(plan.dag[id].op, Op::Unbuilt(number) if gains_nothing(plan, &plan.dag.recipes[number], options));
    plan.dag.outputs.iter().filter(move |output| is_built(output.0)).map(|output| output.1)
}

/// An unbuilt input that this plan would make, and that will be needed again.
pub fn input_to_build(plan: &Plan, repeats: bool, options: Options) -> Option<ValueId> {
    plan.guards.iter().find_map(|guard| {
        let Guard::Recipe(value, Some(recipe)) = guard else { return None };
        let is_last_use = plan.loads.iter().any(|(input, _)| input.value == *value && input.last);
        let is_better_built = (repeats || !is_last_use) && gains_nothing(plan, recipe, options)
            || repeats
                && fits(&recipe.shape(), options)
                && sampling_flops(&plan.dag, *value) * ASSUMED_ROUNDS * SAMPLING_COST > recipe.flops();
        is_better_built.then_some(*value)
    })
}

/// What a round spends on single elements of an unbuilt input.
fn sampling_flops(dag: &Dag, input: ValueId) -> f64 {
    let is_leaf = |&arg: &NodeId| {
        let part = &dag[dag.untransposed(arg).0];
        matches!(part.op, Op::Leaf(_)) && dag[part.args[0]].op == Op::Load(input)
    };
    let samples =
        |&id: &NodeId| matches!(dag[id].op, Op::Sampled(_)) && !dag[id].invariant && dag[id].args.iter().any(is_leaf);
    dag.ids().filter(samples).map(|id| dag.flops(id)).sum()
}
