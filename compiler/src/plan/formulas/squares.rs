//! The squared distance between a sparse matrix and one of low rank, from products of their thin sides.

use super::emit::{MOST_CANCELLATION, regrouped};
use crate::base::facts::{Constant, Element};
use crate::ops::{Axis, Cell, Op, Reduction, cost};
use crate::plan::dag::{Dag, NodeId, Old};
use crate::plan::normalize::converted;

/// A smaller total may have lost terms that vanished.
const SMALLEST_TOTAL: f64 = 1e-280;

/// X, and the sides of the product, if a node is the norm of `X - U * W`, or the sum or the mean of its squares.
pub fn operands(dag: &Dag, id: NodeId) -> Option<[NodeId; 3]> {
    let Op::Reduce(reduction @ (Reduction::Sum | Reduction::Mean | Reduction::Norm), Axis::All) = dag[id].op else {
        return None;
    };
    let mut difference = dag[id].args[0];
    if reduction != Reduction::Norm {
        difference = dag.operands_of(difference, &Op::Cell(Cell::Multiply)).filter(|[a, b]| a == b)?[0];
    }
    let terms: [NodeId; 2] = dag.operands_of(difference, &Op::Cell(Cell::Subtract))?;
    let side = terms.iter().position(|&term| dag[term].op == Op::Product)?;
    let (whole, [left, right]) = (dag.shape(difference), dag.operands_of(terms[side], &Op::Product)?);
    let sparse = dag[terms[1 - side]].shape.filter(|own| own.sparse && own.size() == whole.size())?;
    let [u, w] = [left, right].map(|side| dag.shape(side));
    let expanded = cost::product_seconds(&sparse, &w.transposed())
        + cost::product_seconds(&u.transposed(), &u)
        + cost::product_seconds(&w, &w.transposed());
    let suits = !u.sparse
        && !w.sparse
        && u.cols > 0
        && w.cols == whole.cols
        && u.rows == whole.rows
        && dag.float(dag[id].args[1]) == Some(0.0);
    (suits && 2.0 * expanded < cost::product_seconds(&u, &w)).then_some([terms[1 - side], left, right])
}

/// `|X|² - 2 <U, X * W.t> + <U.t * U, W * W.t>`, in f64.
pub fn expanded(dag: &mut Dag, old: Old, operands: [NodeId; 3]) -> NodeId {
    dag.note("squared norm expanded (guarded by the size of its terms)");
    let [x, u, w] = operands.map(|operand| converted(dag, old.translated[operand.index()], Element::F64));
    let [u_turned, w_turned] = [u, w].map(|side| dag.transposed(side));
    let [image, left, right] =
        [[x, w_turned], [u_turned, u], [w, w_turned]].map(|sides| regrouped(dag, Op::Product, &sides));
    let [mixed, grams] = [[u, image], [left, right]].map(|sides| regrouped(dag, Op::Cell(Cell::Multiply), &sides));
    let (skip_nan, sizes) = (dag.constant(Constant::Bool(false)), dag.cell(Cell::Abs, &[grams]));
    let [mixed, grams] =
        [mixed, grams].map(|terms| regrouped(dag, Op::Reduce(Reduction::Sum, Axis::All), &[terms, skip_nan]));
    let norm = dag.reduced(Reduction::Norm, Axis::All, x);
    let own = dag.cell(Cell::Multiply, &[norm, norm]);
    let parts = [dag.cell(Cell::Add, &[own, grams]), dag.cell(Cell::Add, &[mixed, mixed])];
    let total = dag.cell(Cell::Subtract, &parts);

    let [most, least, beyond] = [MOST_CANCELLATION, SMALLEST_TOTAL, f64::INFINITY].map(|number| dag.number(number));
    let sizes = dag.reduced(Reduction::Sum, Axis::All, sizes);
    let sides = [dag.cell(Cell::Add, &[own, sizes]), dag.cell(Cell::Multiply, &[total, most])];
    let holds = [sides, [least, total], [sides[1], beyond]].map(|sides| dag.cell(Cell::Less, &sides));
    let holds = holds.into_iter().reduce(|all, next| dag.cell(Cell::And, &[all, next])).unwrap_or(total);
    let doubt = dag.cell(Cell::Not, &[holds]);
    dag.doubts.push((total, doubt));

    let cells = dag.number(dag.shape(x).cells());
    match old.node.op {
        Op::Reduce(Reduction::Mean, _) => dag.cell(Cell::Divide, &[total, cells]),
        Op::Reduce(Reduction::Norm, _) => dag.cell(Cell::Sqrt, &[total]),
        _ => total,
    }
}
