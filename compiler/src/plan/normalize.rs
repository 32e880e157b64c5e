//! Replaces the operators whose meaning depends on shapes by plain ones, so that later passes meet fewer forms.

use super::dag::{Args, Dag, Node, NodeId, Old};
use crate::base::facts::{Constant, Element, Shape};
use crate::ops::{
    Axis, Cell, Flags, Formula, Index, Numbers, Op, Primitive, Reduction, Sampled, Selection, Source, Term,
};

/// The note on a line that [`widens`].
pub const WIDENED: &str = "a large f32 matrix is widened to f64, the precision of another operand";

pub fn run(dag: &Dag) -> Dag {
    dag.rebuild(|new, old| {
        if widens(dag, old.node) {
            new.note(WIDENED);
        }
        plain_form(new, old).unwrap_or_else(|| new.copy(old.node, old.args))
    })
}

/// Whether a large f32 matrix meets an f64 one, which doubles its memory and the time of all that follows.
fn widens(dag: &Dag, node: &Node) -> bool {
    const FEWEST_ELEMENTS: f64 = 1e4;
    let is_large_single = |&arg: &NodeId| {
        dag[arg].shape.is_some_and(|shape| shape.element == Element::F32 && shape.stored() >= FEWEST_ELEMENTS)
    };
    let gives_positions = matches!(node.op, Op::Call(Primitive { numbers: Numbers::Positions, .. }));
    node.shape.is_some_and(|shape| shape.element == Element::F64 && !gives_positions)
        && node.args[node.op.deciding_precision(node.args.len())].iter().any(is_large_single)
}

fn plain_form(dag: &mut Dag, old: Old) -> Option<NodeId> {
    let &first = old.args.first()?;
    if let (&Op::Field(position), Op::Pack) = (&old.node.op, &dag[first].op) {
        return Some(dag[first].args[position]).filter(|&item| dag[item].shape.is_some());
    }
    if let (&Op::Field(position), &Op::Call(&Primitive { alone: Some((item, alone)), .. })) =
        (&old.node.op, &dag[first].op)
    {
        let (matrix, others) = (dag[first].args[0], &dag[first].args[1..]);
        let is_plain = others.iter().all(|&other| dag[other].facts.constant() == Some(&Constant::Nothing));
        let is_all_wanted = position == item && old.uses[old.node.args[0].index()] == 1;
        return (is_plain && is_all_wanted).then(|| dag.add(Op::Call(alone), &[matrix]));
    }
    let a = dag[first].shape?;
    let as_grid = |selection: Selection| {
        let (rows, cols) = selection.indices(a.cols);
        Selection::Grid(rows, cols)
    };
    Some(match &old.node.op {
        Op::AsColumn | Op::OrientLike if old.node.shape?.cols == a.cols => first,
        Op::AsColumn | Op::OrientLike => dag.transposed(first),
        Op::ChancesLike if old.node.shape?.cols == a.cols => first,
        Op::ChancesLike => {
            let classes = dag.size(old.node.shape?.cols);
            let marks = dag.add(Op::OneHot, &[first, classes]);
            let marks = densified(dag, marks);
            converted(dag, marks, old.node.shape?.element)
        }
        Op::PrecisionLike | Op::Convert(_) => converted(dag, first, old.node.shape?.element),
        Op::SumLike => {
            let (model, skip_nan) = (old.node.shape?, dag.constant(Constant::Bool(false)));
            let axes = [(a.rows != model.rows, Axis::EachColumn), (a.cols != model.cols, Axis::EachRow)];
            axes.into_iter()
                .filter(|axis| axis.0)
                .fold(first, |sum, (_, axis)| dag.add(Op::Reduce(Reduction::Sum, axis), &[sum, skip_nan]))
        }
        Op::AsIndex(flags) => {
            let zero = dag.constant(Constant::Float(0.0));
            let is_in_doubt = matches!(flags, Flags::Counts | Flags::Data)
                && Flags::fits_as_mask(a.rows * a.cols, dag.float(old.args[1])? as usize);
            match (a.element, old.node.shape?.element) {
                (Element::Mask, _) => first,
                (_, Element::Mask) => dag.add(Op::Cell(Cell::NotEqual), &[first, zero]),
                _ if is_in_doubt => return None,
                _ => first,
            }
        }
        Op::Densify if !a.sparse => first,
        Op::Sparsify if a.sparse => first,
        Op::Select(selection) => match as_grid(*selection) {
            Selection::Grid(Index::All, Index::All) => first,
            grid => dag.insert(Op::Select(grid), old.args, old.node.facts.clone()),
        },
        Op::Assign(selection, update) => {
            dag.insert(Op::Assign(as_grid(*selection), *update), old.args, old.node.facts.clone())
        }
        Op::Element if old.args.len() == 2 => {
            let (index, zero) = (old.args[1], dag.size(0));
            dag.add(Op::Element, &if a.cols == 1 { [first, index, zero] } else { [first, zero, index] })
        }
        // Converted to f32, a tiny condition could become zero.
        Op::Cell(Cell::Where) if a.element != Element::Mask => {
            let zero = dag.constant(Constant::Float(0.0));
            let mask = dag.add(Op::Cell(Cell::NotEqual), &[first, zero]);
            dag.copy(old.node, &[mask, old.args[1], old.args[2]])
        }
        Op::Map(formula) if old.node.shape?.sparse => map_nonzeros(dag, formula, old.args, old.node.shape?),
        Op::Map(formula) => spell_out(dag, formula, old.args, old.node.shape?),
        _ => return None,
    })
}

pub fn converted(dag: &mut Dag, matrix: NodeId, element: Element) -> NodeId {
    if dag.shape(matrix).element == element { matrix } else { dag.add(Op::Convert(element), &[matrix]) }
}

pub fn densified(dag: &mut Dag, value: NodeId) -> NodeId {
    if dag[value].shape.is_some_and(|shape| shape.sparse) { dag.add(Op::Densify, &[value]) } else { value }
}

fn map_nonzeros(dag: &mut Dag, formula: &Formula, args: &[NodeId], result: Shape) -> NodeId {
    let mut formula = formula.clone();
    formula.outputs[0].element = result.element;
    let sampled = Sampled { formula, sources: vec![Source::Matrix(0)], scalars: (1..args.len()).collect() };
    dag.add(Op::Sampled(sampled.into()), args)
}

/// A formula as separate operators, which can then fuse with what is around them.
fn spell_out(dag: &mut Dag, formula: &Formula, args: &[NodeId], result: Shape) -> NodeId {
    let mut nodes: Vec<NodeId> = Vec::with_capacity(formula.terms.len());
    for term in &formula.terms {
        nodes.push(match term {
            Term::Stream(input, _) => {
                let dense = densified(dag, args[*input]);
                converted(dag, dense, Element::F64)
            }
            Term::Scalar(input) => args[formula.stream_count() + input],
            Term::Apply(cell, terms, _) => {
                dag.add(Op::Cell(*cell), &terms.iter().map(|&term| nodes[term]).collect::<Args>())
            }
        });
    }
    let mut value = nodes[formula.outputs[0].term];
    if dag[value].shape.is_none_or(|shape| (shape.rows, shape.cols) != (result.rows, result.cols)) {
        // The function ignores an argument, which must still lend its shape.
        let always = dag.constant(Constant::Float(1.0));
        value = dag.add(Op::Cell(Cell::Where), &[always, value, nodes[0]]);
    }
    converted(dag, value, result.element)
}
