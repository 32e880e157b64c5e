//! The forms that indexing takes.

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::Fault;
use crate::base::facts::MatrixFacts;
use crate::fault;

/// How one dimension is indexed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Index {
    All,
    /// One Int.
    One,
    /// A start and a length. A plan depends on the length alone, so it serves every batch of a loop.
    Range,
    /// A start.
    From,
    /// A vector of positions, or a mask.
    Listed,
}

impl Index {
    pub fn operand_count(self) -> usize {
        match self {
            Index::All => 0,
            Index::Range => 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Selection {
    /// `x[i]`, along a row or a column.
    Along(Index),
    /// `X[i, j]`
    Grid(Index, Index),
}

impl Selection {
    /// The indices of the rows and of the columns, for a matrix with this many columns.
    pub fn indices(self, cols: usize) -> (Index, Index) {
        match self {
            Selection::Grid(rows, cols) => (rows, cols),
            Selection::Along(index) if cols == 1 => (index, Index::All),
            Selection::Along(index) => (Index::All, index),
        }
    }
}

/// Why a vector of numbers may be meant as a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Flags {
    /// It is made from truth values, and can hold only 0 and 1.
    Truths,
    /// Only the numbers 0 and 1 have been put into it.
    Marks,
    /// It is made from truth values, but can hold other numbers too, as the sum of two masks can.
    Counts,
    /// Nothing shows that it holds positions.
    Data,
}

impl Flags {
    /// Whether it is as long as a mask would be. With one or two, positions are as likely.
    pub fn fits_as_mask(length: usize, size: usize) -> bool {
        length == size && size > 2
    }

    /// This follows from the sizes alone, so that no data changes what a script means.
    pub fn selects_as_mask(self, length: usize, size: usize) -> bool {
        match self {
            // Any number of them may look up one of two values.
            Flags::Truths => size != 2 || length == 2,
            Flags::Marks => Self::fits_as_mask(length, size),
            Flags::Counts | Flags::Data => false,
        }
    }
}

/// What an assignment does with the selected elements. Where an index repeats, each repeat acts in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Update {
    Replace,
    Add,
    Subtract,
}

impl Update {
    #[inline(always)]
    pub fn apply(self, old: f64, given: f64) -> f64 {
        match self {
            Update::Replace => given,
            Update::Add => old + given,
            Update::Subtract => old - given,
        }
    }
}

/// The fault of assigning a value to a selection that it does not broadcast into.
pub fn misfit(value: &MatrixFacts, part: &MatrixFacts) -> Fault {
    fault!("cannot assign {value} to a selection of {part}")
        .help_if((value.rows, value.cols) == (part.cols, part.rows), "the value may need `.t`")
}

pub fn one_index_fault(matrix: &MatrixFacts) -> Fault {
    fault!("one index is for a single row or column, but this matrix is {matrix}")
        .help("give both, as in `X[i, j]` or `X[i, ..]`; to change the elements under a mask, use `where`")
}
