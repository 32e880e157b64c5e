//! Several element-wise operators as one piece of work.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Cell;
use crate::base::facts::{Element, Precision};

/// Each term may refer to earlier ones by position. Terms are evaluated, and outputs written, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Formula {
    pub terms: Vec<Term>,
    pub outputs: Vec<FormulaOutput>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    /// The elements of the matrix input with this number.
    Stream(usize, Precision),
    /// The scalar input with this number.
    Scalar(usize),
    /// Its operands are first converted to the precision.
    Apply(Cell, SmallVec<[usize; 3]>, Precision),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FormulaOutput {
    pub term: usize,
    pub element: Element,
}

impl Formula {
    pub fn push(&mut self, term: Term) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }

    pub fn stream_count(&self) -> usize {
        self.terms.iter().filter(|term| matches!(term, Term::Stream(..))).count()
    }

    pub fn scalar_count(&self) -> usize {
        self.terms.iter().filter(|term| matches!(term, Term::Scalar(_))).count()
    }

    /// The work for one element, in additions.
    pub fn cost(&self) -> f64 {
        self.terms.iter().map(|term| if let Term::Apply(cell, ..) = term { cell.cost() } else { 0.0 }).sum()
    }

    /// The first output in f64, where every stream is zero.
    pub fn at_zero(&self, scalars: &[f64]) -> f64 {
        self.at(|_| 0.0, scalars)
    }

    /// The first output in f64, for one element of each stream.
    pub fn at(&self, element: impl Fn(usize) -> f64, scalars: &[f64]) -> f64 {
        let mut values: Vec<f64> = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            values.push(match term {
                Term::Stream(stream, _) => element(*stream),
                Term::Scalar(input) => scalars[*input],
                Term::Apply(cell, args, _) => {
                    let arg = |position: usize| args.get(position).map_or(0.0, |&term| values[term]);
                    cell.apply(arg(0), arg(1), arg(2))
                }
            });
        }
        values[self.outputs[0].term]
    }
}

/// A formula that is evaluated only at the entries of a sparse pattern.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sampled {
    pub formula: Formula,
    /// Where each of the formula's streams comes from.
    pub sources: Vec<Source>,
    /// The operands that are the formula's scalars.
    pub scalars: Vec<usize>,
}

/// Numbers are positions among the operator's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// A matrix that broadcasts into the pattern's shape.
    Matrix(usize),
    /// `U * V.t` for dense U and V, which is never formed.
    Product(usize, usize),
}
