//! The machine's instructions.

use std::ops::Range;

use marlin_compiler::program::{Apply, Collection, Course, Operand, Program, Push, Segment, SiteId, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::independence::Independent;
use super::relayout::Swept;
use super::scalar::{Scalar, Word};
use super::uniform::Uniform;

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
    /// The values that loops carry.
    pub carried: FxHashSet<ValueId>,
    /// For each segment, the loops around it whose rounds are independent.
    pub independent_around: FxHashMap<usize, Vec<usize>>,
}

#[derive(Default)]
pub struct Loop {
    /// Its first instruction starts a round. It is empty for the rounds of [`Instruction::Collect`], which are never compiled.
    pub body: Range<Address>,
    /// Those that may keep results through it, each with the number of loops from the segment out to this one.
    pub segments: Vec<(usize, usize)>,
    /// Of an outermost loop, with the first value that it carries: a `for`'s counter.
    pub course: Option<(Course, Option<Word>)>,
    /// At the start of each round.
    pub place: Option<usize>,
    pub counter: Option<Counter>,
    pub independent: Option<Independent>,
    pub swept: Vec<Swept>,
    pub uniform: Option<Uniform>,
}

impl Loop {
    /// Whether control is on its way out of the loop.
    pub fn has_ended_at(&self, address: Address) -> bool {
        !self.body.contains(&address) || self.counter.is_some_and(|counter| address == counter.exit)
    }
}

/// Of a `for` with a known step, whose rounds start by comparing the counter with the limit.
#[derive(Clone, Copy)]
pub struct Counter {
    /// How many loops lie around what is made in its rounds.
    pub depth: usize,
    pub word: Word,
    /// A word of its own, so that a part of the rounds can be run.
    pub limit: Word,
    /// What that is set from before the loop.
    pub end: Word,
    pub step: i64,
    /// The first instruction after the test if that fails, and if it holds.
    pub exit: Address,
    pub first_work: Address,
}

impl Counter {
    pub fn rounds_left(&self, words: &[u64]) -> usize {
        let [count, limit] = [self.word, self.limit].map(|word| words[word] as i64);
        let distance = if (limit > count) == (self.step > 0) { limit.abs_diff(count) } else { 0 };
        distance.div_ceil(self.step.unsigned_abs()) as usize
    }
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

/// The words of the part of a column that is being filled.
#[derive(Clone, Copy)]
pub struct Strip {
    /// The number of its first row in the whole.
    pub first: Word,
    pub place: Word,
    pub limit: Word,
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
    /// The test of the loop with this number has failed. A thread that runs a part of its rounds stops here.
    EndOfRounds(usize),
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
    /// Makes the column of a `stack` of numbers, or its first strip, for the ordinary loop with this number to fill.
    StartColumn {
        collect: Collecting,
        strip: Strip,
        number: usize,
    },
    /// If another strip follows, that loop runs `again`.
    EndColumn {
        collect: Collecting,
        strip: Strip,
        again: Address,
    },
}

impl Instruction {
    pub fn applies(&self) -> &[Apply] {
        match self {
            Instruction::Apply(apply) => std::slice::from_ref(apply),
            Instruction::Segment(segment) => &segment.applies,
            _ => &[],
        }
    }

    /// The words that it reads as they were before it, and those that it writes.
    pub fn words(&self, program: &Program) -> (SmallVec<[Word; 3]>, SmallVec<[Word; 1]>) {
        let is_scalar = |value: &ValueId| program.ty(*value).is_scalar();
        match *self {
            Instruction::Scalar(scalar) => (scalar.words().0, smallvec![scalar.words().1]),
            Instruction::Element { first, second, to, .. } => {
                ([first].into_iter().chain(second).collect(), smallvec![to])
            }
            Instruction::SetElement { first, second, value, .. } => {
                ([first, value].into_iter().chain(second).collect(), smallvec![])
            }
            Instruction::JumpIf { condition, .. } => (smallvec![condition], smallvec![]),
            Instruction::Collect { collect, .. } => (smallvec![collect.count], smallvec![collect.index]),
            Instruction::StartColumn { collect, strip: Strip { first, place, limit }, .. } => {
                (smallvec![collect.count], smallvec![first, place, limit])
            }
            Instruction::EndColumn { collect, strip: Strip { first, place, limit }, .. } => {
                (smallvec![collect.count, first], smallvec![first, place, limit])
            }
            Instruction::Push(ref push) => {
                (push.operands.iter().map(|operand| operand.value).filter(is_scalar).collect(), smallvec![])
            }
            _ => {
                let written: SmallVec<_> = self.applies().iter().map(|apply| apply.result).filter(is_scalar).collect();
                let read = self.applies().iter().flat_map(|apply| &apply.args).map(|arg| arg.value).filter(is_scalar);
                let own: FxHashSet<Word> = written.iter().copied().collect();
                (read.filter(|word| !own.contains(word)).collect(), written)
            }
        }
    }
}
