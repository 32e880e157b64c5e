//! The plan for programs to read.

use serde_json::{Value, json};

use super::{Report, Section};
use crate::plan::Work;

pub fn render(report: &Report) -> String {
    let (mut products, mut rewrites, mut stages) = (Vec::new(), Vec::new(), Vec::new());
    for section in &report.sections {
        let dag = &section.plan.dag;
        for (id, [m, k, n]) in dag.ids().filter_map(|id| Some((id, section.product_sizes(id)?))) {
            products.push(json!({
                "line": report.line(dag[id].site), "m": m, "k": k, "n": n,
                "strategy": "local", "split": [1, 1, 1], "bytes_moved": 0,
            }));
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
    let is_known = report.sections.iter().all(|section| section.known_sizes.is_none());
    let cost =
        |[flops, peak]: [f64; 2]| if is_known { json!({ "flops": flops, "peak_bytes": peak }) } else { Value::Null };
    let page = json!({
        "products": products, "gathers": [], "edge_loops": [], "rewrites": rewrites, "stages": stages,
        "as_written": cost(report.total(|section| section.as_written)), "as_planned": cost(report.total(Section::as_planned)),
    });
    format!("{page:#}\n")
}
