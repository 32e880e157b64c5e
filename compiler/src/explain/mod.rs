//! Shows how a program would run, without running it.

mod dot;
mod json;
mod nodes;
mod text;

use crate::base::sources::Sources;
use crate::forecast::{EdgeLoop, Forecast, Probe, Section};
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
    let Forecast { sections, edge_loops, .. } = Forecast::of(program, options, probe);
    let report = Report { program, sources, cluster: options.cluster, sections, edge_loops };
    match format {
        Format::Text => text::render(&report),
        Format::Dot => dot::render(&report),
        Format::Json => json::render(&report),
    }
}
