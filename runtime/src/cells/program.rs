//! A formula as instructions on tiles, with every change of precision spelled out.

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::{Cell, Formula, Term};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Mode, is_among};

/// A position among the tiles: the streams, then the outputs, then the temporaries.
pub type Register = usize;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Fills the tile with the scalar of this number.
    Splat(usize),
    /// From the other precision.
    Convert,
    Apply(Cell),
    /// Takes a stream from its end.
    Reverse,
    /// Adds to partial sums.
    Sum,
}

#[derive(Debug)]
pub struct Instruction {
    pub action: Action,
    pub precision: Precision,
    pub args: SmallVec<[Register; 3]>,
    pub to: Register,
    /// The position of the last instruction that reads what this one writes; for an output, past the end.
    pub last_read: usize,
}

pub struct Program {
    pub instructions: Vec<Instruction>,
    pub registers: usize,
    pub temporaries: usize,
    pub scalars: usize,
}

impl Program {
    pub fn new(formula: &Formula, Mode { steady, backwards, summed }: Mode) -> Program {
        let own_scalars = formula.scalar_count();
        let as_scalar = |term: &Term| match *term {
            Term::Stream(stream, _) if is_among(steady, stream) => {
                Term::Scalar(own_scalars + (steady & ((1 << stream) - 1)).count_ones() as usize)
            }
            _ => term.clone(),
        };
        let terms: Vec<Term> = formula.terms.iter().map(as_scalar).collect();
        let streams = formula.stream_count();
        let fixed = streams + formula.outputs.len();
        let mut lowering =
            Lowering { terms: &terms, instructions: Vec::new(), registers: fixed, held: FxHashMap::default() };
        for (position, term) in terms.iter().enumerate() {
            let mut outputs =
                formula.outputs.iter().zip(streams..).filter(|(output, _)| output.term == position).peekable();
            match term {
                &Term::Stream(stream, precision) if is_among(backwards, stream) => {
                    let reversed = lowering.emit(Action::Reverse, precision, smallvec![stream], None);
                    lowering.held.insert((position, precision), reversed);
                }
                Term::Stream(stream, precision) => drop(lowering.held.insert((position, *precision), *stream)),
                Term::Scalar(_) => {}
                Term::Apply(cell, args, precision) => {
                    let args = args.iter().map(|&arg| lowering.operand(arg, *precision)).collect();
                    let direct = outputs.next_if(|(output, register)| {
                        output.element.precision() == *precision && *register < fixed - summed
                    });
                    let to =
                        lowering.emit(Action::Apply(*cell), *precision, args, direct.map(|(_, register)| register));
                    lowering.held.insert((position, *precision), to);
                }
            }
            for (output, register) in outputs {
                let precision = output.element.precision();
                let value = lowering.operand(position, precision);
                let action = if register < fixed - summed { Action::Apply(Cell::Copy) } else { Action::Sum };
                lowering.emit(action, precision, smallvec![value], Some(register));
            }
        }
        let mut instructions = lowering.instructions;
        let temporaries = share_temporaries(&mut instructions, fixed, lowering.registers);
        let scalars = own_scalars + steady.count_ones() as usize;
        Program { instructions, registers: fixed + temporaries, temporaries, scalars }
    }
}

struct Lowering<'a> {
    terms: &'a [Term],
    instructions: Vec<Instruction>,
    registers: usize,
    /// Where each term is, in each precision that it exists in.
    held: FxHashMap<(usize, Precision), Register>,
}

impl Lowering<'_> {
    fn emit(
        &mut self,
        action: Action,
        precision: Precision,
        args: SmallVec<[Register; 3]>,
        to: Option<Register>,
    ) -> Register {
        let to = to.unwrap_or(self.registers);
        self.registers = self.registers.max(to + 1);
        self.instructions.push(Instruction { action, precision, args, to, last_read: usize::MAX });
        to
    }

    fn operand(&mut self, term: usize, precision: Precision) -> Register {
        // A scalar is spread anew for each use, so that compiled code can keep it in a register.
        if let Term::Scalar(scalar) = self.terms[term] {
            return self.emit(Action::Splat(scalar), precision, SmallVec::new(), None);
        }
        if let Some(&register) = self.held.get(&(term, precision)) {
            return register;
        }
        let other = if precision == Precision::F32 { Precision::F64 } else { Precision::F32 };
        let converted = self.emit(Action::Convert, precision, smallvec![self.held[&(term, other)]], None);
        self.held.insert((term, precision), converted);
        converted
    }
}

/// Lets temporaries take turns in as few tiles as possible, and returns their number.
fn share_temporaries(instructions: &mut [Instruction], fixed: usize, registers: usize) -> usize {
    let mut last_read = vec![0; registers];
    for (position, instruction) in instructions.iter().enumerate() {
        instruction.args.iter().for_each(|&arg| last_read[arg] = position);
    }
    let mut renamed: Vec<Register> = (0..registers).collect();
    let mut busy_until: Vec<usize> = Vec::new();
    for (position, instruction) in instructions.iter_mut().enumerate() {
        instruction.args.iter_mut().for_each(|arg| *arg = renamed[*arg]);
        if instruction.to >= fixed {
            let tile = busy_until.iter().position(|&until| until < position).unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(tile + 1), 0);
            instruction.last_read = last_read[instruction.to];
            busy_until[tile] = instruction.last_read;
            renamed[instruction.to] = fixed + tile;
            instruction.to = fixed + tile;
        }
    }
    busy_until.len()
}
