//! Reads a DAG's linear algebra into forms, and finds the roots: the values that are to be planned as whole formulas.

use super::forms::{Form, FormId, Forms, Links, Scale, Term};
use crate::base::facts::Shape;
use crate::base::structure::Structure;
use crate::ops::{Axis, Cell, Conduct, Op, Reduction, Route, Solving};
use crate::plan::dag::{Dag, NodeId};
use crate::plan::inference::inferred;
use crate::plan::{Setting, unbuilt};

/// The search is cubic in a chain's length. An operand with more parts than this is computed first.
const MOST_PARTS: usize = 24;
const LONGEST_CHAIN: usize = 12;
/// An input is looked at if a product takes this many FLOPs for each of its elements.
const LEAST_WORK_TO_LOOK: f64 = if cfg!(debug_assertions) { 0.0 } else { 64.0 };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Demand {
    Nothing,
    Part,
    Whole,
}

pub struct Reading<'a> {
    dag: &'a Dag,
    setting: &'a Setting<'a>,
    pub forms: Forms,
    /// The form of each node that is taken apart.
    pub opened: Vec<Option<FormId>>,
    /// Whether a node has, in what it was read from, a product in which zeros win, or a pair that has cancelled.
    pub has_winning_zeros: Vec<bool>,
    pub has_cancelled: Vec<bool>,
    /// The nodes whose forms are parts of each node's.
    absorbed: Vec<Vec<NodeId>>,
    structures: Vec<Option<Structure>>,
    outputs: Vec<bool>,
    /// The FLOPs of the largest product or solve, if there are several.
    work: f64,
}

impl<'a> Reading<'a> {
    pub fn of(dag: &'a Dag, setting: &'a Setting) -> Self {
        let is_product =
            |&id: &NodeId| matches!(dag[id].op, Op::Product | Op::ZeroWinsProduct | Op::Inverse | Op::Solve);
        let flops: Vec<f64> = dag.ids().filter(is_product).map(|id| dag.flops(id)).collect();
        let count = dag.node_count();
        let mut reading = Reading {
            dag,
            setting,
            forms: Forms::default(),
            opened: vec![None; count],
            has_winning_zeros: vec![false; count],
            has_cancelled: vec![false; count],
            absorbed: vec![Vec::new(); count],
            structures: vec![None; count],
            outputs: dag.output_flags(),
            work: if flops.len() > 1 { flops.into_iter().fold(0.0, f64::max) } else { 0.0 },
        };
        for id in dag.ids() {
            reading.opened[id.index()] = reading.open(id);
            if reading.opened[id.index()].is_none() {
                reading.absorbed[id.index()].clear();
            }
            for part in reading.absorbed[id.index()].iter().map(|part| part.index()) {
                reading.has_winning_zeros[id.index()] |= reading.has_winning_zeros[part];
                reading.has_cancelled[id.index()] |= reading.has_cancelled[part];
            }
            reading.has_winning_zeros[id.index()] |= dag[id].op == Op::ZeroWinsProduct;
        }
        reading
    }

    pub fn structure(&mut self, id: NodeId, depth: usize) -> Structure {
        const DEEPEST: usize = 16;
        let (dag, Some(shape)) = (self.dag, self.dag[id].shape) else { return Structure::NONE };
        let found = match (self.structures[id.index()], &dag[id].op) {
            (Some(known), _) => known,
            (_, &Op::Load(value)) => {
                let is_cheap = shape.sparse && shape.stored() <= 2.0 * shape.rows as f64
                    || self.work >= LEAST_WORK_TO_LOOK * shape.stored();
                let found = (self.setting.structure)(value, shape.rows == shape.cols && self.work > 0.0 && is_cheap);
                Structure { identity: found.identity && shape.sparse, ..found }
            }
            _ if depth > DEEPEST => return Structure::NONE,
            _ if let Some(form) = self.opened[id.index()].filter(|_| dag[id].op != Op::Inverse) => {
                Structure { symmetric: self.forms.is_symmetric(form), ..self.forms[form].structure }
            }
            _ => inferred(dag, id, &mut |arg| self.structure(arg, depth + 1)),
        };
        *self.structures[id.index()].insert(found)
    }

    fn given(&mut self, id: NodeId) -> FormId {
        let (structure, shape) = (self.structure(id, 0), self.dag.shape(id));
        if structure.identity {
            return self.forms.identity(shape.rows, shape.element.numeric());
        }
        self.forms.leaf(Form::Given(id, false), shape, self.dag[id].invariant, structure)
    }

    /// The form of an operand that computes in its user's precision.
    fn operand(&mut self, user: NodeId, id: NodeId) -> Option<FormId> {
        let element = self.dag[user].shape.unwrap_or_else(|| self.dag.shape(id)).element;
        (self.dag[id].shape?.element.numeric() == element).then_some(())?;
        let is_short = |&form: &FormId| {
            self.forms[form].size <= MOST_PARTS / 2
                && self.forms.terms(form).iter().all(|term| self.forms.links(term.form).len() < LONGEST_CHAIN)
        };
        // A product with a dense term costs as much as one with the whole sum, and would keep that term from being overwritten.
        let is_stored_anyway = |&form: &FormId| {
            let terms = self.forms.terms(form);
            let is_dense = |term: &Term| {
                matches!(self.forms[term.form].form, Form::Given(..)) && !self.forms[term.form].shape.sparse
            };
            self.outputs[id.index()] && terms.len() > 1 && terms.iter().any(is_dense)
        };
        match self.opened[id.index()].filter(|form| {
            is_short(form) && !is_stored_anyway(form) && !matches!(self.forms[*form].form, Form::Diagonal(_))
        }) {
            Some(form) => {
                self.absorbed[user.index()].push(id);
                Some(form)
            }
            None => Some(self.given(id)),
        }
    }

    fn inverse(&mut self, user: NodeId, factors: NodeId) -> Option<FormId> {
        let (dag, structure) = (self.dag, self.structure(factors, 0));
        let shape = Shape { sparse: false, density: 1.0, ..dag.shape(factors) };
        (shape.element == dag.shape(user).element).then_some(())?;
        if let Some([matrix]) = dag
            .operands_of(factors, &Op::Factor)
            .filter(|&[matrix]| structure.orthonormal && !matches!(dag[matrix].op, Op::Decompose(_)))
        {
            self.has_cancelled[user.index()] = true;
            let matrix = self.given(matrix);
            return Some(self.forms.transposed(matrix));
        }
        Some(self.forms.leaf(
            Form::Inverse(factors, false),
            shape,
            dag[factors].invariant,
            Structure { identity: false, orthonormal: false, ..structure },
        ))
    }

    /// Whether only forms read these factors, and have no use for them.
    pub fn is_spared(&mut self, factors: NodeId) -> bool {
        self.dag[factors].op == Op::Factor && self.structure(factors, 0).orthonormal
    }

    /// Whether a node factors a matrix that has been found symmetric, so that its kernel need not look again.
    pub fn factors_symmetric(&self, id: NodeId) -> bool {
        let (dag, is_symmetric) = (self.dag, self.structures[id.index()].is_some_and(|found| found.symmetric));
        let is_whole = matches!(dag[id].op, Op::Factor | Op::Decompose(Route::Whole))
            && !matches!(dag[dag[id].args[0]].op, Op::Decompose(_));
        is_whole
            && is_symmetric
            && self.setting.may_decompose
            && !dag.shape(id).sparse
            && self.setting.fits(&dag.shape(id))
    }

    fn open(&mut self, id: NodeId) -> Option<FormId> {
        let (dag, args) = (self.dag, &self.dag[id].args);
        let result = dag[id].shape.filter(|shape| shape.cells() > 0.0)?;
        args.iter().all(|&arg| dag[arg].shape.is_none_or(|shape| shape.cells() > 0.0)).then_some(())?;
        // What is sparse as it is written keeps its own rules for zeros.
        let is_plain_scaling =
            matches!(dag[id].op, Op::Transpose | Op::Cell(Cell::Multiply | Cell::Divide | Cell::Negate));
        (!result.sparse || is_plain_scaling && args.iter().filter(|&&arg| dag[arg].shape.is_some()).count() == 1)
            .then_some(())?;
        match dag[id].op {
            Op::Transpose => self.operand(id, args[0]).map(|form| self.forms.transposed(form)),
            Op::Product | Op::ZeroWinsProduct => {
                let sides = [self.operand(id, args[0])?, self.operand(id, args[1])?];
                self.product(id, sides)
            }
            Op::Inverse => {
                let mut users = dag
                    .users(id)
                    .flat_map(|user| dag.users(user).filter(move |_| dag[user].op == Op::Transpose).chain([user]));
                (!users.any(|user| Dag::repays_an_inverse(&dag[user], result.rows)))
                    .then(|| self.inverse(id, args[0]))?
            }
            Op::Solve | Op::SolveTransposed => {
                let (inverse, sides) = (self.inverse(id, args[0])?, self.operand(id, args[1])?);
                let is_transposed = dag[id].op.as_solve()?.0 == Solving::Transposed;
                let inverse = if is_transposed { self.forms.transposed(inverse) } else { inverse };
                self.product(id, [inverse, sides])
            }
            Op::Cell(Cell::Negate) => {
                self.operand(id, args[0]).map(|form| self.forms.sum([Term { form, scale: Scale::minus_one() }]))
            }
            Op::Cell(Cell::Multiply) => self
                .scaled(id, Cell::Multiply, args[0], args[1])
                .or_else(|| self.scaled(id, Cell::Multiply, args[1], args[0])),
            Op::Cell(Cell::Divide) => self.scaled(id, Cell::Divide, args[0], args[1]),
            Op::Cell(cell @ (Cell::Add | Cell::Subtract)) => self.sum(id, cell == Cell::Subtract),
            Op::Diagonal if dag.shape(args[0]).rows == dag.shape(args[0]).cols => {
                self.operand(id, args[0]).map(|form| self.forms.diagonal(form))
            }
            Op::Reduce(Reduction::Sum, Axis::EachRow) if dag.float(args[1]) == Some(0.0) => self.row_dots(id),
            _ if dag[id].op.calls("kron") => {
                let parts = [self.operand(id, args[0])?, self.operand(id, args[1])?];
                Some(self.forms.kron(parts))
            }
            _ => None,
        }
    }

    fn product(&mut self, id: NodeId, sides: [FormId; 2]) -> Option<FormId> {
        let whole = self.forms.chain(&sides);
        let [Term { form, scale }] = &self.forms.terms(whole)[..] else { return Some(whole) };
        let (written, mut links) = (self.forms.links(*form), Links::new());
        (written.len() <= LONGEST_CHAIN).then_some(())?;
        // `Q.t * Q` by itself stays, since whoever writes that wants to see its rounding.
        for &link in &written {
            let cancels = written.len() > 2
                && self.forms[link].structure.orthonormal
                && links.last() == Some(&self.forms.transposed(link));
            if cancels { links.truncate(links.len() - 1) } else { links.push(link) }
        }
        if links.len() == written.len() || links.is_empty() {
            return Some(whole);
        }
        self.has_cancelled[id.index()] = true;
        let form = self.forms.chain(&links);
        Some(self.forms.sum([Term { form, scale: scale.clone() }]))
    }

    /// A matrix times or over a scalar, a column or a row.
    fn scaled(&mut self, id: NodeId, cell: Cell, matrix: NodeId, by: NodeId) -> Option<FormId> {
        let (dag, result) = (self.dag, self.dag.shape(id));
        dag[matrix].shape.filter(|own| own.size() == result.size() && own.element == result.element)?;
        let Some(vector) = dag[by].shape else {
            let scale = Scale { is_negative: false, factors: [(by, cell == Cell::Divide)].into_iter().collect() };
            return self.operand(id, matrix).map(|form| self.forms.sum([Term { form, scale }]));
        };
        let length = vector.rows.max(vector.cols);
        (vector.size() != result.size() && length > 1 && vector.element.precision() == result.element.precision())
            .then_some(())?;
        let shape = self.forms.identity(length, result.element);
        let scaling =
            self.forms.leaf(Form::Scaling(by, cell), self.forms[shape].shape, dag[by].invariant, Structure::DIAGONAL);
        let matrix = self.operand(id, matrix)?;
        self.product(id, if vector.cols == 1 { [scaling, matrix] } else { [matrix, scaling] })
    }

    /// Products distribute over a sum only where one of its terms is rounded anyway, or its terms cannot cancel.
    fn sum(&mut self, id: NodeId, subtracts: bool) -> Option<FormId> {
        let (dag, result, args) = (self.dag, self.dag.shape(id), &self.dag[id].args);
        let first = self.operand(id, args[0]).filter(|&first| self.forms[first].shape.size() == result.size())?;
        let mut second = self.operand(id, args[1])?;
        if dag[args[0]].op == Op::Centre {
            let ones = self.forms.ones([result.rows, 1], result.element);
            if dag[args[1]].op == Op::Fill {
                let factors = [(dag[args[1]].args[2], false)].into_iter().collect();
                let form = self.forms.ones([1, result.cols], result.element);
                second = self.forms.sum([Term { form, scale: Scale { is_negative: false, factors } }]);
            }
            second = self.forms.chain(&[ones, second]);
        }
        (self.forms[second].shape.size() == result.size()).then_some(())?;
        let signed = Term { form: second, scale: if subtracts { Scale::minus_one() } else { Scale::default() } };
        let terms = [self.forms.terms(first), self.forms.terms(second)].concat();
        let is_exact = |&link: &FormId| match self.forms[link].form {
            Form::Given(node, _) => {
                self.forms[link].shape.sparse
                    || dag[node].op == Op::Fill
                    || self.forms[link].shape.element != result.element
            }
            Form::Scaling(..) | Form::Identity(..) => true,
            _ => false,
        };
        let is_rounded = |term: &Term| match &self.forms[term.form].form {
            Form::Chain(links) => links.iter().filter(|link| !is_exact(link)).count() > 1,
            form => matches!(form, Form::Inverse(..) | Form::Kron(_)),
        };
        terms.iter().any(is_rounded).then(|| self.forms.sum([Term { form: first, scale: Scale::default() }, signed]))
    }

    /// `row_sum((X * inverse(S)) .* X)` is the diagonal of a symmetric form.
    fn row_dots(&mut self, id: NodeId) -> Option<FormId> {
        let (dag, terms) = (self.dag, self.dag[id].args[0]);
        let sides: [NodeId; 2] = dag.operands_of(terms, &Op::Cell(Cell::Multiply))?;
        sides.iter().all(|&side| dag[side].shape.is_some_and(|own| own.same_kind(&dag.shape(terms)))).then_some(())?;
        let [left, right] = [self.operand(id, sides[0])?, self.operand(id, sides[1])?];
        let right = self.forms.transposed(right);
        let square = self.forms.chain(&[left, right]);
        let has_inverse =
            self.forms.links(square).iter().any(|&link| matches!(self.forms[link].form, Form::Inverse(..)));
        (has_inverse && self.forms.is_symmetric(square) && dag.users(terms).count() == 1)
            .then(|| self.forms.diagonal(square))
    }

    /// Whether the rules for single products would miss something in a form.
    fn is_rich(&mut self, id: FormId) -> bool {
        match self.forms[id].form.clone() {
            Form::Chain(links) => {
                let is_compound = |&link: &FormId| match self.forms[link].form {
                    // Nothing is gained by distributing over a sum of vectors.
                    Form::Sum(_) => self.forms[link].shape.rows.min(self.forms[link].shape.cols) > 1,
                    ref form => matches!(form, Form::Inverse(..) | Form::Kron(_)),
                };
                let is_gram = links.len() == 2 && links[0] != links[1];
                links.iter().any(is_compound) || !is_gram && self.forms.is_symmetric(id)
            }
            Form::Sum(terms) => {
                terms.iter().any(|term| self.is_rich(term.form)) || terms.len() > 1 && self.forms.is_symmetric(id)
            }
            Form::Diagonal(square) => self.is_rich(square),
            _ => false,
        }
    }

    /// Whether taking a node apart could move an inf or nan, and there is room to compute it as written instead.
    pub fn can_move_nan(&self, id: NodeId) -> bool {
        let (mut next, mut moves) = (vec![id], self.has_cancelled[id.index()]);
        while let Some(part) = next.pop() {
            if !unbuilt::fits(&self.dag.shape(part), self.setting.options) {
                return false;
            }
            let links = self.opened[part.index()].map(|form| self.forms.links(form)).unwrap_or_default();
            moves |= links.len() > 1
                && links.iter().any(|&link| matches!(self.forms[link].form, Form::Sum(_) | Form::Kron(_)));
            next.extend(&self.absorbed[part.index()]);
        }
        moves
    }

    /// For each node, whether it is a root. A large value of which only a part or a sum is asked for is left to the rules for those.
    pub fn roots(&mut self) -> Vec<bool> {
        let dag = self.dag;
        let mut demands: Vec<Demand> = dag
            .ids()
            .map(|id| {
                if self.outputs[id.index()] || dag[id].op.is(Conduct::Effect) { Demand::Whole } else { Demand::Nothing }
            })
            .collect();
        let mut is_root = vec![false; dag.node_count()];
        for id in dag.ids().rev() {
            let (node, own) = (&dag[id], demands[id.index()]);
            let form = self.opened[id.index()].filter(|_| own == Demand::Whole && !dag.shape(id).sparse);
            if let Some(form) = form.filter(|&form| self.has_cancelled[id.index()] || self.is_rich(form)) {
                is_root[id.index()] = true;
                self.nodes_in(form).into_iter().for_each(|part| demands[part.index()] = Demand::Whole);
                continue;
            }
            let takes_part = match node.op {
                Op::Select(_) | Op::Element | Op::Diagonal | Op::Reduce(Reduction::Sum | Reduction::Mean, _) => true,
                Op::Cell(_) if node.shape.is_some_and(|shape| shape.sparse) => true,
                _ => own == Demand::Part && self.opened[id.index()].is_some(),
            };
            for &arg in node.args.iter().filter(|_| own != Demand::Nothing) {
                let is_large = dag[arg].shape.is_some_and(|shape| shape.rows > 1 && shape.cols > 1);
                demands[arg.index()] =
                    demands[arg.index()].max(if takes_part && is_large { Demand::Part } else { Demand::Whole });
            }
        }
        is_root
    }

    /// The nodes that a form is computed from.
    fn nodes_in(&self, id: FormId) -> Vec<NodeId> {
        match &self.forms[id].form {
            &(Form::Given(node, _) | Form::Scaling(node, _) | Form::Inverse(node, _)) => vec![node],
            Form::Identity(..) | Form::Ones(..) => Vec::new(),
            Form::Kron(parts) => parts.iter().flat_map(|&part| self.nodes_in(part)).collect(),
            Form::Chain(links) => links.iter().flat_map(|&link| self.nodes_in(link)).collect(),
            Form::Sum(terms) => {
                let of_term = |term: &Term| {
                    term.scale.factors.iter().map(|factor| factor.0).chain(self.nodes_in(term.form)).collect::<Vec<_>>()
                };
                terms.iter().flat_map(of_term).collect()
            }
            &(Form::Closed(inner) | Form::Diagonal(inner)) => self.nodes_in(inner),
        }
    }
}
