//! An innermost loop that only sets each element of a line from others, as calls of a wide kernel.
//!
//! Arithmetic gives the same bits on vectors, so it is enough that no round reads what an earlier one has written.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use marlin_compiler::facts::{Constant, Element, Precision};
use marlin_compiler::ops::{Cell, Term, by_squaring};
use rustc_hash::FxHashMap;

use super::emit::Emitter;
use super::frame::{Field, State};
use super::line_calls::LineCall;
use crate::machine::code::Instruction;
use crate::machine::rounds::Rounds;
use crate::machine::scalar::{Scalar, Word};
use crate::windows::line::LONGEST_LINE;

/// A shorter loop is over before a call has begun.
const LEAST_ROUNDS: i64 = 24;
const WIDTH: i64 = size_of::<f64>() as i64;

/// A Float in the loop.
#[derive(Clone, Copy)]
enum Number {
    Same(Value),
    /// A term of the formula.
    Varying(usize),
}

struct Translation<'t, 'a, 'b> {
    emitter: &'t mut Emitter<'a, 'b>,
    rounds: &'t Rounds<'t>,
    /// Each index in the first and in the last round.
    ends: &'t FxHashMap<Word, [Value; 2]>,
    call: LineCall,
    numbers: FxHashMap<Word, Number>,
    /// The cell and the first address of each load, and whether it moves.
    loads: Vec<(usize, Value, bool)>,
}

impl Emitter<'_, '_> {
    /// Runs all rounds at once if it can, and leaves the counter after them. All indices must have been proved.
    pub fn run_as_line(&mut self, rounds: &Rounds, ends: &FxHashMap<Word, [Value; 2]>) -> Option<()> {
        let (counter, end) = (rounds.counter, rounds.code.loops[rounds.number].body.end);
        let [work @ .., Instruction::SetElement { cell, first, second, value, .. }, next, Instruction::Repeat(_)] =
            &rounds.code.instructions[counter.first_work..end]
        else {
            return None;
        };
        (counter.step == 1 && next.words(rounds.program).1[..] == [counter.word]).then_some(())?;
        let (call, numbers, loads) = Default::default();
        let mut translation = Translation { emitter: self, rounds, ends, call, numbers, loads };
        work.iter().try_for_each(|instruction| translation.add(instruction))?;
        let (output, true) = translation.place(*cell, *first, *second)? else { return None };
        let number = translation.number(*value)?;
        let term = translation.term(number);
        let Translation { call, loads, .. } = translation;
        let prepared = self.prepare_line(call, term)?;

        let (start, limit, by_rounds) =
            (self.read(counter.word), self.read(counter.limit), self.builder.create_block());
        let count = self.builder.ins().isub(limit, start);
        let bytes = self.builder.ins().imul_imm_s(count, WIDTH);
        let mut conditions = vec![self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, count, LEAST_ROUNDS)];
        let may_overlap = loads.iter().any(|load| load.0 == *cell);
        for (_, address, moves) in loads.into_iter().filter(|load| load.0 == *cell) {
            // A line that starts at the output or after it is read before it is written.
            let [from, to] = if moves { [address, output] } else { [output, address] };
            let distance = self.builder.ins().isub(to, from);
            let distance = self.builder.ins().iadd_imm_s(distance, -i64::from(moves));
            conditions.push(self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, distance, bytes));
        }
        self.branch_unless(&conditions, by_rounds);

        self.set_state(*cell, State::Changed);
        let (stretch, after, none) = (self.builder.create_block(), self.builder.create_block(), self.whole(0));
        let done = self.builder.append_block_param(stretch, types::I64);
        self.builder.ins().jump(stretch, &[none.into()]);
        self.builder.switch_to_block(stretch);
        let (left, most) = (self.builder.ins().isub(count, done), self.whole(LONGEST_LINE));
        let (length, offset) = (self.builder.ins().umin(left, most), self.builder.ins().imul_imm_s(done, WIDTH));
        self.call_line(&prepared, (output, WIDTH as isize), may_overlap, length, Some(offset));
        let done = self.builder.ins().iadd(done, length);
        let has_more = self.builder.ins().icmp(IntCC::UnsignedLessThan, done, count);
        self.builder.ins().brif(has_more, stretch, &[done.into()], after, &[]);
        self.builder.switch_to_block(after);
        self.write(counter.word, limit);
        self.note_progress();
        self.builder.ins().jump(by_rounds, &[]);
        self.builder.switch_to_block(by_rounds);
        Some(())
    }
}

impl Translation<'_, '_, '_> {
    /// An element's address in the first round, and whether it moves on to its neighbour in each.
    fn place(&mut self, cell: usize, first: Word, second: Option<Word>) -> Option<(Value, bool)> {
        let (indices, mut moves) = (Field::of_indices(first, second), false);
        (self.emitter.element_in(cell) == Element::F64).then_some(())?;
        for &(word, _, stride) in &indices {
            if self.rounds.moves(word)? {
                let is_next = self.rounds.per_count(word)? == 1 && self.emitter.is_unit(cell, stride);
                (is_next && !std::mem::replace(&mut moves, true)).then_some(())?;
            }
        }
        let indices = indices.into_iter().map(|(word, _, stride)| (self.ends[&word][0], stride));
        Some((self.emitter.address_in(cell, indices), moves))
    }

    fn number(&mut self, word: Word) -> Option<Number> {
        match self.rounds.writer(word) {
            None => Some(Number::Same(self.emitter.read(word))),
            Some(_) => self.numbers.get(&word).copied(),
        }
    }

    fn term(&mut self, number: Number) -> usize {
        match number {
            Number::Same(value) => self.call.scalar(value),
            Number::Varying(term) => term,
        }
    }

    fn apply(&mut self, cell: Cell, args: &[Number]) -> Option<Number> {
        (!cell.is_predicate()).then_some(())?;
        let same = |arg: &Number| if let Number::Same(value) = *arg { Some(value) } else { None };
        if let Some(values) = args.iter().map(same).collect::<Option<Vec<Value>>>() {
            return Some(Number::Same(self.emitter.float(cell, &values)));
        }
        let terms = cell.is_arithmetic().then(|| args.iter().map(|&arg| self.term(arg)).collect())?;
        Some(Number::Varying(self.call.formula.push(Term::Apply(cell, terms, Precision::F64))))
    }

    fn add(&mut self, instruction: &Instruction) -> Option<()> {
        let (to, number) = match *instruction {
            Instruction::Scalar(Scalar::Int { to, .. }) => return self.rounds.moves(to).map(drop),
            Instruction::Scalar(Scalar::ToFloat { from, to }) if self.rounds.moves(from) == Some(false) => {
                let whole = self.ends.get(&from).map_or_else(|| self.emitter.read(from), |ends| ends[0]);
                (to, Number::Same(self.emitter.builder.ins().fcvt_from_sint(types::F64, whole)))
            }
            Instruction::Scalar(Scalar::Float { cell, args, to }) => {
                let numbers: Vec<Number> =
                    args[..cell.arity()].iter().map(|&word| self.number(word)).collect::<Option<_>>()?;
                let known = self
                    .emitter
                    .known(args[1])
                    .and_then(Constant::float)
                    .filter(|&known| cell.is_repeated_product(known));
                match known {
                    Some(exponent) => {
                        (to, by_squaring(numbers[0], exponent as u32, &mut |a, b| self.apply(Cell::Multiply, &[a, b]))?)
                    }
                    None => (to, self.apply(cell, &numbers)?),
                }
            }
            Instruction::Element { cell, first, second, to, .. } => {
                let (address, moves) = self.place(cell, first, second)?;
                self.loads.push((cell, address, moves));
                match moves {
                    true => (to, Number::Varying(self.call.stream((address, WIDTH as isize)))),
                    false => (to, Number::Same(self.emitter.load_element(cell, address))),
                }
            }
            _ => return None,
        };
        self.numbers.insert(to, number);
        Some(())
    }
}
