//! Shows how a program would run, without running it.

mod dot;
mod edge_loops;
mod json;
mod layouts;
mod nodes;
mod text;
mod walk;

use crate::blocks::{Choice, Cluster};
use crate::facts::{Constant, Facts};
use crate::ops::Op;
use crate::plan::{NodeId, Options, Plan};
use crate::program::{Program, SiteId};
use crate::sources::Sources;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Dot,
    Json,
}

/// Says what a file operator with these operands would give, if it can find out.
pub type Probe<'a> = &'a dyn Fn(&Op, &[Constant]) -> Option<Facts>;

/// One plan, as a loop's first round would make it.
struct Section {
    plan: Plan,
    /// The FLOPs and peak bytes of the same statements with every operator run as written.
    as_written: [f64; 2],
    /// Where each step runs.
    placed: Vec<layouts::Placed>,
    loop_depth: usize,
    /// Whether it lies in no branch, and rests on no guess.
    is_certain: bool,
    /// `Some` if it rests on a guessed size: then only the sizes listed are known before the run.
    known_sizes: Option<Vec<usize>>,
}

impl Section {
    fn size(&self, size: usize) -> Option<usize> {
        self.known_sizes.as_ref().is_none_or(|known| known.contains(&size)).then_some(size)
    }

    /// The FLOPs and peak bytes as planned.
    fn as_planned(&self) -> [f64; 2] {
        cost_of(&self.plan)
    }

    /// How a product runs, and the bytes that cross between nodes for it.
    fn product_placement(&self, id: NodeId) -> (Choice, f64) {
        let mut products = self.placed.iter().flat_map(|placed| &placed.products);
        products.find(|product| product.0 == id).map_or((Choice::LOCAL, 0.0), |product| (product.1, product.2))
    }

    /// Each matrix that comes to the driver, and where.
    fn gathers(&self) -> impl Iterator<Item = (SiteId, NodeId)> {
        self.plan
            .steps
            .iter()
            .zip(&self.placed)
            .flat_map(|(step, placed)| placed.gathers.iter().map(|&id| (step.site, id)))
    }

    /// The sizes m, k and n of a product.
    fn product_sizes(&self, id: NodeId) -> Option<[Option<usize>; 3]> {
        let (dag, node) = (&self.plan.dag, &self.plan.dag[id]);
        let inner = matches!(node.op, Op::Product | Op::SteeredProduct | Op::Cross | Op::Scatter)
            .then(|| dag.shape(node.args[1]).rows)?;
        Some([node.shape?.rows, inner, node.shape?.cols].map(|size| self.size(size)))
    }
}

fn cost_of(plan: &Plan) -> [f64; 2] {
    [plan.steps.iter().map(|step| plan.flops(step)).sum::<f64>() + 0.0, plan.peak_bytes() + 0.0]
}

struct Report<'a> {
    program: &'a Program,
    sources: &'a Sources,
    cluster: Cluster,
    sections: Vec<Section>,
    edge_loops: Vec<edge_loops::EdgeLoop>,
}

impl Report<'_> {
    fn line(&self, site: SiteId) -> usize {
        self.program.script_line(site, self.sources)
    }

    /// A section's rewrites by line, each once.
    fn rewrites(&self, section: &Section) -> Vec<(usize, &'static str)> {
        let mut rewrites: Vec<_> =
            section.plan.dag.rewrites.iter().map(|&(site, rule)| (self.line(site), rule)).collect();
        rewrites.sort_unstable();
        rewrites.dedup();
        rewrites
    }

    /// With each loop's body counted once.
    fn bytes_moved(&self) -> f64 {
        self.sections.iter().flat_map(|section| &section.placed).map(|placed| placed.bytes_moved).sum()
    }

    /// All FLOPs, with each loop's body counted once, and the highest peak.
    fn total(&self, cost: impl Fn(&Section) -> [f64; 2]) -> [f64; 2] {
        self.sections.iter().map(cost).fold([0.0; 2], |total, next| [total[0] + next[0], total[1].max(next[1])])
    }
}

pub fn explain(program: &Program, sources: &Sources, options: Options, probe: Probe, format: Format) -> String {
    let walk::Walk { sections, edge_loops, .. } = walk::walk(program, options, probe);
    let report = Report { program, sources, cluster: options.cluster, sections, edge_loops };
    match format {
        Format::Text => text::render(&report),
        Format::Dot => dot::render(&report),
        Format::Json => json::render(&report),
    }
}

/// The largest distributed matrix that a loop carries from round to round: its bytes, and where it is made.
pub fn largest_loop_state(program: &Program, options: Options, probe: Probe) -> Option<(f64, SiteId)> {
    walk::walk(program, options, probe).loop_states.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))
}

/// The largest matrix in blocks that is sure to be gathered: its bytes, and where.
pub fn largest_gather(program: &Program, options: Options, probe: Probe) -> Option<(f64, SiteId)> {
    let sections = walk::walk(program, options, probe).sections;
    let gathers = sections
        .iter()
        .filter(|section| section.is_certain)
        .flat_map(|section| section.gathers().map(|(site, id)| (section.plan.dag.shape(id).bytes(), site)));
    gathers.max_by(|a, b| a.0.total_cmp(&b.0))
}
