//! What the structure of its operands tells of a node's.

use super::dag::{Dag, NodeId};
use crate::base::structure::Structure;
use crate::ops::{Cell, Op, Route};
use crate::program::ValueId;

/// Of each node, given that of the inputs.
pub fn structures(dag: &Dag, of_input: impl Fn(ValueId) -> Structure) -> Vec<Structure> {
    let mut found: Vec<Structure> = Vec::with_capacity(dag.node_count());
    for id in dag.ids() {
        found.push(if let Op::Load(value) = dag[id].op {
            of_input(value)
        } else {
            inferred(dag, id, &mut |arg| found[arg.index()])
        });
    }
    found
}

/// Factors have the structure of their matrix.
pub fn inferred(dag: &Dag, id: NodeId, of: &mut dyn FnMut(NodeId) -> Structure) -> Structure {
    let (node, args) = (&dag[id], &dag[id].args);
    let Some(shape) = node.shape else { return Structure::NONE };
    let of_primitive = |call: NodeId, position: usize| match dag[call].op {
        Op::Call(primitive) => (primitive.structure)(&dag.operand_facts(&dag[call].args)).get(position).copied(),
        _ => None,
    };
    let declared = match node.op {
        Op::Field(position) => of_primitive(args[0], position),
        _ => of_primitive(id, 0),
    };
    if shape.rows != shape.cols {
        return Structure { orthonormal: declared.is_some_and(|declared| declared.orthonormal), ..Structure::NONE };
    }
    let symmetric = |symmetric| Structure { symmetric, ..Structure::NONE };
    match node.op {
        Op::Diag if dag.float(args[1]) == Some(0.0) => {
            let is_ones = dag[args[0]].op == Op::Fill && dag.float(dag[args[0]].args[2]) == Some(1.0);
            if is_ones { Structure::IDENTITY } else { Structure::DIAGONAL }
        }
        Op::Fill | Op::Mirror | Op::Decompose(Route::Symmetric) => Structure::SYMMETRIC,
        Op::Centre if dag[args[1]].op == Op::Fill => of(args[0]),
        Op::Transpose => of(args[0]).transposed(),
        Op::Factor | Op::Decompose(Route::Whole) | Op::Rescue(_) => of(args[0]),
        // A dense identity has zeros that do not win against nan.
        Op::Inverse | Op::Densify | Op::Convert(_) => Structure { identity: false, orthonormal: false, ..of(args[0]) },
        Op::Decompose(Route::LowRank) => {
            symmetric(args[1] == args[2] && args[..1].iter().chain(args.get(4)).all(|&part| of(part).symmetric))
        }
        Op::Cross => symmetric(args[0] == args[1]),
        Op::Product => symmetric(are_transposes(dag, args[0], args[1])),
        Op::Cell(Cell::Add | Cell::Subtract) => symmetric(is_symmetric_sum(dag, id, of)),
        Op::Cell(_) => symmetric(args.iter().all(|&arg| dag[arg].shape.is_none() || of(arg).symmetric)),
        _ if node.op == Op::Decompose(Route::Kronecker) || node.op.calls("kron") => {
            symmetric(args.iter().all(|&arg| of(arg).symmetric))
        }
        _ => declared.unwrap_or_default(),
    }
}

fn are_transposes(dag: &Dag, a: NodeId, b: NodeId) -> bool {
    let [(a, a_is_turned), (b, b_is_turned)] = [a, b].map(|id| dag.untransposed(id));
    a == b && a_is_turned != b_is_turned
}

/// Each term is symmetric, or has its transpose beside it, as in `A + A.t` and in the squared distances `n - 2 * G + n.t`.
fn is_symmetric_sum(dag: &Dag, sum: NodeId, of: &mut dyn FnMut(NodeId) -> Structure) -> bool {
    const MOST_TERMS: usize = 6;
    let (mut terms, mut next) = (vec![(sum, false)], 0);
    while let Some(&(term, is_negative)) = terms.get(next) {
        match dag[term].op {
            Op::Cell(cell @ (Cell::Add | Cell::Subtract))
                if terms.len() < MOST_TERMS
                    && dag[term].shape.is_some_and(|shape| shape.size() == dag.shape(sum).size()) =>
            {
                terms[next].0 = dag[term].args[0];
                terms.push((dag[term].args[1], is_negative != (cell == Cell::Subtract)));
            }
            _ => next += 1,
        }
    }
    while let Some((term, sign)) = terms.pop() {
        if let Some(mate) = terms.iter().position(|&(other, own)| own == sign && are_transposes(dag, term, other)) {
            terms.swap_remove(mate);
        } else if dag[term].shape.is_some() && !of(term).symmetric {
            return false;
        }
    }
    true
}
