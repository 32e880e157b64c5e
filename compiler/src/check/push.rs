//! `push`: a loop over edges, and the updates in its body.

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, Name, Operator, Pattern};

use super::Checker;
use super::flatten::{Flattened, flatten};
use super::index::Indices;
use super::scope::Slot;
use super::value::Val;
use crate::base::facts::{Element, Facts, MatrixFacts};
use crate::base::types::Type;
use crate::edges::{Body, Combine};
use crate::fault;
use crate::ops::{Cell, End, Op};
use crate::program::{Push, Statement, ValueId};

/// The `push` whose body is being checked.
pub struct EdgeLoop {
    /// The source, the target and the weight.
    edge: [ValueId; 3],
    /// Vars before this slot are declared outside it.
    first_slot: Slot,
    vectors: Vec<(Slot, Combine)>,
}

impl<'a> Checker<'a> {
    pub(super) fn push_expr(
        &mut self,
        span: Span,
        pattern: &'a Pattern,
        graph: &'a Expr,
        frontier: Option<&'a Expr>,
        body: &'a Expr,
    ) -> Val<'a> {
        let mut typed = |expr: &'a Expr, ty: Type, role: &str| {
            let value = self.operand(expr);
            self.enter_site(expr.span, &[]);
            self.expect(expr.span, &value, &ty, &|| role.into())
        };
        let graph = typed(graph, Type::Graph, "what a `push` runs over");
        let frontier = frontier.map(|frontier| (frontier.span, typed(frontier, Type::Matrix, "a frontier")));
        let frontier = frontier.map(|(span, frontier)| {
            let operands = [graph?];
            self.as_index(span, frontier?, |checker| {
                checker.emit_call("vertex_count", operands.to_vec()).expect("any graph has a count")
            })
        });
        let names = match pattern {
            Pattern::Tuple(names, _) if names.len() <= 3 => names,
            _ => {
                return self
                    .fail(span, fault!("a `push` names the two ends of an edge, and perhaps its weight: `(u, v, w)`"));
            }
        };
        let (edge, gaps) =
            ([Type::Int, Type::Int, Type::Float].map(|ty| self.new_value(ty, Facts::Unknown)), self.gaps());
        let outer = self.edge_loop.replace(EdgeLoop { edge, first_slot: self.bindings.len(), vectors: Vec::new() });
        let (block, _) = self.in_block(false, |checker| {
            checker.in_scope(checker.scope.child(checker.bindings.len()), |checker| {
                names.iter().zip(edge).for_each(|(name, value)| checker.bind_pattern(name, Val::Data(value), false));
                checker.without_value(body)
            })
        });
        let updated = std::mem::replace(&mut self.edge_loop, outer).map_or(Vec::new(), |own| own.vectors);
        self.enter_site(span, &[]);
        let before = updated.iter().map(|&(slot, combine)| Some((self.bindings[slot].value.data()?, combine)));
        let (Some(graph), Some(before), false) =
            (graph, before.collect::<Option<Vec<_>>>(), frontier == Some(None) || self.gaps() > gaps)
        else {
            return Val::Poison;
        };
        let Flattened { body, operands, fixed } = match flatten(&self.program, &block, edge, &before, self.site) {
            Ok(flattened) => flattened,
            Err((fault, site)) => {
                self.errors.push(self.program.diagnose(fault, site, &[]));
                return Val::Poison;
            }
        };
        fixed.into_iter().for_each(|apply| self.push(Statement::Apply(apply)));
        let mut results = Vec::new();
        for (&(slot, _), (old, _)) in updated.iter().zip(before) {
            let facts = self.facts(old).matrix().copied().unwrap_or(MatrixFacts::UNKNOWN);
            let new = self.new_value(
                Type::Matrix,
                MatrixFacts::dense(facts.rows, facts.cols, facts.element.map(Element::numeric)).into(),
            );
            self.program.values[new].name = self.program.values[old].name.clone();
            self.bindings[slot].value = Val::Data(new);
            results.push(new);
        }
        let changed = self.new_value(Type::Matrix, MatrixFacts::dense(None, Some(1), Some(Element::F64)).into());
        let (operands, frontier) = (operands.into_iter().map(Into::into).collect(), frontier.flatten().map(Into::into));
        let push = Push {
            body: Body { must_repeat: self.is_standard(span), ..body },
            graph: graph.into(),
            frontier,
            operands,
            results,
            changed,
            changed_unused: false,
            site: self.site,
        };
        self.push(Statement::Push(push.into()));
        Val::Data(changed)
    }

    pub(super) fn is_outside_edge_loop(&self, slot: Slot) -> bool {
        self.edge_loop.as_ref().is_some_and(|own| slot < own.first_slot)
    }

    /// An assignment, inside a `push`, to a var from outside it.
    pub(super) fn update_at_an_end(
        &mut self,
        slot: Slot,
        name: &Name,
        path: &[Indices],
        operator: Option<Operator>,
        value: &Val<'a>,
        span: Span,
    ) {
        let Some(EdgeLoop { edge, vectors, .. }) = &self.edge_loop else { return };
        let name = &name.text;
        let indices = match path {
            [only] if only.picks_one_element() && self.type_of(&self.bindings[slot].value) == Some(Type::Matrix) => {
                &only.operands[..]
            }
            _ => &[],
        };
        let at = match *indices {
            [vertex] => edge[..2].iter().position(|&end| end == vertex),
            [vertex, col] if self.known_int(col) == Some(0) => edge[..2].iter().position(|&end| end == vertex),
            _ => None,
        };
        let combine = match operator {
            Some(Operator::Add | Operator::Subtract) => Some(Combine::Add),
            Some(Operator::Min) => Some(Combine::Min),
            Some(Operator::Max) => Some(Combine::Max),
            _ => None,
        };
        let known = vectors.iter().position(|vector| vector.0 == slot);
        let (fault, help) = match (at, combine) {
            _ if self.bindings[slot].value.is_void() => return,
            (None, _) => (
                fault!("a `push` can update `{name}` only if it is a vector, and only at an end of the edge"),
                "index it with one of the two names after `push`; for a total, update a vector and `sum` it afterwards",
            ),
            (_, None) => (
                fault!("a `push` updates `{name}` with `+=`, `-=`, `min=` or `max=`"),
                "edges run in no particular order, so any other update would have no single result",
            ),
            (_, Some(combine)) if known.is_some_and(|known| vectors[known].1 != combine) => (
                fault!("this `push` already updates `{name}` with another kind of operator"),
                "each vector takes sums, minima or maxima; use a second vector or a second `push`",
            ),
            (Some(at), Some(combine)) => {
                let vector = known.unwrap_or(vectors.len());
                self.edge_loop.iter_mut().filter(|_| known.is_none()).for_each(|own| own.vectors.push((slot, combine)));
                self.enter_site(span, &[]);
                let value = self.expect(span, value, &Type::Float, &|| "an update in a `push`".into());
                let value = if operator == Some(Operator::Subtract) {
                    value.and_then(|value| self.cell(Cell::Negate, &[value]))
                } else {
                    value
                };
                value.and_then(|value| {
                    self.emit(Op::EdgeUpdate(vector, [End::Source, End::Target][at]), &[value], Type::Nothing)
                });
                return;
            }
        };
        self.fail(span, fault.help(help));
    }
}
