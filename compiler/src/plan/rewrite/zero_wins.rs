//! Products in which a zero wins against inf and nan.

use crate::base::facts::Constant;
use crate::ops::{Cell, Op};
use crate::plan::dag::{Dag, NodeId, Old};
use crate::plan::rescue::Risks;

/// Among finite numbers it is the plain product, which all rules know.
pub fn as_plain_product(dag: &mut Dag, old: Old) -> Option<NodeId> {
    (old.node.op == Op::ZeroWinsProduct).then_some(())?;
    let product = dag.add(Op::Product, old.args);
    dag.add_risks(product, Risks::IGNORES_ZEROS);
    Some(product)
}

/// Each is the product of the finite elements, except where one that is not finite meets one that is not zero.
pub fn spell_out(dag: &Dag) -> Dag {
    dag.rebuild(|new, old| {
        let (Op::ZeroWinsProduct, &[a, b]) = (&old.node.op, old.args) else { return new.copy(old.node, old.args) };
        let zero = new.constant(Constant::Float(0.0));
        let [(a_finite, a_wild, a_present), (b_finite, b_wild, b_present)] = [a, b].map(|operand| {
            // Unlike `is_finite`, this leaves a sparse matrix sparse.
            let difference = new.add(Op::Cell(Cell::Subtract), &[operand, operand]);
            let wild = new.add(Op::Cell(Cell::IsNan), &[difference]);
            let finite = new.add(Op::Cell(Cell::Where), &[wild, zero, operand]);
            (finite, wild, new.add(Op::Cell(Cell::NotEqual), &[operand, zero]))
        });
        let [tame, plain, from_a, from_b] = [[a_finite, b_finite], [a, b], [a_wild, b_present], [a_present, b_wild]]
            .map(|operands| new.add(Op::Product, &operands));
        let meets = new.add(Op::Cell(Cell::Or), &[from_a, from_b]);
        new.add(Op::Cell(Cell::Where), &[meets, plain, tame])
    })
}
