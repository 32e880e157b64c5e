//! Cheaper forms of single products.

use super::{Rewriter, Scaled};
use crate::base::facts::Element;
use crate::ops::{Axis, Cell, Labels, Op, Reduction, cost};
use crate::plan::dag::{Dag, Node, NodeId};
use crate::plan::normalize::converted;

fn product_operands(node: &Node) -> Option<[NodeId; 2]> {
    if node.op == Op::Product { node.args[..].try_into().ok() } else { None }
}

/// Moving a factor from 1 up to this size can neither cause an overflow nor lose a result.
const HARMLESS_FACTOR: f64 = 16.0;
const THINNEST_DIVIDED: usize = 16;

/// `(c * A) * B` is `c * (A * B)`, where the factor costs nothing or less.
pub fn factor_out(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (operands, result) = (product_operands(node)?, node.shape?);
    (0..2).find_map(|side| {
        let (operand, transposed) = rewriter.dag.untransposed(operands[side]);
        let Scaled { matrix, cell, factor } = rewriter.as_scaled(operand)?;
        let is_free = cell == Cell::Multiply && operands.iter().all(|&operand| !rewriter.shape(operand).sparse);
        let hides_a_product = rewriter.dag[rewriter.dag.untransposed(matrix).0].op == Op::Product;
        if !is_free && !hides_a_product && result.stored() > rewriter.shape(operand).stored() {
            return None;
        }
        let gain = rewriter.dag.float(factor).map(|factor| if cell == Cell::Divide { 1.0 / factor } else { factor });
        let is_harmless = gain.is_some_and(|gain| (1.0..=HARMLESS_FACTOR).contains(&gain.abs()));
        if !is_harmless || rewriter.dag[operand].risks.regrouped {
            rewriter.regroup(&[])?;
        }
        let mut bare = operands;
        bare[side] = if transposed { rewriter.dag.transposed(matrix) } else { matrix };
        let product = rewriter.product(bare[0], bare[1]);
        rewriter.cell(cell, &[product, factor])
    })
}

/// `(A * B) / c` is `(A / c) * B`, which divides far less if the product is wide.
pub fn division_in(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (&Op::Cell(Cell::Divide), &[product, divisor]) = (&node.op, &node.args[..]) else { return None };
    let [left, right] =
        rewriter.as_product(product).filter(|_| rewriter.dag[product].is_wide && rewriter.uses(product) == 1)?;
    let is_gram = rewriter.dag.untransposed(left).0 == rewriter.dag.untransposed(right).0;
    (rewriter.dag[divisor].shape.is_none() && !is_gram && rewriter.dag[left].op != Op::Product).then_some(())?;
    // A thin product is mostly an update, whose rescue would keep the old matrix from being overwritten.
    (rewriter.shape(left).cols >= THINNEST_DIVIDED).then_some(())?;
    rewriter.regroup(&[product])?;
    let divided = rewriter.cell(Cell::Divide, &[left, divisor])?;
    Some(rewriter.product(divided, right))
}

/// `(E ./ column) * V` is `(E * V) ./ column`, for a wide E such as a softmax's.
pub fn scaling_out(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let [scaled, right] = product_operands(node)?;
    let [wide, column] = rewriter.dag.operands_of(scaled, &Op::Cell(Cell::Divide))?;
    let (result, whole, divisors) = (node.shape?, rewriter.dag[wide].shape?, rewriter.dag[column].shape?);
    let are_alike =
        [whole, divisors, rewriter.shape(right)].iter().all(|own| own.element == result.element && !own.sparse);
    (rewriter.dag[wide].is_wide
        && are_alike
        && divisors.cols == 1
        && 4 * result.cols <= whole.cols
        && rewriter.uses(scaled) == 1)
        .then_some(())?;
    rewriter.regroup(&[])?;
    let product = rewriter.product(wide, right);
    rewriter.cell(Cell::Divide, &[product, column])
}

/// `A * B + A * C` is `A * (B + C)`, and likewise on the right and for differences.
pub fn common_operand(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let Op::Cell(cell @ (Cell::Add | Cell::Subtract)) = node.op else { return None };
    let (first, second) = (rewriter.as_product(node.args[0])?, rewriter.as_product(node.args[1])?);
    let common = (0..2).find(|&side| first[side] == second[side])?;
    let others = [first[1 - common], second[1 - common]];
    let [b, c] = others.map(|other| rewriter.shape(other));
    let saved = rewriter.share_of(node.args[0]) + rewriter.share_of(node.args[1]) + cost::pass_seconds(&node.shape?);
    let spent =
        cost::product_seconds(&rewriter.shape(first[0]), &rewriter.shape(first[1])) + 3.0 * cost::pass_seconds(&b);
    // A product that does not change is better kept from the first round than merged into one that does.
    let change_alike = rewriter.dag[node.args[0]].invariant == rewriter.dag[node.args[1]].invariant;
    // Sparse entries that cancel would become zeros, which win against a nan in the common operand.
    if b.sparse || node.args[0] == node.args[1] || !b.same_kind(&c) || spent >= saved || !change_alike {
        return None;
    }
    rewriter.regroup(&node.args)?;
    let mut operands = first;
    operands[1 - common] = rewriter.cell(cell, &others)?;
    Some(rewriter.product(operands[0], operands[1]))
}

/// `solve(A, B) * C` is `solve(A, B * C)`, which has fewer right sides if C is narrow.
pub fn into_solve(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let [solved, right] = product_operands(node)?;
    let [factors, sides] = rewriter.dag.operands_of(solved, &Op::Solve)?;
    let one_precision =
        [factors, sides, right].iter().all(|&id| rewriter.shape(id).element == rewriter.shape(solved).element);
    let is_narrower = 2 * rewriter.shape(right).cols <= rewriter.shape(sides).cols;
    if rewriter.uses(solved) > 1 || !one_precision || !is_narrower || rewriter.dag[solved].invariant && !node.invariant
    {
        return None;
    }
    rewriter.regroup(&[])?;
    let sides = rewriter.product(sides, right);
    Some(rewriter.make(Op::Solve, &[factors, sides]))
}

pub fn inverse_as_solve(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let operands = product_operands(node)?;
    (0..2).find_map(|side| {
        let (inverse, transposed) = rewriter.dag.untransposed(operands[side]);
        let [factors] = rewriter.dag.operands_of(inverse, &Op::Inverse)?;
        if rewriter.uses(inverse) >= Dag::KEPT || Dag::repays_an_inverse(node, rewriter.shape(inverse).rows) {
            return None;
        }
        rewriter.regroup(&[])?;
        let solve = if transposed == (side == 0) { Op::SolveTransposed } else { Op::Solve };
        if side == 0 {
            return Some(rewriter.make(solve, &[factors, operands[1]]));
        }
        let sides = rewriter.dag.transposed(operands[0]);
        let solved = rewriter.make(solve, &[factors, sides]);
        Some(rewriter.dag.transposed(solved))
    })
}

/// `diag(x) * A` scales A's rows, and `A * diag(x)` its columns.
pub fn diag_as_scaling(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let operands = product_operands(node)?;
    (0..2).find_map(|side| {
        let [vector, offset] = rewriter.dag.operands_of(rewriter.dag.untransposed(operands[side]).0, &Op::Diag)?;
        let other = operands[1 - side];
        if rewriter.dag.float(offset) != Some(0.0) || rewriter.shape(other).sparse || rewriter.shape(vector).sparse {
            return None;
        }
        let lies_right = (rewriter.shape(vector).cols == 1) == (side == 0);
        let scales = if lies_right { vector } else { rewriter.dag.transposed(vector) };
        let element = rewriter.shape(scales).element.numeric();
        let (scales, zero) = (converted(rewriter.dag, scales, element), rewriter.number(0.0));
        // A zero on the diagonal is a sparse zero, which wins against inf and nan.
        let present = rewriter.cell(Cell::NotEqual, &[scales, zero])?;
        let scaled = rewriter.cell(Cell::Multiply, &[scales, other])?;
        rewriter.cell(Cell::Where, &[present, scaled, zero])
    })
}

/// The sums of the rows of `values`, grouped by the labels of a `one_hot`.
fn scatter(rewriter: &mut Rewriter, one_hot: NodeId, values: impl FnOnce(&mut Rewriter) -> NodeId) -> Option<NodeId> {
    let [labels, classes] = rewriter.dag.operands_of(one_hot, &Op::OneHot)?;
    if rewriter.shape(labels).sparse {
        return None;
    }
    let labels = if rewriter.shape(labels).cols == 1 { labels } else { rewriter.dag.transposed(labels) };
    let values = values(rewriter);
    let [labels, values] = [labels, values].map(|matrix| converted(rewriter.dag, matrix, Element::F64));
    // A bad label is the fault of the `one_hot`.
    rewriter.dag.site = rewriter.dag[one_hot].site;
    Some(rewriter.make(Op::Scatter(Labels::Classes), &[labels, values, classes]))
}

pub fn one_hot_as_scatter(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let [left, right] = product_operands(node)?;
    let unconverted = |id: NodeId| match rewriter.dag.operands_of(id, &Op::Convert(Element::F32)) {
        Some([marks]) if rewriter.dag[rewriter.dag.untransposed(marks).0].op == Op::OneHot => marks,
        _ => id,
    };
    let [inner] = rewriter.dag.operands_of(unconverted(left), &Op::Transpose)?;
    let [inner, right] = [inner, right].map(unconverted);
    let sums = match [inner, right].map(|operand| rewriter.shape(operand).sparse) {
        [true, false] => scatter(rewriter, inner, |_| right),
        [false, true] => scatter(rewriter, right, |_| inner).map(|sums| rewriter.dag.transposed(sums)),
        _ => None,
    };
    Some(converted(rewriter.dag, sums?, node.shape?.element))
}

pub fn one_hot_as_count(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    (node.op == Op::Reduce(Reduction::Sum, Axis::EachColumn)).then_some(())?;
    let rows = rewriter.shape(node.args[0]).rows;
    let counts = scatter(rewriter, node.args[0], |rewriter| {
        let ones = [rewriter.dag.size(rows), rewriter.dag.size(1), rewriter.number(1.0)];
        rewriter.make(Op::Fill, &ones)
    })?;
    Some(rewriter.dag.transposed(counts))
}
