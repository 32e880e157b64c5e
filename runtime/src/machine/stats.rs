//! Where a run's time and memory went, by line of the script.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::time::Duration;

use marlin_compiler::edges::{Choice, Kind};
use marlin_compiler::plan::WIDENED;
use marlin_compiler::program::{Program, SiteId};
use marlin_compiler::sources::Sources;
use marlin_compiler::units;
use rustc_hash::FxHashMap;

/// The totals of one step, over all its runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    pub runs: u64,
    pub time: Duration,
    pub flops: f64,
    /// Estimated: operands read and results written.
    pub bytes_moved: f64,
    /// The most that one run's results were estimated to take, and took.
    pub result_bytes: [f64; 2],
    /// The most that all matrices held at once while it ran.
    pub peak_bytes: usize,
    /// The bytes that crossed between nodes: estimated, and measured.
    pub between_nodes: [f64; 2],
}

impl Measure {
    fn add(&mut self, more: &Measure) {
        self.time += more.time;
        self.flops += more.flops;
        self.bytes_moved += more.bytes_moved;
        self.result_bytes = [0, 1].map(|kind| self.result_bytes[kind].max(more.result_bytes[kind]));
        self.between_nodes = [0, 1].map(|kind| self.between_nodes[kind] + more.between_nodes[kind]);
        self.peak_bytes = self.peak_bytes.max(more.peak_bytes);
    }
}

#[derive(Debug, Default)]
pub struct Stats {
    /// By the sites of a step's operators.
    steps: FxHashMap<Vec<SiteId>, Measure>,
    /// For each kind of loop at a site: its passes, its hubs, and the time spent renumbering and transposing.
    edge_loops: BTreeMap<(SiteId, Kind), (usize, usize, [Duration; 2])>,
    pub(crate) widened: BTreeSet<SiteId>,
    pub(crate) plans: u64,
    pub(crate) planning: Duration,
    total: Duration,
}

impl Stats {
    pub(crate) fn finished(self, total: Duration) -> Stats {
        Stats { total, ..self }
    }

    pub(crate) fn record(&mut self, sites: Vec<SiteId>, measure: Measure) {
        let total = self.steps.entry(sites).or_default();
        total.add(&measure);
        total.runs += measure.runs;
    }

    pub(crate) fn record_edge_loop(&mut self, site: SiteId, choice: Choice, spent: [Duration; 2]) {
        let (passes, hubs, preparation) = self.edge_loops.entry((site, choice.kind)).or_default();
        (*passes, *hubs) = (*passes + 1, choice.hubs.max(*hubs));
        *preparation = [0, 1].map(|kind| preparation[kind] + spent[kind]);
    }

    pub fn report(&self, program: &Program, sources: &Sources) -> String {
        let mut by_lines: BTreeMap<(usize, usize), Measure> = BTreeMap::new();
        for (sites, measure) in &self.steps {
            let lines = || sites.iter().map(|&site| program.script_line(site, sources));
            let total = by_lines.entry((lines().min().unwrap_or(1), lines().max().unwrap_or(1))).or_default();
            total.add(measure);
            total.runs = total.runs.max(measure.runs);
        }
        let mut report = String::new();
        let between_nodes =
            [0, 1].map(|kind| by_lines.values().map(|measure| measure.between_nodes[kind]).sum::<f64>());
        let widths = &[7, 8, 9, 8, 11, 11, 9, 9, 11, 9][..if between_nodes == [0.0; 2] { 8 } else { 10 }];
        let mut row = |cells: [&str; 10], source: &str| {
            let padded = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}"));
            let _ = writeln!(report, "{}  {source}", padded.collect::<Vec<_>>().join(" "));
        };
        row(
            ["line", "runs", "seconds", "GFLOP/s", "moved, est.", "made, est.", "made", "peak", "sent, est.", "sent"],
            "source",
        );
        for (&(first, last), measure) in &by_lines {
            let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
            let seconds = measure.time.as_secs_f64();
            let rate = if measure.flops > 0.0 {
                format!("{:.1}", measure.flops / seconds.max(1e-9) / 1e9)
            } else {
                "-".into()
            };
            let sizes = [
                measure.bytes_moved,
                measure.result_bytes[0],
                measure.result_bytes[1],
                measure.peak_bytes as f64,
                measure.between_nodes[0],
                measure.between_nodes[1],
            ];
            let [moved, estimated, made, peak, to_send, sent] =
                sizes.map(|size| if size > 0.0 { units::bytes(size) } else { "-".into() });
            let source: String = sources.script_line(first).chars().take(48).collect();
            row(
                [
                    &lines,
                    &measure.runs.to_string(),
                    &format!("{seconds:.4}"),
                    &rate,
                    &moved,
                    &estimated,
                    &made,
                    &peak,
                    &to_send,
                    &sent,
                ],
                &source,
            );
        }
        for (&(site, kind), &(passes, hubs, preparation)) in &self.edge_loops {
            let mut notes = vec![format!("{} of the edge loop ran as {}", units::counted(passes, "run"), kind.name())];
            notes.extend((hubs > 0).then(|| format!("with {}", units::counted(hubs, "hub"))));
            let spent = preparation.into_iter().zip(["renumbering", "transposing"]).filter(|(time, _)| !time.is_zero());
            notes.extend(spent.map(|(time, work)| format!("after {:.4} seconds of {work}", time.as_secs_f64())));
            let _ = writeln!(report, "line {}: {}", program.script_line(site, sources), notes.join(", "));
        }
        for line in self.widened.iter().map(|&site| program.script_line(site, sources)).collect::<BTreeSet<_>>() {
            let _ = writeln!(report, "line {line}: {WIDENED}");
        }
        if between_nodes != [0.0; 2] {
            let [estimated, measured] = between_nodes.map(units::bytes);
            let _ = writeln!(report, "{measured} crossed between nodes, against an estimate of {estimated}");
        }
        let (total, planning) = (self.total.as_secs_f64(), self.planning.as_secs_f64());
        report
            + &format!(
                "{total:.4} seconds in all, {planning:.4} of them in making {}\n",
                units::counted(self.plans as usize, "plan")
            )
    }
}
