//! Finds which of a piece's nodes are needed and for how long, and which a plan would have rewritten away.

use super::piece::{Kind, Look, Node, Piece, Waste};

pub fn mark(piece: &mut Piece) {
    let Piece { nodes, outputs, spent, .. } = piece;
    for (id, node) in nodes.iter_mut().enumerate() {
        let is_output = outputs.iter().any(|output| output.0 == id);
        node.is_live = is_output || node.kind.late_word().is_some();
        let outlives = is_output || matches!(node.kind, Kind::Input { cell } if !spent.contains(&cell));
        node.last_reader = if outlives { usize::MAX } else { id };
    }
    for id in (0..nodes.len()).rev() {
        let reader = &nodes[id];
        if !reader.is_live {
            continue;
        }
        let waste = match reader.kind {
            Kind::View { look: Look::Grid(..) | Look::Along(_), .. } | Kind::Gather { .. } => Waste::Always,
            Kind::View { .. } => reader.waste,
            Kind::Product { .. } => Waste::AsMatrix,
            _ => Waste::Never,
        };
        let (is_cell, is_update) = (matches!(reader.kind, Kind::Cell { .. }), reader.kind.target().is_some());
        for operand in reader.kind.operands() {
            let node = &mut nodes[operand];
            (node.is_live, node.last_reader) = (true, node.last_reader.max(id));
            let waste = match node.kind {
                _ if node.last_reader == usize::MAX => Waste::Never,
                // A column times a row need never be formed.
                Kind::Product { .. } if !is_cell && !is_update => waste.max(Waste::AsMatrix),
                Kind::Cell { .. } | Kind::Product { .. } | Kind::View { .. } => waste,
                _ => Waste::Never,
            };
            node.waste = node.waste.max(waste);
        }
    }
    for id in 0..nodes.len() {
        let is_free = |target: &Node| target.last_reader == id && !matches!(target.kind, Kind::View { .. });
        if let Some(target) = nodes[id].kind.target().filter(|&target| is_free(&nodes[target])) {
            nodes[id].origin = nodes[target].origin;
        }
    }
    for (id, node) in nodes.iter().enumerate() {
        if let Kind::Input { cell } = node.kind {
            piece.inputs.push((id, cell, nodes[id + 1..].iter().any(|later| later.origin == id)));
        }
    }
    piece.is_flat = !nodes.iter().any(|node| matches!(node.kind, Kind::Product { .. }));
}
