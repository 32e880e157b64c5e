//! Formulas on sparse matrices that would fill in.

use super::Rewriter;
use crate::ops::{Axis, Cell, Op, Reduction};
use crate::plan::dag::{Dag, Node, NodeId, Old};
use crate::plan::normalize::converted;

/// A fuller matrix is centred as it is written.
const DENSEST_CENTRED: f64 = 0.1;

/// `(A * B) .* M`
pub fn masked_product(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    matches!(node.op, Op::Cell(Cell::Multiply | Cell::ZeroWinsMultiply)).then_some(())?;
    let result = node.shape?;
    (0..2).find_map(|side| {
        let (product, mask) = (node.args[side], node.args[1 - side]);
        let [left, right] = rewriter.dag.operands_of(product, &Op::Product)?;
        let is_whole =
            |id: NodeId| rewriter.dag[id].shape.is_some_and(|shape| shape.sparse && shape.size() == result.size());
        (is_whole(product) && is_whole(mask) && product != mask && rewriter.uses(product) == 1).then_some(())?;
        let mut args = [mask; 2];
        args[side] = rewriter.dag.add(Op::MaskedProduct, &[left, right, mask]);
        Some(rewriter.dag.add(node.op.clone(), &args))
    })
}

/// Splits each `X - row` that a product reads, for a sparse X, so that the product can be applied to its two terms.
///
/// The terms could cancel only in a column that is more than half full. There the row is subtracted as it is written,
/// which at most doubles the entries, and nothing is left for the second term.
pub fn centred(dag: Dag) -> Dag {
    if !dag.ids().any(|id| dag[id].shape.is_some_and(|shape| shape.sparse)) {
        return dag;
    }
    let mut is_multiplied = vec![false; dag.node_count()];
    for id in dag.ids().rev() {
        is_multiplied[id.index()] = dag.users(id).any(|user| match dag[user].op {
            Op::Product | Op::ZeroWinsProduct => true,
            Op::Transpose | Op::Cell(Cell::Multiply | Cell::Divide | Cell::Negate) => is_multiplied[user.index()],
            _ => false,
        });
    }
    dag.rebuild(|new, old| {
        is_multiplied[old.id.index()].then(|| split(new, old)).flatten().unwrap_or_else(|| new.copy(old.node, old.args))
    })
}

fn split(dag: &mut Dag, old: Old) -> Option<NodeId> {
    let Op::Cell(cell @ (Cell::Add | Cell::Subtract)) = old.node.op else { return None };
    let result = old.node.shape.filter(|result| !result.sparse && result.rows > 1 && result.cols > 1)?;
    let is_matrix = |&side: &usize| {
        dag[old.args[side]]
            .shape
            .is_some_and(|own| own.sparse && own.size() == result.size() && own.density <= DENSEST_CENTRED)
    };
    let side = (0..2).find(is_matrix)?;
    let mut offset = old.args[1 - side];
    if let Some([column, row]) =
        dag.operands_of(offset, &Op::Product).filter(|&[column, _]| dag.shape(column).cols == 1)
    {
        let is_ones = |id: NodeId| {
            dag[dag.untransposed(id).0].op == Op::Fill && dag.float(dag[dag.untransposed(id).0].args[2]) == Some(1.0)
        };
        offset = if is_ones(column) { row } else { is_ones(row).then_some(column)? };
    }
    let offset = if dag[offset].op == Op::Fill { dag[offset].args[2] } else { offset };
    let by_rows = match dag[offset].shape {
        Some(own) if own.sparse || own.size() == result.size() || own.cells() == 1.0 => return None,
        own => own.is_some_and(|own| own.cols == 1),
    };
    let turned = |dag: &mut Dag, id| if by_rows { dag.transposed(id) } else { id };
    let (matrix, offset) = (converted(dag, old.args[side], result.element), turned(dag, offset));
    let matrix = turned(dag, matrix);
    let [rows, cols] = dag.shape(matrix).size();
    let filling = [dag.size(1), dag.size(cols), offset];
    let row = if dag[offset].shape.is_some() { offset } else { dag.add(Op::Fill, &filling) };
    let row = converted(dag, row, result.element);
    let row = if cell == Cell::Add { dag.cell(Cell::Negate, &[row]) } else { row };

    let (half, zero) = (dag.number(rows as f64 / 2.0), dag.number(0.0));
    let [now, later] = if dag[matrix].op == Op::Diag && rows > 2 {
        let zeros = dag.add(Op::Fill, &[filling[0], filling[1], zero]);
        [zeros, row]
    } else {
        let counts = dag.reduced(Reduction::Count, Axis::EachColumn, matrix);
        let is_full = dag.cell(Cell::Greater, &[counts, half]);
        [[is_full, row, zero], [is_full, zero, row]].map(|choice| dag.cell(Cell::Where, &choice))
    };
    let centre = dag.add(Op::Centre, &[matrix, now]);
    let difference = dag.cell(Cell::Subtract, &[centre, later]);
    let signed = if cell == Cell::Subtract && side == 1 { dag.cell(Cell::Negate, &[difference]) } else { difference };
    dag.note("sparse matrix centred only in its full columns (guarded against large means)");
    Some(turned(dag, signed))
}
