//! The plan as a page to read.

use super::Report;
use crate::base::effort::Rates;
use crate::base::units::{bytes, counted, flops};
use crate::forecast::{Gather, Placed, Section};
use crate::layout::Choice;
use crate::layout::Cluster;
use crate::ops::{Op, Reduction};
use crate::plan::{End, NodeId, Step, Work};

pub fn render(report: &Report) -> String {
    let mut page: Vec<String> = report.sections.iter().flat_map(|section| section_lines(report, section)).collect();
    if !report.edge_loops.is_empty() {
        page.push("Loops over edges".into());
        page.extend(report.edge_loops.iter().map(|found| format!("{:>6} | {}", report.line(found.site), found.text())));
        page.push(String::new());
    }
    if !report.gathers.is_empty() {
        page.push("Also gathered".into());
        page.extend(report.gathers.iter().map(|&Gather { site, value, bytes: size }| {
            let name = report.program.values[value].name.as_deref().unwrap_or("an operand");
            let gather = format!("gather {name} to the driver");
            format!("{:>6} | {gather:44} {}", report.line(site), size.map_or("?".into(), bytes))
        }));
        page.push(String::new());
    }
    if page.is_empty() {
        return "This script does no work on matrices, so there is nothing to plan.\n".into();
    }
    if report.sections.iter().all(|section| section.known_sizes.is_none()) {
        page.push("In all, with each loop's body counted once".into());
        page.extend(comparison(report.total(|section| section.as_written), report.total(Section::as_planned)));
        page.extend((report.bytes_moved() > 0.0).then(|| format!("  between nodes: {}", bytes(report.bytes_moved()))));
        page.extend(report.quicker_alone().map(|[there, here]| {
            format!("The data fits the driver's machine, which alone would be about {:.1} times as fast.", there / here)
        }));
    } else {
        page.push("Some sizes are known only when it runs; `marlinc run --stats` then gives the costs.".into());
    }
    page.extend(
        (report.cluster.rates.flops != Rates::USUAL.flops)
            .then(|| "The costs of products rest on rates that `marlinc calibrate` has measured.".into()),
    );
    if let Cluster { is_remote: true, nodes, cores, rates, .. } = report.cluster {
        let (nodes, cores) = (counted(nodes, "node"), counted(cores, "core"));
        let gigabits = (rates.network / 125e3).round() / 1e3;
        page.push(format!("Planned for {nodes} of {cores}, on a network of {gigabits} Gbit/s."));
    }
    page.join("\n") + "\n"
}

fn comparison(as_written: [f64; 2], as_planned: [f64; 2]) -> [String; 2] {
    [("as written", as_written), ("as planned", as_planned)]
        .map(|(title, [work, peak])| format!("  {title}: {}, peak memory {}", flops(work), bytes(peak)))
}

fn section_lines(report: &Report, section: &Section) -> Vec<String> {
    let dag = &section.plan.dag;
    let shown = || dag.ids().filter(|&id| section.is_shown(id));
    let lines = || shown().map(|id| report.line(dag[id].site));
    let mut page = Vec::new();
    if let Some((first, last)) = lines().min().zip(lines().max()) {
        let place = if first == last { format!("Line {first}") } else { format!("Lines {first} to {last}") };
        let looping = if section.loop_depth > 0 { ", in each round of a loop" } else { "" };
        let guess =
            if section.known_sizes.is_some() { " (a guess: sizes marked ? are known only when it runs)" } else { "" };
        page.push(format!("{place}{looping}{guess}"));
        page.extend(report.rewrites(section).iter().map(|(line, rule)| format!("  line {line}: {rule}")));
        for (step, placed) in section.plan.steps.iter().zip(&section.placed) {
            page.extend(placed.gathers.iter().map(|&id| gather_line(report, section, step, id)));
            page.extend(step_lines(report, section, step, placed));
        }
        if section.known_sizes.is_none() {
            page.extend(comparison(section.as_written, section.as_planned()));
        }
        page.push(String::new());
    }
    if let End::Fail(diagnostic) = &section.plan.end {
        let line = report.sources.line(diagnostic.span);
        page.push(match section.known_sizes {
            Some(_) => format!("From line {line} on, the plan waits for sizes that are known only when it runs.\n"),
            None => format!("If line {line} is reached with these sizes, it fails: {}\n", diagnostic.message),
        });
    }
    page
}

fn gather_line(report: &Report, section: &Section, step: &Step, id: NodeId) -> String {
    let size = section.plan.dag[id].facts.stored_shape().map_or(0.0, |shape| shape.bytes());
    let warning = if size > report.cluster.memory { ", which is more than a node holds" } else { "" };
    let gather = format!("gather {} to the driver", report.name(section, id));
    let what = if section.plan.dag[id].shape.is_some() { section.shape_text(id) } else { "a graph".into() };
    format!("{:>6} | {gather:44} {what}, {}{warning}", report.line(step.site), bytes(size))
}

fn step_lines(report: &Report, section: &Section, step: &Step, placed: &Placed) -> Vec<String> {
    let dag = &section.plan.dag;
    let is_unnamed_transpose = |id: NodeId| dag[id].op == Op::Transpose && report.name(section, id).ends_with(".t");
    let node_line = |&id: &NodeId| {
        let formula = format!("{} = {}", report.name(section, id), report.expression(section, id));
        let mut notes = vec![section.shape_text(id)];
        if let Some(sizes) = section.product_sizes(id) {
            let (Choice { strategy, split: [mb, kb, nb] }, moved) = section.product_placement(id);
            notes.push(format!("{}, split {mb}×{kb}×{nb}", strategy.name()));
            notes.extend((moved > 0.0).then(|| format!("moves {}", bytes(moved))));
            notes.extend(sizes.iter().all(Option::is_some).then(|| flops(dag.flops(id))));
        }
        notes.extend(placed.method.map(|method| method.description().into()));
        let blocks = step.results.iter().zip(&placed.blocks).find(|(slot, _)| **slot == id.index());
        notes.extend(blocks.and_then(|(_, blocks)| *blocks).map(|[down, across]| format!("in {down}×{across} blocks")));
        let room = report.cluster.memory * report.cluster.nodes as f64;
        let spills = blocks.is_some_and(|(_, blocks)| blocks.is_some())
            && dag[id].shape.is_some_and(|shape| shape.bytes() > room);
        notes.extend(spills.then(|| "more than memory holds, so it is streamed or spilled".into()));
        notes.extend((step.reach > 0 && step.results.contains(&id.index())).then(|| "first round only".into()));
        notes.retain(|note| !note.is_empty());
        format!("{:>6} | {formula:44} {}", report.line(dag[id].site), notes.join(", ")).trim_end().to_string()
    };
    let lines = step.nodes.iter().filter(|&&id| section.is_shown(id) && !is_unnamed_transpose(id)).map(node_line);
    let is_watch = |id: NodeId| matches!(dag[id].op, Op::Reduce(Reduction::Extent, _));
    match &step.work {
        Work::Stage(stage) if step.nodes.iter().filter(|&&id| !is_watch(id)).count() > 1 => {
            let rows = section.size(stage.rows).map_or("? rows".into(), |rows| counted(rows, "row"));
            let nodes = if placed.nodes > 0 { format!(" on {}", counted(placed.nodes, "node")) } else { String::new() };
            let stored: Vec<String> = step
                .results
                .iter()
                .map(|&slot| NodeId::new(slot))
                .filter(|&id| !is_watch(id))
                .map(|id| report.name(section, id))
                .collect();
            let heading = format!("  fused into one pass over {rows}{nodes}, which stores only {}:", stored.join(", "));
            [heading].into_iter().chain(lines.map(|line| line.replacen(" | ", " |   ", 1))).collect()
        }
        _ => lines.collect(),
    }
}
