//! The body of a `push` without control flow: terms that can be computed for any edge, and guarded actions.
//!
//! So a loop generator can move each term to the outermost loop that it depends on, in either direction.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::base::SiteId;
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::ops::{Cell, End, Op};

pub type TermId = usize;

/// How the updates of one vector meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Combine {
    Add,
    Min,
    Max,
}

impl Combine {
    pub fn cell(self) -> Cell {
        [Cell::Add, Cell::Min, Cell::Max][self as usize]
    }

    /// What changes no value, not even the sign of a zero.
    pub fn identity(self) -> f64 {
        [-0.0, f64::INFINITY, f64::NEG_INFINITY][self as usize]
    }

    /// A nan is passed on.
    #[inline(always)]
    pub fn apply(self, old: f64, given: f64) -> f64 {
        match self {
            Combine::Add => old + given,
            Combine::Min if given < old || given.is_nan() => given,
            Combine::Max if given > old || given.is_nan() => given,
            _ => old,
        }
    }
}

/// Operands are numbered as the loop's: the updated vectors first, and then whatever else the body reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    /// The number of a vertex.
    Vertex(End),
    Weight,
    Constant(Constant),
    Scalar(usize),
    /// Of an operand, as it was before the loop.
    Element(usize, SmallVec<[TermId; 2]>),
    /// An operator on scalars. Where it fails its value is arbitrary, and an [`Effect::Check`] stops the loop.
    Apply(Op, SmallVec<[TermId; 3]>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// Each of these terms must have that truth value.
    pub guard: Vec<(TermId, bool)>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Update { vector: usize, at: End, value: TermId },
    Check(TermId, SiteId),
}

/// What a term depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Fixed,
    At(End),
    Edge,
}

impl Level {
    fn and(self, other: Level) -> Level {
        match (self, other) {
            (Level::Fixed, only) | (only, Level::Fixed) => only,
            (a, b) if a == b => a,
            _ => Level::Edge,
        }
    }

    /// Whether it is the same for all edges that share this end.
    pub fn is_known_at(self, end: End) -> bool {
        self == Level::Fixed || self == Level::At(end)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// Each after those that it uses.
    pub terms: Vec<(Term, Type, Level)>,
    pub actions: Vec<Action>,
    pub vectors: Vec<Combine>,
    /// Whether its sums must come out the same in every run. Only a script's own `push` is free of that.
    pub must_repeat: bool,
}

impl Term {
    pub fn inputs(&self) -> &[TermId] {
        match self {
            Term::Element(_, indices) => indices,
            Term::Apply(_, args) => args,
            _ => &[],
        }
    }
}

impl Body {
    pub fn add(&mut self, term: Term, ty: Type) -> TermId {
        self.terms.iter().position(|known| known.0 == term).unwrap_or_else(|| {
            let own = match term {
                Term::Vertex(end) => Level::At(end),
                Term::Weight => Level::Edge,
                _ => Level::Fixed,
            };
            let level = term.inputs().iter().fold(own, |level, &input| level.and(self.level(input)));
            self.terms.push((term, ty, level));
            self.terms.len() - 1
        })
    }

    pub fn level(&self, term: TermId) -> Level {
        self.terms[term].2
    }

    pub fn updates(&self, wanted: usize, end: End) -> bool {
        self.actions
            .iter()
            .any(|action| matches!(action.effect, Effect::Update { vector, at, .. } if (vector, at) == (wanted, end)))
    }

    pub fn reads_weights(&self) -> bool {
        let used = self.actions.iter().flat_map(|action| {
            let (Effect::Update { value: term, .. } | Effect::Check(term, _)) = action.effect;
            action.guard.iter().map(|test| test.0).chain([term])
        });
        let inputs = self.terms.iter().flat_map(|term| term.0.inputs().iter().copied());
        used.chain(inputs).any(|term| self.terms[term].0 == Term::Weight)
    }

    pub fn updates_any(&self, end: End) -> bool {
        (0..self.vectors.len()).any(|vector| self.updates(vector, end))
    }

    /// Whether one edge into a vertex settles it, as in a breadth-first search. `is_proved` tells needless checks.
    pub fn one_edge_settles(&self, is_proved: impl Fn(TermId) -> bool) -> bool {
        let mut needed =
            self.actions.iter().filter(|action| !matches!(action.effect, Effect::Check(term, _) if is_proved(term)));
        matches!(
            (needed.next().map(|action| action.effect), needed.next()),
            (Some(Effect::Update { vector, at: End::Target, value }), None)
                if self.vectors[vector] != Combine::Add && self.level(value).is_known_at(End::Target)
        )
    }

    /// Whether its tests, like the value that [settles](Self::one_edge_settles) a vertex, are the same for every edge into it.
    pub fn tests_only_targets(&self) -> bool {
        let updates = self.actions.iter().filter(|action| matches!(action.effect, Effect::Update { .. }));
        updates.flat_map(|action| &action.guard).all(|test| self.level(test.0).is_known_at(End::Target))
    }

    /// The end whose row an element is in, if its first index is a vertex.
    pub fn row_of(&self, term: TermId) -> Option<End> {
        let Term::Element(_, indices) = &self.terms[term].0 else { return None };
        if let Term::Vertex(end) = self.terms[indices[0]].0 { Some(end) } else { None }
    }
}
