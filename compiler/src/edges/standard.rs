//! The bodies of the loops that the runtime runs for itself.

use super::{Action, Body, Combine, Effect, Term, TermId};
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::ops::{Cell, End, Op};

impl Body {
    fn updating(combine: Combine, updates: impl FnOnce(&mut Body) -> Vec<(End, TermId)>) -> Body {
        let mut body = Body { vectors: vec![combine], must_repeat: true, ..Body::default() };
        let action = |(at, value)| Action { guard: Vec::new(), effect: Effect::Update { vector: 0, at, value } };
        body.actions = updates(&mut body).into_iter().map(action).collect();
        body
    }

    fn element_at(&mut self, operand: usize, end: End) -> TermId {
        let vertex = self.add(Term::Vertex(end), Type::Int);
        self.add(Term::Element(operand, [vertex].into_iter().collect()), Type::Float)
    }

    fn with_weight(&mut self, cell: Cell, operand: usize) -> TermId {
        let inputs = [self.add(Term::Weight, Type::Float), self.element_at(operand, End::Source)];
        self.add(Term::Apply(Op::Cell(cell), inputs.into_iter().collect()), Type::Float)
    }

    /// `y[v] += w * x[u]`, for the operands y and x.
    pub fn of_product() -> Body {
        Body::updating(Combine::Add, |body| vec![(End::Target, body.with_weight(Cell::Multiply, 1))])
    }

    /// `x[v] min= w + x[u]`
    pub fn of_distances() -> Body {
        Body::updating(Combine::Min, |body| vec![(End::Target, body.with_weight(Cell::Add, 0))])
    }

    /// `x[v] min= x[u]` and `x[u] min= x[v]`
    pub fn of_least_neighbours() -> Body {
        Body::updating(Combine::Min, |body| {
            vec![(End::Target, body.element_at(0, End::Source)), (End::Source, body.element_at(0, End::Target))]
        })
    }

    /// Counts the edges at this end.
    pub fn of_degrees(end: End) -> Body {
        Body::updating(Combine::Add, |body| vec![(end, body.add(Term::Constant(Constant::Float(1.0)), Type::Float))])
    }
}
