//! Turns the ways that the search has decided on into nodes.

use rustc_hash::FxHashMap;

use super::forms::{Form, FormId, Scale, Term};
use super::search::{Search, Way, is_worth_halving};
use crate::base::facts::Constant;
use crate::base::structure::Structure;
use crate::ops::{Axis, Cell, Op, Reduction, Solving};
use crate::plan::Setting;
use crate::plan::dag::{Dag, NodeId};
use crate::plan::normalize::{converted, densified};
use crate::plan::rescue::Risks;

/// By how much a guarded sum may be smaller than one of its terms.
pub const MOST_CANCELLATION: f64 = 32.0;

pub struct Emitter<'a, 'b> {
    pub dag: &'a mut Dag,
    pub search: &'a mut Search<'b>,
    pub setting: &'a Setting<'b>,
    /// What stands for each earlier node of the written DAG.
    pub translated: &'a [NodeId],
    pub emitted: &'a mut FxHashMap<FormId, NodeId>,
    /// The written DAG's operator, if it has one.
    pub kron: Option<&'a Op>,
}

/// Adds a node. One that the script does not have is watched, like any that is grouped anew.
pub fn regrouped(dag: &mut Dag, op: Op, args: &[NodeId]) -> NodeId {
    let (count, id) = (dag.node_count(), dag.add(op, args));
    if id.index() >= count {
        dag.add_risks(id, Risks::REGROUPED);
    }
    id
}

impl Emitter<'_, '_> {
    /// With `is_lower`, its user reads only the lower half, or mirrors it.
    pub fn emit(&mut self, id: FormId, is_lower: bool) -> NodeId {
        if let Some(&known) = self.emitted.get(&id) {
            return known;
        }
        let mirrors =
            !is_lower && self.search.forms.is_symmetric(id) && !matches!(self.search.forms[id].form, Form::Given(..));
        let is_lower = is_lower || mirrors;
        let mut node = match self.search.decided[&id] {
            Way::Itself => self.itself(id, is_lower),
            Way::Transposed(other) => {
                let other = self.emit(other, false);
                self.dag.transposed(other)
            }
            Way::Same(other, rule) => {
                rule.into_iter().for_each(|rule| self.dag.note(rule));
                self.emit(other, is_lower)
            }
            Way::Product { sides, applied: Some(side) } => self.applied(sides[side], sides[1 - side], side == 1),
            Way::Product { sides, applied: None } => {
                let sides = sides.map(|side| self.emit(side, false));
                self.product(sides, is_lower)
            }
            Way::Sandwich { side, inverse } => self.sandwich(id, side, inverse),
            Way::RowDots(sides) => {
                let sides = sides.map(|side| self.emit(side, false));
                self.row_dots(sides)
            }
        };
        if mirrors && self.has_large_product(node) {
            self.dag.note("half of a symmetric result");
            node = self.dag.add(Op::Mirror, &[node]);
        }
        self.emitted.insert(id, node);
        node
    }

    fn has_large_product(&self, id: NodeId) -> bool {
        let (dag, args) = (&*self.dag, &self.dag[id].args);
        match dag[id].op {
            Op::Product => is_worth_halving(&dag.shape(args[0]), &dag.shape(args[1]), self.setting),
            Op::Cell(_) if dag[id].risks.regrouped => args.iter().any(|&arg| {
                dag[arg].shape.is_some_and(|own| own.size() == dag.shape(id).size()) && self.has_large_product(arg)
            }),
            _ => false,
        }
    }

    /// A node of which only the lower half may be computed cannot be looked at, so its bounds must come from its operands.
    fn watched(&mut self, op: Op, args: &[NodeId], is_lower: bool) -> NodeId {
        let id = regrouped(self.dag, op, args);
        self.dag.add_risks(id, if is_lower { Risks::REGROUPED } else { Risks::NONE });
        id
    }

    fn product(&mut self, sides: [NodeId; 2], is_lower: bool) -> NodeId {
        self.watched(Op::Product, &sides, is_lower)
    }

    fn row_dots(&mut self, sides: [NodeId; 2]) -> NodeId {
        self.dag.note("diagonal pushed into a product");
        let args = [regrouped(self.dag, Op::Cell(Cell::Multiply), &sides), self.dag.constant(Constant::Bool(false))];
        regrouped(self.dag, Op::Reduce(Reduction::Sum, Axis::EachRow), &args)
    }

    fn note_structure(&mut self, structure: Structure) {
        structure.note().into_iter().for_each(|note| self.dag.note(note));
    }

    fn ones(&mut self, size: [usize; 2], like: FormId) -> NodeId {
        let args = [self.dag.size(size[0]), self.dag.size(size[1]), self.dag.number(1.0)];
        let ones = self.dag.add(Op::Fill, &args);
        converted(self.dag, ones, self.search.forms[like].shape.element)
    }

    fn itself(&mut self, id: FormId, is_lower: bool) -> NodeId {
        let (form, shape) = (self.search.forms[id].form.clone(), self.search.forms[id].shape);
        let turned = |dag: &mut Dag, node, is_transposed| if is_transposed { dag.transposed(node) } else { node };
        let on_diagonal = |dag: &mut Dag, vector| {
            let offset = dag.size(0);
            dag.add(Op::Diag, &[vector, offset])
        };
        match form {
            Form::Given(node, is_transposed) => {
                self.note_structure(self.search.forms[id].structure);
                turned(self.dag, self.translated[node.index()], is_transposed)
            }
            Form::Ones(size, _) => self.ones(size, id),
            Form::Identity(size, _) => {
                let ones = self.ones([size, 1], id);
                on_diagonal(self.dag, ones)
            }
            Form::Scaling(vector, cell) => {
                let vector = self.translated[vector.index()];
                let args = [self.ones(self.dag.shape(vector).size(), id), vector];
                let scales = self.dag.cell(cell, &args);
                let matrix = on_diagonal(self.dag, scales);
                converted(self.dag, matrix, shape.element)
            }
            Form::Inverse(factors, is_transposed) => {
                let inverse = self.dag.add(Op::Inverse, &[self.translated[factors.index()]]);
                turned(self.dag, inverse, is_transposed)
            }
            Form::Kron(parts) => {
                let parts = parts.map(|part| self.emit(part, false));
                self.dag.add(self.kron.expect("the script has a Kronecker product").clone(), &parts)
            }
            Form::Sum(terms) => self.sum(&terms, is_lower),
            Form::Closed(inner) => self.emit(inner, false),
            Form::Diagonal(square) => {
                let square = self.emit(square, false);
                self.dag.add(Op::Diagonal, &[square])
            }
            Form::Chain(_) => unreachable!("a chain is always cut somewhere"),
        }
    }

    fn scaled(&mut self, matrix: NodeId, scale: &Scale, is_lower: bool) -> NodeId {
        scale.factors.iter().fold(matrix, |matrix, &(factor, divides)| {
            let cell = if divides { Cell::Divide } else { Cell::Multiply };
            self.watched(Op::Cell(cell), &[matrix, self.translated[factor.index()]], is_lower)
        })
    }

    fn sum(&mut self, terms: &[Term], is_lower: bool) -> NodeId {
        let mut total = None;
        // Starting on a positive term saves a negation.
        let first = terms.iter().position(|term| !term.scale.is_negative).unwrap_or(0);
        for Term { form, scale } in [&terms[first]].into_iter().chain(&terms[..first]).chain(&terms[first + 1..]) {
            let bare = self.emit(*form, is_lower);
            let term = self.scaled(bare, scale, is_lower);
            let (cell, args) = match (total, scale.is_negative) {
                (None, false) => {
                    total = Some(term);
                    continue;
                }
                (None, true) => (Cell::Multiply, [term, self.dag.number(-1.0)]),
                (Some(total), is_negative) => (if is_negative { Cell::Subtract } else { Cell::Add }, [total, term]),
            };
            total = Some(self.watched(Op::Cell(cell), &args, is_lower));
        }
        total.expect("a sum has terms")
    }

    /// A solve that goes along the way in which its right sides lie.
    fn solved(&mut self, factors: NodeId, part: Solving, sides: NodeId) -> NodeId {
        let (rows, is_transposed) = self.dag.untransposed(sides);
        let is_here = [factors, sides].iter().all(|&id| self.setting.fits(&self.dag.shape(id)));
        let (op, sides) = match part {
            _ if is_transposed && is_here && self.dag.shape(sides).cols > 1 => {
                (Op::Substitute { part, by_rows: true }, rows)
            }
            Solving::Whole => (Op::Solve, sides),
            Solving::Transposed => (Op::SolveTransposed, sides),
            _ => (Op::Substitute { part, by_rows: false }, sides),
        };
        let by_rows = op.as_solve().is_some_and(|solve| solve.1);
        let solution = regrouped(self.dag, op, &[factors, sides]);
        if by_rows { self.dag.transposed(solution) } else { solution }
    }

    fn factors_of(&mut self, inverse: FormId) -> NodeId {
        self.note_structure(self.search.forms[inverse].structure);
        let Form::Inverse(factors, _) = self.search.forms[inverse].form else {
            unreachable!("it has been matched as one")
        };
        self.translated[factors.index()]
    }

    fn sandwich(&mut self, id: FormId, side: FormId, inverse: FormId) -> NodeId {
        self.dag.note("half a solve on each side of a symmetric inverse");
        let (factors, side) = (self.factors_of(inverse), self.emit(side, false));
        let first = self.solved(factors, Solving::FirstHalf, side);
        let second = self.solved(factors, Solving::SecondHalf, first);
        let first = self.dag.transposed(first);
        if let Form::Diagonal(_) = self.search.forms[id].form {
            let second = self.dag.transposed(second);
            return self.row_dots([first, second]);
        }
        self.product([first, second], true)
    }

    /// `operator * other`, or with `from_right` the other way round.
    fn applied(&mut self, operator: FormId, other: FormId, from_right: bool) -> NodeId {
        let other = self.emit(other, false);
        let turned = |dag: &mut Dag, node| if from_right { dag.transposed(node) } else { node };
        let applied = match self.search.forms[operator].form {
            Form::Scaling(vector, cell) => {
                let vector = self.translated[vector.index()];
                let scales =
                    if (self.dag.shape(vector).cols == 1) == from_right { self.dag.transposed(vector) } else { vector };
                let other = densified(self.dag, other);
                return regrouped(self.dag, Op::Cell(cell), &[other, scales]);
            }
            Form::Kron(parts) => {
                self.dag.note("Kronecker product applied part by part");
                let [outer, inner] = parts.map(|part| self.emit(part, false));
                let args = [outer, inner, other].map(|node| turned(self.dag, node));
                regrouped(self.dag, Op::KronProduct, &args)
            }
            ref inverse => {
                let is_plain = self.search.forms[operator].structure.symmetric
                    || matches!(*inverse, Form::Inverse(_, own) if own == from_right);
                let (factors, sides) = (self.factors_of(operator), turned(self.dag, other));
                let (count, solution) = (
                    self.dag.node_count(),
                    self.solved(factors, if is_plain { Solving::Whole } else { Solving::Transposed }, sides),
                );
                if solution.index() >= count {
                    self.dag.note("inverse as a solve");
                }
                solution
            }
        };
        turned(self.dag, applied)
    }

    /// Has a sum computed again if any of its rows or columns is far smaller than this term's.
    pub fn guard(&mut self, sum: NodeId, term: &Term, is_symmetric: bool) {
        self.dag.note("distributed product guarded by the size of its terms");
        let bare = self.emit(term.form, false);
        for &axis in &[Axis::EachRow, Axis::EachColumn][..if is_symmetric { 1 } else { 2 }] {
            let [own, of_term] = [sum, bare].map(|matrix| self.sizes(matrix, axis));
            let (of_term, most) = (self.scaled(of_term, &term.scale, false), self.dag.number(MOST_CANCELLATION));
            let sides = [self.dag.cell(Cell::Abs, &[of_term]), self.dag.cell(Cell::Multiply, &[own, most])];
            let has_cancelled = self.dag.cell(Cell::Greater, &sides);
            let doubt = self.dag.reduced(Reduction::Sum, Axis::All, has_cancelled);
            self.dag.doubts.push((sum, doubt));
        }
    }

    fn sizes(&mut self, matrix: NodeId, axis: Axis) -> NodeId {
        let magnitudes = self.dag.cell(Cell::Abs, &[matrix]);
        self.dag.reduced(Reduction::Sum, axis, magnitudes)
    }
}
