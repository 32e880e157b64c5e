//! Finds the cheapest way to each form, by a dynamic program over its chains that sees through sums and inverses.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::forms::{Form, FormId, Forms, Term};
use super::sums::multiplied_out;
use crate::base::effort::Effort;
use crate::base::facts::Shape;
use crate::ops::{Op, Route, cost};
use crate::plan::Setting;
use crate::plan::dag::{Dag, NodeId};
use crate::plan::hoist::{ASSUMED_ROUNDS, may_keep};

/// A step with its parts. Where a product has `applied`, that side is an operator, which is never built.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    /// What its form says, from that form's own parts.
    Itself,
    Transposed(FormId),
    /// Another form with the same value, and the rule that says so.
    Same(FormId, Option<&'static str>),
    Product {
        sides: [FormId; 2],
        applied: Option<usize>,
    },
    /// `side.t * inverse * side`, or its diagonal.
    Sandwich {
        side: FormId,
        inverse: FormId,
    },
    /// The dot product of each row of the first with the same row of the second.
    RowDots([FormId; 2]),
}

#[derive(Clone, Copy)]
struct Found {
    way: Way,
    /// The seconds of its last step, and of all.
    own: f64,
    total: f64,
}

pub struct Search<'a> {
    pub forms: Forms,
    dag: &'a Dag,
    setting: &'a Setting<'a>,
    /// The forms that will be computed, in the order in which that was decided.
    pub decided: FxHashMap<FormId, Way>,
    pub order: Vec<FormId>,
    /// Those that will be computed in any case, and so cost nothing more.
    pub promised: FxHashSet<FormId>,
    /// By the form, and whether its lower half will do.
    found: FxHashMap<(FormId, bool), Found>,
    /// Whether the present root changes in a loop.
    pub repeats: bool,
}

fn pass(shape: &Shape) -> f64 {
    cost::pass_seconds(shape)
}

/// Whether computing half of a symmetric product is worth mirroring it, and storing it whole.
pub fn is_worth_halving(left: &Shape, right: &Shape, setting: &Setting) -> bool {
    const SHORTEST: usize = if cfg!(debug_assertions) { 2 } else { 32 };
    let result = cost::product_shape(left, right);
    let is_wide = result.bytes() > 1e8 && 16 * left.cols < left.rows;
    left.rows.min(left.cols) >= SHORTEST
        && !left.sparse
        && !right.sparse
        && !is_wide
        && [left, right, &result].into_iter().all(|shape| setting.fits(shape))
}

impl<'a> Search<'a> {
    pub fn new(forms: Forms, dag: &'a Dag, setting: &'a Setting) -> Self {
        let (decided, order, promised, found) = Default::default();
        Search { forms, dag, setting, decided, order, promised, found, repeats: false }
    }

    /// Takes back all decisions but the first few.
    pub fn undo(&mut self, kept: usize) {
        self.order.drain(kept..).for_each(|form| _ = self.decided.remove(&form));
    }

    /// Decides on a way to a form and to all its parts, and gives the time that this adds. With `is_lower`, its lower half will do.
    pub fn decide(&mut self, id: FormId, is_lower: bool) -> f64 {
        self.found.clear();
        self.decide_part(id, is_lower)
    }

    pub fn decide_as(&mut self, id: FormId, way: Way) {
        self.order.extend(self.decided.insert(id, way).is_none().then_some(id));
    }

    fn decide_part(&mut self, id: FormId, is_lower: bool) -> f64 {
        let transposed = self.forms.transposed(id);
        if self.decided.contains_key(&id) {
            return 0.0;
        }
        if self.decided.contains_key(&transposed) && !matches!(self.forms[id].form, Form::Given(..)) {
            self.decide_as(id, Way::Transposed(transposed));
            return 0.0;
        }
        let is_lower = is_lower || self.forms.is_symmetric(id);
        let Found { way, own, .. } = self.cheapest(id, is_lower);
        let of_parts: f64 = match (way, self.forms[id].form.clone()) {
            // Each term can use what the earlier ones have made.
            (Way::Itself, Form::Sum(terms)) => terms.iter().map(|term| self.decide(term.form, is_lower)).sum(),
            (Way::Same(other, _), _) => self.decide_part(other, is_lower),
            _ => self.parts(id, way).into_iter().map(|part| self.decide_part(part, false)).sum(),
        };
        self.decide_as(id, way);
        own + of_parts
    }

    /// The forms that a step needs as matrices.
    fn parts(&self, id: FormId, way: Way) -> SmallVec<[FormId; 3]> {
        match (way, &self.forms[id].form) {
            (Way::Itself, Form::Kron(parts)) => parts[..].into(),
            (Way::Itself, Form::Sum(terms)) => terms.iter().map(|term| term.form).collect(),
            (Way::Itself, &(Form::Closed(inner) | Form::Diagonal(inner))) => smallvec![inner],
            (Way::Itself, _) => SmallVec::new(),
            (Way::Transposed(other) | Way::Same(other, _) | Way::Sandwich { side: other, .. }, _) => smallvec![other],
            (Way::Product { sides, applied: Some(side) }, _) => match self.forms[sides[side]].form {
                Form::Kron([outer, inner]) => smallvec![outer, inner, sides[1 - side]],
                _ => smallvec![sides[1 - side]],
            },
            (Way::Product { sides, .. } | Way::RowDots(sides), _) => sides[..].into(),
        }
    }

    /// The time that a form would add. What is closed is paid for by whoever has closed it.
    fn seconds(&mut self, id: FormId, is_lower: bool) -> f64 {
        if let Form::Given(..) | Form::Closed(_) = self.forms[id].form {
            return 0.0;
        }
        let both = [id, self.forms.transposed(id)];
        if both.iter().any(|form| self.decided.contains_key(form) || self.promised.contains(form)) {
            return 0.0;
        }
        let is_lower = is_lower || self.forms.is_symmetric(id);
        self.cheapest(id, is_lower).total
    }

    fn cheapest(&mut self, id: FormId, is_lower: bool) -> Found {
        if let Some(&known) = self.found.get(&(id, is_lower)) {
            return known;
        }
        let shape = self.forms[id].shape;
        // Each with the time of its own step, and of what it closes.
        let mut ways: Vec<(Way, f64, f64)> = Vec::new();
        match self.forms[id].form.clone() {
            Form::Chain(links) => self.ways_to_chain(id, &links, is_lower, &mut ways),
            Form::Diagonal(square) => self.ways_to_diagonal(square, &mut ways),
            Form::Sum(terms) => ways.push((
                Way::Itself,
                pass(&shape) + terms.iter().map(|term| pass(&self.forms[term.form].shape)).sum::<f64>(),
                0.0,
            )),
            Form::Inverse(factors, _) => {
                let structure = self.forms[id].structure;
                let share = if structure.symmetric || structure.is_triangular() { 0.4 } else { 1.0 };
                ways.push((Way::Itself, share * self.solving(id, factors, &shape), 0.0))
            }
            Form::Given(..) | Form::Closed(_) => ways.push((Way::Itself, 0.0, 0.0)),
            _ => ways.push((Way::Itself, 2.0 * pass(&shape), 0.0)),
        }
        let mut best = Found { way: Way::Itself, own: f64::INFINITY, total: f64::INFINITY };
        for (way, own, closed) in ways {
            let mut parts = self.parts(id, way);
            let operand_bytes = parts.iter().map(|&part| self.forms[part].shape.bytes()).sum();
            let is_kept = self.repeats && self.forms[id].invariant && may_keep(&shape, operand_bytes);
            let own = if is_kept { own / ASSUMED_ROUNDS } else { own };
            if parts.len() == 2 && (parts[0] == parts[1] || self.forms.transposed(parts[0]) == parts[1]) {
                parts.pop();
            }
            let are_lower =
                is_lower && matches!((way, &self.forms[id].form), (Way::Same(..), _) | (Way::Itself, Form::Sum(_)));
            let total = own + closed + parts.into_iter().map(|part| self.seconds(part, are_lower)).sum::<f64>();
            if total < best.total || best.total.is_infinite() {
                best = Found { way, own, total };
            }
        }
        self.found.insert((id, is_lower), best);
        best
    }

    /// The time of a solve with these right sides, by columns.
    fn solving(&self, inverse: FormId, factors: NodeId, sides: &Shape) -> f64 {
        let dag = self.dag;
        let source = dag.operands_of(factors, &Op::Factor).map_or(factors, |[matrix]| matrix);
        let part = |position: usize| dag.shape(dag[source].args[position]);
        let (elements, passes) = match dag[source].op {
            Op::Decompose(Route::LowRank) => (part(1).cells(), 4.0),
            Op::Decompose(Route::Kronecker) => {
                (part(0).cells() * part(1).rows as f64 + part(1).cells() * part(0).rows as f64, 1.0)
            }
            _ if dag.shape(factors).sparse => (dag.shape(factors).stored(), 16.0),
            _ => (dag.shape(factors).cells(), if self.forms[inverse].structure.is_triangular() { 0.5 } else { 1.0 }),
        };
        (Effort { flops: 2.0 * elements * sides.cols as f64, bytes: 8.0 * elements } * passes).usual_seconds()
            + 2.0 * pass(&Shape { density: 1.0, ..*sides })
    }

    /// The time of applying a form to the columns of a matrix without building it, if that can be done.
    fn applying(&self, operator: FormId, sides: &Shape) -> Option<f64> {
        match self.forms[operator].form {
            Form::Scaling(..) if !sides.sparse => Some(pass(sides)),
            Form::Inverse(factors, _) => Some(self.solving(operator, factors, sides)),
            Form::Kron(parts) if self.setting.fits(sides) || sides.cells() <= self.forms[operator].shape.cells() => {
                let [outer, inner] = parts.map(|part| self.forms[part].shape);
                let flops =
                    cost::kron_flops(&outer, &inner).into_iter().fold(f64::INFINITY, f64::min) * sides.cols as f64;
                Some(Effort::arithmetic(flops).usual_seconds() + 4.0 * pass(&Shape { density: 1.0, ..*sides }))
            }
            _ => None,
        }
    }

    fn multiplying(&self, [left, right]: [Shape; 2], is_half: bool) -> f64 {
        let spared =
            if is_half { Effort::arithmetic(cost::product_flops(&left, &right) / 2.0).usual_seconds() } else { 0.0 };
        cost::product_seconds(&left, &right) - spared
    }

    fn ways_to_chain(&mut self, id: FormId, links: &[FormId], is_lower: bool, ways: &mut Vec<(Way, f64, f64)>) {
        if self.forms.is_symmetric(id) {
            self.ways_to_symmetric(links, ways);
        }
        if let Some(same) = multiplied_out(&mut self.forms, id, &[]) {
            ways.push((Way::Same(same, Some("sums multiplied out")), 0.0, 0.0));
        }
        for cut in 1..links.len() {
            let sides = [self.forms.chain(&links[..cut]), self.forms.chain(&links[cut..])];
            let shapes = sides.map(|side| self.forms[side].shape);
            for side in 0..2 {
                let others = if side == 0 { shapes[1] } else { shapes[0].transposed() };
                let turned = if side == 0 { sides[0] } else { self.forms.transposed(sides[1]) };
                ways.extend(
                    self.applying(turned, &others).map(|own| (Way::Product { sides, applied: Some(side) }, own, 0.0)),
                );
            }
            let is_gram = self.forms.transposed(sides[0]) == sides[1] && !shapes[0].sparse;
            let is_half = is_gram || is_lower && is_worth_halving(&shapes[0], &shapes[1], self.setting);
            ways.push((Way::Product { sides, applied: None }, self.multiplying(shapes, is_half), 0.0));
            for side in 0..2 {
                let Form::Sum(terms) = self.forms[sides[side]].form.clone() else { continue };
                // The other side is computed first. Multiplying out two sums at once could cancel.
                let mut pair = [self.forms.closed(sides[1 - side]); 2];
                let mut distribute = |term: Term| {
                    pair[side] = term.form;
                    Term { form: self.forms.chain(&pair), ..term }
                };
                let terms: Vec<Term> = terms.into_iter().map(&mut distribute).collect();
                ways.push((
                    Way::Same(self.forms.sum(terms), Some("product distributed over a sum")),
                    0.0,
                    self.seconds(sides[1 - side], false),
                ));
            }
            if let [Form::Kron(first), Form::Kron(second)] = sides.map(|side| self.forms[side].form.clone())
                && self.forms[first[0]].shape.cols == self.forms[second[0]].shape.rows
            {
                let parts = [0, 1].map(|part| self.forms.chain(&[first[part], second[part]]));
                ways.push((
                    Way::Same(self.forms.kron(parts), Some("Kronecker products multiplied part by part")),
                    0.0,
                    0.0,
                ));
            }
        }
    }

    /// The side and the inverse in the middle of a symmetric chain, with the time of half a solve.
    fn as_sandwich(&mut self, links: &[FormId]) -> Option<(Way, Shape, f64)> {
        let inverse = links[links.len() / 2];
        let Form::Inverse(factors, _) = self.forms[inverse].form else { return None };
        let side = self.forms.chain(&links[links.len() / 2 + 1..]);
        let shape = Shape { sparse: false, density: 1.0, ..self.forms[side].shape };
        let suits = links.len() % 2 == 1 && self.setting.fits(&shape) && self.setting.fits(&self.dag.shape(factors));
        suits.then(|| (Way::Sandwich { side, inverse }, shape, self.solving(inverse, factors, &shape) / 2.0))
    }

    fn ways_to_symmetric(&mut self, links: &[FormId], ways: &mut Vec<(Way, f64, f64)>) {
        if let Some((way, side, solving)) = (links.len() > 2).then(|| self.as_sandwich(links)).flatten() {
            ways.push((way, solving + self.multiplying([side.transposed(), side], true), 0.0));
        }
        // Both ends are the same value.
        for length in 2..links.len().div_ceil(2) {
            let end = self.forms.chain(&links[links.len() - length..]);
            let last = self.forms.closed(end);
            let same = [&[self.forms.transposed(last)], &links[length..links.len() - length], &[last]].concat();
            ways.push((
                Way::Same(self.forms.chain(&same), Some("product shared with its transpose")),
                0.0,
                self.seconds(end, false),
            ));
        }
    }

    fn ways_to_diagonal(&mut self, square: FormId, ways: &mut Vec<(Way, f64, f64)>) {
        ways.push((Way::Itself, 0.0, 0.0));
        match self.forms[square].form.clone() {
            Form::Sum(terms) => {
                let terms: Vec<Term> =
                    terms.into_iter().map(|term| Term { form: self.forms.diagonal(term.form), ..term }).collect();
                ways.push((Way::Same(self.forms.sum(terms), Some("diagonal pushed into a sum")), 0.0, 0.0));
            }
            Form::Chain(links) => {
                if let Some((way, side, solving)) =
                    (links.len() > 2 && self.forms.is_symmetric(square)).then(|| self.as_sandwich(&links)).flatten()
                {
                    ways.push((way, solving + pass(&side), 0.0));
                }
                for cut in 1..links.len() {
                    let (left, right) = (self.forms.chain(&links[..cut]), self.forms.chain(&links[cut..]));
                    ways.push((
                        Way::RowDots([left, self.forms.transposed(right)]),
                        2.0 * pass(&self.forms[left].shape),
                        0.0,
                    ));
                }
            }
            _ => {}
        }
    }
}
