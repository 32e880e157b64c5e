//! Finds the products of which only the lower triangle is ever read.

use super::Setting;
use super::dag::{Dag, NodeId};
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
            Op::Rescue(_) => dag[user].is_half && !dag[user].args[1..].contains(&id),
            _ => false,
        };
        let is_square = dag[id].shape.is_some_and(|shape| shape.rows == shape.cols && !shape.sparse);
        let is_here =
            dag[id].args.iter().chain([&id]).filter_map(|&id| dag[id].shape).all(|shape| setting.fits(&shape));
        dag.node_mut(id).is_half = is_square && is_here && !outputs[id.index()] && dag.users(id).all(reads_half);
    }
}
