//! Shows how a program would run, without running it.

mod dot;
mod json;
mod nodes;
mod text;

use crate::base::effort::Effort;
use crate::base::sources::Sources;
use crate::forecast::{EdgeLoop, Forecast, Gather, Probe, Section};
use crate::layout::Cluster;
use crate::plan::Options;
use crate::program::{Program, SiteId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Dot,
    Json,
}

struct Report<'a> {
    program: &'a Program,
    sources: &'a Sources,
    cluster: Cluster,
    sections: Vec<Section>,
    edge_loops: Vec<EdgeLoop>,
    gathers: Vec<Gather>,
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

    /// The estimated seconds on the cluster and on the driver alone, if the second are fewer and the data fits there.
    fn quicker_alone(&self) -> Option<[f64; 2]> {
        let Cluster { nodes, cores, driver_cores, rates, memory, is_remote, .. } = self.cluster;
        // A loop's rounds outweigh what is done once.
        let deepest = self.sections.iter().map(|section| section.loop_depth).max()?;
        let (mut there, mut here, mut has_tasks) = (0.0, 0.0, false);
        for section in self.sections.iter().filter(|section| section.loop_depth == deepest) {
            for (step, placed) in section.plan.steps.iter().zip(&section.placed).filter(|(step, _)| step.reach == 0) {
                let work =
                    rates.seconds(Effort { flops: section.plan.flops(step), bytes: section.plan.bytes_moved(step) });
                let is_spread = placed.nodes > 0 || placed.method.is_some();
                let links = if placed.gathers.is_empty() { nodes } else { 1 };
                here += work / driver_cores as f64;
                there += placed.bytes_moved / links as f64 / rates.network
                    + if is_spread {
                        rates.round_seconds + work / (nodes * cores) as f64
                    } else {
                        work / driver_cores as f64
                    };
                has_tasks |= is_spread;
            }
        }
        let fits =
            self.total(Section::as_planned)[1] <= memory && !self.edge_loops.iter().any(|found| found.is_in_parts);
        (is_remote && has_tasks && fits && here < there).then_some([there, here])
    }

    /// All FLOPs, with each loop's body counted once, and the highest peak.
    fn total(&self, cost: impl Fn(&Section) -> [f64; 2]) -> [f64; 2] {
        self.sections.iter().map(cost).fold([0.0; 2], |total, next| [total[0] + next[0], total[1].max(next[1])])
    }
}

pub fn explain(program: &Program, sources: &Sources, options: Options, probe: Probe, format: Format) -> String {
    let Forecast { sections, edge_loops, gathers, .. } = Forecast::of(program, options, probe);
    let report = Report { program, sources, cluster: options.cluster, sections, edge_loops, gathers };
    match format {
        Format::Text => text::render(&report),
        Format::Dot => dot::render(&report),
        Format::Json => json::render(&report),
    }
}
