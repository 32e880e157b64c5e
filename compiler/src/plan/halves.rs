//! Finds the products of which only the lower triangle is ever read.

use super::Setting;
use super::dag::{Dag, NodeId};
use super::roles::role;
use crate::ops::{Cell, Op};

pub fn mark(dag: &mut Dag, setting: &Setting) {
    if !dag.ids().any(|id| dag[id].op == Op::Mirror) {
        return;
    }
    let outputs = dag.output_flags();
    for id in dag.ids().rev() {
        let reads_half = |user: NodeId| match dag[user].op {
            Op::Mirror => true,
            Op::Cell(Cell::Add | Cell::Subtract | Cell::Multiply | Cell::Divide | Cell::Negate) => dag[user].is_half,
            Op::AddLower { .. } => !dag[user].args[1..].contains(&id),
            Op::Rescue(_) => dag[user].is_half && !dag[user].args[1..].contains(&id),
            _ => false,
        };
        let is_square = dag[id].shape.is_some_and(|shape| shape.rows == shape.cols && !shape.sparse);
        let is_here =
            dag[id].args.iter().chain([&id]).filter_map(|&id| dag[id].shape).all(|shape| setting.fits(&shape));
        dag.node_mut(id).is_half = is_square && is_here && !outputs[id.index()] && dag.users(id).all(reads_half);
    }
}

/// Has such a product add to the sum that it is a term of, which saves a matrix.
pub fn add_in_place(mut dag: Dag, setting: &Setting) -> Dag {
    mark(&mut dag, setting);
    let is_own = |id: NodeId| dag[id].is_half && dag.users(id).count() == 1 && !dag.is_leaf(id);
    let adds = |sum: NodeId| {
        let (Op::Cell(cell @ (Cell::Add | Cell::Subtract)), &[total, product]) = (&dag[sum].op, &dag[sum].args[..])
        else {
            return None;
        };
        let is_product =
            matches!(dag[product].op, Op::Product | Op::Cross) && role(&dag, product, setting.options).is_none();
        let are_alike = || {
            [total, product].iter().all(|&id| dag.shape(id).same_kind(&dag.shape(sum)))
                && dag[product].invariant == dag[sum].invariant
        };
        let is_dense = || dag[product].args[..2].iter().all(|&arg| !dag.shape(arg).sparse);
        (is_product && is_own(total) && is_own(product) && are_alike() && is_dense()).then_some(*cell)
    };
    if !dag.ids().any(|id| adds(id).is_some()) {
        return dag;
    }
    let added = dag.rebuild(|new, old| {
        let Some(cell) = adds(old.id) else { return new.copy(old.node, old.args) };
        let product = new[old.args[1]].clone();
        let factor = product.args.get(2).copied().unwrap_or_else(|| new.number(1.0));
        let factor = if cell == Cell::Add { factor } else { new.cell(Cell::Negate, &[factor]) };
        new.add(
            Op::AddLower { crosses: product.op == Op::Cross },
            &[old.args[0], product.args[0], product.args[1], factor],
        )
    });
    added.without_dead_nodes()
}
