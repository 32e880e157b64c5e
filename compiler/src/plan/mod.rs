//! Turns a segment into steps, for the shapes that its inputs have now.
//!
//! A plan covers as much of the segment as those shapes determine. Where a size depends on data, as after
//! `find`, the plan ends, and the rest is planned when that size is known.

mod build;
mod dag;
mod estimates;
mod fold_products;
mod fuse;
mod hoist;
mod lower;
mod normalize;
mod rescue;
mod rewrite;
mod roles;
pub mod stage;
mod stage_builder;
mod steps;
mod verify;

pub use dag::{Dag, Node, NodeId};
pub use rescue::Rescue;
pub use verify::verify;

use crate::base::diagnostic::Diagnostic;
use crate::base::facts::{Constant, Element, Facts};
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
}

/// Something that a plan relies on. It serves whenever all its guards hold.
#[derive(Clone, Debug)]
pub enum Guard {
    Facts(ValueId, Facts),
    /// What [`is_moderate`] says of a Float.
    Moderate(ValueId, bool),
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

#[derive(Debug)]
pub enum End {
    /// Goes on with this statement of the segment, if it has that many.
    Resume(usize),
    /// The next statement has an error, which is reported once the steps have run.
    Fail(Diagnostic),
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

/// Plans the statements of a segment from `start` on.
pub fn plan(program: &Program, segment: &Segment, start: usize, inputs: &dyn Inputs, options: Options) -> Plan {
    let (dag, built) = build::build(program, segment, start, inputs, options);
    let steady_for = |value: ValueId| segment.depth.saturating_sub(program.values[value].varies_to);
    finish(rewrite::run(normalize::run(&dag), options), built, segment.reach, &steady_for, options)
}

/// The passes that follow the rewrites.
fn finish(
    mut dag: Dag,
    built: build::Built,
    most_reach: usize,
    steady_for: &dyn Fn(ValueId) -> usize,
    options: Options,
) -> Plan {
    dag = lower::run(dag, options);
    if options.optimize {
        dag = fold_products::run(dag, options);
    }
    dag = dag.without_dead_nodes();
    let reach = hoist::choose(&mut dag, if options.optimize { most_reach } else { 0 }, steady_for);
    let groups = fuse::groups(&dag, &reach, options);
    steps::assemble(dag, &groups, &reach, built, options)
}
