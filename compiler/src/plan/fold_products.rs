//! Fits dense products to their kernels, which take transposes and scalar factors at no cost.

use super::Options;
use super::dag::{Args, Dag, NodeId, Old};
use crate::base::facts::Element;
use crate::ops::{Cell, Op};

pub fn run(dag: Dag, options: Options) -> Dag {
    if !dag.ids().any(|id| dag[id].op == Op::Product) {
        return dag;
    }
    dag.rebuild(|new, old| {
        let as_cells = options.cluster.forced.multiply.is_none().then(|| column_times_row(new, old)).flatten();
        as_cells
            .or_else(|| transpose(new, old))
            .or_else(|| factor(&dag, new, old))
            .unwrap_or_else(|| new.copy(old.node, old.args))
    })
}

fn is_dense_product(dag: &Dag, op: &Op, args: &[NodeId]) -> bool {
    matches!(op, Op::Product | Op::Cross) && args.len() == 2 && args.iter().all(|&arg| !dag.shape(arg).sparse)
}

/// It adds nothing up, so it fuses with the element-wise work around it.
fn column_times_row(dag: &mut Dag, old: Old) -> Option<NodeId> {
    (old.node.op == Op::Product && is_dense_product(dag, &old.node.op, old.args)).then_some(())?;
    let (column, row) = (dag.shape(old.args[0]), dag.shape(old.args[1]));
    (column.cols == 1 && column.rows > 1 && row.cols > 1 && column.element != Element::Mask).then_some(())?;
    dag.note("column times row as element-wise work");
    let spread = dag.add(Op::Spread, old.args);
    Some(dag.add(Op::Cell(Cell::Multiply), &[spread, old.args[1]]))
}

/// `A.t * B` runs down the rows of both, which is what lets it end a row pipeline.
fn transpose(dag: &mut Dag, old: Old) -> Option<NodeId> {
    is_dense_product(dag, &old.node.op, old.args).then_some(())?;
    let (left, right) = (old.args[0], old.args[1]);
    if let Some([wide]) =
        dag.operands_of(right, &Op::Transpose).filter(|&[inner]| dag[inner].is_wide && !dag[left].is_wide)
    {
        let turned = [wide, dag.transposed(left)];
        let product = dag.add(Op::Product, &turned);
        return Some(dag.transposed(product));
    }
    // Half of a product saves less than not storing it does, unless its inner size is large.
    let (bytes, inner) = (old.node.shape?.bytes(), dag.shape(left).cols);
    let is_better_streamed = old.node.is_wide && old.uses[old.id.index()] < Dag::KEPT && (inner <= 64 || bytes > 5e8);
    let inner = match dag.operands_of(left, &Op::Transpose) {
        _ if is_better_streamed => return None,
        Some([inner]) => inner,
        None if dag.operands_of(right, &Op::Transpose) == Some([left]) => right,
        None if dag[right].is_wide && !dag[left].is_wide => dag.transposed(left),
        None if dag.shape(left).rows == 1 && dag.shape(right).rows > dag.shape(right).cols => dag.transposed(left),
        None => return None,
    };
    dag.note(if inner == right { "symmetric product" } else { "transpose folded into the product" });
    Some(dag.add(Op::Cross, &[inner, right]))
}

fn factor(source: &Dag, dag: &mut Dag, old: Old) -> Option<NodeId> {
    (old.node.op == Op::Cell(Cell::Multiply)).then_some(())?;
    let side = (0..2).find(|&side| dag[old.args[1 - side]].facts.matrix().is_none())?;
    let (product, factor) = (dag[old.args[side]].clone(), old.args[1 - side]);
    let used_here_only = old.uses[old.node.args[side].index()] == 1 && source[old.node.args[side]].op == Op::Product;
    // A factor that changes would keep an invariant product inside its loop.
    let stays_invariant = dag[factor].invariant || !product.invariant;
    if !used_here_only
        || !stays_invariant
        || !dag[factor].moderate
        || !is_dense_product(dag, &product.op, &product.args)
    {
        return None;
    }
    dag.site = product.site;
    dag.note("factor folded into the product");
    Some(dag.add(product.op, &Args::from([product.args[0], product.args[1], factor])))
}
