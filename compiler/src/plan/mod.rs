//! Turns a segment into steps, for the shapes that its inputs have now.
//!
//! A plan covers as much of the segment as those shapes determine. Where a size depends on data, as after
//! `find`, the plan ends, and the rest is planned when that size is known.

mod build;
mod dag;
mod estimates;
mod excerpt;
mod fold_products;
mod formulas;
mod fuse;
mod halves;
mod hoist;
mod inference;
mod lower;
mod normalize;
mod rescue;
mod rewrite;
mod roles;
pub mod stage;
mod stage_builder;
mod steps;
mod unbuilt;
mod verify;
mod wide;

pub use dag::{Dag, Node, NodeId};
pub use inference::structures;
pub use normalize::WIDENED;
pub use rescue::Rescue;
pub use unbuilt::Recipe;
pub use verify::verify;

use std::cell::RefCell;
use std::sync::Arc;

use crate::base::diagnostic::Diagnostic;
use crate::base::facts::{Constant, Element, Facts, Shape};
use crate::base::structure::Structure;
use crate::edges::EdgeOptions;
use crate::layout::Cluster;
use crate::ops::Op;
use crate::program::{Operand, Program, Segment, SiteId, ValueId};
use stage::Stage;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to rewrite and fuse, or to run every operator as written.
    pub optimize: bool,
    pub threads: usize,
    pub cluster: Cluster,
    pub edges: EdgeOptions,
}

/// The values that exist when a segment is reached.
pub trait Inputs {
    /// Complete facts for a matrix, and the value itself for a scalar.
    fn facts(&self, value: ValueId) -> Facts;
    /// Of a square matrix. It may take a pass over the elements.
    fn structure(&self, value: ValueId) -> Structure;
    /// `Some` for a matrix that has not been built.
    fn recipe(&self, value: ValueId) -> Option<Arc<Recipe>>;
    /// Whether any may be in blocks.
    fn has_blocks(&self) -> bool;
}

/// Something that a plan relies on. It serves whenever all its guards hold.
#[derive(Clone, Debug)]
pub enum Guard {
    Facts(ValueId, Facts),
    /// What [`is_moderate`] says of a Float.
    Moderate(ValueId, bool),
    Structure(ValueId, Structure),
    Recipe(ValueId, Option<Arc<Recipe>>),
}

/// Whether a factor may move across a product. One far from 1 may be there to prevent an overflow.
pub fn is_moderate(factor: f64) -> bool {
    (1e-9..1e9).contains(&factor.abs())
}

/// A place for a value while a plan runs: the position of its node in the DAG.
pub type Slot = usize;

#[derive(Debug)]
pub struct Plan {
    pub guards: Vec<Guard>,
    /// An input without a slot is only freed.
    pub loads: Vec<(Operand, Option<Slot>)>,
    pub constants: Vec<(Slot, Constant)>,
    pub steps: Vec<Step>,
    /// Each with whether this is the slot's last use.
    pub stores: Vec<(Slot, bool, ValueId)>,
    /// The results that later rounds start with, each with the reach of its step.
    pub retained: Vec<(Slot, usize)>,
    pub end: End,
    pub dag: Dag,
}

#[derive(Clone, Debug)]
pub enum End {
    /// Goes on with this statement of the segment, if it has that many.
    Resume(usize),
    /// The next statement has an error, which is reported once the steps have run.
    Fail(Diagnostic),
    /// This input is to be built, and the same statements are then planned again.
    Build(ValueId),
}

#[derive(Debug)]
pub struct Step {
    pub work: Work,
    /// Each with whether this is its last use.
    pub args: Vec<(Slot, bool)>,
    pub results: Vec<Slot>,
    pub nodes: Vec<NodeId>,
    /// Where a failure is reported.
    pub site: SiteId,
    /// Through how many of the enclosing loops, innermost first, its first run serves. With 0, it runs in every round.
    pub reach: usize,
}

#[derive(Debug)]
pub enum Work {
    Apply(Op),
    Stage(Box<Stage>),
}

impl Plan {
    /// Whether a node multiplies a square sparse matrix, which the loop does not change, by a dense vector.
    pub fn may_run_over_edges(&self, id: NodeId) -> bool {
        let Some([left, right]) = self.dag.operands_of(id, &Op::Product) else { return false };
        let (a, x) = (self.dag.shape(left), self.dag.shape(right));
        let is_double = self.dag[id].shape.is_some_and(|shape| shape.element == Element::F64);
        a.sparse && a.rows == a.cols && !x.sparse && x.cols == 1 && is_double && self.dag[left].invariant
    }

    /// The retained results of single operators on inputs, each with what it is made by. Any plan gives those the same bits.
    pub fn kept_from_inputs(&self) -> impl Iterator<Item = (Slot, Vec<(&Op, &Facts)>)> {
        let is_kept = |step: &&Step| step.nodes.len() == 1 && self.retained.iter().any(|kept| step.results == [kept.0]);
        let nodes = self.steps.iter().filter(is_kept).map(|step| (step.results[0], &self.dag[step.nodes[0]]));
        nodes.filter(|(_, node)| node.args.iter().all(|&arg| self.dag.is_leaf(arg))).map(|(slot, node)| {
            let parts = [node].into_iter().chain(node.args.iter().map(|&arg| &self.dag[arg]));
            (slot, parts.map(|part| (&part.op, &part.facts)).collect())
        })
    }

    /// Whether all steps that read a slot take it a strip at a time.
    pub fn is_only_streamed(&self, slot: Slot) -> bool {
        self.steps.iter().all(|step| {
            let mut positions = (0..step.args.len()).filter(|&position| step.args[position].0 == slot);
            positions.all(|position| matches!(&step.work, Work::Stage(stage) if stage.only_streams(position)))
        })
    }

    /// Whether a step is a product whose result a stage needs in whole rows.
    pub fn wants_rows_of(&self, product: &Step) -> bool {
        let needs_rows = |step: &Step| match &step.work {
            Work::Stage(stage) if !stage.is_elementwise() => {
                stage.streamed_args().iter().any(|&arg| step.args[arg].0 == product.results[0])
            }
            _ => false,
        };
        matches!(product.work, Work::Apply(Op::Product | Op::Cross | Op::SteeredProduct))
            && self.steps.iter().any(needs_rows)
    }
}

/// What rules must know beside the DAG.
struct Setting<'a> {
    options: Options,
    /// Whether kernels without a form for blocks may be used on matrices that fit.
    is_local: bool,
    /// Whether rules that can cancel may be used.
    may_guard: bool,
    /// Whether factors that a checkpoint cannot save may be made.
    may_decompose: bool,
    /// Of an input. With `true`, it is worth a pass over its elements.
    structure: &'a dyn Fn(ValueId, bool) -> Structure,
}

impl Setting<'_> {
    fn by_itself(options: Options, may_guard: bool) -> Self {
        let is_local = !options.cluster.is_active();
        Setting { options, is_local, may_guard, may_decompose: true, structure: &|_, _| Structure::NONE }
    }

    fn fits(&self, matrix: &Shape) -> bool {
        self.is_local && matrix.bytes() < self.options.cluster.large[0]
    }
}

/// Plans the statements of a segment from `start` on.
pub fn plan(program: &Program, segment: &Segment, start: usize, inputs: &dyn Inputs, options: Options) -> Plan {
    let (dag, mut built) = build::build(program, segment, start, inputs, options);
    let noticed = RefCell::new(Vec::new());
    let structure = |value: ValueId, may_look: bool| {
        let look = || {
            let found = inputs.structure(value);
            noticed.borrow_mut().push(Guard::Structure(value, found));
            found
        };
        program.structures.get(&value).copied().or_else(|| may_look.then(look)).unwrap_or_default()
    };
    let is_steered = dag.ids().any(|id| matches!(dag[id].op, Op::Partition | Op::SteeredProduct));
    let keeps_factors = dag.outputs.iter().any(|output| dag[output.0].op == Op::Factor);
    let setting = Setting {
        options,
        is_local: !options.cluster.is_active() && !inputs.has_blocks() && !is_steered,
        may_guard: true,
        may_decompose: !(program.is_resumable && keeps_factors),
        structure: &structure,
    };
    let steady_for = |value: ValueId| segment.depth.saturating_sub(program.values[value].varies_to);
    let finished = |dag, built| finish(dag, built, segment.reach, &steady_for, &setting);

    let prepared = rewrite::prepare(normalize::run(&dag), &setting);
    let mut to_build = Vec::new();
    let mut plan = loop {
        let Some(dag) = unbuilt::leave_outputs(&prepared, program, &to_build, options) else {
            break finished(rewritten(prepared, &setting), built.clone());
        };
        let (plan, known) = (finished(rewritten(dag, &setting), built.clone()), to_build.len());
        to_build.extend(unbuilt::built_anyway(&plan, options));
        if to_build.len() == known {
            break plan;
        }
    };
    if let Some(input) = unbuilt::input_to_build(&plan, segment.depth > 0, options) {
        (built.inputs, built.end) = (Vec::new(), End::Build(input));
        return finished(Dag::default(), built);
    }
    plan.guards.append(&mut noticed.borrow_mut());
    plan
}

fn rewritten(prepared: Dag, setting: &Setting) -> Dag {
    rewrite::run(formulas::run(prepared, setting), setting)
}

fn optimized(dag: Dag, setting: &Setting) -> Dag {
    rewritten(rewrite::prepare(dag, setting), setting)
}

/// The plan for an excerpt with this many leaves.
fn by_itself(dag: Dag, leaves: usize, options: Options) -> Plan {
    let inputs = (0..leaves).map(|value| Operand { value, last: true }).collect();
    let built = build::Built { guards: Vec::new(), inputs, end: End::Resume(0) };
    finish(dag, built, 0, &|_| 0, &Setting::by_itself(options, false))
}

/// The passes that follow the rewrites.
fn finish(
    mut dag: Dag,
    built: build::Built,
    most_reach: usize,
    steady_for: &dyn Fn(ValueId) -> usize,
    setting: &Setting,
) -> Plan {
    let options = setting.options;
    dag = lower::run(dag, options);
    if options.optimize {
        dag = fold_products::run(dag, options);
    }
    dag = halves::add_in_place(dag.without_dead_nodes(), setting);
    let divided = |dag: &mut Dag| {
        halves::mark(dag, setting);
        let reach = hoist::choose(dag, if options.optimize { most_reach } else { 0 }, steady_for);
        (fuse::groups(dag, &reach, options), reach)
    };
    let (mut groups, mut reach) = divided(&mut dag);
    if let Some(mut repeating) = wide::without_storing(&dag, &groups, options) {
        let (groups_of_twins, _) = divided(&mut repeating);
        dag = wide::without_twins(&repeating, &groups_of_twins);
        (groups, reach) = divided(&mut dag);
    }
    steps::assemble(dag, &groups, &reach, built, options)
}
