//! Finds a sparse matrix plus thin products in what is to be factored.

use super::Rewriter;
use super::factors::{by_way_of, factored};
use crate::ops::{Cell, Op, Route};
use crate::plan::dag::{Args, Dag, Node, NodeId};

const MOST_TERMS: usize = 8;
const MOST_LINKS: usize = 9;
/// The factors of a fuller sparse term cost as much as those of the whole.
const FULLEST_BASE: f64 = 0.05;

/// `scale * sides[0] * core * sides[1].t`
struct Thin {
    scale: NodeId,
    sides: [NodeId; 2],
    core: Option<NodeId>,
}

#[derive(Default)]
struct Terms {
    sparse: Vec<NodeId>,
    thin: Vec<Thin>,
}

pub fn by_woodbury(rewriter: &mut Rewriter, node: &Node) -> Option<NodeId> {
    let (matrix, mut terms) = (factored(rewriter, node)?, Terms::default());
    let dag = &mut *rewriter.dag;
    matches!(dag[matrix].op, Op::Cell(_)).then_some(())?;
    let (whole, one) = (dag.shape(matrix), dag.number(1.0));
    terms.add(dag, matrix, one, whole.rows)?;
    let rank: usize = terms.thin.iter().map(|thin| dag.shape(thin.sides[0]).cols).sum();
    (rank > 0 && 2 * rank <= whole.rows).then_some(())?;
    let base = terms.sparse.into_iter().reduce(|sum, next| dag.cell(Cell::Add, &[sum, next]))?;
    (dag.shape(base).stored() <= FULLEST_BASE * whole.cells() + 3.0 * whole.rows as f64).then_some(())?;
    let Thin { scale, sides: [left, right], core } =
        if terms.thin.len() == 1 { terms.thin.pop()? } else { joined(dag, &terms.thin) };
    let args: Args = [base, left, right, scale].into_iter().chain(core).collect();
    let element = args.iter().filter_map(|&part| dag[part].shape).map(|part| part.element).max()?.numeric();
    (element == whole.element).then(|| by_way_of(dag, node, Route::LowRank, &args))
}

fn joined(dag: &mut Dag, terms: &[Thin]) -> Thin {
    let left = |thin: &Thin| {
        let left = thin.core.map_or(thin.sides[0], |core| dag.add(Op::Product, &[thin.sides[0], core]));
        scaled(dag, thin.scale, left)
    };
    let sides: [Vec<NodeId>; 2] = [terms.iter().map(left).collect(), terms.iter().map(|thin| thin.sides[1]).collect()];
    let join = Op::Join { row_lengths: [terms.len()].into(), all_truth: false };
    Thin { scale: dag.number(1.0), sides: sides.map(|parts| dag.add(join.clone(), &parts)), core: None }
}

fn scaled(dag: &mut Dag, scale: NodeId, matrix: NodeId) -> NodeId {
    if dag.float(scale) == Some(1.0) { matrix } else { dag.cell(Cell::Multiply, &[scale, matrix]) }
}

/// A matrix without the scalars that it is multiplied or divided by, which go into `scale`.
fn unscaled(dag: &mut Dag, id: NodeId, scale: &mut NodeId) -> NodeId {
    let (op, args) = (dag[id].op.clone(), dag[id].args.clone());
    let is_scalar = |position: usize| dag[args[position]].shape.is_none();
    let (cell, matrix, scalar) = match op {
        Op::Cell(cell @ (Cell::Multiply | Cell::Divide)) if is_scalar(1) => (cell, args[0], args[1]),
        Op::Cell(Cell::Multiply) if is_scalar(0) => (Cell::Multiply, args[1], args[0]),
        Op::Cell(Cell::Negate) => (Cell::Multiply, args[0], dag.number(-1.0)),
        _ => return id,
    };
    *scale = dag.cell(cell, &[*scale, scalar]);
    unscaled(dag, matrix, scale)
}

impl Terms {
    fn add(&mut self, dag: &mut Dag, id: NodeId, mut scale: NodeId, size: usize) -> Option<()> {
        (self.sparse.len() + self.thin.len() < MOST_TERMS).then_some(())?;
        let id = if dag[id].shape.is_some_and(|shape| !shape.sparse) { unscaled(dag, id, &mut scale) } else { id };
        let id = if dag[id].op == Op::Fill { dag[id].args[2] } else { id };
        let Some(shape) = dag[id].shape else {
            let column = [dag.size(size), dag.size(1), dag.number(1.0)];
            self.thin.push(Thin {
                scale: dag.cell(Cell::Multiply, &[scale, id]),
                sides: [dag.add(Op::Fill, &column); 2],
                core: None,
            });
            return Some(());
        };
        (shape.size() == [size; 2]).then_some(())?;
        if shape.sparse {
            self.sparse.push(scaled(dag, scale, id));
            return Some(());
        }
        match (&dag[id].op, &dag[id].args[..]) {
            (&Op::Cell(cell @ (Cell::Add | Cell::Subtract)), &[first, second]) => {
                self.add(dag, first, scale, size)?;
                let scale = if cell == Cell::Add { scale } else { dag.cell(Cell::Negate, &[scale]) };
                self.add(dag, second, scale, size)
            }
            (Op::Product, &[left, right]) => {
                let thin = symmetric(dag, id, scale).unwrap_or_else(|| {
                    let [left, right] = [left, right].map(|side| unscaled(dag, side, &mut scale));
                    Thin { scale, sides: [left, dag.transposed(right)], core: None }
                });
                thin.sides.iter().all(|&side| !dag.shape(side).sparse).then(|| self.thin.push(thin))
            }
            _ => None,
        }
    }
}

/// A chain that ends in the transpose of its start, cut where that start is narrowest. The start leaves the range of its
/// numbers only where the whole does, so this needs no rescue.
fn symmetric(dag: &mut Dag, product: NodeId, mut scale: NodeId) -> Option<Thin> {
    let (mut links, mut next) = (vec![product], 0);
    while next < links.len() && links.len() <= MOST_LINKS {
        links[next] = unscaled(dag, links[next], &mut scale);
        match dag.operands_of(links[next], &Op::Product) {
            Some::<[NodeId; 2]>(sides) => drop(links.splice(next..=next, sides)),
            None => next += 1,
        }
    }
    let element = dag.shape(product).element;
    links.iter().all(|&link| dag.shape(link).element.numeric() == element).then_some(())?;
    let mirrors = |&position: &usize| {
        let [(first, is_turned), last] =
            [links[position], links[links.len() - 1 - position]].map(|link| dag.untransposed(link));
        last == (first, !is_turned)
    };
    let length =
        1 + (0..links.len() / 2).take_while(mirrors).min_by_key(|&position| dag.shape(links[position]).cols)?;
    let mut chain = |links: &[NodeId]| links.iter().copied().reduce(|left, right| dag.add(Op::Product, &[left, right]));
    Some(Thin { scale, sides: [chain(&links[..length])?; 2], core: chain(&links[length..links.len() - length]) })
}
