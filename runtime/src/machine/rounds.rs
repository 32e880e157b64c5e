//! What can be told about a loop from its instructions: how its Ints follow the counter, and how it touches matrices.

use marlin_compiler::facts::Constant;
use marlin_compiler::ops::{Index, IntOp, Op, Selection};
use marlin_compiler::program::{Apply, Program};
use rustc_hash::FxHashMap;

use super::code::{Address, Code, Counter, Instruction};
use super::scalar::{Scalar, Word};

/// How far back an Int's making is followed.
const DEEPEST: usize = 8;

pub struct Rounds<'a> {
    pub program: &'a Program,
    pub code: &'a Code,
    pub number: usize,
    pub counter: Counter,
    /// Where each word that the loop writes is written last.
    written: FxHashMap<Word, Address>,
}

/// `per_count * counter + constant`, plus multiples of words that the loop leaves alone.
#[derive(Clone, Default, PartialEq)]
pub struct Linear {
    pub per_count: i64,
    pub constant: i64,
    pub terms: Vec<(Word, i64)>,
}

impl Linear {
    fn plus(mut self, factor: i64, other: &Linear) -> Option<Linear> {
        let add = |own: &mut i64, more: i64| own.checked_add(more.checked_mul(factor)?).map(|sum| *own = sum);
        add(&mut self.per_count, other.per_count)?;
        add(&mut self.constant, other.constant)?;
        for &(word, multiple) in &other.terms {
            let position = self.terms.binary_search_by_key(&word, |term| term.0).unwrap_or_else(|position| {
                self.terms.insert(position, (word, 0));
                position
            });
            add(&mut self.terms[position].1, multiple)?;
        }
        Some(self)
    }

    pub fn at(&self, count: i64, words: &[u64]) -> i128 {
        let terms = self.terms.iter().map(|&(word, multiple)| (words[word] as i64, multiple));
        let products =
            terms.chain([(count, self.per_count), (1, self.constant)]).map(|(a, b)| i128::from(a) * i128::from(b));
        products.fold(0, i128::saturating_add)
    }

    /// What it will be after the counter has taken a step.
    pub fn after(&self, step: i64) -> Option<Linear> {
        self.clone().plus(step, &Linear { constant: self.per_count, ..Linear::default() })
    }
}

/// One use of a matrix.
pub struct Access<'a> {
    pub address: Address,
    pub cell: usize,
    pub kind: Use<'a>,
}

pub enum Use<'a> {
    /// With the word of each index that is one Int, or of the only index along a vector. `extent` is the last word
    /// of a range: its length, or its start if it has no end.
    Part {
        selection: Selection,
        single: [Option<Word>; 2],
        extent: Option<Word>,
        writes: bool,
    },
    Operand(&'a Op),
    /// It is moved, replaced or freed.
    Other,
}

impl<'a> Rounds<'a> {
    /// `None` for a loop that does not count by a known step.
    pub fn of(program: &'a Program, code: &'a Code, number: usize) -> Option<Rounds<'a>> {
        let (own, mut written) = (&code.loops[number], FxHashMap::default());
        let counter = own.counter?;
        for address in own.body.clone() {
            written.extend(code.instructions[address].words(program).1.into_iter().map(|word| (word, address)));
        }
        Some(Rounds { program, code, number, counter, written })
    }

    pub fn instructions(&self) -> impl Iterator<Item = (Address, &'a Instruction)> + use<'a> {
        let (code, body) = (self.code, self.code.loops[self.number].body.clone());
        body.map(move |address| (address, &code.instructions[address]))
    }

    /// The word that its limit is copied from, just before it starts.
    pub fn end(&self) -> Option<Word> {
        match self.code.instructions[..self.code.loops[self.number].body.start] {
            [.., Instruction::Scalar(Scalar::Copy { from, .. }), _] => Some(from),
            _ => None,
        }
    }

    /// Whether only its test leaves it.
    pub fn runs_to_its_end(&self) -> bool {
        let body = &self.code.loops[self.number].body;
        self.instructions().skip_while(|pair| pair.0 < self.counter.first_work).all(|(_, instruction)| {
            match *instruction {
                Instruction::Jump(to) | Instruction::JumpIf { to, .. } => body.contains(&to),
                _ => true,
            }
        })
    }

    /// The instruction in the loop that writes a word.
    pub fn writer(&self, word: Word) -> Option<&'a Instruction> {
        self.written.get(&word).map(|&address| &self.code.instructions[address])
    }

    /// Whether an Int moves evenly with the counter, or else stays as it is. `None` if it may do neither.
    pub fn moves(&self, word: Word) -> Option<bool> {
        self.moves_within(word, DEEPEST)
    }

    fn moves_within(&self, word: Word, depth: usize) -> Option<bool> {
        match self.writer(word) {
            _ if word == self.counter.word => Some(true),
            None => Some(false),
            Some(&Instruction::Scalar(Scalar::Int { op, a, b, .. })) => {
                let (a, b) = (self.moves_within(a, depth.checked_sub(1)?)?, self.moves_within(b, depth - 1)?);
                match op {
                    IntOp::Add | IntOp::Subtract | IntOp::Advance => Some(a || b),
                    IntOp::Multiply => (!a || !b).then_some(a || b),
                    IntOp::Min | IntOp::Max => (!a && !b).then_some(false),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// How far an Int that moves evenly goes when the counter goes 1, if that is known.
    pub fn per_count(&self, word: Word) -> Option<i64> {
        match self.writer(word) {
            _ if !self.moves(word)? => Some(0),
            Some(&Instruction::Scalar(Scalar::Int { op: IntOp::Add, a, b, .. })) => {
                self.per_count(a)?.checked_add(self.per_count(b)?)
            }
            _ => self.linear(word).map(|linear| linear.per_count),
        }
    }

    pub fn linear(&self, word: Word) -> Option<Linear> {
        self.moves(word)?;
        let known = |word: Word| self.program.values.get(word)?.facts.constant().and_then(Constant::int);
        match (known(word), self.writer(word)) {
            (Some(constant), _) => Some(Linear { constant, ..Linear::default() }),
            _ if word == self.counter.word => Some(Linear { per_count: 1, ..Linear::default() }),
            (_, None) => Some(Linear { terms: vec![(word, 1)], ..Linear::default() }),
            (_, Some(&Instruction::Scalar(Scalar::Int { op, a, b, .. }))) => match (op, known(a), known(b)) {
                (IntOp::Add, ..) => self.linear(a)?.plus(1, &self.linear(b)?),
                (IntOp::Subtract, ..) => self.linear(a)?.plus(-1, &self.linear(b)?),
                (IntOp::Multiply, Some(factor), _) => Linear::default().plus(factor, &self.linear(b)?),
                (IntOp::Multiply, _, Some(factor)) => Linear::default().plus(factor, &self.linear(a)?),
                _ => None,
            },
            _ => None,
        }
    }

    /// Every use of a value that is no scalar, in a round that goes on past the loop's test.
    pub fn accesses(&self) -> Vec<Access<'a>> {
        let (code, mut all) = (self.code, Vec::new());
        for (address, instruction) in self.instructions().skip_while(|pair| pair.0 < self.counter.first_work) {
            let mut add = |cell: usize, kind: Use<'a>| all.push(Access { address, cell, kind });
            match *instruction {
                Instruction::Element { cell, first, second, .. }
                | Instruction::SetElement { cell, first, second, .. } => {
                    let writes = matches!(instruction, Instruction::SetElement { .. });
                    add(
                        cell,
                        Use::Part {
                            selection: of_element(second.is_some()),
                            single: [Some(first), second],
                            extent: None,
                            writes,
                        },
                    );
                }
                Instruction::Transfer(ref moves) => {
                    let values = moves.iter().flat_map(|&(from, to)| [from.value, to]);
                    values.for_each(|value| add(code.cell_of[value], Use::Other));
                }
                Instruction::Release(cell) => add(cell, Use::Other),
                _ => {}
            }
            for apply in instruction.applies() {
                for (position, arg) in
                    apply.args.iter().enumerate().filter(|arg| !self.program.ty(arg.1.value).is_scalar())
                {
                    let part = if position == 0 { as_part(apply) } else { None };
                    add(code.cell_of[arg.value], part.unwrap_or(Use::Operand(&apply.op)));
                }
            }
        }
        all
    }
}

fn of_element(has_two_indices: bool) -> Selection {
    if has_two_indices { Selection::Grid(Index::One, Index::One) } else { Selection::Along(Index::One) }
}

fn as_part(apply: &Apply) -> Option<Use<'static>> {
    let (selection, writes) = match apply.op {
        Op::Select(selection) => (selection, false),
        Op::Assign(selection, _) => (selection, true),
        Op::Element => (of_element(apply.args.len() == 3), false),
        Op::SetElement => (of_element(apply.args.len() == 4), true),
        _ => return None,
    };
    let indices = &apply.args[1 + usize::from(writes)..];
    let word = |index: Index, position: usize| (index == Index::One).then(|| indices[position].value);
    let single = match selection {
        Selection::Along(index) => [word(index, 0), None],
        Selection::Grid(rows, cols) => [word(rows, 0), word(cols, rows.operand_count())],
    };
    let extent = match selection {
        Selection::Grid(Index::Range | Index::From, Index::One) => Some(indices[indices.len() - 2].value),
        Selection::Grid(Index::One, Index::Range | Index::From) => Some(indices[indices.len() - 1].value),
        _ => None,
    };
    (!writes || apply.args[0].last).then_some(Use::Part { selection, single, extent, writes })
}
