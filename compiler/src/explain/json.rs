//! The plan for programs to read.

use serde_json::{Value, json};

use super::Report;
use crate::base::facts::Shape;
use crate::forecast::{EdgeLoop, Gather, Section};
use crate::plan::Work;

pub fn render(report: &Report) -> String {
    let [mut products, mut gathers, mut rewrites, mut stages] = [const { Vec::new() }; 4];
    for section in &report.sections {
        let dag = &section.plan.dag;
        for (id, [m, k, n]) in dag.ids().filter_map(|id| Some((id, section.product_sizes(id)?))) {
            let (choice, bytes) = section.product_placement(id);
            let is_known = bytes == 0.0 || m.and(k).and(n).is_some();
            products.push(json!({
                "line": report.line(dag[id].site), "m": m, "k": k, "n": n,
                "strategy": choice.strategy.name(), "split": choice.split, "bytes_moved": is_known.then_some(bytes as u64),
            }));
        }
        for (site, id) in section.gathers() {
            let is_known = |shape: &Shape| section.size(shape.rows).and(section.size(shape.cols)).is_some();
            let bytes = dag[id].facts.stored_shape().filter(is_known).map(|shape| shape.bytes() as u64);
            gathers.push(json!({ "line": report.line(site), "bytes": bytes }));
        }
        rewrites.extend(report.rewrites(section).iter().map(|(line, rule)| json!({ "line": line, "rule": rule })));
        for step in &section.plan.steps {
            if let Work::Stage(stage) = &step.work {
                let operators: Vec<_> = step
                    .nodes
                    .iter()
                    .map(|&id| json!({ "line": report.line(dag[id].site), "text": report.expression(section, id) }))
                    .collect();
                stages.push(
                    json!({ "rows": section.size(stage.rows), "operators": operators, "results": step.results.len() }),
                );
            }
        }
    }
    let gather =
        |gather: &Gather| json!({ "line": report.line(gather.site), "bytes": gather.bytes.map(|bytes| bytes as u64) });
    gathers.extend(report.gathers.iter().map(gather));
    let edge_loop =
        |found: &EdgeLoop| json!({ "line": report.line(found.site), "kind": found.kind.name(), "hubs": found.hubs });
    let edge_loops: Vec<_> = report.edge_loops.iter().map(edge_loop).collect();
    let is_known = report.sections.iter().all(|section| section.known_sizes.is_none());
    let cost =
        |[flops, peak]: [f64; 2]| if is_known { json!({ "flops": flops, "peak_bytes": peak }) } else { Value::Null };
    let page = json!({
        "products": products, "gathers": gathers, "edge_loops": edge_loops, "rewrites": rewrites, "stages": stages,
        "bytes_moved": is_known.then_some(report.bytes_moved() as u64),
        "as_written": cost(report.total(|section| section.as_written)), "as_planned": cost(report.total(Section::as_planned)),
    });
    format!("{page:#}\n")
}
