//! The machine's instructions.

use std::ops::Range;

use marlin_compiler::program::{Apply, Collection, Course, Operand, Push, Segment, SiteId, ValueId};

use super::scalar::{Scalar, Word};

/// A position among the instructions.
pub type Address = usize;

#[derive(Default)]
pub struct Code {
    pub instructions: Vec<Instruction>,
    pub word_count: usize,
    pub cell_count: usize,
    /// Where each value that is not a scalar is held. One that takes over from another shares its cell.
    pub cell_of: Vec<usize>,
    pub loops: Vec<Loop>,
}

pub struct Loop {
    /// Its first instruction starts a round. It is empty for the rounds of a `Collect`, which are never compiled.
    pub body: Range<Address>,
    /// Those that may keep results through it, each with the number of loops from the segment out to this one.
    pub segments: Vec<(usize, usize)>,
    /// Of an outermost loop, with the first value that it carries: a `for`'s counter.
    pub course: Option<(Course, Option<Word>)>,
}

/// The head of a [`marlin_compiler::program::Collect`].
#[derive(Clone, Copy)]
pub struct Collecting {
    pub kind: Collection,
    pub count: Word,
    pub index: Word,
    /// Where each round leaves its item.
    pub item: ValueId,
    pub result: ValueId,
    pub site: SiteId,
}

pub enum Instruction {
    Scalar(Scalar),
    Element {
        cell: usize,
        first: Word,
        second: Option<Word>,
        to: Word,
        site: SiteId,
    },
    /// Changes the matrix in its cell.
    SetElement {
        cell: usize,
        first: Word,
        second: Option<Word>,
        value: Word,
        site: SiteId,
    },
    Apply(Box<Apply>),
    Segment(Box<Segment>),
    Push(Box<Push>),
    /// Moves values that are not scalars, all at once, widening each to its receiver's type.
    Transfer(Vec<(Operand, ValueId)>),
    Release(usize),
    Jump(Address),
    JumpIf {
        condition: Word,
        holds: bool,
        to: Address,
    },
    /// Starts the next round of the loop with this number.
    Repeat(usize),
    /// Starts or ends the loop with this number, and drops what its segments have kept from the first round.
    Boundary {
        number: usize,
        is_start: bool,
    },
    /// Its body follows, and ends with `Return`.
    Collect {
        collect: Collecting,
        after: Address,
    },
    Return,
}
