//! What a run would do, found with facts in place of values. `explain` shows it, and a run asks it what to refuse.
//!
//! It has no rules of its own: it asks the planner and [`crate::blocks::place`], as a run does.

mod edge_loops;
mod layouts;
mod walk;

use crate::base::facts::{Constant, Facts};
use crate::base::structure::Structure;
use crate::layout::Choice;
use crate::ops::Op;
use crate::plan::{NodeId, Options, Plan};
use crate::program::{Program, SiteId, ValueId};
pub use edge_loops::EdgeLoop;
pub use layouts::{Expected, Known, Placed};
pub use walk::GUESSED_SIZE;

#[derive(Default)]
pub struct Forecast {
    pub sections: Vec<Section>,
    pub edge_loops: Vec<EdgeLoop>,
    /// Where the values lie that pass from one statement to another.
    pub expected: Known,
    /// Those that no plan shows.
    pub gathers: Vec<Gather>,
    /// The bytes and the origin of each distributed matrix that a loop carries.
    loop_states: Vec<(f64, SiteId)>,
}

/// A matrix or a graph that comes to the driver.
pub struct Gather {
    pub site: SiteId,
    pub value: ValueId,
    /// `None` if only the run can tell.
    pub bytes: Option<f64>,
}

impl Forecast {
    pub fn of(program: &Program, options: Options, probe: Probe) -> Forecast {
        walk::walk(program, options, probe)
    }

    /// The largest distributed matrix that a loop carries from round to round: its bytes, and where it is made.
    pub fn largest_loop_state(&self) -> Option<(f64, SiteId)> {
        self.loop_states.iter().copied().max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The largest matrix in blocks that is sure to be gathered: its bytes, and where.
    pub fn largest_gather(&self) -> Option<(f64, SiteId)> {
        let certain = self.sections.iter().filter(|section| section.is_certain);
        let gathers = certain.flat_map(|section| {
            section.gathers().filter_map(|(site, id)| Some((section.plan.dag[id].shape?.bytes(), site)))
        });
        gathers.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// Says what a file operator with these operands would give, if it can find out.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub facts: &'a dyn Fn(&Op, &[Constant]) -> Option<Facts>,
    pub structure: &'a dyn Fn(&Op, &[Constant]) -> Structure,
}

/// One plan, as a loop's first round would make it.
pub struct Section {
    pub plan: Plan,
    /// The FLOPs and peak bytes of the same statements with every operator run as written.
    pub as_written: [f64; 2],
    /// Where each step runs.
    pub placed: Vec<Placed>,
    pub loop_depth: usize,
    /// Whether it lies in no branch, and rests on no guess.
    pub is_certain: bool,
    /// `Some` if it rests on a guessed size: then only the sizes listed are known before the run.
    pub known_sizes: Option<Vec<usize>>,
}

impl Section {
    pub fn size(&self, size: usize) -> Option<usize> {
        self.known_sizes.as_ref().is_none_or(|known| known.contains(&size)).then_some(size)
    }

    /// The FLOPs and peak bytes as planned.
    pub fn as_planned(&self) -> [f64; 2] {
        cost_of(&self.plan)
    }

    /// How a product runs, and the bytes that cross between nodes for it.
    pub fn product_placement(&self, id: NodeId) -> (Choice, f64) {
        let mut products = self.placed.iter().flat_map(|placed| &placed.products);
        products.find(|product| product.0 == id).map_or((Choice::LOCAL, 0.0), |product| (product.1, product.2))
    }

    /// Each matrix that comes to the driver, and where.
    pub fn gathers(&self) -> impl Iterator<Item = (SiteId, NodeId)> {
        self.plan
            .steps
            .iter()
            .zip(&self.placed)
            .flat_map(|(step, placed)| placed.gathers.iter().map(|&id| (step.site, id)))
    }

    /// The sizes m, k and n of a product.
    pub fn product_sizes(&self, id: NodeId) -> Option<[Option<usize>; 3]> {
        let (dag, node) = (&self.plan.dag, &self.plan.dag[id]);
        let inner = matches!(node.op, Op::Product | Op::SteeredProduct | Op::Cross | Op::Scatter(_))
            .then(|| dag.shape(node.args[1]).rows)?;
        Some([node.shape?.rows, inner, node.shape?.cols].map(|size| self.size(size)))
    }
}

fn cost_of(plan: &Plan) -> [f64; 2] {
    [plan.steps.iter().map(|step| plan.flops(step)).sum::<f64>() + 0.0, plan.peak_bytes() + 0.0]
}
