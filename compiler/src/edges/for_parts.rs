//! A body for the parts of a graph, each of which numbers its sources and its targets for itself.
//!
//! So a matrix that is read at both ends becomes two operands, and a vector that is updated at both becomes two vectors.

use serde::{Deserialize, Serialize};

use super::{Action, Body, Effect, Term, TermId};
use crate::base::types::Type;
use crate::ops::{End, Op};

/// What an operand of the new body is. The numbers are those of the old body's operands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// It starts at the identity, and gathers a vector's updates at one end. These come first.
    Updates(usize, End),
    /// A matrix's rows for the part's vertices at one end.
    Rows(usize, End),
    /// The numbers that those vertices have in the whole graph.
    Vertices(End),
    Whole(usize),
}

impl Body {
    /// `by_vertex` tells the operands of which only the rows at an edge's ends are read.
    pub fn for_parts(&self, by_vertex: &[bool]) -> (Body, Vec<Role>) {
        let ends = (0..self.vectors.len()).flat_map(|vector| [End::Source, End::Target].map(|end| (vector, end)));
        let updated: Vec<(usize, End)> = ends.filter(|&(vector, end)| self.updates(vector, end)).collect();
        // A lost node must change no bit.
        let vectors = updated.iter().map(|&(vector, _)| self.vectors[vector]).collect();
        let mut new = Translation {
            old: self,
            by_vertex,
            known: vec![None; self.terms.len()],
            body: Body { vectors, must_repeat: true, ..Body::default() },
            roles: updated.iter().map(|&(vector, end)| Role::Updates(vector, end)).collect(),
        };
        for Action { guard, effect } in &self.actions {
            let guard = guard.iter().map(|&(term, holds)| (new.term(term), holds)).collect();
            let effect = match *effect {
                Effect::Update { vector, at, value } => {
                    Effect::Update { vector: new.operand(Role::Updates(vector, at)), at, value: new.term(value) }
                }
                Effect::Check(term, site) => Effect::Check(new.term(term), site),
            };
            new.body.actions.push(Action { guard, effect });
        }
        (new.body, new.roles)
    }
}

struct Translation<'a> {
    old: &'a Body,
    by_vertex: &'a [bool],
    known: Vec<Option<TermId>>,
    body: Body,
    roles: Vec<Role>,
}

impl Translation<'_> {
    fn operand(&mut self, role: Role) -> usize {
        self.roles.iter().position(|&known| known == role).unwrap_or_else(|| {
            self.roles.push(role);
            self.roles.len() - 1
        })
    }

    fn element(&mut self, role: Role, end: End, col: Option<TermId>) -> Term {
        let row = self.body.add(Term::Vertex(end), Type::Int);
        Term::Element(self.operand(role), [row].into_iter().chain(col).collect())
    }

    fn term(&mut self, id: TermId) -> TermId {
        if let Some(known) = self.known[id] {
            return known;
        }
        let (old, ty, _) = &self.old.terms[id];
        let term = match (old, self.old.row_of(id)) {
            (&Term::Vertex(end), _) => {
                let number = self.element(Role::Vertices(end), end, None);
                Term::Apply(Op::Cast(Type::Int), [self.body.add(number, Type::Float)].into_iter().collect())
            }
            (Term::Element(operand, indices), Some(end)) if self.by_vertex[*operand] => {
                let col = indices.get(1).map(|&col| self.term(col));
                self.element(Role::Rows(*operand, end), end, col)
            }
            (Term::Element(operand, indices), _) => Term::Element(
                self.operand(Role::Whole(*operand)),
                indices.iter().map(|&index| self.term(index)).collect(),
            ),
            (Term::Apply(op, args), _) => Term::Apply(op.clone(), args.iter().map(|&arg| self.term(arg)).collect()),
            (Term::Scalar(operand), _) => Term::Scalar(self.operand(Role::Whole(*operand))),
            (Term::Weight | Term::Constant(_), _) => old.clone(),
        };
        *self.known[id].insert(self.body.add(term, ty.clone()))
    }
}
