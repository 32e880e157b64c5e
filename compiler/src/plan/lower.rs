//! Fits operands to kernels: element-wise work becomes all dense, or a formula at a sparse pattern's entries,
//! and the operands of a product get one precision.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Options;
use super::dag::{Args, Dag, NodeId, Old};
use super::normalize::{converted, densified};
use super::roles::as_cell;
use crate::base::facts::{Constant, Element, Precision, Shape};
use crate::ops::{Cell, Formula, FormulaOutput, Op, Sampled, Source, Strips, Term};

/// Above this density, a dense product and a look at its entries beat a dot product for each entry.
const DENSEST_SAMPLED: f64 = 0.15;
/// Below this density, sampling is cheap enough to risk that another user needs the whole value anyway.
const DENSEST_RESAMPLED: f64 = 0.02;
const MOST_SAMPLED_TERMS: usize = 64;

pub fn run(dag: Dag, options: Options) -> Dag {
    if !dag.ids().filter_map(|id| dag[id].shape).any(|shape| shape.sparse || shape.element == Element::F32) {
        return dag;
    }
    dag.rebuild(|new, old| {
        let args: Args = match (&old.node.op, old.node.shape) {
            (Op::Cell(cell), Some(result)) if result.sparse => return sampled(&dag, new, old, *cell, result, options),
            // It is then a number in a register, and never worth storing.
            (Op::Convert(Element::F32), _) if let Some(args) = new.operands_of::<3>(old.args[0], &Op::Fill) => {
                return new.insert(Op::Fill, &args, old.node.facts.clone());
            }
            (Op::Cell(_), Some(_)) => old.args.iter().map(|&arg| densified(new, arg)).collect(),
            (Op::Product | Op::SteeredProduct, Some(result)) => {
                old.args.iter().map(|&arg| in_precision(new, arg, result.element)).collect()
            }
            (op, Some(_)) if let Some(strips) = op.strips() => for_strips(new, strips, old.args),
            _ => old.args.into(),
        };
        new.copy(old.node, &args)
    })
}

fn for_strips(dag: &mut Dag, strips: Strips, args: &[NodeId]) -> Args {
    let holds_positions = |position: usize| strips.positions == Some(position);
    let numbers = args.iter().enumerate().filter(|arg| !holds_positions(arg.0)).filter_map(|(_, &arg)| dag[arg].shape);
    let element = numbers.map(|shape| shape.element).max().map_or(Element::F64, Element::numeric);
    let fitted = |(position, &arg): (usize, &NodeId)| {
        let dense = densified(dag, arg);
        in_precision(dag, dense, if holds_positions(position) { Element::F64 } else { element })
    };
    args.iter().enumerate().map(fitted).collect()
}

fn in_precision(dag: &mut Dag, matrix: NodeId, element: Element) -> NodeId {
    if dag[matrix].shape.is_none_or(|shape| shape.sparse || shape.element.precision() == element.precision()) {
        return matrix;
    }
    let Some([inner]) = dag.operands_of(matrix, &Op::Transpose) else { return converted(dag, matrix, element) };
    let inner = converted(dag, inner, element);
    dag.transposed(inner)
}

fn sampled(source: &Dag, dag: &mut Dag, old: Old, cell: Cell, result: Shape, options: Options) -> NodeId {
    let sparse = |&(_, arg): &(usize, NodeId)| source[arg].shape.is_some_and(|shape| shape.sparse);
    let operands = || old.node.args.iter().copied().enumerate().filter(sparse);
    let mut keepers: Args =
        operands().filter(|(position, _)| cell.keeps_zeros_of(*position)).map(|(_, arg)| arg).collect();
    keepers.sort_by(|&a, &b| source.shape(a).density.total_cmp(&source.shape(b).density));
    let mut outline: Args =
        keepers.first().map_or_else(|| operands().map(|(_, arg)| arg).collect(), |&first| smallvec![first]);
    outline.dedup();
    let pattern = match outline[..] {
        [only] if source.shape(only).cells() == result.cells() && result.cells() > 0.0 => old.translated[only.index()],
        _ => {
            let size = [dag.size(result.rows), dag.size(result.cols)];
            let args: Args = size.into_iter().chain(outline.iter().map(|arg| old.translated[arg.index()])).collect();
            dag.add(Op::Pattern, &args)
        }
    };

    let sampled = Sampled { formula: Formula::default(), sources: Vec::new(), scalars: Vec::new() };
    let (args, terms) = (vec![pattern], FxHashMap::default());
    let mut builder =
        SampledBuilder { source, dag, old, result, absorbs: options.optimize, sampled, args, terms, is_flipped: false };
    let mut term = builder.apply(old.id);
    for &other in keepers.iter().skip(1).filter(|&&other| other != keepers[0]) {
        // A zero of the second sparse factor must also win against inf.
        let zero = builder.dag.constant(Constant::Float(0.0));
        let choice = smallvec![builder.term(other), term, builder.scalar(zero)];
        term = builder.sampled.formula.push(Term::Apply(Cell::Where, choice, Precision::F64));
    }
    let SampledBuilder { mut sampled, args, .. } = builder;
    sampled.formula.outputs.push(FormulaOutput { term, element: result.element });
    dag.insert(Op::Sampled(sampled.into()), &args, old.node.facts.clone())
}

/// Builds a formula from nodes of `source`, with operands in `dag`.
struct SampledBuilder<'a> {
    source: &'a Dag,
    dag: &'a mut Dag,
    old: Old<'a>,
    result: Shape,
    /// Whether dense operands may be computed at the pattern's entries only.
    absorbs: bool,
    sampled: Sampled,
    args: Vec<NodeId>,
    terms: FxHashMap<(NodeId, bool), usize>,
    /// Whether the nodes being looked at stand under a transpose.
    is_flipped: bool,
}

impl SampledBuilder<'_> {
    fn operand(&mut self, node: NodeId) -> usize {
        self.args.iter().position(|&arg| arg == node).unwrap_or_else(|| {
            self.args.push(node);
            self.args.len() - 1
        })
    }

    fn scalar(&mut self, node: NodeId) -> usize {
        let operand = self.operand(node);
        self.sampled.scalars.push(operand);
        self.sampled.formula.push(Term::Scalar(self.sampled.scalars.len() - 1))
    }

    fn stream(&mut self, source: Source) -> usize {
        self.sampled.sources.push(source);
        self.sampled.formula.push(Term::Stream(self.sampled.sources.len() - 1, Precision::F64))
    }

    fn apply(&mut self, id: NodeId) -> usize {
        let (cell, args, precision) = as_cell(self.source, id).expect("only element-wise nodes become terms");
        let terms: SmallVec<_> = args.iter().map(|&arg| self.term(arg)).collect();
        self.sampled.formula.push(Term::Apply(cell, terms, precision))
    }

    fn term(&mut self, id: NodeId) -> usize {
        if let Some(&known) = self.terms.get(&(id, self.is_flipped)) {
            return known;
        }
        // Reserved first, so that the limit on terms also bounds the depth of this recursion.
        self.terms.insert((id, self.is_flipped), 0);
        let translated = self.old.translated[id.index()];
        let term = match self.source[id].shape {
            None => self.scalar(translated),
            Some(shape) => self.absorbed(id, shape).unwrap_or_else(|| {
                let oriented = if self.is_flipped { self.dag.transposed(translated) } else { translated };
                let operand = self.operand(oriented);
                self.stream(Source::Matrix(operand))
            }),
        };
        self.terms.insert((id, self.is_flipped), term);
        term
    }

    fn absorbed(&mut self, id: NodeId, shape: Shape) -> Option<usize> {
        let (uses, density) = (self.old.uses[id.index()], self.result.density);
        let worthwhile = uses == 1 || uses < Dag::KEPT && density < DENSEST_RESAMPLED;
        let is_whole = shape.cells() == self.result.cells();
        if !self.absorbs || !worthwhile || !is_whole || shape.sparse || self.terms.len() > MOST_SAMPLED_TERMS {
            return None;
        }
        if let Some([sparse]) = self.source.operands_of(id, &Op::Densify) {
            return Some(self.term(sparse));
        }
        if as_cell(self.source, id).is_some() {
            return Some(self.apply(id));
        }
        let translated = self.old.translated[id.index()];
        if let Some([inner]) = self.source.operands_of(id, &Op::Transpose) {
            self.is_flipped = !self.is_flipped;
            let term = self.absorbed(inner, shape.transposed());
            self.is_flipped = !self.is_flipped;
            return term;
        }
        let [left, right] = self.dag.operands_of(translated, &Op::Product)?;
        if density > DENSEST_SAMPLED || self.dag.shape(left).sparse || self.dag.shape(right).sparse {
            return None;
        }
        self.dag.note("product sampled at the non-zeros");
        let right = self.dag.transposed(right);
        let [left, right] = if self.is_flipped { [right, left] } else { [left, right] };
        let source = Source::Product(self.operand(left), self.operand(right));
        Some(self.stream(source))
    }
}
