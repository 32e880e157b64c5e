//! The plan as a Graphviz graph, with a box around each fused stage.

use super::Report;
use crate::ops::{Conduct, Op};
use crate::plan::NodeId;

pub fn render(report: &Report) -> String {
    let mut lines = vec!["digraph plan {".to_string(), "  node [shape=box, fontname=monospace];".into()];
    for (number, section) in report.sections.iter().enumerate() {
        let dag = &section.plan.dag;
        let is_input = |id: NodeId| {
            (matches!(dag[id].op, Op::Load(_)) || dag[id].op.is(Conduct::SizedByFile))
                && dag[id].facts.matrix().is_some()
        };
        let key = |id: NodeId| format!("n{number}_{}", id.index());
        let declare = |id: NodeId| {
            let name = report.name(section, id);
            let formula = if is_input(id) {
                name
            } else {
                format!("line {}: {name} = {}", report.line(dag[id].site), report.expression(section, id))
            };
            let label = format!("{formula}\n{}", section.shape_text(id));
            format!(
                "  {} [label={:?}{}];",
                key(id),
                label.trim_end(),
                if is_input(id) { ", shape=ellipse" } else { "" }
            )
        };
        lines.extend(dag.ids().filter(|&id| is_input(id)).map(declare));
        for step in &section.plan.steps {
            let is_fused = step.nodes.iter().filter(|&&id| section.is_shown(id)).count() > 1;
            lines.extend(is_fused.then(|| format!("  subgraph cluster_{} {{ label=\"one pass\";", key(step.nodes[0]))));
            lines.extend(step.nodes.iter().copied().filter(|&id| section.is_shown(id)).map(declare));
            lines.extend(is_fused.then(|| "  }".into()));
        }
        for id in dag.ids().filter(|&id| section.is_shown(id)) {
            let operands = dag[id].args.iter().filter(|&&arg| is_input(arg) || section.is_shown(arg));
            lines.extend(operands.map(|&arg| format!("  {} -> {};", key(arg), key(id))));
        }
    }
    lines.join("\n") + "\n}\n"
}
